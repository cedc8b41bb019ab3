"""Gives every day of a period a state, from a spec's history, its runs and the time.

Nothing here reads the ledger or the clock.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from enum import StrEnum
from typing import Any
from zoneinfo import ZoneInfo

from recon_assets.compare.verdict import Assurance
from recon_assets.ledger.roster import lateness_of
from recon_assets.ledger.runs import RunRow, Status, count_lost
from recon_assets.pipeline.statement import VERDICTS
from recon_assets.report.period.readings import Reading
from recon_assets.spec.history import SpecHistory, SpecVersion
from recon_assets.spec.models import Spec
from recon_assets.spec.tables import NO_TABLE
from recon_assets.spec.timetable import Lateness, Period, RunKind

_DAY = timedelta(days=1)
TablesByTarget = Mapping[str, Collection[str | None]]  # None is the table of a one-table spec


class DayState(StrEnum):
    """The state of a day. The members go from the worst to the best."""

    FAILED = "failed"
    MISSED = "missed"
    NO_CONTROL = "no control"
    NO_VERDICT = "no verdict"
    SKIPPED = "skipped"
    RUNNING = "running"
    NOT_DUE = "not due"
    DAY_OFF = "day off"  # its rows are left to the run of the next business day
    PASSED = "passed"


@dataclass(frozen=True)
class JudgedRun:
    """A run, with the version of the spec that it was made under."""

    row: RunRow
    version: SpecVersion
    late: Lateness | None
    unread: tuple[datetime, datetime] | None  # hours missed through a change of time zone
    with_cases: TablesByTarget  # the tables with cases, if the run's result was lost
    superseded: frozenset[str] = frozenset()  # the targets for which a later run replaces it

    @property
    def counts(self) -> bool:
        """True if the run was early enough to count for its period."""
        return not self.late or self.late.counts

    @property
    def results(self) -> Mapping[str, Any]:
        """The ledger's summary of each target's result. A run that did not finish has none."""
        return self.row.targets or {}

    @property
    def targets(self) -> list[str]:
        return list(self.results or self.version.spec.targets)

    @property
    def standing(self) -> list[str]:
        """The targets for which no later run replaces this one."""
        return [target for target in self.targets if target not in self.superseded]

    @property
    def state(self) -> DayState:
        if self.row.status == Status.COMPLETED and self.results:
            return min(map(self.state_of, self.results), key=list(DayState).index)
        unread = {Status.RUNNING: DayState.RUNNING, Status.SKIPPED: DayState.SKIPPED}
        return unread.get(self.row.status, DayState.NO_VERDICT)

    def state_of(self, target: str) -> DayState:
        """Return the state of one target. A table compared with itself has no verdict."""
        if not (result := self.results.get(target)):
            return self.state
        is_decided = result["outcome"] in VERDICTS and result["assurance"] != Assurance.TRIVIAL
        return DayState(result["outcome"]) if is_decided else DayState.NO_VERDICT

    def sides(self, target: str) -> Sequence[Mapping[str, Any]]:
        """Return where the source and the target were. Older runs did not record that."""
        return list(self.results.get(target, {}).get("sides", ()))

    def found_faults(self, target: str) -> bool:
        """Return True if the target failed, or had breaks when the run ended with no verdict."""
        if result := self.results.get(target):
            return any(map(_has_faults, [result, *result.get("tables", {}).values()]))
        return bool(self.row.break_count) or target in self.with_cases

    def faulty_tables(self, target: str) -> set[str]:
        """Return the tables in which a run that found faults found them."""
        if not self.version.spec.is_database:
            return self._its_one_table
        if result := self.results.get(target):
            return {table for table, own in result["tables"].items() if _has_faults(own)}
        return set(filter(None, self.with_cases.get(target, ())))

    def lost_objects(self, target: str) -> bool:
        """Return True if a database lost structure that belongs to none of its tables."""
        result = self.results.get(target, {})
        in_tables = sum(map(count_lost, result.get("tables", {}).values()))
        return "tables" in result and count_lost(result) > in_tables

    def decided_tables(self, target: str) -> set[str]:
        """Return the tables that a run with a result gave a verdict on."""
        if not self.version.spec.is_database:
            return self._its_one_table
        return {
            table
            for group in self.results[target]["table_states"]
            if group["outcome"] in VERDICTS and group["assurance"] != Assurance.TRIVIAL
            for table in group["tables"]
        }

    def windowed_tables(self, target: str) -> set[str]:
        """Return the tables of which only a window was read. The others lack its column."""
        spec = self.version.spec
        if not spec.has_window_for(self.row.kind):
            return set()
        if not spec.is_database:
            return self._its_one_table
        if not (result := self.results.get(target)):
            return self.faulty_tables(target)
        windows = (one for one in result["statement"]["limits"] if one["kind"] == "window")
        of_all = self.decided_tables(target) | result["tables"].keys()
        return {table for limit in windows for table in limit["of"] or of_all}

    def too_late_tables(self, target: str) -> set[str]:
        """Return the tables that a late run read whole. They showed the rows of a later day."""
        if not self.late or target not in self.results:
            return set()
        return self.decided_tables(target) - self.windowed_tables(target)

    def readings(self, target: str, tables: Iterable[str]) -> Iterator[Reading]:
        windowed = self.windowed_tables(target)
        return (Reading(self.row, self.version, target, one, one in windowed) for one in tables)

    @property
    def _its_one_table(self) -> set[str]:
        return {self.version.spec.source.table or ""}


def _has_faults(summary: Mapping[str, Any]) -> bool:
    has_differences = any(summary["breaks"].values()) or count_lost(summary) > 0
    return summary["outcome"] == DayState.FAILED or has_differences


@dataclass(frozen=True)
class Day:
    """One day of the calendar, in the spec's time zone."""

    day: date
    start: datetime
    end: datetime
    spec: Spec  # the version that asked for its run
    period: Period  # for a day off, the next business day's period
    states: Mapping[str, DayState]  # by target, from the daily runs alone
    runs: Sequence[JudgedRun]  # its daily runs, and the sweeps and intraday runs within it
    missed_sweeps: Sequence[Period]
    missed_intraday: int

    @property
    def state(self) -> DayState:
        """The state of its worst target."""
        return min(self.states.values(), key=list(DayState).index)

    def of_kind(self, kind: RunKind) -> list[JudgedRun]:
        return [run for run in self.runs if run.row.kind == kind]


