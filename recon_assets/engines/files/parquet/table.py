"""Reads one or more Parquet files as one table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce

import pyarrow as pa
import pyarrow.parquet as pq

from recon_assets.engines.account import Account
from recon_assets.engines.files.evolution import with_fields_of
from recon_assets.engines.files.file import EmptyFileError, File
from recon_assets.engines.files.parquet.batching import sized_batches
from recon_assets.engines.files.parquet.pandas_index import index_column, range_indexes
from recon_assets.engines.files.parquet.part import ParquetPart
from recon_assets.engines.files.table import FileTable
from recon_assets.engines.protocol import Column, Field, Selection
from recon_assets.engines.scanning.conversion import arrow_column
from recon_assets.spec import limits
from recon_assets.spec.request import Endpoint
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InputError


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
            indexes = [name for name in range_indexes(part) if name not in schema.names]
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
            indexes = {n: index for n, index in range_indexes(part).items() if n in wanted}
            stored = part.schema.names
            absent = indexes.keys() - stored
            # If only the index is wanted, read one stored column to count the rows.
            names = [name for name in dict.fromkeys(wanted) if name not in absent] or stored[:1]
            _check_sizes(file, part.metadata, names)
            done = 0
            for batch in sized_batches(part.reader, names, batch_bytes):
                arrays = {n: self._with_every_field(n, part.decoded(n, batch[n])) for n in names}
                rows = slice(done, done := done + len(batch))
                for name, index in indexes.items():
                    arrays[name] = index_column(file, name, index[rows], arrays.get(name))
                self._guesses |= dict.fromkeys(part.calendar.guesses())
                yield [arrays[name] for name in wanted]

    def account(self, selection: Selection | None = None) -> Account:
        account = super().account(selection)
        return replace(account, guessed=(*account.guessed, *self._guesses))

    def parts(self) -> dict[str, str]:
        """Add to each fingerprint the structs whose fields in one file depend on the others."""
        shapes = "".join(f" {list(types)}" for types in self._nested.values() if len(types) > 1)
        return {name: fingerprint + shapes for name, fingerprint in super().parts().items()}

    def _with_every_field(self, name: str, array: pa.Array) -> pa.Array:
        """Give a struct the fields that it has in other files, as NULL."""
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
