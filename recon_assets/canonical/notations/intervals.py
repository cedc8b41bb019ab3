"""Intervals of months, days and time. The three parts are never converted to one another.

A duration is the exception: its days count as 24 hours.
"""

import re
from typing import NamedTuple

import pyarrow as pa

from recon_assets.canonical.times import DAY, SECOND, clock_text
from recon_assets.canonical.types import DUCKDB_STYLE, Notation, Type


class Interval(NamedTuple):
    months: int = 0
    days: int = 0
    nanoseconds: int = 0


_YEAR, _MONTH, _WEEK, _DAY = Interval(12), Interval(1), Interval(0, 7), Interval(0, 1)
_HOUR, _MINUTE, _SECOND = (Interval(0, 0, count * SECOND) for count in (3600, 60, 1))
_UNITS = {
    "year": _YEAR,
    **dict.fromkeys(("mon", "month"), _MONTH),
    "week": _WEEK,
    "day": _DAY,
    "hour": _HOUR,
    **dict.fromkeys(("min", "minute"), _MINUTE),
    **dict.fromkeys(("sec", "second"), _SECOND),
    "millisecond": Interval(0, 0, 10**6),
    "microsecond": Interval(0, 0, 10**3),
}
_ARROW_UNITS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}

_WHOLE = r"[+-]?[0-9]{1,20}"
_AMOUNT = rf"{_WHOLE}(?:\.[0-9]{{1,9}})?"
_CLOCK = r"([+-]?)([0-9]{1,16}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]{1,9})?))?"
_TERM = rf"({_AMOUNT}) ({'|'.join(_UNITS)})s?\b"
_WORDS = re.compile(
    rf"(?:@ )?(?P<terms>(?:{_TERM},? ?){{0,9}})(?P<clock>{_CLOCK})?(?P<ago>(?<= )ago)?"
)
_ISO_UNITS = _YEAR, _MONTH, _WEEK, _DAY, _HOUR, _MINUTE, _SECOND
_ISO = re.compile(
    "([+-]?)P(?=.)"
    + "".join(f"(?:({_WHOLE}){unit})?" for unit in "YMWD")
    + "(?:T(?=.)"
    + "".join(f"(?:({_AMOUNT}){unit})?" for unit in "HMS")
    + ")?"
)
_SQL_MONTHS = r"([+-]?)([0-9]{1,10})-(1[01]|0?[0-9])"
_SQL = re.compile(rf"(?:{_SQL_MONTHS}(?: (?=.)|$))?(?:({_WHOLE}) ({_CLOCK}))?")


def respell(text: str, common: Type) -> str | None:
    interval = parse(text)
    return None if interval is None else spelled(interval, common)


def parse(text: str) -> Interval | None:
    """Parse any of PostgreSQL's four styles, or the text of DuckDB, MySQL, pandas or Python."""
    if text in ("0", "@ 0"):
        return Interval()
    if (words := _WORDS.fullmatch(text)) and (words["terms"] or words["clock"]):
        terms = [(amount, _UNITS[unit]) for amount, unit in re.findall(_TERM, words["terms"])]
        return _sum([*terms, *_clock_terms(words["clock"])], negated=bool(words["ago"]))
    if iso := _ISO.fullmatch(text):
        sign, *amounts = iso.groups("0")
        return _sum(list(zip(amounts, _ISO_UNITS, strict=True)), negated=sign == "-")
    if text and (standard := _SQL.fullmatch(text)):
        sign, years, months, days, clock = standard.groups("")[:5]
        if years and days and not {days[0], clock[0]} <= {"+", "-"}:
            return None  # ambiguous: the first sign may or may not apply to every part
        if days.startswith("-") and clock[0].isdigit():  # the days' sign applies to the time too
            clock = f"-{clock}"
        terms = [(sign + (years or "0"), _YEAR), (sign + (months or "0"), _MONTH)]
        return _sum([*terms, (days or "0", _DAY), *_clock_terms(clock)])
    return None


def _clock_terms(clock: str | None) -> list[tuple[str, Interval]]:
    if not (match := re.fullmatch(_CLOCK, clock or "")):
        return []
    sign, *amounts = match.groups("0")
    units = _HOUR, _MINUTE, _SECOND
    return [(sign + amount, unit) for amount, unit in zip(amounts, units, strict=True)]


def _sum(terms: list[tuple[str, Interval]], *, negated: bool = False) -> Interval | None:
    """Add up amounts of units. Return None for a fraction of a month, a day or a nanosecond."""
    months = days = nanoseconds = 0
    for amount, unit in terms:
        whole, _, fraction = amount.partition(".")
        count, divisor = int(whole + fraction) * (-1 if negated else 1), 10 ** len(fraction)
        if any(count * part % divisor for part in unit):
            return None
        months += count * unit.months // divisor
        days += count * unit.days // divisor
        nanoseconds += count * unit.nanoseconds // divisor
    return Interval(months, days, nanoseconds)


def spelled(interval: Interval, common: Type) -> str:
    """Format an interval as PostgreSQL prints it, or as DuckDB does if that is the type's style."""
    months, days, nanoseconds = interval
    if common.notation == Notation.DURATION:
        days, nanoseconds = 0, days * DAY + nanoseconds
    is_duckdb = common.detail == DUCKDB_STYLE
    years = abs(months) // 12 * (-1 if months < 0 else 1)
    counts = {"year": years, "month" if is_duckdb else "mon": months - 12 * years, "day": days}
    parts, plus = [], ""  # PostgreSQL marks a positive part that follows a negative one
    for unit, count in counts.items():
        if count:
            is_one = count == 1 or (is_duckdb and count == -1)
            parts.append(f"{plus if count > 0 else ''}{count} {unit}{'' if is_one else 's'}")
            plus = "+" if count < 0 and not is_duckdb else ""
    if nanoseconds or not parts:
        parts.append((plus if nanoseconds > 0 else "") + clock_text(nanoseconds))
    return " ".join(parts)


def reads(arrow: pa.DataType) -> bool:
    types = pa.types
    return bool(types.is_interval(arrow) or types.is_duration(arrow) or types.is_time(arrow))


def texts(array: pa.Array, common: Type) -> pa.Array:
    """Format an Arrow array of intervals, durations or times of day."""
    if pa.types.is_interval(array.type):
        intervals = [None if value is None else Interval(*value) for value in array.to_pylist()]
    else:
        unit = _ARROW_UNITS[array.type.unit]
        counts = array.view(pa.int32() if array.type.bit_width == 32 else pa.int64()).to_pylist()
        intervals = [None if count is None else Interval(0, 0, count * unit) for count in counts]
    found = [None if interval is None else spelled(interval, common) for interval in intervals]
    return pa.array(found, pa.large_string())
