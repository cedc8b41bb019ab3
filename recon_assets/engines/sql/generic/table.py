"""Reads a table or a query through any SQLAlchemy dialect.

Values are taken from the driver itself, since SQLAlchemy's own conversions round. Each column is
fetched by a route of its dialect, and a table's column with no proven route gives no verdict.
"""

import re
from collections.abc import Generator, Hashable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import time
from typing import Any

import sqlalchemy as sa

from recon_assets.canonical import capacity
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import INET, INTERVAL, PRINTABLE, Kind, Type
from recon_assets.engines.account import Account
from recon_assets.engines.catalog import check_distinct, find_schema, find_table, subquery
from recon_assets.engines.protocol import Column, Field, Selection, Table
from recon_assets.engines.scanning.conversion import Raw
from recon_assets.engines.scanning.reader import ScanningReader
from recon_assets.engines.sql.generic import proof
from recon_assets.engines.sql.generic.hidden_rows import check_no_rows_are_hidden
from recon_assets.engines.sql.generic.routes import EXACT_CLASSES, UNTYPED, Route, Routed, raw_sql
from recon_assets.engines.sql.generic.session import Session
from recon_assets.engines.sql.generic.table_id import table_id
from recon_assets.spec.request import Endpoint
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import (
    InconclusiveError,
    InputError,
    ReadError,
    SnapshotLostError,
    row_level_security,
)

_KINDS = (  # subclasses first
    (sa.Boolean, Kind.BOOLEAN),
    (sa.Integer, Kind.INTEGER),
    (sa.Float, Kind.FLOAT),
    (sa.Numeric, Kind.DECIMAL),
    (sa.DateTime, Kind.TIMESTAMP),
    (sa.Date, Kind.DATE),
    (sa.Time, Kind.TIME),
    (sa.Uuid, Kind.UUID),
    (sa.JSON, Kind.JSON),
    (sa.String, Kind.TEXT),
    (sa.types._Binary, Kind.BINARY),
)
_NOTATIONS = (r"INTERVAL[A-Z ()0-9]*", INTERVAL), ("INET|CIDR", INET)
_FIRST_ROWS, _MOST_ROWS, _VALUE_OVERHEAD = 4, 20_000, 80
_EXACT, _NULL, _ALTERED = range(3)  # what a guard says of a value


