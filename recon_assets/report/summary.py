"""Summarise several comparisons, with one line for each table of a database or for each spec."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Group
from rich.table import Column
from rich.text import Text

from recon_assets.compare.verdict import Assurance, Outcome
from recon_assets.pipeline.databases.result import DatabaseResult
from recon_assets.pipeline.result import Result
from recon_assets.pipeline.statement import Statement
from recon_assets.report.terminal import badge, labelled, plain_table, report, statement_lines
from recon_assets.spec import names
from recon_assets.spec.options import Options
from recon_assets.spec.profile import Mode
from recon_assets.support.visible import printable, visible


def reports(found: DatabaseResult, every_break: str | None) -> Iterator[Group]:
    """Yield the report of each table that did not pass, and then the summary."""
    for name, result in found.results.items():
        if result.outcome != Outcome.PASSED:
            yield report(result, every_break, name)
    yield _summary(found)


def _summary(found: DatabaseResult) -> Group:
    results, databases, statement = found.results, found.databases, found.statement
    numbers = (Column(name, justify="right") for name in ("source", "target", "breaks"))
    table = plain_table(Column("table", overflow="fold"), "outcome", *numbers, "")
    for name, result in results.items():
        counts = (
            f"{n:,}" if result.totals else "" for n in (*result.rows, result.tally.by_type.total())
        )
        table.add_row(
            Text(visible(name)), badge(result.outcome), *counts, Text(printable(_remark(result)))
        )
    for name in found.not_reached:
        table.add_row(Text(visible(name)), "not reached")
    for side, unpaired in databases.only_in.items():
        for name in unpaired:
            outcome = "left out" if found.unshared else badge(Outcome.INCONCLUSIVE)
            table.add_row(Text(visible(name)), outcome, "", "", "", f"only in the {side}")
    title = Text.assemble(badge(found.outcome), "  ", (statement.headline, "bold"))
    lines: list[tuple[str, str]] = [
        (
            side,
            f"{opened.database.label}, {opened.database.snapshot or 'each table read on its own'}",
        )
        for side, opened in databases.sides.items()
    ]
    lines += statement_lines(statement)
    stated = {limit.kind for limit in statement.limits}
    lines += ((x.code, x.message) for x in (*databases.hints, *found.notes) if x.code not in stated)
    lines += _structure_lines(found)
    return Group(title, "", labelled(lines), "", table)


def _structure_lines(found: DatabaseResult) -> Iterator[tuple[str, str]]:
    if not any(result.rules.structure for result in found.results.values()):
        yield "structure", f"{Options.structure} adds constraints, indexes and sequences."
    compared = (result.structure for result in found.results.values() if result.structure)
    if extra := [f"{x.target} in {x.table}" for one in compared for x in one.only_in_target]:
        yield "structure_only_in_target", f"Only the target has: {names.listed(extra)}."


def _remark(result: Result) -> str:
    remarks = [
        *dict.fromkeys(problem.code for problem in result.problems),
        names.listed([f"{name} {rows:,}" for name, rows in result.columns()]),
        f"lost {', '.join(dict.fromkeys(one.kind for one in result.lost))}" if result.lost else "",
        f"as a {result.rules.mode}" if result.rules.mode in (Mode.BAG, Mode.SET) else "",
        "" if result.assurance in (Assurance.VERIFIED, Assurance.UNKNOWN) else result.assurance,
        result.statement.extent if result.statement.is_narrowed else "",
    ]
    return "; ".join(filter(None, remarks))


def runs_summary(whole: Mapping[str, Any]) -> Group:
    """Lay out the JSON of `recon run --all`, with one line for each spec."""
    numbers = (Column(name, justify="right") for name in ("source", "target", "breaks"))
    table = plain_table(
        Column("spec", overflow="fold"), "outcome", *numbers, Column(overflow="fold")
    )
    for name, one in whole["specs"].items():
        cells = ["", "", "", ""]
        if one["outcome"] in (Outcome.PASSED, Outcome.FAILED):
            counts = (*one["rows"].values(), sum(one["breaks"].values()))
            lost = dict.fromkeys(fault["kind"] for fault in one.get("structure", ()))
            remarks = [
                f"lost {', '.join(lost)}" if lost else "",
                one["assurance"].replace("verified", ""),
            ]
            cells = [*map("{:,}".format, counts), "; ".join(filter(None, remarks))]
        elif one["outcome"] != "skipped":
            cells[-1] = one["diagnostics"][0]["message"]
        table.add_row(name, badge(one["outcome"]), *(Text(printable(cell)) for cell in cells))
    statement = Statement.of(whole)
    title = Text.assemble(badge(whole["outcome"]), "  ", (statement.headline, "bold"))
    return Group(title, "", labelled(statement_lines(statement)), "", table)
