"""The range loop. It hands ranges to workers and takes their results in order.

A failed read is retried at two levels. A worker retries in the same snapshot. Where that cannot
help, the loop reopens both tables and resumes from the last range that it finished.
"""

from collections.abc import Callable, Container, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from threading import Event
from typing import TypeVar

import tenacity

from recon_assets.compare.execution.checkpoints import Identity, ResumeState, load_in_order
from recon_assets.compare.execution.dead_letters import DeadLetters
from recon_assets.compare.execution.outside_window import OutsideWindow
from recon_assets.compare.execution.range_result import RangeResult
from recon_assets.compare.execution.sinks import Output, Sinks
from recon_assets.compare.execution.task import Share, TablePair, Task
from recon_assets.compare.execution.telemetry import Telemetry
from recon_assets.compare.execution.totals import Totals
from recon_assets.compare.execution.worker import MOST_RANGES, RangeWorker
from recon_assets.compare.incremental.carry import Carry
from recon_assets.compare.plan.model import Plan
from recon_assets.compare.ranges.planner import RangedSide, plan_ranges
from recon_assets.compare.ranges.sampling import sampled_ranges
from recon_assets.compare.runtime import retries
from recon_assets.compare.runtime.threads import both, in_order
from recon_assets.compare.verdict import problem_of
from recon_assets.engines.protocol import Count
from recon_assets.support import pulse
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InconclusiveError, RetryableReadError, SnapshotLostError

T = TypeVar("T")


@dataclass(frozen=True)
class RangePlan:
    """A summary of the planned ranges."""

    ranges: int
    source_seeks: bool
    target_seeks: bool
    resumed: int


