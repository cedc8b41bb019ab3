"""A copy that lags pages nobody, and one that is wrong still does."""

from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest

from recon_assets.control.cases.investigate import investigate
from tests.bank import DAY, NOON, RUN_TIME
from tests.command import recon

WINDOW = {"column": "at", "start": DAY}
LAGGING = {"window": WINDOW | {"lag": "60s"}}
DELETE, UPDATE = "DELETE FROM t WHERE id = 1", "UPDATE t SET v = 'new' WHERE id = 1"


def arrives_in(seconds, change, bank, clock):
    def sleep(length):
        clock.now += length
        if (clock.now - RUN_TIME).seconds >= seconds:
            bank.target(change)

    clock.sleep = sleep


@pytest.mark.parametrize("change", [DELETE, UPDATE])
@pytest.mark.parametrize(("seconds", "pages"), [(50, []), (70, ["open_break"])])
def test_a_run_alone_pages_for_an_undated_change_only_after_the_lag(
    bank, clock, change, seconds, pages
):
    bank.configure(version_column=None, **LAGGING)
    bank.source(change)
    arrives_in(seconds, change, bank, clock)
    cases = bank.run().json["cases"]["copy"]
    assert (bank.hook.pages, cases) == (pages, {"OPEN_BREAK": 1} if pages else {})
    assert (clock.now - RUN_TIME).seconds == 60


def test_a_connector_says_that_the_copy_lags(bank, clock):
    bank.configure({"connector": {"status": bank.hook.url}})
    bank.source(DELETE)
    arrives_in(80, DELETE, bank, clock)
    bank.run()
    assert bank.states() == {"1": "PENDING_PROPAGATION converged"}


@pytest.mark.parametrize("spec", [{}, {"settle": "1s"}])
def test_there_is_no_wait_with_no_lag_or_after_settling(bank, clock, spec):
    bank.configure(**spec)
    bank.source(DELETE)
    bank.run()
    assert (bank.hook.pages, clock.now) == (["open_break"], RUN_TIME)


def test_a_long_lag_is_left_to_the_next_run(bank, clock):
    bank.configure(window=WINDOW | {"lag": "30m"})
    bank.source(DELETE)
    assert "awaiting_lag" in bank.run().codes
    for pages in ([], ["open_break"]):
        clock.advance(minutes=20)
        bank.run()
        assert bank.hook.pages == pages


def keep_writing(bank, clock, copy, *, dated):
    """Change row 1 before each check for six hours. `copy` gives the target's values."""

    def write(side, value, at):
        version = f", at = '{at}'" if dated else ""
        side(f"UPDATE t SET v = '{value}'{version} WHERE id = 1")

    for step in range(13):
        now = clock.now.replace(tzinfo=None)
        write(bank.source, step + 1, now)
        if (value := copy(step)) is not None:
            write(bank.target, value, now - timedelta(seconds=3))
        bank.run("--sweep") if not step else recon("check")
        clock.advance(minutes=30)


@pytest.mark.parametrize("dated", [True, False])
def test_a_hot_row_whose_copy_keeps_up_is_followed_and_never_pages(bank, clock, dated):
    bank.configure(version_column="at" if dated else None, window=WINDOW | {"lag": "10m"})
    keep_writing(bank, clock, lambda step: step, dated=dated)
    assert bank.hook.pages == []
    assert [case["classification"] for case in bank.cases()] == ["PENDING_PROPAGATION"]
    assert {case["resolution_type"] for case in bank.cases("--all")} == {"superseded", None}


@pytest.mark.parametrize("dated", [True, False])
@pytest.mark.parametrize("copy", [lambda _: None, lambda _: "wrong"], ids=["stuck", "wrong"])
def test_a_hot_row_whose_copy_is_stuck_or_wrong_breaches_its_sla(bank, clock, copy, dated):
    bank.configure(version_column="at" if dated else None, window=WINDOW | {"lag": "10m"})
    keep_writing(bank, clock, copy, dated=dated)
    assert ("sla_breach" in bank.hook.pages, len(bank.cases("--all"))) == (True, 1)


