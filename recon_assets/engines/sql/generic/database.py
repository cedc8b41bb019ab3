"""A database behind a third-party driver. Its tables take turns on one connection."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any

import sqlalchemy as sa

from recon_assets.engines import grants
from recon_assets.engines.catalog import IS_AN_EXTENSION_VIEW, Catalog, Database, find_schema
from recon_assets.engines.sql.clauses import quoted
from recon_assets.engines.sql.generic.routes import Route, raw_sql
from recon_assets.engines.sql.generic.session import open_session
from recon_assets.engines.sql.generic.table import GenericTable, relations
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import ReadError, ReconError

_LISTS_EVERY_TABLE = "postgresql", "sqlite", "duckdb"
_HIDDEN_IN = {
    **dict.fromkeys(("mysql", "mariadb"), grants.hidden_in_mysql),
    **dict.fromkeys(("clickhouse", "clickhousedb"), grants.hidden_in_clickhouse),
}
_EXTENSION_VIEWS = f"""
    SELECT c.relname FROM pg_catalog.pg_class c
    JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE {IS_AN_EXTENSION_VIEW} AND coalesce(n.nspname = :schema, pg_table_is_visible(c.oid))
"""


def open_table(endpoint: Endpoint) -> GenericTable:
    with ExitStack() as opening:
        table = GenericTable(opening.enter_context(closing(open_session(endpoint))), endpoint, {})
        table.cleanup = opening.pop_all()
    return table


class GenericDatabase(Database):
    """One schema's objects. Each table is read in a transaction of its own."""

    def __init__(self, endpoint: Endpoint) -> None:
        with ExitStack() as opening:
            self._session = session = opening.enter_context(closing(open_session(endpoint)))
            self._schemas = session.call(self._list_schemas)
            wanted = session.schema(endpoint.schema or None)
            self._schema = find_schema(wanted, self._schemas, session.label) if wanted else None
            temporary = {} if wanted else session.call(session.temporary_tables)
            kinds = session.call(lambda: dict(self._objects())) | dict.fromkeys(temporary, "table")
            catalog, self._cleanup = Catalog.of(kinds.items()), opening.pop_all()
        super().__init__(f"{session.label} {wanted or ''}".rstrip(), catalog)
        readable = *catalog.tables, *catalog.views
        self._tables = {name: (temporary.get(name, self._schema), name) for name in readable}
        self._losses: dict[Route, str | None] = {}

    def open_table(self, endpoint: Endpoint) -> GenericTable | None:
        with suppress(ReconError):  # on its own it is read, or gives the exact error
            self._session.end()
            found = self._tables.get(endpoint.table or "")
            table = GenericTable(self._session, endpoint, self._losses, found)
            table.cleanup.callback(self._session.end)
            return table
        return None

    def hidden_tables(self) -> str | None:
        connection = self._session.connection
        dialect = connection.dialect
        schema = self._schema or dialect.default_schema_name

        def run(sql: str) -> Sequence[Any]:
            return self._session.call(lambda: connection.execute(raw_sql(sql)).all())

        if schema and (hidden_in := _HIDDEN_IN.get(dialect.name)):
            return hidden_in(run, quoted(schema, "`"))
        return None if dialect.name in _LISTS_EVERY_TABLE else grants.CANNOT_TELL

    def tables_by_schema(self) -> Mapping[str, Sequence[str]]:
        def listed() -> dict[str, list[str]]:
            inspector = sa.inspect(self._session.connection)
            return {schema: list(relations(inspector, schema)) for schema in self._schemas}

        with suppress(ReadError):
            return self._session.call(listed)
        return {}

    def close(self) -> None:
        self._cleanup.close()

    def _list_schemas(self) -> list[str]:
        with suppress(NotImplementedError):
            listed = sa.inspect(self._session.connection).get_schema_names()
            return [name for name in listed if name != "information_schema"]
        return []

    def _objects(self) -> Iterator[tuple[str, str]]:
        """Yield the name and kind of each object in the schema, and of each other schema."""
        inspector = sa.inspect(self._session.connection)
        yield from relations(inspector, self._schema).items()
        with suppress(NotImplementedError):
            yield from ((name, "sequence") for name in inspector.get_sequence_names(self._schema))
        if inspector.dialect.name == "postgresql":
            query = sa.text(_EXTENSION_VIEWS), {"schema": self._schema}
            yield from ((n, "extension view") for n in self._session.connection.scalars(*query))
        own = self._schema or inspector.default_schema_name
        others = self._schemas if self._session.dialect.has_schemas else ()
        yield from ((f"{name}.*", "schema") for name in others if name != own)
