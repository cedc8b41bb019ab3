"""Value rules: a profile's settings for a type or a column. docs/profiles.md explains each."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta, timezone, tzinfo
from decimal import Decimal
from enum import StrEnum
from functools import cached_property
from typing import Any, ClassVar, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError


class Cast(StrEnum):
    BOOLEAN = "boolean"
    INTEGER = "integer"
    DECIMAL = "decimal"
    DATE = "date"
    TIMESTAMP = "timestamp"
    TIME = "time"
    TEXT = "text"
    BINARY = "binary"
    UUID = "uuid"
    JSON = "json"
    LIST = "list"
    INTERVAL = "interval"
    DURATION = "duration"
    INET = "inet"
    GEOMETRY = "geometry"
    WKB = "wkb"


TypeName = Literal[
    "all", "number", "integer", "decimal", "float", "boolean", "date", "timestamp", "time", "text",
    "binary", "uuid", "json", "list",
]  # fmt: skip


NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9} | {
    unit: seconds * 10**9 for unit, seconds in (("m", 60), ("h", 3600), ("d", 86_400))
}
_LARGEST_SCALE = 1000


Rounding = Literal["half_even", "half_up", "half_down", "down", "up", "floor", "ceiling"]
Transition = Literal["unmatched", "earlier", "later"]
Epoch = Literal["d", "s", "ms", "us", "ns", "spreadsheet", "spreadsheet_1904"]

TRANSFORMING = frozenset(
    f"{side}_{name}" for side in ("source", "target") for name in ("factor", "sign", "codes")
)
# READING applies to every value, NORMALISING to values that differ, and TOLERATING after that.
READING = frozenset(
    {"cast", "true_values", "false_values", "binary", "epoch", "absent_is_null", "nan_equal"}
    | {"signed_zero", "timezone", "source_timezone", "target_timezone", "fold", "gap"}
    | {"units", "bracketed_negatives", "trailing_minus", *TRANSFORMING}
)
NORMALISING = frozenset(
    {"null_values", "empty_is_null", "scale", "rounding", "time_unit", "time_rounding", "unicode"}
    | {"case_fold", "trim", "max_length", "repair_mojibake", "unordered", "ignore_paths"}
)
TOLERATING = frozenset({"abs_tol", "rel_tol", "time_tol"})
# These judge a pair of values, and so need rows that a key has paired.
PAIRWISE = TOLERATING | {"unavailable_values"}

# The default of each setting. Giving the default explicitly undoes an inherited setting.
_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("absent_is_null", "nan_equal"), True),
    **dict.fromkeys(("signed_zero", "empty_is_null", "case_fold", "repair_mojibake"), False),
    **dict.fromkeys(("true_values", "false_values", "null_values", "ignore_paths"), ()),
    **dict.fromkeys(("fold", "gap"), "unmatched"),
    **dict.fromkeys(("unicode", "trim"), "none"),
    **dict.fromkeys(("abs_tol", "rel_tol"), 0),
    **dict.fromkeys(("source_factor", "target_factor"), 1),
    "source_codes": {},
    "target_codes": {},
    **dict.fromkeys(("units", "unavailable_values"), ()),
    **dict.fromkeys(("bracketed_negatives", "trailing_minus"), False),
    "unordered": False,
    "rounding": "half_even",
    "time_rounding": "truncate",
    "time_unit": "1ns",
    "time_tol": "0s",
    "collation": "binary",
}


@dataclass(frozen=True)
class Sign:
    """The column that holds an amount's sign, and the values there that mean each sign."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    column: str
    negative: tuple[str, ...]
    positive: tuple[str, ...]

    def __post_init__(self) -> None:
        if not (self.negative and self.positive) or set(self.negative) & set(self.positive):
            raise ValueError("needs values for both negative and positive, and none in both")

    def __str__(self) -> str:
        return (
            f"by {self.column} (- for {'/'.join(self.negative)}, + for {'/'.join(self.positive)})"
        )


