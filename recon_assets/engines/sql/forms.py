"""Forms: how one of a warehouse's types is fetched, and how SQL reaches its canonical value."""

import re
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import capacity, times
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import Kind, Type, list_of
from recon_assets.engines.sql.dialect import Attribute
from recon_assets.engines.sql.extremes import Edges

_UNITS = "s", "ms", "us", "ns"
_NO_LIMITS = Capacity()


@dataclass(frozen=True)
class Form:
    """One type. Each text is a template, in which `{0}` is the column."""

    type: Type
    room: Capacity = _NO_LIMITS
    parse: str = ""  # here `{0}` is the text of an edge value, or for bytes their hex
    fetch: str = "{0}"
    arrow: pa.DataType | None = None  # what is fetched means this type, if not the one it comes in
    # What checksums are made from. It is an exact number, a float's bits, a count of ticks since
    # 1970 or since midnight, or bytes. A tick is a day, or the last of `room.fraction` digits.
    value: str | None = None
    as_bytes: "Form | None" = None  # for text that is compared with bytes
    proven_by: "Form | None" = None  # for a list or a document: what stands for it in the proof
    is_padded: bool = False
    extremes: Edges = ()  # to prove beside the edge values of its kind

    def compared_as(self, common: Type) -> "Form":
        return self.as_bytes if self.as_bytes and common.kind == Kind.BINARY else self

    def typed(self, fetched: pa.Array) -> pa.Array:
        """Give a fetched column the Arrow type that it stands for."""
        wanted = self.arrow
        if not wanted or fetched.null_count == len(fetched):
            return fetched
        if wanted == pa.large_string():  # whose bytes need not be valid UTF-8
            return fetched.cast(pa.large_binary()).view(wanted)
        if pa.types.is_date(wanted):
            return times.finite(fetched.cast(pa.int32()).view(wanted))
        if pa.types.is_temporal(wanted):
            to_unit = 10 ** (3 * _UNITS.index(wanted.unit) - (self.room.fraction or 0))
            return times.finite(pc.multiply_checked(fetched.cast(pa.int64()), to_unit).view(wanted))
        return fetched.cast(wanted)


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


def floating(bits: int, parse: str, value: str | None, extremes: Edges) -> Form:
    arrow, room = pa.float32() if bits == 32 else pa.float64(), Capacity(float_bits=bits)
    return Form(Type(Kind.FLOAT), room, parse, arrow=arrow, value=value, extremes=extremes)


def date(parse: str, days: str, extremes: Edges = (), room: Capacity = _NO_LIMITS) -> Form:
    return Form(Type(Kind.DATE), room, parse, days, pa.date32(), days, extremes=extremes)


def timestamp(room: Capacity, parse: str, ticks: str, extremes: Edges, *, zoned: bool) -> Form:
    """Return the form of a timestamp that is fetched as its ticks."""
    digits = room.fraction or 0
    arrow = pa.timestamp(_UNITS[-(-digits // 3)], "UTC" if zoned else None)
    declared = Type(Kind.TIMESTAMP, 9 if digits > 6 else 6, zoned=zoned)
    return Form(declared, room, parse, ticks, arrow, ticks, extremes=extremes)


def nested(element: Form | None, text: Form, fetch: str = "{0}") -> Form:
    """Return the form of an array of `element`, or with None that of a map or a record.

    It is a document if a map or a record is anywhere in it. `text` stands for it in the proof.
    """
    if element is None or element.type.kind == Kind.JSON:
        return Form(Type(Kind.JSON), fetch=fetch, proven_by=text)
    declared = list_of(replace(element.type, readable_as=frozenset()))
    return Form(declared, fetch=fetch, proven_by=text)


def sizes(native: str) -> list[int]:
    """Return the numbers in the first brackets of a type's name."""
    found = re.search(r"\(\s*(\d+)(?:\s*,\s*(\d+))?", native)
    return [int(size) for size in found.groups() if size] if found else []
