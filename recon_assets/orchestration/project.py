"""A project folder as Dagster definitions."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path

import dagster as dg

from recon_assets.orchestration import schedules
from recon_assets.orchestration.assets import Listener, stage_assets, table_asset
from recon_assets.orchestration.extra_runs import extra_run_asset
from recon_assets.orchestration.naming import identifier, table_key
from recon_assets.orchestration.operations import follow_up_job, resolve_job
from recon_assets.orchestration.resources import engine_resource
from recon_assets.orchestration.scaling import NO_OUTPUTS, NoOutputs, executor, shards_asset
from recon_assets.orchestration.sensors import sensors
from recon_assets.spec.folder import resource_files
from recon_assets.spec.models import Spec
from recon_assets.spec.project import Project, load_project
from recon_assets.spec.timetable import RunKind, Timetable


def definitions(folder: Path, listener: Listener | None = None) -> dg.Definitions:
    project = load_project(folder)
    resources = {
        name: engine_resource(file, project.resources[name], folder)
        for name, file in resource_files(folder).items()
    }
    specs = list(project.specs.values())
    runs = [(spec, *run) for spec in specs for run in _runs(spec, project, listener).items()]
    jobs = [schedules.job(*run) for run in runs]
    timed = (
        schedules.schedule(spec, kind, job) for (spec, kind, _), job in zip(runs, jobs, strict=True)
    )
    # A table that several specs read is one asset, in the group of the first.
    tables = {
        table_key(side): table_asset(spec, side, resources[side.resource].engine)
        for spec in reversed(specs)
        for side in spec.sides
    }
    return dg.Definitions(
        assets=[*tables.values(), *(one for _, _, assets in runs for one in assets)],
        jobs=[*jobs, resolve_job(project), follow_up_job(project)],
        schedules=list(timed),
        sensors=sensors(project) if specs else [],
        resources={identifier(name): engine for name, engine in resources.items()}
        | ({NO_OUTPUTS: NoOutputs()} if any(spec.steps for spec in specs) else {}),
        executor=executor(project.settings.celery),
    )


def _runs(
    spec: Spec, project: Project, listener: Listener | None
) -> dict[RunKind, list[dg.AssetsDefinition]]:
    wanted = {RunKind.SWEEP: Timetable(spec).sweep_time, RunKind.INTRADAY: spec.schedule.intraday}
    extra = {kind: extra_run_asset(spec, project, kind) for kind, given in wanted.items() if given}
    return {
        kind: [
            last,
            *(
                [shards_asset(spec, project, kind)]
                if spec.steps and kind != RunKind.INTRADAY
                else []
            ),
        ]
        for kind, last in ({RunKind.DAILY: stage_assets(spec, project, listener)} | extra).items()
    }


def backfill(folder: Path, name: str, days: Iterable[date], home: Path, listener: Listener) -> None:
    """Materialize the days one run each, in this process, on the Dagster instance at `home`."""
    job = definitions(folder, listener).resolve_job_def(
        schedules.job_name(load_project(folder).spec(name))
    )
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    with dg.DagsterInstance.from_config(str(home)) as instance:
        for day in days:
            job.execute_in_process(quiet, instance, day.isoformat(), raise_on_error=False)
