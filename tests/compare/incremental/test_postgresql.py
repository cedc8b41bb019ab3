import json
import random
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest

from recon_assets.engines.sql.postgresql.dialect import Postgres
from tests.command import diff, recon
from tests.databases import execute, new_database
from tests.servers import postgresql
from tests.stores import sql

ROWS = """
    CREATE TYPE mood AS ENUM ('calm', 'glad');
    CREATE TABLE t (id int PRIMARY KEY, v int, m mood DEFAULT 'calm');
    INSERT INTO t SELECT 10 * g, 0 FROM generate_series(1, 100) g;
"""
RANGES = 11  # ten of ten rows, and the irregular one


@pytest.fixture
def sides(stores):
    return [new_database(stores, "postgresql", ROWS) for _ in range(2)]


def run(sides, *flags):
    return full(sides, "--incremental", "state", *flags)


def full(sides, *flags):
    table = () if "--table" in flags or "--query" in flags else ("--table", "t")
    return diff(*sides, *table, "--range-rows", 10, *flags)


def carried(answer):
    assert (answer.json["assurance"] == "carried") == bool(answer.json["ranges"]["carried"])
    return answer.json["ranges"]["carried"]


def test_only_changed_ranges_are_hashed_and_old_breaks_are_still_reported(sides):
    first = run(sides)
    execute(sides[1], "UPDATE t SET v = 9 WHERE id = 50; DELETE FROM t WHERE id = 550")
    second, third = run(sides), run(sides, "--evidence", "proof")
    assert list(map(carried, (first, second, third))) == [0, RANGES - 2, RANGES]
    assert second.breaks == third.breaks == {"missing": 1, "field_divergence": 1}
    assert third.json["digests"] == full(sides).json["digests"]
    signed = json.loads(Path("proof/manifest.json").read_text())["targets"]["target"]["result"]
    assert [(x["run_id"], x["ranges"]) for x in signed["carried"] if x["side"] == "target"] == [
        (second.json["run_id"], [[0, 0], [5, 5]]),
        (first.json["run_id"], [[1, 4], [6, 10]]),
    ]
    assert (recon("verify", "proof").exit, carried(run(sides, "--fresh"))) == (0, 0)


@pytest.mark.parametrize("key", [-5, 110, 105, 100_000], ids=["first", "bound", "gap", "past"])
def test_a_row_at_any_place_is_read_once(sides, key):
    run(sides)
    execute(sides[1], f"INSERT INTO t VALUES ({key}, 1) ON CONFLICT (id) DO UPDATE SET v = 1")
    answer = run(sides)
    assert (sum(answer.breaks.values()), carried(answer)) == (1, RANGES - 1)


def test_a_row_that_moves_to_another_range_changes_both(sides):
    run(sides)
    execute(sides[1], "UPDATE t SET id = 555 WHERE id = 50")
    assert run(sides).breaks == {"missing": 1, "phantom": 1}


def test_a_write_from_a_transaction_that_was_open_during_the_last_run_is_seen(sides):
    with psycopg.connect(sides[1]) as writer:
        writer.execute("SAVEPOINT s; UPDATE t SET v = 1 WHERE id = 50; RELEASE s")
        execute(sides[1], "SELECT txid_current()")
        assert run(sides).breaks == {}
    execute(sides[1], "VACUUM FREEZE t")
    assert run(sides).breaks == {"field_divergence": 1}


