"""The rules for columns' types.

A type is kept if the target holds each of its values, and refuses what the type exists to refuse:
a negative number, an unknown label, a malformed document. Values that few engines have, such as
NaN, a NUL character or a year after 9999, are not counted.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from math import ceil, floor, inf
from typing import Any, Self

from recon_assets.canonical import capacity
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import ARITHMETIC, INSTANTS, NUMBERS, Kind, Notation, Type
from recon_assets.compare.structure import expressions
from recon_assets.compare.structure.expressions import Expression
from recon_assets.compare.structure.judging import (
    Gap,
    Guarantee,
    changed,
    lost,
    redefined,
    unproven,
)
from recon_assets.engines.protocol import Column
from recon_assets.engines.structure import ASCII, BMP, UNICODE, Charset, Declaration, Repertoire

_UTF8 = Charset("UTF-8", UNICODE, 4)
_HOURS_OF_A_DAY = 24
_DOUBLE = Capacity(float_bits=64)
_WIDEST_DECIMAL = capacity.decimals(65, 30)  # the usual port of a number with no limit
_LESS_PRECISE = {
    Kind.DATE: "no time of day",
    **dict.fromkeys((Kind.TIMESTAMP, Kind.TIME), "fewer digits of a second"),
}
_UUID_LENGTHS = {Kind.TEXT: (32, 36), Kind.BINARY: (16,)}
_CLOCKED = INSTANTS | {Kind.TIME}
_PLAIN_NOTATIONS = None, Notation.MONEY, Notation.YEAR, Notation.SET  # these only spell their kind
_NO_RULE = unproven("Recon has no rule for this pair of types")
_SHORTER = "the target holds shorter values"


@dataclass(frozen=True)
class ColumnType:
    """The values that a column takes, by its type and by the checks on it alone."""

    column: Column
    declared: Declaration
    operand: Expression  # the column, as the checks name it
    checks: Sequence[Expression] = ()
    is_referring: bool = False  # whether a foreign key limits its values
    as_stored: bool = False  # whether to disregard the sizes that the engine does not enforce

    @property
    def type(self) -> Type:
        """Its type, or that of its elements if it is an array."""
        whole = self.declared.type or self.column.type
        return whole.element if whole.element and not whole.notation else whole

    @property
    def kind(self) -> Kind:
        return self.type.kind

    @property
    def is_array(self) -> bool:
        return self.column.type.kind == Kind.LIST

    @property
    def room(self) -> Capacity:
        if self.as_stored and not self.declared.enforced:
            is_word = self.kind in (Kind.INTEGER, Kind.FLOAT)
            return self.column.capacity if is_word else Capacity()
        room = self.declared.capacity or self.column.capacity
        if self.kind in _CLOCKED and not self.declared.enforced:
            room = replace(room, fraction=0)  # its declaration asks for no more
        if self.kind == Kind.TIME and room.highest is None:
            room = replace(room, lowest=0, highest=_HOURS_OF_A_DAY)
        return room

    @property
    def needed(self) -> Capacity:
        """The part of its room that its checks leave."""
        room = self.room
        lowest, highest = self._bounds(self.operand, room.lowest, room.highest)
        _, length = self._bounds(expressions.length_of(self.operand), None, room.length)
        if labels := self.labels:
            is_set = self.type.notation == Notation.SET
            length = len(",".join(labels)) if is_set else max(map(len, labels))
        return replace(room, lowest=lowest, highest=highest, length=length)

    @property
    def labels(self) -> Sequence[str] | None:
        """The only texts that it takes, if its type or a check lists them."""
        if self.declared.labels is not None:
            return self.declared.labels
        listed = (
            found for operator, found in self._tests(self.operand) if operator in ("in", "eq")
        )
        return next((x for x in listed if all(isinstance(one, str) for one in x)), None)

    @property
    def is_unsigned(self) -> bool:
        is_number = self.kind in ARITHMETIC and not (self.type.notation or self.type.readable_as)
        return is_number and self.room.lowest == 0

    @property
    def is_guarded(self) -> bool:
        """True if something that no rule reads may limit its values."""
        return self.is_referring or not all(one.is_plain for one in self.checks)

    @property
    def charset(self) -> Charset:
        return self.declared.charset or _UTF8

    def implied_checks(self) -> Iterator[Expression]:
        """Yield the conditions that its type enforces with no check."""
        operand, room = self.operand, self.room
        if self.is_array or not self.declared.enforced:
            return
        if self.kind == Kind.BOOLEAN:
            yield expressions.one_of(operand, (0, 1))
        if (
            self.kind in ARITHMETIC
            and room.lowest is not None
            and (self.is_unsigned or room.fraction == 0)
        ):
            yield expressions.bounded(operand, "gte", room.lowest)
        if self.kind in ARITHMETIC and room.highest is not None and room.fraction == 0:
            yield expressions.bounded(operand, "lte", room.highest)
        if self.kind == Kind.TEXT and room.length:
            yield expressions.bounded(expressions.length_of(operand), "lte", room.length)
        if self.declared.labels and self.type.notation != Notation.SET:
            yield expressions.one_of(operand, self.declared.labels)
        if self.kind == Kind.JSON:
            yield expressions.is_json(operand)

    def _tests(self, operand: Expression) -> Iterator[tuple[str, list[Any]]]:
        return filter(None, (check.compared(operand) for check in self.checks))

    def _bounds(
        self, operand: Expression, lowest: int | None, highest: int | None
    ) -> tuple[int | None, int | None]:
        """Narrow the bounds of a number by the checks on it."""
        lows, highs = [lowest], [highest]
        is_whole = self.kind not in (Kind.DECIMAL, Kind.FLOAT) or self.room.fraction == 0
        for operator, found in self._tests(operand):
            if not all(isinstance(one, Decimal) for one in found):
                continue
            if operator not in ("lt", "lte"):
                lows.append(floor(min(found)) + (is_whole and operator == "gt"))
            if operator not in ("gt", "gte"):
                highs.append(ceil(max(found)) - 1 if operator == "lt" else floor(max(found)))
        return (
            max((one for one in lows if one is not None), default=None),
            min((one for one in highs if one is not None), default=None),
        )


@dataclass(frozen=True, eq=False)
class TypeGuarantee(Guarantee):
    fact: ColumnType
    is_transformed: bool  # whether a rule says that the two sides store different values
    is_one_engine: bool

    def gaps(self, other: Self) -> Iterator[Gap]:
        own, copy = self.fact, replace(other.fact, as_stored=True)
        declared = (replace(one.declared, collation=None) for one in (own, copy))
        if self.is_one_engine and next(declared) == next(declared):
            return
        if self.is_transformed:
            yield unproven("a rule changes the values on their way to the target")
            return
        found = [*_gaps_in_type(own, copy), *_gaps_in_checks(own, copy)]
        if _NO_RULE in found and own.declared.enforced:
            if by_name := list(_gaps_by_name(own, copy, is_one_engine=self.is_one_engine)):
                found = by_name
        elif self.is_one_engine:
            found += _gaps_within_one_engine(own, copy)
        if found:
            yield from found
        elif not own.declared.enforced and any(_gaps_in_type(replace(own, as_stored=True), copy)):
            yield unproven("the source does not enforce its type, and takes more than the target")
        else:
            yield redefined("the two types do not take the same values")

    @property
    def gap_if_absent(self) -> Gap:
        return unproven("the target declares no type")

    @property
    def doubt_if_added(self) -> str:
        return "the source declares no type"


def type_text(name: str, declared: Declaration, *, is_secret: bool) -> str:
    text = f"{name} {declared.sql}"
    if declared.labels is not None:  # an engine may have put them into `sql`, or not
        labels = "" if is_secret else f" ({', '.join(map(repr, declared.labels))})"
        text = f"{name} {declared.sql.partition('(')[0]}{labels}"
    if declared.charset and declared.charset.repertoire != UNICODE:
        text += f" CHARACTER SET {declared.charset.name}"
    return text


def _gaps_in_type(own: ColumnType, copy: ColumnType) -> Iterator[Gap]:
    kinds = {own.kind, copy.kind}
    if own.declared.labels is not None or copy.declared.labels is not None:
        yield from _gaps_in_labels(own, copy)
    elif own.is_array != copy.is_array:
        narrows = own.kind == Kind.JSON and copy.is_array and own.declared.enforced
        yield lost("the target holds only arrays") if narrows else _NO_RULE
    elif any(one.type.notation not in _PLAIN_NOTATIONS for one in (own, copy)):
        yield _NO_RULE
    elif kinds <= NUMBERS:
        yield from _gaps_in_numbers(own, copy)
    elif kinds <= INSTANTS or kinds == {Kind.TIME}:
        yield from _gaps_in_times(own, copy)
    elif kinds in ({Kind.TEXT}, {Kind.BINARY}):
        yield from _gaps_in_strings(own, copy)
    elif kinds in ({Kind.JSON}, {Kind.UUID}):
        if own.declared.enforced > copy.declared.enforced:
            yield unproven("the target does not enforce its type")
    elif kinds in ({Kind.JSON, Kind.TEXT}, {Kind.UUID, Kind.TEXT}, {Kind.UUID, Kind.BINARY}):
        yield from _gaps_in_format(own, copy)
    else:
        yield _NO_RULE


def _gaps_by_name(own: ColumnType, copy: ColumnType, *, is_one_engine: bool) -> Iterator[Gap]:
    """Compare two types that no rule knows, by how they are declared."""
    (name, size), (copy_name, copy_size) = (_name_and_size(x.declared.sql) for x in (own, copy))
    if name == copy_name and copy_size < size:
        yield lost("the target's is the smaller")
    elif name != copy_name and is_one_engine:
        yield lost("the target's is another type")


def _gaps_within_one_engine(own: ColumnType, copy: ColumnType) -> Iterator[Gap]:
    """Yield the changes of meaning that only a move to another engine could excuse."""
    if not own.declared.enforced:
        if own.kind == Kind.TEXT and copy.kind in ARITHMETIC:
            yield lost("the target turns a text of digits into a number")
    elif own.kind == copy.kind == Kind.JSON and own.declared.sql != copy.declared.sql:
        yield lost("only one side keeps a document as it was written")
    elif copy.type.zoned and not own.type.zoned:
        yield lost("only the target converts each value by the session's time zone")


def _name_and_size(sql: str) -> tuple[str, float]:
    """Split a type such as `interval(3)`. One that states no size is the largest."""
    size = re.search(r"\(([0-9]+)\)", sql)
    return (sql.replace(size[0], ""), int(size[1])) if size else (sql, inf)


def _gaps_in_checks(own: ColumnType, copy: ColumnType) -> Iterator[Gap]:
    """Yield a gap if the target's checks refuse values that its type would hold."""
    needed, left = own.needed, copy.needed
    if left == copy.room or copy.labels:
        return
    if (needed.length or inf) > (left.length or inf):
        is_port = own.room.length and not own.checks  # the check stands for the source's length
        yield (lost if is_port else unproven)(_SHORTER)
    is_number = {own.kind, copy.kind} <= ARITHMETIC
    if is_number and any(
        _gaps_in_room(own.kind, needed, Kind.DECIMAL, replace(left, fraction=None))
    ):
        yield unproven("a check of the target refuses some of the source's values")


