"""A shard is a few consecutive ranges: one worker's task, and one query to an engine."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from recon_assets.compare.breaks import Tally
from recon_assets.compare.checksums import RangeReading
from recon_assets.compare.drilldown import columns_to_fetch, drill_down
from recon_assets.compare.observers import BreakStore
from recon_assets.compare.plan import Plan
from recon_assets.compare.ranging import Ranged
from recon_assets.compare.sides import Part
from recon_assets.compare.sorting import SortedRows
from recon_assets.compare.spill import Piece, Spill
from recon_assets.engines.protocol import KeyRange, RangeChecksum
from recon_assets.errors import InconclusiveError
from recon_assets.spec.request import Pushdown, Tuning

_MOST_RANGES = 8

Shard = Sequence[tuple[KeyRange, Part, Part]]


@dataclass(frozen=True)
class RangeResult:
    keys: KeyRange
    source: RangeChecksum
    target: RangeChecksum
    in_engine: tuple[bool, bool]


@dataclass
class ShardResult:
    ranges: list[RangeResult] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    spill: Spill = field(default_factory=Spill)
    breaks: list[Piece] = field(default_factory=list)

    def hand_breaks_to(self, store: BreakStore) -> None:
        with closing(self.spill):
            for piece in self.breaks:
                store.store(self.spill.read(piece))


class ShardComparer:
    """Checksums each range and drills into it in the same step."""

    def __init__(
        self, plan: Plan, source: Ranged, target: Ranged, tuning: Tuning, *, keep_breaks: bool
    ) -> None:
        self._plan, self._source, self._target, self._tuning = plan, source, target, tuning
        self._keep_breaks = keep_breaks
        self._push_down = tuning.pushdown != Pushdown.NEVER

    def shards(self) -> Generator[Shard]:
        ranges = self._source.ranges
        shard, held = [], 0
        with (
            closing(self._source.side.parts(ranges)) as ours,
            closing(self._target.side.parts(ranges)) as theirs,
        ):
            for step in zip(ranges, ours, theirs, strict=True):
                shard.append(step)
                held += sum(part.held_bytes for part in step if isinstance(part, SortedRows))
                if len(shard) >= _MOST_RANGES or held >= 2 * self._tuning.batch_bytes:
                    yield shard
                    shard, held = [], 0
        if shard:
            yield shard

    def compare(self, shard: Shard) -> ShardResult:
        ranges = [keys for keys, _, _ in shard]
        ours, theirs = self._known(self._source, ranges), self._known(self._target, ranges)
        result = ShardResult()
        for keys, source_part, target_part in shard:
            with (
                closing(RangeReading(self._plan, keys, source_part, ours.get(keys))) as source,
                closing(RangeReading(self._plan, keys, target_part, theirs.get(keys))) as target,
            ):
                self._find_breaks(source, target, result)
                in_engine = (
                    bool(self._source.side.seeker and ours.get(keys)),
                    bool(theirs.get(keys)),
                )
                result.ranges.append(
                    RangeResult(keys, source.checksum(), target.checksum(), in_engine)
                )
        if self._tuning.pushdown == Pushdown.AUTO:
            self._push_down = not self._mostly_fetched(result.ranges)
        return result

    def _known(
        self, side: Ranged, ranges: Sequence[KeyRange]
    ) -> dict[KeyRange, RangeChecksum | None]:
        """The checksums that need no rows: kept from an earlier target, or made in the engine."""
        known = {keys: (side.checksums or {}).get(keys) for keys in ranges}
        wanted = [keys for keys in ranges if not known[keys] and not keys.irregular]
        seeker = side.side.seeker
        if wanted and self._push_down and seeker and seeker.computes(self._plan.rules.algorithm):
            # The target can have any number of rows in a range. Too many would strain the server.
            found = seeker.checksums(wanted, most_rows=max(2 * self._tuning.range_rows, 65_536))
            known |= zip(wanted, found, strict=True)
        return known

    def _find_breaks(self, source: RangeReading, target: RangeReading, result: ShardResult) -> None:
        before = result.tally.by_type.total()
        for breaks in drill_down(self._plan, source, target, self._tuning.batch_bytes):
            result.tally.count(breaks)
            if self._keep_breaks:
                result.breaks.append(result.spill.write(breaks.table()))
        if source.checksum() != target.checksum() and result.tally.by_type.total() == before:
            raise InconclusiveError(
                "unexplained_difference",
                "The checksums of a range differ and its rows do not. Please report this as a bug.",
            )

    def _mostly_fetched(self, ranges: Sequence[RangeResult]) -> bool:
        """Where most values are fetched anyway, checksums in the engine only read them twice."""
        fetched = sum(len(columns_to_fetch(self._plan, r.source, r.target)) for r in ranges)
        return 2 * fetched > len(ranges) * len(self._plan.pairs)
