"""PostgreSQL's checksum queries, its use of the key's index, and its faster scans and fetches."""

import json
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, count, groupby
from typing import Any

import pyarrow as pa

from recon_assets.canonical.batch import Batch
from recon_assets.canonical.encoding import cells_of
from recon_assets.canonical.types import WORDS, Kind
from recon_assets.engines.protocol import Field, KeyRange, RangeChecksum
from recon_assets.engines.sql.clauses import Bounds
from recon_assets.engines.sql.dialect import ColumnSql, Grouping, Purpose, Queries, Select
from recon_assets.engines.sql.postgresql.catalog import Heap, PostgresAttribute
from recon_assets.engines.sql.postgresql.lanes import PostgresLanes
from recon_assets.engines.sql.postgresql.session import PostgresSession, Snapshot, identifier
from recon_assets.spec.request import Tuning

_MANY_RANGES = 24  # with fewer, `keep_memory` costs more than it saves
_FIRST_PAGES, _MANY_PAGES = 4, 500
_KEPT_MB = 16
_TINY_BYTES = 500_000  # a smaller table is read in one query, by any plan


class PostgresQueries(Queries):
    """PostgreSQL's queries for one selection."""

    can_group = True

    def __init__(
        self,
        select: Select[PostgresAttribute, PostgresLanes],
        snapshot: Snapshot,
        heap: Heap | None,
    ) -> None:
        super().__init__(select)
        self._snapshot, self._heap = snapshot, heap
        self._is_tiny = bool(heap and heap.pages * heap.page_bytes <= _TINY_BYTES)
        self._columns, self._checksummed = select.columns, 0
        if not select.lanes_are_proven():  # then rows are only streamed
            self._columns = [replace(sql, lanes=None, wider_lanes=None) for sql in select.columns]
        self._joined = JoinedColumns(select.selection.fields, self._columns)

    def has_index(self) -> bool:
        if self._heap and is_primary_key(self.select):
            return True
        with self._snapshot.session(Purpose.SEEK) as session:
            return serves_key(session, self.select)

    def boundary_rows(self, range_rows: int) -> str:
        return boundary_rows(self.select, range_rows)

    def scattered_bytes(self) -> int:
        heap = self._heap
        if not heap or heap.pages <= heap.cache_pages:
            return 0
        with self._snapshot.session(Purpose.SEEK) as session:
            scattered = is_scattered(session, self.select, heap)
        return heap.pages * heap.page_bytes if scattered else 0

    def quick_scan(
        self, columns: Sequence[int], size: int
    ) -> Generator[Batch, None, list[str] | None]:
        """Read some pages at a time, for as long as their rows can be sent as lanes."""
        if not (heap := self._heap):
            return []
        if self._is_tiny:
            with self._snapshot.session(Purpose.SCAN) as session:
                whole = self._joined.fetch(session, columns, self.select.scope.rows(), size)
            if whole:
                yield whole
            return [] if whole is None else None
        page, step = 0, _FIRST_PAGES
        while page < heap.pages:
            rows = self.select.scope.rows(f"ctid >= '({page},0)' AND ctid < '({page + step},0)'")
            with self._snapshot.session(Purpose.SEEK) as session:
                session.keep_memory(_KEPT_MB if page > _MANY_PAGES else 0)
                joined = self._joined.fetch(session, columns, rows, size)
            if joined is None:
                return [f"ctid >= '({page},0)'"] if page else []
            page += step
            fitting = step * size // (2 * joined.nbytes + 1)
            step = max(1, min(fitting, 8 * step, heap.pages, size // heap.page_bytes // 2))
            if joined:
                yield joined
        return None

    def quick_scan_sql(self) -> str | None:
        pages = self.select.scope.rows("ctid >= :lower AND ctid < :upper")
        return self._joined_sql(pages) if self._heap else None

    def quick_fetch(self, rows: str, columns: Sequence[int], size: int) -> Batch | None:
        with self._snapshot.session(Purpose.SEEK) as session:
            return self._joined.fetch(session, columns, f"{rows} ORDER BY {self.select.key}", size)

    def quick_fetch_sql(self, rows: str) -> str | None:
        return self._joined_sql(f"{rows} ORDER BY {self.select.key}")

    def can_checksum(self) -> bool:
        return bool(self._joined.groups())

    def checksums(self, ranges: Sequence[KeyRange], most_rows: int) -> list[RangeChecksum | None]:
        """Checksum the ranges. A range with duplicate keys has no defined order, so gives None."""
        found = [self._checksums(ranges, some, most_rows) for some in self._joined.groups()]
        return [_merged(parts) for parts in zip(*found, strict=True)]

    def checksum_sql(self, bounds: Bounds, most_rows: int) -> str:
        groups = map(self._joined.lanes, self._joined.groups())
        return ";\n".join(self._checksum_query({0: bounds}, lanes, most_rows) for lanes in groups)

    def grouped_checksums(self, grouping: Grouping) -> dict[int, RangeChecksum]:
        found = [self._grouped(grouping, some) for some in self._joined.groups()]
        merged = {n: _merged([part.get(n) for part in found]) for n in next(iter(found), ())}
        return {number: checksum for number, checksum in merged.items() if checksum}

    def grouped_sql(self, grouping: Grouping) -> str:
        groups = map(self._joined.lanes, self._joined.groups())
        return ";\n".join(self._grouped_query(grouping, lanes) for lanes in groups)

    def range_number(self, bounds: Sequence[Sequence[str]], first: int = 0) -> str:
        if self.select.selection.key_count > 1:
            return super().range_number(bounds)
        return f"width_bucket({self.select.key}, ARRAY[{', '.join(bound for [bound] in bounds)}])"

    def _grouped(self, grouping: Grouping, wanted: Sequence[int]) -> dict[int, RangeChecksum]:
        lanes = self._joined.lanes(wanted)
        with self._snapshot.session(Purpose.SCAN) as session:
            session.keep_memory(2 * len(lanes) if self._heap and not self._is_tiny else 0)
            found = _answers(session.table(self._grouped_query(grouping, lanes)), lanes)
        return self._grouped(grouping, wanted) if self._widens(found, lanes) else found

    def _grouped_query(self, grouping: Grouping, lanes: Mapping[int, PostgresLanes]) -> str:
        select, number = self.select, '"recon range"'
        distinct = "*" if select.has_unique_key else f"DISTINCT ({select.key})"
        checksums = ",\n    ".join(each.checksum for each in lanes.values())
        columns = self._joined.names([*select.selection.key, *lanes])
        return (
            f"SELECT {number}, count(*) AS rows, count({distinct}) AS keys, ARRAY[\n"
            f"    {checksums}] AS checksums\n"
            f"FROM (SELECT {grouping.number} AS {number}, {columns} {grouping.rows}\n"
            f"  ORDER BY 1, {select.key} OFFSET 0) AS ordered GROUP BY 1"
        )

    def _widens(
        self, found: Mapping[int, RangeChecksum], lanes: Mapping[int, PostgresLanes]
    ) -> bool:
        """Record the columns that the fast SQL could not encode.

        Return True if the slower SQL can encode one of them.
        """
        short = {n for checksum in found.values() for n in lanes.keys() - checksum.columns.keys()}
        self._joined.note_short(short)
        return any(self._columns[n].wider_lanes not in (None, lanes[n]) for n in short)

    def _joined_sql(self, rows: str) -> str | None:
        columns = self.select.selection.columns
        return self._joined.query(columns, rows) if self._joined.can_fetch(columns) else None

    def _checksums(
        self, ranges: Sequence[KeyRange], wanted: Sequence[int], most_rows: int
    ) -> list[RangeChecksum | None]:
        lanes = self._joined.lanes(wanted)
        self._checksummed += len(ranges)
        literals = self.select.literals
        bounds = ((literals(keys.lower), literals(keys.upper)) for keys in ranges)
        shapes = groupby(enumerate(bounds), lambda item: tuple(map(bool, item[1])))
        query = " UNION ALL ".join(
            self._checksum_query(dict(alike), lanes, most_rows) for _, alike in shapes
        )
        with self._snapshot.session(Purpose.SCAN if self._is_tiny else Purpose.SEEK) as session:
            session.keep_memory(2 * len(lanes) if self._checksummed > _MANY_RANGES else 0)
            answers = _answers(session.table(query), lanes)
        found = {number: one for number, one in answers.items() if one.rows <= most_rows}
        if self._widens(found, lanes):
            return self._checksums(ranges, wanted, most_rows)
        return [found.get(number) for number in range(len(ranges))]

    def _checksum_query(
        self, ranges: Mapping[int, Bounds], lanes: Mapping[int, PostgresLanes], most_rows: int
    ) -> str:
        """Build one query for ranges that are open at the same ends, so one plan serves all."""
        select, table = self.select, BOUNDS
        rows = ([str(number), *lower, *upper] for number, (lower, upper) in ranges.items())
        listed = ", ".join(f"({', '.join(row)})" for row in rows)
        distinct = "*" if select.has_unique_key else f"DISTINCT ({select.key})"
        names = (f"{table}.column{n}" for n in count(2))  # as VALUES names them
        lower, upper = ([next(names) for _ in bound] for bound in next(iter(ranges.values())))
        checksums = ",\n    ".join(each.checksum for each in lanes.values())
        columns = self._joined.names([*select.selection.key, *lanes])
        return (
            f"SELECT {table}.column1, summed.* FROM (VALUES {listed}) AS {table}, LATERAL (\n"
            f"  SELECT count(*) AS rows, count({distinct}) AS keys, ARRAY[\n"
            f"    {checksums}] AS checksums\n"
            f"  FROM (SELECT {columns} {select.rows_between(lower, upper)}\n"
            f"    ORDER BY {select.key} LIMIT {most_rows + 1}) AS ordered) AS summed"
        )


def _answers(answers: pa.Table, columns: Iterable[int]) -> dict[int, RangeChecksum]:
    """Return the checksums by range number. Omit a range that has a duplicate key."""
    found = {}
    for number, rows, distinct, digests in zip(*(c.to_pylist() for c in answers), strict=True):
        if rows == distinct:
            each = zip(columns, digests, strict=True)
            found[number] = RangeChecksum(rows, {n: digest for n, digest in each if digest})
    return found


def _merged(parts: Sequence[RangeChecksum | None]) -> RangeChecksum | None:
    """Join one range's checksums from the queries for each group of columns."""
    known = list(filter(None, parts))
    if len(known) < len(parts) or len({part.rows for part in known}) > 1:
        return None
    return RangeChecksum(known[0].rows, {n: d for part in known for n, d in part.columns.items()})


_MOST_ROWS = 65_536
_WORDS_PER_TEXT, _WORDS_PER_QUERY = 8, 170


class JoinedColumns:
    """Fetches many rows as their lanes: one result row, one round trip and nothing to parse.

    It remembers the columns that cannot be fetched this way, so that each fails only once.
    """

    def __init__(self, fields: Sequence[Field], sql: Sequence[ColumnSql[PostgresLanes]]) -> None:
        self._fields, self._sql = fields, sql
        self._lanes = {n: one.lanes for n, one in enumerate(sql) if one.lanes}
        self._unusual: frozenset[int] = frozenset()  # columns whose usual lanes came out short
        self._too_large: set[tuple[int, ...]] = set()

    def names(self, columns: Sequence[int]) -> str:
        return ", ".join(dict.fromkeys(identifier(self._fields[n].column.name) for n in columns))

    def groups(self) -> list[list[int]]:
        """Split the columns into a group per query. Lanes that outgrow the caches are slow."""
        weights = accumulate(_WORDS_PER_TEXT if one.bodies else 1 for one in self._lanes.values())
        places = zip(self._lanes, weights, strict=True)
        grouped = groupby(places, lambda place: place[1] // _WORDS_PER_QUERY)
        return [[column for column, _ in group] for _, group in grouped]

    def lanes(self, columns: Sequence[int]) -> dict[int, PostgresLanes]:
        wider = {n: self._sql[n].wider_lanes for n in self._unusual}
        return {n: wider.get(n) or self._lanes[n] for n in columns}

    def note_short(self, columns: set[int]) -> None:
        self._unusual |= columns

    def can_fetch(self, columns: Sequence[int]) -> bool:
        usual = self._lanes.keys() - self._unusual
        return usual.issuperset(columns) and tuple(columns) not in self._too_large

    def query(self, columns: Sequence[int], rows: str, size: int = Tuning().batch_bytes) -> str:
        most = min(_MOST_ROWS, size // (8 * len(columns)))
        lanes = ",\n    ".join(lane for n in columns for lane in self._lanes[n].sent)
        return (
            f"SELECT count, CASE WHEN count <= {most} AND pg_column_size(lanes) <= {size} "
            f"THEN lanes END\nFROM (SELECT count(*), ARRAY[\n    {lanes}] AS lanes\n"
            f"  FROM (SELECT {self.names(columns)} {rows} LIMIT {most + 1}) AS limited\n"
            "  OFFSET 0) AS joined"
        )

    def fetch(
        self, session: PostgresSession, columns: Sequence[int], rows: str, size: int
    ) -> Batch | None:
        """Fetch the rows as lanes. Return None if they are too large or a value does not fit."""
        if not self.can_fetch(columns):
            return None
        [count], [sent] = session.table(self.query(columns, rows, size)).columns
        if not sent.is_valid:
            self._too_large.add(tuple(columns))
            return None
        buffers = (lane.as_buffer() for lane in sent.values)
        found = {n: (next(buffers), next(buffers)) for n in columns}
        if short := {
            n for n in columns if len(found[n][0]) != self._lanes[n].width * count.as_py()
        }:
            self.note_short(short)
            return None
        return Batch.of({n: cells_of(*found[n], self._fields[n].common) for n in columns})


BOUNDS = '"recon bounds"'  # an alias that no table or filter is likely to use
_PASSING_NODES = {"Append", "Merge Append", "Subquery Scan", "Result", "Nested Loop", "Memoize"}
_PROBES, _PROBED_ROWS, _NEAR_PAGES = 8, 32, 4

_Select = Select[PostgresAttribute, PostgresLanes]


def serves_key(session: PostgresSession, select: _Select) -> bool:
    """Return True if an index can serve key ranges in order.

    This asks the planner, which also knows about views, partitions and expression indexes.
    """
    any_key = tuple(
        0 if f.common.kind in WORDS else bytes(16 if f.common.kind == Kind.UUID else 0)
        for f in select.selection.fields[: select.selection.key_count]
    )
    session.execute("SET LOCAL enable_sort TO off")
    plans = [
        session.value(
            f"EXPLAIN (FORMAT JSON) SELECT {select.key} FROM {select.scope.table} "
            f"WHERE {select.key_is(operator, select.literals(any_key))} ORDER BY {select.key}"
        )
        for operator in ("<", ">=")  # together these reach every partition
    ]
    session.execute("SET LOCAL enable_sort TO DEFAULT")
    return all(_seeks(json.loads(plan)[0]["Plan"]) for plan in plans)


def is_primary_key(select: _Select) -> bool:
    """Return True if the key is the primary key's own columns, in the order of its index."""
    return _is_plain(select) and select.key_names == list(select.relation.primary_key)


def is_scattered(session: PostgresSession, select: _Select, heap: Heap) -> bool:
    """Return True if rows that are adjacent in key order lie far apart in the table.

    The query follows the index a short way from a few places, and counts the pages that it visits.
    """
    key, parts = select.key, _key_aliases(select)
    places = (f"ctid >= '({heap.pages * n // _PROBES},0)'" for n in range(_PROBES))
    starts = " UNION ALL ".join(f"(SELECT {key} {select.scope.rows(p)} LIMIT 1)" for p in places)
    spread = session.value(f"""
        SELECT avg(spread) FROM ({starts}) AS starts ({", ".join(parts)}), LATERAL (
          SELECT count(DISTINCT (place::text::point)[0]::int8 / {_NEAR_PAGES})::float8
                 / {_PROBED_ROWS} AS spread
          FROM (SELECT ctid AS place {select.rows_between(parts, ())}
                ORDER BY {key} LIMIT {_PROBED_ROWS}) AS following) AS probe
    """)
    return bool(spread and spread > 0.5)


def boundary_rows(select: _Select, range_rows: int) -> str:
    """Return the FROM and later clauses that give every `range_rows`th key."""
    can_step = _is_plain(select) and select.has_unique_key
    return _stepped(select, range_rows) if can_step else select.every_nth_row(range_rows)


def _is_plain(select: _Select) -> bool:
    return select.key == ", ".join(map(identifier, select.key_names))


def _stepped(select: _Select, range_rows: int) -> str:
    """Return clauses that step from each boundary to the next, which beats numbering the rows."""
    key, parts = select.key, _key_aliases(select)

    def after(skipped: int, *conditions: str) -> str:
        rows = select.scope.rows(*(o.regular for o in select.orderings), *conditions)
        return f"(SELECT {key} {rows} ORDER BY {key} OFFSET {skipped} LIMIT 1)"

    step = after(range_rows - 1, select.key_is(">", parts))
    steps = f"{after(range_rows)} UNION ALL SELECT step.* FROM {BOUNDS}, LATERAL {step} AS step"
    found = f"WITH RECURSIVE {BOUNDS} ({', '.join(parts)}) AS ({steps}) TABLE {BOUNDS}"
    return f"FROM ({found}) AS stepped ({key}) ORDER BY {key}"


def _key_aliases(select: _Select) -> list[str]:
    return [identifier(f"recon key {n}") for n in select.selection.key]


def _seeks(node: Mapping[str, Any]) -> bool:
    """Return True if a plan reaches every table through an index condition, and sorts nothing."""
    if node["Node Type"] in ("Index Scan", "Index Only Scan"):
        return "Index Cond" in node
    return node["Node Type"] in _PASSING_NODES and all(map(_seeks, node.get("Plans", ())))
