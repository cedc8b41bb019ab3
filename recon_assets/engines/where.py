"""`--where` for engines with no SQL of their own, evaluated by Polars' SQL."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets import names
from recon_assets.canonical import times, values
from recon_assets.canonical.arrow_types import plain
from recon_assets.canonical.cells import Mask, as_mask
from recon_assets.canonical.types import Kind
from recon_assets.engines.conversion import Raw, Read
from recon_assets.engines.protocol import Column, Field
from recon_assets.errors import InputError

_TEXT_LITERAL = re.compile(r"(\b(?:DATE|TIMESTAMP)\s*)?'((?:[^']|'')*)'", flags=re.IGNORECASE)
_MOMENT = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9:.]+)?")


class SqlFilter:
    """Columns are seen with the types that the comparison gives them, and timestamps in UTC."""

    def __init__(
        self, where: str, label: str, columns: Sequence[Column], compared: Sequence[Field]
    ) -> None:
        self._where, self._label = where, label
        by_name = {column.name: Field(column, column.type) for column in columns}
        by_name |= {field.column.name: field for field in compared}
        with self._errors():
            self._names = list(dict.fromkeys(pl.sql_expr(where).meta.root_names()))
        if not self._names:
            raise InputError(f"The filter {where!r} names no column of {label}.")
        self.fields = [by_name[self._find(name, list(by_name))] for name in self._names]

    def keep(self, columns: Sequence[Raw], read: Read) -> Mask:
        """A row whose value does not fit its column cannot be judged, so it stays in."""
        typed = [_typed(raw, field, read) for raw, field in zip(columns, self.fields, strict=True)]
        with self._errors():
            frame = pl.DataFrame(
                {name: array for name, (array, _) in zip(self._names, typed, strict=True)}
            )
            try:
                kept = _evaluate(frame, self._where)
            except pl.exceptions.InvalidOperationError:
                # Unlike other engines, Polars does not take '2030-01-31' for a date.
                kept = _evaluate(frame, _TEXT_LITERAL.sub(_as_timestamp, self._where))
        keep: Mask = np.logical_or.reduce([kept, *(misfit for _, misfit in typed)])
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
            raise InputError(
                f"The filter {self._where!r} cannot be applied to {self._label}: "
                f"{str(error).splitlines()[0]}. Correct it, or give this side its own with "
                "--target-where."
            ) from None


def _evaluate(frame: pl.DataFrame, where: str) -> Mask:
    kept = frame.with_row_index("__row").sql(f"SELECT __row FROM self WHERE ({where}\n)")
    keep = np.zeros(len(frame), np.bool_)
    keep[kept["__row"].to_numpy()] = True
    return keep


def _as_timestamp(match: re.Match[str]) -> str:
    moment = None if match[1] else _MOMENT.fullmatch(match[2])
    if not moment:
        return match[0]
    return f"TIMESTAMP '{match[2]}'" if moment[1] else f"TIMESTAMP '{match[2]} 00:00:00'"


def _typed(raw: Raw, field: Field, read: Read) -> tuple[pa.Array, Mask]:
    """The values for Polars, and which of them do not fit."""
    common = field.common
    if not isinstance(raw, Sequence) and not field.rule:
        array, fitting = plain(raw), np.zeros(len(raw), np.bool_)
        if pa.types.is_timestamp(array.type):
            return array.view(pa.timestamp(array.type.unit)), fitting
        if not pa.types.is_large_string(array.type) or common.storage != pa.int64():
            return array, fitting
    cells = read(raw, field)
    misfit = cells.is_escape()
    if common.kind in (Kind.DATE, Kind.TIMESTAMP):
        step = times.tick(common)
        counts = pc.subtract(cells.values, times.UNIX_EPOCH // step)
        if common.kind == Kind.DATE:
            return counts.cast(pa.int32(), safe=False).view(pa.date32()), misfit
        return counts.view(pa.timestamp("ns" if step == 1 else "us")), misfit
    if common.kind in (Kind.DECIMAL, Kind.FLOAT):
        numbers = pl.Series(values.show(cells, common)).cast(pl.Float64, strict=False)
        return numbers.to_arrow(), as_mask(numbers.is_null().to_arrow()) & misfit
    if common.kind == Kind.BOOLEAN:
        return cells.values.cast(pa.bool_()), misfit
    if common.kind == Kind.VARIANT:
        raise InputError(
            f"The filter names {field.column.name!r}, whose values are of several types. Give it "
            "a cast."
        )
    return (cells.values if common.kind == Kind.INTEGER else values.show(cells, common)), misfit
