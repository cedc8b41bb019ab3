"""Read-only connections to PostgreSQL with pinned settings, and pools that share one snapshot."""

import json
import os
import re
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import astuple, dataclass
from queue import Empty, LifoQueue
from threading import Lock
from typing import Any, Self, TypeVar

import adbc_driver_manager as adbc
import adbc_driver_postgresql as driver
import pyarrow as pa
from adbc_driver_manager._reader import AdbcRecordBatchReader

from recon_assets.engines.connections import libpq
from recon_assets.engines.connections.deadline import Deadline
from recon_assets.engines.connections.urls import Url, public, scrub
from recon_assets.engines.sql.clauses import quoted
from recon_assets.engines.sql.dialect import Purpose
from recon_assets.spec.request import LoadLimits
from recon_assets.support.errors import (
    ConnectError,
    ReadError,
    ReconError,
    SnapshotLostError,
    TransientReadError,
)

# PostgreSQL 17 and later can end a long transaction, and older versions refuse the setting's name.
NO_TRANSACTION_TIMEOUT = (
    "SELECT pg_catalog.set_config('transaction_timeout', '0', true) "
    "WHERE pg_catalog.current_setting('transaction_timeout', true) IS NOT NULL"
)
# A standby or a restored backup has its original's system identifier, but not its start time.
DATABASE_ID = "extract(epoch FROM pg_postmaster_start_time()) || current_database()"

T = TypeVar("T")

# With these, values are spelled without loss, and a row-level security policy raises an error
# where it would hide rows.
EXACT_VALUES = {
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "row_security": "off",
}
_SETTINGS = {
    **EXACT_VALUES,
    "client_encoding": "UTF8",
    "TimeZone": "UTC",
    "DateStyle": "ISO, YMD",
    # The transaction idles while the other side is being read.
    "idle_in_transaction_session_timeout": "0",
    # JIT compilation takes longer than reading a range does.
    "jit": "off",
    "enable_indexonlyscan": "off",  # as in `_SCANNING`
}
# SQLSTATEs for connections, recovery conflicts, lack of resources, locks, time-outs and shutdowns.
_TRANSIENT = "08", "40", "53", "55P03", "57"
_BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
# Without this the driver first loads every column of every table. Any other type is fetched as
# text, and the server describes a domain as its base type.
_BUILT_IN_TYPES = {"adbc.postgresql.type_resolver_mode": "builtin"}


_PLANNER = "enable_seqscan", "enable_indexonlyscan", "max_parallel_workers_per_gather"
# Scan and count the table itself: a damaged index would agree with the ranges that it served.
_SCANNING = "DEFAULT", "off", "DEFAULT"
# Aggregates must see one range in one order, and the planner's estimates must never turn the read
# of a range into a scan of the table.
_SEEKING = "off", "DEFAULT", "0"
_MOST_KEPT_MB = 30
# A new database has no statistics, so the planner might scan the catalog for every batch of tables.
BY_INDEX = dict.fromkeys(("enable_seqscan", "enable_hashjoin", "enable_mergejoin"), "off")
# With these, every server prints a definition alike.
_PRINTING = {"quote_all_identifiers": "off", "standard_conforming_strings": "on"}


def identifier(name: str) -> str:
    return quoted(name, '"')


