"""The interface between a SQL engine and the shared table, reader and proof.

`Dialect` is one connection with its engine's SQL. `Select` builds the statements for some columns
from it. `Queries` holds an engine's optimisations for them: the choice of an index, the checksums
and any faster fetch.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Hashable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import timedelta
from enum import Enum, auto
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from recon_assets.canonical.batch import Batch, Key
from recon_assets.canonical.cells import Cells
from recon_assets.canonical.types import UNDECLARED, Kind, Type
from recon_assets.engines.inventory import Inventory
from recon_assets.engines.protocol import (
    Column,
    Field,
    KeyRange,
    RangeChecksum,
    RowHistory,
    Selection,
)
from recon_assets.engines.scanning.conversion import Raw
from recon_assets.engines.sql.clauses import Bounds, Ordering, Scope, literals, quoted
from recon_assets.engines.sql.edge_values import EDGE_ROWS, ROW_NUMBER, Specimen
from recon_assets.engines.structure import Structure
from recon_assets.spec.request import Endpoint
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InconclusiveError, InputError, ReadError, RetryableReadError

KEY_BATCH_BYTES = 1 << 20
NO_SNAPSHOT = "none; one statement reads the rows"
UNTYPED = Type(Kind.VARIANT, readable_as=UNDECLARED.readable_as, holds_floats=True)


class InexactFetchError(InconclusiveError):
    """A driver has returned a column's values in a way that may lose something."""

    def __init__(self, column: str, label: str, how: str) -> None:
        super().__init__(
            "unsupported_type",
            f"The values of column {column!r} of {label} cannot be compared exactly, as the "
            f"driver {how}. Exclude the column, or select it in a query as text that keeps every "
            "digit and character. A plain cast may not.",
        )
        self.how = how


@dataclass(frozen=True)
class Attribute:
    """A column from an engine's catalog. A dialect's subclass adds what its expressions need."""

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
    is_stored: bool = False  # whether reading a few rows is cheap. For a view it may not be.
    untyped: Collection[str] = ()  # the columns that are compared by the type of each value

    @property
    def columns(self) -> list[Column]:
        return [
            Column(name, UNTYPED, "no type") if name in self.untyped else attribute.column
            for name, attribute in self.attributes.items()
        ]


@dataclass(frozen=True)
class ColumnSql(Generic[Lanes]):
    """The SQL for one column: how it is fetched, checksummed and ordered."""

    fetch: str
    decode: Callable[..., Cells]  # takes the fetched column, and then any `flags`
    lanes: Lanes | None = None  # for usual values. With None, the column is always fetched.
    wider_lanes: Lanes | None = None  # slower SQL that also encodes escaped and long values
    ordering: Ordering | None = None
    lookup: Ordering | None = None  # for an index that serves equality, but not order
    flags: str | None = None  # a second output, by which `decode` checks each value


class Grouping(NamedTuple):
    """The SQL for the rows of some ranges, and for the number of the range that each row is in."""

    number: str
    rows: str  # the FROM and WHERE clauses


