"""Opens an endpoint's table under its load limits, and reopens a pair of them in new snapshots."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from recon_assets.compare.comparison import schema_drift
from recon_assets.compare.execution.task import OpenTables
from recon_assets.compare.plan.model import SideName
from recon_assets.compare.ranges.planner import SharedSource
from recon_assets.engines.catalog import Database
from recon_assets.engines.connections.pacing import PacedTable
from recon_assets.engines.connections.urls import public_options, scheme_of
from recon_assets.engines.engine import Capability, Engine
from recon_assets.engines.protocol import Table
from recon_assets.engines.registry import engine_of, folder_of, open_table
from recon_assets.spec import names
from recon_assets.spec.request import OWN_FOLDER, Endpoint
from recon_assets.support import clock
from recon_assets.support.errors import (
    ConnectError,
    InconclusiveError,
    InputError,
    ReadError,
    SnapshotLostError,
)


@dataclass(frozen=True)
class OpenDatabase:
    """An open database with its endpoint. A folder has no engine, since each table has its own."""

    endpoint: Endpoint
    database: Database
    engine: Engine | None

    def endpoint_of(self, table: str) -> Endpoint:
        return self.database.endpoint_of(self.endpoint, table)


class OpenTable:
    """An open table with its engine. It can be closed and opened again in a new snapshot.

    The first opening uses the snapshot of the database `within`, if one is given. Every opening
    shares the snapshot of the table `beside`, if the engine can do that.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        within: OpenDatabase | None = None,
        *,
        shared: bool = False,
        beside: "OpenTable | None" = None,
    ) -> None:
        self._beside = beside
        self._shared, self._cleanup, self._is_open = shared, ExitStack(), False
        named = endpoint.table or ""
        folder = folder_of(endpoint) if named and not endpoint.query else None
        is_an_entry = endpoint.schema == OWN_FOLDER or endpoint.is_one_of_many
        if folder and (is_an_entry or folder.has_among_others(named)):
            endpoint, folder = folder.endpoint_of(endpoint, named), None
        try:
            self._open_first(endpoint, within)
        except (InputError, InconclusiveError):
            # A folder that cannot be read as one table may hold the table that was named.
            if not folder or len(names.matches(named, folder.catalog.tables)) != 1:
                raise
            self._open_first(folder.endpoint_of(endpoint, named), None)

    def open_if_closed(self) -> None:
        """Open the table if it is closed.

        A failure to connect is retryable, since the server may be restarting.
        """
        try:
            if not self._is_open:
                self._open()
        except (ConnectError, ReadError) as error:
            raise SnapshotLostError(self.table.label, error.reason) from None
        except InputError as error:
            raise InconclusiveError("read_failed", error.message(redact=True)) from None

    def close(self) -> None:
        self._is_open = False
        self._cleanup.close()

    def _open_first(self, endpoint: Endpoint, within: OpenDatabase | None) -> None:
        self.endpoint, self.engine = endpoint, (within and within.engine) or engine_of(endpoint)
        self._open(within.database if within else None)

    def _open(self, database: Database | None = None) -> None:
        limits = self.endpoint.load_limits
        with ExitStack() as opening:
            table = self._connect(opening, database)
            self._reject_unsupported_limits(table)
            if limits.rows_per_second or limits.max_lag is not None:
                table = PacedTable(table, limits)
                if table.pace.wait_for_the_replica():
                    opening.close()  # the first snapshot is older than the replica's new rows
                    table = PacedTable(self._connect(opening), limits)
            self._cleanup = opening.pop_all()
        self.table: Table = table
        self.as_source = SharedSource(table, self._cleanup, self._shared)
        self.opened_at, self._is_open = clock.instant(clock.now()), True

    def _connect(self, cleanup: ExitStack, database: Database | None = None) -> Table:
        endpoint = replace(self.endpoint, beside=self._beside and self._beside.table.export)
        return cleanup.enter_context(closing(open_table(self.engine, endpoint, database)))

    def _reject_unsupported_limits(self, table: Table) -> None:
        limits, is_url = self.endpoint.load_limits, scheme_of(self.endpoint.location)
        on_a_server = is_url and not self.engine.can(Capability.DATABASE_FILE)
        if limits.statement_timeout is not None and not on_a_server:
            raise InputError(
                "statement_timeout needs postgresql or mysql or another server, which "
                f"{table.label} is not."
            )
        if limits.max_lag is not None and not self.engine.can(Capability.REPLICATION):
            raise InputError(f"max_lag needs postgresql, which {table.label} is not.")


class TablePair:
    """A source and a target that are open together. Every pair of tables is reopened here."""

    def __init__(self, source: OpenTable, target: OpenTable) -> None:
        self.source, self.target = source, target
        self._checked = self.tables
        self._columns = [list(table.columns) for table in self.tables]
        self._stamps = [table.stamp for table in self.tables]

    @property
    def tables(self) -> tuple[Table, Table]:
        return self.source.table, self.target.table

    def current(self) -> OpenTables:
        """Return the tables in their current snapshots, in the form that a comparison takes."""
        source, target = sides = self.source, self.target
        taken = {"source": source.table.snapshot, "target": target.table.snapshot}
        return OpenTables(
            source.as_source,
            target.table,
            snapshots=json.dumps(taken | {"opened_at": target.opened_at}),
            is_immutable=all(
                side.table.stamp is not None and not side.engine.can(Capability.READS_OTHER_FILES)
                for side in sides
            ),
            settings=[_row_settings(side.endpoint) for side in sides],
        )

    def reopen(self, *, same_files: bool = False) -> None:
        """Open each closed table in a new snapshot, and check that its columns are unchanged.

        With `same_files`, a file must be unchanged too.
        """
        self.source.open_if_closed()
        if self.source.table is not self._checked[0] and self.target.table is self._checked[1]:
            self.target.close()  # another target reopened the source, so this snapshot is too old
        self.target.open_if_closed()
        if self.tables == self._checked:
            return
        if same_files and [table.stamp for table in self.tables] != self._stamps:
            raise InconclusiveError(
                "file_changed", "A file changed during the run. Run again once it is written."
            )
        if [list(table.columns) for table in self.tables] != self._columns:
            raise schema_drift()
        self._checked = self.tables

    @contextmanager
    def reopened(self) -> Iterator[tuple[Table, Table]]:
        """Reopen the closed tables for one read, and close them after it."""
        with closing(self):
            self.reopen()
            yield self.tables

    def close(self) -> None:
        self.source.close()
        self.target.close()


def _row_settings(endpoint: Endpoint) -> dict[str, Any]:
    """Return the settings that decide which rows an endpoint gives."""
    file_options = vars(endpoint.file_options).items()
    return {
        "url_options": public_options(endpoint.location),
        "where": endpoint.where,
        "query": endpoint.query,
        "file_options": {name: value for name, value in file_options if value is not None},
    }


@contextmanager
def open_for_inspection(
    source: Endpoint, target: Endpoint, databases: Mapping[SideName, OpenDatabase] | None = None
) -> Iterator[tuple[Table, Table]]:
    """Open both tables to look at their schemas, without waiting for a replica that lags."""

    def without_waiting(side: SideName, endpoint: Endpoint) -> OpenTable:
        lag = None if endpoint.load_limits.max_lag is None else timedelta.max
        limits = replace(endpoint.load_limits, max_lag=lag)  # type: ignore[arg-type]
        return OpenTable(replace(endpoint, load_limits=limits), (databases or {}).get(side))

    with (
        closing(without_waiting("source", source)) as first,
        closing(without_waiting("target", target)) as second,
    ):
        yield first.table, second.table
