"""Reads a Parquet file in batches of a given size in memory."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

_FIRST_ROWS = 8
_MOST_ROWS = 65_536
_COLUMNS_AT_ONCE = 1000  # Arrow takes 13 kB for each column that it is reading


def sized_batches(
    parquet: pq.ParquetFile, names: Sequence[str], batch_bytes: int
) -> Iterator[pa.RecordBatch]:
    """Read some columns in batches of about `batch_bytes`."""
    for group in range(parquet.num_row_groups):
        is_wide = len(names) > _COLUMNS_AT_ONCE
        if is_wide and (whole := _by_columns(parquet, group, names, 2 * batch_bytes)):
            yield whole
        else:
            yield from _joined(_growing(parquet, group, names, batch_bytes), batch_bytes // 8)


def _growing(
    parquet: pq.ParquetFile, group: int, names: Sequence[str], batch_bytes: int
) -> Iterator[pa.RecordBatch]:
    """Read one row group. It starts with a few rows, and each batch sizes the next.

    The footer's sizes are those after dictionary encoding, which can be any number of times too
    small.
    """
    footer = parquet.metadata.row_group(group)
    share = len(names) / footer.num_columns
    ceiling = batch_bytes * footer.num_rows / max(1, footer.total_byte_size * share)
    rows = _FIRST_ROWS
    for batch in parquet.iter_batches(rows, [group], names, use_threads=False):
        yield batch
        fitting = batch_bytes * len(batch) / max(1, batch.get_total_buffer_size())
        rows = max(1, int(min(fitting, ceiling, rows * 64, _MOST_ROWS)))
        parquet.reader.set_batch_size(rows)


def _joined(batches: Iterator[pa.RecordBatch], least_bytes: int) -> Iterator[pa.RecordBatch]:
    """Join small batches that follow one another, since each costs nearly as much as a full one."""
    small: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        size += (own := batch.get_total_buffer_size())
        if small and size > least_bytes:
            yield pa.concat_batches(small)
            small, size = [], own
        if size > least_bytes:
            yield batch
            size = 0
        else:
            small.append(batch)
    if small:
        yield pa.concat_batches(small)


def _by_columns(
    parquet: pq.ParquetFile, group: int, names: Sequence[str], most_bytes: int
) -> pa.RecordBatch | None:
    """Read a whole row group, some columns at a time. Return None if it is too large."""
    if parquet.metadata.row_group(group).total_byte_size > most_bytes:
        return None
    columns: dict[str, pa.Array] = {}
    for start in range(0, len(names), _COLUMNS_AT_ONCE):
        some, batches = names[start : start + _COLUMNS_AT_ONCE], []
        for batch in _growing(parquet, group, some, most_bytes):
            batches.append(batch)
            if (most_bytes := most_bytes - batch.get_total_buffer_size()) < 0:
                return None
        if not batches:
            return None
        whole = pa.concat_batches(batches)
        columns |= {name: whole[name] for name in some}
    return pa.record_batch(columns)
