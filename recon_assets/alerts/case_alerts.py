"""Raise and resolve alerts about cases. Cases that reach a state together share one alert."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import sqlalchemy as sa

from recon_assets.alerts.raising import STANDING, Alert, Alerter, AlertKind
from recon_assets.ledger.cases import UNRESOLVED, WATCHED, Classification, Condition
from recon_assets.ledger.database import Row
from recon_assets.ledger.schema import alerted, alerts, cases
from recon_assets.messages.diagnostics import counted
from recon_assets.process.clock import stamp

# Most severe first. An alert also covers the less severe kinds, so no case pages twice at once.
_KINDS = AlertKind.SLA_BREACH, AlertKind.OPEN_BREAK, AlertKind.SLA_WARNING
_STATES = {
    AlertKind.SLA_BREACH: "past the SLA",
    AlertKind.OPEN_BREAK: "open",
    AlertKind.SLA_WARNING: "at half the SLA",
}
_STREAM_COOLDOWN = timedelta(minutes=15)


def about_to_alert(now: datetime) -> Condition:
    """Select the cases for which an alert is due and has not been raised."""
    return sa.or_(*(_due(kind, now) for kind in _KINDS))


def alert_on_cases(
    alerter: Alerter, only: AlertKind | None = None, *, grace: timedelta = timedelta()
) -> None:
    """Raise the case alerts that are due, and resolve those whose cases are all resolved.

    The caller must have just rechecked the cases that are due, or else give a `grace`: an alert
    is then raised only once it has been due for that long. `only` limits it to one kind.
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
    """Resolve each case alert that has no unresolved case left, and recount the others."""
    for alert in alerter.find(STANDING, alerts.c.kind.in_(_KINDS)):
        named = sa.select(alerted.c.break_id).filter_by(alert_id=alert.alert_id)
        own = cases.c.break_id.in_(named)
        left = _groups(alerter, own & UNRESOLVED)
        # An alert that ends speaks of all the cases that it had.
        summary = _summary(alerter, alert.kind, left or _groups(alerter, own))
        recounted = _reworded(alerter, alert, f"{alerter.pipeline}: {summary}")
        if not left:
            alerter.resolve(recounted)


def _reworded(alerter: Alerter, alert: Alert, summary: str) -> Alert:
    if summary == alert.summary:
        return alert
    this = alerts.update().filter_by(alert_id=alert.alert_id)
    return alerter.db.execute(this.values(summary=summary).returning(alerts)).one()


def _trigger(alerter: Alerter, kind: AlertKind, due: Condition) -> Alert | None:
    """Return the alert that covers the `due` cases, raising it if need be. None if none is due."""
    if not (groups := _groups(alerter, due)):
        return None
    # A stream finds a few cases at a time. Reuse a recent alert, or it would page for each batch.
    if not any(from_runs for _, _, _, from_runs, _ in groups):
        for alert in alerter.standing(kind):
            if alerter.now - alert.raised_at < _STREAM_COOLDOWN:
                return alert
    return alerter.trigger(kind, _summary(alerter, kind, groups))


def _groups(alerter: Alerter, which: Condition) -> list[Row]:
    """Return each target and type with its cases, those that runs found, and the first deadline."""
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
