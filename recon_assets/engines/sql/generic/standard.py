"""The routes of standard SQL. A dialect overrides them only where its server or driver must."""

import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, ClassVar, TypeAlias

import sqlalchemy as sa

from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.protocol import Column
from recon_assets.engines.sql.generic.routes import (
    UNTYPED,
    Form,
    Route,
    Routed,
    clock,
    decimal,
    digits_of,
    floating,
    integer,
    within,
)

Declared: TypeAlias = tuple[Kind | None, str]  # a column's kind, and its type in SQL
ONE_TRANSACTION = "one read transaction"
NO_SNAPSHOT = "none; one statement reads the rows"
_COMMON_YEARS = 1971, 2037  # that every type of date can hold in full
_LAST_CLOCK = "23:59:59.999999"


class Dialect:
    """The base dialect, also used as it is for a server that Recon does not know.

    Such a server's types may hold more than they declare, so guards check that each value fits the
    type that was proven.
    """

    begin: Sequence[str] = ()  # starts a transaction that sees one snapshot
    has_schemas = True  # whether a database can have schemas beside the default one
    trusted_without_a_type: frozenset[type] = frozenset()  # ROUNDABLE_CLASSES safe in a query
    types_each_value = False  # if so, a table's columns are trusted as a query's are
    untyped_fetch = "{}"  # the SQL for a column that has no route
    binary_literal = "X'{}'"
    padded_literal = "CAST('{}' AS CHAR(9))"
    # The types that `recon check` proves, separated by semicolons.
    usual_types: ClassVar[Mapping[Kind, str]] = {
        Kind.BOOLEAN: "BOOLEAN",
        Kind.INTEGER: "SMALLINT;BIGINT",
        Kind.DECIMAL: "DECIMAL(18, 2);DECIMAL(38, 9)",
        Kind.FLOAT: "REAL;DOUBLE PRECISION",
        Kind.DATE: "DATE",
        Kind.TIMESTAMP: "TIMESTAMP;TIMESTAMP WITH TIME ZONE",
        Kind.TIME: "TIME",
        Kind.TEXT: "VARCHAR;CHAR(9)",
        Kind.BINARY: "VARBINARY",
    }

    def start(self, connection: sa.Connection) -> str:
        """Prepare the connection to read a table, and describe the snapshot that it has."""
        for statement in self.begin:
            connection.exec_driver_sql(statement)
        return ONE_TRANSACTION if self.begin else NO_SNAPSHOT

    def attempt(self, connection: sa.Connection) -> AbstractContextManager[object]:
        """Return a context in which a statement can fail and leave the connection usable."""
        return nullcontext()

    def kind_of(self, type_: sa.types.TypeEngine[Any], reflected: Kind | None) -> Kind | None:
        """Return the kind of a table's column, given the one that SQLAlchemy's class suggests."""
        return reflected

    def route(self, kind: Kind | None, declared: str) -> Route | None:
        """Return the route for a column of this kind and SQL type, or None if none is exact."""
        match kind:
            case Kind.BOOLEAN | Kind.UUID:
                return Route(Type(kind), cast_to(declared))
            case Kind.INTEGER:
                bits = {"SMALLINT": 16, "INTEGER": 32}.get(declared, 64)
                return integer(
                    bits, cast_to(declared if bits < 64 or "64" in declared else "BIGINT")
                )
            case Kind.DECIMAL:
                return decimal(declared)
            case Kind.FLOAT if re.search("DOUBLE|64", declared):
                return floating(64, cast_to(declared))
            case Kind.FLOAT:
                wide = "CAST({0} AS DOUBLE PRECISION)"
                return floating(64, cast_to("DOUBLE PRECISION"), wide, guard=f"{{0}} = {wide}")
            case Kind.DATE:
                return self.date_route(declared)
            case Kind.TIMESTAMP | Kind.TIME:
                return self.clock_route(kind, declared)
            case Kind.TEXT if re.match(r"(N|NATIONAL )?CHAR\b", declared):
                return replace(self.text(), literal=self.padded_literal, is_padded=True)
            case Kind.TEXT:
                return self.text()
            case Kind.BINARY:
                return Route(Type(kind), self.binary_literal)
            case Kind.JSON:  # whose numbers a driver would parse into floats
                return Route(Type(kind), cast_to(declared), "CAST({} AS TEXT)", Form.TEXT)
        return None

    def date_route(self, declared: str) -> Route:
        return _in_proven_years(Route(Type(Kind.DATE), cast_to(declared)), "", "")

    def clock_route(self, kind: Kind, declared: str) -> Route | None:
        zoned = "WITH TIME ZONE" in declared
        if (digits := digits_of(declared, 6)) > 6:
            route = clock(kind, digits, cast_to(declared), "CAST({} AS VARCHAR(64))", zoned=zoned)
            return within(route, *_COMMON_YEARS)  # as text, no year is the driver's to change
        proven = f"{kind.upper()}(6){' WITH TIME ZONE' if zoned else ''}"
        route = clock(kind, 6, cast_to(proven), zoned=zoned)
        route = replace(route, guard=f"{{0}} = CAST({{0}} AS {proven})")
        if kind == Kind.TIME:
            return _between(route, "00:00:00", _LAST_CLOCK)
        return _in_proven_years(route, " 00:00:00", f" {_LAST_CLOCK}")

    def text(self) -> Route:
        return Route(Type(Kind.TEXT), "'{}'")

    def printed(self, declared: str) -> Route | None:
        """Return a route that fetches an unsupported type as text, if that is lossless."""
        return None

    def described(self, type_code: Any) -> Declared | None:
        """Return the type of a query's column, from its type code in the cursor's description."""
        return None

    def table_columns(
        self, connection: sa.Connection, schema: str | None, name: str
    ) -> list[Routed] | None:
        """Describe a table from the server's catalog, or return None to have it reflected."""
        return None

    def query_columns(
        self, connection: sa.Connection, query: str, codes: Mapping[str, Any]
    ) -> list[Routed]:
        """Describe a query's columns, given each one's type code by its name."""
        found = []
        for name, code in codes.items():
            described = self.described(code)
            if described and (route := self.route(*described)):
                found.append(Routed(Column(name, route.type, described[1]), route))
            else:
                found.append(Routed(Column(name, UNTYPED, "no type"), None))
        return found


def _in_proven_years(route: Route, first_clock: str, last_clock: str) -> Route:
    """Guard a route to Python's years, or to fewer if the server or driver fails on those.

    A driver turns a value outside them, such as infinity, into one inside.
    """

    def guarded(first: int, last: int) -> Route:
        ends = f"{first:04}-01-01{first_clock}", f"{last}-12-31{last_clock}"
        return _between(within(route, first, last), *ends)

    return replace(guarded(1, 9999), narrower=guarded(*_COMMON_YEARS))


def _between(route: Route, first: str, last: str) -> Route:
    inside = f"{{0}} BETWEEN {route.literal.format(first)} AND {route.literal.format(last)}"
    return replace(route, guard=" AND ".join(filter(None, (route.guard, inside))))


def cast_to(declared: str) -> str:
    return f"CAST('{{}}' AS {declared})"


def kind_by_name(declared: str, patterns: Sequence[tuple[str, Kind]]) -> Kind | None:
    return next((kind for pattern, kind in patterns if re.match(pattern, declared)), None)
