"""Reads a DuckDB database, table, view or query. Opening a file read-only keeps writers out."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import duckdb
import pyarrow as pa

from recon_assets.canonical import capacity
from recon_assets.canonical.types import (
    DUCKDB_STYLE,
    INTERVAL,
    PRINTABLE,
    WORDS,
    ZONED_TIME,
    Kind,
    Notation,
    Type,
    engine_type,
    list_of,
)
from recon_assets.engines.account import Account
from recon_assets.engines.catalog import (
    ROW_BYTES,
    Database,
    catalog_of,
    file_id,
    find_table,
    in_schema,
    subquery,
    tables_by_schema,
)
from recon_assets.engines.connections.borrowed import BorrowedEndpoint
from recon_assets.engines.inventory import Inventory
from recon_assets.engines.protocol import Column, Field, Selection, Table
from recon_assets.engines.scanning.conversion import arrow_column
from recon_assets.engines.scanning.reader import ScanningReader, cut
from recon_assets.engines.sql.clauses import Scope
from recon_assets.engines.sql.duckdb.session import (
    DuckEntry,
    DuckSession,
    identifier,
    literal,
    reason,
)
from recon_assets.engines.sql.duckdb.structure import DuckdbDefinition, read_inventory
from recon_assets.engines.structure import Structure
from recon_assets.spec.request import Endpoint
from recon_assets.spec.value_rule import Cast
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InputError, ReadError

_MOST_BATCH_ROWS, _ASSUMED_ROW_BYTES = 65_536, 1_000
# DuckDB would otherwise keep every block that it has read, up to most of the machine's memory.
_CACHE_BYTES, _COLUMN_BYTES = 64_000_000, 1_000_000
# Arrow has no form for these, so they are fetched as the text that DuckDB prints.
_PRINTED = {
    **dict.fromkeys(("HUGEINT", "UHUGEINT", "BIGNUM"), Type(Kind.DECIMAL, 0)),
    "BIT": Type(Kind.TEXT),
    "INTERVAL": replace(INTERVAL, detail=DUCKDB_STYLE, engine_prints=True),
    "TIME WITH TIME ZONE": replace(ZONED_TIME, engine_prints=True),
    "TIMESTAMP_NS": Type(Kind.TIMESTAMP, 9),  # Arrow takes its infinities for ordinary counts
}
_LIST_OF_PRINTED = re.compile(r"(INTERVAL|TIME WITH TIME ZONE)((?:\[[0-9]*\])+)")
_QUOTED = re.compile(r""" "[^"]*" | '[^']*' """, re.VERBOSE)  # a field's name, or an enum's value


VECTOR_ROWS = 2048  # what a scan decompresses at once, however few of them are asked for
HEAVY_VECTOR_BYTES = 64_000_000
_SEGMENTS = """
    SELECT row_group_id, column_name, column_path, count, stats::VARCHAR
    FROM pragma_storage_info(?) WHERE segment_type != 'VALIDITY' ORDER BY 1
"""


@dataclass(frozen=True)
class Stretch:
    """A run of consecutive rows, with estimates of their size.

    The estimates only size the reads. The stretches cover every row even if they are wrong.
    """

    first: int | None
    end: int | None
    largest_row: int
    vector_bytes: int

    @property
    def heavy(self) -> bool:
        return self.vector_bytes > HEAVY_VECTOR_BYTES

    @property
    def condition(self) -> str:
        bounds = (">=", self.first), ("<", self.end)
        return " AND ".join(f"rowid {sign} {at}" for sign, at in bounds if at) or "true"


