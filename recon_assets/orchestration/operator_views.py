"""The metadata that lets an operator work from the UI alone: the open cases and the report."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import dagster as dg

from recon_assets.control.cases.investigate import of_target
from recon_assets.control.state import State
from recon_assets.ledger import cases, schema
from recon_assets.orchestration.metadata import Metadata, table
from recon_assets.report.period.facts import Facts, cause_in_words
from recon_assets.report.period.run_lines import RunLine
from recon_assets.spec.models import Spec
from recon_assets.support import clock
from recon_assets.support.visible import printable, visible

_MOST_CASES = 300


def unresolved_cases(state: State, spec: Spec, target: str) -> Metadata:
    """List a target's unresolved cases, the most urgent first."""
    own, case = of_target(spec, target), schema.cases.c
    urgent = schema.cases.select().where(own).order_by(case.sla_deadline, case.break_id)
    rows = [
        (
            one.break_id,
            visible(one.entity_id),
            one.break_type,
            cause_in_words(one.classification),
            clock.stamp(one.sla_deadline),
        )
        for one in state.ledger.rows(urgent.limit(_MOST_CASES))
    ]
    if not rows:
        return {}
    listed: Metadata = {"open_cases": table(("case", "key", "break", "cause", "deadline"), rows)}
    rest = f"`recon breaks list --pipeline {spec.name} --target {target}` lists them all."
    return listed | _the_rest(len(rows), cases.count(state.ledger, own), rest)


def report(state: State, facts: Facts, files: Sequence[Path]) -> Metadata:
    """Show a day's report, with links to its files where `reports_url` says who serves them."""
    runs = [
        (
            line.kind,
            line.covered,
            f"{line.state}, superseded" if line.superseded else line.state,
            line.breaks,
            printable(" ".join(filter(None, [*_stated(line), line.note]))),
            line.ended,
        )
        for pipeline in facts.pipelines
        for line in pipeline.runs
    ]
    shown: Metadata = {
        "verdict": facts.verdict,
        "days": " ".join(pipeline.day_counts for pipeline in facts.pipelines),
        "runs": table(("run", "covered", "outcome", "breaks", "note", "ended (UTC)"), runs),
    }
    if facts.by_column:
        shown["by_column"] = table(("column", "rows"), facts.by_column)
    if lines := facts.cases[:_MOST_CASES]:
        names = (
            "case",
            "target",
            "key",
            "break",
            "source → target",
            "cause",
            "state",
            "deadline (UTC)",
        )
        rows = (
            (c.id, c.where, c.key, c.type, c.values_in_words, c.cause, c.state, c.deadline)
            for c in lines
        )
        shown["breaks"] = table(names, rows)
        rest = (
            "The HTML report lists up to 1,000, and breaks.csv.gz in the evidence has every break."
        )
        shown |= _the_rest(len(lines), facts.case_count, rest)
    base = state.project.settings.reports_url
    for file in files:
        shown[file.suffix[1:]] = dg.MetadataValue.path(file)
        if base:
            link = f"{base.rstrip('/')}/{quote(file.name)}"
            shown[f"{file.suffix[1:]}_link"] = dg.MetadataValue.url(link)
    return shown


def _stated(line: RunLine) -> list[str]:
    return line.statement.sentences() if line.statement else list(map(str, line.limits))


def _the_rest(shown: int, total: int, where: str) -> Metadata:
    return (
        {"not_shown": f"These are the first {shown:,} of {total:,}. {where}"}
        if total > shown
        else {}
    )
