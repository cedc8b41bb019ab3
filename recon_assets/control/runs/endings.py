"""End a run in the ledger, whether it finished, failed or died.

A run has exactly one ending. The first bundle that the ledger lists for the run decides its result,
and the run's row is filled from that bundle. Every step is idempotent, so any process can repeat
it.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa

from recon_assets.compare.plan.model import SIDES
from recon_assets.compare.verdict import Outcome
from recon_assets.control.runs.manifest import manifest
from recon_assets.control.state import State
from recon_assets.evidence.archive import Evidence
from recon_assets.evidence.bundle import Manifest, signed_facts
from recon_assets.ledger import roster, runs, schema
from recon_assets.ledger.runs import RunRow, Status
from recon_assets.pipeline.statement import VERDICTS
from recon_assets.spec.models import Spec
from recon_assets.support import clock
from recon_assets.support.errors import InputError, LedgerError, ReconError
from recon_assets.support.visible import printable

BreakTables = Mapping[str, Iterable[pa.Table]]

_STATUSES = dict.fromkeys(VERDICTS, Status.COMPLETED) | {
    "skipped": Status.SKIPPED,
    runs.ABORTED: Status.FAILED,
}
_TARGET_FIELDS = (
    *("outcome", "assurance", "statement"),
    *("rows", "breaks", "columns", "structure", "structure_counts", "money"),
)
_TABLE_FIELDS = [name for name in _TARGET_FIELDS if name not in ("statement", "structure")]
_FINDING_FIELDS = "table", "kind", "source"
_ACCOUNTED_FOR = *VERDICTS, "skipped"
_MOST_NAMED = 5
_SIDE_FIELDS = "table", "file_options"  # set by resources, which the audit log does not record


def end_dead_runs(state: State, spec: Spec) -> None:
    """End the runs whose process has died, and sign failed runs that still lack a bundle."""
    with suppress(InputError):  # the draft's own run has already failed and alerted
        state.chain(spec).heal()
    for row in runs.find(state.ledger, spec.name, runs.IS_OWED_A_BUNDLE):
        fail(state, spec, row, _aborted(state, row, row.error), {})
    for row in runs.dead(state.ledger, schema.runs.c.pipeline_name == spec.name):
        fail(state, spec, row, _aborted(state, row, "Its process ended before the run did."), {})


def fail(state: State, spec: Spec, row: RunRow, content: Manifest, breaks: BreakTables) -> None:
    """End a run that was stopped. If it has already signed a result, that result stands.

    If the archive cannot be written, the run is still marked as failed.
    """
    try:
        end(state, spec, row, content, breaks)
    except LedgerError:
        raise
    except ReconError as error:
        reasons = dict.fromkeys([content["run"]["error"], reason_for(error, spec)])
        runs.finish(
            state.ledger, row, Status.FAILED, clock.now(), error=printable(" ".join(reasons))
        )


def end(state: State, spec: Spec, row: RunRow, content: Manifest, breaks: BreakTables) -> Evidence:
    """Sign the manifest unless the run has a bundle, upload the bundle, and end the run's row."""
    chain = state.chain(spec)
    signed = chain.bundle_of(row.run_id) or chain.add(content, breaks, state.keys.signing_key())
    evidence, content = signed
    facts = signed_facts(content)
    facts["result_object"] = chain.upload(evidence, clock.now())
    aborted = content["run"]["error"]
    targets = content["targets"]
    problem = aborted or next(filter(None, map(_problem, targets.values())), None)
    if not aborted:
        facts["targets"] = {name: _summary(one) for name, one in targets.items()}
    facts |= {"skip_reason": content["run"]["skip_reason"], "error": problem and printable(problem)}
    status = _STATUSES.get(content["outcome"], Status.INCONCLUSIVE)
    runs.finish(state.ledger, row, status, clock.now(), **facts)
    return evidence


def _summary(target: Manifest) -> dict[str, Any]:
    """Return what the ledger keeps of one target's part of a manifest.

    Of a database it keeps each table's state, and more only of the tables that did not pass. Lost
    structure is listed once and in brief, since thousands of tables can each have some.
    """
    result = target["result"]
    kept = {name: result[name] for name in _TARGET_FIELDS if name in result}
    if "tables" not in target:
        sides = [{f: result[s].get(f) or None for f in _SIDE_FIELDS} for s in SIDES if s in result]
        return kept | {"sides": sides}
    if "structure" in kept:
        kept["structure"] = [{f: lost[f] for f in _FINDING_FIELDS} for lost in kept["structure"]]
    return kept | {
        "sides": [{"table": result["databases"][s]["name"], "file_options": None} for s in SIDES],
        "table_states": result["table_states"],
        "tables": {
            name: {field: own[field] for field in _TABLE_FIELDS if field in own}
            | {"headline": own["statement"]["headline"], "problem": _problem(table)}
            for name, table in target["tables"].items()
            if (own := table["result"])["outcome"] != Outcome.PASSED
        },
    }


def _problem(part: Manifest) -> str | None:
    """Return why a target or a table has no verdict. For a database, name its first few tables."""
    result = part["result"]
    if result["outcome"] in VERDICTS:
        return None
    first = next((str(one["message"]) for one in result["diagnostics"]), None)
    states = (one for one in result.get("table_states", ()) if one["outcome"] not in _ACCOUNTED_FOR)
    if not (undecided := [name for state in states for name in state["tables"]]):
        return first
    if undecided[0] in part["tables"]:
        first = f"{undecided[0]}: {_problem(part['tables'][undecided[0]])}"
    if len(undecided) == 1:
        return first
    more = len(undecided) - _MOST_NAMED
    listed = ", ".join(undecided[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
    return f"{len(undecided):,} tables have no verdict: {listed}. {first}"


def _aborted(state: State, row: RunRow, reason: str) -> Manifest:
    """Return a manifest for another process's aborted run, with the spec that it started under."""
    history = state.ledger.read(roster.read)[row.pipeline_name].history
    then = history.until(row.started_at).latest
    return manifest(then.spec, then.logged, row, {}, error=reason)


def reason_for(error: BaseException, spec: Spec) -> str:
    """Return why a run stopped, in words that hold no sensitive value."""
    if isinstance(error, ReconError):
        return error.message(redact=bool(spec.all_sensitive))
    if isinstance(error, Exception):  # its message could hold sensitive values
        return f"A bug stopped it: {type(error).__name__}."
    return "It was interrupted."
