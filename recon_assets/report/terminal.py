"""Lays out results for a terminal: one table's, a database's, several specs', and a plan."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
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
from recon_assets.compare.structure.model import Standing
from recon_assets.compare.verdict import Assurance, Outcome
from recon_assets.pipeline.databases.result import DatabaseResult
from recon_assets.pipeline.findings import grouped
from recon_assets.pipeline.result import Result
from recon_assets.pipeline.statement import (
    OF_FINDINGS,
    ONLY_TABLES,
    VERDICTS,
    Json,
    Limit,
    Statement,
)
from recon_assets.pipeline.summary import TableSummary
from recon_assets.report.differences import MEANINGS, NO_ROW, SampleLine, levels_line, sample_lines
from recon_assets.report.money import currency_lines
from recon_assets.report.sign_off import findings_of, fitted, in_the_target, stated_codes, subject
from recon_assets.spec import names
from recon_assets.spec.options import Options
from recon_assets.spec.profile import Mode
from recon_assets.support.diagnostics import counted
from recon_assets.support.visible import printable, visible

COLOURS = {Outcome.PASSED: "green", Outcome.FAILED: "red"}
_STANDING_COLOURS = {Standing.LOST: "red", Standing.UNPROVEN: "yellow", Standing.WAIVED: ""}
PLAIN_WIDTH = 140  # when the output is not a terminal
_MOST_COLUMNS = 12
# How many tables get a report, and how many that passed get a line: ad hoc, and in a recorded run.
_MOST_REPORTS, _MOST_PASSED = (50, 5), (200, 20)
_MOST_TABLES, _MOST_FINDINGS, _MOST_LIMITS, _MOST_NAMED = 200, 40, 50, 3
_IN_THE_JSON = "The JSON has them all."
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


def report(
    result: Result, every_break: str | None, title: str | None = None, *, of_many: bool = False
) -> Group:
    """Lay out a result. `every_break` says where to find the breaks that the samples leave out.

    The structure of a table that is one `of_many` is left to their summary.
    """
    verdict = Text.assemble(badge(result.outcome), "  ", (result.statement.headline, "bold"))
    if title:
        verdict.append(f"  {printable(title)}", "dim")
    sections = _sections(result, every_break, of_many)
    return Group(verdict, "", *(Padding(one, (0, 0, 1, 2), expand=False) for one in sections))


def as_text(layout: RenderableType) -> str:
    lines = Console(width=PLAIN_WIDTH).render_lines(layout, pad=False)
    return "\n".join("".join(part.text for part in line).rstrip() for line in lines).rstrip()


def badge(outcome: Outcome) -> Text:
    return Text(outcome.upper(), f"bold {COLOURS.get(outcome, 'yellow')}")


def _sections(result: Result, every_break: str | None, of_many: bool) -> Iterator[RenderableType]:
    if result.problems:
        yield labelled([(problem.code, problem.message) for problem in result.problems], "yellow")
    problems = {(problem.code, problem.message) for problem in result.problems}
    limits = [one for one in result.statement.limits if (one.kind, one.text) not in problems]
    apart = (*OF_FINDINGS, ONLY_TABLES.kind) if of_many else OF_FINDINGS
    yield labelled([*_scope(result), *_limit_lines([x for x in limits if x.kind not in apart])])
    if total := result.tally.by_type.total():
        yield _counts(result)
        if result.money and result.money["currencies"]:
            yield money_table(result.money)
        yield _samples(result)
    if result.structure and not of_many:
        yield from _findings(result.structure.to_json(), with_tables=False)
    if result.hints:
        yield labelled(
            [line for hint in result.hints[:_MOST_COLUMNS] for line in _hint(hint)], "cyan"
        )
    stated = {limit.kind for limit in limits} | ({"structure_only_in_target"} if of_many else set())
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


def _limit_lines(limits: Sequence[Limit]) -> Iterator[tuple[str, str]]:
    """Yield the limits of a statement as lines for `labelled`: the first few of each kind."""
    seen = Counter[str]()
    for limit in limits:
        seen[limit.kind] += 1
        if seen[limit.kind] > _MOST_LIMITS:
            continue
        text = f"In {names.listed(limit.of)}: {limit.text}" if limit.of else limit.text
        cut = f"{text[:_LONGEST_LIMIT]}… (the JSON has all of it)"
        yield limit.kind, text if len(text) <= len(cut) else cut
    for kind, count in seen.items():
        if count > _MOST_LIMITS:
            yield kind, f"And {count - _MOST_LIMITS:,} more. {_IN_THE_JSON}"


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


def _findings(whole: Json, *, with_tables: bool) -> Iterator[RenderableType]:
    """Lay out the structure that is lost, unproven and waived, with one table for each."""
    for parts, more in fitted(findings_of(whole), _MOST_FINDINGS):
        standing, lines = parts[0].standing, [one for part in parts for one in part.lines]
        heads = [*["in"] * with_tables, *SIDES, *["reason"] * bool(lines[0].reason)]
        first = Column(standing.value, no_wrap=True, style=_STANDING_COLOURS[standing])
        table = plain_table(first, *(Column(head, overflow="fold") for head in heads))
        for one in lines:
            cells = {
                "in": subject(one.tables, _MOST_NAMED, "the database"),
                "source": printable(one.source) or "none",
                "target": in_the_target(one),
                "reason": printable(one.reason),
            }
            table.add_row(one.kind, *(Text(cells[head]) for head in heads))
        yield Group(table, Text(f"And {more:,} more. {_IN_THE_JSON}", "dim")) if more else table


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
    """Yield a report for each table with breaks or with no verdict, and then the summary.

    `run` is the title of a recorded run. Its evidence has everything, so less is shown.
    """
    tables, most = found.tables, _MOST_REPORTS[bool(run)]
    shown = [name for name, one in tables.items() if _needs_a_report(one)]
    if run or len(shown) > most:
        shown = sorted(shown, key=lambda name: -tables[name].breaks)[:most]
    for name in shown:
        yield report(tables[name].load(), every_break, name, of_many=True)
    yield _summary(found, run)


def _needs_a_report(table: TableSummary) -> bool:
    """Return True unless the table passed, or failed only for its structure."""
    if table.outcome == Outcome.FAILED and not table.breaks and table.compares_structure:
        return any(note["code"] == "row_counts_differ" for note in table.json["diagnostics"])
    return table.outcome != Outcome.PASSED


def _summary(found: DatabaseResult, run: str | None) -> Group:
    databases, statement = found.databases, found.statement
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
    limits = tuple(limit for limit in statement.limits if limit.kind not in OF_FINDINGS)
    lines += statement_lines(replace(statement, limits=limits))
    stated = stated_codes(statement)
    lines += ((x.code, x.message) for x in (*databases.hints, *found.notes) if x.code not in stated)
    lines += _structure_lines(found)
    parts = [labelled(lines), _tables(found, run), *_findings(found.to_json(), with_tables=True)]
    if found.money and found.money["currencies"]:
        parts.append(money_table(found.money))
    return Group(title, *(line for part in parts for line in ("", part)))


def _tables(found: DatabaseResult, run: str | None) -> Table:
    """Lay out a line for each table. Of too many, the worst get one, and the rest are counted."""
    tables, databases = found.tables, found.databases
    numbers = (Column(name, justify="right") for name in ("source", "target", "breaks"))
    table = plain_table(Column("table", overflow="fold"), "outcome", *numbers, "")
    passed = [name for name, one in tables.items() if one.outcome == Outcome.PASSED]
    broken = [name for name, one in tables.items() if _needs_a_report(one)]
    broken.sort(key=lambda name: (tables[name].outcome == Outcome.FAILED, -tables[name].breaks))
    only_counted = set(broken[_MOST_TABLES:])
    only_lost = tables.keys() - {*passed, *broken}  # the findings below name these
    for alike, most in ((passed, _MOST_PASSED[bool(run)]), (only_lost, _MOST_FINDINGS)):
        only_counted.update(alike if len(alike) > most else ())
    for name, one in tables.items():
        if name not in only_counted:
            counts = (f"{n:,}" if one.was_read else "" for n in (*one.rows, one.breaks))
            remark = Text(printable(_remark(one.load())))
            table.add_row(Text(visible(name)), badge(one.outcome), *counts, remark)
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
    for outcome in reversed(Outcome):
        if some := [tables[name] for name in only_counted if tables[name].outcome == outcome]:
            sums = map(sum, zip(*((*one.rows, one.breaks) for one in some), strict=True))
            label, where = counted(len(some), "table"), "" if run else "each is in the JSON"
            table.add_row(label, badge(outcome), *(f"{count:,}" for count in sums), where)
    return table


def _structure_lines(found: DatabaseResult) -> Iterator[tuple[str, str]]:
    if not found.compares_structure:
        yield "structure", f"{Options.structure} adds constraints, triggers, views and the rest."
    if extra := grouped(found.to_json().get("structure_only_in_target", ())):
        listed = names.listed([str(replace(one, source=one.target)) for one in extra])
        yield "structure_only_in_target", f"Only the target has: {listed}."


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
