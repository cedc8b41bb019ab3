"""Store a row for each run. The row is inserted at the start, and is final once the run ends."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from typing import Any, TypeAlias

import sqlalchemy as sa

from recon_assets.ledger import audit
from recon_assets.ledger.cases import AUTOMATIC
from recon_assets.ledger.database import Ledger, Row
from recon_assets.ledger.schema import bundles, runs
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import Period, RunKind
from recon_assets.support.errors import LeaseLostError

RunRow: TypeAlias = Row

ABORTED = "aborted"  # the outcome of a run that was stopped before it had signed a result


class Status(StrEnum):
    RUNNING = "RUNNING"
    COMPLETED = "COMPLETED"  # with a verdict, and its evidence archived
    INCONCLUSIVE = "INCONCLUSIVE"
    FAILED = "FAILED"
    SKIPPED = "SKIPPED"


_LOGGED = (
    *("run_id", "status", "outcome", "result_hash", "result_object", "skip_reason", "error"),
    *("source_row_count", "downstream_row_count", "break_count"),
)

IS_RUNNING = runs.c.status == Status.RUNNING
LACKS_A_BUNDLE = ~sa.exists().where(bundles.c.run_id == runs.c.run_id)
IS_OWED_A_BUNDLE = sa.and_(runs.c.status == Status.FAILED, LACKS_A_BUNDLE)


def start(ledger: Ledger, run_id: str, name: str, period: Period, by: str, now: datetime) -> RunRow:
    facts = {"run_id": run_id, "kind": period.kind, "period": period.label}
    times = {"window_start": period.start, "window_end": period.end, "scheduled_at": period.due}
    new = runs.insert().values(
        **facts, **times, pipeline_name=name, launched_by=by, started_at=now, status=Status.RUNNING
    )
    with ledger.writing() as db:
        audit.record(db, now, by, "run_started", pipeline=name, **facts)
        return db.execute(new.returning(runs)).one()


def dagster_launcher(dagster_run_id: str) -> str:
    """Return the prefix of `launched_by` for a run that Dagster launched."""
    return f"Dagster run {dagster_run_id}"


def lease_name(run_id: str) -> str:
    """Return the name of the lease that a run's process holds to show that it is alive."""
    return f"run {run_id}"


def require_lease(run_id: str, db: sa.Connection) -> None:
    """Raise `LeaseLostError` if another process has ended the run, or has signed it as aborted."""
    run = db.execute(sa.select(runs.c.status, runs.c.outcome).filter_by(run_id=run_id)).first()
    if not run or run.status == Status.FAILED or run.outcome == ABORTED:
        what = "another process has ended it as failed" if run else "the ledger no longer has it"
        raise LeaseLostError(
            f"The run {run_id} lost its lease on the ledger, and {what}. It has stopped, and "
            "recorded nothing more. Run it again."
        )


def dead(ledger: Ledger, *conditions: sa.ColumnElement[bool]) -> list[RunRow]:
    """Return the matching runs that are marked as running, although their process has died."""
    running = runs.select().where(IS_RUNNING, *conditions).order_by(runs.c.started_at)
    if not (leases := [lease_name(run.run_id) for run in ledger.rows(running)]):
        return []
    abandoned = ledger.abandoned(leases)  # includes runs that have just ended, so query again
    return [run for run in ledger.rows(running) if lease_name(run.run_id) in abandoned]


def note_progress(ledger: Ledger, run_id: str, at: datetime | None) -> None:
    with ledger.writing() as db:
        own = runs.update().filter_by(run_id=run_id, status=Status.RUNNING)
        db.execute(own.values(progress_at=at))


def note_signed(db: sa.Connection, run_id: str, now: datetime, **signed: Any) -> None:
    """Copy a run's signed facts to its row, in the transaction that lists its bundle.

    If the run has already ended, its row is final, so the facts go to the audit log instead.
    """
    own = runs.c.run_id == run_id
    if not db.execute(runs.update().where(own, IS_RUNNING).values(**signed)).rowcount:
        name = db.scalar(sa.select(runs.c.pipeline_name).where(own))
        audit.record(db, now, AUTOMATIC, "run_signed_late", pipeline=name, run_id=run_id, **signed)


def finish(ledger: Ledger, run: RunRow, status: Status, now: datetime, **facts: Any) -> None:
    """End a run with its final status and an audit entry, unless it has already ended.

    The outcome is the one in `facts`, or else the one that the run signed, or else `aborted`.
    """
    values = {"outcome": sa.func.coalesce(runs.c.outcome, ABORTED)} | facts
    unfinished = runs.update().where(runs.c.run_id == run.run_id, IS_RUNNING)
    ending = unfinished.values(status=status, completed_at=now, **values)
    with ledger.writing() as db:
        for ended in db.execute(ending.returning(*runs.c[_LOGGED])).all():
            logged = dict(zip(_LOGGED, ended, strict=True))
            audit.record(
                db, now, run.launched_by, "run_ended", pipeline=run.pipeline_name, **logged
            )


def find(ledger: Ledger, name: str, *conditions: sa.ColumnElement[bool]) -> list[RunRow]:
    """Return a pipeline's matching runs, earliest first."""
    own = runs.select().where(runs.c.pipeline_name == name, *conditions)
    return ledger.rows(own.order_by(runs.c.started_at, runs.c.completed_at))


def of_the_whole_table(spec: Spec) -> sa.ColumnElement[bool]:
    """Select the runs that cover the whole table."""
    return runs.c.kind.in_([kind for kind in RunKind if not spec.has_window_for(kind)])


def lost_structure(run: RunRow) -> list[str]:
    """Describe each constraint or other structure that the run found a target to have lost."""
    found = []
    for target, summary in (run.targets or {}).items():
        for lost in summary.get("structure", ()):
            of_table = f" of {lost['table']}" if "tables" in summary and lost["table"] else ""
            found.append(f"{lost['source']}{of_table} in {target}")
    return found


def count_lost(summary: Mapping[str, Any]) -> int:
    """Count the lost structure in a target's summary, which lists it, or in one of its tables'."""
    return len(summary.get("structure", ())) or summary.get("structure_counts", {}).get("lost", 0)


def table_states(summary: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """Return each table's state, from one target of a run's `targets`. A table's spec has none."""
    return {name: one for one in summary.get("table_states", ()) for name in one["tables"]}


def of_period(period: Period) -> sa.ColumnElement[bool]:
    """Select the runs of a period. A sweep counts for any sweep that was due before it started."""
    if period.kind == RunKind.SWEEP:
        return sa.and_(runs.c.kind == period.kind, runs.c.started_at >= (period.due or period.end))
    return sa.and_(runs.c.kind == period.kind, runs.c.period == period.label)
