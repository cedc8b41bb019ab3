"""Finds the schemas in which the tables of two databases would pair."""

import shlex
from collections.abc import Iterator, Mapping
from itertools import product

from recon_assets.compare.plan.model import SideName
from recon_assets.engines.connections.urls import Url, scheme_of
from recon_assets.pipeline.open_table import OpenDatabase
from recon_assets.spec import names
from recon_assets.support.diagnostics import Diagnostic, counted

_Tables = dict[str | None, frozenset[str]]  # loose names by schema; None has those now chosen


def other_schemas(sides: Mapping[SideName, OpenDatabase]) -> Iterator[Diagnostic]:
    """Yield a hint with the flags under which the most tables pair, if there are any."""
    sources, targets = _tables(sides["source"]), _tables(sides["target"])
    if same_server := _server(sides["source"]) == _server(
        sides["target"]
    ):  # never a schema against itself
        sources, targets = _without(sources, targets[None]), _without(targets, sources[None])
    one_changes = [*product([None], targets), *product(sources, [None])]
    both_change = ((a, b) for a, b in product(sources, targets) if a != b or not same_server)
    for choices in (one_changes, both_change):
        shared = {(a, b): len(sources[a] & targets[b]) for a, b in choices if a or b}
        if any(shared.values()):
            source, target = best = max(shared, key=shared.__getitem__)
            flags = _flags(source or sides["source"].endpoint.schema, target, sides["target"])
            message = f"No table pairs, and {counted(shared[best], 'table')} would with {flags}."
            yield Diagnostic("other_schema", message)
            return


def _tables(side: OpenDatabase) -> _Tables:
    catalog = side.database.catalog
    chosen = None, [*catalog.tables, *catalog.views]
    by_schema = [chosen, *side.database.tables_by_schema().items()]
    return {schema: frozenset(map(names.loose, tables)) for schema, tables in by_schema}


def _without(by_schema: _Tables, tables: frozenset[str]) -> _Tables:
    return {schema: own for schema, own in by_schema.items() if not schema or own != tables}


def _server(side: OpenDatabase) -> str:
    """Return where a side's schemas are: in one database, or on a whole server."""
    location = side.endpoint.location
    if side.database.schemas_are_databases and scheme_of(location):
        return Url.parse(location).place.partition("/")[0]
    return location


def _flags(source: str | None, target: str | None, target_side: OpenDatabase) -> str:
    flags = ["--schema", source] if source else []
    return shlex.join([*flags, "--target-schema", target or target_side.endpoint.schema or ""])
