"""Build the jobs of a recorded run, with their checkpoints and baselines in the ledger."""

from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime

from recon_assets.compare.incremental.carry import Incremental
from recon_assets.control.state import State
from recon_assets.evidence.bundle import place_of
from recon_assets.ledger.checkpoints import (
    BASELINE_SLOT,
    DeferredCheckpoints,
    LedgerBaseline,
    LedgerCheckpoints,
    discard,
    with_checkpoints,
)
from recon_assets.ledger.sealing import Seal
from recon_assets.pipeline.databases.entries import SpecTables, open_spec_tables
from recon_assets.pipeline.databases.result import DatabaseResult, TargetResult, summaries
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.summary import worth_resuming
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import Period, RunKind
from recon_assets.support.errors import redacting


@dataclass(frozen=True)
class RunJobs:
    """The jobs that compare a spec for one period: one job, or one for each table of a database."""

    state: State
    spec: Spec
    period: Period

    @property
    def is_incremental(self) -> bool:
        """True if the run carries over unchanged ranges, in place of reading a window."""
        kind = self.period.kind
        return (
            self.spec.incremental and kind != RunKind.SWEEP and not self.spec.has_window_for(kind)
        )

    def template(self, attempt: str, memory: int | None) -> Job:
        """Return the spec's job, with no checkpoints yet. `memory` overrides the spec's budget."""
        job = self.state.job(self.spec, *self._window)
        return replace(
            job,
            tuning=replace(job.tuning, memory=memory or job.tuning.memory),  # type: ignore[arg-type]
            spec_hash=self.state.described(self.spec)["hash"],
            attempt=attempt,
        )

    @contextmanager
    def tables(self, template: Job) -> Iterator[SpecTables]:
        """Open the databases of a spec with `tables`."""
        spec = self.spec
        with redacting(spec.all_sensitive), open_spec_tables(spec, template) as databases:
            yield SpecTables(spec, template, databases, lambda t: self.state.job(t, *self._window))

    def with_baselines(self, template: Job, run_id: str, *, fresh: bool) -> Job:
        """Give the job its baselines, if the run is incremental or is a sweep that renews them."""
        renews = self.spec.incremental and self.period.kind == RunKind.SWEEP

        def incremental(job: Job, target: str) -> Incremental:
            place = place_of(target, job.table)
            store = LedgerBaseline(self.state.ledger, self.spec.name, place, self._seal)
            return Incremental(store, run_id, fresh=fresh or renews)

        uses_them = self.is_incremental or renews
        return replace(template, incremental=incremental) if uses_them else template

    def checkpointing(self, *, for_another_process: bool = False) -> Callable[[Job], Job]:
        """Return a function that gives the job of a table its checkpoints in the ledger."""
        ledger, name, period = self.state.ledger, self.spec.name, self.period.key
        stored, seal = with_checkpoints(ledger, name, period), self._seal

        def store(target: str, table: str | None) -> LedgerCheckpoints:
            place = place_of(target, table)
            at_once = table is None or for_another_process or place in stored
            kind = LedgerCheckpoints if at_once else DeferredCheckpoints
            return kind(ledger, name, period, place, max_age=self.spec.resume_within, seal=seal)

        return lambda job: replace(job, checkpoints={t: store(t, job.table) for t in job.targets})

    def discard_checkpoints(self) -> None:
        self._discard(self.period.key, keeping=frozenset())

    def discard_checkpoints_of(self, job: Job) -> None:
        places = (place_of(target, job.table) for target in job.targets)
        with self.state.ledger.writing() as db:
            for place in places:
                discard(db, pipeline_name=self.spec.name, slot=self.period.key, target=place)

    def discard_what_is_spent(self, results: Mapping[str, TargetResult]) -> None:
        """Delete the checkpoints that no attempt can resume, and the baselines of former tables."""
        compared = {place_of(target, table): one for target, table, one in summaries(results)}
        unread = {
            place_of(target, table)
            for target, found in results.items()
            if isinstance(found, DatabaseResult)
            for table in found.databases.unread
        }
        self._discard(self.period.key, keeping=worth_resuming(compared) | unread)
        self._discard(BASELINE_SLOT, keeping=compared.keys() | unread)

    def _discard(self, slot: str, keeping: Set[str]) -> None:
        ledger, name = self.state.ledger, self.spec.name
        if unwanted := with_checkpoints(ledger, name, slot) - keeping:
            with ledger.writing() as db:
                for place in unwanted:
                    discard(db, pipeline_name=name, slot=slot, target=place)

    @property
    def _window(self) -> tuple[datetime | None, datetime | None]:
        return (None, None) if self.is_incremental else (self.period.start, self.period.end)

    @property
    def _seal(self) -> Seal | None:
        return self.state.seal if self.spec.all_sensitive else None
