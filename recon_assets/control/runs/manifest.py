"""Build the content of a run's manifest, before it is chained and signed."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime
from importlib.metadata import version
from typing import Any

from recon_assets.compare.checksums.rollup import plan_leaf
from recon_assets.compare.runtime.shelf import LazyMapping, Shelf
from recon_assets.compare.verdict import Assurance
from recon_assets.evidence import ranges
from recon_assets.evidence.bundle import AD_HOC, Manifest
from recon_assets.ledger.runs import RunRow
from recon_assets.pipeline.databases.result import TargetResult, summaries
from recon_assets.pipeline.result import Result, weakest_assurance, worst_outcome
from recon_assets.pipeline.statement import VERDICTS, Statement
from recon_assets.pipeline.summary import TableSummary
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
    return _with_its_claim(content, was_read=any(one.was_read for *_, one in summaries(results)))


def ad_hoc_manifest(
    whole: Mapping[str, Any],
    results: Mapping[str, TableSummary],
    run_id: str,
    launched_by: str,
    started_at: datetime,
) -> Manifest:
    """Return the manifest of `recon diff`, given its JSON as `whole`. Each table is a target."""
    read, ended_at = [one for one in results.values() if one.was_read], clock.now()
    window = whole.get("scope", {}).get("window")
    run = {"id": run_id, "kind": AD_HOC, "period": str(ended_at.date())}
    content = {
        "product": _product(),
        "pipeline": AD_HOC,
        "run": run | {"launched_by": launched_by, "started_at": started_at, "ended_at": ended_at},
        "window": window or dict.fromkeys(("column", "start", "end")),
        "outcome": whole["outcome"],
        "assurance": whole["assurance"],
        "totals": _row_counts(results.items()),
        **{part: whole[part] for part in _OF_DATABASES if "tables" in whole},
        **({"objects": whole["objects"]} if "objects" in whole else {}),
        "targets": _tables(results)
        if "tables" in whole
        else {name: _target(one.load(), whole) for name, one in results.items()},
    }
    return _with_its_claim(content, was_read=bool(read))


def _with_its_claim(content: Manifest, *, was_read: bool) -> Manifest:
    """Add the statement and the coverage. With no verdict, coverage says how far the run got."""
    statement = Statement.of_manifest(content)
    reached = "partial" if was_read else "nothing"
    coverage = statement.covered if statement.outcome in VERDICTS else reached
    return content | {"statement": statement.to_json(), "coverage": coverage}


def _product() -> dict[str, str]:
    return {"name": "recon-assets", "version": version("recon-assets")}


def row_counts(results: Mapping[str, TargetResult]) -> dict[str, int | None]:
    """Return a run's totals: the source's rows once, and the targets' rows and breaks added up.

    If nothing was read, each total is None and not zero.
    """
    return _row_counts((table, one) for _, table, one in summaries(results))


def _row_counts(tables: Iterable[tuple[str | None, TableSummary]]) -> dict[str, int | None]:
    read, in_source = [], Counter[str | None]()
    for table, result in tables:
        if result.was_read:
            read.append(result)
            in_source[table] = max(in_source[table], result.rows[0])
    counts = {
        "source_row_count": in_source.total(),
        "downstream_row_count": sum(result.rows[1] for result in read),
        "break_count": sum(result.breaks for result in read),
    }
    return {name: count if read else None for name, count in counts.items()}


def _found(found: TargetResult) -> dict[str, Any]:
    """Return a target's part of the manifest. A database's has a part for each of its tables."""
    whole = found.to_json()
    if isinstance(found, Result):
        return _target(found, whole)
    del whole["tables"]
    return {"result": whole, "tables": _tables(found.tables)}


def _tables(tables: Mapping[str, TableSummary]) -> dict[str, LazyMapping]:
    """Return each table's part of the manifest. The parts stay on disk."""
    shelf = Shelf(LazyMapping)
    return {
        name: LazyMapping(shelf.put(_target(one.load(), one.json))) for name, one in tables.items()
    }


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