def _gaps_in_numbers(own: ColumnType, copy: ColumnType) -> Iterator[Gap]:
    if own.kind == copy.kind == Kind.BOOLEAN:  # MySQL's is a `tinyint(1)`, which holds more
        return
    needed, room = own.needed, copy.room
    if own.kind == Kind.DECIMAL and copy.kind == Kind.FLOAT:
        yield lost("the target's numbers are floating, and not exact")
    elif (own.kind == Kind.FLOAT) != (copy.kind == Kind.FLOAT):
        yield unproven("only one side's numbers are floating")
    elif copy.kind == Kind.DECIMAL and own.declared.enforced > copy.declared.enforced:
        # SQLite stores a number as a 64-bit integer if it can, and otherwise as a float.
        if needed.fraction == 0:
            room = capacity.integers(64)
        else:
            is_cut = capacity.loss(Type(own.kind), needed, Type(Kind.FLOAT), _DOUBLE)
            yield (lost if is_cut else unproven)("the target stores decimals as floats")
    if needed.highest is None and own.kind == Kind.DECIMAL and room == _WIDEST_DECIMAL:
        yield unproven("the source's numbers have no limit, and the target's have 65 digits")
    else:
        yield from _gaps_in_room(own.kind, needed, copy.kind, room)
    if copy.kind == Kind.FLOAT:  # MySQL's can be unsigned, or rounded to a scale
        yield from _gaps_in_room(own.kind, needed, Kind.DECIMAL, room)
    lowest = copy.needed.lowest
    if own.is_unsigned and copy.kind != Kind.BOOLEAN and (lowest is None or lowest < 0):
        yield (unproven if copy.is_guarded else lost)("the target takes negative numbers")
    if (copy.type.notation and not own.type.notation) or copy.type.readable_as:
        yield _NO_RULE  # a year or a string of bits does not take every number as it is


