"""Compares the values of a version column, to tell which is older."""

from decimal import Decimal

import numpy as np
import pyarrow.compute as pc

from recon_assets.canonical import decimals, times, values
from recon_assets.canonical.cells import Cells, Mask, as_mask
from recon_assets.canonical.types import WORDS, Kind, Type


def is_older(candidate: Cells, reference: Cells, common: Type) -> Mask:
    """Mark the rows in which the candidate's version is older than the reference's.

    Text is compared as a number or a time. NULL and any other text are neither older nor newer.
    """
    if common.kind in WORDS or common.kind == Kind.BINARY:
        older = as_mask(pc.less(candidate.values, reference.values)).copy()
        undecided = as_mask(
            pc.or_(candidate.all_escapes().is_valid(), reference.all_escapes().is_valid())
        )
    else:  # text must be parsed: "10" comes after "9", and UTC offsets matter
        older, undecided = (np.full(len(candidate.values), fill) for fill in (False, True))
    if undecided.any():
        texts = (
            values.show(cells, common).filter(undecided).to_pylist()
            for cells in (candidate, reference)
        )
        older[undecided] = list(map(_text_is_older, *texts))
    return older


def _text_is_older(candidate: str | None, reference: str | None) -> bool:
    if candidate is None or reference is None:
        return False
    for read in (_number, times.parse_instant):
        first, second = read(candidate.strip('"')), read(reference.strip('"'))
        if first is not None and second is not None:
            return first < second
    return False


def _number(text: str) -> Decimal | None:
    number = decimals.parse(text)
    return None if number is None or number.is_nan() else number
