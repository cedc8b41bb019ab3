"""A project folder as Dagster definitions."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path

import dagster as dg

from recon_assets.orchestration import schedules
from recon_assets.orchestration.assets import Listener, stage_assets, table_asset
from recon_assets.orchestration.naming import identifier, table_key
from recon_assets.orchestration.resources import engine_resource
from recon_assets.spec.folder import resource_files
from recon_assets.spec.project import load_project


def definitions(folder: Path, listener: Listener | None = None) -> dg.Definitions:
    project = load_project(folder)
    resources = {
        name: engine_resource(file, project.resources[name], folder)
        for name, file in resource_files(folder).items()
    }
    specs = list(project.specs.values())
    stages = [stage_assets(spec, folder, listener) for spec in specs]
    # A table that several specs read is one asset, in the group of the first.
    tables = {
        table_key(side): table_asset(spec, side, resources[side.resource].engine)
        for spec in reversed(specs)
        for side in spec.sides
    }
    jobs = list(map(schedules.job, specs, stages))
    return dg.Definitions(
        assets=[*tables.values(), *stages],
        jobs=jobs,
        schedules=list(map(schedules.daily_schedule, specs, jobs)),
        resources={identifier(name): resource for name, resource in resources.items()},
        # A step in a process of its own costs seconds, and the ranges already run on threads.
        executor=dg.in_process_executor,
    )


def backfill(folder: Path, name: str, days: Iterable[date], home: Path, listener: Listener) -> None:
    """Materialize the days one run each, in this process, on the Dagster instance at `home`."""
    job = definitions(folder, listener).resolve_job_def(
        schedules.job_name(load_project(folder).spec(name))
    )
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    with dg.DagsterInstance.from_config(str(home)) as instance:
        for day in days:
            job.execute_in_process(quiet, instance, day.isoformat(), raise_on_error=False)
