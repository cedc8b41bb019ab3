"""BigQuery through a SQLAlchemy dialect. It has never been run."""

from dataclasses import replace
from typing import Any, ClassVar

from recon_assets.canonical import capacity
from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.sql import extremes
from recon_assets.engines.sql.generic.routes import (
    ROUNDABLE_CLASSES,
    Form,
    Route,
    as_text,
    clock,
    floating,
)
from recon_assets.engines.sql.generic.standard import Declared, Dialect, cast_to

_AS_TEXT = "CAST({} AS STRING)"


class Bigquery(Dialect):
    """Routes for BigQuery. Its casts take no size."""

    trusted_without_a_type = ROUNDABLE_CLASSES
    binary_literal = "FROM_HEX('{}')"
    usual_types: ClassVar = {
        **Dialect.usual_types,
        Kind.INTEGER: "INT64",
        Kind.DECIMAL: "NUMERIC;BIGNUMERIC",
        Kind.FLOAT: "FLOAT64",
        Kind.TIMESTAMP: "DATETIME;TIMESTAMP",
        Kind.TEXT: "STRING",
        Kind.BINARY: "BYTES",
        Kind.JSON: "JSON",
    }

    def route(self, kind: Kind | None, declared: str) -> Route | None:
        match kind:
            case Kind.BOOLEAN:  # only the text "true" or "false" can be cast to it
                return Route(Type(kind), "CAST({} AS BOOL)")
            case Kind.DECIMAL:  # a BIGNUMERIC is reflected as NUMERIC, so the wider one is proven
                widest = Route(Type(kind), cast_to("BIGNUMERIC"), room=capacity.decimals(76, 38))
                return as_text(widest, _AS_TEXT)
            case Kind.FLOAT:
                route = floating(64, cast_to("FLOAT64"))
                return replace(route, own_edges=extremes.NOT_FINITE_IN_SHORT)
            case Kind.JSON:  # the driver and TO_JSON_STRING both merge NULL with JSON's null
                fetch = "IF({0} IS NULL, NULL, TO_JSON_STRING({0}))"
                return Route(Type(kind), "PARSE_JSON('{}')", fetch, Form.TEXT)
        return super().route(kind, declared)

    def date_route(self, declared: str) -> Route:
        """Leave a date to the driver, as the type has only the years that Python's has."""
        return Route(Type(Kind.DATE), cast_to(declared))

    def clock_route(self, kind: Kind, declared: str) -> Route | None:
        """Guard a TIMESTAMP, which can hold picoseconds though reflection does not say so."""
        if declared != "TIMESTAMP":
            return clock(kind, 6, cast_to(declared))
        route = clock(kind, 6, cast_to(declared), _AS_TEXT, zoned=True)
        return replace(route, guard="{0} = TIMESTAMP_TRUNC({0}, MICROSECOND)")

    def described(self, type_code: Any) -> Declared | None:
        kind = {"JSON": Kind.JSON, "TIMESTAMP": Kind.TIMESTAMP}.get(type_code)
        return (kind, type_code) if kind else None
