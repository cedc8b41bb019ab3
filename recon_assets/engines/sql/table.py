"""The `Table` that every SQL dialect shares."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from recon_assets.canonical.types import Kind, own_type
from recon_assets.engines.account import Account
from recon_assets.engines.engine import TypeProof
from recon_assets.engines.inventory import Inventory
from recon_assets.engines.protocol import Field, Reader, Selection, Table
from recon_assets.engines.sql.dialect import Dialect, Relation, Select
from recon_assets.engines.sql.proof import Findings, Proof
from recon_assets.engines.sql.reader import SqlReader, WindowedReader
from recon_assets.engines.structure import Structure
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError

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
            if endpoint.where:
                self._dialect.check_filter(relation, endpoint.where)
            opening.pop_all()
        self.snapshot, self.primary_key = relation.snapshot, relation.primary_key
        self.export = relation.export
        self.columns = relation.columns
        self._proof = Proof(self._dialect, relation, findings or Findings())

    def reader(self, selection: Selection) -> Reader:
        if selection.window and not self._dialect.orders_times:
            return WindowedReader(self.reader, selection, selection.window)
        relation = self._proof.relation_for(selection)
        proven = partial(self._proof.checksums_hold, selection)
        in_groups = partial(proven, grouped=True)
        return SqlReader(Select(self._dialect, relation, selection, self._where, proven, in_groups))

    def account(self, selection: Selection | None = None) -> Account:
        return self._proof.account(selection)

    def structure(self) -> Structure | None:
        return self._dialect.structure()

    def inventory(self) -> Inventory | None:
        return self._dialect.inventory()

    def records(self, sql: str) -> list[tuple[Any, ...]]:
        return self._dialect.rows(sql)

    def estimated_rows(self, selection: Selection) -> int | None:
        if not self._dialect.orders_times:
            selection = replace(selection, window=None)
        scope = Select(self._dialect, self._relation, selection, self._where).scope
        return self._dialect.estimated_rows(f"SELECT 1 {scope.rows()}")

    def server_id(self) -> str | None:
        return self._dialect.server_id()

    def table_id(self) -> Hashable:
        return self._dialect.table_id(self._relation)

    def replica_lag(self) -> timedelta:
        return self._dialect.replica_lag()

    def close(self) -> None:
        self._dialect.close()


def prove_types(connect: Connect, endpoint: Endpoint) -> Iterator[TypeProof]:
    """Run the known-answer queries for a dialect's usual types, with no table of the user's.

    Each type has its own connection, so that one failure does not hide the others.
    """
    with closing(connect(endpoint)) as dialect:  # an error here is no finding about a type
        if not (types := dialect.usual_types):
            raise InputError(
                "This database stores a type with each value, so it has none to prove."
            )
    for native in types:
        try:
            with closing(connect(endpoint)) as dialect:
                yield _prove_type(dialect, dialect.describe_type(native, endpoint), native)
        except InputError as refusal:
            yield TypeProof(native, str(refusal).rstrip("."))


def _prove_type(dialect: Dialect[Any, Any], relation: Relation[Any], native: str) -> TypeProof:
    def proof() -> Proof[Any]:
        return Proof(dialect, relation, Findings())

    if any(column.type.kind == Kind.UNSUPPORTED for column in relation.columns):
        return TypeProof(native, "it has no equality rule")
    selection = Selection(tuple(Field(one, own_type(one.type)) for one in relation.columns), 1)
    if losses := proof().account(selection).unproven:
        return TypeProof(native, next(iter(losses.values())))
    if not all(sql.lanes for sql in Select(dialect, relation, selection).columns):
        return TypeProof(native)
    routes = {"grouped": True} | ({} if dialect.always_groups else {"by range": False})
    checksums = {r: proof().checksums_hold(selection, grouped=routes[r]) for r in routes}
    return TypeProof(native, checksums=checksums)
