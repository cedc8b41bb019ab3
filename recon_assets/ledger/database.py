"""The ledger's connections, transactions and locks."""

import copy
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self, TypeAlias, TypeVar

import sqlalchemy as sa
import tenacity
from sqlalchemy.exc import DBAPIError, OperationalError

from recon_assets.engines.connections import libpq
from recon_assets.engines.connections.urls import Url, public, scrub, sqlalchemy_url
from recon_assets.ledger import locks
from recon_assets.ledger.schema import REVISION
from recon_assets.support.errors import InputError, LedgerError, LedgerOutageError, missing_extra

T = TypeVar("T")
Row: TypeAlias = sa.Row[*tuple[Any, ...]]
Fence: TypeAlias = Callable[[sa.Connection], None]

PATIENCE = 300.0  # seconds that a run waits for the ledger's server to come back

_BUSY_TIMEOUT = 600  # seconds that a writer waits for another
# Case identities are hashes, so each batch of cases touches the whole index on them.
# This cache size holds the index of a million cases.
_SQLITE_SETTINGS = "PRAGMA foreign_keys = ON; PRAGMA cache_size = -32000"
_TIMEOUTS = {
    "connect_timeout": "15",
    "keepalives_idle": "60",
    "keepalives_interval": "10",
    "tcp_user_timeout": "120000",
}
# After a failover, a lease's connection must move to the new server within `locks.GRACE`.
_LEASE_TIMEOUTS = {
    "connect_timeout": "3",
    "keepalives_idle": "1",
    "keepalives_interval": "1",
    "tcp_user_timeout": "3000",
}
# By default the server would keep the locks of a machine that has vanished for over two hours.
_SERVER_TIMEOUTS = """
    SELECT set_config(name, wanted, false) FROM pg_settings JOIN (
        VALUES ('tcp_keepalives_idle', '30'), ('tcp_keepalives_interval', '10'),
               ('tcp_keepalives_count', '3'), ('tcp_user_timeout', '60000')
    ) AS own (name, wanted) USING (name)
"""


