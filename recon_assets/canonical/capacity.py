"""What a declared type can hold, and what a copy into another type can lose."""

from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction

from recon_assets.canonical.types import INSTANTS, NUMBERS, WORDS, Kind, Notation, Type

_NARROWING = {
    (Kind.TEXT, Kind.UUID),
    (Kind.BINARY, Kind.UUID),
    (Kind.TEXT, Kind.JSON),
    (Kind.JSON, Kind.LIST),
}
_MANTISSA = {16: 11, 32: 24, 64: 53}


@dataclass(frozen=True)
class Capacity:
    """The limits of a declared type. None means no limit, or none that the store declares."""

    lowest: int | None = None  # of a number's whole part, or of a year
    highest: int | None = None
    fraction: int | None = None  # digits after the point, of a number or of a second
    float_bits: int | None = None
    length: int | None = None  # in characters, or in bytes for binary


def integers(bits: int, *, signed: bool = True) -> Capacity:
    lowest = -(2 ** (bits - 1)) if signed else 0
    return Capacity(lowest, lowest + 2**bits - 1, 0)


def decimals(precision: int, scale: int) -> Capacity:
    highest = 10 ** max(0, precision - scale) - 1
    return Capacity(-highest, highest, scale)


def loss(source: Type, needed: Capacity, target: Type, available: Capacity) -> str | None:
    """Return what a copy can lose if it stores the source's type in the target's, or None.

    The answer is `precision`, `range` or `precision and range`.
    """
    if target.readable_as or source.readable_as:  # the store does not enforce its declaration
        return None
    needed, available = _implied(source, needed), _implied(target, available)
    kinds = {source.kind, target.kind}
    if source.notation == Notation.INTERVAL and (
        target.notation == Notation.DURATION or target.kind == Kind.TIME
    ):
        precision, range_ = False, True  # it has no months or days
    elif kinds <= NUMBERS and target.kind == Kind.FLOAT:
        precision, range_ = _float_loses_precision(needed, available.float_bits or 64), False
    elif kinds <= NUMBERS or kinds <= INSTANTS or kinds == {Kind.TIME}:
        precision = _exceeds(needed.fraction, available.fraction)
        range_ = _exceeds(needed.highest, available.highest) or _exceeds(
            needed.lowest and -needed.lowest, available.lowest and -available.lowest
        )
    else:
        uuid_length = 16 if target.kind == Kind.BINARY else 32
        length = uuid_length if source.kind == Kind.UUID else needed.length
        too_long = source.kind not in WORDS and _exceeds(length, available.length)
        precision, range_ = False, too_long or (source.kind, target.kind) in _NARROWING
    losses = {"precision": precision, "range": range_}
    return " and ".join(name for name, lost in losses.items() if lost) or None


def holds(declared: Type, room: Capacity, kind: Kind, shown: str, *, rounded: bool) -> bool:
    """Return True if the declared type can store a value.

    `shown` is the text of a finite value of `kind`. With `rounded`, the type may drop digits after
    the point. A float may always drop them.
    """
    if declared.readable_as or declared.notation:
        return True
    room = _implied(declared, room)
    if kind == declared.kind == Kind.BINARY:
        return not _exceeds(len(shown.removeprefix("\\x")) // 2, room.length)
    if kind == declared.kind == Kind.TEXT:
        return not _exceeds(len(shown), room.length)
    if {kind, declared.kind} <= NUMBERS and shown not in ("true", "false"):
        number = Fraction(Decimal(shown))
        digits = room.fraction
        is_whole = digits is None or (number * Fraction(10) ** digits).denominator == 1
        in_range = room.highest is None or (room.lowest or 0) <= int(number) <= room.highest
        return in_range and (is_whole or rounded)
    if rounded or not (kind in INSTANTS or kind == Kind.TIME):
        return True
    clock = shown.removesuffix("Z").partition("T")[2] if kind in INSTANTS else shown
    if declared.kind == Kind.DATE:
        return not clock.strip("0:.")
    return not _exceeds(len(clock.partition(".")[2].rstrip("0")), room.fraction)


def _implied(declared: Type, stated: Capacity) -> Capacity:
    """Fill in the limits that follow from the type's kind, where the store states none."""
    if declared.kind == Kind.BOOLEAN and stated.highest is None:
        return integers(1, signed=False)
    if declared.kind not in INSTANTS:
        return replace(stated, fraction=0) if declared.kind == Kind.INTEGER else stated
    fraction = -1 if declared.kind == Kind.DATE else stated.fraction
    # Years outside 1 to 9999 are so rare that a warning about them would be noise.
    return Capacity(stated.lowest or 1, stated.highest or 9999, fraction)


def _exceeds(needed: int | None, available: int | None) -> bool:
    return available is not None and (needed is None or needed > available)


def _float_loses_precision(needed: Capacity, bits: int) -> bool:
    if needed.float_bits:
        return needed.float_bits > bits
    if needed.highest is None or needed.fraction is None:
        return True
    if not needed.fraction:
        return bool(needed.highest > 2 ** _MANTISSA[bits])
    return bool((needed.highest + 1) * 10**needed.fraction > 2 ** (_MANTISSA[bits] - 1))
