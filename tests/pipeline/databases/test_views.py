"""A whole-database run compares every relation that has rows, and not only tables."""

from pathlib import Path

import pymongo
import pytest

from tests.command import diff
from tests.databases import execute, new_database, outcomes
from tests.stores import sql

TABLE = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);"


def model(factor, kind="VIEW"):
    return f"{TABLE} CREATE {kind} revenue AS SELECT id * {factor} AS amount FROM t;"


def through_sqlalchemy(url):
    drivers = {"postgresql": "psycopg", "mysql": "pymysql"}
    scheme, _, rest = url.partition(":")
    return f"sqlalchemy+{scheme}+{drivers[scheme]}:{rest}"


@pytest.mark.parametrize(
    ("engine", "kind", "route"),
    [
        *((engine, "VIEW", str) for engine in ("postgresql", "mariadb", "sqlite", "duckdb")),
        ("postgresql", "MATERIALIZED VIEW", str),
        ("postgresql", "MATERIALIZED VIEW", through_sqlalchemy),
        ("mariadb", "VIEW", through_sqlalchemy),
    ],
)
def test_a_changed_view_over_equal_tables_fails(stores, engine, kind, route):
    prod, dev = (route(new_database(stores, engine, model(n, kind))) for n in (5, 6))
    answer = diff(prod, dev)
    assert outcomes(answer) == {"t": "passed", "revenue": "failed"}
    assert answer.breaks == {"missing": 1, "phantom": 1}
    assert "revenue" not in answer.json["left_out"]["source"]
    same = diff(prod, new_database(stores, "sqlite", model(5, "TABLE")))
    assert outcomes(same) == {"t": "passed", "revenue": "passed"}


def test_a_changed_model_fails_its_pull_request(stores):
    script = "".join(
        f"CREATE SCHEMA {schema}; CREATE VIEW {schema}.fees AS SELECT {fee} AS fee;"
        for schema, fee in (("prod", 1), ("dev", 2))
    )
    file = new_database(stores, "duckdb", script)
    flags = "--schema", "prod", "--target-schema", "dev", "--shared-only"
    assert diff(file, file, *flags).breaks == {"missing": 1, "phantom": 1}


def test_a_changed_view_of_mongodb_fails(stores):
    server = stores.mongodb.write({"id": "integer"}, [(1,)]).location
    prod, dev = sql.new_name(), sql.new_name()
    with pymongo.MongoClient(server) as client:
        for fee, name in enumerate((prod, dev)):
            client[name].t.insert_one({"_id": 1})
            client[name].command("create", "fees", viewOn="t", pipeline=[{"$set": {"fee": fee}}])
    answer = diff(server, server, "--schema", prod, "--target-schema", dev)
    assert outcomes(answer) == {"t": "passed", "fees": "failed"}


@pytest.mark.heavy
def test_the_views_of_clickhouse_are_compared_and_a_materialized_one_as_merged(stores):
    store, prod, dev = stores.clickhouse, sql.new_name(), sql.new_name()
    never_merged = "ORDER BY shop SETTINGS max_bytes_to_merge_at_max_space_in_pool = 1"
    for name, sales in ((prod, [10, 20]), (dev, [30])):
        for statement in (
            f"CREATE DATABASE {name}",
            f"CREATE VIEW {name}.fees AS SELECT {len(sales)} AS fee",
            f"CREATE TABLE {name}.sale (shop Int64, total Int64) ENGINE Null",
            f"CREATE MATERIALIZED VIEW {name}.sums ENGINE SummingMergeTree {never_merged} "
            f"AS SELECT * FROM {name}.sale",
            *(f"INSERT INTO {name}.sale VALUES (7, {total})" for total in sales),
        ):
            store.execute(statement)
    answer = diff(store.url, store.url, "--schema", prod, "--target-schema", dev)
    assert outcomes(answer) == {"sale": "passed", "fees": "failed", "sums": "passed"}


@pytest.mark.parametrize("route", [str, through_sqlalchemy])
def test_a_foreign_table_is_compared(stores, route):
    script = f"""{TABLE} CREATE EXTENSION file_fdw;
        CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
        CREATE FOREIGN TABLE revenue (amount int) SERVER files OPTIONS (program 'echo 7')"""
    answer = diff(
        route(new_database(stores, "postgresql", script)), new_database(stores, "sqlite", model(5))
    )
    assert outcomes(answer) == {"t": "passed", "revenue": "failed"}


