"""Lays out results for a terminal: one table's, a database's, several specs', and a plan."""

import math
from collections.abc import Iterable, Iterator
from itertools import takewhile
from textwrap import indent

from rich import box, filesize
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from recon_assets.compare.breaks.model import BreakType
from recon_assets.compare.hints.findings import Hint
from recon_assets.compare.plan.model import SIDES
from recon_assets.compare.verdict import Assurance, Outcome
from recon_assets.pipeline.databases.result import DatabaseResult
from recon_assets.pipeline.result import Result
from recon_assets.pipeline.statement import VERDICTS, Json, Limit, Statement
from recon_assets.report.differences import MEANINGS, NO_ROW, SampleLine, levels_line, sample_lines
from recon_assets.report.money import currency_lines
from recon_assets.spec import names
from recon_assets.spec.options import Options
from recon_assets.spec.profile import Mode
from recon_assets.support.diagnostics import counted
from recon_assets.support.visible import printable, visible

COLOURS = {Outcome.PASSED: "green", Outcome.FAILED: "red"}
PLAIN_WIDTH = 140  # when the output is not a terminal
_MOST_COLUMNS = 12
_MOST_REPORTS, _MOST_PASSED = 5, 20  # tables, in a recorded run
_LONGEST_LIMIT = 1000  # characters
_MATCHED = {
    Mode.KEYED_BAG: "by {key}",
    Mode.KEYED_LATEST: "by {key}, in the latest version",
    Mode.BAG: "as a bag",
    Mode.SET: "as a set",
    Mode.ORDERED: "in order",
    Mode.AGGREGATE: "of totals by {key}",
}
_UNITS = (3600, "h"), (60, "min"), (1, "s")


def report(result: Result, every_break: str | None, title: str | None = None) -> Group:
    """Lay out a result. `every_break` says where to find the breaks that the samples leave out."""
    verdict = Text.assemble(badge(result.outcome), "  ", (result.statement.headline, "bold"))
    if title:
        verdict.append(f"  {printable(title)}", "dim")
    sections = (
        Padding(section, (0, 0, 1, 2), expand=False) for section in _sections(result, every_break)
    )
    return Group(verdict, "", *sections)


def as_text(layout: RenderableType) -> str:
    lines = Console(width=PLAIN_WIDTH).render_lines(layout, pad=False)
    return "\n".join("".join(part.text for part in line).rstrip() for line in lines).rstrip()


def badge(outcome: Outcome) -> Text:
    return Text(outcome.upper(), f"bold {COLOURS.get(outcome, 'yellow')}")


def _sections(result: Result, every_break: str | None) -> Iterator[RenderableType]:
    if result.problems:
        yield labelled([(problem.code, problem.message) for problem in result.problems], "yellow")
    problems = {(problem.code, problem.message) for problem in result.problems}
    limits = [one for one in result.statement.limits if (one.kind, one.text) not in problems]
    yield labelled([*_scope(result), *_limit_lines(limits)])
    if total := result.tally.by_type.total():
        yield _counts(result)
        if result.money and result.money["currencies"]:
            yield money_table(result.money)
        yield _samples(result)
    if result.lost:
        yield _structure(result)
    if result.hints:
        yield labelled(
            [line for hint in result.hints[:_MOST_COLUMNS] for line in _hint(hint)], "cyan"
        )
    stated = {limit.kind for limit in limits}
    notes = [(note.code, note.message) for note in result.remarks if note.code not in stated]
    if total and every_break:
        notes.append(("every break", every_break))
    elif total > (shown := len(result.tally.samples)):
        advice = f"Add {Options.breaks_out('breaks.csv')} for all."
        notes.append(("every break", f"{shown} are shown. {advice}"))
    if notes:
        yield labelled(notes)


def _hint(hint: Hint) -> Iterator[tuple[str, str]]:
    yield "hint", hint.message + (" To accept that, add to a profile:" if hint.profile else "")
    if hint.profile:
        yield "", indent(hint.profile.rstrip(), "  ")


