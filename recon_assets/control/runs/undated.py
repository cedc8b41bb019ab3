"""Waits out the lag for a run's cases of unknown age, so that paging needs no sensor."""

from datetime import datetime, timedelta

import sqlalchemy as sa

from recon_assets.compare.execution.sinks import Progress
from recon_assets.control.cases.classification import UNDATED
from recon_assets.control.state import State
from recon_assets.ledger.cases import UNRESOLVED, Classification
from recon_assets.ledger.schema import cases
from recon_assets.support import clock, pulse
from recon_assets.support.diagnostics import Diagnostic, counted

_LONGEST_WAIT = timedelta(minutes=5)


def wait_for_undated(
    state: State, run_id: str, progress: Progress, notes: list[Diagnostic]
) -> bool:
    """Wait until the run's undated cases are due, and return whether it did."""
    waiting = sa.select(sa.func.count(), sa.func.max(cases.c.review_at)).where(
        cases.c.run_id == run_id,
        cases.c.classification == Classification.PENDING_PROPAGATION,
        cases.c.reason == UNDATED,
        UNRESOLVED,
    )
    due: datetime
    [(count, due)] = state.ledger.rows(waiting)
    if not count:
        return False
    if due - clock.now() > _LONGEST_WAIT:
        message = (
            f"{counted(count, 'case')} may be lag. From {clock.stamp(due)} on, the sensor, "
            "`recon check` or the next run reads them again, and pages for those that still differ."
        )
        notes.append(Diagnostic("awaiting_lag", message))
        return False
    progress.stage(f"Reading {counted(count, 'key')} again at {clock.stamp(due)}, after the lag")
    while (left := due - clock.now()) > timedelta():
        clock.sleep(min(left, timedelta(seconds=1)))
        pulse.beat()
    return True
