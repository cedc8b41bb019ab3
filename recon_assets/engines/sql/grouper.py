"""Checksums many ranges in one scan, and fetches those that differ in one more.

Each row gets the number of its range from a list of bounds in the statement. A table with more
bounds than one statement can hold takes several statements.
"""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from time import perf_counter
from typing import Any

from recon_assets.canonical.batch import Batch, Key
from recon_assets.canonical.encoding import ColumnChecksum
from recon_assets.engines.protocol import KeyRange, RangeChecksum
from recon_assets.engines.sql.clauses import accepts, named_bounds
from recon_assets.engines.sql.dialect import Grouping, Queries, Select
from recon_assets.spec.profile import Algorithm
from recon_assets.support.errors import ReadError, RetryableReadError

_BOUNDS_BYTES = 250_000  # in one statement, which holds them up to twice
_MOST_RANGES = 12_000  # in one statement
_HALVINGS = 4  # of a query that the server refuses, as it may for want of memory
_TRIAL_ROWS = 16_384
_TRIAL_MARGIN = 3  # the whole route also sorts, and finds the bounds, in the server


class SqlGrouper:
    """The `Grouper` of a selection whose key SQL can order."""

    def __init__(self, select: Select[Any, Any], queries: Queries) -> None:
        self._select, self._queries = select, queries
        self.is_preferred = select.dialect.always_groups

    def pays(self, batch_bytes: int) -> bool:
        """Time a grouped checksum and a fetch on some rows. Return True if the checksum wins."""
        select = self._select
        is_cheap_to_try = select.relation.is_stored and select.is_whole_table
        if not (is_cheap_to_try and all(column.lanes for column in select.columns)):
            return False
        with suppress(ReadError):  # the error recurs, and is handled, when the side is scanned
            some = f"(SELECT * {select.scope.rows()} LIMIT {_TRIAL_ROWS}) AS recon_trial"
            if select.dialect.rows(f"SELECT count(*) FROM {some}")[0][0] < _TRIAL_ROWS:
                return False
            trial = Select(select.dialect, replace(select.relation, sql=some), select.selection)
            queries, started = select.dialect.queries(trial), perf_counter()
            queries.grouped_checksums(Grouping("0", trial.rows_in(KeyRange())))
            grouped, started = perf_counter() - started, perf_counter()
            _fetch_and_hash(trial, batch_bytes)
            return perf_counter() - started > _TRIAL_MARGIN * grouped
        return False

    def boundaries(self, range_rows: int) -> Iterator[Key]:
        return self._select.keys(self._select.every_nth_row(range_rows))

    def accepts(self, bound: Key) -> bool:
        return accepts(self._select.orderings, bound)

    def computes(self, algorithm: Algorithm) -> bool:
        has_lanes = any(column.lanes for column in self._select.columns)
        return algorithm == Algorithm.SHA256 and has_lanes and self._select.groups_are_proven()

    def checksums(self, ranges: Sequence[KeyRange], most_rows: int) -> list[RangeChecksum | None]:
        """Checksum the ranges, after a count that leaves out any with more than `most_rows`."""
        found: dict[KeyRange, RangeChecksum | None] = {}
        for some in self._in_statements(ranges):
            grouping, numbers = self._grouping(some)
            counts = dict(self._select.dialect.rows(_count_sql(grouping)))
            rows = {keys: counts.get(numbers[keys], 0) for keys in some}
            found |= {keys: self._empty() for keys in some if not rows[keys]}
            hashed = self.hashed([keys for keys in some if 0 < rows[keys] <= most_rows])
            found |= {keys: one for keys, one in hashed.items() if one and one.rows == rows[keys]}
        return list(map(found.get, ranges))

    def hashed(
        self, ranges: Sequence[KeyRange], halvings: int = _HALVINGS
    ) -> dict[KeyRange, RangeChecksum | None]:
        if not ranges:
            return {}
        grouping, numbers = self._grouping(ranges)
        try:
            found = self._queries.grouped_checksums(grouping)
        except RetryableReadError:
            raise
        except ReadError:
            if not halvings or len(ranges) == 1:
                return {}
            half = len(ranges) // 2
            first = self.hashed(ranges[:half], halvings - 1)
            return first and first | self.hashed(ranges[half:], halvings - 1)
        return {keys: found.get(numbers[keys]) for keys in ranges}

    def fetch(
        self, ranges: Sequence[KeyRange], columns: Sequence[int], batch_bytes: int
    ) -> Generator[Batch]:
        select, regular = self._select, [keys for keys in ranges if not keys.irregular]
        for some in self._in_statements(regular):
            yield from select.batches(columns, self._grouping(some)[0].rows, batch_bytes)
        if len(regular) < len(ranges):
            yield from select.batches(
                columns, select.rows_in(KeyRange(irregular=True)), batch_bytes
            )

    def statements(self, range_rows: int, most_rows: int) -> dict[str, str]:
        select = self._select
        number = self._queries.range_number(named_bounds(select.selection.key_count))
        rows = select.rows_between((), (), also=[f"{number} IN (:ranges)"])
        return {
            "boundaries": select.statement(select.selection.key, select.every_nth_row(range_rows)),
            "checksums": self._queries.grouped_sql(Grouping(number, select.rows_in(KeyRange()))),
            "fetch": select.statement(select.selection.columns, rows),
        }

    def _grouping(self, ranges: Sequence[KeyRange]) -> tuple[Grouping, dict[KeyRange, int]]:
        """Return the SQL for the rows of these ranges, and each range's number in that SQL."""
        select, lower, upper = self._select, ranges[0].lower, ranges[-1].upper
        inner = {bound for keys in ranges for bound in (keys.lower, keys.upper) if bound}
        bounds = sorted(inner - {lower, upper})
        after = {bound: number for number, bound in enumerate(bounds, 1)}
        numbers = {keys: after.get(keys.lower or (), 0) for keys in ranges}
        number = self._queries.range_number(list(map(select.literals, bounds))) if bounds else "0"
        has_gaps = len(ranges) <= len(bounds)
        chosen = [f"{number} IN ({', '.join(map(str, numbers.values()))})"] if has_gaps else []
        rows = select.rows_between(select.literals(lower), select.literals(upper), also=chosen)
        return Grouping(number, rows), numbers

    def _in_statements(self, ranges: Sequence[KeyRange]) -> Iterator[Sequence[KeyRange]]:
        start = size = 0
        for end, keys in enumerate(ranges):
            is_adjacent = end and ranges[end - 1].upper == keys.lower
            size += self._queries.bound_bytes(self._select.literals(keys.upper)) * (
                1 if is_adjacent else 2
            )
            if size > _BOUNDS_BYTES or end - start == _MOST_RANGES or end == len(ranges) - 1:
                yield ranges[start : end + 1]
                start, size = end + 1, 0

    def _empty(self) -> RangeChecksum:
        fields = enumerate(self._select.selection.fields)
        sums = {n: ColumnChecksum(one.common, Algorithm.SHA256).digest() for n, one in fields}
        return RangeChecksum(0, sums)


def _count_sql(grouping: Grouping) -> str:
    numbered = f"SELECT {grouping.number} AS recon_range {grouping.rows}"
    return f"SELECT recon_range, count(*) FROM ({numbered}) AS numbered GROUP BY recon_range"


def _fetch_and_hash(select: Select[Any, Any], batch_bytes: int) -> None:
    selection = select.selection
    with closing(select.batches(selection.columns, select.scope.rows(), batch_bytes)) as batches:
        for rows in (batch.sorted(selection.key) for batch in batches):
            for n, field in enumerate(selection.fields):
                ColumnChecksum(field.common, Algorithm.SHA256).update(rows.cells(n))
