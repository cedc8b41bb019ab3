"""An open database and its catalog, and the lookup of the table that a user named."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from recon_assets.engines.connections.urls import Url, scheme_of
from recon_assets.engines.inventory import Inventory
from recon_assets.engines.protocol import Table
from recon_assets.spec import names
from recon_assets.spec.option import of_a_side
from recon_assets.spec.options import Options
from recon_assets.spec.request import DEFAULT_SCHEMA, Endpoint
from recon_assets.support.errors import InputError

CANNOT_TELL = (
    "the server may list only the tables that this user has a right to, and does not say whether "
    "there are more"
)

T = TypeVar("T")

# Kinds that hold no rows of the user's, or whose rows are read through another object.
_NOT_COMPARED = {
    *("schema", "sequence", "file", "folder", "queue", "view storage", "shadow table"),
    *("system table", "system collection", "system index", "extension view"),
}

SMALL_BYTES = 4_000_000  # tables up to this size are compared concurrently
ROW_BYTES = 200  # a guess, for engines that know only the number of rows


@dataclass(frozen=True)
class Catalog:
    """Every object in a database that the user can see, except the engine's system catalog."""

    tables: Sequence[str]
    # Every other object by name, with its kind, such as "view" or "sequence".
    others: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, kinds: Iterable[tuple[str, str]]) -> "Catalog":
        """Build a catalog from (name, kind) pairs."""
        listed = sorted(kinds)
        tables = [name for name, kind in listed if kind == "table"]
        return cls(tables, {name: kind for name, kind in listed if kind != "table"})

    @property
    def views(self) -> list[str]:
        """The objects that have rows and are not tables: views, foreign tables and the like."""
        return [name for name, kind in self.others.items() if kind not in _NOT_COMPARED]


@dataclass(frozen=True)
class CatalogEntry:
    """An object of an engine that has schemas."""

    schema: str
    name: str
    kind: str  # "table", "view" and so on
    is_default: bool  # whether an unqualified name finds it


E = TypeVar("E", bound=CatalogEntry)


def in_schema(entries: Collection[E], schema: str | None, database: str) -> dict[str, E]:
    """Return one schema's entries by name. With None, return all, and qualify where needed."""
    if schema is None:
        return {e.name if e.is_default else f"{e.schema}.{e.name}": e for e in entries}
    if schema == DEFAULT_SCHEMA:
        return {e.name: e for e in entries if e.is_default}
    chosen = find_schema(schema, dict.fromkeys(e.schema for e in entries), database)
    return {e.name: e for e in entries if e.schema == chosen}


def catalog_of(entries: Collection[CatalogEntry], chosen: Mapping[str, CatalogEntry]) -> Catalog:
    """Build the catalog of the chosen entries. Each other schema counts as one object."""
    others = {e.schema for e in entries} - {e.schema for e in chosen.values()}
    kinds = {name: entry.kind for name, entry in chosen.items()}
    return Catalog.of([*kinds.items(), *((f"{schema}.*", "schema") for schema in others)])


