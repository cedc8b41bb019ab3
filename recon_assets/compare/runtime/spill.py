"""Spills Arrow tables to temporary files."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import IO, NamedTuple

import pyarrow as pa

from recon_assets.support.errors import InconclusiveError


class Piece(NamedTuple):
    """The location of one table, or other bytes, in a spill file."""

    offset: int
    size: int


def packed(table: pa.Table, compression: str | None = None) -> pa.Buffer:
    """Serialise a table as an Arrow IPC stream."""
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue()


def free_bytes() -> int:
    with disk_errors():
        return shutil.disk_usage(tempfile.gettempdir()).free


class Spill:
    """A temporary file that tables are appended to and read back from.

    The file has no name, so only this process can read it and no crash leaves it behind. It is not
    memory-mapped, since mapped pages would count against the memory budget.
    """

    def __init__(self, what: str = "Rows") -> None:
        self._file: IO[bytes] | None = None
        self._what, self._size, self._lock = what, 0, Lock()

    def write(self, table: pa.Table) -> Piece:
        return self.write_bytes(packed(table))

    def read(self, piece: Piece) -> pa.Table:
        return pa.ipc.open_stream(self.read_bytes(piece)).read_all()

    def write_bytes(self, data: bytes | pa.Buffer) -> Piece:
        with self._lock, disk_errors(self._what):
            if not self._file:
                self._file = tempfile.TemporaryFile(prefix="recon-")  # noqa: SIM115
                weakref.finalize(self, self._file.close)  # abandoned work never calls `close`
            self._file.write(data)
            self._file.flush()
            piece = Piece(self._size, len(data))
            self._size += piece.size
        return piece

    def read_bytes(self, piece: Piece) -> pa.Buffer:
        """Read a piece. That moves no position in the file, which a forked process would share."""
        assert self._file, "a piece comes from `write`"
        data = pa.allocate_buffer(piece.size)  # Arrow reuses memory that Python would ask for anew
        with disk_errors(self._what):
            size = os.preadv(self._file.fileno(), [data], piece.offset)
        return data.slice(0, size)

    def close(self) -> None:
        if self._file:
            with disk_errors():
                self._file.close()


class SpilledTables:
    """A sink that spills its tables to disk, and yields them back in the same order."""

    def __init__(self, spill: Spill | None = None) -> None:
        self._spill = spill or Spill()
        self._pieces: list[Piece] = []

    def write(self, rows: pa.Table) -> None:
        self._pieces.append(self._spill.write(rows))

    def clear(self) -> None:
        self._pieces.clear()

    def __iter__(self) -> Iterator[pa.Table]:
        return map(self._spill.read, self._pieces)

    def close(self) -> None:
        self._spill.close()


@contextmanager
def disk_errors(what: str = "Rows") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InconclusiveError(
            "spill_failed",
            f"{what} could not be spilled to {tempfile.gettempdir()}: {error.strerror}. Free some "
            "space there, or point TMPDIR at a larger disk.",
        ) from None