class Dialect(ABC, Generic[A, Lanes]):
    """One engine's connection and SQL. Creating one connects to the server."""

    quote_mark = '"'
    window_frame = ""  # the frame that makes `row_number` quickest
    is_serial = True  # whether workers take turns on one connection
    always_groups = False  # whether grouped checksums are taken to be quicker than a fetch
    orders_times = True  # whether SQL can select a time window. If not, the client does.
    true = "true"  # a condition that every row meets
    output_name = "recon {}"  # the alias of a selected column, by its number
    notes: tuple[Diagnostic, ...] = ()  # for the result
    # The types that `recon check` proves, and an integer type for their key.
    usual_types: Sequence[str] = ()
    key_type = "bigint"

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def describe(self, endpoint: Endpoint) -> Relation[A]:
        """Start a read-only snapshot, and describe the endpoint's table or query in it."""

    def describe_type(self, native: str, endpoint: Endpoint) -> Relation[A]:
        """Describe a relation that has a column of one of the `usual_types`."""
        query = f"SELECT CAST(1 AS {self.key_type}) AS k, CAST(NULL AS {native}) AS v"
        return self.describe(replace(endpoint, query=query))

    def estimated_rows(self, sql: str) -> int | None:
        """Return how many rows the planner expects of a query, without running it."""
        return None

    def server_id(self) -> str | None:
        """See `Table.server_id`."""
        return None

    def table_id(self, relation: Relation[A]) -> Hashable:
        """See `Table.table_id`."""
        return None

    @abstractmethod
    def rows(self, sql: str, purpose: Purpose = Purpose.SCAN) -> list[tuple[Any, ...]]:
        """Run a query whose result is small. Text that holds several statements must fail."""

    @abstractmethod
    def stream(self, sql: str, batch_bytes: int, purpose: Purpose) -> Generator[Sequence[Raw]]:
        """Run a query, and yield its columns as `ColumnSql.decode` takes them."""

    @abstractmethod
    def column_sql(self, attribute: A, field: Field) -> ColumnSql[Lanes]: ...

    def queries(self, select: "Select[A, Lanes]") -> "Queries":
        return Queries(select)

    @abstractmethod
    def specimen(self, attribute: A, field: Field) -> Specimen[A] | None:
        """Choose the edge values that prove a column's type.

        None means that the type is not known, and that `decode` checks each value instead.
        """

    def narrower(self, attribute: A) -> A | None:
        """Return another way to read a column whose type has failed its proof."""
        return None

    def edge_relation(self, specimens: Mapping[str, Specimen[A]], rows: int) -> Relation[A]:
        """Build a relation of literals: `ROW_NUMBER` from zero, and each specimen by its name.

        Only `ROW_NUMBER` needs an attribute, since each specimen has its own.
        """
        raise NotImplementedError

    def select_edges(self, specimens: Sequence[Specimen[A]], rows: int) -> "Select[A, Lanes]":
        """Select from literals: `ROW_NUMBER` as the key, and a column for each specimen."""
        named = {f"c{n}": one for n, one in enumerate(specimens, 1)}
        fields = {
            name: replace(one.field, column=replace(one.field.column, name=name))
            for name, one in named.items()
        }
        relation = self.edge_relation(named, rows)
        attributes = {
            name: replace(one.native, column=fields[name].column) for name, one in named.items()
        }
        relation = replace(relation, attributes={**relation.attributes, **attributes})
        selection = Selection((Field(ROW_NUMBER, ROW_NUMBER.type), *fields.values()), 1)
        return Select(self, relation, selection)

    def fetch_edges(self, specimens: Sequence[Specimen[A]]) -> list[Cells]:
        """Fetch the `EDGE_ROWS` rows of each specimen, through the SQL that a table's rows take."""
        select = self.select_edges(specimens, EDGE_ROWS)
        columns = select.selection.columns
        rows = Batch.concat(list(select.batches(columns, select.scope.rows(), KEY_BATCH_BYTES)))
        rows = rows.take(np.argsort(rows.cells(0).values.to_numpy()))
        return [rows.cells(n) for n in columns[1:]]

    def check_filter(self, relation: Relation[A], where: str) -> None:
        """Raise `InputError` if the server refuses a filter. No row is read."""
        try:
            self.rows(f"SELECT 1 {Scope(relation.sql, where).rows()} LIMIT 0")
        except RetryableReadError:
            raise
        except ReadError as refusal:
            raise InputError(
                f"{relation.label} refuses the filter {where!r}: {refusal.reason}."
            ) from None

    def quote(self, name: str) -> str:
        return quoted(name, self.quote_mark)

    def compare_key(self, key: Sequence[str], operator: str, bound: Sequence[str]) -> str:
        """Return the condition that a key of several columns is `>=` or `<` a bound."""
        return f"({', '.join(key)}) {operator} ({', '.join(bound)})"

    def structure(self) -> Structure | None:
        """Read the constraints and indexes of the table that was described."""
        return None

    def inventory(self) -> Inventory | None:
        """See `Table.inventory`."""
        return None

    def history(self, select: "Select[A, Lanes]") -> RowHistory | None:
        """See `Reader.history`."""
        return None

    def replica_lag(self) -> timedelta:
        """Return how far a replica is behind. Only for the capability `replication`."""
        raise NotImplementedError


