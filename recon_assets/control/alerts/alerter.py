"""Raise and resolve alerts. An alert is raised once, and is resolved when its cause ends.

Alerts that share a `dedup_key` are one page: a channel hears when the first of its alerts is
raised, and when the last is resolved.
"""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple, TypeAlias

import sqlalchemy as sa

from recon_assets.control.alerts import outbox
from recon_assets.ledger.database import Row
from recon_assets.ledger.schema import alerts
from recon_assets.spec import names
from recon_assets.support.clock import instant
from recon_assets.support.diagnostics import counted

Alert: TypeAlias = Row
STANDING = alerts.c.resolved_at.is_(None)
# Two similar troubles count as one event only if they are found within this time of each other.
LONGEST_GAP = timedelta(minutes=90)


class AlertKind(StrEnum):
    OPEN_BREAK = "open_break"
    SLA_WARNING = "sla_warning"
    SLA_BREACH = "sla_breach"
    KEEPS_FAILING = "keeps_failing"
    RUN_LATE = "run_late"
    RUN_FAILED = "run_failed"
    RUN_STALLED = "run_stalled"
    SPEC_UNREADABLE = "spec_unreadable"
    UNWATCHED = "unwatched"
    STRUCTURE = "structure"
    STREAM = "stream"
    STREAM_DOWN = "stream_down"
    DEAD_LETTER = "dead_letter"
    THROUGHPUT = "throughput"
    SKEW = "skew"
    AMPLIFICATION = "amplification"

    @property
    def severity(self) -> str:
        """The severity of this kind of alert, in PagerDuty's terms."""
        if self == AlertKind.SLA_BREACH:
            return "critical"
        errors = (
            AlertKind.OPEN_BREAK,
            AlertKind.KEEPS_FAILING,
            AlertKind.RUN_LATE,
            AlertKind.RUN_FAILED,
            AlertKind.RUN_STALLED,
            AlertKind.SPEC_UNREADABLE,
            AlertKind.UNWATCHED,
            AlertKind.STRUCTURE,
            AlertKind.STREAM_DOWN,
            AlertKind.DEAD_LETTER,
        )
        return "error" if self in errors else "warning"


@dataclass(frozen=True)
class Alerter:
    """Raises and resolves one pipeline's alerts, within the caller's transaction."""

    db: sa.Connection
    pipeline: str
    channels: Sequence[str]
    now: datetime

    def find(self, *conditions: sa.ColumnElement[bool]) -> list[Alert]:
        own = alerts.select().where(alerts.c.pipeline_name == self.pipeline, *conditions)
        return list(self.db.execute(own.order_by(alerts.c.alert_id)))

    def standing(self, kind: AlertKind, subject: str | None = None) -> list[Alert]:
        """Return the unresolved alerts of a kind, optionally only those about `subject`."""
        about = [alerts.c.subject == subject] if subject else []
        return self.find(STANDING, alerts.c.kind == kind, *about)

    def trigger(self, kind: AlertKind, summary: str, subject: str | None = None) -> Alert:
        """Raise an alert and queue its messages, or return the unresolved one about `subject`."""
        if subject and (standing := self.standing(kind, subject)):
            return standing[0]
        _page(self.db, [alert := self._store(kind, summary, subject, _new_key(kind))], self.now)
        return alert

    def _store(self, kind: AlertKind, summary: str, subject: str | None, dedup_key: str) -> Alert:
        new = alerts.insert().values(
            pipeline_name=self.pipeline,
            kind=kind,
            subject=subject,
            dedup_key=dedup_key,
            severity=kind.severity,
            summary=f"{self.pipeline}: {summary}",
            raised_at=self.now,
            channels=list(self.channels),
        )
        return self.db.execute(new.returning(alerts)).one()

    def reword(self, alert: Alert, summary: str) -> Alert:
        """Give an unresolved alert a new summary, and send no message."""
        if (summary := f"{self.pipeline}: {summary}") == alert.summary:
            return alert
        this = alerts.update().filter_by(alert_id=alert.alert_id)
        return self.db.execute(this.values(summary=summary).returning(alerts)).one()

    def resolve(self, alert: Alert) -> None:
        """Resolve an alert, and notify each channel that has no other alert left under its key."""
        self.db.execute(
            alerts.update().filter_by(alert_id=alert.alert_id).values(resolved_at=self.now)
        )
        if (channels := alert.channels) is None:
            channels = outbox.channels_of(self.db, alert.dedup_key)
        shared = alerts.select().filter_by(dedup_key=alert.dedup_key).order_by("alert_id")
        for channel in sorted(set(channels) - _channels_waiting(self.db, alert.dedup_key)):
            ended = [
                one for one in self.db.execute(shared) if channel in (one.channels or channels)
            ]
            _post(self.db, channel, ended, "resolve", self.now)


