"""The reader for engines that can only scan. It converts, filters and counts on the client."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Protocol, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import times
from recon_assets.canonical.batch import Batch
from recon_assets.canonical.cells import Cells, Mask, as_mask
from recon_assets.canonical.types import Kind, Type
from recon_assets.canonical.values import TEXT_AS
from recon_assets.engines.catalog import check_distinct
from recon_assets.engines.protocol import Column, Count, Field, Reader, Selection, Span, Table
from recon_assets.engines.scanning.conversion import Raw, ReadCells, arrow_column, read_cells
from recon_assets.spec.option import FACE
from recon_assets.support import inline, pulse

T = TypeVar("T")


class Scannable(Protocol):
    """What `ScanningReader` needs from a table."""

    def batches(self, fields: Sequence[Field], batch_bytes: int) -> Iterator[Sequence[Raw]]:
        """Yield every row once, with an entry for each field. Fields may repeat a column."""

    def total_rows(self) -> int:
        """Count the rows, independently of `batches` if the store can."""


class RowFilter(Protocol):
    @property
    def fields(self) -> Sequence[Field]: ...

    def keep(self, columns: Sequence[Raw], read: ReadCells) -> Mask: ...


def sql_filter(
    where: str | None, label: str, columns: Sequence[Column], selection: Selection
) -> RowFilter | None:
    if not where:
        return None
    from recon_assets.engines.scanning.where import SqlFilter  # loads Polars

    return SqlFilter(where, label, columns, selection.fields)


class ScanningReader(Reader):
    """Scans a table, and applies the filter and the window on the client."""

    def __init__(
        self,
        table: Scannable,
        selection: Selection,
        where: RowFilter | None = None,
        *,
        columnar: bool = False,
        text_as: frozenset[Kind] = TEXT_AS,
        statements: Callable[[Sequence[Field]], dict[str, str]] = lambda _: {},
    ) -> None:
        self._statements = statements
        self._read = partial(read_cells, text_as=text_as)
        self.columnar = columnar
        self._table = table
        self._selection = selection
        self._where = where
        self._left_out = self._unplaced = 0

    def scan(self, columns: Sequence[int], batch_bytes: int) -> Generator[Batch]:
        wanted = [self._selection.fields[column] for column in columns]
        window = self._selection.window
        fields = [
            *wanted,
            *([window.field] if window else []),
            *(self._where.fields if self._where else []),
        ]
        self._left_out = self._unplaced = 0
        for raws in self._table.batches(fields, batch_bytes):
            pulse.beat()
            keep = self._keep(raws[len(wanted) :], len(raws[0]))
            self._left_out += int((~keep).sum())
            if keep.any():
                cells = map(self._read, raws, wanted)
                yield Batch.of(dict(zip(columns, cells, strict=True))).filter(keep)

    def count(self) -> Count:
        return Count(self._table.total_rows() - self._left_out, self._unplaced)

    def statements(self) -> dict[str, str]:
        return self._statements(self._selection.fields)

    def _keep(self, raws: Sequence[Raw], rows: int) -> Mask:
        window = self._selection.window
        keep = np.ones(rows, np.bool_)
        if self._where:
            keep = self._where.keep(raws[bool(window) :], self._read)
        if window:
            inside, unplaced = place(self._read(raws[0], in_nanoseconds(window.field)), window)
            self._unplaced += int((keep & unplaced).sum())
            keep = keep & inside
        return keep


def in_nanoseconds(field: Field) -> Field:
    """Return a window's field as nanoseconds, so that only times centuries away are escaped."""
    timestamp = field.common.kind == Kind.TIMESTAMP
    return replace(field, common=Type(Kind.TIMESTAMP, 9)) if timestamp else field


def place(cells: Cells, window: Span) -> tuple[Mask, Mask]:
    """Return two masks: the rows inside the window, and the rows that have no valid time."""
    common = in_nanoseconds(window.field).common
    start, end = times.word_of(window.start, common), times.word_of(window.end, common)
    inside = pc.and_(pc.greater_equal(cells.values, start), pc.less(cells.values, end))
    unplaced = as_mask(cells.values.is_null())
    if common.kind == Kind.TIMESTAMP:
        unplaced = unplaced & ~as_mask(pc.starts_with(cells.all_escapes(), "instant:"))
    return as_mask(inside), unplaced


class ArrowTable(Table):
    """A table whose library returns Arrow batches of a size that the library chooses.

    A subclass supplies `read` and `total_rows`.
    """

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
    """Return the size in bytes of an array's values.

    A view array's buffers can be shared or hold other rows, so its size is the sum of the lengths
    that its views record.
    """
    if not len(array) or array.type not in (pa.string_view(), pa.binary_view()):
        return int(array.get_total_buffer_size())
    lengths = np.frombuffer(array.buffers()[1], np.uint32)[4 * array.offset :: 4][: len(array)]
    return int(lengths.sum()) + 16 * len(array)


def read_ahead(items: Iterator[T]) -> Generator[T]:
    """Prefetch the next item on another thread while the caller uses the current one."""
    if inline.is_on():
        yield from items
        return
    with ThreadPoolExecutor(1, "recon", FACE.set, (FACE.get(),)) as pool:
        pending = pool.submit(next, items, None)
        while (item := pending.result()) is not None:
            pending = pool.submit(next, items, None)
            yield item
