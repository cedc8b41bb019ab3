"""The interface between the comparison and an engine.

Every engine can describe a table and scan it. One that has an index on the key can also seek,
and a SQL engine with none can group.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Protocol

from recon_assets.canonical.batch import Batch, Key
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.notations import needs_respelling
from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.account import Account
from recon_assets.engines.inventory import Inventory
from recon_assets.engines.structure import Structure
from recon_assets.spec.profile import Algorithm
from recon_assets.spec.value_rule import NO_RULE, ValueRule


@dataclass(frozen=True)
class Column:
    """A column as its engine declares it."""

    name: str
    type: Type
    native: str  # the engine's own name for the type
    capacity: Capacity = field(default_factory=Capacity)
    locale_kinds: frozenset[Kind] = frozenset()  # read from text in a locale's format, as `1,5`

    @property
    def unlabelled(self) -> str:
        """The engine's name for the type, without an enum's labels. Those can be sensitive."""
        return re.sub("'.*'", "...", self.native, flags=re.DOTALL)


@dataclass(frozen=True)
class Field:
    """A column, and the common type that it is read as."""

    column: Column
    common: Type
    # The rules that apply before hashing. An engine cannot checksum or order a field with any.
    rule: ValueRule = NO_RULE
    side: str = ""  # set if the rule treats the two sides differently

    @property
    def is_respelled(self) -> bool:
        """Whether only the client can give the values their canonical spelling."""
        return needs_respelling(self.column.type, self.common)


@dataclass(frozen=True)
class Span:
    """A time window on one side: the rows whose date or timestamp `field` is in [start, end)."""

    field: Field
    start: datetime
    end: datetime


@dataclass(frozen=True)
class Selection:
    """The fields to read. A column is identified by its index in `fields`; the key is first."""

    fields: tuple[Field, ...]
    key_count: int
    window: Span | None = None
    # For documents: the fields that the user excluded, and whether unselected fields are ignored.
    excluded: tuple[str, ...] = ()
    only_these: bool = True

    @property
    def key(self) -> range:
        return range(self.key_count)

    @property
    def columns(self) -> range:
        return range(len(self.fields))

    @property
    def all_fields(self) -> tuple[Field, ...]:
        """`fields` plus the window's field, which is read for filtering and not returned."""
        return (*self.fields, self.window.field) if self.window else self.fields


@dataclass(frozen=True)
class KeyRange:
    """The regular keys in [lower, upper), where a bound of None is open.

    The irregular range holds all the other keys: those that contain a NULL or an escaped value.
    """

    lower: Key | None = None
    upper: Key | None = None
    irregular: bool = False


@dataclass(frozen=True)
class RangeChecksum:
    """The row count and the checksum of each column, for one side of one key range."""

    rows: int
    columns: Mapping[int, bytes]
    duplicate_keys: int = 0  # rows beyond the first of each key
    null_keys: int = 0


@dataclass(frozen=True)
class Count:
    """A side's own count of its rows, which the ranges must add up to."""

    rows: int
    unplaced: int = 0  # rows left out because their window column holds no time
    unpaired: tuple[str, ...] = ()  # fields that documents had and the selection did not
    derived: Mapping[str, int] = field(default_factory=dict)  # counts of a mode's changes to rows


class Seeker(Protocol):
    """Reads one key range without scanning the others. It is called from several threads."""

    @property
    def serial(self) -> bool:
        """Whether calls run one at a time, as on a single connection."""

    def boundaries(self, range_rows: int) -> Iterator[Key]:
        """Yield the regular keys at zero-based positions `range_rows`, twice that and so on."""

    def accepts(self, bound: Key) -> bool:
        """Whether the engine can express this bound, which may come from the other side."""

    def fetch(self, keys: KeyRange, columns: Sequence[int], batch_bytes: int) -> Generator[Batch]:
        """Yield the range's rows in any order."""

    def scattered_bytes(self) -> int:
        """Return the table's size if each range's rows are scattered over it, and otherwise 0."""

    def statements(self, range_rows: int, most_rows: int) -> dict[str, str]:
        """Return the SQL of `boundaries`, `checksums` and `fetch`, with placeholder bounds."""

    def computes(self, algorithm: Algorithm) -> bool:
        """Whether the engine can compute `checksums` with this algorithm."""

    def checksums(self, ranges: Sequence[KeyRange], most_rows: int) -> list[RangeChecksum | None]:
        """Compute the checksums of regular ranges in the engine (pushdown).

        The engine may leave out a column, or give None for a range. Those rows are then fetched.
        """


class Grouper(Protocol):
    """Reads many key ranges in one scan, for a side that has no index to serve them.

    Its `boundaries`, `accepts`, `computes`, `checksums` and `statements` are as a `Seeker`'s.
    """

    is_preferred: bool  # True if `pays` need not be asked, as in a warehouse

    def pays(self, batch_bytes: int) -> bool:
        """Time a sample of rows, and return True if pushdown is faster than fetching."""

    def boundaries(self, range_rows: int) -> Iterator[Key]: ...

    def accepts(self, bound: Key) -> bool: ...

    def computes(self, algorithm: Algorithm) -> bool: ...

    def checksums(
        self, ranges: Sequence[KeyRange], most_rows: int
    ) -> list[RangeChecksum | None]: ...

    def fetch(
        self, ranges: Sequence[KeyRange], columns: Sequence[int], batch_bytes: int
    ) -> Generator[Batch]:
        """Yield the rows of these ranges, which ascend, in any order."""

    def statements(self, range_rows: int, most_rows: int) -> dict[str, str]: ...


