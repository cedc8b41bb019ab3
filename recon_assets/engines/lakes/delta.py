"""The Delta Lake engine, for tables on disk or in a bucket.

It reads through delta-rs. For an incremental run, and where delta-rs would misread the table, it
reads the data files itself.
"""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder

from recon_assets.canonical.types import Kind
from recon_assets.engines.account import Account
from recon_assets.engines.connections.urls import scrub
from recon_assets.engines.files.file import FileSystem
from recon_assets.engines.files.listing import file_system, is_in_a_bucket, split_version
from recon_assets.engines.files.parquet.part import ParquetPart, leaves_of
from recon_assets.engines.files.parquet.spark_calendar import LegacyCalendar
from recon_assets.engines.history import check_filter
from recon_assets.engines.protocol import Selection
from recon_assets.engines.scanning.reader import ArrowTable
from recon_assets.engines.sql.clauses import quoted
from recon_assets.spec.request import Endpoint
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InconclusiveError, InputError, ReadError

_MOST_FILE_ROWS = 65_536
_COMMIT_OR_CHECKPOINT = re.compile(r"([0-9]{20})\.(json|(checkpoint)\..*(parquet|json))")

if TYPE_CHECKING:
    from recon_assets.engines.files.buckets import Bucket

_MOST_BATCH_ROWS = 8192
_WIDENING = {"typeWidening", "typeWidening-preview"}  # which delta-rs cannot read
_PLAIN_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "columnMapping"}


@dataclass(frozen=True)
class DataFile:
    """A file as the log lists it. A file is never changed, so this identifies its rows."""

    path: str
    size: int
    written_at: int
    partition: Mapping[str, object]


def _path_of(uri: str) -> str:
    """Return a data file's name in its file system."""
    return uri.rpartition("://")[2]


def _log_digest(tree: FileSystem, table: str, version: int) -> str:
    """Hash the log of a version: its last checkpoint, and the commits since that checkpoint.

    The version number is not enough, because a table restored from a backup uses numbers again.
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


def _needs_its_calendar(tree: FileSystem, path: str, column: pa.Field) -> bool:
    """Return True if Spark's legacy calendar changes any value of this column in the file."""
    with _opened(tree, path) as part:
        for name in (one.name for one in part.reader.schema_arrow if _stores(one, column)):
            for batch in part.reader.iter_batches(columns=[name], use_threads=False):
                part.decoded(name, batch[name])
        return part.calendar.has_moved_a_value


def _stores(stored: pa.Field, column: pa.Field) -> bool:
    """Return True if a file's field stores the table's column, by name or by column mapping."""
    mapping, own = column.metadata or {}, stored.metadata or {}
    name = mapping.get(b"delta.columnMapping.physicalName", b"").decode() or column.name
    number = mapping.get(b"delta.columnMapping.id", b"")
    return bool(stored.name.lower() == name.lower() or own.get(b"PARQUET:field_id") == number)


def _data_files(
    actions: pa.Table, uris: Sequence[str], partitioned_by: Sequence[str]
) -> dict[str, DataFile] | None:
    """Match the log's add actions with the files' locations, or return None if that fails."""

    @cache
    def by_ending(depth: int) -> dict[tuple[str, ...], str]:
        """Index by the last parts of the path, since partitions can have files of one name."""
        return {PurePosixPath(path).parts[-depth:]: path for path in map(_path_of, uris)}

    files = {}
    # The other columns are statistics, which can hold dates that Python cannot.
    wanted = [
        "path",
        "size_bytes",
        "modification_time",
        *(f"partition.{n}" for n in partitioned_by),
    ]
    for action in actions.select(wanted).to_pylist() if uris else ():
        ending = PurePosixPath(unquote(_path_of(action["path"]))).parts
        if not (path := by_ending(len(ending)).get(ending)):
            return None
        values = {name: action[f"partition.{name}"] for name in partitioned_by}
        # The protocol says that an empty partition value is NULL.
        partition = {name: None if one in ("", b"") else one for name, one in values.items()}
        files[path] = DataFile(path, action["size_bytes"], action["modification_time"], partition)
    return files if len(files) == len(uris) else None


