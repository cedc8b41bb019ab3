"""Gathers a period's report from the ledger, as plain values that every format renders."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from itertools import dropwhile
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from recon_assets.ledger import cases, runs, schema
from recon_assets.ledger.database import Ledger
from recon_assets.pipeline.statement import VERDICTS
from recon_assets.report.period.breaks import (
    MoneyLine,
    RunSummary,
    count_breaks,
    money_lines,
)
from recon_assets.report.period.cases import (
    CaseLine,
    case_lines,
    cases_of,
    cause_in_words,
    tables_with_cases,
)
from recon_assets.report.period.days import Day, DayState, days_of
from recon_assets.report.period.pipelines import PipelineReport, pipeline_report
from recon_assets.report.period.tables import TableShrinker
from recon_assets.report.period.verdict import clean_in_brief, verdict_of
from recon_assets.spec.history import SpecHistory
from recon_assets.support.visible import visible

_TREND_DAYS = 30
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Report:
    """Everything that a report says."""

    span: str
    made_at: str
    clean: bool
    verdict: str
    pipelines: list[PipelineReport]
    by_type: list[tuple[str, int]]
    by_column: list[tuple[str, int]]
    by_cause: list[tuple[str, int]]
    trend: list[tuple[str, int, bool]]  # a day, its breaks, and whether every run gave a verdict
    cases: list[CaseLine]
    case_count: int
    money: list[MoneyLine]
    left_out: Mapping[str, str] = field(default_factory=dict)  # other specs of the ledger, and why

    @property
    def summary(self) -> str:
        """The verdict, or for a clean period one word and the kinds of its limits."""
        return clean_in_brief(self.pipelines) if self.clean else self.verdict

    @property
    def omission(self) -> str:
        listed = ", ".join(f"{name} ({why})" for name, why in self.left_out.items())
        return f"Not in this report: {listed}." if listed else ""


@dataclass(frozen=True)
class ReportPeriod:
    """The days that a report is asked for.

    With neither day, it is each pipeline's last closed day. With `first` alone it runs until now.
    """

    first: date | None
    last: date | None
    now: datetime

    @property
    def is_open(self) -> bool:
        return bool(self.first and not self.last)

    def bounds(self, history: SpecHistory) -> tuple[date, date]:
        """Return the first and the last day, in a spec's own zone and calendar."""
        if self.first and self.is_open:
            today = self.now.astimezone(ZoneInfo(history.latest.spec.timezone)).date()
            return self.first, max(self.first, today)
        last = self.last or history.last_day(self.now)
        return self.first or last, last


def gather(ledger: Ledger, histories: Sequence[SpecHistory], period: ReportPeriod) -> Report:
    """Gather the report of a period, for the specs that have these histories."""
    pipelines, concerned, trend, now = list[PipelineReport](), [], list[Day](), period.now
    for history in histories:
        days, before = days_in(ledger, history, period)
        concerned.append(cases_of(history.latest.spec.name, days))
        pipelines.append(
            pipeline_report(ledger, history, days, concerned[-1], now, until_now=period.is_open)
        )
        trend += [*dropwhile(lambda day: not day.runs, before), *days]
    which = sa.or_(*concerned)
    span = sorted({str(day) for history in histories for day in period.bounds(history)})
    shown = [day for pipeline in pipelines for day in pipeline.days]
    standing, superseded = _findings(shown), _findings(shown, superseded=True)
    breaks = count_breaks(ledger, standing)
    replaced = count_breaks(ledger, standing + superseded).total - breaks.total if superseded else 0
    verdict = verdict_of(pipelines, standing, breaks.total, replaced)
    return Report(
        span=" to ".join(dict.fromkeys(span[:1] + span[-1:])),
        made_at=f"{now:%Y-%m-%d %H:%M} UTC",
        clean=verdict.is_clean,
        verdict=verdict.text,
        pipelines=pipelines,
        by_type=breaks.by_type.most_common(),
        by_column=[(visible(name), rows) for name, rows in breaks.by_column.most_common()],
        by_cause=[
            (cause_in_words(name), n)
            for name, n in cases.tally(ledger, schema.cases.c.classification, which).items()
        ],
        trend=_trend(ledger, trend),
        cases=list(case_lines(ledger, which, now)),
        case_count=cases.count(ledger, which),
        money=list(money_lines(ledger, standing, which)),
    )


def days_in(
    ledger: Ledger, history: SpecHistory, period: ReportPeriod
) -> tuple[list[Day], list[Day]]:
    """Return the period's days, and the days before them that the trend shows.

    Days off go with the business day that covers them, so the period grows to hold both.
    """

    def is_off(day: date) -> bool:
        return history.governing(day).spec.calendar.is_off(day) and history.controls(day)

    first, last = period.bounds(history)
    while is_off(first - _DAY):
        first -= _DAY
    while is_off(last) and not period.is_open:
        last += _DAY
    earliest = min(first, last - (_TREND_DAYS - 1) * _DAY)
    # Two days on each side allow for any change of the spec's zone.
    start = datetime.combine(earliest - 2 * _DAY, time(), UTC)
    end = history.governing(last).timetable.period_of(last).end + 2 * _DAY
    rows = _runs_between(ledger, history.latest.spec.name, start, end)
    with_cases = {
        row.run_id: tables_with_cases(ledger, row.run_id)
        for row in rows
        if row.status == runs.Status.FAILED and not row.targets
    }
    between = partial(days_of, history, rows, with_cases, now=period.now)
    return between(first, last), between(earliest, first - _DAY)


def _runs_between(ledger: Ledger, name: str, start: datetime, end: datetime) -> list[runs.RunRow]:
    """Return the runs whose windows end in (start, end], earliest first.

    A database's runs can hold a megabyte each, so they are read a week at a time and made smaller.
    """
    found, shrink, ends = [], TableShrinker(), schema.runs.c.window_end
    while start < end:
        until = min(start + 7 * _DAY, end)
        found += (week := runs.find(ledger, name, ends > start, ends <= until))
        start = until
        for result in (one for row in week for one in (row.targets or {}).values()):
            shrink(result)
    return sorted(found, key=lambda row: row.started_at)


def _findings(days: Iterable[Day], *, superseded: bool = False) -> list[RunSummary]:
    """Return the results of the days' standing runs, or of their superseded runs."""
    return [
        RunSummary(row.pipeline_name, target, row.run_id, f"{row.kind} {row.period}", result, table)
        for day in days
        for run, row, table in ((run, run.row, run.version.spec.source.table) for run in day.runs)
        for target, result in run.results.items()
        if (target in run.superseded) == superseded
    ]


def _trend(ledger: Ledger, days: Sequence[Day]) -> list[tuple[str, int, bool]]:
    by_day = defaultdict(list)
    for day in days:
        if day.runs or day.state != DayState.DAY_OFF:
            by_day[day.day].append(day)
    concluded = {*VERDICTS, DayState.DAY_OFF}
    return [
        (
            str(day),
            count_breaks(ledger, _findings(all_)).total,
            all(state in concluded for one in all_ for state in one.states.values()),
        )
        for day, all_ in sorted(by_day.items())
    ]
