"""Gathers the reports of a project, files them in its folder, and mails them."""

import base64
from collections.abc import Sequence, Set
from dataclasses import replace
from datetime import date
from pathlib import Path

from recon_assets.control.alerts import outbox
from recon_assets.control.runs.inline import inline_specs
from recon_assets.control.runs.unwatched import is_abandoned, note_removals, own_projects
from recon_assets.control.state import REPORT_CHANNEL, State
from recon_assets.ledger import cases, schema
from recon_assets.ledger.cases import UNRESOLVED
from recon_assets.ledger.roster import SpecRecord
from recon_assets.report import html_and_pdf
from recon_assets.report.files import rendered, write_report
from recon_assets.report.period.days import DayState
from recon_assets.report.period.report import Report, ReportPeriod, days_in, gather
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import Period
from recon_assets.support import clock
from recon_assets.support.errors import InputError


def period_report(state: State, wanted: Sequence[str], period: ReportPeriod) -> Report:
    """Gather a period's report for the named specs, or for every current and former spec."""
    note_removals(state)
    specs = state.project.specs
    known = {name: state.history(spec) for name, spec in specs.items()}
    known |= {name: one.history for name, one in state.roster.items() if name not in specs}
    for name in (name for name in wanted if name not in known):
        state.project.spec(name)  # raises an error with a suggestion
    if wanted:
        return gather(state.ledger, [known[name] for name in dict.fromkeys(wanted)], period)
    own, current = own_projects(state), specs.keys() | inline_specs(state)
    others = [state.roster[name] for name in known if name not in current]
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
        is_past = left_at < days[0].start and not (has_cases and is_abandoned(state, record))
        return "now in another project" if is_past else None
    was_in_force = any(day.runs or day.state != DayState.NO_CONTROL for day in days)
    return None if has_cases or was_in_force else "not in force in this period"


def default_files(state: State, name: str, facts: Report) -> list[Path]:
    folder = state.folder / "reports"
    folder.mkdir(mode=0o700, exist_ok=True)
    return [
        folder / f"{name[:100]}-{facts.span.replace(' ', '-')}{form}" for form in (".html", ".pdf")
    ]


def write_day_report(state: State, spec: Spec, day: date) -> tuple[Report, list[Path]]:
    """Write one day's report from the ledger alone."""
    facts = gather(state.ledger, [state.history(spec)], ReportPeriod(day, day, clock.now()))
    for path in (files := default_files(state, spec.name, facts)):
        write_report(facts, path)
    return facts, files


def write_run_report(state: State, spec: Spec, period: Period) -> tuple[Report, list[Path]]:
    """Write the report of a run's day, and mail it if `report` is set in recon.yaml."""
    facts, files = write_day_report(state, spec, date.fromisoformat(period.label))
    if state.project.settings.report:
        mail_report(state, facts)
    return facts, files


def mail_report(state: State, facts: Report) -> None:
    """Mail the report through the outbox, so that it is not lost while the mail server is down."""
    if not state.project.settings.report:
        raise InputError("recon.yaml has no `report` with `smtp`, `from` and `to` to mail it to.")
    names = ", ".join(pipeline.name for pipeline in facts.pipelines)
    letter = {
        "subject": f"Reconciliation of {names}, {facts.span}: {facts.summary}",
        "body": html_and_pdf.text(facts),
        "attachments": {
            f"report{form}": base64.b64encode(rendered(facts, form)).decode()
            for form in (".pdf", ".html")
        },
    }
    with state.ledger.writing() as db:
        message = {"summary": letter["subject"], "mail": letter}
        outbox.post(db, [REPORT_CHANNEL], f"report {names} {facts.span}", message, clock.now())
    state.deliver()
