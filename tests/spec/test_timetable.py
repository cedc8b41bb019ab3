from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recon_assets.spec.fields import WEEKDAYS
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import Timetable
from recon_assets.support.errors import InputError

# Among them: clocks that change at midnight, by half an hour, and a day that was left out.
ZONES = ["Asia/Riyadh", "Europe/Berlin", "America/Havana", "Australia/Lord_Howe", "Pacific/Apia"]


def timetable(zone="Asia/Riyadh", lag="90s", **more):
    sides = {"source": {"resource": "a"}, "targets": {"b": {"resource": "b"}}}
    window = {"column": "at", "timezone": zone, "lag": lag}
    return Timetable(Spec(version="1", name="x", window=window, **sides, **more))


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@given(
    st.sampled_from(ZONES),
    st.sets(st.sampled_from(WEEKDAYS), max_size=6),
    st.sets(st.dates(date(2011, 1, 1), date(2012, 1, 31)), max_size=40),
)
def test_windows_leave_no_gap_and_never_overlap(zone, weekend, holidays):
    calendar = {"weekend": list(weekend), "holidays": list(holidays)}
    dates = (date(2011, 1, 1) + timedelta(n) for n in range(396))
    days = list(dict.fromkeys(map(timetable(zone, calendar=calendar).period_of, dates)))
    assert all(a.end == b.start and a.start <= a.end for a, b in pairwise(days))
    assert all(
        day.end + timedelta(seconds=90) <= day.due <= day.end + timedelta(hours=4) for day in days
    )
    assert days[0].start <= utc("2011-01-01T12:00") < utc("2012-01-31T00:00") <= days[-1].end


def test_days_off_roll_into_the_next_business_day():
    saudi = timetable(calendar={"weekend": ["Friday", "sat"], "holidays": ["2026-09-20"]})
    monday = saudi.daily(date(2026, 9, 21))
    assert (monday.start, monday.end) == (utc("2026-09-17T21:00"), utc("2026-09-21T21:00"))
    assert monday.due == utc("2026-09-21T23:00")
    assert saudi.last_day(utc("2026-09-21T08:00")) == date(2026, 9, 17)
    with pytest.raises(InputError, match="in the window of 2026-09-21"):
        saudi.daily(date(2026, 9, 18))


def test_the_lag_delays_the_run_and_leaves_the_bounds():
    short, long = (timetable("UTC", lag).daily(date(2026, 3, 2)) for lag in ("90s", "5h"))
    assert (short.start, short.end) == (long.start, long.end)
    assert (short.due, long.due) == (utc("2026-03-03T02:00"), utc("2026-03-03T05:00"))
    timetable("UTC").check_closed(short, utc("2026-03-03T00:01:30"))
    with pytest.raises(InputError, match="has not closed"):
        timetable("UTC").check_closed(short, utc("2026-03-03T00:01:29"))


def test_the_hour_that_comes_twice_has_eight_intraday_partitions():
    berlin = timetable("Europe/Berlin", schedule={"intraday": {}})
    ticks = (utc("2026-10-25T00:17") + n * timedelta(minutes=15) for n in range(8))
    parts = list(map(berlin.last_intraday, ticks))
    assert all(a.end == b.start for a, b in pairwise(parts))
    assert (parts[0].start, parts[-1].end) == (utc("2026-10-25T00:00"), utc("2026-10-25T02:00"))


@pytest.mark.parametrize(
    ("window", "read_at", "counts"),
    [
        (None, "2026-03-10T01:59:59", None),  # Friday's run is in time until Monday's is due
        (None, "2026-03-10T02:00", False),
        ({"column": "at"}, "2026-03-10T01:59:59", None),
        ({"column": "at"}, "2026-03-10T02:00", True),
    ],
)
def test_a_run_is_late_once_the_next_is_due_and_then_counts_only_with_a_window(
    window, read_at, counts
):
    sides = {"source": {"resource": "a"}, "targets": {"b": {"resource": "b"}}}
    calendar = {"weekend": ["sat", "sun"]}
    table = Timetable(Spec(version="1", name="x", window=window, calendar=calendar, **sides))
    late = table.lateness(table.daily(date(2026, 3, 6)), utc(read_at))
    assert (late and late.counts) is counts
    assert table.lateness(table.sweep(utc("2026-03-08T04:00")), utc(read_at)) is None


def test_an_incremental_intraday_run_has_no_window_so_a_late_one_does_not_count():
    table = timetable(incremental=True, schedule={"intraday": {"every": "1h"}})
    period = table.intraday(utc("2026-03-02T10:30"))  # due at 11:02, after the lag
    assert table.lateness(period, utc("2026-03-02T12:01")) is None
    assert not table.lateness(period, utc("2026-03-02T12:02")).counts
