"""`ledger_2` is a project whose ledger is at migration 0002, as the second release left it.

Its runs were: a pass; one with three breaks, of which one was accepted; one that was interrupted
and left its checkpoints; one that failed on a full disk; and one that was killed after signing.
"""

from pathlib import Path

import pytest

from tests.command import recon
from tests.released.test_stored_state import unpack


@pytest.fixture
def stored(bank, clock, monkeypatch):
    unpack("ledger_2", monkeypatch)
    bank.target("DELETE FROM t WHERE id < 3")
    clock.advance(hours=1)
    return bank


def verified():
    with Path("trusted.pem").open("a") as keys:
        keys.write(recon("keys", "public").stdout)
    found = recon("verify", ".recon/archive", "--public-key", "trusted.pem", "--ledger", "--json")
    return (
        found.json["key_trusted"],
        found.json["bundles"],
        [f["problem"] for f in found.json["faults"]],
    )


def test_check_ends_the_killed_run_and_signs_the_one_that_had_no_room(stored):
    assert verified() == (
        True,
        4,
        [
            "the sweep run of orders for 2026-03-03 died unfinished: run `recon check`",
            "the sweep run of orders for 2026-03-03 failed, and its bundle could not be written: "
            "run `recon check`",
        ],
    )
    recon("check")
    assert verified() == (True, 5, [])
    assert stored.ledger("SELECT status, break_count FROM recon_runs ORDER BY started_at") == [
        ("COMPLETED", 0),
        ("COMPLETED", 3),
        ("FAILED", None),
        ("FAILED", None),
        ("COMPLETED", 3),
    ]


def test_the_next_run_drops_the_checkpoints_and_keeps_the_cases_and_the_chain(stored):
    before = stored.cases("--all")
    assert [case["resolution_type"] for case in before] == [None, "accepted", None]
    assert stored.ledger("SELECT count(*) FROM checkpoints") == [(4,)]
    answer = stored.run()
    assert (answer.breaks, answer.json["telemetry"]["ranges_resumed"]) == ({"missing": 2}, 0)
    assert "the checkpoints are from another release of Recon" in answer.said
    after = stored.cases("--all")
    assert [case["resolution_type"] for case in after] == [None, "accepted", "converged"]
    assert [case["sla_deadline"] for case in after] == [case["sla_deadline"] for case in before]
    assert len(stored.ledger("SELECT 1 FROM spec_versions")) == 1  # its hash is the same
    assert verified() == (True, 6, [])
    assert recon("report").exit == 0
