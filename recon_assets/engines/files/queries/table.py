"""Runs a query over files, in a DuckDB that can read nothing else and can write nothing."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import PurePath
from tempfile import TemporaryDirectory
from typing import Any, cast

import duckdb
import pyarrow as pa

from recon_assets.canonical.types import ANY_KIND, INSTANTS, NUMBERS, UNDECLARED_TEXT, Kind, Type
from recon_assets.engines.account import Account, is_number_or_date
from recon_assets.engines.catalog import subquery
from recon_assets.engines.documents.table import DocumentTable
from recon_assets.engines.files.conventions import LocaleFormats
from recon_assets.engines.files.csv.grid import GridTable
from recon_assets.engines.files.file import without_suffix
from recon_assets.engines.files.queries.input import (
    BATCH_BYTES,
    ColumnUses,
    QueryInput,
    Spool,
    rows_of,
)
from recon_assets.engines.protocol import Column, Field, Selection, Table
from recon_assets.engines.scanning.reader import Scannable, ScanningReader, cut, sql_filter
from recon_assets.engines.sql.duckdb.session import identifier, literal, reason, session_of
from recon_assets.engines.sql.duckdb.table import DuckTable
from recon_assets.spec import names
from recon_assets.spec.options import Options
from recon_assets.spec.request import Endpoint
from recon_assets.support import pulse
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InputError, ReadError

_TEXT = Type(Kind.TEXT)

_TABLE = "file"
_MEMORY_MB = 128
_SETTINGS: dict[str, Any] = {
    "arrow_lossless_conversion": True,
    "arrow_large_buffer_size": True,
    "autoinstall_known_extensions": False,
    "memory_limit": f"{_MEMORY_MB}MB",
    "threads": 1,  # so that the order of rows, and with it a sum of floats, is always the same
}
_CONFINED = """
    SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET python_enable_replacements = false;
    SET enable_external_access = false; SET lock_configuration = true
"""
# Advice by the start of DuckDB's message, since an error in mid-result loses its class.
_ADVICE = {
    "Catalog Error": f"The table is named `{_TABLE}`.",
    "Permission Error": f"It can read only the table `{_TABLE}`.",
    "Binder Error": "The columns are: {columns}. CSV and xlsx cells are text until cast.",
    "Out of Memory Error": f"It may hold {_MEMORY_MB} MB. Simplify it, or run it in DuckDB.",
}


class QueriedTable(Table):
    """The result of the endpoint's query over every row of `files`."""

    def __init__(self, files: Table, endpoint: Endpoint) -> None:
        self.label, self.snapshot = f"{files.label} (query)", files.snapshot
        self._files, self._endpoint, self._uses = files, endpoint, ColumnUses(endpoint.query or "")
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
        """Read the result. Numbers and dates in its text are read in the files' formats."""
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
        _check_query(query, files.label)
        rows = rows_of(files, self._uses)
        if not rows.columns:
            raise InputError(f"{files.label} has no fields, so there is nothing to query.")
        own_name = endpoint.table or PurePath(without_suffix(endpoint.location.split("?")[0])).stem
        with closing(Spool()) as spool:
            given = QueryInput(rows, files.label, spool)
            if spool.rows != cast(Scannable, files).total_rows():
                raise ReadError(files.label, "its rows do not add up to its own count")
            columns, digest = _run_query(query, given, {_TABLE, own_name or _TABLE}, self._result)
        in_files = {column.name: column for column in rows.columns}
        self.columns = [self._column(column, in_files.get(column.name)) for column in columns]
        self.stamp = files.stamp, digest

    def _column(self, column: Column, in_files: Column | None) -> Column:
        """Let a text column be read as other kinds, if the files store those kinds as text."""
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

        A sheet's numbers are left out: they are already plain, and in the query's result they look
        like its text cells.
        """
        if isinstance(self._files, GridTable):
            return ANY_KIND - NUMBERS if self._files.has_typed_cells else ANY_KIND
        return INSTANTS if isinstance(self._files, DocumentTable) else frozenset()

    def _read(self, fields: Sequence[Field], batch_bytes: int) -> Iterator[Sequence[pa.Array]]:
        for batch in self._result:
            for part in cut(batch, batch_bytes):
                yield [part[field.column.name] for field in fields]

    def _with_heading(self, account: Account) -> Account:
        """Adapt the files' heading to the result's columns.

        A query confirms a guessed header by naming one of its columns. If the query only renames
        the columns, a match with the other side's names no longer confirms the header.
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
            f"cells. Say which it is with {Options.header('first')} or {Options.header('none')}.",
        )
        doubts = (doubt,) if is_renamed and not heading.is_evident else ()
        return replace(
            account, heading=replace(heading, columns=names), unread=(*account.unread, *doubts)
        )


