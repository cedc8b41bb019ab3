"""Maps Arrow types to logical types, and reduces Arrow's many array layouts to a few."""

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from recon_assets.canonical import capacity
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import DURATION, INTERVAL, UNDECLARED, Kind, Type, list_of

_EXTENSIONS = {"arrow.uuid": Kind.UUID, "arrow.json": Kind.JSON, "arrow.bool8": Kind.BOOLEAN}
_ALREADY_PLAIN = {pa.large_string().id, pa.large_binary().id, pa.int64().id}
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def is_text(arrow: pa.DataType) -> bool:
    return arrow in (pa.string(), pa.large_string(), pa.string_view())


def is_binary(arrow: pa.DataType) -> bool:
    varying = (pa.binary(), pa.large_binary(), pa.binary_view())
    return arrow in varying or bool(pa.types.is_fixed_size_binary(arrow))


def is_list(arrow: pa.DataType) -> bool:
    return isinstance(arrow, _LISTS) and not pa.types.is_map(arrow)


def logical_type(arrow: pa.DataType) -> Type:
    """Return the logical type that an Arrow type declares."""
    types = pa.types
    if isinstance(arrow, pa.BaseExtensionType):
        kind = _EXTENSIONS.get(arrow.extension_name)
        if arrow.extension_name == "arrow.opaque":  # bytes whose meaning only their engine knows
            kind = Kind.UNSUPPORTED
        return Type(kind) if kind else logical_type(arrow.storage_type)
    if types.is_dictionary(arrow):
        return logical_type(arrow.value_type)
    if types.is_null(arrow):
        return UNDECLARED
    if types.is_decimal(arrow):
        return Type(Kind.DECIMAL, arrow.scale)
    if types.is_timestamp(arrow):
        return Type(Kind.TIMESTAMP, 9 if arrow.unit == "ns" else 6, zoned=arrow.tz is not None)
    if types.is_time(arrow):
        return Type(Kind.TIME, 9 if arrow.unit == "ns" else 6)
    if types.is_interval(arrow):
        return INTERVAL
    if types.is_duration(arrow):
        return DURATION
    if is_list(arrow):
        return Type(Kind.JSON) if _holds_records(arrow) else list_of(logical_type(arrow.value_type))
    for kind, test in (
        (Kind.BOOLEAN, types.is_boolean),
        (Kind.INTEGER, types.is_integer),
        (Kind.FLOAT, types.is_floating),
        (Kind.DATE, types.is_date),
        (Kind.TEXT, is_text),
        (Kind.BINARY, is_binary),
        (Kind.JSON, _holds_records),
    ):
        if test(arrow):
            return Type(kind)
    return Type(Kind.UNSUPPORTED)


def _holds_records(arrow: pa.DataType) -> bool:
    """Return True for a struct, a map or a list of them, if every part's type is supported."""
    if is_list(arrow):
        return _holds_records(arrow.value_type)
    if pa.types.is_map(arrow):
        parts = [arrow.key_type, arrow.item_type]
    elif pa.types.is_struct(arrow):
        parts = [field.type for field in arrow]
    else:
        return False
    return all(logical_type(part).kind != Kind.UNSUPPORTED for part in parts)


def byte_offsets(values: pa.Array) -> npt.NDArray[np.int64]:
    """Return the start of each value in a large binary array's buffer, and the end of the last."""
    if not len(values):
        return np.zeros(1, np.int64)
    return np.frombuffer(values.buffers()[1], np.int64, len(values) + 1, 8 * values.offset)


def whole(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return the same values as one unchunked array."""
    if isinstance(array, pa.Array):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def plain(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return the same values with no chunks, dictionary or extension, and with 64-bit offsets."""
    array = whole(array)
    if array.type.id in _ALREADY_PLAIN:  # a cast that does nothing still takes 50 microseconds
        return array
    if isinstance(array.type, pa.BaseExtensionType):
        return plain(array.storage)
    if pa.types.is_dictionary(array.type):
        return plain(array.dictionary).take(array.indices)
    if is_text(array.type):
        return array.cast(pa.large_string())
    if is_binary(array.type):
        return array.cast(pa.large_binary())
    if pa.types.is_decimal32(array.type) or pa.types.is_decimal64(array.type):
        return array.cast(pa.decimal128(38, array.type.scale))
    if pa.types.is_float16(array.type):
        return array.cast(pa.float32())
    return array


def capacity_of(arrow: pa.DataType) -> Capacity:
    if pa.types.is_integer(arrow):
        return capacity.integers(arrow.bit_width, signed=pa.types.is_signed_integer(arrow))
    if pa.types.is_decimal(arrow):
        return capacity.decimals(arrow.precision, arrow.scale)
    if pa.types.is_floating(arrow):
        return Capacity(float_bits=arrow.bit_width)
    if pa.types.is_timestamp(arrow) and arrow.unit == "ns":
        return Capacity(1677, 2262, 9)
    if pa.types.is_timestamp(arrow) or pa.types.is_time(arrow):
        return Capacity(fraction=3 * ["s", "ms", "us", "ns"].index(arrow.unit))
    return Capacity()
