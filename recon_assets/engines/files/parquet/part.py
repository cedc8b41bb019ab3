"""Opens one Parquet file, and decodes the values that Arrow returns in their stored form."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recon_assets.canonical import times
from recon_assets.canonical.arrow_types import is_list
from recon_assets.canonical.cells import Words, as_mask
from recon_assets.engines.files.parquet import footer
from recon_assets.engines.files.parquet.footer import MAP_ENTRIES
from recon_assets.engines.files.parquet.spark_calendar import LegacyCalendar
from recon_assets.engines.scanning.conversion import with_geoparquet_columns
from recon_assets.support.errors import InconclusiveError

Decoder = Callable[[pa.Array], pa.Array]

_INT96 = np.dtype([("nanoseconds", "<i8"), ("day", "<i4")])
# The format says that all three are unsigned. Writers that allow negative intervals store months
# and days with a sign, and no real interval is millions of years long.
_INTERVAL = np.dtype([("months", "<i4"), ("days", "<i4"), ("milliseconds", "<u4")])
_MONTH_DAY_NANO = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
_JULIAN_1970 = 2_440_588
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class ParquetPart:
    """An open Parquet file. Each array that `reader` gives must go through `decoded`."""

    def __init__(self, stream: pa.NativeFile, label: str, read_ahead: int) -> None:
        self._label, self._stream = label, stream
        self._open = partial(
            pq.ParquetFile,
            stream,
            buffer_size=read_ahead,  # or a whole column chunk is read at once
            pre_buffer=False,
            binary_type=pa.large_binary(),
            page_checksum_verification=True,
        )
        self._has_optional_keys = False
        try:
            self._declared = self._open()
        except pa.ArrowInvalid as error:
            if "Map keys must be annotated as required" not in str(error):
                raise
            self._has_optional_keys = True
            edited = footer.rewritten(stream, footer.optional_keys_as_lists)
            self._declared = self._open(metadata=edited)
        self.metadata: pq.FileMetaData = self._declared.metadata
        self.calendar = LegacyCalendar.of(label, self.metadata.metadata or {})

    @cached_property
    def schema(self) -> pa.Schema:
        """The types of the decoded columns. An INT96 is declared in nanoseconds."""
        stored = with_geoparquet_columns(self._declared.schema_arrow)
        fields = (field.with_type(self._decoded_type(field)) for field in stored)
        return pa.schema(fields, stored.metadata)

    @cached_property
    def reader(self) -> pq.ParquetFile:
        if all(column.physical_type != "INT96" for column in self._declared.schema):
            return self._declared
        edits = footer.optional_keys_as_lists, footer.int96_as_bytes
        return self._open(metadata=footer.rewritten(self._stream, *edits))

    def decoded(self, name: str, array: pa.Array) -> pa.Array:
        if name not in self._decoders:
            return array
        try:
            return _decoded(array, self._decoders[name])
        except _UnrepresentableError as error:
            raise InconclusiveError(
                "read_failed",
                f"Column {name!r} of {self._label} holds {error}, which Recon cannot compare. "
                "Exclude it to compare the rest.",
            ) from None

    @cached_property
    def _decoders(self) -> dict[str, list[Decoder | None]]:
        """The decoder of each leaf, for the columns that need any."""
        found, columns = {}, iter(self._declared.schema)
        for field in self._declared.schema_arrow:
            leaves = [self._decoder(next(columns), leaf) for leaf in leaves_of(field.type)]
            if any(leaves) or (self._has_optional_keys and field.type.num_fields):
                found[field.name] = leaves
        return found

    def _decoder(self, column: pq.ColumnSchema, arrow: pa.DataType) -> Decoder | None:
        calendar = self.calendar
        if column.physical_type == "INT96":
            legacy = calendar if calendar.in_int96 else None
            return partial(_int96, zone=getattr(arrow, "tz", None), calendar=legacy)
        if column.converted_type == "INTERVAL":
            return _intervals
        if calendar.in_dates and pa.types.is_date(arrow):
            return partial(_legacy_dates, calendar=calendar)
        if calendar.in_dates and pa.types.is_timestamp(arrow) and arrow.tz and arrow.unit != "ns":
            return partial(_legacy_timestamps, calendar=calendar)
        return None

    def _decoded_type(self, field: pa.Field) -> pa.DataType:
        if field.name not in self._decoders:
            return field.type
        retyping = [one if one is _intervals else None for one in self._decoders[field.name]]
        return _decoded(pa.nulls(0, field.type), retyping).type


class _UnrepresentableError(ValueError):
    """A nested value that no Arrow type holds exactly. The message says what the value is."""


def leaves_of(arrow: pa.DataType) -> list[pa.DataType]:
    """Return the types of the Parquet columns that store a value of this type, in their order."""
    storage = getattr(arrow, "storage_type", arrow)
    fields = map(storage.field, range(storage.num_fields))
    return [leaf for field in fields for leaf in leaves_of(field.type)] or [arrow]


def _decoded(array: pa.Array, leaves: Sequence[Decoder | None]) -> pa.Array:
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
        raise _UnrepresentableError("nested times that are both centuries away and in nanoseconds")
    return array


def _lists(array: pa.Array, leaves: Iterator[Decoder | None], *, is_map: bool) -> pa.Array:
    items = _nested(array.flatten(), leaves)
    lengths = pc.list_value_length(array).fill_null(0).to_numpy()
    offsets = pa.array(np.concatenate([[0], lengths.cumsum()]), pa.int32())
    if not is_map:
        return pa.ListArray.from_arrays(offsets, items, mask=array.is_null())
    keys, values = items.flatten()
    if keys.null_count:
        raise _UnrepresentableError("a map with a NULL key")
    return pa.MapArray.from_arrays(offsets, keys, values, mask=array.is_null())


def _intervals(array: pa.Array) -> pa.Array:
    stored = _records(array, _INTERVAL)
    wide = stored.astype(_MONTH_DAY_NANO)
    wide["nanoseconds"] *= 10**6
    buffers = [array.is_valid().buffers()[1], pa.py_buffer(wide.tobytes())]
    return pa.Array.from_buffers(pa.month_day_nano_interval(), len(array), buffers)


def _legacy_dates(array: pa.Array, calendar: LegacyCalendar) -> pa.Array:
    days = _counts(array.cast(pa.date32()).view(pa.int32()))
    shifted = pa.array(days + calendar.day_shifts(days), pa.int32(), mask=as_mask(array.is_null()))
    return shifted.view(pa.date32())


def _legacy_timestamps(array: pa.Array, calendar: LegacyCalendar) -> pa.Array:
    counts, per_second = _counts(array.view(pa.int64())), _PER_SECOND[array.type.unit]
    shifts = calendar.second_shifts(counts // per_second) * per_second
    return pc.add_checked(array.view(pa.int64()), shifts).view(array.type)


def _int96(array: pa.Array, zone: str | None, calendar: LegacyCalendar | None) -> pa.Array:
    """Decode INT96 values, each a Julian day and the nanoseconds within it.

    Return timestamps if one unit holds every value exactly, and otherwise text.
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
