"""Reads the structure of a table or a database from SQLite's catalog."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from recon_assets.engines.sql import create_statement
from recon_assets.engines.sql.sqlite.session import SqliteSession
from recon_assets.engines.structure import (
    Check,
    Counter,
    Default,
    ForeignKey,
    Index,
    IndexPart,
    Structure,
)

_COLUMNS = 'SELECT name, "notnull", dflt_value, pk FROM pragma_table_xinfo(?)'
_KEY = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
_INDEXES = 'SELECT name, "unique", origin, partial FROM pragma_index_list(?) ORDER BY seq DESC'
_PARTS = "SELECT name FROM pragma_index_xinfo(?) WHERE key ORDER BY seqno"
_REFERENCES = """
    SELECT id, "from", "to", "table", on_delete, on_update FROM pragma_foreign_key_list(?)
    ORDER BY id DESC, seq
"""


def read_structure(session: SqliteSession, table: str, definition: str) -> Structure:
    columns, indexes = session.records(_COLUMNS, table), session.records(_INDEXES, table)
    items, _ = create_statement.items(definition, "sqlite")
    key = _primary_key(session, table)
    # A key with no index of its own is the row id. Any other takes NULLs unless it says NOT NULL.
    row_id = key if all(origin != "pk" for _, _, origin, _ in indexes) else []
    asked = "AUTOINCREMENT" in definition.upper() and any(
        create_statement.has_word("AUTOINCREMENT", item, "sqlite") for item in items
    )
    computed = (
        Default(column[0], sql, "always")
        for column, item in zip(columns, items, strict=False)  # the columns come first
        for sql in create_statement.after("AS", item, "sqlite")
    )
    return Structure(
        dialect="sqlite",
        name=table,
        primary_key=key,
        not_null=[name for name, not_null, _, _ in columns if not_null or name in row_id],
        indexes=[
            _index(session, name, unique=bool(unique), partial=bool(partial))
            for name, unique, origin, partial in indexes
            if origin != "pk"
        ],
        foreign_keys=list(_foreign_keys(session, table)),
        checks=[
            Check(sql) for item in items for sql in create_statement.after("CHECK", item, "sqlite")
        ],
        defaults=[*(Default(name, sql) for name, _, sql, _ in columns if sql), *computed],
        counters=[Counter(name, is_implicit=not asked) for name in row_id],
    )


def _primary_key(session: SqliteSession, table: str) -> list[str]:
    return [name for (name,) in session.records(_KEY, table)]


def _index(session: SqliteSession, name: str, *, unique: bool, partial: bool) -> Index:
    columns = [column for (column,) in session.records(_PARTS, name)]
    if all(columns) and not partial:
        return Index(tuple(map(IndexPart, columns)), unique)
    [(sql,)] = session.records(
        "SELECT sql FROM sqlite_master WHERE name = ? AND type = 'index'", name
    )
    return create_statement.index_of(sql, "sqlite", unique=unique)


def _foreign_keys(session: SqliteSession, table: str) -> Iterator[ForeignKey]:
    for _, rows in groupby(session.records(_REFERENCES, table), itemgetter(0)):
        _, columns, referred, [parent, *_], [on_delete, *_], [on_update, *_] = zip(
            *rows, strict=True
        )
        referred = referred if all(referred) else tuple(_primary_key(session, parent))
        yield ForeignKey(columns, parent, referred, on_delete, on_update, enforced=None)