def literal(text: str) -> str:
    """Quote text in a form that no setting changes. The driver cannot stream with parameters."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def bytea(data: bytes) -> str:
    return f"E'\\\\x{data.hex()}'::bytea"


def any_of(oids: Iterable[int]) -> str:
    """Return the end of a condition that an oid is one of these."""
    return f"= ANY (ARRAY{sorted(oids)}::oid[])"


def as_json(sql: str) -> str:
    """Return a query that gives all the rows of `sql` as one JSON array."""
    return f"SELECT coalesce(json_agg(q), '[]')::text FROM ({sql}) AS q"


class PostgresServer:
    """A server's address and session settings. It opens sessions."""

    def __init__(self, url: str, load_limits: LoadLimits) -> None:
        timeout, self.seconds = load_limits.statement_timeout, load_limits.deadline()
        limit = {"statement_timeout": f"{timeout.total_seconds():.0f}s"} if timeout else {}
        self.settings = _SETTINGS | limit
        conninfo = _conninfo(Url.parse(url))
        self.name = public(url)
        self._url = url
        self._database = self._connected(lambda: driver.connect(conninfo, _BUILT_IN_TYPES))

    def connect(self) -> "PostgresSession":
        return PostgresSession(self, self._connected(lambda: adbc.AdbcConnection(self._database)))

    def close(self) -> None:
        with suppress(RuntimeError):  # a connection that was abandoned still has it open
            self._database.close()

    def reason(self, error: Exception) -> str:
        """Return the server's message, without the driver's wrapping, the query or any secret."""
        text = scrub(str(error), self._url)
        said = re.search(r"(?:ERROR|FATAL): +(.*)", text)
        first = said[1] if said else re.sub(r"^.*\[libpq\] (Failed to connect: )?", "", text)
        return first.strip().splitlines()[0].rstrip(".")

    def _connected(self, connect: Callable[[], T]) -> T:
        """Connect under a deadline. libpq's time-out ends before the driver's first queries."""
        deadline = Deadline(self.name, self.seconds)
        try:
            return deadline.call(connect)
        except adbc.Error as error:
            raise ConnectError(self.name, self.reason(error)) from None
        except ReadError as error:
            raise ConnectError(self.name, error.reason) from None
        finally:
            deadline.close(lambda: None)


class PostgresSession:
    """One connection. Every call has a deadline."""

    def __init__(self, server: PostgresServer, connection: adbc.AdbcConnection) -> None:
        self._server = server
        self._connection, self._closing = connection, Lock()
        self._planning = _SCANNING
        self._kept = 0
        self._deadline = Deadline(server.name, server.seconds, self._cancel)

    def begin(self, *first: str) -> None:
        """Start the transaction. The `first` statements run before it takes its snapshot."""
        settings = ", ".join(
            f"set_config('{name}', '{value}', true)"
            for name, value in self._server.settings.items()
        )
        # With the catalog first, no user-defined function can shadow a built-in one.
        path = "set_config('search_path', 'pg_catalog, ' || current_setting('search_path'), true)"
        self.execute(_BEGIN, *first, f"SELECT {settings}, {path}", NO_TRANSACTION_TIMEOUT)

    def plan_for(self, purpose: Purpose) -> None:
        planning = _SEEKING if purpose == Purpose.SEEK else _SCANNING
        if planning != self._planning:
            self.execute(*map("SET LOCAL {} TO {}".format, _PLANNER, planning))
            self._planning = planning

    def keep_memory(self, megabytes: int) -> None:
        """Make the server's process keep freed memory between ranges.

        It allocates and frees one large block, after which glibc keeps blocks up to that size.
        Asking the kernel for the memory each time takes up to a third of the server's time.
        """
        if (megabytes := min(megabytes, _MOST_KEPT_MB)) > self._kept:
            self.execute(f"SELECT octet_length(repeat(repeat('x', 10000), {100 * megabytes}))")
            self._kept = megabytes

    @contextmanager
    def setting(self, settings: Mapping[str, str]) -> Iterator[None]:
        """Change settings for one block. Its end also releases its locks, and undoes an error."""
        calls = (f"set_config('{name}', {literal(to)}, true)" for name, to in settings.items())
        self.execute("SAVEPOINT recon_block", f"SELECT {', '.join(calls)}")
        try:
            yield
        finally:
            with suppress(ReadError):  # a lost connection has said so, or will
                self.execute("ROLLBACK TO recon_block", "RELEASE recon_block")

    def reading_definitions(self, home: Collection[str]) -> AbstractContextManager[None]:
        """Print names without the `home` schemas or `public`, where extensions usually are."""
        path = ", ".join(map(identifier, ("pg_catalog", *home, "public")))
        return self.setting(BY_INDEX | _PRINTING | {"search_path": path})

    def roll_back_to(self, savepoint: str) -> None:
        """Roll back to a savepoint. This undoes `plan_for`, which runs after every savepoint."""
        self._planning = _SCANNING
        self.execute(f"ROLLBACK TO {savepoint}")

    def execute(self, *statements: str) -> None:
        """Run the statements in one round trip."""

        def run() -> None:
            with self._statement(";\n".join(statements)) as statement:
                statement.execute_update()

        self._deadline.call(run)

    def records(self, sql: str) -> list[dict[str, Any]]:
        """Run a small query and return its rows as dictionaries."""
        return list(json.loads(self.value(as_json(sql))))

    def value(self, sql: str) -> Any:
        return self.table(sql).column(0)[0].as_py()

    def table(self, sql: str) -> pa.Table:
        """Run a small query. This takes one round trip, where a stream takes three."""

        def read() -> pa.Table:
            with self._statement(sql) as statement:
                statement.set_options(**{driver.StatementOptions.USE_COPY.value: "false"})
                with _results(statement) as reader:
                    return reader.read_all()

        return self._deadline.call(read)

    def stream(self, sql: str, batch_bytes: int) -> Generator[pa.RecordBatch]:
        """Stream a query's rows. They leave the server only as fast as batches are consumed."""
        return self._deadline.each(self._stream(sql, batch_bytes))

    def close(self) -> None:
        self._deadline.close(self._close)

    def _stream(self, sql: str, batch_bytes: int) -> Generator[pa.RecordBatch]:
        with self._statement(sql) as statement:
            size = driver.StatementOptions.BATCH_SIZE_HINT_BYTES.value
            statement.set_options(**{size: str(batch_bytes)})
            with _results(statement) as reader:
                try:
                    yield from (batch for batch in reader if len(batch))
                except GeneratorExit:
                    self._cancel()  # or closing would wait for all the remaining rows
                    raise

    def _cancel(self) -> None:
        with self._closing, suppress(adbc.Error, RuntimeError):
            self._connection.cancel()

    def _close(self) -> None:
        with self._closing, suppress(adbc.Error, RuntimeError):
            self._connection.close()

    @contextmanager
    def _statement(self, sql: str) -> Iterator[adbc.AdbcStatement]:
        try:
            with adbc.AdbcStatement(self._connection) as statement:
                statement.set_sql_query(sql)
                yield statement
        except (adbc.Error, OSError, pa.ArrowException) as error:
            sqlstate = (error.sqlstate or "") if isinstance(error, adbc.Error) else ""
            reason = self._server.reason(error)
            kind = TransientReadError if sqlstate.startswith(_TRANSIENT) else ReadError
            raise kind(self._server.name, reason, sqlstate) from None


