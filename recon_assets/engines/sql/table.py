"""The `Table` that every SQL dialect shares."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from recon_assets.canonical.types import Kind, own_type
from recon_assets.engines.account import Account
from recon_assets.engines.engine import TypeProof
from recon_assets.engines.protocol import Field, Selection, Table
from recon_assets.engines.sql.clauses import Scope
from recon_assets.engines.sql.dialect import Dialect, Select
from recon_assets.engines.sql.proof import Findings, Proof
from recon_assets.engines.sql.reader import SqlReader
from recon_assets.engines.structure import Structure
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError, ReadError, RetryableReadError

Connect = Callable[[Endpoint], Dialect[Any, Any]]


class SqlTable(Table):
    """A table, view or query, open in one snapshot. Each type is proven before it is trusted."""

    def __init__(
        self, connect: Connect, endpoint: Endpoint, findings: Findings[Any] | None = None
    ) -> None:
        with ExitStack() as opening:
            self._dialect = opening.enter_context(closing(connect(endpoint)))
            self._relation = relation = self._dialect.describe(endpoint)
            self.label, self.sql_name, self._where = relation.label, relation.sql, endpoint.where
            self._check_filter()
            opening.pop_all()
        self.snapshot, self.primary_key = relation.snapshot, relation.primary_key
        self.export = relation.export
        self.columns = [attribute.column for attribute in relation.attributes.values()]
        self._proof = Proof(self._dialect, relation, findings or Findings())

    def reader(self, selection: Selection) -> SqlReader:
        proven = partial(self._proof.checksums_hold, selection)
        in_groups = partial(proven, grouped=True)
        select = Select(self._dialect, self._relation, selection, self._where, proven, in_groups)
        return SqlReader(select)

    def account(self, selection: Selection | None = None) -> Account:
        return self._proof.account(selection)

    def checksum_routes(self, selection: Selection) -> dict[str, bool]:
        """Prove each way in which the engine can checksum all of these columns."""
        if not all(sql.lanes for sql in Select(self._dialect, self._relation, selection).columns):
            return {}
        routes = {"grouped": True} | ({} if self._dialect.always_groups else {"by range": False})
        proofs = {route: Proof(self._dialect, self._relation, Findings()) for route in routes}
        return {r: proofs[r].checksums_hold(selection, grouped=routes[r]) for r in routes}

    def structure(self) -> Structure | None:
        return self._dialect.structure()

    def records(self, sql: str) -> list[tuple[Any, ...]]:
        return self._dialect.rows(sql)

    def estimated_rows(self, selection: Selection) -> int | None:
        scope = Select(self._dialect, self._relation, selection, self._where).scope
        return self._dialect.estimated_rows(f"SELECT 1 {scope.rows()}")

    def server_id(self) -> str | None:
        return self._dialect.server_id()

    def table_id(self) -> Hashable:
        database = self._dialect.database_id()
        return database and (database, self.sql_name)

    def replica_lag(self) -> timedelta:
        return self._dialect.replica_lag()

    def close(self) -> None:
        self._dialect.close()

    def _check_filter(self) -> None:
        if not self._where:
            return
        try:
            self._dialect.rows(f"SELECT 1 {Scope(self._relation.sql, self._where).rows()} LIMIT 0")
        except RetryableReadError:
            raise
        except ReadError as refusal:
            raise InputError(
                f"{self.label} refuses the filter {self._where!r}: {refusal.reason}."
            ) from None


def prove_types(
    connect: Connect, key_type: str, types: Sequence[str], endpoint: Endpoint
) -> Iterator[TypeProof]:
    """Prove each type on a connection of its own, so that one failure does not hide the others."""
    connect(endpoint).close()  # for its error, which is no finding about a type
    for native in types:
        query = f"SELECT CAST(1 AS {key_type}) AS k, CAST(NULL AS {native}) AS v"
        try:
            with closing(SqlTable(connect, replace(endpoint, query=query))) as table:
                yield _proof(table, native)
        except InputError as refusal:
            yield TypeProof(native, str(refusal).rstrip("."))


def _proof(table: SqlTable, native: str) -> TypeProof:
    if any(column.type.kind == Kind.UNSUPPORTED for column in table.columns):
        return TypeProof(native, "it has no equality rule")
    selection = Selection(tuple(Field(one, own_type(one.type)) for one in table.columns), 1)
    if losses := table.account(selection).unproven:
        return TypeProof(native, next(iter(losses.values())))
    return TypeProof(native, checksums=table.checksum_routes(selection))