class Queries:
    """A dialect's optimised queries for one selection. With this base, every row is streamed."""

    index_hint = ""  # follows the table's name in a query for a range
    can_group = False  # whether it has `grouped_checksums`

    def __init__(self, select: "Select[Any, Any]") -> None:
        self.select = select

    def has_index(self) -> bool:
        """Return True if an index holds the key in the canonical order."""
        return False

    def can_checksum(self) -> bool:
        """Return True if `checksums` can be used. Only a side with an index is asked."""
        return False

    def checksums(self, ranges: Sequence[KeyRange], most_rows: int) -> list[RangeChecksum | None]:
        """See `Seeker.checksums`."""
        raise NotImplementedError

    def checksum_sql(self, bounds: Bounds, most_rows: int) -> str:
        """Return the checksum query for one range, for `--explain`."""
        raise NotImplementedError

    def grouped_checksums(self, grouping: Grouping) -> dict[int, RangeChecksum]:
        """Checksum all groups in one scan, by number. Omit a group that has a duplicate key."""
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
        """Estimate the bytes of SQL that one more bound adds to `range_number`."""
        return (
            len(self.range_number([bound] * 3)) - len(self.range_number([bound] * 2))
            if bound
            else 0
        )

    def boundary_rows(self, range_rows: int) -> str | None:
        """Return FROM and later clauses for the boundaries alone, or None to read every key."""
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


class Select(Generic[A, Lanes]):
    """Builds and runs the SELECTs for some columns. `rows` is the FROM clause and all after it."""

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
        self.scope = Scope(relation.sql, where, selection.window, placed, dialect.true)
        self.key_names = [selection.fields[n].column.name for n in selection.key]
        self.orderings = [sql.ordering for sql in every[: selection.key_count] if sql.ordering]
        self.key = ", ".join(ordering.expression for ordering in self.orderings)

    def _column_sql(self, field: Field) -> ColumnSql[Lanes]:
        """Return a column's SQL. A column that the client respells has no checksum or order."""
        sql = self.dialect.column_sql(self.relation.attributes[field.column.name], field)
        return ColumnSql(sql.fetch, sql.decode, flags=sql.flags) if field.is_respelled else sql

    @property
    def can_order(self) -> bool:
        """True if SQL can put every column of the key in the canonical order."""
        return len(self.orderings) == self.selection.key_count

    @property
    def has_unique_key(self) -> bool:
        return any(map(set(self.key_names).issuperset, self.relation.unique_indexes.values()))

    def statement(self, columns: Sequence[int], rows: str) -> str:
        # Each output is renamed, or ORDER BY would take `id` to mean the output `id::text`.
        quote, name = self.dialect.quote, self.dialect.output_name.format
        outputs = [f"{self.columns[n].fetch} AS {quote(name(n))}" for n in columns]
        flagged = ((self.columns[n].flags, name(f"{n}_flags")) for n in columns)
        outputs += (f"{flags} AS {quote(alias)}" for flags, alias in flagged if flags)
        return f"SELECT {', '.join(outputs)} {rows}"

    def batches(
        self, columns: Sequence[int], rows: str, size: int, purpose: Purpose = Purpose.SCAN
    ) -> Generator[Batch]:
        flagged = [n for n in columns if self.columns[n].flags]
        with closing(self.dialect.stream(self.statement(columns, rows), size, purpose)) as stream:
            for outputs in stream:
                sent = defaultdict(list)
                for n, output in zip([*columns, *flagged], outputs, strict=True):
                    sent[n].append(output)
                yield Batch.of({n: self.columns[n].decode(*parts) for n, parts in sent.items()})

    def keys(self, rows: str, purpose: Purpose = Purpose.SCAN) -> Iterator[Key]:
        """Yield the key of each of these rows. Every key must be regular."""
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
        """Return the clauses for regular keys in [lower, upper). An empty bound is open."""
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
