"""Lists the values that one field of a change event could stand for.

A connector's settings choose how it encodes times, decimals and bytes, and an event does not always
say which. A wrong reading costs a lookup that finds no row.
"""

import base64
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from recon_assets.canonical import times
from recon_assets.canonical.types import INSTANTS, Kind
from recon_assets.engines.protocol import Column

_NANOSECONDS = {"Micro": 10**3, "Nano": 1, "": 10**6}


def readings(value: Any, schema: Mapping[str, Any], column: Column) -> list[Any]:
    """Return the readings of a value, with no repeats. A date or a time is given as text."""
    kind, logical = column.type.kind, str(schema.get("name", "")).rpartition(".")[2]
    if isinstance(value, dict):  # a VariableScaleDecimal
        return [_decimal(value["value"], value["scale"])]
    if isinstance(value, str):
        return list(dict.fromkeys(_of_text(value, schema, column)))
    if type(value) is int and kind == Kind.DATE:
        return [times.instant_text(value * times.DAY + times.UNIX_EPOCH).partition("T")[0]]
    if type(value) is int and kind in (Kind.TIMESTAMP, Kind.TIME):
        named = [unit for unit in _NANOSECONDS if logical and logical.startswith(unit)][:1]
        counts = dict.fromkeys(value * _NANOSECONDS[unit] for unit in named or _NANOSECONDS)
        if kind == Kind.TIME:
            return list(map(times.clock_text, counts))
        return [times.instant_text(count + times.UNIX_EPOCH) for count in counts]
    if isinstance(value, list):
        raise TypeError("a list is not read as a key")
    return [value]


def _of_text(text: str, schema: Mapping[str, Any], column: Column) -> Iterator[Any]:
    declared = column.type
    if declared.kind in (*INSTANTS, Kind.TIME) and not declared.zoned:
        yield text.removesuffix("Z")  # `isostring` adds it to values that have no zone
        return
    yield text
    if declared.kind == Kind.TEXT:
        yield text.rstrip(" ")  # char(n) comes padded
    elif declared.kind in (Kind.DECIMAL, Kind.INTEGER):
        with suppress(ValueError):
            yield _decimal(text, schema.get("parameters", {}).get("scale", declared.scale or 0))
    elif declared.kind == Kind.BINARY:
        for decode in (base64.urlsafe_b64decode, bytes.fromhex):  # the first reads both alphabets
            with suppress(ValueError):
                yield decode(text)


def _decimal(encoded: str, scale: str | int) -> Decimal:
    unscaled = int.from_bytes(base64.b64decode(encoded, validate=True), signed=True)
    return Decimal(f"{unscaled}e{-int(scale)}")
