"""The work on each range: checksum both sides, and drill down if they differ.

A shard is a few consecutive ranges. One thread compares it, with one checksum query a side.
"""

from collections.abc import Container, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, suppress
from threading import Event
from time import perf_counter
from typing import NamedTuple

from recon_assets.canonical.rows import Accumulator
from recon_assets.compare.breaks.drilldown import drill_down
from recon_assets.compare.breaks.tally import Tally
from recon_assets.compare.checksums import pushdown
from recon_assets.compare.checksums.range import RangeReading, checksums_of, columns_to_fetch
from recon_assets.compare.checksums.rollup import row_digests, row_lines
from recon_assets.compare.checksums.survey import ChecksumsAhead, is_grouped
from recon_assets.compare.execution.outside_window import set_unpaired_aside
from recon_assets.compare.execution.range_result import RangeResult
from recon_assets.compare.execution.sinks import Output, break_rows
from recon_assets.compare.execution.task import Task
from recon_assets.compare.hints.examples import time_columns
from recon_assets.compare.plan.model import SIDES, Plan
from recon_assets.compare.ranges.planner import RangedSide
from recon_assets.compare.ranges.readers import Part
from recon_assets.compare.runtime import retries
from recon_assets.compare.runtime.external_sort import SortedRows
from recon_assets.compare.runtime.threads import each_side
from recon_assets.engines.protocol import KeyRange, RangeChecksum
from recon_assets.spec.options import Pushdown
from recon_assets.spec.profile import RollupFamily
from recon_assets.support.errors import ReadError, SnapshotLostError

MOST_RANGES = 8  # in a shard
_CARRIED_WORK = 1 / 16  # the cost of a carried range, where a hashed range costs 1

Known = dict[KeyRange, RangeChecksum | None]  # one side's checksums that need no fetch


class RangeParts(NamedTuple):
    """One range, with each side's rows or the means to fetch them."""

    number: int
    keys: KeyRange
    source: Part
    target: Part

    def held(self) -> list[SortedRows]:
        return [part for part in (self.source, self.target) if isinstance(part, SortedRows)]