def _gaps_in_times(own: ColumnType, copy: ColumnType) -> Iterator[Gap]:
    if copy.declared.enforced:
        yield from _gaps_in_room(own.kind, own.room, copy.kind, copy.room)
    if own.type.zoned and not copy.type.zoned:
        yield changed("the target has no time zone")


def _gaps_in_room(kind: Kind, needed: Capacity, copy_kind: Kind, room: Capacity) -> Iterator[Gap]:
    found = capacity.loss(Type(kind), needed, Type(copy_kind), room) or ""
    if "range" in found:
        yield lost("the target holds a smaller range")
    if "precision" in found:
        yield lost(f"the target holds {_LESS_PRECISE.get(copy_kind, 'fewer digits')}")


def _gaps_in_strings(own: ColumnType, copy: ColumnType) -> Iterator[Gap]:
    yield from _gaps_in_length(own, copy)
    if copy.declared.padded and own.declared.enforced and not own.declared.padded:
        yield lost("the target fills each value to a fixed length")
    elif copy.declared.padded and copy.kind == Kind.BINARY and own.room.length != copy.room.length:
        yield lost("the target fills each value to another length")
    if own.kind == Kind.TEXT:
        yield from _gaps_in_characters(own, copy)


def _gaps_in_length(own: ColumnType, copy: ColumnType) -> Iterator[Gap]:
    limits = own.needed.length, own.declared.most_bytes  # a character takes at least a byte
    longest = min(filter(None, limits), default=None)
    for most in filter(None, (copy.room.length, copy.declared.most_bytes)):
        if longest is None or longest > most:
            yield lost(_SHORTER)
    if own.kind == Kind.BINARY or not longest or not (most_bytes := copy.declared.most_bytes):
        return
    if own.declared.most_bytes and own.charset == copy.charset:
        return
    if longest * copy.charset.char_bytes > most_bytes:
        # The widest characters of the target's set may be ones that the source cannot hold.
        is_known = own.charset.char_bytes >= copy.charset.char_bytes and not own.declared.most_bytes
        yield (lost if is_known else unproven)("the target counts its length in bytes")


