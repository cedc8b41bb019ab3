"""Ctrl-C ends a command whatever it is waiting for, and leaves nothing running on the server."""

import signal
import sys
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest

from recon_assets.engines.sql.mysql.session import MysqlSession
from tests.waiting import interrupted, until

pytestmark = pytest.mark.slow

RECON = Path(sys.executable).with_name("recon")
SHAPE = "id int PRIMARY KEY, v int"


@pytest.mark.parametrize("command", ["diff", "init"])
def test_waiting_for_a_table_that_a_migration_has_locked(stores, command):
    server = stores.postgresql
    place = server.create(SHAPE, "(1, 1)")

    def waiting():
        return server.execute(
            f"SELECT 1 FROM pg_locks WHERE relation = '{place.table}'::regclass AND NOT granted"
        )

    with psycopg.connect(server.url) as migration:
        migration.execute(f"LOCK {place.table}")
        arguments = RECON, command, server.url, server.url, "--table", place.table
        assert interrupted(arguments, once=waiting) == 130
        assert waiting() == []


@contextmanager
def interrupt_here(once):
    """With a signal that no library has a handler for."""
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    here = threading.get_ident()
    sender = threading.Thread(
        target=lambda: until(once) and signal.pthread_kill(here, signal.SIGUSR1)
    )
    sender.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        sender.join()
        signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("engine", ["mysql", "mariadb"])
def test_a_mysql_query_does_not_outlive_the_thread_that_was_interrupted(stores, engine):
    server = getattr(stores, engine)

    def busy():
        return server.execute(
            "SELECT 1 FROM information_schema.processlist WHERE info LIKE 'SELECT BENCHMARK%'"
        )

    with closing(MysqlSession(server.url)) as session, interrupt_here(once=busy):
        session.records("SELECT BENCHMARK(1000000000, SHA2('x', 256))")
    until(lambda: not busy(), seconds=20)
