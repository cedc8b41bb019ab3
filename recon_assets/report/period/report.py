"""Gathers a period's report from the ledger, as plain values that every format renders."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from itertools import dropwhile, islice
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from recon_assets.ledger import case_money, cases, runs, schema
from recon_assets.ledger.cases import UNRESOLVED, Condition, Resolution
from recon_assets.ledger.database import Ledger
from recon_assets.pipeline.statement import VERDICTS, Limit
from recon_assets.report.money import in_words
from recon_assets.report.period.breaks import (
    MoneyLine,
    TargetResult,
    count_breaks,
    differing_columns,
    money_lines,
)
from recon_assets.report.period.days import Day, DayState, TablesByTarget, days_of
from recon_assets.report.period.run_lines import RunLine, run_lines
from recon_assets.report.period.tables import UNDECIDED, TableOutcome, TableReport, table_report
from recon_assets.spec import names
from recon_assets.spec.history import SpecHistory
from recon_assets.support.diagnostics import counted
from recon_assets.support.visible import printable, visible

MOST_CASES = 1000
_TREND_DAYS = 30
_MOST_COLUMNS = 3  # shown for each case
_MOST_LIMITS, _LONGEST_LIMIT = 3, 120  # in the verdict
_DAY = timedelta(days=1)
_OF_ONE_RUN = "window", "late"  # the limits that a run's own line shows
_SHOWN_ELSEWHERE = *_OF_ONE_RUN, "unpaired_table"  # the list of tables has the last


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
        lines = [line for pipeline in self.pipelines for line in pipeline.runs]
        kinds = [limit.kind for limit in _standing_limits(lines)]
        kinds += ("late" for line in lines if line.late and not line.superseded)
        limits = ", ".join(dict.fromkeys(kind.replace("_", " ") for kind in kinds))
        return (
            self.verdict
            if not self.clean
            else f"clean, with limits: {limits}"
            if limits
            else "clean"
        )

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
    pipelines, concerned, trend = list[PipelineReport](), [], list[Day]()
    for history in histories:
        days, before = days_in(ledger, history, period)
        concerned.append(_cases_of(history.latest.spec.name, days) & ~_was_reopened())
        pipelines.append(_pipeline(ledger, history, days, concerned[-1], period))
        trend += [*dropwhile(lambda day: not day.runs, before), *days]
    which, now = sa.or_(*concerned), period.now
    span = sorted({str(day) for history in histories for day in period.bounds(history)})
    shown = [day for pipeline in pipelines for day in pipeline.days]
    standing, superseded = _findings(shown), _findings(shown, superseded=True)
    breaks = count_breaks(ledger, standing)
    replaced = count_breaks(ledger, standing + superseded).total - breaks.total if superseded else 0
    problems = _problems(pipelines, standing, breaks.total)
    return Report(
        span=" to ".join(dict.fromkeys(span[:1] + span[-1:])),
        made_at=f"{now:%Y-%m-%d %H:%M} UTC",
        clean=not problems and all(pipeline.has_run for pipeline in pipelines),
        verdict=" ".join(
            [*_verdict(problems, pipelines, replaced), *_caveats(pipelines, standing)]
        ),
        pipelines=pipelines,
        by_type=breaks.by_type.most_common(),
        by_column=[(visible(name), rows) for name, rows in breaks.by_column.most_common()],
        by_cause=[
            (cause_in_words(name), n)
            for name, n in cases.tally(ledger, schema.cases.c.classification, which).items()
        ],
        trend=_trend(ledger, trend),
        cases=list(_case_lines(ledger, which, now)),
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
        row.run_id: _tables_with_cases(ledger, row.run_id)
        for row in rows
        if row.status == runs.Status.FAILED and not row.targets
    }
    between = partial(days_of, history, rows, with_cases, now=period.now)
    return between(first, last), between(earliest, first - _DAY)


def _runs_between(ledger: Ledger, name: str, start: datetime, end: datetime) -> list[runs.RunRow]:
    """Return the runs whose windows end in (start, end], earliest first.

    Each run of a database lists its tables, mostly as the one before did. To hold each list only
    once, the runs are read a week at a time, and equal lists are shared.
    """
    found, lists, ends = [], dict[tuple[str, ...], tuple[str, ...]](), schema.runs.c.window_end
    while start < end:
        until = min(start + 7 * _DAY, end)
        found += (week := runs.find(ledger, name, ends > start, ends <= until))
        start = until
        results = (one for row in week for one in (row.targets or {}).values())
        for result in (one for one in results if "table_states" in one):
            for parts, key in (
                (result["table_states"], "tables"),
                (result["statement"]["limits"], "of"),
            ):
                for part in parts:
                    part[key] = lists.setdefault(tuple(part[key]), tuple(part[key]))
    return sorted(found, key=lambda row: row.started_at)


def _tables_with_cases(ledger: Ledger, run_id: str) -> TablesByTarget:
    found = defaultdict(list)
    for target, table in _cases_by_table(ledger, cases.found_by([run_id])):
        found[target].append(table)
    return found


def _cases_by_table(ledger: Ledger, *which: Condition) -> dict[tuple[str, str | None], int]:
    place = schema.cases.c.target, schema.cases.c.table_name
    rows = ledger.rows(sa.select(*place, sa.func.count()).where(*which).group_by(*place))
    return {(target, table): count for target, table, count in rows}


def _findings(days: Iterable[Day], *, superseded: bool = False) -> list[TargetResult]:
    """Return the results of the days' standing runs, or of their superseded runs."""
    return [
        TargetResult(
            row.pipeline_name, target, row.run_id, f"{row.kind} {row.period}", result, table
        )
        for day in days
        for run, row, table in ((run, run.row, run.version.spec.source.table) for run in day.runs)
        for target, result in run.results.items()
        if (target in run.superseded) == superseded
    ]


