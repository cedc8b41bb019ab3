"""Evaluates `--where` with Polars' SQL, for engines that have no SQL of their own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import times, values
from recon_assets.canonical.arrow_types import plain
from recon_assets.canonical.cells import Cells, Mask, as_mask
from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.protocol import Column, Field
from recon_assets.engines.scanning.conversion import Raw, Read
from recon_assets.engines.scanning.where_literals import (
    MOST_DIGITS,
    Operand,
    rewritten,
    with_timestamps,
)
from recon_assets.spec import names
from recon_assets.spec.value_rule import NANOSECONDS, TRANSFORMING
from recon_assets.support.errors import InputError

_TOO_LONG = MOST_DIGITS + 1


class SqlFilter:
    """A row filter that sees each column in the type it is compared as, and timestamps in UTC."""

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

    def keep(self, columns: Sequence[Raw], read: Read) -> Mask:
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
                "Correct it, or give this side its own with --target-where.",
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


def _typed(raw: Raw, field: Field, read: Read) -> tuple[pa.Array, Mask]:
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