def test_a_range_that_has_doubled_is_split_and_its_parts_are_carried(sides):
    run(sides)
    for side in sides:
        execute(side, "INSERT INTO t SELECT g, 0 FROM generate_series(2001, 2030) g")
    second, third = run(sides), run(sides)
    assert (carried(second), carried(third)) == (RANGES - 1, RANGES + 3)
    assert third.json["digests"] == full(sides).json["digests"]


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TYPE mood RENAME VALUE 'calm' TO 'sad'",
        "ALTER TABLE t DROP m; ALTER TABLE t ADD m mood DEFAULT 'glad'",
        "ALTER TABLE t ALTER v TYPE int USING v + 1",
        "ALTER TABLE t RENAME TO was; ALTER TABLE twin RENAME TO t",
        "DELETE FROM t WHERE id = 50; ALTER TABLE child INHERIT t",
    ],
)
def test_ddl_that_writes_no_row_drops_the_state(sides, change):
    execute(
        sides[1],
        """CREATE TABLE twin (LIKE t INCLUDING ALL); INSERT INTO twin SELECT id, 1, m FROM t;
           CREATE TABLE child (LIKE t INCLUDING ALL); INSERT INTO child VALUES (50, 1)""",
    )
    run(sides)
    execute(sides[1], change)
    answer = run(sides)
    assert (list(answer.breaks), carried(answer)) == (["field_divergence"], 0)
    assert "for the target, it was altered" in answer.said


def test_a_partitioned_table_is_tracked_until_a_partition_is_exchanged(stores):
    script = """
        CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (50);
        CREATE TABLE high PARTITION OF t DEFAULT;
        INSERT INTO t SELECT g, 0 FROM generate_series(1, 100) g;
        CREATE TABLE other (LIKE t INCLUDING ALL); INSERT INTO other SELECT id, 1 FROM low"""
    sides = [new_database(stores, "postgresql", script) for _ in range(2)]
    assert [carried(run(sides)) for _ in range(2)] == [0, RANGES]
    exchange = "ALTER TABLE t ATTACH PARTITION other FOR VALUES FROM (0) TO (50)"
    execute(sides[1], f"ALTER TABLE t DETACH PARTITION low; {exchange}")
    assert run(sides).breaks == {"field_divergence": 49}


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (("--table", "seen", "--key", "id"), "it is a view"),
        (("--query", "TABLE t", "--target-query", "TABLE t", "--key", "id"), "it is a query"),
        (("--where", "id < extract(epoch FROM now())"), "its filter"),
        (("--where", "'2000-01-01'::date < 'today'"), "its filter"),
        (("--where", "id IN (SELECT id FROM seen)"), "its filter"),
        (("--where", "user <> 'x'"), "its filter"),
        (("--mode", "set"), "its mode"),
        (("--digests-out", "digests.csv"), "reads every row"),
    ],
)
def test_what_cannot_be_proven_is_hashed_again_with_the_reason(sides, flags, reason):
    for side in sides:
        execute(side, "CREATE VIEW seen AS TABLE t")
    run(sides, *flags)
    answer = run(sides, *flags)
    assert (answer.exit, carried(answer), reason in answer.said) == (0, 0, True)


# Stand-ins for the catalogs of Citus and TimescaleDB, which cannot be installed here.
CITUS = """
    SET allow_system_table_mods = on;
    CREATE TABLE pg_catalog.pg_dist_partition (logicalrelid regclass, partmethod "char");
    INSERT INTO pg_dist_partition VALUES ('{}', 'h')"""
TIMESCALE = """
    CREATE SCHEMA _timescaledb_catalog;
    CREATE TABLE _timescaledb_catalog.hypertable (id serial, schema_name name, table_name name);
    INSERT INTO _timescaledb_catalog.hypertable VALUES (1, 'public', '{}')"""
RELATIVES = """
    CREATE TABLE child () INHERITS (t); CREATE TABLE stranger (LIKE t);
    CREATE TABLE parent (id int); ALTER TABLE t INHERIT parent;"""


def carried_sides(answer):
    return {one["side"] for one in answer.json["carried"]}


@pytest.mark.parametrize("listed", ["t", "child", "parent", "stranger"])
@pytest.mark.parametrize(("name", "catalog"), [("Citus", CITUS), ("TimescaleDB", TIMESCALE)])
def test_a_table_that_an_extension_manages_is_never_carried(sides, name, catalog, listed):
    execute(sides[1], RELATIVES + catalog.format(listed))
    run(sides)
    answer, is_managed = run(sides), listed != "stranger"
    assert carried_sides(answer) == ({"source"} if is_managed else {"source", "target"})
    assert (answer.breaks, f"{name} manages it" in answer.said) == ({}, is_managed)


