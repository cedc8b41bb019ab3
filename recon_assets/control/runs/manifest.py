"""Build the content of a run's manifest, before it is chained and signed."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from importlib.metadata import version
from typing import Any

from recon_assets.compare.checksums.rollup import plan_leaf
from recon_assets.compare.verdict import Assurance
from recon_assets.evidence import ranges
from recon_assets.evidence.bundle import AD_HOC, Manifest
from recon_assets.ledger.runs import RunRow
from recon_assets.pipeline.databases.result import TargetResult, comparisons
from recon_assets.pipeline.result import Result, weakest_assurance, worst_outcome
from recon_assets.pipeline.statement import VERDICTS, Statement
from recon_assets.spec.models import Spec
from recon_assets.spec.profile import RollupFamily
from recon_assets.support import clock

_OF_DATABASES = "databases", "unpaired_tables", "left_out", "diagnostics"


def manifest(
    spec: Spec,
    described: Mapping[str, Any],
    run: RunRow,
    results: Mapping[str, TargetResult],
    skip_reason: str | None = None,
    error: str | None = None,
) -> Manifest:
    """Return the manifest of a run that finished, was skipped, or was aborted by `error`.

    `described` is the spec's hash, content and profile.
    """
    whole = bool(results) and not error
    windowed = spec.has_window_for(run.kind)
    content = {
        "product": _product(),
        "pipeline": spec.name,
        "run": {
            "id": run.run_id,
            **{name: getattr(run, name) for name in ("kind", "period", "launched_by")},
            **{name: getattr(run, name) for name in ("scheduled_at", "started_at")},
            "ended_at": run.completed_at or clock.now(),
            "skip_reason": skip_reason,
            "error": error,
        },
        "spec": described,
        "window": {
            "column": spec.window.column if spec.window and windowed else None,
            "start": run.window_start,
            "end": run.window_end,
        },
        "outcome": worst_outcome(results) if whole else "skipped" if skip_reason else "aborted",
        "assurance": weakest_assurance(results) if whole else Assurance.UNKNOWN,
        "totals": row_counts(results if whole else {}),
        "targets": {name: _found(result) for name, result in results.items()},
    }
    return _with_its_claim(content, results)


def ad_hoc_manifest(
    whole: Mapping[str, Any],
    results: Mapping[str, Result],
    run_id: str,
    launched_by: str,
    started_at: datetime,
) -> Manifest:
    """Return the manifest of `recon diff`, given its JSON as `whole`. Each table is a target."""
    read, ended_at = [result for result in results.values() if result.totals], clock.now()
    window = whole.get("scope", {}).get("window")
    run = {"id": run_id, "kind": AD_HOC, "period": str(ended_at.date())}
    content = {
        "product": _product(),
        "pipeline": AD_HOC,
        "run": run | {"launched_by": launched_by, "started_at": started_at, "ended_at": ended_at},
        "window": window or dict.fromkeys(("column", "start", "end")),
        "outcome": whole["outcome"],
        "assurance": whole["assurance"],
        "totals": row_counts(results)
        | ({"source_row_count": whole["rows"]["source"]} if read else {}),
        **{part: whole[part] for part in _OF_DATABASES if "tables" in whole},
        **({"objects": whole["objects"]} if "objects" in whole else {}),
        "targets": {
            name: _target(result, whole["tables"][name] if "tables" in whole else whole)
            for name, result in results.items()
        },
    }
    return _with_its_claim(content, results)


def _with_its_claim(content: Manifest, results: Mapping[str, TargetResult]) -> Manifest:
    """Add the statement and the coverage. With no verdict, coverage says how far the run got."""
    statement = Statement.of_manifest(content)
    reached = "partial" if any(one.totals for *_, one in comparisons(results)) else "nothing"
    coverage = statement.covered if statement.outcome in VERDICTS else reached
    return content | {"statement": statement.to_json(), "coverage": coverage}


def _product() -> dict[str, str]:
    return {"name": "recon-assets", "version": version("recon-assets")}


def row_counts(results: Mapping[str, TargetResult]) -> dict[str, int | None]:
    """Return a run's totals: the source's rows once, and the targets' rows and breaks added up.

    If nothing was read, each total is None and not zero.
    """
    read, in_source = [], Counter[str | None]()
    for _, table, result in comparisons(results):
        if result.totals:
            read.append(result)
            in_source[table] = max(in_source[table], result.rows[0])
    counts = {
        "source_row_count": in_source.total(),
        "downstream_row_count": sum(result.rows[1] for result in read),
        "break_count": sum(result.tally.by_type.total() for result in read),
    }
    return {name: count if read else None for name, count in counts.items()}


def _found(found: TargetResult) -> dict[str, Any]:
    """Return a target's part of the manifest. A database's has a part for each of its tables."""
    whole = found.to_json()
    if isinstance(found, Result):
        return _target(found, whole)
    each = whole.pop("tables")
    tables = {name: _target(result, each[name]) for name, result in found.results.items()}
    return {"result": whole, "tables": tables}


def _target(result: Result, as_json: Mapping[str, Any]) -> dict[str, Any]:
    plan, totals = result.plan, result.totals
    summed = totals and result.rules.rollup == RollupFamily.ACCUMULATOR
    return {
        "result": as_json,
        "schemas": result.schemas,
        "plan_leaf": plan_leaf(plan) if plan else [],
        "columns": [pair.name for pair in plan.compared] if plan else [],
        "ranges": ranges.to_json(totals.source.ranges or (), totals.target.ranges or ())
        if totals
        else [],
        "sums": {s: t.rollup.sum_state().hex() for s, t in totals.sides.items()}
        if totals and summed
        else None,
    }
