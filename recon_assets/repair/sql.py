"""Writes column names, values and guards in the target's SQL dialect."""

import re
from dataclasses import dataclass, replace
from ipaddress import ip_interface
from typing import NamedTuple

from recon_assets.canonical import capacity, notations
from recon_assets.canonical.notations import intervals, wkb, wkt
from recon_assets.canonical.notations.simple import hstore_from_json
from recon_assets.canonical.times import SECOND
from recon_assets.canonical.types import (
    CIDR_STYLE,
    GEOMETRY,
    INET,
    INSTANTS,
    NUMBERS,
    Kind,
    Notation,
)
from recon_assets.compare.plan.model import Pair
from recon_assets.engines.protocol import Column
from recon_assets.engines.sql.clauses import quoted
from recon_assets.repair.dialects import RepairDialect
from recon_assets.spec.value_rule import TOLERATING

_ALLOWS_ROUNDING = TOLERATING | {"scale", "time_unit"}
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[+-]?[0-9]+)?|true|false")
_MOMENT = re.compile(r"[0-9]{4}-[0-9-]{5}(T[0-9:.]+Z?)?|[0-9:.]+")
_EQUAL = "{column} = {value}"
_FINER_THAN_MICROSECONDS = r":[0-9]{2}\.[0-9]{7}"
_BEFORE_THE_YEAR_1 = r"[\[(,](-[0-9]+|0000)-"
_ADDS_AN_SRID = r"geography|,[0-9]+\)"  # to a value that has none, in PostGIS


@dataclass(frozen=True)
class RepairSql:
    """The parts of a repair statement. A value with no exact SQL literal gives None."""

    dialect: RepairDialect

    def name(self, pair: Pair) -> str:
        return self.quoted(pair.target.name)

    def quoted(self, *names: str) -> str:
        """Spell a column, or a table with its schema if it has one."""
        return ".".join(quoted(name, self.dialect.quote) for name in names if name)

    def count(self, rows: str, where: str) -> str:
        return self.dialect.count.format(rows=f"{rows} WHERE {where}")

    def value(self, pair: Pair, shown: str | None) -> str | None:
        kind = pair.common.kind
        if shown is None:
            return "NULL"
        if _has_a_notation(pair):
            return _written(pair, shown, self.dialect).value
        if kind in NUMBERS and _NUMBER.fullmatch(shown):
            if pair.target.type.kind in (Kind.INTEGER, Kind.BOOLEAN):  # which refuse '3.00'
                shown = re.sub(r"\.0+$", "", shown)
            as_text = self.dialect.quotes_numbers or pair.target.type.kind == Kind.TEXT
            return f"'{shown}'" if as_text else shown
        if (kind in INSTANTS or kind == Kind.TIME) and _MOMENT.fullmatch(shown):
            return f"'{shown.replace('T', ' ').removesuffix('Z')}'"
        if kind == Kind.BINARY or (kind == Kind.UUID and pair.target.type.kind == Kind.BINARY):
            return self.dialect.binary.format(shown.removeprefix("\\x").replace("-", ""))
        if kind in (Kind.TEXT, Kind.UUID, Kind.JSON):
            return self.dialect.literal(shown)
        return None

    def fits(self, pair: Pair, shown: str | None) -> bool:
        """Return True if the target would store the value without rounding or refusing it."""
        if shown is None or _has_a_notation(pair):
            return True
        if "\0" in shown and not self.dialect.stores_nul:
            return False
        column, rounded = pair.target, bool(pair.rule.only(_ALLOWS_ROUNDING))
        return capacity.holds(
            column.type, column.capacity, pair.common.kind, shown, rounded=rounded
        )

    def guard(self, pair: Pair, shown: str | None, *, key: bool) -> str | None:
        """Return the condition that the column still holds exactly the value `shown`."""
        column, value, kind = self.name(pair), self.value(pair, shown), pair.common.kind
        if shown is None:
            return f"{column} IS NULL"
        if _has_a_notation(pair):
            _, form, sought = _written(pair, shown, self.dialect)
            return form and form.format(column=column, value=sought or value)
        plain = "{column} = {value}"
        forms = {
            # On a key, the plain comparison is added so that the index is used.
            Kind.TEXT: (f"{plain} AND " if key else "") + self.dialect.same_text,
            Kind.JSON: self.dialect.same_json,
            Kind.DECIMAL: self.dialect.same_decimal,
            **dict.fromkeys(INSTANTS, self.dialect.same_instant),
        }
        form = forms.get(kind, plain)
        return form.format(column=column, value=value) if form and value else None


