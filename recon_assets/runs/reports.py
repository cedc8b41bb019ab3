"""Write reports and exports to files, or mail them."""

import base64
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from recon_assets.alerts import outbox
from recon_assets.errors import InputError
from recon_assets.evidence import exports
from recon_assets.evidence.exports import Entry
from recon_assets.evidence.report import forms
from recon_assets.evidence.report.facts import Facts, gather
from recon_assets.evidence.report.markdown import markdown
from recon_assets.evidence.report.run_lines import RunLine
from recon_assets.evidence.report.sign_off import results_of, sign_off
from recon_assets.ledger import schema
from recon_assets.pipeline.break_files import atomic_write, check_writable
from recon_assets.pipeline.statement import Statement
from recon_assets.process import clock
from recon_assets.process.clock import instant
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import Period
from recon_assets.state.context import REPORT_CHANNEL, State

_EXPORTS: dict[str, Callable[[Sequence[Entry], Statement | None], bytes]] = {
    ".xml": exports.junit,
    ".jsonld": exports.dqv,
}
FORMS = ".html", ".pdf", *_EXPORTS


def check_report_file(path: Path) -> None:
    check_writable(path, FORMS)


def write_report(state: State, facts: Facts, path: Path) -> None:
    _write(path, _rendered(state, facts, path.suffix.lower()))


def write_diff_report(whole: Mapping[str, Any], path: Path) -> None:
    """Write a report or an export from the JSON result of `recon diff`."""
    results, form, made_at = results_of(whole), path.suffix.lower(), clock.stamp(clock.now())
    if form == ".pdf":
        _write(path, forms.sign_off_pdf(sign_off(whole, made_at)))
    elif form == ".md":
        _write(path, markdown(sign_off(whole, made_at)).encode(errors="replace"))
    elif export := _EXPORTS.get(form):
        at = instant(clock.now())
        entries = [
            Entry(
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
        unpaired = "skipped" if whole["assurance"] == "partial" else "inconclusive"
        for side, names in whole.get("unpaired_tables", {}).items():
            entries += (Entry("diff", name, "", unpaired, f"only in the {side}") for name in names)
        _write(path, export(entries, Statement.of(whole) if "tables" in whole else None))
    else:
        _write(path, forms.diff_html(results, whole, made_at).encode(errors="replace"))


def default_files(state: State, name: str, facts: Facts) -> list[Path]:
    folder = state.folder / "reports"
    folder.mkdir(mode=0o700, exist_ok=True)
    return [
        folder / f"{name[:100]}-{facts.span.replace(' ', '-')}{form}" for form in (".html", ".pdf")
    ]


def write_day_report(state: State, spec: Spec, day: date) -> tuple[Facts, list[Path]]:
    """Write one day's report from the ledger alone."""
    facts = gather(state.ledger, [spec], day, day, clock.now())
    for path in (files := default_files(state, spec.name, facts)):
        write_report(state, facts, path)
    return facts, files


def write_run_report(state: State, spec: Spec, period: Period) -> tuple[Facts, list[Path]]:
    """Write the report of a run's day, and mail it if `report` is set in recon.yaml."""
    facts, files = write_day_report(state, spec, date.fromisoformat(period.label))
    if state.project.settings.report:
        mail_report(state, facts)
    return facts, files


def mail_report(state: State, facts: Facts) -> None:
    """Mail the report through the outbox, so that it is not lost while the mail server is down."""
    if not state.project.settings.report:
        raise InputError("recon.yaml has no `report` with `smtp`, `from` and `to` to mail it to.")
    names = ", ".join(pipeline.name for pipeline in facts.pipelines)
    verdict = "clean" if facts.clean else facts.verdict
    letter = {
        "subject": f"Reconciliation of {names}, {facts.span}: {verdict}",
        "body": forms.text(facts),
        "attachments": {
            f"report{form}": base64.b64encode(_rendered(state, facts, form)).decode()
            for form in (".pdf", ".html")
        },
    }
    with state.ledger.writing() as db:
        message = {"summary": letter["subject"], "mail": letter}
        outbox.post(db, [REPORT_CHANNEL], f"report {names} {facts.span}", message, clock.now())
    state.deliver()


def _rendered(state: State, facts: Facts, form: str) -> bytes:
    if form in _EXPORTS:
        return _EXPORTS[form](list(_entries(state, facts)), None)
    return forms.pdf(facts) if form == ".pdf" else forms.html(facts).encode(errors="replace")


def _entries(state: State, facts: Facts) -> Iterator[Entry]:
    """Yield the export's entries. A spec with no run in the period is listed as an error."""
    for pipeline in facts.pipelines:
        targets = state.project.spec(pipeline.name).targets
        lines = [x for x in pipeline.runs if not x.superseded and x.state != "not due"]
        entries = [
            one for line in lines for one in _entries_of(state, pipeline.name, line, targets)
        ]
        yield from entries
        if not entries and not pipeline.has_run:
            yield from (Entry(pipeline.name, target, facts.span, "no run") for target in targets)


def _entries_of(state: State, name: str, line: RunLine, targets: Iterable[str]) -> Iterator[Entry]:
    period = f"{line.kind} {line.period}"
    found = state.ledger.rows(schema.runs.select().filter_by(run_id=line.run_id))
    if found and (run := found[0]).targets:
        at = instant(run.completed_at)
        for target, one in run.targets.items():
            yield Entry(
                suite=name,
                dataset=target,
                period=period,
                outcome=one["outcome"],
                note=line.note,
                at=at,
                result_hash=run.result_hash,
                result=one,
            )
    elif line.state != "passed":  # the summary line of intraday runs can pass with no run id
        yield from (Entry(name, target, period, line.state, line.note) for target in targets)


def _first_problem(result: Mapping[str, Any]) -> str:
    verdict = result["outcome"] in ("passed", "failed")
    return "" if verdict or not result["diagnostics"] else str(result["diagnostics"][0]["message"])


def _write(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)
