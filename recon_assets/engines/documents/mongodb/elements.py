"""A vectorised parser that takes the top-level fields of many BSON documents straight to Arrow.

The driver makes a Python object of every value, which takes longer than all the rest of a run.
Anything that this parser does not handle falls back to the driver. The format is that of
bsonspec.org, version 1.1.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from recon_assets.canonical.cells import Words
from recon_assets.canonical.types import Kind

_DOUBLE, _STRING, _DOCUMENT, _ARRAY, _BINARY = range(1, 6)
_OBJECT_ID, _BOOLEAN, _DATETIME, _NULL = range(7, 11)
_INT32, _TIMESTAMP, _INT64, _DECIMAL = range(16, 20)
_FIXED = {_OBJECT_ID: 12, _BOOLEAN: 1, _NULL: 0, _INT32: 4, _DECIMAL: 16}
_FIXED |= dict.fromkeys((_DOUBLE, _DATETIME, _TIMESTAMP, _INT64), 8)
_BYTES_BEYOND_LENGTH = {_STRING: 4, _DOCUMENT: 0, _ARRAY: 0, _BINARY: 5}
_SIZES = np.array([(_FIXED | _BYTES_BEYOND_LENGTH).get(code, -1) for code in range(256)])
_HAS_LENGTH = np.isin(np.arange(256), list(_BYTES_BEYOND_LENGTH))

_PADDING = 64  # so that a fixed-width read at any offset stays inside the buffer
_DOCUMENTS_PER_STEP = 8  # with fewer, as when the order of fields varies, the driver is quicker
_YEARS_1_TO_9999 = -62_135_596_800_000, 253_402_300_799_999
_EXPONENT_BIAS = 6176


class Elements:
    """For each field, its value's type and offset in each document. An absent field is null."""

    def __init__(self, raw: bytes, rows: int) -> None:
        self._raw, self._rows = raw + bytes(_PADDING), rows
        self.fields: dict[str, tuple[npt.NDArray[np.uint8], Words]] = {}

    @classmethod
    def find(cls, raw: bytes, starts: Sequence[int]) -> Self | None:
        """Index the documents that begin at `starts`, or return None to use the driver."""
        found = cls(raw, len(starts))
        at, last = np.array(starts) + 4, np.array([*starts[1:], len(raw)]) - 1
        for _ in range(len(starts) // _DOCUMENTS_PER_STEP):
            if (at == last).all():
                return found
            if (at > last).any() or not found._step(np.flatnonzero(at < last), at):
                break
        return None

    def column(self, name: str | None, kind: Kind) -> pa.Array | None:
        """Return a field as an Arrow array, or None if the driver must decode it.

        The values must all have one simple type, and must convert to `kind` exactly as the driver's
        objects would.
        """
        if name is None or name not in self.fields:
            return pa.nulls(self._rows)
        types, at = self.fields[name]
        nulls, present = types == _NULL, set(np.flatnonzero(np.bincount(types))) - {_NULL}
        if not present:
            return pa.nulls(self._rows)
        at = np.where(nulls, at[~nulls][0], at)
        if present <= {_INT32, _INT64} and kind != Kind.FLOAT:
            return pa.array(
                np.where(types == _INT32, self._read("<i4", at), self._read("<i8", at)), mask=nulls
            )
        if present == {_DOUBLE}:
            return pa.array(self._read("<f8", at), mask=nulls)
        if present == {_BOOLEAN}:
            return pa.array(self._read("u1", at) != 0, mask=nulls)
        if present == {_DATETIME}:
            counts, (first, last) = self._read("<i8", at), _YEARS_1_TO_9999
            ordinary = first <= counts.min() and counts.max() <= last
            return pa.array(counts * 1000, pa.timestamp("us"), nulls) if ordinary else None
        if present == {_DECIMAL} and kind == Kind.DECIMAL:
            return _short_decimals(self._read("<u8", at), self._read("<u8", at + 8), nulls)
        if present == {_OBJECT_ID} and kind == Kind.TEXT:
            digits = pa.py_buffer(self._read("V12", at).tobytes().hex().encode())
            texts = pa.Array.from_buffers(pa.binary(24), self._rows, [None, digits])
            return texts.take(pa.array(np.arange(self._rows), mask=nulls)).cast(pa.large_string())
        if present == {_STRING} and kind in (Kind.TEXT, Kind.TIME, Kind.UUID):
            return self._texts(at[~nulls], nulls)
        return None

    def _step(self, documents: Words, at: Words) -> bool:
        """Advance by one element in each document whose next field has the first one's name."""
        start = int(at[documents[0]]) + 1
        name = self._raw[start : self._raw.index(0, start) + 1]
        if len(name) > _PADDING // 2 or not name.isascii():
            return False
        documents = documents[self._read(f"S{len(name)}", at[documents] + 1) == name[:-1]]
        empty = np.full(self._rows, _NULL, np.uint8), np.zeros(self._rows, np.int64)
        types, places = self.fields.setdefault(name[:-1].decode(), empty)
        codes, values = self._read("u1", at[documents]), at[documents] + 1 + len(name)
        lengths = self._read("<i4", values) * _HAS_LENGTH[codes]
        if places[documents].any() or (_SIZES[codes] < 0).any() or (lengths < 0).any():
            return False  # a name that comes twice, or a type with no size here
        types[documents], places[documents] = codes, values
        at[documents] = values + _SIZES[codes] + lengths
        return True

    def _read(self, form: str, places: Words) -> npt.NDArray[Any]:
        count = len(self._raw) - np.dtype(form).itemsize + 1
        return np.ndarray(count, form, self._raw, strides=1)[places]

    def _texts(self, at: Words, nulls: npt.NDArray[np.bool_]) -> pa.Array | None:
        """Extract strings with one Arrow array over the buffer, dropping the gaps between them."""
        if (sizes := self._read("<i4", at)).min() < 1:
            return None
        offsets = np.column_stack([at + 4, at + 3 + sizes]).ravel()
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self._raw)]
        spans = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
        try:
            return spans.take(pa.array(2 * np.cumsum(~nulls) - 2, mask=nulls)).cast(
                pa.large_string()
            )
        except pa.ArrowInvalid:  # not UTF-8, which the driver will report
            return None


def _short_decimals(
    low: npt.NDArray[np.uint64], high: npt.NDArray[np.uint64], nulls: npt.NDArray[np.bool_]
) -> pa.Array | None:
    """Decode IEEE 754 decimals from their 64-bit halves. Return None unless all fit 18 digits."""
    places = _EXPONENT_BIAS - (high >> 49 & 0x3FFF).astype(np.int64)  # far below 0 for a NaN
    scale = int(places.max(initial=0))
    if (high & (1 << 49) - 1).any() or scale > 18 or places.min(initial=0) < 0:
        return None
    if (low >= (10 ** (18 - scale + places)).astype(np.uint64)).any():
        return None
    words = low.astype(np.int64) * 10 ** (scale - places) * np.where(high >> 63, -1, 1)
    return pa.array(words, mask=nulls).view(pa.decimal64(18, scale))
