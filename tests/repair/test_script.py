import random
from pathlib import Path

import pytest

from tests.command import diff
from tests.databases import execute, new_database
from tests.projects import write_profile

ENGINES = ["postgresql", "mariadb", "mysql", "sqlite", "duckdb"]


def mended(source, target, *flags):
    """Write the script and run it twice. Return it, with the breaks that are left."""
    before = diff(source, target, "--repair-out", "fix.sql", *flags)
    assert before.exit == 1, before.stdout + before.stderr
    assert diff(source, target, *flags).json["breaks"] == before.json["breaks"]
    script = Path("fix.sql").read_text()
    for _ in range(2):
        execute(target, script)
    return script, diff(source, target, *flags).breaks


def pair(stores, engine, schema, source_rows, target_rows):
    return (
        new_database(stores, "sqlite", f"PRAGMA foreign_keys = OFF; {schema}; {source_rows}"),
        new_database(stores, engine, f"{schema}; {target_rows}"),
    )


SHOPS = """
    CREATE TABLE z_shop (id int PRIMARY KEY);
    CREATE TABLE a_sale (id int PRIMARY KEY, shop int, FOREIGN KEY (shop) REFERENCES z_shop (id))
"""


@pytest.mark.parametrize("engine", ENGINES)
def test_a_row_moves_from_a_phantom_parent_to_a_missing_one(stores, engine):
    rows = "INSERT INTO z_shop VALUES ({0}); INSERT INTO a_sale VALUES (1, {0}), ({0}, {0})"
    script, left = mended(*pair(stores, engine, SHOPS, rows.format(7), rows.format(8)))
    assert (left, "no statement" in script) == ({}, False)


STAFF = """CREATE TABLE staff (
    id int PRIMARY KEY, boss int, desk int UNIQUE, FOREIGN KEY (boss) REFERENCES staff (id))"""


def staff(seed):
    """Rows with bosses at random, so with chains in both directions and cycles."""
    pick = random.Random(seed)
    ids = pick.sample(range(30), 20)
    rows = ", ".join(
        f"({n}, NULL, {desk})" for n, desk in zip(ids, pick.sample(range(22), 20), strict=True)
    )
    bosses = "; ".join(f"UPDATE staff SET boss = {pick.choice(ids)} WHERE id = {n}" for n in ids)
    return f"INSERT INTO staff VALUES {rows}; {bosses}"


@pytest.mark.parametrize("engine", ["postgresql", "mariadb", "sqlite"])
@pytest.mark.parametrize("seed", range(4))
def test_rows_that_refer_to_each_other_and_swap_unique_values(stores, engine, seed):
    source, target = pair(stores, engine, STAFF, staff(seed), staff(seed + 100))
    diff(source, target, "--repair-out", "fix.sql")
    execute(target, Path("fix.sql").read_text())
    assert diff(source, target).breaks == {}


def test_what_no_order_allows_is_left_out_with_what_waits_for_it_and_the_rest_runs(stores):
    schema = """CREATE TABLE a (id int PRIMARY KEY, n int NOT NULL UNIQUE, at date);
        CREATE TABLE b (id int PRIMARY KEY REFERENCES a)"""
    source_rows = "INSERT INTO a VALUES (1, 2, NULL), (2, 1, NULL), (3, 3, 'never'), (4, 4, NULL);"
    source_rows += "INSERT INTO b VALUES (3), (4)"
    target_rows = "INSERT INTO a VALUES (1, 1, NULL), (2, 2, NULL)"
    script, left = mended(*pair(stores, "postgresql", schema, source_rows, target_rows))
    assert left == {"missing": 2, "field_divergence": 2}
    assert (script.count("as it depends on"), script.count("at is sensitive, is read")) == (3, 1)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_table_with_no_key_is_mended_by_its_surplus_copies(stores, engine):
    def rows(**copies):
        listed = (f"('{word}', NULL)" for word, times in copies.items() for _ in range(times))
        return f"INSERT INTO log VALUES {', '.join(listed)}"

    schema = "CREATE TABLE log (word varchar(9), n int)"
    sides = pair(stores, engine, schema, rows(a=3, b=1, B=2, d=2), rows(a=1, b=4, B=2, e=2))
    assert mended(*sides)[1] == {}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_row_that_was_loaded_twice_loses_its_copies(stores, engine):
    source = new_database(
        stores,
        "sqlite",
        "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 2)",
    )
    target = new_database(
        stores,
        engine,
        "CREATE TABLE t (id int, v int);"
        "INSERT INTO t VALUES (1, 1), (1, 1), (1, 1), (2, 9), (2, 2)",
    )
    assert mended(source, target)[1] == {}


