"""The metadata of a database spec's stages: totals, and a line for each table, the worst first."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice

import dagster as dg

from recon_assets.compare.breaks.model import BreakType
from recon_assets.compare.verdict import Outcome
from recon_assets.control.project.check import CheckedTables
from recon_assets.evidence.bundle import place_of
from recon_assets.orchestration import metadata
from recon_assets.orchestration.metadata import Metadata
from recon_assets.orchestration.naming import Stage
from recon_assets.pipeline.databases.result import DatabaseResult, TargetResult, comparisons
from recon_assets.pipeline.result import Result
from recon_assets.report.differences import cause
from recon_assets.report.money import CurrencyLine, currency_lines
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.visible import printable

_MOST_LINES, _LONGEST_CELL, _SAMPLES_A_TABLE = 500, 300, 10
_SHORT_ROOT = 16  # the evidence has each root whole
_VERDICT = "outcome", "breaks", "source rows", "summary"
_RANKS = {Outcome.FAILED.value: 0, Outcome.PASSED.value: 2, "skipped": 3}  # any other is 1

Line = Sequence[str | int]


def _ranges(result: Result) -> Metadata:
    return metadata.ranges(result.range_plan) if result.range_plan else {}


def _checksums(result: Result) -> Metadata:
    return metadata.checksums(result.totals) if result.totals else {}


def _roots(result: Result) -> Metadata:
    whole = metadata.roots(result.roots) if result.roots else {}
    return {side: root[:_SHORT_ROOT] for side, root in whole.items()}


def _breaks(result: Result) -> Metadata:
    if not result.totals:
        return {}
    by_type = result.tally.by_type
    return {"breaks": by_type.total()} | {type_.value: by_type[type_] for type_ in BreakType}


# For each stage: one table's figures, which are none if it did not get there, and those to show.
_FIGURES: dict[Stage, tuple[Callable[[Result], Metadata], tuple[str, ...]]] = {
    Stage.KEY_RANGES: (_ranges, ("ranges", "ranges_from_checkpoints")),
    Stage.COLUMN_CHECKSUMS: (
        _checksums,
        ("source_rows", "target_rows", "ranges_finished", "ranges_differing"),
    ),
    Stage.DIGEST_ROLLUP: (_roots, ("source_root", "target_root")),
    Stage.BREAKS: (_breaks, ("breaks", *(type_.value for type_ in BreakType))),
}


def worst_first(found: DatabaseResult) -> list[str]:
    """List every table: the failed ones by their breaks, then those with no verdict, the rest."""

    def rank(table: str) -> tuple[int, int, str]:
        breaks = found.tables[table].breaks if table in found.tables else 0
        return _RANKS.get(found.states[table].outcome, 1), -breaks, table

    return sorted(found.states, key=rank)


def of_stages(found: DatabaseResult) -> Iterator[tuple[Stage, Metadata]]:
    """Yield the metadata of each stage after the pre-check that any table reached."""
    tables = worst_first(found)
    for stage, (figures_of, shown) in _FIGURES.items():
        figures = {t: some for t, one in found.results.items() if (some := figures_of(one))}
        if not figures:
            continue
        counts = (name for name in shown if not name.endswith("_root"))
        totals: Metadata = {name: sum(one[name] for one in figures.values()) for name in counts}
        if stage == Stage.BREAKS:
            yield stage, of_verdict(found) | totals | _what_differs(found)
            continue
        if stage == Stage.COLUMN_CHECKSUMS:
            totals[metadata.ROW_COUNT] = totals["source_rows"]
        lines = [
            (t, found.states[t].outcome, *(figures.get(t, {}).get(name, "") for name in shown))
            for t in tables
        ]
        yield stage, totals | listed(("table", "outcome", *shown), lines)


def of_precheck(checked: CheckedTables) -> Metadata:
    prechecks = {table: one for table, (one, _) in checked.tables.items()}
    lines = [
        (table, len(one.plan.compared) if one.plan else 0, _said([*one.problems, *one.notes]))
        for table, one in sorted(prechecks.items(), key=lambda x: (bool(x[1].plan), x[0]))
    ]
    pairs = [
        (*row, table)
        for table, one in prechecks.items()
        for row in (metadata.pair_rows(one.plan) if one.plan else ())
    ]
    return (
        {"tables_paired": len(lines)}
        | listed(("table", "columns compared", "notes"), lines)
        | listed((*metadata.PAIR_COLUMNS, "table"), pairs, "columns")
        | diagnostics([*checked.problems, *checked.notes])
    )


def of_verdict(found: DatabaseResult) -> Metadata:
    """Return the statement, how many tables had each outcome, and each table's verdict."""
    outcomes = Counter(state.outcome for state in found.states.values())
    usual = dict.fromkeys([Outcome.PASSED, Outcome.FAILED], 0)
    return (
        {"outcome": found.outcome.value}
        | metadata.of_statement(found.statement)
        | {f"tables_{outcome}": count for outcome, count in (usual | outcomes).items()}
        | listed(("table", *_VERDICT), [_verdict(found, table) for table in worst_first(found)])
    )