class _Written(NamedTuple):
    """A value's literal, and the guard that finds it. Each is None if it cannot be exact."""

    value: str | None = None
    guard: str | None = None  # a template of `column` and `value`
    sought: str | None = None  # the guard's literal, where it is not `value`


def _has_a_notation(pair: Pair) -> bool:
    """Return True if the column's values are written by `_written`, as intervals are."""
    own = pair.target.type.notation
    is_ordinary = own == Notation.YEAR or (own == Notation.SET and pair.common.kind == Kind.TEXT)
    return bool(own or pair.common.notation) and not is_ordinary


def _written(pair: Pair, shown: str, dialect: RepairDialect) -> _Written:
    target = pair.target.type
    if pair.common.notation and re.search(_FINER_THAN_MICROSECONDS, shown):
        return _Written()
    match target.notation:
        case None if target.kind == Kind.TIME and not target.readable_as:
            return _time(shown, dialect)
        case None if target.kind == Kind.TEXT:  # text spells a value in many ways
            return _Written(dialect.literal(shown))
        case None if target.kind == Kind.BINARY and (data := wkt.respell(shown, pair.common)):
            return _Written(dialect.binary.format(data.removeprefix("\\x")))
        case Notation.GEOMETRY if pair.common.spelling == target.spelling == GEOMETRY.spelling:
            return _geometry(shown, pair.target, dialect)
        case Notation.MONEY if re.fullmatch(r"-?[0-9.]+", shown):  # avoids the locale
            return _Written(f"'{shown}'::numeric::money", _EQUAL)
        case Notation.HSTORE if (text := hstore_from_json(shown)) is not None:
            return _Written(dialect.literal(text), dialect.same_json, dialect.literal(shown))
        case Notation.PRINTED if dialect.reads_what_it_prints:
            return _Written(dialect.literal(shown), dialect.same_text)
    if target.kind != Kind.TEXT or pair.common.notation == Notation.DURATION:
        return _Written()
    return _text(shown, pair.target, dialect)


def _text(shown: str, column: Column, dialect: RepairDialect) -> _Written:
    """Write an interval, a time with a zone, an address or a range."""
    declared = column.type
    text = notations.respell(shown, declared)
    if text is None or not _holds(column, text):
        return _Written()
    if declared.notation in (Notation.RANGE, Notation.MULTIRANGE):
        return _Written(dialect.literal(text), _EQUAL)
    if declared.spelling == INET.spelling:  # its cast to text always has the prefix
        text = notations.respell(text, replace(INET, detail=CIDR_STYLE)) or text
    return _Written(dialect.literal(text), dialect.same_text)


def _holds(column: Column, text: str) -> bool:
    """Return True if the column would store this value unchanged."""
    match column.type.notation, column.native:
        case Notation.INET, "cidr":
            address = ip_interface(text)
            return address.ip == address.network.network_address
        case Notation.INET, "inet4" | "inet6":
            return "/" not in text and (":" in text) == (column.native == "inet6")
        case Notation.MAC, _:
            return (text.count(":") == 7) == (column.native == "macaddr8")
    return not re.search(_BEFORE_THE_YEAR_1, text)


def _time(shown: str, dialect: RepairDialect) -> _Written:
    interval, (earliest, latest) = intervals.parse(shown), dialect.time_seconds
    if interval is None or interval.months or interval.days:
        return _Written()
    fits = earliest * SECOND <= interval.nanoseconds <= latest * SECOND
    return _Written(dialect.literal(shown), _EQUAL) if fits else _Written()


def _geometry(shown: str, column: Column, dialect: RepairDialect) -> _Written:
    data = wkt.respell(shown, GEOMETRY)
    geometry = wkb.parse(bytes.fromhex(data.removeprefix("\\x"))) if data else None
    if not geometry or (not geometry.srid and re.search(_ADDS_AN_SRID, column.native)):
        return _Written()
    if dialect.geometry == "postgis":
        return _Written(
            f"'{wkb.written(geometry, extended=True).hex().upper()}'", dialect.same_text
        )
    if (
        dialect.geometry == "mysql"
        and geometry.dimensions == 2
        and geometry.shape <= wkb.COLLECTION
    ):
        stored = dialect.binary.format(wkb.written_for_mysql(geometry).hex())
        return _Written(stored, "CAST({column} AS BINARY) = {value}")
    return _Written()
