"""`checkpoint_1` is what the first release had stored of a run that was killed."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.command import recon
from tests.released.test_stored_state import TOKEN_KEY


def test_a_run_that_was_killed_under_the_first_release_starts_again(clock, monkeypatch):
    shutil.copytree(Path(__file__).with_name("checkpoint_1"), ".", dirs_exist_ok=True)
    Path(".recon").mkdir()
    with closing(sqlite3.connect(".recon/ledger.db")) as ledger:
        ledger.executescript(Path("ledger.sql").read_text())
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setenv("RECON_TOKEN_KEY", TOKEN_KEY)
    clock.advance(hours=1)

    answer = recon("run", "orders", "--date", "2026-03-02", "--json")

    assert (answer.breaks, answer.json["telemetry"]["ranges_resumed"]) == ({"missing": 2}, 0)
    assert "the checkpoints are from another release of Recon" in answer.said
    assert recon("verify", ".recon/archive", "--ledger").exit == 0
