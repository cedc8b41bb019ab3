"""A connection through a third-party driver."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import sqlalchemy as sa

from recon_assets.engines.connections.borrowed import BorrowedEndpoint
from recon_assets.engines.connections.deadline import Deadline
from recon_assets.engines.connections.urls import Url, public, scrub
from recon_assets.engines.sql.generic.dialects import dialect_named
from recon_assets.engines.sql.generic.tls import secured
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import (
    ConnectError,
    InputError,
    ReadError,
    ReconError,
    SnapshotLostError,
)

T = TypeVar("T")


class Session:
    """One SQLAlchemy connection. Every call has a deadline, and errors are redacted."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._url = endpoint.location.removeprefix("sqlalchemy+")
        self.name = self.label = public(self._url)  # the label names the table that is being read
        self._deadline = Deadline(self.label, endpoint.load_limits.deadline())
        try:
            self.connection = self._deadline.call(self._connect)
        except ReconError as error:
            self._deadline.close(lambda: None)
            if isinstance(error, ReadError):
                raise ConnectError(self.label, error.reason) from None
            raise
        self.dialect = dialect_named(self.connection.dialect.name)

    def begin(self) -> str:
        """Begin the transaction that a table is read in, and describe its snapshot."""
        return self.dialect.start(self.connection)

    def end(self) -> None:
        with suppress(ReadError):
            self.call(self.connection.rollback)

    def schema(self, named: str | None) -> str | None:
        """Return the schema that this connection reads for the one that is named, or for none."""
        return named

    def temporary_tables(self, wanted: str | None = None) -> dict[str, str | None]:
        """Return the schema to reflect each temporary table in. A new connection has none."""
        return {}

    def call(self, work: Callable[[], T]) -> T:
        return self._deadline.call(self._errors()(work))

    def each(self, items: Generator[T]) -> Generator[T]:
        def guarded() -> Generator[T]:
            with self._errors():
                yield from items

        return self._deadline.each(guarded())

    def close(self) -> None:
        def roll_back_and_close() -> None:
            with suppress(sa.exc.SQLAlchemyError):
                self.connection.close()

        self._deadline.close(roll_back_and_close)

    def _connect(self) -> sa.Connection:
        scheme = Url.parse(self._url).scheme
        try:
            url, arguments = secured(self._url)
            return sa.create_engine(url, poolclass=sa.NullPool, connect_args=arguments).connect()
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
            raise ConnectError(self.label, self._reason(error)) from None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except ReconError:
            raise
        except Exception as error:  # a third party's driver can raise anything
            lost = isinstance(error, sa.exc.DBAPIError) and error.connection_invalidated
            raise (SnapshotLostError if lost else ReadError)(
                self.label, self._reason(error)
            ) from None

    def _reason(self, error: Exception) -> str:
        said = scrub(str(getattr(error, "orig", None) or error), self._url).strip()
        return (said or type(error).__name__).splitlines()[0].rstrip(".")


def open_session(endpoint: Endpoint) -> Session:
    return endpoint.session.open() if isinstance(endpoint, BorrowedEndpoint) else Session(endpoint)
