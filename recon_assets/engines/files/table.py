"""Reads several files of one format as one table."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Self

import pyarrow as pa

from recon_assets.canonical.types import own_type
from recon_assets.engines.account import Account
from recon_assets.engines.catalog import check_distinct
from recon_assets.engines.files import partitions
from recon_assets.engines.files.evolution import merge_columns
from recon_assets.engines.files.file import NO_SNAPSHOT, EmptyFileError, File
from recon_assets.engines.files.listing import ignored_files, list_files
from recon_assets.engines.history import check_filter
from recon_assets.engines.protocol import Column, Field, Selection, Table
from recon_assets.engines.scanning.reader import ScanningReader, sql_filter
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError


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
        """Return what to do if the names of a file's columns seem to be data."""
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
        """Return the columns of each file that is to be read, and the files that are empty.

        Writers leave a part for each task, and an empty one often has no columns or the wrong ones.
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
