"""The stream of a database spec, on a stand-in for the broker."""

import json
from collections import Counter
from pathlib import Path

import pytest

from recon_assets.control.streaming.flink import screen
from tests.command import recon
from tests.control.shop import Shop
from tests.servers import kafka

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster():
    with kafka.start() as cluster:
        yield cluster


@pytest.fixture
def shop(clock, hook):
    shop = Shop(hook, "loan", "sale", "tmp")
    shop.both("CREATE TABLE log (id int)")
    shop.source(Shop.creation("added"))
    shop.spoil("sale", "tmp")
    return shop


def follow(shop, cluster, topic, **more):
    quick = {"session.timeout.ms": "3000", "heartbeat.interval.ms": "500"}
    connector = {"kafka": {"brokers": cluster.brokers, "options": quick}, "topic": topic}
    shop.configure({"tmp": {"skip": "Scratch data."}}, {"connector": connector | more})


def envelope(table, key=1, **row):
    source = {"schema": "public", "table": table, "ts_ms": 1}
    return json.dumps({"op": "u", "after": {"id": key, **row}, "source": source})


def drain():
    answer = recon("stream", "shop", "--until-idle")
    assert answer.exit == 0, answer.stderr
    return sum((Counter(json.loads(line)) for line in answer.stdout.splitlines()), Counter())


def test_one_topic_carries_every_table_and_each_event_is_accounted_for(shop, cluster):
    follow(shop, cluster, "all")
    routed = json.dumps({"id": 2, "__dbz__physicalTableIdentifier": "core.public.loan"})
    for key, value in (
        *(('{"id": 1}', envelope(t)) for t in ("loan", "sale", "tmp", "log", "added", "absent")),
        ('{"id": 3}', json.dumps({"id": 3, "__table": "loan"})),
        (routed, None),
        ('{"id": 1}', None),
        ('{"id": 1}', '{"id": 1}'),
    ):
        cluster.send("all", key, value, timestamp=1)
    assert drain() == Counter(events=10, equal=3, different=1, skipped=1, unchecked=4)
    assert [(case["table"], case["entity_id"]) for case in shop.cases()] == [("sale", "1")]
    [page] = shop.messages("stream")
    assert "(added, log, public.absent)" in page


def test_a_pattern_follows_a_topic_for_each_table_and_keeps_their_offsets_apart(shop, cluster):
    follow(shop, cluster, "core.public.*")
    assert "no topic matches" in recon("stream", "shop", "--until-idle").refusal
    for topic in ("core.public.loan", "core.public.sale", "other.public.sale"):
        cluster.send(topic, '{"id": 1}', '{"id": 1}', timestamp=1)
    assert drain() == Counter(events=2, equal=1, different=1)
    assert cluster.committed("core.public.sale", "recon.shop.copy") == 1
    shop.mend("sale")
    cluster.send("core.public.sale", '{"id": 1}', None, timestamp=1)
    assert (drain(), shop.states()) == (Counter(events=1, equal=1), {"sale": "converged"})


@pytest.mark.parametrize(
    ("entry", "rename", "table"),
    [("sale", "TO sold", "sold"), ("sa*", "COLUMN v TO w", "sale")],
)
def test_a_rename_after_a_run_does_not_make_the_stream_store_a_sensitive_value(
    shop, cluster, entry, rename, table
):
    connector = {"kafka": {"brokers": cluster.brokers}, "topic": "all"}
    shop.configure({entry: {"sensitive": "v"}}, {"connector": connector})
    recon("run", "shop")
    shop.source("UPDATE sale SET v = 'SECRET'")
    shop.both(f"ALTER TABLE sale RENAME {rename}")
    cluster.send("all", '{"id": 1}', envelope(table), timestamp=1)
    assert drain() == Counter(events=1, unchecked=1)
    assert not any(b"SECRET" in path.read_bytes() for path in Path(".recon").glob("ledger*"))


@pytest.mark.parametrize(
    ("source", "known", "schema", "table"),
    [
        ({"schema": "audit", "table": "t"}, ["t", "audit.t"], None, "audit.t"),
        ({"schema": "public", "table": "t"}, ["t", "audit.t"], None, "t"),
        ({"schema": "audit", "table": "t"}, ["t", "audit.*"], None, None),
        ({"db": "other", "table": "t"}, ["t"], "shop", None),
        ({"db": "shop", "table": "t"}, ["t"], "shop", "t"),
    ],
)
def test_a_table_of_the_same_name_in_another_schema_is_another_table(source, known, schema, table):
    assert screen.table_of(source, known, schema) == table


def test_one_flink_job_screens_each_table_apart_and_passes_on_the_rest(shop, cluster):
    follow(shop, cluster, "core.*", flink={"downstream": "copy.*", "suspects": "suspects"})
    assert recon("flink", "shop", "--out", "job").exit == 0
    settings = json.loads(Path("job/settings.json").read_text())

    def decoded(side, table):
        return screen.decode(side, None, envelope(table, v="a", amount=10).encode(), 0, settings)

    sale, copy, loan = (
        decoded("source", "sale"),
        decoded("downstream", "sale"),
        decoded("source", "loan"),
    )
    assert (sale.identity == copy.identity != loan.identity, sale.version) == (True, copy.version)
    suspects = [(sale.key, screen.origin_of(sale.identity, 1))]
    for table in ("tmp", "added"):
        assert decoded("source", table) is None
        suspects.append(screen.unscreened(b'{"id": 1}', envelope(table, v="s3cret").encode()))
    assert "s3cret" not in str(suspects)
    for key, origin in suspects:
        cluster.send("suspects", key, json.dumps({"source": origin}))
    assert drain() == Counter(events=3, different=1, skipped=1, unchecked=1)
