"""The canonical form of dates, timestamps and times: ticks since 2000-01-01 UTC or midnight.

The epoch is PostgreSQL's. Its whole range of timestamps then fits in a word, and the values that it
sends need no conversion.
"""

import re
from datetime import UTC, date, datetime, timedelta
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical.cells import (
    LARGEST_WORD,
    SMALLEST_WORD,
    Cell,
    Cells,
    Escape,
    as_words,
    choose,
    from_words,
    joined,
    matching,
    one_by_one,
    text_literal,
)
from recon_assets.canonical.types import Kind, Type

INFINITY = 2**63 - 1
MINUS_INFINITY = SMALLEST_WORD

# Durations are in nanoseconds.
SECOND = 10**9
DAY = 86_400 * SECOND
UNIX_EPOCH = -10_957 * DAY
_UNITS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
_EPOCH = date(2000, 1, 1)
_DAYS_IN_400_YEARS = 146_097

_CLOCK = r"([0-9]{1,2}):([0-5][0-9])(?::([0-5][0-9])(?:[.,]([0-9]{1,9})0*)?)?"
_ZONE = r" ?(?:Z|z|UTC|([+-])([01][0-9]|2[0-3])(?::?([0-5][0-9])(?::([0-5][0-9]))?)?)"
_TIME = re.compile("(-?)" + _CLOCK.replace("{1,2}", "{1,3}"))  # MySQL allows 838 hours
_INSTANT = re.compile(
    rf"([+-]?[0-9]{{4,9}})-([0-9]{{2}})-([0-9]{{2}})(?:[Tt ]{_CLOCK}(?:{_ZONE})?)?( BC)?"
)
_INFINITIES = {b"infinity": INFINITY, b"+infinity": INFINITY, b"-infinity": MINUS_INFINITY}

# Formats that Arrow's own parser reads exactly as `_INSTANT` does.
_BULK_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_BULK_CLOCK = r"[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,6})?"
_BULK_NAIVE = rf"{_BULK_DATE}({_BULK_CLOCK})?"
_BULK_TIME = r"([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]{1,6})?"
_BULK_ZONED = rf"{_BULK_DATE}{_BULK_CLOCK}(Z|[+-][01][0-9](:[0-5][0-9])?)"


def tick(common: Type) -> int:
    """Return the number of nanoseconds that one unit of this type's words stands for."""
    return DAY if common.kind == Kind.DATE else _UNITS["ns" if common.scale == 9 else "us"]


def word_of(moment: datetime, common: Type) -> int:
    """Convert a window's bound to a word. For a date column, use its date in the window's zone."""
    if common.kind == Kind.DATE:
        return (moment.date() - _EPOCH).days
    elapsed = moment - datetime(2000, 1, 1, tzinfo=UTC)
    return elapsed // timedelta(microseconds=1) * 1000 // tick(common)


def read(array: pa.Array, common: Type) -> Cells | None:
    arrow = array.type
    if pa.types.is_large_string(arrow):
        return _from_texts(array, common)
    if common.kind == Kind.TIME:
        return _from_counts(array, _UNITS[arrow.unit], common) if pa.types.is_time(arrow) else None
    if pa.types.is_date(arrow):
        return _from_counts(array, DAY if pa.types.is_date32(arrow) else _UNITS["ms"], common)
    if pa.types.is_timestamp(arrow):
        return _from_counts(array, _UNITS[arrow.unit], common)
    return None


def finite(array: pa.Array) -> pa.Array:
    """Prepare for `read` the dates or times of an engine that has no infinities.

    `read` treats the extreme counts as infinities, so an array that holds one is converted to text.
    """
    arrow = array.type
    counts, is_date = _counts(array), pa.types.is_date(arrow)
    extremes = pa.array([sign * _infinite(arrow) for sign in (1, -1)], counts.type)
    if not pc.any(pc.is_in(counts, extremes)).as_py():
        return array
    unit, zone = (DAY, "") if is_date else (_UNITS[arrow.unit], "Z" if arrow.tz else "")

    def text(count: int) -> str:
        instant = instant_text(count * unit + UNIX_EPOCH)
        return instant.partition("T")[0] if is_date else instant + zone

    return pa.array([x if x is None else text(x) for x in counts.to_pylist()], pa.large_string())


