"""The SQLAlchemy connection that a dialect reads through: Recon's own, or one that is borrowed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self, TypeVar

import sqlalchemy as sa

from recon_assets.engines.connections.deadline import Deadline
from recon_assets.engines.connections.urls import Url, public, scrub
from recon_assets.engines.sql.sqlalchemy.tls import secured
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import (
    ConnectError,
    InputError,
    ReadError,
    ReconError,
    SnapshotLostError,
)

T = TypeVar("T")

_FIRST_ROWS, _MOST_ROWS, _VALUE_OVERHEAD = 4, 20_000, 80
_IN_TRANSACTION = 1  # the flag in MySQL's session status
_SHARING_POOLS = sa.StaticPool, sa.SingletonThreadPool


class SqlalchemyClient(ABC):
    """One connection, shared by its tables and held from the first `open` to the last `close`.

    Errors are redacted. Use `connection` and `driver` only inside `call` or `each`, which do not
    nest.
    """

    connection: sa.Connection
    is_borrowed = False
    in_callers_transaction = False
    snapshot: str | None = None  # describes the open transaction, once a dialect has prepared it
    recovery: Sequence[str] = ()  # the statements that make the transaction usable after an error

    def __init__(self, engine: sa.Engine, url: str, name: str) -> None:
        self.dialect, self.url = engine.dialect, url
        self.name = self.label = name  # the label also names the table that is being read
        self._users, self._cleanup = 0, ExitStack()

    @abstractmethod
    def _acquire(self, cleanup: ExitStack) -> None:
        """Set `connection`, and register how to release it."""

    def open(self) -> Self:
        if not self._users:
            with ExitStack() as cleanup:
                self._acquire(cleanup)
                self._cleanup = cleanup.pop_all()
        self._users += 1
        return self

    def close(self) -> None:
        self._users -= 1
        if not self._users:
            self.snapshot, self.recovery = None, ()
            self._cleanup.close()

    @abstractmethod
    def end_table(self) -> None:
        """End the transaction that a table was read in, unless all tables share it."""

    @abstractmethod
    def run_on_release(self, *statements: str) -> None:
        """Register statements that put a borrowed connection back as it was."""

    @property
    def driver(self) -> Any:
        return self.connection.connection.driver_connection

    def schema(self, named: str | None) -> str | None:
        """Apply the connection's `schema_translate_map` to a schema, or to None for the default."""
        translated = self.connection.get_execution_options().get("schema_translate_map") or {}
        return translated.get(named, named)

    def call(self, work: Callable[[], T]) -> T:
        with self._errors():
            return work()

    def each(self, items: Generator[T]) -> Generator[T]:
        with self._errors():
            yield from items

    def execute(self, *statements: str) -> None:
        self.call(lambda: list(map(self.connection.exec_driver_sql, statements)))

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.call(lambda: list(map(tuple, self.connection.execute(raw_sql(sql)))))

    def stream(self, sql: str, batch_bytes: int) -> Generator[Sequence[Sequence[Any]]]:
        """Yield batches of columns, as the driver returns them. SQLAlchemy's own types round."""

        def batches() -> Generator[Sequence[Sequence[Any]]]:
            # With no buffer of its own, the stream fetches only as many rows as are asked for.
            query = raw_sql(sql).execution_options(stream_results=True, max_row_buffer=1)
            wanted = _FIRST_ROWS
            with self.connection.execute(query) as result:
                while rows := result.fetchmany(wanted):
                    yield (columns := list(zip(*rows, strict=True)))
                    size = sum(_VALUE_OVERHEAD * len(rows) + _length(values) for values in columns)
                    wanted = max(1, min(batch_bytes * len(rows) // size, 8 * wanted, _MOST_ROWS))

        return self.each(batches())

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except ReconError:
            raise
        except Exception as error:  # a third party's driver can raise anything
            self._quietly(*self.recovery)
            is_lost = isinstance(error, sa.exc.DBAPIError) and error.connection_invalidated
            kind = SnapshotLostError if is_lost else ReadError
            raise kind(self.label, _reason(error, self.url)) from None

    def _quietly(self, *statements: str) -> None:
        _unless_lost(
            self.connection, lambda: list(map(self.connection.exec_driver_sql, statements))
        )


class UrlClient(SqlalchemyClient):
    """Recon's own connection. Each call has a deadline, and each table has a transaction."""

    def __init__(self, endpoint: Endpoint) -> None:
        url = endpoint.location.removeprefix("sqlalchemy+")
        name, self._seconds = public(url), endpoint.load_limits.deadline()
        with _connecting(url):
            secure, arguments = secured(url)
            self._engine = sa.create_engine(secure, poolclass=sa.NullPool, connect_args=arguments)
        super().__init__(self._engine, url, name)

    def _acquire(self, cleanup: ExitStack) -> None:
        self._deadline = Deadline(self.name, self._seconds)
        cleanup.callback(self._deadline.close, self._disconnect)
        try:
            self.connection = self._deadline.call(_connecting(self.url)(self._engine.connect))
        except ReadError as error:
            raise ConnectError(self.name, error.reason) from None

    def _disconnect(self) -> None:
        with suppress(AttributeError, sa.exc.SQLAlchemyError):  # it may never have connected
            self.connection.close()

    def end_table(self) -> None:
        self.snapshot, self.recovery = None, ()
        with suppress(ReadError):
            self.call(self.connection.rollback)

    def run_on_release(self, *statements: str) -> None:
        """Do nothing, since the connection will be closed."""

    def call(self, work: Callable[[], T]) -> T:
        return self._deadline.call(self._errors()(work))

    def each(self, items: Generator[T]) -> Generator[T]:
        return self._deadline.each(super().each(items))


class BorrowedClient(SqlalchemyClient):
    """A caller's `Engine` or `Connection`. Calls run on the caller's thread, with no deadline.

    The engine's URL is never used to connect: a `creator`, `connect_args` or an event can lead
    elsewhere, and a database in memory has no address.
    """

    is_borrowed = True

    def __init__(self, given: sa.Engine | sa.Connection) -> None:
        self._given = given
        self._kind = f"SQLAlchemy {'Engine' if isinstance(given, sa.Engine) else 'Connection'}"
        url = given.engine.url.render_as_string(hide_password=False)
        super().__init__(given.engine, url, f"{self._kind}({given.dialect.name})")

    def name_database(self, database: str | None) -> None:
        parts = filter(None, (self.dialect.name, database))
        self.name = self.label = f"{self._kind}({': '.join(parts)})"

    def end_table(self) -> None:
        """Do nothing, since all tables are read in one transaction."""

    def run_on_release(self, *statements: str) -> None:
        self._cleanup.callback(self._quietly, *statements)

    def _acquire(self, cleanup: ExitStack) -> None:
        given = self._given
        if isinstance(given, sa.Connection) and (given.closed or given.invalidated):
            # SQLAlchemy would reconnect, without the uncommitted rows and temporary tables.
            raise InputError(f"The {self._kind} is closed, or was lost. Give an open one.")
        try:
            self.connection = given.connect() if isinstance(given, sa.Engine) else given
            self._join_transaction(cleanup)
        except sa.exc.SQLAlchemyError as error:
            raise InputError(f"Cannot use a {self._kind}: {_reason(error, self.url)}.") from None

    def _join_transaction(self, cleanup: ExitStack) -> None:
        """Use the caller's open transaction, or else begin one that is rolled back on release."""
        connection, driver, autocommits = (
            self.connection,
            self.driver,
            _autocommits(self.connection),
        )
        is_theirs = _is_in_transaction(driver) or (connection.in_transaction() and not autocommits)
        if isinstance(self._given, sa.Engine):
            cleanup.callback(_give_back, connection, keep_transaction=is_theirs)
        if self.dialect.name == "postgresql" and autocommits and not is_theirs:
            driver.autocommit = False  # a server-side cursor needs a transaction
            cleanup.callback(_unless_lost, connection, lambda: setattr(driver, "autocommit", True))
        if not is_theirs:
            cleanup.callback(_unless_lost, connection, driver.rollback)
        if not connection.in_transaction():
            transaction = connection.begin()  # a listener may then begin one in the database
            if not is_theirs:
                cleanup.callback(transaction.rollback)
        self.in_callers_transaction = is_theirs or _is_in_transaction(driver)


def raw_sql(sql: str) -> sa.TextClause:
    """Wrap SQL for SQLAlchemy, escaping colons so that none is taken for a bind parameter."""
    return sa.text(sql.replace(":", r"\:"))


@contextmanager
def _connecting(url: str) -> Iterator[None]:
    scheme = Url.parse(url).scheme
    try:
        yield
    except ReconError:
        raise
    except sa.exc.NoSuchModuleError:
        raise InputError(
            f"There is no engine for {scheme}:// URLs. Check the spelling, or install "
            "the SQLAlchemy dialect for that database."
        ) from None
    except ImportError as error:
        raise InputError(
            f"The driver for {scheme}:// URLs is missing: pip install {error.name or 'it'}"
        ) from None
    except Exception as error:  # a third party's driver can raise anything
        raise ConnectError(public(url), _reason(error, url)) from None


def _reason(error: Exception, url: str) -> str:
    said = scrub(str(getattr(error, "orig", None) or error), url).strip()
    return (said or type(error).__name__).splitlines()[0].rstrip(".")


def _length(values: Sequence[Any]) -> int:
    return sum(len(v) for v in values if isinstance(v, str | bytes | bytearray | memoryview))


def _autocommits(connection: sa.Connection) -> bool:
    driver: Any = connection.connection.dbapi_connection
    with suppress(NotImplementedError):
        return connection.dialect.detect_autocommit_setting(driver)
    return False


def _is_in_transaction(driver: Any) -> bool:
    """Ask the driver, since SQLAlchemy misses work that bypassed it or shared its connection."""
    return bool(
        getattr(driver, "in_transaction", False)  # sqlite3
        or getattr(getattr(driver, "info", None), "transaction_status", 0)  # psycopg 2 and 3
        or getattr(driver, "server_status", 0) & _IN_TRANSACTION  # PyMySQL
        or getattr(getattr(driver, "transaction", None), "id", None)  # Trino
    )


def _give_back(connection: sa.Connection, *, keep_transaction: bool) -> None:
    """Return a connection to its pool.

    Some pools give everyone the same connection. Closing it would roll back the others' work.
    """
    if keep_transaction and isinstance(connection.engine.pool, _SHARING_POOLS):
        pooled: Any = connection.connection
        pooled._close_special(transaction_reset=True)
    else:
        connection.close()


def _unless_lost(connection: sa.Connection, work: Callable[[], object]) -> None:
    if not connection.invalidated:
        with suppress(Exception):  # Trino's driver refuses a rollback outside a transaction
            work()
