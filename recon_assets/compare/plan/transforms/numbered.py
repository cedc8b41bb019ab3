"""Mode `ordered`: sorts the rows in a declared order, and keys each by its row number."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recon_assets.canonical.batch import Batch
from recon_assets.canonical.cells import Cells
from recon_assets.compare.plan.transforms.derived import ScanContext, with_previous
from recon_assets.compare.plan.transforms.ordering import descending
from recon_assets.spec.profile import Order
from recon_assets.support.errors import InconclusiveError


@dataclass(frozen=True)
class SortColumn:
    """One of the columns that the rows are ordered by."""

    column: int
    order: Order
    compared: bool

    def sortable(self, batch: Batch) -> list[Cells]:
        """Return two columns whose ascending order is the declared one: a NULL flag and values."""
        cells = batch.cells(self.column)
        # Where the column is compared, any order that both sides share gives the same verdict.
        if cells.escapes is not None and not self.compared:
            raise InconclusiveError(
                "unordered_value",
                f"The ordering column {self.order.column!r} holds a value that does not fit its "
                "type, and so has no place in the order. Compare that column too, or cast it.",
            )
        later = cells.is_null() != self.order.nulls_first
        return [
            Cells(pa.array(later.astype(np.int64))),
            descending(cells) if self.order.descending else cells,
        ]


@dataclass(frozen=True)
class Numbered:
    """The transform that sorts the rows and puts a row number, from 1, in front of each.

    Rows that tie in the ordering columns are sorted by their values.
    """

    by: tuple[SortColumn, ...]
    width: int

    def apply(self, batches: Iterable[Batch], context: ScanContext) -> Iterator[Batch]:
        key = range(2 * len(self.by))
        columns = range(len(key), len(key) + self.width)
        sortable = (
            batch.arranged([*(c for by in self.by for c in by.sortable(batch)), *range(self.width)])
            for batch in batches
        )
        done = 0
        for rows, overlap in with_previous(context.sorted(sortable, key, columns.stop)):
            context.counts["order_tie"] += int((~rows.changes(key) & rows.changes(columns)).sum())
            batch = rows.slice(overlap)
            yield batch.arranged([Cells(pa.array(np.arange(len(batch)) + done + 1)), *columns])
            done += len(batch)
