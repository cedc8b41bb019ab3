"""Store a connector's outages, which a person records or a health check finds."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from recon_assets.ledger import audit
from recon_assets.ledger.database import Ledger, Row
from recon_assets.ledger.schema import connector_sightings, outages

RECORDED = "recorded"
_ONGOING = outages.c.ended_at.is_(None)


@dataclass(frozen=True)
class Health:
    """The result of one health check of a connector."""

    fault: str | None = None
    since: datetime | None = None  # where the server knows when the fault began
    progress: int | None = None  # a counter that goes down only when the connector is reset
    # If true, the fault counts only once the connector has been up: a wrong URL looks the same.
    only_if_known: bool = False


def observe(
    ledger: Ledger, name: str, target: str, origin: str, health: Health, now: datetime
) -> None:
    """Record a health check, starting or ending an outage as needed.

    An outage runs from the last healthy check of the connector, or from `health.since`, to the next
    healthy check.
    """
    own = {"pipeline_name": name, "target": target, "origin": origin}
    with ledger.writing() as db:
        last = db.execute(connector_sightings.select().filter_by(**own)).first()
        down = db.execute(outages.select().filter_by(**own).where(_ONGOING)).first()
        began = health.since or (last.last_up_at if last else now)
        if health.fault:
            if not down and (last or not health.only_if_known):
                db.execute(outages.insert().values(**own, started_at=began, note=health.fault))
            return
        if down:
            db.execute(outages.update().filter_by(outage_id=down.outage_id).values(ended_at=now))
        elif last and health.progress is not None and health.progress < (last.progress or 0):
            reset = {"started_at": began, "ended_at": now, "note": f"{origin} was reset"}
            db.execute(outages.insert().values(**own, **reset))
        seen = (
            connector_sightings.update().filter_by(**own)
            if last
            else connector_sightings.insert().values(**own)
        )
        db.execute(seen.values(last_up_at=now, progress=health.progress))


def record(db: sa.Connection, now: datetime, by: str, **outage: Any) -> None:
    """Store an outage that a person reports, with an audit entry."""
    db.execute(outages.insert().values(origin=RECORDED, **outage))
    audit.record(db, now, by, "outage_recorded", **outage)


def end_recorded(
    db: sa.Connection, now: datetime, by: str, name: str, target: str | None, end: datetime
) -> int:
    """End the ongoing outages that a person recorded. Return how many were ended."""
    own = {"pipeline_name": name, "origin": RECORDED} | ({"target": target} if target else {})
    ongoing = outages.update().filter_by(**own).where(_ONGOING, outages.c.started_at <= end)
    if ended := db.execute(ongoing.values(ended_at=end)).rowcount:
        audit.record(db, now, by, "outage_ended", pipeline_name=name, target=target, ended_at=end)
    return ended


def of_target(ledger: Ledger, name: str, target: str) -> list[Row]:
    """Return a target's outages, including those that were recorded for all targets."""
    concerns = sa.or_(outages.c.target == target, outages.c.target.is_(None))
    return ledger.rows(outages.select().where(outages.c.pipeline_name == name, concerns))
