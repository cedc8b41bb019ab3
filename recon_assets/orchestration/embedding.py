"""Embed reconciliations in a user's own definitions: as assets, or as a check on their asset."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, TypeAlias

import dagster as dg

from recon_assets.compare.verdict import Outcome
from recon_assets.orchestration import metadata
from recon_assets.orchestration.checks import OUTCOME, describe_run
from recon_assets.orchestration.guest_project import Folder, GuestProject, Resources, SpecOrName
from recon_assets.orchestration.launching import as_failure, recorded_run
from recon_assets.orchestration.naming import identifier, table_key, table_name
from recon_assets.orchestration.project import runs_and_sensors
from recon_assets.orchestration.wiring import Wiring
from recon_assets.pipeline.result import worst_outcome
from recon_assets.spec import names
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import Period, Timetable
from recon_assets.support import clock
from recon_assets.support.errors import InputError

_Asset: TypeAlias = str | Sequence[str] | dg.AssetKey | dg.AssetSpec | dg.AssetsDefinition


def reconciliation_defs(
    specs: SpecOrName | Sequence[SpecOrName] | None = None,
    *,
    project: Folder = None,
    assets: Mapping[str, _Asset] | None = None,
    name: str | None = None,
    resources: Resources | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dg.Definitions:
    """Return the assets, checks, jobs, schedules and sensors of some specs, to merge with your own.

    A spec is its name in the project folder, or a dictionary of its keys. `resources` gives your
    resource, or its key, for a name that specs use. `settings` stands in for recon.yaml.

    `assets` names your asset for a table, as in `{"core/payments": "raw/payments"}`. `name` is the
    prefix of the names of the sensors and shared jobs. By default it is the spec's name if exactly
    one spec is named, and otherwise `recon`.
    """
    return guest_defs(GuestProject.of(specs, project, resources, settings), assets, name)


def guest_defs(
    guest: GuestProject, assets: Mapping[str, _Asset] | None, name: str | None
) -> dg.Definitions:
    loaded = guest.load()
    sides = (side for spec in loaded.specs.values() for side in spec.sides)
    tables = {table_name(side): table_key(side) for side in sides}
    for table in (assets or {}).keys() - tables.keys():
        raise InputError(f"No spec here reads {table!r}. {names.suggestion(table, tables)}")
    only = next(iter(loaded.specs)) if guest.wanted and len(guest.wanted) == 1 else None
    wiring = Wiring(
        loaded,
        guest.load,
        resources=guest.resource_keys(loaded),
        embedded_as=identifier(name or only or "recon"),
        user_keys={tables[table]: _key(asset) for table, asset in (assets or {}).items()},
    )
    return dg.Definitions.merge(
        runs_and_sensors(wiring), dg.Definitions(resources=guest.resource_objects())
    )


def reconciliation_check(
    spec: SpecOrName,
    asset: _Asset,
    *,
    project: Folder = None,
    blocking: bool = True,
    resources: Resources | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dg.AssetChecksDefinition:
    """Return a check on your asset. It makes a recorded run of the spec, and passes if that does.

    It reads the whole table. Given the partition of a day that has closed, a spec with a `window`
    reads that day. The other arguments are those of `reconciliation_defs`.
    """
    return guest_check(
        GuestProject.of(spec, project, resources, settings), asset, blocking=blocking
    )


def guest_check(
    guest: GuestProject, asset: _Asset, *, blocking: bool = True
) -> dg.AssetChecksDefinition:
    loaded = guest.load()
    [declared] = loaded.specs.values()
    wiring = Wiring(loaded, guest.load, guest.resource_keys(loaded), embedded_as="recon")

    @dg.asset_check(
        asset=_key(asset),
        name=f"{identifier(declared.name)}_reconciled",
        description=" ".join(filter(None, [declared.description, OUTCOME])),
        blocking=blocking,
        required_resource_keys=wiring.resource_keys(declared) - guest.resource_objects().keys(),
        resource_defs=guest.resource_objects(),
    )
    def reconciled(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
        step = context.op_execution_context
        with as_failure(), recorded_run(step, wiring, declared, _period(declared, step)) as run:
            list(run.steps())
        return dg.AssetCheckResult(
            passed=worst_outcome(run.results) == Outcome.PASSED,
            description=describe_run(run.results),
            metadata=metadata.whole_run(run),
        )

    return reconciled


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
