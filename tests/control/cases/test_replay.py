import json

import pytest

from tests.bank import NOON
from tests.command import recon
from tests.servers import kafka

SIGNED = "--by", "the duty manager"


@pytest.fixture
def bank(each_bank):
    each_bank.settings(alerts={})
    each_bank.configure({"replay": {"types": ["missing"], "webhook": each_bank.hook.url}})
    each_bank.target("DELETE FROM t WHERE id = 1")
    return each_bank


def requested(bank):
    return [(r["key"], r["requested_by"]) for call in bank.hook.received for r in call["requests"]]


def test_replay_is_off_by_default_and_for_other_types(bank):
    bank.target("UPDATE t SET v = 'x' WHERE id = 2")
    bank.run()
    assert bank.states() == {"1": "REPLAY_REQUESTED", "2": "OPEN_BREAK"}
    assert (
        "Replay is off for field_divergence"
        in recon("breaks", "replay", "--pipeline", "orders", *SIGNED).refusal
    )
    bank.configure()
    bank.target("DELETE FROM t WHERE id = 3")
    bank.run()
    assert (bank.states()["3"], requested(bank)) == ("OPEN_BREAK", [({"id": "1"}, "recon")])


def test_a_replay_that_works_closes_the_case(bank):
    bank.run()
    bank.target(f"INSERT INTO t VALUES (1, 'a', '{NOON}')")
    recon("check")
    assert bank.history()[1:] == [
        "REPLAY_REQUESTED",
        "replay attempted",
        "replay sent",
        "resolved: converged",
    ]


def test_a_replay_is_repeated_only_with_a_persons_sign_off(bank, clock):
    for minutes, state in (
        (0, "REPLAY_REQUESTED"),
        (14, "REPLAY_REQUESTED"),
        (1, "OPEN_BREAK"),
        (60, "OPEN_BREAK"),
    ):
        clock.advance(minutes=minutes)
        bank.run()
        assert (bank.states(), len(requested(bank))) == ({"1": state}, 1)
    assert "person" in recon("breaks", "replay", 1, "--by", " ").refusal
    assert recon("breaks", "replay", 1, *SIGNED).exit == 0
    assert requested(bank)[1:] == [({"id": "1"}, SIGNED[1])]


def test_a_crash_while_sending_does_not_repeat_it(bank, clock, monkeypatch):
    def dying(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("recon_assets.control.transport.web.request", dying)
        assert bank.run().exit == 130
    clock.advance(minutes=15)
    bank.run()
    assert (bank.states(), requested(bank)) == ({"1": "OPEN_BREAK"}, [])
    assert bank.history()[2:] == ["replay attempted", "OPEN_BREAK"]


def test_a_replay_that_is_refused_opens_the_case(bank):
    bank.hook.standing = 503, {}, {}
    bank.run()
    assert (bank.history()[-2:], bank.hook.attempts) == (["replay failed", "OPEN_BREAK"], 1)
    assert recon("breaks", "replay", 1, *SIGNED).exit == 3


def test_more_cases_than_the_limit_are_left_to_a_person(bank):
    bank.configure({"replay": {"types": ["missing"], "webhook": bank.hook.url, "limit": 2}})
    bank.target("DELETE FROM t")
    bank.run()
    assert (set(bank.states().values()), requested(bank)) == ({"OPEN_BREAK"}, [])


@pytest.mark.slow
def test_a_request_on_kafka_holds_the_real_key_even_if_it_is_sensitive(bank):
    with kafka.start() as cluster:
        replay = {"types": ["missing"], "kafka": {"brokers": cluster.brokers}}
        bank.configure({"replay": replay}, sensitive=["id"])
        bank.run()
        [request] = map(json.loads, cluster.values("recon.replay-requests"))
    assert (request["key"], request["table"], request["break_id"]) == ({"id": "1"}, "t", 1)
    assert bank.cases()[0]["entity_id"].startswith("hmac:")