def test_a_child_in_another_access_method_is_never_carried(sides):
    execute(
        sides[1],
        """CREATE ACCESS METHOD columns TYPE TABLE HANDLER heap_tableam_handler;
           CREATE TABLE child () INHERITS (t) USING columns""",
    )
    run(sides)
    assert carried_sides(run(sides)) == {"source"}


def test_a_table_that_an_unknown_extension_scans_is_never_carried(sides, monkeypatch):
    rows = Postgres.rows

    def taken_over(self, query, *purpose):
        found = rows(self, query, *purpose)
        return [(found[0][0].replace("Seq Scan", "Custom Scan"),)] if "EXPLAIN" in query else found

    monkeypatch.setattr(Postgres, "rows", taken_over)
    run(sides)
    answer = run(sides)
    assert (carried(answer), "reads it by a Custom Scan" in answer.said) == (0, True)


@pytest.mark.parametrize("function", ["txid_snapshot_xmin", "age(xid)"])
@pytest.mark.parametrize("table", [("--table", "t"), ()], ids=["table", "database"])
def test_a_side_that_refuses_to_say_what_changed_is_hashed_again(sides, function, table):
    user = sql.new_name()
    execute(sides[1], f"CREATE ROLE {user} LOGIN PASSWORD 'x'; GRANT SELECT ON t TO {user}")
    limited = sides[0], sides[1].replace("postgres@", f"{user}:x@")
    flags = *table, "--incremental", "state", "--range-rows", 10
    diff(*limited, *flags)
    execute(sides[1], f"REVOKE EXECUTE ON FUNCTION {function} FROM PUBLIC")
    execute(sides[1], "UPDATE t SET v = 9 WHERE id = 50")
    answer = diff(*limited, *flags)
    result = answer.json if table else answer.json["tables"]["t"]
    assert (answer.exit, result["breaks"]["field_divergence"]) == (1, 1)
    assert "asking what had changed failed" in str(result["diagnostics"])


@pytest.mark.parametrize(
    "flags", [("--where", "v < 5 AND id > 0"), ("--rollup", "accumulator"), ("--abs-tol", "v=1")]
)
def test_other_options_carry_and_give_the_root_of_a_full_run(sides, flags):
    run(sides, *flags)
    execute(sides[1], "UPDATE t SET v = 9 WHERE id = 50")
    answer, whole = run(sides, *flags), full(sides, *flags)
    assert answer.json["ranges"]["carried"] == RANGES - 1
    assert (answer.breaks, answer.json["digests"]) == (whole.breaks, whole.json["digests"])


def test_other_options_or_a_damaged_file_drop_the_state(sides):
    run(sides)
    assert "the options" in run(sides, "--exclude", "m").said
    [state] = Path("state").iterdir()
    state.write_bytes(state.read_bytes()[:-1])
    assert "damaged" in run(sides, "--exclude", "m").said


def test_a_side_that_cannot_be_tracked_is_hashed_and_the_other_is_carried(stores, sides):
    rows = """CREATE TABLE t (id int PRIMARY KEY, v int);
              INSERT INTO t SELECT 10 * seq, 0 FROM seq_1_to_100"""
    sides = sides[0], new_database(stores, "mariadb", rows)
    run(sides, "--exclude", "m")
    execute(sides[1], "UPDATE t SET v = 9 WHERE id = 50")
    answer = run(sides, "--exclude", "m")
    assert (answer.breaks, carried(answer)) == ({"field_divergence": 1}, RANGES)
    assert {one["side"] for one in answer.json["carried"]} == {"source"}


def test_each_table_of_a_database_has_its_own_state(sides):
    for side in sides:
        execute(side, "CREATE TABLE u AS TABLE t")
    diff(*sides, "--incremental", "state")
    execute(sides[1], "DELETE FROM u WHERE id = 50")
    tables = diff(*sides, "--incremental", "state").json["tables"]
    assert (tables["t"]["assurance"], tables["u"]["breaks"]["missing"]) == ("carried", 1)


