"""The assets of sweeps and intraday runs. Each runs every stage, but shows as one asset."""

from collections.abc import Iterator
from datetime import datetime

import dagster as dg

from recon_assets.compare.verdict import Outcome
from recon_assets.orchestration import checks, metadata
from recon_assets.orchestration.daily_step import Event
from recon_assets.orchestration.launching import as_failure, recorded_run
from recon_assets.orchestration.naming import identifier, run_key
from recon_assets.orchestration.partitions import parts_of_days
from recon_assets.orchestration.wiring import Wiring
from recon_assets.pipeline.result import worst_outcome
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import RunKind, Timetable
from recon_assets.support import clock

_DESCRIPTIONS = {
    RunKind.SWEEP: "The whole table. A window cannot see a missed delete or an old corruption.",
    RunKind.INTRADAY: "The rows that changed in one part of a day, once they have had the lag.",
}
_INCREMENTAL = "The whole table, of which only the ranges that have changed are hashed again."


def extra_run_asset(spec: Spec, wiring: Wiring, kind: RunKind) -> dg.AssetsDefinition:
    key, timetable = run_key(spec, kind), Timetable(spec)
    partitions = parts_of_days(spec) if kind == RunKind.INTRADAY else None
    is_incremental = spec.incremental and kind == RunKind.INTRADAY
    description = _INCREMENTAL if is_incremental else _DESCRIPTIONS[kind]
    tables, group = wiring.upstream(spec, kind, *spec.sides), identifier(spec.name)

    @dg.multi_asset(
        name=f"{kind}_{group}",
        specs=[dg.AssetSpec(key, deps=tables, description=description, group_name=group)],
        check_specs=[checks.outcome_check(key, partitions)],
        partitions_def=partitions,
        required_resource_keys=wiring.resource_keys(spec),
    )
    def reconcile(context: dg.AssetExecutionContext) -> Iterator[Event]:
        with as_failure():
            try:
                start = datetime.fromisoformat(context.partition_key) if partitions else None
                period = timetable.intraday(start) if start else timetable.sweep(clock.now())
                with recorded_run(context, wiring, spec, period) as run:
                    list(run.steps())
            except Exception as error:
                yield dg.AssetCheckResult(passed=False, description=checks.describe_error(error))
                raise
        yield dg.MaterializeResult(asset_key=key, metadata=metadata.whole_run(run))
        yield dg.AssetCheckResult(
            passed=worst_outcome(run.results) == Outcome.PASSED,
            description=checks.describe_run(run.results),
        )

    return reconcile
