"""Raise and resolve alerts about cases. Cases that reach a state together share one alert."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import takewhile
from pathlib import Path

import sqlalchemy as sa

from recon_assets.control.alerts.alerter import STANDING, Alert, Alerter, AlertKind
from recon_assets.ledger.cases import (
    GONE,
    UNRESOLVED,
    WATCHED,
    Classification,
    Condition,
    Resolution,
)
from recon_assets.ledger.database import Row
from recon_assets.ledger.runs import Status
from recon_assets.ledger.schema import alerted, alerts, cases, runs
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import RunKind
from recon_assets.support.clock import stamp
from recon_assets.support.diagnostics import counted

# Most severe first. An alert stands in for the less severe kinds, so a case pages once at a time.
_KINDS = AlertKind.SLA_BREACH, AlertKind.OPEN_BREAK, AlertKind.SLA_WARNING
_STATES = {
    AlertKind.SLA_BREACH: "past the SLA",
    AlertKind.OPEN_BREAK: "open",
    AlertKind.SLA_WARNING: "at half the SLA",
}
_STREAM_COOLDOWN = timedelta(minutes=15)
_FAILURES_THAT_PAGE = 3  # in a row
_LATEST_RUNS, _LOOKBACK = 200, timedelta(days=93)  # how far back to look for failures


def about_to_alert(now: datetime) -> Condition:
    """Select the cases for which an alert is due and has not been raised."""
    return sa.or_(*(_due(kind, now) for kind in _KINDS))


def alert_on_cases(
    alerter: Alerter, only: AlertKind | None = None, *, grace: timedelta = timedelta()
) -> None:
    """Raise the case alerts that are due, and resolve those whose cases are all resolved.

    The caller must have just rechecked the due cases, or must give a `grace` period for which an
    alert has to be overdue. With `only`, just that kind of alert is raised.
    """
    own = sa.and_(cases.c.pipeline_name == alerter.pipeline, UNRESOLVED)
    as_of = alerter.now - grace
    for place, kind in enumerate(_KINDS):
        due = own & _due(kind, as_of)
        if grace and kind == AlertKind.OPEN_BREAK:
            due &= cases.c.classified_at <= as_of
        if only in (None, kind) and (alert := _trigger(alerter, kind, due)):
            for covered in reversed(_KINDS[place:]):
                also = sa.true() if kind == AlertKind.SLA_BREACH else _due(covered, as_of)
                named = sa.literal(covered.value), sa.literal(alert.alert_id)
                rows = sa.select(cases.c.break_id, *named).where(due, also, _unalerted(covered))
                alerter.db.execute(alerted.insert().from_select(list(alerted.c), rows))
    alert_on_resolved(alerter)


def alert_on_resolved(alerter: Alerter) -> None:
    """Resolve each case alert that has no unresolved case left, and update the others' counts."""
    for alert in alerter.find(STANDING, alerts.c.kind.in_(_KINDS)):
        named = sa.select(alerted.c.break_id).filter_by(alert_id=alert.alert_id)
        own = cases.c.break_id.in_(named)
        left = _groups(alerter, own & UNRESOLVED)
        # The summary of a resolved alert counts all of its cases.
        summary = _summary(alerter, alert.kind, left or _groups(alerter, own))
        recounted = _reworded(alerter, alert, f"{alerter.pipeline}: {summary}")
        if not left:
            alerter.resolve(recounted)


def alert_on_fleeting_breaks(alerter: Alerter, spec: Spec, project: Path) -> None:
    """Alert on a target whose runs keep failing on rows that are deleted before they can page.

    Each kind of run is counted separately, since daily runs can pass while every sweep fails.
    """
    mode = spec.profile(project).mode
    failing, since = set(), alerter.now - _LOOKBACK
    for kind in RunKind:
        own = sa.select(runs.c.run_id, runs.c.targets).where(runs.c.started_at > since)
        own = own.filter_by(pipeline_name=alerter.pipeline, kind=kind, status=Status.COMPLETED)
        newest_first = own.order_by(runs.c.started_at.desc(), runs.c.completed_at.desc())
        latest = alerter.db.execute(newest_first.limit(_LATEST_RUNS)).all()
        for target in latest[0].targets or () if latest else ():
            if _has_fleeting_breaks(alerter, target, latest, keyed=not mode or mode.keyed):
                summary = (
                    f"{target} has failed {_FAILURES_THAT_PAGE} {kind} runs in a row, with rows "
                    "that left the source before the target was seen to match them. "
                    f"See `recon breaks list --all --pipeline {alerter.pipeline}`. "
                    "If the target only lags, set `settle`."
                )
                failing.add(subject := f"{kind} {target}")
                alerter.trigger(AlertKind.KEEPS_FAILING, summary, subject)
    for alert in alerter.standing(AlertKind.KEEPS_FAILING):
        if alert.subject not in failing:
            alerter.resolve(alert)


