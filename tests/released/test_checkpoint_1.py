"""`checkpoint_1` is what the first release had stored of a run that was killed."""

from pathlib import Path

from tests.command import recon
from tests.released.test_stored_state import unpack


def test_a_run_that_was_killed_under_the_first_release_starts_again(clock, monkeypatch):
    unpack("checkpoint_1", monkeypatch)
    monkeypatch.syspath_prepend(Path.cwd())
    clock.advance(hours=1)

    answer = recon("run", "orders", "--date", "2026-03-02", "--json")

    assert (answer.breaks, answer.json["telemetry"]["ranges_resumed"]) == ({"missing": 2}, 0)
    assert "the checkpoints are from another release of Recon" in answer.said
    assert recon("verify", ".recon/archive", "--ledger").exit == 0
