"""Reads through a caller's SQLAlchemy `Engine` or `Connection`, and leaves it as it was.

An engine's URL is never used to connect, since a `creator`, `connect_args` or an event can lead
elsewhere, and a database in memory has no address.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

import sqlalchemy as sa

from recon_assets.engines.sql.generic.dialects import dialect_named
from recon_assets.engines.sql.generic.dialects.postgresql import SETTINGS
from recon_assets.engines.sql.generic.session import Session
from recon_assets.engines.sql.generic.standard import NO_SNAPSHOT, ONE_TRANSACTION
from recon_assets.support.errors import InputError, ReadError

T = TypeVar("T")

_IN_TRANSACTION = 1  # the flag in MySQL's status of a session
_SHARING_POOLS = sa.StaticPool, sa.SingletonThreadPool
_DATABASE = {
    "postgresql": "SELECT current_database()",
    "sqlite": "SELECT coalesce(nullif(file, ''), 'in memory') FROM pragma_database_list LIMIT 1",
    **dict.fromkeys(("mysql", "mariadb"), "SELECT database()"),
}


class BorrowedSession(Session):
    """The one session of every table that is read through this engine or connection.

    Its calls run on the caller's thread, with no deadline. It holds the connection from the first
    `open` to the last `close`.
    """

    def __init__(self, given: sa.Engine | sa.Connection) -> None:
        self._given, self._url = given, given.engine.url.render_as_string(hide_password=False)
        self._kind = f"SQLAlchemy {'Engine' if isinstance(given, sa.Engine) else 'Connection'}"
        self.dialect = dialect_named(given.dialect.name)
        self._users, self._undo = 0, ExitStack()
        self._recovery: str | None = None  # makes the transaction usable again after an error

    def open(self) -> "BorrowedSession":
        if not self._users:
            self.name = self.label = f"a {self._kind}"
            with ExitStack() as undo:
                try:
                    self._borrow(undo)
                except sa.exc.SQLAlchemyError as error:
                    raise InputError(f"Cannot use {self.name}: {self._reason(error)}.") from None
                self._undo = undo.pop_all()
        self._users += 1
        return self

    def begin(self) -> str:
        return self._snapshot

    def end(self) -> None:
        """Do nothing, as all tables are read in the one transaction."""

    def schema(self, named: str | None) -> str | None:
        translated = self.connection.get_execution_options().get("schema_translate_map") or {}
        return translated.get(named, named)

    def temporary_tables(self, wanted: str | None = None) -> dict[str, str | None]:
        inspector, names = sa.inspect(self.connection), []
        try:
            names = [*inspector.get_temp_table_names(), *inspector.get_temp_view_names()]
        except NotImplementedError:  # MySQL cannot list them, and finds one by its name
            names = [wanted] if wanted and inspector.has_table(wanted, self.schema(None)) else []
            return dict.fromkeys(names, self.schema(None))
        # With no schema, SQLite would reflect a lasting table of that name, and read this one.
        return dict.fromkeys(names, "temp" if self.connection.dialect.name == "sqlite" else None)

    def call(self, work: Callable[[], T]) -> T:
        with self._errors():
            return work()

    def each(self, items: Generator[T]) -> Generator[T]:
        with self._errors():
            yield from items

    def close(self) -> None:
        self._users -= 1
        if not self._users:
            self._recovery = None
            self._undo.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            with super()._errors():
                yield
        except ReadError:
            if self._recovery:
                self._quietly(self._recovery)
            raise

    def _borrow(self, undo: ExitStack) -> None:
        given = self._given
        if isinstance(given, sa.Connection) and (given.closed or given.invalidated):
            # It would connect again, without the rows and tables that it had.
            raise InputError(f"The {self._kind} is closed, or was lost. Give an open one.")
        self.connection = connection = given.connect() if isinstance(given, sa.Engine) else given
        driver: Any = connection.connection.driver_connection
        name, autocommits = connection.dialect.name, _autocommits(connection)
        is_theirs = _is_in_transaction(driver) or (connection.in_transaction() and not autocommits)
        if isinstance(given, sa.Engine):
            undo.callback(_give_back, connection, keep_transaction=is_theirs)
        if name == "postgresql" and autocommits and not is_theirs:  # a cursor needs a transaction
            driver.autocommit = False
            undo.callback(_unless_lost, connection, lambda: setattr(driver, "autocommit", True))
        if not is_theirs:
            undo.callback(_unless_lost, connection, driver.rollback)
        if not connection.in_transaction():
            transaction = connection.begin()  # whose listeners may begin one in the database
            if not is_theirs:
                undo.callback(transaction.rollback)
        is_begun = is_theirs or _is_in_transaction(driver)
        if start := _STARTS.get(name):
            start(self, undo, is_begun)
        own = ONE_TRANSACTION if start else NO_SNAPSHOT
        self._snapshot = "the caller's transaction" if is_begun else own
        database = (
            connection.exec_driver_sql(_DATABASE[name]).scalar() if name in _DATABASE else None
        )
        self.name = self.label = f"{self._kind}({': '.join(filter(None, (name, database)))})"

    def _start_postgresql(self, undo: ExitStack, is_begun: bool) -> None:
        """Read under a savepoint, which takes our settings and our errors with it."""
        if not is_begun:
            self._run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        self._run("SAVEPOINT recon")
        undo.callback(self._quietly, "ROLLBACK TO SAVEPOINT recon", "RELEASE SAVEPOINT recon")
        self._run("SET LOCAL transaction_read_only = on", *SETTINGS, "SAVEPOINT recon_read")
        self._recovery = "ROLLBACK TO SAVEPOINT recon_read"

    def _start_mysql(self, undo: ExitStack, is_begun: bool) -> None:
        """Save the settings that reading changes. START TRANSACTION would commit an open one."""
        settings = "SELECT @@time_zone, @@sql_select_limit LIMIT 1"
        zone, limit = self.connection.exec_driver_sql(settings).one()
        change = sa.text("SET time_zone = :zone, sql_select_limit = :limit")
        self.connection.execute(change, {"zone": "+00:00", "limit": 2**64 - 1})
        restore = change.bindparams(zone=zone, limit=limit)
        undo.callback(_unless_lost, self.connection, lambda: self.connection.execute(restore))
        if not is_begun:
            self._run(
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
                "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
            )

    def _start_sqlite(self, undo: ExitStack, is_begun: bool) -> None:
        if not is_begun:
            self._run("BEGIN")
            undo.callback(self._quietly, "ROLLBACK")  # the driver may not know of this transaction

    def _run(self, *statements: str) -> None:
        for statement in statements:
            self.connection.exec_driver_sql(statement)

    def _quietly(self, *statements: str) -> None:
        _unless_lost(self.connection, lambda: self._run(*statements))


_STARTS = {
    "postgresql": BorrowedSession._start_postgresql,
    "sqlite": BorrowedSession._start_sqlite,
    **dict.fromkeys(("mysql", "mariadb"), BorrowedSession._start_mysql),
}


def _autocommits(connection: sa.Connection) -> bool:
    driver: Any = connection.connection.dbapi_connection
    with suppress(NotImplementedError):
        return connection.dialect.detect_autocommit_setting(driver)
    return False


def _is_in_transaction(driver: Any) -> bool:
    """Ask the driver, as SQLAlchemy misses work that was done past it or on a shared connection."""
    return bool(
        getattr(driver, "in_transaction", False)  # sqlite3
        or getattr(getattr(driver, "info", None), "transaction_status", 0)  # psycopg 2 and 3
        or getattr(driver, "server_status", 0) & _IN_TRANSACTION  # PyMySQL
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
        with suppress(sa.exc.SQLAlchemyError):
            work()