def under_a_writer(bank, clock, copy, *, dated=False):
    """Return a function that lets time pass. Row 1 changes each second, and arrives 3 s later."""

    def sleep(length):
        clock.now += length
        second = int((clock.now - RUN_TIME).total_seconds())
        for side, n, value in ((bank.source, second, str), (bank.target, second - 3, copy)):
            at = (RUN_TIME + timedelta(seconds=n)).replace(tzinfo=None) if dated else NOON
            side(f"UPDATE t SET v = '{value(n)}', at = '{at}' WHERE id = 1")

    # Pauses of a quarter of a second keep the reads few.
    clock.sleep = lambda length: sleep(max(length, timedelta(seconds=0.25)))
    sleep(timedelta())
    return lambda **length: sleep(timedelta(**length))


@pytest.mark.parametrize(
    ("spec", "copy", "pages"),
    [
        ({}, str, []),
        ({"version_column": "at"}, str, []),
        ({}, lambda n: f"{n}?", ["open_break"]),
        ({"version_column": "at"}, lambda n: f"{n}?", ["open_break"]),
        ({"sensitive": ["v"]}, lambda n: f"{n}?", ["open_break"]),
    ],
    ids=["right", "right and dated", "wrong", "wrong and dated", "wrong and sensitive"],
)
def test_a_busy_value_pages_only_if_it_is_copied_wrongly(bank, clock, spec, copy, pages):
    """No recheck sees the target hold a value that an earlier one saw in the source."""
    bank.configure(**{"version_column": None} | spec, window=WINDOW | {"lag": "6s"}, sla="4m")
    Path("resources/core.yaml").write_text("{url: core.db, connections: 1}")
    let_pass = under_a_writer(bank, clock, copy, dated="version_column" in spec)
    bank.run("--sweep")
    while clock.now < RUN_TIME + timedelta(minutes=3):
        let_pass(seconds=55)
        recon("check")
    assert [kind for kind in bank.hook.pages if kind != "sla_warning"] == pages
    assert bool(bank.hook.pages) == bool(pages)
    [case] = bank.cases()
    assert ("does not take those values" in (case["reason"] or "")) == bool(pages)


def test_a_busy_copy_that_happens_to_look_the_same_twice_is_followed_before_it_pages(bank, clock):
    bank.configure(version_column=None, window=WINDOW | {"lag": "10m"})
    bank.source(UPDATE)
    bank.run()
    clock.advance(minutes=10)
    bank.source("UPDATE t SET v = 'newer' WHERE id = 1")
    clock.sleep = lambda _: bank.target("UPDATE t SET v = 'newer' WHERE id = 1")
    recon("check")
    assert bank.hook.pages == []


AWAY_AND_BACK = {
    "reloaded": (DELETE, DELETE, f"INSERT INTO t VALUES (1, 'a', '{NOON}')"),
    "flipping": (UPDATE, UPDATE, "UPDATE t SET v = 'a' WHERE id = 1"),
}


@pytest.mark.parametrize("kind", AWAY_AND_BACK)
def test_a_case_stays_while_the_source_passes_through_the_state_of_a_dead_target(bank, clock, kind):
    damage, away, back = AWAY_AND_BACK[kind]
    bank.configure(**LAGGING)
    bank.target(damage)
    bank.run()
    for change in (away, back, away, back):
        clock.advance(minutes=5)
        bank.source(change)
        recon("check")
        assert bank.states() == {"1": "OPEN_BREAK"}
        assert ("only the source" in bank.cases()[0]["reason"]) == (change == away)
    assert [message["action"] for message in bank.hook.received] == ["trigger"]


