"""Each fault ends as an undisturbed run does, or with no verdict and the cause."""

import random
import resource
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from recon_assets.orchestration.project import definitions
from tests import damaged
from tests.command import diff, recon
from tests.damaged import RANGES, ROWS, SHAPE, essence, logged, run
from tests.faults import at_call, record, tap
from tests.servers import postgresql
from tests.servers.flaky_link import FlakyLink
from tests.stores.postgresql import Postgres
from tests.waiting import interrupted, until

RECON = Path(sys.executable).with_name("recon")
RUN = [RECON, "run", "orders", "--date", "2026-03-02"]
RECON_SESSIONS = "FROM pg_stat_activity WHERE application_name = 'recon'"
WINDOW = {"column": "changed"}


@pytest.fixture(autouse=True)
def _log(monkeypatch):
    monkeypatch.setenv("RECON_LOG", "log.jsonl")


def crash(monkeypatch, source, command=run):
    """Stop a run part way, as Ctrl-C does."""

    def interrupt():
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        tap(patch, source, checksums=at_call(4, interrupt))
        assert command().exit == 130


@pytest.mark.slow
@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"window": WINDOW, "sensitive": ["id", "v"], "rollup": "accumulator"},
    ],
    ids=["plain", "sensitive"],
)
def test_after_kill_9_a_run_reads_only_the_ranges_that_were_unfinished(stores, monkeypatch, spec):
    source, target = damaged.project(stores.postgresql, **spec)
    expected = essence(run())
    damaged.declare(source, target, {"rows_per_second": 100}, **spec, jobs=1)
    for ranges in random.Random(7).choices(range(1, 9), k=2):
        Path("log.jsonl").unlink()
        with subprocess.Popen(RUN) as process:
            until(lambda: len(logged("range")) >= ranges)  # noqa: B023
            process.kill()
    Path("log.jsonl").unlink()
    damaged.declare(source, target, **spec, jobs=1)
    until(lambda: not stores.postgresql.execute(f"SELECT 1 {RECON_SESSIONS}"))
    tap(monkeypatch, source, checksums=record(summed := []), fetch=record(fetched := []), scan=None)
    answer = run()

    resumed = answer.json["telemetry"]["ranges_resumed"]
    asked = {keys for call in summed for keys in call[0]} | {call[0] for call in fetched}
    assert (essence(answer), resumed >= 16, len(asked)) == (expected, True, RANGES - resumed)
    assert "several_snapshots" in Path(answer.json["evidence"], "manifest.json").read_text()
    assert run().json["telemetry"]["ranges_resumed"] == 0
    assert recon("verify", ".recon/archive", "--ledger").exit == 0


@pytest.mark.parametrize(
    ("engine", "spec"), [("postgresql", {}), ("mariadb", {}), ("postgresql", {"window": WINDOW})]
)
@pytest.mark.parametrize("where", ["boundaries", "checksums", "fetch", "count", "find"])
@pytest.mark.heavy
def test_a_terminated_backend_is_survived(stores, monkeypatch, engine, spec, where):
    store = stores[engine]
    source, _ = damaged.project(store, **spec)
    expected = essence(run())

    def terminate():
        if engine == "postgresql":
            store.execute(f"SELECT pg_terminate_backend(pid, 5000) {RECON_SESSIONS}")
        else:
            others = (
                "SELECT id FROM information_schema.processlist "
                "WHERE id != connection_id() AND db IS NOT NULL"
            )
            for (number,) in store.execute(others):
                store.execute(f"KILL {number}")

    tap(
        monkeypatch,
        source,
        **{where: at_call(3 if where in ("checksums", "fetch") else 1, terminate)},
    )
    assert essence(run()) == expected
    assert logged("retry") or (where == "find" and not spec)


