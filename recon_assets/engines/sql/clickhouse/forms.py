"""ClickHouse's types."""

import re
from dataclasses import replace

import pyarrow as pa

from recon_assets.canonical import floats
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.sql import extremes
from recon_assets.engines.sql.warehouse import forms
from recon_assets.engines.sql.warehouse.forms import Form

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
# What Arrow carries whole inside an array, a map or a tuple.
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
            return forms.floating(int(name[-2:]), parse, value, extremes.NOT_FINITE)
        case "Date" | "Date32":
            room = Capacity(1970, 2149) if name == "Date" else Capacity(1900, 2299)
            return forms.date(parse, "toInt32({0})", extremes.of_clickhouse(name), room)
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
    """Each is an instant. One that names no zone is read as its time in UTC."""
    is_zoned = "'" in native
    if not native.startswith("DateTime64"):
        parse = "CAST({0} AS Nullable(DateTime('UTC')))"
        room, ends = Capacity(1970, 2106, 0), extremes.of_clickhouse("DateTime")
        return forms.timestamp(room, parse, "toInt64({0})", ends, zoned=is_zoned)
    digits = forms.sizes(native)[0]
    room = Capacity(1900, 2262 if digits == 9 else 2299, digits)
    parse = f"CAST({{0}} AS Nullable(DateTime64({digits}, 'UTC')))"
    ends = extremes.of_clickhouse("DateTime64", digits)
    form = forms.timestamp(room, parse, "reinterpretAsInt64({0})", ends, zoned=is_zoned)
    if digits in (7, 8):  # whose last years are past what Arrow's nanoseconds hold
        return replace(form, fetch="toString({0}, 'UTC')", arrow=pa.large_string())
    return form


def _fixed_string(size: int) -> Form:
    """As text, its trailing zero bytes are padding. As bytes, they are part of the value."""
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