def days_of(
    history: SpecHistory,
    rows: Sequence[RunRow],
    with_cases: Mapping[str, TablesByTarget],
    first: date,
    last: date,
    now: datetime,
) -> list[Day]:
    """Return each day from `first` to `last`, with a state for each target that any of them has.

    `rows` are the spec's runs, earliest first. They must reach to the business day after `last`.
    `with_cases` has, for each run with no result, the tables in which it found cases.
    """
    runs = _by_day(history, rows, with_cases)
    sweeps = [row for row in rows if row.kind == RunKind.SWEEP]
    dates = [first + n * _DAY for n in range((last - first).days + 1)]
    specs = {day: history.governing(day).spec for day in dates}
    controlled = (specs[day] for day in dates if history.controls(day))
    targets = [
        *(target for spec in controlled for target in spec.targets),
        *(target for day in dates for run in runs[day] for target in run.targets),
    ]
    every_target, days = list(dict.fromkeys(targets or history.latest.spec.targets)), []
    for day, spec in specs.items():
        period = history.governing(day).timetable.period_of(day)
        start, end = _midnight(day, spec), _midnight(day + _DAY, spec)
        blank = Day(day, start, end, spec, period, {}, runs[day], [], 0)
        of_period = runs[date.fromisoformat(period.label)]
        days.append(
            replace(
                blank,
                states={t: _state(history, blank, of_period, t, now) for t in every_target},
                missed_sweeps=list(_missed_sweeps(history, blank, sweeps, now)),
                missed_intraday=sum(_missed_intraday(history, blank, now)),
            )
        )
    return days


def _midnight(day: date, spec: Spec) -> datetime:
    return datetime.combine(day, time(), ZoneInfo(spec.timezone)).astimezone(UTC)


