"""Reads numbers as times: counts since 1970, and the serial dates of spreadsheets."""

from decimal import Decimal
from fractions import Fraction
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import times
from recon_assets.canonical.cells import (
    Cell,
    Cells,
    Mask,
    matching,
    one_by_one,
    replaced,
    text_literal,
)
from recon_assets.canonical.rules import units, zones
from recon_assets.canonical.types import Kind, Type
from recon_assets.spec.value_rule import NANOSECONDS, ValueRule

_COUNT = r"-?[0-9]{1,30}(\.[0-9]{1,9})?"
# The 13th decimal place of a day is 8.64 ns, so no two of these fall in the same nanosecond.
_SERIAL = r"[0-9]{1,7}(\.[0-9]{1,13})?"
# Serial 0, in days since 2000: 1899-12-30 and 1904-01-01. ECMA-376 defines both date systems.
_DAY_ZERO = {"spreadsheet": -36_526, "spreadsheet_1904": -35_064}
_FALSE_LEAP_DAY = 60  # the 1900 system counts a 29 February 1900


def are_counts(texts: pa.Array, rule: ValueRule) -> Mask:
    """Mark the texts that `read` can convert."""
    return matching(texts, _SERIAL if rule.epoch in _DAY_ZERO else _COUNT)


def read(counts: pa.Array, common: Type, rule: ValueRule) -> Cells:
    """Convert numbers, given as text, to times. A serial date is a time on the wall clock."""
    if rule.epoch not in _DAY_ZERO:
        unit = NANOSECONDS[rule.epoch or "s"]
        return one_by_one(partial(_since_1970, unit=unit, common=common), pa.int64())(counts)
    cells = one_by_one(partial(_serial, system=rule.epoch, common=common), pa.int64())(counts)
    is_local = rule.timezone and common.kind == Kind.TIMESTAMP
    return zones.localise(cells, common, rule) if is_local else cells


def from_misfits(cells: Cells, common: Type, rule: ValueRule) -> Cells:
    """Convert escaped numbers to times, such as the fractional numbers in a document field."""
    if cells.escapes is None:
        return cells
    texts = pc.coalesce(units.misfit_texts(cells), cells.escapes.view(pa.large_string()))
    counts = are_counts(texts, rule)
    return replaced(cells, counts, read(texts.filter(counts), common, rule))


def _since_1970(count: bytes, unit: int, common: Type) -> Cell:
    top, bottom = Decimal(count.decode()).as_integer_ratio()
    elapsed, rest = divmod(top * unit, bottom)
    return text_literal(count) if rest else times.cell_of(elapsed + times.UNIX_EPOCH, common)


def _serial(serial: bytes, system: str, common: Type) -> Cell:
    days = Fraction(serial.decode())
    if system == "spreadsheet" and days < _FALSE_LEAP_DAY + 1:
        if not 1 <= days < _FALSE_LEAP_DAY:
            return text_literal(serial)
        days += 1
    return times.cell_of(round((days + _DAY_ZERO[system]) * times.DAY), common)
