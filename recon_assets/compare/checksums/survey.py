"""Takes every range's checksums before the range loop, if a side is read by grouped scans.

Such a side has no index, so it cannot be asked for one range at a time. It must know beforehand
which ranges differ, and then fetches all of those at once.
"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from threading import Event

from recon_assets.compare.checksums import pushdown
from recon_assets.compare.checksums.range import RangeReading, columns_to_fetch
from recon_assets.compare.plan.model import Plan
from recon_assets.compare.ranges.planner import RangedSide
from recon_assets.compare.ranges.readers import GroupedSide, Part
from recon_assets.compare.runtime import retries
from recon_assets.compare.runtime.external_sort import SortedRows
from recon_assets.compare.runtime.threads import both, in_order, until
from recon_assets.engines.protocol import KeyRange, RangeChecksum
from recon_assets.spec.request import Tuning
from recon_assets.support.errors import ReadError, SnapshotLostError

_RANGES_A_QUERY = 8

Checksums = dict[KeyRange, RangeChecksum]


def is_grouped(ranged: RangedSide) -> bool:
    return isinstance(ranged.side, GroupedSide)


class ChecksumsAhead:
    """The checksums of both sides of some ranges, of which at least one side is grouped."""

    def __init__(self, plan: Plan, tuning: Tuning, wanted: Sequence[KeyRange], stop: Event) -> None:
        self._plan, self._tuning, self._stop = plan, tuning, stop
        self._wanted = wanted
        self._retrying = retries.retry_in_snapshot(tuning.attempts, stop)

    def prepared(
        self, sides: Sequence[RangedSide], in_engine: Sequence[bool], *, every_row: bool
    ) -> tuple[RangedSide, RangedSide]:
        """Return the sides with their checksums known, and the rows for the drill-down fetched."""
        if any(pushed for s, pushed in zip(sides, in_engine, strict=True) if is_grouped(s)):
            known = both(
                lambda: self._checksums(sides[0], in_engine[0]),
                lambda: self._checksums(sides[1], in_engine[1]),
                self._stop,
            )
        else:
            known = dict(sides[0].checksums or {}), dict(sides[1].checksums or {})

        def load(n: int) -> RangedSide:
            if isinstance(side := sides[n].side, GroupedSide):
                own, other = {} if every_row else known[n], known[1 - n]
                needed = {k: self._columns(own.get(k), other.get(k)) for k in self._wanted}
                self._retrying.copy()(side.load, needed, self._stop)
            return replace(sides[n], checksums=known[n])

        return both(lambda: load(0), lambda: load(1), self._stop)

    def _checksums(self, ranged: RangedSide, in_engine: bool) -> Checksums:
        known = dict(ranged.checksums or {})
        unknown = [keys for keys in self._wanted if keys not in known and not keys.irregular]
        if not isinstance(ranged.side, GroupedSide):
            return known | self._by_range(ranged, set(unknown), in_engine)
        if not in_engine:
            return known
        most = pushdown.most_rows(self._tuning)
        found = self._retrying.copy()(ranged.side.grouper.checksums, unknown, most)
        return known | {keys: one for keys, one in zip(unknown, found, strict=True) if one}

    def _by_range(self, ranged: RangedSide, wanted: set[KeyRange], in_engine: bool) -> Checksums:
        """Checksum a side that is not grouped. A range that fails here is left to the loop."""
        seeker, found = ranged.side.seeker, Checksums()

        def checksum(shard: list[tuple[KeyRange, Part]]) -> Checksums:
            ranges, done = [keys for keys, _ in shard if keys in wanted], Checksums()
            try:
                most = pushdown.most_rows(self._tuning)
                pushed = seeker.checksums(ranges, most) if seeker and in_engine and ranges else ()
                known = dict(zip(ranges, pushed, strict=False))
                for keys, part in (one for one in shard if one[0] in wanted):
                    with closing(RangeReading(self._plan, keys, part, known.get(keys))) as reading:
                        done[keys] = reading.checksum()
            except SnapshotLostError:
                raise
            except ReadError:
                pass
            for _, part in shard:
                if isinstance(part, SortedRows):
                    part.close()
            return done

        with closing(ranged.side.parts(ranged.ranges)) as parts:
            each = until(self._stop, zip(ranged.ranges, parts, strict=True))
            shards = iter(lambda: list(islice(each, _RANGES_A_QUERY if seeker else 1)), [])
            with closing(in_order(checksum, shards, self._tuning.jobs, self._stop)) as results:
                for done in results:
                    found |= done
        return found

    def _columns(self, own: RangeChecksum | None, other: RangeChecksum | None) -> set[int]:
        """Return the columns that a side may be asked for in a range, to hash or to drill into."""
        plan = self._plan
        return set(columns_to_fetch(plan, own, other) if own and other else plan.columns)
