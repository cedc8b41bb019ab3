"""The files that a run writes: its breaks and digests, and the baseline for the next run.

Breaks and digests are streamed to CSV, Parquet or JSON Lines. docs/cli.md has the columns.
"""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical.cells import matching
from recon_assets.compare.breaks.records import SHOWN_SCHEMA
from recon_assets.compare.execution.sinks import Sink
from recon_assets.compare.incremental.carry import Incremental
from recon_assets.compare.runtime.spill import Spill, SpilledTables
from recon_assets.engines.connections.urls import public, scheme_of
from recon_assets.pipeline.job import Job
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InconclusiveError, InputError

_ROW_GROUP_BYTES = 8_000_000
_FORMULA = r"(?s)[ ]*[=+\-@\t\r].*|'.*"
_NEGATIVE_NUMBER = r"-[0-9]+(\.[0-9]+)?(e[+-]?[0-9]+)?"
NAMED_SCHEMA = pa.schema([("table", pa.large_string()), *SHOWN_SCHEMA])


class _BreakFileFormat(Protocol):
    def write(self, rows: pa.Table) -> None: ...

    def close(self) -> None: ...


class _Parquet:
    def __init__(self, file: IO[bytes], schema: pa.Schema) -> None:
        import pyarrow.parquet as pq

        self._writer = pq.ParquetWriter(file, schema, use_dictionary=False, write_statistics=False)
        self._held: list[pa.Table] = []
        self._held_bytes = 0

    def write(self, rows: pa.Table) -> None:
        self._held.append(rows)
        self._held_bytes += rows.get_total_buffer_size()
        if self._held_bytes >= _ROW_GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        with self._writer:
            self._flush()

    def _flush(self) -> None:
        held, self._held, self._held_bytes = self._held, [], 0
        if held:
            self._writer.write_table(pa.concat_tables(held))


class _Csv:
    """A CSV writer. NULL is an unquoted empty cell, and a formula gets a leading `'`."""

    def __init__(self, file: IO[bytes], schema: pa.Schema) -> None:
        from pyarrow import csv

        self._writer = csv.CSVWriter(
            file, pa.schema(dict.fromkeys(schema.names, pa.large_string()))
        )

    def write(self, rows: pa.Table) -> None:
        texts = [_joined(column) if column.type.num_fields else column for column in rows.columns]
        self._writer.write_table(pa.table(list(map(_escape_formulas, texts)), rows.schema.names))

    def close(self) -> None:
        self._writer.close()


class _JsonLines:
    def __init__(self, file: IO[bytes], schema: pa.Schema) -> None:
        self._file = file

    def write(self, rows: pa.Table) -> None:
        import polars as pl

        self._file.write(pl.DataFrame(rows).write_ndjson().encode())

    def close(self) -> None:
        pass


_FORMATS: dict[str, Callable[[IO[bytes], pa.Schema], _BreakFileFormat]] = {
    ".csv": _Csv,
    ".parquet": _Parquet,
    ".jsonl": _JsonLines,
    ".ndjson": _JsonLines,
}


def check_table_file(path: Path) -> None:
    check_writable(path, _FORMATS)


def check_writable(path: Path, suffixes: Collection[str]) -> None:
    """Refuse a file whose suffix names no format, or whose folder is not there."""
    if path.suffix.lower() not in suffixes:
        *others, last = (suffix for suffix in suffixes if suffix != ".ndjson")
        endings = " or ".join(filter(None, [", ".join(others), last]))
        raise InputError(f"Cannot tell the format of {path}. End it in {endings}.")
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Write a file atomically, so that a run that fails leaves any earlier file as it was."""
    try:
        descriptor, partial = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    try:
        with _write_errors(path):
            with os.fdopen(descriptor, "wb") as file:
                yield file
            Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)


@contextmanager
def open_table_file(path: Path, schema: pa.Schema) -> Iterator[Sink]:
    """Open a sink that writes the file atomically, in the format that its suffix names."""
    with atomic_write(path) as file, closing(_FORMATS[path.suffix.lower()](file, schema)) as writer:
        yield _TableFile(path, writer, schema)


class _TableFile:
    def __init__(self, path: Path, writer: _BreakFileFormat, schema: pa.Schema) -> None:
        self._path, self._writer, self._schema = path, writer, schema

    def write(self, rows: pa.Table) -> None:
        with _write_errors(self._path):
            self._writer.write(completed(rows, self._schema))


def completed(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return the rows in the full schema, with NULL in the columns that they lack."""
    present, nothing = set(rows.schema.names), pa.nulls(len(rows), pa.large_string())
    return pa.table([rows[n] if n in present else nothing for n in schema.names], schema=schema)


@contextmanager
def _write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InconclusiveError(
            "not_stored",
            f"{path} could not be written: {error.strerror or error}.",
        ) from None


def _joined(lists: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.binary_join(lists, pa.scalar(", ", pa.large_string()))


def _escape_formulas(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put `'` before text that a spreadsheet would run as a formula, or that starts with `'`."""
    risky = matching(texts, _FORMULA)
    if not risky.any():
        return texts
    risky = risky & ~matching(texts, _NEGATIVE_NUMBER)
    return pc.if_else(risky, pc.binary_replace_slice(texts, 0, 0, "'"), texts)


class BreakRecords:
    """The break records of each table, in one spill file."""

    def __init__(self) -> None:
        self._spill = Spill()
        self._tables: dict[str, SpilledTables] = {}

    def of(self, table: str) -> SpilledTables:
        return self._tables.setdefault(table, SpilledTables(self._spill))

    def named(self, tables: Iterable[str]) -> Iterator[pa.Table]:
        """Yield the records of these tables in turn, in `NAMED_SCHEMA`."""
        for table in tables:
            for rows in self.of(table):
                name = pa.repeat(pa.scalar(table, pa.large_string()), len(rows))
                yield rows.append_column("table", name).select(NAMED_SCHEMA.names)

    def close(self) -> None:
        self._spill.close()


class BaselineFile:
    """A `BaselineStore` in a file."""

    def __init__(self, folder: Path, source: Endpoint, target: Endpoint) -> None:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot keep state in {folder}: {error.strerror}.") from None
        sides = [
            (
                public(one.location) if scheme_of(one.location) else one.location,
                one.schema,
                one.table,
            )
            for one in (source, target)
        ]
        self._path = folder / f"{hashlib.sha256(json.dumps(sides).encode()).hexdigest()[:32]}.state"

    def load(self) -> bytes | None:
        try:
            return self._path.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(f"Cannot read {self._path}: {error.strerror}.") from None

    def save(self, data: bytes, *, is_fresh: bool) -> None:
        with atomic_write(self._path) as file:
            file.write(data)

    def drop(self) -> None:
        try:
            self._path.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"Cannot remove {self._path}: {error.strerror}.") from None


def in_folder(
    folder: Path, run_id: str, *, fresh: bool = False
) -> Callable[[Job, str], Incremental]:
    """Return a job's `incremental`, for baselines in this folder."""
    return lambda job, target: Incremental(
        BaselineFile(folder, job.source, job.targets[target]), run_id, fresh
    )
