"""The versions of one spec over time, and the version that governs each day.

A day is judged by the version that was in force when its run fell due, so no later edit of the
schedule or the calendar changes the past.
"""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import count, pairwise, zip_longest
from typing import Any

from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import Lateness, Period, RunKind, Timetable


@dataclass(frozen=True)
class SpecVersion:
    """A spec as the ledger saw it from `since` on. A removal keeps the spec that was removed."""

    since: datetime
    spec: Spec
    removed: bool = False
    logged: Mapping[str, Any] = field(default_factory=dict)  # its content and profile, as JSON

    @cached_property
    def timetable(self) -> Timetable:
        return Timetable(self.spec)

    def schedules(self, day: date) -> bool:
        """Whether this version asks for a run that covers the day."""
        first_day = self.spec.window and self.spec.window.start
        has_begun = day >= (first_day or day) and _due(self, day) >= self.timetable.since
        return has_begun and not self.removed


@dataclass(frozen=True)
class SpecHistory:
    """Every version of a spec, oldest first. There is at least one."""

    versions: Sequence[SpecVersion]

    @property
    def latest(self) -> SpecVersion:
        return self.versions[-1]

    @property
    def in_force_since(self) -> datetime:
        """When the spec was first seen, or when it was last added again after a removal."""
        returns = (new.since for old, new in pairwise(self.versions) if old.removed)
        return max(returns, default=self.versions[0].since)

    def spans(self) -> Iterator[tuple[SpecVersion, datetime | None]]:
        """Yield each version with the time at which it was replaced, if it was."""
        return zip_longest(self.versions, (version.since for version in self.versions[1:]))

    def until(self, moment: datetime) -> "SpecHistory":
        """Return the history as it was at a moment."""
        known = bisect_right(self.versions, moment, key=lambda version: version.since)
        return SpecHistory(self.versions[: max(known, 1)])

    def governing(self, day: date) -> SpecVersion:
        """Return the first version that was still in force when its run for the day fell due."""
        return next(
            version
            for version, replaced_at in self.spans()
            if not replaced_at or (day <= replaced_at.date() and _due(version, day) <= replaced_at)
        )

    def controls(self, day: date) -> bool:
        """Return True if the spec required a run that covers the day.

        Runs are required from the start that the spec names, or else from when it was first seen.
        """
        version = self.governing(day)
        window = version.spec.window
        names_a_start = bool(version.spec.schedule.since or (window and window.start))
        was_known = _due(version, day) >= self.versions[0].since
        return version.schedules(day) and (names_a_start or was_known)

    def has_a_run_on(self, day: date) -> bool:
        """Whether the day was a business day of the schedule when its run fell due."""
        version = self.governing(day)
        return version.schedules(day) and not version.spec.calendar.is_off(day)

    def last_day(self, now: datetime) -> date:
        """Return the latest business day that has closed, under its own version or the latest."""
        least, day = self.latest.timetable.last_day(now), now.date()
        while day > least and not (
            self.has_a_run_on(day) and day <= self.governing(day).timetable.last_day(now)
        ):
            day -= timedelta(days=1)
        return max(day, least)

    def lateness(self, period: Period, read_at: datetime) -> Lateness | None:
        """Return a run's lateness under the versions known at `read_at`, or None if on time."""
        then, next_due = self.until(read_at), None
        if period.kind == RunKind.DAILY:
            later = (date.fromisoformat(period.label) + timedelta(days) for days in count(1))
            day = next(day for day in later if not then.governing(day).spec.calendar.is_off(day))
            next_due = _due(then.governing(day), day)
        return then.latest.timetable.lateness(period, read_at, next_due)


def _due(version: SpecVersion, day: date) -> datetime:
    due = version.timetable.period_of(day).due
    assert due, "only a sweep can be unscheduled"
    return due
