"""Build the metadata of each materialization. Counts are integers, so that Dagster plots them.

In a window of 1280 pixels, the UI has room for about 40 characters of a table, and it wraps only
between words. So tables have few columns, with those that matter most on the left.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import dagster as dg

from recon_assets.compare.breaks.model import BreakType
from recon_assets.compare.comparison import Roots
from recon_assets.compare.execution.task import RangePlan
from recon_assets.compare.execution.totals import Totals
from recon_assets.compare.plan.model import Plan
from recon_assets.compare.plan.precheck import Precheck
from recon_assets.compare.structure.model import Standing, StructureResult
from recon_assets.control.cases.investigate import Investigation, of_target
from recon_assets.control.runs.manifest import row_counts
from recon_assets.control.runs.run import RecordedRun
from recon_assets.control.state import State
from recon_assets.evidence.bundle import place_of
from recon_assets.ledger import cases, schema
from recon_assets.ledger.cases import Classification
from recon_assets.pipeline.databases.result import comparisons
from recon_assets.pipeline.result import Result
from recon_assets.pipeline.statement import Statement
from recon_assets.report.differences import MEANINGS, sample_lines
from recon_assets.report.money import CurrencyLine, currency_lines
from recon_assets.report.period.cases import cause_in_words
from recon_assets.report.period.report import Report
from recon_assets.report.period.run_lines import RunLine
from recon_assets.spec.models import Spec
from recon_assets.support import clock
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.hashes import canonical, hash_of
from recon_assets.support.visible import printable, visible

Metadata = dict[str, Any]
_Locate = Callable[[str], dg.TableColumnDep]
_MOST_CASES = _MOST_SAMPLES = 300
_MOST_FINDINGS = 100
SAMPLE_COLUMNS = "break", "source", "target"
WRAP = "\u200b"  # a zero-width space, at which the UI may wrap a line
_LONG_WORD = re.compile(r"[!-~]{10}(?=[!-~])")
_SHORT_HASH = len("sha256:") + 16
PAIR_COLUMNS = "column", "compared as", "source → target"
ROW_COUNT = "dagster/row_count"


def roots(found: Roots) -> Metadata:
    return {"source_root": found.source, "target_root": found.target}


def data_version(roots: Mapping[str, Roots | None]) -> dg.DataVersion | None:
    """Return the root that all sides share, or else a hash of the roots. None if one is lacking."""
    pairs = {name: [one.source, one.target] for name, one in roots.items() if one}
    if not pairs or len(pairs) < len(roots):
        return None
    distinct = {root for pair in pairs.values() for root in pair}
    is_shared = len(pairs) == len(distinct) == 1
    return dg.DataVersion(distinct.pop() if is_shared else hash_of(canonical(pairs)))


def column_schema(plan: Plan) -> Metadata:
    """Describe the compared columns, under the source's names and types."""
    columns = [
        dg.TableColumn(pair.name, pair.natives[0], tags={"key": ""} if n in plan.key else None)
        for n, pair in enumerate(plan.compared)
    ]
    return {"dagster/column_schema": dg.TableSchema(columns)}


def column_lineage(plan: Plan, source: _Locate, target: _Locate) -> Metadata:
    """Trace each compared column to the two that it pairs. A computed column has no lineage."""
    deps = {
        pair.name: list({source(pair.source.name), target(pair.target.name)})
        for pair in plan.compared
        if pair.is_stored
    }
    return {"dagster/column_lineage": dg.TableColumnLineage(deps)}


def structure(found: StructureResult) -> Metadata:
    """Count the findings of each standing, and list the first of each."""
    parts = {
        "lost": found.lost,
        "not_compared": found.unproven,
        "waived": [one.finding for one in found.waived],
        "only_in_target": found.only_in_target,
    }
    counts = {f"{standing}_count": count for standing, count in found.counts.items()}
    return {"faults": len(found.lost), **counts} | {
        name: table(
            ("kind", "source", "target", "table"),
            (
                (x.kind, x.source or "", x.target or "", x.table or "")
                for x in some[:_MOST_FINDINGS]
            ),
        )
        for name, some in parts.items()
        if some
    }


def evidence(run: RecordedRun) -> Metadata:
    assert run.evidence, "the run has ended"
    return {
        "bundle": dg.MetadataValue.path(run.evidence.folder),
        "result_hash": run.evidence.result_hash,
        "manifest_hash": run.evidence.manifest_hash,
        "ledger_run_id": run.run_id,
    }


