"""A period's report says what happened on each of its days, whatever the files say now."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

import pypdf
import pytest
import yaml

from tests.bank import DAY
from tests.command import Place, recon
from tests.projects import write_project
from tests.servers import smtp

SPEC = Path("profiles/orders.yaml")


def reported(*flags):
    return recon("report", "--json", "--out", "r.xml", *flags).json


def states(first, last, name="orders"):
    [pipeline] = reported(name, "--from", first, "--to", last)["pipelines"]
    return [day["state"] for day in pipeline["days"]]


def junit(*flags):
    """The name of each test case, with the tag that it ends in."""
    assert recon("report", "--out", "r.xml", *flags).exit == 0
    return [
        (case.get("name"), *(end.tag for end in case if end.tag != "system-out"))
        for case in ElementTree.parse("r.xml").iter("testcase")
    ]


def edit(**settings):
    SPEC.write_text(yaml.safe_dump(yaml.safe_load(SPEC.read_text()) | settings))


def alerts():
    return [alert["kind"] for alert in recon("check", "--json").json["alerts"]]


@pytest.fixture
def plain(bank):
    """The bank's spec with no window."""
    bank.configure(window=None)
    return bank


@pytest.mark.parametrize("schedule", [{}, {"since": "2026-04-01"}])
def test_one_run_does_not_make_a_quarter_clean(plain, clock, schedule):
    clock.now = datetime(2026, 4, 1, 2, tzinfo=UTC)
    edit(schedule=schedule)
    plain.run()
    quarter = "--from", "2026-01-01", "--to", "2026-03-31"
    assert reported(*quarter)["verdict"] == "89 days with no control."
    assert junit(*quarter) == [
        ("copy daily 2026-01-01 to 2026-03-30", "error"),
        ("copy daily 2026-03-31",),
    ]


def test_a_report_that_runs_until_now_has_todays_failed_sweep(bank, clock):
    bank.run()
    assert reported("--from", DAY)["clean"]
    bank.target("DELETE FROM t")
    clock.advance(hours=8)
    bank.run("--sweep")
    assert junit("--from", DAY)[-1] == ("copy sweep 2026-03-03", "failure")
    assert reported("--from", "2026-03-03")["verdict"].startswith("3 breaks found; 3 cases open")


@pytest.mark.parametrize(
    "change",
    [
        {"schedule": {"since": "2026-03-06"}},
        {"calendar": {"holidays": ["2026-03-03"], "weekend": ["wed"]}},
        {"window": {"column": "at", "start": "2026-03-06"}},
        {"window": {"column": "at", "lag": "31d"}},
    ],
)
def test_no_edit_makes_a_missed_day_not_due(bank, clock, change):
    bank.run()
    clock.advance(days=2, hours=1)
    edit(**change)
    assert states(DAY, "2026-03-04") == ["passed", "missed", "missed"]
    clock.advance(minutes=1)
    assert alerts() == ["run_late", "run_late"]
    assert states(DAY, "2026-03-04") == ["passed", "missed", "missed"]
    assert bank.run("--date", "2026-03-03", "--skip", "The core was down.").exit == 0
    assert alerts() == ["run_late"]


def test_a_day_off_is_missed_if_the_next_window_leaves_it_out(bank, clock):
    bank.configure(calendar={"holidays": ["2026-03-03"]})
    bank.run()
    clock.advance(days=2, minutes=1)
    assert states(DAY, "2026-03-03") == ["passed", "day off", "missed"]
    bank.configure()
    bank.run("--date", "2026-03-04")
    assert states(DAY, "2026-03-04") == ["passed", "missed", "passed"]


