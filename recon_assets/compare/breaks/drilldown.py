"""The drill-down: finds the rows and columns that differ in a range whose checksums differ."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical.batch import Batch, Position
from recon_assets.compare.breaks import tolerance
from recon_assets.compare.breaks.model import Breaks
from recon_assets.compare.checksums.range import RangeReading, columns_to_fetch
from recon_assets.compare.plan.model import Plan
from recon_assets.compare.runtime.external_sort import SortedRows
from recon_assets.compare.runtime.threads import each_side
from recon_assets.support.errors import InconclusiveError


def drill_down(
    plan: Plan, source: RangeReading, target: RangeReading, memory: int, *, whole_rows: bool = False
) -> Iterator[tuple[Batch, Breaks]]:
    """Yield the source's rows a batch at a time, each batch with the breaks found in it.

    Among rows with the same key, equal rows cancel first, and then rows that are equal once
    normalised. The rest pair up in order, and any surplus is missing or phantom.
    """
    if not (columns := columns_to_fetch(plan, source.checksum(), target.checksum())):
        return
    explained = False
    for rows, breaks in _lined_up(
        plan, source, target, memory, plan.columns if whole_rows else columns
    ):
        explained |= bool(breaks or breaks.accepted)
        yield rows, breaks
    if not explained:
        raise InconclusiveError(
            "unexplained_difference",
            "The checksums of a range differ and its rows do not. Please report this as a bug.",
        )


def _lined_up(
    plan: Plan, source: RangeReading, target: RangeReading, memory: int, columns: Sequence[int]
) -> Iterator[tuple[Batch, Breaks]]:
    """Fetch these columns from both sides, pair the rows up, and yield the breaks."""
    source_checksum, target_checksum = source.checksum(), target.checksum()
    both_remote = source.remote and target.remote
    sides = each_side(lambda side: side.rows(columns), source, target, at_once=both_remote)
    width = len(plan.pairs)

    def widened(rows: Batch) -> Batch:
        """Return the normalised columns, to sort and match by, followed by the raw columns."""
        normal = (tolerance.normalised(rows.cells(n), plan.pairs[n]) for n in plan.columns)
        return rows.arranged([*normal, *plan.columns])

    def breaks_of(match: _Match) -> tuple[Batch, Breaks]:
        left, right = (
            rows.arranged(range(width, 2 * width)) if len(rows.columns) > width else rows
            for rows in (match.left, match.right)
        )
        return left, Breaks.among(plan, left, right, match.left_rows, match.right_rows)

    with ExitStack() as cleanup:
        has_duplicates = source_checksum.duplicate_keys or target_checksum.duplicate_keys
        if plan.key_count < width and has_duplicates:
            lenient = plan.shadows or any(pair.normalising for pair in plan.pairs)
            for cancelling_exact in (True, False) if lenient else (True,):
                leftovers = [
                    cleanup.enter_context(closing(SortedRows(plan.key, memory))) for _ in sides
                ]
                for match in _matches(*sides, columns):
                    for rows, unpaired in zip(leftovers, match.unpaired(), strict=True):
                        rows.add(widened(unpaired) if lenient and cancelling_exact else unpaired)
                    if not cancelling_exact:
                        yield breaks_of(match.paired())
                kept = range(2 * width) if lenient else columns
                sides = leftovers[0].batches(kept), leftovers[1].batches(kept)
        yield from map(breaks_of, _matches(*sides, plan.key))


class _Match(NamedTuple):
    """Two batches, and row numbers that line them up. A null marks a row with no partner."""

    left: Batch
    right: Batch
    left_rows: pa.Array
    right_rows: pa.Array

    def unpaired(self) -> tuple[Batch, Batch]:
        left = self.left.take(self.left_rows.filter(self.right_rows.is_null()))
        return left, self.right.take(self.right_rows.filter(self.left_rows.is_null()))

    def paired(self) -> "_Match":
        both = pc.and_(self.left_rows.is_valid(), self.right_rows.is_valid())
        return _Match(
            self.left, self.right, self.left_rows.filter(both), self.right_rows.filter(both)
        )


class _Cursor:
    """A read position in a stream of sorted batches, with one batch of look-ahead."""

    def __init__(self, batches: Iterator[Batch], on: Sequence[int]) -> None:
        self._batches, self._on = batches, on
        self.rows = next(batches, None)
        self._next_batch = next(batches, None)

    def horizon(self) -> Position | None:
        """Return the position of the current batch's last row, or None if no batch follows."""
        if self.rows is None or self._next_batch is None:
            return None
        return self.rows.position(len(self.rows) - 1, self._on)

    def around(self, horizon: Position) -> tuple[int, int]:
        """Count the current batch's rows before the horizon, and those at it."""
        if self.rows is None:
            return 0, 0
        before = self.rows.rows_before(horizon, self._on)
        return before, self.rows.rows_through(horizon, self._on) - before

    def take(self, count: int | None) -> Batch | None:
        if self.rows is None:
            return None
        taken = self.rows.slice(0, count)
        self.rows = self.rows.slice(len(taken))
        if not self.rows:
            self.rows, self._next_batch = self._next_batch, next(self._batches, None)
        return taken


def _matches(
    left_batches: Iterator[Batch], right_batches: Iterator[Batch], on: Sequence[int]
) -> Iterator[_Match]:
    """Merge-join two sorted streams, a batch at a time.

    The n-th row with some value of `on` on the left pairs with the n-th such row on the right.
    """
    left, right = _Cursor(left_batches, on), _Cursor(right_batches, on)
    while template := left.rows or right.rows:
        counts: tuple[int | None, int | None] = None, None
        if horizon := min(filter(None, (left.horizon(), right.horizon())), default=None):
            left_before, left_at = left.around(horizon)
            right_before, right_at = right.around(horizon)
            # A row at the horizon waits if its partner could be in the other side's next batch.
            paired = min(left_at, right_at)
            counts = (
                left_before + (paired if right.horizon() == horizon else left_at),
                right_before + (paired if left.horizon() == horizon else right_at),
            )
        empty = template.slice(0, 0)
        yield _match(left.take(counts[0]) or empty, right.take(counts[1]) or empty, on)


def _match(left: Batch, right: Batch, on: Sequence[int]) -> _Match:
    left_keys, right_keys = left.select(on), right.select(on)
    if not left or not right or left_keys.table.equals(right_keys.table):
        size = max(len(left), len(right))
        rows = (
            pa.array(np.arange(size)) if side else pa.nulls(size, pa.int64())
            for side in (left, right)
        )
        return _Match(left, right, *rows)

    import polars as pl  # slow to load, and most ranges that differ do so only in their values

    stacked = Batch.concat([left_keys, right_keys])  # gives both sides the same escape columns
    both, names = pl.DataFrame(stacked.table), stacked.names(on)
    has_duplicates = left_keys.repeats(on) or right_keys.repeats(on)
    nth = pl.int_range(pl.len()).over(names) if has_duplicates else pl.lit(0)
    first, second = (
        part.with_row_index(name).with_columns(nth=nth)
        for part, name in ((both[: len(left)], "left"), (both[len(left) :], "right"))
    )
    joined = first.join(second, on=[*names, "nth"], how="full", nulls_equal=True, coalesce=True)
    joined = joined.sort(*names, "nth", nulls_last=True)
    return _Match(
        left, right, *(pc.cast(joined[name].to_arrow(), pa.int64()) for name in ("left", "right"))
    )
