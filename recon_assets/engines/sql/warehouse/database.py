"""One schema of a warehouse, as a database of tables."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

from recon_assets.engines.catalog import (
    Catalog,
    Database,
)
from recon_assets.engines.connections.credentials import with_password
from recon_assets.engines.sql.forms import FormAttribute
from recon_assets.engines.sql.proof import Findings
from recon_assets.engines.sql.table import SqlTable
from recon_assets.engines.sql.warehouse.dialect import Warehouse
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import (
    InputError,
    ReadError,
)


class WarehouseDatabase(Database):
    """One schema of a warehouse. Its tables share the results of the proof."""

    def __init__(self, connect: Callable[[Endpoint], Warehouse], endpoint: Endpoint) -> None:
        self._connect, self._findings = connect, Findings[FormAttribute]()
        with ExitStack() as opening:
            self._dialect = own = opening.enter_context(closing(connect(endpoint)))
            try:
                self._schema = own.schema_of(endpoint)
                others = ((f"{name}.*", "schema") for name in own.schemas() if name != self._schema)
                self._temporary = {} if endpoint.schema else own.temporary_tables()
                kinds = {**own.objects(self._schema), **self._temporary}
                catalog = Catalog.of([*kinds.items(), *others])
            except ReadError as error:
                raise InputError(f"Cannot list the tables of {own.name}: {error.reason}.") from None
            opening.pop_all()
        super().__init__(f"{own.name} {self._schema}", catalog)

    def open_table(self, endpoint: Endpoint) -> SqlTable:
        def connect(located: Endpoint) -> Warehouse:
            dialect = self._connect(located)
            dialect.listed_schema = self._schema
            return dialect

        schema = None if endpoint.table in self._temporary else self._schema
        located = replace(with_password(endpoint), schema=schema)
        return SqlTable(connect, located, self._findings)

    def hidden_tables(self) -> str | None:
        return self._dialect.hidden_tables(self._schema)

    def tables_by_schema(self) -> Mapping[str, Sequence[str]]:
        with suppress(ReadError):
            every = {
                s: Catalog.of(self._dialect.objects(s).items()) for s in self._dialect.schemas()
            }
            return {schema: [*own.tables, *own.views] for schema, own in every.items()}
        return {}

    def close(self) -> None:
        self._dialect.close()
