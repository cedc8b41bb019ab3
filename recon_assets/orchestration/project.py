"""Build Dagster definitions from a project folder."""

from collections.abc import Iterable
from datetime import date
from functools import partial
from pathlib import Path

import dagster as dg
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.execution.api import execute_run
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteRepositoryOrigin

from recon_assets.orchestration import schedules
from recon_assets.orchestration.assets import extra_run_asset, stage_assets, table_asset
from recon_assets.orchestration.following import follow_job, follow_sensor
from recon_assets.orchestration.naming import identifier, table_key
from recon_assets.orchestration.operations import follow_up_job, recheck_job, resolve_job
from recon_assets.orchestration.resources import resource_from_file
from recon_assets.orchestration.scaling import RESOURCES, executor, shards_asset
from recon_assets.orchestration.sensors import sensors
from recon_assets.orchestration.wiring import Listener, Wiring
from recon_assets.spec.folder import resource_files
from recon_assets.spec.models import Spec
from recon_assets.spec.project import Project, load_project
from recon_assets.spec.timetable import RunKind, Timetable

_LOCATION = "recon"  # as the demo's workspace.yaml names it


def definitions(folder: Path, listener: Listener | None = None) -> dg.Definitions:
    """Return the definitions of a project that has a code location to itself."""
    project = load_project(folder)
    resources = {
        name: resource_from_file(file, project.resources[name], folder)
        for name, file in resource_files(folder).items()
    }
    # A table that several specs read is one asset, in the group of the first.
    tables = {
        table_key(side): table_asset(spec, side, resources[side.resource].engine)
        for spec in reversed(list(project.specs.values()))
        for side in spec.sides
    }
    host = dg.Definitions(
        assets=list(tables.values()),
        resources={identifier(name): engine for name, engine in resources.items()},
        executor=executor(project.settings.celery),
    )
    keys = {name: identifier(name) for name in resources}
    current = partial(load_project, folder)
    wiring = Wiring(
        project, current, keys, connections=connection_limits(project), listener=listener
    )
    return dg.Definitions.merge(host, runs_and_sensors(wiring), _after_load(project))


def connection_limits(project: Project) -> dict[str, int]:
    """Return the limit of each resource that has one, and that a spec reads."""
    used = {side.resource for spec in project.specs.values() for side in spec.sides}
    limits = {name: vars(one)["connections"] for name, one in project.resources.items()}
    return {name: limit for name, limit in limits.items() if limit and name in used}


def _after_load(project: Project) -> dg.Definitions:
    """Return the sensor that evaluates `after_load`, since Dagster's own is off by default."""
    groups = [identifier(one.name) for one in project.specs.values() if one.schedule.after_load]
    if not groups:
        return dg.Definitions()
    sensor = dg.AutomationConditionSensorDefinition(
        "after_load_sensor",
        target=dg.AssetSelection.groups(*groups),
        description="Starts a spec's daily run when one of its targets has been loaded.",
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    return dg.Definitions(sensors=[sensor])


def runs_and_sensors(wiring: Wiring) -> dg.Definitions:
    """Return the assets, jobs, schedules and sensors. An embedded project uses these too."""
    if not (specs := wiring.project.specs.values()):
        return dg.Definitions()
    runs = [(spec, kind, _assets(spec, wiring, kind)) for spec in specs for kind in _kinds(spec)]
    runner = executor(wiring.project.settings.celery)
    jobs = [schedules.job(*run, runner) for run in runs]
    rechecks = {spec.name: recheck_job(spec, wiring) for spec in specs}
    follower = follow_job(wiring)
    return dg.Definitions(
        assets=[one for _, _, assets in runs for one in assets],
        jobs=[*jobs, *rechecks.values(), resolve_job(wiring), follow_up_job(wiring), follower],
        schedules=[schedules.schedule(*run[:2], job) for run, job in zip(runs, jobs, strict=True)],
        sensors=[*sensors(wiring, rechecks), follow_sensor(wiring, follower)],
        resources=RESOURCES if any(spec.steps for spec in specs) else {},
    )


def _kinds(spec: Spec) -> list[RunKind]:
    wanted = {RunKind.SWEEP: Timetable(spec).sweep_time, RunKind.INTRADAY: spec.schedule.intraday}
    return [RunKind.DAILY, *(kind for kind, given in wanted.items() if given)]


def _assets(spec: Spec, wiring: Wiring, kind: RunKind) -> list[dg.AssetsDefinition]:
    last = (
        stage_assets(spec, wiring) if kind == RunKind.DAILY else extra_run_asset(spec, wiring, kind)
    )
    spread = spec.steps and kind != RunKind.INTRADAY
    return [last, shards_asset(spec, wiring, kind)] if spread else [last]


def backfill(folder: Path, name: str, days: Iterable[date], home: Path, listener: Listener) -> None:
    """Materialize each day in its own run, in this process, on the Dagster instance at `home`.

    The runs belong to the code location of `recon ui`. Those of `execute_in_process` would belong
    to none, so the UI could neither list them under their job nor re-execute them.
    """
    defs = definitions(folder, listener)
    job = defs.resolve_job_def(schedules.job_name(load_project(folder).spec(name)))
    job = job.with_executor_def(dg.in_process_executor)
    location = RegisteredCodeLocationOrigin(_LOCATION)
    origin = RemoteRepositoryOrigin(location, defs.get_repository_def().name)
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    with dg.DagsterInstance.from_config(str(home)) as instance:
        for day in days:
            run = instance.create_run_for_job(
                job,
                run_config=quiet,
                tags={**job.run_tags, "dagster/partition": day.isoformat()},
                remote_job_origin=origin.get_job_origin(job.name),
            )
            execute_run(InMemoryJob(job), run, instance)