def labelled(lines: list[tuple[str, str]], style: str = "dim") -> Table:
    """Lay out (label, text) pairs in two columns."""
    grid = Table.grid(Column(style=style, no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, text in lines:
        grid.add_row(label, Text(printable(text)))
    return grid


def statement_lines(statement: Statement) -> list[tuple[str, str]]:
    """Return what goes under a statement's headline, as lines for `labelled`."""
    return [("checked", statement.basis), *_limit_lines(statement.limits)]


def _limit_lines(limits: Iterable[Limit]) -> Iterator[tuple[str, str]]:
    """Yield each limit of a statement as a line for `labelled`."""
    for limit in limits:
        text = f"In {names.listed(limit.of)}: {limit.text}" if limit.of else limit.text
        cut = f"{text[:_LONGEST_LIMIT]}… (the JSON has all of it)"
        yield limit.kind, text if len(text) <= len(cut) else cut


def _scope(result: Result) -> Iterator[tuple[str, str]]:
    for side, origin, rows in zip(SIDES, (result.source, result.target), result.rows, strict=True):
        yield (
            side,
            (origin.table or "not opened") + (f" ({counted(rows, 'row')})" if result.roots else ""),
        )
    if read := result.statement.read:
        yield "read", str(read)
    if (plan := result.plan) and (result.roots or (result.totals and result.totals.cut_short)):
        key = ", ".join(plan.pairs[n].name for n in plan.key)
        matched = _MATCHED[plan.rules.mode].format(key=key)
        if measures := plan.rules.profile.measures:
            matched += f" ({', '.join(measures)})"
        how = f"{plan.rules.profile.identity}, {plan.rules.algorithm}"
        what = (
            f"{counted(len(plan.compared) - (plan.rules.mode == Mode.ORDERED), 'column')} {matched}"
        )
        what += ", and the structure" if result.structure and not result.structure.problems else ""
        yield "checked", f"{what}: {result.assurance} ({how}) in {result.seconds:.1f} s"
    if result.tally.accepted:
        yield "equal", levels_line(result)


def _counts(result: Result) -> Table:
    by_type = plain_table("break", Column("rows", justify="right"), Column("", style="dim"))
    for type_ in BreakType:
        if count := result.tally.by_type[type_]:
            by_type.add_row(type_, f"{count:,}", MEANINGS[type_])
    columns = result.columns()
    if not columns:
        return by_type
    by_column = plain_table(Column("column", overflow="fold"), Column("rows", justify="right"))
    for name, count in columns[:_MOST_COLUMNS]:
        by_column.add_row(Text(visible(name)), f"{count:,}")
    if len(columns) > _MOST_COLUMNS:
        by_column.add_row(f"and {len(columns) - _MOST_COLUMNS:,} more", "")
    both = Table.grid(padding=(0, 4))
    both.add_row(by_type, by_column)
    return both


def money_table(money: Json) -> Table:
    figures = ("at stake", "target less source", "other columns differ")
    table = plain_table(
        Column("currency", overflow="fold"),
        *(Column(name, justify="right", overflow="fold") for name in figures),
    )
    for line in currency_lines(money):
        table.add_row(*map(Text, line))
    return table


def _structure(result: Result) -> Table:
    sides = (Column(name, overflow="fold") for name in SIDES)
    table = plain_table(Column("structure", no_wrap=True), *sides)
    for one in result.lost:
        said = (
            Text(printable(text)) if text else Text("(none)", "dim")
            for text in (one.source, one.target)
        )
        table.add_row(one.kind, *said)
    return table


def _samples(result: Result) -> Table:
    key = ", ".join(map(visible, result.tally.samples[0].key))
    folded = (Column(Text(name), overflow="fold") for name in (key, "column", "source", "target"))
    table = plain_table(Column("sample", no_wrap=True), *folded)
    for line in sample_lines(result):
        table.add_row(line.type, Text(line.key), Text(line.column), *_marked(line))
    return table


def _marked(line: SampleLine) -> Iterator[Text]:
    """Yield both values, highlighting the part between their common prefix and common suffix."""
    texts = [line.source, line.target]
    start = _shared_start(*texts)
    end = _shared_start(*(text[start:][::-1] for text in texts))
    for text in texts:
        shown = Text(text, "dim" if text == NO_ROW and not line.column else "")
        if line.column:
            shown.stylize("bold red", start, len(text) - end)
        yield shown


def _shared_start(a: str, b: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, a, b)))


def plain_table(*columns: Column | str) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim")


def reports(
    found: DatabaseResult, every_break: str | None, run: str | None = None
) -> Iterator[Group]:
    """Yield the report of each table that did not pass, and then the summary.

    `run` is the title of a recorded run. Its evidence has everything, so less is shown: reports of
    only the worst tables, and a count in place of many tables that passed.
    """
    shown = [name for name, result in found.results.items() if result.outcome != Outcome.PASSED]
    if run:
        by_breaks = sorted(shown, key=lambda name: -found.results[name].tally.by_type.total())
        shown = by_breaks[:_MOST_REPORTS]
    for name in shown:
        yield report(found.results[name], every_break, name)
    yield _summary(found, run)


