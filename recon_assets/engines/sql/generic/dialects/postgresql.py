"""PostgreSQL through a SQLAlchemy dialect.

Its drivers parse dates, times and JSON into Python values that cannot hold them all, so those are
fetched as text. The server's catalog gives each column's type, as it does for Recon's own reader.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

import sqlalchemy as sa

from recon_assets.canonical.types import (
    INET,
    INTERVAL,
    ZONED_TIME,
    Kind,
    Notation,
    Type,
)
from recon_assets.engines.catalog import subquery
from recon_assets.engines.sql import extremes
from recon_assets.engines.sql.clauses import NO_TRANSACTION_TIMEOUT
from recon_assets.engines.sql.generic.routes import (
    UNTYPED,
    Route,
    Routed,
    as_iso,
    as_text,
    clock,
    floating,
    integer,
    raw_sql,
)
from recon_assets.engines.sql.generic.standard import Declared, Dialect, cast_to
from recon_assets.engines.sql.postgresql import catalog
from recon_assets.engines.sql.postgresql.catalog import PostgresAttribute
from recon_assets.engines.sql.postgresql.expressions import plain_fetch, printed
from recon_assets.engines.sql.postgresql.session import identifier

# These decide which rows are seen, and how values are spelled as text.
SETTINGS = (
    "SET LOCAL row_security = off",
    "SET LOCAL extra_float_digits = 3",
    "SET LOCAL DateStyle = 'ISO'",  # which leaves the order in which a filter's dates are read
    "SET LOCAL IntervalStyle = 'postgres'",
    "SET LOCAL bytea_output = 'hex'",
)

_AS_TEXT = "CAST({} AS TEXT)"
# No Unicode is tested, since the server converts each character or raises an error.
_TEXT = Route(Type(Kind.TEXT), cast_to("TEXT"), unicode=False)
# By the type's name in the catalog.
_ROUTES: Mapping[str, Route] = {
    "bool": Route(Type(Kind.BOOLEAN), cast_to("BOOLEAN")),
    **{f"int{size}": integer(8 * size, cast_to(f"INT{size}")) for size in (2, 4, 8)},
    "oid": integer(32, cast_to("OID"), signed=False),
    "numeric": Route(Type(Kind.DECIMAL), cast_to("NUMERIC")),
    **{f"float{size}": floating(8 * size, cast_to(f"FLOAT{size}")) for size in (4, 8)},
    "date": as_iso(Route(Type(Kind.DATE), cast_to("DATE")), _AS_TEXT),
    "time": as_iso(clock(Kind.TIME, 6, cast_to("TIME")), _AS_TEXT),
    "timestamp": as_iso(clock(Kind.TIMESTAMP, 6, cast_to("TIMESTAMP")), _AS_TEXT),
    "timestamptz": as_iso(clock(Kind.TIMESTAMP, 6, cast_to("TIMESTAMPTZ"), zoned=True), _AS_TEXT),
    "timetz": as_text(Route(ZONED_TIME, cast_to("TIMETZ")), _AS_TEXT),
    "interval": as_text(Route(INTERVAL, cast_to("INTERVAL")), _AS_TEXT),
    **dict.fromkeys(("inet", "cidr"), as_text(Route(INET, cast_to("INET")), _AS_TEXT)),
    **dict.fromkeys(("text", "varchar", "name", "char", "enum", "citext", "bit", "varbit"), _TEXT),
    "bpchar": replace(_TEXT, literal=cast_to("CHAR(9)"), is_padded=True),
    "bytea": Route(Type(Kind.BINARY), "decode('{}', 'hex')"),
    "uuid": Route(Type(Kind.UUID), cast_to("UUID")),
    **{n: as_text(Route(Type(Kind.JSON), cast_to(n.upper())), _AS_TEXT) for n in ("json", "jsonb")},
}
# The name that stands for each kind, where only SQLAlchemy's description of a type is known.
_OF_KIND: Mapping[Kind | None, str] = {
    Kind.BOOLEAN: "bool",
    Kind.INTEGER: "int8",
    Kind.DECIMAL: "numeric",
    Kind.FLOAT: "float8",
    Kind.TEXT: "text",
    Kind.BINARY: "bytea",
    Kind.JSON: "jsonb",
    **{kind: kind.value for kind in (Kind.DATE, Kind.TIME, Kind.TIMESTAMP, Kind.UUID)},
}
# For servers that took PostgreSQL's type codes, and have no catalog like its own.
TYPE_CODES: Mapping[int, Declared] = {
    700: (Kind.FLOAT, "REAL"),
    701: (Kind.FLOAT, "DOUBLE PRECISION"),
    1042: (Kind.TEXT, "CHAR"),
    1082: (Kind.DATE, "DATE"),
    1083: (Kind.TIME, "TIME"),
    1114: (Kind.TIMESTAMP, "TIMESTAMP"),
    1184: (Kind.TIMESTAMP, "TIMESTAMP WITH TIME ZONE"),
    3802: (Kind.JSON, "JSONB"),
}
# In a query, these are compared as an export of them would be.
_READ_AS_EXPORTS = Notation.PRINTED, Notation.MONEY, Notation.INET, Notation.MAC, Notation.GEOMETRY


class Cockroach(Dialect):
    """Routes for CockroachDB, which has PostgreSQL's types, but not all of their extremes."""

    def route(self, kind: Kind | None, declared: str) -> Route | None:
        return _ROUTES.get(_name_of(kind, declared))

    def printed(self, declared: str) -> Route | None:
        """Fetch any other type as text, which always reads back as the same value."""
        return as_text(_TEXT, _AS_TEXT)

    def described(self, type_code: Any) -> Declared | None:
        return TYPE_CODES.get(type_code)


