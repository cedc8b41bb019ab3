"""Embed reconciliations in a user's own definitions: as assets, or as a check on their asset."""

import os
import re
import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import dagster as dg

from recon_assets.compare.verdict import Outcome
from recon_assets.orchestration import metadata, table_lines
from recon_assets.orchestration.checks import OUTCOME_PASSED, describe_run
from recon_assets.orchestration.naming import identifier, table_key, table_name
from recon_assets.orchestration.pools import pool_of
from recon_assets.orchestration.project import connection_limits, runs_and_sensors
from recon_assets.orchestration.resources import EngineResource
from recon_assets.orchestration.wiring import Condition, Wiring, as_failure, recorded_run
from recon_assets.pipeline.result import worst_outcome
from recon_assets.spec import names, yaml_file
from recon_assets.spec.folder import project_folder
from recon_assets.spec.models import Side, Spec
from recon_assets.spec.project import Project, load_project
from recon_assets.spec.settings import Settings
from recon_assets.spec.timetable import Period, Timetable
from recon_assets.support import clock
from recon_assets.support.errors import InputError

SpecOrName: TypeAlias = str | Mapping[str, Any]
ProjectPath: TypeAlias = str | os.PathLike[str] | None
Resources: TypeAlias = Mapping[str, str | EngineResource]
_Partitions: TypeAlias = dg.PartitionsDefinition[Any]
_Asset: TypeAlias = str | Sequence[str] | dg.AssetKey | dg.AssetSpec | dg.AssetsDefinition


@dataclass(frozen=True)
class GuestProject:
    """The specs, resources and settings that a user's own definitions pass to Recon."""

    folder: Path
    wanted: Sequence[SpecOrName] | None  # None for every spec in the folder
    resources: Resources
    settings: Mapping[str, Any] | None
    reads_files: bool

    @classmethod
    def of(
        cls,
        specs: SpecOrName | Sequence[SpecOrName] | None,
        project: ProjectPath,
        resources: Resources | None,
        settings: Mapping[str, Any] | None,
    ) -> "GuestProject":
        """Build a guest project from the arguments of `reconciliation_defs`.

        If every spec is inline and no `project` is given, the folder's files are not read.
        """
        folder = project_folder() if project is None else Path(project).expanduser().resolve()
        if not folder.is_dir():
            raise InputError(f"There is no project folder {folder}.")
        wanted = [specs] if isinstance(specs, str | Mapping) else specs
        inline = bool(wanted) and not any(isinstance(one, str) for one in wanted or ())
        return cls(folder, wanted, resources or {}, settings, project is not None or not inline)

    def load(self) -> Project:
        """Load the project, with only the wanted specs."""
        project = Project(self.folder, {}, {}, Settings())
        if self.reads_files:
            project = _cached(self.folder, frozenset(self.resources), _stamps(self.folder))
        if self.settings is not None:
            project = replace(
                project, settings=yaml_file.validate(self.settings, Settings, "settings")
            )
        if self.wanted is None:
            return project
        specs: dict[str, Spec] = {}
        for one in self.wanted:
            spec = project.spec(one) if isinstance(one, str) else _inline(one, project)
            if specs.setdefault(spec.name, spec) != spec:
                raise InputError(f"Two specs are named {spec.name!r}. Rename one.")
        return replace(project, specs=specs)

    def resource_keys(self, project: Project) -> dict[str, str]:
        """Return the Dagster key of each resource that the user gave, or that has no file."""
        used = dict.fromkeys(
            name for spec in project.specs.values() for name in spec.resource_names
        )
        keyed = (name for name in used if name in self.resources or name not in project.resources)
        given = {name: key for name, key in self.resources.items() if isinstance(key, str)}
        return {name: given.get(name) or identifier(name) for name in keyed}

    def connections(self, project: Project) -> dict[str, int | None]:
        """Return each resource's limit. That of a resource given by its key is not known yet."""
        limits: dict[str, int | None] = {**connection_limits(project)}
        for name in self.resource_keys(project):
            given = self.resources.get(name)
            limits[name] = limit = getattr(given, "connections", None)
            if isinstance(given, EngineResource) and limit is None and not given.file:
                del limits[name]
        return limits

    def resource_objects(self) -> dict[str, EngineResource]:
        return {identifier(n): one for n, one in self.resources.items() if not isinstance(one, str)}


def _inline(given: Mapping[str, Any], project: Project) -> Spec:
    origin = f"The spec {given.get('name', '')}".strip()
    spec = yaml_file.validate({"version": 1, **given}, Spec, origin)
    project.check_references(spec, origin)
    return spec


def _stamps(folder: Path) -> Hashable:
    parts = "recon.y*", "resources/*", "profiles/**/*"
    files = (path for part in parts for path in folder.glob(part))
    return tuple((path, path.stat().st_mtime_ns, path.stat().st_size) for path in files)


@lru_cache(maxsize=8)
def _cached(folder: Path, elsewhere: frozenset[str], stamps: Hashable) -> Project:
    """Load a project, and cache it until `stamps` shows that one of its files has changed."""
    return load_project(folder, elsewhere)


