import threading

import pytest

from recon_assets.engines.sql.postgresql.session import PostgresServer
from recon_assets.pipeline import open_table as opening
from tests.command import diff
from tests.databases import execute, new_database, outcomes
from tests.faults import record


def tables(names, rows="(1, 0)"):
    return "".join(
        f"CREATE TABLE {name} (id int PRIMARY KEY, v int); INSERT INTO {name} VALUES {rows};"
        for name in names
    )


def before_opening(monkeypatch, table, action):
    """Do something once, after the databases are open and before this table is."""
    real, pending = opening.open_table, [action]

    def open_table(engine, endpoint, database):
        if endpoint.table == table and pending:
            pending.pop()()
        return real(engine, endpoint, database)

    monkeypatch.setattr(opening, "open_table", open_table)


@pytest.mark.parametrize("engine", ["postgresql", "mariadb", "sqlite"])
def test_every_table_of_a_side_is_read_in_one_snapshot(stores, monkeypatch, engine):
    wal = "PRAGMA journal_mode = wal;" if engine == "sqlite" else ""
    source, target = (new_database(stores, engine, wal + tables("abc")) for _ in "st")
    before_opening(monkeypatch, "b", lambda: execute(source, "UPDATE b SET v = 1; DELETE FROM c"))
    answer = diff(source, target)
    assert (answer.breaks, answer.codes) == ({}, [])
    snapshots = {origin["snapshot"] for origin in outcomes(answer, "source").values()}
    assert snapshots == {answer.json["databases"]["source"]["snapshot"]}
    assert diff(source, target).breaks == {"field_divergence": 1, "phantom": 1}


PARTITIONED = """
    CREATE TABLE b (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
    CREATE TABLE part PARTITION OF b DEFAULT; INSERT INTO b VALUES (1, 0);
"""
REPLACED = "DROP TABLE b; " + tables("b", "(2, 0)")


@pytest.mark.parametrize(
    ("engine", "script", "change"),
    [
        ("postgresql", tables("b"), "TRUNCATE b; INSERT INTO b VALUES (2, 0)"),
        ("postgresql", tables("b"), "ALTER TABLE b ALTER v TYPE bigint"),
        ("postgresql", tables("b"), REPLACED),
        ("postgresql", PARTITIONED, "TRUNCATE part; INSERT INTO b VALUES (2, 0)"),
        (
            "postgresql",
            PARTITIONED,
            "ALTER TABLE b DETACH PARTITION part; CREATE TABLE new PARTITION OF b DEFAULT;"
            "INSERT INTO b VALUES (2, 0)",
        ),
        *(
            (engine, tables("b"), change)
            for engine in ("mariadb", "mysql")
            for change in ("TRUNCATE b; INSERT INTO b VALUES (2, 0)", REPLACED)
        ),
    ],
)
def test_a_table_that_was_rewritten_since_the_snapshot_is_not_taken_for_empty(
    stores, monkeypatch, engine, script, change
):
    source = new_database(stores, engine, tables("a") + script)
    target = new_database(stores, "sqlite", tables("ab") + "DELETE FROM b")
    before_opening(monkeypatch, "b", lambda: execute(source, change))
    answer = diff(source, target, "-j", "1")
    assert (answer.breaks, answer.codes) == ({"missing": 1}, ["several_snapshots"])
    assert answer.json["databases"]["source"]["outside_snapshot"] == ["b"]


def test_a_partitioned_table_that_stands_still_shares_the_snapshot(stores):
    url = new_database(stores, "postgresql", PARTITIONED)
    assert diff(url, url).json["databases"]["source"]["outside_snapshot"] == []


@pytest.mark.parametrize("engine", ["postgresql", "mariadb"])
def test_a_table_is_unlocked_once_it_has_been_read(stores, monkeypatch, engine):
    url = new_database(stores, engine, tables("ab"))
    limit = "SET lock_timeout = '5s'" if engine == "postgresql" else "SET lock_wait_timeout = 5"
    before_opening(monkeypatch, "b", lambda: execute(url, f"{limit}; DROP TABLE a"))
    assert outcomes(diff(url, url, "-j", "1")) == {"a": "passed", "b": "passed"}


def test_the_rest_is_compared_after_the_shared_connections_are_cut(stores, monkeypatch):
    url = new_database(stores, "postgresql", tables("abc"))
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    before_opening(
        monkeypatch,
        "b",
        lambda: execute(
            url, f"UPDATE a SET v = 2; SELECT pg_terminate_backend(pid, 5000) {others}"
        ),
    )
    answer = diff(url, url, "-j", "1")
    assert (answer.exit, answer.json["databases"]["source"]["outside_snapshot"]) == (0, ["b", "c"])


def test_a_table_that_a_policy_hides_rows_of_gives_no_verdict_and_spoils_no_other(stores):
    role = f"reader_{stores.postgresql.database().rpartition('/')[2]}"
    url = new_database(
        stores,
        "postgresql",
        tables("abc")
        + f"ALTER TABLE b ENABLE ROW LEVEL SECURITY; CREATE ROLE {role} LOGIN PASSWORD 'x';"
        f"GRANT SELECT ON a, b, c TO {role}",
    ).replace("postgres@", f"{role}:x@")
    answer = diff(url, url)
    assert outcomes(answer) == {"a": "passed", "b": "inconclusive", "c": "passed"}
    assert "row_level_security" in answer.codes


def test_many_small_tables_take_turns_on_a_few_connections(stores, monkeypatch):
    names = [f"t{n:03}" for n in range(120)]
    source = new_database(stores, "postgresql", tables(names))
    target = new_database(
        stores, "postgresql", tables(names) + "UPDATE t007 SET v = 1; DELETE FROM t113"
    )
    connections, connect = [], PostgresServer.connect
    monkeypatch.setattr(PostgresServer, "connect", lambda self: record(connections)(connect, self))
    answer = diff(source, target, "-j", "3")
    assert [name for name, outcome in outcomes(answer).items() if outcome != "passed"] == [
        "t007",
        "t113",
    ]
    assert (list(outcomes(answer)), len(connections) <= 6) == (names, True)


def test_small_tables_are_compared_side_by_side(stores, monkeypatch):
    file, meeting = new_database(stores, "sqlite", tables("ab")), threading.Barrier(2, timeout=20)
    for table in "ab":
        before_opening(monkeypatch, table, meeting.wait)
    assert diff(file, file, "-j", "2").exit == 0


@pytest.mark.parametrize("engine", ["postgresql", "mariadb", "sqlite", "duckdb"])
def test_a_small_table_has_the_root_that_it_has_alone(stores, engine):
    rows = ", ".join(f"({n}, {n % 7})" for n in range(50))
    location = new_database(stores, engine, tables("ab", rows))
    for size in ("7", "50", "8192"):
        alone = diff(location, location, "--table", "a", "--range-rows", size).json["digests"]
        assert outcomes(diff(location, location, "--range-rows", size), "digests")["a"] == alone