class Trouble(NamedTuple):
    """An alert that is yet to be raised. It joins the page of any alert that `like` selects."""

    alerter: Alerter
    subject: str
    summary: str
    like: sa.ColumnElement[bool] = sa.false()


def trigger_together(kind: AlertKind, troubles: Iterable[Trouble]) -> None:
    """Raise an alert for each trouble that has none, as one page. All must share a transaction."""
    new, fresh_key = defaultdict(list), _new_key(kind)
    # An alert of an earlier release does not list its channels, so it cannot be joined.
    keys = sa.select(alerts.c.dedup_key).where(STANDING, alerts.c.channels.is_not(None))
    for alerter, subject, summary, like in troubles:
        if not alerter.standing(kind, subject):
            key = alerter.db.scalar(keys.where(alerts.c.kind == kind, like).limit(1)) or fresh_key
            new[key].append(alerter._store(kind, summary, subject, key))
    for shared in new.values():
        _page(alerter.db, shared, alerter.now)


def _new_key(kind: AlertKind) -> str:
    return f"recon-{kind}-{uuid.uuid4()}"


def _page(db: sa.Connection, new: Sequence[Alert], now: datetime) -> None:
    """Queue one message a channel for new alerts that share a key.

    A channel gets none if it already has an unresolved alert under that key.
    """
    paged = _channels_waiting(db, new[0].dedup_key, alerts.c.alert_id < new[0].alert_id)
    for channel in dict.fromkeys(name for alert in new for name in alert.channels):
        if channel not in paged:
            _post(db, channel, [one for one in new if channel in one.channels], "trigger", now)


def by_subject(some: Iterable[Alert]) -> list[list[Alert]]:
    """Group the alerts of one page that are about the same late or failed run of several specs."""
    groups = defaultdict(list)
    for alert in some:
        of_a_run = alert.kind in (AlertKind.RUN_LATE, AlertKind.RUN_FAILED)
        groups[(alert.dedup_key, alert.subject) if of_a_run else alert.alert_id].append(alert)
    return list(groups.values())


def summary_of(shared: Sequence[Alert]) -> str:
    """Summarise alerts that share a key: the first in full, and the rest by name or number."""
    first, sentences = shared[0], [shared[0].summary]
    if more := len({one.subject for one in shared}) - 1:
        sentences.append(f"`recon check` lists {more:,} more of this kind.")
    if specs := sorted({one.pipeline_name for one in shared} - {first.pipeline_name}):
        sentences.append(f"Also {counted(len(specs), 'other spec')}: {names.listed(specs)}.")
    return " ".join(sentences)


def _channels_waiting(db: sa.Connection, key: str, *which: sa.ColumnElement[bool]) -> set[str]:
    """Return the channels of the unresolved alerts under a key."""
    query = sa.select(alerts.c.channels).where(STANDING, alerts.c.dedup_key == key, *which)
    return {name for channels in db.scalars(query) for name in channels or ()}


def _post(
    db: sa.Connection, channel: str, shared: Sequence[Alert], action: str, now: datetime
) -> None:
    first = shared[0]
    message = {
        "format": 1,
        "action": action,
        "pipeline": first.pipeline_name,
        "at": instant(now),
        **{name: getattr(first, name) for name in ("dedup_key", "kind", "severity")},
        "summary": summary_of(shared),
    }
    outbox.post(db, [channel], first.dedup_key, message, now)
