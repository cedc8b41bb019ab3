"""Trackers, which find the ranges of one side that have not changed since the baseline."""

import hashlib
from collections.abc import Collection, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from typing import Any, NamedTuple, Protocol

from recon_assets.canonical.batch import Batch, Key
from recon_assets.compare.incremental.baseline import DoubtError
from recon_assets.compare.plan.transforms import SidePlan
from recon_assets.compare.ranges.bounds import RangeIndex, key_from_json, key_to_json
from recon_assets.engines.protocol import Count, KeyRange, NoHistoryError, Reader, Seeker, Table
from recon_assets.spec.request import Tuning
from recon_assets.support import pulse
from recon_assets.support.errors import InconclusiveError


class Tracker(Protocol):
    """Tracks one side's changes. Its methods are called in this order."""

    def unchanged(self, proof: Any, ranges: Sequence[KeyRange], rows: Sequence[int]) -> set[int]:
        """Return the ranges that are proven unchanged, given the `rows` that each had.

        Raise `DoubtError` if the proof itself is void, as after the server was restored.
        """

    def may_have_doubled(self, number: int, range_rows: int) -> bool: ...

    def reader(self, needed: Collection[int]) -> Reader:
        """Return a reader of at least these ranges' rows. Its count is of the whole side."""

    def proof(self, count: Count) -> Any:
        """Return, as JSON, what the next run's `unchanged` needs. Call it once all is read."""


class CountedReader(Reader):
    """Reads some or none of a side's rows, and reports the known count of the whole side."""

    def __init__(self, reader: Reader | None, count: Count) -> None:
        self._reader, self._count = reader, count
        self.columnar = bool(reader and reader.columnar)

    def scan(self, columns: Sequence[int], batch_bytes: int) -> Generator[Batch]:
        if self._reader:
            yield from self._reader.scan(columns, batch_bytes)

    def count(self) -> Count:
        return self._count

    def seeker(self) -> Seeker | None:
        return self._reader.seeker() if self._reader else None


class RowTracker:
    """Tracks a table by its `RowHistory`.

    A range with no new row can only have lost rows, so it is unchanged if its count is the same.
    """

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


class _Extent(NamedTuple):
    """A part's rows in scope, and where their keys lie."""

    rows: int
    ends: Sequence[Key] | None  # the least and greatest regular keys, or None if not surveyed
    has_irregular: bool = True

    def ranges(self, index: RangeIndex) -> Iterable[int]:
        if self.ends is None:
            return range(index.irregular + 1)
        first, last = map(index.of_key, self.ends) if self.ends else (0, -1)
        return [*range(first, last + 1), *([index.irregular] if self.has_irregular else [])]


class PartTracker:
    """Tracks a table that is made of parts, such as files, by their fingerprints.

    A range is unchanged if no new part has a key in it, and no removed part could have had one.
    """

    def __init__(
        self, table: Table, parts: Mapping[str, str], side_plan: SidePlan, tuning: Tuning
    ) -> None:
        self._table, self._side_plan, self._tuning, self._parts = table, side_plan, tuning, parts
        # A transform can combine rows from several parts, so all the parts then count as one.
        groups = [sorted(parts)] if side_plan.transforms else [[name] for name in parts]
        self._names = {_digest(parts[name] for name in group): group for group in groups}
        self._extents: dict[str, _Extent] = {}  # by the same digest
        self._new = set(self._names)

    def unchanged(self, proof: Any, ranges: Sequence[KeyRange], rows: Sequence[int]) -> set[int]:
        earlier = {part: _extent_from(*one) for part, one in proof.get("parts", {}).items()}
        self._extents = {part: one for part, one in earlier.items() if part in self._names}
        self._new -= earlier.keys()
        if not self._extents:
            raise NoHistoryError("none of its files is as it was")
        self._index = index = RangeIndex(ranges)
        gone = (one for part, one in earlier.items() if part not in self._names)
        changed = {number for one in gone for number in one.ranges(index)}
        for part in self._new:
            self._extents[part] = self._survey(part, index, changed)
        count = Count(**proof["count"])
        self._count = replace(count, rows=sum(one.rows for one in self._extents.values()))
        return set(range(len(ranges))) - changed

    def may_have_doubled(self, number: int, range_rows: int) -> bool:
        return True

    def reader(self, needed: Collection[int]) -> Reader:
        parts = (
            p
            for p, one in self._extents.items()
            if any(n in needed for n in one.ranges(self._index))
        )
        names = sorted(name for part in parts for name in self._names[part])
        reader = self._side_plan.reader(self._table.only(names)) if names else None
        return CountedReader(reader, self._count)

    def proof(self, count: Count) -> Any:
        # A survey of a lone part that must be read whole would cost as much as the run did.
        is_lone = len(self._names) == 1 and not self._side_plan.reader(self._table).columnar
        for part in self._names:
            if part not in self._extents or self._extents[part].ends is None:
                self._extents[part] = _Extent(count.rows, None) if is_lone else self._survey(part)
        read = {name for part in self._new for name in self._names[part]}
        again = self._table.only(read).parts() if read else None
        if again and any(again[name] != self._parts[name] for name in read):
            raise NoHistoryError("a file changed while it was being read")
        parts = {
            part: [rows, None if ends is None else list(map(key_to_json, ends)), has_irregular]
            for part, (rows, ends, has_irregular) in self._extents.items()
        }
        return {"parts": parts, "count": asdict(count)}

    def _survey(
        self, part: str, index: RangeIndex | None = None, holding: set[int] | None = None
    ) -> _Extent:
        """Read a part's keys, and add the ranges that hold them to `holding`."""
        reader = self._side_plan.reader(self._table.only(self._names[part]))
        selection, rows, ends, has_irregular = self._side_plan.compared, 0, list[Key](), False
        key = selection.key
        # In a text file, the other columns can decide how the key's dates and numbers are read.
        with closing(
            reader.scan(key if reader.columnar else selection.columns, self._tuning.batch_bytes)
        ) as scan:
            for keys in (batch.select(key) for batch in scan):
                rows += len(keys)
                if regular := keys.filter(keys.regular(key)).sorted(key):
                    ends += regular.key(0, key), regular.key(len(regular) - 1, key)
                    ends = [min(ends), max(ends)]
                has_irregular |= len(regular) < len(keys)
                if index and holding is not None:
                    holding.update(index.of_rows(keys, key))
        if rows != reader.count().rows:
            raise InconclusiveError(
                "count_mismatch", "A file has more rows than were read from it."
            )
        return _Extent(rows, ends, has_irregular)


def _digest(fingerprints: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(fingerprints).encode()).hexdigest()


def _extent_from(rows: int, ends: Sequence[Any] | None, has_irregular: bool) -> _Extent:
    return _Extent(rows, None if ends is None else list(map(key_from_json, ends)), has_irregular)
