"""Merges the schemas of a table's files, which may have gained columns or wider types over time.

No value is cast. Each is read from its own file's type as the common type, so none loses a digit.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

import pyarrow as pa

from recon_assets.canonical.arrow_types import is_list
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import (
    INSTANTS,
    UNDECLARED,
    UNDECLARED_TEXT,
    Kind,
    Type,
    list_of,
)
from recon_assets.engines.files.file import File
from recon_assets.engines.protocol import Column
from recon_assets.spec import names
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InconclusiveError

# Kinds that mix in one column, and the kind that then holds every value exactly. Integers and
# floats are compared as integers, where a fraction is kept as an escape.
_MIXED = {
    frozenset({Kind.INTEGER, Kind.DECIMAL}): Kind.DECIMAL,
    frozenset({Kind.INTEGER, Kind.FLOAT}): Kind.INTEGER,
    frozenset({Kind.FLOAT, Kind.DECIMAL}): Kind.DECIMAL,
    INSTANTS: Kind.TIMESTAMP,
}


def merge_columns(
    stored: Mapping[File, Mapping[str, Column]], *, evolves: bool
) -> tuple[list[Column], list[Diagnostic]]:
    """Return the table's columns, and a note on those that some files lack.

    Only with `evolves` may a file lack a column. Files that conflict raise `InconclusiveError`.
    """
    shared: dict[str, Column] = {}
    sparse: dict[str, None] = {}  # an ordered set
    folders = {name for file in stored for name in file.partition}
    for file, own in stored.items():
        columns = {**own} | {
            name: Column(name, UNDECLARED_TEXT, "partition folder")
            for name in file.partition
            if name not in own
        }
        both = {name: _merged(shared[name], columns[name]) for name in columns if name in shared}
        one_sided = [name for name in shared | columns if shared and name not in both]
        merged = shared | columns | {name: column for name, column in both.items() if column}
        may_be_null = _not_renamed(one_sided, merged) - folders if evolves and both else set()
        drifted = [name for name in one_sided if name not in may_be_null]
        if drifted := drifted + [name for name, column in both.items() if not column]:
            raise InconclusiveError(
                "schema_drift",
                f"{file} and the files before it disagree on the presence or type of: "
                f"{names.listed(drifted)}. Compare the files of one schema at a time.",
                quoting=[names.listed(drifted)],  # values, if a file has lost its header
            )
        shared, sparse = merged, sparse | dict.fromkeys(one_sided)
    message = f"read with NULL in the files that lack these columns: {names.listed(sparse)}."
    return list(shared.values()), [Diagnostic("file_format", message)] if sparse else []


def with_fields_of(own: pa.DataType, other: pa.DataType) -> pa.DataType:
    """Return a type whose structs, at any depth, also have the fields of the other type's."""
    if pa.types.is_struct(own) and pa.types.is_struct(other):
        theirs = {field.name: field.type for field in other}
        fields = [(f.name, with_fields_of(f.type, theirs.pop(f.name, f.type))) for f in own]
        return pa.struct([*fields, *((name, pa.null()) for name in theirs)])
    if pa.types.is_map(own) and pa.types.is_map(other):
        return pa.map_(own.key_type, with_fields_of(own.item_type, other.item_type))
    if is_list(own) and is_list(other):
        return pa.large_list(with_fields_of(own.value_type, other.value_type))
    return own


def _not_renamed(some: Collection[str], every: Collection[str]) -> set[str]:
    """Return those of some names that are no other spelling of a column, as `ID` is of `id`."""
    spellings = Counter(map(names.loose, every) if some else ())
    return {name for name in some if spellings[names.loose(name)] == 1}


def _merged(a: Column, b: Column) -> Column | None:
    """Merge two files' declarations of a column. Return None if they conflict."""
    if UNDECLARED in (a.type, b.type):  # written as nothing but NULL
        return b if a.type == UNDECLARED else a
    if not (widest := _widest(a.type, b.type)):
        return None
    is_listed = a.type.kind == b.type.kind or b.native in a.native.split(" or ")
    native = a.native if is_listed else f"{a.native} or {b.native}"
    capacity = a.capacity if a.capacity == b.capacity else Capacity()
    return replace(a, type=widest, native=native, capacity=capacity)


def _widest(a: Type, b: Type) -> Type | None:
    if a == b or UNDECLARED in (a, b):
        return b if a == UNDECLARED else a
    if a.element and b.element:
        element = _widest(a.element, b.element)
        return list_of(element) if element else None
    kind = a.kind if a.kind == b.kind else _MIXED.get(frozenset({a.kind, b.kind}))
    if not kind:
        return None
    scale = max((side.scale for side in (a, b) if side.scale is not None), default=None)
    a, b = (replace(side, kind=kind, scale=scale, zoned=a.zoned or b.zoned) for side in (a, b))
    return a if a == b else None
