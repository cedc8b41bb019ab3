"""Connections to DuckDB: a file that is opened read-only, or a caller's connection or relation."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection
from duckdb import DuckDBPyRelation as Relation

from recon_assets.engines.catalog import CatalogEntry, database_file, database_stamp
from recon_assets.engines.sql.clauses import quoted
from recon_assets.spec.request import Endpoint
from recon_assets.support import clock
from recon_assets.support.errors import InputError

_SETTINGS: dict[str, Any] = {
    "arrow_lossless_conversion": True,
    "arrow_large_buffer_size": True,
    "autoinstall_known_extensions": False,
    "threads": 2,
}
# A table comes after any sequence of its name, and so takes its place in a mapping by name.
_ENTRIES = """
    SELECT schema_name, name, kind, schema_name = current_schema(),
           coalesce(constraint_column_names, []), rows, database_name
    FROM (SELECT database_name, schema_name, table_name, 'table', estimated_size, table_oid
          FROM duckdb_tables()
          UNION ALL SELECT database_name, schema_name, view_name, 'view', NULL, NULL
          FROM duckdb_views() WHERE NOT internal
          UNION ALL SELECT database_name, schema_name, sequence_name, 'sequence', NULL, NULL
          FROM duckdb_sequences()) AS objects (database_name, schema_name, name, kind, rows, oid)
    LEFT JOIN (SELECT table_oid AS oid, constraint_column_names FROM duckdb_constraints()
               WHERE constraint_type = 'PRIMARY KEY') AS keys USING (oid)
    WHERE {} ORDER BY kind, schema_name, name
"""

_FUNCTIONS = """
    SELECT DISTINCT function_name[8:] FROM duckdb_functions()
    WHERE starts_with(function_name, 'duckdb_') AND function_type = 'table' AND parameters = []
"""

CatalogRow = dict[str, Any]


@dataclass(frozen=True)
class Definitions:
    """The rows of the catalog functions, each of which is named without its `duckdb_`."""

    of_table: dict[tuple[str, str, str], list[CatalogRow]]  # by function, schema and table
    others: list[tuple[str, CatalogRow]]  # each with its function
    sequences: dict[tuple[str, str], CatalogRow]  # by schema and name, in lower case


@dataclass(frozen=True)
class DuckEntry(CatalogEntry):
    primary_key: list[str]
    rows: int | None  # an estimate
    catalog: str

    @property
    def sql(self) -> str:
        return f"{identifier(self.schema)}.{identifier(self.name)}"


class DuckSession:
    """A file, attached to a private in-memory database.

    The private database cannot clash with the settings or open handles of other connections.
    """

    is_borrowed = False
    catalogs = "database_name = current_database()"  # the condition for the objects that it lists

    def __init__(self, endpoint: Endpoint) -> None:
        self.label, self.path = (
            endpoint.location.partition("?")[0],
            database_file(endpoint, "DuckDB"),
        )
        self.snapshot = f"the file as it was at {clock.instant(clock.now())}"
        self._catalog = identifier(_catalog(self.path.stem))
        with ExitStack() as opening:
            spill = opening.enter_context(TemporaryDirectory(prefix="recon-"))
            self._connection = opening.enter_context(closing(duckdb.connect(config=_SETTINGS)))
            try:
                self._connection.execute(
                    f"ATTACH {literal(str(self.path))} AS {self._catalog} (READ_ONLY, TYPE duckdb);"
                    f"SET temp_directory = {literal(spill)}"  # or it would spill beside the data
                )
            except duckdb.Error as error:
                raise InputError(
                    f"Cannot read {self.path}: {reason(error)}. Check that it is a whole DuckDB "
                    "database and that no writer holds it open."
                ) from None
            self._cleanup = opening.pop_all()

    def cursor(self) -> duckdb.DuckDBPyConnection:
        """Open a connection for one table, and begin its transaction."""
        return self._connection.cursor().execute(
            f"USE {self._catalog}; SET enable_progress_bar = false; SET TimeZone = 'UTC'; BEGIN"
        )

    def release(self, cursor: duckdb.DuckDBPyConnection) -> None:
        cursor.close()

    def stamp(self) -> Hashable:
        return database_stamp(self.path)

    def entries(self) -> list[DuckEntry]:
        return [DuckEntry(*row.values()) for row in self._rows(_ENTRIES.format(self.catalogs))]

    @cached_property
    def definitions(self) -> Definitions:
        """The rows of DuckDB's catalog functions, cached because each visits every table."""
        found = Definitions(defaultdict(list), [], {})
        listed = {(one.catalog, one.schema, one.name) for one in self.entries()}
        for function in sorted(catalog_functions()):
            for row in self._rows(f"FROM duckdb_{function}() WHERE {self.catalogs}"):
                schema, table = row["schema_name"], row.get("table_name")
                if (row["database_name"], schema, table) in listed:
                    found.of_table[function, schema, row["table_name"]].append(row)
                elif not (table or row.get("internal")):
                    found.others.append((function, row))
                if function == "sequences":
                    found.sequences[schema.lower(), row["sequence_name"].lower()] = row
        return found

    def answer(self, query: str) -> str:
        """Return a query's one value or its error, which would end a shared transaction."""
        with self._connection.cursor() as cursor:
            try:
                return str(cursor.execute(query).fetchall()[0][0])
            except duckdb.Error as error:
                return str(error)

    def close(self) -> None:
        self._cleanup.close()

    def _rows(self, query: str) -> list[dict[str, Any]]:
        cursor = self.cursor()
        try:
            found = cursor.sql(query)
            return [dict(zip(found.columns, row, strict=True)) for row in found.fetchall()]
        finally:
            self.release(cursor)


