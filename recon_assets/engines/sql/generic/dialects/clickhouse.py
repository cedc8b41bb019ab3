"""ClickHouse through a SQLAlchemy dialect."""

import re
from dataclasses import replace
from typing import Any

from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.sql import extremes
from recon_assets.engines.sql.generic.routes import (
    Form,
    Route,
    clock,
    digits_of,
    floating,
    integer,
    within,
)
from recon_assets.engines.sql.generic.standard import Declared, Dialect, cast_to, kind_by_name


class Clickhouse(Dialect):
    """Routes for ClickHouse."""

    has_schemas = False
    _KINDS = (
        ("Bool", Kind.BOOLEAN),
        ("U?Int[0-9]", Kind.INTEGER),
        ("Float", Kind.FLOAT),
        ("Decimal", Kind.DECIMAL),
        ("DateTime", Kind.TIMESTAMP),
        ("Date", Kind.DATE),
        ("(Fixed)?String|Enum", Kind.TEXT),
        ("UUID", Kind.UUID),
    )

    def route(self, kind: Kind | None, declared: str) -> Route | None:
        while wrapped := re.fullmatch(r"(?:Nullable|LowCardinality)\((.*)\)", declared):
            declared = wrapped[1]
        match kind := kind_by_name(declared, self._KINDS):
            case Kind.INTEGER:
                bits = int(declared.rpartition("Int")[2])
                return integer(bits, cast_to(declared), signed=not declared.startswith("U"))
            case Kind.FLOAT:
                route = floating(int(declared[-2:]), f"CAST({{}} AS {declared})")
                return replace(route, own_edges=extremes.NOT_FINITE)
            case Kind.DATE:
                return _to_its_ends(Route(Type(Kind.DATE), cast_to(declared)), declared)
            case Kind.TIMESTAMP:  # the driver keeps microseconds
                digits, zoned = digits_of(declared, 0), "'" in declared
                literal = f"parseDateTime64BestEffort('{{}}', {digits}, 'UTC')"
                route = clock(Kind.TIMESTAMP, digits, literal, "toString({}, 'UTC')", zoned=zoned)
                return _to_its_ends(route, declared)
            case Kind.TEXT:  # the driver gives the byte FF, which is no character, as "ff"
                fetch = "hex(toString({}))" if declared.startswith("Enum") else "hex({})"
                return Route(Type(Kind.TEXT), "'{}'", fetch, Form.HEX)
        return super().route(kind, declared)

    def described(self, type_code: Any) -> Declared | None:
        return None, str(type_code)


def _to_its_ends(route: Route, declared: str) -> Route:
    first, last = extremes.of_clickhouse(declared.partition("(")[0], digits_of(declared, 0))
    return within(route, int(first[:4]), int(last[:4]), first, last)
