"""Trino through a SQLAlchemy dialect."""

from dataclasses import replace
from typing import Any

from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.sql import extremes
from recon_assets.engines.sql.generic.routes import Form, Route, as_iso, clock, digits_of, floating
from recon_assets.engines.sql.generic.standard import Declared, Dialect, cast_to, kind_by_name


class Trino(Dialect):
    """Routes for Trino."""

    _KINDS = (
        ("BOOLEAN", Kind.BOOLEAN),
        ("(TINY|SMALL|BIG)INT|INTEGER", Kind.INTEGER),
        ("REAL|DOUBLE", Kind.FLOAT),
        ("DECIMAL", Kind.DECIMAL),
        ("DATE", Kind.DATE),
        ("TIMESTAMP", Kind.TIMESTAMP),
        ("TIME", Kind.TIME),
        ("(VAR)?CHAR", Kind.TEXT),
        ("VARBINARY", Kind.BINARY),
        ("UUID", Kind.UUID),
    )

    def route(self, kind: Kind | None, declared: str) -> Route | None:
        if declared == "JSON":
            return Route(Type(Kind.JSON), "JSON '{}'", "json_format({})", Form.TEXT)
        if kind == Kind.FLOAT:
            bits, name = (32, "REAL") if declared == "REAL" else (64, "DOUBLE")
            return replace(floating(bits, cast_to(name)), own_edges=extremes.FLOATS[bits])
        return super().route(kind, "UUID" if kind == Kind.UUID else declared)

    def date_route(self, declared: str) -> Route:
        route = Route(Type(Kind.DATE), cast_to("DATE"), own_edges=extremes.TRINO[Kind.DATE])
        return as_iso(route, "CAST({} AS VARCHAR)")

    def clock_route(self, kind: Kind, declared: str) -> Route | None:
        """Fetch times as text, because the driver rounds to microseconds."""
        zoned = "WITH TIME ZONE" in declared
        text = "CAST({} AT TIME ZONE 'UTC' AS VARCHAR)" if zoned else "CAST({} AS VARCHAR)"
        route = clock(kind, digits_of(declared, 3), cast_to(declared), text, zoned=zoned)
        route = replace(route, own_edges=extremes.TRINO.get(kind, ()))
        return None if zoned and kind == Kind.TIME else route

    def described(self, type_code: Any) -> Declared | None:
        return kind_by_name(declared := str(type_code).upper(), self._KINDS), declared
