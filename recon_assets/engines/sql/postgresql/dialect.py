"""PostgreSQL's dialect. It locks the table, takes a snapshot and checks that no row is hidden."""

import json
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import timedelta
from typing import Any

import pyarrow as pa

from recon_assets.engines.catalog import subquery
from recon_assets.engines.protocol import Field
from recon_assets.engines.sql.dialect import ColumnSql, Dialect, Purpose, Relation
from recon_assets.engines.sql.postgresql import catalog, edges, expressions
from recon_assets.engines.sql.postgresql.catalog import Attribute, Definition, Heap, TableEntry
from recon_assets.engines.sql.postgresql.history import XminHistory
from recon_assets.engines.sql.postgresql.lanes import Lanes
from recon_assets.engines.sql.postgresql.queries import PostgresQueries
from recon_assets.engines.sql.postgresql.quoting import literal
from recon_assets.engines.sql.postgresql.session import Server, Session
from recon_assets.engines.sql.postgresql.snapshot import Export, Snapshot, begin
from recon_assets.engines.sql.postgresql.structure import read_structure
from recon_assets.engines.sql.select import Select
from recon_assets.engines.sql.specimen import Specimen
from recon_assets.engines.structure import Structure
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import (
    InconclusiveError,
    InputError,
    ReadError,
    RetryableReadError,
    row_level_security,
)

_INSUFFICIENT_PRIVILEGE = "42501"
# A standby that has replayed all it has is not behind, however long ago the last change was.
_LAG = """
    SELECT coalesce(extract(epoch FROM CASE
        WHEN NOT pg_is_in_recovery() THEN (SELECT max(replay_lag) FROM pg_stat_replication)
        WHEN pg_last_wal_replay_lsn() < pg_last_wal_receive_lsn()
        THEN clock_timestamp()
            - coalesce(pg_last_xact_replay_timestamp(), pg_postmaster_start_time())
    END), 0)::float8
"""


