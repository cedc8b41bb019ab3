"""What a PostgreSQL ledger's restart does to a run and to the locks. See also test_endings.py."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from recon_assets.ledger.database import Ledger
from recon_assets.support.errors import LedgerOutageError
from tests.bank import Bank
from tests.command import Place, recon
from tests.faults import at_call, tap
from tests.servers import postgresql
from tests.servers.process import HOST
from tests.waiting import until

WAITING = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'advisory'"


@pytest.fixture
def bank(stores, clock, hook):
    return Bank(stores.postgresql.database(), hook)


@pytest.fixture
def ledger(bank):
    with closing(Ledger(bank.ledger_url, Path.cwd())) as ledger:
        yield ledger


@pytest.fixture(autouse=True)
def _room_for_a_slow_machine(_in_an_empty_folder, monkeypatch):
    """A lease that is taken back ends the wait, so this costs no time."""
    monkeypatch.setattr("recon_assets.ledger.locks.GRACE", 60)


def ending(bank):
    found = recon("verify", ".recon/archive", "--ledger", "--json").json
    return bank.ledger("SELECT status, outcome FROM recon_runs"), found["bundles"], found["faults"]


def test_a_run_whose_connections_are_ended_is_not_taken_for_dead(bank, monkeypatch):
    def drop_and_check():
        bank.drop_locks()
        alerts.extend(recon("check", "--json").json["alerts"])

    alerts = []
    bank.target("DELETE FROM t WHERE id = 1")
    tap(monkeypatch, Place("copy.db"), count=at_call(1, drop_and_check))
    assert (bank.run().breaks, alerts) == ({"missing": 1}, [])
    assert ending(bank) == ([("COMPLETED", "failed")], 1, [])


@pytest.mark.slow
def test_a_run_waits_for_a_ledger_that_restarts_but_not_for_ever(clock, hook, monkeypatch):
    with postgresql.restartable() as (url, down):
        bank, outage = Bank(f"{url}/postgres", hook), down()
        back = threading.Timer(0.5, outage.__exit__, [None] * 3)
        with monkeypatch.context() as patch:
            restart = at_call(1, lambda: (outage.__enter__(), back.start()))
            tap(patch, Place("copy.db"), count=restart)
            assert bank.run().breaks == {}
        back.join()
        assert ending(bank) == ([("COMPLETED", "passed")], 1, [])

        monkeypatch.setattr("recon_assets.ledger.database.PATIENCE", 0.3)
        monkeypatch.setattr("recon_assets.ledger.locks.GRACE", 0)
        tap(monkeypatch, Place("copy.db"), count=at_call(1, (outage := down()).__enter__))
        assert "cannot be used" in bank.run().refusal
        outage.__exit__(None, None, None)
        assert [alert["kind"] for alert in recon("check", "--json").json["alerts"]] == [
            "run_failed"
        ]
        rows, bundles, faults = ending(bank)
        assert (sorted(rows)[1], bundles, faults) == (("FAILED", "aborted"), 2, [])


def test_nothing_is_written_under_a_lock_that_was_lost(bank, ledger):
    def write(number):
        with ledger.writing() as db:
            db.execute(sa.text(f"INSERT INTO written VALUES ({number})"))

    bank.ledger("CREATE TABLE written (n int)")
    with ledger.lock("outer"):
        with ledger.lock("inner"):
            write(1)
        bank.drop_locks()
        for number in (2, 3):
            with pytest.raises(LedgerOutageError):
                write(number)
    write(4)
    assert bank.ledger("SELECT n FROM written ORDER BY n") == [(1,), (4,)]


def test_a_lease_goes_back_to_its_holder_before_one_who_was_waiting(bank, ledger):
    def wait_for_it():
        with ledger.for_a_run(lambda _: None).lease("period"):
            order.append("waiter")

    order = []
    with ThreadPoolExecutor() as pool:
        with ledger.lease("period"):
            waiter = pool.submit(wait_for_it)
            until(lambda: bank.ledger(WAITING))
            bank.drop_locks()
            until(lambda: order or bank.ledger(WAITING))
            order.append("holder")
        waiter.result()
    assert order == ["holder", "waiter"]


def test_the_server_notices_within_a_minute_that_a_holder_has_vanished(ledger):
    names = "tcp_keepalives_idle", "tcp_keepalives_interval", "tcp_keepalives_count"
    [settings] = ledger.rows(sa.select(*map(sa.func.current_setting, names)))
    idle, interval, probes = map(int, settings)
    assert 0 < idle + interval * probes <= 60


@pytest.mark.heavy
def test_a_run_follows_its_ledger_to_a_standby_that_is_promoted(clock, hook, monkeypatch):
    def fail_over():
        [(written,)] = bank.ledger("SELECT pg_current_wal_lsn()", old)
        until(lambda: bank.ledger(f"SELECT 1 WHERE pg_last_wal_replay_lsn() >= '{written}'"))
        outage.__enter__()
        bank.ledger("SELECT pg_promote()")
        alerts.extend(recon("check", "--json").json["alerts"])

    with postgresql.restartable() as (old, down), postgresql.start(standby_of=old) as new:
        bank, outage, alerts = Bank(new, hook), down(), []
        ports = ",".join(url.rpartition(":")[2] for url in (old, new))
        either = f"host={HOST},{HOST}&port={ports}&target_session_attrs=read-write"
        bank.settings(ledger=f"postgresql://postgres@/postgres?{either}")
        tap(monkeypatch, Place("copy.db"), count=at_call(1, fail_over))
        assert (bank.run().breaks, alerts) == ({}, [])
        assert ending(bank) == ([("COMPLETED", "passed")], 1, [])
