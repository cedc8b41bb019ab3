"""A read-only connection to a DuckDB file."""

from collections import defaultdict
from collections.abc import Hashable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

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

Definitions = dict[tuple[str, str, str], list[dict[str, Any]]]  # by kind, schema and name


@dataclass(frozen=True)
class TableEntry(CatalogEntry):
    primary_key: list[str]
    rows: int | None  # an estimate
    catalog: str

    @property
    def sql(self) -> str:
        return f"{identifier(self.schema)}.{identifier(self.name)}"


class Session:
    """The file, attached to a private in-memory database.

    That way it cannot clash with the settings or open handles of other connections.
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

    def entries(self) -> list[TableEntry]:
        return [TableEntry(*row.values()) for row in self._rows(_ENTRIES.format(self.catalogs))]

    @cached_property
    def definitions(self) -> Definitions:
        """The rows of DuckDB's catalog functions, each of which goes through every table."""
        found: Definitions = defaultdict(list)
        listed = {(one.catalog, one.schema, one.name) for one in self.entries()}
        for kind in ("tables", "columns", "constraints", "indexes", "sequences"):
            for row in self._rows(f"FROM duckdb_{kind}() WHERE {self.catalogs}"):
                place = row["schema_name"], row.get("table_name") or row["sequence_name"]
                if (row["database_name"], *place) in listed:
                    found[kind, *place].append(row)
        return found

    def close(self) -> None:
        self._cleanup.close()

    def _rows(self, query: str) -> list[dict[str, Any]]:
        cursor = self.cursor()
        try:
            found = cursor.sql(query)
            return [dict(zip(found.columns, row, strict=True)) for row in found.fetchall()]
        finally:
            self.release(cursor)


def identifier(name: str) -> str:
    return quoted(name, '"')


def literal(text: str) -> str:
    return quoted(text, "'")


def reason(error: Exception) -> str:
    return str(error).splitlines()[0].rstrip(".!")


def _catalog(stem: str) -> str:
    """Return the catalog name that DuckDB would give the file, which its views may use."""
    name = stem.partition(".")[0]
    return f"{name}_db" if name.lower() in ("memory", "main", "temp", "system", "") else name
