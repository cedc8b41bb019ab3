"""Runs one comparison of a source with a target, in its five steps."""

from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from typing import Any, Self

from recon_assets.compare.execution import coverage
from recon_assets.compare.execution.identity import plan_facts
from recon_assets.compare.execution.scheduler import RangeLoop
from recon_assets.compare.execution.sinks import OpenSink, Output, open_sinks
from recon_assets.compare.execution.task import OpenTables, Share, Task
from recon_assets.compare.execution.totals import Totals
from recon_assets.compare.plan.model import Plan
from recon_assets.compare.plan.precheck import Precheck, precheck
from recon_assets.compare.structure.model import StructureResult
from recon_assets.compare.verdict import problem_of
from recon_assets.engines.protocol import Table
from recon_assets.spec.structure import Waivers
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InconclusiveError, InputError, ReadError


@dataclass(frozen=True)
class Roots:
    """The root digest of each side. Only a comparison that covered every row has them."""

    source: str
    target: str


@dataclass
class StepResults:
    """What a comparison found. A step that it did not reach leaves its field empty."""

    checked: Precheck | None = None
    structure: StructureResult | None = None
    totals: Totals | None = None
    roots: Roots | None = None

    @property
    def plan(self) -> Plan | None:
        return self.checked.plan if self.checked else None

    @property
    def problems(self) -> list[Diagnostic]:
        return [
            *(self.checked.problems if self.checked else ()),
            *(self.structure.problems if self.structure else ()),
            *(self.totals.failures if self.totals else ()),
        ]


class Comparison:
    """One comparison of a source with a target. It can outlive the snapshots that it starts in.

    A `RetryableReadError` from `compare` or `prepare` means that those snapshots are of no more
    use. Call the method again with reopened tables, and it goes on from the last finished range.
    The task's sinks stay open across such calls, until the `with` block ends.
    """

    def __init__(self, task: Task) -> None:
        self.task, self.found = task, StepResults()
        self._loop: RangeLoop | None = None
        self._planned_on: tuple[Table, ...] = ()
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._cleanup.__exit__(*error)  # a sink that sees an error discards its file

    def compare(self, tables: OpenTables) -> StepResults:
        """Compare the two tables, and return what was found."""
        # 1. Pair the columns and freeze the plan. If asked, compare the structure too.
        if not (plan := self.freeze_plan(tables)):
            return self.found
        loop = self._range_loop(plan, self.task.sinks)  # first, as it logs every retry
        self._compare_structure(tables)
        with ExitStack() as readers:
            # 2. Cut the source's keys into ranges.
            sides = loop.plan_ranges(tables, readers)
            # 3 and 4. Checksum each range, and drill into those that differ.
            loop.compare_ranges(sides, tables.snapshots)
            if not loop.totals.stopped:
                loop.look_up_outside_window(tables)
                # 5. Prove that the ranges held every row, and roll their checksums up.
                coverage.prove(loop.totals, *loop.count_rows(sides))
                loop.write_roots()
        return self._conclude(loop)

    def prepare(self, tables: OpenTables, share: Share | None) -> StepResults:
        """Do part of a later `compare`, and save it in the task's checkpoints.

        With no `share`, plan the ranges. With one, compare that share of the ranges, provided that
        they are already planned.
        """
        if not (plan := self.freeze_plan(tables)):
            return self.found
        loop = self._range_loop(plan, {}, share)
        with ExitStack() as readers:
            if not share:
                loop.plan_ranges(tables, readers)
            elif loop.saved_work(tables).ranges:
                loop.compare_ranges(loop.plan_ranges(tables, readers), tables.snapshots)
                self._conclude(loop)
        return self.found

    def freeze_plan(self, tables: OpenTables) -> Plan | None:
        """Return the plan that the first tables gave. Reopened tables must give the same one."""
        rules, mapping = self.task.rules, self.task.mapping
        if not self.found.checked:
            self.found.checked = precheck(*tables.both, rules, mapping)
        elif (plan := self.found.plan) and tables.both != self._planned_on:
            again = None
            with suppress(InputError):
                again = precheck(*tables.both, rules, mapping).plan
            if not again or plan_facts(again, tables.both) != plan_facts(plan, self._planned_on):
                raise schema_drift()
        self._planned_on = tables.both
        return self.found.plan

    @property
    def next_range(self) -> int:
        """The number of the range that the next call goes on from."""
        return self._loop.position if self._loop else 0

    def note_retry(self, error: ReadError) -> None:
        """Count and log a failure for which the caller is about to reopen the tables."""
        if self._loop:
            self._loop.telemetry.retried(problem_of(error, self.task.rules).message)

    def give_up(self, error: InconclusiveError) -> StepResults:
        """End the comparison at an error, and return the breaks that were found before it.

        If no range was planned yet, there is nothing to return, and the error is raised again.
        """
        if not (self._loop and self._loop.totals.planned):
            raise error
        self._loop.totals.failures.append(problem_of(error, self.task.rules))
        return self._conclude(self._loop)

    def _compare_structure(self, tables: OpenTables) -> None:
        task, found = self.task, self.found
        if task.rules.structure and found.checked and not found.structure:
            from recon_assets.compare.structure.comparison import compare_structure  # loads sqlglot

            whole = compare_structure(
                *tables.both,
                found.checked.stored,
                task.renamed,
                task.table,
                is_live=bool(task.rules.settle),
                has_secrets=found.checked.has_secrets,
            )
            found.structure = whole.waiving(Waivers(task.rules.profile.waive).about)
            task.on_structure(found.structure)

    def _range_loop(
        self, plan: Plan, wanted: Mapping[Output, OpenSink], share: Share | None = None
    ) -> RangeLoop:
        """Return the range loop. The first call opens the wanted sinks and creates it."""
        if not self._loop:
            sinks = self._cleanup.enter_context(open_sinks(wanted, plan))
            loop = RangeLoop(plan, self.task, sinks, share)
            self._loop = self._cleanup.enter_context(closing(loop))
        return self._loop

    def _conclude(self, loop: RangeLoop) -> StepResults:
        self.found.totals = totals = loop.conclude()
        if totals.complete:
            self.found.roots = Roots(totals.source.rollup.root(), totals.target.rollup.root())
        return self.found


def schema_drift() -> InconclusiveError:
    return InconclusiveError("schema_drift", "A table's columns changed during the run. Run again.")
