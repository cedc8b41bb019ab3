"""What users have stored opens in every later release.

Each folder here was written by the release of its formats, and is never written again. It holds a
project, its archive, and its SQLite ledger as SQL.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.command import recon

TOKEN_KEY = "the token key of the stored ledgers is no secret"


def unpack(release, monkeypatch):
    """Put a stored project in the current folder."""
    shutil.copytree(Path(__file__).with_name(release), ".", dirs_exist_ok=True)
    Path(".recon").mkdir()
    if Path("archive").exists():
        shutil.copytree("archive", ".recon/archive")
    with closing(sqlite3.connect(".recon/ledger.db")) as ledger:
        ledger.executescript(Path("ledger.sql").read_text())
    monkeypatch.setenv("RECON_TOKEN_KEY", TOKEN_KEY)


@pytest.fixture
def stored(bank, monkeypatch):
    unpack("format_1", monkeypatch)
    return bank


def test_a_stored_archive_verifies_alone_and_against_its_ledger_and_tables(stored):
    found = recon("verify", "archive", "--public-key", "trusted.pem", "--ledger", "--json").json
    assert (found["bundles"], found["faults"], found["key_trusted"]) == (3, [], True)
    first = "archive/orders/000001-daily-2026-03-02"
    assert recon("verify", first, "--public-key", "trusted.pem", "--live").exit == 0


def test_a_stored_ledger_keeps_its_cases_alerts_and_chain(stored, clock):
    before = stored.cases("--all")
    assert [case["resolution_type"] for case in before] == [None, "accepted", None]
    assert stored.history(2) == ["detected", "OPEN_BREAK", "resolved: accepted"]
    stored.target("DELETE FROM t WHERE id < 3")
    clock.advance(hours=1)
    assert stored.run().breaks == {"missing": 2}
    after = stored.cases("--all")
    assert [case["resolution_type"] for case in after] == [None, "accepted", "converged"]
    assert [case["sla_deadline"] for case in after] == [case["sla_deadline"] for case in before]
    assert stored.hook.pages == ["open_break"]  # which had been waiting in the outbox
    assert recon("verify", ".recon/archive", "--ledger", "--json").json["faults"] == []
    assert recon("report").exit == 0
