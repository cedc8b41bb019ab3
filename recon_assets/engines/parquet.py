"""Parquet: a file, a folder or a glob, with Hive partitions."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from recon_assets.canonical import times
from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.conversion import arrow_column
from recon_assets.engines.files.file import File
from recon_assets.engines.files.table import FileTable
from recon_assets.engines.protocol import Column, Field
from recon_assets.errors import InputError
from recon_assets.spec.request import Endpoint

_FIRST_BATCH_ROWS = 8
_MOST_BATCH_ROWS = 65_536


def open_table(endpoint: Endpoint) -> "ParquetTable":
    return ParquetTable(endpoint)


class ParquetTable(FileTable):
    columnar = True

    def describe(self, file: File) -> Sequence[Column]:
        with _opened(file) as parquet:
            legacy = _int96_paths(parquet)
            return [_column(field, legacy) for field in parquet.schema_arrow]

    def count(self, file: File) -> int:
        with _opened(file) as parquet:
            return int(parquet.metadata.num_rows)

    def read(
        self, file: File, fields: Sequence[Field], batch_bytes: int
    ) -> Iterator[Sequence[pa.Array]]:
        names = list(dict.fromkeys(field.column.name for field in fields))
        with ExitStack() as stack:
            parquet = stack.enter_context(_opened(file))
            streams = [(parquet, names)]
            if legacy := [name for name in names if name in _int96_paths(parquet)]:
                coarse = stack.enter_context(_opened(file, coerce_int96_timestamp_unit="us"))
                streams.append((coarse, legacy))
            for batches in _sized_batches(streams, batch_bytes):
                arrays = {name: batches[0][name] for name in names}
                arrays |= {name: _int96(arrays[name], batches[1][name]) for name in legacy}
                yield [arrays[field.column.name] for field in fields]


@contextmanager
def _opened(file: File, **options: Any) -> Iterator[pq.ParquetFile]:
    try:
        with (
            file.open_for_arrow() as stream,
            pq.ParquetFile(
                stream,
                buffer_size=file.read_ahead,  # or a whole column chunk is read at once
                pre_buffer=False,
                binary_type=pa.large_binary(),
                page_checksum_verification=True,
                **options,
            ) as parquet,
        ):
            yield parquet
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{file} is not a whole Parquet file, perhaps truncated or still being written. "
            f"Copy or export it again. The reader says: {error}"
        ) from None


def _column(field: pa.Field, legacy: set[str]) -> Column:
    if field.type.num_fields and any(path.startswith(f"{field.name}.") for path in legacy):
        return Column(field.name, Type(Kind.UNSUPPORTED), f"{field.type} with INT96 inside")
    return arrow_column(field)


def _sized_batches(
    streams: Sequence[tuple[pq.ParquetFile, list[str]]], batch_bytes: int
) -> Iterator[tuple[pa.RecordBatch, ...]]:
    """Read the streams in step, in batches of about `batch_bytes`.

    The footer's sizes are those after dictionary encoding, which can be any number of times too
    small. So each row group starts with a few rows, and each batch sizes the next.
    """
    footer = streams[0][0].metadata
    for number in range(footer.num_row_groups):
        group = footer.row_group(number)
        share = len(streams[0][1]) / footer.num_columns
        ceiling = batch_bytes * group.num_rows / max(1, group.total_byte_size * share)
        rows = _FIRST_BATCH_ROWS
        readers = [
            parquet.iter_batches(rows, [number], names, use_threads=False)
            for parquet, names in streams
        ]
        for batches in zip(*readers, strict=True):
            yield batches
            fitting = batch_bytes * len(batches[0]) / max(1, batches[0].get_total_buffer_size())
            rows = max(1, int(min(fitting, ceiling, rows * 64, _MOST_BATCH_ROWS)))
            for parquet, _ in streams:
                parquet.reader.set_batch_size(rows)


def _int96_paths(parquet: pq.ParquetFile) -> set[str]:
    return {column.path for column in parquet.schema if column.physical_type == "INT96"}


def _int96(nanoseconds: pa.Array, microseconds: pa.Array) -> pa.Array:
    """Spark's legacy timestamps, whole.

    Read as nanoseconds they wrap around outside the years 1677 to 2262, and as microseconds they
    lose three digits. The two readings together hold every digit.
    """
    fine, coarse = (
        array.view(pa.int64()).fill_null(0).to_numpy() for array in (nanoseconds, microseconds)
    )
    if (fine // 1000 == coarse).all():
        return nanoseconds
    remainders = fine - coarse * 1000  # both wrap alike
    texts = [
        times.instant_text(int(count) * 1000 + int(remainder) + times.UNIX_EPOCH)
        for count, remainder in zip(coarse, remainders, strict=True)
    ]
    return pa.array(texts, mask=nanoseconds.is_null().to_numpy(zero_copy_only=False))
