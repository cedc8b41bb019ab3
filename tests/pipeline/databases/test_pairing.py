import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import psycopg
import pymongo
import pytest

from tests.command import diff, recon
from tests.databases import outcomes


@pytest.fixture
def databases(stores):
    url = stores.postgresql.database()
    with psycopg.connect(url) as connection:
        connection.execute("""
            CREATE TABLE order_line (id int PRIMARY KEY, qty int) PARTITION BY RANGE (id);
            CREATE TABLE order_line_0 PARTITION OF order_line DEFAULT;
            CREATE TABLE log (line text);
            CREATE TABLE same (id int PRIMARY KEY);
            CREATE VIEW a_view AS SELECT 1;
            INSERT INTO order_line VALUES (1, 1), (2, 2);
            INSERT INTO log VALUES ('a'), ('a');
            INSERT INTO same VALUES (1);
        """)
    run("""
        CREATE TABLE OrderLine (Id int, Qty int); INSERT INTO OrderLine VALUES (1, 1), (2, 9);
        CREATE TABLE Log (Line text); INSERT INTO Log VALUES ('a');
        CREATE TABLE Same (Id int); INSERT INTO Same VALUES (1);
    """)
    return url, "copy.db"


def run(script):
    with closing(sqlite3.connect("copy.db")) as database:
        database.executescript(script)


def test_every_table_is_paired_and_one_with_no_key_is_a_bag(databases):
    answer = diff(*databases)
    assert answer.breaks == {"missing": 1, "field_divergence": 1}
    assert answer.json["rows"] == {"source": 5, "target": 4}
    assert {
        name: (t["outcome"], t["scope"]["mode"]) for name, t in answer.json["tables"].items()
    } == {
        "log": ("failed", "bag"),
        "order_line": ("failed", "keyed_bag"),
        "same": ("passed", "keyed_bag"),
    }


def test_the_output_ends_with_a_line_for_each_table(databases):
    run("CREATE TABLE extra (id int)")
    lines = [" ".join(line.split()) for line in diff(*databases, as_json=False).stdout.splitlines()]
    assert lines[-4:] == [
        "log FAILED 2 1 1 as a bag",
        "order_line FAILED 2 2 1 qty 1",
        "same PASSED 1 1 0",
        "extra INCONCLUSIVE only in the target",
    ]


def test_a_table_on_one_side_only_gives_no_verdict_until_it_is_excluded(databases):
    run("CREATE TABLE extra (id int)")
    answer = diff(*databases, "--exclude", "log,order_line.qty")
    assert (answer.exit, answer.json["unpaired_tables"]) == (3, {"source": [], "target": ["extra"]})
    answer = diff(*databases, "--exclude", "log,order_line.qty,extra")
    assert answer.breaks == {}
    assert answer.codes == ["tables_left_out", "objects_left_out", "columns_left_out"]


def test_drift_in_one_table_leaves_the_others_checked(databases):
    run("ALTER TABLE Log ADD fee int")
    answer = diff(*databases)
    assert (answer.exit, answer.json["columns"]) == (3, {"order_line.qty": 1})


def test_the_breaks_of_every_table_go_to_one_file(databases):
    diff(*databases, "--breaks-out", "breaks.jsonl")
    rows = [json.loads(line) for line in Path("breaks.jsonl").read_text().splitlines()]
    assert [(row["table"], row["key"], row["target"]) for row in rows] == [
        ("log", '{"line": "a"}', None),
        ("order_line", '{"id": "2"}', '{"qty": "9"}'),
    ]


def test_a_flag_for_one_table_is_refused(databases):
    assert "--key is for one table" in diff(*databases, "--key", "id").refusal


@pytest.mark.parametrize("engine", ["mariadb", "duckdb", "mongodb"])
def test_each_kind_of_database_lists_its_tables(stores, engine):
    place = stores[engine].write({"id": "integer"}, [(1,)])
    run("CREATE TABLE other (id int)")
    assert place.table in diff(place.location, "copy.db").json["unpaired_tables"]["source"]


def two_files(script, source="", target=""):
    for name, own in (("a.db", source), ("b.db", target)):
        with closing(sqlite3.connect(name)) as database:
            database.executescript(f"{script}; {own}")
    return "a.db", "b.db"


@pytest.mark.parametrize(
    ("index", "table"),
    [
        ("fts4(note)", "orders_data"),
        ("fts5(note)", "orders_segments"),
        ("fts5(v, content='orders_content', content_rowid='id')", "orders_content"),
    ],
)
def test_a_table_that_is_named_like_part_of_a_search_index_is_compared(index, table):
    script = f"CREATE TABLE {table} (id integer PRIMARY KEY, v int); "
    script += f"CREATE VIRTUAL TABLE orders USING {index}; INSERT INTO {table} VALUES (1, 100)"
    answer = diff(*two_files(script, target=f"UPDATE {table} SET v = 999"))
    assert outcomes(answer)[table] == "failed"
    assert answer.json["left_out"]["source"]["orders_docsize"] == "shadow table"


