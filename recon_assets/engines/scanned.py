"""The reader of every engine that can only scan: it converts, filters and keeps count."""

from collections.abc import Generator, Iterator, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import times, values
from recon_assets.canonical.batch import Batch
from recon_assets.canonical.cells import Cells, Mask, as_mask
from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.protocol import Count, Field, Selection, Span

Raw: TypeAlias = pa.Array | Sequence[Any]
"""One column of one batch as the engine returns it: Arrow values or Python objects."""


class Scannable(Protocol):
    def batches(self, fields: Sequence[Field], batch_bytes: int) -> Iterator[Sequence[Raw]]:
        """Every row once, one entry for each field. A column can be among the fields twice."""

    def total_rows(self) -> int:
        """How many rows there are, by a route other than `batches` where the store has one."""


class RowFilter(Protocol):
    @property
    def fields(self) -> Sequence[Field]: ...

    def keep(self, columns: Sequence[Raw]) -> Mask: ...


class ScanningReader:
    def __init__(
        self,
        table: Scannable,
        selection: Selection,
        where: RowFilter | None = None,
        *,
        columnar: bool = False,
    ) -> None:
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
            keep = self._keep(raws[len(wanted) :], len(raws[0]))
            self._left_out += int((~keep).sum())
            if keep.any():
                cells = (
                    _cells(raw, field.common) for raw, field in zip(raws, wanted, strict=False)
                )
                yield Batch.of(dict(zip(columns, cells, strict=True))).filter(keep)

    def seeker(self) -> None:
        return None

    def count(self) -> Count:
        return Count(self._table.total_rows() - self._left_out, self._unplaced)

    def _keep(self, raws: Sequence[Raw], rows: int) -> Mask:
        window = self._selection.window
        keep = self._where.keep(raws[bool(window) :]) if self._where else np.ones(rows, np.bool_)
        if window:
            inside, unplaced = _place(raws[0], window)
            self._unplaced += int((keep & unplaced).sum())
            keep = keep & inside
        return keep


def _cells(raw: Raw, common: Type) -> Cells:
    if isinstance(raw, Sequence):
        return values.convert_objects(raw, common)
    return values.convert(raw, common)


def _place(raw: Raw, window: Span) -> tuple[Mask, Mask]:
    """Which rows are in the window, and which hold nothing that places them in any window."""
    common = window.field.common
    if common.kind == Kind.TIMESTAMP:
        common = Type(Kind.TIMESTAMP, 9)  # so that the only instants escaped are centuries away
    cells = _cells(raw, common)
    start, end = times.word_of(window.start, common), times.word_of(window.end, common)
    inside = pc.and_(pc.greater_equal(cells.values, start), pc.less(cells.values, end))
    unplaced = as_mask(cells.values.is_null())
    if common.kind == Kind.TIMESTAMP:
        unplaced = unplaced & ~as_mask(pc.starts_with(cells.all_escapes(), "instant:"))
    return as_mask(inside), unplaced
