"""On a stand-in for the broker. test_keys.py has events from Debezium itself."""

import json
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from recon_assets import ReconError
from recon_assets.control.state import open_state
from recon_assets.control.streaming.consumer import Stream
from recon_assets.spec.project import load_project
from tests.bank import NOON
from tests.command import recon
from tests.projects import write_profile
from tests.servers import kafka
from tests.servers.process import HOST, free_port
from tests.waiting import until

pytestmark = pytest.mark.slow

TOPIC, GROUP = "core.public.t", "recon.orders.copy"


@pytest.fixture
def topic(bank, clock):
    class Topic:
        def send(self, key, op, ago=600, **options):
            at = int(1000 * clock.now.timestamp()) - 1000 * ago
            row = {"before" if op == "d" else "after": {"id": key}}
            value = op and json.dumps({"op": op, "source": {"ts_ms": at}} | (row if key else {}))
            cluster.send(TOPIC, key and json.dumps({"id": key}), value, timestamp=at, **options)

        def committed(self):
            return cluster.committed(TOPIC, GROUP)

        def flood(self, megabytes):
            """The stand-in keeps 5 MB of a partition, and deletes older messages."""
            for _ in range(2 * megabytes):
                value = json.dumps({"op": "d", "padding": "x" * 500_000})
                cluster.send(TOPIC, json.dumps({"id": 9}), value, timestamp=1, partition=0)

        def stop(self):
            cluster.close()

    with kafka.start() as cluster:
        quick = {"session.timeout.ms": "3000", "heartbeat.interval.ms": "500"}
        bank.configure(
            {"connector": {"kafka": {"brokers": cluster.brokers, "options": quick}, "topic": TOPIC}}
        )
        yield Topic()


def add_to_spec(line):
    with Path("profiles/orders.yaml").open("a") as spec:
        spec.write(line)


def drain():
    answer = recon("stream", "orders", "--until-idle")
    assert answer.exit == 0, answer.stderr
    return sum((Counter(json.loads(line)) for line in answer.stdout.splitlines()), Counter())


def test_deletes_tombstones_repeats_and_disorder_feed_the_same_cases_as_a_run(bank, topic):
    bank.source("DELETE FROM t WHERE id = 1")
    bank.both("DELETE FROM t WHERE id = 2")
    bank.source(f"INSERT INTO t VALUES (4, 'd', '{NOON}')")
    for key, op, ago in (
        (1, "d", 600),
        (1, None, 600),
        (2, "d", 600),
        (2, "u", 900),
        (3, "u", 600),
        (4, "c", 600),
        (4, "c", 600),
    ):
        topic.send(key, op, ago)
    assert (drain()["events"], topic.committed()) == (7, 7)
    assert [
        (case["entity_id"], case["break_type"])
        for case in sorted(bank.cases(), key=lambda c: c["entity_id"])
    ] == [("1", "phantom"), ("4", "missing")]
    bank.run()
    assert (len(bank.cases("--all")), bank.hook.pages) == (2, ["open_break"])

    bank.target("DELETE FROM t WHERE id = 1")
    topic.send(1, None)
    assert drain() == Counter(events=1, gone=1)
    assert [case["entity_id"] for case in bank.cases()] == ["4"]


def test_a_key_whose_target_holds_a_placeholder_is_not_counted_as_equal(bank, topic):
    write_profile(columns={"v": {"unavailable_values": ["unsent"]}})
    add_to_spec("equality: mine.yaml\n")
    bank.target("UPDATE t SET v = 'unsent' WHERE id = 1")
    topic.send(1, "u")
    topic.send(2, "u")
    assert (drain(), bank.cases()) == (Counter(events=2, equal=1, unread=1), [])


