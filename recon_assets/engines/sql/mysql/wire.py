"""Parses the rows of a text result set from the bytes of MySQL's protocol straight to Arrow.

The driver makes a Python object of every value, which takes longer than all the rest of a run. The
format is in "Text Resultset" of the MySQL client/server protocol documentation.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from pymysql.err import OperationalError, raise_mysql_exception

_HEADER = 4
_CONTINUED = 0xFFFFFF  # a packet of this size is followed by more of the same row
_NULL, _END, _ERROR = 0xFB, 0xFE, 0xFF
_LENGTH_BYTES = {0xFC: 2, 0xFD: 3, 0xFE: 8}
_CHUNK = 1 << 18
_LOST, _MALFORMED = 2013, 2027


class ResultRows:
    """The rows of one result set. `warnings` is None until they have all been read."""

    def __init__(self, receive: Callable[[int], bytes], width: int) -> None:
        self._receive, self._width = receive, width
        self._buffer = bytearray()
        self._starts: list[int] = []
        self._at = 0
        self.warnings: int | None = None

    def batches(self, batch_bytes: int) -> Iterator[Callable[[], list[pa.Array]]]:
        """Yield a function that parses each batch, so parsing need not hold the connection."""
        while self.warnings is None:
            if not (chunk := self._receive(_CHUNK)):
                raise OperationalError(_LOST, "The server closed the connection")
            self._buffer += chunk
            self._find_rows()
            if self._starts and (self._at >= batch_bytes or self.warnings is not None):
                data, self._buffer = self._buffer, self._buffer[self._at :]
                starts, end = np.array(self._starts), self._at
                self._starts, self._at = [], 0
                yield partial(_columns, data, starts, end, self._width)

    def _find_rows(self) -> None:
        held, at, add = self._buffer, self._at, self._starts.append
        end = len(held)
        if _HEADER < end - at < _CONTINUED:  # then only the last packet can be other than a row
            while at < end - _HEADER:
                add(start := at + _HEADER)
                at = start + (held[at] | held[at + 1] << 8 | held[at + 2] << 16)
            at = self._starts.pop() - _HEADER
        while at + _HEADER < end:
            size = held[at] | held[at + 1] << 8 | held[at + 2] << 16
            if size == _CONTINUED:
                size = _join_packets(held, at)
                end = len(held)
            start = at + _HEADER
            if start + size > end:
                break
            if held[start] >= _END and size < _CONTINUED:
                if held[start] == _ERROR:
                    raise_mysql_exception(bytes(held[start : start + size]))
                self.warnings = held[start + 1] | held[start + 2] << 8
                break
            add(start)
            at = start + size
        self._at = at


def _join_packets(held: bytearray, at: int) -> int:
    """Join the packets of one row in place, and return its size.

    If some have not arrived, return a size that reaches past the end of the buffer.
    """
    headers = [at]
    while (size := int.from_bytes(held[headers[-1] : headers[-1] + 3], "little")) == _CONTINUED:
        headers.append(headers[-1] + _HEADER + size)
    if headers[-1] + _HEADER + size > len(held):
        return len(held)
    for header in reversed(headers[1:]):
        del held[header : header + _HEADER]
    return _CONTINUED * (len(headers) - 1) + size


def _columns(held: bytearray, starts: np.ndarray, end: int, width: int) -> list[pa.Array]:
    """Parse all the rows at once, a column at a time."""
    data, buffer = np.frombuffer(held, np.uint8), pa.py_buffer(held)
    evens = np.arange(0, 2 * len(starts), 2)
    at, columns = starts, []
    for _ in range(width):
        first = data[at]
        lengths, at = first.astype(np.int64), at + 1
        nulls = None
        if first.max() >= _NULL:
            nulls = first == _NULL
            lengths[nulls] = 0
            for marker, size in _LENGTH_BYTES.items():
                long = np.flatnonzero(first == marker)
                lengths[long] = sum(
                    data[at[long] + n].astype(np.int64) << 8 * n for n in range(size)
                )
                at[long] += size
        # The gaps between the values are made values too, and `take` then drops them.
        offsets = np.column_stack([at, at + lengths]).ravel()
        at = at + lengths
        if at[-1] > end or (at[:-1] >= starts[1:]).any():
            raise OperationalError(_MALFORMED, "A row is longer than its packet")
        buffers = [None, pa.py_buffer(offsets), buffer]
        spans = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
        columns.append(spans.take(pa.array(evens, mask=nulls)))
    if at[-1] != end or (at[:-1] + _HEADER != starts[1:]).any():
        raise OperationalError(_MALFORMED, "A row is shorter than its packet")
    return columns
