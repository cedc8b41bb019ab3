"""Connect a project to its Dagster code location, and open the project inside a step."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import dagster as dg

from recon_assets.control.runs.run import RecordedRun
from recon_assets.control.state import State, described, open_state, operator
from recon_assets.ledger.runs import dagster_launcher
from recon_assets.orchestration.naming import shards_key, table_key
from recon_assets.orchestration.resources import EngineResource
from recon_assets.spec.models import Side, Spec
from recon_assets.spec.project import Project
from recon_assets.spec.timetable import Period, RunKind
from recon_assets.support.errors import InputError, ReconError

Listener = Callable[[RecordedRun], None]
Condition: TypeAlias = dg.AutomationCondition[Any]
Context = dg.AssetExecutionContext | dg.OpExecutionContext

_LAUNCHERS = {"dagster/schedule_name": "schedule", "dagster/backfill": "backfill", "user": "user"}


@dataclass(frozen=True)
class Wiring:
    """A project, and how it is wired into Dagster.

    A project that is embedded in a user's definitions claims no resource key that the user did not
    give, and does not set the code location's executor.
    """

    project: Project
    current: Callable[[], Project]  # reloads the project, since Dagster does not after an edit
    # The Dagster key of each resource, by its name in specs. Other resources come from files.
    resources: Mapping[str, str] = field(default_factory=dict)
    embedded_as: str | None = None  # if embedded, the name prefix of its sensors and shared jobs
    # The user's asset key for a table, by the key that Recon would give it.
    user_keys: Mapping[dg.AssetKey, dg.AssetKey] = field(default_factory=dict)
    # The limit of each resource that has one. None stands for one that is unknown until a run.
    connections: Mapping[str, int | None] = field(default_factory=dict)
    automation: Condition | None = None  # the user's own condition for starting a daily run
    listener: Listener | None = None

    def named(self, name: str) -> str:
        return f"{self.embedded_as}_{name}" if self.embedded_as else name

    def resource_keys(self, *specs: Spec) -> set[str]:
        used = (name for spec in specs for name in spec.resource_names)
        return {self.resources[name] for name in used if name in self.resources}

    def code_version(self, spec: Spec) -> str:
        return str(described(spec, self.project.folder)["hash"])

    def asset_of(self, side: Side) -> dg.AssetKey:
        """Return the key of a side's table or database: the user's, or else Recon's own."""
        return self.user_keys.get(key := table_key(side), key)

    def columns_of(self, side: Side, spec: Spec) -> Callable[[str], dg.TableColumnDep]:
        """Return a function that locates a column of one table in the asset graph.

        A table of a database that has no asset of its own is found in the database's asset.
        """
        key, prefix = self.asset_of(side), ""
        if spec.table_name:
            own = table_key(Side(resource=side.resource, table=side.table))
            key = self.user_keys.get(own) or self.asset_of(Side(resource=side.resource))
            prefix = "" if own in self.user_keys else f"{side.table}."
        return lambda column: dg.TableColumnDep(key, prefix + column)

    def tables(self, sides: Iterable[Side]) -> list[dg.AssetDep]:
        """Return dependencies on the sides' tables, and on the user's assets within a database.

        An embedded project depends on all partitions, since a user's asset can be partitioned in
        any way and in any time zone.
        """
        keys = (key for side in sides for key in (self.asset_of(side), *self._users_assets(side)))
        mapping = dg.AllPartitionMapping() if self.embedded_as else None
        return [dg.AssetDep(key, partition_mapping=mapping) for key in dict.fromkeys(keys)]

    def loaders(self, spec: Spec) -> list[dg.AssetKey]:
        """Return the assets whose updates say that a spec's targets have been loaded."""
        targets = spec.targets.values()
        return [key for side in targets for key in self._users_assets(side) or [table_key(side)]]

    def _users_assets(self, side: Side) -> list[dg.AssetKey]:
        """Return the user's assets that stand for a side, or for tables within it."""
        own = table_key(side).path
        return [theirs for key, theirs in self.user_keys.items() if key.has_prefix(own)]

    def upstream(self, spec: Spec, kind: RunKind, *sides: Side) -> list[dg.AssetDep]:
        """Return a run's dependencies: its shards if it is split into steps, or its tables."""
        spread = spec.steps and kind != RunKind.INTRADAY
        return [dg.AssetDep(shards_key(spec, kind))] if spread else self.tables(sides)


@contextmanager
def step_state(context: Context, wiring: Wiring) -> Iterator[State]:
    """Reload the project and open its state, with the step's Dagster resources for its tables."""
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
    """Return the spec's current version. Raise if it no longer fits the loaded assets."""
    current = state.project.spec(loaded.name)
    if _shape(current) != _shape(loaded):
        raise InputError(
            f"The targets, resources, window or calendar of {loaded.name} have changed since "
            "Dagster loaded it. Reload the code location, and run it again."
        )
    return current


def run_in_step(context: Context, state: State, spec: Spec, period: Period) -> RecordedRun:
    """Create a step's `RecordedRun`. A Dagster run's steps share one attempt, until a retry."""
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
    """Open the project's state, and yield a `RecordedRun` of the spec's current version."""
    with step_state(context, wiring) as state:
        yield run_in_step(context, state, current_spec(state, spec), period)


def _shape(spec: Spec) -> object:
    """Return the settings that a spec's assets and partitions were built from."""
    zone = spec.window and spec.window.timezone
    resources = [side.resource for side in spec.sides]
    return list(spec.targets), resources, spec.is_database, zone, spec.calendar


@contextmanager
def as_failure() -> Iterator[None]:
    """Turn Recon's own errors into a Dagster failure that is not retried."""
    try:
        yield
    except ReconError as error:
        raise dg.Failure(str(error), allow_retries=False) from None