def reconciled(result: Result, source: _Locate, target: _Locate) -> Metadata:
    """Describe a table that passed. `source` and `target` locate a column in each side's asset."""
    assert result.plan, "no table passes without one"
    columns = column_schema(result.plan) | column_lineage(result.plan, source, target)
    return of_statement(result.statement) | {ROW_COUNT: result.rows[1]} | columns


def of_statement(statement: Statement) -> Metadata:
    """Return a statement as metadata. Every asset or check that shows a verdict includes it."""
    counts = statement.inventory
    limits = table(("kind", "limit"), ((one.kind, str(one)) for one in statement.limits))
    return {
        "summary": statement.headline,
        "covered": statement.extent,
        "assurance": str(statement.assurance),
        **{f"structure_{one}": getattr(counts, one) for one in Standing if counts},
        **({"read": str(statement.read)} if statement.read else {}),
        **({"limits": limits} if statement.limits else {}),
    }


def whole_run(run: RecordedRun) -> Metadata:
    """Return the metadata of a run that is shown as one asset or one check."""
    lines = (
        (name, result.outcome.value, result.statement.headline, run.investigated[name].summary)
        for name, result in run.results.items()
    )
    figures = (
        (name, figure, str(value))
        for name, result in run.results.items()
        if isinstance(result, Result) and result.totals
        for figure, value in result.totals.telemetry.items()
    )
    samples = [
        (*line, place_of(target, name))
        for target, name, result in comparisons(run.results)
        for line in sample_rows(result)
    ][:_MOST_SAMPLES]
    shown = {"sample_breaks": table((*SAMPLE_COLUMNS, "in target"), samples)} if samples else {}
    shown["telemetry"] = table(("target", "figure", "value"), figures)
    counts = {name: count for name, count in row_counts(run.results).items() if count is not None}
    if "source_row_count" in counts:
        counts[ROW_COUNT] = counts["source_row_count"]
    return (
        counts
        | {"targets": table(("target", "outcome", "summary", "cases"), lines)}
        | of_statement(Statement.of(run.to_json()))
        | shown
        | evidence(run)
    )


def classification(found: Investigation) -> Metadata:
    closed = (
        Classification.CONVERGED,
        Classification.POST_WINDOW_DELETE,
        Classification.SPEC_CHANGED,
    )
    standing = (name for name in Classification if name not in closed)
    metadata: Metadata = {name.lower(): found.unresolved.get(name, 0) for name in standing}
    metadata |= {"closed_by_this_run": found.closed, "summary": found.summary}
    return metadata | ({"diagnostics": diagnostics_table(found.notes)} if found.notes else {})


def diagnostics_table(diagnostics: Iterable[Diagnostic]) -> dg.TableMetadataValue:
    return table(("code", "message"), ((found.code, found.message) for found in diagnostics))


def pair_rows(plan: Plan) -> Iterator[tuple[str, str, str]]:
    for n, pair in enumerate(plan.compared):
        name = f"{pair.name} (key)" if n in plan.key else pair.name
        yield name, str(pair.common), " → ".join(pair.natives)


def precheck(checked: Precheck) -> Metadata:
    metadata: Metadata = {"problems": len(checked.problems)}
    if plan := checked.plan:
        metadata |= column_schema(plan)
        metadata["columns_compared"] = len(plan.compared)
        metadata["columns"] = table(PAIR_COLUMNS, pair_rows(plan))
    if found := (*checked.problems, *checked.notes):
        metadata["diagnostics"] = diagnostics_table(found)
    return metadata


def ranges(plan: RangePlan) -> Metadata:
    how = {True: "a range at a time, through its index", False: "in one scan"}
    return {
        "ranges": plan.ranges,
        "ranges_from_checkpoints": plan.resumed,
        "source_read": how[plan.source_seeks],
        "target_read": how[plan.target_seeks],
    }


def checksums(totals: Totals) -> Metadata:
    return {
        ROW_COUNT: totals.source.stored_rows,
        "source_rows": totals.source.stored_rows,
        "target_rows": totals.target.stored_rows,
        "ranges_finished": totals.finished,
        "ranges_differing": totals.differing,
        "source_ranges_summed_in_engine": totals.source.ranges_in_engine,
        "target_ranges_summed_in_engine": totals.target.ranges_in_engine,
        "snapshots": len(totals.snapshots),
        **{
            name: figure
            for name, figure in totals.telemetry.items()
            if name not in ("rows", "warnings")
        },
        "warnings": table(("code", "message"), totals.telemetry["warnings"].items()),
    }


