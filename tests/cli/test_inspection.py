"""`recon check --setup` and `recon diff --explain`, which read no row."""

from dataclasses import replace
from pathlib import Path

import pytest

from tests.command import Place, diff, recon
from tests.projects import write_project

SHAPE, ROWS = "id int PRIMARY KEY, v varchar(9)", "(1, 'a'), (2, 'b'), (3, 'c')"


@pytest.fixture
def unreadable(stores):
    """A view that fails on its first row."""
    view = "CREATE VIEW $T_v AS SELECT id, (1 / (id - id))::text AS v FROM $T"
    table = stores.postgresql.create(SHAPE, ROWS, view)
    return replace(table, table=f"{table.table}_v")


def test_neither_reads_a_row(unreadable):
    write_project(unreadable, {"copy": unreadable}, key=["id"])
    assert (
        recon("check", "--setup").exit
        == diff(unreadable, unreadable, "--key", "id", "--explain").exit
        == 0
    )
    assert diff(unreadable, unreadable, "--key", "id").exit == 3


def test_check_names_every_problem_at_once(stores):
    table = stores.postgresql.create(SHAPE)
    targets = {
        "fine": table,
        "denied": stores.postgresql.as_user(table),
        "misspelt": replace(table, table="absent"),
        "drifted": stores.sqlite.create("id int"),
        "unset": Place("${NOT_SET}", "t"),
    }
    write_project(table, targets)
    Path("recon.yaml").write_text("alerts: {team: {slack: '${NO_HOOK}'}}")
    answer = recon("check", "--setup", "--json")
    said = {problem["target"]: problem["message"] for problem in answer.json["problems"]}
    expected = {
        "denied": "needs SELECT",
        "misspelt": "no table 'absent'",
        "drifted": "'v' is in the source",
    }
    expected |= {"unset": "NOT_SET", None: "NO_HOOK"}
    assert (answer.exit, said.keys()) == (1, expected.keys())
    assert [target for target, part in expected.items() if part not in said[target]] == []


def test_check_finds_a_window_on_a_column_that_holds_no_time(stores):
    table = stores.postgresql.create(SHAPE)
    write_project(table, {"copy": table}, window={"column": "v"})
    assert "Name a date or a timestamp" in recon("check", "--json").json["problems"][0]["message"]


@pytest.mark.parametrize("engine", ["postgresql", "mariadb"])
def test_the_sql_that_is_shown_is_sql_that_the_engine_runs(stores, engine):
    table = stores[engine].create(SHAPE, ROWS)
    plan = diff(table, table, "--explain", "--where", "id > 1").json
    assert [(c["name"], c["key"], c["compared_as"]) for c in plan["columns"]] == [
        ("id", True, "integer"),
        ("v", False, "text"),
    ]
    answers = {
        purpose: stores[engine].execute(sql.replace(":lower", "0").replace(":upper", "3"))
        for purpose, sql in plan["source"]["sql"].items()
    }
    assert sorted(answers) == ["boundaries", "checksums", "count", "fetch"]
    assert (answers["count"][0][0], len(answers["checksums"])) == (2, 1)
    assert (
        "checksums"
        not in diff(table, table, "--explain", "--pushdown", "never").json["source"]["sql"]
    )


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "parquet"])
def test_a_side_with_no_index_to_seek_in_is_said_to_be_scanned(stores, engine):
    table = stores[engine].create("id int, v text", ROWS)
    said = diff(table, table, "--explain", "--key", "id", as_json=False).stdout
    assert (said.count("scanned once"), "-- target: scan" in said) == (2, engine != "parquet")


def test_explaining_drift_or_whole_databases_compares_nothing(stores):
    source, target = stores.sqlite.create(SHAPE, ROWS), stores.sqlite.create("id int")
    answer = diff(source, target, "--explain", "--breaks-out", "breaks.csv")
    assert (answer.exit, answer.codes, Path("breaks.csv").exists()) == (
        3,
        ["unpaired_column"],
        False,
    )
    whole = Place(source.location)
    assert diff(whole, whole, "--explain").json["tables"][source.table]["ready"]
