"""Check an archive against records that are kept outside it: head hashes and the ledger.

Only an outside record can show that the newest bundle was removed.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import sqlalchemy as sa

from recon_assets.evidence import bundle
from recon_assets.evidence.bundle import Manifest
from recon_assets.evidence.verification import CheckedBundle, Fault, Verification
from recon_assets.ledger import audit, runs, schema
from recon_assets.ledger.database import Ledger, Row
from recon_assets.ledger.runs import Status
from recon_assets.pipeline.statement import Json

# The fields of a result that reports read from `recon_runs.targets`. Older runs lack the last few.
_ALWAYS_KEPT = "outcome", "assurance", "rows", "breaks", "columns", "table_states"
_KEPT_IF_PRESENT = "statement", "money", "structure_counts"


def against_heads(found: Verification, heads: Sequence[str]) -> Iterator[Fault]:
    """Yield a fault for each hash in `heads` that no verified manifest has."""
    present = {one.hash for one in found.bundles}
    for head in heads:
        if f"sha256:{head.lower().removeprefix('sha256:')}" not in present:
            yield Fault(head, "matches no manifest here: that bundle was removed or changed")


def against_ledger(found: Verification, ledger: Ledger, first: int) -> Iterator[Fault]:
    """Yield the faults of the audit log, and each disagreement between archive and ledger."""
    yield from (Fault("ledger", fault) for fault in audit.faults(ledger))
    listed = {
        (row.pipeline_name, row.sequence): row for row in ledger.rows(schema.bundles.select())
    }
    for one in found.bundles:
        row = listed.pop((one.manifest["pipeline"], one.manifest["sequence"]), None)
        if not row:
            yield Fault(one.label, "is not in the ledger: it was added, or the ledger was cut")
        elif row.manifest_hash != one.hash:
            yield Fault(one.label, "is not the bundle that the ledger recorded")
        else:
            yield from _against_run(one, ledger)
    one_chain = {
        one.manifest["pipeline"] for one in found.bundles if one.folder.parent == found.root
    }
    own = schema.runs.c.pipeline_name.in_(one_chain) if one_chain else sa.true()
    if not found.chained:
        own = schema.runs.c.run_id.in_([one.manifest["run"]["id"] for one in found.bundles])
    running = {run.run_id for run in ledger.rows(schema.runs.select().where(runs.IS_RUNNING))}
    for (pipeline, sequence), row in listed.items() if found.chained else ():
        is_expected = sequence >= first and (not one_chain or pipeline in one_chain)
        if is_expected and row.run_id not in running:
            yield from _absent(row, found.root if one_chain else found.root / pipeline)
    for run in runs.dead(ledger, own):
        yield _unfinished(run, "died unfinished")
    for run in ledger.rows(schema.runs.select().where(runs.IS_OWED_A_BUNDLE, own)):
        yield _unfinished(run, "failed, and its bundle could not be written")


def _absent(listed: Row, chain: Path) -> Iterator[Fault]:
    """Yield a fault for a bundle that the ledger lists and verification did not find.

    A bundle that a run has moved into place since then is no fault.
    """
    label, digest = f"{listed.pipeline_name}/{listed.name}", listed.manifest_hash
    drafts = bundle.bundles_in(chain / bundle.DRAFT)
    if any(bundle.has_manifest(draft, digest) for _, draft in drafts):
        yield Fault(label, "was signed, and could not be moved into place: run `recon check`")
    elif not bundle.has_manifest(chain / listed.name, digest):
        yield Fault(label, "is in the ledger, and was removed or changed here")


def _unfinished(run: Row, problem: str) -> Fault:
    which = f"the {run.kind} run of {run.pipeline_name} for {run.period}"
    return Fault("ledger", f"{which} {problem}: run `recon check`")


def _against_run(one: CheckedBundle, ledger: Ledger) -> Iterator[Fault]:
    """Yield each disagreement between a bundle, its run's row and the audit log."""
    manifest, anchor = one.whole_manifest(), one.manifest["audit_log"]
    entry = ledger.rows(schema.audit.select().filter_by(sequence=anchor["sequence"]))
    if not entry or entry[0].hash != anchor["hash"]:
        yield Fault(
            "ledger", f"audit entry {anchor['sequence']} is not the one that {one.label} saw"
        )
    rows = ledger.rows(schema.runs.select().filter_by(run_id=manifest["run"]["id"]))
    if not rows:
        yield Fault("ledger", f"the run of {one.label} was removed")
    elif rows[0].status != Status.RUNNING and not _kept_no_result(rows[0], manifest):
        for name in _changed_columns(rows[0], manifest):
            yield Fault(
                "ledger", f"{name} of the run of {one.label} was changed, or never recorded"
            )


def _changed_columns(run: Row, manifest: Manifest) -> Iterator[str]:
    """Yield each column of a run's row that does not hold what its manifest signed."""
    signed = bundle.signed_facts(manifest) | {n: manifest["run"][n] for n in ("kind", "period")}
    yield from (name for name, value in signed.items() if getattr(run, name) != value)
    ended_early = run.status == Status.FAILED and not run.targets  # as when its upload failed
    parts = {} if ended_early or manifest["run"]["error"] else manifest["targets"]
    if not _summarise(run.targets or {}, parts):
        yield "targets"


def _summarise(summaries: Mapping[str, Json], parts: Mapping[str, Manifest]) -> bool:
    """Return True if the ledger has a faithful summary of each target or table, and no other."""
    return summaries.keys() == parts.keys() and all(
        _is_faithful(summaries[name], part) for name, part in parts.items()
    )


def _is_faithful(summary: Json, part: Manifest) -> bool:
    result, tables = part["result"], part.get("tables", {})
    kept = (name for name in _KEPT_IF_PRESENT if name in summary)
    not_passed = {name: one for name, one in tables.items() if one["result"]["outcome"] != "passed"}
    return (
        all(summary.get(name) == result.get(name) for name in (*_ALWAYS_KEPT, *kept))
        and runs.count_lost(summary) == len(result.get("structure", ()))
        and _summarise(summary.get("tables", {}), not_passed)
    )


def _kept_no_result(run: Row, manifest: Manifest) -> bool:
    """Return True if the run's row is rightly without the result that its bundle holds.

    A failed run's row is final. It lacks the result if the bundle was signed later, or if the
    upload failed in a release before migration 0002.
    """
    is_explained = manifest["outcome"] == runs.ABORTED or (run.error or "").startswith(
        "The archive"
    )
    return run.status == Status.FAILED and run.result_hash is None and is_explained
