"""Forms: how a type is fetched and proven, on an engine that has no tuned SQL of its own.

The warehouses and the third-party SQLAlchemy dialects describe each of their types as a `Form`.
"""

import builtins
import datetime as dt
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import Enum, auto
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import capacity, times
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.cells import Cells
from recon_assets.canonical.documents import Element, Instant
from recon_assets.canonical.types import Kind, Type, list_of
from recon_assets.engines.protocol import Column, Field
from recon_assets.engines.scanning.conversion import Raw, read_cells
from recon_assets.engines.sql.dialect import Attribute
from recon_assets.engines.sql.edge_values import Edges, edge_values

# The classes of Python value that a driver cannot have rounded, and those that it may have.
EXACT_CLASSES = frozenset({bool, int, Decimal, str, bytes, UUID})
_CLOCKS: dict[Kind, Any] = {Kind.DATE: dt.date, Kind.TIMESTAMP: dt.datetime, Kind.TIME: dt.time}
_ROUNDABLE_CLASSES = {Kind.FLOAT: float, **_CLOCKS}
_PARSERS: dict[Kind, Callable[[str], Any]] = {
    Kind.INTEGER: int,
    Kind.DECIMAL: Decimal,
    Kind.UUID: UUID,
}
_UNITS = "s", "ms", "us", "ns"
_NO_LIMITS = Capacity()


class Sent(Enum):
    """What a client that returns Python values gives for the fetched expression."""

    VALUE = auto()  # a Python value of the column's kind
    TEXT = auto()  # the server's spelling of the value
    PARSED = auto()  # the server's spelling, which `parsed` turns into a Python value
    HEX = auto()  # bytes in hex
    UTF16 = auto()  # the bytes of a text in UTF-16LE


@dataclass(frozen=True)
class Form:
    """One type. Each SQL text is a template, in which `{0}` is the column."""

    type: Type
    room: Capacity = _NO_LIMITS
    # Turns an edge value into the type. `{0}` is its text as SQL, which for bytes is their hex. A
    # SQLAlchemy dialect can also use `{1}`, the text with no quotes.
    parse: str = ""
    fetch: str = "{0}"
    arrow: pa.DataType | None = None  # the type that fetched Arrow values stand for
    # The SQL that checksums are made from: an exact number, a float's bits, bytes, or a count of
    # ticks since 1970 or midnight. A tick is a day, or the last of `room.fraction` digits.
    value: str | None = None
    sent: Sent = Sent.VALUE
    guard: str | None = None  # a condition that each value must meet to be fetched exactly
    is_padded: bool = False  # whether trailing spaces are the type's padding
    as_bytes: "Form | None" = None  # used for text that is compared with bytes
    # The rest is for the known-answer query.
    extremes: Edges = ()  # edge values beside those of the type's kind
    unicode: bool = True  # whether the server is sure to hold every character
    has_empty: bool = True  # whether the server tells empty text or bytes from NULL
    proven_by: "Form | None" = None  # stands in for a type that has no edge values
    narrower: "Form | None" = None  # is tried if this form fails. Its guard keeps it exact.

    def attribute(self, name: str, native: str) -> "FormAttribute":
        return FormAttribute(Column(name, self.type, native, self.room), native, self)

    def as_text(self, fetch: str) -> "Form":
        """Fetch the type as the server spells it, so that the driver converts nothing."""
        return replace(self, fetch=fetch, sent=Sent.TEXT)

    def compared_as(self, common: Type) -> "Form":
        return self.as_bytes if self.as_bytes and common.kind == Kind.BINARY else self

    def edges(self, *, offsets: bool = False) -> list[str]:
        """Return the edge values. With `offsets`, each timestamp has an offset from UTC."""
        usual = edge_values(self.type, self.room, unicode=self.unicode, offsets=offsets)
        return [
            edge
            for edge in (*usual, *self.extremes)
            if (edge or self.has_empty) and not (self.is_padded and edge.endswith(" "))
        ]

    @property
    def gives_plain_values(self) -> bool:
        """True if each value arrives as a Python value of its kind, and so needs no type."""
        is_mended = self.is_padded or self.room.float_bits == 32
        is_unchanged = self.fetch == "{0}" and self.sent == Sent.VALUE and not is_mended
        return is_unchanged or self.sent == Sent.PARSED

    @property
    def proven_classes(self) -> frozenset[builtins.type]:
        """The classes of Python value that this form's proof covers."""
        own = _ROUNDABLE_CLASSES.get(self.type.kind)
        return EXACT_CLASSES | {own} if own and self.sent == Sent.VALUE else EXACT_CLASSES

    def read(self, fetched: Raw, field: Field) -> Cells:
        """Convert a fetched column, of Arrow or Python values, to the field's cells."""
        is_python = isinstance(fetched, Sequence)
        return read_cells(self._decoded(fetched) if is_python else self._typed(fetched), field)

    def _typed(self, fetched: pa.Array) -> pa.Array:
        wanted = self.arrow
        if not wanted or fetched.null_count == len(fetched):
            return fetched
        if wanted == pa.large_string():  # the bytes need not be valid UTF-8
            return fetched.cast(pa.large_binary()).view(wanted)
        if pa.types.is_date(wanted):
            return times.finite(fetched.cast(pa.int32()).view(wanted))
        if pa.types.is_temporal(wanted):
            to_unit = 10 ** (3 * _UNITS.index(wanted.unit) - (self.room.fraction or 0))
            return times.finite(pc.multiply_checked(fetched.cast(pa.int64()), to_unit).view(wanted))
        return fetched.cast(wanted)

    def _decoded(self, values: Sequence[Any]) -> Sequence[Any]:
        match self.sent:
            case Sent.TEXT:
                return [Element(value) if isinstance(value, str) else value for value in values]
            case Sent.PARSED:
                return parsed(values, self.type.kind)
            case Sent.HEX:
                return [value if value is None else bytes.fromhex(value) for value in values]
            case Sent.UTF16:  # which can hold half of a surrogate pair
                values = [
                    v if v is None else v.decode("utf-16-le", "surrogatepass") for v in values
                ]
        if self.is_padded:
            return [value.rstrip(" ") if isinstance(value, str) else value for value in values]
        if self.room.float_bits == 32:  # many drivers give its shortest decimal
            return [float(np.float32(v)) if isinstance(v, float) else v for v in values]
        return values