class RangeWorker:
    """Compares shards in one pair of snapshots. Several threads call `compare` at once."""

    def __init__(
        self, plan: Plan, source: RangedSide, target: RangedSide, task: Task, so_far: Tally
    ) -> None:
        self._plan, self._sides, self._tuning = plan, (source, target), task.tuning
        self._outputs, self._so_far = task.outputs, so_far
        self._accumulates = plan.rules.rollup == RollupFamily.ACCUMULATOR
        self._every_row = self._accumulates or Output.DIGESTS in task.outputs
        self._in_engine = [False, False]
        self._pushdown_pays = True
        self._times = time_columns(plan)
        self.stop = Event()

    def choose_pushdown(self, wanted: Sequence[int]) -> None:
        """Decide for each side whether to checksum the wanted ranges in its engine."""
        if not self._every_row:
            self._in_engine = [
                pushdown.pushes_down(self._plan, side, wanted, self._tuning) for side in self._sides
            ]

    def survey(self, wanted: Sequence[int]) -> None:
        """If a side is grouped, checksum the wanted ranges now, and fetch those that differ."""
        if any(map(is_grouped, self._sides)):
            ranges = [self._sides[0].ranges[number] for number in wanted]
            survey = ChecksumsAhead(self._plan, self._tuning, ranges, self.stop)
            self._sides = survey.prepared(self._sides, self._in_engine, every_row=self._every_row)

    def shards(
        self, wanted: Container[int], carried: Container[int], singly: int
    ) -> Generator[list[RangeParts]]:
        """Group the wanted ranges into shards. The first `singly` shards have one range each."""
        ranges = self._sides[0].ranges
        shard, held, work = [], 0, 0.0
        with (
            closing(self._sides[0].side.parts(ranges)) as source,
            closing(self._sides[1].side.parts(ranges)) as target,
        ):
            for number, both in enumerate(zip(ranges, source, target, strict=True)):
                parts = RangeParts(number, *both)
                if number not in wanted:
                    for rows in parts.held():
                        rows.close()
                    continue
                shard.append(parts)
                held += sum(rows.held_bytes for rows in parts.held())
                singly -= 1
                work += _CARRIED_WORK if number in carried else 1
                if singly >= 0 or work >= MOST_RANGES or held >= 2 * self._tuning.batch_bytes:
                    yield shard
                    shard, held, work = [], 0, 0.0
        if shard:
            yield shard

    def compare(self, shard: Sequence[RangeParts]) -> list[RangeResult]:
        """Compare the shard's ranges, and stop after any range that loses the snapshot."""
        started, ranges = perf_counter(), [parts.keys for parts in shard]
        known: tuple[Known, Known] = {}, {}
        with suppress(ReadError):  # each range is then queried alone, to find the one at fault
            both_ask = self._pushdown_pays and all(self._in_engine)
            known = each_side(lambda side: self._known(side, ranges), 0, 1, at_once=both_ask)
        shared_seconds, results = (perf_counter() - started) / len(shard), list[RangeResult]()
        with ExitStack() as cleanup:
            for rows in (rows for parts in shard for rows in parts.held()):
                cleanup.callback(rows.close)
            for parts in shard:
                results.append(result := self._with_retries(parts, known))
                result.seconds += shared_seconds
                if isinstance(result.error, SnapshotLostError):
                    break
        if not known[0] and not any(one.error or one.attempts > 1 for one in results):
            results[0].attempts += 1  # for the shard's own query, which failed
        if self._tuning.pushdown == Pushdown.AUTO:
            self._pushdown_pays = not self._mostly_fetched([r for r in results if not r.error])
        return results

    def _with_retries(self, parts: RangeParts, known: Sequence[Known]) -> RangeResult:
        started = perf_counter()
        retrying = retries.retry_in_snapshot(self._tuning.attempts, self.stop)
        try:
            result = retrying(self._compare_range, parts, known)
        except ReadError as error:
            result = RangeResult(parts.number, parts.keys, error=error)
        result.attempts = retrying.statistics["attempt_number"]
        result.seconds = perf_counter() - started
        return result

    def _compare_range(self, parts: RangeParts, known: Sequence[Known]) -> RangeResult:
        if self.stop.is_set():
            raise CancelledError
        keys, result = parts.keys, RangeResult(parts.number, parts.keys)
        of_source, of_target = ((k or self._known(n, [keys]))[keys] for n, k in enumerate(known))
        with (
            closing(RangeReading(self._plan, keys, parts.source, of_source)) as source,
            closing(RangeReading(self._plan, keys, parts.target, of_target)) as target,
        ):
            self._find_breaks(source, target, result)
            if self._every_row:
                self._digest_rows((source, target), result)
            result.source, result.target = source.checksum(), target.checksum()
            result.in_engine = self._in_engine[0] and bool(of_source), bool(of_target)
            result.bytes_moved = source.bytes_moved + target.bytes_moved
        return result

    def _known(self, side: int, ranges: Sequence[KeyRange]) -> Known:
        """Return the checksums that need no fetch: from an earlier target, or from the engine."""
        ranged = self._sides[side]
        known = {keys: (ranged.checksums or {}).get(keys) for keys in ranges}
        wanted = [keys for keys in ranges if not known[keys] and not keys.irregular]
        seeker = ranged.side.seeker
        if wanted and seeker and self._pushdown_pays and self._in_engine[side]:
            found = seeker.checksums(wanted, pushdown.most_rows(self._tuning))
            known |= zip(wanted, found, strict=True)
        return known

    def _find_breaks(self, source: RangeReading, target: RangeReading, result: RangeResult) -> None:
        repeats = any(checksum.duplicate_keys for checksum in checksums_of(source, target))
        rows_before = 0
        for rows, found in drill_down(self._plan, source, target, self._tuning.batch_bytes):
            breaks = set_unpaired_aside(found, (source, target), result)
            result.tally.count(breaks, self._so_far)
            result.examples.note_rows(rows, self._times)
            result.examples.note(breaks, rows, None if repeats else rows_before)
            rows_before += len(rows)
            for output, table in break_rows(breaks, self._outputs):
                result.set_aside(output, table)

    def _digest_rows(self, readings: Sequence[RangeReading], result: RangeResult) -> None:
        result.sums = [Accumulator() for _ in SIDES if self._accumulates]
        for place, (side, reading) in enumerate(zip(SIDES, readings, strict=True)):
            if carried := self._sides[place].row_sums.get(result.keys):
                result.sums[place] = Accumulator.restored(carried)
                continue
            for batch in reading.rows(self._plan.columns):
                digests = row_digests(self._plan, batch)
                if self._accumulates:
                    result.sums[place].add(digests)
                if Output.DIGESTS in self._outputs:
                    lines = row_lines(self._plan, side, batch, digests)
                    result.set_aside(Output.DIGESTS, lines)

    def _mostly_fetched(self, ranges: Sequence[RangeResult]) -> bool:
        """Return True if the drill-down fetched most columns. Pushdown then only adds a read."""
        fetched = sum(len(columns_to_fetch(self._plan, r.source, r.target)) for r in ranges)
        return 2 * fetched > len(ranges) * len(self._plan.pairs)