class Postgres(Dialect[Attribute, Lanes]):
    """The SQL dialect for PostgreSQL.

    One connection takes the snapshot, and others join it as workers need them.
    """

    is_serial = False
    _table: TableEntry | None = None  # a query has none
    window_frame = " ROWS UNBOUNDED PRECEDING"
    _heap: Heap | None = None

    def __init__(self, endpoint: Endpoint) -> None:
        with ExitStack() as opening:
            self._server = opening.enter_context(
                closing(Server(endpoint.location, endpoint.load_limits))
            )
            self._leader = opening.enter_context(closing(self._server.connect()))
            self._cleanup = opening.pop_all()

    def close(self) -> None:
        self._cleanup.close()

    def describe(self, endpoint: Endpoint) -> Relation[Attribute]:
        catalog.check_version(self._leader, self._server.name)
        query = endpoint.query
        relation = (
            self._describe_query(query, endpoint.beside)
            if query
            else self._describe_table(endpoint)
        )
        return self._in_snapshot(
            relation, Export.of(self._leader), endpoint.load_limits.connections
        )

    def estimated_rows(self, sql: str) -> int | None:
        [(plans,)] = self.rows(f"EXPLAIN (FORMAT JSON) {sql}")
        return int(json.loads(plans)[0]["Plan"]["Plan Rows"])

    def server_id(self) -> str | None:
        """Return the cluster's id, which its standbys share. A hosted server may withhold it."""
        [(allowed,)] = self.rows("SELECT has_function_privilege('pg_control_system()', 'EXECUTE')")
        identifier = "SELECT system_identifier::text FROM pg_control_system()"
        return str(self.rows(identifier)[0][0]) if allowed else None

    def database_id(self) -> str:
        return self._database_id

    def rows(self, sql: str, purpose: Purpose = Purpose.SCAN) -> list[tuple[Any, ...]]:
        with self._snapshot.session(purpose) as session:
            found = session.table(sql)
        return list(zip(*(column.to_pylist() for column in found), strict=True))

    def stream(self, sql: str, batch_bytes: int, purpose: Purpose) -> Generator[Sequence[pa.Array]]:
        with (
            self._snapshot.session(purpose) as session,
            closing(session.stream(sql, batch_bytes)) as batches,
        ):
            yield from (batch.columns for batch in batches)

    def column_sql(self, attribute: Attribute, field: Field) -> ColumnSql[Lanes]:
        return expressions.column_sql(attribute, field)

    def queries(self, select: Select[Attribute, Lanes]) -> PostgresQueries:
        # An index may serve a filter or a window, so only a whole table is read by its pages.
        is_whole = select.is_whole_table and self._table and select.relation.sql == self._table.sql
        heap = self._heap if is_whole else None
        return PostgresQueries(select, self._snapshot, heap)

    def specimen(self, attribute: Attribute, field: Field) -> Specimen[Attribute]:
        return edges.specimen(attribute, field)

    def edge_relation(
        self, specimens: Mapping[str, Specimen[Attribute]], rows: int
    ) -> Relation[Attribute]:
        return edges.relation(specimens, rows)

    def structure(self) -> Structure | None:
        if not self._table or self._table.kind not in ("table", catalog.PARTITION):
            return None
        with self._snapshot.session(Purpose.SCAN) as session:
            return read_structure(session, self._table)

    def history(self, select: Select[Attribute, Lanes]) -> XminHistory:
        return XminHistory(select, self._table, self._heap)

    def replica_lag(self) -> timedelta:
        return timedelta(seconds=self.rows(_LAG)[0][0])

    def _describe_query(self, query: str, beside: object) -> Relation[Attribute]:
        label, sql = f"{self._server.name} (query)", subquery(query)
        begin(self._leader, beside, relation=sql)
        self._check_readable(label, sql, "Check it, and that the user has SELECT on its tables.")
        attributes = catalog.query_attributes(self._leader, sql, label)
        return Relation(label, sql, catalog.with_foreign_oids(attributes, sql, self._leader.value))

    def _describe_table(self, endpoint: Endpoint) -> Relation[Attribute]:
        leader = self._leader
        table = catalog.find_entry(catalog.entries(leader), endpoint, self._server.name)
        label = self._label_of(table)
        # TRUNCATE and table rewrites hide rows from older snapshots, so the lock comes first.
        lock = [f"LOCK {table.sql} IN ACCESS SHARE MODE"] if table.lockable else []
        begin(leader, endpoint.beside, *lock, relation=table.sql)
        self._check_readable(label, table.sql, "The user needs SELECT on it.")
        if leader.value(f"SELECT to_regclass({literal(table.sql)})::oid::int8") != table.oid:
            raise InconclusiveError(
                "schema_drift", f"{label} was replaced as it was opened. Run again."
            )
        size = leader.value(f"SELECT pg_relation_size({table.oid})")
        definition = catalog.definitions(leader, [table])[table.oid]
        return self._relation_of(table, definition, size, catalog.page_sizes(leader))

    def _label_of(self, table: TableEntry) -> str:
        return f"{self._server.name} {table.schema}.{table.name}"

    def _relation_of(
        self, table: TableEntry, definition: Definition, size: int, page_sizes: tuple[int, int]
    ) -> Relation[Attribute]:
        self._table, key = table, definition.primary_key
        if table.is_heap and table.lockable:
            self._heap = Heap(size // page_sizes[0], *page_sizes)
        return Relation(
            self._label_of(table),
            table.sql,
            catalog.with_foreign_oids(definition.attributes, table.sql, self._leader.value),
            primary_key=key,
            unique_indexes={"primary key": key} if key and not table.inherited else {},
            is_stored=table.kind in ("table", catalog.PARTITION),
        )

    def _in_snapshot(
        self, relation: Relation[Attribute], export: Export, connections: int | None
    ) -> Relation[Attribute]:
        snapshot = Snapshot(self._server, self._leader, export, relation.sql, connections)
        self._snapshot = self._cleanup.enter_context(closing(snapshot))
        self._database_id = export.database
        return replace(relation, snapshot=export.description, export=export)

    def _check_readable(self, label: str, relation: str, remedy: str) -> None:
        probe = f"SELECT 1 FROM {relation} LIMIT 0"
        try:
            self._leader.table(probe)  # prepared, and so never more than one statement
        except RetryableReadError:
            raise
        except ReadError as refusal:
            if refusal.state == _INSUFFICIENT_PRIVILEGE and _passes_with_policies(
                self._leader, probe
            ):
                raise row_level_security(label) from None
            raise InputError(f"Cannot read {label}: {refusal.reason}. {remedy}") from None


def _passes_with_policies(leader: Session, probe: str) -> bool:
    """Whether a refused query succeeds with `row_security` on, which shows a policy.

    A missing privilege and a row-level security policy give the same SQLSTATE.
    """
    try:
        leader.execute("ROLLBACK")
        leader.begin()
        leader.execute("SET LOCAL row_security = on")
        leader.table(probe)
    except ReadError:
        return False
    return True