def _results(statement: adbc.AdbcStatement) -> pa.RecordBatchReader:
    """Run a statement with the driver's reader. Arrow's reader drops a late error's SQLSTATE."""
    stream, _ = statement.execute_query()  # `stream` must outlive the import
    return AdbcRecordBatchReader._import_from_c(stream.address)


def _conninfo(url: Url) -> str:
    """Convert a URL to libpq's keywords."""
    keywords: dict[str, object] = {"fallback_application_name": "recon"}
    if "PGCONNECT_TIMEOUT" not in os.environ:
        keywords["connect_timeout"] = 15
    given = zip(("user", "password", "host", "port", "dbname"), astuple(url.server()), strict=True)
    keywords |= {name: value for name, value in given if value}
    keywords |= {
        name: ",".join(value) if isinstance(value, list) else value
        for name, value in libpq.keywords(url).items()
    }
    keywords["client_encoding"] = "UTF8"
    escaped = {name: re.sub(r"(['\\])", r"\\\1", str(value)) for name, value in keywords.items()}
    return " ".join(f"{name}='{value}'" for name, value in escaped.items())


SAVEPOINT = "recon_sound"
# Checks that no locked table has changed its file or children since the snapshot. The catalog's
# tables are read in the snapshot, while its functions see the present.
SAME_FILES_AND_CHILDREN = """(
    WITH locked AS (
        SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation')
    SELECT NOT EXISTS (
        SELECT FROM locked LEFT JOIN pg_class ON oid = relation
        WHERE oid IS NULL OR relfilenode NOT IN (0, pg_relation_filenode(oid))
        UNION ALL
        SELECT FROM pg_inherits JOIN pg_class ON oid = inhparent AND relkind IN ('r', 'p')
        WHERE inhparent IN (TABLE locked) AND inhrelid NOT IN (TABLE locked)))"""


