"""The objects of a catalog that `Structure` has no field for, from triggers to unknown ones.

An engine only describes them. `compare/structure/objects.py` decides which are kept.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from recon_assets.engines.structure import Counter
from recon_assets.spec.structure import Aspect

CHECK_OPTION = "check option"  # the part of a view's definition, in each engine that has it


@dataclass(frozen=True)
class Firing:
    """When a trigger runs."""

    # None if the engine leaves no real choice: SQLite can change the new row only afterwards.
    timing: Literal["before", "after", "instead of"] | None
    events: Collection[str]  # in lower case: insert, update, delete, truncate and so on
    is_per_row: bool = True


@dataclass(frozen=True)
class Bound:
    """Where a partition's range ends, or the values that it lists."""

    values: tuple[str, ...] = field(repr=False)
    is_list: bool

    @classmethod
    def of(cls, sql: str) -> "Bound | None":
        """Read a clause that ends in `IN (...)`, `TO (...)` or `LESS THAN (...)`."""
        if not (found := re.search(r"\b(IN|TO|LESS THAN) ?\((.*)\)$", sql.strip())):
            return None
        values = re.findall(r"'((?:[^']|'')*)'|([^,\s]+)", found[2])
        return cls(tuple(quoted or bare for quoted, bare in values), found[1] == "IN")


@dataclass(frozen=True)
class CatalogObject:
    """An object or a property that bears on how a database behaves."""

    kind: Aspect
    noun: str  # what the engine calls it, in lower case, such as "materialized view"
    name: str  # empty for a property, such as a table's replica identity
    # Each part of it by a name, without the names that do not matter. None if the account may not
    # see it. A value can hold a secret, so only the names of the parts are ever shown.
    definition: Mapping[str, str] | None = field(repr=False)
    columns: tuple[str, ...] = ()
    parent: str | None = None  # the view or other object of the database that it belongs to
    detail: str = ""  # shown after its name, so it holds no secret and no value of a column
    firing: Firing | None = None
    bound: Bound | None = None  # of a partition
    order: Sequence[str] = field(default=(), repr=False)  # see `firing_orders`
    is_called_by_name: bool = False  # if not, its counterpart may have any name
    is_active: bool = True  # false if it is disabled, or is a materialized view with no data
    is_strongest: bool = False  # it keeps any counterpart, as REPLICA IDENTITY FULL does
    is_weakness: bool = False  # a table is safer without it, as an engine with no transactions
    # True if adding it undoes others of its kind, as a permissive policy or a grant to all does.
    is_overriding: bool = False
    needs_code: bool = False  # an engine that lacks it can do its job only with a trigger or a key
    # The parts of the definition that can differ with neither side being the weaker.
    unranked: Collection[str] = ()
    # True if it means nothing to another engine, as a storage engine or a trigger's function.
    is_internal: bool = False

    def __str__(self) -> str:
        return " ".join(filter(None, (self.noun, self.name, self.detail)))


def firing_orders(
    triggers: Iterable[CatalogObject], parent: str | None = None, *, is_promised: bool = True
) -> Iterator[CatalogObject]:
    """Yield each event's order of triggers, given a table's triggers in the order they fire."""
    together = defaultdict(list)
    for one in triggers:
        if (firing := one.firing) and one.is_active and one.definition is not None:
            for event in sorted(firing.events):
                level = "" if firing.is_per_row else "statement-level"
                when = " ".join(filter(None, (level, f"{one.noun}s", firing.timing, event)))
                together[when].append(repr(sorted(one.definition.items())))
    for when, order in together.items():
        if len(order) > 1:
            yield CatalogObject(
                Aspect.TRIGGER,
                f"order of the {when}",
                "",
                {},
                parent=parent,
                order=order,
                unranked=() if is_promised else ["order"],
                is_internal=True,
            )


@dataclass(frozen=True)
class Inventory:
    """The objects of one table, or those of a database that belong to no table."""

    product: str  # such as "PostgreSQL" or "MariaDB"
    release: str  # two servers of one release print an equal definition alike
    objects: Sequence[CatalogObject] = ()
    # Each kind that the account may not list in full, with the reason as a clause.
    hidden: Mapping[Aspect, str] = field(default_factory=dict)
    sequences: Sequence[Counter] = ()  # of a database, with those that its columns draw on

    @property
    def sequences_by_name(self) -> dict[str, Counter]:
        """The sequences by the name that callers use, which has its schema where it needs one."""
        return {".".join(filter(None, (one.schema, one.name))): one for one in self.sequences}
