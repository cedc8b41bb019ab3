"""Batches of rows, and the canonical order into which every engine's rows are sorted.

A column is identified by its index in the plan, where the key columns come first. Rows sort by each
column in turn. Within a column, regular values come first, then escapes, then NULL.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from os.path import commonprefix
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical.arrow_types import byte_offsets, whole
from recon_assets.canonical.cells import Cells, Mask, as_mask

Position = tuple[tuple[Any, ...], ...]
"""A row's sort key. Positions compare in Python in the same order as their rows sort."""

Key = tuple[int | bytes, ...]
"""A key that has only regular values."""

_REGULAR, _ESCAPE, _NULL = range(3)
_BYTES = pa.large_binary().id
_MIN_ROWS = 64


def position_of(key: Key) -> Position:
    return tuple((_REGULAR, value) for value in key)


@dataclass(frozen=True)
class Batch:
    """Rows of canonical cells, held in an Arrow table.

    The values of column `n` are in the Arrow column `vn`. Its escapes, if any, are in `en`.
    """

    table: pa.Table
    _listed: dict[str, None] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def of(cls, columns: Mapping[int, Cells]) -> Self:
        arrays = {}
        for column, cells in columns.items():
            arrays[f"v{column}"] = cells.values
            if cells.escapes is not None and cells.escapes.null_count < len(cells.escapes):
                arrays[f"e{column}"] = cells.escapes
        return cls(pa.table(arrays))

    @classmethod
    def concat(cls, batches: Iterable[Self]) -> Self:
        tables = [batch.table for batch in batches]
        alike = all(table.schema == tables[0].schema for table in tables)
        return cls(pa.concat_tables(tables, promote_options="none" if alike else "default"))

    def __len__(self) -> int:
        return int(self.table.num_rows)

    @property
    def nbytes(self) -> int:
        """The approximate size in memory. Arrow's own `nbytes` is slow for many columns."""
        fixed = 8 * len(self) * self.table.num_columns
        ends = (
            byte_offsets(chunk)
            for column in self._variable_width_columns()
            for chunk in column.chunks
        )
        return int(fixed + sum(offsets[-1] - offsets[0] for offsets in ends))

    @property
    def columns(self) -> list[int]:
        return sorted(int(name[1:]) for name in self._names if name[0] == "v")

    def names(self, columns: Iterable[int]) -> list[str]:
        """Return the names of the Arrow columns that hold these columns, in sort order."""
        return [name for n in columns for name in (f"v{n}", f"e{n}") if name in self._names]

    def cells(self, column: int) -> Cells:
        return Cells(*(whole(self.table[name]) for name in self.names([column])))

    def select(self, columns: Iterable[int]) -> Self:
        names = self.names(columns)
        return self if names == list(self._names) else type(self)(self.table.select(names))

    def arranged(self, columns: Iterable[int | Cells]) -> Self:
        """Return a batch of the given columns, renumbered from zero.

        Each is either the index of an existing column, or new cells.
        """
        given = (self.cells(column) if isinstance(column, int) else column for column in columns)
        return self.of(dict(enumerate(given)))

    def slice(self, start: int, stop: int | None = None) -> Self:
        return type(self)(self.table.slice(start, None if stop is None else stop - start))

    def take(self, rows: Any) -> Self:
        """Return the rows at these indexes. A null index gives a row of NULLs."""
        return type(self)(self.table.take(rows))

    def filter(self, keep: Mask) -> Self:
        return self if keep.all() else type(self)(self.table.filter(keep))

    def split(self, most_bytes: int) -> list[Self]:
        """Split into slices of about `most_bytes` each, however unevenly the rows are sized."""
        sizes = np.full(len(self), 8 * self.table.num_columns)
        for column in self._variable_width_columns():
            sizes += np.concatenate(
                [[], *(np.diff(byte_offsets(c)) for c in column.chunks)]
            ).astype(int)
        # A row goes in the slice in which its last byte falls, so an oversized row starts a slice.
        slices = np.maximum(np.cumsum(sizes) - 1, 0) // max(1, most_bytes)
        cuts = [0, *(np.flatnonzero(np.diff(slices)) + 1).tolist(), len(self)]
        return [self.slice(start, stop) for start, stop in pairwise(cuts)]

    def position(self, row: int, columns: Sequence[int]) -> Position:
        return tuple(self._sort_key(row, column) for column in columns)

    def key(self, row: int, columns: Sequence[int]) -> Key:
        return tuple(self.table[f"v{column}"][row].as_py() for column in columns)

    def rows_before(self, position: Position, columns: Sequence[int]) -> int:
        """Count the rows that sort before the position. The batch must be sorted."""
        return self._equal_range(position, columns)[0]

    def rows_through(self, position: Position, columns: Sequence[int]) -> int:
        """Count the rows that sort before the position or at it. The batch must be sorted."""
        return self._equal_range(position, columns)[1]

    def regular(self, columns: Iterable[int]) -> Mask:
        """Mark the rows that hold no NULL and no escape in these columns."""
        regular = np.ones(len(self), np.bool_)
        for column in columns:
            if (values := self.table[f"v{column}"]).null_count:
                regular &= as_mask(values.is_valid())
        return regular

    def differs(self, other: Self, column: int) -> Mask:
        """Mark the rows whose value in this column differs from that in the other batch."""
        return self.cells(column).differs(other.cells(column))

    def equals(self, other: Self, column: int) -> bool:
        names = self.names([column])
        return names == other.names([column]) and all(
            self.table[name].equals(other.table[name]) for name in names
        )

    def changes(self, columns: Iterable[int]) -> Mask:
        """Mark the first row, and each row that differs from the previous one in these columns."""
        changes: Mask = np.arange(len(self)) == 0
        if len(self) > 1:
            earlier, later = self.slice(0, len(self) - 1), self.slice(1)
            for column in columns:
                changes[1:] |= earlier.differs(later, column)
                if changes.all():
                    break
        return changes

    def repeats(self, columns: Sequence[int]) -> int:
        """Count the rows that equal the row before them in these columns."""
        return 0 if self.ascends(columns) else int((~self.changes(columns)).sum())

    def ascends(self, columns: Sequence[int]) -> bool:
        """Return True if these columns hold only regular values, in strictly ascending order."""
        if any(self.table[f"v{column}"].null_count for column in columns):
            return False
        tied = np.ones(max(len(self) - 1, 0), np.bool_)
        for column in columns:
            values = whole(self.table[f"v{column}"])
            earlier, later = values[:-1], values[1:]
            if not (tied := tied & ~as_mask(pc.less(earlier, later))).any():
                return True
            if column == columns[-1] or (tied & as_mask(pc.greater(earlier, later))).any():
                return False
        return not tied.any()

    def sorted(self, key: Sequence[int]) -> Self:
        """Return the rows in canonical order. Other columns are compared only if keys tie."""
        if self.ascends(key):
            return self
        rows = type(self)(self.table.combine_chunks())
        order = rows._order(key)
        if len(key) < len(rows.columns) and rows.select(key).take(order).repeats(key):
            order = rows._order(rows.columns)
        return rows.take(order)

    @property
    def _names(self) -> Mapping[str, None]:
        """The names of the Arrow columns, in order. They are listed only when first needed."""
        if not self._listed:
            self._listed.update(dict.fromkeys(self.table.schema.names))
        return self._listed

    def _variable_width_columns(self) -> list[pa.ChunkedArray]:
        types = enumerate(self.table.schema.types)
        return [self.table.column(n) for n, type_ in types if type_.id == _BYTES]

    def _order(self, columns: Iterable[int]) -> Any:
        return sort_order(self.table.select(self.names(columns)))

    def _equal_range(self, position: Position, columns: Sequence[int]) -> tuple[int, int]:
        """Binary-search for the start and end of the rows at the position, a column at a time."""
        rows, start, end = range(len(self)), 0, len(self)
        for column, wanted in zip(columns, position, strict=False):
            at = partial(self._sort_key, column=column)
            start = bisect_left(rows, wanted, start, end, key=at)
            if start == end or at(start) != wanted:
                return start, start
            alone = start + 1 == end or at(start + 1) != wanted
            end = start + 1 if alone else bisect_right(rows, wanted, start, end, key=at)
        return start, end

    def _sort_key(self, row: int, column: int) -> tuple[Any, ...]:
        if (value := self.table.column(f"v{column}")[row].as_py()) is not None:
            return _REGULAR, value
        if f"e{column}" in self._names and (escape := self.table[f"e{column}"][row]).is_valid:
            return _ESCAPE, escape.as_py()
        return (_NULL,)