@pytest.mark.parametrize(
    ("engine", "scheme", "options"),
    [
        ("postgresql", "postgresql", "?sslmode=disable"),
        ("postgresql", "sqlalchemy+postgresql+psycopg", "?sslmode=disable"),
        ("mariadb", "mysql", "?ssl_mode=disabled"),
        ("mongodb", "mongodb", "?directConnection=true&retryReads=false"),
        ("opensearch", "opensearch", ""),
    ],
)
def test_a_scan_whose_connection_is_cut_is_made_again(stores, engine, scheme, options):
    kinds, rows = {"id": "integer", "v": "text"}, [(n, f"value {n}.") for n in range(30_000)]
    source, target = stores.parquet.write(kinds, rows), stores[engine].write(kinds, rows[:-1])
    url = urlsplit(target.location)
    with FlakyLink(url.port, b"value 25000.") as link:
        by_way_of = url.netloc.replace(str(url.port), str(link.server_address[1]))
        cut = replace(target, location=f"{scheme}://{by_way_of}{url.path}{options}")
        answer = diff(source, cut, "--key", "id")
    assert (link.was_cut, answer.breaks, len(logged("retry"))) == (True, {"missing": 1}, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "scheme", "options"),
    [
        ("postgresql", "postgresql", "?sslmode=disable"),
        ("postgresql", "sqlalchemy+postgresql+psycopg", "?sslmode=disable"),
        ("mariadb", "mysql", "?ssl_mode=disabled"),
        ("mongodb", "mongodb", "?directConnection=true&retryReads=false"),
        ("opensearch", "opensearch", ""),
    ],
)
@pytest.mark.heavy
def test_a_server_that_stops_answering_ends_the_run(stores, monkeypatch, engine, scheme, options):
    monkeypatch.setattr("recon_assets.spec.request.GRACE", 0)
    kinds, rows = {"id": "integer", "v": "text"}, [(n, f"value {n}.") for n in range(300)]
    server, file = stores[engine].write(kinds, rows), stores.parquet.write(kinds, rows)
    url = urlsplit(server.location)
    with FlakyLink(url.port, b"value 250.", silent=True) as link:
        by_way_of = url.netloc.replace(str(url.port), str(link.server_address[1]))
        silent = replace(server, location=f"{scheme}://{by_way_of}{url.path}{options}")
        damaged.declare(
            silent,
            file,
            {"statement_timeout": "2s"},
            attempts=3,
            version_column=None,
            pushdown="never",
        )
        answer = run()
    assert (link.was_cut, answer.exit, answer.codes[0]) == (True, 3, "read_failed")


def test_a_follower_that_dies_costs_no_snapshot(stores, monkeypatch):
    source, _ = damaged.project(stores.postgresql)
    expected = essence(run())
    newest = f"SELECT pid {RECON_SESSIONS} ORDER BY backend_start OFFSET 2"
    newest = f"SELECT pg_terminate_backend(pid, 5000) FROM ({newest}) AS followers"
    killed = []
    tap(
        monkeypatch,
        source,
        checksums=at_call(4, lambda: killed.extend(stores.postgresql.execute(newest))),
    )
    answer = run()
    assert (essence(answer), len(answer.json["snapshots"]), bool(killed)) == (expected, 1, True)


@pytest.mark.slow
def test_a_server_restart_is_survived_and_a_server_that_stays_down_is_resumed(monkeypatch):
    with (
        postgresql.restartable() as (url, down),
        psycopg.connect(url, autocommit=True) as connection,
    ):
        source, _ = damaged.project(Postgres(url, connection))
        expected, outage = essence(run()), down()
        with monkeypatch.context() as patch:
            patch.setattr("recon_assets.compare.runtime.retries.FIRST_WAIT", 1)
            back = threading.Timer(1, outage.__exit__, [None] * 3)
            tap(patch, source, checksums=at_call(3, lambda: (outage.__enter__(), back.start())))
            assert essence(run()) == expected
        back.join()
        outage = down()
        with monkeypatch.context() as patch:
            tap(patch, source, checksums=at_call(4, outage.__enter__))
            answer = run()
        outage.__exit__(None, None, None)
        assert (answer.exit, answer.codes[0]) == (3, "read_failed")
        answer = run()
        assert (essence(answer), answer.json["telemetry"]["ranges_resumed"] > 0) == (expected, True)


