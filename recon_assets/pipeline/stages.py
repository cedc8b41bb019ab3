"""Runs a job: opens the tables, compares the source with each target, and builds the results.

A stage that cannot run is left out, and every target still gets its result.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from recon_assets.compare.comparison import Comparison, Roots, StepResults
from recon_assets.compare.execution.sinks import NoProgress, Progress, open_sinks
from recon_assets.compare.execution.task import OpenTables, RangePlan, Share
from recon_assets.compare.execution.totals import Totals
from recon_assets.compare.hints.findings import LagProbe
from recon_assets.compare.plan.accounts import obstacles, remarks
from recon_assets.compare.plan.model import SIDES, SideName
from recon_assets.compare.plan.precheck import Precheck
from recon_assets.compare.runtime import retries
from recon_assets.compare.structure.model import StructureResult, unused_waivers
from recon_assets.compare.verdict import Outcome, problem_of
from recon_assets.engines.account import Account
from recon_assets.engines.engine import Capability
from recon_assets.engines.files.listing import split_version
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.open_table import OpenTable, TablePair
from recon_assets.pipeline.result import Result, SideRead
from recon_assets.pipeline.same_table import SAME_TABLE, compares_with_itself
from recon_assets.pipeline.settling import Settling, settle
from recon_assets.pipeline.shown_sql import shown_sql
from recon_assets.pipeline.unused_options import unused_options
from recon_assets.spec.structure import Waivers
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import (
    InconclusiveError,
    InputError,
    LedgerError,
    RetryableReadError,
)


def _ignore(target: str, output: Any) -> None:
    pass


@dataclass(frozen=True)
class StageListener:
    """Callbacks that receive a target's name and each stage's output, as the stage ends.

    They are called on the caller's thread, in this order. The outputs hold counts and digests.
    """

    on_precheck: Callable[[str, Precheck], None] = _ignore
    on_structure: Callable[[str, StructureResult], None] = _ignore
    on_ranges: Callable[[str, RangePlan], None] = _ignore
    on_totals: Callable[[str, Totals], None] = _ignore
    on_roots: Callable[[str, Roots], None] = _ignore
    on_result: Callable[[str, Result], None] = _ignore


NO_LISTENER = StageListener()


class FirstPass(NamedTuple):
    """One target's result before settling. It is final if there is no `settling`."""

    result: Result
    settling: Settling | None = None

    def conclude(self) -> Result:
        """Return the final result. Call it once, after `settle_together`."""
        return self.settling.conclude() if self.settling else self.result


def reconcile(
    job: Job, progress: Progress | None = None, listener: StageListener = NO_LISTENER
) -> dict[str, Result]:
    """Compare the source with each target, and return the results by target."""
    progress = progress or NoProgress()
    passes, results = first_pass(job, progress, listener), {}
    settle_together(passes.values(), job, progress)
    for name, one in passes.items():
        results[name] = one.conclude()
        if one.settling:
            listener.on_result(name, results[name])
    return results


def first_pass(
    job: Job, progress: Progress, listener: StageListener = NO_LISTENER
) -> dict[str, FirstPass]:
    """Compare the source with each target, and close the tables. No break is read again yet."""
    progress.stage("Checking schemas")
    with ExitStack() as tables:
        targets, passes = _open_targets(job, progress, listener, tables), {}
        for target in targets:
            target.run(Comparison.compare)
            passes[target.name] = target.conclude(tables.close if target is targets[-1] else None)
        return passes


def settle_together(passes: Iterable[FirstPass], job: Job, progress: Progress) -> None:
    """Give the breaks of some first passes time to settle, if the job asks for that."""
    if job.rules.settle:
        settle([one.settling for one in passes if one.settling], job.rules.settle, progress)


def prepare(job: Job, share: Share | None = None) -> list[Diagnostic]:
    """Do part of a later `reconcile`, save it in the job's checkpoints, and return any problems.

    With no `share`, plan the ranges. With one, compare that share of the ranges.
    """
    with ExitStack() as tables:
        targets = _open_targets(job, NoProgress(), NO_LISTENER, tables)
        for target in targets:
            target.run(partial(Comparison.prepare, share=share))
    return [problem for target in targets for problem in target.problems]