def sample_rows(result: Result) -> Iterator[tuple[str, str, str]]:
    """Yield a row for each sampled column. Each names its break, unlike the terminal's lines."""
    which = ""
    for type_, key, column, source, target in sample_lines(result):
        which = f"{type_} {key}".strip() or which
        yield f"{which} {column}".strip(), _wrappable(source), _wrappable(target)


def _wrappable(value: str) -> str:
    """Let the UI wrap a long word. `visible` has escaped the value's own zero-width spaces."""
    return _LONG_WORD.sub(rf"\g<0>{WRAP}", value)


def found_breaks(result: Result) -> Metadata:
    """Describe the breaks. If no range was read the count is left out, as zero would mislead."""
    tally = result.tally
    metadata: Metadata = {"breaks": tally.by_type.total()} if result.totals else {}
    if tally.samples:
        metadata["sample_breaks"] = table(SAMPLE_COLUMNS, sample_rows(result))
        types = ((t.value, MEANINGS[t], tally.by_type[t]) for t in BreakType if tally.by_type[t])
        metadata["by_type"] = table(("type", "meaning", "rows"), types)
    if tally.by_column:
        metadata["by_column"] = table(("column", "rows"), result.columns())
    if result.money and result.money["currencies"]:
        metadata["money"] = table(CurrencyLine._fields, currency_lines(result.money))
    if result.hints:
        hints = ((hint.message, hint.profile or "") for hint in result.hints)
        metadata["hints"] = table(("hint", "profile lines that would accept it"), hints)
    return metadata


def breaks(result: Result) -> Metadata:
    """Return a result's metadata: the summary first, and then the figures."""
    found = *result.problems, *result.remarks
    return {
        "outcome": result.outcome.value,
        **of_statement(result.statement),
        **found_breaks(result),
        **({"diagnostics": diagnostics_table(found)} if found else {}),
        **{type_.value: result.tally.by_type[type_] for type_ in BreakType},
        **{f"equal_{level}": rows for level, rows in result.levels.items()},
        "profile": result.rules.profile.identity,
        "profile_hash": result.rules.profile.content_hash[:_SHORT_HASH],  # whole in the evidence
        "source_snapshot": result.source.snapshot and _wrappable(result.source.snapshot),
        "target_snapshot": result.target.snapshot and _wrappable(result.target.snapshot),
        "seconds": round(result.seconds, 3),
    }


def table(names: Sequence[str], rows: Iterable[Sequence[str | int]]) -> dg.TableMetadataValue:
    """Return table metadata. It is not Markdown, so that users' text is never read as markup."""
    return dg.MetadataValue.table(
        [dg.TableRecord(dict(zip(names, map(_plain, row), strict=True))) for row in rows],
        dg.TableSchema([dg.TableColumn(name) for name in names]),
    )


def _plain(cell: str | int) -> str | int:
    """Convert an enum member to plain text, since Dagster cannot store Recon's enums."""
    return str(cell) if isinstance(cell, str) else cell


def unresolved_cases(state: State, spec: Spec, target: str) -> Metadata:
    """List a target's unresolved cases, the most urgent first."""
    own, case = of_target(spec, target), schema.cases.c
    urgent = schema.cases.select().where(own).order_by(case.sla_deadline, case.break_id)
    rows = [
        (
            one.break_id,
            clock.stamp(one.sla_deadline),
            visible(one.entity_id),
            f"{one.break_type}{f' in {visible(one.table_name)}' if one.table_name else ''}, "
            f"{cause_in_words(one.classification)}",
        )
        for one in state.ledger.rows(urgent.limit(_MOST_CASES))
    ]
    if not rows:
        return {}
    names = "case", "deadline", "key", "break, cause"
    listed: Metadata = {"open_cases": table(names, rows)}
    rest = f"`recon breaks list --pipeline {spec.name} --target {target}` lists them all."
    return listed | _the_rest(len(rows), cases.count(state.ledger, own), rest)


def report(state: State, facts: Report, files: Sequence[Path]) -> Metadata:
    """Return a day's report as metadata, with links to its files if `reports_url` is set."""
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
        names = "case", "key", "deadline (UTC)", "source → target", "state", "break"
        rows = (
            (
                *(c.id, c.key, c.deadline, _wrappable(c.values_in_words), c.state),
                f"{c.type} in {c.where}, {c.cause}",
            )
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
