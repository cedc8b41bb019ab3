"""The queries that read a PostgreSQL table: whole, or a key range at a time."""

import json
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import count, groupby
from typing import Any

from recon_assets.canonical.batch import Batch, Key
from recon_assets.canonical.types import WORDS, Kind
from recon_assets.engines.postgresql.catalog import Attribute
from recon_assets.engines.postgresql.expressions import column_sql
from recon_assets.engines.postgresql.quoting import identifier
from recon_assets.engines.postgresql.session import Session
from recon_assets.engines.postgresql.snapshot import Snapshot
from recon_assets.engines.protocol import Count, KeyRange, RangeChecksum, Selection
from recon_assets.engines.sql import Ordering, Scope, accepts, can_find, literals, one_of
from recon_assets.spec.profile import Algorithm

# Aggregates must see one range in one order, and the planner's estimates must never turn the read
# of a range into a scan of the table.
_SEEK = (
    "SELECT set_config('enable_seqscan', 'off', true), "
    "set_config('max_parallel_workers_per_gather', '0', true)"
)
_PASSING_NODES = {"Append", "Merge Append", "Subquery Scan", "Result", "Nested Loop", "Memoize"}
_BOUNDS = '"recon bounds"'  # not a name that the table or a filter would use
_BOUNDARY_BATCH_BYTES = 1 << 20
_LONGEST_STEP = 1 << 20  # keys that the server holds in one array


class PostgresReader:
    columnar = False

    def __init__(
        self,
        snapshot: Snapshot,
        table: str,
        where: str | None,
        attributes: Mapping[str, Attribute],
        unique: Sequence[str],
        selection: Selection,
    ) -> None:
        key = {selection.fields[n].column.name for n in selection.key}
        self.has_unique_key = bool(unique) and key.issuperset(unique)
        self.snapshot = snapshot
        self.selection = selection
        self.sql = [column_sql(attributes[f.column.name], f) for f in selection.fields]
        self._lookups = [sql.lookup or sql.ordering for sql in self.sql[: selection.key_count]]
        window = selection.window
        placed = column_sql(attributes[window.field.column.name], window.field) if window else None
        self.scope = Scope(table, where, window, placed.ordering if placed else None)

    def scan(self, columns: Sequence[int], batch_bytes: int) -> Generator[Batch]:
        with self.snapshot.session() as session:
            yield from self.batches(session, columns, self.scope.rows(), batch_bytes)

    def batches(
        self, session: Session, columns: Sequence[int], rows: str, batch_bytes: int
    ) -> Generator[Batch]:
        fetched = ", ".join(self.sql[column].fetch for column in columns)
        with closing(session.stream(f"SELECT {fetched} {rows}", batch_bytes)) as stream:
            for batch in stream:
                arrays = zip(columns, batch.columns, strict=True)
                yield Batch.of({column: self.sql[column].decode(array) for column, array in arrays})

    def seeker(self) -> "PostgresSeeker | None":
        orderings = [sql.ordering for sql in self.sql[: self.selection.key_count] if sql.ordering]
        if len(orderings) < self.selection.key_count:
            return None
        seeker = PostgresSeeker(self, orderings)
        return seeker if seeker.has_index() else None

    def finds(self, keys: Sequence[Key], *, often: bool) -> bool:
        return can_find(self._lookups, keys) and (
            not often or self.has_unique_key or self.seeker() is not None
        )

    def find(self, keys: Sequence[Key], columns: Sequence[int], size: int) -> Generator[Batch]:
        rows = self.scope.rows(one_of(self._lookups, keys))
        with self.snapshot.session() as session:
            session.execute("SET LOCAL enable_seqscan TO DEFAULT")
            yield from self.batches(session, columns, rows, size)

    def count(self) -> Count:
        with self.snapshot.session() as session:
            session.execute("SET LOCAL enable_seqscan TO DEFAULT")
            # From the table itself: a damaged index would agree with the ranges that it served.
            session.execute("SET LOCAL enable_indexonlyscan = off")
            queries = filter(None, (self.scope.rows(), self.scope.unplaced_rows()))
            counted = Count(*(session.value(f"SELECT count(*) {rows}") for rows in queries))
            session.execute("SET LOCAL enable_indexonlyscan TO DEFAULT")
            return counted


