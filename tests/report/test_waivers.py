"""Printed waivers are pasted into a profile, given reasons, and accept only what was found."""

import random
from pathlib import Path

import pytest
import yaml

import recon_assets
from tests.command import Place, diff, recon
from tests.databases import execute, new_database
from tests.projects import write_profile, write_project

NAMES = [
    *("plain", "a*", "ab", "a?", "null", "no", "007", "x: y", "#x", "it's", 'q"q', "a\\*b", "[z]"),
    *(" edge ", "two\nlines", "tab\t", "größe", "\u202eevil", "😀", "a, b}", "\x1b[31m", "w" * 300),
]


def quoted(name):
    return '"{}"'.format(name.replace('"', '""'))


def tables(names, rule=""):
    return "".join(f"CREATE TABLE {name} (id int PRIMARY KEY, v int {rule});" for name in names)


def printed(text):
    """The YAML that ends an output."""
    after = text.rpartition("\nwaivers  ")[2]
    return after.partition("\n\n")[2]


def with_reasons(text):
    return text.replace('reason: ""', "reason: Agreed with the owner.")


def standing(answer, key):
    return sorted((one["table"], one["kind"], *one["columns"]) for one in answer.json[key])


@pytest.mark.parametrize("seed", range(4))
def test_pasted_waivers_accept_what_was_found_and_nothing_that_is_lost_later(stores, seed):
    """The oracle is the list of the rules that each target was built without."""
    draw = random.Random(seed)
    names = ["a*", "ab", *draw.sample(NAMES[3:], 9)]
    places = [(table, column) for table in names for column in names[:2] + names[-4:]]
    first = {("a*", "a*"), *draw.sample(places, 20)} - {("ab", "ab"), ("a*", "ab"), ("ab", "a*")}

    def database(without):
        def columns(table):
            own = (column for name, column in places if name == table)
            return ", ".join(
                f"{quoted(c)} int {'' if (table, c) in without else 'NOT NULL'}" for c in own
            )

        script = (f"CREATE TABLE {quoted(t)} (id int PRIMARY KEY, {columns(t)});" for t in names)
        return new_database(stores, "sqlite", "".join(script))

    source, target = database(()), database(first)
    text = printed(diff(source, target, "--structure", as_json=False).stdout)
    Path("waivers.yaml").write_text(text)
    flags = "--structure", "--profile", "waivers.yaml"
    assert "needs a reason" in diff(source, target, *flags).refusal
    Path("waivers.yaml").write_text(with_reasons(text))
    accepted = diff(source, target, *flags)
    assert (accepted.exit, accepted.json["assurance"]) == (0, "partial")
    later = diff(source, database(places), *flags)
    assert standing(later, "structure_waived") == sorted((t, "not_null", c) for t, c in first)
    assert standing(later, "structure") == sorted(
        (t, "not_null", c) for t, c in set(places) - first
    )


def test_a_waiver_accepts_no_other_check_or_index_of_its_columns(stores):
    table = "CREATE TABLE t (id int PRIMARY KEY, a int, b int {});"
    long = f", CHECK (a NOT IN ({', '.join(map(str, range(100)))}))"
    checks, index = (", CHECK (a > 0)", long, ", CHECK (a < 900)"), "CREATE INDEX {} ON t ({});"
    narrow = index.format("one", "b")
    source, target, worse = (
        new_database(stores, "sqlite", script)
        for script in (
            table.format("".join(checks)) + narrow + index.format("both", "a, b"),
            table.format(checks[2]) + narrow,
            table.format(""),
        )
    )
    text = printed(diff(source, target, "--structure", as_json=False).stdout)
    Path("w.yaml").write_text(with_reasons(text))
    assert diff(source, target, "--structure", "--profile", "w.yaml").exit == 0
    answer = diff(source, worse, "--structure", "--profile", "w.yaml")
    assert standing(answer, "structure") == [("t", "check", "a"), ("t", "index", "b")]


@pytest.mark.parametrize(
    ("own", "waived", "later"),
    [
        ("v numeric(12, 2)", "v numeric(11, 2)", ("v numeric(12, 2)", "v real")),
        ("v varchar(20)", "v varchar(10)", ("v varchar(900)", "v varchar(10)")),
        ("v int DEFAULT 1", "v int DEFAULT 2", ("v int DEFAULT 1", "v int DEFAULT 3")),
        ("v int CHECK (v > 1)", "v int CHECK (v > 0)", ("v int CHECK (v > 1)", "v int")),
    ],
)
def test_a_waiver_for_a_weaker_counterpart_accepts_no_other_one(stores, own, waived, later):
    source, target, *changed = (
        new_database(stores, "mariadb", f"CREATE TABLE t (id int PRIMARY KEY, {column})")
        for column in (own, waived, *later)
    )
    text = printed(diff(source, target, "--structure", as_json=False).stdout)
    Path("w.yaml").write_text(with_reasons(text))
    flags = "--structure", "--profile", "w.yaml"
    assert (diff(source, target, *flags).exit, diff(*changed, *flags).exit) == (0, 1)


