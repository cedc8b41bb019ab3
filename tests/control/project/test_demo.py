import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from recon_assets.control.project import demo
from tests.command import recon

REPOSITORY = Path(__file__).parents[3]


@pytest.mark.heavy
def test_the_demo_finds_a_break_of_every_type_and_can_be_run_again_on_a_later_day(clock):
    clock.now = datetime(2026, 3, 7, 12, tzinfo=UTC)
    for first in (1, 2):
        failed = [f"2026-03-0{first + later}" for later in (0, 1, 3)]
        answer = recon("demo", ".")
        days = [x.split()[:2] for x in answer.stdout.splitlines() if x.startswith("  2026")]
        assert ([day for day, outcome in days if outcome != "PASSED"], len(days)) == (failed, 7)
        clock.advance(days=1)
    assert "lossy_type" not in answer.stdout
    report = answer.stdout.partition("and `recon report ")[2].partition("`")[0].split()
    assert "No run in this period" not in recon("report", *report).stdout
    breaks = recon("run", "payments", "--date", "2026-03-05", "--json").breaks
    assert breaks == {"missing": 2, "phantom": 1, "stale": 1, "field_divergence": 4}


@pytest.mark.parametrize(
    ("now", "last"),
    [
        ("2026-03-08T12:00Z", "2026-03-07"),  # a Sunday
        ("2027-12-31T21:00:01Z", "2027-12-30"),  # past midnight in Riyadh, but within the lag
        ("2027-12-31T23:59Z", "2027-12-31"),
    ],
)
def test_the_demo_fills_the_last_seven_days_that_have_closed(clock, now, last):
    clock.now = datetime.fromisoformat(now)
    days = demo.create(Path.cwd()).days
    by_day = "SELECT date(updated_at, '+3 hours'), count(*) FROM payments GROUP BY 1"
    with closing(sqlite3.connect(".recon/demo/core.db")) as database:
        assert database.execute(by_day).fetchall() == [(str(day), 4000) for day in days]
    assert (len(days), str(days[-1])) == (7, last)


def test_on_one_day_the_payments_are_equal_and_the_refunds_are_lost():
    day = demo.create(Path.cwd()).days[1]
    answer = recon("run", "payments", "--date", str(day), "--json")
    outcomes = {table: one["outcome"] for table, one in answer.json["tables"].items()}
    assert outcomes == {"payments": "passed", "rates": "passed", "refunds": "failed"}
    assert answer.breaks == {"missing": 5}
    assert list(answer.json["left_out"]["skipped"]) == ["tmp_import"]


def test_the_repository_is_the_demo_project():
    template = Path(demo.__file__).with_name("templates")
    files = {path.relative_to(template): path.read_text() for path in template.rglob("*.yaml")}
    assert len(files) == 5
    assert files == {path: (REPOSITORY / path).read_text() for path in files}


def test_the_demo_replaces_no_spec_of_the_users():
    Path("profiles").mkdir()
    Path("profiles/payments.yaml").write_text("mine")
    assert "not the demo's" in recon("demo", ".").refusal
    assert Path("profiles/payments.yaml").read_text() == "mine"