class DeltaFiles(ArrowTable):
    """Some of a table's data files, read directly in the table's schema."""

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
        """Return None. A data file never changes, so it needs no fingerprint here."""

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
                rows = max(1, min(batch_bytes // (row_bytes + 16 * len(names)), _MOST_FILE_ROWS))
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


@dataclass(frozen=True)
class _Footers:
    """What the footers of a table's data files say."""

    largest_row: int  # the highest mean row size of any row group, in bytes
    legacy: Sequence[str]  # the files in Spark's legacy calendar, and those that do not open


def open_table(endpoint: Endpoint) -> "Delta":
    return Delta(endpoint)


class Delta(ArrowTable):
    """A Delta table at one version: by default, the one that was current when it was opened."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._tree, path, self.label = file_system(endpoint)
        self._url, storage, version = "file://", None, split_version(endpoint.location)[1]
        uri = path
        if is_in_a_bucket(endpoint):
            bucket = cast("Bucket", self._tree)
            options = {**bucket.delta_options(), "timeout": f"{bucket.deadline:.0f}s"}
            storage = {name: given for name, given in options.items() if given}
            self._url, uri = endpoint.location, f"{bucket.scheme}://{path}"
        try:
            with self._errors():
                self._table = DeltaTable(uri, version, storage_options=storage)
                self._schema = schema = pa.schema(self._table.schema().to_arrow())
                self.stamp = _log_digest(self._tree, path, self._table.version())
        except ReadError as error:
            raise InputError(
                f"{self.label} is not a readable Delta table: {error.reason}.",
                quoting=[error.reason],  # which can quote a partition's value
            ) from None
        self.snapshot = f"version {self._table.version()}"
        super().__init__(self.label, schema, endpoint.where)
        self._features = set(self._table.protocol().reader_features or ())
        self._guesses: dict[Diagnostic, None] = {}
        self._same_in_both_calendars: set[str] = set()  # the columns that were checked
        mode = self._table.metadata().configuration.get("delta.columnMapping.mode", "none")
        self._is_mapped = mode.lower() != "none"
        strings = {c.name for c in self.columns if c.type.kind in (Kind.TEXT, Kind.BINARY)}
        self._empty_is_null = strings.intersection(self._table.metadata().partition_columns)

    def read(self, names: Sequence[str], batch_bytes: int) -> Iterator[pa.RecordBatch]:
        if self._is_misread and self._files is not None:
            yield from self.only(self._files).read(names, batch_bytes)
            return
        self._check_calendar(names)
        row_bytes = self._footers.largest_row + 16 * len(names)
        rows = max(1, min(batch_bytes // row_bytes, _MOST_BATCH_ROWS))
        selected = ", ".join(map(self._fetch, names))
        with self._errors():
            yield from map(pa.record_batch, self._query(selected, rows))

    def total_rows(self) -> int:
        if self._is_misread and self._files is not None:
            return self.only(self._files).total_rows()
        # With a column mapping and no statistics, the library cannot count without a column.
        partitions = self._table.metadata().partition_columns
        x = quoted(min(self._schema.names, key=partitions.__contains__), '"')
        count = (
            f"count({x}) + count(*) FILTER (WHERE {x} IS NULL)" if self._is_mapped else "count(*)"
        )
        with self._errors():
            counted = self._query(count, _MOST_BATCH_ROWS).read_all()
            return int(pa.table(counted).column(0)[0].as_py())

    def parts(self) -> dict[str, str]:
        """Return the data files as parts, or the whole version if they cannot be read directly."""
        check_filter(self._where, [column.name for column in self.columns])
        if self._files is None:
            return {"": ascii(self.stamp)}
        table = self._table.metadata().id
        return {name: ascii((table, file)) for name, file in self._files.items()}

    def only(self, parts: Collection[str]) -> ArrowTable:
        if self._files is None:
            return self
        files = [self._files[name] for name in parts]
        return DeltaFiles(self.label, self._schema, self._where, self._tree, files, self._guesses)

    def account(self, selection: Selection | None = None) -> Account:
        return Account(guessed=tuple(self._guesses))

    def close(self) -> None:
        """Do nothing, as files are open only while they are read."""

    def _check_calendar(self, names: Sequence[str]) -> None:
        """Refuse a column that needs Spark's legacy calendar, which delta-rs does not apply."""
        for field in map(self._schema.field, set(names) - self._same_in_both_calendars):
            has_times = any(map(pa.types.is_temporal, leaves_of(field.type)))
            for path in self._footers.legacy if has_times else ():
                if _needs_its_calendar(self._tree, path, field):
                    raise InconclusiveError(
                        "legacy_calendar",
                        f"Column {field.name!r} of {self.label} has dates before 1582-10-15 or "
                        "times before 1900 in Spark's legacy calendar, which Recon cannot apply "
                        "with this table's features. Exclude it, or read the table through Spark.",
                    )
            self._same_in_both_calendars.add(field.name)

    def _fetch(self, name: str) -> str:
        """Return the SQL that selects a column.

        The Delta protocol says that an empty partition value is NULL, but the library reads it as
        empty text, so the SQL converts it.
        """
        column = quoted(name, '"')
        if name not in self._empty_is_null:
            return column
        return f"CASE WHEN CAST({column} AS VARCHAR) <> '' THEN {column} END AS {column}"

    def _query(self, selected: str, batch_rows: int) -> Any:
        """Run a SELECT in one DataFusion partition, since each partition would read ahead."""
        builder = QueryBuilder()
        for setting in (f"batch_size = {batch_rows}", "target_partitions = 1"):
            builder.execute(f"SET datafusion.execution.{setting}").read_all()
        return builder.register("t", self._table).execute(f"SELECT {selected} FROM t")

    @cached_property
    def _files(self) -> dict[str, DataFile] | None:
        """The data files by path, or None if the table has a feature that only delta-rs applies."""
        if self._is_mapped or not self._features <= _PLAIN_FEATURES | _WIDENING:
            return None
        with self._errors():
            actions = pa.table(self._table.get_add_actions(flatten=True))
            uris = self._table.file_uris()
        return _data_files(actions, uris, self._table.metadata().partition_columns)

    @cached_property
    def _is_misread(self) -> bool:
        """Whether delta-rs would fail on the data files, or give their dates other values."""
        return bool(self._features & _WIDENING or self._footers.legacy)

    @cached_property
    def _footers(self) -> _Footers:
        largest, legacy = 0, []
        for path in map(_path_of, self._table.file_uris()):
            try:
                with self._tree.open(path) as stream:
                    footer = pq.read_metadata(stream)
            except (InputError, OSError, pa.ArrowException):  # the read will report it
                legacy.append(path)
                continue
            groups = map(footer.row_group, range(footer.num_row_groups))
            sizes = (group.total_byte_size // max(1, group.num_rows) for group in groups)
            largest = max(largest, *sizes, 0)
            calendar = LegacyCalendar.of(path, footer.metadata or {})
            legacy += [path] if calendar.in_dates or calendar.in_int96 else []
        return _Footers(largest, legacy)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # delta-rs raises a bare Exception for its engine's errors
            message = " ".join(scrub(str(error), self._url).split()).partition(" 0: <unknown>")[0]
            raise ReadError(self.label, message.rstrip(".")) from None
