"""Reads MongoDB's extended JSON (canonical, relaxed or legacy) as the values of its BSON types."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from recon_assets.canonical import numbers, times
from recon_assets.canonical.documents import Instant, Members, ObjectId
from recon_assets.support.errors import missing_extra

WRAPPER = re.compile(
    r'\{\s*"\$(oid|date|number(Int|Long|Double|Decimal)|binary|uuid|timestamp|regularExpression)"'
)
# The keys of the types that only the driver can decode. With any other key, it is a plain object.
_BY_THE_DRIVER = {
    frozenset(keys.split())
    for keys in (
        *("$binary", "$binary $type", "$uuid", "$timestamp", "$symbol", "$dbPointer"),
        *("$regularExpression", "$regex $options", "$code", "$code $scope"),
        *("$minKey", "$maxKey", "$undefined"),
    )
}


class MalformedError(ValueError):
    """An object has the keys of a BSON type but an invalid value. The message names the keys."""


def typed(value: Any) -> Any:
    """Replace each wrapper in a parsed value, such as `{"$oid": "..."}`, by what it stands for."""
    if type(value) is Decimal:
        return _double(value)
    if type(value) is list:
        return list(map(typed, value))
    if type(value) is Members:
        return Members((name, typed(member)) for name, member in value)
    if type(value) is not dict:
        return value
    if (first := next(iter(value), "")).startswith("$"):
        try:
            if len(value) == 1 and first in _READERS:
                return _READERS[first](value[first])
            if frozenset(value) in _BY_THE_DRIVER:
                return _by_the_driver(value)
        except (ValueError, TypeError, LookupError, AttributeError):
            raise MalformedError(" and ".join(value)) from None
    return {name: typed(member) for name, member in value.items()}


def _double(number: Decimal) -> float | Decimal:
    """Return a bare number as a double, unless it has more digits than a double prints."""
    nearest = float(number)
    spellings = (Decimal(f"{nearest:{form}}") for form in ("", ".17g", ".16g"))
    return nearest if number.is_nan() or number in spellings else number


def _integer(text: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,19}", text):
        raise ValueError(text)
    return int(text)


def _decimal(text: str) -> Decimal:
    if numbers.literal(text) is None:
        raise ValueError(text)
    return Decimal(text)


def _object_id(text: str) -> ObjectId:
    if not re.fullmatch(r"[0-9a-fA-F]{24}", text):
        raise ValueError(text)
    return ObjectId.fromhex(text)


def _date(given: Any) -> datetime | Instant:
    """Read ISO 8601, or milliseconds since 1970 as a number or a `$numberLong`."""
    given = typed(given)
    moment = given * 10**6 + times.UNIX_EPOCH if type(given) is int else times.parse_instant(given)
    if moment is None:
        raise ValueError(given)
    microseconds, finer = divmod(moment, 1000)
    with suppress(OverflowError):
        if not finer:
            return datetime(2000, 1, 1, tzinfo=UTC) + timedelta(microseconds=microseconds)
    return Instant(moment)


def _by_the_driver(wrapper: dict[str, Any]) -> Any:
    try:
        from recon_assets.engines.documents.mongodb.values import from_extended_json
    except ModuleNotFoundError:
        raise missing_extra(f"Reading {next(iter(wrapper))} in extended JSON", "mongodb") from None
    return from_extended_json(json.dumps(wrapper, default=float))


_READERS: dict[str, Callable[[Any], Any]] = {
    "$oid": _object_id,
    "$date": _date,
    "$numberInt": _integer,
    "$numberLong": _integer,
    "$numberDecimal": _decimal,
    "$numberDouble": lambda text: float(_decimal(text)),
}
