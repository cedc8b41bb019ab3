"""Spark SQL's types."""

import re
from dataclasses import replace

import pyarrow as pa

from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.sql import extremes
from recon_assets.engines.sql.warehouse import forms
from recon_assets.engines.sql.warehouse.forms import Form

_BITS = {"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}
_BYTES = "CAST({0} AS binary)"
_TEXT = Form(Type(Kind.TEXT), parse="{0}", fetch=_BYTES, arrow=pa.large_string(), value=_BYTES)
# What Arrow carries whole inside an array, a map or a struct.
_NESTABLE = re.compile(
    r"(?:\w+:|array|map|struct|boolean|(?:tiny|small|big)?int|float|double|string|binary|date"
    r"|timestamp(?:_ntz)?|decimal\([\d,]+\)|[<>,])+"
)


def form_of(native: str) -> Form:
    name, parse = re.split(r"[(< ]", native)[0], f"CAST({{0}} AS {native})"
    if name in _BITS:
        return forms.integer(_BITS[name], parse)
    match name:
        case "boolean":
            return forms.boolean(parse, "CAST({0} AS int)")
        case "decimal":
            return forms.decimal(native, parse)
        case "float" | "double":  # no function gives a float's bits, so these are fetched
            bits = 32 if name == "float" else 64
            return forms.floating(bits, parse, None, extremes.FLOATS[bits])
        case "date":
            return forms.date(parse, "unix_date({0})", extremes.SPARK[Kind.DATE])
        case "timestamp" | "timestamp_ntz":
            ticks = "unix_micros(CAST({0} AS timestamp_ltz))"
            room, ends = Capacity(fraction=6), extremes.SPARK[Kind.TIMESTAMP]
            return forms.timestamp(room, parse, ticks, ends, zoned=name == "timestamp")
        case "string" | "varchar":
            return _TEXT
        case "char":
            text = "CAST(rtrim({0}) AS binary)"
            return replace(_TEXT, fetch=text, value=text, is_padded=True)
        case "binary":
            return Form(Type(Kind.BINARY), parse="unhex({0})", value="{0}")
        case "array" | "map" | "struct" if _NESTABLE.fullmatch(native):
            element = form_of(native[6:-1]) if name == "array" else None
            return forms.nested(element, _TEXT)
    return forms.UNSUPPORTED
