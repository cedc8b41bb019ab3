"""A whole MySQL database in one snapshot, and so on one connection."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from threading import Lock

from recon_assets.engines.catalog import Catalog, Database, tables_by_schema
from recon_assets.engines.grants import hidden_in_mysql
from recon_assets.engines.sql.dialect import Relation
from recon_assets.engines.sql.mysql import catalog
from recon_assets.engines.sql.mysql.catalog import Attribute
from recon_assets.engines.sql.mysql.dialect import Mysql
from recon_assets.engines.sql.mysql.session import Session
from recon_assets.engines.sql.proof import Findings
from recon_assets.engines.sql.table import SqlTable
from recon_assets.spec.request import Endpoint
from recon_assets.support import clock
from recon_assets.support.errors import ReadError

_IDLE = "recon_idle"


class MysqlDatabase(Database):
    """The catalog and the session of one database."""

    schemas_are_databases = True

    def __init__(self, endpoint: Endpoint) -> None:
        limits = endpoint.load_limits
        with ExitStack() as opening:
            session = opening.enter_context(closing(Session(endpoint.location, limits.deadline())))
            session.begin(limits.statement_timeout)
            self.snapshot: str = f"one consistent snapshot, taken {clock.instant(clock.now())}"
            self._name = catalog.database_of(session, endpoint)
            self.entries = catalog.entries(session, self._name)
            session.records(f"SAVEPOINT {_IDLE}")
            opening.pop_all()
        kinds = ((name, entry.kind) for name, entry in self.entries.items())
        super().__init__(f"{session.name} {endpoint.schema or ''}".rstrip(), Catalog.of(kinds))
        self._session, self._findings = session, Findings[Attribute]()
        self._borrowers, self._lock = 0, Lock()

    def open_table(self, endpoint: Endpoint) -> SqlTable | None:
        with suppress(ReadError):  # on its own it is read as it is now, or gives the exact error
            return SqlTable(partial(_SharedMysql, self), endpoint, self._findings)
        return None

    def sizes(self, tables: Collection[str]) -> dict[str, int]:
        entries = filter(None, map(self.entries.get, tables))
        return {entry.name: entry.size for entry in entries if entry.size is not None}

    def hidden_tables(self) -> str | None:
        return hidden_in_mysql(self._session.records, catalog.identifier(self._name))

    def tables_by_schema(self) -> Mapping[str, Sequence[str]]:
        return tables_by_schema(catalog.every_entry(self._session))

    def close(self) -> None:
        self._session.close()

    def borrow(self) -> Session:
        with self._lock:
            self._borrowers += 1
        return self._session

    def give_back(self) -> None:
        """Release the locks on the tables' definitions, which block DDL, if none is being read."""
        with self._lock, suppress(ReadError):
            self._borrowers -= 1
            if not self._borrowers:
                self._session.records(f"ROLLBACK TO SAVEPOINT {_IDLE}")


class _SharedMysql(Mysql):
    """The dialect for one table of a `MysqlDatabase`."""

    def __init__(self, database: MysqlDatabase, endpoint: Endpoint) -> None:
        self._database, self._session = database, database.borrow()

    def close(self) -> None:
        self._database.give_back()

    def describe(self, endpoint: Endpoint) -> Relation[Attribute]:
        table = self._database.entries.get(endpoint.table or "")
        if not table or table.kind == "sequence":
            table = catalog.find_entry(self._session, endpoint)
        # Reading a row fails if the table was truncated or rebuilt since the snapshot was taken.
        self.rows(f"SELECT 1 FROM (SELECT * FROM {table.sql} LIMIT 1) AS first_row")
        return self._relation_of(table, endpoint, self._database.snapshot)
