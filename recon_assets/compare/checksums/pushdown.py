"""Decides whether a side's checksums are pushed down to its engine, or made from fetched rows."""

from collections.abc import Callable, Sequence
from contextlib import closing
from time import perf_counter

from recon_assets.compare.checksums.range import RangeReading
from recon_assets.compare.plan.model import Plan
from recon_assets.compare.ranges.planner import RangedSide
from recon_assets.compare.ranges.readers import GroupedSide
from recon_assets.engines.protocol import KeyRange, RangeChecksum
from recon_assets.spec.options import Pushdown
from recon_assets.spec.request import Tuning
from recon_assets.support.errors import ReadError

# With fewer ranges, timing both methods costs more than choosing the slower one. On a single
# connection, pushdown is more often the slower one, and by more.
_MIN_RANGES_TO_TIME, _MIN_SERIAL_RANGES_TO_TIME = 128, 32
_BRIEF_SECONDS = 0.25  # a shorter fetch is timed again, as its set-up may dominate
_MARGIN = 1.5  # how much faster fetching must be to be worth moving every row


def most_rows(tuning: Tuning) -> int:
    """Return the most rows that an engine may checksum in one range.

    Ranges are cut from the source, so the target can have any number of rows in one. Too many would
    strain the server.
    """
    return max(2 * tuning.range_rows, 65_536)


def pushes_down(plan: Plan, ranged: RangedSide, wanted: Sequence[int], tuning: Tuning) -> bool:
    """Decide whether to checksum this side in its engine. The choice never changes a checksum.

    With `auto` and enough ranges, both ways are timed on one range.
    """
    if isinstance(ranged.side, GroupedSide):
        return ranged.side.grouper.computes(plan.rules.algorithm)
    seeker = ranged.side.seeker
    if not seeker or tuning.pushdown == Pushdown.NEVER or not seeker.computes(plan.rules.algorithm):
        return False
    fewest = _MIN_SERIAL_RANGES_TO_TIME if seeker.serial else _MIN_RANGES_TO_TIME
    if tuning.pushdown == Pushdown.ALWAYS or len(wanted) < fewest:
        return True
    keys: KeyRange = ranged.ranges[wanted[len(wanted) // 2]]

    def seconds(known: Callable[[], RangeChecksum | None]) -> float:
        started = perf_counter()
        with closing(ranged.side.parts([keys])) as parts:
            reading = RangeReading(plan, keys, next(parts), known())
        with closing(reading):
            reading.checksum()
        return perf_counter() - started

    def in_engine() -> RangeChecksum | None:
        return seeker.checksums([keys], most_rows(tuning))[0]

    # Fetching needs no margin on a single connection: threads can hash the fetched rows in
    # parallel, but the server would compute its checksums one at a time.
    margin = 1 if seeker.serial else _MARGIN
    try:
        cold = seconds(in_engine)  # this also warms the server's cache
        if (fetched := seconds(lambda: None)) < _BRIEF_SECONDS:
            fetched = min(fetched, seconds(lambda: None))
        return cold <= margin * fetched or seconds(in_engine) <= margin * fetched
    except ReadError:  # the error recurs, and is handled, when the range is compared
        return True
