"""Gives the rows of a table of files as Arrow columns, through that format's own reader."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol, cast

import pyarrow as pa

from recon_assets.canonical.arrow_types import whole
from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.documents.table import DocumentTable
from recon_assets.engines.files.grid import GridTable
from recon_assets.engines.files.queries.documents import DocumentColumns
from recon_assets.engines.files.queries.uses import Uses
from recon_assets.engines.protocol import Column, Field, Table
from recon_assets.engines.scanning.reader import Scannable
from recon_assets.support.errors import InputError


class InputRows(Protocol):
    """Every row of a table, which can be read more than once."""

    @property
    def columns(self) -> Sequence[Column]: ...

    def batches(self, batch_bytes: int) -> Iterator[Mapping[str, pa.Array | None]]:
        """Yield each batch's columns by name, with None for one that has no type in SQL."""


def rows_of(table: Table, uses: Uses) -> InputRows:
    if isinstance(table, DocumentTable):
        return DocumentColumns(table)
    return _GridRows(table, uses) if isinstance(table, GridTable) else _Typed(table)


class _Typed:
    """Columns that declare their types, as Parquet's do."""

    def __init__(self, table: Table) -> None:
        self._table, self.columns = cast(Scannable, table), table.columns

    def batches(self, batch_bytes: int) -> Iterator[Mapping[str, pa.Array | None]]:
        fields = [Field(column, column.type) for column in self.columns]
        for arrays in self._table.batches(fields, batch_bytes):
            yield {c.name: whole(array) for c, array in zip(self.columns, arrays, strict=True)}


class _GridRows:
    """The cells of CSV files or sheets, as text.

    DuckDB would cast `1.234` wrongly in a file with decimal commas. So a column that the query
    casts is rewritten from the file's own formats first, as it would be for a comparison.
    """

    def __init__(self, table: GridTable, uses: Uses) -> None:
        self._table, self.columns = table, table.columns
        self._fields = [
            Field(column, Type(kind))
            for column in table.columns
            for kind in sorted(uses.kinds(column.name))
        ]

    def batches(self, batch_bytes: int) -> Iterator[Mapping[str, pa.Array | None]]:
        for arrays in self._table.batches(self._fields, batch_bytes):
            columns: dict[str, pa.Array] = {}
            for field, texts in zip(self._fields, arrays, strict=True):
                name = field.column.name
                if name in columns and not columns[name].fill_null("").equals(texts.fill_null("")):
                    raise InputError(
                        f"The query casts column {name!r} of {self._table.label} and also takes it "
                        "as text, and its cells are in a locale's format. Cast it wherever the "
                        "query uses it, and name the columns in place of any `*`."
                    )
                if name not in columns or field.common.kind == Kind.TEXT:
                    columns[name] = texts
            yield columns