def tables_by_schema(entries: Iterable[CatalogEntry]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for entry in entries:
        if entry.kind not in _NOT_COMPARED:
            found[entry.schema].append(entry.name)
    return found


def find_schema(wanted: str, schemas: Collection[str], database: str) -> str:
    if len(found := names.matches(wanted, schemas)) != 1:
        option = of_a_side(Options.schema, Options.target_schema)
        raise InputError(
            f"{database} has no table in a schema {wanted!r}. Name each side's schema with "
            f"{option}. {names.suggestion(wanted, schemas)}"
        )
    return found[0]


def find_table(wanted: str | None, tables: Mapping[str, T], database: str) -> T:
    if wanted is None:
        choice = f"It has: {names.listed(tables)}." if tables else "It has no tables."
        option = of_a_side(Options.table, Options.target_table)
        raise InputError(f"Name a table of {database} with {option}. {choice}")
    found = names.matches(wanted, tables)
    if len(found) != 1:
        problem = "more than one table like" if found else "no table"
        advice = (not found and _in_another_schema(wanted, tables)) or names.suggestion(
            wanted, tables
        )
        raise InputError(f"{database} has {problem} {wanted!r}. {advice}")
    return tables[found[0]]


def _in_another_schema(wanted: str, tables: Iterable[str]) -> str:
    found = [name for name in tables if names.matches(wanted, [name.partition(".")[2]])]
    advice = f"Name the schema with {of_a_side(Options.schema, Options.target_schema)}."
    return f"It has {names.listed(found)}. {advice}" if found else ""


def database_file(endpoint: Endpoint, engine: str) -> Path:
    path = endpoint.path
    if scheme_of(endpoint.location):
        path = replace(endpoint, location=Url.parse(endpoint.location).database or "").path
    if not path.is_file():
        scheme = engine.lower()
        raise InputError(
            f"There is no {engine} file at {path}. Write {scheme}:///relative.db or "
            f"{scheme}:////absolute/path.db."
        )
    return path


def subquery(query: str) -> str:
    """Wrap a user's query as a subquery. The line break ends any trailing comment."""
    return f"({query.strip().rstrip(';')}\n) recon_query"


def check_distinct(columns: Iterable[str], table: str, advice: str = "") -> None:
    """Refuse a table in which two columns have the same name."""
    for name, times in Counter(columns).most_common(1):
        if times > 1:
            raise InputError(
                f"{table} has {times} columns named {name!r}. {advice or 'Rename all but one.'}",
                quoting=[repr(name)],  # a value, if a file has lost its header
            )


def refuse_query(endpoint: Endpoint, label: str) -> None:
    if endpoint.query:
        raise InputError(f"{label} cannot run a SQL query. Use a filter, or query it from DuckDB.")


def database_stamp(path: Path) -> Hashable:
    """Return the stamp of a database file and of its write-ahead log, if that is not empty."""
    logs = (path.with_name(path.name + suffix) for suffix in ("-wal", ".wal"))
    found = (file.stat() for file in logs if file.is_file())
    # A log's ctime is left out, because SQLite changes it just by opening the log.
    written = ((log.st_ino, log.st_size, log.st_mtime_ns) for log in found if log.st_size)
    own = path.stat()
    return (own.st_ino, own.st_size, own.st_mtime_ns, own.st_ctime_ns), *written


class Database:
    """An open database. By default its tables share no connection; an engine overrides that."""

    snapshot: str | None = None  # describes the snapshot that all tables share, if there is one
    export: object = None  # see `Table.export`
    schemas_are_databases = False

    def __init__(self, label: str, catalog: Catalog) -> None:
        self.label, self.catalog = label, catalog

    def endpoint_of(self, endpoint: Endpoint, table: str) -> Endpoint:
        """Return the endpoint of one table, given the database's own."""
        return replace(endpoint, table=table)

    def open_table(self, endpoint: Endpoint) -> Table | None:
        """Open a table on the shared connections, or return None if it needs its own.

        Several threads may call this at once, for the tables that `sizes` can estimate.
        """
        return None

    def expect(self, tables: Iterable[str]) -> None:
        """Take note that only these tables will be opened, so that no others are read ahead."""

    def sizes(self, tables: Collection[str]) -> Mapping[str, int]:
        """Estimate the size in bytes of each table for which an estimate is cheap."""
        return {}

    def unfilled_views(self) -> Collection[str]:
        """Return the materialized views that have no data, and so cannot be read."""
        return ()

    def hidden_tables(self) -> str | None:
        """Return the reason why the catalog may lack tables, or None if it is complete."""
        return None

    def inventory(self) -> Inventory | None:
        """Read the objects of no table in the chosen schema, or return None if it cannot."""
        return None

    def tables_by_schema(self) -> Mapping[str, Sequence[str]]:
        """List the tables and views of every schema, the chosen one included."""
        return {}

    def close(self) -> None:
        """Release the shared connections, once every table is closed."""


def file_id(path: Path | str | None) -> Hashable:
    """Return the device and inode of a database's file, or None if it has no file."""
    try:
        status = Path(path).stat() if path else None
    except OSError:  # a file that is open can have been removed
        return None
    return status and (status.st_dev, status.st_ino)


def made_up_name() -> str:
    """Return a table name that does not exist, so that only a grant on all tables covers it."""
    return f"{uuid.uuid4().hex}_recon"
