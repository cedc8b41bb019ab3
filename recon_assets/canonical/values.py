"""Converts what an engine returns into cells, and cells into text.

`convert` takes an Arrow array, and `Converter` takes Python values that each have their own type.
Each scalar kind has a module with `read`, `show` and `literals`. Lists and JSON are built here,
from the literals of what they hold.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any, Protocol
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import binaries, documents, floats, notations, numbers, texts, times
from recon_assets.canonical.arrow_types import is_list, logical_type, plain
from recon_assets.canonical.cells import (
    Cell,
    Cells,
    Convert,
    choose,
    escaped,
    from_cells,
    interleave,
    one_by_one,
    text_literal,
)
from recon_assets.canonical.documents import Element, Foreign, Instant, Members, Number, ObjectId
from recon_assets.canonical.notations import wkt
from recon_assets.canonical.notations.simple import set_text
from recon_assets.canonical.types import ANY_KIND, INSTANTS, NUMBERS, Kind, Notation, Type, own_type
from recon_assets.spec import limits

# The kinds that text may be read as in a store that types each value. Such a store has integers,
# floats and binary values of its own, so its text "4" is not the integer 4.
TEXT_AS = ANY_KIND - {Kind.INTEGER, Kind.FLOAT, Kind.BINARY}

_ARROW_TYPES = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    bytes: pa.large_binary(),
    date: pa.date32(),
    datetime: pa.timestamp("us"),
    time: pa.time64("us"),
    timedelta: pa.duration("us"),
    UUID: pa.uuid(),
    type(None): pa.null(),
}


class _Scalar(Protocol):
    """The functions that the module of each scalar kind provides."""

    def read(self, array: pa.Array, common: Type) -> Cells | None:
        """Convert to cells. Return None if this Arrow type cannot be read as the common type."""

    def show(self, values: pa.Array, common: Type, /) -> pa.Array:
        """Format regular values for display."""

    def literals(self, values: pa.Array, common: Type, /) -> pa.Array:
        """Return the literals of regular values. No value of another kind has the same literal."""


_SCALARS: dict[Kind, _Scalar] = {
    Kind.BOOLEAN: numbers,
    Kind.INTEGER: numbers,
    Kind.DECIMAL: numbers,
    Kind.FLOAT: floats,
    Kind.DATE: times,
    Kind.TIMESTAMP: times,
    Kind.TIME: times,
    Kind.TEXT: texts,
    Kind.BINARY: binaries,
    Kind.UUID: binaries,
}


def convert(array: pa.Array | pa.ChunkedArray, common: Type) -> Cells:
    """Convert Arrow values to cells of the common type. A value that does not fit is escaped."""
    array = plain(array)
    if array.null_count == len(array):
        return Cells(pa.nulls(len(array), common.storage))
    if common.notation:
        array = notations.respelled(array, common)
    if common.element:
        cells = _read_lists(array, common.element)
    elif common.kind == Kind.JSON and pa.types.is_large_string(array.type):
        cells = one_by_one(documents.json_cell, common.storage)(array)
    elif common.kind in (Kind.JSON, Kind.VARIANT):
        cells = Cells(_own_literals(array))
    else:
        cells = _SCALARS[common.kind].read(array, common)
    return misfits(array, common) if cells is None else cells


def show(cells: Cells, common: Type) -> pa.Array:
    """Format cells for display and for break files. Text that does not fit its column is quoted."""
    shown = _SCALARS.get(common.kind, texts).show(cells.values, common).cast(pa.large_string())
    if common.notation == Notation.GEOMETRY:
        shown = pc.coalesce(wkt.show(cells.values), shown)
    if cells.escapes is None:
        return shown
    escapes = pc.replace_substring_regex(
        texts.show(cells.escapes, common), "^(instant|time|local):", ""
    )
    return pc.coalesce(shown, escapes)


def misfits(array: pa.Array, common: Type) -> Cells:
    """Escape every value, for an array whose type does not fit the common type."""
    return escaped(_own_literals(array), common.storage)


def literals(cells: Cells, common: Type) -> pa.Array:
    """Return the literal of each cell, as it is written inside a list or a document."""
    if common.kind == Kind.JSON:  # the prefix tells JSON's null and [1] from NULL and a list
        regular = pc.binary_replace_slice(cells.values, 0, 0, "json:")
    elif common.kind in _SCALARS:
        regular = _SCALARS[common.kind].literals(cells.values, common)
    else:
        regular = cells.values
    return pc.coalesce(regular.cast(pa.large_binary()), cells.all_escapes())


def _own_literals(array: pa.Array) -> pa.Array:
    """Return the literal of each value under the array's own type, and not the common type."""
    if pa.types.is_struct(array.type):
        names = [text_literal(field.name.encode()) for field in array.type]
        fields = [_items(_own_literals(field)) for field in array.flatten()]
        rows = zip(*fields, strict=True) if fields else [()] * len(array)
        members = (zip(names, row, strict=True) for row in rows)
        return _where_valid(array, map(documents.object_literal, members))
    if pa.types.is_map(array.type):
        entries = array.view(pa.list_(array.type.field(0)))
        keys, items = (_items(_own_literals(part)) for part in entries.flatten().flatten())
        return _grouped(entries, zip(keys, items, strict=True), documents.object_literal)
    if is_list(array.type):
        return _grouped(array, _items(_own_literals(array.flatten())), documents.array_literal)
    own = own_type(logical_type(array.type))
    if own.kind == Kind.VARIANT:
        return pa.nulls(len(array), pa.large_binary())
    if isinstance(array.type, pa.BaseExtensionType) and plain(array).type.num_fields:
        return _own_literals(plain(array))
    return literals(convert(array, own), own)