@pytest.mark.slow
def test_a_restart_drops_the_state():
    with postgresql.restartable() as (url, down):
        sides = [f"{url}/postgres"] * 2
        execute(sides[0], ROWS)
        run(sides)
        with down():
            pass
        assert "has restarted" in run(sides).said


def _change(dice):
    key, some = dice.randrange(-50, 1200), 10 * dice.randrange(1, 101)
    return dice.choice(
        [
            f"INSERT INTO t VALUES ({key}, 0) ON CONFLICT DO NOTHING",
            f"INSERT INTO t SELECT generate_series({key}, {key + 25}) ON CONFLICT DO NOTHING",
            f"UPDATE t SET v = {dice.randrange(3)} WHERE id = {some}",
            f"UPDATE t SET id = {key} WHERE id = {some} AND {key} NOT IN (SELECT id FROM t)",
            f"DELETE FROM t WHERE id BETWEEN {some} AND {some + dice.choice([0, 30])}",
        ]
    )


_VACUUMS = "VACUUM t", "VACUUM FREEZE t", "VACUUM FULL t", "ANALYZE t"
_DDL = (
    "ALTER TABLE t DROP m; ALTER TABLE t ADD m mood DEFAULT 'glad'",
    "ALTER TABLE t ALTER v TYPE int USING (v + 1) % 3",
    """ALTER TYPE mood RENAME VALUE 'calm' TO 'x'; ALTER TYPE mood RENAME VALUE 'glad' TO 'calm';
       ALTER TYPE mood RENAME VALUE 'x' TO 'glad'""",
)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.heavy) for n in (1, 2))])
def test_after_any_history_an_incremental_run_finds_the_breaks_of_a_full_one(sides, seed):
    dice, ranges_carried = random.Random(seed), 0
    with ExitStack() as cleanup:
        writers = [cleanup.enter_context(psycopg.connect(side)) for side in sides]
        for _ in range(15):
            for _ in range(dice.randrange(4)):
                side, luck = dice.randrange(2), dice.random()
                if luck < 0.25:
                    writers[side].commit()
                    execute(sides[side], dice.choice(_DDL if luck < 0.08 else _VACUUMS))
                    continue
                change = _change(dice)
                for writer in writers if luck < 0.5 else [writers[side]]:
                    writer.execute(f"SAVEPOINT s; {change}; RELEASE s")
                    dice.choice([writer.commit, writer.commit, writer.rollback, lambda: None])()
            answer = run(sides, "--breaks-out", "carried.csv")
            whole = full(sides, "--breaks-out", "full.csv")
            assert (answer.exit, answer.json["rows"]) == (whole.exit, whole.json["rows"])
            assert Path("carried.csv").read_text() == Path("full.csv").read_text()
            ranges_carried += carried(answer)
    assert ranges_carried > 5 * RANGES


@pytest.mark.parametrize("every", [997, 2], ids=["a few pages", "most pages"])
def test_changes_are_found_on_any_page_of_a_table_of_many(stores, every):
    rows = """
        CREATE TABLE t (id int PRIMARY KEY, v int, pad char(900)) WITH (fillfactor = 30);
        INSERT INTO t SELECT g, 0, '' FROM generate_series(0, 4985) g"""
    sides = [new_database(stores, "postgresql", rows) for _ in range(2)]
    run(sides, "--range-rows", 100)
    execute(sides[1], f"UPDATE t SET v = 1 WHERE id % {every} = 0 AND (id < 4000 OR id = 4985)")
    changed = [n for n in range(0, 4986, every) if n < 4000 or n == 4985]
    answer = run(sides, "--range-rows", 100)
    assert answer.breaks == {"field_divergence": len(changed)}
    assert carried(answer) == 51 - len({n // 100 for n in changed})
