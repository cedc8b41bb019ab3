"""Snowflake through a SQLAlchemy dialect. It has never been run."""

import re
from dataclasses import replace
from typing import Any

from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.sql import extremes
from recon_assets.engines.sql.generic.routes import Route, as_iso, clock, floating
from recon_assets.engines.sql.generic.standard import Declared, Dialect, cast_to


class Snowflake(Dialect):
    """Routes for Snowflake.

    Its plain casts to text keep three digits of a timestamp's fraction, and none of a time's.
    """

    def route(self, kind: Kind | None, declared: str) -> Route | None:
        if declared.startswith(("TIMESTAMP", "DATETIME")):
            return self.clock_route(Kind.TIMESTAMP, declared)
        if kind == Kind.FLOAT:
            return replace(floating(64, cast_to("DOUBLE")), own_edges=extremes.NOT_FINITE_IN_SHORT)
        return self.text() if kind == Kind.TEXT else super().route(kind, declared)  # none is padded

    def date_route(self, declared: str) -> Route:
        route = Route(Type(Kind.DATE), "TO_DATE('{}', 'YYYY-MM-DD')")
        return as_iso(route, "TO_VARCHAR({}, 'UUUU-MM-DD')")

    def clock_route(self, kind: Kind, declared: str) -> Route | None:
        if kind == Kind.TIME:
            return clock(kind, 9, cast_to("TIME(9)"), "TO_VARCHAR({}, 'HH24:MI:SS.FF9')")
        zoned = bool(re.search("_L?TZ", declared))
        exact = f"'YYYY-MM-DD HH24:MI:SS.FF9{'TZH:TZM' if zoned else ''}'"
        literal = f"TO_TIMESTAMP_{'TZ' if zoned else 'NTZ'}('{{}}', {exact})"
        signed = exact.replace("YYYY", "UUUU")  # only this year is negative before the common era
        return clock(kind, 9, literal, f"TO_VARCHAR({{}}, {signed})", zoned=zoned)

    def described(self, type_code: Any) -> Declared | None:
        return {
            1: (Kind.FLOAT, "FLOAT"),
            3: (Kind.DATE, "DATE"),
            **dict.fromkeys((4, 8), (Kind.TIMESTAMP, "TIMESTAMP_NTZ")),
            **dict.fromkeys((6, 7), (Kind.TIMESTAMP, "TIMESTAMP_TZ")),
            12: (Kind.TIME, "TIME"),
        }.get(type_code)
