"""Trino's types. Its client gives each value as JSON, so all but numbers are fetched as text."""

import re
from dataclasses import replace

from recon_assets.canonical import floats
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.sql import extremes
from recon_assets.engines.sql.warehouse import forms
from recon_assets.engines.sql.warehouse.forms import Form

_AS_TEXT = "CAST({0} AS varchar)"
_BITS = {"tinyint": 8, "smallint": 16, "integer": 32, "bigint": 64}
_TEXT = Form(Type(Kind.TEXT), parse="{0}", value="to_utf8({0})")
# What JSON carries whole inside an array, a map or a row.
_NESTABLE = re.compile(
    r"(?:array|map|row|boolean|(?:tiny|small|big)int|integer|double"
    r"|(?:varchar|decimal)(?:\([\d, ]+\))?|(?<=[( ])\w+ (?=\w)|[(), ])+"
)


def form_of(native: str) -> Form:
    name, parse = re.split(r"[( ]", native)[0], f"CAST({{0}} AS {native})"
    if name in _BITS:
        return forms.integer(_BITS[name], parse)
    match name:
        case "boolean":
            return forms.boolean(parse, "CAST({0} AS integer)")
        case "decimal":
            return forms.decimal(native, parse, _AS_TEXT)
        case "real" | "double":
            bits = "from_big_endian_64(to_ieee754_64(CAST({0} AS double)))"
            value = f"IF(is_nan({{0}}), {floats.NAN_BITS}, IF({{0}} = 0, 0, {bits}))"
            size = 32 if name == "real" else 64
            form = forms.floating(size, parse, value, extremes.FLOATS[size])
            return replace(form, fetch="CAST({0} AS double)")
        case "date":
            days = "date_diff('day', DATE '1970-01-01', {0})"
            return forms.date(parse, days, extremes.TRINO[Kind.DATE])
        case "timestamp":
            return _timestamp(native, parse)
        case "time" if "zone" not in native:
            digits = (forms.sizes(native) or [3])[0]
            form = Form(Type(Kind.TIME, 6), Capacity(fraction=digits), parse, _AS_TEXT)
            seconds = "hour({0}) * BIGINT '3600' + minute({0}) * 60 + second({0})"
            return replace(form, value=_ticks(seconds, "{0}", digits) if digits <= 6 else None)
        case "varchar":
            return replace(_TEXT, room=Capacity(length=next(iter(forms.sizes(native)), None)))
        case "char":
            text = r"regexp_replace(CAST({0} AS varchar), ' +\z')"
            room = Capacity(length=forms.sizes(native)[0])
            return Form(
                Type(Kind.TEXT), room, parse, text, value=f"to_utf8({text})", is_padded=True
            )
        case "varbinary":
            return Form(Type(Kind.BINARY), parse="from_hex({0})", value="{0}")
        case "uuid":
            data = f"from_hex(replace({_AS_TEXT}, '-'))"
            return Form(Type(Kind.UUID), parse=parse, fetch=_AS_TEXT, value=data)
        case "json":
            return Form(Type(Kind.JSON), parse="json_parse({0})", fetch="json_format({0})")
        case "array" | "map" | "row" if _NESTABLE.fullmatch(native):
            element = form_of(native[6:-1]) if name == "array" else None
            return forms.nested(element, _TEXT, "json_format(CAST({0} AS json))")
    return forms.UNSUPPORTED


def _timestamp(native: str, parse: str) -> Form:
    digits, is_zoned = (forms.sizes(native) or [3])[0], "zone" in native
    x = f"CAST({{0}} AT TIME ZONE 'UTC' AS timestamp({digits}))" if is_zoned else "{0}"
    room, ends = Capacity(fraction=digits), extremes.TRINO[Kind.TIMESTAMP]
    if digits > 6:  # whose ticks may not fit in 64 bits
        declared = Type(Kind.TIMESTAMP, 6, zoned=is_zoned)
        return Form(declared, room, parse, f"CAST({x} AS varchar)", extremes=ends)
    seconds = f"date_diff('second', TIMESTAMP '1970-01-01 00:00:00', date_trunc('second', {x}))"
    ticks = _ticks(seconds, f"CAST({x} AS time({digits}))", digits)
    return forms.timestamp(room, parse, ticks, ends, zoned=is_zoned)


def _ticks(seconds: str, time: str, digits: int) -> str:
    """No function gives more than the milliseconds of a time, so its fraction comes from text."""
    fraction = f"CAST(substr(CAST({time} AS varchar), 10) AS bigint)" if digits else "0"
    return f"(({seconds}) * {10**digits} + {fraction})"
