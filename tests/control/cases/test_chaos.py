"""Real Debezium on PostgreSQL, on the real clock."""

import time
from pathlib import Path

import psycopg
import pytest
import yaml

from tests.command import Place, recon
from tests.projects import write_project
from tests.servers import debezium
from tests.stores import sql
from tests.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("real_clock")]

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v text, at timestamptz DEFAULT now())"
LAG = 2


@pytest.fixture
def pair(stores):
    urls = stores.postgresql.database(), stores.postgresql.database()
    with (
        psycopg.connect(urls[0], autocommit=True) as core,
        psycopg.connect(urls[1], autocommit=True) as copy,
    ):
        yield urls, core, copy


def slot_is_active(core, slot):
    return core.execute(
        "SELECT FROM pg_replication_slots WHERE slot_name = %s AND active", [slot]
    ).rowcount


@pytest.mark.heavy
def test_breaks_in_an_outage_are_deferred_and_close_and_a_corrupted_row_pages_once(pair, hook):
    (urls, core, copy), slot = pair, sql.new_name()
    core.execute(TABLE)
    copy.execute(TABLE)
    core.execute(
        "INSERT INTO t SELECT n, 'old', now() - interval '1 hour' FROM generate_series(1, 5) n"
    )
    spec = {"version_column": "at", "window": {"column": "at", "lag": f"{LAG}s"}}
    write_project(
        Place(urls[0], "t"), {"copy": Place(urls[1], "t")}, {"connector": {"slot": slot}}, **spec
    )
    Path("recon.yaml").write_text(yaml.safe_dump({"alerts": {"hook": {"webhook": hook.url}}}))

    def sweep():
        answer = recon("run", "orders", "--sweep", "--json")
        cases = recon("breaks", "list", "--json").json
        return answer.breaks, {case["entity_id"]: case["classification"] for case in cases}

    def holds(rows):
        return slot_is_active(core, slot) and copy.execute("SELECT FROM t").rowcount == rows

    with debezium.start(debezium.on_postgresql(urls[0], slot), Path.cwd(), urls[1]):
        until(lambda: holds(5))
        core.execute("INSERT INTO t VALUES (6, 'streamed')")
        until(lambda: holds(6) and Path("offsets").exists())
        assert sweep() == ({}, {})
    until(lambda: not slot_is_active(core, slot))
    core.execute("UPDATE t SET v = 'new', at = now() WHERE id = 1; INSERT INTO t VALUES (7, 'new')")
    core.execute("DELETE FROM t WHERE id = 2")
    time.sleep(LAG)

    deferred = dict.fromkeys("127", "CONNECTOR_RESTART")
    assert (sweep(), hook.pages) == (({"missing": 1, "phantom": 1, "stale": 1}, deferred), [])
    copy.execute("UPDATE t SET v = 'corrupted' WHERE id = 3")
    assert sweep()[1] == deferred | {"3": "OPEN_BREAK"}

    with debezium.start(debezium.on_postgresql(urls[0], slot), Path.cwd(), urls[1]):
        until(lambda: holds(6) and not copy.execute("SELECT FROM t WHERE id = 2").rowcount)
        assert sweep() == ({"field_divergence": 1}, {"3": "OPEN_BREAK"})
        recon("check")
    closed = [
        case for case in recon("breaks", "list", "--all", "--json").json if case["resolved_at"]
    ]
    assert {(case["classification"], case["resolution_type"]) for case in closed} == {
        ("CONNECTOR_RESTART", "converged")
    }
    assert hook.pages == ["open_break"]