def test_a_waiver_for_a_changed_view_does_not_accept_its_loss(stores):
    source, changed, without = (
        new_database(stores, "sqlite", tables("t") + view)
        for view in ("CREATE VIEW w AS SELECT 1 AS n", "CREATE VIEW w AS SELECT 2 - 1 AS n", "")
    )
    text = printed(diff(source, changed, "--structure", as_json=False).stdout)
    Path("w.yaml").write_text(with_reasons(text))
    flags = "--structure", "--profile", "w.yaml"
    assert (diff(source, changed, *flags).exit, diff(source, without, *flags).exit) == (0, 1)


@pytest.mark.parametrize(
    ("waived", "later", "exit_code"),
    [
        ("ALTER SEQUENCE t_id_seq CYCLE", "NO CYCLE RESTART 1", 1),
        ("ALTER SEQUENCE t_id_seq RESTART 20", "RESTART 30", 0),  # still behind, and no more
        ("CREATE OR REPLACE TRIGGER one AFTER INSERT ON t EXECUTE FUNCTION f('b')", None, 1),
    ],
)
def test_a_waiver_for_one_fault_of_an_object_accepts_no_other(stores, waived, later, exit_code):
    script = """
        CREATE TABLE t (id serial PRIMARY KEY); SELECT setval('t_id_seq', 50);
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER one AFTER INSERT ON t EXECUTE FUNCTION f('a');
    """
    source, target = (new_database(stores, "postgresql", script + x) for x in ("", waived))
    text = printed(diff(source, target, "--structure", as_json=False).stdout)
    Path("w.yaml").write_text(with_reasons(text))
    flags = source, target, "--structure", "--profile", "w.yaml"
    assert diff(*flags).exit == 0
    change = f"ALTER SEQUENCE t_id_seq {later}" if later else "ALTER TABLE t DISABLE TRIGGER one"
    execute(target, change)
    assert diff(*flags).exit == exit_code


def test_every_waiver_is_printed_where_the_findings_are_cut_short(stores):
    columns = ", ".join(f"c{n} int {{0}}" for n in range(60))
    script = f"CREATE TABLE t (id int PRIMARY KEY, {columns});"
    shared = [f"s{n}" for n in range(60)]
    source, target = (
        new_database(stores, "sqlite", script.format(rule) + tables(shared, rule))
        for rule in ("NOT NULL", "")
    )
    shown = diff(source, target, "--structure", as_json=False).stdout
    assert "And 21 more. The JSON has them all." in shown
    assert shown.count("v NOT NULL") == 1
    assert "60 tables: s0, s1, s10, …" in shown
    waivers = yaml.safe_load(printed(shown))["waive"]
    assert len(waivers) == 61
    assert [sorted(x["table"]) for x in waivers if x["columns"] == ["v"]] == [sorted(shared)]


@pytest.fixture
def sides(stores):
    return [new_database(stores, "sqlite", tables("tu", rule)) for rule in ("NOT NULL", "")]


def test_a_shipped_profile_is_extended_and_ones_own_gets_only_the_entries(sides):
    flags = *sides, "--structure"
    whole = yaml.safe_load(printed(diff(*flags, "--profile", "financial", as_json=False).stdout))
    assert (whole["extends"], len(whole["waive"])) == ("financial", 1)
    own = write_profile()
    entries = printed(diff(*flags, *own, as_json=False).stdout)
    with Path("mine.yaml").open("a") as file:
        file.write(f"waive:\n{with_reasons(entries)}")
    assert diff(*flags, *own).exit == 0


def test_a_file_of_waivers_extends_the_profile_and_is_never_replaced_once_it_has_reasons(sides):
    flags, first, second = (*sides, "--structure"), Path("first.yaml"), Path("more/second.yaml")
    for _ in range(2):
        shown = diff(*flags, "--waivers-out", first, as_json=False).stdout
    assert ("first.yaml: 1 waiver." in shown, "reason:" in shown) == (True, False)
    first.write_text(with_reasons(first.read_text()))
    assert "Name a new file" in diff(*flags, "--profile", first, "--waivers-out", first).refusal
    execute(sides[0], "CREATE INDEX by_v ON t (v)")
    second.parent.mkdir()
    assert diff(*flags, "--profile", first, "--waivers-out", second).exit == 1
    second.write_text(with_reasons(second.read_text()))
    answer = diff(*flags, "--profile", second)
    assert (answer.exit, answer.json["structure_counts"]["waived"]) == (0, 3)


def test_a_file_of_waivers_needs_structure_and_replaces_no_other_file(sides):
    assert "needs --structure" in diff(*sides, "--waivers-out", "w.yaml").refusal
    assert "End it in .yaml" in diff(*sides, "--structure", "--waivers-out", "w.txt").refusal
    write_profile()
    assert "Name a new file" in diff(*sides, "--structure", "--waivers-out", "mine.yaml").refusal


def test_python_prints_the_same_waivers(sides):
    found = recon_assets.diff(*sides, structure=True)
    assert printed(f"{found}\n") == printed(diff(*sides, "--structure", as_json=False).stdout) != ""


def test_a_recorded_run_prints_waivers_for_its_spec(sides):
    write_project(Place(sides[0]), {"copy": Place(sides[1])}, tables={}, structure=True)
    entries = printed(recon("run", "orders").stdout)
    with Path("profiles/orders.yaml").open("a") as file:
        file.write(f"waive:\n{with_reasons(entries)}")
    assert recon("run", "orders").exit == 0
