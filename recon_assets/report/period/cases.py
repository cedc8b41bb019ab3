"""Selects the cases that belong to a period, and lays each out as a line of the report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

import sqlalchemy as sa

from recon_assets.ledger import case_money, cases, schema
from recon_assets.ledger.cases import UNRESOLVED, Condition, Resolution
from recon_assets.ledger.database import Ledger
from recon_assets.report.money import in_words
from recon_assets.report.period.breaks import (
    differing_columns,
)
from recon_assets.report.period.days import Day, TablesByTarget
from recon_assets.support.visible import printable, visible

_MOST_CASES = 1000
_MOST_COLUMNS = 3  # shown for each case


@dataclass(frozen=True)
class CaseLine:
    id: str
    day: str  # the day of the run that opened the case, or of its detection by a stream
    where: str  # its pipeline and target, and in a database its table
    key: str
    type: str
    cause: str
    state: str
    note: str  # the note of its resolution
    late: bool
    deadline: str
    values: list[tuple[str, str, str]]  # a column, the source's value and the target's
    column_count: int
    money: str

    @property
    def values_in_words(self) -> str:
        shown = [f"{column}: {source} → {target}" for column, source, target in self.values]
        more = self.column_count - len(shown)
        return "; ".join([*shown, f"and {more:,} more"] if more else shown)


def cases_of(name: str, days: Sequence[Day]) -> Condition:
    """Select the cases that these days' runs found, or that a stream found during them."""
    table, found = schema.cases.c, schema.cases.alias()
    streamed = sa.and_(
        found.c.run_id.is_(None),
        found.c.detected_at >= days[0].start,
        found.c.detected_at < days[-1].end,
    )
    own = sa.select(found.c.identity, found.c.detected_at).where(
        found.c.pipeline_name == name,
        cases.found_by([run.row.run_id for day in days for run in day.runs], found) | streamed,
    )
    return sa.tuple_(table.identity, table.detected_at).in_(own) & ~_was_reopened()


def _was_reopened() -> Condition:
    """Select the cases resolved as fixed and then found unchanged.

    Each has a later row with the same `detected_at`, which the report shows in its place.
    """
    case, later = schema.cases.c, schema.cases.alias().c
    follows = later.identity == case.identity, later.detected_at == case.detected_at
    fixed = sa.func.coalesce(case.resolution_type, "") == Resolution.FIXED
    return fixed & sa.exists().where(*follows, later.break_id > case.break_id)


def _is_reopening() -> Condition:
    """Select the later rows of the cases that `_was_reopened` selects."""
    case, before = schema.cases.c, schema.cases.alias().c
    precedes = before.identity == case.identity, before.detected_at == case.detected_at
    fixed = before.resolution_type == Resolution.FIXED
    return sa.exists().where(*precedes, fixed, before.break_id < case.break_id)


def tables_with_cases(ledger: Ledger, run_id: str) -> TablesByTarget:
    """Return the tables in which a run opened a case, or found one again."""
    found = defaultdict(list)
    for target, table in cases_by_table(ledger, cases.found_by([run_id])):
        found[target].append(table)
    return found


def cases_by_table(ledger: Ledger, *which: Condition) -> dict[tuple[str, str | None], int]:
    """Count the matching cases of each target and table."""
    place = schema.cases.c.target, schema.cases.c.table_name
    rows = ledger.rows(sa.select(*place, sa.func.count()).where(*which).group_by(*place))
    return {(target, table): count for target, table, count in rows}


def cause_in_words(classification: str | None) -> str:
    plain = {None: "not yet classified", "OPEN_BREAK": "unexplained"}
    return plain.get(classification) or str(classification).replace("_", " ").lower()


def case_lines(ledger: Ledger, which: Condition, now: datetime) -> Iterator[CaseLine]:
    """Yield the first of the matching cases: the unresolved ones first, and then by deadline."""
    table = schema.cases
    event, run = schema.events.c, schema.runs.c
    resolution = sa.select(event.note).where(
        event.break_id == table.c.break_id, event.event.startswith("resolved")
    )
    rows = sa.select(
        table,
        _is_reopening().label("came_back"),
        resolution.limit(1).scalar_subquery().label("resolution_note"),
        sa.select(run.period).where(run.run_id == table.c.run_id).scalar_subquery().label("period"),
    ).where(which)
    first = rows.order_by(~UNRESOLVED, table.c.sla_deadline, table.c.break_id)
    for case in ledger.rows(first.limit(_MOST_CASES)):
        late = case.sla_deadline <= (case.resolved_at or now)
        by = f" by {case.resolved_by}" if case.resolved_by != cases.AUTOMATIC else ""
        state = f"{case.resolution_type}{by}".replace("_", " ") if case.resolved_at else "open"
        state += ", back after it was resolved as fixed" if case.came_back else ""
        differing, money = differing_columns(case), case_money.of_case(case.detail)
        table_name = [] if case.table_name is None else [visible(case.table_name)]
        yield CaseLine(
            id=str(case.break_id),
            day=(case.period or f"{case.detected_at:%Y-%m-%d}")[:10],
            where=" / ".join([case.pipeline_name, case.target, *table_name]),
            key=visible(case.entity_id),
            type=case.break_type.replace("_", " "),
            cause=cause_in_words(case.classification),
            state=f"{state}, past SLA" if late else state,
            note=printable(case.resolution_note or ""),
            late=late,
            deadline=f"{case.sla_deadline:%Y-%m-%d %H:%M}",
            values=[
                (visible(name), visible(source, target), visible(target, source))
                for name, (source, target) in islice(differing.items(), _MOST_COLUMNS)
            ],
            column_count=len(differing),
            money=in_words(money) if money else "",
        )