@dataclass(frozen=True)
class FormAttribute(Attribute):
    """A column with its form."""

    form: Form


UNSUPPORTED = Form(Type(Kind.UNSUPPORTED))


def integer(bits: int, parse: str, *, signed: bool = True) -> Form:
    return Form(Type(Kind.INTEGER), capacity.integers(bits, signed=signed), parse, value="{0}")


def boolean(parse: str, value: str) -> Form:
    return Form(Type(Kind.BOOLEAN), capacity.integers(1, signed=False), parse, value=value)


def decimal(native: str, parse: str, fetch: str = "{0}") -> Form:
    precision, scale = sizes(native)
    room = capacity.decimals(precision, scale)
    return Form(Type(Kind.DECIMAL, scale), room, parse, fetch, value="{0}")


def floating(bits: int, parse: str, value: str | None = None, extremes: Edges = ()) -> Form:
    arrow, room = pa.float32() if bits == 32 else pa.float64(), Capacity(float_bits=bits)
    return Form(Type(Kind.FLOAT), room, parse, arrow=arrow, value=value, extremes=extremes)


def date(parse: str, days: str, extremes: Edges = (), room: Capacity = _NO_LIMITS) -> Form:
    """Return the form of a date that is fetched as its days since 1970."""
    return Form(Type(Kind.DATE), room, parse, days, pa.date32(), days, extremes=extremes)


def timestamp(room: Capacity, parse: str, ticks: str, extremes: Edges, *, zoned: bool) -> Form:
    """Return the form of a timestamp that is fetched as its ticks."""
    digits = room.fraction or 0
    arrow = pa.timestamp(_UNITS[-(-digits // 3)], "UTC" if zoned else None)
    declared = Type(Kind.TIMESTAMP, 9 if digits > 6 else 6, zoned=zoned)
    return Form(declared, room, parse, ticks, arrow, ticks, extremes=extremes)


def nested(element: Form | None, text: Form, fetch: str = "{0}") -> Form:
    """Return the form of an array of `element`, or with None the form of a map or a record.

    A type that has a map or a record anywhere in it is JSON. `text` is proven in its place.
    """
    if element is None or element.type.kind == Kind.JSON:
        return Form(Type(Kind.JSON), fetch=fetch, proven_by=text)
    declared = list_of(replace(element.type, readable_as=frozenset()))
    return Form(declared, fetch=fetch, proven_by=text)


def sizes(native: str) -> list[int]:
    """Return the numbers in the first parentheses of a type's name."""
    found = re.search(r"\(\s*([0-9]+)(?:\s*,\s*(-?[0-9]+))?", native)
    return [int(size) for size in found.groups() if size] if found else []


def parsed(values: Sequence[Any], kind: Kind) -> Sequence[Any]:
    """Parse a server's text into the Python values that a lossless driver would have returned."""
    if kind == Kind.TEXT:  # a bytearray is text that has not been decoded
        return [bytearray(value) if isinstance(value, bytes) else value for value in values]
    if kind not in _CLOCKS and kind not in _PARSERS:
        return values
    parse = _PARSERS.get(kind) or (lambda text: _moment(text, _CLOCKS[kind].fromisoformat))
    texts = (value.decode() if isinstance(value, bytes) else value for value in values)
    return [parse(text) if isinstance(text, str) else text for text in texts]


def _moment(text: str, parse: Callable[[str], Any]) -> Any:
    """Parse a date or a time. A value that is no instant, such as infinity, stays as its text."""
    if not text.startswith("24:"):  # which Python 3.14 reads as midnight
        with suppress(ValueError):
            return parse(text)
    instant = times.parse_instant(text)
    return Element(text) if instant is None else Instant(instant)