@dataclass(frozen=True)
class Export:
    """An exported snapshot. Other sessions can join it while the exporting session is open."""

    name: str
    description: str
    database: str  # see `DATABASE_ID`

    @classmethod
    def of(cls, leader: PostgresSession) -> Self:
        [taken] = leader.records(
            "SELECT pg_export_snapshot() AS name, txid_current_snapshot()::text AS shown, "
            f"{DATABASE_ID} AS database"
        )
        leader.execute(f"SAVEPOINT {SAVEPOINT}")
        return cls(taken["name"], f"snapshot {taken['shown']}", taken["database"])

    def join(self, server: PostgresServer, *first: str) -> PostgresSession | None:
        """Open a session in the snapshot and run `first`, or return None if the server refuses."""
        with suppress(ReconError), ExitStack() as opening:
            session = opening.enter_context(closing(server.connect()))
            session.begin(f"SET TRANSACTION SNAPSHOT {literal(self.name)}")
            session.execute(*first, f"SAVEPOINT {SAVEPOINT}")
            opening.pop_all()
            return session
        return None


def begin(
    leader: PostgresSession, beside: object, *locks: str, relation: str = "(SELECT) AS one"
) -> None:
    """Start the leader's transaction, in the snapshot `beside` if that is of the same database.

    A relation that was rewritten since that snapshot would look empty there, so it gets a new
    snapshot.
    """
    if isinstance(beside, Export) and leader.value(f"SELECT {DATABASE_ID}") == beside.database:
        with suppress(ReadError):
            leader.begin(*locks, f"SET TRANSACTION SNAPSHOT {literal(beside.name)}")
            leader.table(f"SELECT 1 FROM {relation} LIMIT 0")  # locks every table that it reads
            if leader.value(f"SELECT {SAME_FILES_AND_CHILDREN}"):
                return
        leader.execute("ROLLBACK")
    leader.begin(*locks)


class Snapshot:
    """One table's pool of sessions. The leader is the caller's, and followers join on demand.

    A failed statement is rolled back to a savepoint, and a follower that dies is replaced. Only the
    death of the leader loses the snapshot.
    """

    def __init__(
        self,
        server: PostgresServer,
        leader: PostgresSession,
        export: Export,
        table: str,
        most: int | None,
    ) -> None:
        self._server, self._table, self._leader, self._export = server, table, leader, export
        self._sessions = [leader]
        self._idle: LifoQueue[PostgresSession] = LifoQueue()
        self._idle.put(leader)
        self._most, self._growing = most, Lock()
        self._loss: ReadError | None = None

    @contextmanager
    def session(self, purpose: Purpose) -> Iterator[PostgresSession]:
        session, reusable = self._borrow(), True
        try:
            if self._loss:
                raise self._loss
            session.plan_for(purpose)
            yield session
        except ReadError as error:
            reusable = bool(self._loss) or self._recover(session, error)
            if not reusable and not isinstance(error, SnapshotLostError):  # a follower died
                raise TransientReadError(error.origin, error.reason, error.state) from None
            raise self._loss or error from None
        except GeneratorExit:  # a read that was given up has been cancelled
            reusable = self._recover(
                session, ReadError(self._server.name, "the connection was lost")
            )
            raise
        finally:
            if reusable:
                self._idle.put(session)

    def close(self) -> None:
        for session in self._sessions[1:]:
            session.close()

    def _recover(self, session: PostgresSession, error: ReadError) -> bool:
        """Roll back to the savepoint. Return True if the session goes back to the pool.

        A dead leader does go back, to wake the threads that are waiting for a session.
        """
        try:
            session.roll_back_to(SAVEPOINT)
        except ReadError:
            if session is not self._leader:
                self._sessions.remove(session)
                session.close()
                return False
            self._loss = SnapshotLostError(error.origin, error.reason, error.state)
        return True

    def _borrow(self) -> PostgresSession:
        try:
            return self._idle.get_nowait()
        except Empty:
            with self._growing:
                room = not self._loss and (self._most is None or len(self._sessions) < self._most)
                follower = self._open_follower() if room else None
            return follower or self._idle.get()

    def _open_follower(self) -> PostgresSession | None:
        # An ALTER TABLE queued behind the leader would block this lock forever.
        locking = "SET LOCAL lock_timeout = '1s'", f"SELECT FROM {self._table} LIMIT 0"
        if session := self._export.join(self._server, *locking):
            self._sessions.append(session)
        else:
            self._most = len(self._sessions)
        return session