def _open_targets(
    job: Job, progress: Progress, listener: StageListener, cleanup: ExitStack
) -> list["_TargetRun"]:
    """Open and pre-check every table before any is read, so that their snapshots are close."""
    source, errors = None, list[Diagnostic]()
    with _noting_errors(job, errors, of_source=True):
        opened = OpenTable(job.source, job.database_of("source"), shared=len(job.targets) > 1)
        source = cleanup.enter_context(closing(opened))
    targets = [_TargetRun(job, name, source, errors, progress, listener) for name in job.targets]
    for target in targets:
        target.open(cleanup)
    return targets


class _TargetRun:
    """Runs the comparison with one target, and turns its errors into problems of its result."""

    def __init__(
        self,
        job: Job,
        name: str,
        source: OpenTable | None,
        errors: Iterable[Diagnostic],
        progress: Progress,
        listener: StageListener,
    ) -> None:
        self.name, self._job, self._listener = name, job, listener
        self._errors, self._started = list(errors), time.monotonic()
        self._settling = Settling(job, name) if job.rules.settle else None
        task = job.task(name, progress)
        self._comparison = Comparison(
            replace(
                task,
                sinks=self._settling.first_pass_sinks if self._settling else task.sinks,
                on_structure=partial(listener.on_structure, name),
                on_ranges=self._note_ranges,
            )
        )
        self._source = source
        self._target: OpenTable | None = None
        self._pair: TablePair | None = None  # once both are open
        self._is_trivial = False
        self._range_plan: RangePlan | None = None

    @property
    def problems(self) -> list[Diagnostic]:
        return [*self._comparison.found.problems, *self._errors]

    def open(self, cleanup: ExitStack) -> None:
        """Open the target, and pre-check it against the source."""
        job, source = self._job, self._source
        with _noting_errors(job, self._errors):
            database = job.database_of("target", self.name)
            target = OpenTable(job.targets[self.name], database, beside=source)
            self._target = cleanup.enter_context(closing(target))
            if source:
                self._pair = TablePair(source, target)
                if plan := self._comparison.freeze_plan(self._pair.current()):
                    self._is_trivial = compares_with_itself(source, target, plan)
        checked = self._comparison.found.checked or Precheck(None)
        self._listener.on_precheck(self.name, replace(checked, problems=tuple(self.problems)))

    def run(self, work: Callable[[Comparison, OpenTables], StepResults]) -> None:
        """Do the work to its end, reopening the tables whenever their snapshots are lost."""
        with _noting_errors(self._job, self._errors), self._comparison as comparison:
            if not (self._pair and comparison.found.plan):
                with open_sinks(comparison.task.sinks, None):  # so that no older file is left
                    return
            try:
                found = _with_reopening(work, comparison, self._pair)
            except InconclusiveError as error:
                found = comparison.give_up(error)
            if found.totals:
                self._listener.on_totals(self.name, found.totals)
            if found.roots:
                self._listener.on_roots(self.name, found.roots)

    def conclude(self, close_tables: Callable[[], None] | None) -> FirstPass:
        """Return the first pass's result. `close_tables` is given if no other target needs them."""
        result, pair = self._result(), self._pair
        if self._settling:
            self._settling.begin(result, pair)
            return FirstPass(result, self._settling)
        plan, totals = result.plan, result.totals
        if pair and plan and totals and result.outcome == Outcome.FAILED and totals.tally.by_type:
            probe = LagProbe(plan, totals.examples, result.tuning, pair.tables)
            lag = probe.by_time()
            # An open database may already hold every connection that its limit allows.
            if close_tables and not self._job.databases:
                close_tables()
                if probe.can_read_again and not lag:
                    with suppress(InconclusiveError, InputError), pair.reopened() as tables:
                        lag = probe.by_reading(tables)
            result = replace(result, later_hints=lag)
        self._listener.on_result(self.name, result)
        return FirstPass(result)

    def _note_ranges(self, planned: RangePlan) -> None:
        self._range_plan = planned
        self._listener.on_ranges(self.name, planned)

    def _result(self) -> Result:
        found = self._comparison.found
        checked, totals = found.checked or Precheck(None), found.totals
        sides = zip(SIDES, (self._source, self._target), strict=True)
        tables = {side: opened.table for side, opened in sides if opened}
        accounts = {side: table.account() for side, table in tables.items()}
        for side, account in checked.accounts.items():
            accounts[side] = replace(accounts[side], unproven=account.unproven)
        notes = [*checked.notes, *(totals.notes if totals else ()), *remarks(accounts)]
        notes += found.structure.notes if found.structure else ()
        notes += [SAME_TABLE] if self._is_trivial else ()
        if self._source and self._target and not self._job.rules.many_tables:
            notes += unused_options([(s.endpoint, s.engine) for s in (self._source, self._target)])
        if checked.plan and not self._job.rules.many_tables:
            notes += unused_waivers(Waivers(self._job.rules.profile.waive), [found.structure])
        has_secrets = bool(self._job.rules.sensitive)
        return Result(
            rules=checked.plan.rules if checked.plan else self._job.rules,
            tuning=self._job.tuning,
            source=_side_read(self._source),
            target=_side_read(self._target),
            seconds=time.monotonic() - self._started,
            problems=tuple(dict.fromkeys([*self.problems, *obstacles(accounts)])),
            notes=tuple(notes),
            plan=checked.plan,
            totals=totals,
            roots=found.roots,
            schemas={
                side: [(c.name, c.unlabelled if has_secrets else c.native) for c in table.columns]
                for side, table in tables.items()
                if self._may_show_names(side, accounts[side])
            },
            accounts=accounts,
            unmatched=checked.unmatched,
            unpaired=checked.unpaired,
            structure=found.structure,
            changes=checked.changes,
            is_trivial=self._is_trivial,
            checked=checked if checked.plan else replace(checked, problems=tuple(self.problems)),
            range_plan=self._range_plan,
        )

    def _may_show_names(self, side: SideName, account: Account) -> bool:
        """Return True if this side's column names may be shown.

        Names from a file's first row may be sensitive values, until the pre-check has cleared them.
        """
        if not (self._job.rules.sensitive and account.heading):
            return True
        checked = self._comparison.found.checked
        return checked is not None and side not in checked.names_withheld


