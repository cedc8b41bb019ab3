"""Reads several files of one format as one table, and merges their schemas."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Self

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
    own_type,
)
from recon_assets.engines.account import Account
from recon_assets.engines.catalog import check_distinct
from recon_assets.engines.files import partitions
from recon_assets.engines.files.file import NO_SNAPSHOT, EmptyFileError, File
from recon_assets.engines.files.listing import ignored_files, list_files
from recon_assets.engines.history import check_filter
from recon_assets.engines.protocol import Column, Field, Selection, Table
from recon_assets.engines.scanning.reader import ScanningReader, sql_filter
from recon_assets.spec import names
from recon_assets.spec.request import Endpoint
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InconclusiveError, InputError

# Kinds that mix in one column, and the kind that then holds every value exactly. Integers and
# floats are compared as integers, where a fraction is kept as an escape.
_MIXED = {
    frozenset({Kind.INTEGER, Kind.DECIMAL}): Kind.DECIMAL,
    frozenset({Kind.INTEGER, Kind.FLOAT}): Kind.INTEGER,
    frozenset({Kind.FLOAT, Kind.DECIMAL}): Kind.DECIMAL,
    INSTANTS: Kind.TIMESTAMP,
}


class FileTable(Table):
    """The base class for file formats. A subclass supplies `describe`, `read` and `count`."""

    columnar = False
    evolves = False  # whether a file may lack columns that others have
    snapshot = NO_SNAPSHOT

    def __init__(self, endpoint: Endpoint) -> None:
        self._where = endpoint.where
        self._listing = list_files(endpoint)
        self.label, self.stamp = self._listing.label, self._listing.stamp
        self._stored, self._empty = self._described()
        self.columns, self._evolution = merge_columns(self._stored, evolves=self.evolves)

    @abstractmethod
    def describe(self, file: File) -> Sequence[Column]: ...

    @abstractmethod
    def read(
        self, file: File, fields: Sequence[Field], batch_bytes: int
    ) -> Iterator[Sequence[pa.Array]]: ...

    @abstractmethod
    def count(self, file: File) -> int: ...

    def has_rows(self, file: File) -> bool:
        """Whether a file that has been described may hold rows."""
        return True

    def advice_on_header(self, file: File) -> str:
        """Return advice for the user if a file's column names look like data."""
        return ""

    def reader(self, selection: Selection) -> ScanningReader:
        where = sql_filter(self._where, self.label, self.columns, selection)
        return ScanningReader(self, selection, where, columnar=self.columnar)

    def batches(self, fields: Sequence[Field], batch_bytes: int) -> Iterator[Sequence[pa.Array]]:
        for file, stored in self._stored.items():
            file.check_unchanged()
            inside = [field for field in fields if field.column.name in stored]
            # If only partition columns are wanted, read one stored column to count the rows.
            first = next(iter(stored.values()))
            for arrays in self.read(file, inside or [Field(first, first.type)], batch_bytes):
                _check_partitions(file, inside, arrays)
                read = iter(arrays)
                yield [
                    next(read)
                    if field.column.name in stored
                    else _not_stored(file, field.column.name, len(arrays[0]))
                    for field in fields
                ]

    def total_rows(self) -> int:
        for file in (*self._stored, *self._empty):
            file.check_unchanged()
        return sum(map(self.count, self._stored))

    def account(self, selection: Selection | None = None) -> Account:
        account = self._listing.account
        empty = ignored_files(map(str, self._empty))
        return replace(account, guessed=(*account.guessed, *empty, *self._evolution))

    def parts(self) -> dict[str, str]:
        check_filter(self._where, [column.name for column in self.columns])
        return {file.name: file.fingerprint() for file in self._stored}

    def only(self, parts: Collection[str]) -> Self:
        some = copy(self)
        some._stored = {
            file: columns for file, columns in self._stored.items() if file.name in parts
        }
        return some

    def close(self) -> None:
        """Do nothing, as files are open only while they are read."""

    def _described(self) -> tuple[dict[File, dict[str, Column]], list[File]]:
        """Return the columns of each file that will be read, and the list of empty files.

        Writers leave one file for each task, and an empty one often has no columns or the wrong
        ones.
        """
        described, errors = {}, []
        for file in self._listing.files:
            try:
                described[file] = self._by_name(file)
            except EmptyFileError as error:
                errors.append(error)
        if not described:
            raise errors[0]
        kept = {file: own for file, own in described.items() if self.has_rows(file)} or described
        return kept, [file for file in self._listing.files if file not in kept]

    def _by_name(self, file: File) -> dict[str, Column]:
        columns = self.describe(file)
        if not columns:
            raise InputError(f"{file} has no columns. Export it again.")
        check_distinct((column.name for column in columns), str(file), self.advice_on_header(file))
        return {column.name: column for column in columns}


def _not_stored(file: File, name: str, rows: int) -> pa.Array:
    is_partition = name in file.partition
    return partitions.repeated(file.partition[name], rows) if is_partition else pa.nulls(rows)


def _check_partitions(file: File, fields: Sequence[Field], arrays: Sequence[pa.Array]) -> None:
    for field, array in zip(fields, arrays, strict=False) if file.partition else ():
        declared = field.column.type
        common = field.common if declared.readable_as else own_type(declared)
        partitions.check_column(file, field.column.name, array, common)


def merge_columns(
    stored: Mapping[File, Mapping[str, Column]], *, evolves: bool
) -> tuple[list[Column], list[Diagnostic]]:
    """Merge the files' columns. Return them, with a note on any that some files lack.

    A file may lack a column only if `evolves` is set. A conflict raises `InconclusiveError`. No
    value is cast: each is read from its own file's type as the common type, so none loses a digit.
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
    """Return `own` with the struct fields that only `other` has added, at any depth."""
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
    """Return the names in `some` that do not respell another column, as `ID` does `id`."""
    spellings = Counter(map(names.loose, every) if some else ())
    return {name for name in some if spellings[names.loose(name)] == 1}


def _merged(a: Column, b: Column) -> Column | None:
    """Merge two files' declarations of a column. Return None if they conflict."""
    if UNDECLARED in (a.type, b.type):  # one file has only NULLs in it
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
