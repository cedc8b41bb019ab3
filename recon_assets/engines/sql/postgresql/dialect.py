"""PostgreSQL's dialect. It locks the table, takes a snapshot and checks that no row is hidden."""

import json
from collections import ChainMap
from collections.abc import Callable, Collection, Generator, Hashable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from queue import Empty, LifoQueue
from threading import Lock
from typing import Any, Generic, TypeVar

import pyarrow as pa

from recon_assets.canonical.types import ARITHMETIC
from recon_assets.engines.catalog import Database, catalog_of, in_schema, subquery, tables_by_schema
from recon_assets.engines.inventory import Inventory
from recon_assets.engines.protocol import Field
from recon_assets.engines.sql.dialect import ColumnSql, Dialect, Purpose, Relation, Select
from recon_assets.engines.sql.edge_values import Specimen
from recon_assets.engines.sql.postgresql import catalog, expressions
from recon_assets.engines.sql.postgresql.catalog import (
    Definition,
    Heap,
    PostgresAttribute,
    PostgresEntry,
)
from recon_assets.engines.sql.postgresql.descriptions import Describer
from recon_assets.engines.sql.postgresql.history import XminHistory
from recon_assets.engines.sql.postgresql.inventory import read_database_inventory, read_inventories
from recon_assets.engines.sql.postgresql.lanes import PostgresLanes
from recon_assets.engines.sql.postgresql.queries import PostgresQueries
from recon_assets.engines.sql.postgresql.sequences import with_next_values
from recon_assets.engines.sql.postgresql.session import (
    BY_INDEX,
    SAME_FILES_AND_CHILDREN,
    SAVEPOINT,
    Export,
    PostgresServer,
    PostgresSession,
    Snapshot,
    begin,
    literal,
)
from recon_assets.engines.sql.postgresql.structure import read_structures
from recon_assets.engines.sql.proof import Findings
from recon_assets.engines.sql.table import SqlTable, prove_types
from recon_assets.engines.structure import Structure
from recon_assets.spec.request import DEFAULT_SCHEMA, Endpoint
from recon_assets.support.errors import (
    InconclusiveError,
    InputError,
    ReadError,
    RetryableReadError,
    row_level_security,
)

T = TypeVar("T")

_STORED = "table", catalog.PARTITION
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


