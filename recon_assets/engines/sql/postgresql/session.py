"""Connections to PostgreSQL, each in a read-only transaction whose settings are pinned."""

import json
import os
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple
from threading import Lock
from typing import Any, TypeVar

import adbc_driver_manager as adbc
import adbc_driver_postgresql as driver
import pyarrow as pa
from adbc_driver_manager._reader import AdbcRecordBatchReader

from recon_assets.engines.connections import libpq
from recon_assets.engines.connections.deadline import Deadline
from recon_assets.engines.connections.urls import Url, public, scrub
from recon_assets.engines.sql.clauses import NO_TRANSACTION_TIMEOUT
from recon_assets.engines.sql.dialect import Purpose
from recon_assets.spec.request import LoadLimits
from recon_assets.support.errors import ConnectError, ReadError, TransientReadError

T = TypeVar("T")

_SETTINGS = {
    # How values are spelled as text.
    "client_encoding": "UTF8",
    "TimeZone": "UTC",
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    # Raise an error where a row-level security policy would hide rows.
    "row_security": "off",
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


class Server:
    """A server's address and session settings. It opens sessions."""

    def __init__(self, url: str, load_limits: LoadLimits) -> None:
        timeout, self.seconds = load_limits.statement_timeout, load_limits.deadline()
        limit = {"statement_timeout": f"{timeout.total_seconds():.0f}s"} if timeout else {}
        self.settings = _SETTINGS | limit
        conninfo = _conninfo(Url.parse(url))
        self.name = public(url)
        self._url = url
        self._database = self._connected(lambda: driver.connect(conninfo, _BUILT_IN_TYPES))

    def connect(self) -> "Session":
        return Session(self, self._connected(lambda: adbc.AdbcConnection(self._database)))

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
        """Connect under a deadline: libpq's own ends at login, before the driver's queries."""
        deadline = Deadline(self.name, self.seconds)
        try:
            return deadline.call(connect)
        except adbc.Error as error:
            raise ConnectError(self.name, self.reason(error)) from None
        except ReadError as error:
            raise ConnectError(self.name, error.reason) from None
        finally:
            deadline.close(lambda: None)


class Session:
    """One connection. Every call has a deadline."""

    def __init__(self, server: Server, connection: adbc.AdbcConnection) -> None:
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

    def roll_back_to(self, savepoint: str) -> None:
        """Roll back, which also undoes `plan_for`: every savepoint is set before that."""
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
        found = self.value(f"SELECT coalesce(json_agg(q), '[]')::text FROM ({sql}) AS q")
        return list(json.loads(found))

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
    """Run a statement with the driver's reader, as Arrow's drops a mid-result error's SQLSTATE."""
    stream, _ = statement.execute_query()  # which must outlive the import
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
