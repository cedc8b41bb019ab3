"""Real Flink on the events of real Debezium, carried by Tansu."""

import json
import time
from collections import Counter
from pathlib import Path

import psycopg
import pytest

from tests.command import Place, recon
from tests.projects import write_project
from tests.servers import debezium, flink
from tests.servers.process import HOST
from tests.stores import sql
from tests.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.heavy, pytest.mark.usefixtures("real_clock")]

TOPICS = SOURCE, DOWNSTREAM, SUSPECTS, COUNTS = "core.public.t", "core.public.copy", "s", "s.counts"
LAG = 60
EXPECTED = [(2, "missing"), (3, "divergent"), (4, "phantom")]
TABLES = """
    CREATE TABLE t (id int PRIMARY KEY, amount numeric(9, 2), at timestamp(3), code char(4));
    CREATE TABLE copy ("ID" bigint PRIMARY KEY, amount numeric, at timestamptz, code text);
    CREATE TABLE marks (id int PRIMARY KEY);
    INSERT INTO marks VALUES (1)"""
CHANGES = """
    INSERT INTO t SELECT n, n, '2030-01-02 03:04:05.6', 'a' FROM generate_series(1, 6) n;
    INSERT INTO copy SELECT id, amount, at AT TIME ZONE 'UTC', code FROM t WHERE id <> 2;
    UPDATE t SET amount = 0.5 WHERE id IN (3, 5);
    UPDATE copy SET amount = 0.500 WHERE "ID" = 5;
    DELETE FROM t WHERE id IN (4, 6);
    DELETE FROM copy WHERE "ID" = 6;
    INSERT INTO marks VALUES (2)"""


@pytest.fixture(scope="module")
def changes(stores, tmp_path_factory):
    """A database whose copy lost row 2, missed an update of 3 and a delete of 4, and its events."""
    url, folder = stores.postgresql.database(), tmp_path_factory.mktemp("debezium")
    with psycopg.connect(url, autocommit=True) as database:
        database.execute(TABLES)
        with debezium.start(debezium.on_postgresql(url, sql.new_name()), folder):
            until(lambda: debezium.events(folder))
            for statement in CHANGES.split(";"):
                database.execute(statement)
            until(lambda: sum(t.endswith("marks") for t, *_ in debezium.events(folder)) == 2)
    return url, [event for event in debezium.events(folder) if event[0] in TOPICS]


@pytest.fixture
def cluster(changes):
    with flink.broker(*TOPICS, partitions=3) as cluster:
        screened = {"downstream": DOWNSTREAM, "suspects": SUSPECTS}
        connector = {"kafka": {"brokers": cluster.brokers}, "topic": SOURCE, "flink": screened}
        sides = Place(changes[0], "t"), {"copy": Place(changes[0], "copy")}
        write_project(*sides, {"connector": connector}, settle=f"{LAG}s")
        write_job()
        yield cluster


def write_job():
    assert recon("flink", "orders", "--out", "job").exit == 0
    settings = json.loads((path := Path("job/settings.json")).read_text())
    settings["idle_seconds"] = 15
    settings["flink"] = {"execution.checkpointing.interval": "1 s", "parallelism.default": "2"}
    for host in ("rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"):
        settings["flink"][host] = HOST
    path.write_text(json.dumps(settings))


def send(cluster, events, at):
    """The copy's events come late, but within the lag. One partition of each topic stays idle."""
    for number, (topic, key, value) in enumerate(events):
        late = 0.8 * LAG if topic == DOWNSTREAM else 0
        cluster.send(topic, key, value, timestamp=int(1000 * (at + late)), partition=number % 2)


def suspects(cluster):
    return sorted(
        (json.loads(message.key())["payload"]["id"], json.loads(message.value())["suspect"])
        for message in cluster.messages(SUSPECTS)
    )


def once(job, condition):
    def happened():
        assert job.poll() is None, Path("job/job.log").read_text()[-5000:]
        return condition()

    return until(happened, 200)


def test_a_lost_a_stale_and_a_phantom_row_are_found_despite_repeats_and_disorder(cluster, changes):
    events = changes[1]
    send(cluster, [*reversed(events), *events], at=(time.time() // 900 - 2) * 900)
    with flink.running(Path("job").resolve()) as job:
        [counts] = map(json.loads, once(job, lambda: cluster.values(COUNTS)))
        once(job, lambda: len(suspects(cluster)) >= 3)
    assert suspects(cluster) == EXPECTED
    # Row 4 is agreed too at first, while the copy's insert is under a lag old.
    assert counts | {"agreed": 4, "missing": 1, "divergent": 1, "phantom": 1} == counts

    batches = map(json.loads, recon("stream", "orders", "--until-idle").stdout.splitlines())
    assert sum(map(Counter, batches), Counter()) == Counter(events=3, different=3)
    cases = recon("breaks", "list", "--json").json
    assert sorted((case["entity_id"], case["break_type"]) for case in cases) == [
        ("2", "missing"),
        ("3", "field_divergence"),
        ("4", "phantom"),
    ]


def test_a_job_for_a_database_reads_patterns_and_names_each_suspects_table(cluster, changes):
    url, events = changes
    screened = {"downstream": "core.public.cop*", "suspects": SUSPECTS}
    connector = {"kafka": {"brokers": cluster.brokers}, "topic": "core.*.t", "flink": screened}
    tables = {
        "*": {"skip": "Not copied."},
        "t": {"skip": False, "targets": {"copy": {"table": "copy"}}},
    }
    write_project(
        Place(url), {"copy": Place(url)}, {"connector": connector}, settle=f"{LAG}s", tables=tables
    )
    write_job()
    mark = json.dumps({"op": "c", "after": {"id": 9}, "source": {"table": "marks", "ts_ms": 1}})
    send(cluster, [*events, (SOURCE, None, mark)], at=(time.time() // 900 - 2) * 900)
    with flink.running(Path("job").resolve()) as job:
        once(job, lambda: len(cluster.values(SUSPECTS)) >= 4)
    batches = map(json.loads, recon("stream", "orders", "--until-idle").stdout.splitlines())
    assert sum(map(Counter, batches), Counter()) == Counter(events=4, different=3, skipped=1)
    cases = recon("breaks", "list", "--json").json
    assert sorted((case["table"], case["entity_id"]) for case in cases) == [("t", n) for n in "234"]


def test_a_job_that_is_killed_goes_on_from_its_checkpoint_to_the_same_suspects(cluster, changes):
    folder, (_, events) = Path("job").resolve(), changes
    of_the_source = [event for event in events if event[0] == SOURCE]
    with flink.running(folder) as job:
        once(job, lambda: list(folder.glob("checkpoints/*/chk-*/_metadata")))
        send(cluster, of_the_source, at := time.time())
        once(
            job, lambda: cluster.committed(SOURCE, "recon.orders.copy.flink") == len(of_the_source)
        )
    assert suspects(cluster) == []
    # Without its checkpoint, the job would now read none of these events.
    settings = folder / "settings.json"
    settings.write_text(settings.read_text().replace("earliest-offset", "latest-offset"))
    send(cluster, [event for event in events if event[0] == DOWNSTREAM], at)
    with flink.running(folder) as job:
        once(job, lambda: time.time() > at + 1.8 * LAG + 20 and len(suspects(cluster)) >= 3)
    assert suspects(cluster) == EXPECTED
