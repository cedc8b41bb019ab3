"""One schema of a warehouse. Each table has its own connection, and they share the proof."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

from recon_assets.engines.catalog import Catalog, Database
from recon_assets.engines.connections.credentials import with_password
from recon_assets.engines.grants import CANNOT_TELL, HiddenIn
from recon_assets.engines.sql.proof import Findings
from recon_assets.engines.sql.table import SqlTable
from recon_assets.engines.sql.warehouse.dialect import Warehouse
from recon_assets.engines.sql.warehouse.forms import Attribute
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError, ReadError


class WarehouseDatabase(Database):
    """The catalog of one schema."""

    def __init__(
        self, dialect: type[Warehouse], endpoint: Endpoint, hidden_in: HiddenIn | None = None
    ) -> None:
        self._type, self._findings, self._hidden_in = dialect, Findings[Attribute](), hidden_in
        with ExitStack() as opening:
            self._dialect = own = opening.enter_context(closing(dialect(endpoint)))
            try:
                self._schema = own.schema_of(endpoint)
                others = ((f"{name}.*", "schema") for name in own.schemas() if name != self._schema)
                catalog = Catalog.of([*own.objects(self._schema).items(), *others])
            except ReadError as error:
                raise InputError(f"Cannot list the tables of {own.name}: {error.reason}.") from None
            opening.pop_all()
        super().__init__(f"{own.name} {self._schema}", catalog)

    def open_table(self, endpoint: Endpoint) -> SqlTable:
        located = replace(with_password(endpoint), schema=self._schema)
        return SqlTable(self._type, located, self._findings)

    def hidden_tables(self) -> str | None:
        if not self._hidden_in:
            return CANNOT_TELL
        return self._hidden_in(self._dialect.rows, self._dialect.quote(self._schema))

    def tables_by_schema(self) -> Mapping[str, Sequence[str]]:
        with suppress(ReadError):
            every = {
                s: Catalog.of(self._dialect.objects(s).items()) for s in self._dialect.schemas()
            }
            return {schema: [*own.tables, *own.views] for schema, own in every.items()}
        return {}

    def close(self) -> None:
        self._dialect.close()
