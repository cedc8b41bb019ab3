"""Runs that end badly. Each still gets its bundle, and is marked as failed."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

import pyarrow as pa

from recon_assets import clock
from recon_assets.errors import ReconError
from recon_assets.ledger import runs, schema
from recon_assets.ledger.runs import RunRow, Status
from recon_assets.pipeline.manifest import manifest
from recon_assets.pipeline.result import Result
from recon_assets.pipeline.state import State
from recon_assets.spec.models import Spec
from recon_assets.visible import printable


def life_lock(run_id: str) -> str:
    """Held by a run's process, which is how others tell a run that is going from a dead one."""
    return f"run {run_id}"


def end_dead_runs(state: State, spec: Spec) -> None:
    running = schema.runs.c.status == Status.RUNNING
    for row in runs.find(state.ledger, spec.name, running):
        with state.ledger.lock(life_lock(row.run_id), wait=False) as nobody_has_it:
            same = schema.runs.c.run_id == row.run_id
            if nobody_has_it and runs.find(state.ledger, spec.name, running, same):
                fail(state, spec, row, "Its process ended before the run did.", {}, {})


def fail(
    state: State,
    spec: Spec,
    row: RunRow,
    reason: str,
    results: Mapping[str, Result],
    breaks: Mapping[str, Iterable[pa.Table]],
) -> None:
    """The run is marked even where what failed was the archive."""
    facts = {"outcome": "aborted", "error": printable(reason)}
    with suppress(ReconError):
        chain = state.chain(spec)
        if not chain.has_bundle_of(row.run_id):
            content = manifest(state, spec, row, results, error=reason)
            evidence = chain.add(content, breaks, state.keys.signing_key())
            facts["result_hash"] = evidence.result_hash
            facts["result_object"] = chain.upload(evidence, clock.now())
    runs.finish(state.ledger, row, Status.FAILED, clock.now(), **facts)


def reason_for(error: BaseException, spec: Spec) -> str:
    if isinstance(error, ReconError):
        return error.said(discreetly=bool(spec.sensitive))
    if isinstance(error, Exception):  # whose message could hold anything
        return f"A bug stopped it: {type(error).__name__}."
    return "It was interrupted."