def test_a_filtered_run_is_not_reported_as_the_whole_table(plain, clock):
    plain.run()
    clock.advance(days=1)
    edit(source={"resource": "core", "table": "t", "where": "id != 77"})
    plain.run()
    with smtp.start() as server:
        to = {"smtp": f"smtp://{server.address}", "from": "a@bank.test", "to": ["b@bank.test"]}
        plain.settings(report=to)
        said = recon("report", "--from", DAY, "--out", "r.html", "--out", "r.pdf", "--mail").stdout
    assert "id != 77" in said.splitlines()[0]
    assert server.received[0][1]["Subject"].endswith(": clean, with limits: filter")
    rows = Path("r.html").read_text().partition("</table>")[0].split("<tr")[2:]
    assert [("whole table" in row, "id != 77" in row) for row in rows] == [
        (True, False),
        (False, True),
    ]
    page = " ".join(pypdf.PdfReader("r.pdf").pages[0].extract_text().split())
    assert (page.count("whole table"), page.count("Limits: 1.")) == (1, 1)


@pytest.mark.parametrize(
    "narrower",
    [
        {"exclude": ["v"]},
        {"columns": ["at"]},
        {"copy": {"where": "id > 0"}},
        {"window": {"column": "at"}},
    ],
)
def test_a_rerun_that_reads_less_does_not_supersede_a_failed_run(plain, clock, narrower):
    plain.target("UPDATE t SET v = 'x'")
    plain.run()
    plain.target("UPDATE t SET v = char(96 + id)")
    clock.advance(minutes=1)
    plain.configure(**{"window": None} | narrower)
    assert plain.run().exit == 0
    assert states(DAY, DAY) == ["failed"]
    clock.advance(minutes=1)
    plain.configure(window=None)
    plain.run()
    assert states(DAY, DAY) == ["passed"]


@pytest.mark.parametrize(
    "looser",
    [
        {"mode": "aggregate", "measures": ["count"], "version_column": None},
        {"equality": "lenient"},
        {"copy": {"mapping": {"v": "w", "w": "v"}}},
    ],
)
def test_a_rerun_under_looser_rules_does_not_supersede_a_failed_run(plain, clock, looser):
    plain.both("ALTER TABLE t ADD w text")
    plain.source("UPDATE t SET w = upper(v)")
    plain.target("UPDATE t SET w = v, v = upper(v)")
    Path("profiles/equality").mkdir()
    lenient = {"name": "lenient", "version": 1, "types": {"text": {"case_fold": True}}}
    Path("profiles/equality/lenient.yaml").write_text(yaml.safe_dump(lenient))
    assert plain.run().exit == 1
    clock.advance(minutes=1)
    plain.configure(window=None, **looser)
    assert plain.run().exit == 0
    assert states(DAY, DAY) == ["failed"]


def test_a_rerun_without_structure_does_not_supersede_a_fault_of_structure(plain, clock):
    plain.source("CREATE UNIQUE INDEX one_each ON t (v)")
    edit(structure=True)
    assert plain.run().exit == 1
    clock.advance(minutes=1)
    edit(structure=False)
    assert plain.run().exit == 0
    assert (states(DAY, DAY), reported()["clean"]) == (["failed"], False)


def test_a_rerun_on_another_database_does_not_supersede_a_failed_run(plain, clock):
    shutil.copy("copy.db", "spare.db")
    plain.target("DELETE FROM t")
    plain.run()
    clock.advance(minutes=1)
    Path("resources/copy.yaml").write_text("url: spare.db")
    assert plain.run().exit == 0
    assert states(DAY, DAY) == ["failed"]
    said = recon("report", "--out", "r.xml").stdout
    assert ("copy.db" in said, "spare.db" in said) == (True, True)


@pytest.mark.parametrize("then", ["filtered", "skipped", "repaired"])
def test_a_run_that_found_breaks_and_lost_its_result_still_counts(plain, clock, then):
    plain.target("UPDATE t SET v = 'x' WHERE id = 1")
    Path(".recon").mkdir()
    Path(".recon/archive").touch()
    assert "Cannot write the evidence" in plain.run().refusal
    Path(".recon/archive").unlink()
    clock.advance(minutes=1)
    if then == "filtered":
        edit(exclude=["v"])
    elif then == "repaired":
        plain.target("UPDATE t SET v = 'a' WHERE id = 1")
    assert plain.run(*["--skip", "The disk was full."] * (then == "skipped")).exit == 0
    found = reported()
    assert (found["clean"], "found no break" in found["verdict"]) == (then == "repaired", False)
    assert found["pipelines"][0]["runs"][0]["superseded"] == (then == "repaired")


