"""Compares values at three levels in turn: exact, normalised, and within a tolerance."""

import json
from enum import IntEnum

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from recon_assets.canonical.cells import Cells, Mask
from recon_assets.canonical.rules import tolerance
from recon_assets.canonical.rules.normalising import normalise
from recon_assets.canonical.rules.transforming import is_listed
from recon_assets.canonical.types import NESTED, WORDS, Kind
from recon_assets.compare.plan.model import Pair

Levels = npt.NDArray[np.int8]


class Level(IntEnum):
    """The strictest level at which two values are equal, or `BROKEN` if there is none.

    `UNCHECKED` is neither equal nor a break: the target holds a placeholder in place of a value.
    """

    EXACT = 0
    NORMALISED = 1
    WITHIN_TOLERANCE = 2
    UNCHECKED = 3
    BROKEN = 4


def normalised(cells: Cells, pair: Pair) -> Cells:
    """Apply the pair's normalising rule. A shadow becomes all NULL, so it never causes a break."""
    if pair.shadow_of is not None:
        return Cells(pa.nulls(len(cells.values), cells.values.type))
    return normalise(cells, pair.common, pair.normalising) if pair.normalising else cells


def levels(source: Cells, target: Cells, pair: Pair) -> Levels:
    """Return for each row the first `Level` at which the source and the target are equal."""
    differs = source.differs(target)
    found = differs * np.int8(Level.BROKEN)
    is_lenient = pair.normalising or pair.tolerance or pair.rule.unavailable_values
    if not differs.any() or not (is_lenient or pair.shadow_of is not None):
        return found
    raw = source.filter(differs), target.filter(differs)
    source_normal, target_normal = (normalised(cells, pair) for cells in raw)
    still = source_normal.differs(target_normal)
    reached = np.where(still, Level.BROKEN, Level.NORMALISED)
    if pair.tolerance and still.any():
        # Measure the distance between raw numbers and times, and not between rounded ones.
        measured = raw if pair.common.kind in WORDS else (source_normal, target_normal)
        a, b = (cells.filter(still) for cells in measured)
        close = tolerance.within(a, b, pair.common, pair.tolerance)
        reached[still] = np.where(close, Level.WITHIN_TOLERANCE, Level.BROKEN)
    if pair.rule.unavailable_values:
        reached[_is_unavailable(raw[1], pair)] = Level.UNCHECKED
    found[differs] = reached
    return found


def _is_unavailable(cells: Cells, pair: Pair) -> Mask:
    """Mark the placeholders, whether stored as text, bytes, a JSON string or a one-item list."""
    texts = pair.rule.unavailable_values or ()
    found = is_listed(cells, pair.common, texts)
    if pair.common.kind in NESTED:
        quoted = [json.dumps(text, ensure_ascii=False) for text in texts]
        texts = (*quoted, *(f"[{text}]" for text in quoted))
    elif pair.common.kind != Kind.BINARY:
        return found
    return found | cells.is_in(
        Cells(pa.array([text.encode() for text in texts], pa.large_binary()))
    )
