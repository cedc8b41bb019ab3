"""The objects of a catalog that `Structure` has no field for, from triggers to unknown ones.

An engine only describes them. `compare/structure/objects.py` decides which are kept.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from recon_assets.engines.structure import Counter
from recon_assets.spec.structure import Aspect


@dataclass(frozen=True)
class Firing:
    """When a trigger runs."""

    # None if the engine leaves no real choice: SQLite can change the new row only afterwards.
    timing: Literal["before", "after", "instead of"] | None
    events: Collection[str]  # in lower case: insert, update, delete, truncate and so on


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
    is_called_by_name: bool = False  # if not, its counterpart may have any name
    is_active: bool = True  # false if it is disabled, or is a materialized view with no data
    is_strongest: bool = False  # it keeps any counterpart, as REPLICA IDENTITY FULL does
    is_weakness: bool = False  # a table is safer without it, as an engine with no transactions
    # The parts of the definition that can differ with neither side being the weaker.
    unranked: Collection[str] = ()
    # True if it means nothing to another engine, as a storage engine or a trigger's function.
    is_internal: bool = False

    def __str__(self) -> str:
        return " ".join(filter(None, (self.noun, self.name, self.detail)))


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