def _read_lists(array: pa.Array, element: Type) -> Cells | None:
    if is_list(array.type):
        return Cells(_list_literals(array, element))
    if not pa.types.is_large_string(array.type):
        return None
    return _lists_from_text(array, element)


def _list_literals(array: pa.Array, element: Type) -> pa.Array:
    if not is_list(array.type):
        return literals(convert(array, element), element)
    items = _items(_list_literals(array.flatten(), element))
    return _grouped(array, items, documents.array_literal)


def _items(literals: pa.Array) -> Iterator[bytes]:
    items: list[bytes] = literals.fill_null(b"null").to_pylist()
    return iter(items)


def _grouped(lists: pa.Array, items: Iterator[Any], literal: Callable[[Any], bytes]) -> pa.Array:
    lengths = pc.list_value_length(lists).fill_null(0).to_pylist()
    return _where_valid(lists, (literal(islice(items, length)) for length in lengths))


def _where_valid(array: pa.Array, literals: Iterator[bytes]) -> pa.Array:
    nulls = array.is_null().to_numpy(zero_copy_only=False)
    return pa.array(list(literals), pa.large_binary(), mask=nulls)


@dataclass(frozen=True)
class Converter:
    """Converts Python values, each of which has its own type, to cells of the common type.

    A `str` is text, and a `bytearray` is text that has not been decoded.
    """

    common: Type
    text_as: frozenset[Kind] = TEXT_AS  # the kinds that this store's text may be read as
    convert: Convert | None = None  # converts Arrow arrays, in place of the module's `convert`

    def __call__(self, objects: Sequence[Any]) -> Cells:
        classes = set(map(type, objects)) - {type(None)}
        if len(classes) <= 1:
            return self._of_class(objects, classes.pop() if classes else type(None))
        places: dict[type, list[int]] = defaultdict(list)
        for place, value in enumerate(objects):
            places[type(value)].append(place)
        return interleave(
            (np.array(at), self._of_class([objects[place] for place in at], cls))
            for cls, at in places.items()
        )

    def _of_class(self, objects: Sequence[Any], cls: type) -> Cells:
        kind = self.common.kind
        if issubclass(cls, int) and cls not in (bool, Instant):
            if kind == Kind.FLOAT:
                return self._as_floats(objects, lambda n, nearest: n == nearest)
            try:
                return self._arrow(pa.array(objects, pa.int64()))
            except OverflowError:
                return self._of_class(_each(objects, lambda n: str(Decimal(n))), Number)
        if cls is datetime and next(filter(None, objects)).tzinfo:
            return self._arrow(pa.array(objects, pa.timestamp("us", "UTC")))
        if cls in _ARROW_TYPES:
            return self._arrow(pa.array(objects, _ARROW_TYPES[cls]))
        if cls in (Number, Decimal) and kind == Kind.FLOAT:
            return self._as_floats(objects, lambda n, nearest: Decimal(n) == Decimal(repr(nearest)))
        if cls in (Number, Decimal) and kind in NUMBERS:
            return self._arrow(_texts(_each(objects, str)))
        if cls in (str, bytearray, Element):
            if cls is Element or self.common.notation or kind in self.text_as | {Kind.TEXT}:
                return self._arrow(_texts(objects))
        elif cls is Instant and kind in INSTANTS:
            return self._arrow(_texts(_each(objects, lambda n: times.instant_text(n) + "Z")))
        elif cls is ObjectId and kind in (Kind.TEXT, Kind.BINARY):
            plain = _each(objects, bytes.hex if kind == Kind.TEXT else bytes)
            return self(plain)
        elif cls is list and self.common.element:
            elements = Converter(self.common.element, self.text_as)
            return from_cells(_tree_literals(objects, elements), self.common.storage)
        elif cls is list and self.common.notation == Notation.SET:
            return self(_each(objects, _as_set))
        spelled = pa.array(_each(objects, literal), pa.large_binary())
        if kind in (Kind.JSON, Kind.VARIANT):
            return Cells(spelled)
        return escaped(spelled, self.common.storage)

    def _arrow(self, array: pa.Array) -> Cells:
        return self.convert(array) if self.convert else convert(array, self.common)

    def _as_floats(self, objects: Sequence[Any], is_same: Callable[[Any, float], bool]) -> Cells:
        """Convert numbers to float cells. A number that fails `is_same` is escaped, not rounded."""
        nearest = _each(objects, lambda number: float(Decimal(number)))
        fits = [
            x is None or math.isnan(x) or is_same(number, x)
            for number, x in zip(objects, nearest, strict=True)
        ]

        def others(places: pa.Array) -> Cells:
            spelled = [literal(objects[place]) for place in places.to_pylist()]
            return escaped(pa.array(spelled), self.common.storage)

        floats = pa.array(nearest, pa.float64())
        places = pa.array(np.arange(len(objects)))
        return choose(places, np.array(fits), lambda at: self._arrow(floats.take(at)), others)


