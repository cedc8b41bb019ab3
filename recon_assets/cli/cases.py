"""Print cases, as terminal tables or as JSON."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Column
from rich.text import Text

from recon_assets.cli import output
from recon_assets.ledger import case_money, cases, schema
from recon_assets.ledger.cases import Case, Condition
from recon_assets.ledger.database import Ledger
from recon_assets.report.differences import NO_ROW
from recon_assets.report.money import in_words, lacking_in_cases
from recon_assets.report.terminal import labelled, money_table, plain_table
from recon_assets.support import clock
from recon_assets.support.clock import instant
from recon_assets.support.diagnostics import counted
from recon_assets.support.visible import printable, visible

_MOST_LISTED = 50
_FIELDS = (
    "break_id",
    "run_id",
    "pipeline_name",
    "target",
    "entity_id",
    "break_type",
    "detected_at",
    "classified_at",
    "auto_classified",
    "classification",
    "reason",
    "replay_attempted",
    "resolved_at",
    "resolution_type",
    "resolved_by",
    "sla_deadline",
)


def print_json_list(ledger: Ledger, which: Sequence[Condition]) -> None:
    """Print the cases as a JSON array, one a line, without holding them all in memory."""
    separator = "["
    for page in cases.pages(ledger, *which):
        for case in page:
            print(separator, json.dumps(_as_json(case), default=instant), sep="\n", end="")
            separator = ","
    print("[]" if separator == "[" else "\n]")


def print_list(ledger: Ledger, which: Sequence[Condition]) -> None:
    total, now = cases.count(ledger, *which), clock.now()
    listed = next(cases.pages(ledger, *which, size=_MOST_LISTED), [])
    money = [case_money.of_case(case.detail) for case in listed]
    has_tables = any(case.table_name is not None for case in listed)
    table = plain_table(
        Column("case", justify="right"),
        "pipeline",
        "target",
        *([Column("table", overflow="fold")] if has_tables else []),
        Column("key", overflow="fold"),
        "break",
        "classification",
        "deadline",
        *([Column("at stake", overflow="fold")] if any(money) else []),
    )
    for case, own in zip(listed, money, strict=True):
        deadline_style = "bold red" if case.sla_deadline <= now else ""
        state, ends = (
            Text(case.classification or ""),
            Text(clock.stamp(case.sla_deadline), deadline_style),
        )
        if case.resolved_at:
            state, ends = Text(f"closed: {case.resolution_type}", "green"), Text()
        table.add_row(
            *(str(case.break_id), case.pipeline_name, case.target),
            *([Text(visible(case.table_name) if case.table_name else "")] if has_tables else []),
            *(Text(visible(case.entity_id)), case.break_type, state, ends),
            *([Text(in_words(own))] if own else []),
        )
    more = f" The first {_MOST_LISTED} are shown; --json has all." if total > _MOST_LISTED else ""
    summary = f"{counted(total, 'case')}.{more}"
    output.print_laid_out(
        Group(table, "", summary, *_money_of_unresolved(ledger, which)) if total else "No cases."
    )


def _money_of_unresolved(ledger: Ledger, which: Sequence[Condition]) -> Iterator[RenderableType]:
    """Yield each table's money. Tables are not added up, since two can record one payment."""
    name = schema.cases.c.table_name
    for table in cases.tally(ledger, name, cases.UNRESOLVED, case_money.IS_VALUED, *which):
        own = case_money.of_unresolved(ledger, name == table, *which)
        for (pipeline, target), money in own.items():
            place = f"{pipeline} → {target}" + ("" if table is None else f", {visible(table)}")
            yield from ("", Text(f"Unresolved in {place}:", "bold"))
            if money["currencies"]:
                yield money_table(money)
            if note := lacking_in_cases(money):
                yield Text(note)


def print_case(ledger: Ledger, which: Sequence[Condition], as_json: bool) -> None:
    [[case]] = cases.pages(ledger, *which)
    found, history = _as_json(case), cases.history(ledger, case.break_id)
    if as_json:
        events = [{n: getattr(e, n) for n in ("at", "event", "actor", "note")} for e in history]
        output.print_json(found | {"history": events})
        return
    state = (
        f"resolved as {case.resolution_type} by {case.resolved_by}"
        if case.resolved_at
        else "unresolved"
    )
    facts = [
        ("pipeline", f"{case.pipeline_name} → {case.target}"),
        *([] if case.table_name is None else [("table", visible(case.table_name))]),
        ("key", ", ".join(f"{visible(name)} = {visible(v)}" for name, v in found["key"].items())),
        ("classification", f"{case.classification or 'none yet'}. {case.reason or ''}"),
        ("deadline", clock.stamp(case.sla_deadline)),
    ]
    if "money" in found:
        facts.append(("at stake", in_words(found["money"])))
    values = plain_table(
        *(Column(name, overflow="fold") for name in ("column", "source", "target"))
    )
    source, target = found["source_values"], found["target_values"]
    for name in source or target or ():
        a, b = (side and side[name] for side in (source, target))
        shown = visible(a, b) if source else NO_ROW, visible(b, a) if target else NO_ROW
        values.add_row(*map(Text, (visible(name), *shown)))
    log = plain_table(Column("when", no_wrap=True), "what", "who", "")
    for event in history:
        log.add_row(
            clock.stamp(event.at),
            *(Text(printable(t or "")) for t in (event.event, event.actor, event.note)),
        )
    title = Text(printable(f"Case {case.break_id}: {case.break_type}, {state}"), "bold")
    output.print_laid_out(Group(title, "", labelled(facts), "", values, "", log))


def _as_json(case: Case) -> dict[str, Any]:
    detail = json.loads(case.detail)
    source, target = detail["source"], detail["target"]
    values = {"key": detail["key"], "source_values": source, "target_values": target}
    columns = list(source) if source and target else []
    found = {name: getattr(case, name) for name in _FIELDS} | values
    found |= {"table": case.table_name, "columns": columns}
    money = case_money.of_case(case.detail)
    return found | {"money": money} if money else found
