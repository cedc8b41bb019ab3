"""The reader and the seeker that every SQL dialect shares."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, Self

from recon_assets.canonical.batch import Batch, Key, every_nth_key
from recon_assets.engines.protocol import (
    Count,
    KeyRange,
    RangeChecksum,
    Reader,
    RowHistory,
    Selection,
    Span,
)
from recon_assets.engines.scanning.reader import in_nanoseconds, place
from recon_assets.engines.sql.clauses import accepts, can_find, named_bounds, one_of
from recon_assets.engines.sql.dialect import KEY_BATCH_BYTES, Purpose, Queries, Select
from recon_assets.engines.sql.grouper import SqlGrouper
from recon_assets.spec.profile import Algorithm
from recon_assets.support import pulse


class SqlReader(Reader):
    """Reads a relation whole, or the rows of some keys."""

    def __init__(self, select: Select[Any, Any]) -> None:
        self._select, self._scope = select, select.scope
        self._queries = select.dialect.queries(select)
        key = select.columns[: select.selection.key_count]
        self._indexable = [o if (o := sql.ordering) and o.fits_an_index else None for sql in key]
        self._lookups = [sql.lookup or o for sql, o in zip(key, self._indexable, strict=True)]

    def scan(self, columns: Sequence[int], batch_bytes: int) -> Generator[Batch]:
        rest = yield from self._queries.quick_scan(columns, batch_bytes)
        if rest is not None:
            yield from self._select.batches(columns, self._scope.rows(*rest), batch_bytes)

    def count(self) -> Count:
        in_scope, unplaced = (
            self._select.dialect.rows(f"SELECT count(*) {rows}", Purpose.COUNT)[0][0] if rows else 0
            for rows in (self._scope.rows(), self._scope.unplaced_rows())
        )
        return Count(in_scope, unplaced)

    def statements(self) -> dict[str, str]:
        rows, columns = self._scope.rows(), self._select.selection.columns
        scan = self._queries.quick_scan_sql() or self._select.statement(columns, rows)
        return {"scan": scan, "count": f"SELECT count(*) {rows}"}

    def seeker(self) -> "SqlSeeker | None":
        can_seek = all(self._indexable) and self._queries.has_index()
        return SqlSeeker(self._select, self._queries) if can_seek else None

    def grouper(self) -> SqlGrouper | None:
        can_group = self._select.can_order and self._queries.can_group
        return SqlGrouper(self._select, self._queries) if can_group else None

    def history(self) -> RowHistory:
        return self._select.dialect.history(self._select) or super().history()

    def finder(self) -> Self:
        return self

    def finds(self, keys: Sequence[Key], *, often: bool) -> bool:
        return can_find(self._lookups, keys) and (
            not often or self._select.has_unique_key or self.seeker() is not None
        )

    def find(self, keys: Sequence[Key], columns: Sequence[int], size: int) -> Generator[Batch]:
        return self._select.batches(columns, self._scope.rows(one_of(self._lookups, keys)), size)


class WindowedReader(Reader):
    """Applies a time window on the client, for a dialect whose comparison of times is unproven."""

    def __init__(
        self, reader: Callable[[Selection], Reader], selection: Selection, window: Span
    ) -> None:
        fields = *selection.fields, in_nanoseconds(window.field)
        self._whole = reader(replace(selection, fields=fields, window=None))
        self._window, self._time_column = window, len(selection.fields)
        self._left_out = self._unplaced = 0

    def scan(self, columns: Sequence[int], batch_bytes: int) -> Generator[Batch]:
        self._left_out = self._unplaced = 0
        with closing(self._whole.scan([*columns, self._time_column], batch_bytes)) as batches:
            for batch in batches:
                pulse.beat()
                inside, unplaced = place(batch.cells(self._time_column), self._window)
                self._left_out += int((~inside).sum())
                self._unplaced += int(unplaced.sum())
                if inside.any():
                    yield Batch.of({n: batch.cells(n) for n in columns}).filter(inside)

    def count(self) -> Count:
        return Count(self._whole.count().rows - self._left_out, self._unplaced)

    def statements(self) -> dict[str, str]:
        return self._whole.statements()


class SqlSeeker:
    """Reads and checksums one key range at a time, through an index on the key."""

    def __init__(self, select: Select[Any, Any], queries: Queries) -> None:
        self._select, self._queries = select, queries
        self.serial = select.dialect.is_serial

    def boundaries(self, range_rows: int) -> Iterator[Key]:
        if chosen := self._queries.boundary_rows(range_rows):
            yield from self._select.keys(chosen, Purpose.SEEK)
            return
        key, rows = self._select.selection.key, self._every_key()
        with closing(self._select.batches(key, rows, KEY_BATCH_BYTES, Purpose.SEEK)) as batches:
            yield from every_nth_key(batches, key, range_rows)

    def accepts(self, bound: Key) -> bool:
        return accepts(self._select.orderings, bound)

    def fetch(self, keys: KeyRange, columns: Sequence[int], batch_bytes: int) -> Generator[Batch]:
        rows = self._select.rows_in(keys, self._queries.index_hint)
        if keys.irregular:
            if self._select.dialect.rows(f"SELECT 1 {rows} LIMIT 1"):  # cheaper than a stream
                yield from self._select.batches(columns, rows, batch_bytes)
        elif (whole := self._queries.quick_fetch(rows, columns, batch_bytes)) is None:
            yield from self._select.batches(columns, rows, batch_bytes, Purpose.SEEK)
        elif whole:
            yield whole

    def scattered_bytes(self) -> int:
        return self._queries.scattered_bytes()

    def computes(self, algorithm: Algorithm) -> bool:
        return algorithm == Algorithm.SHA256 and self._queries.can_checksum()

    def checksums(self, ranges: Sequence[KeyRange], most_rows: int) -> list[RangeChecksum | None]:
        return self._queries.checksums(ranges, most_rows)

    def statements(self, range_rows: int, most_rows: int) -> dict[str, str]:
        select, queries = self._select, self._queries
        bounds = named_bounds(select.selection.key_count)
        rows = select.rows_between(*bounds, queries.index_hint)
        boundaries = queries.boundary_rows(range_rows) or self._every_key()
        return {
            "boundaries": select.statement(select.selection.key, boundaries),
            "checksums": queries.checksum_sql(bounds, most_rows),
            "fetch": queries.quick_fetch_sql(rows)
            or select.statement(select.selection.columns, rows),
        }

    def _every_key(self) -> str:
        rows = self._select.rows_in(KeyRange(), self._queries.index_hint)
        return f"{rows} ORDER BY {self._select.key}"
