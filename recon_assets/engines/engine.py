"""The description of an engine: its name, URL schemes, module and capabilities."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from importlib import import_module
from types import ModuleType

from recon_assets.engines.catalog import Database
from recon_assets.engines.protocol import Table
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import missing_extra


class Capability(StrEnum):
    """An optional feature of an engine."""

    NAMED_TABLES = "named_tables"  # a location holds several tables, and `--table` picks one
    LISTS_TABLES = "lists_tables"  # its module has `open_database`, to compare whole databases
    SCHEMAS = "schemas"  # `--schema` picks the tables
    TABLE_IN_URL = "table_in_url"  # a URL can name the table instead
    DATABASE_FILE = "database_file"  # the URL is a path, and takes no options
    READS_OTHER_FILES = "reads_other_files"  # a view may read files that the stamp misses
    PROVES = "proves"  # its module has `prove`, which runs the known-answer queries alone
    REPLICATION = "replication"  # it reports a replica's lag and its replication slots
    VERSIONS = "versions"  # a location can name a version of the table
    CONTENT_STAMP = "content_stamp"  # the stamp is a hash of content, so a copy has the same one


@dataclass(frozen=True)
class TypeProof:
    """The results of the known-answer queries for one SQL type."""

    type: str
    problem: str | None = None  # why its values cannot be trusted when fetched
    checksums: dict[str, bool] = field(default_factory=dict)  # whether each route passed

    @property
    def summary(self) -> str:
        if self.problem:
            return f"FAILED, so it gives no verdict: {self.problem}."
        routes = (f"{r} {'passed' if ok else 'FAILED'}" for r, ok in self.checksums.items())
        return f"Fetching passed. Checksums: {', '.join(routes) or 'none, so it is fetched'}."


@dataclass(frozen=True, kw_only=True)
class Engine:
    """An engine. Its `module` has `open_table`, and is imported only when it is first used."""

    name: str
    module: str
    schemes: Collection[str] = ()
    extra: str | None = None  # the package extra that installs its driver
    capabilities: Collection[str] = ()
    file_options: Collection[str] = ()  # the fields of `FileOptions` that it uses

    def can(self, capability: Capability) -> bool:
        return capability in self.capabilities

    def open_table(self, endpoint: Endpoint) -> Table:
        table: Table = self._load().open_table(endpoint)
        return table

    def open_database(self, endpoint: Endpoint) -> Database | None:
        database: Database | None = self._load().open_database(endpoint)
        return database

    def prove(self, endpoint: Endpoint) -> Iterator[TypeProof]:
        yield from self._load().prove(endpoint)

    def _load(self) -> ModuleType:
        try:
            return import_module(self.module)
        except ModuleNotFoundError:
            if self.extra:
                raise missing_extra(f"Reading {self.name}", self.extra) from None
            raise
