"""Reads the structure of a table or a database from SQLite's catalog.

The pragmas give columns, indexes and foreign keys. All else is only in the CREATE statements, which
SQLite keeps as they were typed.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from recon_assets.canonical import capacity
from recon_assets.canonical.capacity import Capacity
from recon_assets.engines.inventory import CatalogObject, Firing, Inventory, firing_orders
from recon_assets.engines.sql.create_statement import (
    GROUP,
    INSIDE,
    NAME,
    QUALIFIED,
    QUOTED,
    Clauses,
    tokens,
    unquoted,
)
from recon_assets.engines.sql.sqlite.session import SqliteSession, folded, identifier
from recon_assets.engines.structure import (
    Check,
    Collation,
    Counter,
    Declaration,
    Default,
    ForeignKey,
    Ignored,
    Index,
    IndexPart,
    Search,
    Structure,
)
from recon_assets.spec.structure import Aspect

_COLUMNS = 'SELECT name, type, "notnull", dflt_value FROM pragma_table_xinfo(?) WHERE hidden != 1'
_KEY = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
_INDEXES = 'SELECT name, "unique", origin FROM pragma_index_list(?) ORDER BY seq DESC'
_PARTS = 'SELECT name, "desc", coll FROM pragma_index_xinfo(?) WHERE key ORDER BY seqno'
_REFERENCES = """
    SELECT id, "from", "to", "table", on_delete, on_update FROM pragma_foreign_key_list(?)
    ORDER BY id DESC, seq
