"""Rewrites numbers and dates from spreadsheet and locale formats into plain ones.

Only text that parses as a number or a date under the column's convention is rewritten. It loses the
spaces around it. A number also loses its group separators and any plus sign, and gets a decimal
point. A date is put in ISO 8601 order, with its time on the 24-hour clock. Any other text is left
exactly as it is.
"""

import re
from collections import Counter
from collections.abc import Callable, Set
from dataclasses import dataclass, field
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical.cells import matching
from recon_assets.canonical.types import INSTANTS, Kind
from recon_assets.spec.option import Option
from recon_assets.spec.options import DateOrder, DecimalMark, Options

Convention = DecimalMark | DateOrder
Readings = dict[Convention, str]
"""The plain form of a text under each convention that can parse it."""

_SPACES = " \u00a0\u202f"
_GROUPING = {DecimalMark.POINT: f",'\u2019{_SPACES}", DecimalMark.COMMA: f".'\u2019{_SPACES}"}
_NUMBERS = {
    mark: re.compile(
        rf"([+\-\u2212]?)([0-9]+|[1-9][0-9]{{0,2}}([{_GROUPING[mark]}])[0-9]{{3}}(?:\3[0-9]{{3}})*|(?=[.,]))"
        rf"(?:{point}([0-9]+))?([eE][+-]?[0-9]+)?"
    )
    for mark, point in ((DecimalMark.POINT, r"\."), (DecimalMark.COMMA, ","))
}
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {name[:size]: n for n, name in enumerate(_MONTHS, 1) for size in (3, len(name))}
_TIME = (
    r"(?:(?:,? +|T)(?P<hour>[0-9]{1,2})(?P<rest>(?::[0-9]{2}){1,2}(?:[.,][0-9]+)?)"
    r"(?: ?(?P<half>[AP])M)?(?P<zone> ?(?:Z|UTC|[+-][0-9:]+))?)?"
)
_DATES = [
    re.compile(pattern + _TIME, flags=re.IGNORECASE)
    for pattern in (
        r"(?P<a>[0-9]{1,2})(?P<mark>[./-])(?P<b>[0-9]{1,2})(?P=mark)(?P<year>[0-9]{4})",
        r"(?P<year>[0-9]{4})(?P<mark>[./-])(?P<month>[0-9]{1,2})(?P=mark)(?P<day>[0-9]{1,2})",
        r"(?P<year>[0-9]{4})(?P<month>[0-9]{2})(?P<day>[0-9]{2})",
        r"(?P<day>[0-9]{1,2})[ -](?P<month>[a-z]{3,9})[ -](?P<year>[0-9]{4})",
        r"(?P<month>[a-z]{3,9}) (?P<day>[0-9]{1,2}),? (?P<year>[0-9]{4})",
    )
]
_SHORT_YEAR = re.compile(r"[0-9]{1,2}([./-])([0-9]{1,2}|[A-Za-z]{3})\1[0-9]{2}( .*)?")


def number_readings(text: str) -> Readings:
    readings: Readings = {}
    for mark, pattern in _NUMBERS.items():
        match = pattern.fullmatch(text.strip(_SPACES))
        if match and (match[2] or match[4]):
            sign, integer, _, fraction, exponent = match.groups("")
            digits = re.sub("[^0-9]", "", integer)
            sign = "" if sign in ("", "+") else "-"
            readings[mark] = f"{sign}{digits}.{fraction}".rstrip(".") + exponent
    return readings


def date_readings(text: str) -> Readings:
    match = next(filter(None, (pattern.fullmatch(text.strip(_SPACES)) for pattern in _DATES)), None)
    if not match:
        return {}
    parts = match.groupdict()
    if "a" not in parts:
        orders = dict.fromkeys(DateOrder, (parts["month"], parts["day"]))
    else:
        orders = {DateOrder.DMY: (parts["b"], parts["a"]), DateOrder.MDY: (parts["a"], parts["b"])}
    readings: Readings = {}
    for order, (month, day) in orders.items():
        try:
            number = _MONTH_NUMBERS.get(month.lower()) or int(month)
            readings[order] = f"{date(int(parts['year']), number, int(day))}{_clock(match)}"
        except ValueError:
            continue
    return readings