class Postgres(Dialect[PostgresAttribute, PostgresLanes]):
    """The SQL dialect for PostgreSQL.

    One connection takes the snapshot, and others join it as workers need them.
    """

    is_serial = False
    usual_types = catalog.USUAL_TYPES
    _table: PostgresEntry | None = None  # a query has none
    window_frame = " ROWS UNBOUNDED PRECEDING"
    _heap: Heap | None = None

    def __init__(self, endpoint: Endpoint) -> None:
        with ExitStack() as opening:
            self._server = opening.enter_context(
                closing(PostgresServer(endpoint.location, endpoint.load_limits))
            )
            self._leader = opening.enter_context(closing(self._server.connect()))
            self._cleanup = opening.pop_all()

    def close(self) -> None:
        self._cleanup.close()

    def describe(self, endpoint: Endpoint) -> Relation[PostgresAttribute]:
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

    def table_id(self, relation: Relation[PostgresAttribute]) -> Hashable:
        return self._database_id, relation.sql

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

    def column_sql(self, attribute: PostgresAttribute, field: Field) -> ColumnSql[PostgresLanes]:
        return expressions.column_sql(attribute, field)

    def queries(self, select: Select[PostgresAttribute, PostgresLanes]) -> PostgresQueries:
        # An index may serve a filter or a window, so only a whole table is read by its pages.
        is_whole = select.is_whole_table and self._table and select.relation.sql == self._table.sql
        heap = self._heap if is_whole else None
        return PostgresQueries(select, self._snapshot, heap)

    def specimen(self, attribute: PostgresAttribute, field: Field) -> Specimen[PostgresAttribute]:
        return expressions.specimen(attribute, field)

    def edge_relation(
        self, specimens: Mapping[str, Specimen[PostgresAttribute]], rows: int
    ) -> Relation[PostgresAttribute]:
        return expressions.edge_relation(specimens, rows)

    def structure(self) -> Structure | None:
        if not (table := self._table) or table.kind not in _STORED:
            return None
        with self._snapshot.session(Purpose.SCAN) as session:
            found = self._read_structure(session, table)
            counters = with_next_values(session, found.counters, table.sql, self._numbers)
        return replace(found, counters=counters)

    def inventory(self) -> Inventory | None:
        if not (table := self._table) or table.kind not in _STORED:
            return None
        with self._snapshot.session(Purpose.SCAN) as session:
            return self._read_inventory(session, table)

    def history(self, select: Select[PostgresAttribute, PostgresLanes]) -> XminHistory:
        return XminHistory(select, self._table, self._heap)

    def replica_lag(self) -> timedelta:
        return timedelta(seconds=self.rows(_LAG)[0][0])

    def _read_structure(self, session: PostgresSession, table: PostgresEntry) -> Structure:
        return read_structures(session, [table])[table.oid]

    def _read_inventory(self, session: PostgresSession, table: PostgresEntry) -> Inventory:
        return read_inventories(session, [table], Describer(session))[table.oid]

    def _describe_query(self, query: str, beside: object) -> Relation[PostgresAttribute]:
        label, sql = f"{self._server.name} (query)", subquery(query)
        begin(self._leader, beside, relation=sql)
        self._check_readable(label, sql, "Check it, and that the user has SELECT on its tables.")
        attributes = catalog.query_attributes(self._leader, sql, label)
        return Relation(label, sql, catalog.with_foreign_oids(attributes, sql, self._leader.value))

    def _describe_table(self, endpoint: Endpoint) -> Relation[PostgresAttribute]:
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

    def _label_of(self, table: PostgresEntry) -> str:
        return f"{self._server.name} {table.schema}.{table.name}"

    def _relation_of(
        self, table: PostgresEntry, definition: Definition, size: int, page_sizes: tuple[int, int]
    ) -> Relation[PostgresAttribute]:
        self._table, key = table, definition.primary_key
        self._numbers = [
            name
            for name, one in definition.attributes.items()
            if one.column.type.kind in ARITHMETIC
        ]
        if table.is_heap and table.lockable:
            self._heap = Heap(size // page_sizes[0], *page_sizes)
        return Relation(
            self._label_of(table),
            table.sql,
            catalog.with_foreign_oids(definition.attributes, table.sql, self._leader.value),
            primary_key=key,
            unique_indexes={"primary key": key} if key and not table.inherited else {},
            is_stored=table.kind in _STORED,
        )

    def _in_snapshot(
        self, relation: Relation[PostgresAttribute], export: Export, connections: int | None
    ) -> Relation[PostgresAttribute]:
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


def _passes_with_policies(leader: PostgresSession, probe: str) -> bool:
    """Return True if a refused query succeeds with `row_security` on, so a policy refused it.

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


_TABLES_A_QUERY = 100
_POLL_SECONDS = 0.1
_IDLE = "recon_idle"  # the savepoint at which a session holds no table's lock
# Planning this locks the table, its children and whatever a view reads. A new file means a
# TRUNCATE or a rewrite, either of which hides rows from the snapshot.
_SIZE_IF_UNCHANGED = """
    SELECT CASE WHEN to_regclass({name}) = {oid} AND {same_files} THEN pg_relation_size({oid}) END
    FROM (SELECT) AS one LEFT JOIN (SELECT FROM {sql} LIMIT 0) AS no_rows ON true
"""


_SCHEMAS = """
    SELECT nspname AS name, nspname = ANY (current_schemas(false)) AS is_on_path FROM pg_namespace
    WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
"""


class _ReadAhead(Generic[T]):
    """Reads the catalog for one table, and in the same queries for the tables opened next."""

    def __init__(
        self,
        read: Callable[[PostgresSession, Sequence[PostgresEntry]], dict[int, T]],
        following: Callable[[PostgresEntry], Sequence[PostgresEntry]],
    ) -> None:
        self._read, self._following, self._lock = read, following, Lock()
        self._found = ChainMap[int, T]()

    def of(self, table: PostgresEntry, session: PostgresSession) -> T:
        with self._lock:
            if table.oid not in self._found:
                # Other threads may still be at the end of the batch before.
                self._found = ChainMap(self._batch(table, session), self._found.maps[0])
            return self._found[table.oid]

    def _batch(self, table: PostgresEntry, session: PostgresSession) -> dict[int, T]:
        # This table must not wait or fail because another is locked or has been dropped.
        with suppress(ReadError), session.setting(BY_INDEX | {"lock_timeout": "200ms"}):
            return self._read(session, [table, *self._following(table)])
        return self._read(session, [table])


class PostgresDatabase(Database):
    """A whole database in one snapshot, on connections that its tables take in turn.

    A table that is opened alone is locked before its snapshot is taken. A server has too few locks
    to do that for thousands of tables, and the locks would block DDL for the whole run. So here
    each table is locked only while it is read, and is checked to be the table that the snapshot
    saw.
    """

    export: Export
    server_id: str | None = None  # once a table has asked for it

    def __init__(self, endpoint: Endpoint) -> None:
        with ExitStack() as opening:
            self.server = opening.enter_context(
                closing(PostgresServer(endpoint.location, endpoint.load_limits))
            )
            leader = opening.enter_context(closing(self.server.connect()))
            catalog.check_version(leader, self.server.name)
            begin(leader, endpoint.beside)
            self.export, self.page_sizes = Export.of(leader), catalog.page_sizes(leader)
            self._entries, self._describer = catalog.entries(leader), Describer(leader)
            leader.execute(f"SAVEPOINT {_IDLE}")
            self._whole = [entry for entry in self._entries if entry.kind != catalog.PARTITION]
            self._chosen = in_schema(self._whole, endpoint.schema, self.server.name)
            self._cleanup = opening.pop_all()
        label = f"{self.server.name} {endpoint.schema or ''}".rstrip()
        super().__init__(label, catalog_of(self._whole, self._chosen))
        self.snapshot, self._findings = self.export.description, Findings[PostgresAttribute]()
        self.expect(self.catalog.tables)
        self._schema = endpoint.schema
        self.definitions = _ReadAhead(catalog.definitions, self._following)
        self.structures = _ReadAhead(read_structures, self._following)
        self.inventories = _ReadAhead(
            partial(read_inventories, describer=self._describer), self._following
        )
        self._idle: LifoQueue[PostgresSession] = LifoQueue()
        self._idle.put(leader)
        self.connections, self._lock = 1, Lock()

    def open_table(self, endpoint: Endpoint) -> SqlTable | None:
        with suppress(ReadError):  # on its own it is read as it is now, or gives the exact error
            return SqlTable(partial(_SharedPostgres, self), endpoint, self._findings)
        return None

    def expect(self, tables: Iterable[str]) -> None:
        self._in_order = [self._chosen[name] for name in tables if name in self._chosen]
        self._places = {entry.oid: place for place, entry in enumerate(self._in_order)}

    def sizes(self, tables: Collection[str]) -> dict[str, int]:
        entries = {name: self._chosen[name] for name in tables if name in self._chosen}
        sizes = {}
        with suppress(ReadError), ExitStack() as cleanup:
            cleanup.callback(self.give_back, session := self.borrow())
            found = session.records(f"""
                SELECT oid::int8,
                       pg_relation_size(oid) + coalesce(pg_relation_size(reltoastrelid), 0) AS size
                FROM pg_class WHERE relkind = 'r' AND NOT relhassubclass
                AND oid IN (SELECT unnest(ARRAY{[entry.oid for entry in entries.values()]}::oid[]))
            """)
            sizes = {row["oid"]: row["size"] for row in found if row["size"] is not None}
        return {name: sizes[entry.oid] for name, entry in entries.items() if entry.oid in sizes}

    def inventory(self) -> Inventory:
        with ExitStack() as cleanup:
            cleanup.callback(self.give_back, session := self.borrow())
            schemas = {row["name"]: row["is_on_path"] for row in session.records(_SCHEMAS)}
            home = [name for name, is_on_path in schemas.items() if is_on_path]
            if self._schema not in (None, DEFAULT_SCHEMA):
                home = list({entry.schema for entry in self._chosen.values()})
            compared = home if self._schema else list(schemas)
            return read_database_inventory(session, self._describer, compared, home)

    def unfilled_views(self) -> list[str]:
        return [name for name, entry in self._chosen.items() if not entry.is_filled]

    def tables_by_schema(self) -> Mapping[str, Sequence[str]]:
        return tables_by_schema(self._whole)

    def close(self) -> None:
        self._cleanup.close()

    def entry_of(self, endpoint: Endpoint) -> PostgresEntry:
        entry = self._chosen.get(endpoint.table or "")
        if entry and entry.kind != "sequence":
            return entry
        return catalog.find_entry(self._entries, endpoint, self.server.name)

    def borrow(self) -> PostgresSession:
        """Take an idle session or open one. If the server refuses that, wait for an idle one."""
        with self._lock:
            can_join = self._idle.empty() and self.connections
            if can_join and (session := self.export.join(self.server, f"SAVEPOINT {_IDLE}")):
                self.connections += 1
                return self._cleanup.enter_context(closing(session))
        while self.connections:
            with suppress(Empty):
                return self._idle.get(timeout=_POLL_SECONDS)
        raise ReadError(self.server.name, "the shared snapshot was lost")

    def give_back(self, session: PostgresSession) -> None:
        """Release a session's locks, and return the session to the pool unless it has died."""
        try:
            session.roll_back_to(_IDLE)
        except ReadError:
            with self._lock:
                self.connections -= 1
        else:
            self._idle.put(session)

    def _following(self, table: PostgresEntry) -> list[PostgresEntry]:
        """Return the tables of a table's schema that will be opened soon after it."""
        place = self._places.get(table.oid, len(self._in_order))
        soon = self._in_order[place + 1 : place + _TABLES_A_QUERY]
        return [one for one in soon if one.schema == table.schema]


class _SharedPostgres(Postgres):
    """The dialect for one table of a `PostgresDatabase`."""

    def __init__(self, database: PostgresDatabase, endpoint: Endpoint) -> None:
        self._database, self._server, self._leader = database, database.server, database.borrow()
        self._cleanup = ExitStack()
        self._cleanup.callback(database.give_back, self._leader)

    def server_id(self) -> str | None:
        self._database.server_id = self._database.server_id or super().server_id()
        return self._database.server_id

    def describe(self, endpoint: Endpoint) -> Relation[PostgresAttribute]:
        database, table = self._database, self._database.entry_of(endpoint)
        same_file = f"pg_relation_filenode({table.oid}) = {table.file}"
        size = self._leader.value(
            _SIZE_IF_UNCHANGED.format(
                name=literal(table.sql),
                oid=table.oid,
                sql=table.sql,
                same_files=same_file if table.is_heap else SAME_FILES_AND_CHILDREN,
            )
        )
        if size is None:
            raise ReadError(self._label_of(table), "it was rewritten after the snapshot was taken")
        self._leader.execute(f"SAVEPOINT {SAVEPOINT}")  # so the locks outlast a failed statement
        definition = database.definitions.of(table, self._leader)
        relation = self._relation_of(table, definition, size, database.page_sizes)
        limit = endpoint.load_limits.connections
        return self._in_snapshot(
            relation, database.export, limit and limit - database.connections + 1
        )

    def _read_structure(self, session: PostgresSession, table: PostgresEntry) -> Structure:
        return self._database.structures.of(table, session)

    def _read_inventory(self, session: PostgresSession, table: PostgresEntry) -> Inventory:
        return self._database.inventories.of(table, session)


prove = partial(prove_types, Postgres)
open_table = partial(SqlTable, Postgres)
open_database = PostgresDatabase