def _has_fleeting_breaks(
    alerter: Alerter, target: str, latest: Sequence[Row], *, keyed: bool
) -> bool:
    """Return True if each of the last few runs had a case whose row then left both sides.

    Runs with deferred cases are skipped. In a keyed mode, a converged case shows that the target
    follows, and ends the streak. Without a key it does not, since the deleted rows may be updates
    of one row.
    """

    def has_breaks(run: Row) -> bool:
        return any((run.targets or {}).get(target, {}).get("breaks", {}).values())

    if len(failed := [run.run_id for run in takewhile(has_breaks, latest)]) < _FAILURES_THAT_PAGE:
        return False
    case, fates = cases.c, defaultdict(set)
    is_open = case.classification.is_not_distinct_from(Classification.OPEN_BREAK)
    fate = sa.case(
        (UNRESOLVED & ~is_open, "deferred"),
        ((case.reason == GONE) & ~case.quiet, "gone"),
        ((case.resolution_type == Resolution.CONVERGED) & (case.break_type != "phantom"), "copied"),
    )
    found = sa.select(case.run_id, fate).where(case.target == target, case.run_id.in_(failed))
    for run_id, one in alerter.db.execute(found.distinct()):
        fates[run_id].add(one)
    decided = [fates[run_id] for run_id in failed if "deferred" not in fates[run_id]]
    fleeting = takewhile(lambda seen: "gone" in seen and not (keyed and "copied" in seen), decided)
    return len(list(fleeting)) >= _FAILURES_THAT_PAGE


def _reworded(alerter: Alerter, alert: Alert, summary: str) -> Alert:
    if summary == alert.summary:
        return alert
    this = alerts.update().filter_by(alert_id=alert.alert_id)
    return alerter.db.execute(this.values(summary=summary).returning(alerts)).one()


def _trigger(alerter: Alerter, kind: AlertKind, due: Condition) -> Alert | None:
    """Raise or reuse an alert for the `due` cases, and return it. Return None if none is due."""
    if not (groups := _groups(alerter, due)):
        return None
    # A stream finds a few cases at a time. Reuse a recent alert, or it would page for each batch.
    if not any(from_runs for _, _, _, from_runs, _ in groups):
        for alert in alerter.standing(kind):
            if alerter.now - alert.raised_at < _STREAM_COOLDOWN:
                return alert
    return alerter.trigger(kind, _summary(alerter, kind, groups))


def _groups(alerter: Alerter, which: Condition) -> list[Row]:
    """Count cases by target and type. Each row has all, those from runs, and the first deadline."""
    totals = sa.func.count(), sa.func.count(cases.c.run_id), sa.func.min(cases.c.sla_deadline)
    group = cases.c.target, cases.c.break_type
    query = sa.select(*group, *totals).where(which).group_by(*group).order_by(*group)
    return list(alerter.db.execute(query))


def _summary(alerter: Alerter, kind: AlertKind, groups: Sequence[Row]) -> str:
    each = ", ".join(f"{rows:,} {type_} in {target}" for target, type_, rows, _, _ in groups)
    total, deadline = sum(row[2] for row in groups), min(row[4] for row in groups)
    return (
        f"{counted(total, 'break')} {_STATES[kind]} ({each}). The first deadline is "
        f"{stamp(deadline)}. See `recon breaks list --pipeline {alerter.pipeline}`."
    )


def _due(kind: AlertKind, now: datetime) -> Condition:
    reached = {
        AlertKind.SLA_BREACH: cases.c.sla_deadline <= now,
        AlertKind.OPEN_BREAK: (cases.c.classification == Classification.OPEN_BREAK)
        & ~cases.c.quiet,
        AlertKind.SLA_WARNING: cases.c.warn_at <= now,
    }
    agrees = cases.c.reason.is_not_distinct_from(WATCHED)
    return reached[kind] & ~agrees & _unalerted(kind)


def _unalerted(kind: AlertKind) -> Condition:
    return ~sa.exists().where(alerted.c.break_id == cases.c.break_id, alerted.c.kind == kind)