def _cases_of(name: str, days: Sequence[Day]) -> Condition:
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
    return sa.tuple_(table.identity, table.detected_at).in_(own)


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


def _pipeline(
    ledger: Ledger,
    history: SpecHistory,
    days: Sequence[Day],
    which: Condition,
    period: ReportPeriod,
) -> PipelineReport:
    latest, spec, case, run = history.latest, history.latest.spec, schema.cases.c, schema.runs.c
    newest = sa.select(schema.bundles.c.manifest_hash).filter_by(pipeline_name=spec.name)
    head = ledger.rows(newest.order_by(schema.bundles.c.sequence.desc()).limit(1))
    others = sa.and_(case.pipeline_name == spec.name, UNRESOLVED, ~which)
    its_day_ended = sa.select(run.window_end).where(run.run_id == case.run_id).scalar_subquery()
    is_earlier = sa.func.coalesce(its_day_ended, case.detected_at) <= sa.literal(
        days[0].start, schema.UtcDateTime
    )
    lines = run_lines(days)
    if period.is_open:  # an open period omits the runs that are still to come
        lines = [line for line in lines if line.state != DayState.NOT_DUE]
    holders = defaultdict(list)
    for line in lines:
        for limit in (one for one in line.limits if one.kind not in _SHOWN_ELSEWHERE):
            holders[limit].append(line)
    open_by_table = _cases_by_table(ledger, UNRESOLVED, which | (others & is_earlier))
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
        past_sla=cases.count(ledger, which, cases.past_sla(period.now)),
        head=head[0][0] if head else "",
        open_before=cases.count(ledger, others, is_earlier),
        open_since=cases.count(ledger, others, ~is_earlier),
        open_by_table=open_by_table,
        tables=table_report(days, open_by_table),
    )


