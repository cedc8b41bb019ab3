"""Compares the structure of two tables, or the objects of two databases that no table owns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from recon_assets.compare.plan.model import SIDES, Pair, SideName
from recon_assets.compare.structure.matching import TableMatching, compare_sequences
from recon_assets.compare.structure.model import Finding, StructureResult
from recon_assets.compare.structure.objects import Owner, compare_objects, with_update_rules
from recon_assets.engines.catalog import Database
from recon_assets.engines.inventory import CatalogObject, Inventory
from recon_assets.engines.protocol import Table
from recon_assets.spec.structure import Aspect
from recon_assets.support.diagnostics import Diagnostic


def compare_structure(
    source: Table,
    target: Table,
    pairs: Sequence[Pair],
    renamed: Mapping[str, str],
    name: str | None = None,
    *,
    is_live: bool = False,
    has_secrets: bool = False,
) -> StructureResult:
    """Compare the structure on the paired columns.

    `renamed` has the target's name for a `table` or `table.column` that a foreign key may refer to.
    `name` is what the findings call a table that is one of many, where two schemas can share one.
    With `is_live`, the source is being written to, so a sequence of the target may just lag.
    With `has_secrets`, some column is sensitive, and it may be one that is not compared.
    """
    of_source, of_target = source.structure(), target.structure()
    if not of_source or not of_target:
        message = (
            f"{(target if of_source else source).label} has no structure that can be compared. "
            "Both sides must be tables of PostgreSQL, MySQL, SQLite, DuckDB or MongoDB."
        )
        return StructureResult(problems=[Diagnostic("unsupported_structure", message)])
    structures = of_source, of_target
    found = TableMatching(
        (source, target), structures, pairs, renamed, is_live=is_live, has_secrets=has_secrets
    ).result()
    own, copy = source.inventory(), target.inventory()
    if own and copy:
        if of_source.dialect != of_target.dialect:
            own, copy = with_update_rules(own, of_source), with_update_rules(copy, of_target)
        copies = {pair.name: pair.target.name for pair in pairs}
        changed = _changed({**renamed, **copies, of_source.name: of_target.name})
        added = any(one.kind == Aspect.UNIQUE for one in found.only_in_target)
        owner = Owner(of_source.name, {b: a for a, b in copies.items()}, changed, has_new_key=added)
        found += compare_objects(own, copy, owner)
    else:
        found += _unlisted(of_source.name, (target if own else source).label)
    return found.of_table(name) if name else found


def compare_databases(
    source: Database,
    target: Database,
    pairs: Mapping[str, str],
    renamed: Mapping[str, str],
    is_in_scope: Callable[[SideName, str | None], bool],
    *,
    is_live: bool,
) -> StructureResult:
    """Compare the objects of no table.

    `pairs` are the tables and views whose rows are compared. `is_in_scope` is asked about each
    side's views by name, and with None about all other objects.
    """
    own, copy = source.inventory(), target.inventory()
    if not (own and copy):
        return _unlisted(None, (target if own else source).label)
    tables = set(target.catalog.tables)
    owner = Owner(
        source_names={b: a for a, b in pairs.items()},
        renamed=_changed({**renamed, **pairs}),
        became_tables={view for view in source.catalog.views if pairs.get(view) in tables},
    )
    in_source, in_target = (partial(is_in_scope, side) for side in SIDES)
    found = compare_objects(_within(own, in_source), _within(copy, in_target), owner)
    return found + compare_sequences(own, copy, is_live=is_live) if in_source(None) else found


def _changed(copies: Mapping[str, str]) -> list[str]:
    """Return the source's names that the target spells in another way, without their qualifiers."""
    return [name.rpartition(".")[2] for name, copy in copies.items() if name != copy]


def _within(inventory: Inventory, is_in_scope: Callable[[str | None], bool]) -> Inventory:
    views = {one.name for one in inventory.objects if one.kind == Aspect.VIEW}

    def view_of(one: CatalogObject) -> str | None:
        name = one.name if one.kind == Aspect.VIEW and not one.parent else one.parent
        return name if name in views else None

    return replace(
        inventory,
        objects=[one for one in inventory.objects if is_in_scope(view_of(one))],
        hidden=inventory.hidden if is_in_scope(None) else {},
    )


def _unlisted(table: str | None, label: str) -> StructureResult:
    """Return the result for a side whose engine has no inventory."""
    what = "triggers and other objects" if table else "views, routines and other objects"
    why = f"Recon cannot list those of {label}"
    return StructureResult(unproven=[Finding(table, Aspect.OTHER, (), what, None, why=why)])
