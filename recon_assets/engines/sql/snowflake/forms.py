"""Snowflake's types. Its plain casts to text keep only part of a time's fraction."""

from recon_assets.canonical import capacity
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.sql import extremes
from recon_assets.engines.sql.warehouse import forms
from recon_assets.engines.sql.warehouse.forms import Form

# Keys are ordered and counted by `value`, and bytes have no collation.
_TEXT = Form(Type(Kind.TEXT), parse="{0}", value="TO_BINARY({0}, 'UTF-8')")
# Text is always read in a stated format, since an account can set its own for casts.
DAY, CLOCK = "YYYY-MM-DD", "HH24:MI:SS.FF9"
SIGNED_DAY = "UUUU-MM-DD"  # only this year is negative before the common era


def form_of(native: str) -> Form:
    name, parse = native.partition("(")[0], f"CAST({{0}} AS {native})"
    match name:
        case "NUMBER":
            precision, scale = forms.sizes(native)
            declared = Type(Kind.DECIMAL, scale) if scale else Type(Kind.INTEGER)
            room = capacity.decimals(precision, scale)
            return Form(declared, room, parse, "CAST({0} AS VARCHAR)", value="{0}")
        case "BOOLEAN":
            return forms.boolean(parse, "CAST({0} AS INTEGER)")
        case "REAL":  # no function gives a float's bits, so it is fetched
            return forms.floating(64, "CAST({0} AS DOUBLE)", None, extremes.NOT_FINITE_IN_SHORT)
        case "DATE":
            days = "DATEDIFF(day, DATE_FROM_PARTS(1970, 1, 1), {0})"
            return forms.date(f"TO_DATE({{0}}, '{DAY}')", days)
        case "TIMESTAMP_NTZ" | "TIMESTAMP_LTZ" | "TIMESTAMP_TZ":
            is_zoned, room = name != "TIMESTAMP_NTZ", Capacity(fraction=9)
            x = "CONVERT_TIMEZONE('UTC', {0})" if is_zoned else "{0}"
            text = f"TO_VARCHAR({x}, '{SIGNED_DAY} {CLOCK}')"
            declared, ticks = (
                Type(Kind.TIMESTAMP, 6, zoned=is_zoned),
                "DATE_PART(epoch_nanosecond, {0})",
            )
            return Form(declared, room, f"TO_{name}({{0}}, '{DAY} {CLOCK}')", text, value=ticks)
        case "TIME":
            parse, text = f"TO_TIME({{0}}, '{CLOCK}')", f"TO_VARCHAR({{0}}, '{CLOCK}')"
            return Form(Type(Kind.TIME, 6), Capacity(fraction=9), parse, text)
        case "TEXT":
            return _TEXT
        case "BINARY":
            return Form(Type(Kind.BINARY), parse="TO_BINARY({0}, 'HEX')", value="{0}")
    return forms.UNSUPPORTED  # a VARIANT too, as its floats may be printed with too few digits