def reconciliation_defs(
    specs: SpecOrName | Sequence[SpecOrName] | None = None,
    *,
    project: ProjectPath = None,
    assets: Mapping[str, _Asset] | None = None,
    name: str | None = None,
    resources: Resources | None = None,
    settings: Mapping[str, Any] | None = None,
    automation_condition: Condition | None = None,
) -> dg.Definitions:
    """Return the assets, checks, jobs, schedules and sensors of some specs, to merge with your own.

    Each spec is a name in the project folder, or a dictionary of spec keys. `resources` maps a
    resource name in the specs to your resource or its key. `settings` replaces recon.yaml.

    `assets` maps a table to your asset, as in `{"core/payments": "raw/payments"}`. `name` prefixes
    the names of the sensors and shared jobs. It defaults to the spec's name if exactly one spec is
    given, and otherwise to `recon`. `automation_condition` says when a daily run starts, in place
    of a spec's `schedule.after_load`.
    """
    guest = GuestProject.of(specs, project, resources, settings)
    return guest_defs(guest, assets, name, automation_condition)


def guest_defs(
    guest: GuestProject,
    assets: Mapping[str, _Asset] | None,
    name: str | None,
    automation: Condition | None = None,
) -> dg.Definitions:
    loaded = guest.load()
    sides = (side for spec in loaded.specs.values() for side in spec.sides)
    tables = {table_name(side): table_key(side) for side in sides}
    databases = {side.resource for s in loaded.specs.values() if s.is_database for side in s.sides}
    for table in (assets or {}).keys() - tables.keys():
        resource, _, inside = table.partition("/")
        if not (inside and resource in databases):
            raise InputError(f"No spec here reads {table!r}. {names.suggestion(table, tables)}")
        tables[table] = table_key(Side(resource=resource, table=inside))
    only = next(iter(loaded.specs)) if guest.wanted and len(guest.wanted) == 1 else None
    wiring = Wiring(
        loaded,
        guest.load,
        resources=guest.resource_keys(loaded),
        embedded_as=identifier(name or only or "recon"),
        user_keys={tables[table]: _key(asset) for table, asset in (assets or {}).items()},
        connections=guest.connections(loaded),
        automation=automation,
    )
    return dg.Definitions.merge(
        runs_and_sensors(wiring), dg.Definitions(resources=guest.resource_objects())
    )


def reconciliation_check(
    spec: SpecOrName,
    asset: _Asset,
    *,
    project: ProjectPath = None,
    blocking: bool = True,
    resources: Resources | None = None,
    settings: Mapping[str, Any] | None = None,
    partitions_def: _Partitions | None = None,
    automation_condition: Condition | None = None,
) -> dg.AssetChecksDefinition:
    """Return a check on your asset, which makes a recorded run and passes if the run passes.

    The run reads the whole table. If the spec has a `window` and the partition is a day that has
    closed, the run reads only that day.

    The check has its asset's partitions. Pass them as `partitions_def` if `asset` is only a key.
    The other arguments are those of `reconciliation_defs`.
    """
    guest = GuestProject.of(spec, project, resources, settings)
    return guest_check(guest, asset, partitions_def, automation_condition, blocking=blocking)


def guest_check(
    guest: GuestProject,
    asset: _Asset,
    partitions: _Partitions | None = None,
    automation: Condition | None = None,
    *,
    blocking: bool = True,
) -> dg.AssetChecksDefinition:
    loaded = guest.load()
    [declared] = loaded.specs.values()
    keys, limits = guest.resource_keys(loaded), guest.connections(loaded)
    wiring = Wiring(loaded, guest.load, keys, embedded_as="recon", connections=limits)
    if declared.schedule.after_load and not automation:
        automation = dg.AutomationCondition.eager()
    if isinstance(asset, dg.AssetSpec | dg.AssetsDefinition) and not partitions:
        partitions = asset.partitions_def
    about = {"owners": list(declared.owners), "tags": declared.tags}  # a check has no such fields
    as_a_check = dg.asset_check(
        asset=_key(asset),
        name=f"{identifier(declared.name)}_reconciled",
        description=" ".join(filter(None, [declared.description, OUTCOME_PASSED.description])),
        blocking=blocking,
        required_resource_keys=wiring.resource_keys(declared) - guest.resource_objects().keys(),
        resource_defs=guest.resource_objects(),
        op_tags=declared.tags,
        metadata={"spec_hash": wiring.code_version(declared)}
        | {n: v for n, v in about.items() if v},
        automation_condition=automation,
        pool=pool_of(declared, wiring),
        partitions_def=partitions,
    )

    def reconciled(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
        step = context.op_execution_context
        with as_failure(), recorded_run(step, wiring, declared, _period(declared, step)) as run:
            run.execute()
        return dg.AssetCheckResult(
            passed=worst_outcome(run.results) == Outcome.PASSED,
            description=describe_run(run.results),
            metadata=metadata.whole_run(run) | table_lines.of_run(run.results),
        )

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.PreviewWarning)  # checks by partition are in preview
        return as_a_check(reconciled)


def _period(spec: Spec, context: dg.OpExecutionContext) -> Period:
    partition = context.run.tags.get("dagster/partition", "")
    if spec.window and re.fullmatch(r"\d{4}-\d\d-\d\d", partition):
        return Timetable(spec).holding(date.fromisoformat(partition), clock.now())
    return Timetable(spec).sweep(clock.now())


def _key(asset: _Asset) -> dg.AssetKey:
    if isinstance(asset, dg.AssetSpec | dg.AssetsDefinition):
        return asset.key
    return (
        dg.AssetKey.from_user_string(asset)
        if isinstance(asset, str)
        else dg.AssetKey.from_coercible(asset)
    )
