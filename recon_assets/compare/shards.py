"""A shard is a few consecutive ranges: one worker's task, and one query to an engine."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import pyarrow as pa

from recon_assets.canonical.rows import Accumulator
from recon_assets.compare import routes, row_digests
from recon_assets.compare.breaks import Breaks, BreakType
from recon_assets.compare.checksums import RangeReading
from recon_assets.compare.clues import Clues, time_columns
from recon_assets.compare.drilldown import columns_to_fetch, drill_down
from recon_assets.compare.observers import Store, Stores
from recon_assets.compare.plan import SIDES, Plan
from recon_assets.compare.ranging import Ranged
from recon_assets.compare.sides import Part
from recon_assets.compare.sorting import SortedRows
from recon_assets.compare.spill import Piece, Spill
from recon_assets.compare.tally import Tally
from recon_assets.engines.protocol import KeyRange, RangeChecksum
from recon_assets.errors import InconclusiveError
from recon_assets.spec.profile import RollupFamily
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
    clues: Clues = field(default_factory=Clues)
    sums: tuple[Accumulator, Accumulator] = field(
        default_factory=lambda: (Accumulator(), Accumulator())
    )
    _spill: Spill = field(default_factory=Spill)
    _waiting: list[tuple[Store, Piece]] = field(default_factory=list)

    def set_aside(self, store: Store, table: pa.Table) -> None:
        """Stores take their rows in range order, so they wait on disk for this shard's turn."""
        self._waiting.append((store, self._spill.write(table)))

    def hand_over(self) -> None:
        with closing(self._spill):
            for store, piece in self._waiting:
                store.store(self._spill.read(piece))


class ShardComparer:
    """Checksums each range and drills into it in the same step."""

    def __init__(
        self, plan: Plan, source: Ranged, target: Ranged, tuning: Tuning, stores: Stores
    ) -> None:
        self._plan, self._sides, self._tuning, self._stores = plan, (source, target), tuning, stores
        self._accumulates = plan.rules.rollup == RollupFamily.ACCUMULATOR
        self._every_row = self._accumulates or stores.digests is not None
        self._in_engine = [
            not self._every_row and routes.pushes_down(plan, side, tuning) for side in self._sides
        ]
        self._worth_it = True
        self._times = time_columns(plan)

    def shards(self) -> Generator[Shard]:
        ranges = self._sides[0].ranges
        shard, held = [], 0
        with (
            closing(self._sides[0].side.parts(ranges)) as ours,
            closing(self._sides[1].side.parts(ranges)) as theirs,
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
        ours, theirs = self._known(0, ranges), self._known(1, ranges)
        result = ShardResult()
        for keys, source_part, target_part in shard:
            with (
                closing(RangeReading(self._plan, keys, source_part, ours.get(keys))) as source,
                closing(RangeReading(self._plan, keys, target_part, theirs.get(keys))) as target,
            ):
                self._find_breaks(source, target, result)
                if self._every_row:
                    self._digest_rows((source, target), result)
                in_engine = self._in_engine[0] and bool(ours.get(keys)), bool(theirs.get(keys))
                result.ranges.append(
                    RangeResult(keys, source.checksum(), target.checksum(), in_engine)
                )
        if self._tuning.pushdown == Pushdown.AUTO:
            self._worth_it = not self._mostly_fetched(result.ranges)
        return result

    def _known(self, side: int, ranges: Sequence[KeyRange]) -> dict[KeyRange, RangeChecksum | None]:
        """The checksums that need no rows: kept from an earlier target, or made in the engine."""
        ranged = self._sides[side]
        known = {keys: (ranged.checksums or {}).get(keys) for keys in ranges}
        wanted = [keys for keys in ranges if not known[keys] and not keys.irregular]
        if wanted and self._worth_it and self._in_engine[side] and (seeker := ranged.side.seeker):
            known |= zip(
                wanted, seeker.checksums(wanted, routes.most_rows(self._tuning)), strict=True
            )
        return known

    def _find_breaks(self, source: RangeReading, target: RangeReading, result: ShardResult) -> None:
        before = result.tally.differences
        repeats = source.checksum().duplicate_keys or target.checksum().duplicate_keys
        rows_before = sum(finished.source.rows for finished in result.ranges)
        for rows, breaks in drill_down(self._plan, source, target, self._tuning.batch_bytes):
            breaks = self._without_strays(breaks, bool(repeats), result)
            result.tally.count(breaks)
            result.clues.note_rows(rows, self._times)
            result.clues.note(breaks, None if repeats else rows_before)
            rows_before += len(rows)
            for store, table in self._stores.of_breaks(breaks):
                result.set_aside(store, table)
        if source.checksum() != target.checksum() and result.tally.differences == before:
            raise InconclusiveError(
                "unexplained_difference",
                "The checksums of a range differ and its rows do not. Please report this as a bug.",
            )

    def _without_strays(self, breaks: Breaks, repeats: bool, result: ShardResult) -> Breaks:
        """Where keys repeat, any row's true partner can be outside the window."""
        phantom = breaks.of_type(BreakType.PHANTOM)
        stray = breaks.of_type(BreakType.MISSING) | phantom | repeats
        if not self._stores.strays or not stray.any():
            return breaks
        keys = pa.array(breaks.only(stray).identities(), pa.large_binary())
        result.set_aside(self._stores.strays, pa.table({"identity": keys}))
        result.tally.strays += len(keys)
        result.tally.unequal += int((stray & ~phantom).sum())
        return breaks.only(~stray)

    def _digest_rows(self, readings: Sequence[RangeReading], result: ShardResult) -> None:
        for side, reading, total in zip(SIDES, readings, result.sums, strict=True):
            for batch in reading.rows(self._plan.columns):
                digests = row_digests.of_rows(self._plan, batch)
                if self._accumulates:
                    total.add(digests)
                if store := self._stores.digests:
                    result.set_aside(store, row_digests.row_lines(self._plan, side, batch, digests))

    def _mostly_fetched(self, ranges: Sequence[RangeResult]) -> bool:
        """Where most values are fetched anyway, checksums in the engine only read them twice."""
        fetched = sum(len(columns_to_fetch(self._plan, r.source, r.target)) for r in ranges)
        return 2 * fetched > len(ranges) * len(self._plan.pairs)
