"""Checksums a range, chooses the columns to fetch, and checks fetched rows against checksums."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from recon_assets.canonical.batch import Batch, Position
from recon_assets.canonical.encoding import ColumnChecksum
from recon_assets.compare.plan.model import Plan
from recon_assets.compare.plan.money import money_columns
from recon_assets.compare.ranges.bounds import holds, keys_out_of_order
from recon_assets.compare.ranges.readers import Part
from recon_assets.compare.runtime.external_sort import SortedRows
from recon_assets.compare.runtime.threads import each_side
from recon_assets.engines.protocol import KeyRange, RangeChecksum
from recon_assets.support.errors import InconclusiveError


def checksum_rows(batches: Iterable[Batch], plan: Plan, columns: Sequence[int]) -> RangeChecksum:
    """Checksum each of these columns over sorted rows, and count duplicate and NULL keys."""
    sums = {n: ColumnChecksum(plan.pairs[n].common, plan.rules.algorithm) for n in columns}
    rows = duplicates = nulls = 0
    last: Position = ()
    for batch in batches:
        for column, checksum in sums.items():
            checksum.update(batch.cells(column))
        rows += len(batch)
        duplicates += batch.repeats(plan.key) + bool(last and batch.position(0, plan.key) == last)
        last = batch.position(len(batch) - 1, plan.key)
        if not batch.regular(plan.key).all():
            nulls += int(np.any([batch.cells(n).is_null() for n in plan.key], axis=0).sum())
    return RangeChecksum(
        rows, {n: checksum.digest() for n, checksum in sums.items()}, duplicates, nulls
    )


class RangeReading:
    """The checksums and the rows of one side of one range, read on demand.

    `known` holds the checksums that are already known, from the engine or from an earlier target.
    Rows that are read must match them.
    """

    def __init__(self, plan: Plan, keys: KeyRange, part: Part, known: RangeChecksum | None) -> None:
        self._plan, self._keys, self._part, self.known = plan, keys, part, known
        self._rows = part if isinstance(part, SortedRows) else None
        self._proven: set[int] = set()  # the columns of `_rows` that have been hashed
        digests = sum(map(len, known.columns.values())) if known else 0
        self.bytes_moved = self._rows.all_bytes if self._rows else digests

    @property
    def remote(self) -> bool:
        """True if the rows must be fetched from the engine."""
        return not isinstance(self._part, SortedRows)

    def checksum(self) -> RangeChecksum:
        """Return the checksums of every column, reading the columns that are not yet known."""
        known = self.known
        unknown = [n for n in self._plan.columns if known is None or n not in known.columns]
        if known is not None and not unknown:
            return known
        return self._read(sorted({*self._plan.key, *unknown}))

    def share(self, other: "RangeReading") -> None:
        """Reuse the other side's checksums for columns that are equal, to avoid hashing them.

        This applies only if both sides are in memory and have the same keys.
        """
        own_rows, other_rows = (rows and rows.in_memory() for rows in (self._rows, other._rows))
        if self.known or not (other.known and own_rows and other_rows):
            return
        same = {n for n in other._proven if own_rows.equals(other_rows, n)}
        if same.issuperset(self._plan.key):
            self.known = replace(other.known, columns={n: other.known.columns[n] for n in same})

    def rows(self, columns: Sequence[int]) -> Iterator[Batch]:
        """Return these columns of the sorted rows, checked against the known checksums."""
        if not self._proven.issuperset(columns):
            self._read(columns)
        assert self._rows, "`_read` sets `_rows`"
        return self._rows.batches(columns)

    def close(self) -> None:
        """Close fetched rows only. The caller owns rows that it passed in, and may retry."""
        if self._rows and self._rows is not self._part:
            self._rows.close()

    def _read(self, columns: Sequence[int]) -> RangeChecksum:
        if isinstance(self._part, SortedRows):
            rows = self._part
        else:
            self.close()
            rows = self._rows = self._part(columns)
            self.bytes_moved += rows.all_bytes
        fresh = checksum_rows(self._in_range(rows.batches(columns)), self._plan, columns)
        known = self.known or fresh
        if fresh.rows != known.rows or any(
            known.columns.get(n, d) != d for n, d in fresh.columns.items()
        ):
            raise InconclusiveError(
                "unstable_read",
                "A range read twice gave different rows. The table may be a view or have a filter "
                "whose result is not stable, or it changed outside the snapshot.",
            )
        self._proven = set(columns)
        self.known = replace(fresh, columns={**known.columns, **fresh.columns})
        return self.known

    def _in_range(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if not holds(self._keys, batch, self._plan.key):
                raise keys_out_of_order()
            yield batch


def checksums_of(source: RangeReading, target: RangeReading) -> tuple[RangeChecksum, RangeChecksum]:
    """Checksum both sides of a range, in parallel if both have to fetch all their columns."""
    if source.remote and target.remote:
        both_fetch = not (source.known or target.known)
        return each_side(RangeReading.checksum, source, target, at_once=both_fetch)
    source_checksum = source.checksum()
    target.share(source)
    return source_checksum, target.checksum()


def columns_to_fetch(plan: Plan, source: RangeChecksum, target: RangeChecksum) -> list[int]:
    """Return the columns to fetch for a range: the key and those that differ, or else all.

    Equal checksums prove a column equal only if both sides have the same keys, and those are
    unique. If every checksum is known and none differs, there is nothing to fetch.
    """
    differing = [n for n in plan.columns if source.columns.get(n, b"") != target.columns.get(n)]
    if not differing:
        return []
    if differing[0] in plan.key or source.duplicate_keys or target.duplicate_keys:
        return list(plan.columns)
    money = money_columns(plan)
    return sorted({*plan.key, *differing, *plan.shadows.values(), *(money.every if money else ())})
