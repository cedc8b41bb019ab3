"""Follow up a run's breaks: open their cases, classify all unresolved cases, and raise alerts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

import pyarrow as pa
import sqlalchemy as sa

from recon_assets.compare.execution.sinks import Progress
from recon_assets.control.alerts.case_alerts import alert_on_cases
from recon_assets.control.cases.causes import deleted_in_an_outage, watch_connector
from recon_assets.control.cases.classification import UNDATED
from recon_assets.control.cases.earlier_specs import note_settings
from recon_assets.control.cases.identity import Casebook
from recon_assets.control.cases.investigate import Investigation, investigate, lock_name
from recon_assets.control.runs.handover import Handover
from recon_assets.control.state import State
from recon_assets.ledger.cases import UNRESOLVED, Classification
from recon_assets.ledger.schema import cases
from recon_assets.pipeline.summary import TableSummary
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import RunKind
from recon_assets.support import clock, pulse
from recon_assets.support.diagnostics import Diagnostic, counted

_LONGEST_WAIT = timedelta(minutes=5)


class TableBreaks(NamedTuple):
    """What a run found in one table of one target. `records` must be readable more than once."""

    target: str
    table: str | None  # its name in the source; None for a spec of one table
    summary: TableSummary
    records: Iterable[pa.Table]


@dataclass(frozen=True)
class FollowUp:
    """Investigates the breaks of one run, over all its tables and targets."""

    state: State
    spec: Spec
    run_id: str
    kind: RunKind
    cut_off: datetime | None  # the end of the window, if the run read one

    def investigate(
        self, found: Sequence[TableBreaks], progress: Progress, notes: list[Diagnostic]
    ) -> dict[str, Investigation]:
        """Return each target's investigation. `found` has the tables with a break."""
        done = self.state.ledger.attempts()(self._open_and_classify, found)
        if self._wait_for_undated(progress, notes):
            return self.state.ledger.attempts()(self._recheck_deferred, done)
        return done

    def _open_and_classify(self, found: Sequence[TableBreaks]) -> dict[str, Investigation]:
        state, spec, investigated = self.state, self.spec, {}
        with state.ledger.lock(lock_name(spec)):
            for target in spec.targets:
                notes: list[Diagnostic] = []
                watch_connector(state, spec, target, notes)
                waited = self._open_cases(target, [one for one in found if one.target == target])
                # If the spec was edited during the run, this version judges only its own cases.
                which = [] if state.is_latest(spec) else [cases.c.run_id == self.run_id]
                done = investigate(state, spec, target, *which, cut_off=self.cut_off, waited=waited)
                investigated[target] = replace(done, notes=[*notes, *done.notes])
            self._alert()
        return investigated

    def _open_cases(self, target: str, found: Sequence[TableBreaks]) -> timedelta:
        """Open the cases of a target. Return the least time that any table spent settling."""
        state, intraday = self.state, self.spec.schedule.intraday
        total = sum(one.summary.breaks for one in found)
        quiet = bool(intraday and total < intraday.threshold) and self.kind == RunKind.INTRADAY
        deleted = deleted_in_an_outage(state, self.spec, target)
        note_settings(state, self.spec, target, (one.table for one in found))
        handover, settled = Handover(state, self.spec, self.run_id), []
        for _, table, summary, records in found:
            result = summary.load()  # one at a time, since every table can have breaks
            settled.append(result.settled.seconds if result.settled else 0)
            if result.plan:
                if table is not None:
                    handover.take_over(table, target, result.plan, records)
                casebook = Casebook(state, self.spec.for_table(table), target, result.plan)
                seen = (
                    one._replace(changed_at=deleted)
                    if deleted and one.break_type == "phantom"
                    else one
                    for _, one in casebook.observed_breaks(records)
                )
                casebook.open_cases(seen, self.run_id, quiet=quiet)
        return timedelta(seconds=min(settled, default=0))

    def _wait_for_undated(self, progress: Progress, notes: list[Diagnostic]) -> bool:
        """Wait out the lag for the run's cases that have no timestamp. Return True if it waited.

        The run can then page without a sensor. If the wait would be too long, a note is added.
        """
        waiting = sa.select(sa.func.count(), sa.func.max(cases.c.review_at)).where(
            cases.c.run_id == self.run_id,
            cases.c.classification == Classification.PENDING_PROPAGATION,
            cases.c.reason == UNDATED,
            UNRESOLVED,
        )
        due: datetime
        [(count, due)] = self.state.ledger.rows(waiting)
        if not count:
            return False
        when = clock.stamp(due)
        if due - clock.now() > _LONGEST_WAIT:
            message = (
                f"{counted(count, 'case')} may be lag. From {when} on, the sensor, `recon check` "
                "or the next run reads them again, and pages for those that still differ."
            )
            notes.append(Diagnostic("awaiting_lag", message))
            return False
        progress.stage(f"Reading {counted(count, 'key')} again at {when}, after the lag")
        while (left := due - clock.now()) > timedelta():
            clock.sleep(min(left, timedelta(seconds=1)))
            pulse.beat()
        return True

    def _recheck_deferred(self, first: dict[str, Investigation]) -> dict[str, Investigation]:
        """Recheck the cases that this run opened and deferred."""
        which, again = (cases.c.run_id == self.run_id, cases.c.review_at <= clock.now()), {}
        with self.state.ledger.lock(lock_name(self.spec)):
            for target, before in first.items():
                done = investigate(self.state, self.spec, target, *which)
                closed = before.closed + done.closed
                again[target] = replace(before, unresolved=done.unresolved, closed=closed)
            self._alert()
        return again

    def _alert(self) -> None:
        with self.state.ledger.writing() as db:
            alert_on_cases(self.state.alerter(db, self.spec))
