"""Record events for daily assets and checks that the current run does not yield.

Dagster colours a partition from two events. It is green after a materialization, and red after a
plan to materialize it in a run that then failed. Dagster plans only the selected assets, so Recon
plans the others itself.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData,
)
from dagster._core.events import AssetMaterializationPlannedData

from recon_assets.orchestration.naming import business_days
from recon_assets.orchestration.wiring import Context
from recon_assets.spec.models import Spec

DATA_VERSION = "dagster/data_version"
GREEN, RED, RUNNING = "MATERIALIZED", "FAILED", "IN_PROGRESS"  # Dagster's states of a partition


def colours(
    instance: dg.DagsterInstance, spec: Spec, key: dg.AssetKey, days: Sequence[str]
) -> dict[str, str | None]:
    """Return the state that Dagster shows for each day, or None for a missing one."""
    found = instance.get_status_by_partition(key, days, business_days(spec)) or {}
    return {day: (status := found.get(day)) and status.value for day in days}


def plan(context: Context, key: dg.AssetKey, day: str) -> None:
    """Record that this run means to materialize a day, which turns red if the run fails first.

    Unless it is materialized, the run must fail. Dagster would otherwise show an earlier green.
    """
    step = context.op_execution_context.get_step_execution_context().step.key
    event = dg.DagsterEvent.build_asset_materialization_planned_event(
        context.run.job_name, step, AssetMaterializationPlannedData(key, partition=day)
    )
    context.instance.report_dagster_event(event, context.run.run_id, "DEBUG")


def materialize(
    context: Context, key: dg.AssetKey, day: str, shown: Mapping[str, Any], version: str | None
) -> None:
    """Materialize a day. Without the plan, the UI would go on citing the last run that failed."""
    plan(context, key, day)
    tags = {DATA_VERSION: version} if version else None
    context.log_event(dg.AssetMaterialization(key, metadata=shown, partition=day, tags=tags))


def last_materialization(
    instance: dg.DagsterInstance, key: dg.AssetKey, day: str | None
) -> dg.EventLogRecord | None:
    """Return the latest materialization of one day, or of any day."""
    wanted = dg.AssetRecordsFilter(key, asset_partitions=[day] if day else None)
    return next(iter(instance.fetch_materializations(wanted, limit=1).records), None)


def supersede(
    context: Context, key: dg.AssetKey, day: str, summary: str, outcome: str = "not reconciled"
) -> None:
    """Replace the metadata on a day's page, which shows the last materialization even when red."""
    last = last_materialization(context.instance, key, day)
    old = last.asset_materialization.metadata if last and last.asset_materialization else {}
    new = {"summary": summary, "outcome": outcome}
    stale = (name for name in old if name not in new and not name.startswith("dagster/"))
    shown = new | dict.fromkeys(stale, "superseded")
    context.log_event(dg.AssetObservation(key, partition=day, metadata=shown))


def evaluate(context: Context, result: dg.AssetCheckResult, day: str | None) -> None:
    """Record a check's result, for a day or for all days. Such a result blocks nothing.

    A check's calendar shows only the results that name their day's latest materialization.
    """
    assert result.asset_key and result.check_name, "every result here has both"  # noqa: PT018
    last = last_materialization(context.instance, result.asset_key, day)
    judged = last and AssetCheckEvaluationTargetMaterializationData(
        storage_id=last.storage_id, run_id=last.run_id, timestamp=last.timestamp
    )
    context.log_event(
        dg.AssetCheckEvaluation(  # type: ignore[arg-type]  # accepted, though not annotated
            asset_key=result.asset_key,
            check_name=result.check_name,
            passed=result.passed,
            metadata=result.metadata,
            target_materialization_data=judged,
            severity=result.severity,
            description=result.description,
            partition=day,
        )
    )
