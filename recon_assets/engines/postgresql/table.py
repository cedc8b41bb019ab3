"""Opening a PostgreSQL table: lock it, take the snapshot, and make sure that no row is hidden."""

from collections.abc import Sequence
from contextlib import ExitStack

from recon_assets.diagnostics import Diagnostic
from recon_assets.engines.postgresql import catalog
from recon_assets.engines.postgresql.quoting import literal
from recon_assets.engines.postgresql.reader import PostgresReader
from recon_assets.engines.postgresql.session import QueryError, Server, Session
from recon_assets.engines.postgresql.snapshot import Snapshot
from recon_assets.engines.protocol import Selection
from recon_assets.engines.urls import parse_url
from recon_assets.errors import InconclusiveError, InputError
from recon_assets.spec.request import Endpoint

_OLDEST_SERVER = 13  # the first with trim_scale
_INSUFFICIENT_PRIVILEGE = "42501"


def open_table(endpoint: Endpoint) -> "PostgresTable":
    with ExitStack() as opened:
        server = Server(parse_url(endpoint.location))
        opened.callback(server.close)
        leader = server.connect()
        opened.callback(leader.close)
        return PostgresTable(server, leader, endpoint, opened)


class PostgresTable:
    def __init__(
        self, server: Server, leader: Session, endpoint: Endpoint, opened: ExitStack
    ) -> None:
        if (
            int(leader.value("SELECT current_setting('server_version_num')"))
            < _OLDEST_SERVER * 10_000
        ):
            raise InputError(f"{server.name} is older than PostgreSQL {_OLDEST_SERVER}.")
        relation = catalog.find_relation(leader, endpoint.table, server.name)
        self.label = f"{server.name} {relation.schema}.{relation.name}"
        self._table, self._where = relation.sql, endpoint.where
        # TRUNCATE and table rewrites hide rows from older snapshots, so the lock comes first.
        lock = [f"LOCK {relation.sql} IN ACCESS SHARE MODE"] if relation.lockable else []
        leader.begin(*lock)
        self._check_readable(leader)
        self._check_filter(leader)
        if leader.value(f"SELECT to_regclass({literal(relation.sql)})::oid::int8") != relation.oid:
            raise InconclusiveError(
                "schema_drift", f"{self.label} was replaced as it was opened. Run again."
            )
        self._attributes = catalog.attributes(leader, relation)
        self.columns = [attribute.column for attribute in self._attributes.values()]
        self.primary_key = catalog.primary_key(leader, relation)
        self._snapshot = Snapshot(server, leader, relation.sql)
        self.snapshot = self._snapshot.description
        opened.callback(self._snapshot.close)
        self._opened = opened.pop_all()

    def reader(self, selection: Selection) -> PostgresReader:
        return PostgresReader(self._snapshot, self._table, self._where, self._attributes, selection)

    def diagnostics(self) -> Sequence[Diagnostic]:
        return ()

    def close(self) -> None:
        self._opened.close()

    def _check_readable(self, leader: Session) -> None:
        probe = f"SELECT FROM {self._table} LIMIT 0"
        try:
            leader.execute(probe)
        except QueryError as refusal:
            if refusal.sqlstate == _INSUFFICIENT_PRIVILEGE and _passes_with_policies(leader, probe):
                raise InconclusiveError(
                    "row_level_security",
                    f"Row-level security can hide rows of {self.label} from this user. Connect as "
                    "the table's owner or as a role with BYPASSRLS.",
                ) from None
            raise InputError(
                f"Cannot read {self.label}: {refusal.reason}. The user needs SELECT on it."
            ) from None

    def _check_filter(self, leader: Session) -> None:
        try:
            if self._where:
                leader.table(f"SELECT 1 FROM {self._table} WHERE ({self._where}\n) LIMIT 0")
        except QueryError as refusal:
            raise InputError(
                f"{self.label} refuses the filter {self._where!r}: {refusal.reason}."
            ) from None


def _passes_with_policies(leader: Session, probe: str) -> bool:
    """A missing right and a policy give one SQLSTATE. Only a policy heeds `row_security`."""
    try:
        leader.execute("ROLLBACK")
        leader.begin()
        leader.execute("SET LOCAL row_security = on")
        leader.execute(probe)
    except QueryError:
        return False
    return True
