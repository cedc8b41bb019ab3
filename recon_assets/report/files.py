"""Writes a report or an export to a file, in the format that its suffix names, or as JSON."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from recon_assets.compare.verdict import Assurance
from recon_assets.pipeline.findings import grouped
from recon_assets.pipeline.run_files import atomic_write, check_writable
from recon_assets.pipeline.statement import VERDICTS, Json, Statement, StructureCounts
from recon_assets.report import exports, html_and_pdf
from recon_assets.report.exports import TargetOutcome
from recon_assets.report.period.days import DayState
from recon_assets.report.period.pipelines import PipelineReport
from recon_assets.report.period.report import Report
from recon_assets.report.period.tables import TableLine, TableOutcome
from recon_assets.report.sign_off import markdown, results_of, sign_off
from recon_assets.spec import names
from recon_assets.spec.timetable import RunKind
from recon_assets.support import clock
from recon_assets.support.clock import instant

_EXPORTS: dict[str, Callable[[Sequence[TargetOutcome], Statement | None], bytes]] = {
    ".xml": exports.junit,
    ".jsonld": exports.dqv,
}
_NOT_COMPARED = TableOutcome.SKIPPED, TableOutcome.TOO_LATE
_NOT_NARROWED = {"whole_table", "nothing"}
_LIMITS_ARE_ELSEWHERE = "Each run's statement has the limits of its verdict."
FORMS = ".html", ".pdf", *_EXPORTS


def check_report_file(path: Path) -> None:
    check_writable(path, FORMS)


def write_report(facts: Report, path: Path) -> None:
    _write(path, rendered(facts, path.suffix.lower()))


def write_diff_report(whole: Json, path: Path) -> None:
    """Write a report or an export from the JSON result of `recon diff`."""
    results, form, made_at = results_of(whole), path.suffix.lower(), clock.stamp(clock.now())
    if form == ".pdf":
        _write(path, html_and_pdf.sign_off_pdf(sign_off(whole, made_at)))
    elif form == ".md":
        _write(path, markdown(sign_off(whole, made_at)).encode(errors="replace"))
    elif export := _EXPORTS.get(form):
        at = instant(clock.now())
        entries = [
            TargetOutcome(
                suite="diff",
                dataset=name,
                period="",
                outcome=one["outcome"],
                note=_first_problem(one),
                at=at,
                result_hash=None,
                result=one,
            )
            for name, one in results.items()
        ]
        # Nothing was counted if the run covers no such object, or could not read them.
        objects, has_verdict = whole.get("objects"), whole["outcome"] in VERDICTS
        if objects and (any(objects["structure_counts"].values()) or not has_verdict):
            entries.append(_objects_entry(objects, whole, at))
        is_asked = any(note["code"] == "unshared_tables" for note in whole["diagnostics"])
        unpaired = "skipped" if is_asked else "inconclusive"
        for side, lone in whole.get("unpaired_tables", {}).items():
            entries += (
                TargetOutcome("diff", name, "", unpaired, f"only in the {side}") for name in lone
            )
        not_reached = whole.get("left_out", {}).get("not_reached", ())
        entries += (
            TargetOutcome("diff", name, "", "skipped", "not reached") for name in not_reached
        )
        _write(path, export(entries, Statement.of(whole) if "tables" in whole else None))
    else:
        with atomic_write(path) as file:
            pieces = html_and_pdf.diff_html(whole, made_at)
            file.writelines(piece.encode(errors="replace") for piece in pieces)


def _objects_entry(objects: Json, whole: Json, at: str) -> TargetOutcome:
    """Return the entry for a database's views, routines and other objects of no table."""
    lost = names.listed([f"lost {one}" for one in grouped(objects["structure"])])
    counts = StructureCounts("database", **objects["structure_counts"])
    outcome = "failed" if lost else "passed" if whole["outcome"] in VERDICTS else "inconclusive"
    said = [f"Objects of no table: {counts}."]
    return TargetOutcome("diff", "(objects of no table)", "", outcome, lost, at, sentences=said)


def rendered(facts: Report, form: str) -> bytes:
    if form in _EXPORTS:
        return _EXPORTS[form](list(_entries(facts)), None)
    return (
        html_and_pdf.pdf(facts)
        if form == ".pdf"
        else html_and_pdf.html(facts).encode(errors="replace")
    )