def _problems(
    pipelines: Sequence[PipelineReport], standing: Sequence[TargetResult], breaks: int
) -> list[str]:
    lines = [line for pipeline in pipelines for line in pipeline.runs if not line.superseded]
    states = Counter[str]()
    for line in lines:
        states[line.state] += line.stands_for
    lost = {
        (x.pipeline, x.target, str(fault))
        for x in standing
        for fault in x.result.get("structure", ())
    }
    days = [day for pipeline in pipelines for day in pipeline.days]
    uncontrolled = {day.day for day in days if DayState.NO_CONTROL in day.states.values()}
    tables = [pipeline.tables for pipeline in pipelines]
    counts = (
        (breaks, "break", "found"),
        (len(lost), "fault", "of structure found"),
        (sum(len(one.with_outcome(TableOutcome.FAILED)) for one in tables), "table", "failed"),
        (sum(len(one.with_outcome(*UNDECIDED)) for one in tables), "table", "without a verdict"),
        (sum(p.open for p in pipelines), "case", "open"),
        (sum(p.past_sla for p in pipelines), "case", "past the SLA"),
        (sum(p.open_before for p in pipelines), "case", "still open from earlier days"),
        (len(uncontrolled), "day", "with no control"),
        (states[DayState.MISSED], "run", "missed"),
        (states[DayState.SKIPPED], "run", "skipped"),
        (states[DayState.NO_VERDICT], "run", "without a verdict"),
        (states[DayState.RUNNING], "run", "still to finish"),
        (states[DayState.NOT_DUE], "day", "not yet due"),
    )
    problems = [f"{counted(number, noun)} {state}" for number, noun, state in counts if number]
    return problems if states else [*problems, "no run was due"]


def _verdict(
    problems: Sequence[str], pipelines: Sequence[PipelineReport], replaced: int
) -> Iterator[str]:
    """Yield the verdict's sentences. `replaced` counts breaks that only superseded runs found."""
    without_a_run = [pipeline.name for pipeline in pipelines if not pipeline.has_run]
    if problems:
        sentence = "; ".join(problems)
        yield f"{sentence[0].upper()}{sentence[1:]}."
    if without_a_run:
        yield f"No run in this period: {names.listed(without_a_run)}."
    made = (run for pipeline in pipelines for day in pipeline.days for run in day.runs)
    had_faults = any(run.found_faults(target) for run in made for target in run.targets)
    if not problems and not without_a_run and had_faults:
        yield "The latest runs passed, and none of the period's cases is open."
    elif not problems and not without_a_run:
        yield "Every run that was due found no break, and none of the period's cases is open."
    if replaced:
        yield f"Superseded runs found {counted(replaced, 'break')} that later ones did not."
    if since := sum(pipeline.open_since for pipeline in pipelines):
        yield f"Later days have {counted(since, 'open case')}."


def _caveats(
    pipelines: Sequence[PipelineReport], standing: Sequence[TargetResult]
) -> Iterator[str]:
    """Yield the sentences that narrow the verdict, whether it is clean or not."""
    lines = [line for pipeline in pipelines for line in pipeline.runs if not line.superseded]
    if removed := [pipeline.name for pipeline in pipelines if pipeline.removed_at]:
        yield f"Removed from the project: {names.listed(removed)}."
    for counts, words in ((True, "late"), (False, "too late to count")):
        if late := sum(x.stands_for for x in lines if x.late and x.late.counts == counts):
            yield f"{counted(late, 'run')} read the data {words}."
    weaker = {finding.result["assurance"] for finding in standing} - {"verified", "unknown"}
    if weaker:
        yield f"Some results are {' or '.join(sorted(weaker))}, and not exact."
    if limits := list(dict.fromkeys(limit.text for limit in _standing_limits(lines))):
        texts = (printable(text).replace("\n", " ").rstrip(".") for text in limits[:_MOST_LIMITS])
        shown = [t if len(t) <= _LONGEST_LIMIT else f"{t[:_LONGEST_LIMIT]}…" for t in texts]
        more = [f"And {len(limits) - len(shown):,} more"] * (len(limits) > len(shown))
        yield f"The runs had {counted(len(limits), 'limit')}: {'. '.join([*shown, *more])}."


def _standing_limits(lines: Iterable[RunLine]) -> list[Limit]:
    """Return the limits of the standing verdicts, except each run's window and lateness."""
    decided = (line for line in lines if set(line.outcomes.values()) & set(VERDICTS))
    return [limit for line in decided for limit in line.limits if limit.kind not in _OF_ONE_RUN]


def cause_in_words(classification: str | None) -> str:
    plain = {None: "not yet classified", "OPEN_BREAK": "unexplained"}
    return plain.get(classification) or str(classification).replace("_", " ").lower()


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


def _case_lines(ledger: Ledger, which: Condition, now: datetime) -> Iterator[CaseLine]:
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
    for case in ledger.rows(first.limit(MOST_CASES)):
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
