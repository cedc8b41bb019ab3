"""What a SQL engine supplies to the shared table, reader and seeker.

`Dialect` is one connection with the SQL of its engine. `Queries` is the part of that SQL which
depends on the selected columns: the choice of an index, the checksums and any faster fetch.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import timedelta
from enum import Enum, auto
from typing import Any, Generic, NamedTuple, TypeVar

import pyarrow as pa

from recon_assets.canonical.batch import Batch, Key
from recon_assets.canonical.cells import Convert
from recon_assets.engines.protocol import (
    Column,
    Field,
    KeyRange,
    RangeChecksum,
    RowHistory,
    Selection,
)
from recon_assets.engines.sql.clauses import Bounds, Ordering, Scope, literals, quoted
from recon_assets.engines.sql.edge_values import Specimen
from recon_assets.engines.structure import Structure
from recon_assets.spec.request import Endpoint


@dataclass(frozen=True)
class Attribute:
    """A column as an engine's catalog has it. A dialect adds what its expressions need."""

    column: Column
    base: str  # the engine's name for the type, without its size


A = TypeVar("A", bound=Attribute)
Lanes = TypeVar("Lanes")  # a dialect's own record of the SQL for docs/encoding.md's lanes


class Purpose(Enum):
    """What a query is for. A dialect may steer its planner by this."""

    SCAN = auto()
    SEEK = auto()  # one key range, through the index
    COUNT = auto()


@dataclass(frozen=True)
class Relation(Generic[A]):
    """A table, view or query as the dialect has described it."""

    label: str
    sql: str  # for a FROM clause
    attributes: Mapping[str, A]  # by name
    snapshot: str = ""  # a description for the user
    export: object = None  # see `Table.export`
    primary_key: Sequence[str] = ()
    unique_indexes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by name
    is_stored: bool = False  # whether reading a few rows is cheap, as it need not be for a view


@dataclass(frozen=True)
class ColumnSql(Generic[Lanes]):
    """The SQL for one column: how it is fetched, checksummed and ordered."""

    fetch: str
    decode: Convert
    lanes: Lanes | None = None  # for the usual values. With none, the column is fetched.
    wider_lanes: Lanes | None = None  # slower, and also for values that are escaped or very long
    ordering: Ordering | None = None
    lookup: Ordering | None = None  # where an index serves equality and not the canonical order


class Grouping(NamedTuple):
    """The SQL for the rows of some ranges, and for the number of the range that each row is in."""

    number: str
    rows: str  # the FROM and WHERE clauses


class Dialect(ABC, Generic[A, Lanes]):
    """One engine's connection and SQL. Creating one connects to the server."""

    quote_mark = '"'
    window_frame = ""  # what makes `row_number` quickest
    is_serial = True  # whether workers take turns on one connection
    always_groups = False  # whether grouped checksums are taken to be quicker than a fetch

    @abstractmethod
    def __init__(self, endpoint: Endpoint) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def describe(self, endpoint: Endpoint) -> Relation[A]:
        """Start a read-only snapshot, and describe the endpoint's table or query in it."""

    def estimated_rows(self, sql: str) -> int | None:
        """Return how many rows the planner expects of a query, without running it."""
        return None

    @abstractmethod
    def server_id(self) -> str | None:
        """Return an id that tells this server from another at the same address."""

    def database_id(self) -> str | None:
        """Return an id of the running database that no copy of it shares, at any address."""
        return None

    @abstractmethod
    def rows(self, sql: str, purpose: Purpose = Purpose.SCAN) -> list[tuple[Any, ...]]:
        """Run a query whose result is small. It must refuse several statements."""

    @abstractmethod
    def stream(self, sql: str, batch_bytes: int, purpose: Purpose) -> Generator[Sequence[pa.Array]]:
        """Run a query, and yield its columns as `ColumnSql.decode` takes them."""

    @abstractmethod
    def column_sql(self, attribute: A, field: Field) -> ColumnSql[Lanes]: ...

    @abstractmethod
    def queries(self, select: "Select[A, Lanes]") -> "Queries": ...

    @abstractmethod
    def specimen(self, attribute: A, field: Field) -> Specimen[A]:
        """Choose the edge values that prove this column's type."""

    @abstractmethod
    def edge_relation(self, specimens: Mapping[str, Specimen[A]], rows: int) -> Relation[A]:
        """Build a relation of literals: `ROW_NUMBER` from zero, and each specimen by its name.

        Only `ROW_NUMBER` needs an attribute, since each specimen has its own.
        """

    def quote(self, name: str) -> str:
        return quoted(name, self.quote_mark)

    def compare_key(self, key: Sequence[str], operator: str, bound: Sequence[str]) -> str:
        """Return the condition that a key of several columns is `>=` or `<` a bound."""
        return f"({', '.join(key)}) {operator} ({', '.join(bound)})"

    def structure(self) -> Structure | None:
        """Read the constraints and indexes of the table that was described."""
        return None

    def history(self, select: "Select[A, Lanes]") -> RowHistory | None:
        """See `Reader.history`."""
        return None

    def replica_lag(self) -> timedelta:
        """Return how far a replica is behind. Only for the capability `replication`."""
        raise NotImplementedError


