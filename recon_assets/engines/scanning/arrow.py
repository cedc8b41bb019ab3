"""The base class for engines whose library returns Arrow batches of a size that it chooses."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from recon_assets.engines.catalog import check_distinct
from recon_assets.engines.protocol import Field, Selection, Table
from recon_assets.engines.scanning.conversion import arrow_column
from recon_assets.engines.scanning.reader import ScanningReader, sql_filter


class ArrowTable(Table):
    """A table that is scanned as Arrow batches. A subclass supplies `read` and `total_rows`."""

    columnar = False

    def __init__(self, label: str, schema: pa.Schema, where: str | None) -> None:
        check_distinct(schema.names, label)
        self.label, self._where = label, where
        self.columns = list(map(arrow_column, schema))

    @abstractmethod
    def read(self, names: Sequence[str], batch_bytes: int) -> Iterator[pa.RecordBatch]: ...

    @abstractmethod
    def total_rows(self) -> int: ...

    def reader(self, selection: Selection) -> ScanningReader:
        where = sql_filter(self._where, self.label, self.columns, selection)
        return ScanningReader(self, selection, where, columnar=self.columnar)

    def batches(self, fields: Sequence[Field], batch_bytes: int) -> Iterator[Sequence[pa.Array]]:
        names = list(dict.fromkeys(field.column.name for field in fields))
        for batch in self.read(names, batch_bytes):
            for part in cut(batch, batch_bytes):
                yield [part[field.column.name] for field in fields]


def cut(batch: pa.RecordBatch, batch_bytes: int) -> Iterator[pa.RecordBatch]:
    """Split a batch into slices of about `batch_bytes`."""
    rows = max(1, len(batch) * batch_bytes // max(1, sum(map(_size, batch.columns))))
    return (batch.slice(start, rows) for start in range(0, len(batch), rows))


def _size(array: pa.Array) -> int:
    """Return the bytes that an array's values take.

    The buffers of a view array can be shared, or hold other rows. So its size is summed from the
    length that starts each view.
    """
    if not len(array) or array.type not in (pa.string_view(), pa.binary_view()):
        return int(array.get_total_buffer_size())
    lengths = np.frombuffer(array.buffers()[1], np.uint32)[4 * array.offset :: 4][: len(array)]
    return int(lengths.sum()) + 16 * len(array)
