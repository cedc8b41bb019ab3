"""PostgreSQL's checksum query, and its faster ways to scan and to fetch."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count, groupby

import pyarrow as pa

from recon_assets.canonical.batch import Batch
from recon_assets.engines.protocol import KeyRange, RangeChecksum
from recon_assets.engines.sql.clauses import Bounds
from recon_assets.engines.sql.dialect import Grouping, Purpose, Queries
from recon_assets.engines.sql.postgresql import index
from recon_assets.engines.sql.postgresql.catalog import Attribute, Heap
from recon_assets.engines.sql.postgresql.joined import JoinedColumns
from recon_assets.engines.sql.postgresql.lanes import Lanes
from recon_assets.engines.sql.postgresql.snapshot import Snapshot
from recon_assets.engines.sql.select import Select

_MANY_RANGES = 24  # before which `keep_memory` costs more than it saves
_FIRST_PAGES, _MANY_PAGES = 4, 500
_KEPT_MB = 16
_TINY_BYTES = 500_000  # a table that is read in one query, by whichever plan


class PostgresQueries(Queries):
    """PostgreSQL's queries for one selection."""

    can_group = True

    def __init__(
        self, select: Select[Attribute, Lanes], snapshot: Snapshot, heap: Heap | None
    ) -> None:
        self.select, self._snapshot, self._heap = select, snapshot, heap
        self._is_tiny = bool(heap and heap.pages * heap.page_bytes <= _TINY_BYTES)
        self._columns, self._checksummed = select.columns, 0
        if not select.lanes_are_proven():  # then rows are only streamed
            self._columns = [replace(sql, lanes=None, wider_lanes=None) for sql in select.columns]
        self._joined = JoinedColumns(select.selection.fields, self._columns)

    def has_index(self) -> bool:
        if self._heap and index.is_primary_key(self.select):
            return True
        with self._snapshot.session(Purpose.SEEK) as session:
            return index.serves_key(session, self.select)

    def boundary_rows(self, range_rows: int) -> str:
        return index.boundary_rows(self.select, range_rows)

    def scattered_bytes(self) -> int:
        heap = self._heap
        if not heap or heap.pages <= heap.cache_pages:
            return 0
        with self._snapshot.session(Purpose.SEEK) as session:
            scattered = index.is_scattered(session, self.select, heap)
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
        """Checksum the ranges. One with duplicate keys gives None, as its order is undefined."""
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

    def _grouped_query(self, grouping: Grouping, lanes: Mapping[int, Lanes]) -> str:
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

    def _widens(self, found: Mapping[int, RangeChecksum], lanes: Mapping[int, Lanes]) -> bool:
        """Note the columns whose lanes came out short. Return whether slower SQL could hold any."""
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
        self, ranges: Mapping[int, Bounds], lanes: Mapping[int, Lanes], most_rows: int
    ) -> str:
        """Build one query for ranges that are open at the same ends, so one plan serves all."""
        select, table = self.select, index.BOUNDS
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
    """Read the checksums by the number of their range. Leave out one with a repeated key."""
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
