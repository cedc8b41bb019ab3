"""Locks between the processes that share a ledger. A crash releases its process's locks.

On PostgreSQL, a live process also loses a lock when its connection drops. So there are two kinds. A
*lock* guards a series of writes, which fail once the lock is lost. A *lease* lasts for a whole run,
and its holder reacquires it after a loss.
"""

import fcntl
import hashlib
import os
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from recon_assets.support.errors import LedgerError, LedgerOutageError

GRACE = 5.0  # seconds for a holder to reacquire its lease, once the server answers again
POLL_INTERVAL = 0.25  # seconds


class FileLocks:
    """The locks of a SQLite ledger, as files beside it. A live process cannot lose one."""

    def __init__(self, engine: sa.Engine, file: Path) -> None:
        self._engine, self._file = engine, file

    has_lost_one = False

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Wait for other writers to finish, and begin a transaction."""
        with self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def lock(self, name: str, wait: bool) -> Iterator[bool]:
        """Lock a file. The holder unlinks it on release, so a waiter checks that it exists."""
        path = Path(f"{self._file}.{_lock_id(name):x}.lock")
        while True:
            with private_file(path) as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                except BlockingIOError:
                    break
                if os.fstat(file.fileno()).st_nlink:
                    try:
                        yield True
                    finally:
                        path.unlink(missing_ok=True)
                    return
        yield False

    lease = lock

    def abandoned(self, names: Collection[str]) -> list[str]:
        return list(filter(self._is_free, names))

    def close(self) -> None:
        self._engine.dispose()

    def _is_free(self, name: str) -> bool:
        with self.lock(name, wait=False) as acquired:
            return acquired


class AdvisoryLocks:
    """The locks of a PostgreSQL ledger. Each lease takes its own connection from `leases`."""

    def __init__(self, engine: sa.Engine, leases: sa.Engine) -> None:
        self._engine, self._leases, self._thread = engine, leases, _ThreadLocks()

    @property
    def has_lost_one(self) -> bool:
        """Whether this thread is inside a lock that it has lost."""
        return bool(self._thread.connection and self._thread.connection.invalidated)

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Wait for other writers to finish, and begin a transaction.

        The transaction uses the connection that holds this thread's locks, so it cannot commit once
        they are lost.
        """
        with self._connection() as connection, connection.begin():
            connection.scalar(sa.select(sa.func.pg_advisory_xact_lock(_lock_id("writing"))))
            yield connection

    @contextmanager
    def lock(self, name: str, wait: bool) -> Iterator[bool]:
        outer = self._thread.connection
        with self._connection() as connection, _holding(connection, name, wait) as acquired:
            self._thread.connection = connection
            try:
                yield acquired
            finally:
                self._thread.connection = outer

    @contextmanager
    def lease(self, name: str, wait: bool) -> Iterator[bool]:
        ended = threading.Event()
        with self._leases.connect() as connection, _holding(connection, name, wait) as acquired:
            if not acquired:
                yield False
                return
            keeper = threading.Thread(
                target=_keep, args=(connection, name, ended), name="recon lease", daemon=True
            )
            keeper.start()
            try:
                yield True
            finally:
                ended.set()
                keeper.join()

    def abandoned(self, names: Collection[str]) -> list[str]:
        """Return the leases that stay free for `GRACE` seconds.

        One connection polls throughout. That proves that the server was up, so a live holder could
        have reconnected.
        """
        is_free = sa.func.pg_try_advisory_xact_lock_shared
        with self._engine.connect() as connection:
            free, deadline = list(names), time.monotonic() + GRACE
            while True:
                with connection.begin():
                    free = [n for n in free if connection.scalar(sa.select(is_free(_lock_id(n))))]
                if not free or time.monotonic() > deadline:
                    return free
                time.sleep(POLL_INTERVAL)

    def close(self) -> None:
        self._engine.dispose()
        self._leases.dispose()

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        """Yield the connection that holds this thread's locks, or else one from the pool."""
        if self.has_lost_one:  # SQLAlchemy would connect again, without the lock
            raise LedgerOutageError("The ledger's connection was lost, and a lock with it.")
        if self._thread.connection:
            yield self._thread.connection
        else:
            with self._engine.connect() as connection:
                yield connection


class _ThreadLocks(threading.local):
    connection: sa.Connection | None = None


@contextmanager
def _holding(connection: sa.Connection, name: str, wait: bool) -> Iterator[bool]:
    take = sa.func.pg_advisory_lock if wait else sa.func.pg_try_advisory_lock
    with connection.begin():
        acquired = connection.scalar(sa.select(take(_lock_id(name)))) is not False
    try:
        yield acquired
    finally:
        if acquired and not connection.invalidated:  # a lost connection has released its locks
            with suppress(SQLAlchemyError), connection.begin():
                connection.scalar(sa.select(sa.func.pg_advisory_unlock(_lock_id(name))))


def _keep(connection: sa.Connection, name: str, ended: threading.Event) -> None:
    """Check a lease's connection until `ended` is set, and reacquire the lease after a loss."""
    is_held, take = True, sa.func.pg_try_advisory_lock(_lock_id(name))
    while not ended.wait(POLL_INTERVAL):
        try:
            with connection.begin():
                is_held = bool(connection.scalar(sa.select(sa.true() if is_held else take)))
        except SQLAlchemyError:
            is_held = False
            connection.invalidate()


def private_file(path: Path) -> IO[bytes]:
    """Open one of the ledger's files. A new file is readable only by this user."""
    try:
        return open(path, "ab", opener=partial(os.open, mode=0o600))
    except OSError as error:
        raise LedgerError(f"Cannot create {path} for the ledger: {error.strerror}.") from None


def _lock_id(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"recon {name}".encode()).digest()[:8]) >> 1