def _gaps_in_characters(own: ColumnType, copy: ColumnType) -> Iterator[Gap]:
    needed = _repertoire_of(own.labels) if own.labels else own.charset.repertoire
    held, why = copy.charset.repertoire, "the target's character set has fewer characters"
    if needed == ASCII or own.charset == copy.charset:
        return
    if held:
        if held < (needed or BMP):
            yield lost(why)
    elif needed and not own.labels:
        yield lost(why)
    else:
        yield changed("the target has another character set")


def _repertoire_of(texts: Sequence[str]) -> Repertoire:
    last = max("".join(texts), default="")
    return ASCII if last.isascii() else BMP if last <= "\uffff" else UNICODE


def _gaps_in_labels(own: ColumnType, copy: ColumnType) -> Iterator[Gap]:
    """Compare two columns of which one or both are enums or sets."""
    own_many, copy_many = (x.is_array or x.type.notation == Notation.SET for x in (own, copy))
    if {own.kind, copy.kind} != {Kind.TEXT}:
        yield _NO_RULE
    elif own.labels is None:
        yield (unproven if own.is_guarded else lost)("the target holds only its labels")
    elif copy.labels is None:
        yield (unproven if copy.is_guarded else lost)("the target takes any text")
    elif own_many and not copy_many:
        judge = lost if copy.declared.labels else unproven  # a check may list every combination
        yield judge("the target holds only one label at a time")
    elif set(own.labels) - set(copy.labels):
        yield lost("the target lacks some of the labels")
    elif own.declared.labels and set(copy.labels) - set(own.labels):
        yield lost("the target takes other labels too")
    elif own.declared.labels and copy.declared.labels and own.labels != copy.labels:
        yield lost("the target sorts the labels in another order")
    elif (own.is_array, own.type.notation) != (copy.is_array, copy.type.notation):
        yield unproven("the target takes other combinations of the labels")
    if own.labels and copy.kind == Kind.TEXT and copy.declared.labels is None:
        if (copy.room.length or own.needed.length or 0) < (own.needed.length or 0):
            yield lost(_SHORTER)
        yield from _gaps_in_characters(own, copy)


def _gaps_in_format(own: ColumnType, copy: ColumnType) -> Iterator[Gap]:
    """Compare JSON or a UUID with the text or the bytes that hold one, in either direction."""
    typed, plain = (own, copy) if own.kind in (Kind.JSON, Kind.UUID) else (copy, own)
    name, lengths = typed.kind.upper(), _UUID_LENGTHS[plain.kind]
    if plain is copy and typed.kind == Kind.JSON:
        yield from _gaps_in_length(own, copy)
        yield from _gaps_in_characters(own, copy)
    elif plain is copy and (copy.room.length or min(lengths)) < min(lengths):
        yield lost(_SHORTER)
    # Each of these is how an engine that lacks the type would declare it.
    is_port = plain.is_guarded or not plain.declared.enforced or not typed.declared.enforced
    is_port |= typed.kind == Kind.UUID and plain.room.length in lengths
    why = f"holds only {name}" if plain is own else f"takes values that are not {name}"
    yield (unproven if is_port else lost)(f"the target {why}")
