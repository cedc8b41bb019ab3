"""Run a spec for one period: compare, investigate the breaks, sign and record the result."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import (
    AbstractContextManager,
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from threading import Event, Thread
from typing import Any, TypeVar

from recon_assets.compare.execution.sinks import NoProgress, Output, Progress, already_open
from recon_assets.compare.execution.task import Share
from recon_assets.compare.runtime.spill import SpilledTables
from recon_assets.control.alerts.case_alerts import alert_on_fleeting_breaks
from recon_assets.control.alerts.run_alerts import (
    alert_on_failed_runs,
    alert_on_lost_structure,
    alert_on_stalled_runs,
)
from recon_assets.control.cases.investigate import Investigation
from recon_assets.control.connection_limits import with_reserved_connections
from recon_assets.control.runs.endings import end, end_dead_runs, fail, reason_for
from recon_assets.control.runs.investigation import FollowUp, TableBreaks
from recon_assets.control.runs.jobs import RunJobs
from recon_assets.control.runs.manifest import manifest
from recon_assets.control.runs.metrics import Monitor
from recon_assets.control.state import State
from recon_assets.evidence.archive import Evidence
from recon_assets.evidence.bundle import Manifest, place_of
from recon_assets.ledger import runs
from recon_assets.ledger.checkpoints import (
    all_dead_letters,
)
from recon_assets.ledger.database import Ledger
from recon_assets.ledger.roster import lateness
from recon_assets.ledger.runs import RunRow
from recon_assets.pipeline.databases.result import DatabaseResult, TargetResult, summaries
from recon_assets.pipeline.databases.scheduler import prepare_tables
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.result import Result, combined_json, worst_outcome
from recon_assets.pipeline.run_files import BreakRecords
from recon_assets.pipeline.spark import compare_on_spark
from recon_assets.pipeline.stages import NO_LISTENER, StageListener, prepare, reconcile
from recon_assets.pipeline.statement import stated
from recon_assets.report.money import with_money, with_money_of_tables
from recon_assets.spec import names
from recon_assets.spec.history import SpecHistory
from recon_assets.spec.models import Spec
from recon_assets.spec.options import Options
from recon_assets.spec.timetable import Lateness, Period, Timetable
from recon_assets.support import clock, pulse
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import (
    InputError,
    LeaseLostError,
    LedgerError,
    ReconError,
)
from recon_assets.support.visible import printable

T = TypeVar("T")
DatabaseListener = Callable[[str, DatabaseResult], None]  # gets a target and its result
_MAX_INTERVAL = 60  # seconds


@dataclass
class RecordedRun:
    """One recorded run. `results`, `investigated` and `evidence` are filled in as it proceeds."""

    state: State
    spec: Spec
    period: Period
    launched_by: str
    memory: int | None = None  # overrides the spec's budget
    run_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    attempt: str | None = None  # set when several processes share the run's ranges
    results: dict[str, TargetResult] = field(default_factory=dict)
    investigated: dict[str, Investigation] = field(default_factory=dict)
    evidence: Evidence | None = None
    late: Lateness | None = None
    notes: list[Diagnostic] = field(default_factory=list)  # about the run, not its result
    _history: SpecHistory = field(init=False, repr=False)  # as it was when the run started
    _records: BreakRecords = field(init=False, repr=False, default_factory=BreakRecords)

    def execute(
        self,
        progress: Progress | None = None,
        listener: StageListener = NO_LISTENER,
        *,
        fresh: bool = False,
        on_spark: bool = False,
        on_database: DatabaseListener = lambda target, found: None,
    ) -> None:
        """Do the run, and report each stage of its comparisons to the listener.

        The tables of a database interleave their stages, so `on_database` gets all of a target's
        at once. The run resumes from an earlier attempt's checkpoints, unless `fresh` is set.
        """
        Timetable(self.spec).check_closed(self.period, clock.now())
        if on_spark and self.spec.is_database:
            raise InputError(
                f"{Options.executor('spark')} is for one table, and {self.spec.name} covers a "
                "database. Spread its tables over workers with `steps`."
            )
        progress = progress or NoProgress()
        with ExitStack() as cleanup:
            self._records = cleanup.enter_context(closing(BreakRecords()))
            row = cleanup.enter_context(self._recorded())
            progress.stage("Waiting for its turn")
            cleanup.enter_context(self._period_lease())
            if fresh:
                self._patiently(self._jobs.discard_checkpoints)
            monitor = Monitor(self.state, self.spec, self.period)
            job = replace(self._job(monitor), evidence=True)
            job = self._jobs.with_baselines(job, self.run_id, fresh=fresh)
            with with_reserved_connections(self.state.ledger, job) as job:
                if on_spark:
                    compare_on_spark(self._equipping()(job), progress, self.spec.steps)
                cleanup.enter_context(
                    heartbeat(self.state.ledger, self.run_id, self.spec.stall_after)
                )
                if self.spec.is_database:
                    self._compare_database(job, row, progress, on_database)
                else:
                    self._compare_table(job, row, progress, listener)
            monitor.flush()
            self.notes += monitor.notes.values()
            progress.stage("Investigating")
            self._investigate(progress)
            self._patiently(self._jobs.discard_what_is_spent, self.results)
            self._conclude(row)
            monitor.resolve(self.results)

    def prepare(self, share: Share | None = None) -> list[Diagnostic]:
        """Plan the ranges, or compare one `share` of the work, and save checkpoints for the run."""
        Timetable(self.spec).check_closed(self.period, clock.now())
        monitor = Monitor(self.state, self.spec, self.period, share.number if share else None)
        job = replace(self._job(monitor), deferred_outputs=frozenset({Output.RECORDS}))
        with ExitStack() as cleanup:
            cleanup.enter_context(nullcontext() if share else self._period_lease())
            job = cleanup.enter_context(with_reserved_connections(self.state.ledger, job))
            cleanup.callback(monitor.flush)
            with_stores = self._jobs.checkpointing(for_another_process=True)
            if not self.spec.is_database:
                return prepare(with_stores(job), share)
            tables = cleanup.enter_context(self._jobs.tables(job))
            return prepare_tables(
                job, tables.databases.values(), lambda t: with_stores(tables.job_for(t)), share
            )

    def skip(self, reason: str) -> None:
        """Record and sign the run as skipped, without reading any table."""
        if not reason.strip():
            raise InputError("A run can be skipped only with a reason.")
        with self._recorded() as row:
            self._conclude(row, printable(reason.strip()))

    @property
    def outcome(self) -> str:
        return worst_outcome(self.results) if self.results else "skipped"

    def to_json(self) -> dict[str, Any]:
        assert self.evidence, "the run has ended"
        found: dict[str, Any] = {"format": 1, "outcome": "skipped"}
        if self.results:
            [first, *others] = self.results.values()
            found = stated(combined_json(self.results, "targets")) if others else first.to_json()
        for note in (*(n for done in self.investigated.values() for n in done.notes), *self.notes):
            found["diagnostics"].append(vars(note))
        return found | {
            "name": self.spec.name,
            "kind": self.period.kind,
            "date": self.period.label,
            **({"late": self.late.to_json()} if self.late else {}),
            "run_id": self.run_id,
            "evidence": str(self.evidence.folder),
            "result_hash": self.evidence.result_hash,
            "manifest_hash": self.evidence.manifest_hash,
            "cases": {name: done.unresolved for name, done in self.investigated.items()},
        }

    @contextmanager
    def _recorded(self) -> Iterator[RunRow]:
        """Insert the run's row in the ledger, and end the run as failed if the block raises.

        Within the block, `state` waits out ledger outages, and refuses to write once another
        process has ended the run.
        """
        state, spec = self.state, self.spec
        state.keys.signing_key()  # fail on a bad key before doing the work
        state.note_spec(spec, self.launched_by)
        self._history = state.history(spec)
        end_dead_runs(state, spec)
        with state.ledger.lease(runs.lease_name(self.run_id)):
            row = runs.start(
                state.ledger,
                self.run_id,
                spec.name,
                self.period,
                by=self.launched_by,
                now=clock.now(),
            )
            fence = partial(runs.require_lease, self.run_id)
            self.state = state.for_a_run(fence)
            try:
                yield row
                self._patiently(self._alert)
            except LeaseLostError:
                raise
            except BaseException as error:
                self.state = state
                with suppress(ReconError):  # the first error is the one to show
                    state.ledger.read(fence)
                    content = self._manifest(row, error=reason_for(error, spec))
                    fail(state, spec, row, content, self._breaks)
                    self._alert()
                if (
                    spec.all_sensitive
                    and isinstance(error, Exception)
                    and not isinstance(error, ReconError)
                ):
                    raise RuntimeError(reason_for(error, spec)).with_traceback(
                        error.__traceback__
                    ) from None
                raise
            finally:
                self.state = state

    def _patiently(self, step: Callable[..., T], *arguments: object) -> T:
        """Call an idempotent step, and retry it if the ledger's connection drops."""
        return self.state.ledger.attempts()(step, *arguments)

    def _compare_table(
        self, job: Job, row: RunRow, progress: Progress, listener: StageListener
    ) -> None:
        def keep(target: str, result: Result) -> None:
            result = with_money(result, self._records_of(target, None))
            result = replace(result, notes=(*result.notes, *self._note_lateness(row, [result])))
            self.results[target] = result
            listener.on_result(target, result)

        reconcile(self._equipping()(job), progress, replace(listener, on_result=keep))

    def _compare_database(
        self, job: Job, row: RunRow, progress: Progress, on_database: DatabaseListener
    ) -> None:
        with self._jobs.tables(job) as tables:
            by_target = tables.reconcile(self._equipping(), self._forget, progress)
        late = self._note_lateness(row, by_target.values())
        for target, found in by_target.items():
            found = with_money_of_tables(found, partial(self._records_of, target))
            found = replace(found, remarks=(*found.remarks, *late, *self._read_too_late(found)))
            self.results[target] = found
            on_database(target, found)

    def _note_lateness(self, row: RunRow, results: Iterable[TargetResult]) -> list[Diagnostic]:
        """Set `late`, and return its note, if the data was read after the next run was due."""
        if not self._history.lateness(self.period, clock.now()):
            return []  # without building the statement of every table
        statements = [one.statement.to_json() for one in results]
        if not (late := lateness(self._history, self.period, row.started_at, statements)):
            return []
        self.late = late
        return [Diagnostic("late", late.text)]

    def _read_too_late(self, found: DatabaseResult) -> Iterator[Diagnostic]:
        """Yield a note on the tables with no window, if the run is late and counts for the rest."""
        whole = [table for table, one in found.tables.items() if not one.is_windowed]
        if whole and self.late and self.late.counts:
            later = f"their rows are those of a later time than {self.period}"
            message = f"These tables have no window, so {later}: {names.listed(whole)}."
            yield Diagnostic("late", message)

    def _period_lease(self) -> AbstractContextManager[bool]:
        """Lease the period. Two runs of one period would share checkpoints, so the second waits."""
        return self.state.ledger.lease(f"slot {self.spec.name} {self.period.key}")

    @property
    def _jobs(self) -> RunJobs:
        return RunJobs(self.state, self.spec, self.period)

    def _job(self, monitor: Monitor) -> Job:
        template = self._jobs.template(self.attempt or self.run_id, self.memory)
        return replace(template, listener=monitor)

    def _equipping(self) -> Callable[[Job], Job]:
        """Return a function that gives the job of a table its checkpoints and its sinks."""
        with_stores = self._jobs.checkpointing()

        def equipped(job: Job) -> Job:
            records = {name: self._records_of(name, job.table) for name in job.targets}
            sinks = {name: {Output.RECORDS: already_open(one)} for name, one in records.items()}
            return replace(with_stores(job), sinks=sinks)

        return equipped

    def _forget(self, job: Job) -> None:
        """Drop the checkpoints of a table's job, and the breaks that it has found."""
        self._patiently(self._jobs.discard_checkpoints_of, job)
        for target in job.targets:
            self._records_of(target, job.table).clear()

    def _records_of(self, target: str, table: str | None) -> SpilledTables:
        return self._records.of(place_of(target, table))

    @property
    def _breaks(self) -> dict[str, SpilledTables]:
        """The breaks to sign, by `place_of`.

        A database has none until it has results, since a misspelt `sensitive` is found only then.
        """
        places: Iterable[tuple[str, str | None]] = ((name, None) for name in self.spec.targets)
        if self.spec.is_database:
            places = ((target, table) for target, table, _ in summaries(self.results))
        return {place_of(*place): self._records_of(*place) for place in places}

    def _investigate(self, progress: Progress) -> None:
        """Open a case for each break, classify the unresolved cases, and raise their alerts."""
        cut_off = self.period.end if self.spec.window and not self._jobs.is_incremental else None
        follow_up = FollowUp(self.state, self.spec, self.run_id, self.period.kind, cut_off)
        found = [
            TableBreaks(target, table, one, self._records_of(target, table))
            for target, table, one in summaries(self.results)
            if one.breaks
        ]
        self.investigated = follow_up.investigate(found, progress, self.notes)

    def _conclude(self, row: RunRow, skip_reason: str | None = None) -> None:
        content = self._manifest(row, skip_reason=skip_reason)
        self.evidence = self._patiently(end, self.state, self.spec, row, content, self._breaks)

    def _manifest(self, row: RunRow, **why: str | None) -> Manifest:
        return manifest(self.spec, self.state.described(self.spec), row, self.results, **why)

    def _alert(self) -> None:
        with self.state.ledger.writing() as db:
            alert_on_failed_runs(alerter := self.state.alerter(db, self.spec), self._history)
            alert_on_fleeting_breaks(alerter, self.spec, self.state.project.folder)
            alert_on_lost_structure(alerter)
            alert_on_stalled_runs(alerter, self.spec)
        self.state.deliver()