def _unread(history: SpecHistory, row: RunRow, spec: Spec) -> tuple[datetime, datetime] | None:
    """Return the hours between a daily run's window and the day before or after it.

    Such a gap exists only if the neighbouring day was scheduled in another time zone.
    """
    if row.kind != RunKind.DAILY or not spec.window:
        return None
    first = row.window_start.astimezone(ZoneInfo(spec.timezone)).date()
    after = date.fromisoformat(row.period) + _DAY
    before, own = (history.governing(day - _DAY).spec for day in (first, after))
    gaps = [(_midnight(first, before), row.window_start)] if before.window else []
    gaps += [(row.window_end, _midnight(after, own))] if own.window else []
    return next(((start, end) for start, end in gaps if start < end), None)


def _by_day(
    history: SpecHistory, rows: Sequence[RunRow], with_cases: Mapping[str, TablesByTarget]
) -> defaultdict[date, list[JudgedRun]]:
    found = defaultdict[date, list[JudgedRun]](list)
    for row in rows:
        version = history.until(row.started_at).latest
        unread = _unread(history, row, version.spec)
        run = JudgedRun(
            row, version, lateness_of(history, row), unread, with_cases.get(row.run_id, {})
        )
        if row.kind == RunKind.INTRADAY:
            day = row.window_start.astimezone(ZoneInfo(run.version.spec.timezone)).date()
        else:
            day = date.fromisoformat(row.period)
        found[day].append(run)
    for day, runs in list(found.items()):
        later = defaultdict[str, list[JudgedRun]](list)  # by kind and period
        for place, run in reversed(list(enumerate(runs))):
            reruns = later[f"{run.row.kind} {run.row.period}"]
            rivals = [*reruns, *_daily_runs_after(run, day, found)]
            replaced = {t for t in run.targets if any(_supersedes(r, run, t) for r in rivals)}
            runs[place] = replace(run, superseded=frozenset(replaced))
            reruns.append(run)
    return found


def _daily_runs_after(
    run: JudgedRun, day: date, found: Mapping[date, Sequence[JudgedRun]]
) -> Iterator[JudgedRun]:
    """Yield the daily runs that read an intraday run's rows again."""
    if run.row.kind == RunKind.INTRADAY:
        business_day = date.fromisoformat(run.version.timetable.period_of(day).label)
        for other in found.get(business_day, ()):
            if other.row.kind == RunKind.DAILY and other.row.started_at >= run.row.started_at:
                yield other


def _supersedes(later: JudgedRun, run: JudgedRun, target: str) -> bool:
    """Return True if a later run replaces a run's result for one target.

    A sweep is never replaced. A verdict is replaced only by a later verdict, and a fault only by a
    run that could have found the fault again.
    """
    if run.row.kind == RunKind.SWEEP or target not in later.targets:
        return False
    if run.counts and not later.counts:
        return False
    has_a_verdict = later.state_of(target) in VERDICTS
    if run.found_faults(target):
        return has_a_verdict and _finds_it_again(later, run, target)
    return has_a_verdict or run.state_of(target) not in VERDICTS


def _finds_it_again(later: JudgedRun, run: JudgedRun, target: str) -> bool:
    """Return True if the later run would have found the earlier run's faults, in every table."""
    if target not in later.version.spec.targets or target not in run.version.spec.targets:
        return False
    if not _has_the_sides(later, run, target):
        return False
    if (lost_objects := run.lost_objects(target)) and not _has_the_objects(later, run, target):
        return False
    if not (tables := run.faulty_tables(target)):  # the result that named them may be lost
        return lost_objects or later.version is run.version
    too_late = later.too_late_tables(target) - run.too_late_tables(target) if run.counts else set()
    return tables <= later.decided_tables(target) - too_late and all(
        map(Reading.repeats, later.readings(target, tables), run.readings(target, tables))
    )


def _has_the_objects(later: JudgedRun, run: JudgedRun, target: str) -> bool:
    """Return True if the later run compared the objects of no table, and waived no more of them.

    Any edit of an entry counts against it, since an entry can skip or waive a view.
    """
    new, old = (Reading(one.row, one.version, target, NO_TABLE, False) for one in (later, run))
    return later.version.spec.tables == run.version.spec.tables and new.repeats(old)


