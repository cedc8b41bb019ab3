"""The range loop. It hands ranges to workers and takes their results in order.

A worker retries a failed read in the same snapshot. Where that cannot help, the error goes up to
the caller, which reopens both tables. The loop keeps its place, and goes on from there.
"""

from collections.abc import Container, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import islice
from threading import Event

import pyarrow as pa

from recon_assets.canonical.batch import Key
from recon_assets.canonical.cells import Cells
from recon_assets.compare.breaks.model import as_text
from recon_assets.compare.execution.checkpoints import (
    Checkpoints,
    DeadLetter,
    Identity,
    ResumeState,
    load_in_order,
)
from recon_assets.compare.execution.identity import baseline_identity, checkpoint_identity
from recon_assets.compare.execution.outside_window import OutsideWindow
from recon_assets.compare.execution.range_result import RangeResult
from recon_assets.compare.execution.sinks import Output, Sinks
from recon_assets.compare.execution.task import OpenTables, RangePlan, Share, Task
from recon_assets.compare.execution.telemetry import Telemetry
from recon_assets.compare.execution.totals import Totals
from recon_assets.compare.execution.worker import MOST_RANGES, RangeWorker
from recon_assets.compare.incremental.carry import Carry
from recon_assets.compare.plan.model import Plan
from recon_assets.compare.ranges.planner import RangedSide, plan_ranges, sampled_ranges
from recon_assets.compare.runtime import retries
from recon_assets.compare.runtime.threads import both, in_order
from recon_assets.engines.protocol import Count
from recon_assets.spec.options import Options
from recon_assets.support import pulse
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InconclusiveError, SnapshotLostError
from recon_assets.support.visible import visible

RangedSides = tuple[RangedSide, RangedSide]
_MOST_IN_A_ROW = 8
_MOST_NAMED = 5  # in the diagnostics


class RangeLoop:
    """Compares the ranges in order, saves their checkpoints, and keeps the totals.

    Each step can be repeated in new snapshots, and then does only what is left. With a `share` the
    loop only saves checkpoints. The process that resumes from them adds up the totals.
    """

    def __init__(self, plan: Plan, task: Task, sinks: Sinks, share: Share | None = None) -> None:
        task = replace(task, tuning=replace(task.tuning, columns=len(plan.pairs)))
        self._plan, self._task, self._share = plan, task, share
        self._outside_window = OutsideWindow(plan, task.tuning, sinks)
        self._sinks = {**sinks, Output.OUTSIDE_WINDOW: self._outside_window}
        self.telemetry = Telemetry(task.tuning.thresholds, task.listener)
        self.totals = Totals.starting(plan, evidence=task.evidence)
        self._dead_letters = DeadLetters(plan, task.checkpoints, self.telemetry)
        self._carry = task.incremental and Carry(plan, task.tuning, task.incremental)
        self._identity: Identity | None = None  # of the checkpoints, once they were looked for
        self._resumed = ResumeState()
        self._ranges = task.ranges
        self._chosen: Container[int] = ()  # the ranges to compare: all, or a sample
        self.position = self._end = 0  # the next range to finish, and the end of the share
        self._snapshots_lost = 0  # while reading the range at `position`

    def saved_work(self, tables: OpenTables) -> ResumeState:
        """Return what earlier attempts saved for these tables. Only the first call looks it up."""
        if self._task.checkpoints and not self._identity:
            self._identity = checkpoint_identity(self._plan, tables, self._task)
            self._resumed = self._task.checkpoints.resume(self._identity)
            self._ranges = self._resumed.ranges or self._ranges
        return self._resumed

    def plan_ranges(self, tables: OpenTables, cleanup: ExitStack) -> RangedSides:
        """Open both sides to be read by range. The ranges are cut only if none are known yet."""
        plan, task, resumed = self._plan, self._task, self.saved_work(tables)
        if is_first := not self.totals.planned:
            task.progress.stage("Planning key ranges")
        sides = self._open_changes(tables, cleanup) or plan_ranges(
            plan,
            tables.source,
            tables.target,
            task.tuning,
            cleanup,
            given=self._ranges,
            seek=bool(self._share or resumed.finished or plan.rules.sample),
        )
        self.totals.snapshots[tables.snapshots] += 0  # listed even if no range is read in them
        self._is_immutable = tables.is_immutable
        if is_first:
            self._begin(*sides)
        return sides

    def compare_ranges(self, sides: RangedSides, snapshots: str) -> None:
        """Finish every range, from its checkpoint or from the tables, or make it a dead letter."""
        if self.position < self._end:
            self._compare_unfinished(*sides, snapshots)
            self._restore_until(self._end)

    def look_up_outside_window(self, tables: OpenTables) -> None:
        self._outside_window.look_up(tables.both, self.totals)

    def count_rows(self, sides: RangedSides) -> tuple[Count, Count]:
        """Return each side's own count of its rows."""
        attempts, stop = self._task.tuning.attempts, Event()
        source, target = (
            partial(retries.retry_in_snapshot(attempts, stop), side.count) for side in sides
        )
        return both(source, target, stop)

    def write_roots(self) -> None:
        self.totals.write_roots(self._sinks)

    def conclude(self) -> Totals:
        """Save the baseline, and return the totals with their telemetry, dead letters and notes."""
        totals = self.totals
        if self._carry:
            counts = totals.source.count, totals.target.count
            self._carry.conclude(self._ranges, counts if totals.complete else None)
        self.telemetry.report("end")
        totals.telemetry = self.telemetry.figures()
        totals.dead_letters = self._dead_letters.letters
        totals.failures[:0] = self._dead_letters.problems()
        totals.add_notes(self._plan, self._task.tuning, immutable=self._is_immutable)
        totals.notes += self._outside_window.notes(totals.tally.strays)
        if self._carry:
            totals.carried = self._carry.carried
            totals.notes += self._carry.notes
        if refusal := self._resumed.refusal:
            message = f"Everything was read again: {refusal}."
            totals.notes.append(Diagnostic("checkpoints_refused", message))
        return totals

    def close(self) -> None:
        self._outside_window.close()

    def _begin(self, source: RangedSide, target: RangedSide) -> None:
        """Save and report the planned ranges, and choose those that this loop compares."""
        task = self._task
        if task.checkpoints and self._identity and not self._resumed.ranges:
            task.checkpoints.begin(self._identity, source.ranges)
        self._ranges = source.ranges
        self.totals.planned = count = len(self._ranges)
        self._chosen = own = (self._share or Share(0, of=1)).places(count)
        self.position, self._end = own.start, own.stop
        if sample := self._plan.rules.sample:
            self._chosen = chosen = sampled_ranges(count, sample)
            self.totals.sampled = len(chosen)
        seeks = bool(source.side.seeker), bool(target.side.seeker)
        task.on_ranges(RangePlan(count, *seeks, resumed=len(self._resumed.finished)))
        task.progress.stage("Comparing", self.totals.sampled or count)

    def _compare_unfinished(self, source: RangedSide, target: RangedSide, snapshots: str) -> None:
        tuning = self._task.tuning
        waiting = (n for n in range(self.position, self._end) if n in self._chosen)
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
                        if results[-1].number < wanted[-1] - 1:  # else halting saves no work
                            self.telemetry.halt_if_most_differ(self.totals.tally)

    def _handle_results(
        self, results: Sequence[RangeResult], source: RangedSide, snapshots: str
    ) -> None:
        """Checkpoint a shard's results, and then finish or fail each of its ranges in order."""
        if checkpoints := self._task.checkpoints:
            # Carried ranges are not saved, since a resumed run would report them as read.
            read = (one for one in results if not (one.error or self._is_carried(one.number)))
            checkpoints.save(one.checkpoint(snapshots, self._task.attempt) for one in read)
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
        for saved in load_in_order(self._task.checkpoints, range(self.position, end)):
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
        # Do not stop if only the range of irregular keys is left, since it costs almost nothing.
        if fresh and self._plan.rules.fail_fast and self.position < self._end - 1:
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
        self.position, self._snapshots_lost = result.number + 1, 0
        self.telemetry.note(result, fresh=fresh, carried=self._is_carried(result.number))
        self._task.progress.advance(1)

    def _is_carried(self, number: int) -> bool:
        return bool(self._carry and self._carry.carries(self._ranges[number]))

    def _open_changes(self, tables: OpenTables, cleanup: ExitStack) -> RangedSides | None:
        """Open the sides of an incremental run, if it can carry any range over."""
        if not self._carry:
            return None
        if self._ranges:
            self._carry.give_up("this run was resumed, or had to open its tables again")
        elif Output.DIGESTS in self._task.outputs:
            self._carry.give_up(f"{Options.digests_out} reads every row")
        else:
            identity = baseline_identity(self._plan, tables, self._task)
            return self._carry.open_sides(identity, tables.both, cleanup)
        return None