def instant_text(since_epoch: int) -> str:
    """Format nanoseconds since 2000 as ISO 8601 in UTC.

    Years are astronomical (1 BC is year 0), and the fraction has no trailing zeros.
    """
    days, clock = divmod(since_epoch, DAY)
    cycles, day = divmod(days, _DAYS_IN_400_YEARS)  # the calendar repeats; `date` stops at 9999
    civil = _EPOCH + timedelta(days=day)
    year = civil.year + 400 * cycles
    sign = "-" if year < 0 else ""
    return f"{sign}{abs(year):04}-{civil.month:02}-{civil.day:02}T{clock_text(clock)}"


def clock_text(since_midnight: int) -> str:
    seconds, fraction = divmod(abs(since_midnight), SECOND)
    sign = "-" if since_midnight < 0 else ""
    clock = f"{sign}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction:09}".rstrip("0") if fraction else clock


def show(words: pa.Array, common: Type) -> pa.Array:
    texts = _texts(words, common)
    if common.kind == Kind.DATE:
        return pc.replace_substring(texts, "T00:00:00", "")
    if common.zoned:
        return pc.if_else(pc.ends_with(texts, "infinity"), texts, joined(texts, "Z"))
    return texts


def literals(words: pa.Array, common: Type) -> pa.Array:
    return joined("time:" if common.kind == Kind.TIME else "instant:", _texts(words, common))


def _texts(words: pa.Array, common: Type) -> pa.Array:
    step = tick(common)

    def text(word: int) -> bytes:
        if word in (INFINITY, MINUS_INFINITY):
            return b"infinity" if word > 0 else b"-infinity"
        return (clock_text if common.kind == Kind.TIME else instant_text)(word * step).encode()

    def bulk(part: pa.Array) -> Cells:
        nanoseconds = pc.subtract(pc.multiply(part, step), UNIX_EPOCH)
        texts = nanoseconds.view(pa.timestamp("ns")).cast(pa.large_string())
        texts = pc.binary_replace_slice(
            pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), "."), 10, 11, "T"
        )
        return Cells(texts.cast(pa.large_binary()))

    limit = 0 if common.kind == Kind.TIME else 200 * 365 * DAY // step
    counts = as_words(words)
    near = (-limit < counts) & (counts < limit)
    texts = choose(words, near, bulk, one_by_one(text, pa.large_binary())).values
    return texts.cast(pa.large_string())


def cell_of(moment: int, common: Type) -> Cell:
    """Convert nanoseconds to a word, or to an escape if no word holds them exactly."""
    word, rest = divmod(moment, tick(common))
    if not rest and SMALLEST_WORD < word <= LARGEST_WORD:
        return word
    if common.kind == Kind.TIME:
        return Escape(f"time:{clock_text(moment)}".encode())
    return Escape(f"instant:{instant_text(moment)}".encode())


def _counts(array: pa.Array) -> pa.Array:
    return array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())


def _infinite(arrow: pa.DataType) -> int:
    """Return the count that DuckDB writes for `infinity`. Its negative is `-infinity`."""
    return int(2 ** (arrow.bit_width - 1) - 1)


