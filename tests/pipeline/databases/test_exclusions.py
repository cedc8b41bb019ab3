"""`--exclude-table`, and the names of `--exclude` that could mean a table or a column."""

import re
import shlex
from pathlib import Path

import pytest

import recon_assets
from tests.command import diff, recon
from tests.databases import new_database, outcomes


@pytest.fixture
def sides(stores):
    """Two databases that differ in the table `status` and in the column `sale.status`."""
    script = """
        CREATE TABLE status (code int); INSERT INTO status VALUES ({0});
        CREATE TABLE sale (id int PRIMARY KEY, status int); INSERT INTO sale VALUES (1, {0});
        CREATE TABLE log (line text); CREATE VIEW code AS SELECT 1 AS n
    """
    return [new_database(stores, "sqlite", script.format(n)) for n in (1, 2)]


@pytest.mark.parametrize("name", ["status", "STATUS", "stat*", "?tatus"])
@pytest.mark.parametrize("more", [(), ("--explain",), ("--tables", "s*")])
def test_a_name_that_is_both_a_table_and_a_column_is_refused(sides, name, more):
    refusal = diff(*sides, "--exclude", name, *more).refusal
    assert "the table 'status' and the column 'status' of 'sale'" in refusal


def test_a_name_that_is_both_a_view_and_a_column_is_refused(sides):
    assert "the table 'code' and the column" in diff(*sides, "--exclude", "code").refusal


def test_each_flag_that_the_refusal_advises_leaves_out_only_what_it_names(sides):
    refusal = " ".join(diff(*sides, "--exclude", "status").refusal.split())
    [(table, column)] = re.findall(r"table with (.*), or the column with (.*)\.", refusal)
    assert diff(*sides, *shlex.split(table)).breaks == {"field_divergence": 1}
    assert diff(*sides, *shlex.split(column)).breaks == {"missing": 1, "phantom": 1}
    assert diff(*sides, *shlex.split(table), "--exclude", "status").breaks == {}


def test_a_table_that_one_side_has_is_not_taken_for_a_column_that_the_other_lost(stores):
    script = "CREATE TABLE sale (id int, status int); CREATE TABLE status (id int)"
    source = new_database(stores, "sqlite", script)
    target = new_database(stores, "sqlite", "CREATE TABLE sale (id int)")
    assert "--exclude-table status" in diff(source, target, "--exclude", "status").refusal


def test_a_name_that_is_both_a_file_and_a_field_of_documents_is_refused():
    for side in "ab":
        Path(side).mkdir()
        Path(side, "status.jsonl").write_text('{"id": 1}\n')
        Path(side, "sale.jsonl").write_text(f'{{"id": 1}}\n{{"id": 2, "status": "{side}"}}\n')
    flags = "--tables", "*", "--key", "id"
    assert "matches both" in diff("a", "b", *flags, "--exclude", "status").refusal
    assert outcomes(diff("a", "b", "--key", "id", "--exclude-table", "status")) == {
        "sale": "failed"
    }


def test_exclude_still_takes_a_table_whose_name_is_no_column(sides):
    answer = diff(*sides, "--exclude", "log")
    assert (answer.json["left_out"]["excluded"], answer.codes) == (["log"], ["tables_left_out"])


def test_a_pattern_is_refused_if_it_matches_more_than_a_loader_added(stores):
    script = "CREATE TABLE t (id int, _dlt_id text, _note text); CREATE TABLE _dlt_loads (id int)"
    sides = [new_database(stores, "sqlite", script) for _ in range(2)]
    assert "the column '_note'" in diff(*sides, "--exclude", "_*").refusal
    assert diff(*sides, "--exclude", "_dlt_*").json["tables"]["t"]["scope"]["left_out"] == [
        "_dlt_id"
    ]


def test_exclude_table_takes_lists_and_patterns_and_reports_one_that_matches_nothing(sides):
    answer = diff(*sides, "--exclude-table", "s*,nosuch", "--exclude-table", "code")
    assert outcomes(answer) == {"log": "passed"}
    assert answer.json["left_out"]["excluded"] == ["sale", "status", "code"]
    assert "'nosuch', given for --exclude-table, matched nothing" in answer.said


@pytest.mark.parametrize(
    "flags", ["--table sale", "--table sale --table log", "--query 'SELECT 1' --target-table log"]
)
def test_exclude_table_is_refused_where_it_could_have_no_effect(sides, flags):
    assert "--exclude-table" in diff(*sides, "--exclude-table", "log", *shlex.split(flags)).refusal


def test_python_and_init_exclude_tables_too(sides):
    found = recon_assets.diff(*sides, exclude_table="status")
    assert found.breaks.select("table", "columns").rows() == [("sale", ["status"])]
    with pytest.raises(recon_assets.ReconError, match='table with exclude_table="status"'):
        recon_assets.diff(*sides, exclude="status")
    recon("init", *sides, "--exclude-table", "s*")
    [spec] = Path("profiles").iterdir()
    assert sorted(recon("run", spec.stem, "--json").json["tables"]) == ["code", "log"]
