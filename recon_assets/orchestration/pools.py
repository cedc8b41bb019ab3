"""A Dagster concurrency pool for each resource that limits its connections.

A pool lets a run wait in Dagster's queue, where it takes no process. The ledger's leases enforce
the limit itself, for runs outside Dagster too, so a pool that admits too many does no harm.
"""

from datetime import UTC, datetime, timedelta
from math import inf

import dagster as dg

from recon_assets.control.state import State
from recon_assets.ledger import runs, schema
from recon_assets.orchestration.naming import identifier
from recon_assets.orchestration.wiring import Wiring
from recon_assets.spec.models import Spec

_MOST_SLOTS = 1000  # Dagster's limit
_TIME_TO_START = timedelta(minutes=5)  # from taking a slot to being recorded in the ledger


def pool_of(spec: Spec, wiring: Wiring) -> str | None:
    """Return the pool of a spec's steps. A step can have only one: its scarcest resource's."""
    limited = [side.resource for side in spec.sides if side.resource in wiring.connections]
    scarcest = min(limited, key=lambda name: wiring.connections[name] or inf, default=None)
    return scarcest and _pool(scarcest)


def keep_pools(context: dg.SensorEvaluationContext, wiring: Wiring, state: State) -> None:
    """Give each pool a slot for each connection, and free the slots of steps that have died.

    Dagster itself never frees the slot of a killed process, which would stop every later run.
    """
    limits = {resource: limit for resource, limit in wiring.connections.items() if limit}
    try:
        storage = context.instance.event_log_storage
    except dg.DagsterInvariantViolationError:  # a context in a test may have no instance
        return
    if not (limits and storage.supports_global_concurrency_limits):
        return
    for resource, limit in limits.items():
        name, slots = _pool(resource), min(limit, _MOST_SLOTS)
        pool = storage.get_concurrency_info(name)
        if pool.slot_count != slots:
            storage.set_concurrency_slots(name, slots)
        for step in pool.pending_steps:
            since = step.assigned_timestamp and step.assigned_timestamp.replace(tzinfo=UTC)
            has_had_time = since and datetime.now(UTC) - since > _TIME_TO_START
            if has_had_time and not _is_running(state, step.run_id):
                storage.free_concurrency_slot_for_step(step.run_id, step.step_key)


def _is_running(state: State, dagster_run_id: str) -> bool:
    launched = schema.runs.c.launched_by.startswith(runs.dagster_launcher(dagster_run_id))
    return bool(state.ledger.rows(schema.runs.select().where(runs.IS_RUNNING, launched)))


def _pool(resource: str) -> str:
    return f"recon_{identifier(resource)}"
