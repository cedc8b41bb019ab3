"""A whole PostgreSQL database in one snapshot, on connections that its tables take in turn.

A table that is opened alone is locked before its snapshot is taken. A server has too few locks to
do that for thousands, and they would block DDL for the whole run. So each table is locked only
while it is read, and is then checked to be the one that the snapshot saw.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from queue import Empty, LifoQueue
from threading import Lock

from recon_assets.engines.catalog import Database, catalog_of, in_schema, tables_by_schema
from recon_assets.engines.sql.dialect import Relation
from recon_assets.engines.sql.postgresql import catalog
from recon_assets.engines.sql.postgresql.catalog import Attribute, Definition, TableEntry
from recon_assets.engines.sql.postgresql.dialect import Postgres
from recon_assets.engines.sql.postgresql.quoting import literal
from recon_assets.engines.sql.postgresql.session import Server, Session
from recon_assets.engines.sql.postgresql.snapshot import (
    SAME_FILES_AND_CHILDREN,
    SAVEPOINT,
    Export,
    begin,
)
from recon_assets.engines.sql.proof import Findings
from recon_assets.engines.sql.table import SqlTable
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import ReadError

_TABLES_A_QUERY = 100
_POLL_SECONDS = 0.1
_IDLE = "recon_idle"  # the savepoint at which a session holds no table's lock
# Planning this locks the table, its children and whatever a view reads. A new file means a
# TRUNCATE or a rewrite, either of which hides rows from the snapshot.
_SIZE_IF_UNCHANGED = """
    SELECT CASE WHEN to_regclass({name}) = {oid} AND {same_files} THEN pg_relation_size({oid}) END
    FROM (SELECT) AS one LEFT JOIN (SELECT FROM {sql} LIMIT 0) AS no_rows ON true
"""


class PostgresDatabase(Database):
    """The catalog, the snapshot and the idle sessions of one database."""

    export: Export

    def __init__(self, endpoint: Endpoint) -> None:
        with ExitStack() as opening:
            self.server = opening.enter_context(
                closing(Server(endpoint.location, endpoint.load_limits))
            )
            leader = opening.enter_context(closing(self.server.connect()))
            catalog.check_version(leader, self.server.name)
            begin(leader, endpoint.beside)
            self.export, self.page_sizes = Export.of(leader), catalog.page_sizes(leader)
            self._entries = catalog.entries(leader)
            leader.execute(f"SAVEPOINT {_IDLE}")
            self._whole = [entry for entry in self._entries if entry.kind != catalog.PARTITION]
            self._chosen = in_schema(self._whole, endpoint.schema, self.server.name)
            self._cleanup = opening.pop_all()
        label = f"{self.server.name} {endpoint.schema or ''}".rstrip()
        super().__init__(label, catalog_of(self._whole, self._chosen))
        self.snapshot, self._findings = self.export.description, Findings[Attribute]()
        self._in_order = [self._chosen[name] for name in self.catalog.tables]
        self._places = {entry.oid: place for place, entry in enumerate(self._in_order)}
        self._definitions: dict[int, Definition] = {}
        self._idle: LifoQueue[Session] = LifoQueue()
        self._idle.put(leader)
        self.connections, self._lock = 1, Lock()

    def open_table(self, endpoint: Endpoint) -> SqlTable | None:
        with suppress(ReadError):  # on its own it is read as it is now, or gives the exact error
            return SqlTable(partial(_SharedPostgres, self), endpoint, self._findings)
        return None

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

    def tables_by_schema(self) -> Mapping[str, Sequence[str]]:
        return tables_by_schema(self._whole)

    def close(self) -> None:
        self._cleanup.close()

    def entry_of(self, endpoint: Endpoint) -> TableEntry:
        entry = self._chosen.get(endpoint.table or "")
        if entry and entry.kind != "sequence":
            return entry
        return catalog.find_entry(self._entries, endpoint, self.server.name)

    def definition_of(self, table: TableEntry, session: Session) -> Definition:
        """Describe a table, and with it the next ones in order, since they will be opened soon."""
        with self._lock:
            if table.oid not in self._definitions:
                place = self._places.get(table.oid, len(self._in_order))
                following = self._in_order[place + 1 : place + _TABLES_A_QUERY]
                self._definitions = catalog.definitions(session, [table, *following])
            return self._definitions[table.oid]

    def borrow(self) -> Session:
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

    def give_back(self, session: Session) -> None:
        """Release the session's locks, and keep it for another table unless it has died."""
        try:
            session.roll_back_to(_IDLE)
        except ReadError:
            with self._lock:
                self.connections -= 1
        else:
            self._idle.put(session)


class _SharedPostgres(Postgres):
    """The dialect for one table of a `PostgresDatabase`."""

    def __init__(self, database: PostgresDatabase, endpoint: Endpoint) -> None:
        self._database, self._server, self._leader = database, database.server, database.borrow()
        self._cleanup = ExitStack()
        self._cleanup.callback(database.give_back, self._leader)

    def describe(self, endpoint: Endpoint) -> Relation[Attribute]:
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
        definition = database.definition_of(table, self._leader)
        relation = self._relation_of(table, definition, size, database.page_sizes)
        limit = endpoint.load_limits.connections
        return self._in_snapshot(
            relation, database.export, limit and limit - database.connections + 1
        )
