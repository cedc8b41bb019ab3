"""The assets of one spec: its tables, and five stages for each target.

The stages are one step, because they read from one snapshot, which cannot outlive a process.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import date
from pathlib import Path

import dagster as dg

from recon_assets.errors import InputError
from recon_assets.orchestration.checks import check_results, check_specs
from recon_assets.orchestration.metadata import describe
from recon_assets.orchestration.naming import Stage, identifier, stage_key, table_key
from recon_assets.pipeline.recorded import Run, run_recorded
from recon_assets.pipeline.result import Result
from recon_assets.spec.models import Side, Spec

Listener = Callable[[Run, str, Result], None]
Event = dg.MaterializeResult[None] | dg.AssetCheckResult

_FIRST_DAY = date(2026, 1, 1)  # Dagster needs a first partition, and it must not move
_DESCRIPTIONS = {
    Stage.SCHEMA_PRECHECK: "Pairs the columns and picks a type for each pair. Reads no row.",
    Stage.KEY_RANGES: "Cuts the keys into ranges of similar size.",
    Stage.COLUMN_CHECKSUMS: "One checksum for each column of each range, on both sides.",
    Stage.DIGEST_ROLLUP: "Rolls the checksums up to one Merkle root for each side.",
    Stage.BREAKS: "The rows and columns that differ, and the verdict.",
}


def partitions(spec: Spec) -> dg.DailyPartitionsDefinition:
    first = (spec.window and spec.window.start) or _FIRST_DAY
    return dg.DailyPartitionsDefinition(start_date=first.isoformat(), timezone=spec.timezone)


def table_asset(spec: Spec, side: Side, engine: str | None) -> dg.AssetSpec:
    return dg.AssetSpec(
        table_key(side),
        description=f"A table of the resource `{side.resource}`. Recon only reads it.",
        group_name=identifier(spec.name),
        kinds={engine} if engine else None,
    )


def stage_assets(spec: Spec, project: Path, listener: Listener | None) -> dg.AssetsDefinition:
    days = partitions(spec)
    used = {side.resource for side in spec.sides}

    @dg.multi_asset(
        name=f"reconcile_{identifier(spec.name)}",
        description=spec.description,
        specs=[asset for target in spec.targets for asset in _stage_specs(spec, target)],
        check_specs=check_specs(spec, days),
        partitions_def=days,
        required_resource_keys=set(map(identifier, used)),
    )
    def reconcile(context: dg.AssetExecutionContext) -> Iterator[Event]:
        unchecked = list(spec.targets)
        try:
            run = Run.new(
                project, spec, date.fromisoformat(context.partition_key), context.run.run_id
            )
            engines = context.resources.original_resource_dict
            resources = {name: engines[identifier(name)].load() for name in used}
            with closing(run_recorded(run, resources)) as manifests:
                for target, manifest in manifests:
                    if isinstance(manifest, Result):
                        unchecked.remove(target)
                        yield from _conclude(run, target, manifest)
                        if listener:
                            listener(run, target, manifest)
                    else:
                        stage, metadata = describe(manifest)
                        yield dg.MaterializeResult(
                            asset_key=stage_key(spec, target, stage), metadata=metadata
                        )
        except InputError as error:
            for target in unchecked:
                yield from check_results(spec, target, None)
            raise dg.Failure(str(error), allow_retries=False) from None

    return reconcile


def _conclude(run: Run, target: str, result: Result) -> Iterator[Event]:
    """Where no range was read there is no count of breaks, and a zero would look like one."""
    if result.walk:
        stage, metadata = describe(result)
        metadata["every_break"] = dg.MetadataValue.path(run.break_file(target))
        yield dg.MaterializeResult(asset_key=stage_key(run.spec, target, stage), metadata=metadata)
    yield from check_results(run.spec, target, result)


def _stage_specs(spec: Spec, target: str) -> Iterator[dg.AssetSpec]:
    upstream = {table_key(spec.source), table_key(spec.targets[target])}
    for stage in Stage:
        key = stage_key(spec, target, stage)
        yield dg.AssetSpec(
            key,
            deps=upstream,
            description=_DESCRIPTIONS[stage],
            group_name=identifier(spec.name),
            skippable=True,
        )
        upstream = {key}