@pytest.mark.parametrize(("comes_back", "pages"), [(False, []), (True, ["open_break"])])
def test_a_pending_row_that_left_the_source_must_stay_away_for_the_lag(
    bank, clock, comes_back, pages
):
    bank.configure(window=WINDOW | {"lag": "5s"})
    insert = f"INSERT INTO t VALUES (4, 'd', '{DAY} 23:59:59')"
    bank.source(insert)
    bank.run()
    bank.source("DELETE FROM t WHERE id = 4")
    clock.advance(hours=0 if comes_back else 5)  # a case whose sides agree misses no deadline
    recon("check")
    assert (bank.states(), bank.hook.pages) == ({"4": "PENDING_PROPAGATION"}, [])
    bank.source(insert if comes_back else "SELECT 1")
    clock.advance(seconds=5)
    recon("check")
    state = "OPEN_BREAK" if comes_back else "POST_WINDOW_DELETE post_window_delete"
    assert (bank.states(), bank.hook.pages) == ({"4": state}, pages)


@pytest.mark.parametrize("kind", AWAY_AND_BACK)
@pytest.mark.parametrize(("mended", "deadline"), [(False, "06:00"), (True, "09:00")])
def test_a_source_that_went_away_and_came_back_restarts_no_clock(
    bank, clock, kind, mended, deadline
):
    damage, away, back = AWAY_AND_BACK[kind]
    bank.target(damage)
    bank.run()
    bank.target(back) if mended else bank.source(away)
    recon("check")
    assert bank.cases() == []
    bank.target(damage) if mended else bank.source(back)
    clock.advance(hours=3)
    bank.run()
    assert [case["sla_deadline"] for case in bank.cases()] == [f"2026-03-03T{deadline}:00Z"]


@pytest.fixture
def before_each_recheck(monkeypatch):
    """Give it a write to make between each run's comparison and the recheck of its cases."""

    def start(write):
        def after_the_write(*arguments, **options):
            write()
            return investigate(*arguments, **options)

        monkeypatch.setattr("recon_assets.control.runs.investigation.investigate", after_the_write)

    return start


def run_and_check(bank, clock, times):
    for _ in range(times):
        assert bank.run("--sweep").exit == 1
        clock.advance(minutes=5)
        recon("check")


@pytest.mark.parametrize("lag", [{}, LAGGING], ids=["no lag", "lag"])
@pytest.mark.covering("each_bank", "lag", one_in=2)
def test_a_keyless_busy_value_that_is_copied_wrongly_pages_at_the_third_run(
    each_bank, clock, before_each_recheck, lag
):
    bank = each_bank
    bank.configure(mode="bag", version_column=None, **lag)
    values = count()

    def write():
        value = next(values)
        bank.source(f"UPDATE t SET v = '{value}' WHERE id = 1")
        bank.target(f"UPDATE t SET v = '{value}?' WHERE id = 1")

    write()
    before_each_recheck(write)
    run_and_check(bank, clock, 2)
    assert (bank.hook.pages, bank.cases()) == ([], [])
    run_and_check(bank, clock, 2)
    assert bank.hook.pages == ["keeps_failing"]
    assert "3 sweep runs in a row" in recon("check").stdout

    before_each_recheck(lambda: None)
    bank.both("UPDATE t SET v = 'mended' WHERE id = 1")
    assert bank.run("--sweep").exit == 0
    assert "runs in a row" not in recon("check").stdout


@pytest.mark.parametrize(
    ("copy", "pages"), [("dead", ["keeps_failing"]), ("wrong", ["keeps_failing"]), ("late", [])]
)
def test_rows_that_live_briefly_page_unless_the_target_is_seen_to_take_some(
    bank, clock, before_each_recheck, copy, pages
):
    """Each run finds two new rows. By the recheck they are deleted, but for one that arrived."""
    bank.configure(version_column=None)
    keys, rows = count(10, 2), []

    def write():
        if rows and copy == "late":
            bank.target(f"INSERT INTO t VALUES ({rows.pop()}, 'v', '{NOON}')")
        while rows:
            bank.both(f"DELETE FROM t WHERE id = {rows.pop()}")
        rows.extend([key := next(keys), key + 1])
        for key in rows:
            bank.source(f"INSERT INTO t VALUES ({key}, 'v', '{NOON}')")
            if copy == "wrong":
                bank.target(f"INSERT INTO t VALUES ({key}, 'v?', '{NOON}')")

    write()
    before_each_recheck(write)
    run_and_check(bank, clock, 3)
    assert (bank.hook.pages, bank.cases()) == (pages, [])
