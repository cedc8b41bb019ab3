"""A database and its logical replica under one spec, with Dagster's daemon and the real clock."""

import json
import sqlite3
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pytest
import yaml

from recon_assets.ledger.runs import table_states
from tests.command import recon
from tests.orchestration.test_daemon import daemon
from tests.stores import sql
from tests.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.heavy, pytest.mark.usefixtures("real_clock")]

TABLES = [f"t{n:03}" for n in range(200)]
CREATE = "CREATE TABLE {0} (id int PRIMARY KEY, n int); INSERT INTO {0} VALUES (1, 0), (2, 0)"
PATIENCE = 900  # seconds for each step, which is ample on a busy machine


class Replicated:
    """Both sides start with the same rows, and the subscription brings every change."""

    def __init__(self, stores, cleanup):
        self.urls, self.slot = [stores.postgresql.database() for _ in "st"], sql.new_name()
        self.source, self.replica = (
            cleanup.enter_context(psycopg.connect(url, autocommit=True)) for url in self.urls
        )
        for side in (self.source, self.replica):
            side.execute(";".join(map(CREATE.format, TABLES)))
        self.source.execute("CREATE PUBLICATION everything FOR ALL TABLES")
        self.source.execute(f"SELECT pg_create_logical_replication_slot('{self.slot}', 'pgoutput')")
        self.replica.execute(
            f"CREATE SUBSCRIPTION {self.slot} CONNECTION '{self.urls[0]}' PUBLICATION everything "
            "WITH (create_slot = false, copy_data = false)"
        )
        cleanup.callback(self.replica.execute, f"DROP SUBSCRIPTION {self.slot}")

    def sessions(self, kind):
        """How many other sessions of a kind the source has."""
        return self.source.execute(
            "SELECT FROM pg_stat_activity WHERE datname = current_database() "
            "AND backend_type = %s AND pid <> pg_backend_pid()",
            [kind],
        ).rowcount

    def add(self, table):
        with self.source.transaction(), self.replica.transaction():
            for side in (self.source, self.replica):
                side.execute(CREATE.format(table))
            # A run that had opened just one side would rightly find the table on the other only.
            until(self.is_idle, PATIENCE)
        self.alter("REFRESH PUBLICATION WITH (copy_data = false)")

    def is_idle(self):
        self.source.execute("SELECT pg_stat_clear_snapshot()")
        return not self.sessions("client backend")

    def alter(self, how):
        self.replica.execute(f"ALTER SUBSCRIPTION {self.slot} {how}")


@pytest.fixture
def replicated(stores):
    with ExitStack() as cleanup:
        yield Replicated(stores, cleanup)


def runs_with(outcome, tables):
    """The scheduled runs in which exactly these tables were compared, all with this outcome."""
    with closing(sqlite3.connect(".recon/ledger.db", timeout=60)) as ledger:
        rows = ledger.execute(
            "SELECT run_id, targets FROM recon_runs "
            "WHERE status = 'COMPLETED' AND launched_by LIKE '%schedule%'"
        ).fetchall()
    states = ((run, table_states(json.loads(targets)["target"])) for run, targets in rows)
    expected = dict.fromkeys(tables, outcome)
    return [run for run, own in states if {t: s["outcome"] for t, s in own.items()} == expected]


def test_a_stopped_replica_of_200_tables_is_one_page_that_its_restart_resolves(replicated, hook):
    assert recon("init", *replicated.urls).exit == 0
    [file] = Path("profiles").iterdir()
    # A run starts every minute, so no tick can be missed, however long the daemon takes to start.
    now = datetime.now(UTC)
    schedule = {
        "intraday": {"every": "1m", "threshold": 1},
        "daily": f"{now + timedelta(hours=5):%H:%M}",
        "sweep": "never",
        "since": (now + timedelta(days=2)).date(),
    }
    spec = yaml.safe_load(file.read_text())
    spec |= {"schedule": schedule, "incremental": True, "settle": "3s"}
    file.write_text(yaml.safe_dump(spec))
    Path("recon.yaml").write_text(yaml.safe_dump({"alerts": {"hook": {"webhook": hook.url}}}))
    assert (spec["tables"], recon("ledger", "upgrade").exit) == ({"*": {}}, 0)
    every = [*TABLES, "added"]

    with daemon():
        until(lambda: runs_with("passed", TABLES), PATIENCE)
        replicated.add("added")
        until(lambda: runs_with("passed", every), PATIENCE)
        assert hook.received == []

        replicated.alter("DISABLE")
        until(lambda: not replicated.sessions("walsender"))
        replicated.source.execute(";".join(f"UPDATE {t} SET n = 1 WHERE id = 1" for t in every))
        until(lambda: hook.received and len(runs_with("failed", every)) > 1, PATIENCE)
        [page] = hook.received
        assert (page["action"], page["kind"]) == ("trigger", "open_break")
        assert ("201 breaks" in page["summary"], "201 tables" in page["summary"]) == (True, True)
        assert len(recon("breaks", "list", "--json").json) == 201

        passes = len(runs_with("passed", every))
        replicated.alter("ENABLE")
        until(lambda: hook.received[1:] and len(runs_with("passed", every)) > passes, PATIENCE)

    sent = [(message["action"], message["dedup_key"]) for message in hook.received]
    assert sent == [("trigger", page["dedup_key"]), ("resolve", page["dedup_key"])]
    cases = recon("breaks", "list", "--all", "--json").json
    closed = sorted((case["table"], case["resolution_type"]) for case in cases)
    assert closed == [(table, "converged") for table in sorted(every)]