def every_nth_key(batches: Iterable[Batch], key: Sequence[int], n: int) -> Iterator[Key]:
    """Yield the keys at row indexes n, 2n and so on, counting from zero across batches."""
    next_row = n
    for batch in batches:
        yield from (batch.key(row, key) for row in range(next_row, len(batch), n))
        next_row = next_row - len(batch) if next_row >= len(batch) else (next_row - len(batch)) % n


def sort_order(columns: pa.Table) -> npt.NDArray[np.integer]:
    """Return the row indexes in ascending order, with nulls last. The sort is not stable.

    Rows are first sorted by a 64-bit prefix of the first column, which is much faster than sorting
    by whole values.
    """
    if len(columns) < _MIN_ROWS or columns.column(0).null_count:
        return _full_sort_order(columns)
    words = _leading_words(whole(columns.column(0)))
    order = np.argsort(words)
    words = words[order]
    if (ties := words[1:] == words[:-1]).any():
        tied = np.append(ties, False) | np.insert(ties, 0, False)
        order[tied] = (rows := order[tied])[_full_sort_order(columns.take(rows))]
    return order


def _full_sort_order(columns: pa.Table) -> npt.NDArray[np.integer]:
    return np.asarray(pc.sort_indices(columns, [(n, "ascending") for n in columns.schema.names]))


def _leading_words(values: pa.Array) -> npt.NDArray[np.integer]:
    """Return a 64-bit sort prefix for each value. A smaller prefix means a smaller value.

    For bytes, it is the eight bytes that follow the prefix that all the values share.
    """
    if values.type == pa.int64():
        return np.asarray(values)
    shared = len(commonprefix(list(pc.min_max(values).as_py().values())))  # noqa: RUF071 (no paths)
    offsets = byte_offsets(values)
    data = np.frombuffer(values.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
    at_each_byte = np.ndarray(len(data) + 1, ">u8", np.append(data, np.zeros(8, np.uint8)), 0, 1)
    words = at_each_byte[offsets[:-1] - offsets[0] + shared].astype(np.uint64)
    beyond = (8 * np.maximum(8 + shared - np.diff(offsets), 0)).astype(np.uint64)
    return np.where(beyond < 64, words >> beyond << beyond, np.uint64(0))
