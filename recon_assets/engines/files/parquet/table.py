"""Reads one or more Parquet files as one table."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recon_assets.engines.account import Account
from recon_assets.engines.files.file import EmptyFileError, File
from recon_assets.engines.files.parquet.part import ParquetPart
from recon_assets.engines.files.table import FileTable, with_fields_of
from recon_assets.engines.protocol import Column, Field, Selection
from recon_assets.engines.scanning.conversion import arrow_column
from recon_assets.spec import limits
from recon_assets.spec.request import Endpoint
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InconclusiveError, InputError

_FIRST_ROWS = 8
_MOST_ROWS = 65_536
_COLUMNS_AT_ONCE = 1000  # Arrow takes 13 kB for each column that it is reading


def open_table(endpoint: Endpoint) -> "ParquetTable":
    return ParquetTable(endpoint)


class ParquetTable(FileTable):
    """One or more Parquet files, read as one table."""

    columnar = True
    evolves = True

    def __init__(self, endpoint: Endpoint) -> None:
        self._nested: dict[str, dict[pa.DataType, None]] = defaultdict(dict)  # ordered sets
        self._guesses: dict[Diagnostic, None] = {}
        self._filled: set[File] = set()
        super().__init__(endpoint)

    def describe(self, file: File) -> Sequence[Column]:
        with _opened(file) as part:
            footer, schema = part.metadata, part.schema
            groups = map(footer.row_group, range(footer.num_row_groups))
            if footer.num_rows or any(group.num_rows for group in groups):
                self._filled.add(file)
            indexes = [name for name in _range_indexes(part) if name not in schema.names]
        if not (schema.names or indexes or self.has_rows(file)):
            raise EmptyFileError(f"{file} has no columns. Export it again.")
        for field in schema if self.has_rows(file) else ():
            if field.type.num_fields:
                self._nested[field.name][field.type] = None
        return list(map(arrow_column, [*schema, *(pa.field(n, pa.int64()) for n in indexes)]))

    def has_rows(self, file: File) -> bool:
        return file in self._filled

    def estimated_rows(self, selection: Selection) -> int:
        return self.total_rows()

    def count(self, file: File) -> int:
        with _opened(file) as part:
            return int(part.metadata.num_rows)

    def read(
        self, file: File, fields: Sequence[Field], batch_bytes: int
    ) -> Iterator[Sequence[pa.Array]]:
        wanted = [field.column.name for field in fields]
        with _opened(file) as part:
            indexes = {n: index for n, index in _range_indexes(part).items() if n in wanted}
            stored = part.schema.names
            absent = indexes.keys() - stored
            # If only the index is wanted, read one stored column to count the rows.
            names = [name for name in dict.fromkeys(wanted) if name not in absent] or stored[:1]
            _check_sizes(file, part.metadata, names)
            done = 0
            for batch in _sized_batches(part.reader, names, batch_bytes):
                arrays = {n: self._with_every_field(n, part.decoded(n, batch[n])) for n in names}
                rows = slice(done, done := done + len(batch))
                for name, index in indexes.items():
                    arrays[name] = _index_column(file, name, index[rows], arrays.get(name))
                self._guesses |= dict.fromkeys(part.calendar.guesses())
                yield [arrays[name] for name in wanted]

    def account(self, selection: Selection | None = None) -> Account:
        account = super().account(selection)
        return replace(account, guessed=(*account.guessed, *self._guesses))

    def parts(self) -> dict[str, str]:
        """Add to each fingerprint the struct types, whose fields depend on the other files."""
        shapes = "".join(f" {list(types)}" for types in self._nested.values() if len(types) > 1)
        return {name: fingerprint + shapes for name, fingerprint in super().parts().items()}

    def _with_every_field(self, name: str, array: pa.Array) -> pa.Array:
        """Add to a struct, as NULL, the fields that it has only in other files."""
        shapes = self._nested.get(name, {})
        if len(shapes) < 2:
            return array
        return array.cast(reduce(with_fields_of, shapes, array.type))


def _check_sizes(file: File, footer: pq.FileMetaData, names: Sequence[str]) -> None:
    """Refuse a file, before decoding it, if its footer shows a value past the size limit."""
    for group in map(footer.row_group, range(footer.num_row_groups)):
        if group.total_byte_size > (most := limits.row_bytes() * max(1, group.num_rows)):
            for chunk in map(group.column, range(group.num_columns)):
                if chunk.total_uncompressed_size > most and chunk.path_in_schema in names:
                    raise limits.value_too_large(f"{file}: a value of {chunk.path_in_schema!r}")


@contextmanager
def _opened(file: File) -> Iterator[ParquetPart]:
    try:
        with file.open_for_arrow() as stream:
            if not stream.size():
                raise EmptyFileError(f"{file} is empty. Copy or export it again.")
            yield ParquetPart(stream, str(file), file.read_ahead)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{file} is not a whole Parquet file, perhaps truncated, still being written or "
            f"compressed as a whole. Copy or export it again. The reader says: {error}"
        ) from None


def _sized_batches(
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
    """Read one row group, starting with a few rows and sizing each batch from the last.

    The footer cannot size the batches: its sizes are those after dictionary encoding, which can be
    far too small.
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
    """Join consecutive small batches, since each costs nearly as much as a full one."""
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


def _range_indexes(part: ParquetPart) -> dict[str, range]:
    """Return each named pandas RangeIndex, which is stored in the footer and not as a column.

    An index whose length is not the number of rows is stale. It is ignored, as pandas ignores it.
    """
    try:
        listed = json.loads((part.schema.metadata or {})[b"pandas"])["index_columns"]
        indexes = {
            str(one["name"]): range(one["start"], one["stop"], one["step"])
            for one in listed
            if isinstance(one, dict) and one["kind"] == "range" and one["name"] is not None
        }
        return {n: index for n, index in indexes.items() if len(index) == part.metadata.num_rows}
    except (LookupError, ValueError, TypeError, OverflowError):  # not written by pandas
        return {}


def _index_column(file: File, name: str, index: range, stored: pa.Array | None) -> pa.Array:
    """Return the values of a RangeIndex as a column.

    `set_index(drop=False)` also stores a column of the same name, which must agree with the index.
    """
    if stored is None:
        return pa.array(index.start + index.step * np.arange(len(index), dtype=np.int64))
    if stored.to_pylist() != list(index):
        raise InconclusiveError(
            "index_conflict",
            f"{file} has a column and a pandas index that are both named {name!r}, and they "
            "differ. Rename one, or write it with index=False.",
        )
    return stored