class DeadLetters:
    """Records each failed range, and stops the run if too many fail in a row."""

    def __init__(self, plan: Plan, checkpoints: Checkpoints | None, telemetry: Telemetry) -> None:
        self._plan, self._checkpoints, self._telemetry = plan, checkpoints, telemetry
        self.letters: list[DeadLetter] = []
        self._in_a_row = 0

    def add(self, result: RangeResult, attempts: int) -> None:
        assert result.error, "only a failed range becomes a dead letter"
        reason = result.error.message(redact=bool(self._plan.rules.sensitive))
        lower, upper = self._shown(result.keys.lower), self._shown(result.keys.upper)
        letter = DeadLetter(result.number, lower, upper, reason, attempts)
        self.letters.append(letter)
        self._in_a_row += 1
        if self._checkpoints:
            self._checkpoints.dead_letter(letter)
        self._telemetry.emit("dead_letter", vars(letter))
        self._telemetry.warn("dead_letter", f"Range {letter.number} could not be read. {reason}")

    def end_streak(self) -> None:
        self._in_a_row = 0

    def stop_if_too_many(self) -> None:
        if self._in_a_row >= _MOST_IN_A_ROW:
            raise InconclusiveError(
                "read_failed",
                f"{_MOST_IN_A_ROW} ranges in a row failed, so the rest were not tried.",
            )

    def problems(self) -> list[Diagnostic]:
        return [Diagnostic("dead_letter", str(letter)) for letter in self.letters[:_MOST_NAMED]]

    def _shown(self, bound: Key | None) -> str | None:
        plan = self._plan
        cells = (
            Cells(pa.array([part], plan.pairs[n].common.storage))
            for n, part in enumerate(bound or ())
        )
        texts = (as_text(one, plan, n)[0].as_py() for n, one in enumerate(cells))
        return ", ".join(visible(text[:200]) for text in texts) or None
