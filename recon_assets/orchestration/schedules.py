"""A job and a daily schedule for each spec."""

from typing import TYPE_CHECKING

import dagster as dg

from recon_assets.orchestration.assets import partitions
from recon_assets.orchestration.naming import identifier
from recon_assets.spec.models import Spec

if TYPE_CHECKING:
    from dagster._core.definitions.unresolved_asset_job_definition import (
        UnresolvedAssetJobDefinition,
    )


def job_name(spec: Spec) -> str:
    return f"{identifier(spec.name)}_job"


def job(spec: Spec, stages: dg.AssetsDefinition) -> "UnresolvedAssetJobDefinition":
    return dg.define_asset_job(
        job_name(spec),
        selection=[stages],
        description=spec.description or f"Reconciles one day of {spec.name}.",
    )


def daily_schedule(spec: Spec, daily_job: "UnresolvedAssetJobDefinition") -> dg.ScheduleDefinition:
    start = spec.daily_start()

    def request(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        day = spec.last_closed_day(context.scheduled_execution_time).isoformat()
        if not partitions(spec).has_partition_key(day):
            return dg.SkipReason(f"{day} is before the first window.")
        return dg.RunRequest(run_key=day, partition_key=day)

    return dg.ScheduleDefinition(
        name=f"{identifier(spec.name)}_daily",
        job=daily_job,
        cron_schedule=f"{start.minute} {start.hour} * * *",
        execution_timezone=spec.timezone,
        execution_fn=request,
        description="Reconciles the last day that has closed.",
    )
