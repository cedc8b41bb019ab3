"""Looks for each object of the source's catalog in the target's.

Within one product, definitions are compared whole. Across products they cannot be, so an object is
lost if the target has nothing that could be it, and is otherwise unproven.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from recon_assets.compare.structure.counterparts import (
    could_be,
    cover,
    differing_parts,
    is_out_of_order,
    is_respelled,
    mentions,
    shortfall,
)
from recon_assets.compare.structure.model import Finding, Standing, StructureResult
from recon_assets.engines.inventory import CatalogObject, Firing, Inventory
from recon_assets.engines.structure import Structure
from recon_assets.spec import names
from recon_assets.spec.structure import Aspect

# The kinds that another product has only as objects of the same kind. Recon has no rule for the
# rest: a user's type, for one, may have become a check.
_PORTED_AS_THEY_ARE = {
    *(Aspect.TRIGGER, Aspect.VIEW, Aspect.ROUTINE, Aspect.POLICY),
    *(Aspect.PARTITION, Aspect.EVENT, Aspect.SEQUENCE),
}
# The kinds that a target may add freely, as they change nothing for a caller that ignores them.
_IDLE_UNLESS_USED = {
    *(Aspect.VIEW, Aspect.ROUTINE, Aspect.TYPE, Aspect.COLLATION),
    *(Aspect.SEQUENCE, Aspect.INDEX, Aspect.EXTENSION),
}
_OVERRIDES = "only the target has it, and it changes who may do what"
_Decision = tuple[Standing, str | None]  # with the clause that explains it


@dataclass(frozen=True)
class Owner:
    """The table or database whose objects are compared, with the names that its copy changed."""

    table: str | None = None
    source_names: Mapping[str, str] = field(default_factory=dict)  # by the target's column or view
    renamed: Collection[str] = ()  # the source's names that the target spells in another way
    became_tables: Collection[str] = ()  # the source's views that the target holds as tables
    has_new_key: bool = False  # whether the target has a unique key that the source lacks


def compare_objects(source: Inventory, target: Inventory, owner: Owner) -> StructureResult:
    """Give each object of the source a standing, and list those that only the target has."""
    return _ObjectComparison(source, target, owner).run()


def with_update_rules(inventory: Inventory, table: Structure) -> Inventory:
    """Add each `ON UPDATE` of a column as an object, so that a trigger can be its counterpart."""
    added = (
        CatalogObject(
            kind=Aspect.DEFAULT,
            noun=f"{one.column} ON UPDATE {one.sql}",
            name="",
            definition={"column": one.column},
            columns=(one.column,),
            firing=Firing("before", {"update"}),
        )
        for one in table.defaults
        if one.when == "update"
    )
    return replace(inventory, objects=[*inventory.objects, *added])


class _ObjectComparison:
    def __init__(self, source: Inventory, target: Inventory, owner: Owner) -> None:
        self._source, self._target, self._owner = source, target, owner
        self._is_one_product = source.product == target.product
        own = self._comparable(source.objects)
        copies = self._comparable(map(self._in_source_names, target.objects))
        self._wanted, self._offered = ([x for x in side if not x.order] for side in (own, copies))
        self._orders = [[x for x in side if x.order] for side in (own, copies)]
        self._result = StructureResult()

    def run(self) -> StructureResult:
        wanted, offered = self._wanted, self._offered
        if self._is_one_product:
            wanted, offered = self._without_twins()
        by_place = defaultdict(list)
        for other in offered:
            by_place[self._place(other)].append(other)
        # An object that one side lacks stands for its own triggers and privileges, which come last.
        lacked = _lone_sequences(self._source, self._target)
        surplus, explained = _lone_sequences(self._target, self._source), set[int]()
        for one in sorted(wanted, key=lambda one: bool(one.parent)):
            if one.parent not in lacked:
                found = [other for other in by_place[self._place(one)] if could_be(one, other)]
                explained.update(map(id, found))
                lacked.update(() if found else _as_parent(one))
                self._record(one, found, *self._decide(one, found))
        for other in sorted(offered, key=lambda other: bool(other.parent)):
            if id(other) not in explained and other.parent not in surplus:
                surplus.update(_as_parent(other))
                self._record_surplus(other)
        self._compare_orders(*self._orders)
        self._result.unproven += self._hidden()
        return self._result

    def _compare_orders(
        self, orders: Sequence[CatalogObject], copies: Sequence[CatalogObject]
    ) -> None:
        """Compare the order of the triggers that both sides have. The others are findings."""
        by_place = defaultdict(list)  # each partition of a table can have its own
        for other in copies:
            by_place[self._place(other)].append(other)
        for one in orders:
            found = by_place[self._place(one)]
            if any(one.order == other.order for other in found):
                self._result.kept += 1
            elif swapped := [other for other in found if is_out_of_order(one.order, other.order)]:
                standing = Standing.UNPROVEN if one.unranked else Standing.LOST
                self._record(one, swapped, standing, "the target's fire in another order")

    def _comparable(self, objects: Iterable[CatalogObject]) -> list[CatalogObject]:
        return [one for one in objects if self._is_one_product or not one.is_internal]

    def _in_source_names(self, one: CatalogObject) -> CatalogObject:
        def shared(name: str) -> str:
            return self._owner.source_names.get(name, name)

        return replace(
            one,
            name=shared(one.name) if one.kind == Aspect.VIEW else one.name,
            parent=one.parent and shared(one.parent),
            columns=tuple(map(shared, one.columns)),
        )

    def _place(self, one: CatalogObject) -> Hashable:
        """Return what an object has in common with any counterpart."""
        kind, name = Aspect.TRIGGER if one.firing else one.kind, one.is_called_by_name and one.name
        if self._is_one_product:
            return kind, one.noun, one.parent, one.columns, name
        noun = None if kind in _PORTED_AS_THEY_ARE else (one.noun, one.columns)
        return kind, noun, names.loose(one.parent or ""), names.loose(name or "")

    def _without_twins(self) -> tuple[list[CatalogObject], list[CatalogObject]]:
        """Count the pairs of equal objects as kept, and return each side's other objects."""

        def whole(one: CatalogObject) -> Hashable:
            firing = one.firing and (one.firing.timing, frozenset(one.firing.events))
            parts = id(one) if one.definition is None else frozenset(one.definition.items())
            return self._place(one), firing, parts, one.is_active

        twins, left = defaultdict(list), []
        for other in self._offered:
            twins[whole(other)].append(other)
        for one in self._wanted:
            if equal := twins[whole(one)]:
                equal.pop()
                self._result.kept += 1
            else:
                left.append(one)
        return left, [other for spare in twins.values() for other in spare]

    def _decide(self, one: CatalogObject, found: Sequence[CatalogObject]) -> _Decision:
        if one.kind == Aspect.PARTITION and (why := self._takes_every_row):
            return Standing.UNPROVEN, why
        if not cover(one, found):
            return self._decide_without_counterpart(one)
        if one.is_active and not cover(one, [other for other in found if other.is_active]):
            state = "has no data" if one.kind == Aspect.VIEW else "is disabled"
            return Standing.LOST, f"the target's {state}"
        if any(each.definition is None for each in (one, *found)):
            return Standing.UNPROVEN, "this user may not read its definition"
        if not self._is_one_product:
            if why := shortfall(one, found):
                return Standing.LOST, why
            return Standing.UNPROVEN, "another engine's definition cannot be compared"
        return self._decide_by_definition(one, found)

    @cached_property
    def _takes_every_row(self) -> str | None:
        """Why the target has room for the rows of a partition that it lacks, if it has."""
        partitions = [other for other in self._offered if other.kind == Aspect.PARTITION]
        if not partitions:
            return "the target is not partitioned"
        is_open = any(other.is_strongest for other in partitions)
        return "the target is partitioned in another way, and takes later rows" if is_open else None

    def _decide_without_counterpart(self, one: CatalogObject) -> _Decision:
        kind = Aspect.TRIGGER if one.firing else one.kind
        if one.is_weakness:
            return Standing.KEPT, None
        if reason := self._target.hidden.get(kind):
            return Standing.UNPROVEN, f"the target may have it, but {reason}"
        if one.kind == Aspect.VIEW and one.name in self._owner.became_tables:
            # A table is the usual port of a materialized view, to an engine that has none.
            is_port = one.noun != "view" and not self._is_one_product
            return Standing.UNPROVEN if is_port else Standing.LOST, "the target has a table for it"
        if self._owner.table and not set(one.columns) <= set(self._owner.source_names.values()):
            return Standing.UNPROVEN, "its column is not compared"
        if self._is_one_product and one.is_internal and self._may_be_renamed(one):
            return Standing.UNPROVEN, "the target has none of this name, but may use another"
        if self._is_one_product or kind in _PORTED_AS_THEY_ARE:
            return Standing.LOST, None
        if one.needs_code and not self._has_code:
            return Standing.LOST, "the target has no trigger or key that could do its job"
        return Standing.UNPROVEN, "it is not compared across engines"

    def _may_be_renamed(self, one: CatalogObject) -> bool:
        """Return True for a type, collation or sequence that is judged through its columns."""
        if not one.parent:
            return one.kind in (Aspect.TYPE, Aspect.COLLATION)
        own, copies = self._source.sequences_by_name, self._target.sequences_by_name
        return one.parent in own and one.parent not in copies

    @property
    def _has_code(self) -> bool:
        """True if the target has, or may have, something that enforces rules of its own."""
        is_hidden = Aspect.TRIGGER in self._target.hidden
        return self._owner.has_new_key or is_hidden or any(x.firing for x in self._offered)

    def _decide_by_definition(
        self, one: CatalogObject, found: Sequence[CatalogObject]
    ) -> _Decision:
        if any(other.is_strongest for other in found):
            return Standing.KEPT, None
        parts = min((differing_parts(one, other) for other in found), key=len)
        if not parts and one.kind == Aspect.VIEW:  # only the target's has data
            return Standing.KEPT, None
        if not parts:
            return Standing.LOST, "it is disabled in the source, and runs in the target"
        why = f"the definitions differ in {', '.join(parts)}"
        # The counterparts cover a trigger's events, or it would be lost by now.
        if set(parts) <= {"events", *(part for each in (one, *found) for part in each.unranked)}:
            return Standing.UNPROVEN, why
        if any(is_respelled(one, other) for other in found):
            return Standing.UNPROVEN, "the bodies differ only in case, spaces or comments"
        if self._source.release != self._target.release:
            return Standing.UNPROVEN, f"{why}, and two releases may print one in different ways"
        if mentions(one, self._owner.renamed):
            return Standing.UNPROVEN, f"{why}, and use names that the target changed"
        return Standing.LOST, why

    def _record(
        self,
        one: CatalogObject,
        found: Sequence[CatalogObject],
        standing: Standing,
        why: str | None,
    ) -> None:
        target = names.listed(dict.fromkeys(map(str, found))) or None
        if standing == Standing.KEPT:  # by something stronger, as equal ones are not decided
            self._result.kept += 1
            stronger = self._finding(one, None, target or f"no {one}", "it is the stronger")
            self._result.only_in_target.append(stronger)
            return
        findings = self._result.lost if standing == Standing.LOST else self._result.unproven
        findings.append(self._finding(one, str(one), target, why))

    def _record_surplus(self, other: CatalogObject) -> None:
        """List an object that only the target has. One that acts unasked rules out `verified`."""
        if other.is_weakness or self._overrides(other):
            why = "only the target has this weakness" if other.is_weakness else _OVERRIDES
            self._result.lost.append(self._finding(other, f"no {other}", str(other), why))
            return
        self._result.only_in_target.append(self._finding(other, None, str(other), None))
        if other.is_active and other.kind not in _IDLE_UNLESS_USED:
            why = "only the target has it, and it can change how the target behaves"
            self._result.unproven.append(self._finding(other, None, str(other), why))

    def _overrides(self, other: CatalogObject) -> bool:
        """Return True if an object that the target added undoes what the source has of its kind."""
        can_undo = other.is_overriding and self._is_one_product
        return can_undo and any(one.kind == other.kind for one in self._wanted)

    def _hidden(self) -> Iterator[Finding]:
        """Yield a finding for each kind of object that either side may not have listed in full."""
        for side, inventory in (("source", self._source), ("target", self._target)):
            for kind, reason in inventory.hidden.items():
                unseen = f"any {kind.replace('_', ' ')} that is hidden in the {side}"
                yield Finding(self._owner.table, kind, (), unseen, None, why=reason)

    def _finding(
        self, one: CatalogObject, source: str | None, target: str | None, why: str | None
    ) -> Finding:
        table = one.parent or self._owner.table
        return Finding(table, one.kind, one.columns, source, target, one.name or None, why)


def _lone_sequences(own: Inventory, other: Inventory) -> set[str]:
    """Return the names of one side's sequences that the other side lacks under any name."""
    named, numbered = own.sequences_by_name, {x.column for x in other.sequences if x.column}
    paired = names.pair(named, other.sequences_by_name)
    return {name for name, one in named.items() if one.column not in numbered} - paired.keys()


def _as_parent(one: CatalogObject) -> tuple[str, ...]:
    """Return the `parent` that an object's own objects have. A routine's may add its detail."""
    is_a_parent = not one.parent and (one.is_called_by_name or one.kind == Aspect.ROUTINE)
    return (one.name, one.name + one.detail) if is_a_parent else ()
