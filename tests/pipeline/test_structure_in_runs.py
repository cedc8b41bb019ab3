"""`--structure` beside the other features: sensitive columns, chosen tables and later checks."""

import gzip
from pathlib import Path

import pytest

from tests.command import Place, diff, recon
from tests.databases import execute, new_database
from tests.projects import write_project

TABLES = "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int PRIMARY KEY);"


def all_that_was_written(*answers):
    files = (path for path in Path(".recon").rglob("*") if path.is_file())
    stored = (
        gzip.decompress(x.read_bytes()) if x.suffix == ".gz" else x.read_bytes() for x in files
    )
    said = (one.stdout + one.stderr for one in answers)
    return "".join([*said, *(one.decode(errors="replace") for one in stored)])


@pytest.mark.parametrize("left_out", [{"exclude": ["ssn"]}, {"columns": ["v"]}])
def test_the_definitions_on_a_sensitive_column_that_is_not_compared_stay_hidden(stores, left_out):
    script = """
        CREATE TABLE t (id int PRIMARY KEY, v int, ssn text DEFAULT 'hush1' CHECK (ssn <> '{}'));
        CREATE INDEX one ON t (v) WHERE ssn = 'hush2'
    """
    own, copy = (
        Place(new_database(stores, "sqlite", script.format(x)), "t") for x in ("hush3", "hush4")
    )
    write_project(own, {"copy": copy}, structure=True, sensitive=["ssn"], **left_out)
    written = all_that_was_written(recon("run", "orders"), recon("check", "--setup"))
    assert "CHECK on ssn" in written
    assert "hush" not in written


@pytest.mark.parametrize("in_the_target", ["enum('hush1', 'hush2')", "datetime"])
def test_the_labels_of_a_sensitive_enum_are_in_no_evidence_or_message(stores, in_the_target):
    script = "CREATE TABLE t (id int PRIMARY KEY, e {})"
    own, copy = (
        Place(new_database(stores, "mariadb", script.format(x)), "t")
        for x in ("enum('hush1', 'hush2')", in_the_target)
    )
    write_project(own, {"copy": copy}, structure=True, sensitive=["e"])
    written = all_that_was_written(recon("run", "orders"), recon("check", "--setup"))
    assert "enum" in written
    assert "hush" not in written


def test_the_end_of_a_sensitive_columns_sequence_is_not_shown(stores):
    script = "CREATE TABLE t (id int PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY (MAXVALUE {}))"
    own, copy = (
        Place(new_database(stores, "postgresql", script.format(x)), "t")
        for x in (1999999999, 1424242424)
    )
    write_project(own, {"copy": copy}, structure=True, sensitive=["n"])
    written = all_that_was_written(recon("run", "orders"))
    assert "ends sooner" in written
    assert "1424242424" not in written


def test_a_pass_without_a_shared_column_does_not_claim_the_shared_columns(stores):
    script = "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, {})"
    sides = (Place(new_database(stores, "sqlite", script.format(v)), "t") for v in (1, 2))
    found = diff(*sides, "--structure", "--exclude", "v").json
    assert found["assurance"] == "partial"
    assert found["statement"]["headline"].startswith("1 row, equal in the columns compared;")


def test_junit_passes_no_objects_that_were_not_compared(stores):
    sides = [new_database(stores, "sqlite", TABLES + x) for x in ("CREATE VIEW v AS SELECT 1", "")]
    flags = "--structure", "--report", "r.xml"
    assert diff(*sides, "--tables", "t,u", *flags).exit == 0
    assert "(objects of no table)" not in Path("r.xml").read_text()
    assert diff(*sides, *flags).exit == 1
    assert "(objects of no table)" in Path("r.xml").read_text()


def test_a_view_that_only_shares_its_name_with_a_chosen_copy_is_out_of_scope(stores):
    views = "CREATE VIEW old AS SELECT 1 AS n; CREATE VIEW new AS SELECT {} AS n"
    sides = (new_database(stores, "sqlite", TABLES + views.format(n)) for n in (2, 1))
    chosen = "--table", "t", "--table", "old", "--target-table", "t", "--target-table", "new"
    found = diff(*sides, *chosen, "--structure").json
    assert (found["outcome"], found["structure"]) == ("passed", [])
    assert (found["left_out"]["source"], found["left_out"]["target"]) == (
        {"new": "view"},
        {"old": "view"},
    )


def test_a_run_over_views_alone_says_that_their_structure_was_compared(stores):
    views = (f"CREATE VIEW v AS SELECT {one} AS n" for one in ("1", "2 - 1"))
    found = diff(*(new_database(stores, "sqlite", view) for view in views), "--structure").json
    assert (found["structure_counts"]["lost"], found["statement"]["with_structure"]) == (1, True)


def test_a_spec_that_compares_the_structure_of_no_table_does_not_say_that_it_did(stores):
    own, copy = (Place(new_database(stores, "sqlite", TABLES)) for _ in range(2))
    write_project(own, {"copy": copy}, structure=True, tables={"?": {"structure": False}})
    assert recon("run", "orders", "--json").json["statement"]["with_structure"] is False


@pytest.mark.parametrize("structure", [True, False])
def test_a_live_check_says_that_it_did_not_compare_the_structure_again(stores, structure):
    script = f"{TABLES} CREATE VIEW v AS SELECT 1; CREATE UNIQUE INDEX one ON t (-id)"
    own, copy = (Place(new_database(stores, "sqlite", script)) for _ in range(2))
    write_project(own, {"copy": copy}, structure=structure, tables={})
    bundle = recon("run", "orders", "--json").json["evidence"]
    execute(copy.location, "DROP INDEX one")
    shown = " ".join(recon("verify", bundle, "--live").stdout.split())
    assert ("Their structure was not checked again." in shown) is structure
