"""Dagster runs of the project in the current folder, and what they emitted."""

import asyncio
from pathlib import Path

import dagster as dg
from dagster._core.definitions.freshness_evaluator import CronFreshnessPolicyEvaluator
from dagster._core.loader import LoadingContextForTest
from dagster._core.test_utils import freeze_time

from recon_assets.orchestration.project import definitions
from tests.bank import DAY


def select(*keys, instance=None, beside=()):
    """Materialize these assets with their checks, or else the whole daily job."""
    defs = dg.Definitions.merge(definitions(Path.cwd()), dg.Definitions(beside))
    job = (
        defs.resolve_implicit_global_asset_job_def() if keys else defs.resolve_job_def("orders_job")
    )
    selected = list(map(dg.AssetKey.from_user_string, keys)) or None
    return job.execute_in_process(
        partition_key=DAY, asset_selection=selected, instance=instance, raise_on_error=False
    )


def freshness(node, instance, now):
    """What Dagster's daemon makes of an asset's freshness policy."""
    with freeze_time(now):
        context = LoadingContextForTest(instance)
        return asyncio.run(CronFreshnessPolicyEvaluator().evaluate_freshness(context, node)).value


def checks(run):
    return {check.check_name: check for check in run.get_asset_check_evaluations()}


def materialized(run):
    events = run.get_asset_materialization_events()
    return {event.asset_key.path[-1]: event.materialization.metadata for event in events}