def test_junit_is_not_green_while_a_case_of_an_earlier_day_is_open(bank, clock):
    bank.target("DELETE FROM t WHERE id = 1")
    bank.run()
    clock.advance(days=1)
    assert bank.run().exit == 0
    assert junit()[1:] == [("copy cases", "error")]
    recon("report", "--out", "r.jsonld")
    assert "open cases" in Path("r.jsonld").read_text()
    recon("breaks", "resolve", 1, "--by", "the duty manager", "--note", "Accepted.")
    assert junit()[1:] == []


@pytest.mark.parametrize(
    "change",
    [{"calendar": {"holidays": ["2026-03-03"]}}, {"window": {"column": "at", "lag": "1d"}}],
)
def test_no_edit_turns_the_default_report_to_an_earlier_day(bank, clock, change):
    bank.run()
    clock.advance(days=1, hours=1)
    edit(**change)
    assert (reported()["span"], reported()["clean"]) == ("2026-03-03", False)


def test_a_change_of_time_zone_names_the_hours_that_it_leaves_out(bank, clock):
    bank.source("INSERT INTO t VALUES (4, 'd', '2026-03-03 03:00:00')")
    bank.run()
    clock.advance(hours=1)
    bank.configure(window={"column": "at", "start": DAY, "timezone": "America/New_York"})
    clock.advance(days=1, hours=4)
    bank.run()
    said = recon("report", "--from", DAY, "--out", "r.xml").stdout
    assert "2026-03-03 00:00 UTC to 2026-03-03 05:00 UTC" in said.splitlines()[0]


def test_a_report_can_start_today_where_the_day_has_begun_before_utcs(bank, clock):
    bank.configure(window={"column": "at", "timezone": "Asia/Riyadh"})
    clock.now = datetime(2026, 3, 3, 22, tzinfo=UTC)
    bank.run("--sweep")
    assert junit("--from", "2026-03-04") == [("copy sweep 2026-03-04",)]
    assert "must start before" in recon("report", "--from", "2026-03-06").refusal


def test_a_sweep_that_is_skipped_after_midnight_does_not_leave_its_day_clean(bank, clock):
    bank.configure(schedule={"sweep": "tue 23:00"})
    bank.run()
    clock.advance(days=1)
    bank.run()
    bank.run("--sweep", "--skip", "The core was busy.")
    assert not reported("--date", "2026-03-03")["clean"]


def test_a_table_compared_with_itself_gives_its_day_no_verdict(plain):
    write_project(Place("core.db", "t"), {"copy": Place("core.db", "t")})
    plain.run()
    assert (states(DAY, DAY), junit()[0][-1]) == (["no verdict"], "error")


def test_a_past_day_is_not_made_clean_by_the_data_of_today(plain, clock):
    plain.run()
    clock.advance(days=2)
    assert alerts() == ["run_late"]
    run = plain.run("--date", "2026-03-03").json
    assert (run["late"]["counts"], run["late"]["read_at"]) == (False, "2026-03-05T02:00:00Z")
    manifest = json.loads(Path(run["evidence"], "manifest.json").read_text())
    told = [
        *(limit["text"] for limit in manifest["statement"]["limits"]),
        " ".join(recon("run", "orders", "--date", "2026-03-03").stdout.split()),
        recon("report", "--date", "2026-03-03").stdout,
    ]
    assert [("2026-03-05 02:00" in text, "does not count" in text) for text in told] == [
        (True, True)
    ] * 3
    assert [end for _, end in junit("--date", "2026-03-03")] == ["skipped", "error"]
    assert alerts() == ["run_late"]
    plain.run("--date", "2026-03-03", "--skip", "The scheduler was down.")
    assert (states("2026-03-03", "2026-03-03"), alerts()) == (["skipped"], [])


