"""Writes values with a notation, such as intervals and geometries, as the target spells them."""

import re
from dataclasses import replace
from ipaddress import ip_interface
from typing import NamedTuple

from recon_assets.canonical import notations
from recon_assets.canonical.notations import intervals, wkb, wkt
from recon_assets.canonical.notations.simple import hstore_from_json
from recon_assets.canonical.times import SECOND
from recon_assets.canonical.types import CIDR_STYLE, GEOMETRY, INET, Kind, Notation
from recon_assets.compare.plan.model import Pair
from recon_assets.engines.protocol import Column
from recon_assets.engines.repair_dialects import RepairDialect

_EQUAL = "{column} = {value}"
_FINER_THAN_MICROSECONDS = r":[0-9]{2}\.[0-9]{7}"
_BEFORE_THE_YEAR_1 = r"[\[(,](-[0-9]+|0000)-"
_ADDS_AN_SRID = r"geography|,[0-9]+\)"  # to a value that has none, in PostGIS


class Written(NamedTuple):
    """A value's literal, and the guard that finds it. Either is None if it cannot be exact."""

    value: str | None = None
    guard: str | None = None  # a template of `column` and `value`
    sought: str | None = None  # the guard's literal, where it is not `value`


def applies(pair: Pair) -> bool:
    own = pair.target.type.notation
    is_ordinary = own == Notation.YEAR or (own == Notation.SET and pair.common.kind == Kind.TEXT)
    return bool(own or pair.common.notation) and not is_ordinary


def written(pair: Pair, shown: str, dialect: RepairDialect) -> Written:
    target = pair.target.type
    if pair.common.notation and re.search(_FINER_THAN_MICROSECONDS, shown):
        return Written()
    match target.notation:
        case None if target.kind == Kind.TIME and not target.readable_as:
            return _time(shown, dialect)
        case None if target.kind == Kind.TEXT:  # which may spell its value in any way, so no guard
            return Written(dialect.literal(shown))
        case None if target.kind == Kind.BINARY and (data := wkt.respell(shown, pair.common)):
            return Written(dialect.binary.format(data.removeprefix("\\x")))
        case Notation.GEOMETRY if pair.common.spelling == target.spelling == GEOMETRY.spelling:
            return _geometry(shown, pair.target, dialect)
        case Notation.MONEY if re.fullmatch(r"-?[0-9.]+", shown):  # not by the locale's separators
            return Written(f"'{shown}'::numeric::money", _EQUAL)
        case Notation.HSTORE if (text := hstore_from_json(shown)) is not None:
            return Written(dialect.literal(text), dialect.same_json, dialect.literal(shown))
        case Notation.PRINTED if dialect.reads_what_it_prints:
            return Written(dialect.literal(shown), dialect.same_text)
    if target.kind != Kind.TEXT or pair.common.notation == Notation.DURATION:
        return Written()
    return _text(shown, pair.target, dialect)


def _text(shown: str, column: Column, dialect: RepairDialect) -> Written:
    """Write an interval, a time with a zone, an address or a range."""
    declared = column.type
    text = notations.respell(shown, declared)
    if text is None or not _holds(column, text):
        return Written()
    if declared.notation in (Notation.RANGE, Notation.MULTIRANGE):
        return Written(dialect.literal(text), _EQUAL)
    if declared.spelling == INET.spelling:  # whose cast to text always has the prefix
        text = notations.respell(text, replace(INET, detail=CIDR_STYLE)) or text
    return Written(dialect.literal(text), dialect.same_text)


def _holds(column: Column, text: str) -> bool:
    """Whether the column would store this value unchanged."""
    match column.type.notation, column.native:
        case Notation.INET, "cidr":
            address = ip_interface(text)
            return address.ip == address.network.network_address
        case Notation.INET, "inet4" | "inet6":
            return "/" not in text and (":" in text) == (column.native == "inet6")
        case Notation.MAC, _:
            return (text.count(":") == 7) == (column.native == "macaddr8")
    return not re.search(_BEFORE_THE_YEAR_1, text)


def _time(shown: str, dialect: RepairDialect) -> Written:
    interval, (earliest, latest) = intervals.parse(shown), dialect.time_seconds
    if interval is None or interval.months or interval.days:
        return Written()
    fits = earliest * SECOND <= interval.nanoseconds <= latest * SECOND
    return Written(dialect.literal(shown), _EQUAL) if fits else Written()


def _geometry(shown: str, column: Column, dialect: RepairDialect) -> Written:
    data = wkt.respell(shown, GEOMETRY)
    geometry = wkb.parse(bytes.fromhex(data.removeprefix("\\x"))) if data else None
    if not geometry or (not geometry.srid and re.search(_ADDS_AN_SRID, column.native)):
        return Written()
    if dialect.geometry == "postgis":
        return Written(f"'{wkb.written(geometry, extended=True).hex().upper()}'", dialect.same_text)
    if (
        dialect.geometry == "mysql"
        and geometry.dimensions == 2
        and geometry.shape <= wkb.COLLECTION
    ):
        stored = dialect.binary.format(wkb.written_for_mysql(geometry).hex())
        return Written(stored, "CAST({column} AS BINARY) = {value}")
    return Written()
