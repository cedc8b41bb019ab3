"""Converts the columns of a pandas frame exactly, which pandas' own export to Arrow does not.

That export rounds the integers of a column that also holds floats, gives every dictionary of a
column the same keys, and keeps only the ordinals of periods.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa

from recon_assets.canonical.documents import Instant, Members
from recon_assets.spec import limits, names
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InputError

_MASKED = pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray
_SCALARS = {bool, int, float, str, bytes, Decimal, UUID, date, time, datetime}
_YEAR_2000 = pd.Timestamp("2000-01-01").value
_CALENDAR_PERIODS = "D", "M", "Q-DEC", "Y-DEC"  # whose text says which days they cover


class NoRuleError(Exception):
    """A column holds a value that cannot be compared. The message names its class."""


ColumnValues: TypeAlias = pa.Array | pa.ChunkedArray | list[Any] | NoRuleError
"""A column as Arrow data, as Python values of mixed types, or as the error that it raised."""


class PandasColumns:
    """A frame's index levels and columns, and the guesses made in converting them."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame = frame.to_frame() if isinstance(frame, pd.Series) else frame
        self._nans: dict[str, int] = {}
        self._index_is_left_out = False
        stored = [(_name(label), series) for label, series in frame.items()]
        self.columns = [(name, self._read(name, s)) for name, s in (*self._index(stored), *stored)]

    def guesses(self) -> Iterator[Diagnostic]:
        if counts := [f"{name} ({rows:,})" for name, rows in self._nans.items() if rows]:
            yield Diagnostic(
                "nan_as_null",
                f"NaN was taken to mean NULL in {names.listed(counts)}, as pandas writes both "
                "alike. A dtype such as double[pyarrow] keeps them apart.",
            )
        if self._index_is_left_out:
            yield Diagnostic(
                "index_left_out",
                "the index has integers and no name, so it was taken for row numbers and not "
                "compared. Name it to compare it.",
            )

    def _index(self, stored: list[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
        """Yield each level of the index that is data, under the name `reset_index` would give."""
        index, by_name = self._frame.index, dict(stored)
        for number, label in enumerate(index.names):
            level = pd.Series(index.get_level_values(number))
            if label is None and (level.empty or pd.api.types.is_integer_dtype(level)):
                self._index_is_left_out |= not pd.RangeIndex(len(level)).equals(pd.Index(level))
                continue
            unnamed = f"level_{number}" if index.nlevels > 1 else "index"
            name = unnamed if label is None else _name(label)
            if name not in by_name:
                yield name, level
            elif not level.equals(by_name[name].reset_index(drop=True)):
                raise InputError(
                    f"A pandas frame has a column and an index that are both named {name!r}, and "
                    "they differ. Rename one, or drop it."
                )

    def _read(self, name: str, series: Any) -> ColumnValues:
        self._nans[name] = _count_nans(series)
        try:
            return _values(series)
        except NoRuleError as error:  # which matters only if the column is compared
            return error


def _name(label: object) -> str:
    parts = label if isinstance(label, tuple) else (label,)
    return ".".join(filter(None, map(str, parts)))


def _count_nans(series: Any) -> int:
    """Count the values that pandas shows as NaN and that are read as NULL."""
    if isinstance(series.dtype, pd.ArrowDtype) or isinstance(series.array, _MASKED):
        return 0
    missing = series[series.isna()]
    if pd.api.types.is_object_dtype(series):
        return sum(map(_is_nan, missing))
    return len(missing) if len(missing) and _is_nan(missing.iloc[0]) else 0


def _values(series: Any) -> pa.Array | pa.ChunkedArray | list[Any]:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        known, codes = _values(pd.Series(dtype.categories)), series.cat.codes.to_numpy()
        if isinstance(known, list):
            return [None if code < 0 else known[code] for code in codes]
        return known.take(pa.array(codes, mask=codes < 0)) if len(known) else pa.nulls(len(codes))
    if isinstance(dtype, pd.SparseDtype):
        return _values(series.sparse.to_dense())
    is_typed = isinstance(dtype, pd.ArrowDtype | pd.StringDtype | pd.DatetimeTZDtype)
    is_numeric = isinstance(dtype, np.dtype) and dtype.kind in "biufmM"
    is_text = pd.api.types.infer_dtype(series, skipna=True) == "string"
    if is_typed or is_numeric or is_text or isinstance(series.array, _MASKED):
        with suppress(pa.ArrowException, UnicodeError):
            return pa.array(series, from_pandas=True)
    return _objects([None if _is_missing(value) else value for value in series.array])


def _is_missing(value: object) -> bool:
    """Like `pd.isna`, except that a decimal NaN is a value and a list is a single value."""
    return value is pd.NaT or value is pd.NA or _is_nan(value)


def _is_nan(value: object) -> bool:
    return isinstance(value, float | np.floating) and bool(np.isnan(value))


def _objects(given: list[Any]) -> pa.Array | list[Any]:
    """Return Python objects in Arrow if they are of one class, and otherwise as plain values."""
    if (
        given
        and all(isinstance(value, timedelta | None) for value in given)
        and set(given) != {None}
    ):
        with suppress(ValueError, OverflowError):
            return pa.array(pd.to_timedelta(given))
    values = list(map(_plain, given))
    classes = set(map(type, values)) - {type(None)}
    zoned = {value.tzinfo is not None for value in given if isinstance(value, datetime)}
    if len(zoned) > 1:
        raise NoRuleError("times with a zone and without")
    with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
        if classes and classes <= {datetime, Instant}:
            type_ = pa.timestamp(
                "ns" if Instant in classes else "us", "UTC" if any(zoned) else None
            )
            return pa.array([v + _YEAR_2000 if type(v) is Instant else v for v in values], type_)
        if len(classes) <= 1 and classes <= _SCALARS:
            return pa.array(values)
    return values


def _plain(value: Any, depth: int = 0) -> Any:
    """Convert a value to a built-in class that holds it exactly, or raise `NoRuleError`."""
    if depth > limits.NESTING:
        raise NoRuleError("values that are nested too deeply")
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if type(value) in _SCALARS and not (type(value) is time and value.tzinfo):
        return value
    match value:
        case np.datetime64() if np.can_cast(value.dtype, "M8[ns]"):
            return _plain(pd.Timestamp(value))
        case pd.Timestamp():
            return Instant(value.value - _YEAR_2000) if value.nanosecond else value.to_pydatetime()
        case np.generic() if value.dtype.kind in "biuSU" or value.dtype.char in "efd":
            return value.item()
        case bytearray() | memoryview():
            return bytes(value)
        case pd.Period() if value.freqstr not in _CALENDAR_PERIODS:
            return f"{value} {value.freqstr}"
        case pd.Period() | pd.Interval():
            return str(value)
        case dict():
            return Members((_plain(k, depth + 1), _plain(v, depth + 1)) for k, v in value.items())
        case list() | tuple() | np.ndarray() if np.iterable(value):
            return [_plain(item, depth + 1) for item in value]
    raise NoRuleError(type(value).__name__)