def test_a_value_that_a_rule_reads_as_null_is_written_as_null(stores):
    script = (
        "CREATE TABLE t (id int PRIMARY KEY, day date, note varchar(9), code varchar(9) NOT NULL);"
    )
    source = new_database(
        stores, "mariadb", script + "INSERT INTO t VALUES (1, 0, '', ''), (2, 0, 'a', 'a')"
    )
    target = new_database(
        stores, "postgresql", script + "INSERT INTO t VALUES (2, '2030-01-01', 'a', 'a')"
    )
    flags = write_profile(
        types={"date": {"null_values": ["0000-00-00"]}, "text": {"empty_is_null": True}}
    )
    script, left = mended(source, target, *flags)
    assert (left, "SELECT '1', NULL, NULL, ''" in script) == ({}, True)


def test_a_key_that_is_matched_loosely_is_written_as_it_is_stored(stores):
    schema = "CREATE TABLE t (id text PRIMARY KEY, v int)"
    sides = pair(
        stores,
        "postgresql",
        schema,
        "INSERT INTO t VALUES ('New', 1), ('Ab', 1)",
        "INSERT INTO t VALUES ('aB', 2), ('OLD', 1)",
    )
    script, left = mended(*sides, *write_profile(types={"text": {"case_fold": True}}))
    assert (left, "'New'" in script, "'new'" in script) == ({}, True, False)


@pytest.mark.parametrize(
    "numbered",
    ["bigserial", "int8 GENERATED ALWAYS AS IDENTITY", "int8 GENERATED BY DEFAULT AS IDENTITY"],
)
def test_a_sequence_is_moved_past_the_keys_and_never_back(stores, numbered):
    source = new_database(
        stores, "sqlite", "CREATE TABLE t (id integer PRIMARY KEY); INSERT INTO t VALUES (1), (5)"
    )
    target = new_database(
        stores,
        "postgresql",
        f"CREATE TABLE t (id {numbered} PRIMARY KEY); INSERT INTO t DEFAULT VALUES",
    )
    script, left = mended(source, target, "--structure")
    execute(
        target,
        "INSERT INTO t DEFAULT VALUES; INSERT INTO t DEFAULT VALUES; DELETE FROM t WHERE id > 5",
    )
    execute(target, f"{script} INSERT INTO t DEFAULT VALUES")
    assert (left, diff(source, target, "--table", "t").json["samples"][0]["key"]) == (
        {},
        {"id": "8"},
    )


def test_a_sequence_that_is_behind_is_mended_where_no_row_differs(stores):
    script = "CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t VALUES (7)"
    url = new_database(stores, "postgresql", script)
    assert mended(url, url, "--structure", "--table", "t")[1] == {}


def test_columns_that_the_engine_sets_keep_their_values(stores):
    schema = """CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, v int, twice int AS (2 * v),
        at timestamp NULL ON UPDATE CURRENT_TIMESTAMP);
        SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'; INSERT INTO t (id, v, at) VALUES """
    source = new_database(stores, "mariadb", schema + "(0, 1, NULL), (1, 1, '2030-01-01')")
    target = new_database(stores, "mariadb", schema + "(1, 2, '2030-01-01')")
    assert mended(source, target)[1] == {}


