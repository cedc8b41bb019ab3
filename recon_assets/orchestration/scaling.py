"""Split a run's ranges into dynamic steps, for Celery or any other executor to distribute.

The steps pass no data: each saves checkpoints in the ledger. The final step compares the planned
ranges with the finished ones, and reads any that are missing. So a lost step costs time, and is
never mistaken for finished work.
"""

from collections.abc import Iterator
from datetime import date
from typing import Any

import dagster as dg

from recon_assets.compare.execution.task import Share
from recon_assets.orchestration import conventions
from recon_assets.orchestration.naming import business_days, identifier, shards_key
from recon_assets.orchestration.pools import pool_of
from recon_assets.orchestration.wiring import Wiring, recorded_run
from recon_assets.spec.environment import expand, variables
from recon_assets.spec.models import Spec
from recon_assets.spec.settings import Celery
from recon_assets.spec.timetable import RunKind, Timetable
from recon_assets.support import clock
from recon_assets.support.errors import ReconError, missing_extra

NO_OUTPUTS = "recon_no_outputs"


class _NoOutputs(dg.IOManager):
    """An I/O manager that stores nothing, so that workers need no shared disk."""

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        pass

    def load_input(self, context: dg.InputContext) -> None:
        return None


# One shared instance, so that definitions which hold it can be merged.
RESOURCES = {NO_OUTPUTS: _NoOutputs()}


def shards_asset(spec: Spec, wiring: Wiring, kind: RunKind) -> dg.AssetsDefinition:
    """Return the asset that plans a run's ranges and compares them in `spec.steps` steps."""
    name, steps, timetable = f"{identifier(spec.name)}_{kind}", spec.steps or 1, Timetable(spec)
    out, keys = dg.Out(dg.Any, io_manager_key=NO_OUTPUTS), wiring.resource_keys(spec)
    tables = {f"table_{n}": table for n, table in enumerate(wiring.tables(spec.sides))}
    pool, parts = pool_of(spec, wiring), "tables" if spec.is_database else "ranges"

    def prepare(context: dg.OpExecutionContext, share: Share | None) -> None:
        day = date.fromisoformat(context.partition_key) if kind == RunKind.DAILY else None
        try:
            period = timetable.daily(day) if day else timetable.sweep(clock.now())
            with recorded_run(context, wiring, spec, period) as run:
                problems = [problem.message for problem in run.prepare(share)]
        except ReconError as error:
            problems = [str(error)]
        for problem in problems:
            context.log.warning(f"This work is left to the run's last step. {problem}")

    @dg.op(
        name=f"plan_{name}",
        ins={table: dg.In(dg.Nothing) for table in tables},
        out=dg.DynamicOut(dg.Any, io_manager_key=NO_OUTPUTS),
        required_resource_keys=keys,
        pool=pool,
    )
    def plan(context: dg.OpExecutionContext) -> Iterator[dg.DynamicOutput[None]]:
        prepare(context, None)
        yield from (dg.DynamicOutput(None, str(part)) for part in range(steps))

    @dg.op(
        name=f"compare_{name}",
        out=out,
        required_resource_keys=keys,
        retry_policy=dg.RetryPolicy(2),
        pool=pool,
    )
    def compare(context: dg.OpExecutionContext, planned: Any) -> None:
        prepare(context, Share(int(context.get_mapping_key() or 0), of=steps))

    @dg.op(name=f"gather_{name}", out=out)
    def gather(compared: list[Any]) -> None:
        pass

    @dg.graph(name=f"shards_{name}", ins={table: dg.GraphIn() for table in tables})
    def shards(**upstream: Any) -> Any:
        return gather(plan(**upstream).map(compare).collect())

    return dg.AssetsDefinition.from_graph(
        shards,
        keys_by_input_name={name: table.asset_key for name, table in tables.items()},
        partition_mappings={
            n: t.partition_mapping for n, t in tables.items() if t.partition_mapping is not None
        },
        keys_by_output_name={"result": shards_key(spec, kind)},
        partitions_def=business_days(spec) if kind == RunKind.DAILY else None,
        group_name=identifier(spec.name),
        descriptions_by_output_name={
            "result": f"The {parts}, compared in {steps} steps and checkpointed."
        },
        owners_by_output_name={"result": list(spec.owners)},
        tags_by_output_name={"result": spec.tags},
        automation_conditions_by_output_name={
            "result": conventions.trigger(spec, wiring) if kind == RunKind.DAILY else None
        },
    )


def executor(celery: Celery | None) -> dg.ExecutorDefinition:
    """Return the Celery executor if one is configured, and otherwise the in-process one.

    A process for each step would cost seconds, and the ranges already run on threads.
    """
    if not celery:
        return dg.in_process_executor
    try:
        from dagster_celery import celery_executor
    except ModuleNotFoundError:
        raise missing_extra("Celery", "celery") from None
    configured: dg.ExecutorDefinition = celery_executor.configured(
        {
            "broker": _config_value(celery.broker),
            "backend": _config_value(celery.backend or celery.broker),
        }
    )
    return configured


def _config_value(template: str) -> str | dict[str, str]:
    """Return a Dagster config value. A lone `${NAME}` is passed by name, to keep it secret."""
    names = variables(template)
    return (
        {"env": names[0]}
        if names and template == f"${{{names[0]}}}"
        else expand(template, "Celery")
    )