class Postgresql(Dialect):
    """Routes for PostgreSQL. Every column has one, so no value is left to a driver unproven."""

    begin = (
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY",
        *SETTINGS,
        NO_TRANSACTION_TIMEOUT,
    )

    def attempt(self, connection: sa.Connection) -> AbstractContextManager[object]:
        return connection.begin_nested()

    def route(self, kind: Kind | None, declared: str) -> Route | None:
        return _with_extremes(_name_of(kind, declared))

    def table_columns(
        self, connection: sa.Connection, schema: str | None, name: str
    ) -> list[Routed]:
        table = ".".join(map(identifier, filter(None, (schema, name))))
        found = catalog.table_attributes(partial(_records, connection), table)
        return list(map(_routed, _marked(connection, found, table)))

    def query_columns(
        self, connection: sa.Connection, query: str, codes: Mapping[str, Any]
    ) -> list[Routed]:
        found = catalog.typed_attributes(partial(_records, connection), codes)
        return list(map(_in_a_query, _marked(connection, found, subquery(query))))


def _routed(attribute: PostgresAttribute) -> Routed:
    """Choose a column's route. A type with none of its own is fetched as Recon's reader does."""
    column, declared, base = attribute.column, attribute.column.type, attribute.base
    is_scalar = declared.kind not in (Kind.LIST, Kind.UNSUPPORTED) and not declared.may_name_objects
    if is_scalar and (route := _with_extremes(base, attribute.version)):
        return Routed(replace(column, type=route.type) if declared.notation else column, route)
    route = as_text(_TEXT, _AS_TEXT)
    if declared.element:
        column = replace(column, type=replace(declared, engine_prints=True))
        if arrays := extremes.of_postgresql_array(base, attribute.version):
            route = replace(route, type=declared, literal=cast_to(f"{base}[]"), own_edges=arrays)
    fetch = partial(plain_fetch, replace(attribute, column=column))
    return Routed(column, replace(route, fetch_field=fetch))


def _in_a_query(attribute: PostgresAttribute) -> Routed:
    """Leave untyped what drivers return as the server's text, so that it compares with text."""
    declared = attribute.column.type
    is_labels = declared.element and attribute.base in ("enum", "citext")
    if (is_labels or declared.notation in _READ_AS_EXPORTS) and not declared.may_name_objects:
        return Routed(replace(attribute.column, type=UNTYPED), replace(_TEXT, fetch=printed("{0}")))
    return _routed(attribute)


def _with_extremes(name: str, version: int = 0) -> Route | None:
    route = _ROUTES.get(name)
    return route and replace(route, own_edges=extremes.of_postgresql(name, version))


def _name_of(kind: Kind | None, declared: str) -> str:
    """Return the catalog's name for a type that SQLAlchemy describes, or else empty text."""
    name = _OF_KIND.get(kind, "")
    if name == "text" and declared.startswith("CHAR"):
        return "bpchar"
    if declared == "REAL":
        return "float4"
    return f"{name}tz" if "WITH TIME ZONE" in declared else name


def _marked(
    connection: sa.Connection, attributes: Mapping[str, PostgresAttribute], relation: str
) -> Iterable[PostgresAttribute]:
    return catalog.with_foreign_oids(
        attributes, relation, lambda sql: connection.scalar(raw_sql(sql))
    ).values()


def _records(connection: sa.Connection, sql: str) -> list[dict[str, Any]]:
    as_json = raw_sql(f"SELECT coalesce(json_agg(q), '[]')::text FROM ({sql}) AS q")
    return list(json.loads(connection.execute(as_json).scalar_one()))