def test_a_key_waits_for_the_lag_of_its_latest_change(bank, topic, clock):
    bank.target("DELETE FROM t WHERE id = 1")
    topic.send(1, "u", ago=600)
    topic.send(1, "u", ago=80)
    with open_state(load_project(Path.cwd())) as state:
        stream = Stream(state, state.project.spec("orders"), "copy")
        with closing(stream.batches(until_idle=False)) as batches:
            assert (+next(batches), topic.committed(), bank.cases()) == (Counter(events=1), 1, [])
            clock.advance(seconds=10)
            assert (next(batches)["different"], topic.committed()) == (1, 2)


def test_a_key_that_never_rests_is_checked_all_the_same(bank, topic, clock):
    bank.target("UPDATE t SET v = 'wrong' WHERE id = 1")
    for ago in (600, 45, 0):  # each is sent before the one before it is due
        topic.send(1, "u", ago)
    with open_state(load_project(Path.cwd())) as state:
        stream = Stream(state, state.project.spec("orders"), "copy")
        with closing(stream.batches(until_idle=False)) as batches:
            assert not next(batches)["different"]
            clock.advance(seconds=45)
            assert not next(batches)["different"]
            topic.send(1, "u", ago=0)
            until(lambda: stream._poll() is not None and stream._pending_keys.total() == 2)
            clock.advance(seconds=45)
            assert next(batches)["different"] == 1
    assert (bank.states(), bank.hook.pages) == ({"1": "PENDING_PROPAGATION"}, [])


def test_a_stream_takes_up_an_edited_spec_and_stops_for_a_new_key(bank, topic):
    bank.target("UPDATE t SET v = 'PLANTED' WHERE id = 1")
    topic.send(1, "u")
    with open_state(load_project(Path.cwd())) as state:
        stream = Stream(state, state.project.spec("orders"), "copy")
        add_to_spec("sensitive: [v]\n")
        with closing(stream.batches(until_idle=False)) as batches:
            assert next(batches)["different"] == 1
            add_to_spec("key: [v]\n")
            topic.send(2, "u")
            with pytest.raises(ReconError, match="Start the stream again"):
                next(batches)
    assert b"PLANTED" not in Path(".recon/ledger.db").read_bytes()


def test_offsets_are_committed_only_once_the_result_is_stored(bank, topic):
    bank.target("DELETE FROM t WHERE id = 1")
    topic.send(1, "u")
    recon("ledger", "upgrade")
    bank.ledger(
        "CREATE TRIGGER full BEFORE INSERT ON break_investigations "
        "BEGIN SELECT raise(FAIL, 'disk full'); END"
    )
    assert "disk full" in recon("stream", "orders", "--until-idle").refusal
    assert topic.committed() == 0
    bank.ledger("DROP TRIGGER full")
    assert (drain()["different"], topic.committed()) == (1, 1)


def test_an_event_with_no_key_alerts_until_a_sweep_has_run(bank, topic):
    topic.send(None, "t")
    assert (drain()["unreadable"], bank.hook.pages) == (1, ["stream"])
    assert recon("check").exit == 1
    bank.run("--sweep")
    assert recon("check").exit == 0


def test_a_created_key_that_neither_side_has_alerts_unless_a_delete_explains_it(bank, topic, clock):
    topic.send(8, "c")
    with open_state(load_project(Path.cwd())) as state:
        stream = Stream(state, state.project.spec("orders"), "copy")
        with closing(stream.batches(until_idle=False)) as batches:
            assert +next(batches) == Counter(events=1)
            topic.send(8, "d")
            assert +next(batches) == Counter(events=1, gone=1)
            topic.send(9, "u")
            assert (+next(batches), bank.hook.pages) == (Counter(events=1), [])
            clock.advance(seconds=90)
            assert (+next(batches), bank.hook.pages) == (Counter(unmatched=1), ["stream"])
    assert "neither side has" in bank.hook.received[0]["summary"]


def test_a_key_that_a_filter_leaves_out_is_not_unmatched(bank, topic):
    spec = Path("profiles/orders.yaml")
    spec.write_text(spec.read_text().replace("source:\n", "source:\n  where: id < 5\n"))
    topic.send(8, "c")
    assert (drain(), bank.hook.pages) == (Counter(events=1, gone=1), [])