def _from_counts(array: pa.Array, unit: int, common: Type) -> Cells:
    """Convert an Arrow date, time or timestamp array, whose values count `unit` nanoseconds."""
    integers, infinite = _counts(array), _infinite(array.type)
    origin = 0 if common.kind == Kind.TIME else UNIX_EPOCH
    step = tick(common)
    factor, divisor = max(unit // step, 1), max(step // unit, 1)

    def bulk(part: pa.Array) -> Cells:
        counts = as_words(part)
        return from_words(
            (counts // divisor if divisor > 1 else counts * factor) + origin // step, part
        )

    def exact(count: int) -> Cell:
        if abs(count) == infinite and unit > 1:  # in nanoseconds, those are real dates
            return INFINITY if count > 0 else MINUS_INFINITY
        return cell_of(count * unit + origin, common)

    counts = as_words(integers)
    limit = min(2**62 // factor, infinite)
    ordinary = (-limit < counts) & (counts < limit)
    if divisor > 1:
        ordinary &= counts % divisor == 0
    return choose(integers, ordinary, bulk, one_by_one(exact, pa.int64()))


def _from_texts(array: pa.Array, common: Type) -> Cells:
    slow = one_by_one(partial(_parse, common=common), pa.int64())

    def clocks(part: pa.Array) -> Cells:
        moments = joined("1970-01-01T", part).cast(pa.timestamp("us"))
        return _from_counts(moments, _UNITS["us"], common)

    if common.kind == Kind.TIME:
        return choose(array, matching(array, _BULK_TIME), clocks, slow)

    def bulk(part: pa.Array, zone: str | None) -> Cells:
        try:
            return _from_counts(part.cast(pa.timestamp("us", zone)), _UNITS["us"], common)
        except pa.ArrowInvalid:  # such as 30 February
            return slow(part)

    def zoned_or_slow(part: pa.Array) -> Cells:
        return choose(part, matching(part, _BULK_ZONED), partial(bulk, zone="UTC"), slow)

    naive = matching(array, _BULK_NAIVE)
    return choose(array, naive, partial(bulk, zone=None), zoned_or_slow)


def _parse(text: bytes, common: Type) -> Cell:
    spelled = text.decode("latin-1")
    if common.kind == Kind.TIME:
        moment = parse_clock(spelled)
    elif text.lower() in _INFINITIES:
        return _INFINITIES[text.lower()]
    else:
        moment = parse_instant(spelled)
        if moment is None and re.fullmatch(_BULK_NAIVE, spelled):
            # An invalid date, such as MySQL's 0000-00-00, gets one literal at every precision.
            text = re.sub(rb"\.0*$|(\.[0-9]*[1-9])0*$", rb"\1", text).removesuffix(b" 00:00:00")
    return text_literal(text) if moment is None else cell_of(moment, common)


def parse_clock(text: str) -> int | None:
    match = _TIME.fullmatch(text)
    if not match:
        return None
    sign, *clock = match.groups("")
    return -_clock(*clock) if sign else _clock(*clock)


def _clock(hours: str, minutes: str, seconds: str, fraction: str) -> int:
    whole = int(hours or 0) * 3600 + int(minutes or 0) * 60 + int(seconds or 0)
    return whole * SECOND + int(fraction.ljust(9, "0"))


def escaped_moment(literal: bytes) -> int | None:
    """Return the time in an escape's literal as nanoseconds, or None if it holds no time."""
    kind, _, text = literal.decode("latin-1").partition(":")
    return (
        parse_instant(text) if kind == "instant" else parse_clock(text) if kind == "time" else None
    )


def parse_instant(text: str) -> int | None:
    match = _INSTANT.fullmatch(text)
    if not match:
        return None
    year, month, day, *time, sign, zone_hours, zone_minutes, zone_seconds, bc = match.groups("")
    cycles, years = divmod((1 - int(year) if bc else int(year)) - 2000, 400)
    try:
        days = (date(2000 + years, int(month), int(day)) - _EPOCH).days
    except ValueError:
        return None
    clock, offset = _clock(*time), _clock(zone_hours, zone_minutes, zone_seconds, "")
    if clock > DAY:
        return None
    return (days + cycles * _DAYS_IN_400_YEARS) * DAY + clock + (offset if sign == "-" else -offset)


def moments(cells: Cells, common: Type) -> list[int | None]:
    """Return each cell in nanoseconds, or None for NULL, infinities and anything but a time."""
    step = tick(common)

    def moment(word: int | None, literal: bytes | None) -> int | None:
        if word is None:
            return escaped_moment(literal) if literal else None
        return None if word in (INFINITY, MINUS_INFINITY) else word * step

    return list(map(moment, cells.values.to_pylist(), cells.all_escapes().to_pylist()))
