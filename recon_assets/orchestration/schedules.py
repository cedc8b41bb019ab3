"""A job and a schedule for each kind of run of a spec. Schedules are on by default."""

from collections.abc import Callable
from datetime import date, datetime
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import dagster as dg

from recon_assets.orchestration.conventions import stay_fresh_on_a_holiday
from recon_assets.orchestration.naming import (
    Stage,
    business_days,
    cron_day,
    cron_minutes,
    identifier,
    parts_of_days,
    stage_key,
)
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import RunKind, Timetable

if TYPE_CHECKING:
    from dagster._core.definitions.unresolved_asset_job_definition import (
        UnresolvedAssetJobDefinition as Job,
    )

OnTick = Callable[[dg.ScheduleEvaluationContext], dg.RunRequest | dg.SkipReason]

_DESCRIPTIONS = {
    RunKind.DAILY: "Reconciles one business day.",
    RunKind.INTRADAY: "Reconciles one part of a day, or the whole table in an incremental spec.",
    RunKind.SWEEP: "Reconciles the whole table, to find breaks outside the windows.",
}


def job_name(spec: Spec, kind: RunKind = RunKind.DAILY) -> str:
    return f"{identifier(spec.name)}{'' if kind == RunKind.DAILY else f'_{kind}'}_job"


def job(
    spec: Spec, kind: RunKind, assets: list[dg.AssetsDefinition], executor: dg.ExecutorDefinition
) -> "Job":
    return dg.define_asset_job(
        job_name(spec, kind),
        assets,
        description=_DESCRIPTIONS[kind],
        tags=spec.tags,
        executor_def=executor,
    )


def schedule(spec: Spec, kind: RunKind, its_job: "Job") -> dg.ScheduleDefinition:
    timing = {RunKind.DAILY: _daily, RunKind.INTRADAY: _intraday, RunKind.SWEEP: _sweep}[kind]
    cron, request = timing(spec, Timetable(spec))
    return dg.ScheduleDefinition(
        name=f"{identifier(spec.name)}_{kind}",
        job=its_job,
        cron_schedule=cron,
        execution_timezone="UTC" if kind == RunKind.INTRADAY else spec.timezone,
        execution_fn=request,
        description=_DESCRIPTIONS[kind],
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )


def _daily(spec: Spec, timetable: Timetable) -> tuple[str, OnTick]:
    def request(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        now = context.scheduled_execution_time
        has_records = context.instance_ref is not None  # a context in a test may have no instance
        day, zone = timetable.last_day(now), ZoneInfo(spec.timezone)
        if not business_days(spec).has_partition_key(day.isoformat()):
            return dg.SkipReason(f"{day} is before the first window.")
        if (timetable.daily(day).due or now).astimezone(zone).date() != now.astimezone(zone).date():
            if has_records and timetable.last_closed(now) in spec.calendar.holidays:
                stay_fresh_on_a_holiday(context.instance, spec, day)
            return dg.SkipReason("Days off are reconciled with the next business day.")
        if has_records and spec.schedule.after_load and _was_run(context.instance, spec, day):
            return dg.SkipReason(f"{day} was reconciled after its load.")
        return dg.RunRequest(run_key=str(day), partition_key=str(day))

    return f"{timetable.daily_time.minute} {timetable.daily_time.hour} * * *", request


def _was_run(instance: dg.DagsterInstance, spec: Spec, day: date) -> bool:
    """Return True if a Dagster run has compared the day in every target."""
    keys = (stage_key(spec, target, Stage.BREAKS) for target in spec.targets)
    return all(str(day) in instance.get_materialized_partitions(key) for key in keys)


def _intraday(spec: Spec, timetable: Timetable) -> tuple[str, OnTick]:
    def request(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        label = timetable.last_intraday(context.scheduled_execution_time).label
        if not parts_of_days(spec).has_partition_key(label):
            return dg.SkipReason(f"{label} is before the first window.")
        return dg.RunRequest(run_key=label, partition_key=label)

    any_one = timetable.intraday(datetime.fromisoformat("2026-01-01T00:00Z"))
    return f"{cron_minutes(timetable, (any_one.due or any_one.end).minute)} * * * *", request


def _sweep(spec: Spec, timetable: Timetable) -> tuple[str, OnTick]:
    assert timetable.sweep_time, "or there would be no such job"
    day, at = timetable.sweep_time
    return (
        f"{at.minute} {at.hour} * * {'*' if day is None else cron_day(day)}",
        lambda _: dg.RunRequest(),
    )