@pytest.mark.parametrize("change", ["ALTER v TYPE text", "ADD fee int", "DROP id"])
def test_a_table_that_is_altered_during_the_run_fails_closed(stores, monkeypatch, change):
    source, _ = damaged.project(stores.postgresql)
    alter = (
        f"SELECT pg_terminate_backend(pid, 5000) {RECON_SESSIONS}",
        f"ALTER TABLE {source.table} {change}",
    )
    tap(monkeypatch, source, checksums=at_call(3, lambda: stores.postgresql.execute(*alter)))
    answer = run()
    assert (answer.exit, answer.codes[0], answer.json["digests"]["source"]) == (
        3,
        "schema_drift",
        None,
    )


def test_writes_during_a_run_are_not_seen_and_rows_that_a_resume_missed_give_no_verdict(
    stores, monkeypatch
):
    source, _ = damaged.project(stores.postgresql)
    expected = essence(run())
    with monkeypatch.context() as patch:
        write = f"UPDATE {source.table} SET v = 'later' WHERE id > 300"
        tap(patch, source, checksums=at_call(1, lambda: stores.postgresql.execute(write)))
        assert essence(run()) == expected
    crash(monkeypatch, source)
    stores.postgresql.execute(f"INSERT INTO {source.table} VALUES (-1)")
    assert run().codes[0] == "count_mismatch"
    assert run().breaks["missing"] == 3


@pytest.fixture
def poisoned(stores):
    """The source is a view. Reading row 123 of it runs the given statement."""
    server = stores.postgresql
    source, target = damaged.project(server)
    table = source.table

    def poison(statement, care=None, **spec):
        server.execute(
            f"CREATE OR REPLACE FUNCTION {table}_f(id int, v varchar) RETURNS varchar STABLE "
            f"LANGUAGE plpgsql AS $$ BEGIN IF id = 123 THEN {statement}; END IF; RETURN v; END $$",
            f"CREATE OR REPLACE VIEW {table}_v AS "
            f"SELECT id, {table}_f(id, v) AS v, changed FROM {table}",
        )
        damaged.declare(replace(source, table=f"{table}_v"), target, care, **spec)

    return poison


@pytest.mark.parametrize(
    ("statement", "attempts"),
    [
        ("RAISE data_corrupted", 1),
        ("RAISE serialization_failure", 3),
        ("PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(5)", 3),
    ],
)
def test_a_range_that_always_fails_is_a_dead_letter_and_the_follow_up_reads_only_it(
    poisoned, hook, statement, attempts
):
    poisoned("NULL", attempts=3)
    expected = essence(run())
    Path("recon.yaml").write_text(f"alerts: {{hook: {{webhook: {hook.url}}}}}")
    poisoned(statement, attempts=3)
    answer = run()
    assert (answer.exit, answer.codes[0], answer.json["ranges"]["finished"]) == (
        3,
        "dead_letter",
        RANGES - 1,
    )
    [letter] = recon("dead-letters", "--json").json
    assert (letter["lower_bound"], letter["upper_bound"], letter["attempts"]) == (
        "120",
        "130",
        attempts,
    )
    assert "dead_letter" in hook.pages

    poisoned("NULL", attempts=3)
    Path("log.jsonl").unlink()
    assert recon("dead-letters", "--retry", "--json").json == []
    assert [entry["range"] for entry in logged("range")] == [12]
    assert recon("ledger", "audit").stdout.count(expected[0][-1]) == 2
    assert [m["action"] for m in hook.received if m["kind"] == "dead_letter"] == [
        "trigger",
        "resolve",
    ]


@pytest.mark.slow
def test_a_statement_that_outlasts_its_time_out_is_followed_up_from_dagster(poisoned):
    poisoned("PERFORM pg_sleep(60)", {"statement_timeout": "1s"}, attempts=3)
    assert "statement timeout" in run().json["dead_letters"][0]["error"]
    poisoned("NULL", attempts=3)
    assert (
        definitions(Path.cwd()).resolve_job_def("retry_dead_letters").execute_in_process().success
    )
    assert recon("dead-letters", "--json").json == []


@pytest.mark.slow
def test_ctrl_c_cancels_the_query_on_the_server(stores, poisoned):
    poisoned("PERFORM pg_sleep(600)")
    sleeping = f"SELECT 1 {RECON_SESSIONS} AND wait_event = 'PgSleep'"

    def under_way():
        """Once a range is done, Polars has been loaded, and has a handler of its own."""
        return stores.postgresql.execute(sleeping) and logged("range")

    assert interrupted(RUN, once=under_way) == 130
    assert stores.postgresql.execute(sleeping) == []


