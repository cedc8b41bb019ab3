"""Holds a query's input or result on disk, in an unnamed file that no crash leaves behind."""

import os
from collections.abc import Iterator
from contextlib import suppress
from tempfile import TemporaryFile, gettempdir

import pyarrow as pa

from recon_assets.support.errors import InconclusiveError


class Spool:
    """Batches that can be read back any number of times. Each has its own schema."""

    def __init__(self) -> None:
        self._file = TemporaryFile(prefix="recon-")  # noqa: SIM115
        self._sizes: list[int] = []
        self.rows = self.row_bytes = 0  # the latter is the highest mean of any batch

    def add(self, batch: pa.RecordBatch) -> None:
        start = self._file.tell()
        try:
            with pa.ipc.new_stream(self._file, batch.schema) as writer:
                writer.write_batch(batch)
            self._file.flush()
        except OSError as error:
            raise InconclusiveError(
                "spill_failed",
                f"A query's rows could not be spilled to {gettempdir()}: {error.strerror}. Free "
                "some space there, or point TMPDIR at a larger disk.",
            ) from None
        self._sizes.append(self._file.tell() - start)
        self.rows += len(batch)
        self.row_bytes = max(self.row_bytes, batch.nbytes // max(1, len(batch)))

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        start = 0
        for size in self._sizes:
            yield from pa.ipc.open_stream(os.pread(self._file.fileno(), size, start))
            start += size

    def close(self) -> None:
        with suppress(OSError):  # from writing what `add` has already failed to
            self._file.close()
