"""Decides which ranges an incremental run carries over, and leaves the baseline for the next."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby
from threading import Event
from typing import Any

from recon_assets.canonical.batch import Key, every_nth_key
from recon_assets.canonical.rows import Accumulator
from recon_assets.compare.incremental.baseline import (
    Baseline,
    BaselineStore,
    DoubtError,
    Hashed,
    HashingRun,
)
from recon_assets.compare.incremental.trackers import PartTracker, RowTracker, Tracker
from recon_assets.compare.plan.model import SIDES, Plan
from recon_assets.compare.plan.transforms import SidePlan
from recon_assets.compare.ranges.bounds import RangeIndex, ranges_between
from recon_assets.compare.ranges.planner import RangedSide, SideOpener
from recon_assets.compare.runtime.threads import both
from recon_assets.engines.protocol import Count, KeyRange, NoHistoryError, RangeChecksum, Table
from recon_assets.spec.request import Tuning
from recon_assets.support import clock
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import ReconError, SnapshotLostError

_SPARE_RANGES = 16


@dataclass(frozen=True)
class Incremental:
    """The settings of an incremental comparison."""

    store: BaselineStore
    run_id: str
    fresh: bool = False  # whether to carry nothing, and only leave a new baseline


@dataclass
class Carried:
    """The ranges that a run carried over, by side and by the run that hashed them."""

    ranges: int = 0
    numbers: dict[tuple[str, HashingRun], list[int]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {"side": side, **origin._asdict(), "ranges": list(_spans(numbers))}
            for (side, origin), numbers in self.numbers.items()
        ]


class Carry:
    """Carries unchanged ranges over from the baseline, and collects the next baseline."""

    def __init__(self, plan: Plan, tuning: Tuning, incremental: Incremental) -> None:
        self._plan, self._tuning, self._store = plan, tuning, incremental.store
        self._origin = HashingRun(incremental.run_id, clock.instant(clock.now()))
        self._is_fresh = incremental.fresh
        self._side_plans = plan.source, plan.target
        self._trackers: list[Tracker | None] = [None, None]
        self._known: list[dict[KeyRange, Hashed]] = [{}, {}]
        self._hashed: list[list[Hashed]] = [[], []]
        self._may_save = True
        self.carried, self.notes = Carried(), list[Diagnostic]()
        if incremental.fresh:
            self._store.drop()

    def open_sides(
        self, identity: str, tables: Sequence[Table], cleanup: ExitStack
    ) -> tuple[RangedSide, RangedSide] | None:
        """Open both sides to read only the changes. Return None if every range must be read."""
        self._identity, self._trackers, self._known = identity, [None, None], [{}, {}]
        self._stop = Event()
        self.notes.clear()  # an attempt that lost its snapshot may have left some
        both(lambda: self._track(0, tables[0]), lambda: self._track(1, tables[1]), self._stop)
        if self._is_fresh or not any(self._trackers):
            return None
        try:
            baseline = self._baseline()
            unchanged = both(
                lambda: self._unchanged(0, baseline),
                lambda: self._unchanged(1, baseline),
                self._stop,
            )
        except DoubtError as doubt:
            self._note("nothing_carried", f"Everything was hashed, as {doubt}.")
            return None
        proven = [numbers for numbers in unchanged if numbers is not None]
        carried = set.intersection(*proven) if proven else set()
        if carried <= {len(baseline.ranges) - 1}:  # the irregular range alone is worth nothing
            return None
        for side, numbers in enumerate(unchanged):
            own = zip(baseline.ranges, baseline.hashed[side], strict=True)
            self._known[side] = {
                keys: one for n, (keys, one) in enumerate(own) if numbers and n in carried
            }
        return self._opened(baseline, carried, tables, cleanup)

    def give_up(self, reason: str) -> None:
        """Stop carrying ranges over. The old baseline stays, as it holds for its own snapshots."""
        if self._may_save:
            self._note("nothing_carried", f"No state was saved for the next run, as {reason}.")
        self._known, self._may_save = [{}, {}], False

    def carries(self, keys: KeyRange) -> bool:
        return any(keys in known for known in self._known)

    def add(
        self,
        number: int,
        keys: KeyRange,
        checksums: Sequence[RangeChecksum],
        sums: Sequence[Accumulator],
    ) -> None:
        """Take a finished range. Ranges come in order."""
        self.carried.ranges += self.carries(keys)
        for place, side in enumerate(SIDES):
            row_sum = sums[place].state() if sums else b""
            known = self._known[place].get(keys)
            self._hashed[place].append(known or Hashed(checksums[place], row_sum, self._origin))
            if known:
                self.carried.numbers[side, known.origin].append(number)

    def conclude(self, ranges: Sequence[KeyRange], counts: Sequence[Count] | None) -> None:
        """Save the new baseline.

        No `counts` means that the run is incomplete. A baseline that was used is then dropped,
        since it may be the cause.
        """
        if counts is None and any(self._known):
            self._store.drop()
        elif counts and self._may_save and any(self._trackers):
            proofs = [self._proof(side, count) for side, count in enumerate(counts)]
            data = Baseline(self._identity, ranges, self._hashed, proofs).to_bytes()
            self._store.save(data, is_fresh=not self.carried.ranges)

    def _track(self, side: int, table: Table) -> None:
        with self._or_hashed_again(side):
            self._trackers[side] = _tracker(table, self._side_plans[side], self._tuning)

    def _baseline(self) -> Baseline:
        if not (data := self._store.load()):
            raise DoubtError("no earlier run has left its state")
        baseline = Baseline.from_bytes(data)
        if baseline.identity != self._identity:
            raise DoubtError("the options, a schema, a server or the release of Recon has changed")
        rows = sum(one.checksum.rows for one in baseline.hashed[0])
        if len(baseline.ranges) > 4 * rows // self._tuning.range_rows + _SPARE_RANGES:
            raise DoubtError("most of its ranges have emptied")
        return baseline

    def _unchanged(self, side: int, baseline: Baseline) -> set[int] | None:
        """Return a side's unchanged ranges, or None if the whole side must be hashed again."""
        tracker, rows = self._trackers[side], [one.checksum.rows for one in baseline.hashed[side]]
        if not tracker:
            return None
        with self._or_hashed_again(side):
            if not baseline.proofs[side]:
                raise NoHistoryError("the last run could not track it")
            try:
                return tracker.unchanged(baseline.proofs[side], baseline.ranges, rows)
            except DoubtError as doubt:
                raise DoubtError(f"for the {SIDES[side]}, {doubt}") from None
        return None

    def _opened(
        self, baseline: Baseline, carried: set[int], tables: Sequence[Table], cleanup: ExitStack
    ) -> tuple[RangedSide, RangedSide]:
        # A carried range that differs is drilled into again, so its breaks are reported again.
        pairs = enumerate(zip(*baseline.hashed, strict=True))
        equal = {n for n, (a, b) in pairs if a.checksum == b.checksum} if all(self._known) else ()
        needed = set(range(len(baseline.ranges))) - carried.intersection(equal)

        def open_side(side: int) -> SideOpener:
            tracker, side_plan = self._tracking(side), self._side_plans[side]
            reader = tracker.reader(needed) if tracker else side_plan.reader(tables[side])
            opener = SideOpener(reader, side_plan, self._tuning, self._stop, cleanup)
            opener.open(seek=bool(tracker))
            opener.count_early()
            return opener

        openers = both(lambda: open_side(0), lambda: open_side(1), self._stop)
        bounds = [keys.upper for keys in baseline.ranges if keys.upper]
        ranges = ranges_between(sorted({*bounds, *self._splits(openers[0], baseline, carried)}))
        source, target = (
            replace(
                opener.with_ranges(ranges, {keys: one.checksum for keys, one in known.items()}),
                row_sums={keys: one.row_sum for keys, one in known.items() if one.row_sum},
            )
            for opener, known in zip(openers, self._known, strict=True)
        )
        return source, target

    def _splits(
        self, source: SideOpener, baseline: Baseline, carried: Collection[int]
    ) -> Iterator[Key]:
        """Yield the bounds that cut up the changed ranges whose source rows have doubled."""
        tracker, size, key = self._tracking(0), self._tuning.range_rows, self._plan.key
        changed = [n for n in range(len(baseline.ranges) - 1) if n not in carried]
        if tracker and source.side.seeker:
            grown = [baseline.ranges[n] for n in changed if tracker.may_have_doubled(n, size)]
            for fetch in source.side.parts(grown):
                assert callable(fetch), "a side that seeks fetches on demand"
                with closing(fetch(key)) as rows:
                    yield from every_nth_key(rows.batches(key), key, size)
        elif changed:
            index = RangeIndex(baseline.ranges)
            for number, found in groupby(source.side.boundaries(), index.of_key):
                inside = list(found)
                yield from inside if number not in carried and len(inside) > 1 else ()

    def _tracking(self, side: int) -> Tracker | None:
        """Return a side's tracker, if any range of that side is carried over."""
        return self._trackers[side] if self._known[side] else None

    def _proof(self, side: int, count: Count) -> Any:
        try:
            return tracker.proof(count) if (tracker := self._trackers[side]) else None
        except (NoHistoryError, ReconError, OSError):  # the next run hashes this side again
            return None

    @contextmanager
    def _or_hashed_again(self, side: int) -> Iterator[None]:
        """Guard a query for a side's changes. If it fails, note that the side is hashed again.

        An engine keeps its snapshot after a failed read, or else raises `SnapshotLostError`.
        """
        try:
            yield
        except NoHistoryError as reason:
            self._hashed_again(side, str(reason))
        except SnapshotLostError:
            raise
        except (ReconError, OSError) as error:
            said = error.message(redact=True) if isinstance(error, ReconError) else error.strerror
            self._hashed_again(side, f"asking what had changed failed ({said})")

    def _hashed_again(self, side: int, reason: str) -> None:
        self._note("hashed_again", f"All of the {SIDES[side]} was hashed, as {reason}.")

    def _note(self, code: str, message: str) -> None:
        self.notes.append(Diagnostic(code, message))


def _tracker(table: Table, side_plan: SidePlan, tuning: Tuning) -> Tracker:
    if (parts := table.parts()) is not None:
        return PartTracker(table, parts, side_plan, tuning)
    return RowTracker(table, side_plan, tuning)


def _spans(numbers: Iterable[int]) -> Iterator[list[int]]:
    """Yield the first and last of each run of consecutive numbers."""
    for _, run in groupby(enumerate(numbers), lambda item: item[1] - item[0]):
        some = [number for _, number in run]
        yield [some[0], some[-1]]
