"""One MySQL connection, in one read-only snapshot whose settings are pinned.

MySQL cannot share a snapshot between connections, so workers take turns on this one.
"""

import ssl
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from threading import Lock
from typing import Any

import pyarrow as pa
import pymysql

from recon_assets.engines.connections import cancelling
from recon_assets.engines.connections.options import (
    BOOLEAN,
    INTEGER,
    TEXT,
    TLS_SWITCH,
    TLS_TEXT,
    Syntax,
    UrlOptions,
    choice,
)
from recon_assets.engines.connections.urls import Url, public, scrub
from recon_assets.engines.sql.mysql.wire import ResultRows
from recon_assets.spec.request import DEFAULT_DEADLINE
from recon_assets.support.errors import (
    ConnectError,
    InputError,
    ReadError,
    RetryableReadError,
    SnapshotLostError,
    TransientReadError,
)

_SETTINGS = {
    "time_zone": "'+00:00'",
    # In a filter, "name" and || then mean what they do in the other engines.
    "sql_mode": "'ANSI_QUOTES,PIPES_AS_CONCAT'",
    "sql_select_limit": 2**64 - 1,
    "sql_auto_is_null": 0,
    "sql_notes": 0,
    "group_concat_max_len": "CAST(LEAST(@@max_allowed_packet, 16000000) AS UNSIGNED)",
    # The connection idles, even in mid-result, while the other side is being read.
    "net_write_timeout": 86_400,
    "wait_timeout": 86_400,
}
_ERRORS: dict[int, type[ReadError]] = {
    **dict.fromkeys((0, 1053, 1213, 1927, 2006, 2013, 2055, 4031), SnapshotLostError),
    **dict.fromkeys((1205, 1317, 1969, 3024), TransientReadError),  # time-outs, and KILL QUERY
}
_HARMLESS = {1287, 1681, 3719, 1977}  # deprecations, and text that is sent unconverted


class _Connection(pymysql.Connection):
    def _create_ssl_ctx(self, given: Any) -> Any:
        """Skip loading the machine's certificates in the preferred mode, which verifies none."""
        if given:
            return super()._create_ssl_ctx(given)  # type: ignore[misc]
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context


