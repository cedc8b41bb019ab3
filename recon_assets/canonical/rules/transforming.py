"""Declared transforms of one side's values: a map of codes, and a factor. Both are exact."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import decimals, numbers, values
from recon_assets.canonical.cells import (
    LARGEST_WORD,
    Cells,
    Mask,
    as_mask,
    as_words,
    escaped,
    from_words,
    replaced,
    text_literal,
)
from recon_assets.canonical.rules import epochs, units
from recon_assets.canonical.types import INSTANTS, Type
from recon_assets.spec.value_rule import ValueRule


def transform(cells: Cells, common: Type, rule: ValueRule) -> Cells:
    """Apply one side's transforms: epochs and units to escaped values, then codes and factor."""
    if rule.epoch and common.kind in INSTANTS:
        cells = epochs.from_misfits(cells, common, rule)
    if rule.only(units.UNIT_SETTINGS):
        cells = units.without_units(cells, common, rule)
    if rule.codes:
        cells = _recoded(cells, common, rule.codes)
    return multiplied(cells, common, rule.factor) if rule.factor else cells


def multiplied(cells: Cells, common: Type, factor: Decimal) -> Cells:
    """Multiply integers or decimals exactly, and leave other values unchanged."""
    top, bottom = factor.as_integer_ratio()
    bulk = np.zeros(len(cells.values), np.bool_)
    products = cells
    if max(abs(top), bottom) < LARGEST_WORD:
        words, limit = as_words(cells.values), LARGEST_WORD // abs(top)
        bulk = as_mask(cells.values.is_valid()) & (words % bottom == 0)
        bulk &= (-limit < words) & (words < limit)
        words = np.where(bulk, words // bottom * top, words)
        products = Cells(from_words(words, cells.values).values, cells.escapes)
    rest = decimals.of(cells.filter(~bulk), common)
    changing = [number if number and not number.is_nan() else None for number in rest]
    texts = [f"{decimals.UNROUNDED.multiply(number, factor):f}" for number in changing if number]
    slow = ~bulk
    slow[slow] = [number is not None for number in changing]
    return replaced(products, slow, values.convert(pa.array(texts, pa.large_string()), common))


def is_listed(cells: Cells, common: Type, listed: Sequence[str]) -> Mask:
    """Mark the cells that hold one of the values that a profile lists."""
    return as_mask(_places(cells, common, listed).is_valid())


def annotated(cells: Cells, common: Type, chosen: Mask, remark: str) -> Cells:
    """Prefix each chosen value with a remark, so that it equals only values with that remark."""
    literals = values.literals(cells.filter(chosen), common)
    marked = pc.binary_replace_slice(literals, 0, 0, f"({remark}) ")
    return replaced(cells, chosen, escaped(marked, common.storage))


def _recoded(cells: Cells, common: Type, codes: Mapping[str, str]) -> Cells:
    """Replace each code by its meaning.

    A value that already equals one of the meanings is annotated, or it would merge with that
    meaning's code. Other values are unchanged.
    """
    meanings = values.convert(pa.array(codes.values(), pa.large_string()), common)
    places = _places(cells, common, list(codes))
    is_code, places = as_mask(places.is_valid()), places.drop_null()
    cells = annotated(cells, common, cells.is_in(meanings) & ~is_code, "not a listed code")
    found = Cells(meanings.values.take(places), meanings.all_escapes().take(places))
    return replaced(cells, is_code, found)


def _places(cells: Cells, common: Type, listed: Sequence[str]) -> pa.Array:
    """Return each cell's index in `listed`, or null.

    A profile lists every value as text, so `1` also matches the number 1 in a text column.
    """
    typed = values.convert(pa.array(listed, pa.large_string()), common)
    as_texts = [text_literal(text.encode()) for text in listed]
    as_numbers = [
        text.encode() if text in (numbers.literal(text), "true", "false") else None
        for text in listed
    ]
    spellings = (
        typed.all_escapes(),
        *(pa.array(x, pa.large_binary()) for x in (as_texts, as_numbers)),
    )
    return pc.coalesce(
        pc.index_in(cells.values, typed.values, skip_nulls=True),
        *(pc.index_in(cells.all_escapes(), literals, skip_nulls=True) for literals in spellings),
    )