"""

_CONSTRAINT = "CONSTRAINT|PRIMARY|NOT|NULL|UNIQUE|CHECK|DEFAULT|COLLATE|REFERENCES|GENERATED|AS"
_NAME_AND_TYPE = rf"^ {NAME}(?: (?!(?:{_CONSTRAINT})\b){NAME})*(?: {GROUP})?"
# SQLite parses MATCH, and ignores it.
_FOREIGN_KEY = (
    rf"(?:FOREIGN KEY {GROUP} )?REFERENCES {NAME}(?: {GROUP})?"
    rf"(?: ON \w+ (?:SET \w+|NO ACTION|\w+)| MATCH {NAME})*"
    r"(?: (DEFERRABLE INITIALLY DEFERRED)| (?:NOT )?DEFERRABLE(?: INITIALLY \w+)?)?"
)
_DEFAULT = rf"DEFAULT (?:{GROUP}|{QUOTED}|[-+]? (?:[0-9.]+e[-+])?[\w.]+)"
_WITH_CONFLICT = (
    rf"(PRIMARY KEY|UNIQUE|(?:NOT )?NULL)(?: {INSIDE}| ASC| DESC)?(?: ON CONFLICT (\w+))?"
)
_TRIGGER = (
    rf"^ CREATE TRIGGER {QUALIFIED} (BEFORE|AFTER|INSTEAD OF)? (\w+)(.*?) ON {QUALIFIED}"
    "(?: FOR EACH ROW)?"
)
_IGNORED = {"BINARY": (), "NOCASE": (Ignored.CASE,), "RTRIM": (Ignored.TRAILING_SPACES,)}
_BITS = {"TINYINT": 8, "SMALLINT": 16, "MEDIUMINT": 24}
# What a file's header says that programs can depend on, with its usual value.
_HEADER = {"user_version": 0, "application_id": 0, "encoding": "UTF-8"}


class SqliteDefinition:
    """A table's definition, as its `structure` and an `inventory` of all else."""

    def __init__(self, session: SqliteSession, table: str, created: str) -> None:
        self._session, self._table = session, table
        self._columns = session.records(_COLUMNS, table)
        self._collations: dict[str, str] = {}
        self._checks: list[Check] = []
        self._computed: list[Default] = []
        self._deferred: list[bool] = []  # of each foreign key, in order
        self._has_autoincrement = False
        self._word_indexes: list[Index] = []
        self._objects: list[CatalogObject] = []
        self._read_statement(Clauses(created, "sqlite"))
        self.structure = self._structure()

    def inventory(self) -> Inventory:
        return Inventory("SQLite", "", [*self._objects, *_triggers(self._session, self._table)])

    def _structure(self) -> Structure:
        key, indexes, key_index = _primary_key(self._session, self._table), [], None
        for name, unique, origin in self._session.records(_INDEXES, self._table):
            if origin == "pk":
                key_index = self._index(name, unique=True)
            else:
                indexes.append(self._index(name, unique=bool(unique)))
        # A key with no index is the row id. Any other takes NULLs unless it says NOT NULL.
        row_id = [] if key_index else key
        defaults = (Default(name, sql) for name, _, _, sql in self._columns if sql)
        return Structure(
            dialect="sqlite",
            name=self._table,
            primary_key=key,
            key_index=key_index,
            not_null=[name for name, _, not_null, _ in self._columns if not_null or name in row_id],
            declarations={name: self._declaration(name, sql) for name, sql, *_ in self._columns},
            indexes=[*indexes, *self._word_indexes],
            foreign_keys=list(self._foreign_keys()),
            checks=self._checks,
            defaults=[*defaults, *self._computed],
            counters=list(map(self._counter, row_id)),
        )

    def _read_statement(self, statement: Clauses) -> None:
        if module := statement.take_value(rf"^ CREATE VIRTUAL TABLE {QUALIFIED} USING ({NAME})"):
            definition = {"module": folded(unquoted(module)), "arguments": _plain(statement.rest)}
            self._objects.append(
                CatalogObject(
                    Aspect.OTHER, "virtual table", "", definition, detail=definition["module"]
                )
            )
            if definition["module"].startswith("fts"):
                skipped = re.findall(r"(\w+) unindexed", definition["arguments"])
                parts = (IndexPart(x) for x, *_ in self._columns if folded(x) not in skipped)
                self._word_indexes.append(Index(tuple(parts), method="fts", serves=Search.WORDS))
            return
        names = iter(name for name, *_ in self._columns)  # the columns come first
        for item in statement.take_items():
            column = next(names, None)
            if column is not None:
                self._read_column(column, item)
            self._read_constraints(item, () if column is None else (column,))
        for option, *_ in statement.take_all("STRICT|WITHOUT ROWID"):
            noun = f"{_plain(option)} table"
            self._objects.append(CatalogObject(Aspect.SETTING, noun, "", {}, is_internal=True))
        statement.take_all(",")
        self._objects += statement.rest_as_objects("table option")

    def _read_column(self, name: str, item: Clauses) -> None:
        item.take(_NAME_AND_TYPE)
        for _, collation in item.take_all(f"COLLATE ({NAME})"):
            self._collations[name] = unquoted(collation)
        if found := item.take(f"(?:GENERATED ALWAYS )?AS {INSIDE}(?: (STORED)| VIRTUAL)?"):
            self._computed.append(Default(name, found[1], "always", "" if found[2] else "VIRTUAL"))

    def _read_constraints(self, item: Clauses, column: tuple[str, ...]) -> None:
        item.take_all(f"CONSTRAINT {NAME}")
        self._deferred += (bool(deferred) for _, deferred in item.take_all(_FOREIGN_KEY))
        item.take_all(_DEFAULT)
        self._checks += (Check(sql) for _, sql in item.take_all(f"CHECK {INSIDE}"))
        self._has_autoincrement |= bool(item.take("AUTOINCREMENT"))
        for _, constraint, listed, action in item.take_all(_WITH_CONFLICT):
            parts = Clauses(listed, "sqlite").split()
            self._has_autoincrement |= any(part.take("AUTOINCREMENT") for part in parts)
            if action.upper() not in ("", "ABORT"):
                columns = tuple(self._column(part.take_value(NAME)) for part in parts) or column
                noun, detail = f"{_plain(constraint)} on conflict", action.upper()
                self._objects.append(
                    CatalogObject(
                        Aspect.SETTING, noun, "", {"action": detail}, columns, detail=detail
                    )
                )
        self._objects += item.rest_as_objects("clause", column, Aspect.OTHER)

    def _column(self, spelled: str) -> str:
        wanted = folded(unquoted(spelled))
        return next((str(name) for name, *_ in self._columns if folded(name) == wanted), spelled)

    def _declaration(self, column: str, declared: str) -> Declaration:
        sql = re.sub(r" ?([(,]) ?| (?=\))", r"\1", " ".join(declared.upper().split()))
        room = None
        if length := re.search(r"CHAR.*\(([0-9]+)\)", sql):
            room = Capacity(length=int(length[1]))
        elif sql in _BITS:
            room = capacity.integers(_BITS[sql])
        has_one = column in self._collations or re.search("CHAR|CLOB|TEXT", sql)
        collation = _collation(self._collations.get(column, "BINARY")) if has_one else None
        return Declaration(sql, capacity=room, collation=collation, enforced=False)

    def _index(self, name: str, *, unique: bool) -> Index:
        statement = Clauses(self._session.created("index", self._table).get(name) or "", "sqlite")
        items, parts = iter(statement.take_items()), []
        for column, descending, collation in self._session.records(_PARTS, name):
            item = next(items, Clauses("", "sqlite"))
            item.take(rf"(?:COLLATE {NAME} )?(?:ASC|DESC)? $")
            is_own = collation.upper() != self._collations.get(column, "BINARY").upper()
            parts.append(
                IndexPart(
                    column,
                    None if column else item.rest,
                    descending=bool(descending),
                    collation=_collation(collation) if is_own else None,
                )
            )
        return Index(tuple(parts), unique, statement.take_value("WHERE(.*)") or None)

    def _foreign_keys(self) -> Iterator[ForeignKey]:
        keys = groupby(self._session.records(_REFERENCES, self._table), itemgetter(0))
        for (_, rows), deferred in zip(keys, self._deferred, strict=True):
            _, columns, referred, [parent, *_], [on_delete, *_], [on_update, *_] = zip(
                *rows, strict=True
            )
            referred = referred if all(referred) else tuple(_primary_key(self._session, parent))
            yield ForeignKey(
                columns,
                parent,
                referred,
                on_delete,
                on_update,
                enforced=None,
                deferrable=deferred,
                deferred=deferred,
            )

    def _counter(self, column: str) -> Counter:
        largest = f"SELECT ifnull(max({identifier(column)}), 0) FROM {identifier(self._table)}"
        [(last,)] = self._session.records(largest)
        if self._has_autoincrement:
            last = max(last, self._session.last_numbers.get(self._table, 0))
        return Counter(column, (last + 1, last + 1), is_implicit=not self._has_autoincrement)