def _clock(match: re.Match[str]) -> str:
    if not match["hour"]:
        return ""
    hour = int(match["hour"])
    if match["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("not a time on the twelve-hour clock")
        hour = hour % 12 + 12 * (match["half"].upper() == "P")
    return f" {hour:02}{match['rest']}{match['zone'] or ''}"


@dataclass(frozen=True)
class FormatFamily:
    """The formats of numbers or of dates, with their parser and the option that picks one."""

    readings: Callable[[str], Readings]
    plain: str  # a pattern for text that needs no rewriting
    option: Option
    conventions: tuple[Convention, ...]  # the values that the option takes


NUMBERS = FormatFamily(number_readings, r"-?[0-9]+", Options.decimal_mark, tuple(DecimalMark))
DATES = FormatFamily(
    date_readings,
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}[0-9:.+Z-]*)?",
    Options.date_order,
    tuple(DateOrder),
)
NOTATIONS = {Kind.INTEGER: NUMBERS, Kind.DECIMAL: NUMBERS} | dict.fromkeys(INSTANTS, DATES)
# Decimals whose point cannot be a group separator. Matched in bulk, as most files hold no others.
_POINT_DECIMALS = r"-?([0-9]{4,}\.[0-9]+|[0-9]+\.([0-9]{1,2}|[0-9]{4,}))", r"-?0\.[0-9]{3}"


@dataclass
class ConventionVotes:
    """The evidence that a column's values give about its convention."""

    notation: FormatFamily
    votes: Counter[Convention] = field(default_factory=Counter)  # values that parse only one way
    ambiguous: dict[str, str] = field(default_factory=dict)  # an example for each separator
    short_year: str | None = None  # the first date with a two-digit year
    has_others: bool = False  # whether any value is neither plain nor a decimal with a point

    def add(self, texts: pa.Array) -> None:
        texts = texts.filter(~matching(texts, self.notation.plain)).drop_null()
        for pattern in _POINT_DECIMALS if self.notation is NUMBERS else ():
            decimals = matching(texts, pattern)
            self.votes += Counter({DecimalMark.POINT: int(decimals.sum())})
            texts = texts.filter(~decimals)
        self.has_others |= bool(len(texts))
        for entry in pc.value_counts(texts).to_pylist():
            text = entry["values"]
            readings = self.notation.readings(text)
            if len(readings) == 1:
                self.votes[next(iter(readings))] += entry["counts"]
            elif len(set(readings.values())) > 1:
                self.ambiguous.setdefault(re.findall(r"[0-9]([^0-9])", text)[0], text)
            elif self.notation is DATES and _SHORT_YEAR.fullmatch(text):
                self.short_year = self.short_year or text

    def inferred(
        self, in_file: Set[Convention] = frozenset(), *, commas_likely: bool
    ) -> Convention | None:
        """Return the column's convention, or None if it is ambiguous.

        `in_file` has the conventions that the file's other columns show.
        """
        numbers = self.notation is NUMBERS
        usual = DecimalMark.POINT if numbers else DateOrder.DMY
        if not self.ambiguous:  # the choice affects which values parse, never what one means
            return self.votes.most_common(1)[0][0] if self.votes else usual
        if voted := set(self.votes) or in_file:
            return next(iter(voted)) if len(voted) == 1 else None
        # Assume that 1.234 has a decimal point, unless semicolons suggest a decimal-comma locale,
        # and that 03.04.2030 is day first, as is usual where dates are written with points.
        if set(self.ambiguous) == {"."} and not (numbers and commas_likely):
            return usual
        return None


def rewrite(texts: pa.Array, notation: FormatFamily, convention: Convention) -> pa.Array:
    """Rewrite each text that parses under the convention, and leave the others unchanged."""
    plain = notation.plain + (r"(\.[0-9]+)?" if convention == DecimalMark.POINT else "")
    unusual = ~matching(texts, plain) & texts.is_valid().to_numpy(zero_copy_only=False)
    if not unusual.any():
        return texts
    distinct = texts.filter(unusual).dictionary_encode()
    rewritten_texts = [
        notation.readings(text).get(convention, text) for text in distinct.dictionary.to_pylist()
    ]
    return pc.replace_with_mask(
        texts, unusual, pa.array(rewritten_texts, texts.type).take(distinct.indices)
    )
