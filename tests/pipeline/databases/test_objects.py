"""The objects of no table, and waivers, from a run's options to its verdict and its records."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

import recon_assets
from recon_assets.engines.sql.sqlite.table import SqliteDatabase
from recon_assets.support.errors import ReadError
from tests.command import Place, diff, recon
from tests.databases import execute, new_database, outcomes
from tests.projects import write_project

TABLES = "".join(
    f"CREATE TABLE {name} (id int PRIMARY KEY, n int); INSERT INTO {name} VALUES (1, 1);"
    for name in "ab"
)
VIEW = "CREATE VIEW small AS SELECT id FROM a WHERE n < 5;"
TRIGGER = "CREATE TRIGGER stop BEFORE DELETE ON a BEGIN SELECT RAISE(ABORT, 'no'); END;"
REASON = "Nothing reads it now."


@pytest.fixture
def sides(stores):
    def make(source=VIEW, target=""):
        return [new_database(stores, "sqlite", TABLES + more) for more in (source, target)]

    return make


def waiving(*waivers):
    listed = [one | {"reason": REASON} for one in waivers]
    Path("move.yaml").write_text(json.dumps({"name": "move", "version": 1, "waive": listed}))
    return "--structure", "--profile", "move.yaml"


def verdict(answer):
    return answer.exit, answer.json["assurance"]


def names(answer, part="structure"):
    return [one["name"] for one in answer.json[part]]


def test_a_lost_view_fails_a_database_whose_tables_all_pass(sides):
    answer = diff(*sides(), "--structure", "--evidence", "signed")
    assert (answer.exit, answer.json["outcome"], names(answer)) == (1, "failed", ["small"])
    assert outcomes(answer) == {"a": "passed", "b": "passed"}
    assert answer.json["left_out"]["source"] == {}
    parts = answer.json["objects"], *answer.json["tables"].values()
    kept = sum(part["structure_counts"]["kept"] for part in parts)
    assert answer.json["structure_counts"] == {"kept": kept, "lost": 1, "unproven": 0, "waived": 0}
    schema = Path(recon_assets.__file__).with_name("schemas") / "result.schema.json"
    Draft202012Validator(json.loads(schema.read_text())).validate(answer.json)
    manifest = json.loads(Path("signed/manifest.json").read_text())
    assert (manifest["outcome"], manifest["objects"]) == ("failed", answer.json["objects"])
    assert recon("verify", "signed").exit == 0


def test_a_faithful_copy_is_verified(sides):
    assert verdict(diff(*sides(VIEW + TRIGGER, VIEW + TRIGGER), "--structure")) == (0, "verified")


@pytest.mark.parametrize(
    ("flags", "lost"),
    [
        ((), ["small", "stop"]),
        (("--table", "a"), ["stop"]),
        (("--table", "a", "--table", "b"), ["stop"]),
        (("--tables", "a,small"), ["small", "stop"]),
        (("--tables", "a"), ["stop"]),
        (("--tables", "*"), ["small", "stop"]),
        (("--exclude-table", "a"), ["small"]),
        (("--exclude-table", "sm*"), ["stop"]),
    ],
)
def test_only_the_objects_in_scope_are_compared(sides, flags, lost):
    both = sides(VIEW + TRIGGER, VIEW.replace("5", "6"))
    assert names(diff(*both, "--structure", *flags)) == lost


def test_a_choice_of_tables_says_that_it_left_out_the_other_objects(sides):
    answer = diff(*sides(), "--structure", "--tables", "a")
    assert "structure_of_chosen" in [one["kind"] for one in answer.json["statement"]["limits"]]
    assert answer.json["left_out"]["source"] == {"small": "view"}


def test_a_lost_view_is_still_listed_where_a_table_has_no_counterpart(sides):
    both = sides(f"{VIEW} CREATE TABLE c (id int)")
    assert (names(answer := diff(*both, "--structure")), answer.exit) == (["small"], 3)
    assert diff(*both, "--structure", "--shared-only").exit == 1


def test_an_inventory_that_cannot_be_read_gives_no_verdict(sides, monkeypatch):
    def failing(self):
        raise ReadError("core", "the catalog is locked")

    monkeypatch.setattr(SqliteDatabase, "inventory", failing)
    answer = diff(*sides(), "--structure")
    assert (answer.json["outcome"], "catalog is locked" in answer.said) == ("inconclusive", True)


def test_an_engine_with_no_inventory_is_not_verified(stores):
    views = (new_database(stores, "sqlite", "CREATE VIEW v AS SELECT 1 AS n") for _ in "ab")
    answer = diff(*(f"sqlalchemy+sqlite:///{one}" for one in views), "--structure")
    assert verdict(answer) == (0, "partial")


def test_the_two_compared_schemas_are_not_listed_as_left_out(stores):
    script = "".join(f"CREATE SCHEMA {one}; CREATE TABLE {one}.t (n int);" for one in "abc")
    file = new_database(stores, "duckdb", script)
    left_out = diff(file, file, "--schema", "a", "--target-schema", "b").json["left_out"]
    assert left_out["source"] == left_out["target"] == {"c.*": "schema"}


def test_sequences_of_one_name_in_two_schemas_are_told_apart(stores):
    script = f"{TABLES} CREATE SCHEMA s; CREATE SEQUENCE s.n; CREATE SEQUENCE n START 9;"
    source, target = (new_database(stores, "postgresql", script) for _ in "ab")
    assert verdict(diff(source, target, "--structure")) == (0, "verified")
    execute(target, "DROP SEQUENCE s.n")
    assert names(diff(source, target, "--structure")) == ["s.n"]


@pytest.mark.usefixtures("clock")
def test_a_view_with_no_data_is_judged_by_its_definition_and_its_rows_are_skipped(stores):
    script = f"{TABLES} CREATE MATERIALIZED VIEW total AS SELECT sum(n) FROM a WITH {{}} DATA"
    full, empty, twin = (
        new_database(stores, "postgresql", script.format(word)) for word in ("", "NO", "NO")
    )
    assert (names(lost := diff(full, empty, "--structure")), lost.exit) == (["total"], 1)
    kept = diff(empty, twin, "--structure")
    assert (kept.exit, list(kept.json["left_out"]["skipped"])) == (0, ["total"])
    assert diff(full, empty).json["outcome"] == "inconclusive"
    write_project(Place(full), {"copy": Place(empty)}, tables={}, structure=True)
    assert recon("run", "orders").exit == 1


def test_a_waiver_tells_apart_tables_of_one_name_in_two_schemas(stores):
    script = "CREATE SCHEMA s; CREATE TABLE t (n int {0}); CREATE TABLE s.t (n int {0})"
    both = (new_database(stores, "duckdb", script.format(rule)) for rule in ("NOT NULL", ""))
    answer = diff(*both, *waiving({"kind": "not_null", "table": "t"}))
    assert [one["table"] for one in answer.json["structure"]] == ["s.t"]


def test_waivers_turn_a_failure_into_a_partial_pass_and_leave_the_digests(sides):
    both = sides(VIEW + TRIGGER)
    assert names(diff(*both, *waiving({"kind": "view", "name": "sm*"}))) == ["stop"]
    answer = diff(*both, *waiving({"kind": "view"}, {"kind": "trigger", "table": ["a"]}))
    assert (verdict(answer), "unused_rule" in answer.codes) == ((0, "partial"), False)
    waived = [(one["name"], one["was"], one["reason"]) for one in answer.json["structure_waived"]]
    assert waived == [("small", "lost", REASON), ("stop", "lost", REASON)]
    assert outcomes(answer, "digests") == outcomes(diff(*both), "digests")


def test_a_waiver_can_accept_what_is_unproven(sides):
    answer = diff(*sides("", TRIGGER), "--table", "a", *waiving({"kind": "trigger"}))
    assert [one["was"] for one in answer.json["structure_waived"]] == ["unproven"]
    assert (verdict(answer), answer.json["structure_not_compared"]) == ((0, "partial"), [])


@pytest.mark.parametrize("flags", [(), ("--table", "a")])
def test_a_waiver_that_matches_nothing_is_reported_and_weakens_nothing(sides, flags):
    both, (_, *profile) = sides(TRIGGER, TRIGGER), waiving({"kind": "trigger", "table": "a"})
    answer = diff(*both, *flags, *profile, "--structure")
    assert verdict(answer) == (0, "verified")
    assert answer.said.count("Waivers that matched nothing: trigger of a.") == 1
    assert "unless --structure is on" in diff(*both, *flags, *profile).said


@pytest.mark.usefixtures("clock")
class TestInASpec:
    @pytest.fixture
    def project(self, sides):
        source, copy = sides(VIEW + TRIGGER, TRIGGER)

        def write(tables=None, more=None, **spec):
            targets = {"copy": Place(copy), **(more or {})}
            write_project(Place(source), targets, tables=tables or {}, **spec)
            return copy

        return write

    def run(self):
        return recon("run", "orders", "--json")

    def ledger(self, query):
        with closing(sqlite3.connect(".recon/ledger.db")) as db:
            return db.execute(query).fetchall()

    def test_a_lost_view_fails_the_run_and_alerts_until_it_is_back(self, project):
        copy = project(structure=True)
        assert "view small" in recon("check").stdout
        assert (self.run().exit, recon("verify", ".recon/archive").exit) == (1, 0)
        assert self.ledger("SELECT outcome FROM recon_runs") == [("failed",)]
        standing = "SELECT summary FROM alerts WHERE kind = 'structure' AND resolved_at IS NULL"
        [(summary,)] = self.ledger(standing)
        assert "view small in copy" in summary
        execute(copy, VIEW)
        assert (verdict(self.run()), self.ledger(standing)) == ((0, "verified"), [])

    def test_each_target_has_its_own_objects(self, project, stores):
        whole = Place(new_database(stores, "sqlite", TABLES + VIEW + TRIGGER))
        project(more={"whole": whole}, structure=True)
        answer = self.run()
        found = {name: one["outcome"] for name, one in answer.json["targets"].items()}
        assert (found, names(answer)) == ({"copy": "failed", "whole": "passed"}, ["small"])

    @pytest.mark.parametrize(
        ("spec", "expected"),
        [
            ({"waive": [{"kind": "view", "reason": REASON}]}, (0, "partial")),
            ({"equality": "move.yaml"}, (0, "partial")),
            ({"tables": {"*": {"waive": [{"kind": "view", "reason": REASON}]}}}, (0, "partial")),
            ({"tables": {"sm*": {"waive": [{"kind": "view", "reason": REASON}]}}}, (0, "partial")),
            ({"tables": {"a": {"waive": [{"kind": "view", "reason": REASON}]}}}, (1, "verified")),
            ({"tables": {"sm*": {"skip": REASON}}}, (0, "verified")),
            ({"structure": False, "tables": {"*": {"structure": True}}}, (1, "verified")),
            ({"structure": False, "tables": {"a": {"structure": True}}}, (0, "verified")),
        ],
    )
    def test_the_top_level_and_the_entries_that_match_apply(self, project, spec, expected):
        waiving({"kind": "view"})
        project(**{"structure": True} | spec)
        assert verdict(self.run()) == expected

    def test_an_entrys_waiver_covers_only_its_tables(self, project):
        waive = {"waive": [{"kind": "trigger", "reason": REASON}]}
        execute(project({"b": waive}, structure=True), f"{VIEW} DROP TRIGGER stop")
        answer = self.run()
        assert (names(answer), "matched nothing: trigger." in answer.said) == (["stop"], True)
        project({"a": waive}, structure=True)
        assert verdict(self.run()) == (0, "partial")

    def test_a_new_waiver_in_the_profile_is_a_new_version_of_the_spec(self, project):
        project(structure=True, equality="move.yaml")
        specs = []
        for waivers in ([], [{"kind": "view"}]):
            waiving(*waivers)
            manifest = Path(self.run().json["evidence"], "manifest.json")
            specs.append(json.loads(manifest.read_text())["spec"])
        assert specs[0]["hash"] != specs[1]["hash"]
        assert [one["reason"] for one in specs[1]["profile_waivers"]] == [REASON]