def _with_reopening(
    work: Callable[[Comparison, OpenTables], StepResults], comparison: Comparison, pair: TablePair
) -> StepResults:
    """Call `work`, and call it again in new snapshots after each retryable failure.

    The count of failures starts again whenever the comparison has moved past another range.
    """
    failures, position = 0, comparison.next_range
    while True:
        try:
            pair.reopen(same_files=True)
            return work(comparison, pair.current())
        except RetryableReadError as error:
            failures = failures + 1 if position == comparison.next_range else 0
            position = comparison.next_range
            if failures >= comparison.task.tuning.attempts:
                raise
            comparison.note_retry(error)
        pair.close()  # both, since snapshots taken far apart would differ for that reason alone
        time.sleep(retries.backoff(failures))


@contextmanager
def _noting_errors(
    job: Job, errors: list[Diagnostic], *, of_source: bool = False
) -> Iterator[None]:
    """Turn an error into a diagnostic, so that the other tables are still compared.

    A `LedgerError` is always raised. So is an `InputError` about the source or the only target,
    which leaves nothing to compare, unless the run covers several tables.
    """
    try:
        yield
    except LedgerError:
        raise
    except (InconclusiveError, InputError) as error:
        problem = problem_of(error, job.rules)
        is_all = not job.rules.many_tables and (of_source or len(job.targets) == 1)
        if isinstance(error, InputError) and is_all:
            raise InputError(problem.message) from None
        errors.append(problem)


def _side_read(opened: OpenTable | None) -> SideRead:
    if not opened:
        return SideRead()
    table, endpoint = opened.table, opened.endpoint
    has_versions = opened.engine.can(Capability.VERSIONS)
    version = split_version(endpoint.location)[1] if has_versions else None
    saved = vars(endpoint.file_options).items()
    return SideRead(
        table=table.label,
        snapshot=table.snapshot,
        where=shown_sql(endpoint.where, endpoint.sensitive),
        query=shown_sql(endpoint.query, endpoint.sensitive),
        version=None if version is None else str(version),
        engine=opened.engine.name,
        file_options={n: v for n, v in saved if v is not None and n in opened.engine.file_options},
    )