def report_json(facts: Report) -> dict[str, Any]:
    return {
        "format": 1,
        **{name: getattr(facts, name) for name in ("span", "clean", "verdict", "left_out")},
        "breaks": dict(facts.by_type),
        "money": list(map(vars, facts.money)),
        "pipelines": list(map(_pipeline_json, facts.pipelines)),
    }


def _pipeline_json(pipeline: PipelineReport) -> dict[str, Any]:
    of_run = "kind", "period", "state", "outcomes", "superseded", "stands_for", "note"
    return {
        "name": pipeline.name,
        "removed_at": pipeline.removed_at and instant(pipeline.removed_at),
        "cases": {
            name: getattr(pipeline, name)
            for name in ("open", "resolved", "past_sla", "open_before", "open_since")
        },
        "days": [{"day": str(d.day), "state": d.state, "targets": d.states} for d in pipeline.days],
        "table_counts": pipeline.tables.counts,
        "tables": list(map(_table_json, pipeline.tables.not_passed)),
        "runs": [
            {name: getattr(line, name) for name in of_run}
            | {
                "run_id": line.run_id or None,
                "result_hash": line.result_hash or None,
                "late": line.late and line.late.to_json(),
                "statement": line.statement and line.statement.to_json(),
                "limits": list(map(str, line.limits)),
            }
            for line in pipeline.runs
        ],
    }


def _table_json(line: TableLine) -> dict[str, Any]:
    return {
        **{name: getattr(line, name) for name in ("target", "table", "outcome", "first", "last")},
        "runs": line.run_count,
        "reason": line.reason or None,
        "open_cases": line.open,
        "latest": line.latest or None,
    }


def _entries(facts: Report) -> Iterator[TargetOutcome]:
    """Yield the export's entries. A spec with no run, or with an open case, never passes."""
    for pipeline in facts.pipelines:
        for line in pipeline.runs:
            limits = () if line.statement else map(str, line.limits)  # of several intraday runs
            note = " ".join(filter(None, [line.note, *limits]))
            for target, outcome in line.outcomes.items():
                if line.kind != RunKind.INTRADAY or outcome != DayState.PASSED:
                    yield TargetOutcome(
                        suite=pipeline.name,
                        dataset=target,
                        period=f"{line.kind} {line.period}",
                        outcome=outcome,
                        note=note,
                        at=instant(line.completed_at) if line.completed_at else None,
                        result_hash=line.result_hash or None,
                        result=line.results.get(target, {}),
                    )
        if not pipeline.has_run and all(x.state == DayState.NOT_DUE for x in pipeline.runs):
            targets = pipeline.days[-1].states
            yield from (
                TargetOutcome(pipeline.name, target, facts.span, "no run") for target in targets
            )
        yield from _table_entries(pipeline, facts.span)
        yield from _case_entries(pipeline)


def _table_entries(pipeline: PipelineReport, span: str) -> Iterator[TargetOutcome]:
    """Yield one entry for each table of a database, with its worst outcome of the period."""
    for (target, table), lines in pipeline.tables.by_table.items():
        worst, outcome = lines[0], str(lines[0].outcome)
        if worst.open and outcome in (TableOutcome.PASSED, *_NOT_COMPARED):
            outcome = "open cases"
        assurance = max(map(Assurance, worst.assurances), key=list(Assurance).index)
        narrowed = sorted({code for line in lines for code in line.covered} - _NOT_NARROWED)
        extent = f" ({', '.join(narrowed).replace('_', ' ')})" if narrowed else ""
        yield TargetOutcome(
            suite=pipeline.name,
            dataset=f"{target}/{table}",
            period=span + extent,
            outcome=outcome,
            note=f"{worst.open:,} open" if outcome == "open cases" else worst.finding,
            result=worst.latest and {**worst.latest, "assurance": assurance},
            sentences=[*map(str, lines), _LIMITS_ARE_ELSEWHERE],
        )


def _case_entries(pipeline: PipelineReport) -> Iterator[TargetOutcome]:
    """Yield an entry for each target that has open cases, unless a failed run shows them."""
    by_target = Counter[str]()
    for (target, _), count in pipeline.open_by_table.items():
        by_target[target] += count
    for target, count in by_target.most_common():
        if all(line.outcomes.get(target) != DayState.FAILED for line in pipeline.runs):
            note = f"{count:,} from this period or from before it"
            yield TargetOutcome(pipeline.name, target, "cases", "open cases", note)


def _first_problem(result: Json) -> str:
    verdict = result["outcome"] in VERDICTS
    return "" if verdict or not result["diagnostics"] else str(result["diagnostics"][0]["message"])


def _write(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)
