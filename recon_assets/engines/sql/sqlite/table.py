"""Reads a SQLite database, table, view or query.

SQLite does not enforce declared types, so each value's own type is read.
"""

import re
import sqlite3
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from recon_assets.canonical import capacity
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import ANY_KIND, UNDECLARED, Kind, Type
from recon_assets.engines.catalog import (
    ROW_BYTES,
    SMALL_BYTES,
    Catalog,
    Database,
    database_stamp,
    file_id,
    find_table,
    subquery,
)
from recon_assets.engines.inventory import Inventory
from recon_assets.engines.protocol import Column, Field, Selection, Table
from recon_assets.engines.scanning.conversion import Raw
from recon_assets.engines.scanning.reader import ScanningReader
from recon_assets.engines.sql.clauses import quoted
from recon_assets.engines.sql.sqlite.session import SqliteSession, errors, identifier
from recon_assets.engines.sql.sqlite.structure import SqliteDefinition, read_inventory
from recon_assets.engines.structure import (
    Structure,
)
from recon_assets.spec.request import Endpoint
from recon_assets.support import clock
from recon_assets.support.errors import InputError

if TYPE_CHECKING:
    from sqlglot.tokenizer_core import Token


def tokens(sql: str) -> list["Token"]:
    import sqlglot  # slow to import

    try:
        return sqlglot.tokenize(sql, "sqlite")
    except sqlglot.errors.TokenError:
        raise InputError(f"A quote or a comment is never closed in {sql!r}.") from None


_CANNOT_DECLARE = frozenset(
    {Kind.BOOLEAN, Kind.DECIMAL, Kind.DATE, Kind.TIMESTAMP, Kind.TIME, Kind.LIST}
)
# The first pattern found in the declared type wins. From INT on, these are SQLite's affinity rules.
_TYPES = (
    ("DATETIME|TIMESTAMP", Type(Kind.TIMESTAMP, readable_as=ANY_KIND)),
    ("DATE", Type(Kind.DATE, readable_as=ANY_KIND)),
    ("TIME", Type(Kind.TIME, readable_as=ANY_KIND)),
    ("JSON", Type(Kind.JSON)),
    ("UUID|GUID|UNIQUEIDENTIFIER", Type(Kind.UUID)),
    ("BOOL", Type(Kind.BOOLEAN)),
    ("INTERVAL", UNDECLARED),
    ("INT", Type(Kind.INTEGER)),
    ("CHAR|CLOB|TEXT", Type(Kind.TEXT, readable_as=_CANNOT_DECLARE)),
    ("BLOB|BINARY|BYTEA", Type(Kind.BINARY)),
    ("REAL|FLOA|DOUB", Type(Kind.FLOAT)),
    ("DEC|NUM|MONEY", Type(Kind.DECIMAL)),
)
_VALUE_OVERHEAD = 64  # bytes that Python spends on holding a value


class SqliteTable(Table):
    """A table or a view, given its name and CREATE statement, or else the endpoint's query."""

    snapshot = "one read transaction"

    def __init__(
        self,
        session: SqliteSession,
        endpoint: Endpoint,
        name: str | None = None,
        definition: str = "",
    ) -> None:
        self._session, self._connection, self.label = session, session.connection, session.label
        self._name, self._created = name, definition
        self.cleanup = ExitStack()
        self._describe(endpoint)
        self.stamp = database_stamp(session.path)

    def reader(self, selection: Selection) -> ScanningReader:
        return ScanningReader(self, selection, statements=self.statements)

    def batches(self, fields: Sequence[Field], batch_bytes: int) -> Iterator[Sequence[Raw]]:
        query = self.statements(fields)["scan"]
        overhead = _VALUE_OVERHEAD * len(fields)
        rows: list[tuple[Any, ...]] = []
        held = 0
        with errors(self.label), closing(self._connection.execute(query)) as cursor:
            for row in cursor:
                rows.append(row)
                held += row[-1] + overhead
                if held >= batch_bytes:
                    yield list(zip(*rows, strict=True))[:-1]
                    rows, held = [], 0
        if rows:
            yield list(zip(*rows, strict=True))[:-1]

    def statements(self, fields: Sequence[Field]) -> dict[str, str]:
        selected = [identifier(field.column.name) for field in fields]
        sizes = [
            f"ifnull(length(CAST({name} AS BLOB)), 0)"
            for name, field in zip(selected, fields, strict=True)
            if field.column.type.kind not in (Kind.INTEGER, Kind.FLOAT)
        ]
        query = f"SELECT {', '.join(selected)}, {_sum(sizes)} {self._from}"
        return {"scan": query, "count": f"SELECT count(*) {self._from}"}

    def total_rows(self) -> int:
        with errors(self.label):
            return int(self._connection.execute(self.statements(())["count"]).fetchone()[0])

    def estimated_rows(self, selection: Selection) -> int | None:
        """Return the count that ANALYZE left, if it was run."""
        if not self._session.created("table", "sqlite_stat1"):
            return None
        counts = "SELECT max(CAST(stat AS INTEGER)) FROM sqlite_stat1 WHERE tbl = ?"
        rows: int | None = self._session.records(counts, self._name)[0][0]
        return rows

    def structure(self) -> Structure | None:
        return self._definition.structure if self._definition else None

    def inventory(self) -> Inventory | None:
        return self._definition.inventory() if self._definition else None

    def records(self, sql: str) -> list[tuple[Any, ...]]:
        return self._session.records(sql)

    def table_id(self) -> Hashable:
        file = file_id(self._session.path)
        return file and (file, self._name)

    def close(self) -> None:
        self.cleanup.close()

    @cached_property
    def _definition(self) -> SqliteDefinition | None:
        if self._name is None or self._created.upper().startswith("CREATE VIEW"):
            return None
        return SqliteDefinition(self._session, self._name, self._created)

    def _describe(self, endpoint: Endpoint) -> None:
        if (table := self._name) is None:
            table, self.columns = "recon query", self._describe_query(endpoint.query or "")
            self.label = f"{self.label} (query)"
        else:
            self.label = f"{self.label} {table}"
            self.columns, self.primary_key = describe(self.records, table, "main")
        self.sql_name = identifier(table)
        self._from = f"FROM {self.sql_name}"
        if endpoint.where:
            self._from += f" WHERE ({endpoint.where}\n)"
            self._check_filter(endpoint.where)

    def _describe_query(self, query: str) -> list[Column]:
        """Describe a query's columns through a view, as only a view reports declared types.

        The view is temporary, so the database is not changed.
        """
        with self._as_input_error("the query"):
            self._check(f"SELECT 1 FROM {subquery(query)} LIMIT 0")
            self._connection.execute(
                f"CREATE TEMP VIEW `recon query` AS SELECT * FROM {subquery(query)}"
            )
        columns, _ = describe(self.records, "recon query", "temp")
        # An expression has no declared type, which SQLite can report as BLOB.
        return [column_of(one.name, "") if one.native == "BLOB" else one for one in columns]

    def _check_filter(self, where: str) -> None:
        with self._as_input_error(f"the filter {where!r}"):
            self._check(f"SELECT 1 {self._from} LIMIT 0")

    def _check(self, sql: str) -> None:
        self._connection.execute(sql)
        # SQLite takes a double-quoted name that it does not know for a string, and would filter
        # on that. In backticks the same name is an error.
        if '"' in sql:
            self._connection.execute(_with_backticks(sql))

    @contextmanager
    def _as_input_error(self, what: str) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise InputError(f"{self.label} refuses {what}: {error}.") from None


