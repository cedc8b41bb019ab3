"""Computes what each run of a spec covers, and when it is due.

Arithmetic is done in UTC, because Python adds to and compares zoned times by the wall clock.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from enum import StrEnum
from zoneinfo import ZoneInfo

from recon_assets.spec.fields import WEEKDAYS
from recon_assets.spec.models import Spec
from recon_assets.support.errors import InputError

INTRADAY_FORMAT = "%Y-%m-%dT%H:%MZ"
_DAY = timedelta(days=1)
_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_YEARS = range(1900, 9999)


class RunKind(StrEnum):
    DAILY = "daily"
    INTRADAY = "intraday"
    SWEEP = "sweep"


@dataclass(frozen=True)
class Period:
    """The span of time that one run covers, and when the run is due."""

    kind: RunKind
    label: str
    start: datetime | None  # a sweep has none
    end: datetime
    due: datetime | None

    @property
    def key(self) -> str:
        """A name for the period. Runs with the same key resume from each other's checkpoints."""
        return str(self.kind) if self.kind == RunKind.SWEEP else f"{self.kind} {self.label}"

    def __str__(self) -> str:
        return f"sweep of {self.label}" if self.kind == RunKind.SWEEP else self.label


@dataclass(frozen=True)
class Lateness:
    """A run that began to read only when the run after it was already due."""

    period: Period
    read_at: datetime
    next_due: datetime
    counts: bool  # whether it counts for its period. A run with no window read later data.

    @property
    def text(self) -> str:
        read, next_due = (f"{t.astimezone(UTC):%Y-%m-%d %H:%M} UTC" for t in self._times)
        late = f"This run of {self.period} was late: it read the data on {read}"
        if self.counts:
            return f"{late}, and saw the window's rows as they were then."
        return (
            f"{late}, and the next run was due on {next_due}. "
            f"It has no window, so it does not count for {self.period}."
        )

    def to_json(self) -> dict[str, str | bool]:
        read, next_due = (t.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ") for t in self._times)
        return {"read_at": read, "next_due": next_due, "counts": self.counts, "message": self.text}

    @property
    def _times(self) -> tuple[datetime, datetime]:
        return self.read_at, self.next_due


class Timetable:
    """The daily, intraday and sweep periods of one spec."""

    def __init__(self, spec: Spec) -> None:
        self._spec, self._zone = spec, ZoneInfo(spec.timezone)
        self._lag = spec.window.lag if spec.window else timedelta()
        self._first = spec.window.start if spec.window else None

    def daily(self, day: date) -> Period:
        """Return the period of a business day, which includes the days off just before it."""
        if day.year not in _YEARS or (self._first and day < self._first):
            first = f" Its first is {self._first}." if self._first else ""
            raise InputError(f"{self._spec.name} has no window on {day}.{first}")
        if self._spec.calendar.is_off(day):
            later = self._business_day(day, _DAY)
            raise InputError(f"{day} is a day off. Its rows are in the window of {later}.")
        return self.period_of(day)

    def period_of(self, day: date) -> Period:
        """Return the daily period that holds any day, even a day off or one before the first."""
        day = self._business_day(day, _DAY)
        start = self._business_day(day - _DAY, -_DAY) + _DAY
        end = self._at(day + _DAY, time())
        closed = end + self._lag
        closing_day = closed.astimezone(self._zone).date()
        ticks = (self._tick(closing_day + n * _DAY, self.daily_time) for n in (0, 1))
        due = next(tick for tick in ticks if tick >= closed)
        return Period(RunKind.DAILY, day.isoformat(), self._at(start, time()), end, due)

    def last_day(self, now: datetime) -> date:
        """Return the latest business day that ended at least the lag ago."""
        return self._business_day(self.last_closed(now), -_DAY)

    def last_closed(self, now: datetime) -> date:
        """Return the latest day that ended at least the lag ago, even if it is a day off."""
        return (now.astimezone(UTC) - self._lag).astimezone(self._zone).date() - _DAY

    @property
    def daily_time(self) -> time:
        """The time of the daily run: as scheduled, or the end of the lag if that is later."""
        hour, minute = divmod(_minutes(self._lag % _DAY), 60)
        return max(self._spec.schedule.daily, time(hour % 24, minute))

    def intraday(self, moment: datetime) -> Period:
        """Return the intraday period that holds a moment. A naive one is in the spec's zone."""
        moment = moment if moment.tzinfo else moment.replace(tzinfo=self._zone)
        start = _EPOCH + (moment.astimezone(UTC) - _EPOCH) // self.every * self.every
        end = start + self.every
        due = end + timedelta(minutes=_minutes(self._lag))
        return Period(RunKind.INTRADAY, start.strftime(INTRADAY_FORMAT), start, end, due)

    def last_intraday(self, now: datetime) -> Period:
        return self.intraday(now.astimezone(UTC) - self._lag - self.every)

    @property
    def every(self) -> timedelta:
        if not (intraday := self._spec.schedule.intraday):
            raise InputError(f"{self._spec.name} has no `intraday` in its `schedule`.")
        return intraday.every

    def sweep(self, now: datetime) -> Period:
        label = now.astimezone(self._zone).date().isoformat()
        return Period(RunKind.SWEEP, label, None, now, self._last_sweep(now))

    @property
    def sweep_time(self) -> tuple[int | None, time] | None:
        """The sweep's weekday (None for every day) and time, or None if none is scheduled.

        A spec that is neither windowed nor incremental has none, as each run reads every row.
        """
        day, _, clock = self._spec.schedule.sweep.rpartition(" ")
        if clock == "never" or not (self._spec.window or self._spec.incremental):
            return None
        return WEEKDAYS.index(day) if day else None, time.fromisoformat(clock)

    def of_key(self, key: str, now: datetime) -> Period:
        kind, _, label = key.partition(" ")
        if kind == RunKind.DAILY:
            return self.daily(date.fromisoformat(label))
        return self.intraday(datetime.fromisoformat(label)) if label else self.sweep(now)

    def check_closed(self, period: Period, now: datetime) -> None:
        """Refuse a period whose window is still open, as it would pass on part of its rows."""
        # A period includes the days off before its business day, but begins only on that day.
        if not self._spec.window and period.start and now < max(period.start, period.end - _DAY):
            raise InputError(f"{period} has not begun.")
        if self._spec.window and period.start and now < period.end + self._lag:
            daily = period.kind == RunKind.DAILY
            last = self.last_day(now) if daily else self.last_intraday(now)
            raise InputError(
                f"The window of {period} has not closed. The latest that has is {last}."
            )

    @property
    def since(self) -> datetime:
        """The time before which no run is due."""
        return self._at(self._spec.schedule.since or date(_YEARS[0], 1, 1), time())

    def is_due(self, period: Period, now: datetime) -> bool:
        return self.since <= (period.due or now) <= now

    def next_due(self, period: Period) -> datetime | None:
        """Return when the next period's run is due, or None for a sweep."""
        if period.kind == RunKind.DAILY:
            return self.period_of(date.fromisoformat(period.label) + _DAY).due
        return period.start and period.due and period.due + (period.end - period.start)

    def lateness(
        self, period: Period, read_at: datetime, next_due: datetime | None = None
    ) -> Lateness | None:
        """Return the lateness of a run that began to read at `read_at`, or None if on time.

        `next_due` is when the next run fell due under an earlier schedule, if there was one.
        """
        deadline = min(filter(None, [next_due, self.next_due(period)]), default=None)
        if deadline is None or read_at < deadline:
            return None
        return Lateness(period, read_at, deadline, self._spec.has_window_for(period.kind))

    def holding(self, day: date, now: datetime) -> Period:
        """Return the daily period that holds this day if it has closed, and otherwise a sweep."""
        closed = (self._first or day) <= day <= self.last_day(now)
        return self.period_of(day) if closed else self.sweep(now)

    def sweeps_between(self, after: datetime, until: datetime) -> Iterator[Period]:
        """Yield the sweeps that are due in (after, until], latest first."""
        while (due := self._last_sweep(until)) and due > after:
            if self.is_due(period := self.sweep(due), until):
                yield period
            until = due - timedelta(seconds=1)

    def _last_sweep(self, now: datetime) -> datetime | None:
        if not self.sweep_time:
            return None
        weekday, clock = self.sweep_time
        days = (now.astimezone(self._zone).date() - n * _DAY for n in range(8))
        ticks = (self._tick(day, clock) for day in days if weekday in (None, day.weekday()))
        return next(tick for tick in ticks if tick <= now)

    def _business_day(self, day: date, step: timedelta) -> date:
        while self._spec.calendar.is_off(day):
            day += step
        return day

    def _tick(self, day: date, clock: time) -> datetime:
        """Return a scheduled time in UTC. Of a repeated hour, use the second, as Dagster does."""
        return max(self._at(day, clock.replace(fold=fold)) for fold in (0, 1))

    def _at(self, day: date, clock: time) -> datetime:
        return datetime.combine(day, clock, self._zone).astimezone(UTC)


def _minutes(length: timedelta) -> int:
    """Convert to whole minutes, rounding up, as a schedule has no seconds."""
    return -(-length // timedelta(minutes=1))
