"""Outages that are seen. Kafka Connect is a stand-in, which answers as its manual says."""

from contextlib import closing
from datetime import datetime

import pytest

from recon_assets.ledger.outages import Health
from tests.bank import DAY, RUN_TIME, Hook
from tests.command import recon


def status(connector="RUNNING", *tasks):
    return (
        200,
        {},
        {
            "name": "c",
            "connector": {"state": connector},
            "tasks": [{"id": 0, "state": t} for t in tasks],
        },
    )


@pytest.fixture
def connect(bank, clock):
    """It was last looked at, and well, an hour before the rows changed."""
    with closing(Hook()) as server:
        server.standing = status("RUNNING", "RUNNING")
        bank.configure({"connector": {"status": server.url}})
        bank.target("DELETE FROM t WHERE id = 1")
        clock.now = datetime.fromisoformat(f"{DAY}T11:00Z")
        yield server


@pytest.mark.parametrize(
    ("answer", "state"),
    [
        (status("RUNNING", "RUNNING"), "OPEN_BREAK"),
        (status("RUNNING", "RUNNING", "FAILED"), "CONNECTOR_RESTART"),
        (status("PAUSED", "PAUSED"), "CONNECTOR_RESTART"),
        (status("RUNNING"), "CONNECTOR_RESTART"),
        ((404, {}, {}), "CONNECTOR_RESTART"),
        ((401, {}, {}), "OPEN_BREAK"),
        ((200, {}, ["not", "a", "status"]), "OPEN_BREAK"),
    ],
)
def test_an_outage_runs_from_when_the_connector_was_last_seen_well(
    bank, clock, connect, answer, state
):
    recon("check")
    clock.now, connect.standing = RUN_TIME, answer
    bank.run()
    assert bank.states() == {"1": state}


def test_an_address_that_has_never_answered_explains_nothing(bank, clock, connect):
    connect.standing = 404, {}, {}
    recon("check")
    clock.now = RUN_TIME
    assert ("connector_down" in bank.run().codes, bank.states()) == (True, {"1": "OPEN_BREAK"})


def test_a_slot_whose_counts_start_again_was_reset(bank, clock, monkeypatch):
    counts = iter([50, 3])
    monkeypatch.setattr(
        "recon_assets.control.cases.causes.slot_health", lambda *_: Health(progress=next(counts))
    )
    bank.configure({"connector": {"slot": "cdc"}})
    bank.target("DELETE FROM t WHERE id = 1")
    clock.now = datetime.fromisoformat(f"{DAY}T11:00Z")
    recon("check")
    clock.now = RUN_TIME
    bank.run()
    assert bank.cases()[0]["reason"].endswith("the slot cdc was reset.")
