"""End a run in the ledger, whether it finished, failed or died.

The run's row is always filled from its bundle, where it has one.
"""

from collections.abc import Iterable, Mapping

import pyarrow as pa

from recon_assets.errors import InputError, ReconError
from recon_assets.evidence.archive import Evidence
from recon_assets.evidence.bundle import Manifest
from recon_assets.ledger import runs, schema
from recon_assets.ledger.runs import RunRow, Status
from recon_assets.messages.visible import printable
from recon_assets.pipeline.result import Result
from recon_assets.process import clock
from recon_assets.runs.manifest import manifest
from recon_assets.spec.models import Spec
from recon_assets.state.context import State

_VERDICTS = "passed", "failed"
_STATUSES = dict.fromkeys(_VERDICTS, Status.COMPLETED) | {
    "skipped": Status.SKIPPED,
    "aborted": Status.FAILED,
}
_TARGET_FIELDS = (
    *("outcome", "assurance", "statement"),
    *("rows", "breaks", "columns", "structure", "money"),
)


def end_dead_runs(state: State, spec: Spec) -> None:
    """End the runs that are marked as running and whose process has died."""
    running = schema.runs.c.status == Status.RUNNING
    for row in runs.find(state.ledger, spec.name, running):
        with state.ledger.lock(runs.liveness_lock(row.run_id), wait=False) as process_is_dead:
            same = schema.runs.c.run_id == row.run_id
            if process_is_dead and runs.find(state.ledger, spec.name, running, same):
                fail(
                    state,
                    spec,
                    row,
                    reason="Its process ended before the run did.",
                    results={},
                    breaks={},
                )


def fail(
    state: State,
    spec: Spec,
    row: RunRow,
    reason: str,
    results: Mapping[str, Result],
    breaks: Mapping[str, Iterable[pa.Table]],
) -> None:
    """End a run that was stopped. One that had already signed its result ends with that result."""
    try:
        chain = state.chain(spec)
        if not (signed := chain.bundle_of(row.run_id)):
            content = manifest(state, spec, row, results, error=reason)
            signed = chain.add(content, breaks, state.keys.signing_key()), content
        finish(state, spec, row, *signed)
    except ReconError:  # the run is marked even where what failed was the archive
        facts = {"outcome": "aborted", "error": printable(reason)}
        runs.finish(state.ledger, row, Status.FAILED, clock.now(), **facts)


def finish(state: State, spec: Spec, row: RunRow, evidence: Evidence, content: Manifest) -> None:
    """Upload the bundle, and copy its result to the run's row. A failed upload fails the run."""
    facts = content["totals"] | {"outcome": content["outcome"], "result_hash": evidence.result_hash}
    aborted = content["run"]["error"]
    try:
        facts["result_object"] = state.chain(spec).upload(evidence, clock.now())
    except InputError as error:
        facts["error"] = printable(aborted or str(error))
        runs.finish(state.ledger, row, Status.FAILED, clock.now(), **facts)
        raise
    results = {name: target["result"] for name, target in content["targets"].items()}
    undecided = (one for one in results.values() if one["outcome"] not in _VERDICTS)
    problem = aborted or next((d["message"] for one in undecided for d in one["diagnostics"]), None)
    if not aborted:
        facts["targets"] = {
            name: {f: one[f] for f in _TARGET_FIELDS if f in one} for name, one in results.items()
        }
    facts |= {"skip_reason": content["run"]["skip_reason"], "error": problem and printable(problem)}
    status = _STATUSES.get(content["outcome"], Status.INCONCLUSIVE)
    runs.finish(state.ledger, row, status, clock.now(), **facts)


def reason_for(error: BaseException, spec: Spec) -> str:
    """Return why a run stopped, in words that hold no sensitive value."""
    if isinstance(error, ReconError):
        return error.message(redact=bool(spec.sensitive))
    if isinstance(error, Exception):  # its message could hold sensitive values
        return f"A bug stopped it: {type(error).__name__}."
    return "It was interrupted."
