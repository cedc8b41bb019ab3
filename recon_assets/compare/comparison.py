"""Runs one comparison of a source with a target, in its five steps."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass

from recon_assets.compare.execution import coverage
from recon_assets.compare.execution.scheduler import RangeLoop, RangePlan
from recon_assets.compare.execution.sinks import open_sinks
from recon_assets.compare.execution.task import Share, TablePair, Task
from recon_assets.compare.execution.totals import Totals
from recon_assets.compare.plan.precheck import Precheck, precheck
from recon_assets.compare.structure.model import StructureResult
from recon_assets.support.errors import InconclusiveError


@dataclass(frozen=True)
class Roots:
    """The root digest of each side. Only a comparison that covered every row has them."""

    source: str
    target: str


Output = Precheck | StructureResult | RangePlan | Totals | Roots


def compare(tables: TablePair, task: Task) -> Generator[Output]:
    """Compare the two tables, and yield each step's output as soon as it is known."""
    # 1. Pair the columns and freeze the plan. If asked, compare the structure too.
    checked = precheck(tables.source.table, tables.target, task.rules, task.mapping)
    yield checked
    if not (plan := checked.plan):
        return
    if task.rules.structure:
        from recon_assets.compare.structure.comparison import compare_structure  # loads sqlglot

        yield compare_structure(tables.source.table, tables.target, checked.stored, task.renamed)
    with (
        open_sinks(task.sinks, plan) as sinks,
        closing(RangeLoop(plan, tables, task, sinks)) as loop,
    ):
        # 2. Cut the source's keys into ranges.
        yield loop.plan_ranges()
        totals = loop.totals
        try:
            # 3 and 4. Checksum each range, and drill into those that differ.
            loop.compare_ranges()
            if not totals.stopped:
                loop.look_up_outside_window()
                # 5. Prove that the ranges held every row, and roll their checksums up.
                coverage.prove(totals, *loop.count_rows())
                totals.write_roots(sinks)
        except InconclusiveError as error:  # the breaks that were found before it still count
            loop.give_up(error)
        loop.leave_baseline()
        yield loop.conclude()
        if totals.complete:
            yield Roots(totals.source.rollup.root(), totals.target.rollup.root())


def prepare(tables: TablePair, task: Task, share: Share | None) -> Generator[Precheck | Totals]:
    """Do part of a later `compare`, and save it in the task's checkpoints.

    With no `share`, plan the ranges. With one, compare that share of the ranges, provided that they
    are already planned.
    """
    checked = precheck(tables.source.table, tables.target, task.rules, task.mapping)
    yield checked
    if not checked.plan:
        return
    with closing(RangeLoop(checked.plan, tables, task, {}, share)) as loop:
        if not share:
            loop.plan_ranges()
        elif loop.is_planned:
            loop.plan_ranges()
            try:
                loop.compare_ranges()
            except InconclusiveError as error:
                loop.give_up(error)
            yield loop.conclude()
