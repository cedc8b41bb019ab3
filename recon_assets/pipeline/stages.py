"""Runs a job: opens the tables, compares the source with each target, and builds the results.

The stages share open snapshots, so they run as one generator. Each yields counts and digests, and
never rows. A stage that cannot run is left out, and every target still gets its result.
"""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial

from recon_assets.compare import comparison
from recon_assets.compare.comparison import Roots
from recon_assets.compare.execution.sinks import NoProgress, Progress, open_sinks
from recon_assets.compare.execution.task import Share, Task
from recon_assets.compare.execution.totals import Totals
from recon_assets.compare.plan.accounts import obstacles, remarks
from recon_assets.compare.plan.model import SIDES, SideName
from recon_assets.compare.plan.precheck import Precheck
from recon_assets.compare.structure.model import StructureResult
from recon_assets.compare.verdict import Outcome, problem_of
from recon_assets.engines.account import Account
from recon_assets.engines.files.listing import split_version
from recon_assets.pipeline.attempts import OpenPair
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.lag_hint import LagProbe
from recon_assets.pipeline.open_table import OpenTable
from recon_assets.pipeline.result import Result, SideRead
from recon_assets.pipeline.same_table import SAME_TABLE, compares_with_itself
from recon_assets.pipeline.settling import Settling, settle
from recon_assets.pipeline.shown_sql import shown_sql
from recon_assets.pipeline.unused_options import unused_options
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InconclusiveError, InputError, LedgerError

StageOutput = comparison.Output | Result
_Work = Callable[[OpenPair, Task], Generator[StageOutput]]
_LAKES = "delta", "iceberg"


def reconcile(job: Job, progress: Progress | None = None) -> Generator[tuple[str, StageOutput]]:
    """Yield each target's name with the output of each of its stages."""
    progress, unsettled = progress or NoProgress(), dict[str, Settling]()
    with closing(first_pass(job, progress)) as outputs:
        for name, output in outputs:
            if isinstance(output, Settling):
                unsettled[name] = output
            else:
                yield name, output
    yield from settled(unsettled, job, progress).items()


def first_pass(job: Job, progress: Progress) -> Generator[tuple[str, StageOutput | Settling]]:
    """As `reconcile`, but if breaks are to settle, a `Settling` takes the place of each result."""
    progress.stage("Checking schemas")
    with ExitStack() as cleanup:
        targets = _targets(job, progress, cleanup)
        # All are opened before any is read, so that their snapshots are as close as they can be.
        for target in targets:
            yield target.name, target.start(comparison.compare, cleanup)
        for target in targets:
            yield from ((target.name, output) for output in target.finish())
            yield target.name, target.conclude(cleanup.close if target is targets[-1] else None)


def settled(unsettled: Mapping[str, Settling], job: Job, progress: Progress) -> dict[str, Result]:
    """Wait for the breaks of some first passes, whose tables are closed, and return the results."""
    if job.rules.settle:
        settle(list(unsettled.values()), job.rules.settle, progress)
    return {name: one.conclude() for name, one in unsettled.items()}


def results(outputs: Iterable[tuple[str, StageOutput]]) -> dict[str, Result]:
    """Run the stages to the end, and keep each target's result."""
    return {name: output for name, output in outputs if isinstance(output, Result)}


def prepare(job: Job, share: Share | None = None) -> list[Diagnostic]:
    """Do part of a later `reconcile`, save it in the job's checkpoints, and return any problems.

    With no `share`, plan the ranges. With one, compare that share of the ranges.
    """
    with ExitStack() as cleanup:
        targets = _targets(job, NoProgress(), cleanup)
        for target in targets:
            target.start(partial(comparison.prepare, share=share), cleanup)
            list(target.finish())
    return [problem for target in targets for problem in target.problems]


def _targets(job: Job, progress: Progress, cleanup: ExitStack) -> list["_TargetComparison"]:
    source, problems = None, list[Diagnostic]()
    with _noting_problems(job, problems, alone=True):
        opened = OpenTable(job.source, job.databases.get("source"), shared=len(job.targets) > 1)
        source = cleanup.enter_context(closing(opened))
    return [_TargetComparison(job, name, source, list(problems), progress) for name in job.targets]


