"""From what an engine returns to cells, and from cells to text, for every kind.

Each scalar kind has a module with `read`, `show` and `literals`. Lists and JSON are built here,
from the literals of what they hold.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import binaries, documents, floats, numbers, texts, times
from recon_assets.canonical.arrow_types import is_list, logical_type, plain
from recon_assets.canonical.cells import (
    Cells,
    escaped,
    one_by_one,
    text_literal,
)
from recon_assets.canonical.types import Kind, Type, own_type


class _Scalar(Protocol):
    def read(self, array: pa.Array, common: Type) -> Cells | None:
        """The cells, or None where values of this Arrow type cannot be of the common type."""

    def show(self, values: pa.Array, common: Type, /) -> pa.Array:
        """Regular values as people write them."""

    def literals(self, values: pa.Array, common: Type, /) -> pa.Array:
        """Regular values in the one spelling that no value of another kind has."""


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
    """Arrow values as cells of the common type. A value that does not fit becomes an escape."""
    array = plain(array)
    if array.null_count == len(array):
        return Cells(pa.nulls(len(array), common.storage))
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
    """Cells as text for people and break files. Text that does not fit its column is quoted."""
    shown = _SCALARS.get(common.kind, texts).show(cells.values, common).cast(pa.large_string())
    if cells.escapes is None:
        return shown
    escapes = pc.replace_substring_regex(
        texts.show(cells.escapes, common), "^(instant|time|local):", ""
    )
    return pc.coalesce(shown, escapes)


def misfits(array: pa.Array, common: Type) -> Cells:
    return escaped(_own_literals(array), common.storage)


def literals(cells: Cells, common: Type) -> pa.Array:
    """Cells as they are spelled inside a list or a document."""
    if common.kind == Kind.JSON:  # marked, or JSON's null and [1] would read as NULL and a list
        regular = pc.binary_replace_slice(cells.values, 0, 0, "json:")
    elif common.kind in _SCALARS:
        regular = _SCALARS[common.kind].literals(cells.values, common)
    else:
        regular = cells.values
    return pc.coalesce(regular.cast(pa.large_binary()), cells.all_escapes())


def _own_literals(array: pa.Array) -> pa.Array:
    """The literal of each value, by the type that the array itself has."""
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
    from recon_assets.canonical.objects import lists_from_text  # which builds on this module

    return lists_from_text(array, element)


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
