"""Rewrites values that have several spellings to the canonical one in docs/encoding.md.

Each notation has a `respell` function. A value that does not parse is left as it is. Every
canonical spelling parses, so such a value can equal only the same text.
"""

from collections.abc import Callable
from functools import partial

import pyarrow as pa

from recon_assets.canonical.notations import intervals, ranges, simple, wkb, wkt
from recon_assets.canonical.types import Notation, Type

_OF_TEXT: dict[Notation | None, Callable[[str, Type], str | None]] = {
    Notation.INTERVAL: intervals.respell,
    Notation.DURATION: intervals.respell,
    Notation.ZONED_TIME: simple.respell_zoned_time,
    Notation.INET: simple.respell_ip,
    Notation.MAC: simple.respell_mac,
    Notation.RANGE: ranges.respell,
    Notation.MULTIRANGE: ranges.respell_many,
    Notation.GEOMETRY: wkt.respell,
    Notation.MONEY: simple.respell_money,
    Notation.HSTORE: simple.respell_hstore,
    Notation.YEAR: lambda text, _: "0" if text == "0000" else None,
}
# Engines always print these notations in the canonical spelling, so no respelling is needed.
_PRINTED_CANONICALLY = frozenset(
    {Notation.INTERVAL, Notation.ZONED_TIME, Notation.INET, Notation.MAC, Notation.SET}
)


def needs_respelling(declared: Type, common: Type) -> bool:
    """Return True if a column's stored values may differ from their canonical spelling."""
    is_canonical = declared.engine_prints and declared.notation in _PRINTED_CANONICALLY
    return bool(common.notation) and not (is_canonical and declared.spelling == common.spelling)


def respell(text: str, common: Type) -> str | None:
    """Return the canonical spelling of one text, or None if it is not in the notation."""
    parse = _OF_TEXT.get(common.notation)
    return parse(text, common) if parse else None


def respelled(array: pa.Array, common: Type) -> pa.Array:
    """Return the values in their canonical spelling, as an array that their kind can read."""
    if common.notation in (Notation.INTERVAL, Notation.DURATION) and intervals.reads(array.type):
        return intervals.texts(array, common)
    if common.notation == Notation.GEOMETRY and pa.types.is_large_binary(array.type):
        return each_distinct(array, partial(wkb.respell, common=common))
    if common.notation not in _OF_TEXT or not pa.types.is_large_string(array.type):
        return array

    def of_bytes(raw: bytes) -> bytes | None:
        text = respell(raw.decode(errors="surrogateescape"), common)
        return None if text is None else text.encode(errors="surrogateescape")

    return each_distinct(array.view(pa.large_binary()), of_bytes).view(pa.large_string())


def each_distinct(array: pa.Array, change: Callable[[bytes], bytes | None]) -> pa.Array:
    """Apply `change` once to each distinct binary value. Keep the value if it returns None."""
    coded = array.dictionary_encode()
    changed = [change(value) or value for value in coded.dictionary.to_pylist()]
    return pa.array(changed, pa.large_binary()).take(coded.indices)