def read_inventory(session: SqliteSession) -> Inventory:
    """Read the objects that belong to no table."""
    objects = []
    for name, sql in session.records("SELECT name, sql FROM sqlite_master WHERE type = 'view'"):
        view = Clauses(sql, "sqlite")
        view.take(rf"^ CREATE VIEW {QUALIFIED}")
        definition = {"query": _plain(view.rest)}
        objects.append(CatalogObject(Aspect.VIEW, "view", name, definition, is_called_by_name=True))
        objects += _triggers(session, name, parent=name)
    for name, usual in _HEADER.items():
        [(value,)] = session.records(f"PRAGMA {name}")
        if value != usual:
            parts = {"value": str(value)}
            objects.append(CatalogObject(Aspect.SETTING, name, "", parts, is_internal=True))
    return Inventory("SQLite", "", objects)


def _triggers(session: SqliteSession, table: str, parent: str | None = None) -> list[CatalogObject]:
    """Return a table's or a view's triggers. SQLite promises no order, but follows their age."""
    found = [_trigger(*one, parent) for one in session.created("trigger", table).items()]
    return [*found, *firing_orders(found, parent, is_promised=False)]


def _trigger(name: str, sql: str, parent: str | None) -> CatalogObject:
    statement = Clauses(sql, "sqlite")
    _, timing, event, columns = map(_plain, statement.take(_TRIGGER) or [""] * 4)
    when = f"{timing or 'before'} {event}"
    return CatalogObject(
        Aspect.TRIGGER,
        "trigger",
        name,
        {"timing": when, "columns": columns, "body": _plain(statement.rest)},
        parent=parent,
        detail=when.upper(),
        firing=Firing("instead of" if parent else None, [event]),
    )


def _plain(sql: str) -> str:
    """Return SQL in one spelling, whatever its spaces, comments, case and quotes around names.

    A double-quoted text can be a string, so it loses its quotes only if it is in lower case.
    """

    def plain(token: str) -> str:
        bare = unquoted(token)
        is_a_value = re.fullmatch("null|true|false|current_.*", folded(bare))
        may_be_text = (
            token[0] == "'" or token[-1] == "'" or (token[0] == '"' and bare != folded(bare))
        )
        if may_be_text or (bare != token and (is_a_value or not bare.isidentifier())):
            return token
        return folded(bare)

    return " ".join(map(plain, tokens(sql, "sqlite")))


def _primary_key(session: SqliteSession, table: str) -> list[str]:
    return [name for (name,) in session.records(_KEY, table)]


def _collation(name: str) -> Collation:
    return Collation(name.upper(), frozenset(_IGNORED.get(name.upper(), [Ignored.OTHER])))
