"""Reads a Delta table's own files, for incremental runs and for what delta-rs misreads."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import PurePosixPath
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.engines.files.file import FileSystem
from recon_assets.engines.files.parquet.part import ParquetPart
from recon_assets.engines.scanning.arrow import ArrowTable
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import ReadError

_MOST_BATCH_ROWS = 65_536
_COMMIT_OR_CHECKPOINT = re.compile(r"([0-9]{20})\.(json|(checkpoint)\..*(parquet|json))")


@dataclass(frozen=True)
class DataFile:
    """A file as the log lists it. A file is never changed, so this identifies its rows."""

    path: str
    size: int
    written_at: int
    partition: Mapping[str, object]


def path_of(uri: str) -> str:
    """Return a data file's name in its file system."""
    return uri.rpartition("://")[2]


def log_digest(tree: FileSystem, table: str, version: int) -> str:
    """Hash the log that makes up a version: its last checkpoint, and the commits from there on.

    The number does not identify a version, as a table that is restored from a backup repeats it.
    """
    names = map(_COMMIT_OR_CHECKPOINT.fullmatch, sorted(tree.names_in(f"{table}/_delta_log")))
    found = [match for match in names if match and int(match[1]) <= version]
    first, digest = max((match[1] for match in found if match[3]), default=""), hashlib.sha256()
    for name in (match[0] for match in found if match[1] >= first):
        digest.update(name.encode())
        with tree.open(f"{table}/_delta_log/{name}") as stream:
            while chunk := stream.read(1 << 20):
                digest.update(chunk)
    return digest.hexdigest()


def needs_its_calendar(tree: FileSystem, path: str, column: pa.Field) -> bool:
    """Whether Spark's legacy calendar moves any of a file's values of the table's column."""
    with _opened(tree, path) as part:
        for name in (one.name for one in part.reader.schema_arrow if _stores(one, column)):
            for batch in part.reader.iter_batches(columns=[name], use_threads=False):
                part.decoded(name, batch[name])
        return part.calendar.has_moved_a_value


def _stores(stored: pa.Field, column: pa.Field) -> bool:
    """Whether a file's field is a table's column, by name or by either kind of column mapping."""
    mapping, own = column.metadata or {}, stored.metadata or {}
    name = mapping.get(b"delta.columnMapping.physicalName", b"").decode() or column.name
    number = mapping.get(b"delta.columnMapping.id", b"")
    return bool(stored.name.lower() == name.lower() or own.get(b"PARQUET:field_id") == number)


def data_files(
    actions: pa.Table, uris: Sequence[str], partitioned_by: Sequence[str]
) -> dict[str, DataFile] | None:
    """Match the log's add actions with the files' locations, or return None if that fails."""

    @cache
    def by_ending(depth: int) -> dict[tuple[str, ...], str]:
        """Index by the last parts of the path, since partitions can have files of one name."""
        return {PurePosixPath(path).parts[-depth:]: path for path in map(path_of, uris)}

    files = {}
    # The other columns are statistics, which can hold dates that Python cannot.
    wanted = [
        "path",
        "size_bytes",
        "modification_time",
        *(f"partition.{n}" for n in partitioned_by),
    ]
    for action in actions.select(wanted).to_pylist() if uris else ():
        ending = PurePosixPath(unquote(path_of(action["path"]))).parts
        if not (path := by_ending(len(ending)).get(ending)):
            return None
        values = {name: action[f"partition.{name}"] for name in partitioned_by}
        # The protocol says that an empty partition value is NULL.
        partition = {name: None if one in ("", b"") else one for name, one in values.items()}
        files[path] = DataFile(path, action["size_bytes"], action["modification_time"], partition)
    return files if len(files) == len(uris) else None


class DeltaFiles(ArrowTable):
    """Some data files, in the schema of their table."""

    columnar = True

    def __init__(
        self,
        label: str,
        schema: pa.Schema,
        where: str | None,
        tree: FileSystem,
        files: Sequence[DataFile],
        guesses: dict[Diagnostic, None],
    ) -> None:
        super().__init__(label, schema, where)
        self._schema, self._tree, self._files = schema, tree, files
        self._guesses = guesses  # the whole table's, as an ordered set

    def parts(self) -> None:
        """Return None, as a data file never changes and so needs no second look."""

    def read(self, names: Sequence[str], batch_bytes: int) -> Iterator[pa.RecordBatch]:
        for file in self._files:
            with _opened(self._tree, file.path) as part:
                parquet = part.reader
                # Delta's names ignore case. A column that was added later is NULL in older files.
                own = {name.lower(): name for name in parquet.schema_arrow.names}
                stored = {n: own[n.lower()] for n in names if n.lower() in own}
                groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
                row_bytes = max(
                    (g.total_byte_size // max(1, g.num_rows) for g in groups), default=0
                )
                rows = max(1, min(batch_bytes // (row_bytes + 16 * len(names)), _MOST_BATCH_ROWS))
                columns = [*stored.values()] or parquet.schema_arrow.names[:1]
                for batch in parquet.iter_batches(rows, columns=columns, use_threads=False):
                    found = {name: part.decoded(own, batch[own]) for name, own in stored.items()}
                    self._guesses |= dict.fromkeys(part.calendar.guesses())
                    arrays = [self._column(n, file, found.get(n), len(batch)) for n in names]
                    yield pa.record_batch(arrays, names=names)

    def total_rows(self) -> int:
        rows = 0
        for file in self._files:
            with _opened(self._tree, file.path) as part:
                rows += part.metadata.num_rows
        return rows

    def close(self) -> None:
        """Do nothing, as files are open only while they are read."""

    def _column(self, name: str, file: DataFile, stored: pa.Array | None, rows: int) -> pa.Array:
        type_ = self._schema.field(name).type
        if stored is not None and name not in file.partition:
            # Delta's timestamps are in microseconds, whatever an INT96 holds.
            return stored.cast(options=pc.CastOptions(type_, allow_time_truncate=True))
        return pa.repeat(pa.scalar(file.partition.get(name), type_), rows)


@contextmanager
def _opened(tree: FileSystem, path: str) -> Iterator[ParquetPart]:
    try:
        with tree.open(path) as stream:
            yield ParquetPart(stream, tree.shown(path), 1 << 16)
    except (OSError, pa.ArrowException) as error:
        raise ReadError(tree.shown(path), str(error).rstrip(".")) from None
