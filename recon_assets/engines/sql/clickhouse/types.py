"""How each type of ClickHouse is fetched and hashed."""

import re
from dataclasses import replace

import pyarrow as pa

from recon_assets.canonical import floats
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.sql import forms
from recon_assets.engines.sql.edge_values import NOT_FINITE
from recon_assets.engines.sql.forms import Form

_BYTES = Form(Type(Kind.BINARY), parse="unhex({0})", arrow=pa.large_binary(), value="{0}")
# A String is any bytes. It is taken for text, unless the other side has bytes.
_STRING = Form(
    Type(Kind.TEXT, readable_as=frozenset({Kind.BINARY})),
    parse="{0}",
    arrow=pa.large_string(),
    value="{0}",
    as_bytes=_BYTES,
)
_PRINTED = Form(Type(Kind.TEXT), parse="{0}", fetch="toString({0})", arrow=pa.large_string())
# The types that Arrow carries without loss inside an array, a map or a tuple.
_NESTABLE = re.compile(
    r"(?:Array|Map|Tuple|Nullable|LowCardinality|String|Bool|Date32|Float(?:32|64)"
    r"|U?Int(?:8|16|32|64)\b|Decimal\((?:[12]?\d|3[0-8]), \d+\)|(?<=[( ])[a-z_]\w* |[(), ])+"
)


def form_of(native: str) -> Form:
    wrappers = r"(?:Nullable\(|LowCardinality\(|SimpleAggregateFunction\(\w+, )(.*)\)"
    while wrapped := re.fullmatch(wrappers, native):
        native = wrapped[1]
    name, parse = native.partition("(")[0], f"CAST({{0}} AS Nullable({native}))"
    if whole := re.fullmatch(r"(U?)Int(\d+)", name):
        bits = int(whole[2])
        form = forms.integer(bits, parse, signed=not whole[1])
        return form if bits <= 64 else _as_text(form)
    match name:
        case "Bool":
            return forms.boolean(parse, "toUInt8({0})")
        case "Decimal":
            form = forms.decimal(native, parse)
            return form if forms.sizes(native)[0] <= 38 else _as_text(form)
        case "Float32" | "Float64":
            bits_of = "reinterpretAsInt64(toFloat64({0}))"
            value = f"multiIf(isNaN({{0}}), {floats.NAN_BITS}, {{0}} = 0, 0, {bits_of})"
            return forms.floating(int(name[-2:]), parse, value, NOT_FINITE)
        case "Date":
            return forms.date(
                parse, "toInt32({0})", ("1970-01-01", "2149-06-06"), Capacity(1970, 2149)
            )
        case "Date32":
            return forms.date(
                parse, "toInt32({0})", ("1900-01-01", "2299-12-31"), Capacity(1900, 2299)
            )
        case "DateTime" | "DateTime64":
            return _timestamp(native)
        case "String":
            return _STRING
        case "FixedString":
            return _fixed_string(forms.sizes(native)[0])
        case "UUID":
            data = "unhex(replaceAll(toString({0}), '-', ''))"
            return Form(
                Type(Kind.UUID), parse=parse, fetch=data, arrow=pa.large_binary(), value=data
            )
        case "Enum8" | "Enum16" | "IPv4" | "IPv6":
            return replace(_PRINTED, value=_PRINTED.fetch)
        case "Array" | "Map" | "Tuple" if _NESTABLE.fullmatch(native):
            return forms.nested(form_of(native[6:-1]) if name == "Array" else None, _STRING)
    return forms.UNSUPPORTED


def _as_text(form: Form) -> Form:
    return replace(form, fetch="toString({0})", arrow=pa.large_string())


def _timestamp(native: str) -> Form:
    """Return the form of a DateTime. A type that names no zone is read as its time in UTC."""
    is_zoned = "'" in native
    if not native.startswith("DateTime64"):
        parse = "CAST({0} AS Nullable(DateTime('UTC')))"
        room, ends = Capacity(1970, 2106, 0), ("1970-01-01 00:00:00", "2106-02-07 06:28:15")
        return forms.timestamp(room, parse, "toInt64({0})", ends, zoned=is_zoned)
    digits = forms.sizes(native)[0]
    room = Capacity(1900, 2262 if digits == 9 else 2299, digits)
    parse = f"CAST({{0}} AS Nullable(DateTime64({digits}, 'UTC')))"
    ends = "1900-01-01 00:00:00", "2262-04-11 23:47:16" if digits == 9 else "2299-12-31 23:59:59"
    form = forms.timestamp(room, parse, "reinterpretAsInt64({0})", ends, zoned=is_zoned)
    if digits in (7, 8):  # Arrow's nanoseconds cannot hold the last years
        return replace(form, fetch="toString({0}, 'UTC')", arrow=pa.large_string())
    return form


def _fixed_string(size: int) -> Form:
    """Return the form of a FixedString. Trailing zero bytes are padding only when it is text."""
    whole = f"substring(concat({{0}}, '.'), 1, {size})"
    as_bytes = replace(_BYTES, fetch=whole, value=whole, proven_by=_BYTES)
    parse, room = f"CAST({{0}} AS Nullable(FixedString({size})))", Capacity(length=size)
    text = "CAST({0} AS Nullable(String))"
    form = replace(_STRING, room=room, parse=parse, fetch=text, value=text, as_bytes=as_bytes)
    return replace(
        form,
        proven_by=replace(form, room=Capacity(length=size // 4), as_bytes=_BYTES)
        if size >= 4
        else _STRING,
    )