@pytest.mark.parametrize("what", ["spec", "schema", "file", "age", "flag"])
def test_checkpoints_that_no_longer_hold_are_refused(stores, monkeypatch, clock, what):
    source, target = (
        stores.postgresql.create(SHAPE, ROWS),
        stores.csv.create("id,v,changed\n1,x,\n"),
    )
    damaged.declare(source, target)
    crash(monkeypatch, source)
    {
        "spec": lambda: damaged.declare(source, target, sla="1h"),
        "schema": lambda: stores.postgresql.execute(
            f"ALTER TABLE {source.table} ALTER v TYPE text"
        ),
        "file": lambda: Path(target.location).write_text("id,v,changed\n1,y,\n"),
        "age": lambda: clock.advance(hours=24, seconds=1),
        "flag": lambda: None,
    }[what]()
    answer = run(*["--fresh"] * (what == "flag"))
    assert (answer.json["telemetry"]["ranges_resumed"], "checkpoints_refused" in answer.codes) == (
        0,
        what != "flag",
    )


def test_checkpoints_that_nobody_takes_up_are_deleted(stores, monkeypatch, clock):
    source, _ = damaged.project(stores.postgresql)
    crash(monkeypatch, source)
    kept = []
    for hours in (24, 1):
        clock.advance(hours=hours)
        recon("check")
        with closing(sqlite3.connect(".recon/ledger.db")) as ledger:
            kept.append(bool(ledger.execute("SELECT * FROM checkpoints").fetchall()))
    assert kept == [True, False]


def test_a_resumed_run_does_not_verify_a_row_that_changed_after_it_was_read(stores, monkeypatch):
    source, target = (stores.postgresql.create(SHAPE, ROWS) for _ in "ab")
    damaged.declare(source, target)
    crash(monkeypatch, source)
    stores.postgresql.execute(f"UPDATE {target.table} SET v = 'wrong' WHERE id = 5")
    resumed = run().json
    assert (resumed["outcome"], resumed["assurance"]) == ("passed", "resumed")
    assert "An earlier attempt read" in recon("verify", resumed["evidence"]).stdout
    again = run().json
    assert (again["outcome"], again["assurance"]) == ("failed", "verified")


def test_an_ad_hoc_run_resumes_with_every_break_and_is_then_no_cache(stores, monkeypatch):
    source, target = (
        stores.postgresql.create(SHAPE, ROWS),
        stores.sqlite.create(SHAPE, ROWS, *damaged.DAMAGE),
    )

    def command():
        return diff(
            source,
            target,
            "--range-rows",
            10,
            "--pushdown",
            "always",
            "--resume",
            "kept",
            "--breaks-out",
            "breaks.csv",
        )

    crash(monkeypatch, source, command)
    resumed, written = command().json, Path("breaks.csv").read_text()
    again = command().json
    assert (resumed["telemetry"]["ranges_resumed"] > 0, again["telemetry"]["ranges_resumed"]) == (
        True,
        0,
    )
    assert (resumed["assurance"], again["assurance"]) == ("resumed", "verified")
    assert (resumed["digests"], written) == (again["digests"], Path("breaks.csv").read_text())


@pytest.mark.slow
def test_a_full_disk_gives_a_clear_error_and_leaves_the_ledger_whole(bank):
    """The system's limit on the size of a file stands in for the disk's."""
    bank.run()
    numbers = "WITH RECURSIVE n(i) AS (VALUES (4) UNION ALL SELECT i + 1 FROM n WHERE i < 3000)"
    bank.source(f"{numbers} INSERT INTO t SELECT i, 'x', '2026-03-02 12:00:00' FROM n")
    room = Path(".recon/ledger.db").stat().st_size + 600_000
    full = subprocess.run(
        RUN,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert (
        full.returncode,
        full.stderr.count("\n"),
        "ledger" in full.stderr and "disk" in full.stderr,
    ) == (2, 1, True)
    assert bank.ledger("PRAGMA integrity_check") == [("ok",)]
    assert bank.run().json["cases"] == {"copy": {"OPEN_BREAK": 2997}}
    assert recon("verify", ".recon/archive", "--ledger").exit == 0
