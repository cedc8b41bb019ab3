"""MySQL through a SQLAlchemy dialect."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.sql import extremes
from recon_assets.engines.sql.clauses import MYSQL_FLOAT
from recon_assets.engines.sql.generic.routes import (
    Form,
    Route,
    as_iso,
    as_text,
    clock,
    floating,
    integer,
)
from recon_assets.engines.sql.generic.standard import Declared, Dialect, cast_to

_AS_TEXT = "CAST({} AS CHAR)"
_REFUSE_ZEROS = {"NO_ZERO_DATE", "NO_ZERO_IN_DATE", "TRADITIONAL"}
_TYPE_CODES: Mapping[int, Declared] = {
    **dict.fromkeys((0, 246), (Kind.DECIMAL, "DECIMAL(65, 30)")),
    **dict.fromkeys((1, 2, 3, 8, 9), (Kind.INTEGER, "BIGINT")),
    4: (Kind.FLOAT, "FLOAT"),
    5: (Kind.FLOAT, "DOUBLE"),
    **dict.fromkeys((7, 12), (Kind.TIMESTAMP, "DATETIME")),
    **dict.fromkeys((10, 14), (Kind.DATE, "DATE")),
    11: (Kind.TIME, "TIME"),
    **dict.fromkeys((15, *range(249, 255)), (Kind.TEXT, "TEXT")),  # or bytes, which share the codes
}


class Mysql(Dialect):
    """Routes for MySQL and MariaDB."""

    begin = (
        "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        f"SET time_zone = '+00:00', sql_select_limit = {2**64 - 1}",
        "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
    )
    has_schemas = False

    @contextmanager
    def attempt(self, connection: sa.Connection) -> Iterator[None]:
        """Allow literals of zero dates, which a table can hold in any mode."""
        mode = connection.exec_driver_sql("SELECT @@sql_mode").scalar_one()
        lenient = ",".join(part for part in mode.split(",") if part not in _REFUSE_ZEROS)
        change = sa.text("SET sql_mode = :mode")
        connection.execute(change, {"mode": lenient})
        try:
            yield
        finally:
            if not connection.invalidated:
                connection.execute(change, {"mode": mode})

    def route(self, kind: Kind | None, declared: str) -> Route | None:
        if declared.startswith("BIT"):
            return integer(64, cast_to("UNSIGNED"), "CAST({} AS UNSIGNED)", signed=False)
        match kind:
            case Kind.BOOLEAN | Kind.INTEGER:
                signed = "UNSIGNED" not in declared
                return integer(64, cast_to("SIGNED" if signed else "UNSIGNED"), signed=signed)
            case Kind.FLOAT if declared.startswith("FLOAT"):  # which is printed with six digits
                route = floating(32, MYSQL_FLOAT.format("'{}'"), "({} + 0e0)")
                return replace(route, own_edges=extremes.FINITE_FLOATS[32])
            case Kind.FLOAT:
                return replace(floating(64, "('{}' + 0e0)"), own_edges=extremes.FINITE_FLOATS[64])
            case Kind.JSON | Kind.UUID:
                return Route(Type(kind), "'{}'", _AS_TEXT, Form.TEXT)
        return super().route(kind, declared)

    def date_route(self, declared: str) -> Route:
        """Fetch a date as text, since some drivers return a zero date as NULL."""
        route = Route(Type(Kind.DATE), cast_to("DATE"), own_edges=extremes.MYSQL[Kind.DATE])
        return as_iso(route, _AS_TEXT)

    def clock_route(self, kind: Kind, declared: str) -> Route | None:
        literal = cast_to("TIME(6)" if kind == Kind.TIME else "DATETIME(6)")
        route = replace(clock(kind, 6, literal), own_edges=extremes.MYSQL[kind])
        return as_text(route, _AS_TEXT) if kind == Kind.TIME else as_iso(route, _AS_TEXT)

    def text(self) -> Route:
        """Guard against conversion to Unicode, which turns bytes with no character into `?`."""
        others = "CHAR_LENGTH(REPLACE({}, '?', ''))".format
        is_kept = f"{others('{0}')} = {others('CONVERT({0} USING utf8mb4)')}"
        return replace(super().text(), guard=f"(CHARSET({{0}}) = 'binary' OR {is_kept})")

    def printed(self, declared: str) -> Route | None:
        return as_text(super().text(), _AS_TEXT) if declared.startswith(("INET", "YEAR")) else None

    def described(self, type_code: Any) -> Declared | None:
        return _TYPE_CODES.get(type_code)
