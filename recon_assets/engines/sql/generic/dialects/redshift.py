"""Redshift through a SQLAlchemy dialect. It has never been run."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar

import sqlalchemy as sa

from recon_assets.canonical import capacity
from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.sql import extremes
from recon_assets.engines.sql.generic.dialects.postgresql import TYPE_CODES
from recon_assets.engines.sql.generic.routes import (
    Form,
    Route,
    as_text,
    clock,
    decimal,
    digits_of,
    floating,
)
from recon_assets.engines.sql.generic.standard import Declared, Dialect, cast_to

_AS_TEXT = "CAST({} AS VARCHAR(64))"
_STARTED = "recon_started"  # marks a transaction that is ours to end, and not a caller's
_LONGEST_TEXT = 65_535
_TYPE_CODES: Mapping[int, Declared] = {
    **TYPE_CODES,
    1700: (Kind.DECIMAL, "DECIMAL"),
    4000: (Kind.JSON, "SUPER"),
    6551: (Kind.BINARY, "VARBYTE"),
}


class Redshift(Dialect):
    """Routes for Redshift, where every transaction sees one snapshot.

    Decimals and times are fetched as text. `redshift_connector` rounds a decimal to 28 digits,
    drops a microsecond of many times, and turns each year outside 1 to 9999 into the nearer end.
    """

    begin = ("SET LOCAL extra_float_digits TO 2", "SET LOCAL datestyle TO 'ISO'")
    usual_types: ClassVar = {
        **Dialect.usual_types,
        Kind.TIMESTAMP: "TIMESTAMP;TIMESTAMPTZ",
        Kind.BINARY: "VARBYTE",
        Kind.JSON: "SUPER",
    }

    def start(self, connection: sa.Connection) -> str:
        connection.info[_STARTED] = True
        return super().start(connection)

    @contextmanager
    def attempt(self, connection: sa.Connection) -> Iterator[None]:
        """Start again after an error, which ends the transaction. There are no savepoints."""
        try:
            yield
        except sa.exc.DBAPIError:
            if connection.info.get(_STARTED):
                connection.rollback()
                self.start(connection)
            raise

    def kind_of(self, type_: sa.types.TypeEngine[Any], reflected: Kind | None) -> Kind | None:
        """Correct the types that are reflected as text, though they are not."""
        own = {"SUPER": Kind.JSON, "GEOMETRY": None, "HLLSKETCH": None}
        return own.get(type(type_).__name__, reflected)

    def route(self, kind: Kind | None, declared: str) -> Route | None:
        if declared == "SUPER":  # the manual does not say how many digits a float in it is given
            route = Route(
                Type(Kind.JSON), "JSON_PARSE('{}')", own_edges=("[1.2345678901234567e100]",)
            )
            return as_text(route, "JSON_SERIALIZE({})")
        match kind:
            case Kind.BOOLEAN:
                return Route(Type(kind), "({} = 1)")
            case Kind.DECIMAL:
                route = as_text(decimal(declared), _AS_TEXT)
                if digits_of(declared, 0) == 19:  # which ends at 2**63, short of 19 nines
                    return replace(route, room=capacity.decimals(18, route.room.fraction or 0))
                return route
            case Kind.FLOAT if declared == "REAL":  # printed with eight digits, where it needs nine
                route = floating(32, cast_to(declared), "CAST({} AS DOUBLE PRECISION)")
                return replace(route, own_edges=extremes.NOT_FINITE)
            case Kind.FLOAT:
                route = floating(64, cast_to("DOUBLE PRECISION"))
                return replace(route, own_edges=extremes.NOT_FINITE)
            case Kind.DATE:
                route = Route(Type(kind), cast_to(declared), own_edges=extremes.REDSHIFT[kind])
                return as_text(route, _AS_TEXT)
            case Kind.BINARY:  # which one driver decodes as UTF-8, and the other leaves in hex
                fetch, guard = (
                    "FROM_VARBYTE({}, 'hex')",
                    f"2 * OCTET_LENGTH({{}}) <= {_LONGEST_TEXT}",
                )
                return Route(Type(kind), "FROM_HEX('{}')", fetch, Form.HEX, guard=guard)
        return super().route(kind, declared)

    def clock_route(self, kind: Kind, declared: str) -> Route | None:
        zoned = bool(re.search("TZ|WITH TIME ZONE", declared))
        route = clock(kind, 6, cast_to(declared), _AS_TEXT, zoned=zoned)
        route = replace(route, own_edges=extremes.REDSHIFT[kind])
        return None if zoned and kind == Kind.TIME else route

    def text(self) -> Route:
        """Skip the Unicode test values, which a CHAR cannot hold. All text is UTF-8."""
        return Route(Type(Kind.TEXT), cast_to("VARCHAR(256)"), unicode=False)

    def described(self, type_code: Any) -> Declared | None:
        return _TYPE_CODES.get(type_code)
