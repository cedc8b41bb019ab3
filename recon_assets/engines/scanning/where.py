"""Evaluates a row filter with Polars' SQL, for engines that have no SQL of their own.

The filter is first rewritten so that columns and literals compare exactly. Otherwise Polars reads
1e18 as a float, drops a timestamp's offset and last digits, treats a date after 2262 as NULL
against nanoseconds, and compares text with 9.5 as text.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import ClassVar

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from sqlglot import exp
from sqlglot.dialects.postgres import Postgres

from recon_assets.canonical import times, values
from recon_assets.canonical.arrow_types import plain
from recon_assets.canonical.cells import Cells, Mask, as_mask
from recon_assets.canonical.types import INSTANTS, Kind, Type
from recon_assets.engines.protocol import Column, Field
from recon_assets.engines.scanning.conversion import Raw, ReadCells
from recon_assets.spec import names
from recon_assets.spec.options import Options
from recon_assets.spec.value_rule import NANOSECONDS, TRANSFORMING
from recon_assets.support.errors import InputError

MOST_DIGITS = 38  # the precision of the widest decimal in Polars
_MOMENT = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9:.]+)?")
_EQUALITIES = exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In
_COMPARISONS = (*_EQUALITIES, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)

_TOO_LONG = MOST_DIGITS + 1


class _PolarsSql(Postgres):
    class Tokenizer(Postgres.Tokenizer):
        IDENTIFIERS: ClassVar = ['"', "`"]


@dataclass(frozen=True)
class Operand:
    """A column that the filter reads, and whether its values are given as nanoseconds."""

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

    Return None unless the comparison is between times. A text column is read as times only if the
    literals are typed, such as DATE '...'.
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


class SqlFilter:
    """A row filter. It sees each column in its common type, and timestamps in UTC."""

    def __init__(
        self, where: str, label: str, columns: Sequence[Column], compared: Sequence[Field]
    ) -> None:
        self._where, self._label = where, label
        known = {column.name: Field(column, column.type) for column in columns}
        known |= {field.column.name: _as_stored(field) for field in reversed(compared)}

        def field_of(name: str) -> Field:
            return known[self._find(name, list(known))]

        with self._errors():
            pl.sql_expr(where)  # called for its error message
            self._sql, added = rewritten(where, field_of)
            named = pl.sql_expr(self._sql).meta.root_names()
        if not named:
            raise InputError(f"The filter {where!r} names no column of {label}.")
        self._operands = {name: added.get(name) or Operand(field_of(name)) for name in named}
        self.fields = [operand.field for operand in self._operands.values()]

    def keep(self, columns: Sequence[Raw], read: ReadCells) -> Mask:
        """Return the mask of rows to keep. A row whose value does not fit its type is kept."""
        frame, misfits = {}, []
        with self._errors():
            for raw, (name, operand) in zip(columns, self._operands.items(), strict=True):
                array, misfit = _typed(raw, operand.field, read)
                frame[name] = _nanoseconds(array) if operand.as_nanoseconds else array
                misfits.append(misfit)
            try:
                kept = _evaluate(pl.DataFrame(frame), self._sql)
            except pl.exceptions.InvalidOperationError:
                # Unlike other engines, Polars does not take '2030-01-31' for a date.
                kept = _evaluate(pl.DataFrame(frame), with_timestamps(self._sql))
        keep: Mask = np.logical_or.reduce([kept, *misfits])
        return keep

    def _find(self, name: str, present: list[str]) -> str:
        found = names.matches(name, present)
        if len(found) != 1:
            raise InputError(
                f"The filter names {name!r}, which is not a column of {self._label}. "
                + names.suggestion(name, present)
            )
        return found[0]

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except pl.exceptions.PolarsError as error:
            reason = str(error).splitlines()[0]
            raise InputError(
                f"The filter {self._where!r} cannot be applied to {self._label}: {reason}. "
                f"Correct it, or give the target its own filter with {Options.target_where}.",
                quoting=[reason],  # which lists the values that a cast fails on
            ) from None


def _as_stored(field: Field) -> Field:
    """Undo a field's transforms, since a database's own filter sees the stored values too."""
    if field.rule.codes:
        declared = field.column.type.observed or field.column.type
        return Field(field.column, Type(Kind.TEXT) if declared.kind == Kind.VARIANT else declared)
    return replace(field, rule=field.rule.only(field.rule.settings.keys() - TRANSFORMING))


def _evaluate(frame: pl.DataFrame, where: str) -> Mask:
    kept = frame.with_row_index("__row").sql(f"SELECT __row FROM self WHERE ({where}\n)")
    keep = np.zeros(len(frame), np.bool_)
    keep[kept["__row"].to_numpy()] = True
    return keep


def _typed(raw: Raw, field: Field, read: ReadCells) -> tuple[pa.Array, Mask]:
    """Return a column's values for Polars, and a mask of those that do not fit its type."""
    common = field.common
    if not isinstance(raw, Sequence) and not field.rule:
        array, fitting = plain(raw), np.zeros(len(raw), np.bool_)
        if pa.types.is_timestamp(array.type):
            return array.view(pa.timestamp(array.type.unit)), fitting
        if pa.types.is_integer(array.type) and array.type.bit_width < 64:
            return array.cast(pa.int64()), fitting  # or arithmetic on it would wrap around
        is_text = pa.types.is_large_string(array.type) and common.storage == pa.int64()
        if not is_text and not pa.types.is_decimal256(array.type):
            return array, fitting
    cells = read(raw, field)
    misfit = cells.is_escape()
    if common.kind in (Kind.DATE, Kind.TIMESTAMP):
        step = times.tick(common)
        counts = pc.subtract(cells.values, times.UNIX_EPOCH // step)
        if common.kind == Kind.DATE:
            return counts.cast(pa.int32(), safe=False).view(pa.date32()), misfit
        return counts.view(pa.timestamp("ns" if step == 1 else "us")), misfit
    if common.kind == Kind.FLOAT:
        floats = pl.Series(values.show(Cells(cells.values), common)).cast(pl.Float64)
        return floats.to_arrow(), misfit
    if common.kind == Kind.DECIMAL or (common.kind == Kind.INTEGER and misfit.any()):
        return _decimals(values.show(cells, common))
    if common.kind == Kind.BOOLEAN:
        return cells.values.cast(pa.bool_()), misfit
    if common.kind == Kind.VARIANT:
        raise InputError(
            f"The filter names {field.column.name!r}, whose values are of several types. Give it "
            "a cast."
        )
    return (cells.values if common.kind == Kind.INTEGER else values.show(cells, common)), misfit


def _decimals(texts: pa.Array) -> tuple[pa.Array, Mask]:
    """Parse numbers exactly, with a mask of those that do not fit the column's Polars decimal."""
    parts = pl.Series(texts).str.extract_groups(r"^-?([0-9]+)\.?([0-9]*)$").struct.unnest()
    whole, fraction = (part.str.len_bytes().fill_null(_TOO_LONG).to_numpy() for part in parts)
    scale = int(fraction[whole + fraction <= MOST_DIGITS].max(initial=0))
    fits = (fraction <= scale) & (whole + scale <= MOST_DIGITS)
    numbers = pc.if_else(fits, texts, None).cast(pa.decimal128(MOST_DIGITS, scale))
    return numbers, ~fits & as_mask(texts.is_valid())


def _nanoseconds(moments: pa.Array) -> pl.Series:
    """Convert dates or timestamps to nanoseconds since 1970, in a type wide enough for any year."""
    series = pl.Series(moments)
    unit = series.dtype.time_unit if isinstance(series.dtype, pl.Datetime) else "d"
    counts = series.to_physical().cast(pl.Int128) * pl.Series([NANOSECONDS[unit]], dtype=pl.Int128)
    return counts.cast(pl.Decimal(MOST_DIGITS, 0))
