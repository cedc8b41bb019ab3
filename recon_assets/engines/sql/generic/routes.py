"""Routes: how a column is fetched through a third-party driver, and how that is proven exact."""

import builtins
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum, auto
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import sqlalchemy as sa

from recon_assets.canonical import capacity, times
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.documents import Element, Instant
from recon_assets.canonical.types import UNDECLARED, Kind, Type
from recon_assets.engines.protocol import Column, Field
from recon_assets.engines.sql.edge_values import edge_values

# The classes of Python value that a driver cannot have rounded, and those that it may have.
EXACT_CLASSES = frozenset({type(None), bool, int, Decimal, str, bytes, UUID})
ROUNDABLE_CLASSES = frozenset({float, date, datetime, time})
_CLASS_OF_KIND = {Kind.FLOAT: float, Kind.DATE: date, Kind.TIMESTAMP: datetime, Kind.TIME: time}
_PARSERS: dict[Kind, Callable[[str], Any]] = {
    Kind.DATE: date.fromisoformat,
    Kind.TIMESTAMP: datetime.fromisoformat,
    Kind.TIME: time.fromisoformat,
}
UNTYPED = Type(Kind.VARIANT, readable_as=UNDECLARED.readable_as, holds_floats=True)
_WIDE_DECIMAL = [28, 9]  # for a number whose size is not declared


class Form(Enum):
    """What the driver returns for the fetched expression."""

    VALUE = auto()  # a Python value of the column's kind
    TEXT = auto()  # the server's spelling of the value
    ISO = (
        auto()
    )  # a date or a time in ISO 8601, parsed here into the value that a driver would give
    HEX = auto()  # bytes, or the bytes of a text, in hex
    UTF16 = auto()  # the bytes of a text in UTF-16LE


@dataclass(frozen=True)
class Route:
    """The SQL that fetches one type, and that builds test values of it.

    In the template `literal`, `{}` is an edge value. In `fetch` and `guard` it is the column.
    """

    type: Type
    literal: str
    fetch: str = "{}"
    form: Form = Form.VALUE
    room: Capacity = field(default_factory=Capacity)  # the capacity of `literal`'s type
    guard: str | None = None  # a condition that each row's value must meet to be exact
    unicode: bool = True  # whether the server is sure to hold every character
    has_empty: bool = True  # whether it tells empty text or bytes from NULL
    is_padded: bool = False  # whether trailing spaces are the type's padding
    own_edges: tuple[str, ...] = ()  # to test beside those of its kind
    narrower: "Route | None" = None  # to try if this one fails its proof. Its guard keeps it exact.
    # Gives the SQL for one column in place of `fetch`, where that depends on the other side's type.
    fetch_field: Callable[[Field], str] | None = field(default=None, compare=False)

    @property
    def is_plain(self) -> bool:
        """Whether each value arrives as a Python value of its kind, so that it needs no type."""
        is_mended = self.is_padded or self.room.float_bits == 32
        is_as_it_comes = self.fetch == "{}" and self.form == Form.VALUE and not is_mended
        return is_as_it_comes or self.form == Form.ISO

    @property
    def edges(self) -> list[str]:
        """The edge values to test. Only short ones, as servers limit the length of a literal."""
        edges = edge_values(self.type, self.room, unicode=self.unicode, offsets=self.type.zoned)
        return [
            edge
            for edge in (*edges, *self.own_edges)
            if len(edge) < 200
            and (edge or self.has_empty)
            and not (self.is_padded and edge.endswith(" "))
        ]

    @property
    def proven_classes(self) -> frozenset[builtins.type]:
        """The classes of Python value that the proof of this route covers."""
        own = _CLASS_OF_KIND.get(self.type.kind)
        return EXACT_CLASSES | {own} if own and self.form == Form.VALUE else EXACT_CLASSES

    def decoded(self, values: Sequence[Any]) -> Sequence[Any]:
        if self.form == Form.UTF16:  # which can hold half of a surrogate pair
            values = [v if v is None else v.decode("utf-16-le", "surrogatepass") for v in values]
        if self.form == Form.TEXT:
            return [Element(value) if isinstance(value, str) else value for value in values]
        if self.form == Form.ISO:
            parse = _PARSERS[self.type.kind]
            return [_moment(value, parse) if isinstance(value, str) else value for value in values]
        if self.is_padded:
            return [value.rstrip(" ") if isinstance(value, str) else value for value in values]
        if self.form == Form.HEX:
            holder = bytes if self.type.kind == Kind.BINARY else bytearray
            return [value if value is None else holder.fromhex(value) for value in values]
        if self.room.float_bits == 32:  # which many drivers give as its shortest decimal
            return [float(np.float32(v)) if isinstance(v, float) else v for v in values]
        return values


class Routed(NamedTuple):
    """A column with its route, or with None if it has none."""

    column: Column
    route: Route | None


def integer(bits: int, literal: str, fetch: str = "{}", *, signed: bool = True) -> Route:
    return Route(Type(Kind.INTEGER), literal, fetch, room=capacity.integers(bits, signed=signed))


def decimal(declared: str) -> Route:
    precision, scale, *_ = [*(_sizes_of(declared) or _WIDE_DECIMAL), 0]
    literal = f"CAST('{{}}' AS DECIMAL({precision}, {scale}))"
    return Route(Type(Kind.DECIMAL), literal, room=capacity.decimals(precision, scale))


def as_text(route: Route, fetch: str) -> Route:
    """Fetch the route's type as the server spells it, so that the driver converts nothing."""
    return replace(route, fetch=fetch, form=Form.TEXT)


def as_iso(route: Route, fetch: str) -> Route:
    """Fetch a date or a time of up to six digits as text. Drivers alter what Python lacks."""
    return replace(route, fetch=fetch, form=Form.ISO)


def floating(bits: int, literal: str, fetch: str = "{}", guard: str | None = None) -> Route:
    return Route(Type(Kind.FLOAT), literal, fetch, room=Capacity(float_bits=bits), guard=guard)


def clock(kind: Kind, digits: int, literal: str, text: str = "", *, zoned: bool = False) -> Route:
    """Build a route for a timestamp or a time. Anything finer than microseconds needs `text`."""
    route = Route(Type(kind, 6, zoned=zoned), literal, room=Capacity(fraction=digits))
    return as_text(route, text) if text else route


def within(route: Route, first_year: int, last_year: int, *ends: str) -> Route:
    """Test a route only in these years, for a type that has no others, and at its `ends`."""
    room = replace(route.room, lowest=first_year, highest=last_year)
    return replace(route, room=room, own_edges=ends)


def digits_of(declared: str, default: int) -> int:
    return next(iter(_sizes_of(declared)), default)


def _moment(text: str, parse: Callable[[str], Any]) -> Any:
    """Parse a date or a time. One that is no instant, such as infinity, stays as its text."""
    if not text.startswith("24:"):  # which Python 3.14 reads as midnight
        with suppress(ValueError):
            return parse(text)
    instant = times.parse_instant(text)
    return Element(text) if instant is None else Instant(instant)


def _sizes_of(declared: str) -> list[int]:
    sizes = re.search(r"\(\s*([0-9]+)(?:\s*,\s*(-?[0-9]+))?", declared)
    return [int(size) for size in sizes.groups() if size] if sizes else []


def raw_sql(sql: str) -> sa.TextClause:
    """Wrap SQL for SQLAlchemy, escaping colons so that none is taken for a bind parameter."""
    return sa.text(sql.replace(":", r"\:"))
