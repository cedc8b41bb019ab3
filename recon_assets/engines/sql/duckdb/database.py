"""A DuckDB file's catalog. The file is opened read-only, which keeps every writer out."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from recon_assets.engines.catalog import (
    ROW_BYTES,
    Database,
    catalog_of,
    find_table,
    in_schema,
    tables_by_schema,
)
from recon_assets.engines.connections.borrowed import BorrowedEndpoint
from recon_assets.engines.sql.duckdb.session import Session, TableEntry
from recon_assets.engines.sql.duckdb.table import DuckTable
from recon_assets.spec.request import Endpoint


def open_table(endpoint: Endpoint) -> DuckTable:
    with ExitStack() as opening:
        unlisted = replace(endpoint, schema=None) if endpoint.query else endpoint
        table = opening.enter_context(closing(DuckDatabase(unlisted))).open_alone(endpoint)
        table.cleanup = opening.pop_all()
    return table


class DuckDatabase(Database):
    """The objects of one file, and the session that reads them."""

    def __init__(self, endpoint: Endpoint) -> None:
        with ExitStack() as opening:
            session: Session = (
                endpoint.session.open()
                if isinstance(endpoint, BorrowedEndpoint)
                else Session(endpoint)
            )
            self._session = opening.enter_context(closing(session))
            self._entries = session.entries()
            self._chosen = in_schema(self._entries, endpoint.schema, session.label)
            self._cleanup = opening.pop_all()
        label = f"{session.label} {endpoint.schema or ''}".rstrip()
        super().__init__(label, catalog_of(self._entries, self._chosen))
        self.snapshot: str = session.snapshot

    def open_alone(self, endpoint: Endpoint) -> DuckTable:
        return DuckTable(self._session, endpoint, None if endpoint.query else self._find(endpoint))

    def open_table(self, endpoint: Endpoint) -> DuckTable:
        table = DuckTable(self._session, endpoint, entry := self._find(endpoint))
        if entry.kind == "table":
            table.snapshot = self.snapshot
        return table

    def sizes(self, tables: Collection[str]) -> dict[str, int]:
        rows = {name: self._chosen[name].rows for name in tables if name in self._chosen}
        return {name: ROW_BYTES * count for name, count in rows.items() if count is not None}

    def tables_by_schema(self) -> Mapping[str, Sequence[str]]:
        return tables_by_schema(self._entries)

    def close(self) -> None:
        self._cleanup.close()

    def _find(self, endpoint: Endpoint) -> TableEntry:
        entry = self._chosen.get(endpoint.table or "")
        if entry and entry.kind != "sequence":
            return entry
        tables = {name: one for name, one in self._chosen.items() if one.kind != "sequence"}
        if not endpoint.schema:
            readable = [one for one in self._entries if one.kind != "sequence"]
            tables = in_schema(readable, None, self.label)
            if "." in (endpoint.table or ""):
                tables |= {f"{one.schema}.{one.name}": one for one in readable}
        return find_table(endpoint.table, tables, self.label)
