"""Runs the known-answer queries for an engine's usual types, with no table of the user's."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from recon_assets.canonical.types import Kind, own_type
from recon_assets.engines.engine import TypeProof
from recon_assets.engines.protocol import Field, Selection
from recon_assets.engines.sql.table import Connect, SqlTable
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError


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
