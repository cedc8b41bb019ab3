"""What a declared type can hold, and what a copy into another type can lose."""

from dataclasses import dataclass, replace

from recon_assets.canonical.types import INSTANTS, NUMBERS, WORDS, Kind, Type

_NARROWING = {
    (Kind.TEXT, Kind.UUID),
    (Kind.BINARY, Kind.UUID),
    (Kind.TEXT, Kind.JSON),
    (Kind.JSON, Kind.LIST),
}
_MANTISSA = {16: 11, 32: 24, 64: 53}


@dataclass(frozen=True)
class Capacity:
    """None is no limit, or none that the store declares."""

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


def loss(source: Type, held: Capacity, target: Type, room: Capacity) -> str | None:
    """`precision`, `range` or both, where the target's type cannot hold every source value."""
    if target.readable_as or source.readable_as:  # the store does not enforce its declaration
        return None
    held, room = _implied(source, held), _implied(target, room)
    kinds = {source.kind, target.kind}
    if kinds <= NUMBERS and target.kind == Kind.FLOAT:
        precision, range_ = _lost_in_a_float(held, room.float_bits or 64), False
    elif kinds <= NUMBERS or kinds <= INSTANTS or kinds == {Kind.TIME}:
        precision = _exceeds(held.fraction, room.fraction)
        range_ = _exceeds(held.highest, room.highest) or _exceeds(
            held.lowest and -held.lowest, room.lowest and -room.lowest
        )
    else:
        spelled = 16 if target.kind == Kind.BINARY else 32
        length = spelled if source.kind == Kind.UUID else held.length
        too_long = source.kind not in WORDS and _exceeds(length, room.length)
        precision, range_ = False, too_long or (source.kind, target.kind) in _NARROWING
    return " and ".join(["precision"] * precision + ["range"] * range_) or None


def _implied(declared: Type, stated: Capacity) -> Capacity:
    if declared.kind == Kind.BOOLEAN and stated.highest is None:
        return integers(1, signed=False)
    if declared.kind not in INSTANTS:
        return replace(stated, fraction=0) if declared.kind == Kind.INTEGER else stated
    fraction = -1 if declared.kind == Kind.DATE else stated.fraction
    # Years past these are rare enough that a warning about them would only be noise.
    return Capacity(stated.lowest or 1, stated.highest or 9999, fraction)


def _exceeds(held: int | None, room: int | None) -> bool:
    return room is not None and (held is None or held > room)


def _lost_in_a_float(held: Capacity, bits: int) -> bool:
    if held.float_bits:
        return held.float_bits > bits
    if held.highest is None or held.fraction is None:
        return True
    if not held.fraction:
        return bool(held.highest > 2 ** _MANTISSA[bits])
    return bool((held.highest + 1) * 10**held.fraction > 2 ** (_MANTISSA[bits] - 1))
