"""Looks up given keys on both sides, and compares all their rows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from threading import Event
from typing import NamedTuple, Self

import numpy as np

from recon_assets.canonical import identities, times
from recon_assets.canonical.batch import Batch, Key
from recon_assets.canonical.types import Type
from recon_assets.compare.breaks.drilldown import drill_down
from recon_assets.compare.breaks.model import Breaks
from recon_assets.compare.checksums.range import RangeReading
from recon_assets.compare.plan.model import SIDES, Pair, Plan, SideName
from recon_assets.compare.plan.transforms import SidePlan
from recon_assets.compare.ranges.bounds import ranges_between
from recon_assets.compare.ranges.readers import scan_side
from recon_assets.compare.runtime.external_sort import SortedRows
from recon_assets.compare.runtime.threads import both
from recon_assets.engines.protocol import Count, Field, Finder, KeyRange, Reader, Selection, Table
from recon_assets.spec import names
from recon_assets.spec.request import Tuning
from recon_assets.support.errors import InconclusiveError

_KEYS_A_QUERY = 1000
_DENSE_SPAN = 4  # rows that can be read by range for the cost of one that is looked up

OnRows = Callable[[SideName, Batch, Sequence[bytes]], None]


class _Keys(NamedTuple):
    """The keys to look up, in the forms that both sides share."""

    types: Sequence[Type]
    identities: Sequence[bytes]
    regular: list[Key] | None  # the form that an index takes; None if some key has no such form

    @classmethod
    def of(cls, keys: Sequence[bytes], types: Sequence[Type]) -> Self:
        return cls(types, keys, identities.regular_keys(keys, types) if keys else None)


class Lookup:
    """A comparison of the rows of some keys, which are given as identities.

    `seen` is the number of rows that an earlier read found for each key. An index lookup has no row
    count to be checked against, so it must find at least that many.

    `rows` (each key's row count) and `changed` (the time of its last change) are filled in once
    `breaks` has started, and `unchecked` (the keys whose target holds a placeholder) as it goes.
    """

    def __init__(
        self,
        plan: Plan,
        tables: Sequence[Table],
        keys: Sequence[bytes],
        tuning: Tuning,
        seen: Mapping[SideName, Sequence[int]] | None = None,
    ) -> None:
        self._plan, self._tuning, self._seen = plan, tuning, seen or {}
        self._keys = _Keys.of(keys, plan.key_types)
        self._tables = dict(zip(SIDES, tables, strict=True))
        self.rows = {side: Counter[bytes]() for side in SIDES}
        self.unchecked: set[bytes] = set()
        self.changed: dict[SideName, dict[bytes, int]] = {side: {} for side in SIDES}

    def breaks(self, on_rows: OnRows | None = None) -> Generator[Breaks]:
        """Read both sides, and yield the breaks with all their columns.

        `on_rows` is called with each batch that is read, and the identities of its rows.
        """
        plan, stop, ranges = self._plan, Event(), ranges_between([])
        with ExitStack() as cleanup:

            def read(side: SideName) -> list[RangeReading]:
                side_plan: SidePlan = getattr(plan, side)
                reader = self._reader(side, side_plan)
                rows = scan_side(reader, side_plan.compared, self._tuning, stop)
                cleanup.callback(rows.close)
                _check(side, reader.count())
                parts = list(rows.parts(ranges))
                for part in (part for part in parts if isinstance(part, SortedRows)):
                    cleanup.callback(part.close)
                found = [RangeReading(plan, *one, None) for one in zip(ranges, parts, strict=True)]
                for batch in (batch for part in found for batch in part.rows(plan.columns)):
                    self.rows[side].update(keys := identities.of(batch, plan.key_types))
                    if on_rows:
                        on_rows(side, batch, keys)
                return found

            sides = both(lambda: read("source"), lambda: read("target"), stop)
            for source, target in zip(*sides, strict=True):
                found = drill_down(plan, source, target, self._tuning.batch_bytes, whole_rows=True)
                for _, breaks in found:
                    self.unchecked.update(breaks.unchecked)
                    if breaks:
                        yield breaks

    def is_indexed(self) -> bool:
        """Return True if both sides can find the keys without a scan."""
        plan = self._plan
        keys = self._keys.regular if plan.key_is_stored else None
        finders = (
            t.reader(getattr(plan, side).stored).finder() for side, t in self._tables.items()
        )
        return bool(keys and all(finder and finder.finds(keys, often=True) for finder in finders))

    def _reader(self, side: SideName, side_plan: SidePlan) -> Reader:
        table, plan = self._tables[side], self._plan
        if not plan.key_is_stored:  # the key is known only after the transforms
            return _KeyFilter(side_plan.reader(table), self._keys)
        fields, extra = side_plan.stored.fields, plan.changed.field(side) if plan.changed else None
        stored = table.reader(replace(side_plan.stored, fields=(*fields, *filter(None, [extra]))))
        last_changed = (len(fields), extra, self.changed[side]) if extra else None
        return side_plan.over(
            _KeyFilter(stored, self._keys, last_changed, self._seen.get(side, ()))
        )


def keys_by(
    plan: Plan, tables: Sequence[Table], columns: Sequence[Pair], wanted: Sequence[bytes], size: int
) -> dict[bytes, set[bytes]]:
    """Find rows on either side by columns other than the plan's key, and return their keys.

    `wanted` holds identities of those columns, and `size` is the bytes in a batch.
    """
    found, types = defaultdict(set), [pair.common for pair in columns]
    sought = _Keys.of(wanted, types)
    for side, table in zip(SIDES, tables, strict=True):
        stored: Selection = getattr(plan, side).stored
        fields = (*(pair.field(side) for pair in columns), *stored.fields[: plan.key_count])
        selection = replace(stored, fields=fields, key_count=len(columns))
        for rows in _KeyFilter(table.reader(selection), sought).scan(selection.columns, size):
            keys = rows.arranged(rows.cells(len(columns) + n) for n in plan.key)
            pairs = zip(
                identities.of(rows, types), identities.of(keys, plan.key_types), strict=True
            )
            for other, key in pairs:
                found[other].add(key)
    return found


def _check(side: SideName, count: Count) -> None:
    """Raise `InconclusiveError` if the read found unpaired fields, or versions that tie."""
    if count.unpaired or count.derived.get("tied"):
        problem = (
            f"has fields that the other side lacks: {names.listed(count.unpaired)}"
            if count.unpaired
            else "has rows of one key whose versions tie"
        )
        code = "unpaired_column" if count.unpaired else "version_tie"
        raise InconclusiveError(code, f"Looking up some keys showed that the {side} {problem}.")


def _dense_range(keys: Sequence[Key]) -> tuple[Key, Key] | None:
    """Return the bounds of many numeric keys that lie close together, as after a failed load."""
    if len(keys) <= _KEYS_A_QUERY or len(keys[0]) > 1:
        return None
    [low], [high] = min(keys), max(keys)
    if isinstance(low, int) and isinstance(high, int) and high - low < _DENSE_SPAN * len(keys):
        return (low,), (high + 1,)
    return None


class _KeyFilter(Reader):
    """A reader that keeps only the rows of the given keys.

    `last_changed` is the index and the field of a time column, and a dictionary in which the latest
    time of each key is recorded.
    """

    def __init__(
        self,
        reader: Reader,
        keys: _Keys,
        last_changed: tuple[int, Field, dict[bytes, int]] | None = None,
        seen: Sequence[int] = (),
    ) -> None:
        self._reader, (self._types, self._keys, self._regular) = reader, keys
        self._last_changed, self._seen = last_changed, seen
        self._count = Count(0)

    def scan(self, columns: Sequence[int], batch_bytes: int) -> Generator[Batch]:
        wanted = [*columns, *([self._last_changed[0]] if self._last_changed else [])]
        kept = Counter[bytes]()
        for batch, keys in self._candidates(wanted, batch_bytes):
            found = identities.of(batch, self._types)
            keep = np.fromiter(map(keys.__contains__, found), np.bool_, len(found))
            if keep.any():
                batch, found = batch.filter(keep), [key for key in found if key in keys]
                kept.update(found)
                self._note_times(batch, found)
                yield batch.select(columns)
        if any(kept[key] < rows for key, rows in zip(self._keys, self._seen, strict=False)):
            raise InconclusiveError(
                "unstable_read",
                "Rows that were read in the window were not found again by their key. An index "
                "may be damaged, a view may not be stable, or the rows were deleted since.",
            )
        self._count = replace(self._count, rows=kept.total())

    def count(self) -> Count:
        return self._count

    def _candidates(self, columns: Sequence[int], size: int) -> Iterator[tuple[Batch, set[bytes]]]:
        """Yield batches that may hold the keys, each with the keys to keep from it.

        Look the keys up if the engine can. Otherwise scan the table, and check its row count.
        """
        reader, close_together = self._reader, _dense_range(self._regular or ())
        seeker = reader.seeker() if close_together else None
        if seeker and close_together and all(map(seeker.accepts, close_together)):
            keys = set(self._keys)
            with closing(seeker.fetch(KeyRange(*close_together), columns, size)) as batches:
                yield from ((batch, keys) for batch in batches)
            return
        if (finder := reader.finder()) and (regular := self._findable(finder)):
            for start in range(0, len(regular), _KEYS_A_QUERY):
                some = slice(start, start + _KEYS_A_QUERY)
                keys = set(self._keys[some])  # a collation can also match another query's keys
                with closing(finder.find(regular[some], columns, size)) as batches:
                    yield from ((batch, keys) for batch in batches)
            return
        keys, scanned = set(self._keys), 0
        with closing(reader.scan(columns, size)) as batches:
            for batch in batches:
                scanned += len(batch)
                yield batch, keys
        self._count = reader.count()
        if self._count.rows != scanned:
            raise InconclusiveError(
                "count_mismatch",
                f"Looking up some keys read {scanned:,} rows of a table that counts "
                f"{self._count.rows:,}. A store with no snapshot may have changed.",
            )

    def _findable(self, finder: Finder) -> list[Key] | None:
        keys = self._regular
        return keys if keys and finder.finds(keys, often=len(keys) > _KEYS_A_QUERY) else None

    def _note_times(self, rows: Batch, keys: Sequence[bytes]) -> None:
        if self._last_changed:
            column, field, latest = self._last_changed
            moments = times.moments(rows.cells(column), field.common)
            for key, moment in zip(keys, moments, strict=True):
                if moment is not None:
                    latest[key] = max(moment, latest.get(key, moment))
