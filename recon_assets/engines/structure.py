"""A table's structure: its constraints, defaults, sequences and indexes.

Nothing here holds a constraint's name, since structure is compared by meaning.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from recon_assets.spec.structure import Aspect

BTREE = "btree"  # any index that serves equality and order on its leading parts


class IndexPart(NamedTuple):
    """One part of an index: a column, the first characters of one, or an expression."""

    column: str | None = None
    expression: str | None = None
    prefix: int | None = None

    def __str__(self) -> str:
        return (
            f"{self.column}({self.prefix})" if self.prefix else self.column or self.expression or ""
        )


@dataclass(frozen=True)
class Index:
    """An index or a unique constraint, other than the primary key."""

    parts: tuple[IndexPart, ...]
    unique: bool = False
    predicate: str | None = None  # of a partial index
    method: str = BTREE
    valid: bool = True  # false while it is being built, or if that failed
    visible: bool = True  # whether queries may use it
    nulls_collide: bool = False  # whether two NULLs count as a duplicate
    deferrable: bool = False


@dataclass(frozen=True)
class ForeignKey:
    columns: tuple[str, ...]
    table: str  # with its schema, if that is not the schema of the table that refers to it
    referred: tuple[str, ...]
    on_delete: str = "NO ACTION"
    on_update: str = "NO ACTION"
    enforced: bool | None = True  # None where each connection decides
    deferrable: bool = False


@dataclass(frozen=True)
class Check:
    sql: str
    enforced: bool = True


@dataclass(frozen=True)
class Default:
    """The value that a column gets on an insert that omits it, on an update, or always."""

    column: str
    sql: str
    when: Literal["insert", "update", "always"] = "insert"


@dataclass(frozen=True)
class Counter:
    """A sequence or auto-increment that numbers a column."""

    column: str
    # The least and the most that its next value can be. None if it cannot fall behind the rows.
    next_values: tuple[int, int] | None = None
    last_key: int | None = None  # the largest in the column, or the least if it counts down
    step: int = 1
    sql_name: str | None = None
    readable: bool = True
    is_implicit: bool = False  # the column has it by default, as SQLite's row id does
    refuses_values: bool = False  # an INSERT must override it

    @property
    def is_behind(self) -> bool | None:
        """True if the next value is not past the last key, or None if that is unknown."""
        if self.next_values is None or self.last_key is None:
            return False if self.readable else None
        behind = {(value - self.last_key) * self.step <= 0 for value in self.next_values}
        return behind.pop() if len(behind) == 1 else None


@dataclass(frozen=True)
class Structure:
    dialect: str  # of its SQL, as sqlglot names it
    name: str
    primary_key: Sequence[str] = ()
    not_null: Collection[str] = ()
    indexes: Sequence[Index] = ()
    foreign_keys: Sequence[ForeignKey] = ()
    checks: Sequence[Check] = ()
    defaults: Sequence[Default] = ()
    counters: Sequence[Counter] = ()
    aspects: Collection[Aspect] = frozenset(Aspect)  # the aspects that are read from this engine
    exact_names: Collection[str] = ()  # field names that must match exactly
    schema: str = ""
