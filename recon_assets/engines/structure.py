"""A table's structure: its columns' types, constraints, defaults, sequences and indexes.

Nothing here holds a constraint's name, since structure is compared by meaning. Each `rest` is SQL
for whatever else a definition says. No rule reads it, so it is kept only by an equal one.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import Literal, NamedTuple

from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import Type
from recon_assets.spec.structure import Aspect

BTREE = "btree"  # any index that serves equality and order on its leading parts


class Ignored(StrEnum):
    """A difference between two texts that a collation disregards."""

    CASE = "case"
    ACCENTS = "accents"
    TRAILING_SPACES = "trailing spaces"
    OTHER = "other differences"  # or unknown ones


class Collation(NamedTuple):
    name: str  # within one engine, collations of one name behave alike
    ignores: frozenset[Ignored] = frozenset()


class Repertoire(IntEnum):
    """The characters of a character set. Each includes those before it."""

    ASCII = 1
    BMP = 2  # Unicode up to U+FFFF
    UNICODE = 3


ASCII, BMP, UNICODE = Repertoire


class Charset(NamedTuple):
    name: str
    repertoire: Repertoire | None  # None for any other, such as Latin-1
    char_bytes: int  # the most that one character takes


@dataclass(frozen=True)
class Declaration:
    """What a column's declared type says beyond `Column.type` and `Column.capacity`."""

    sql: str  # with its domains resolved, and with no name of an enum
    type: Type | None = None  # if `Column.type` hides its meaning, as of MariaDB's JSON
    capacity: Capacity | None = None  # if `Column.capacity` lacks it, as of an array's elements
    most_bytes: int | None = None
    charset: Charset | None = None  # None for UTF-8
    collation: Collation | None = None
    labels: tuple[str, ...] | None = None  # of an enum or a set, in their order
    padded: bool = False  # whether its values are filled to a fixed length
    enforced: bool = True  # false if the column also takes values that its type rules out


class Search(StrEnum):
    """What an index finds, if that is not values in order."""

    WORDS = "words"
    SHAPES = "shapes"


class IndexPart(NamedTuple):
    """One part of an index: a column, the first characters of one, or an expression."""

    column: str | None = None
    expression: str | None = None
    prefix: int | None = None
    descending: bool = False
    collation: Collation | None = None  # if it is not the column's
    rest: str = ""  # such as an operator class

    def __str__(self) -> str:
        return (
            f"{self.column}({self.prefix})" if self.prefix else self.column or self.expression or ""
        )


@dataclass(frozen=True)
class Index:
    """An index or a unique constraint."""

    parts: tuple[IndexPart, ...]
    unique: bool = False
    predicate: str | None = None  # of a partial index
    method: str = BTREE
    valid: bool = True  # false while it is being built, or if that failed
    visible: bool = True  # whether queries may use it
    nulls_collide: bool = False  # whether two NULLs count as a duplicate
    deferrable: bool = False
    deferred: bool = False  # unless a transaction says otherwise
    without_overlaps: bool = False  # whether its last part is a period
    serves: Search | None = None
    expires_after: int | None = None  # the seconds after which the server deletes a document
    rest: str = ""


@dataclass(frozen=True)
class ForeignKey:
    columns: tuple[str, ...]
    table: str  # with its schema, if that is not the schema of the table that refers to it
    referred: tuple[str, ...]
    on_delete: str = "NO ACTION"
    on_update: str = "NO ACTION"
    enforced: bool | None = True  # None where each connection decides
    deferrable: bool = False
    deferred: bool = False
    validated: bool = True  # false if older rows may break it
    match_full: bool = False
    set_columns: tuple[str, ...] = ()  # that `on_delete` sets, if it does not set them all
    period: bool = False  # whether its last column is a period that the referred rows must cover
    rest: str = ""


@dataclass(frozen=True)
class Check:
    sql: str
    enforced: bool = True
    validated: bool = True
    rest: str = ""


@dataclass(frozen=True)
class Default:
    """The value that a column gets on an insert that omits it, on an update, or always."""

    column: str
    sql: str
    when: Literal["insert", "update", "always"] = "insert"
    rest: str = ""  # means nothing to another engine


@dataclass(frozen=True)
class Counter:
    """A sequence or an auto-increment."""

    column: str  # empty for a sequence that no column draws on
    next_values: tuple[int, int] | None = None  # the first and the last that may come next
    # The largest key, or the least if it counts down. None if it cannot fall behind the rows.
    last_key: int | None = None
    step: int = 1
    sql_name: str | None = None
    readable: bool = True
    is_implicit: bool = False  # it follows the largest key and has no memory, as SQLite's row id
    refuses_values: bool = False  # an INSERT must override it
    name: str = ""
    schema: str = ""  # if it is not the compared one
    limit: int | None = None  # the last value that it can give, whatever its column holds
    cycles: bool = False
    inside_default: bool = False  # its number is only a part of the column's default
    is_shared: bool = False  # whether other columns draw on it too
    rest: str = ""  # means nothing to another engine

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
    key_index: Index | None = None  # behind the primary key. None for a plain one.
    not_null: Collection[str] = ()
    unvalidated_not_null: Collection[str] = ()  # those of `not_null` that older rows may break
    declarations: Mapping[str, Declaration] = field(default_factory=dict)  # by column
    indexes: Sequence[Index] = ()  # other than the primary key's
    foreign_keys: Sequence[ForeignKey] = ()
    checks: Sequence[Check] = ()
    defaults: Sequence[Default] = ()
    counters: Sequence[Counter] = ()
    aspects: Collection[Aspect] = frozenset(Aspect)  # the aspects that are read from this engine
    exact_names: Collection[str] = ()  # field names that must match exactly
    schema: str = ""
    # Each column's whole clause, for an engine that can alter a column only by restating it.
    column_sql: Mapping[str, str] = field(default_factory=dict)