@dataclass(frozen=True)
class ValueRule:
    """The settings for one type or column. None means unset, and `a | b` lets `b` override."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    cast: Cast | None = None
    true_values: tuple[str, ...] | None = None
    false_values: tuple[str, ...] | None = None
    binary: Literal["hex", "base64"] | None = None
    epoch: Epoch | None = None
    timezone: str | None = None
    source_timezone: str | None = None
    target_timezone: str | None = None
    fold: Transition | None = None
    gap: Transition | None = None
    absent_is_null: bool | None = None
    nan_equal: bool | None = None
    signed_zero: bool | None = None
    collation: str | None = None

    null_values: tuple[str, ...] | None = None
    empty_is_null: bool | None = None
    scale: int | None = None
    rounding: Rounding | None = None
    time_unit: str | None = None
    time_rounding: Literal["truncate", "nearest"] | None = None
    unicode: Literal["none", "NFC", "NFKC"] | None = None
    case_fold: bool | None = None
    trim: Literal["none", "left", "right", "both"] | None = None
    max_length: int | None = None
    repair_mojibake: bool | None = None
    unordered: bool | None = None
    ignore_paths: tuple[str, ...] | None = None

    abs_tol: Decimal | None = None
    rel_tol: Decimal | None = None
    time_tol: str | None = None
    unavailable_values: tuple[str, ...] | None = None

    units: tuple[str, ...] | None = None
    bracketed_negatives: bool | None = None
    trailing_minus: bool | None = None

    source_factor: Decimal | None = None
    target_factor: Decimal | None = None
    source_sign: Sign | None = None
    target_sign: Sign | None = None
    source_codes: Mapping[str, str] | None = field(default=None, hash=False)
    target_codes: Mapping[str, str] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        for name, given in self.settings.items():
            if name.endswith("timezone"):
                zone(given)
            elif name in ("time_unit", "time_tol"):
                nanoseconds(given)
            elif name.endswith("_tol") and not (given.is_finite() and given >= 0):
                raise ValueError(f"needs {name} to be a number that is not negative")
            elif name.endswith("_factor") and not (given.is_finite() and given):
                raise ValueError(f"needs {name} to be a number that is not zero")
            elif name.endswith(("_tol", "_factor")) and not _within_the_scale(given):
                raise ValueError(
                    f"needs {name} to be within the limit of {_LARGEST_SCALE:,} digits on each "
                    "side of the point"
                )
        if self.time_unit and NANOSECONDS["d"] % (nanoseconds(self.time_unit) or 7):
            raise ValueError("needs a time_unit that divides a day, such as 1ms or 15m")
        if abs(self.scale or 0) > _LARGEST_SCALE:
            raise ValueError(f"needs a scale between -{_LARGEST_SCALE} and {_LARGEST_SCALE}")
        if self.max_length is not None and not 0 < self.max_length < 2**31:
            raise ValueError("needs a max_length of 1 or more")
        if set(self.true_values or ()) & set(self.false_values or ()):
            raise ValueError("has a spelling in both true_values and false_values")
        if not all(re.search(r"^[^0-9]*[^-+\u22120-9.,()\s]", unit) for unit in self.units or ()):
            raise ValueError("needs units such as $ or kg, which are no part of a number")

    @cached_property
    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def __bool__(self) -> bool:
        return bool(self.settings)

    def __or__(self, later: Self) -> Self:
        return replace(self, **later.settings) if later and self else self or later

    def only(self, names: Collection[str]) -> "ValueRule":
        """Return a rule with only the named settings that differ from their defaults."""
        kept = {n: v for n, v in self.settings.items() if n in names and v != _DEFAULTS.get(n)}
        if len(kept) == len(self.settings):
            return self
        return ValueRule(**kept) if kept else NO_RULE

    def in_force(self) -> "ValueRule":
        return self.only(self.settings)

    def of_side(self, side: str) -> "ValueRule":
        """Return the rule without the other side's transforms."""
        others = {name for name in TRANSFORMING if not name.startswith(side)}
        return self.only(self.settings.keys() - others)

    @property
    def factor(self) -> Decimal | None:
        """The side's factor, in a rule from `of_side`. `sign` and `codes` work the same way."""
        return self.source_factor or self.target_factor

    @property
    def sign(self) -> Sign | None:
        return self.source_sign or self.target_sign

    @property
    def codes(self) -> Mapping[str, str] | None:
        return self.source_codes or self.target_codes

    @property
    def lossy(self) -> bool:
        """Whether values that differ can come out equal."""
        rule = self.in_force()
        synonyms = [rule.true_values, rule.false_values, rule.units]
        for sign in filter(None, (rule.source_sign, rule.target_sign)):
            synonyms += sign.negative, sign.positive
        maps = filter(None, (rule.source_codes, rule.target_codes))
        many_to_one = any(len(set(codes.values())) < len(codes) for codes in maps)
        merging = rule.cast or rule.gap or many_to_one or any(len(x or ()) > 1 for x in synonyms)
        return bool(merging or rule.only(NORMALISING | PAIRWISE))


NO_RULE = ValueRule()


def _within_the_scale(number: Decimal) -> bool:
    return max(number.adjusted(), -int(number.as_tuple().exponent)) <= _LARGEST_SCALE


def nanoseconds(duration: str) -> int:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([a-z]+)", duration)
    if not match or match[2] not in NANOSECONDS:
        raise ValueError(f"needs a length of time such as 500us, 1ms, 2s or 1d, not {duration!r}")
    return int(Decimal(match[1]) * NANOSECONDS[match[2]])


def zone(name: str) -> tzinfo:
    if offset := re.fullmatch(r"([+-])([01][0-9]|2[0-3]):([0-5][0-9])", name):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return timezone(-size if offset[1] == "-" else size)
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"needs a time zone such as Asia/Riyadh or +03:00, not {name!r}") from None