def follow_ups(state: State, specs: Sequence[Spec], launched_by: str) -> Iterator[RecordedRun]:
    """Yield a run for each period with dead letters. Each run resumes from its checkpoints."""
    letters = all_dead_letters(state.ledger, [spec.name for spec in specs])
    for name, period_key in dict.fromkeys(
        (letter.pipeline_name, letter.slot) for letter in letters
    ):
        spec = state.project.spec(name)
        yield RecordedRun(state, spec, Timetable(spec).of_key(period_key, clock.now()), launched_by)


@contextmanager
def heartbeat(ledger: Ledger, run_id: str, stall_after: timedelta) -> Iterator[None]:
    """Record the run's progress from a background thread, so that others can detect a stall.

    Outside the block the run has no `progress_at`, and so never counts as stalled.
    """
    ended, interval = Event(), min(_MAX_INTERVAL, stall_after.total_seconds() / 4)

    def follow() -> None:
        seen = pulse.beats()
        while not ended.wait(interval):
            if seen != (seen := pulse.beats()):
                with suppress(LedgerError):  # the run's next write handles the outage
                    runs.note_progress(ledger, run_id, clock.now())

    ledger.attempts()(runs.note_progress, ledger, run_id, clock.now())
    (follower := Thread(target=follow, name="recon heartbeat", daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        follower.join()
        with suppress(LedgerError):
            runs.note_progress(ledger, run_id, None)