def test_values_with_escapes_fit_any_type_of_postgresql(stores):
    schema = "CREATE TABLE t (id int PRIMARY KEY, doc jsonb, big numeric);"
    rows = """INSERT INTO t VALUES (1, '{"a": "x\\"\\né"}', 1e30)"""
    sides = (
        new_database(stores, "postgresql", schema + rows),
        new_database(stores, "postgresql", schema),
    )
    assert mended(*sides)[1] == {}


def test_a_row_is_inserted_without_the_targets_own_columns_and_never_without_the_sources(stores):
    source = new_database(
        stores, "sqlite", "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1)"
    )
    target = new_database(stores, "duckdb", "CREATE TABLE t (id int, v int, _dlt_id text)")
    assert mended(source, target, "--exclude", "_dlt_*,v")[1] == {"missing": 1}
    assert mended(source, target, "--exclude", "_dlt_*")[1] == {}


def test_tables_that_got_no_verdict_are_named_in_the_script(stores):
    source = new_database(
        stores, "sqlite", 'CREATE TABLE a (x int); CREATE TABLE "b\nDROP" (x int)'
    )
    target = new_database(stores, "sqlite", "CREATE TABLE a (y int)")
    shown = diff(source, target, "--repair-out", "fix.sql", as_json=False).stdout
    execute(target, script := Path("fix.sql").read_text())
    assert ("0 statements. 2 faults" in shown, script.count(": no statement")) == (True, 2)


def test_a_target_that_sql_cannot_mend_is_refused_before_the_run(stores):
    file = stores.csv.create("id\n1\n")
    assert "A repair is SQL" in diff(file, file, "--key", "id", "--repair-out", "fix.sql").refusal


@pytest.mark.parametrize(
    ("engine", "index", "source", "target"),
    [
        ("postgresql", "(v) WHERE n = 1", "(1, 'a', 1), (2, 'a', 0)", "(1, 'a', 0), (2, 'a', 1)"),
        ("sqlite", "(v) WHERE n = 1", "(1, 'a', 1), (2, 'a', 0)", "(1, 'a', 0), (2, 'a', 1)"),
        ("sqlite", "(v) WHERE n = 1", "(1, 'a', 1), (2, 'a', 0)", "(2, 'a', 1)"),
        ("sqlite", "(n) WHERE v = 'z'", "(1, 'a', 1), (2, 'a', 2)", "(1, 'a', 2), (2, 'a', 1)"),
        ("sqlite", "(lower(v))", "(1, 'B', 0), (2, 'c', 0)", "(1, 'a', 0), (2, 'b', 0)"),
        ("postgresql", "(lower(v))", "(1, 'B', 0), (2, 'a', 0)", "(1, 'a', 0), (2, 'b', 0)"),
    ],
)
def test_statements_are_ordered_for_a_partial_index_and_one_on_an_expression(
    stores, engine, index, source, target
):
    script = f"""CREATE TABLE t (id int PRIMARY KEY, v text, n int NOT NULL);
        CREATE UNIQUE INDEX i ON t {index}; INSERT INTO t VALUES """
    sides = [new_database(stores, engine, script + rows) for rows in (source, target)]
    assert mended(*sides)[1] == {}


@pytest.mark.parametrize("v", ["GENERATED ALWAYS AS IDENTITY", "UNIQUE NULLS NOT DISTINCT"])
def test_a_swap_that_postgresql_would_refuse_does_not_stop_the_rest(stores, v):
    script = f"""CREATE TABLE t (id int PRIMARY KEY, v int {v});
        INSERT INTO t OVERRIDING SYSTEM VALUE VALUES """
    rows = "(1, 1), (2, 2), (3, 3)", "(1, 2), (2, 1)"
    sides = [new_database(stores, "postgresql", script + some) for some in rows]
    assert mended(*sides)[1] == {"field_divergence": 2}
