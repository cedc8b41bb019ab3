"""Run a spec for one period: compare, investigate the breaks, sign and record the result."""

import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import (
    AbstractContextManager,
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from threading import Event, Thread
from typing import Any, TypeVar

from recon_assets.compare.execution.sinks import NoProgress, Output, Progress, already_open
from recon_assets.compare.execution.task import Share
from recon_assets.compare.incremental.carry import Incremental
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
from recon_assets.control.runs.manifest import manifest
from recon_assets.control.runs.metrics import Monitor
from recon_assets.control.state import State
from recon_assets.evidence.archive import Evidence
from recon_assets.evidence.bundle import Manifest
from recon_assets.ledger import runs
from recon_assets.ledger.checkpoints import (
    LedgerBaseline,
    LedgerCheckpoints,
    all_dead_letters,
    discard,
)
from recon_assets.ledger.database import Ledger
from recon_assets.ledger.roster import read_at
from recon_assets.ledger.runs import RunRow
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.result import Result, combined_json, worst_outcome, worth_resuming
from recon_assets.pipeline.spark import compare_on_spark
from recon_assets.pipeline.stages import NO_LISTENER, StageListener, prepare, reconcile
from recon_assets.pipeline.statement import stated
from recon_assets.report.money import with_money
from recon_assets.spec.history import SpecHistory
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import Lateness, Period, RunKind, Timetable
from recon_assets.support import clock, pulse
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InputError, LeaseLostError, LedgerError, ReconError
from recon_assets.support.visible import printable

T = TypeVar("T")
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
    results: dict[str, Result] = field(default_factory=dict)
    investigated: dict[str, Investigation] = field(default_factory=dict)
    evidence: Evidence | None = None
    late: Lateness | None = None
    notes: list[Diagnostic] = field(default_factory=list)  # about the run, not its result
    _history: SpecHistory = field(
        init=False, repr=False
    )  # the spec's versions when the run started

    def execute(
        self,
        progress: Progress | None = None,
        listener: StageListener = NO_LISTENER,
        *,
        fresh: bool = False,
        on_spark: bool = False,
    ) -> None:
        """Do the run, and report each stage of its comparisons to the listener.

        It resumes from the checkpoints of an earlier attempt, unless `fresh` is set.
        """
        Timetable(self.spec).check_closed(self.period, clock.now())
        progress = progress or NoProgress()
        with ExitStack() as cleanup:
            breaks = {
                name: cleanup.enter_context(closing(SpilledTables())) for name in self.spec.targets
            }
            row = cleanup.enter_context(self._recorded(breaks))
            progress.stage("Waiting for its turn")
            cleanup.enter_context(self._period_lease())
            if fresh:
                self._patiently(self._discard_checkpoints)
            monitor = Monitor(self.state, self.spec, self.period)
            sinks = {name: {Output.RECORDS: already_open(one)} for name, one in breaks.items()}
            job = replace(self._job(monitor), sinks=sinks, evidence=True)
            if self._is_incremental or (
                self.spec.incremental and self.period.kind == RunKind.SWEEP
            ):
                job = replace(job, incremental=partial(self._incremental, fresh=fresh))

            def keep(target: str, result: Result) -> None:
                self.results[target] = self._timed(with_money(result, breaks[target]), row)
                listener.on_result(target, self.results[target])

            with with_reserved_connections(self.state.ledger, job) as job:
                if on_spark:
                    compare_on_spark(job, progress, self.spec.steps)
                cleanup.enter_context(
                    heartbeat(self.state.ledger, self.run_id, self.spec.stall_after)
                )
                reconcile(job, progress, replace(listener, on_result=keep))
            self.notes += monitor.notes.values()
            progress.stage("Investigating")
            self._investigate(breaks, progress)
            self._patiently(self._discard_checkpoints, worth_resuming(self.results))
            self._conclude(row, breaks)
            for name, result in self.results.items():
                if result.totals and result.roots:
                    monitor.resolve(name, result.totals.telemetry["warnings"])

    def prepare(self, share: Share | None = None) -> list[Diagnostic]:
        """Plan the ranges, or compare one `share` of them, and save checkpoints for the run."""
        Timetable(self.spec).check_closed(self.period, clock.now())
        monitor = Monitor(self.state, self.spec, self.period, share.number if share else None)
        turn = nullcontext() if share else self._period_lease()
        with turn, with_reserved_connections(self.state.ledger, self._job(monitor)) as job:
            return prepare(replace(job, deferred_outputs=frozenset({Output.RECORDS})), share)

    def skip(self, reason: str) -> None:
        """Record and sign the run as skipped, without reading any table."""
        if not reason.strip():
            raise InputError("A run can be skipped only with a reason.")
        with self._recorded({}) as row:
            self._conclude(row, {}, printable(reason.strip()))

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
    def _recorded(self, breaks: Mapping[str, SpilledTables]) -> Iterator[RunRow]:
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
                    fail(state, spec, row, content, breaks)
                    self._alert()
                if (
                    spec.sensitive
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

    def _timed(self, result: Result, row: RunRow) -> Result:
        """Add a `late` note to the result if its data was read after the next run was due."""
        read = read_at(row.started_at, [result.statement.to_json()])
        if not (late := self._history.lateness(self.period, read)):
            return result
        self.late = late
        return replace(result, notes=(*result.notes, Diagnostic("late", late.text)))

    def _period_lease(self) -> AbstractContextManager[bool]:
        """Lease the period. Two runs of one period would share checkpoints, so the second waits."""
        return self.state.ledger.lease(f"slot {self.spec.name} {self.period.key}")

    def _job(self, monitor: Monitor) -> Job:
        state, spec = self.state, self.spec
        seal = state.seal if spec.sensitive else None
        kept = {
            name: LedgerCheckpoints(
                state.ledger,
                spec.name,
                self.period.key,
                name,
                max_age=spec.resume_within,
                seal=seal,
            )
            for name in spec.targets
        }
        job = state.job(spec, *self._window)
        memory = self.memory or job.tuning.memory
        tuning = replace(job.tuning, memory=memory)  # type: ignore[arg-type]
        spec_hash = state.described(spec)["hash"]
        job = replace(job, checkpoints=kept, attempt=self.attempt or self.run_id)
        return replace(job, tuning=tuning, spec_hash=spec_hash, listener=monitor)

    @property
    def _window(self) -> tuple[datetime | None, datetime | None]:
        return (None, None) if self._is_incremental else (self.period.start, self.period.end)

    @property
    def _is_incremental(self) -> bool:
        kind = self.period.kind
        return (
            self.spec.incremental and kind != RunKind.SWEEP and not self.spec.has_window_for(kind)
        )

    def _incremental(self, _: Job, target: str, *, fresh: bool) -> Incremental:
        seal = self.state.seal if self.spec.sensitive else None
        store = LedgerBaseline(self.state.ledger, self.spec.name, target, seal)
        return Incremental(store, self.run_id, fresh=fresh or not self._is_incremental)

    def _discard_checkpoints(self, keeping: Collection[str] = ()) -> None:
        with self.state.ledger.writing() as db:
            for target in self.spec.targets.keys() - keeping:
                discard(db, pipeline_name=self.spec.name, slot=self.period.key, target=target)

    def _investigate(self, breaks: Mapping[str, SpilledTables], progress: Progress) -> None:
        """Open a case for each break, classify the unresolved cases, and raise their alerts."""
        cut_off = self.period.end if self.spec.window and not self._is_incremental else None
        follow_up = FollowUp(self.state, self.spec, self.run_id, self.period.kind, cut_off)
        found = [TableBreaks(name, None, one, breaks[name]) for name, one in self.results.items()]
        self.investigated = follow_up.investigate(found, progress, self.notes)

    def _conclude(
        self, row: RunRow, breaks: Mapping[str, SpilledTables], skip_reason: str | None = None
    ) -> None:
        content = self._manifest(row, skip_reason=skip_reason)
        self.evidence = self._patiently(end, self.state, self.spec, row, content, breaks)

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
    """Yield a run for each period with dead letters. Each run resumes, and reads only those."""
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
