import json
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from tests.command import diff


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
    assert answer.codes == ["tables_left_out", "columns_left_out"]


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