class Ledger:
    """The ledger's database. Writers are serialised, so a transaction can read and then write."""

    def __init__(self, location: str, folder: Path) -> None:
        url, self._location = sqlalchemy_url(location), location
        self._locks: locks.FileLocks | locks.AdvisoryLocks
        if url.get_backend_name() == "sqlite" and url.database:
            file = folder / url.database
            self.label, self._engine = str(file), _sqlite(file)
            self._locks = locks.FileLocks(self._engine, file)
        elif url.get_backend_name() in ("postgresql", "postgres"):
            url = url.set(query=libpq.keywords(Url.parse(location)))
            self.label, self._engine = public(location), _postgresql(url, _TIMEOUTS)
            self._locks = locks.AdvisoryLocks(self._engine, _postgresql(url, _LEASE_TIMEOUTS))
        else:
            raise InputError("The ledger must be a sqlite:/// or a postgresql:// URL.")
        self._fence: Fence | None = None
        self._patience = 0.0

    def for_a_run(self, fence: Fence) -> Self:
        """Return a copy of the ledger for a run, which waits out outages and fences its writes.

        Each write first calls `fence`, which raises if the run may no longer write.
        """
        own = copy.copy(self)
        own._fence, own._patience = fence, PATIENCE
        return own

    def attempts(self) -> tenacity.Retrying:
        """Return a retry loop for ledger work. In a run, it retries until an outage is over.

        The work must be idempotent, since a commit can succeed and its reply be lost. After a lock
        is lost, only a loop outside that lock retries.
        """
        deadline: float | None = None

        def is_out_of_patience(_: tenacity.RetryCallState) -> bool:
            nonlocal deadline
            deadline = deadline or time.monotonic() + self._patience
            if time.monotonic() >= deadline:
                self._patience = 0  # so that an enclosing loop does not wait again
            return not self._patience or self._locks.has_lost_one

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(LedgerOutageError),
            stop=is_out_of_patience,
            wait=tenacity.wait_fixed(locks.POLL_INTERVAL),
            reraise=True,
        )

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._errors(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self._errors(), self._locks.transaction() as connection:
            if self._fence:
                self._fence(connection)
            yield connection

    def read(self, reader: Callable[[sa.Connection], T]) -> T:
        """Call `reader` with a connection, and return its result. A run waits out an outage."""

        def attempt() -> T:
            with self.reading() as connection:
                return reader(connection)

        return self.attempts()(attempt)

    def rows(self, query: sa.Executable) -> list[Row]:
        return self.read(lambda connection: list(connection.execute(query).all()))

    @contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        """Take a named lock across processes, and yield True if it was acquired.

        If the lock is lost, this thread's writes raise `LedgerOutageError` until the block ends.
        """
        with self._errors(), self._locks.lock(name, wait) as acquired:
            yield acquired

    @contextmanager
    def lease(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        """Take a lease, a lock that is reacquired after a loss, and yield True if acquired.

        Another process may hold the lease in between, so no write may depend on it.
        """
        with ExitStack() as held:
            for attempt in self.attempts():
                with attempt, self._errors():
                    if wait and attempt.retry_state.attempt_number > 1:
                        self.abandoned([name])  # waits, so the last holder can reacquire it
                    acquired = held.enter_context(self._locks.lease(name, wait))
            yield acquired

    def abandoned(self, names: Collection[str]) -> list[str]:
        """Return the leases among `names` that nobody holds or reacquires. Can take seconds."""
        with self._errors():
            return self._locks.abandoned(names)

    def upgrade(self) -> None:
        """Migrate the tables to the current revision. An up-to-date ledger is only read."""
        if self._revision() == REVISION:
            return
        from alembic import command, config, util

        settings = config.Config()
        settings.set_main_option("script_location", f"{__package__}:migrations")
        try:
            with self.writing() as settings.attributes["connection"]:
                command.upgrade(settings, "head")
        except util.CommandError:
            raise LedgerError(
                f"The ledger {self.label} was written by a later release. Upgrade Recon."
            ) from None
        except LedgerError as error:
            raise LedgerError(
                f"{error} The ledger's owner can set it up: recon ledger upgrade."
            ) from None

    def close(self) -> None:
        self._locks.close()

    def _revision(self) -> str | None:
        with self.reading() as connection:
            if not sa.inspect(connection).has_table("recon_version"):
                return None
            return connection.exec_driver_sql("SELECT version_num FROM recon_version").scalar()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            reason = scrub(str(error.orig), self._location).strip().splitlines()[0].rstrip(".")
            kind = LedgerOutageError if self._is_outage(error) else LedgerError
            raise kind(f"The ledger {self.label} cannot be used: {reason}.") from None

    def _is_outage(self, error: DBAPIError) -> bool:
        """Return True if a connection was lost or refused. A refusal has no SQLSTATE."""
        no_answer = isinstance(error, OperationalError) and not getattr(error.orig, "pgcode", None)
        on_a_server = self._engine.dialect.name == "postgresql"
        return on_a_server and (error.connection_invalidated or no_answer)


def _sqlite(file: Path) -> sa.Engine:
    if not file.exists():
        locks.private_file(file).close()  # SQLite gives the journal the same file mode
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(file)),
        connect_args={"timeout": _BUSY_TIMEOUT, "isolation_level": None},
        hide_parameters=True,
        max_overflow=-1,
    )
    sa.event.listen(engine, "connect", lambda raw, _: raw.executescript(_SQLITE_SETTINGS))
    return engine


def _postgresql(url: sa.URL, timeouts: Mapping[str, str]) -> sa.Engine:
    if not find_spec("psycopg2"):
        raise missing_extra("A ledger on PostgreSQL", "storage")
    options = {"application_name": "recon ledger", **timeouts, **url.query}
    engine = sa.create_engine(
        url.set(drivername="postgresql+psycopg2", query=options),
        isolation_level="READ COMMITTED",  # so that each writer sees the last one's commit
        hide_parameters=True,
        pool_pre_ping=True,
        max_overflow=-1,
    )

    @sa.event.listens_for(engine, "connect")
    def keep_alive(raw: Any, _: object) -> None:
        with raw, raw.cursor() as cursor:
            cursor.execute(_SERVER_TIMEOUTS)

    return engine
