"""List the money at stake in a report: that of each run, and that of the open cases.

No line is the sum of others, since several runs or targets can have the same break.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

from recon_assets.ledger import case_money, cases, schema
from recon_assets.ledger.cases import Case, Condition
from recon_assets.ledger.database import Ledger
from recon_assets.pipeline.statement import VERDICTS, Json
from recon_assets.report.money import CurrencyLine, currency_lines, lacking_in_cases, unvalued
from recon_assets.support.diagnostics import counted

OPEN_CASES = "open cases"


class TargetResult(NamedTuple):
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


def count_breaks(ledger: Ledger, findings: Sequence[TargetResult]) -> BreakCounts:
    """Count the distinct breaks of the findings, by type and by column.

    A run that shares no break with earlier ones adds its own counts. Any other adds one break for
    each of its new cases. Cases are matched by their table and the fingerprint of their values, so
    one that came back, or that a sweep opened again outside its window, is not new.
    """
    counts, taken, table = BreakCounts(), dict[tuple[str, str], list[str]](), schema.cases
    # The cases of a one-table spec name no table, even once the spec covers a database.
    unnamed = {one.pipeline: one.table for one in findings if one.table}
    for pipeline, target, run_id, _, result, _ in findings:
        if not any(result["breaks"].values()):
            continue
        earlier, other = taken.setdefault((pipeline, target), []), table.alias()
        ours, theirs = (
            (one.c.fingerprint, sa.func.coalesce(one.c.table_name, unnamed.get(pipeline, "")))
            for one in (table, other)
        )
        known = sa.select(*theirs).where(other.c.target == target, cases.found_by(earlier, other))
        own = sa.and_(table.c.target == target, cases.found_by([run_id]))
        # SQLite answers NOT IN for a pair of columns in quadratic time, so the ids are listed.
        seen = sa.select(table.c.break_id).where(own, sa.tuple_(*ours).in_(known)).correlate(None)
        if earlier and ledger.rows(seen.limit(1)):
            for page in cases.pages(ledger, own, table.c.break_id.not_in(seen)):
                counts.by_type.update(case.break_type for case in page)
                counts.by_column.update(
                    f"{case.table_name}.{name}" if case.table_name else name
                    for case in page
                    for name in differing_columns(case)
                )
        else:
            counts.by_type += Counter(result["breaks"])
            counts.by_column += Counter(result["columns"])
        earlier.append(run_id)
    return counts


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
    ledger: Ledger, findings: Sequence[TargetResult], which: Condition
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
    count = sum(any(one["breaks"].values()) and "money" not in one for one in tables)
    return f"The sums leave out the breaks of {counted(count, 'table')} with no money." * bool(
        count
    )


def _lines(where: str, of: str, money: Json, note: str) -> Iterator[MoneyLine]:
    """Yield a line for each currency, with the note on the first."""
    unknown = [] if money["complete"] else [CurrencyLine("", "unknown", "", "")]
    for place, line in enumerate(list(currency_lines(money)) or unknown):
        yield MoneyLine(where, of, **line._asdict(), note="" if place else note)