@pytest.mark.parametrize("group", [GROUP, "one whose offsets have expired"])
@pytest.mark.heavy
def test_events_that_expired_before_they_were_read_raise_an_alert(bank, topic, group):
    topic.send(1, "u", partition=0)
    assert drain() == Counter(events=1, equal=1)
    topic.flood(megabytes=8)
    spec = Path("profiles/orders.yaml")
    spec.write_text(
        spec.read_text().replace("options:\n", f"options:\n          group.id: {group}\n")
    )
    counts = drain()
    assert (counts["events"] + counts["expired"], bank.hook.pages) == (16, ["stream"])
    assert f"{counts['expired']} change events for copy expired" in bank.hook.received[0]["summary"]


def test_brokers_that_have_gone_raise_an_alert_that_ends_when_they_are_back(
    bank, topic, clock, monkeypatch
):
    monkeypatch.setattr("recon_assets.control.streaming.topic.METADATA_TIMEOUT", 2)
    topic.send(1, "u")
    topic.send(2, "u", ago=0)
    with open_state(load_project(Path.cwd())) as state:
        batches = Stream(state, state.project.spec("orders"), "copy").batches(until_idle=True)
        next(batches)
        topic.stop()
        clock.advance(seconds=30)
        with pytest.raises(ReconError, match="Cannot read the topic"):
            next(batches)
    assert TOPIC in recon("stream", "orders").refusal
    assert bank.hook.pages == ["stream_down"]
    with kafka.start() as cluster:
        cluster.send(TOPIC, "1", None, timestamp=1)
        bank.configure({"connector": {"kafka": {"brokers": cluster.brokers}, "topic": TOPIC}})
        drain()
    assert [message["action"] for message in bank.hook.received] == ["trigger", "resolve"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"sasl.jaas.config": "PLANTED"}, "no option `sasl.jaas.config`"),
        ({"ssl.truststore.location": "PLANTED"}, "no option `ssl.truststore.location`"),
        ({"sasl.pasword": "PLANTED"}, "no option `sasl.pasword`"),
        ({"security.protocol": "PLANTED"}, "the value of the option `security.protocol`"),
        ({"security.protocol": "sasl_plaintext", "sasl.mechanism": "PLANTED"}, "sasl.mechanism"),
    ],
)
def test_a_refused_option_is_named_without_its_value(bank, options, said):
    cluster = {"brokers": f"{HOST}:{free_port()}", "options": options}
    bank.configure({"connector": {"kafka": cluster, "topic": TOPIC}})
    refusal = recon("stream", "orders").refusal
    assert said in refusal
    assert "PLANTED" not in refusal


def test_a_stream_stops_where_the_target_is_the_sources_own_table(bank, topic):
    bank.target("DELETE FROM t WHERE id = 1")
    bank.run()
    Path("resources/copy.yaml").write_text("url: ./core.db")
    topic.send(1, "u")
    answer = recon("stream", "orders", "--until-idle")
    assert (answer.exit, "are the same table" in answer.stderr) == (3, True)
    assert (topic.committed(), bank.states()) == (0, {"1": "OPEN_BREAK"})


@pytest.mark.parametrize("sensitive", ["[]", "[v]"])
def test_an_error_that_stops_a_stream_quotes_no_sensitive_value(bank, topic, sensitive):
    """SQLite's error quotes the value that it took for a JSON path."""
    bank.target("UPDATE t SET v = 'PLANTED' WHERE id = 1")
    bank.target("ALTER TABLE t RENAME TO stored")
    bank.target("CREATE VIEW t AS SELECT * FROM stored WHERE json_extract('{}', v) IS NULL")
    add_to_spec(f"sensitive: {sensitive}\n")
    topic.send(1, "u")
    answer = recon("stream", "orders", "--until-idle")
    assert (answer.exit > 1, topic.committed()) == (True, 0)
    assert ("PLANTED" in answer.stdout + answer.stderr) == (sensitive == "[]")