def test_a_run_with_no_window_counts_until_the_next_is_due(plain, clock):
    edit(calendar={"holidays": ["2026-03-03"]})
    clock.advance(days=1, hours=23, minutes=59)
    assert "late" not in plain.run("--date", DAY).json
    assert states(DAY, DAY) == ["passed"]
    assert "has not begun" in plain.run("--date", "2026-03-06").refusal


def test_a_holiday_declared_afterwards_does_not_make_a_late_run_count(plain, clock):
    recon("check")
    clock.advance(days=1, hours=1)
    edit(calendar={"holidays": ["2026-03-03"]})
    assert not plain.run("--date", DAY).json["late"]["counts"]
    assert states(DAY, DAY) == ["missed"]


@pytest.mark.parametrize(
    ("damage", "repair", "state", "alert"),
    [
        ("UPDATE t SET v = v || 'x'", "UPDATE t SET v = substr(v, 1, 1)", "failed", []),
        ("ALTER TABLE t ADD fee int", "ALTER TABLE t DROP fee", "no verdict", ["run_failed"]),
    ],
)
def test_a_run_that_is_too_late_replaces_no_run_of_its_day(
    plain, clock, damage, repair, state, alert
):
    plain.target(damage)
    plain.run()
    plain.target(repair)
    clock.advance(days=1)
    assert (plain.run().exit, plain.run("--date", DAY).exit) == (0, 0)
    assert (states(DAY, DAY), alerts()) == ([state], alert)


def test_a_late_run_of_a_window_counts_and_says_that_it_was_late(bank, clock):
    clock.advance(days=40)
    run = bank.run("--date", DAY)
    assert (run.json["late"]["counts"], "was late" in run.said) == (True, True)
    found = reported("--date", DAY)
    assert (found["clean"], "1 run read the data late." in found["verdict"]) == (True, True)
    assert "2026-04-12 02:00" in Path("r.xml").read_text()


def test_an_incremental_run_does_not_make_up_for_an_earlier_part_of_the_day(plain, clock):
    edit(incremental=True, schedule={"intraday": {"every": "1h"}, "sweep": "never"})
    plain.run()
    clock.advance(hours=3, minutes=5)
    for hour in (2, 3, 4):
        plain.run("--intraday", "--date", f"2026-03-03T0{hour}:00")
    [pipeline] = reported("--from", "2026-03-03")["pipelines"]
    lines = [(line["state"], line["stands_for"]) for line in pipeline["runs"]]
    assert lines == [("too late", 2), ("passed", 1), ("missed", 2)]


def test_intraday_runs_stay_in_the_report_when_their_schedule_is_removed(bank, clock):
    bank.configure(schedule={"intraday": {"every": "1h"}})
    bank.run()
    bank.source("INSERT INTO t VALUES (4, 'd', '2026-03-03 02:30:00')")
    clock.advance(hours=2, minutes=5)
    bank.run("--intraday", "--date", "2026-03-03T02:00")
    bank.configure()
    assert [end for _, end in junit("--from", "2026-03-03")] == ["failure", "error"]


def test_a_day_before_the_control_began_is_late_only_until_the_first_run(plain, clock):
    clock.advance(hours=-1)
    assert alerts() == ["run_late"]
    plain.run()
    assert alerts() == []


def test_a_spec_that_is_pointed_at_other_tables_says_which_each_run_compared(plain, clock):
    plain.run()
    clock.advance(days=1)
    plain.both("CREATE TABLE small AS SELECT * FROM t WHERE id = 1")
    write_project(Place("core.db", "small"), {"copy": Place("copy.db", "small")}, key=["id"])
    plain.run()
    verdict = reported("--from", DAY)["verdict"]
    assert ("core/t with copy/t" in verdict, "core/small with copy/small" in verdict) == (
        True,
        True,
    )
