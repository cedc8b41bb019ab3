"""An open database: its catalog, which is read once, and what its tables share."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from recon_assets.engines.catalog import Catalog
from recon_assets.engines.protocol import Table
from recon_assets.spec.request import Endpoint

SMALL_BYTES = 4_000_000  # tables up to this size are compared side by side
ROW_BYTES = 200  # a guess, for engines that know only the number of rows


class Database:
    """A database whose tables share nothing. An engine overrides what it can do better."""

    snapshot: str | None = None  # describes the snapshot that all tables share, if there is one
    export: object = None  # see `Table.export`
    schemas_are_databases = False

    def __init__(self, label: str, catalog: Catalog) -> None:
        self.label, self.catalog = label, catalog

    def endpoint_of(self, endpoint: Endpoint, table: str) -> Endpoint:
        """Return the endpoint of one table, given the database's own."""
        return replace(endpoint, table=table)

    def open_table(self, endpoint: Endpoint) -> Table | None:
        """Open a table on the shared connections. None means that it must be opened on its own.

        Several threads may call this for the tables that `sizes` knows.
        """
        return None

    def sizes(self, tables: Collection[str]) -> Mapping[str, int]:
        """Estimate the bytes of those tables for which that is cheap."""
        return {}

    def hidden_tables(self) -> str | None:
        """Say why the catalog may lack tables, or return None if it is known to list them all."""
        return None

    def tables_by_schema(self) -> Mapping[str, Sequence[str]]:
        """List the tables and views of every schema, the chosen one included."""
        return {}

    def close(self) -> None:
        """Release the shared connections, once every table is closed."""