class MysqlSession:
    """A connection that several threads share under a lock."""

    def __init__(self, url: str, deadline: float = DEFAULT_DEADLINE) -> None:
        self._deadline = deadline
        self._url, self._arguments = url, connection_arguments(url)
        self.name, self.database = public(url), self._arguments["database"]
        self._lock = Lock()
        try:
            self._connection: Any = self._connect()
            self.records(f"SET {', '.join(f'{name} = {to}' for name, to in _SETTINGS.items())}")
        except (pymysql.Error, ReadError, RuntimeError, OSError) as error:
            raise ConnectError(self.name, self._reason(error)) from None

    @property
    def is_mariadb(self) -> bool:
        return "MariaDB" in self._connection.get_server_info()

    @property
    def product(self) -> tuple[str, str]:
        """The server's name, and its version without the patch number."""
        version = self._connection.get_server_info().removeprefix("5.5.5-")  # MariaDB's disguise
        return "MariaDB" if self.is_mariadb else "MySQL", ".".join(version.split(".")[:2])

    def begin(self, timeout: timedelta | None = None) -> None:
        if timeout:
            name, unit = (
                ("max_statement_time", 1) if self.is_mariadb else ("max_execution_time", 1000)
            )
            self.records(f"SET SESSION {name} = {timeout.total_seconds() * unit:.0f}")
        cancelling.register(self)
        self.records("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        self.records("START TRANSACTION WITH CONSISTENT SNAPSHOT")

    def records(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        """Run a small query and return its rows."""
        with self._locked(), self._connection.cursor() as cursor:
            cursor.execute(sql, values or None)
            return list(cursor.fetchall())

    def definitions(self, sql: str, *values: object) -> list[dict[str, str]]:
        """Run a query of the catalog, and return each row as texts by lower-case column name.

        Names come quoted with backticks. Text comes unconverted, or MySQL would turn an emoji into
        question marks. Bytes that are not UTF-8, as of MariaDB's binary defaults, come escaped.
        """
        with self._locked(), self._connection.cursor() as cursor:
            cursor.execute(
                "SET sql_mode = '', sql_quote_show_create = 1, character_set_results = binary"
            )
            try:
                cursor.execute(sql, values or None)
                columns = [column.lower() for column, *_ in cursor.description]
                return [dict(zip(columns, map(_text, row), strict=True)) for row in cursor]
            finally:
                mode = _SETTINGS["sql_mode"]
                cursor.execute(f"SET sql_mode = {mode}, character_set_results = utf8mb4")

    def definitions_if_allowed(self, sql: str, *values: object) -> list[dict[str, str]] | None:
        """Return `definitions`, or None if the server refuses the query."""
        try:
            return self.definitions(sql, *values)
        except RetryableReadError:
            raise
        except ReadError:
            return None

    def rows_unless_warned(self, sql: str) -> list[tuple[Any, ...]]:
        """Return a query's rows, or none if the server warns of a cut or changed value."""
        with self._locked(), self._connection.cursor() as cursor:
            cursor.execute(sql)
            rows = list(cursor.fetchall())
            return [] if self._warning(cursor.warning_count) else rows

    def describe(self, sql: str) -> list[Any]:
        """Run a query and return the protocol's description of each column."""
        with self._locked():
            self._connection.query(sql)
            return list(self._connection._result.fields)

    def stream(self, sql: str, batch_bytes: int) -> Generator[list[pa.Array]]:
        """Run a query and yield batches of columns, each value as the bytes that were sent."""
        last = None
        with self._locked():
            self._connection.query(sql, unbuffered=True)
            result = self._connection._result
            result.unbuffered_active = False  # the rows are read here, and not by the driver
            rows = ResultRows(self._connection._rfile.read1, result.field_count)
            try:
                for batch in rows.batches(batch_bytes):
                    if rows.warnings is None:
                        yield batch()
                    else:
                        last = batch
            except GeneratorExit:
                self._abandon(rows, batch_bytes)
                raise
            if warning := self._warning(rows.warnings):
                raise ReadError(self.name, f"the server warns that {warning}")
        if last:  # often a whole range: parse it outside the lock, so the next query can start
            with self._errors():
                parsed = last()
            yield parsed

    def cancel(self) -> None:
        if self._lock.locked():
            with suppress(pymysql.Error, OSError), closing(self._connect()) as other:
                other.query(f"KILL QUERY {self._connection.thread_id()}")

    def close(self) -> None:
        with suppress(pymysql.Error):
            self._connection.close()

    def _connect(self) -> Any:
        """Connect. `connect_timeout` covers only the socket, so apply it to the handshake too."""
        greeting = min(self._arguments["connect_timeout"], self._deadline)
        connection: Any = _Connection(
            **self._arguments,
            charset="utf8mb4",
            autocommit=True,
            read_timeout=greeting,
            write_timeout=self._deadline,
        )
        connection._read_timeout = self._deadline
        return connection

    def _abandon(self, rows: ResultRows, batch_bytes: int) -> None:
        """Stop the query and keep the transaction, which another target may still need."""
        if rows.warnings is None:
            self.cancel()
        with suppress(pymysql.Error, OSError):
            for _ in rows.batches(batch_bytes):
                pass

    def _warning(self, count: int | None) -> str | None:
        """Return the last statement's first warning that is not known to be harmless.

        A value too large for a function comes back NULL or cut short, with only a warning.
        """
        if not count:
            return None
        listed = self._connection.show_warnings()
        serious = [text for _, code, text in listed if code not in _HARMLESS]
        return (
            serious[0]
            if serious
            else "it has more warnings than it lists"
            if count > len(listed)
            else None
        )

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._errors(), self._lock:
            try:
                yield
            except KeyboardInterrupt:  # the server would go on, even once the connection is closed
                self.cancel()
                raise

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (pymysql.Error, OSError) as error:
            code = error.args[0] if error.args else 0
            kind = SnapshotLostError if isinstance(error, OSError) else _ERRORS.get(code, ReadError)
            raise kind(self.name, self._reason(error), str(code)) from None

    def _reason(self, error: Exception) -> str:
        if isinstance(error, ReadError):
            return error.reason
        said = str(error.args[-1] if error.args else error) or "the connection is closed"
        return scrub(said, self._url).rstrip(".")


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")
TLS_OPTIONS = {
    "ssl_mode": choice({mode: mode for mode in _MODES}),
    **dict.fromkeys(("ssl_ca", "ssl_capath", "ssl_cert", "ssl_key", "ssl_key_password"), TLS_TEXT),
    **dict.fromkeys(("ssl", "tls"), TLS_SWITCH),
    **dict.fromkeys(("ssl_disabled", "ssl_verify_cert", "ssl_verify_identity"), BOOLEAN),
    "ssl_check_hostname": replace(BOOLEAN, same_as="ssl_verify_identity"),
}
_SYNTAX = Syntax(
    {
        **TLS_OPTIONS,
        "connect_timeout": INTEGER,
        **dict.fromkeys(("unix_socket", "password", "charset"), TEXT),  # `charset` is ignored
    },
    drivers=(
        *("pymysql", "mysqldb", "mysqlconnector", "mariadbconnector"),
        *("aiomysql", "asyncmy", "cymysql"),
    ),
)


def connection_arguments(location: str) -> dict[str, Any]:
    url = Url.parse(location)
    server, options = url.server(), _SYNTAX.read(url)
    return {
        "host": server.host,
        "port": server.port or 3306,
        "user": server.user,
        "password": (server.password or options.values.get("password", "")).encode(),
        "database": server.database or None,
        "unix_socket": options.values.get("unix_socket"),
        "connect_timeout": options.values.get("connect_timeout", 15),
        **tls_arguments(options, public(location)),
    }


def tls_arguments(options: UrlOptions, label: str) -> dict[str, Any]:
    """Return PyMySQL's arguments for the `TLS_OPTIONS` of a URL."""
    mode, given = _mode(options, label), options.values
    if mode in ("disabled", "preferred"):
        return {"ssl_disabled": mode == "disabled"}
    try:
        context = ssl.create_default_context(
            cafile=given.get("ssl_ca"), capath=given.get("ssl_capath")
        )
        if "ssl_cert" in given:
            context.load_cert_chain(
                given["ssl_cert"], given.get("ssl_key"), given.get("ssl_key_password")
            )
    except (OSError, ValueError) as error:
        raise InputError(f"An option of {label} cannot be used: {error}.") from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # MySQL's generated certificates fail it
    context.check_hostname = mode == "verify_identity"
    context.verify_mode = ssl.CERT_NONE if mode == "required" else ssl.CERT_REQUIRED
    return {"ssl": context}


def _mode(options: UrlOptions, label: str) -> str:
    """Return the strictest TLS mode that an option asks for. Refuse contradicting options."""
    given = options.values
    mode, has_ca = given.get("ssl_mode"), "ssl_ca" in given or "ssl_capath" in given
    is_off = mode == "disabled" or options.tls is False or given.get("ssl_disabled")
    asked = {
        "preferred": not is_off,
        "required": options.tls,
        "verify_ca": has_ca or given.get("ssl_verify_cert"),
        "verify_identity": given.get("ssl_verify_identity", has_ca and not mode),
    }
    strictest = max(mode or "disabled", "disabled", *filter(asked.get, asked), key=_MODES.index)
    skips_name = mode == "verify_identity" and given.get("ssl_verify_identity") is False
    if skips_name or (is_off and strictest != "disabled"):
        raise InputError(
            f"The TLS options of {label} contradict each other. Use ssl_mode alone to say whether "
            "TLS is needed."
        )
    return str(strictest)