def _has_the_sides(later: JudgedRun, run: JudgedRun, target: str) -> bool:
    """Return True if both runs read the same places. A table's label starts with its database's."""
    if not run.sides(target) or run.version.spec.is_database == later.version.spec.is_database:
        return not run.sides(target) or run.sides(target) == later.sides(target)
    table, database = sorted((later, run), key=lambda one: one.version.spec.is_database)
    return all(
        part["table"].startswith((f"{whole['table']} ", f"{whole['table']}/"))
        and part["file_options"] == whole["file_options"]
        for part, whole in zip(table.sides(target), database.sides(target), strict=True)
    )


def _state(
    history: SpecHistory, day: Day, of_period: Sequence[JudgedRun], target: str, now: datetime
) -> DayState:
    """Return a day's state for one target. `of_period` has the runs of its business day."""
    if state := _outcome(day.runs, target):
        return state
    is_controlled = history.controls(day.day) and target in day.spec.targets
    if any(target in run.targets for run in day.of_kind(RunKind.DAILY)):
        return DayState.MISSED  # it was run, but too late
    if day.spec.calendar.is_off(day.day):
        # After an edit of the calendar, the business day's window may leave this day out.
        reaching = [
            run
            for run in of_period
            if not run.version.spec.window or (run.row.window_start or day.end) <= day.start
        ]
        if _outcome(reaching, target) or (is_controlled and not _outcome(of_period, target)):
            return DayState.DAY_OFF
    if not is_controlled:
        return DayState.NO_CONTROL
    return DayState.MISSED if (day.period.due or now) <= now else DayState.NOT_DUE


def _outcome(runs: Sequence[JudgedRun], target: str) -> DayState | None:
    """Return the worst verdict of the standing daily runs, or else the last run's state.

    A pass is no verdict on the day while the faults of a run with no verdict stand.
    """
    daily = [r for r in runs if r.row.kind == RunKind.DAILY and r.counts and target in r.standing]
    states = [run.state_of(target) for run in daily]
    ranked = DayState.FAILED, DayState.PASSED, *states[-1:]
    state = next((one for one in ranked if one in states), None)
    is_in_doubt = state == DayState.PASSED and any(run.found_faults(target) for run in daily)
    return DayState.NO_VERDICT if is_in_doubt else state


def _in_force(
    history: SpecHistory, day: Day, now: datetime
) -> Iterator[tuple[SpecVersion, datetime, datetime]]:
    """Yield each version that was in force during the day, with when that began and ended."""
    for version, replaced_at in history.spans():
        first_day = version.spec.window and version.spec.window.start
        if version.since < day.end and day.day >= (first_day or day.day) and not version.removed:
            after = max(day.start, version.since, version.timetable.since)
            if after < (until := min(day.end, replaced_at or now, now)):
                yield version, after, until


def _missed_sweeps(
    history: SpecHistory, day: Day, sweeps: Sequence[RunRow], now: datetime
) -> Iterator[Period]:
    """Yield the day's scheduled sweeps that no sweep followed within a day.

    A sweep after midnight is listed under the next day, so it counts here only if it passed.
    """
    started = [
        row.started_at
        for row in sweeps
        if row.started_at < day.end or (row.status, row.outcome) == (Status.COMPLETED, "passed")
    ]
    for version, after, until in _in_force(history, day, now):
        for sweep in version.timetable.sweeps_between(after - timedelta.resolution, until):
            is_made = any(sweep.end <= at < sweep.end + _DAY for at in started)
            if sweep.end < day.end and not is_made:
                yield sweep


def _missed_intraday(history: SpecHistory, day: Day, now: datetime) -> Iterator[int]:
    """Yield for each version how many of the day's intraday runs were not made in time."""
    made = {run.row.window_end for run in day.of_kind(RunKind.INTRADAY) if run.counts}
    for version, after, until in _in_force(history, day, now):
        if version.spec.schedule.intraday:
            timetable = version.timetable
            start = timetable.intraday(after).end - timetable.every
            end = min(until, timetable.last_intraday(now).end)
            due = max(0, (end - start) // timetable.every)
            yield due - sum(start + (n + 1) * timetable.every in made for n in range(due))
