"""Writes a report or an export to a file, in the format that its suffix names, or as JSON."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from recon_assets.pipeline.run_files import atomic_write, check_writable
from recon_assets.pipeline.statement import VERDICTS, Json, Statement
from recon_assets.report import exports, html_and_pdf
from recon_assets.report.exports import TargetOutcome
from recon_assets.report.period.days import DayState
from recon_assets.report.period.report import PipelineReport, Report
from recon_assets.report.sign_off import markdown, results_of, sign_off
from recon_assets.spec.timetable import RunKind
from recon_assets.support import clock
from recon_assets.support.clock import instant

_EXPORTS: dict[str, Callable[[Sequence[TargetOutcome], Statement | None], bytes]] = {
    ".xml": exports.junit,
    ".jsonld": exports.dqv,
}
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
        is_asked = any(note["code"] == "unshared_tables" for note in whole["diagnostics"])
        unpaired = "skipped" if is_asked else "inconclusive"
        for side, names in whole.get("unpaired_tables", {}).items():
            entries += (
                TargetOutcome("diff", name, "", unpaired, f"only in the {side}") for name in names
            )
        not_reached = whole.get("left_out", {}).get("not_reached", ())
        entries += (
            TargetOutcome("diff", name, "", "skipped", "not reached") for name in not_reached
        )
        _write(path, export(entries, Statement.of(whole) if "tables" in whole else None))
    else:
        _write(path, html_and_pdf.diff_html(results, whole, made_at).encode(errors="replace"))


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
        for target, count in pipeline.open_by_target.items():
            if all(line.outcomes.get(target) != DayState.FAILED for line in pipeline.runs):
                note = f"{count:,} from this period or from before it"
                yield TargetOutcome(pipeline.name, target, "cases", "open cases", note)


def _first_problem(result: Json) -> str:
    verdict = result["outcome"] in VERDICTS
    return "" if verdict or not result["diagnostics"] else str(result["diagnostics"][0]["message"])


def _write(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)
