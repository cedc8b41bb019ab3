"""The entry points: the choice of a dialect for a SQLAlchemy side, and a whole database."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any

from recon_assets.engines.catalog import Catalog, Database, find_schema
from recon_assets.engines.connections.borrowed import BorrowedEndpoint
from recon_assets.engines.connections.urls import Url, public
from recon_assets.engines.engine import TypeProof
from recon_assets.engines.sql.clickhouse.dialect import Clickhouse
from recon_assets.engines.sql.proof import Findings
from recon_assets.engines.sql.sqlalchemy import adapters, vendors
from recon_assets.engines.sql.sqlalchemy.client import SqlalchemyClient, UrlClient
from recon_assets.engines.sql.sqlalchemy.dialect import SqlalchemyDialect
from recon_assets.engines.sql.sqlalchemy.standard import StandardSql
from recon_assets.engines.sql.table import Connect, SqlTable, prove_types
from recon_assets.engines.sql.warehouse.database import WarehouseDatabase
from recon_assets.engines.sql.warehouse.dialect import Warehouse
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError, ReadError, ReconError

# By SQLAlchemy's name for the dialect.
DIALECTS: Mapping[str, type[SqlalchemyDialect[Any]]] = {
    "postgresql": adapters.PostgresAdapter,
    "mysql": adapters.MysqlAdapter,
    "mariadb": adapters.MysqlAdapter,
    "sqlite": adapters.SqliteAdapter,
    "mssql": vendors.SqlServer,
    "oracle": vendors.Oracle,
    "bigquery": vendors.Bigquery,
    "redshift": vendors.Redshift,
    "cockroachdb": vendors.Cockroach,
}
# Recon's dialects cannot use these drivers' connections. Snowflake's needs a session with Recon's
# settings, and clickhouse-sqlalchemy gives no Arrow. Each has the URL to pass instead.
_REFUSED = {
    "snowflake": "snowflake://user:password@account/database/schema",
    "clickhouse": "clickhouse://user:password@host:8123/database",
}


def open_table(endpoint: Endpoint) -> SqlTable:
    return SqlTable(_connector(_client_of(endpoint)), endpoint)


def open_database(endpoint: Endpoint) -> Database:
    client = _client_of(endpoint)
    if warehouse := _warehouse_of(client):
        return WarehouseDatabase(partial(warehouse, lender=client), endpoint)
    return SqlalchemyDatabase(client, endpoint)


def prove(endpoint: Endpoint) -> Iterator[TypeProof]:
    return prove_types(_connector(_client_of(endpoint)), endpoint)


class SqlalchemyDatabase(Database):
    """One schema's objects. Its tables take turns on one connection."""

    def __init__(self, client: SqlalchemyClient, endpoint: Endpoint) -> None:
        self._connect = partial(DIALECTS.get(client.dialect.name, StandardSql), client)
        with ExitStack() as opening:
            self._dialect = dialect = opening.enter_context(closing(self._connect(endpoint)))
            dialect.begin()
            self._schemas, wanted = dialect.schemas(), client.schema(endpoint.schema or None)
            self._schema = find_schema(wanted, self._schemas, client.name) if wanted else None
            temporary = {} if wanted else dialect.temporary_tables()
            own = self._schema or client.dialect.default_schema_name
            others = [f"{name}.*" for name in self._schemas if dialect.has_schemas and name != own]
            kinds = dialect.objects(self._schema) | dict.fromkeys(temporary, "table")
            catalog = Catalog.of((kinds | dict.fromkeys(others, "schema")).items())
            opening.pop_all()
        super().__init__(f"{client.name} {wanted or ''}".rstrip(), catalog)
        readable = *catalog.tables, *catalog.views
        self._locations = {name: (self._schema, name) for name in readable} | temporary
        self._findings = Findings[Any]()

    def open_table(self, endpoint: Endpoint) -> SqlTable | None:
        connect = partial(self._connect, known=self._locations.get(endpoint.table or ""))
        with suppress(ReconError):  # opened on its own, the table is read or gives the exact error
            return SqlTable(connect, endpoint, self._findings)
        return None

    def hidden_tables(self) -> str | None:
        return self._dialect.hidden_tables(self._schema)

    def tables_by_schema(self) -> Mapping[str, Sequence[str]]:
        with suppress(ReadError):
            return {schema: list(self._dialect.relations(schema)) for schema in self._schemas}
        return {}

    def close(self) -> None:
        self._dialect.close()


def _client_of(endpoint: Endpoint) -> SqlalchemyClient:
    if isinstance(endpoint, BorrowedEndpoint):
        client: SqlalchemyClient = endpoint.session
    else:  # first by the scheme, or the user would be told to install a dialect that is refused
        url = endpoint.location.removeprefix("sqlalchemy+")
        _check_not_refused(Url.parse(url).engine, public(url))
        client = UrlClient(endpoint)
    _check_not_refused(client.dialect.name, client.name)
    return client


def _check_not_refused(dialect: str, label: str) -> None:
    if url := _REFUSED.get(dialect):
        raise InputError(
            f"{label} cannot be read through SQLAlchemy. Pass a URL for Recon's own engine "
            f"instead, as in {url}."
        )


def _connector(client: SqlalchemyClient) -> Connect:
    if warehouse := _warehouse_of(client):
        return partial(warehouse, lender=client)
    return partial(DIALECTS.get(client.dialect.name, StandardSql), client)


def _warehouse_of(client: SqlalchemyClient) -> type[Warehouse] | None:
    """Return the warehouse whose own client is this connection's driver, if there is one."""
    if client.dialect.name == "trino":
        from recon_assets.engines.sql.trino import Trino  # imports its driver

        return Trino
    return Clickhouse if client.dialect.name == "clickhousedb" else None