class Finder(Protocol):
    """Looks up the rows of given keys without scanning the others."""

    def finds(self, keys: Sequence[Key], *, often: bool) -> bool:
        """Return True if `find` can look up these keys. With `often`, it must use an index."""

    def find(self, keys: Sequence[Key], columns: Sequence[int], size: int) -> Generator[Batch]:
        """Yield every row of these keys, and of any keys that the collation treats as equal."""


class NoHistoryError(Exception):
    """A side cannot prove that it is unchanged.

    The message is a clause that completes the sentence "it is hashed again, as ...".
    """


@dataclass(frozen=True)
class Mark:
    """A point in a table's history. The snapshot holds every write made before it."""

    position: int
    # Facts that the history does not record, and that must therefore stay the same. Each key is
    # the reason to report if its value changes.
    pins: Mapping[str, str]


class RowHistory(Protocol):
    """A table in which each row records when it was written."""

    def mark(self) -> Mark: ...

    def can_tell_since(self, position: int) -> bool:
        """Return True if the rows written since an earlier mark can still be identified."""

    def changes_since(self, position: int, batch_bytes: int) -> tuple[int, Generator[Batch]]:
        """Return the count of rows in scope, and the keys that may have been written since."""

    def count_in(self, ranges: Sequence[KeyRange]) -> list[int]:
        """Count each range's rows through the index. Called only if the side has a seeker."""


class Reader(ABC):
    """Reads the selected columns of the rows in scope, as cells."""

    columnar = False  # whether scanning the key alone costs much less than scanning every column

    @abstractmethod
    def scan(self, columns: Sequence[int], batch_bytes: int) -> Generator[Batch]:
        """Yield every row once, in any order."""

    @abstractmethod
    def count(self) -> Count:
        """Count the rows in scope, independently of the ranges.

        A reader with no seeker must be scanned first.
        """

    def seeker(self) -> Seeker | None:
        return None

    def grouper(self) -> Grouper | None:
        return None

    def finder(self) -> Finder | None:
        return None

    def history(self) -> RowHistory:
        """Return the table's row history, or raise `NoHistoryError` if it has none."""
        raise NoHistoryError("its engine cannot tell which rows have changed")

    def statements(self) -> dict[str, str]:
        """Return the SQL of `scan` and `count`, or nothing for an engine that runs no SQL."""
        return {}


class Table(ABC):
    """An open table. Everything read from it comes from one snapshot, or fails."""

    label: str  # where the table is, without secrets
    snapshot: str  # a description for the user
    columns: Sequence[Column]
    primary_key: Sequence[str] = ()
    stamp: Hashable = None  # changes whenever the rows do; None if the engine cannot tell
    export: object = None  # lets a table of the same database be opened in this snapshot
    sql_name: str | None = None  # the table's name in the engine's own SQL

    @abstractmethod
    def reader(self, selection: Selection) -> Reader: ...

    @abstractmethod
    def close(self) -> None: ...

    def account(self, selection: Selection | None = None) -> Account:
        """Report what the engine has left unread or guessed so far.

        With a selection, also report which selected columns may not be fetched exactly. The server
        may be queried only in that case.
        """
        return Account()

    def as_documents(self) -> "Documents | None":
        """Return the table as documents if it declares no columns, and otherwise None."""
        return None

    def structure(self) -> Structure | None:
        """Read the table's constraints and indexes. A file, a view or a query has none."""
        return None

    def inventory(self) -> Inventory | None:
        """Read the table's other objects, or return None if the engine cannot list them."""
        return None

    def records(self, sql: str) -> list[tuple[Any, ...]]:
        """Run a small query in the table's snapshot. Only for an engine that has repairs."""
        raise NotImplementedError

    def parts(self) -> Mapping[str, str] | None:
        """Return each part's fingerprint by the part's name, or None if the table has no parts.

        While a fingerprint stays the same, so do the part's rows in scope. This may raise
        `NoHistoryError`.
        """
        return None

    def only(self, parts: Collection[str]) -> "Table":
        """Return a view of the table that holds only these parts. It needs no closing."""
        return self

    def estimated_rows(self, selection: Selection) -> int | None:
        """Estimate the rows in scope without reading any, if it can. It may ignore a filter."""
        return None

    def server_id(self) -> str | None:
        """Return an id that tells this server from another at the same address, if any."""
        return None

    def table_id(self) -> Hashable:
        """Return an id that is the same by every route to this table and differs for a copy.

        Return None if the engine has no such id.
        """
        return None

    def replica_lag(self) -> timedelta:
        """Return how far a replica is behind. Only for the capability `replication`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Survey:
    """The fields and types that a full read of a table's documents found."""

    named: Sequence[Column]  # one for each name that was asked about
    others: Sequence[Column]
    never_set: Collection[str]  # the other fields that are null wherever they are present
    empty: bool


class Documents(Protocol):
    """A table with no declared columns. Any name is a column, NULL where a document lacks it."""

    @property
    def identity(self) -> str | None:
        """The store's own id field. It is not compared if the other side lacks it."""

    def assume(self, name: str) -> Column:
        """Return a column of this name, without reading any document."""

    def survey(self, names: Sequence[str]) -> Survey:
        """Read every document, to find the types of the named fields and of all others."""
