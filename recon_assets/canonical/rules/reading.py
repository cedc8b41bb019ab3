"""Reading rules, which say how to interpret a stored value. They apply before hashing."""

import base64
import binascii
import re
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import numbers, values
from recon_assets.canonical.arrow_types import logical_type, plain
from recon_assets.canonical.cells import (
    Cell,
    Cells,
    Mask,
    as_mask,
    choose,
    escaped,
    matching,
    one_by_one,
    replaced,
    text_literal,
)
from recon_assets.canonical.rules import epochs, zones
from recon_assets.canonical.types import INSTANTS, NUMBERS, Kind, Type, common_type, own_type
from recon_assets.spec.value_rule import Cast, ValueRule

HAS_A_ZONE = r".*[0-9]:[0-9]{2}([.,][0-9]+)? ?(Z|z|UTC|[+-][0-9:]+)( BC)?"


def read(array: pa.Array, declared: Type, common: Type, rule: ValueRule) -> Cells:
    """Convert stored values to cells of the common type, under the rule's reading settings."""
    if rule.cast == Cast.TEXT:
        return values.convert(_printed(array, declared), common)
    if rule.codes and not rule.cast and not common_type(declared, common):
        own = own_type(declared)  # only its codes say what such a column means in the common type
        return escaped(values.literals(values.convert(array, own), own), common.storage)
    array = plain(array) if common.kind not in (Kind.JSON, Kind.VARIANT) else array
    text = pa.types.is_large_string(array.type)
    if (
        rule.epoch
        and common.kind in INSTANTS
        and (text or logical_type(array.type).kind in NUMBERS)
    ):
        counts = array.cast(pa.large_string())
        counted, others = (partial(how, common=common, rule=rule) for how in (epochs.read, _zoned))
        return choose(counts, epochs.are_counts(counts, rule), counted, others)
    if common.kind in INSTANTS and (text or not declared.zoned):
        return _zoned(array, common, rule)
    if text and rule.binary and common.kind == Kind.BINARY:
        return one_by_one(_from_hex if rule.binary == "hex" else _from_base64, common.storage)(
            array
        )
    if text and common.kind == Kind.BOOLEAN and declared.kind not in NUMBERS:
        array = _map_booleans(array, rule)
    cells = values.convert(array, common)
    return mark(cells, _minus_zeros(array), b"-0") if rule.signed_zero else cells


def mark(cells: Cells, chosen: Mask, literal: bytes) -> Cells:
    """Return the cells with each chosen one replaced by an escape that holds `literal`."""
    marks = pa.repeat(pa.scalar(literal, pa.large_binary()), int(chosen.sum()))
    return replaced(cells, chosen, escaped(marks, cells.values.type))


def keep_nans_apart(cells: Cells, common: Type, side: str) -> Cells:
    """Replace each NaN by an escape that names its side.

    The two sides' NaNs then differ, and so do their checksums.
    """
    nans = cells.is_in(values.convert(pa.array([np.nan]), common))
    return mark(cells, nans, f"NaN ({side})".encode())


def _printed(array: pa.Array, declared: Type) -> pa.Array:
    """Format the values as text, for a cast to text."""
    stored = logical_type(array.type)
    arrived_as_text = stored.kind == Kind.TEXT and declared.kind not in (
        Kind.UNSUPPORTED,
        Kind.JSON,
    )
    own = own_type(declared if arrived_as_text else stored)
    if stored.kind == Kind.TEXT and own.kind in (Kind.TEXT, Kind.VARIANT):
        return array
    return values.show(values.convert(array, own), own)


def _zoned(array: pa.Array, common: Type, rule: ValueRule) -> Cells:
    """Convert times, reading those that have no zone as wall-clock times in the rule's zone."""
    convert = partial(values.convert, common=common)
    if not rule.timezone or common.kind == Kind.DATE or logical_type(array.type).zoned:
        return convert(array)

    def local(part: pa.Array) -> Cells:
        return zones.localise(convert(part), common, rule)

    if pa.types.is_large_string(array.type):
        return choose(array, matching(array, HAS_A_ZONE), convert, local)
    return local(array)


def _from_hex(text: bytes) -> Cell:
    match = re.fullmatch(rb"(?:\\x|0x)?((?:[0-9a-fA-F]{2})*+)", text)
    return binascii.unhexlify(match[1]) if match else text_literal(text)


def _from_base64(text: bytes) -> Cell:
    try:
        decoded = base64.b64decode(text, validate=True)
    except binascii.Error:
        return text_literal(text)
    return decoded if base64.b64encode(decoded) == text else text_literal(text)


def _map_booleans(texts: pa.Array, rule: ValueRule) -> pa.Array:
    given = dict.fromkeys(rule.true_values or (), "1") | dict.fromkeys(rule.false_values or (), "0")
    places = pc.index_in(texts, pa.array(given, texts.type))
    return pc.coalesce(pa.array(list(given.values()), texts.type).take(places), texts)


def _minus_zeros(array: pa.Array) -> Mask:
    if pa.types.is_floating(array.type):
        floats = array.to_numpy(zero_copy_only=False)
        return np.asarray(np.signbit(floats) & (floats == 0))
    if pa.types.is_large_string(array.type):
        return matching(array, numbers.MINUS_ZERO)
    return as_mask(pa.nulls(len(array), pa.bool_()))