def test_a_search_index_that_keeps_no_content_is_compared_by_what_it_stores():
    fill = "INSERT INTO words (rowid, note) VALUES (1, '{}')".format
    script = "CREATE VIRTUAL TABLE words USING fts5(note, content='')"
    assert diff(*two_files(script, fill("apple"), fill("pear"))).exit == 1


def test_every_object_that_is_left_out_is_counted_and_named(databases):
    with psycopg.connect(databases[0]) as connection:
        connection.execute("CREATE MATERIALIZED VIEW sums AS SELECT 1; CREATE SEQUENCE numbers")
    run("CREATE VIEW recent AS SELECT 1")
    assert diff(*databases, "--exclude", "log").json["left_out"] == {
        "excluded": ["log", "Log"],
        "source": {"a_view": "view", "numbers": "sequence", "sums": "materialized view"},
        "target": {"recent": "view"},
    }
    shown = diff(*databases, "--report", "report.html", as_json=False).stdout
    for said in (shown, Path("report.html").read_text()):
        assert "Objects of the source not compared: view a_view, sequence numbers" in said


@pytest.mark.parametrize("engine", ["mariadb", "duckdb", "mongodb"])
def test_each_kind_of_database_names_its_views(stores, engine):
    if engine == "mongodb":
        place = stores.mongodb.write({"id": "integer"}, [(1,)])
        with pymongo.MongoClient(place.location) as client:
            client.get_default_database().command("create", f"{place.table}_v", viewOn=place.table)
    else:
        place = stores[engine].create("id int", "", "CREATE VIEW $T_v AS SELECT 1")
    run("CREATE TABLE other (id int)")
    assert diff(place.location, "copy.db").json["left_out"]["source"][f"{place.table}_v"] == "view"


TWO_TABLES = "; ".join(
    f"CREATE TABLE {name} (id integer PRIMARY KEY, v text, n int); "
    f"INSERT INTO {name} VALUES (1, '7', 1)"
    for name in ("bad", "good", "third")
)


def test_a_table_that_is_named_again_is_compared_too():
    sides = two_files(TWO_TABLES, target="UPDATE bad SET v = '07'")
    answer = diff(*sides, "--table", "bad", "--table", "good", "--key", "n")
    assert (answer.exit, outcomes(answer)) == (1, {"bad": "failed", "good": "passed"})
    crossed = "--table", "bad", "--table", "good", "--target-table", "third"
    assert "once for each table" in diff(*sides, *crossed).refusal
    answer = diff(*sides, *crossed, "--target-table", "bad")
    assert outcomes(answer) == {"bad": "passed", "good": "failed"}
    assert "has no table 'nope'" in diff(*sides, "--table", "nope", "--table", "good").refusal
    Path("a.csv").write_text("id\n")
    assert "a database on each side" in diff("a.db", "a.csv", *crossed[:4]).refusal


@pytest.mark.parametrize(
    "flag", ["--where", "--target-where", "--query", "--sheet", "--version-column", "--deleted"]
)
def test_a_flag_that_chooses_rows_is_not_overridden_in_silence(flag):
    answer = diff(*two_files(TWO_TABLES), "--table", "bad", flag, "n", flag, "id")
    assert f"{flag} is given more than once" in answer.refusal


@pytest.mark.parametrize(
    ("flags", "assurance"),
    [
        ("--cast bad.v=integer", "approximate"),
        ("--cast BAD.v=decimal --abs-tol bad.v=1", "approximate"),
        ("--exclude bad.v", "verified"),
        ("--columns bad.n", "verified"),
        ("--deleted bad.n --deleted third.n=9", "verified"),
    ],
)
def test_an_option_for_one_table_applies_to_that_table_alone(flags, assurance):
    sides = two_files(TWO_TABLES, target="UPDATE bad SET v = '07'; UPDATE good SET v = '07'")
    answer = diff(*sides, *flags.split())
    assert outcomes(answer) == {"bad": "passed", "good": "failed", "third": "passed"}
    assert list(outcomes(answer, "assurance").values()) == [assurance, "verified", "verified"]
    assert "unused_option" not in answer.codes


def test_a_key_a_mapping_and_a_version_can_be_given_for_one_table():
    sides = two_files(TWO_TABLES, target="ALTER TABLE bad RENAME v TO w; UPDATE good SET n = 0")
    answer = diff(*sides, "--map", "bad.v=w", "--key", "third.v", "--version-column", "good.n")
    assert answer.breaks == {"stale": 1}
    assert [scope["key"] for scope in outcomes(answer, "scope").values()] == [["id"], ["id"], ["v"]]


