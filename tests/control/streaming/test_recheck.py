"""Keys are read from the events of real Debezium, which a stand-in for the broker carries."""

import json
from datetime import datetime
from pathlib import Path
from uuid import UUID

import psycopg
import pytest
from bson import Binary, Decimal128, Int64, ObjectId

from tests.command import Place, recon
from tests.projects import write_project
from tests.servers import debezium, kafka
from tests.stores import sql
from tests.waiting import until

pytestmark = pytest.mark.slow

TYPES = {
    "numeric(12, 2)": "-1234.50",
    "numeric(10, 0)": "100000",
    "numeric": "0.001",
    "date": "1969-07-20",
    "timestamp": "2030-01-02 03:04:05.000006",
    "timestamp(3)": "2030-01-02 03:04:05.678",
    "timestamptz": "2030-01-02 03:04:05+03",
    "time": "03:04:05",
    "uuid": "00000000-0000-0000-0000-00000000000a",
    "bytea": r"\xfbff",
    "boolean": "true",
    "text": "ريال ",
    "char(5)": "ab",
    "bigint": "9007199254740993",
}


@pytest.fixture
def cluster():
    with kafka.start() as cluster:
        yield cluster


def streamed(cluster, events, source, target, **spec):
    """What `recon stream` counts for these events, which are all overdue."""
    topic = sql.new_name()
    for key, value in events:
        cluster.send(topic, key, value, timestamp=1)
    connector = {"kafka": {"brokers": cluster.brokers, "options": {"group.id": topic}}}
    write_project(source, {"copy": target}, {"connector": connector | {"topic": topic}}, **spec)
    lines = recon("stream", "orders", "--until-idle").stdout.splitlines()
    totals = {name: sum(json.loads(line)[name] for line in lines) for name in json.loads(lines[0])}
    return {name: total for name, total in totals.items() if total and name != "events"}


def captured(count):
    until(lambda: len(debezium.events(Path.cwd())) >= count)
    return [event[1:] for event in debezium.events(Path.cwd())]


def bare(event):
    return [part and json.dumps(json.loads(part)["payload"]) for part in event]


def keys_with_cases():
    return sorted(case["entity_id"] for case in recon("breaks", "list", "--json").json)


@pytest.mark.parametrize(
    "modes",
    [
        {},
        {"time.precision.mode": "isostring", "binary.handling.mode": "hex"},
        pytest.param(
            {"decimal.handling.mode": "string", "binary.handling.mode": "base64-url-safe"},
            marks=pytest.mark.heavy,
        ),
    ],
    ids=["defaults", "isostring and hex", "strings"],
)
@pytest.mark.heavy
def test_keys_of_every_type_are_found_with_or_without_their_schemas(stores, cluster, modes):
    urls = stores.postgresql.database(), stores.postgresql.database()
    names = [f"k{n}" for n in range(len(TYPES))]
    columns = ", ".join(map(" ".join, zip(names, TYPES, strict=True)))
    for url in reversed(urls):
        with psycopg.connect(url) as database:
            database.execute(f"CREATE TABLE t ({columns}, PRIMARY KEY ({', '.join(names)}))")
            if url == urls[0]:
                values = ", ".join(["%s"] * len(TYPES))
                database.execute(f"INSERT INTO t VALUES ({values})", list(TYPES.values()))
    with debezium.start(debezium.on_postgresql(urls[0], sql.new_name()) | modes, Path.cwd()):
        [event] = captured(1)
    sides = [Place(url, "t") for url in urls]
    for form in (event, bare(event), (None, event[1])):
        assert streamed(cluster, [form], *sides) == {"different": 1}
    assert len(keys_with_cases()) == 1


def test_a_key_that_is_not_the_primary_key_is_found_for_deletes_and_changes_of_key(stores, cluster):
    urls = stores.postgresql.database(), stores.postgresql.database()
    for url in urls:
        with psycopg.connect(url) as database:
            database.execute("""
                CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL UNIQUE);
                INSERT INTO t VALUES (1, 'deleted'), (2, 'old'), (3, 'same')""")
    with debezium.start(debezium.on_postgresql(urls[0], sql.new_name()), Path.cwd()):
        captured(3)
        with psycopg.connect(urls[0]) as source:
            source.execute("DELETE FROM t WHERE id = 1; UPDATE t SET code = 'new' WHERE id = 2")
        changes = captured(6)[3:]
    sides = [Place(url, "t") for url in urls]

    without_it = streamed(cluster, changes, *sides, key="code", exclude="id")
    assert (without_it, keys_with_cases()) == ({"unreadable": 1, "different": 1}, ["new"])
    assert streamed(cluster, changes, *sides, key="code") == {"different": 2}
    assert keys_with_cases() == ["deleted", "new", "old"]


def test_mongodb_ids_of_every_type_are_found(stores, cluster):
    ids = [ObjectId(), 5, Int64(2**60), "abc", "5", 1.5, {"a": 1}, b"\0\1", datetime(2030, 1, 1)]
    ids += [Decimal128("1.10"), Binary.from_uuid(UUID(int=7))]
    name = sql.new_name()
    database = stores.mongodb.client[name]
    url = stores.mongodb.url.rpartition("/")[0] + f"/{name}"
    database.t.insert_many({"_id": one, "n": n} for n, one in enumerate(ids))
    database.copy.insert_one({"_id": 5, "n": 1})
    with debezium.start(
        debezium.on_mongodb(url) | {"collection.include.list": f"{name}.t"}, Path.cwd()
    ):
        events = captured(len(ids))
    sides, counts = (Place(url, "t"), Place(url, "copy")), {"equal": 1, "different": len(ids) - 1}
    assert streamed(cluster, events, *sides) == counts
    assert streamed(cluster, map(bare, events), *sides, key="n", exclude="_id") == counts
