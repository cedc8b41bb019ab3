"""Reads a DuckDB table, view or query, in one transaction."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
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
from recon_assets.engines.catalog import subquery
from recon_assets.engines.protocol import Column, Field, Selection, Table
from recon_assets.engines.scanning.conversion import arrow_column
from recon_assets.engines.scanning.reader import ScanningReader, cut
from recon_assets.engines.sql.clauses import Scope
from recon_assets.engines.sql.duckdb.session import Session, TableEntry, identifier, literal, reason
from recon_assets.engines.sql.duckdb.stretches import VECTOR_ROWS, Stretch, stretches
from recon_assets.engines.sql.duckdb.structure import read_structure
from recon_assets.engines.structure import Structure
from recon_assets.engines.table_ids import file_id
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
    "TIMESTAMP_NS": Type(Kind.TIMESTAMP, 9),  # whose infinities are ordinary counts to Arrow
}
_LIST_OF_PRINTED = re.compile(r"(INTERVAL|TIME WITH TIME ZONE)((?:\[[0-9]*\])+)")
_QUOTED = re.compile(r""" "[^"]*" | '[^']*' """, re.VERBOSE)  # a field's name, or an enum's value


class DuckTable(Table):
    """A DuckDB table, view or query."""

    snapshot = "one read transaction, which does not cover files that a view or query reads"

    def __init__(self, session: Session, endpoint: Endpoint, entry: TableEntry | None) -> None:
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
        streams = self._stored and not self._session.is_borrowed  # which serves one scan at a time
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
        if not self._entry or not self._stored:
            return None
        with self._errors():
            return read_structure(self._connection, self._session.definitions, self._entry)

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

    def _describe(self, endpoint: Endpoint, entry: TableEntry | None) -> None:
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
    if unions := types.count("UNION("):  # whose text does not say which member is set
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