def _summary(found: DatabaseResult, run: str | None) -> Group:
    results, databases, statement = found.results, found.databases, found.statement
    numbers = (Column(name, justify="right") for name in ("source", "target", "breaks"))
    table = plain_table(Column("table", overflow="fold"), "outcome", *numbers, "")
    passed = {name for name, result in results.items() if result.outcome == Outcome.PASSED}
    only_counted = passed if run and len(passed) > _MOST_PASSED else ()
    for name, result in results.items():
        if name in only_counted:
            continue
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
    for name in databases.absent:
        table.add_row(
            Text(visible(name)), badge(Outcome.INCONCLUSIVE), "", "", "", "on neither side"
        )
    if only_counted:
        rows = (sum(results[name].rows[n] for name in only_counted) for n in (0, 1))
        label = counted(len(only_counted), "table")
        table.add_row(label, badge(Outcome.PASSED), *(f"{count:,}" for count in rows), "0")
    title = Text.assemble(badge(found.outcome), "  ", (statement.headline, "bold"))
    if run:
        title.append(f"  {printable(run)}", "dim")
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
    if found.money and found.money["currencies"]:
        return Group(title, "", labelled(lines), "", table, "", money_table(found.money))
    return Group(title, "", labelled(lines), "", table)


def _structure_lines(found: DatabaseResult) -> Iterator[tuple[str, str]]:
    if not found.compares_structure:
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


def runs_summary(whole: Json) -> Group:
    """Lay out the JSON of `recon run --all`, with one line for each spec."""
    numbers = (Column(name, justify="right") for name in ("source", "target", "breaks"))
    table = plain_table(
        Column("spec", overflow="fold"), "outcome", *numbers, Column(overflow="fold")
    )
    for name, one in whole["specs"].items():
        cells = ["", "", "", ""]
        if one["outcome"] in VERDICTS:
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


def explanation(found: Json) -> Iterator[Group | Table | str]:
    """Lay out the plan of `explain`. SQL is yielded as a string, since wrapping could change it."""
    if "tables" not in found:
        yield from _plan(found)
        return
    for plan in found["tables"].values():
        yield from _plan(plan)
        yield ""
    notes = ((one["code"], one["message"]) for one in found["diagnostics"])
    yield labelled([("in all", _estimate(found["estimate"])), *notes])


def _estimate(figures: Json | None) -> str:
    if not figures:
        return "none, as the rows cannot be estimated without reading them"
    known = ((side, rows) for side, rows in figures["rows"].items() if rows is not None)
    rows = " and ".join(f"{counted(rows, 'row')} in the {side}" for side, rows in known)
    seconds = figures["seconds"]
    size, unit = next(one for one in _UNITS if seconds >= 2 * one[0] or one[0] == 1)
    moved, time = filesize.decimal(figures["bytes_moved"]), math.ceil(seconds / size) or 1
    return f"about {rows}; with no breaks, roughly {moved} moved in {time:,} {unit}"


def _plan(plan: Json) -> Iterator[Group | Table | str]:
    lines: list[tuple[str, str]] = [
        (side, ": ".join(filter(None, (plan[side]["table"], plan[side].get("read")))))
        for side in SIDES
    ]
    if plan["ready"]:
        how = "{mode}, under {profile}, with {digest} in ranges of {range_rows:,} rows"
        lines.append(("plan", how.format_map(plan)))
        lines.append(("estimate", _estimate(plan["estimate"])))
    lines += ((one["code"], one["message"]) for one in plan["diagnostics"])
    title = (
        "PLAN  nothing was compared" if plan["ready"] else "NO PLAN  a run would give no verdict"
    )
    yield Group(Text(title, "bold"), "", labelled(lines), "")
    if not plan["ready"]:
        return
    names = "column", "", "in the source", "in the target", "compared as"
    table = plain_table(*(Column(name, overflow="fold") for name in names))
    for column in plan["columns"]:
        renamed = f"{column['target_name']} " if column["target_name"] != column["name"] else ""
        rules = "".join(f", {name} {value}" for name, value in column["rules"].items())
        cells = column["name"], column["source_type"], renamed + column["target_type"]
        name, *types = (Text(cell and visible(cell)) for cell in cells)
        table.add_row(
            name,
            "key" if column["key"] else "",
            *types,
            Text(column["compared_as"] + printable(rules)),
        )
    yield table
    for side in SIDES:
        for purpose, sql in plan[side]["sql"].items():
            yield f"\n-- {side}: {purpose}\n{printable(sql.strip())};"
