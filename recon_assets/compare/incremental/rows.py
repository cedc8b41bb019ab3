"""Tracks a table by its rows' history.

A range with no new row can only have lost rows. So it is unchanged if it has as many as before.
"""

from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from typing import Any

from recon_assets.canonical.batch import Batch
from recon_assets.compare.incremental.baseline import DoubtError
from recon_assets.compare.incremental.tracker import CountedReader
from recon_assets.compare.plan.transforms import SidePlan
from recon_assets.compare.ranges.bounds import RangeIndex
from recon_assets.engines.protocol import Count, KeyRange, NoHistoryError, Reader, Table
from recon_assets.spec.request import Tuning
from recon_assets.support import pulse


class RowTracker:
    """The `Tracker` of a side that has a `RowHistory`."""

    def __init__(self, table: Table, side_plan: SidePlan, tuning: Tuning) -> None:
        self._reader, self._key = table.reader(side_plan.stored), side_plan.stored.key
        self._history, self._tuning = self._reader.history(), tuning
        if side_plan.transforms:
            raise NoHistoryError("its mode or its profile derives the rows that are compared")
        self._mark = self._history.mark()
        self._counts: dict[int, int] = {}  # of the ranges that changed

    def unchanged(self, proof: Any, ranges: Sequence[KeyRange], rows: Sequence[int]) -> set[int]:
        for reason, pinned in self._mark.pins.items():
            if proof.get("pins", {}).get(reason) != pinned:
                raise DoubtError(reason)
        if not self._history.can_tell_since(proof["position"]):
            raise DoubtError("its transactions have gone back, or too far on")
        count, new = self._history.changes_since(proof["position"], self._tuning.batch_bytes)
        written = self._ranges_of(new, ranges)
        self._count, quiet = Count(count), set(range(len(ranges))) - written
        if not written and self._count.rows == sum(rows):
            return quiet
        seeker = self._reader.seeker()
        if not seeker or not all(seeker.accepts(keys.upper) for keys in ranges if keys.upper):
            raise NoHistoryError("it has changed, and has no index that holds its key in order")
        self._counts = self._counted(written, ranges)
        if sum(self._counts.values()) + sum(rows[n] for n in quiet) == self._count.rows:
            return quiet
        return {n for n, now in self._counted(quiet, ranges).items() if now == rows[n]}

    def may_have_doubled(self, number: int, range_rows: int) -> bool:
        return self._counts.get(number, 0) >= 2 * range_rows

    def reader(self, needed: Collection[int]) -> Reader:
        return CountedReader(self._reader if needed else None, self._count)

    def proof(self, count: Count) -> Any:
        return vars(self._mark)

    def _ranges_of(self, new: Generator[Batch], ranges: Sequence[KeyRange]) -> set[int]:
        index, written = RangeIndex(ranges), set[int]()
        with closing(new):
            for keys in new:
                written.update(index.of_rows(keys, self._key))
                pulse.beat()
        return written

    def _counted(self, numbers: Collection[int], ranges: Sequence[KeyRange]) -> dict[int, int]:
        in_order = sorted(numbers)
        counts = self._history.count_in([ranges[n] for n in in_order])
        return dict(zip(in_order, counts, strict=True))
