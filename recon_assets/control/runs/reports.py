"""Write reports and exports to files, or mail them."""

import base64
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from recon_assets.control.alerts import outbox
from recon_assets.control.runs.unwatched import is_abandoned, note_removals, own_projects
from recon_assets.control.state import REPORT_CHANNEL, State
from recon_assets.ledger import cases, schema
from recon_assets.ledger.cases import UNRESOLVED
from recon_assets.ledger.roster import SpecRecord
from recon_assets.pipeline.run_files import atomic_write, check_writable
from recon_assets.pipeline.statement import Statement
from recon_assets.report import exports, html_and_pdf
from recon_assets.report.exports import TargetOutcome
from recon_assets.report.period.days import DayState
from recon_assets.report.period.report import Facts, ReportPeriod, days_in, gather
from recon_assets.report.sign_off import markdown, results_of, sign_off
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import Period, RunKind
from recon_assets.support import clock
from recon_assets.support.clock import instant
from recon_assets.support.errors import InputError

_EXPORTS: dict[str, Callable[[Sequence[TargetOutcome], Statement | None], bytes]] = {
    ".xml": exports.junit,
    ".jsonld": exports.dqv,
}
FORMS = ".html", ".pdf", *_EXPORTS


def check_report_file(path: Path) -> None:
    check_writable(path, FORMS)


def period_report(state: State, wanted: Sequence[str], period: ReportPeriod) -> Facts:
    """Gather a period's report for the named specs, or for every current and former spec."""
    note_removals(state)
    specs = state.project.specs
    known = {name: state.history(spec) for name, spec in specs.items()}
    known |= {name: one.history for name, one in state.roster.items() if name not in specs}
    for name in (name for name in wanted if name not in known):
        state.project.spec(name)  # raises an error with a suggestion
    if wanted:
        return gather(state.ledger, [known[name] for name in dict.fromkeys(wanted)], period)
    own, others = own_projects(state), [state.roster[name] for name in known if name not in specs]
    reasons = {one.name: _reason_to_omit(state, own, one, period) for one in others}
    if not (histories := [one for name, one in known.items() if not reasons.get(name)]):
        histories = [one.history for one in others if own & one.left.keys()]
    if not histories:
        state.project.require_specs()
    shown = {history.latest.spec.name for history in histories}
    left_out = {name: reason for name, reason in reasons.items() if reason and name not in shown}
    return replace(gather(state.ledger, histories, period), left_out=left_out)


def _reason_to_omit(
    state: State, own: Set[str], record: SpecRecord, period: ReportPeriod
) -> str | None:
    """Return why the report omits a spec that is not among the project's files, or None."""
    has_it = own & record.projects.keys() or record.is_unclaimed
    left_at = max((at for project, at in record.left.items() if project in own), default=None)
    if not (has_it or left_at):
        return "not of this project's files"
    days, _ = days_in(state.ledger, record.history, period)
    has_cases = cases.count(state.ledger, schema.cases.c.pipeline_name == record.name, UNRESOLVED)
    if left_at and not has_it and not record.removed:
        is_settled = left_at < days[0].start and not (has_cases and is_abandoned(state, record))
        return "now in another project" if is_settled else None
    was_in_force = any(day.runs or day.state != DayState.NO_CONTROL for day in days)
    return None if has_cases or was_in_force else "not in force in this period"


def write_report(facts: Facts, path: Path) -> None:
    _write(path, _rendered(facts, path.suffix.lower()))


def write_diff_report(whole: Mapping[str, Any], path: Path) -> None:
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


def default_files(state: State, name: str, facts: Facts) -> list[Path]:
    folder = state.folder / "reports"
    folder.mkdir(mode=0o700, exist_ok=True)
    return [
        folder / f"{name[:100]}-{facts.span.replace(' ', '-')}{form}" for form in (".html", ".pdf")
    ]


def write_day_report(state: State, spec: Spec, day: date) -> tuple[Facts, list[Path]]:
    """Write one day's report from the ledger alone."""
    facts = gather(state.ledger, [state.history(spec)], ReportPeriod(day, day, clock.now()))
    for path in (files := default_files(state, spec.name, facts)):
        write_report(facts, path)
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
    letter = {
        "subject": f"Reconciliation of {names}, {facts.span}: {facts.summary}",
        "body": html_and_pdf.text(facts),
        "attachments": {
            f"report{form}": base64.b64encode(_rendered(facts, form)).decode()
            for form in (".pdf", ".html")
        },
    }
    with state.ledger.writing() as db:
        message = {"summary": letter["subject"], "mail": letter}
        outbox.post(db, [REPORT_CHANNEL], f"report {names} {facts.span}", message, clock.now())
    state.deliver()


def _rendered(facts: Facts, form: str) -> bytes:
    if form in _EXPORTS:
        return _EXPORTS[form](list(_entries(facts)), None)
    return (
        html_and_pdf.pdf(facts)
        if form == ".pdf"
        else html_and_pdf.html(facts).encode(errors="replace")
    )


def _entries(facts: Facts) -> Iterator[TargetOutcome]:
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


def _first_problem(result: Mapping[str, Any]) -> str:
    verdict = result["outcome"] in ("passed", "failed")
    return "" if verdict or not result["diagnostics"] else str(result["diagnostics"][0]["message"])


def _write(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)
