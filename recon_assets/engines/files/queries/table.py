"""The result of a query over a table of files, with the account that the files' reader gave."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import PurePath
from typing import cast

import pyarrow as pa

from recon_assets.canonical.types import ANY_KIND, INSTANTS, NUMBERS, UNDECLARED_TEXT, Kind, Type
from recon_assets.engines.account import Account, is_number_or_date
from recon_assets.engines.documents.table import DocumentTable
from recon_assets.engines.files.compression import without_suffix
from recon_assets.engines.files.conventions import LocaleFormats
from recon_assets.engines.files.grid import GridTable
from recon_assets.engines.files.queries.input import Input
from recon_assets.engines.files.queries.rows import rows_of
from recon_assets.engines.files.queries.runner import TABLE, check_query, run_query
from recon_assets.engines.files.queries.spool import Spool
from recon_assets.engines.files.queries.uses import Uses
from recon_assets.engines.protocol import Column, Field, Selection, Table
from recon_assets.engines.scanning.arrow import cut
from recon_assets.engines.scanning.reader import Scannable, ScanningReader, sql_filter
from recon_assets.spec.request import Endpoint
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InputError, ReadError

_TEXT = Type(Kind.TEXT)


class QueriedTable(Table):
    """Runs the endpoint's query over every row of `files`, and reads the result."""

    def __init__(self, files: Table, endpoint: Endpoint) -> None:
        self.label, self.snapshot = f"{files.label} (query)", files.snapshot
        self._files, self._endpoint, self._uses = files, endpoint, Uses(endpoint.query or "")
        self._detected: dict[str, None] = {}  # an ordered set
        self._result = Spool()
        try:
            self._run(endpoint.query or "")
        except BaseException:
            self.close()
            raise

    def reader(self, selection: Selection) -> ScanningReader:
        where = sql_filter(self._endpoint.where, self.label, self.columns, selection)
        return ScanningReader(self, selection, where)

    def batches(self, fields: Sequence[Field], batch_bytes: int) -> Iterator[Sequence[pa.Array]]:
        """Read the result. Its text is read in the files' formats, as it would be with no query."""
        local = [field for field in fields if field.common.kind in field.column.locale_kinds]
        grid = self._files if isinstance(self._files, GridTable) else None
        formats = LocaleFormats(local, empty_is_null=bool(grid and grid.empty_is_null))
        texts = (_table(local, arrays) for arrays in self._read(local, batch_bytes))
        options, commas = self._endpoint.file_options, bool(grid and grid.commas_likely)
        self._detected |= formats.decide(self.label, texts, options, commas_likely=commas)
        for arrays in self._read(fields, batch_bytes):
            rows = _table(fields, arrays)
            yield [
                formats.plain(rows, field) if field in local else array
                for field, array in zip(fields, arrays, strict=True)
            ]

    def total_rows(self) -> int:
        return self._result.rows

    def account(self, selection: Selection | None = None) -> Account:
        account = self._files.account()
        detected = [Diagnostic("file_format", f"read with {how}.") for how in self._detected]
        return self._with_heading(replace(account, guessed=(*account.guessed, *detected)))

    def close(self) -> None:
        self._result.close()

    def _run(self, query: str) -> None:
        """Run the query once, so that every pass over its result sees the same rows."""
        files, endpoint = self._files, self._endpoint
        check_query(query, files.label)
        rows = rows_of(files, self._uses)
        if not rows.columns:
            raise InputError(f"{files.label} has no fields, so there is nothing to query.")
        own_name = endpoint.table or PurePath(without_suffix(endpoint.location.split("?")[0])).stem
        with closing(Spool()) as spool:
            given = Input(rows, files.label, spool)
            if spool.rows != cast(Scannable, files).total_rows():
                raise ReadError(files.label, "its rows do not add up to its own count")
            columns, digest = run_query(query, given, {TABLE, own_name or TABLE}, self._result)
        in_files = {column.name: column for column in rows.columns}
        self.columns = [self._column(column, in_files.get(column.name)) for column in columns]
        self.stamp = files.stamp, digest

    def _column(self, column: Column, in_files: Column | None) -> Column:
        """Let text be read as other kinds, where the files have no other way to store those."""
        if column.type != _TEXT:
            return column
        column = replace(column, locale_kinds=self._locale_kinds())
        if isinstance(self._files, GridTable) or (in_files and in_files.type == UNDECLARED_TEXT):
            return replace(column, type=UNDECLARED_TEXT)
        if isinstance(self._files, DocumentTable):
            return replace(column, type=replace(_TEXT, readable_as=self._files.text_as))
        return column

    def _locale_kinds(self) -> frozenset[Kind]:
        """Return the kinds whose text may be in a locale's format.

        A sheet's numbers are already plain, and the query's result cannot tell them from its text.
        """
        if isinstance(self._files, GridTable):
            return ANY_KIND - NUMBERS if self._files.has_typed_cells else ANY_KIND
        return INSTANTS if isinstance(self._files, DocumentTable) else frozenset()

    def _read(self, fields: Sequence[Field], batch_bytes: int) -> Iterator[Sequence[pa.Array]]:
        for batch in self._result:
            for part in cut(batch, batch_bytes):
                yield [part[field.column.name] for field in fields]

    def _with_heading(self, account: Account) -> Account:
        """Restate, for the result's columns, how sure it is that the files' first row is no data.

        The query confirms a header by naming one of its columns. If it only renames them, the other
        side's names prove nothing.
        """
        if not (heading := account.heading):
            return account
        names = tuple(column.name for column in self.columns)
        is_renamed = not {column.name for column in self._files.columns}.issuperset(names)
        if heading.is_positional:
            return replace(account, heading=None if is_renamed else heading)
        if any(self._uses.names(n) and not is_number_or_date(n) for n in heading.columns):
            heading = replace(heading, is_evident=True)
        doubt = Diagnostic(
            "header_in_doubt",
            "The first row was taken for a header, and may be data, as the query names none of its "
            "cells. Say which it is with --header first or --header none.",
        )
        doubts = (doubt,) if is_renamed and not heading.is_evident else ()
        return replace(
            account, heading=replace(heading, columns=names), unread=(*account.unread, *doubts)
        )


def _table(fields: Sequence[Field], arrays: Sequence[pa.Array]) -> pa.Table:
    return pa.table({f.column.name: array for f, array in zip(fields, arrays, strict=True)})
