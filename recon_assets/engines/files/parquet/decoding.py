"""Decodes the values that Arrow hands over as they are stored, at any depth of a column."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import times
from recon_assets.canonical.arrow_types import is_list
from recon_assets.canonical.cells import Words, as_mask
from recon_assets.engines.files.parquet.footer import MAP_ENTRIES
from recon_assets.engines.files.parquet.spark_calendar import LegacyCalendar

Decoder = Callable[[pa.Array], pa.Array]

_INT96 = np.dtype([("nanoseconds", "<i8"), ("day", "<i4")])
# The format says that all three are unsigned. Writers that allow negative intervals store months
# and days with a sign, and no real interval is millions of years long.
_INTERVAL = np.dtype([("months", "<i4"), ("days", "<i4"), ("milliseconds", "<u4")])
_MONTH_DAY_NANO = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
_JULIAN_1970 = 2_440_588
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class UnrepresentableError(ValueError):
    """A nested value that no Arrow type holds exactly. The message says what the value is."""


def leaves_of(arrow: pa.DataType) -> list[pa.DataType]:
    """Return the types of the Parquet columns that store a value of this type, in their order."""
    storage = getattr(arrow, "storage_type", arrow)
    fields = map(storage.field, range(storage.num_fields))
    return [leaf for field in fields for leaf in leaves_of(field.type)] or [arrow]


def decoded(array: pa.Array, leaves: Sequence[Decoder | None]) -> pa.Array:
    """Apply each leaf's decoder, and restore the maps that were read as lists."""
    if not leaves[0] or getattr(array.type, "storage_type", array.type).num_fields:
        return _nested(array, iter(leaves))
    return leaves[0](array)


def _nested(array: pa.Array, leaves: Iterator[Decoder | None]) -> pa.Array:
    arrow = array.type
    if isinstance(arrow, pa.BaseExtensionType) and arrow.storage_type.num_fields:
        return _nested(array.storage, leaves)
    if pa.types.is_struct(arrow):
        fields = [_nested(field, leaves) for field in array.flatten()]
        return pa.StructArray.from_arrays(fields, arrow.names, mask=array.is_null())
    if pa.types.is_map(arrow):
        return _lists(array.view(pa.list_(arrow.field(0))), leaves, is_map=True)
    if is_list(arrow):
        return _lists(array, leaves, is_map=arrow.value_field.name == MAP_ENTRIES)
    if not (decode := next(leaves)):
        return array
    if pa.types.is_large_string((array := decode(array)).type):
        raise UnrepresentableError("nested times that are both centuries away and in nanoseconds")
    return array


def _lists(array: pa.Array, leaves: Iterator[Decoder | None], *, is_map: bool) -> pa.Array:
    items = _nested(array.flatten(), leaves)
    lengths = pc.list_value_length(array).fill_null(0).to_numpy()
    offsets = pa.array(np.concatenate([[0], lengths.cumsum()]), pa.int32())
    if not is_map:
        return pa.ListArray.from_arrays(offsets, items, mask=array.is_null())
    keys, values = items.flatten()
    if keys.null_count:
        raise UnrepresentableError("a map with a NULL key")
    return pa.MapArray.from_arrays(offsets, keys, values, mask=array.is_null())


def intervals(array: pa.Array) -> pa.Array:
    stored = _records(array, _INTERVAL)
    wide = stored.astype(_MONTH_DAY_NANO)
    wide["nanoseconds"] *= 10**6
    buffers = [array.is_valid().buffers()[1], pa.py_buffer(wide.tobytes())]
    return pa.Array.from_buffers(pa.month_day_nano_interval(), len(array), buffers)


def legacy_dates(array: pa.Array, calendar: LegacyCalendar) -> pa.Array:
    days = _counts(array.cast(pa.date32()).view(pa.int32()))
    shifted = pa.array(days + calendar.day_shifts(days), pa.int32(), mask=as_mask(array.is_null()))
    return shifted.view(pa.date32())


def legacy_timestamps(array: pa.Array, calendar: LegacyCalendar) -> pa.Array:
    counts, per_second = _counts(array.view(pa.int64())), _PER_SECOND[array.type.unit]
    shifts = calendar.second_shifts(counts // per_second) * per_second
    return pc.add_checked(array.view(pa.int64()), shifts).view(array.type)


def int96(array: pa.Array, zone: str | None, calendar: LegacyCalendar | None) -> pa.Array:
    """Decode a Julian day and the nanoseconds in it, as timestamps if one unit holds them all.

    Otherwise they are returned as text, which keeps every digit.
    """
    stored, nulls = _records(array, _INT96), as_mask(array.is_null())
    seconds, fractions = np.divmod(np.where(nulls, 0, stored["nanoseconds"]), times.SECOND)
    seconds += np.where(nulls, 0, stored["day"].astype(np.int64) - _JULIAN_1970) * 86_400
    # Spark counts microseconds from Julian day 0 in 64 bits, which overflow in the year 287,564.
    overflowed = (seconds < -(2**63) // 10**6) & (stored["nanoseconds"] <= 0)
    whole, part = divmod(2**64 * 1000, times.SECOND)
    carries, fractions = np.divmod(fractions + overflowed * part, times.SECOND)
    seconds += overflowed * whole + carries
    if calendar:
        seconds += calendar.second_shifts(seconds)
    for unit in ("us", "ns"):
        per_second = _PER_SECOND[unit]
        ticks, finer = np.divmod(fractions, times.SECOND // per_second)
        if not finer.any() and (np.abs(seconds) < 2**63 // per_second - 1).all():
            return pa.array(seconds * per_second + ticks, pa.timestamp(unit, zone), mask=nulls)
    texts = [
        times.instant_text(second * times.SECOND + fraction + times.UNIX_EPOCH)
        + ("Z" if zone else "")
        for second, fraction in zip(seconds.tolist(), fractions.tolist(), strict=True)
    ]
    return pa.array(texts, pa.large_string(), mask=nulls)


def _counts(integers: pa.Array) -> Words:
    counts: Words = integers.fill_null(0).to_numpy().astype(np.int64)
    return counts


def _records(array: pa.Array, record: np.dtype[np.void]) -> npt.NDArray[np.void]:
    stored = array.buffers()[1] or b""
    return np.frombuffer(stored, record, len(array), record.itemsize * array.offset)
