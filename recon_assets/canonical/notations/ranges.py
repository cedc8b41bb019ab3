"""Range types. Bounds compare by value, and each is inclusive, exclusive or absent."""

import re
from decimal import Decimal

from recon_assets.canonical import numbers, times
from recon_assets.canonical.types import Kind, Type

_BOUND = r'("[^"]+"|[^",()\[\]]*)'
_RANGE = re.compile(rf"([\[(]){_BOUND},{_BOUND}([\])])")
_ONE_OF_MANY = re.compile(r"[\[(][^()\[\]]*[\])]")
_INFINITIES = {"infinity": Decimal("Infinity"), "-infinity": Decimal("-Infinity")}
_STEPS = {Kind.INTEGER: 1, Kind.DATE: times.DAY}  # of the kinds whose values are discrete
_MOST_DIGITS = 19

_Bound = int | Decimal  # a time is in nanoseconds


def respell(text: str, common: Type) -> str | None:
    if text.lower() == "empty":
        return "empty"
    if not (match := _RANGE.fullmatch(text)):
        return None
    kind, (opening, *bounds, closing) = Kind(common.detail), match.groups()
    try:
        lower, upper = (_bound(bound, kind) if bound else None for bound in bounds)
    except ValueError:
        return None
    if _is_empty(lower, upper, opening + closing):
        return "empty"
    if step := _STEPS.get(kind):
        if isinstance(lower, int) and opening == "(":
            lower, opening = lower + step, "["
        if isinstance(upper, int) and closing == "]":
            upper, closing = upper + step, ")"
    if _is_empty(lower, upper, opening + closing):
        return "empty"
    start = "(" if lower is None else opening + _text(lower, kind)
    end = ")" if upper is None else _text(upper, kind) + closing
    return f"{start},{end}"


def respell_many(text: str, common: Type) -> str | None:
    """Respell each range of a multirange, keeping their order."""
    if not re.fullmatch(r"\{(?:#(?:, ?#)*)?\}", _ONE_OF_MANY.sub("#", text.replace("#", "?"))):
        return None
    each = [respell(one, common) for one in _ONE_OF_MANY.findall(text)]
    kept = (one for one in each if one and one != "empty")
    return None if None in each else "{" + ",".join(kept) + "}"


def _is_empty(lower: _Bound | None, upper: _Bound | None, brackets: str) -> bool:
    return lower is not None and lower == upper and brackets != "[]"


def _bound(spelled: str, kind: Kind) -> _Bound:
    text = spelled.strip('" ')
    if kind in (Kind.DATE, Kind.TIMESTAMP):
        moment = _INFINITIES.get(text.lower()) or times.parse_instant(text)
        if moment is None or (isinstance(moment, int) and moment % _STEPS.get(kind, 1)):
            raise ValueError(text)
        return moment
    number = numbers.literal(text)
    if number is None or (kind == Kind.INTEGER and len(number) > _MOST_DIGITS + 1):
        raise ValueError(text)
    return int(number) if kind == Kind.INTEGER else Decimal(number)


def _text(bound: _Bound, kind: Kind) -> str:
    if isinstance(bound, Decimal):
        return f"{bound:f}" if kind == Kind.DECIMAL else str(bound).lower()
    if kind == Kind.INTEGER:
        return str(bound)
    instant = times.instant_text(bound)
    return instant.partition("T")[0] if kind == Kind.DATE else f"{instant}Z"
