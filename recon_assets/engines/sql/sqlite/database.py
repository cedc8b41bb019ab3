"""A SQLite file's catalog. All of its tables are read in one transaction."""

import sqlite3
from collections.abc import Collection
from contextlib import ExitStack, closing, suppress

from recon_assets.engines.catalog import ROW_BYTES, SMALL_BYTES, Catalog, Database, find_table
from recon_assets.engines.sql.sqlite.session import Session, identifier, tokens
from recon_assets.engines.sql.sqlite.table import SqliteTable
from recon_assets.spec.request import Endpoint
from recon_assets.support import clock
from recon_assets.support.errors import InputError

_OBJECTS = "SELECT name, type, sql FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY 1"
_MOST_COUNTED = SMALL_BYTES // ROW_BYTES + 1


def open_table(endpoint: Endpoint) -> SqliteTable:
    with ExitStack() as opening:
        session = opening.enter_context(closing(Session(endpoint)))
        table = _open(session, {name: sql for name, _, sql in session.records(_OBJECTS)}, endpoint)
        table.cleanup = opening.pop_all()
    return table


class SqliteDatabase(Database):
    """The objects of one file, and the session that reads them."""

    def __init__(self, endpoint: Endpoint) -> None:
        with ExitStack() as opening:
            self._session = opening.enter_context(closing(Session(endpoint)))
            listed = self._session.records(_OBJECTS)
            shadows = {one for name, _, sql in listed for one in _shadow_tables(name, sql or "")}
            opening.pop_all()
        kinds = {name: "system table" if _is_system(name) else kind for name, kind, _ in listed}
        kinds |= dict.fromkeys(shadows & kinds.keys(), "shadow table")
        super().__init__(self._session.label, Catalog.of(kinds.items()))
        self.snapshot: str = f"one read transaction, begun {clock.instant(clock.now())}"
        self._definitions = {name: sql for name, _, sql in listed}

    def open_table(self, endpoint: Endpoint) -> SqliteTable:
        table = _open(self._session, self._definitions, endpoint)
        table.snapshot = self.snapshot
        return table

    def sizes(self, tables: Collection[str]) -> dict[str, int]:
        """Guess from the rows, since SQLite keeps no sizes. Only a few rows are counted."""
        sizes = {}
        for name in set(self.catalog.tables).intersection(tables):
            some = f"SELECT 1 FROM {identifier(name)} LIMIT {_MOST_COUNTED}"
            with suppress(InputError):  # the table's own result will say why
                sizes[name] = (
                    ROW_BYTES * self._session.records(f"SELECT count(*) FROM ({some})")[0][0]
                )
        return sizes

    def close(self) -> None:
        self._session.close()


def _open(session: Session, definitions: dict[str, str], endpoint: Endpoint) -> SqliteTable:
    name = endpoint.table or ""
    if endpoint.query:
        return SqliteTable(session, endpoint)
    if name not in definitions or _is_system(name):
        listed = {name: name for name in definitions if not _is_system(name)}
        name = find_table(endpoint.table, listed, session.label)
    return SqliteTable(session, endpoint, name, definitions[name])


def _shadow_tables(name: str, sql: str) -> set[str]:
    """Return a virtual table's shadow tables, found by creating an empty copy in memory.

    Names alone prove nothing: beside the FTS4 table `orders`, `orders_data` is a user's table.
    """
    if not sql.upper().startswith("CREATE VIRTUAL") or _keeps_no_content(sql):
        return set()
    with closing(sqlite3.connect(":memory:")) as empty:
        with suppress(sqlite3.Error):  # then its tables are compared as any others
            empty.execute(sql)
        return {made for made, _, _ in empty.execute(_OBJECTS)} - {name}


def _keeps_no_content(create: str) -> bool:
    """Whether a full-text table has an empty `content` option, and so returns only NULLs."""
    words = [token.text.lower() for token in tokens(create)]
    return any(
        words[n : n + 2] == ["content", "="] and words[n + 2] in ("", ",", ")")
        for n in range(len(words) - 2)
    )


def _is_system(name: str) -> bool:
    return name.startswith("sqlite_")
