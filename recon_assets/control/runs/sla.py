"""Watch cases and runs against their deadlines, for the sensors and `recon check`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from recon_assets.control.alerts.alerter import STANDING, AlertKind, by_subject, summary_of
from recon_assets.control.alerts.case_alerts import (
    RECHECK_GRACE,
    about_to_alert,
    alert_on_cases,
    alert_on_fleeting_breaks,
    alert_on_unwatched,
)
from recon_assets.control.alerts.run_alerts import (
    alert_on_failed_runs,
    alert_on_late_runs,
    alert_on_stalled_runs,
    resolve_swept,
)
from recon_assets.control.cases.causes import watch_connector
from recon_assets.control.cases.investigate import Investigation, investigate, lock_name, of_target
from recon_assets.control.runs.endings import end_dead_runs
from recon_assets.control.state import State, operator
from recon_assets.ledger.cases import Condition
from recon_assets.ledger.checkpoints import discard_expired
from recon_assets.ledger.schema import alerts, cases
from recon_assets.spec.models import Spec
from recon_assets.support import clock
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InputError
from recon_assets.support.visible import printable


def watch_cases(state: State, spec: Spec, *, every: bool = False) -> list[Diagnostic]:
    """Recheck the cases and raise their alerts, unless another process is doing so."""
    with state.ledger.lock(lock_name(spec), wait=False) as acquired:
        if not acquired:
            return [Diagnostic("busy", f"Another process is looking at the cases of {spec.name}.")]
        found = _recheck(state, spec, list(spec.targets), every)
    return [note for one in found.values() for note in one.notes]


def recheck_cases(
    state: State, spec: Spec, targets: Sequence[str], *, every: bool = False
) -> dict[str, Investigation]:
    """Recheck the targets' due cases, or `every` case. Then raise and deliver their alerts."""
    with state.ledger.lock(lock_name(spec)):
        found = _recheck(state, spec, targets, every)
    state.deliver()
    return found


def has_cases_due(state: State, spec: Spec) -> bool:
    """Return True if any case is due for a recheck or about to page."""
    own = sa.or_(*(of_target(spec, target) for target in spec.targets))
    return bool(
        state.ledger.rows(sa.select(cases.c.break_id).where(own, _due(clock.now())).limit(1))
    )


def alert_without_a_recheck(state: State, spec: Spec) -> None:
    """Raise the case alerts whose recheck is overdue, so that a slow source delays no alert."""
    state.note_spec(spec, operator())
    with state.ledger.writing() as db:
        alert_on_cases(state.alerter(db, spec), grace=RECHECK_GRACE)


def _due(now: datetime) -> Condition:
    return sa.or_(cases.c.review_at.is_(None), cases.c.review_at <= now, about_to_alert(now))


def _recheck(
    state: State, spec: Spec, targets: Sequence[str], every: bool
) -> dict[str, Investigation]:
    state.note_spec(spec, operator())
    now, found = clock.now(), {}
    for target in spec.targets:  # all of them, since the alerts below cover all
        notes: list[Diagnostic] = []
        watch_connector(state, spec, target, notes)
        done = investigate(
            state, spec, target, sa.true() if every and target in targets else _due(now)
        )
        found[target] = replace(done, notes=[*notes, *done.notes])
    with state.ledger.writing() as db:
        # Alert as of `now`: a case that fell due since then has not been rechecked.
        alert_on_cases(alerter := state.alerter(db, spec, now))
        alert_on_unwatched(alerter, spec)
        if any(one.closed for one in found.values()):
            alert_on_fleeting_breaks(alerter, spec, state.project.folder)
    return {target: found[target] for target in targets}


def watch_runs(state: State, specs: Collection[Spec]) -> None:
    """End dead runs, raise and resolve the alerts about runs, and discard expired checkpoints."""
    for spec in specs:
        state.note_spec(spec, operator())
        end_dead_runs(state, spec)
    histories = [(spec, state.history(spec)) for spec in specs]
    with state.ledger.writing() as db:
        alert_on_late_runs([(state.alerter(db, spec), history) for spec, history in histories])
    for spec, history in histories:
        with state.ledger.writing() as db:
            alerter = state.alerter(db, spec)
            alert_on_failed_runs(alerter, history)
            alert_on_stalled_runs(alerter, spec)
            alert_on_unwatched(alerter, spec)
            resolve_swept(alerter, spec)
            for alert in alerter.standing(AlertKind.SPEC_UNREADABLE):
                alerter.resolve(alert)
            discard_expired(db, spec.name, clock.now() - spec.resume_within)


def alert_on_unreadable_specs(state: State, error: InputError) -> None:
    """Alert that the project's files do not load. `state` has the last version that loaded."""
    summary = f"no case or run of this project is being watched. {printable(str(error))}"
    with state.ledger.writing() as db:
        for spec in list(state.project.specs.values())[:1]:  # one alert for the project
            state.alerter(db, spec).trigger(AlertKind.SPEC_UNREADABLE, summary, "project")
    state.deliver()


class StandingAlert(NamedTuple):
    """An unresolved alert as a person sees it: once, however many specs it is about."""

    alert_id: int
    pipeline_name: str  # of the first spec
    kind: str
    severity: str
    summary: str
    raised_at: datetime


def standing_alerts(state: State, of: Collection[str] | None = None) -> list[StandingAlert]:
    """Return the unresolved alerts, oldest first, optionally only those `of` some specs."""
    found = state.ledger.rows(alerts.select().where(STANDING).order_by(alerts.c.alert_id))
    shown = []
    for shared in by_subject(one for one in found if of is None or one.pipeline_name in of):
        first = StandingAlert(*(getattr(shared[0], name) for name in StandingAlert._fields))
        shown.append(first._replace(summary=summary_of(shared)))
    return shown
