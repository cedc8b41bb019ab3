"""The assets of one spec: its tables, its daily stages, and its sweeps and intraday runs.

The daily stages are one Dagster step, because they read from one snapshot, which cannot outlive a
process. `daily_step.py` does only the work that the selected assets need.
"""

from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from typing import Any

import dagster as dg

from recon_assets.compare.verdict import Outcome
from recon_assets.orchestration import checks, conventions, metadata, table_lines
from recon_assets.orchestration.daily_step import DailyStep, StepEvent
from recon_assets.orchestration.naming import (
    Stage,
    business_days,
    identifier,
    parts_of_days,
    reconciled_assets,
    run_key,
    stage_key,
    table_key,
)
from recon_assets.orchestration.pools import pool_of
from recon_assets.orchestration.wiring import Wiring, as_failure, recorded_run
from recon_assets.pipeline.result import worst_outcome
from recon_assets.spec.models import Side, Spec
from recon_assets.spec.timetable import RunKind, Timetable
from recon_assets.support import clock

_DESCRIPTIONS = {
    Stage.SCHEMA_PRECHECK: "Pairs the columns and picks a type for each pair. Reads no row.",
    Stage.KEY_RANGES: "Cuts the keys into ranges of similar size.",
    Stage.COLUMN_CHECKSUMS: "One checksum for each column of each range, on both sides.",
    Stage.DIGEST_ROLLUP: "Rolls the checksums up to one Merkle root for each side.",
    Stage.BREAKS: "The rows and columns that differ. Materialized means compared: the asset "
    "`reconciled` says whether they are equal.",
    Stage.CLASSIFICATION: "Rechecks each break as a case, and explains it or leaves it open. Lists "
    "the unresolved cases, which the job `resolve_breaks` closes.",
    "reconciled": "Materialized only for a day on which this target passed. Depend on this.",
    "evidence": "The signed bundle of the run, in the archive.",
    "report": "The day's report, from the ledger alone. It is also written as HTML and PDF.",
}
_OF_ONE_TABLE = "Materialized only for a day on which this table passed, whatever the others did."
_RUN_DESCRIPTIONS = {
    RunKind.SWEEP: "The whole table. A window cannot see a missed delete or an old corruption.",
    RunKind.INTRADAY: "The rows that changed in one part of a day, read after the lag.",
}
_INCREMENTAL = "The whole table, of which only the ranges that have changed are hashed again."


def table_asset(spec: Spec, side: Side, engine: str | None) -> dg.AssetSpec:
    """Return the external asset of a table or a database that a spec reads."""
    role = "source" if side is spec.source else "target"
    return dg.AssetSpec(
        table_key(side),
        description=f"The {role} of `{spec.name}`, in `{side.resource}`. Recon only reads it.",
        metadata=side.model_dump(include={"schema_name", "table"}, exclude_none=True),
        kinds={engine} if engine else None,
        **conventions.labels(spec),
    )


def stage_assets(spec: Spec, wiring: Wiring) -> dg.AssetsDefinition:
    """Return the multi-asset that does a spec's daily run, partitioned by business day."""
    days = business_days(spec)

    @dg.multi_asset(
        name=f"reconcile_{identifier(spec.name)}",
        description=spec.description,
        specs=list(_asset_specs(spec, wiring)),
        check_specs=list(checks.check_specs(spec, days)),
        partitions_def=days,
        required_resource_keys=wiring.resource_keys(spec),
        pool=pool_of(spec, wiring),
        can_subset=True,
    )
    def reconcile(context: dg.AssetExecutionContext) -> Iterator[StepEvent]:
        yield from DailyStep(context, wiring, spec).events()

    return reconcile


def _asset_specs(spec: Spec, wiring: Wiring) -> Iterator[dg.AssetSpec]:
    trigger, policies = conventions.trigger(spec, wiring), conventions.freshness_policies(spec)
    follows = conventions.WITH_ITS_PARENTS if trigger else None
    labels, version = conventions.labels(spec), wiring.code_version(spec)

    def asset(key: dg.AssetKey, *upstream: dg.AssetKey | dg.AssetDep, **own: Any) -> dg.AssetSpec:
        own.setdefault("description", _DESCRIPTIONS[key.path[-1]])
        own.setdefault("automation_condition", follows)
        return dg.AssetSpec(
            key, deps=upstream, skippable=True, code_version=version, **labels, **own
        )

    for target, copy in spec.targets.items():
        # A condition sees only an asset's parents, and the run that it starts reads every target.
        sides = spec.sides if trigger else (spec.source, copy)
        yield asset(
            stage_key(spec, target, Stage.SCHEMA_PRECHECK),
            *wiring.upstream(spec, RunKind.DAILY, *sides),
            automation_condition=follows if spec.steps else trigger,
        )
        for before, stage in pairwise(Stage):
            yield asset(stage_key(spec, target, stage), stage_key(spec, target, before))
    classified = {target: stage_key(spec, target, Stage.CLASSIFICATION) for target in spec.targets}
    for key, target, table in reconciled_assets(spec):
        own = {"description": _OF_ONE_TABLE, "metadata": {"table": table}} if table else {}
        yield asset(key, classified[target], freshness_policy=policies.get(key), **own)
    yield asset(run_key(spec, "evidence"), *classified.values())
    yield asset(run_key(spec, "report"), run_key(spec, "evidence"))


def extra_run_asset(spec: Spec, wiring: Wiring, kind: RunKind) -> dg.AssetsDefinition:
    """Return the asset of a sweep or an intraday run, which shows all the stages as one asset."""
    key, timetable = run_key(spec, kind), Timetable(spec)
    partitions = parts_of_days(spec) if kind == RunKind.INTRADAY else None
    is_incremental = spec.incremental and kind == RunKind.INTRADAY
    description = _INCREMENTAL if is_incremental else _RUN_DESCRIPTIONS[kind]
    tables = wiring.upstream(spec, kind, *spec.sides)
    labels, version = conventions.labels(spec), wiring.code_version(spec)

    @dg.multi_asset(
        name=f"{kind}_{identifier(spec.name)}",
        specs=[
            dg.AssetSpec(key, deps=tables, description=description, code_version=version, **labels)
        ],
        check_specs=[checks.OUTCOME_PASSED.spec(key, partitions)],
        partitions_def=partitions,
        pool=pool_of(spec, wiring),
        required_resource_keys=wiring.resource_keys(spec),
    )
    def reconcile(context: dg.AssetExecutionContext) -> Iterator[StepEvent]:
        with as_failure():
            try:
                start = datetime.fromisoformat(context.partition_key) if partitions else None
                period = timetable.intraday(start) if start else timetable.sweep(clock.now())
                with recorded_run(context, wiring, spec, period) as run:
                    run.execute()
            except Exception as error:
                yield dg.AssetCheckResult(passed=False, description=checks.describe_error(error))
                raise
        yield dg.MaterializeResult(
            asset_key=key,
            metadata=metadata.whole_run(run) | table_lines.of_run(run.results),
            data_version=table_lines.data_version(run.results)
            or dg.DataVersion(context.run.run_id),
        )
        yield dg.AssetCheckResult(
            passed=worst_outcome(run.results) == Outcome.PASSED,
            description=checks.describe_run(run.results),
        )

    return reconcile
