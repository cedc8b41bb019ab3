"""Cuts the source's keys into ranges, and opens both sides to be read by those ranges."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from itertools import pairwise
from random import Random
from threading import Event

from recon_assets.compare.plan.model import Plan
from recon_assets.compare.plan.transforms import SidePlan
from recon_assets.compare.ranges.bounds import ranges_between
from recon_assets.compare.ranges.readers import GroupedSide, SideReader, open_side, scan_side
from recon_assets.compare.runtime.threads import both
from recon_assets.engines.protocol import Count, KeyRange, RangeChecksum, Reader, Table
from recon_assets.spec.request import Tuning

SEED = 1


@dataclass(frozen=True)
class RangedSide:
    """One side, ready to be read by the planned ranges."""

    side: SideReader
    ranges: Sequence[KeyRange]
    count: Callable[[], Count]
    checksums: dict[KeyRange, RangeChecksum] | None = None  # for a later target, or carried over
    row_sums: Mapping[KeyRange, bytes] = field(default_factory=dict)  # carried over from a baseline


@dataclass
class SharedSource:
    """The source table, with the ranges and checksums that targets with one plan share."""

    table: Table
    cleanup: ExitStack
    shared: bool = False
    ranged: dict[SidePlan, RangedSide] = field(default_factory=dict)


def plan_ranges(
    plan: Plan,
    source: SharedSource,
    target: Table,
    tuning: Tuning,
    cleanup: ExitStack,
    given: Sequence[KeyRange] | None = None,
    *,
    seek: bool = False,
) -> tuple[RangedSide, RangedSide]:
    """Open both sides in parallel, and cut the ranges from the source's keys.

    If an earlier attempt has cut them, they are passed as `given`. `seek` says that only some of
    the ranges will be read.
    """
    stop = Event()

    def range_source() -> RangedSide:
        known = source.ranged.get(plan.source)
        if not known or known.ranges != (given or known.ranges):
            source_opener = SideOpener(
                plan.source.reader(source.table), plan.source, tuning, stop, source.cleanup
            )
            source_opener.open(seek)
            ranges, _ = both(lambda: given or source_opener.cut(), source_opener.count_early, stop)
            source.ranged[plan.source] = source_opener.with_ranges(
                ranges, {} if source.shared else None
            )
        return source.ranged[plan.source]

    def open_target() -> SideOpener:
        opener = SideOpener(plan.target.reader(target), plan.target, tuning, stop, cleanup)
        opener.open(seek)
        opener.count_early()
        return opener

    ranged, target_opener = both(range_source, open_target, stop)
    return ranged, target_opener.with_ranges(ranged.ranges)


class SideOpener:
    """Opens one side, and makes it a `RangedSide` once the ranges are known."""

    def __init__(
        self, reader: Reader, side_plan: SidePlan, tuning: Tuning, stop: Event, cleanup: ExitStack
    ) -> None:
        self._reader = reader
        self._arguments = self._reader, side_plan.compared, tuning, stop
        self._tuning, self._cleanup = tuning, cleanup
        self._count = cache(self._reader.count)

    def open(self, seek: bool) -> None:
        self._only_some_ranges = seek
        self.side = self._cleanup.enter_context(closing(open_side(*self._arguments, seek=seek)))

    def cut(self) -> Sequence[KeyRange]:
        """Cut the keys into ranges. For a small table, its count may show that one is enough."""
        tuning = self._tuning
        fits = tuning.side_by_side and self.side.seeker and self._count().rows <= tuning.range_rows
        return ranges_between(() if fits else self.side.boundaries())

    def count_early(self) -> None:
        """Count a seeking side's rows while the boundaries are being found.

        The count is cached. It is skipped if only some of the ranges will be read.
        """
        if self.side.seeker and not self._only_some_ranges:
            self._count()

    def with_ranges(
        self, ranges: Sequence[KeyRange], checksums: dict[KeyRange, RangeChecksum] | None = None
    ) -> RangedSide:
        side = self.side
        # An engine cannot seek to a bound that it cannot hold, such as text with a NUL in it.
        engine = side.grouper if isinstance(side, GroupedSide) else side.seeker
        if engine and not all(engine.accepts(r.upper) for r in ranges if r.upper):
            side = self._cleanup.enter_context(closing(scan_side(*self._arguments)))
        return RangedSide(side, ranges, self._count, checksums)


def sampled_ranges(planned: int, share: Decimal) -> frozenset[int]:
    """Return the numbers of a stratified sample of at least this share of the ranges.

    The keys are split into equal stretches, and one range is drawn from each with a fixed seed. The
    last range, which has the NULL and ill-typed keys, is always taken.
    """
    regular, draw = planned - 1, Random(SEED).random
    count = math.ceil(regular * share)
    stretches = pairwise(regular * n // count for n in range(count + 1))
    return frozenset([*(start + int(draw() * (end - start)) for start, end in stretches), regular])
