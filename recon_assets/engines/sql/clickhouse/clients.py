"""The two ways to reach ClickHouse: a server's HTTP interface, and chDB in this process."""

import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import Any, Protocol

import pyarrow as pa

from recon_assets.engines.connections.options import (
    Syntax,
)
from recon_assets.engines.connections.urls import Url
from recon_assets.engines.sql.clickhouse.urls import connection_arguments
from recon_assets.engines.sql.warehouse.dialect import (
    TAG,
)
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError, missing_extra


class Client(Protocol):
    """A way to reach ClickHouse that gives Arrow batches. `settings` go with every query."""

    settings: Mapping[str, str]
    database: str | None

    def run(self, sql: str) -> Iterator[pa.RecordBatch]: ...

    def cancel(self) -> None: ...

    def close(self) -> None: ...


class OverHttp:
    """A server's HTTP interface, through clickhouse-connect."""

    def __init__(self, client: Any) -> None:
        self.settings: Mapping[str, str] = {}
        self._client, self.database, self._query_id = client, client.database, ""

    def run(self, sql: str) -> Iterator[pa.RecordBatch]:
        self._query_id = f"{TAG}-{uuid.uuid4()}"
        settings = {**self.settings, "query_id": self._query_id}
        with closing(self._client.raw_stream(sql, settings=settings, fmt="ArrowStream")) as answer:
            yield from pa.ipc.open_stream(answer)
        self._query_id = ""

    def cancel(self) -> None:
        if self._query_id:
            self._client.command(f"KILL QUERY WHERE query_id = '{self._query_id}' ASYNC")

    def close(self) -> None:
        self._client.close()


class InProcess:
    """chDB, on a data folder. A process can have only one such folder open."""

    def __init__(self, endpoint: Endpoint) -> None:
        try:
            import chdb
        except ModuleNotFoundError:
            raise missing_extra("Reading chdb", "chdb") from None
        Syntax({}).read(url := Url.parse(endpoint.location), "chDB")
        folder = endpoint.folder / (url.database or "")
        if not any((folder / name).exists() for name in ("metadata", "status")):
            raise InputError(
                f"There is no chDB folder at {folder}. Write chdb:///relative or chdb:////absolute."
            )
        self.settings: Mapping[str, str] = {}
        self.database: str | None = None
        self._connect: Callable[[], Any] = partial(chdb.connect, str(folder.resolve()))
        self._engine = self._connect()  # chDB stops when its last connection closes

    def run(self, sql: str) -> Iterator[pa.RecordBatch]:
        # A connection that has a stream open would answer any other query with no rows.
        with closing(self._connect()) as connection:
            for name, value in self.settings.items():
                connection.query(f"SET {name} = '{value}'")
            if not sql.partition("*/ ")[2].startswith("SELECT"):  # only a SELECT can be streamed
                yield from _batches(connection.query(sql, "Arrow"))
                return
            with connection.send_query(sql, "Arrow") as chunks:
                for chunk in chunks:
                    yield from _batches(chunk)

    def cancel(self) -> None:
        """Do nothing. A stream ends when it is closed, and the engine ends with the process."""

    def close(self) -> None:
        self._engine.close()


def http_client(endpoint: Endpoint) -> Any:
    given = {
        "client_name": TAG,
        "send_receive_timeout": int(endpoint.load_limits.deadline()),
        "autogenerate_session_id": False,  # a session would keep `cancel` waiting for the query
        **connection_arguments(endpoint.location),
    }
    try:
        import clickhouse_connect
    except ModuleNotFoundError:
        raise missing_extra("Reading clickhouse", "clickhouse") from None
    return clickhouse_connect.get_client(**given)


def _batches(chunk: Any) -> list[pa.RecordBatch]:
    data = chunk.bytes()
    return list(pa.ipc.open_file(data).read_all().to_batches()) if data else []