@pytest.mark.parametrize(
    "flags",
    [
        *("--cast nosuch=text", "--abs-tol bad.nosuch=1", "--rel-tol nosuch.n=1"),
        *("--exclude nosuch", "--version-column nosuch", "--deleted nosuch"),
    ],
)
def test_an_option_that_matches_nothing_is_reported_and_lowers_no_assurance(flags):
    answer = diff(*two_files(TWO_TABLES), *flags.split())
    assert (answer.codes, answer.json["assurance"]) == (["unused_option"], "verified")
    assert "nosuch" in answer.said


def test_an_option_that_no_engine_uses_is_reported(stores):
    table = stores.duckdb.create("id int PRIMARY KEY", "(1)")
    with_option = replace(table, location=f"{table.location}?schema=other")
    assert "option 'schema'" in diff(table, with_option).said
    assert "option 'schema'" in diff(table.location, with_option.location, as_json=False).stdout
    file = stores.csv.create("id\n1\n")
    assert (
        "--sheet, the table 't'"
        in diff(file, file, "--key", "id", "--sheet", "a", "--table", "t").said
    )
    assert diff(table, file, "--delimiter", ",").codes == []


def test_a_table_name_stays_text_on_the_terminal():
    name = '"t\x1b[2K[red]\x9b"'
    script = (
        f"CREATE TABLE {name} (id int PRIMARY KEY, {name} int); CREATE VIEW 'v\x1b' AS SELECT 1"
    )
    sides = two_files(script, f"INSERT INTO {name} VALUES (1, 1)")
    for command in (["diff", *sides], ["diff", *sides, "--explain"], ["init", *sides]):
        answer = recon(*command)
        assert "[2K[red]" in answer.stdout or command[0] == "init"
        assert not {"\x1b", "\x9b"} & set(answer.stdout + answer.stderr)


def test_patterns_choose_tables_by_either_name_and_the_rest_are_named(databases):
    answer = diff(*databases, "--tables", "ORDER_*,s?me")
    assert outcomes(answer) == {"order_line": "failed", "same": "passed"}
    assert answer.json["left_out"]["excluded"] == ["log", "Log"]
    assert list(outcomes(diff(*databases, "--tables", "same"))) == ["same"]
    assert "matches 'nope*'" in diff(*databases, "--tables", "same,nope*").refusal
    assert "Drop --table" in diff(*databases, "--tables", "l*", "--table", "log").refusal


def test_a_chosen_table_that_one_side_lacks_gives_no_verdict(databases):
    run("CREATE TABLE sales (id int)")
    answer = diff(*databases, "--tables", "sa*")
    assert (answer.exit, answer.json["unpaired_tables"]["target"]) == (3, ["sales"])


LOADED = """
    ALTER TABLE good ADD _dlt_id text; ALTER TABLE good ADD _DLT_LOAD_ID text;
    ALTER TABLE third ADD _fivetran_synced text; CREATE TABLE _dlt_loads (id int)
"""


def test_the_flag_that_is_printed_for_loader_columns_leaves_out_those_alone():
    script = f"{TWO_TABLES}; ALTER TABLE bad ADD dltype int"
    sides = two_files(script, target=f"{LOADED}; UPDATE bad SET dltype = 1")
    assert "--exclude '_dlt_*,_fivetran_*'" in diff(*sides, as_json=False).stdout
    assert "--exclude '_dlt_*'" in diff(*sides, "--table", "good", as_json=False).stdout
    answer = diff(*sides, "--exclude", "_dlt_*,_fivetran_*")
    assert answer.json["columns"] == {"bad.dltype": 1}
    assert answer.json["tables"]["good"]["scope"]["left_out"] == ["_dlt_id", "_DLT_LOAD_ID"]
    assert "unused_option" not in answer.codes


def test_a_pattern_never_excludes_the_key_and_is_reported_if_it_matches_nothing():
    sides = two_files(TWO_TABLES, target="UPDATE bad SET id = 2, v = 'x'")
    assert diff(*sides, "--table", "bad", "--exclude", "*").breaks == {"missing": 1, "phantom": 1}
    assert diff(*sides, "--table", "good", "--exclude", "x*").codes == ["unused_option"]


def test_a_pattern_excludes_fields_of_documents():
    Path("a.csv").write_text("id,v\n1,a\n")
    Path("b.jsonl").write_text('{"id": 1, "v": "a", "_airbyte_meta": {}}\n')
    assert diff("a.csv", "b.jsonl", "--key", "id").exit == 3
    assert diff("a.csv", "b.jsonl", "--key", "id", "--exclude", "_airbyte_*").exit == 0