class _TargetComparison:
    """Runs the comparison with one target, and turns its errors into problems of its result."""

    def __init__(
        self,
        job: Job,
        name: str,
        source: OpenTable | None,
        problems: list[Diagnostic],
        progress: Progress,
    ) -> None:
        self.name, self.problems = name, problems
        self._job, self._task, self._started = job, job.task(name, progress), time.monotonic()
        self._source, self._settling = source, Settling(job, name) if job.rules.settle else None
        if self._settling:
            self._task = replace(self._task, sinks=self._settling.first_pass_sinks)
        self._target: OpenTable | None = None
        self._outputs: Iterator[StageOutput] = iter(())
        self._checked: Precheck | None = None
        self._structure: StructureResult | None = None
        self._totals: Totals | None = None
        self._roots: Roots | None = None
        self._is_trivial = False

    def start(self, work: _Work, cleanup: ExitStack) -> Precheck:
        """Open the target, and run the work as far as its pre-check."""
        with _noting_problems(self._job, self.problems):
            endpoint, within = self._job.targets[self.name], self._job.databases.get("target")
            opened = OpenTable(endpoint, within, beside=self._source)
            self._target = cleanup.enter_context(closing(opened))
            if self._source:
                tables = OpenPair(self._source, self._target, self._job, self._task)
                self._outputs = cleanup.enter_context(closing(work(tables, self._task)))
                self._keep(next(self._outputs))
                if self._checked and (plan := self._checked.plan):
                    self._is_trivial = compares_with_itself(self._source, self._target, plan)
        return replace(self._checked or Precheck(None), problems=tuple(self.problems))

    def finish(self) -> Iterator[StageOutput]:
        """Run the rest of the work."""
        with _noting_problems(self._job, self.problems):
            yield from map(self._keep, self._outputs)
            if not (self._checked and self._checked.plan):
                with open_sinks(self._task.sinks, None):  # so that no earlier run's file is left
                    pass

    def conclude(self, close_tables: Callable[[], None] | None) -> Result | Settling:
        """Return the result, or what will give it. `close_tables` is given if no one needs them."""
        result, job = self._result(), self._job
        tables = [opened.table for opened in (self._source, self._target) if opened]
        if self._settling:
            self._settling.begin(result, tables)
            return self._settling
        if result.outcome != Outcome.FAILED or not result.tally.by_type:
            return result
        probe, sides = LagProbe(result, tables), None
        if close_tables and not job.databases:  # a limit on connections has no room for both
            close_tables()
            sides = job.source, job.targets[self.name]
        return replace(result, later_hints=probe.hints(sides))

    def _result(self) -> Result:
        checked, totals = self._checked or Precheck(None), self._totals
        sides = zip(SIDES, (self._source, self._target), strict=True)
        tables = {side: opened.table for side, opened in sides if opened}
        accounts = {side: table.account() for side, table in tables.items()}
        for side, account in checked.accounts.items():
            accounts[side] = replace(accounts[side], unproven=account.unproven)
        notes = [*checked.notes, *(totals.notes if totals else ()), *remarks(accounts)]
        notes += self._structure.notes if self._structure else ()
        notes += [SAME_TABLE] if self._is_trivial else ()
        if self._source and self._target and not self._job.rules.many_tables:
            notes += unused_options([(s.endpoint, s.engine) for s in (self._source, self._target)])
        return Result(
            rules=checked.plan.rules if checked.plan else self._job.rules,
            tuning=self._job.tuning,
            source=_origin(self._source),
            target=_origin(self._target),
            seconds=time.monotonic() - self._started,
            problems=tuple(dict.fromkeys([*self.problems, *obstacles(accounts)])),
            notes=tuple(notes),
            plan=checked.plan,
            totals=totals,
            roots=self._roots,
            schemas={
                side: [(c.name, c.native) for c in table.columns]
                for side, table in tables.items()
                if self._may_show_names(side, accounts[side])
            },
            accounts=accounts,
            unmatched=checked.unmatched,
            unpaired=checked.unpaired,
            structure=self._structure,
            changes=checked.changes,
            is_trivial=self._is_trivial,
        )

    def _keep(self, output: StageOutput) -> StageOutput:
        match output:
            case Precheck():
                self._checked = output
                self.problems += output.problems
            case StructureResult():
                self._structure = output
                self.problems += output.problems
            case Totals():
                self._totals = output
                self.problems += output.failures
            case Roots():
                self._roots = output
        return output

    def _may_show_names(self, side: SideName, account: Account) -> bool:
        """Whether this side's column names may be shown.

        Names from a file's first row may be sensitive values, until the pre-check has cleared them.
        """
        if not (self._job.rules.sensitive and account.heading):
            return True
        return self._checked is not None and side not in self._checked.names_withheld


@contextmanager
def _noting_problems(
    job: Job, problems: list[Diagnostic], *, alone: bool = False
) -> Iterator[None]:
    """Turn an error into a problem, so that the other tables are still compared.

    A ledger error is always raised. So is a wrong call that leaves nothing else to compare: one
    about the source (`alone`) or the only target, unless the run covers several tables.
    """
    try:
        yield
    except LedgerError:
        raise
    except (InconclusiveError, InputError) as error:
        problem = problem_of(error, job.rules)
        wrong_call = isinstance(error, InputError)
        if wrong_call and not job.rules.many_tables and (alone or len(job.targets) == 1):
            raise InputError(problem.message) from None
        problems.append(problem)


def _origin(opened: OpenTable | None) -> SideRead:
    if not opened:
        return SideRead()
    table, endpoint = opened.table, opened.endpoint
    version = split_version(endpoint.location)[1] if opened.engine.name in _LAKES else None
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