def _table(fields: Sequence[Field], arrays: Sequence[pa.Array]) -> pa.Table:
    return pa.table({f.column.name: array for f, array in zip(fields, arrays, strict=True)})


def _check_query(query: str, label: str) -> None:
    """Refuse anything but one SELECT."""
    with _errors(label, ()), closing(duckdb.connect(config=_SETTINGS)) as connection:
        kinds = [one.type for one in connection.execute(_CONFINED).extract_statements(query)]
    if kinds != [duckdb.StatementType.SELECT]:
        raise InputError(f"The query over {label} must be one SELECT.")


def _run_query(
    query: str, rows: QueryInput, table_names: Iterable[str], result: Spool
) -> tuple[Sequence[Column], int]:
    """Spool the query's result. Return its columns, and a hash that changes when its rows do."""
    with _errors(rows.label, rows.schema.names), ExitStack() as stack:
        spill = {"temp_directory": stack.enter_context(TemporaryDirectory(prefix="recon-"))}
        connection = stack.enter_context(closing(duckdb.connect(config=_SETTINGS | spill)))
        connection.execute(_CONFINED).register("recon_rows", rows)
        selected = ", ".join(_selected(name, name in rows.unfit) for name in rows.schema.names)
        for name in map(identifier, table_names):
            connection.execute(
                f"CREATE OR REPLACE VIEW {name} AS SELECT {selected} FROM recon_rows"
            )
        connection.sql(f"FROM {subquery(query)}")  # called for its error message
        # The DuckDB engine knows how to fetch each type of the result with no loss.
        session = stack.enter_context(closing(session_of(connection)[0].open()))
        table = DuckTable(session, Endpoint("", query=query), None)
        scan = table.statements([Field(column, column.type) for column in table.columns])["scan"]
        hashed = connection.sql(f"SELECT *, hash(recon_row) FROM ({scan}) recon_row")
        batch_rows, total = 1 + BATCH_BYTES // max(64, rows.row_bytes), 0
        for batch in stack.enter_context(hashed.to_arrow_reader(batch_rows)):
            pulse.beat()
            *arrays, hashes = batch.columns
            result.add(pa.record_batch(arrays, [column.name for column in table.columns]))
            total += int(hashes.to_numpy().sum())
        return table.columns, total % 2**64


def _selected(name: str, is_unfit: bool) -> str:
    """Return the SQL for a column. A column that no SQL type holds fails when it is used."""
    message = f"no SQL type holds every value of {name!r} exactly. Leave it out of the query"
    return (
        f"error({literal(message)})::TEXT AS {identifier(name)}" if is_unfit else identifier(name)
    )


@contextmanager
def _errors(label: str, columns: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError, pa.ArrowException) as error:
        said, listed = reason(error), names.listed(columns)
        kind, _, details = said.partition(": ")
        advice = _ADVICE.get(kind, "").format(columns=listed)
        raise InputError(
            f"The query over {label} failed: {said}. {advice}".rstrip(),
            quoting=[details or said, listed],
        ) from None