def describe(
    run: Callable[[str], Sequence[Any]], table: str, schema: str
) -> tuple[list[Column], list[str]]:
    """Return the columns and the primary key of a table or a view. `run` runs a query."""
    names = ", ".join(quoted(name, "'") for name in (table, schema))
    described = run(f"SELECT name, type, pk FROM pragma_table_xinfo({names}) WHERE hidden != 1")
    key = [name for name, _, pk in sorted(described, key=itemgetter(2)) if pk]
    return [column_of(name, native) for name, native, _ in described], key


def column_of(name: str, native: str) -> Column:
    found = (type_ for word, type_ in _TYPES if re.search(word, native.upper()))
    declared, room = next(found, UNDECLARED), Capacity()
    sizes = re.search(r"\(\s*([0-9]{1,3})\s*,\s*([0-9]{1,3})\s*\)", native)
    if declared.kind == Kind.DECIMAL and sizes:
        precision, scale = map(int, sizes.groups())
        declared, room = replace(declared, scale=scale), capacity.decimals(precision, scale)
    elif declared.kind == Kind.INTEGER:
        room = capacity.integers(64)
    elif declared.kind == Kind.FLOAT:
        room = Capacity(float_bits=64)
    return Column(name, declared, native or "no type", room)


def _with_backticks(sql: str) -> str:
    """Put each double-quoted name in backticks, and leave the rest as it was typed."""
    for token in reversed(tokens(sql)):
        if sql[token.start] == '"':
            sql = sql[: token.start] + quoted(token.text, "`") + sql[token.end + 1 :]
    return sql


def _sum(terms: Sequence[str]) -> str:
    """Return SQL that adds the terms, as a balanced tree because SQLite limits the depth."""
    if len(terms) <= 1:
        return terms[0] if terms else "0"
    middle = len(terms) // 2
    return f"({_sum(terms[:middle])} + {_sum(terms[middle:])})"


_OBJECTS = "SELECT name, type, sql FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY 1"
_MOST_COUNTED = SMALL_BYTES // ROW_BYTES + 1


def open_table(endpoint: Endpoint) -> SqliteTable:
    with ExitStack() as opening:
        session = opening.enter_context(closing(SqliteSession(endpoint)))
        table = _open(session, {name: sql for name, _, sql in session.records(_OBJECTS)}, endpoint)
        table.cleanup = opening.pop_all()
    return table


class SqliteDatabase(Database):
    """The objects of one file. All of its tables are read in one transaction."""

    def __init__(self, endpoint: Endpoint) -> None:
        with ExitStack() as opening:
            self._session = opening.enter_context(closing(SqliteSession(endpoint)))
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
        """Estimate sizes from a limited count of rows, since SQLite keeps no sizes."""
        sizes = {}
        for name in set(self.catalog.tables).intersection(tables):
            some = f"SELECT 1 FROM {identifier(name)} LIMIT {_MOST_COUNTED}"
            with suppress(InputError):  # the table's own result will say why
                sizes[name] = (
                    ROW_BYTES * self._session.records(f"SELECT count(*) FROM ({some})")[0][0]
                )
        return sizes

    def inventory(self) -> Inventory:
        return read_inventory(self._session)

    def close(self) -> None:
        self._session.close()


def _open(session: SqliteSession, definitions: dict[str, str], endpoint: Endpoint) -> SqliteTable:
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
    """Return True if a full-text table has an empty `content` option, so returns only NULLs."""
    words = [token.text.lower() for token in tokens(create)]
    return any(
        words[n : n + 2] == ["content", "="] and words[n + 2] in ("", ",", ")")
        for n in range(len(words) - 2)
    )


def _is_system(name: str) -> bool:
    return name.startswith("sqlite_")


open_database = SqliteDatabase