class PostgresSeeker:
    serial = False

    def __init__(self, reader: PostgresReader, orderings: Sequence[Ordering]) -> None:
        self._reader = reader
        self._orderings = orderings
        self._key = ", ".join(ordering.expression for ordering in orderings)
        self._names = [identifier(field.column.name) for field in reader.selection.fields]
        self._summed = {n: sql.checksum for n, sql in enumerate(reader.sql) if sql.checksum}

    def has_index(self) -> bool:
        """Ask the planner, which also knows about views, partitions and expression indexes."""
        fields = self._reader.selection.fields[: len(self._orderings)]
        anywhere = tuple(
            0 if f.common.kind in WORDS else bytes(16 if f.common.kind == Kind.UUID else 0)
            for f in fields
        )
        with self._reader.snapshot.session() as session:
            session.execute("SAVEPOINT probe")
            session.execute(f"{_SEEK}, set_config('enable_sort', 'off', true)")
            plans = [
                session.value(
                    f"EXPLAIN (FORMAT JSON) SELECT {self._key} FROM {self._reader.scope.table} "
                    f"WHERE {self._compared(operator, self._literals(anywhere))} "
                    f"ORDER BY {self._key}"
                )
                for operator in ("<", ">=")  # between them, every partition
            ]
            session.execute("ROLLBACK TO probe")
            session.execute("RELEASE probe")
        return all(_seeks(json.loads(plan)[0]["Plan"]) for plan in plans)

    def boundaries(self, range_rows: int) -> Iterator[Key]:
        key = self._reader.selection.key
        steps = self._reader.has_unique_key and self._key == self._names[0]
        rows = (self._stepped if steps and range_rows <= _LONGEST_STEP else self._numbered)(
            range_rows
        )
        with self._reader.snapshot.session() as session:
            session.execute(_SEEK)
            for batch in self._reader.batches(session, key, rows, _BOUNDARY_BATCH_BYTES):
                yield from zip(*(batch.cells(n).values.to_pylist() for n in key), strict=True)

    def _numbered(self, range_rows: int) -> str:
        place = _unused_name(self._names)
        numbered = (
            f"SELECT {', '.join(self._names[n] for n in self._reader.selection.key)}, "
            f"row_number() OVER (ORDER BY {self._key} ROWS UNBOUNDED PRECEDING) AS {place} "
            f"{self._rows(KeyRange())}"
        )
        return (
            f"FROM ({numbered}) AS numbered "
            f"WHERE {place} % {range_rows} = {1 % range_rows} AND {place} > 1 ORDER BY {place}"
        )

    def _stepped(self, range_rows: int) -> str:
        """The same keys, each found from the one before. That is quicker than numbering rows."""

        def nth(n: int, *conditions: str) -> str:
            rows = self._reader.scope.rows(self._orderings[0].regular, *conditions)
            keys = f"SELECT {self._key} {rows} ORDER BY {self._key} LIMIT {n}"
            return f"SELECT (ARRAY({keys}))[{n}] AS {_BOUNDS}"

        last = f"{_BOUNDS}.{_BOUNDS}"
        step = f"{nth(range_rows, f'{self._key} > {last}')} FROM {_BOUNDS} WHERE {last} IS NOT NULL"
        steps = f"WITH RECURSIVE {_BOUNDS} AS ({nth(range_rows + 1)} UNION ALL {step})"
        return (
            f"FROM ({steps} SELECT {last} AS {self._key} FROM {_BOUNDS}) AS stepped "
            f"WHERE {self._key} IS NOT NULL ORDER BY {self._key}"
        )

    def accepts(self, bound: Key) -> bool:
        return accepts(self._orderings, bound)

    def fetch(self, keys: KeyRange, columns: Sequence[int], batch_bytes: int) -> Generator[Batch]:
        with self._reader.snapshot.session() as session:
            session.execute("SET LOCAL enable_seqscan TO DEFAULT" if keys.irregular else _SEEK)
            yield from self._reader.batches(session, columns, self._rows(keys), batch_bytes)

    def computes(self, algorithm: Algorithm) -> bool:
        return algorithm == Algorithm.SHA256

    def checksums(self, ranges: Sequence[KeyRange], most_rows: int) -> list[RangeChecksum | None]:
        """Rows with equal keys have no order in SQL, so a range that holds any is left out."""
        shapes = groupby(enumerate(ranges), lambda item: (not item[1].lower, not item[1].upper))
        query = " UNION ALL ".join(
            self._checksum_query(dict(alike), most_rows) for _, alike in shapes
        )
        with self._reader.snapshot.session() as session:
            session.execute(_SEEK)
            answers = session.table(query)
        found: list[RangeChecksum | None] = [None] * len(ranges)
        for number, rows, distinct, digests in zip(*(c.to_pylist() for c in answers), strict=True):
            if rows == distinct <= most_rows:
                columns = zip(self._summed, digests, strict=True)
                found[number] = RangeChecksum(rows, {n: digest for n, digest in columns if digest})
        return found

    def _checksum_query(self, ranges: Mapping[int, KeyRange], most_rows: int) -> str:
        """For ranges that are open at the same ends. One plan serves them all."""
        rows = (
            [str(number), *self._literals(keys.lower), *self._literals(keys.upper)]
            for number, keys in ranges.items()
        )
        listed = ", ".join(f"({', '.join(row)})" for row in rows)
        distinct = "*" if self._reader.has_unique_key else f"DISTINCT ({self._key})"
        first = next(iter(ranges.values()))
        names = (f"{_BOUNDS}.column{n}" for n in count(2))  # as VALUES names them
        lower, upper = ([next(names) for _ in bound or ()] for bound in (first.lower, first.upper))
        return f"""
            SELECT {_BOUNDS}.column1, summed.* FROM (VALUES {listed}) AS {_BOUNDS}, LATERAL (
                SELECT count(*) AS rows, count({distinct}) AS keys,
                       ARRAY[{", ".join(self._summed.values())}] AS checksums
                FROM (SELECT {", ".join(self._names[n] for n in self._summed)}
                      {self._between(lower, upper)}
                      ORDER BY {self._key} LIMIT {most_rows + 1}) AS ordered) AS summed"""

    def _rows(self, keys: KeyRange) -> str:
        if keys.irregular:
            return self._reader.scope.rows(" OR ".join(o.irregular for o in self._orderings))
        return self._between(self._literals(keys.lower), self._literals(keys.upper))

    def _between(self, lower: Sequence[str], upper: Sequence[str]) -> str:
        bounds = ((">=", lower), ("<", upper))
        return self._reader.scope.rows(
            *(self._compared(operator, bound) for operator, bound in bounds if bound),
            *(ordering.regular for ordering in self._orderings),
        )

    def _compared(self, operator: str, bound: Sequence[str]) -> str:
        return f"({self._key}) {operator} ({', '.join(bound)})"

    def _literals(self, bound: Key | None) -> list[str]:
        return literals(self._orderings, bound)


def _seeks(node: Mapping[str, Any]) -> bool:
    """Whether a plan reaches every table through an index condition, and sorts nothing."""
    if node["Node Type"] in ("Index Scan", "Index Only Scan"):
        return "Index Cond" in node
    return node["Node Type"] in _PASSING_NODES and all(map(_seeks, node.get("Plans", ())))


def _unused_name(taken: Sequence[str]) -> str:
    name = "place"
    while identifier(name) in taken:
        name += "_"
    return name
