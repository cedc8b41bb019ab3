"""Gathers one pipeline's part of a period's report: its runs, limits, cases and tables."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from recon_assets.ledger import cases, schema
from recon_assets.ledger.cases import UNRESOLVED, Condition
from recon_assets.ledger.database import Ledger
from recon_assets.pipeline.statement import Limit
from recon_assets.report.period.cases import (
    cases_by_table,
)
from recon_assets.report.period.days import Day, DayState
from recon_assets.report.period.run_lines import RunLine, run_lines
from recon_assets.report.period.tables import TableReport, table_report
from recon_assets.spec.history import SpecHistory
from recon_assets.support.diagnostics import counted

OF_ONE_RUN = "window", "late"  # the limits that a run's own line shows
_SHOWN_ELSEWHERE = *OF_ONE_RUN, "unpaired_table"  # the list of tables has the last


@dataclass(frozen=True)
class LimitLine:
    """One limit of a pipeline's verdicts, with the runs that have it."""

    limit: Limit
    lines: Sequence[RunLine]

    @property
    def runs(self) -> str:
        periods = dict.fromkeys(line.period[:10] for line in (self.lines[0], self.lines[-1]))
        count = sum(line.stands_for for line in self.lines)
        return f"{counted(count, 'run')}, {' to '.join(periods)}"


@dataclass(frozen=True)
class PipelineReport:
    """One pipeline's part of a report."""

    name: str
    description: str
    timezone: str
    removed_at: datetime | None  # when its spec was found to be gone
    days: Sequence[Day]
    runs: list[RunLine]
    limits: list[LimitLine]
    open: int
    resolved: int
    past_sla: int
    head: str  # the hash of its newest manifest
    open_before: int  # cases that earlier days left open
    open_since: int  # open cases of later days
    open_by_table: Mapping[tuple[str, str | None], int]  # of the period and of earlier days
    tables: TableReport

    @property
    def has_run(self) -> bool:
        return any(day.runs for day in self.days)

    @property
    def day_counts(self) -> str:
        """Every day of the period, counted by its state."""
        states = Counter(day.state for day in self.days)
        each = ", ".join(f"{states[state]:,} {state}" for state in DayState if states[state])
        return f"{counted(len(self.days), 'day')}: {each}"

    @property
    def removal(self) -> str:
        at = self.removed_at
        return f"Its spec was found removed on {at:%Y-%m-%d %H:%M} UTC." if at else ""


def pipeline_report(
    ledger: Ledger,
    history: SpecHistory,
    days: Sequence[Day],
    which: Condition,
    now: datetime,
    *,
    until_now: bool,
) -> PipelineReport:
    """Return one pipeline's part of a report. `which` selects the cases of its days."""
    latest, spec, case, run = history.latest, history.latest.spec, schema.cases.c, schema.runs.c
    newest = sa.select(schema.bundles.c.manifest_hash).filter_by(pipeline_name=spec.name)
    head = ledger.rows(newest.order_by(schema.bundles.c.sequence.desc()).limit(1))
    others = sa.and_(case.pipeline_name == spec.name, UNRESOLVED, ~which)
    its_day_ended = sa.select(run.window_end).where(run.run_id == case.run_id).scalar_subquery()
    is_earlier = sa.func.coalesce(its_day_ended, case.detected_at) <= sa.literal(
        days[0].start, schema.UtcDateTime
    )
    lines = run_lines(days)
    if until_now:  # such a period omits the runs that are still to come
        lines = [line for line in lines if line.state != DayState.NOT_DUE]
    holders = defaultdict(list)
    for line in lines:
        for limit in (one for one in line.limits if one.kind not in _SHOWN_ELSEWHERE):
            holders[limit].append(line)
    open_by_table = cases_by_table(ledger, UNRESOLVED, which | (others & is_earlier))
    return PipelineReport(
        name=spec.name,
        description=spec.description or "",
        timezone=spec.timezone,
        removed_at=latest.since if latest.removed else None,
        days=days,
        runs=lines,
        limits=[LimitLine(limit, some) for limit, some in holders.items()],
        open=cases.count(ledger, which, UNRESOLVED),
        resolved=cases.count(ledger, which, ~UNRESOLVED),
        past_sla=cases.count(ledger, which, cases.past_sla(now)),
        head=head[0][0] if head else "",
        open_before=cases.count(ledger, others, is_earlier),
        open_since=cases.count(ledger, others, ~is_earlier),
        open_by_table=open_by_table,
        tables=table_report(ledger, days, open_by_table),
    )
