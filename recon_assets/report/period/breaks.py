"""Counts the distinct breaks of a period, and lists its money at stake."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

from recon_assets.ledger import case_money, schema
from recon_assets.ledger.cases import Case, Condition
from recon_assets.ledger.database import Ledger
from recon_assets.pipeline.statement import VERDICTS, Json
from recon_assets.report.money import CurrencyLine, currency_lines, lacking_in_cases, unvalued
from recon_assets.support.diagnostics import counted

OPEN_CASES = "open cases"
_CASES_AT_ONCE = 1000


class RunSummary(NamedTuple):
    """What one run found in one target."""

    pipeline: str
    target: str
    run_id: str
    run: str  # its kind and period
    result: dict[str, Any]
    table: str | None  # of a one-table spec


@dataclass
class BreakCounts:
    by_type: Counter[str] = field(default_factory=Counter)
    by_column: Counter[str] = field(default_factory=Counter)

    @property
    def total(self) -> int:
        return self.by_type.total()


def count_breaks(ledger: Ledger, findings: Sequence[RunSummary]) -> BreakCounts:
    """Count the distinct breaks of the findings, by type and by column.

    A run that shares no break with earlier ones adds its own counts. Any other adds one break for
    each of its new cases.
    """
    counts, by_target = BreakCounts(), defaultdict(list)
    for one in (one for one in findings if any(one.result["breaks"].values())):
        by_target[one.pipeline, one.target].append(one)
    for own in by_target.values():
        repeating, new_cases = _repeats(ledger, own) if len(own) > 1 else ((), ())
        for one in (one for one in own if one.run_id not in repeating):
            counts.by_type.update(one.result["breaks"])
            counts.by_column.update(one.result["columns"])
        for start in range(0, len(new_cases), _CASES_AT_ONCE):
            ids = new_cases[start : start + _CASES_AT_ONCE]
            for case in ledger.rows(schema.cases.select().where(schema.cases.c.break_id.in_(ids))):
                table = "" if case.table_name is None else f"{case.table_name}."
                counts.by_type[case.break_type] += 1
                counts.by_column.update(table + name for name in differing_columns(case))
    return BreakCounts(+counts.by_type, +counts.by_column)


def _repeats(ledger: Ledger, findings: Sequence[RunSummary]) -> tuple[set[str], list[int]]:
    """Return the runs of one target that saw an earlier one's break, and the new cases of those.

    Cases are matched by their table and the fingerprint of their values, so one that came back, or
    that a sweep opened again outside its window, is not new.
    """
    case, again, run = schema.cases.c, schema.repeats.c, schema.runs.c
    run_ids = [one.run_id for one in findings]
    # The cases of a one-table spec name no table, even once the spec covers a database.
    unnamed = next((one.table for one in reversed(findings) if one.table), "")
    seen = sa.union(
        sa.select(case.run_id, case.break_id).where(case.run_id.in_(run_ids)),
        sa.select(again.run_id, again.break_id).where(again.run_id.in_(run_ids)),
    ).subquery()
    first_run = sa.func.first_value(run.run_id).over(
        partition_by=(case.fingerprint, sa.func.coalesce(case.table_name, unnamed)),
        order_by=(run.started_at, run.run_id),
    )
    sightings = (
        sa.select(run.run_id, case.break_id, (run.run_id == first_run).label("is_new"))
        .where(run.run_id == seen.c.run_id, case.break_id == seen.c.break_id)
        .where(case.target == findings[0].target)
        .subquery()
        .c
    )
    old = sa.select(sightings.run_id).where(~sightings.is_new).distinct()
    if not (repeating := {run_id for (run_id,) in ledger.rows(old)}):
        return repeating, []
    new = sa.select(sightings.break_id).where(sightings.is_new, sightings.run_id.in_(repeating))
    return repeating, ledger.read(lambda db: list(db.scalars(new)))


def differing_columns(case: Case) -> dict[str, tuple[str | None, str | None]]:
    """Return each column that differs in a case, with its source value and its target value."""
    detail = json.loads(case.detail)
    source, target = detail["source"] or {}, detail["target"] or {}
    return {name: (source[name], target[name]) for name in source if name in target}


@dataclass(frozen=True)
class MoneyLine:
    where: str
    of: str  # a run, or the open cases
    currency: str
    at_stake: str
    net: str
    other_columns: str
    note: str

    def __str__(self) -> str:
        amount = " ".join(filter(None, [self.at_stake, self.currency]))
        return ". ".join(filter(None, [f"{self.where}, {self.of}: {amount}", self.note]))


def money_lines(
    ledger: Ledger, findings: Sequence[RunSummary], which: Condition
) -> Iterator[MoneyLine]:
    """Yield the money of the open cases that `which` selects, and then that of each run.

    No line is the sum of others, since several runs or targets can have the same break.
    """
    for (pipeline, target), money in case_money.of_unresolved(ledger, which).items():
        yield from _lines(f"{pipeline} / {target}", OPEN_CASES, money, lacking_in_cases(money))
    for one in findings:
        if "money" in one.result:
            money = one.result["money"]
            partial = "" if one.result["outcome"] in VERDICTS else "No verdict."
            note = " ".join(filter(None, [partial, unvalued(money), _tables_left_out(one.result)]))
            yield from _lines(f"{one.pipeline} / {one.target}", one.run, money, note)


def _tables_left_out(result: Json) -> str:
    tables = result.get("tables", {}).values()
    count = sum(any(one["breaks"].values()) and not one["money"] for one in tables)
    left_out = f"The sums leave out the breaks of {counted(count, 'table')} with no money."
    return left_out if count else ""


def _lines(where: str, of: str, money: Json, note: str) -> Iterator[MoneyLine]:
    """Yield a line for each currency, with the note on the first."""
    unknown = [] if money["complete"] else [CurrencyLine("", "unknown", "", "")]
    for place, line in enumerate(list(currency_lines(money)) or unknown):
        yield MoneyLine(where, of, **line._asdict(), note="" if place else note)
