"""Open a project's state, and set up a recorded run, from within a Dagster step."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import dagster as dg

from recon_assets.control.runs.run import RecordedRun
from recon_assets.control.state import State, open_state, operator
from recon_assets.ledger.runs import dagster_launcher
from recon_assets.orchestration.resources import EngineResource
from recon_assets.orchestration.wiring import Wiring
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import Period
from recon_assets.support.errors import InputError, ReconError

Context = dg.AssetExecutionContext | dg.OpExecutionContext

_LAUNCHERS = {"dagster/schedule_name": "schedule", "dagster/backfill": "backfill", "user": "user"}


@contextmanager
def step_state(context: Context, wiring: Wiring) -> Iterator[State]:
    """Open the project as its files are now. Its tables are read through the step's resources."""
    project, given = wiring.current(), context.resources.original_resource_dict
    settings = dict(project.resources)
    for name, key in wiring.resources.items():
        if key not in given:  # this step's specs do not use it
            continue
        if not isinstance(given[key], EngineResource):
            raise InputError(
                f"The resource {key!r} is a {type(given[key]).__name__}. Recon needs one of its "
                "own, such as recon_assets.PostgresResource."
            )
        settings[name] = given[key].load()
    with open_state(replace(project, resources=settings)) as state:
        yield state


def current_spec(state: State, loaded: Spec) -> Spec:
    """Return the spec as it is now, if the assets that Dagster loaded still fit it."""
    current = state.project.spec(loaded.name)
    if _shape(current) != _shape(loaded):
        raise InputError(
            f"The targets, resources, window or calendar of {loaded.name} have changed since "
            "Dagster loaded it. Reload the code location, and run it again."
        )
    return current


def run_in_step(context: Context, state: State, spec: Spec, period: Period) -> RecordedRun:
    """Return the run. The steps of one Dagster run are one attempt, unless they are retried."""
    attempt = f"{context.run.run_id} {context.retry_number}"
    return RecordedRun(state, spec, period, launcher(context), attempt=attempt)


def launcher(context: Context) -> str:
    tags = context.run.tags
    by = [f"{word} {tags[tag]}" for tag, word in _LAUNCHERS.items() if tag in tags]
    return ", ".join([dagster_launcher(context.run.run_id), *by, operator()])


@contextmanager
def recorded_run(
    context: Context, wiring: Wiring, spec: Spec, period: Period
) -> Iterator[RecordedRun]:
    """Yield a `RecordedRun` of the spec as its file is now, with the project's state open."""
    with step_state(context, wiring) as state:
        yield run_in_step(context, state, current_spec(state, spec), period)


def _shape(spec: Spec) -> object:
    """Return the settings that a spec's assets and partitions were built from."""
    zone = spec.window and spec.window.timezone
    return list(spec.targets), [side.resource for side in spec.sides], zone, spec.calendar


@contextmanager
def as_failure() -> Iterator[None]:
    """Turn Recon's own errors into a Dagster failure that is not retried."""
    try:
        yield
    except ReconError as error:
        raise dg.Failure(str(error), allow_retries=False) from None