class DuckTable(Table):
    """A DuckDB table, view or query."""

    snapshot = "one read transaction, which does not cover files that a view or query reads"

    def __init__(self, session: DuckSession, endpoint: Endpoint, entry: DuckEntry | None) -> None:
        self.label, self._session, self._entry = session.label, session, entry
        self._notes: list[Diagnostic] = []
        self._connection: Any = session.cursor()
        self.cleanup = ExitStack()
        try:
            self._describe(endpoint, entry)
        except BaseException:
            self.close()
            raise
        self.stamp = session.stamp()

    def reader(self, selection: Selection) -> ScanningReader:
        streams = (
            self._stored and not self._session.is_borrowed
        )  # a borrowed one has one scan at a time
        return ScanningReader(self, selection, columnar=streams, statements=self.statements)

    def batches(self, fields: Sequence[Field], batch_bytes: int) -> Iterator[Sequence[pa.Array]]:
        with self._errors():
            for stretch in self._stretches(fields):
                fitting = max(1, batch_bytes // (stretch.largest_row + 16 * len(fields)))
                rows = min(max(fitting, 0 if stretch.heavy else VECTOR_ROWS), _MOST_BATCH_ROWS)
                for condition in self._conditions(stretch, rows):
                    query = self.statements(fields, condition)["scan"]
                    with self._connection.sql(query).to_arrow_reader(rows) as reader:
                        for batch in reader:
                            yield from (part.columns for part in cut(batch, batch_bytes))

    def statements(self, fields: Sequence[Field], *conditions: str) -> dict[str, str]:
        selected = ", ".join(map(_fetch, fields))
        rows = self._scope.rows(*conditions)
        return {"scan": f"SELECT {selected} {rows}", "count": f"SELECT count(*) {rows}"}

    def total_rows(self) -> int:
        with self._errors():
            [(rows,)] = self._connection.execute(self.statements(())["count"]).fetchall()
            return int(rows)

    def estimated_rows(self, selection: Selection) -> int | None:
        return self._entry.rows if self._entry else None

    def account(self, selection: Selection | None = None) -> Account:
        return Account(notes=tuple(self._notes))

    def structure(self) -> Structure | None:
        return self._definition.structure if self._definition else None

    def inventory(self) -> Inventory | None:
        return self._definition.inventory() if self._definition else None

    def records(self, sql: str) -> list[tuple[Any, ...]]:
        with self._errors():
            if not self._session.is_borrowed:  # the limit was set for a scan, and this may join
                self._connection.execute("RESET memory_limit")
            return list(self._connection.execute(sql).fetchall())

    def table_id(self) -> Hashable:
        if not self._entry:
            return None
        listed = "SELECT path FROM duckdb_databases() WHERE database_name = ?"
        with self._errors():
            [(path,)] = self._connection.execute(listed, [self._entry.catalog]).fetchall()
        file = file_id(path)
        return file and (file, self.sql_name)

    def close(self) -> None:
        self._session.release(self._connection)
        self.cleanup.close()

    @cached_property
    def _definition(self) -> DuckdbDefinition | None:
        if not self._entry or not self._stored:
            return None
        with self._errors():
            return DuckdbDefinition(self._connection, self._session.definitions, self._entry)

    def _describe(self, endpoint: Endpoint, entry: DuckEntry | None) -> None:
        self._stored, self._filtered = False, bool(endpoint.where)
        if entry:
            name = entry.name if entry.is_default else f"{entry.schema}.{entry.name}"
            self.label, relation = f"{self.label} {name}", entry.sql
            self._stored, self.primary_key = entry.kind != "view", entry.primary_key
        else:
            self.label, relation = f"{self.label} (query)", subquery(endpoint.query or "")
        self.sql_name, self._scope = relation, Scope(relation, endpoint.where)
        try:
            probe = f"SELECT * {self._scope.rows()} LIMIT 0"
            [statement] = self._connection.extract_statements(probe)
            no_rows = self._connection.sql(statement)
            natives, schema = list(map(str, no_rows.types)), no_rows.to_arrow_table().schema
        except (duckdb.Error, ValueError) as error:
            why = reason(error) if isinstance(error, duckdb.Error) else "it is several statements"
            raise InputError(f"{self.label} refuses the query or filter: {why}.") from None
        self.columns = list(map(_column, schema, natives))

    def _stretches(self, fields: Sequence[Field]) -> list[Stretch]:
        if (
            self._session.is_borrowed
        ):  # its memory limit is the caller's, and a view may be a stream
            return [Stretch(None, None, _ASSUMED_ROW_BYTES, 0)]
        columns = {field.column.name: field.column for field in fields}
        nested = any(column.type.kind in (Kind.LIST, Kind.VARIANT) for column in columns.values())
        if not self._stored or nested or any(c.name.lower() == "rowid" for c in self.columns):
            return [self._measured(columns.values())]
        found = stretches(self._connection, self._scope.table, columns)
        if not self._filtered:  # a filter can hold a join, whose memory is not known
            vectors = 4 * max(stretch.vector_bytes for stretch in found)
            limit = _CACHE_BYTES + _COLUMN_BYTES * len(self.columns) + vectors
            self._connection.execute(f"SET memory_limit = '{limit}B'")
        return found

    def _measured(self, columns: Iterable[Column]) -> Stretch:
        """Return one stretch of all the rows, sized by a query over them."""
        self._connection.execute("RESET memory_limit")
        sizes = ["0"]
        for column in (column for column in columns if column.type.kind not in WORDS):
            x, binary = identifier(column.name), column.type == Type(Kind.BINARY)
            sizes.append(f"ifnull({f'octet_length({x})' if binary else f'strlen({x}::TEXT)'}, 0)")
        each = ", ".join(f"max({size}), sum({size})" for size in sizes)
        [found] = self._connection.execute(f"SELECT {each} {self._scope.rows()}").fetchall()
        largest, total = (sum(filter(None, found[n::2])) for n in (0, 1))
        return Stretch(None, None, largest, min(VECTOR_ROWS * largest, total))

    def _conditions(self, stretch: Stretch, rows: int) -> Iterator[str]:
        """Yield the conditions that read a stretch.

        A heavy stretch is read a few primary keys at a time, as only an index lookup decompresses
        fewer rows than a vector.
        """
        if not stretch.heavy or len(self.primary_key) != 1:
            if stretch.heavy:
                self._notes = [_memory_budget_note(stretch)]
            yield stretch.condition
            return
        key = identifier(self.primary_key[0])
        listing = f"SELECT {key}::TEXT, typeof({key}) {self._scope.rows(stretch.condition)}"
        keys = self._connection.execute(listing).fetchall()
        for start in range(0, len(keys), rows):
            some = (f"{literal(text)}::{type_}" for text, type_ in keys[start : start + rows])
            yield f"{key} IN ({', '.join(some)})"

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            raise ReadError(self.label, reason(error)) from None


def _memory_budget_note(stretch: Stretch) -> Diagnostic:
    return Diagnostic(
        "memory_budget",
        f"DuckDB holds up to {stretch.vector_bytes // 10**6:,} MB of these rows at once, beyond "
        "the memory budget. A primary key of one column would let it read a few at a time.",
    )


def _column(field: pa.Field, native: str) -> Column:
    if native in _PRINTED:
        nanoseconds = arrow_column(field).capacity if native == "TIMESTAMP_NS" else None
        return Column(
            field.name, _PRINTED[native], native, nanoseconds or capacity.Capacity(fraction=0)
        )
    column = replace(arrow_column(field), native=native)
    types = _QUOTED.sub("", native)
    if listed := _LIST_OF_PRINTED.fullmatch(native):
        return replace(column, type=replace(list_of(_PRINTED[listed[1]]), engine_prints=True))
    if unions := types.count("UNION("):  # a union's text does not say which member is set
        is_outermost = unions == 1 and types.startswith("UNION(") and types.endswith(")")
        own = engine_type(f"duckdb {native}", Notation.PRIVATE)
        return replace(column, type=own if is_outermost else PRINTABLE)
    # Arrow would drop the offset of a time, and overflow on a long interval.
    if column.type.kind == Kind.UNSUPPORTED or re.search("INTERVAL|TIME WITH TIME ZONE", types):
        return replace(column, type=engine_type(f"duckdb {native}"))
    return column


def _fetch(field: Field) -> str:
    """Return the SQL that fetches a column with no loss."""
    x, declared, native = identifier(field.column.name), field.column.type, field.column.native
    listed, is_cast = _LIST_OF_PRINTED.fullmatch(native), field.rule.cast == Cast.TEXT
    if declared.notation == Notation.PRIVATE and not is_cast:
        return f"CASE WHEN {x} IS NOT NULL THEN concat(union_tag({x}), ' := ', [{x}]::VARCHAR) END"
    if listed and not is_cast:
        return f"{x}::VARCHAR{listed[2]}"
    return (
        f"{x}::VARCHAR" if listed or native in _PRINTED or declared.kind == Kind.UNSUPPORTED else x
    )


def stretches(
    connection: duckdb.DuckDBPyConnection, relation: str, columns: Collection[str]
) -> list[Stretch]:
    """Split a table into alternating runs of heavy and ordinary row groups.

    DuckDB sizes its batches in rows, so row sizes are estimated from the table's statistics. A list
    counts as its longest text.
    """
    rows = Counter[int]()
    longest: dict[int, Counter[str]] = defaultdict(Counter)
    total: dict[int, Counter[str]] = defaultdict(Counter)
    for group, name, path, count, stats in connection.execute(_SEGMENTS, [relation]).fetchall():
        rows[group] += count * (path == "[0]")
        if name in columns and (most := _string_length("max", stats)):
            longest[group][name] = max(longest[group][name], most)
            total[group][name] += _string_length("total", stats) or most * count
    groups, first = [], 0
    for group, count in rows.items():
        vector = (min(VECTOR_ROWS * n, total[group][name]) for name, n in longest[group].items())
        groups.append(Stretch(first, first := first + count, longest[group].total(), sum(vector)))
    runs = [list(alike) for _, alike in groupby(groups, lambda group: group.heavy)]
    return [
        Stretch(
            run[0].first,
            None if run is runs[-1] else run[-1].end,
            max(group.largest_row for group in run),
            max(group.vector_bytes for group in run),
        )
        for run in runs
    ] or [Stretch(None, None, 0, 0)]


def _string_length(name: str, stats: str) -> int:
    found = re.search(rf"{name}[_ ]string[_ ]length'?: (\d+)", stats, flags=re.IGNORECASE)
    return int(found[1]) if found else 0


def open_table(endpoint: Endpoint) -> DuckTable:
    with ExitStack() as opening:
        unlisted = replace(endpoint, schema=None) if endpoint.query else endpoint
        table = opening.enter_context(closing(DuckDatabase(unlisted))).open_alone(endpoint)
        table.cleanup = opening.pop_all()
    return table


class DuckDatabase(Database):
    """The objects of one file, and the session that reads them."""

    def __init__(self, endpoint: Endpoint) -> None:
        with ExitStack() as opening:
            session: DuckSession = (
                endpoint.session.open()
                if isinstance(endpoint, BorrowedEndpoint)
                else DuckSession(endpoint)
            )
            self._session = opening.enter_context(closing(session))
            self._entries, self._schema = session.entries(), endpoint.schema
            self._chosen = in_schema(self._entries, endpoint.schema, session.label)
            self._cleanup = opening.pop_all()
        label = f"{session.label} {endpoint.schema or ''}".rstrip()
        super().__init__(label, catalog_of(self._entries, self._chosen))
        self.snapshot: str = session.snapshot

    def open_alone(self, endpoint: Endpoint) -> DuckTable:
        return DuckTable(self._session, endpoint, None if endpoint.query else self._find(endpoint))

    def open_table(self, endpoint: Endpoint) -> DuckTable:
        table = DuckTable(self._session, endpoint, entry := self._find(endpoint))
        if entry.kind == "table":
            table.snapshot = self.snapshot
        return table

    def sizes(self, tables: Collection[str]) -> dict[str, int]:
        rows = {name: self._chosen[name].rows for name in tables if name in self._chosen}
        return {name: ROW_BYTES * count for name, count in rows.items() if count is not None}

    def inventory(self) -> Inventory:
        schemas = (entry.schema for entry in self._chosen.values())
        chosen = None if self._schema is None else next(schemas, self._schema or "main")
        return read_inventory(self._session, chosen)

    def tables_by_schema(self) -> Mapping[str, Sequence[str]]:
        return tables_by_schema(self._entries)

    def close(self) -> None:
        self._cleanup.close()

    def _find(self, endpoint: Endpoint) -> DuckEntry:
        entry = self._chosen.get(endpoint.table or "")
        if entry and entry.kind != "sequence":
            return entry
        tables = {name: one for name, one in self._chosen.items() if one.kind != "sequence"}
        if not endpoint.schema:
            readable = [one for one in self._entries if one.kind != "sequence"]
            tables = in_schema(readable, None, self.label)
            if "." in (endpoint.table or ""):
                tables |= {f"{one.schema}.{one.name}": one for one in readable}
        return find_table(endpoint.table, tables, self.label)


open_database = DuckDatabase
