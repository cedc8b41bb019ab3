"""The key-range stage: both sides made readable by range, under ranges cut from the source."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from threading import Event

from recon_assets.compare.plan import Plan
from recon_assets.compare.ranges import ranges_between
from recon_assets.compare.sides import Side, open_side, scan_side
from recon_assets.compare.threads import both
from recon_assets.engines.protocol import KeyRange, RangeChecksum, Reader, Selection, Table
from recon_assets.spec.request import Tuning


@dataclass(frozen=True)
class Ranged:
    """A side under a range plan."""

    reader: Reader
    side: Side
    ranges: Sequence[KeyRange]
    checksums: dict[KeyRange, RangeChecksum] | None = None  # kept only for a later target


@dataclass
class Source:
    """The source table, and the work on it that targets with the same plan share."""

    table: Table
    cleanup: ExitStack
    shared: bool = False
    ranged: dict[Selection, Ranged] = field(default_factory=dict)


def plan_ranges(
    plan: Plan, source: Source, target: Table, tuning: Tuning, cleanup: ExitStack
) -> tuple[Ranged, Ranged]:
    stop = Event()

    def fitted(
        reader: Reader, side: Side, selection: Selection, ranges: Sequence[KeyRange]
    ) -> Side:
        """An engine cannot seek to a bound that it cannot hold, such as text with a NUL in it."""
        seeker = side.seeker
        if seeker and not all(seeker.accepts(keys.upper) for keys in ranges if keys.upper):
            return scan_side(reader, selection, tuning, stop)
        return side

    def range_source() -> Ranged:
        if plan.source not in source.ranged:
            reader = source.table.reader(plan.source)
            side = open_side(reader, plan.source, tuning, stop)
            ranges = ranges_between(side.boundaries())
            side = fitted(reader, side, plan.source, ranges)
            source.cleanup.callback(side.close)
            source.ranged[plan.source] = Ranged(reader, side, ranges, {} if source.shared else None)
        return source.ranged[plan.source]

    reader = target.reader(plan.target)
    ours, side = both(range_source, lambda: open_side(reader, plan.target, tuning, stop), stop)
    side = fitted(reader, side, plan.target, ours.ranges)
    cleanup.callback(side.close)
    return ours, Ranged(reader, side, ours.ranges)