def literal(value: Any, depth: int = 0) -> bytes:
    """Return a Python value's literal, under its own type. docs/encoding.md has the grammar."""
    if depth > limits.NESTING:
        raise limits.NestedTooDeeplyError
    match value:
        case Number() | bool() | None:
            return documents.json_literal(value)
        case str():
            return documents.json_literal(str(value))
        case dict() | Members():
            members = value.items() if isinstance(value, dict) else value
            return documents.object_literal((literal(n), literal(v, depth + 1)) for n, v in members)
        case list():
            return documents.array_literal(literal(item, depth + 1) for item in value)
        case Instant():
            return f"instant:{times.instant_text(value)}".encode()
        case ObjectId():
            return f"objectid:{value.hex()}".encode()
        case Foreign():
            return value
        case bytearray():
            return text_literal(bytes(value))
        case int() | Decimal() | float():
            shortest = isinstance(value, float) and not value.is_integer()
            digits = str(value if shortest else Decimal(value))
            return (numbers.literal(digits) or digits).encode()
        case _ if type(value) in _ARROW_TYPES:
            own = pa.array([value], _ARROW_TYPES[type(value)])
            return bytes(convert(own, Type(Kind.VARIANT)).values[0].as_py())
    raise TypeError(f"no rule for a value of type {type(value).__name__}")


def _as_set(members: list[Any]) -> str | Foreign:
    text = set_text(members)
    return Foreign(literal(members)) if text is None else text


def _lists_from_text(array: pa.Array, element: Type) -> Cells:
    """Parse lists that are written as JSON arrays or as PostgreSQL arrays."""
    raw = array.cast(pa.large_binary()).to_pylist()
    trees = _each(raw, documents.parse_array)
    cells = (
        text_literal(text) if cell is None and text is not None else cell
        for text, cell in zip(raw, _tree_literals(trees, Converter(element)), strict=True)
    )
    return from_cells(list(cells), pa.large_binary())


def _tree_literals(trees: Sequence[list[Any] | None], elements: Converter) -> list[Cell]:
    leaves = [leaf for tree in trees if tree for leaf in _leaves(tree, 0)]
    items = iter(literals(elements(leaves), elements.common).fill_null(b"null").to_pylist())

    def spelled(node: Any) -> bytes:
        nested = isinstance(node, list)
        return documents.array_literal(map(spelled, node)) if nested else bytes(next(items))

    return _each(trees, spelled)


def _leaves(node: Any, depth: int) -> Iterator[Any]:
    if not isinstance(node, list):
        yield node
    elif depth > limits.NESTING:
        raise limits.NestedTooDeeplyError
    else:
        for item in node:
            yield from _leaves(item, depth + 1)


def _texts(objects: Sequence[Any]) -> pa.Array:
    try:
        array = pa.array(objects, pa.large_binary())
    except UnicodeEncodeError:  # JSON can hold half of a surrogate pair
        encode = partial(str.encode, errors="surrogatepass")
        array = pa.array(_each(objects, encode), pa.large_binary())
    return array.view(pa.large_string())


def _each(objects: Sequence[Any], change: Callable[[Any], Any]) -> list[Any]:
    return [None if value is None else change(value) for value in objects]