def of_run(results: Mapping[str, TargetResult]) -> Metadata:
    """Return the tables of every target, for a run that is shown as one asset or one check."""
    lines = [
        (target, *_verdict(found, table))
        for target, found in results.items()
        if isinstance(found, DatabaseResult)
        for table in worst_first(found)
    ]
    lines.sort(key=lambda line: _RANKS.get(str(line[2]), 1))
    return listed(("target", "table", *_VERDICT), lines)


def _verdict(found: DatabaseResult, table: str) -> Line:
    state, result = found.states[table], found.results.get(table)
    if not result:
        return table, state.outcome, "", "", state.reason or ""
    counts = (result.tally.by_type.total(), result.rows[0]) if result.totals else ("", "")
    return table, state.outcome, *counts, cause(result)


def _what_differs(found: DatabaseResult) -> Metadata:
    samples, hints = list[Line](), list[Line]()
    for table in filter(found.tables.__contains__, worst_first(found)):
        result = found.results[table]
        rows = islice(metadata.sample_rows(result), _SAMPLES_A_TABLE)
        samples += ((f"{printable(table)}: {which}", *values) for which, *values in rows)
        hints += ((table, hint.message, hint.profile or "") for hint in result.hints)
    money = list(currency_lines(found.money)) if found.money else []
    return (
        listed(metadata.SAMPLE_COLUMNS, samples, "sample_breaks")
        | listed(("table", "hint", "profile lines that would accept it"), hints, "hints")
        | listed(CurrencyLine._fields, money, "money")
        | diagnostics([*found.problems, *found.notes])
    )


def data_version(results: Mapping[str, TargetResult]) -> dg.DataVersion | None:
    """Return a version from the roots of every table that was compared, if each has them."""
    return metadata.data_version(
        {place_of(target, table): one.roots for target, table, one in comparisons(results)}
    )


def diagnostics(found: Sequence[Diagnostic]) -> Metadata:
    return listed(("code", "message"), [(one.code, one.message) for one in found], "diagnostics")


def listed(columns: Sequence[str], lines: Sequence[Line], name: str = "tables") -> Metadata:
    """Return the first lines as a table under `name`, and say how many were left out."""
    if not lines:
        return {}
    shown: Metadata = {
        name: metadata.table(columns, (list(map(_short, line)) for line in lines[:_MOST_LINES]))
    }
    if len(lines) > _MOST_LINES:
        shown[f"{name}_not_shown"] = len(lines) - _MOST_LINES
    return shown


def _short(cell: str | int) -> str | int:
    if isinstance(cell, int):
        return cell
    cut = cell if len(cell) <= _LONGEST_CELL else f"{cell[:_LONGEST_CELL]}…"
    return metadata.WRAP.join(map(printable, cut.split(metadata.WRAP)))


def _said(found: Sequence[Diagnostic]) -> str:
    return " ".join(one.message for one in found)