@pytest.mark.parametrize(
    ("engine", "script"),
    [
        ("postgresql", "CREATE MATERIALIZED VIEW revenue AS SELECT 1 AS amount WITH NO DATA"),
        ("postgresql", "CREATE VIEW revenue AS SELECT 1 / (id - 1) AS amount FROM t"),
        *(
            (engine, "CREATE TABLE x (n int); CREATE VIEW revenue AS SELECT n FROM x; DROP TABLE x")
            for engine in ("mariadb", "sqlite", "duckdb")
        ),
    ],
)
def test_a_view_that_cannot_be_read_has_no_verdict(stores, engine, script):
    sides = [new_database(stores, engine, TABLE + script) for _ in range(2)]
    answer = diff(*sides)
    assert (answer.exit, outcomes(answer)) == (3, {"t": "passed", "revenue": "inconclusive"})
    assert diff(*sides, "--exclude", "revenue").exit == 0


@pytest.mark.parametrize("route", [str, through_sqlalchemy])
def test_the_views_of_an_extension_are_left_out_and_named(stores, route):
    script = f"{TABLE} CREATE EXTENSION pg_buffercache"
    answer = diff(*(route(new_database(stores, "postgresql", script)) for _ in range(2)))
    assert outcomes(answer) == {"t": "passed"}
    assert answer.json["left_out"]["source"]["pg_buffercache"] == "extension view"


def test_a_view_that_cannot_be_opened_leaves_the_other_plans_to_be_explained(stores):
    script = f"{TABLE} CREATE VIEW revenue AS SELECT n FROM gone"
    sides = [new_database(stores, "sqlite", script) for _ in range(2)]
    answer = diff(*sides, "--explain")
    assert (answer.exit, outcomes(answer, "ready")) == (3, {"t": True, "revenue": False})
    assert "gone" in diff(*sides, "--explain", as_json=False).stdout


def test_patterns_choose_views_and_leave_them_out(stores):
    sides = [new_database(stores, "sqlite", model(factor)) for factor in (5, 6)]
    assert outcomes(diff(*sides, "--tables", "rev*")) == {"revenue": "failed"}
    for flags in (("--tables", "t*"), ("--exclude-table", "rev*"), ("--exclude", "rev*")):
        answer = diff(*sides, *flags)
        assert outcomes(answer) == {"t": "passed"}
        assert answer.json["left_out"] == {"excluded": ["revenue"], "source": {}, "target": {}}


def test_a_view_on_one_side_is_named_and_is_a_problem_once_it_is_asked_for(stores):
    sides = new_database(stores, "sqlite", model(5)), new_database(stores, "sqlite", TABLE)
    answer = diff(*sides)
    assert (answer.exit, answer.json["left_out"]["source"]) == (0, {"revenue": "view"})
    answer = diff(*sides, "--shared-only")
    assert (answer.exit, answer.json["assurance"]) == (0, "partial")
    answer = diff(*sides, "--tables", "t,rev*")
    assert (answer.exit, answer.json["unpaired_tables"]["source"]) == (3, ["revenue"])
    assert answer.json["left_out"]["source"] == {}


def test_a_view_of_a_like_name_does_not_take_the_place_of_a_table(stores):
    source = new_database(stores, "sqlite", "CREATE TABLE order_line (id int)")
    script = "CREATE TABLE OrderLine (id int); CREATE VIEW order_line AS SELECT 1 AS id"
    answer = diff(source, new_database(stores, "sqlite", script))
    assert (answer.exit, answer.json["left_out"]["target"]) == (0, {"order_line": "view"})


def test_with_structure_a_view_and_a_table_cannot_stand_for_each_other(stores):
    view, table = (new_database(stores, "sqlite", model(5, kind)) for kind in ("VIEW", "TABLE"))
    assert diff(view, new_database(stores, "sqlite", model(5)), "--structure").exit == 0
    assert [one["kind"] for one in diff(view, table, "--structure").json["structure"]] == ["view"]
    assert outcomes(diff(table, view, "--structure"))["revenue"] == "unsupported"


@pytest.mark.parametrize("engine", ["postgresql", "mariadb", "sqlite", "duckdb"])
def test_a_repair_mends_the_table_and_writes_nothing_to_its_view(stores, engine):
    script = f"{TABLE} CREATE VIEW every_id AS SELECT id FROM t;"
    source = new_database(stores, engine, f"{script} INSERT INTO t VALUES (2)")
    target = new_database(stores, engine, script)
    diff(source, target, "--repair-out", "fix.sql")
    lines = Path("fix.sql").read_text().splitlines()
    assert [line for line in lines if "every_id" in line and not line.startswith("--")] == []
    execute(target, "\n".join(lines))
    assert outcomes(diff(source, target)) == {"t": "passed", "every_id": "passed"}