class GenericTable(Table):
    """A table, view or query, scanned through a third-party driver."""

    def __init__(
        self,
        session: Session,
        endpoint: Endpoint,
        losses: dict[Route, str | None],  # what the known-answer queries have shown so far
        found: tuple[str | None, str] | None = None,  # the schema and name, if they are known
    ) -> None:
        self._session, self.label, self.cleanup = session, session.name, ExitStack()
        self._connection, self._dialect = session.connection, session.dialect
        self._where = [raw_sql(f"({endpoint.where}\n)")] if endpoint.where else []
        self._losses = losses
        try:
            described = session.call(lambda: self._describe(endpoint, found))
        except SnapshotLostError:
            raise
        except ReadError as error:
            if "row-level security" in error.reason:
                raise row_level_security(self.label) from None
            raise InputError(f"Cannot read {self.label}: {error.reason}.") from None
        self.columns = [column for column, _ in described]
        self._routes = {column.name: route for column, route in described if route}
        session.label = self.label

    def reader(self, selection: Selection) -> ScanningReader:
        return ScanningReader(self, selection, statements=self.statements)

    def batches(self, fields: Sequence[Field], batch_bytes: int) -> Iterator[Sequence[Raw]]:
        return self._session.each(self._batches(fields, batch_bytes))

    def statements(self, fields: Sequence[Field]) -> dict[str, str]:
        queries = {"scan": self._scan(fields), "count": self._select(sa.func.count())}
        return {name: str(query.compile(self._connection)) for name, query in queries.items()}

    def total_rows(self) -> int:
        count = self._select(sa.func.count())
        return int(self._session.call(lambda: self._connection.execute(count).scalar_one()))

    def account(self, selection: Selection | None = None) -> Account:
        driver = f"{self._connection.dialect.name}+{self._connection.dialect.driver}"
        note = Diagnostic("generic_reader", f"values were fetched through the driver {driver}.")
        return Account(unproven=self._unproven(selection) if selection else {}, notes=(note,))

    def table_id(self) -> Hashable:
        return self._session.call(lambda: table_id(self._connection, self._from))

    def close(self) -> None:
        self.cleanup.close()

    def _unproven(self, selection: Selection) -> dict[str, str]:
        """Return, by column, why its values may not be fetched exactly.

        An untyped column with no route is not listed. Its values are checked as they are read.
        """
        columns = [field.column for field in selection.all_fields]
        routes = {c.name: self._routes[c.name] for c in columns if c.name in self._routes}
        chosen = proof.proven(self._session, list(routes.values()), self._losses)
        routes = dict(zip(routes, chosen, strict=True))
        self._routes |= routes
        unknown = {
            column.name: f"no exact way to fetch {column.native} is known. A query can select it "
            "in a form that loses nothing"
            for column in columns
            if column.name not in routes and column.type != UNTYPED
        }
        return unknown | {n: loss for n, route in routes.items() if (loss := self._losses[route])}

    def _describe(self, endpoint: Endpoint, found: tuple[str | None, str] | None) -> list[Routed]:
        self.snapshot = self._session.begin()
        self._from: Any
        if endpoint.query:
            self.label, self._from = f"{self.label} (query)", raw_sql(subquery(endpoint.query))
            check_no_rows_are_hidden(self._connection, endpoint.query, self.label)
            no_rows = self._select(sa.text("*")).where(sa.false())
            with self._connection.execute(no_rows) as result:
                names, described = list(result.keys()), result.cursor.description
            check_distinct(names, self.label)
            codes = {name: entry[1] for name, entry in zip(names, described, strict=True)}
            routed = self._dialect.query_columns(self._connection, endpoint.query, codes)
            return list(map(_typed_if_needed, routed))
        inspector = sa.inspect(self._connection)
        schema, name = found or self._find(inspector, endpoint)
        self.label = f"{self.label} {schema}.{name}" if schema else f"{self.label} {name}"
        self._from = sa.table(name, schema=schema)
        check_no_rows_are_hidden(self._connection, self._from, self.label)
        columns = self._dialect.table_columns(self._connection, schema, name) or [
            self._table_column(one["name"], one["type"])
            for one in inspector.get_columns(name, schema)
        ]
        self.primary_key = inspector.get_pk_constraint(name, schema)["constrained_columns"]
        self._connection.execute(self._select(sa.text("1")).where(sa.false())).close()
        return columns

    def _find(self, inspector: sa.Inspector, endpoint: Endpoint) -> tuple[str | None, str]:
        """Look the name up in the endpoint's schema, or else as `table` or `schema.table`."""
        given, _, wanted = (endpoint.table or "").rpartition(".")
        schema = self._session.schema(given or None)
        if endpoint.schema:
            named = self._session.schema(endpoint.schema) or endpoint.schema
            schema = find_schema(named, inspector.get_schema_names(), self.label)
            wanted = endpoint.table or ""
        schemas = dict.fromkeys(relations(inspector, schema), schema)
        if not (given or endpoint.schema):
            schemas |= self._session.temporary_tables(wanted)
        places = {name: (own, name) for name, own in schemas.items()}
        return find_table(wanted or None, places, self.label)

    def _table_column(self, name: str, type_: sa.types.TypeEngine[Any]) -> Routed:
        if self._dialect.types_each_value and isinstance(type_, sa.types.NullType):
            return Routed(Column(name, UNTYPED, "no type"), None)
        kind = next((kind for cls, kind in _KINDS if isinstance(type_, cls)), None)
        kind = self._dialect.kind_of(type_, kind)
        column = _reflected(name, type_, kind)
        try:
            declared = type_.compile(self._connection.dialect)
        except sa.exc.CompileError:
            declared = column.native
        if route := self._dialect.route(kind, declared):
            misreflected = kind is None or (kind == Kind.FLOAT and route.type.kind == Kind.DECIMAL)
            own = replace(column.type, zoned=column.type.zoned or route.type.zoned)
            column = replace(column, type=route.type if misreflected else own)
        elif kind is None:
            route = self._dialect.printed(declared)
            column = replace(column, type=_printed(declared) if route else Type(Kind.UNSUPPORTED))
        return Routed(column, route)

    def _batches(self, fields: Sequence[Field], batch_bytes: int) -> Generator[Sequence[Raw]]:
        columns = [field.column for field in fields]
        guarded = list(self._guards(columns))
        # With no buffer of its own, the stream fetches only as many rows as are asked for.
        query = self._scan(fields).execution_options(stream_results=True, max_row_buffer=1)
        wanted = _FIRST_ROWS
        with self._connection.execute(query) as result:
            while rows := result.fetchmany(wanted):
                fetched = list(zip(*rows, strict=True))
                for column, flags in zip(guarded, fetched[len(columns) :], strict=True):
                    self._check(column, fetched[columns.index(column)], flags)
                batch = list(map(self._decoded, columns, fetched))
                yield batch
                size = sum(_VALUE_OVERHEAD * len(rows) + _length(values) for values in batch)
                wanted = max(1, min(batch_bytes * len(rows) // size, 8 * wanted, _MOST_ROWS))

    def _scan(self, fields: Sequence[Field]) -> sa.Select[Any]:
        columns = [field.column for field in fields]
        outputs = enumerate([*map(self._fetch, fields), *self._guards(columns).values()])
        # ClickHouse would take an output's name for a column of that name.
        return self._select(*(raw_sql(f"{sql} AS recon_{n}") for n, sql in outputs))

    def _fetch(self, field: Field) -> str:
        x, route = self._quoted(field.column), self._routes.get(field.column.name)
        if not route:
            return self._dialect.untyped_fetch.format(x)
        return route.fetch_field(field) if route.fetch_field else route.fetch.format(x)

    def _guards(self, columns: Sequence[Column]) -> dict[Column, str]:
        """Return SQL that flags each value, for the columns whose proof does not cover them all."""
        guards = {}
        for column in columns:
            route, x = self._routes.get(column.name), self._quoted(column)
            if route.guard if route else not self._dialect.types_each_value:
                is_exact = route.guard.format(x) if route and route.guard else "1 = 1"
                guards[column] = (
                    f"CASE WHEN {x} IS NULL THEN {_NULL} WHEN {is_exact} THEN {_EXACT} "
                    f"ELSE {_ALTERED} END"
                )
        return guards

    def _check(self, column: Column, values: Sequence[Any], flags: Sequence[int]) -> None:
        if _ALTERED in flags:
            raise self._loss(column, "would alter some of them")
        if sum(value is None for value in values) != flags.count(_NULL):
            raise self._loss(column, "returns some of them as NULL")  # such as JSON's null

    def _select(self, *columns: Any) -> sa.Select[Any]:
        return sa.select(*columns).select_from(self._from).where(*self._where)

    def _quoted(self, column: Column) -> str:
        """Quote a column's name. Undo the dialect's doubling of `%`, as `raw_sql` repeats it."""
        quoted = self._connection.dialect.identifier_preparer.quote(column.name)
        return quoted.replace("%%", "%") if quoted.count("%") > column.name.count("%") else quoted

    def _decoded(self, column: Column, values: Sequence[Any]) -> Sequence[Any]:
        route, values = self._routes.get(column.name), proof.plain_values(values)
        trusted = route.proven_classes if route else EXACT_CLASSES
        if not route or self._dialect.types_each_value:
            trusted |= self._dialect.trusted_without_a_type
        classes = set(map(type, values))
        if time in classes and any(isinstance(value, time) and value.tzinfo for value in values):
            trusted -= {time}
        if lossy := classes - trusted:
            raise self._loss(column, f"returns them as {lossy.pop().__name__}")
        return route.decoded(values) if route else values

    def _loss(self, column: Column, how: str) -> InconclusiveError:
        return InconclusiveError(
            "unsupported_type",
            f"The values of column {column.name!r} of {self.label} cannot be compared exactly, "
            f"as the driver {how}. Exclude it, or select it in a query as text that keeps every "
            "digit and character, which a plain cast may not.",
        )


def relations(inspector: sa.Inspector, schema: str | None) -> dict[str, str]:
    """Return the kind of each object of a schema that has rows, by its name."""
    listings = {
        "view": inspector.get_view_names,
        "materialized view": inspector.get_materialized_view_names,
        "foreign table": getattr(inspector, "get_foreign_table_names", lambda _: ()),
    }
    kinds = dict.fromkeys(inspector.get_table_names(schema), "table")
    for kind, names in listings.items():
        with suppress(NotImplementedError):
            kinds |= dict.fromkeys(names(schema), kind)
    return kinds


def _typed_if_needed(routed: Routed) -> Routed:
    """Give a query's column a type only if its values need a special route."""
    column, route = routed
    if route and route.is_plain:
        return Routed(Column(column.name, UNTYPED, "no type"), route)
    return routed


def _reflected(name: str, type_: sa.types.TypeEngine[Any], kind: Kind | None) -> Column:
    native = type(type_).__name__
    if kind is None:
        return Column(name, PRINTABLE, native)
    precision, scale = (getattr(type_, part, None) for part in ("precision", "scale"))
    if kind in (Kind.TIMESTAMP, Kind.TIME):
        zoned = kind == Kind.TIMESTAMP and bool(getattr(type_, "timezone", False))
        room = Capacity(fraction=precision or None)
        return Column(name, Type(kind, 6, zoned=zoned), native, room)
    if kind == Kind.DECIMAL and precision and scale is not None:
        return Column(name, Type(kind, scale), native, capacity.decimals(precision, scale))
    if kind == Kind.INTEGER:
        bits = {"SMALLINT": 16, "INTEGER": 32}.get(native, 64)
        return Column(name, Type(kind), native, capacity.integers(bits))
    return Column(name, Type(kind), native, Capacity(length=getattr(type_, "length", None)))


def _printed(declared: str) -> Type:
    """Return the type of a column that is fetched as text. Some texts can be read as values."""
    found = (type_ for pattern, type_ in _NOTATIONS if re.fullmatch(pattern, declared))
    return next(found, PRINTABLE)


def _length(values: Sequence[Any]) -> int:
    return sum(len(value) for value in values if isinstance(value, str | bytes | bytearray))