class Queries(ABC):
    """A dialect's queries for one selection. The methods with a default are optimisations."""

    index_hint = ""  # follows the table's name in a query for a range
    can_group = False  # whether it has `grouped_checksums`
    select: "Select[Any, Any]"

    @abstractmethod
    def has_index(self) -> bool:
        """Whether an index holds the key in the canonical order."""

    def can_checksum(self) -> bool:
        """Whether it has `checksums`, which only a side with an index is asked for."""
        return False

    def checksums(self, ranges: Sequence[KeyRange], most_rows: int) -> list[RangeChecksum | None]:
        """See `Seeker.checksums`."""
        raise NotImplementedError

    def checksum_sql(self, bounds: Bounds, most_rows: int) -> str:
        """Return the checksum query for one range, for `--explain`."""
        raise NotImplementedError

    def grouped_checksums(self, grouping: Grouping) -> dict[int, RangeChecksum]:
        """Checksum each group in one scan, by its number. Leave out any with a repeated key."""
        raise NotImplementedError

    def grouped_sql(self, grouping: Grouping) -> str:
        raise NotImplementedError

    def range_number(self, bounds: Sequence[Sequence[str]], first: int = 0) -> str:
        """Return SQL that counts the bounds at or below a row's key, by a binary search."""
        if not bounds:
            return str(first)
        half = len(bounds) // 2
        below = Queries.range_number(self, bounds[:half], first)
        above = Queries.range_number(self, bounds[half + 1 :], first + half + 1)
        return f"CASE WHEN {self.select.key_is('<', bounds[half])} THEN {below} ELSE {above} END"

    def bound_bytes(self, bound: Sequence[str]) -> int:
        """Return about how much SQL `range_number` takes for one more bound."""
        return (
            len(self.range_number([bound] * 3)) - len(self.range_number([bound] * 2))
            if bound
            else 0
        )

    def boundary_rows(self, range_rows: int) -> str | None:
        """Return FROM and later clauses that give only the boundaries. None reads every key."""
        return None

    def quick_scan(
        self, columns: Sequence[int], size: int
    ) -> Generator[Batch, None, list[str] | None]:
        """Yield rows by a faster route. Return conditions for the rest, or None if all are read."""
        yield from ()
        return []

    def quick_scan_sql(self) -> str | None:
        return None

    def quick_fetch(self, rows: str, columns: Sequence[int], size: int) -> Batch | None:
        """Fetch one range by a faster route, or return None to have it streamed."""
        return None

    def quick_fetch_sql(self, rows: str) -> str | None:
        return None

    def scattered_bytes(self) -> int:
        """See `Seeker.scattered_bytes`."""
        return 0


KEY_BATCH_BYTES = 1 << 20


