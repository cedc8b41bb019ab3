"""Converts the driver's BSON classes to ones that Recon can encode."""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import bson
from bson import json_util
from bson.errors import BSONError

from recon_assets.canonical import times
from recon_assets.canonical.documents import Foreign, Instant, ObjectId

_JSON = json_util.JSONOptions(datetime_conversion=bson.DatetimeConversion.DATETIME_AUTO)
_PLAIN = {type(None), bool, int, bson.Int64, float, str, bytes, datetime, UUID, Foreign}


def plain_values(values: list[Any]) -> list[Any]:
    return values if _PLAIN.issuperset(map(type, values)) else list(map(_plain, values))


def from_extended_json(text: str) -> Any:
    """Parse a value in MongoDB's extended JSON, or raise `ValueError`."""
    try:
        return _plain(json_util.loads(text, json_options=_JSON))
    except (BSONError, TypeError, ArithmeticError) as error:
        raise ValueError(error) from None


def _plain(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    return _CONVERTERS[type(value)](value) if type(value) in _CONVERTERS else _foreign(value)


def _foreign(value: Any) -> Foreign:
    return Foreign(b"bson:" + bson.encode({"": value}).hex().encode())


def _decimal(value: bson.Decimal128) -> Decimal:
    number = value.to_decimal()
    return Decimal("NaN") if number.is_nan() else number


def _binary(value: bson.Binary) -> Any:
    is_uuid = value.subtype == bson.UUID_SUBTYPE and len(value) == 16
    return value.as_uuid() if is_uuid else _foreign(value)


_CONVERTERS: dict[type, Callable[[Any], Any]] = {
    dict: lambda value: {name: _plain(member) for name, member in value.items()},
    list: lambda value: list(map(_plain, value)),
    bson.ObjectId: lambda value: ObjectId(value.binary),
    bson.DatetimeMS: lambda value: Instant(int(value) * 10**6 + times.UNIX_EPOCH),
    bson.DBRef: lambda value: _plain(dict(value.as_doc())),
    bson.Decimal128: _decimal,
    bson.Binary: _binary,
}