@cache
def catalog_functions() -> frozenset[str]:
    """Return each function of this DuckDB that lists the objects of a schema."""
    with duckdb.connect(config=_SETTINGS) as empty:
        listed = {name for (name,) in empty.execute(_FUNCTIONS).fetchall()} - {"schemas"}
        place = {"database_name", "schema_name"}
        return frozenset(x for x in listed if place <= set(empty.sql(f"FROM duckdb_{x}()").columns))


def identifier(name: str) -> str:
    return quoted(name, '"')


def literal(text: str) -> str:
    return quoted(text, "'")


def reason(error: Exception) -> str:
    return str(error).splitlines()[0].rstrip(".!")


def _catalog(stem: str) -> str:
    """Return the catalog name that DuckDB would give the file. The file's views may use it."""
    name = stem.partition(".")[0]
    return f"{name}_db" if name.lower() in ("memory", "main", "temp", "system", "") else name


# Without these, Arrow gets 128-bit integers as floats and times without their zones.
_ARROW_SETTINGS = "arrow_lossless_conversion", "arrow_large_buffer_size"
_FROM_A_RELATION = "relation"


class BorrowedDuckSession(DuckSession):
    """A caller's connection, shared by its tables and left as it was.

    The session uses the connection itself, since a cursor would not see temporary tables or
    uncommitted rows. It holds the connection from the first `open` to the last `close`.
    """

    is_borrowed = True
    catalogs = "database_name IN (current_database(), 'temp')"

    def __init__(self, connect: Callable[[], Connection], label: str) -> None:
        self._connect, self.label = connect, label
        self._users = 0

    def open(self) -> "BorrowedDuckSession":
        if not self._users:
            try:
                self._borrow(self._connect())
            except duckdb.Error as error:
                raise InputError(f"Cannot use {self.label}: {reason(error)}.") from None
        self._users += 1
        return self

    def cursor(self) -> Connection:
        return self._connection

    def release(self, cursor: Connection) -> None:
        """Do nothing, since the cursor is the caller's connection."""

    def stamp(self) -> None:
        """Return None, as no file shows what a connection has changed."""

    def entries(self) -> list[DuckEntry]:
        """List the objects. A temporary object hides a permanent object of the same name."""
        every = super().entries()
        temporary = {one.name.lower() for one in every if one.catalog == "temp"}

        def is_hidden(one: DuckEntry) -> bool:
            return one.name.lower() in temporary and (one.is_default or one.schema == "main")

        lasting = (one for one in every if one.catalog != "temp" and not is_hidden(one))
        return [
            *lasting,
            *(replace(one, is_default=True) for one in every if one.catalog == "temp"),
        ]

    @cached_property
    def definitions(self) -> Definitions:
        """The catalog's rows, with each sequence starting at its next value, as in a file."""
        found = super().definitions
        for row in found.sequences.values():
            if row["last_value"] is not None:
                row["start_value"] = row["last_value"] + row["increment_by"]
        return found

    def close(self) -> None:
        self._users -= 1
        if not self._users:
            vars(self).pop("definitions", None)
            self._cleanup.close()

    def _borrow(self, connection: Connection) -> None:
        with ExitStack() as undo:
            # `execute` also ends any result that is half fetched, which would make `sql` fail.
            first, second = (connection.execute("SELECT txid_current()").fetchall() for _ in "12")
            undo.enter_context(_lossless(connection.sql))
            self.snapshot = (
                "the caller's transaction" if first == second else "one read transaction"
            )
            if first != second:
                connection.execute("BEGIN TRANSACTION READ ONLY")
                undo.callback(connection.execute, "ROLLBACK")
            self._connection, self._cleanup = connection, undo.pop_all()


def session_of(given: Connection | Relation) -> tuple[BorrowedDuckSession, str | None]:
    """Return the session for a connection or a relation, and the relation's table name."""
    if isinstance(given, Connection):
        return BorrowedDuckSession(lambda: given, "a DuckDB connection"), None
    return BorrowedDuckSession(cache(lambda: _holding(given)), "a DuckDB"), _FROM_A_RELATION


def _holding(relation: Relation) -> Connection:
    """Run a relation once, and return a new connection that has its rows.

    A relation does not expose its connection, and a relation over a stream cannot be run twice.
    """
    view = f"recon_{uuid.uuid4().hex}"  # DuckDB 1 leaves a view behind for each `query`
    with ExitStack() as undo:
        undo.callback(relation.query, view, f"DROP VIEW IF EXISTS {view}")
        undo.enter_context(_lossless(lambda sql: relation.query(view, sql)))
        rows: pa.Table = relation.to_arrow_table()
    return duckdb.connect(config={"autoinstall_known_extensions": False}).register(
        _FROM_A_RELATION, rows
    )


@contextmanager
def _lossless(run: Callable[[str], Any]) -> Iterator[None]:
    """Turn on DuckDB's lossless conversion to Arrow, and restore the settings afterwards."""

    def is_on(setting: str) -> bool:
        return bool(run(f"SELECT current_setting('{setting}')").fetchall()[0][0])

    def restore(setting: str) -> None:
        with suppress(duckdb.Error):  # in a transaction that has failed
            run(f"RESET SESSION {setting}")
            if is_on(setting):
                run(f"SET SESSION {setting} = false")

    with ExitStack() as undo:
        for setting in (setting for setting in _ARROW_SETTINGS if not is_on(setting)):
            run(f"SET SESSION {setting} = true")
            undo.callback(restore, setting)
        yield
