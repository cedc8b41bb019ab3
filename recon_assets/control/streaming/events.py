"""Decode Debezium's change events in JSON, with or without the schema envelope.

An event supplies only a key, and the rows are then read from the tables. So a duplicate or
reordered event costs an extra read, and cannot cause a wrong result.
"""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import product
from typing import Any

from recon_assets.canonical import times
from recon_assets.canonical.types import INSTANTS, Kind
from recon_assets.engines.protocol import Column
from recon_assets.spec import names

_NANOSECONDS = {"Micro": 10**3, "Nano": 1, "": 10**6}
KeyReadings = tuple[tuple[Any, ...], ...]
"""The possible values of one event's key, since Debezium's encodings are ambiguous."""
TableKey = tuple[str | None, KeyReadings]  # the table is None for a spec of one table

_ORIGIN = "schema", "db", "table", "collection"
# The key's fields in which Debezium's topic routers keep an event's original topic.
_ROUTED_FROM = "__dbz__physicalTableIdentifier", "__dbz__sourceIdentifier"
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MALFORMED = ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError


def readings(value: Any, schema: Mapping[str, Any], column: Column) -> list[Any]:
    """Return each value that an event's field could mean. Dates and times are given as text."""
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


@dataclass(frozen=True)
class EventKey:
    """The source columns that identify a row in a change event."""

    columns: Sequence[Column]
    is_primary: bool  # whether they belong to the primary key, which every event carries
    of_mongodb: bool = False  # if so, the keys are left as extended JSON


@dataclass(frozen=True)
class ChangeEvent:
    """The keys that a change event names.

    An event with no keys is a truncation or could not be decoded, so any row may have changed.
    """

    keys: tuple[KeyReadings, ...] = ()  # the row's old key if it has changed, then its current key
    changed_at: datetime | None = None
    leaves_a_row: bool = False  # whether the current key exists in the source after the event
    tombstone: bool = False  # a tombstone needs no key, since it follows a delete event
    table: str | None = None  # in a database spec
    counts_as: str | None = None  # `skipped` or `unchecked`, if its table is not being checked

    @property
    def table_keys(self) -> list[TableKey]:
        return [(self.table, key) for key in self.keys]


def origin_of(
    key: bytes | None, value: bytes | None, topic: str, pattern: str
) -> tuple[str | None, str | None]:
    """Return the schema and the table that a message is about, as far as it says.

    The envelope decides, then the fields that Debezium's transforms add, then the topic's name.
    """
    with suppress(*_MALFORMED):
        event, _ = _unwrapped(value)
        for part, prefix in ((event.get("source"), ""), (event, "__"), (event, "__source_")):
            if isinstance(part, dict):
                schema, db, table, collection = (part.get(prefix + name) for name in _ORIGIN)
                if isinstance(name := table or collection, str):
                    return str(schema or db or "") or None, name
    with suppress(*_MALFORMED):
        fields, _ = _unwrapped(key)
        for name in (name for name in _ROUTED_FROM if name in fields):
            *_, schema, table = fields[name].split(".")
            return schema, table
    before, wildcard, after = pattern.partition("*")
    schema, _, table = topic.removeprefix(before).removesuffix(after).rpartition(".")
    return (schema or None, table) if wildcard else (None, None)


def decode(key: bytes | None, value: bytes | None, by: EventKey) -> ChangeEvent:
    """Decode a Kafka message.

    The row's key is taken from the message's key, which is all that a tombstone has. If the
    message's key lacks a column, the key is taken from the rows in the message's value.
    """
    keys: list[KeyReadings] = []
    changed_at, leaves_a_row = None, False
    with suppress(*_MALFORMED):
        keys += _from_message_key(*_unwrapped(key), by)
    with suppress(*_MALFORMED):
        envelope, schema = _unwrapped(value)
        keys = keys or list(_from_rows(envelope, schema, by))
        leaves_a_row = envelope.get("op") in ("c", "u", "r")
        changed_at = _UNIX_EPOCH + timedelta(milliseconds=envelope["source"]["ts_ms"])
    return ChangeEvent(
        tuple(dict.fromkeys(keys)), changed_at, leaves_a_row, tombstone=value is None
    )


def _unwrapped(data: bytes | None) -> tuple[Any, Any]:
    parsed = json.loads(data or b"", parse_float=str)
    wrapped = isinstance(parsed, dict) and parsed.keys() == {"schema", "payload"}
    return (parsed["payload"], parsed["schema"]) if wrapped else (parsed, None)


def _from_message_key(key: Any, schema: Any, by: EventKey) -> Iterator[KeyReadings]:
    if by.of_mongodb:
        if by.is_primary and isinstance(key["id"], str):
            yield ((key["id"],),)
    elif isinstance(key, dict):
        yield from _from_row(key, schema, by)
    elif by.is_primary:  # a key of one column, taken out of its struct
        yield from _from_row({by.columns[0].name: key}, None, by)


def _from_rows(envelope: Any, schema: Any, by: EventKey) -> Iterator[KeyReadings]:
    parts = [part for part in ("before", "after") if envelope.get(part)]
    if not parts:  # the event was flattened to its row
        yield from _from_row(envelope, schema, by)
    for part in parts:
        row = json.loads(envelope[part]) if by.of_mongodb else envelope[part]
        # Unless the whole old row was logged, its other columns hold NULL, zero or empty text.
        if part == "after" or by.is_primary or all(row[name] for name in _names(row, by)):
            yield from _from_row(row, _field(schema, part), by)


def _from_row(row: Any, schema: Any, by: EventKey) -> Iterator[KeyReadings]:
    if not (found := _names(row, by)):
        return
    if by.of_mongodb:
        yield (tuple(json.dumps(row[name]) for name in found),)
    else:
        named = zip(found, by.columns, strict=True)
        yield tuple(product(*(readings(row[name], _field(schema, name), c) for name, c in named)))


def _names(row: Any, by: EventKey) -> list[str]:
    """Return the row's field names for the key's columns, or an empty list if one is missing."""
    paired = names.pair([column.name for column in by.columns], row)
    return list(paired.values()) if len(paired) == len(by.columns) else []


def _field(schema: Any, name: str) -> Any:
    return next((f for f in (schema or {}).get("fields", ()) if f.get("field") == name), {})
