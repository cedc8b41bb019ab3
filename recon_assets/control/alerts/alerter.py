"""Raise and resolve alerts. An alert is raised once, and is resolved when its cause ends."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import TypeAlias

import sqlalchemy as sa

from recon_assets.control.alerts import outbox
from recon_assets.ledger.database import Row
from recon_assets.ledger.schema import alerts
from recon_assets.support.clock import instant

Alert: TypeAlias = Row
STANDING = alerts.c.resolved_at.is_(None)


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
        new = alerts.insert().values(
            pipeline_name=self.pipeline,
            kind=kind,
            subject=subject,
            dedup_key=f"recon-{kind}-{uuid.uuid4()}",
            severity=kind.severity,
            summary=f"{self.pipeline}: {summary}",
            raised_at=self.now,
        )
        alert = self.db.execute(new.returning(alerts)).one()
        self._post(alert, "trigger", self.channels)
        return alert

    def resolve(self, alert: Alert) -> None:
        """Resolve an alert, and notify the channels that received it."""
        self.db.execute(
            alerts.update().filter_by(alert_id=alert.alert_id).values(resolved_at=self.now)
        )
        self._post(alert, "resolve", outbox.channels_of(self.db, alert.dedup_key))

    def _post(self, alert: Alert, action: str, channels: Sequence[str]) -> None:
        fields = {
            name: getattr(alert, name) for name in ("dedup_key", "kind", "severity", "summary")
        }
        message = {
            "format": 1,
            "action": action,
            "pipeline": self.pipeline,
            "at": instant(self.now),
        }
        outbox.post(self.db, channels, alert.dedup_key, message | fields, self.now)
