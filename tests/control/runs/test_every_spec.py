from pathlib import Path

import pytest

from tests.command import recon
from tests.databases import execute, new_database

SCRIPT = "".join(
    f"CREATE TABLE {t} (id int PRIMARY KEY); INSERT INTO {t} VALUES (1);" for t in "abc"
)


@pytest.fixture
def target(stores, clock):
    source, target = (new_database(stores, "sqlite", SCRIPT) for _ in "st")
    recon("init", source, target, "--table", "a,b,c")
    return target


def test_every_spec_runs_and_the_worst_gives_the_exit_code(target):
    assert recon("run", "--all", "--json").breaks == {}
    execute(target, "DELETE FROM b")
    shown = recon("run", "--all")
    assert (shown.exit, "FAILED  2 of 3 specs passed, 1 break" in shown.stdout) == (1, True)
    execute(target, "DROP TABLE a")
    answer = recon("run", "--all", "--json")
    outcomes = {name: one["outcome"] for name, one in answer.json["specs"].items()}
    assert (answer.exit, outcomes) == (3, {"a": "inconclusive", "b": "failed", "c": "passed"})
    assert "has no table 'a'" in recon("run", "--all").stdout
    assert recon("verify", ".recon/archive", "--ledger").exit == 0


def test_either_a_name_or_all_is_given(target):
    assert "or give --all" in recon("run").refusal
    assert "or give --all" in recon("run", "a", "--all").refusal
    assert recon("run", "--all", "--skip", "a holiday", "--json").json["outcome"] == "skipped"


def test_check_names_a_table_that_no_spec_covers(target):
    assert "uncovered_table" not in recon("check", "--setup", "--json").codes
    Path("profiles/b.yaml").unlink()
    execute(target, "CREATE TABLE new (id int)")
    answer = recon("check", "--setup", "--json")
    assert answer.said.splitlines() == [
        "No spec covers 1 table of source: b.",
        "No spec covers 2 tables of target: b, new.",
    ]
    assert (answer.exit, recon("check", "a", "--setup", "--json").codes) == (0, [])


def test_lost_structure_fails_a_recorded_run_its_report_and_raises_an_alert(target, clock):
    clock.advance(days=1, hours=10)  # the first run was due at 02:00 today, and no other is late
    with Path("profiles/a.yaml").open("a") as spec:
        spec.write("structure: true\n")
    execute(target, "DROP TABLE a; CREATE TABLE a (id int); INSERT INTO a VALUES (1)")
    answer = recon("run", "a", "--json")
    assert (answer.exit, [one["kind"] for one in answer.json["structure"]]) == (1, ["primary_key"])
    assert "1 fault of structure found" in recon("report", "a").stdout
    assert [alert["kind"] for alert in recon("check", "a", "--json").json["alerts"]] == [
        "structure"
    ]
    execute(target, "DROP TABLE a; CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1)")
    assert recon("run", "a").exit == 0
    assert recon("check", "a", "--json").json["alerts"] == []
