"""Rewrites a filter so that Polars compares columns with its literals exactly.

Left alone, Polars reads 1e18 as a float, drops a timestamp's offset and its last digits, takes a
date past 2262 for NULL against nanoseconds, and compares text with 9.5 as text.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import ClassVar

import sqlglot
from sqlglot import exp
from sqlglot.dialects.postgres import Postgres

from recon_assets.canonical import times
from recon_assets.canonical.types import INSTANTS, Kind, Type
from recon_assets.engines.protocol import Field
from recon_assets.support.errors import InputError

MOST_DIGITS = 38  # the precision of the widest decimal in Polars
_MOMENT = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9:.]+)?")
_EQUALITIES = exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In
_COMPARISONS = (*_EQUALITIES, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)


class _PolarsSql(Postgres):
    class Tokenizer(Postgres.Tokenizer):
        IDENTIFIERS: ClassVar = ['"', "`"]


@dataclass(frozen=True)
class Operand:
    """A column as the filter needs it: the field to read, and whether as nanoseconds."""

    field: Field
    as_nanoseconds: bool = False


def rewritten(where: str, field_of: Callable[[str], Field]) -> tuple[str, dict[str, Operand]]:
    """Return the rewritten filter, and the operand for each placeholder name put into it."""
    try:
        tree = exp.paren(sqlglot.parse_one(where, dialect=_PolarsSql))
    except sqlglot.errors.SqlglotError:
        raise InputError(f"The filter {where!r} is not a SQL condition.") from None
    original = tree.copy()
    operands: dict[str, Operand] = {}
    for number in tree.find_all(exp.Literal):
        if number.is_number and "e" in number.name.lower() and _fits(Decimal(number.name)):
            plain = f"{Decimal(number.name):f}"
            number.set("this", plain if "." in plain else f"{plain}.0")
    for comparison in list(tree.find_all(*_COMPARISONS)):
        parts = [part.unnest() for part in comparison.iter_expressions()]
        columns = [part for part in parts if isinstance(part, exp.Column)]
        literals = [part for part in parts if not isinstance(part, exp.Column | exp.Null)]
        if len(columns) == 1 and literals:
            field = field_of(columns[0].name)
            if operand := _as_instants(field, literals) or _as_numbers(field, literals, comparison):
                operands[name := f"recon operand {len(operands)}"] = operand
                columns[0].replace(exp.column(name, quoted=True))
        named = (column.name for column in comparison.find_all(exp.Column))
        if any(n not in operands and field_of(n).common.kind in INSTANTS for n in named):
            _move_to_utc(comparison.find_all(exp.Literal))
    return (where if tree == original else tree.sql(Postgres)), operands


def with_timestamps(where: str) -> str:
    """Rewrite each text literal that spells a date or a time with no zone as a timestamp."""
    tree = exp.paren(sqlglot.parse_one(where, dialect=_PolarsSql))
    for literal in list(tree.find_all(exp.Literal)):
        moment = _MOMENT.fullmatch(literal.name) if literal.is_string else None
        if moment and not isinstance(literal.parent, exp.Cast):
            text = literal.name if moment[1] else f"{literal.name} 00:00:00"
            literal.replace(exp.cast(exp.Literal.string(text), "timestamp"))
    return tree.sql(Postgres)


def _fits(number: Decimal) -> bool:
    _, digits, exponent = number.as_tuple()
    return max(len(digits) + max(0, int(exponent)), -int(exponent)) < MOST_DIGITS


def _as_instants(field: Field, literals: list[exp.Expr]) -> Operand | None:
    """Rewrite time literals as counts of nanoseconds, and return the column's operand.

    Return None if this is no comparison of times. A text column is read as times only against typed
    literals, such as DATE '...'.
    """
    typed = all(isinstance(literal, exp.Cast) for literal in literals)
    if field.common.kind not in INSTANTS:
        if not (typed and Kind.TIMESTAMP in field.column.type.readable_as):
            return None
        field = replace(field, common=Type(Kind.TIMESTAMP, 6))
    instants = list(map(_instant, literals))
    if None in instants:
        return None
    for literal, instant in zip(literals, instants, strict=True):
        literal.replace(exp.Literal.number(f"{(instant or 0) - times.UNIX_EPOCH}.0"))
    return Operand(field, as_nanoseconds=True)


def _instant(literal: exp.Expr) -> int | None:
    is_time = isinstance(literal, exp.Cast) and literal.to.is_type(*exp.DataType.TEMPORAL_TYPES)
    text = literal.this if is_time else literal
    instant = times.parse_instant(text.name) if text.is_string else None
    if instant is not None and isinstance(literal, exp.Cast) and literal.to.is_type("date"):
        return instant - instant % times.DAY
    return instant


def _as_numbers(field: Field, literals: list[exp.Expr], comparison: exp.Expr) -> Operand | None:
    """Return an operand that reads untyped text as numbers, if it is compared with numbers."""
    if field.common.kind != Kind.TEXT or not all(literal.is_number for literal in literals):
        return None
    if Kind.DECIMAL in field.column.type.readable_as:
        return Operand(Field(field.column, Type(Kind.DECIMAL, 6)))
    if isinstance(comparison, _EQUALITIES):
        return None
    raise InputError(
        f"The filter compares {field.column.name!r}, which is text, with a number. Cast the "
        "column in the filter, or put the number in quotes."
    )


def _move_to_utc(literals: Iterator[exp.Literal]) -> None:
    for literal in literals:
        instant = times.parse_instant(literal.name) if literal.is_string else None
        has_no_zone = times.parse_instant(f"{literal.name}Z") is not None
        if instant is not None and ":" in literal.name and not has_no_zone:
            literal.set("this", times.instant_text(instant))
