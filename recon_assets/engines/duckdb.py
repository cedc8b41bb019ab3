"""DuckDB, opened read-only and read in one transaction."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa

from recon_assets.canonical import capacity
from recon_assets.canonical.types import PRINTABLE, WORDS, Kind, Type
from recon_assets.diagnostics import Diagnostic
from recon_assets.engines.arrow import cut
from recon_assets.engines.catalog import database_file, find_table, subquery
from recon_assets.engines.conversion import arrow_column
from recon_assets.engines.protocol import Column, Field, Selection
from recon_assets.engines.scanned import ScanningReader
from recon_assets.engines.sql import quoted
from recon_assets.errors import InputError, ReadError
from recon_assets.spec.request import Endpoint

_SETTINGS: dict[str, Any] = {
    "arrow_lossless_conversion": True,
    "arrow_large_buffer_size": True,
    "autoinstall_known_extensions": False,
    "threads": 2,
}
_MOST_BATCH_ROWS = 65_536
# Arrow has no form for these, so they are fetched as the text that DuckDB prints.
_PRINTED = {
    **dict.fromkeys(("HUGEINT", "UHUGEINT", "BIGNUM"), Type(Kind.DECIMAL, 0)),
    **dict.fromkeys(("BIT", "INTERVAL", "TIME WITH TIME ZONE"), Type(Kind.TEXT)),
    "TIMESTAMP_NS": Type(Kind.TIMESTAMP, 9),  # whose infinities are ordinary counts to Arrow
}
_TABLES = """
    SELECT CASE WHEN table_schema = current_schema() THEN table_name
                ELSE table_schema || '.' || table_name END, table_schema, table_name, table_type
    FROM information_schema.tables WHERE table_catalog = current_database() ORDER BY 1
"""


def open_table(endpoint: Endpoint) -> "DuckTable":
    return DuckTable(endpoint)


def list_tables(endpoint: Endpoint) -> list[str]:
    with closing(_connect(endpoint)) as connection:
        return [row[0] for row in connection.execute(_TABLES).fetchall() if row[3] != "VIEW"]


def _connect(endpoint: Endpoint) -> duckdb.DuckDBPyConnection:
    """Attached to a database of our own, so that no setting or open handle elsewhere clashes."""
    path = database_file(endpoint, "DuckDB")
    connection = duckdb.connect(config=_SETTINGS)
    try:
        name = _quoted(_catalog(path.stem))
        connection.execute(f"ATTACH {_literal(str(path))} AS {name} (READ_ONLY, TYPE duckdb)")
        connection.execute(f"USE {name}")
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'; BEGIN")
    except duckdb.Error as error:
        connection.close()
        raise InputError(
            f"Cannot read {path}: {_reason(error)}. Check that it is a whole DuckDB database and "
            "that no writer holds it open."
        ) from None
    return connection


class DuckTable:
    snapshot = "one read transaction, which does not cover files that a view or query reads"

    def __init__(self, endpoint: Endpoint) -> None:
        self.label = endpoint.location.partition("?")[0]
        self.primary_key: Sequence[str] = ()
        self._connection: Any = _connect(endpoint)
        self._spill = TemporaryDirectory(prefix="recon-")  # or DuckDB would spill beside the data
        try:
            self._connection.execute(f"SET temp_directory = {_literal(self._spill.name)}")
            self._describe(endpoint)
        except BaseException:
            self.close()
            raise

    def reader(self, selection: Selection) -> ScanningReader:
        return ScanningReader(self, selection, columnar=self._stored)

    def batches(self, fields: Sequence[Field], batch_bytes: int) -> Iterator[Sequence[pa.Array]]:
        selected = [self._fetches[field.column.name] for field in fields]
        with self._errors():
            rows = max(1, min(batch_bytes // self._largest_row(fields), _MOST_BATCH_ROWS))
            result = self._connection.sql(f"SELECT {', '.join(selected)} {self._from}")
            with result.to_arrow_reader(rows) as reader:
                for batch in reader:
                    yield from (part.columns for part in cut(batch, batch_bytes))

    def total_rows(self) -> int:
        with self._errors():
            return int(self._connection.execute(f"SELECT count(*) {self._from}").fetchall()[0][0])

    def diagnostics(self) -> Sequence[Diagnostic]:
        return ()

    def close(self) -> None:
        self._connection.close()
        self._spill.cleanup()

    def _describe(self, endpoint: Endpoint) -> None:
        execute = self._connection.execute
        self._stored = False
        if endpoint.query:
            self.label, relation = f"{self.label} (query)", subquery(endpoint.query)
        else:
            tables = {row[0]: row for row in execute(_TABLES).fetchall()}
            if "." in (endpoint.table or ""):
                tables |= {f"{row[1]}.{row[2]}": row for row in tables.values()}
            name, schema, table, kind = find_table(endpoint.table, tables, self.label)
            self.label, relation = f"{self.label} {name}", f"{_quoted(schema)}.{_quoted(table)}"
            self._stored = kind != "VIEW"
            keys = execute(
                "SELECT constraint_column_names FROM duckdb_constraints() WHERE schema_name = ? "
                "AND table_name = ? AND constraint_type = 'PRIMARY KEY'",
                [schema, table],
            ).fetchall()
            self.primary_key = keys[0][0] if keys else ()
        self._from = f"FROM {relation}" + (f" WHERE ({endpoint.where}\n)" if endpoint.where else "")
        try:
            [statement] = self._connection.extract_statements(f"SELECT * {self._from} LIMIT 0")
            no_rows = self._connection.sql(statement)
            natives, schema = list(map(str, no_rows.types)), no_rows.to_arrow_table().schema
        except (duckdb.Error, ValueError) as error:
            reason = (
                _reason(error) if isinstance(error, duckdb.Error) else "it is several statements"
            )
            raise InputError(f"{self.label} refuses the query or filter: {reason}.") from None
        self.columns = list(map(_column, schema, natives))
        self._fetches = {
            c.name: _quoted(c.name) + "::VARCHAR" * (c.native in _PRINTED or c.type == PRINTABLE)
            for c in self.columns
        }

    def _largest_row(self, fields: Sequence[Field]) -> int:
        """DuckDB sizes its batches in rows."""
        lengths = ["count(*) * 0"]
        for column in (field.column for field in fields if field.column.type.kind not in WORDS):
            x, binary = _quoted(column.name), column.type.kind == Kind.BINARY
            lengths.append(f"max(octet_length({x}))" if binary else f"max(strlen({x}::VARCHAR))")
        [found] = self._connection.execute(f"SELECT {', '.join(lengths)} {self._from}").fetchall()
        return 16 * len(fields) + sum(filter(None, found))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            raise ReadError(self.label, _reason(error)) from None


def _column(field: pa.Field, native: str) -> Column:
    if native in _PRINTED:
        nanoseconds = arrow_column(field).capacity if native == "TIMESTAMP_NS" else None
        return Column(
            field.name, _PRINTED[native], native, nanoseconds or capacity.Capacity(fraction=0)
        )
    column = replace(arrow_column(field), native=native)
    return replace(column, type=PRINTABLE) if column.type.kind == Kind.UNSUPPORTED else column


def _catalog(stem: str) -> str:
    """The name that DuckDB would give the file, which the file's own views may use."""
    name = stem.partition(".")[0]
    return f"{name}_db" if name.lower() in ("memory", "main", "temp", "system", "") else name


def _quoted(name: str) -> str:
    return quoted(name, '"')


def _literal(text: str) -> str:
    return quoted(text, "'")


def _reason(error: Exception) -> str:
    return str(error).splitlines()[0].rstrip(".!")