class RangeLoop:
    """Compares the ranges in order, saves their checkpoints, and reopens tables after failures.

    With a `share` it only saves checkpoints. The process that resumes from them adds up the totals.
    """

    def __init__(
        self, plan: Plan, tables: TablePair, task: Task, sinks: Sinks, share: Share | None = None
    ) -> None:
        task = replace(task, tuning=replace(task.tuning, columns=len(plan.pairs)))
        self._plan, self._tables, self._task, self._share = plan, tables, task, share
        self._outside_window = OutsideWindow(plan, task.tuning, sinks)
        self._sinks = {**sinks, Output.OUTSIDE_WINDOW: self._outside_window}
        self._telemetry = Telemetry(task.tuning.thresholds, task.listener)
        self.totals = Totals.starting(plan, evidence=task.evidence)
        self._dead_letters = DeadLetters(plan, task.checkpoints, self._telemetry)
        self._sides: tuple[RangedSide, RangedSide] | None = None
        self._cleanup = ExitStack()
        self._position = self._end = 0  # the next range to finish, and the end of the share
        self._snapshots_lost = 0  # while reading the range at `_position`
        self._chosen: Container[int] = ()  # the ranges to compare: all, or a sample
        self._resumed = ResumeState()
        if task.checkpoints:
            self._identity = self._retry_in_new_snapshots(self._identify)
            self._resumed = task.checkpoints.resume(self._identity)
        self._ranges = self._resumed.ranges or task.ranges
        self._carry = task.incremental and Carry(plan, task.tuning, task.incremental)

    @property
    def is_planned(self) -> bool:
        return bool(self._ranges)

    def plan_ranges(self) -> RangePlan:
        """Take the ranges of an earlier attempt, or else cut new ones and save them."""
        self._task.progress.stage("Planning key ranges")
        source, target = self._retry_in_new_snapshots(self._open_sides)
        if self._task.checkpoints and not self._resumed.ranges:
            self._task.checkpoints.begin(self._identity, source.ranges)
        self._ranges = source.ranges
        self.totals.planned = count = len(self._ranges)
        own = (self._share or Share(0, of=1)).places(count)
        self._position, self._end = own.start, own.stop
        self._chosen = own
        if sample := self._plan.rules.sample:
            self._chosen = chosen = sampled_ranges(count, sample)
            self.totals.sampled = len(chosen)
        seeks = bool(source.side.seeker), bool(target.side.seeker)
        return RangePlan(count, *seeks, resumed=len(self._resumed.finished))

    def compare_ranges(self) -> None:
        """Finish every range, from its checkpoint or from the tables, or make it a dead letter."""
        self._task.progress.stage("Comparing", self.totals.sampled or len(self._ranges))
        self._retry_in_new_snapshots(self._compare_unfinished)
        self._restore_until(self._end)

    def look_up_outside_window(self) -> None:
        def look_up() -> None:
            self._open_sides()
            tables = self._tables.source.table, self._tables.target
            self._outside_window.look_up(tables, self.totals)

        self._retry_in_new_snapshots(look_up)

    def count_rows(self) -> tuple[Count, Count]:
        """Return each side's own row count, from the last snapshot if that is still open."""

        def count() -> tuple[Count, Count]:
            attempts, stop = self._task.tuning.attempts, Event()
            source, target = (
                partial(retries.retry_in_snapshot(attempts, stop), side.count)
                for side in self._open_sides()
            )
            return both(source, target, stop)

        return self._retry_in_new_snapshots(count)

    def leave_baseline(self) -> None:
        """Save what the next incremental run can carry over."""
        totals = self.totals
        if self._carry:
            counts = totals.source.count, totals.target.count
            self._carry.conclude(self._ranges, counts if totals.complete else None)

    def give_up(self, error: InconclusiveError) -> None:
        """Record the error that ended the comparison early."""
        self.totals.failures.append(problem_of(error, self._plan.rules))

    def conclude(self) -> Totals:
        """Add the telemetry, the dead letters and the notes to the totals, and return them."""
        totals = self.totals
        self._telemetry.report("end")
        totals.telemetry = self._telemetry.figures()
        totals.dead_letters = self._dead_letters.letters
        totals.failures[:0] = self._dead_letters.problems()
        totals.add_notes(self._plan, self._task.tuning, immutable=self._tables.is_immutable)
        totals.notes += self._outside_window.notes(totals.tally.strays)
        if self._carry:
            totals.carried = self._carry.carried
            totals.notes += self._carry.notes
        if refusal := self._resumed.refusal:
            message = f"Everything was read again: {refusal}."
            totals.notes.append(Diagnostic("checkpoints_refused", message))
        return totals

    def close(self) -> None:
        self._cleanup.close()
        self._outside_window.close()

    def _compare_unfinished(self) -> None:
        source, target = self._open_sides()
        tuning, snapshots = self._task.tuning, self._tables.snapshots
        waiting = (n for n in range(self._position, self._end) if n in self._chosen)
        wanted = [n for n in waiting if n not in self._resumed.finished]
        worker = RangeWorker(self._plan, source, target, self._task, self.totals.tally)
        hashed = [n for n in wanted if not self._is_carried(n)]
        both(lambda: worker.choose_pushdown(hashed), lambda: None, worker.stop)
        worker.survey(wanted)
        # After a lost snapshot, read ranges one at a time to find any that kills the connection.
        singly = (tuning.jobs + 1) * MOST_RANGES if self._snapshots_lost else 0
        with closing(worker.shards(set(wanted), set(wanted).difference(hashed), singly)) as shards:
            for some, jobs in ((islice(shards, singly), 1), (shards, tuning.jobs)):
                with closing(in_order(worker.compare, some, jobs, worker.stop)) as finished:
                    for results in finished:
                        self._handle_results(results, source, snapshots)
                        if self.totals.stopped:
                            return
                        if results[-1].number < wanted[-1] - 1:  # no use halting at the end
                            self._telemetry.halt_if_most_differ(self.totals.tally)

    def _handle_results(
        self, results: Sequence[RangeResult], source: RangedSide, snapshots: str
    ) -> None:
        """Checkpoint a shard's results, and then finish or fail each of its ranges in order."""
        if checkpoints := self._task.checkpoints:
            # A run that resumes would take a carried range for one that was read.
            read = (one for one in results if not (one.error or self._is_carried(one.number)))
            checkpoints.save([one.checkpoint(snapshots, self._task.attempt) for one in read])
        for result in results:
            self._restore_until(result.number)
            if self.totals.stopped:
                result.close()
                continue
            if result.error:
                self._fail(result)
                continue
            self._finish(result, snapshots, fresh=True)
            if source.checksums is not None:
                source.checksums[result.keys] = result.source

    def _restore_until(self, end: int) -> None:
        """Finish the remaining ranges before `end` from their checkpoints."""
        if self._share or self.totals.sampled or self.totals.stopped:
            return
        for saved in load_in_order(self._task.checkpoints, range(self._position, end)):
            result = RangeResult.restored(saved, self._ranges[saved.number], self._plan)
            if result.read_by != self._task.attempt:
                self.totals.resumed[saved.snapshots] += 1
            self._finish(result, saved.snapshots, fresh=False)

    def _finish(self, result: RangeResult, snapshots: str, *, fresh: bool) -> None:
        with closing(result):
            if not self._share:
                for output, rows in result.outputs():
                    self._sinks[output].write(rows)
                self.totals.add(result, snapshots, self._sinks)
            if self._carry:
                checksums = result.source, result.target
                self._carry.add(result.number, result.keys, checksums, result.sums)
        self._dead_letters.end_streak()
        pulse.beat()
        self._move_past(result, fresh=fresh)
        # With only the range of irregular keys left, a whole result costs next to nothing.
        if fresh and self._plan.rules.fail_fast and self._position < self._end - 1:
            self.totals.stopped = bool(self.totals.tally.by_type)

    def _fail(self, result: RangeResult) -> None:
        """Make the range a dead letter, unless it can still be retried in a new snapshot."""
        lost = result.error if isinstance(result.error, SnapshotLostError) else None
        self._snapshots_lost += bool(lost)
        if not lost or self._snapshots_lost >= self._task.tuning.attempts:
            self._dead_letters.add(result, max(result.attempts, self._snapshots_lost))
            self._move_past(result, fresh=True)
            self._dead_letters.stop_if_too_many()
        if lost:
            raise lost

    def _move_past(self, result: RangeResult, *, fresh: bool) -> None:
        self._position, self._snapshots_lost = result.number + 1, 0
        self._telemetry.note(result, fresh=fresh, carried=self._is_carried(result.number))
        self._task.progress.advance(1)

    def _is_carried(self, number: int) -> bool:
        return bool(self._carry and self._carry.carries(self._ranges[number]))

    def _identify(self) -> Identity:
        self._tables.ensure_open(self._plan)
        return self._tables.identity(self._plan)

    def _open_sides(self) -> tuple[RangedSide, RangedSide]:
        if not self._sides:
            self._tables.ensure_open(self._plan)
            self._sides = self._open_changes() or plan_ranges(
                self._plan,
                self._tables.source,
                self._tables.target,
                self._task.tuning,
                self._cleanup,
                given=self._ranges,
                seek=bool(self._share or self._resumed.finished or self._plan.rules.sample),
            )
            self.totals.snapshots[self._tables.snapshots] += 0  # listed even if it reads no range
        return self._sides

    def _open_changes(self) -> tuple[RangedSide, RangedSide] | None:
        """Open the sides of an incremental run, if it can carry any range over."""
        if not self._carry:
            return None
        if self.is_planned:
            self._carry.give_up("this one was resumed, or had to open its tables again")
        elif Output.DIGESTS in self._task.outputs:
            self._carry.give_up("--digests-out reads every row")
        else:
            tables, identity = self._tables, self._tables.lasting_identity(self._plan)
            return self._carry.open_sides(
                identity, (tables.source.table, tables.target), self._cleanup
            )
        return None

    def _retry_in_new_snapshots(self, work: Callable[[], T]) -> T:
        """Run `work`, and retry it in new snapshots after each retryable failure.

        The count of failures is reset whenever the loop has moved past another range.
        """
        failures, position = 0, self._position

        def count_failure(_: tenacity.RetryCallState) -> None:
            nonlocal failures, position
            failures, position = failures + 1 if position == self._position else 0, self._position

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(RetryableReadError),
            after=count_failure,
            stop=lambda _: failures >= self._task.tuning.attempts,
            wait=lambda _: retries.backoff(failures),
            before_sleep=self._close_tables,
            reraise=True,
        )(work)

    def _close_tables(self, state: tenacity.RetryCallState) -> None:
        """Close both tables, since snapshots taken far apart would differ for that alone."""
        if state.outcome and isinstance(error := state.outcome.exception(), RetryableReadError):
            self._telemetry.retried(problem_of(error, self._plan.rules).message)
        self._sides = None
        self._cleanup.close()
        self._tables.close()