class Select(Generic[A, Lanes]):
    """Builds and runs the statements. `rows` is always the FROM clause and all that follows."""

    def __init__(
        self,
        dialect: Dialect[A, Lanes],
        relation: Relation[A],
        selection: Selection,
        where: str | None = None,
        lanes_are_proven: Callable[[], bool] = lambda: True,
        groups_are_proven: Callable[[], bool] = lambda: True,
    ) -> None:
        self.dialect, self.relation, self.selection = dialect, relation, selection
        self.lanes_are_proven, self.groups_are_proven = lanes_are_proven, groups_are_proven
        self.where, self.is_whole_table = where, not (where or selection.window)
        every = list(map(self._column_sql, selection.all_fields))
        self.columns = every[: len(selection.fields)]
        placed = every[-1].ordering if selection.window else None
        self.scope = Scope(relation.sql, where, selection.window, placed)
        self.key_names = [selection.fields[n].column.name for n in selection.key]
        self.orderings = [sql.ordering for sql in every[: selection.key_count] if sql.ordering]
        self.key = ", ".join(ordering.expression for ordering in self.orderings)

    def _column_sql(self, field: Field) -> ColumnSql[Lanes]:
        """Return a column's SQL. One that the client respells can only be fetched."""
        sql = self.dialect.column_sql(self.relation.attributes[field.column.name], field)
        return ColumnSql(sql.fetch, sql.decode) if field.is_respelled else sql

    @property
    def can_order(self) -> bool:
        """Whether SQL can put every column of the key in the canonical order."""
        return len(self.orderings) == self.selection.key_count

    @property
    def has_unique_key(self) -> bool:
        return any(map(set(self.key_names).issuperset, self.relation.unique_indexes.values()))

    def statement(self, columns: Sequence[int], rows: str) -> str:
        # Each output is renamed, or ORDER BY would take `id` to mean the output `id::text`.
        outputs = (
            f"{self.columns[n].fetch} AS {self.dialect.quote(f'recon {n}')}" for n in columns
        )
        return f"SELECT {', '.join(outputs)} {rows}"

    def batches(
        self, columns: Sequence[int], rows: str, size: int, purpose: Purpose = Purpose.SCAN
    ) -> Generator[Batch]:
        with closing(self.dialect.stream(self.statement(columns, rows), size, purpose)) as stream:
            for arrays in stream:
                sent = zip(columns, arrays, strict=True)
                yield Batch.of({n: self.columns[n].decode(array) for n, array in sent})

    def keys(self, rows: str, purpose: Purpose = Purpose.SCAN) -> Iterator[Key]:
        """Yield the key of each of these rows, which must all be regular."""
        key = self.selection.key
        with closing(self.batches(key, rows, KEY_BATCH_BYTES, purpose)) as batches:
            for batch in batches:
                yield from zip(*(batch.cells(n).values.to_pylist() for n in key), strict=True)

    def every_nth_row(self, n: int) -> str:
        """Return the clauses for the regular keys at zero-based positions `n`, 2`n` and so on."""
        names = ", ".join(map(self.dialect.quote, dict.fromkeys(self.key_names)))
        alias = "recon place"
        while alias in map(str.lower, self.key_names):
            alias += "_"
        place = self.dialect.quote(alias)
        numbered = (
            f"SELECT {names}, row_number() OVER (ORDER BY {self.key}{self.dialect.window_frame}) "
            f"AS {place} {self.rows_in(KeyRange())}"
        )
        return (
            f"FROM ({numbered}) AS numbered "
            f"WHERE {place} % {n} = {1 % n} AND {place} > 1 ORDER BY {place}"
        )

    def rows_in(self, keys: KeyRange, hint: str = "") -> str:
        if keys.irregular:
            return self.scope.rows(" OR ".join(ordering.irregular for ordering in self.orderings))
        return self.rows_between(self.literals(keys.lower), self.literals(keys.upper), hint)

    def rows_between(
        self, lower: Sequence[str], upper: Sequence[str], hint: str = "", also: Sequence[str] = ()
    ) -> str:
        """Return the clauses for rows with regular keys in [lower, upper). Empty means open."""
        bounds = (">=", lower), ("<", upper)
        return self.scope.rows(
            *(self.key_is(operator, bound) for operator, bound in bounds if bound),
            *(ordering.regular for ordering in self.orderings),
            *also,
            hint=hint,
        )

    def key_is(self, operator: str, bound: Sequence[str]) -> str:
        key = [ordering.expression for ordering in self.orderings]
        return self.dialect.compare_key(key, operator, bound)

    def literals(self, bound: Key | None) -> list[str]:
        return literals(self.orderings, bound)
