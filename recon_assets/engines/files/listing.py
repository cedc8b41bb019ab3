"""Which files a path, folder or glob means, and what format they are in."""

import glob
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from recon_assets.errors import InconclusiveError, InputError
from recon_assets.spec.request import Endpoint

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_ENGINE_OF_MAGIC = {b"PAR1": "parquet", b"SQLite format 3\0": "sqlite"}
_ENGINE_OF_SUFFIX = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".sqlite", ".sqlite3", ".db"), "sqlite"),
    **dict.fromkeys((".csv", ".tsv", ".psv", ".tab"), "csv"),
}
_OTHER_FORMATS = {
    *(".xlsx", ".xlsm", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".xml"),
    *(".duckdb", ".orc", ".avro", ".arrow", ".feather", ".zip", ".zst", ".bz2", ".xz"),
}


@dataclass(frozen=True)
class File:
    path: Path
    partition: Mapping[str, str | None] = field(compare=False)  # from name=value folders
    stamp: tuple[int, int, int]

    def check_unchanged(self) -> None:
        """Files have no snapshot, so one that changes during a run voids it."""
        if not self.path.exists() or _stamp(self.path) != self.stamp:
            raise InconclusiveError(
                "file_changed",
                f"{self.path} changed while it was being read. Run again once it is written.",
            )


@dataclass(frozen=True)
class Listing:
    engine: str
    files: tuple[File, ...]
    ignored: tuple[Path, ...] = ()


def list_files(endpoint: Endpoint) -> Listing:
    try:
        return _list(endpoint.path)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None


def _list(path: Path) -> Listing:
    if path.is_file():
        return Listing(_engine_of(path) or _by_default(path), (File(path, {}, _stamp(path)),))
    if path.is_dir():
        root, paths = path, sorted(_walk(path))
    elif path.exists():
        raise InputError(f"{path} is not a regular file. It is read more than once: save it first.")
    elif glob.has_magic(str(path)):
        root = next(parent for parent in path.parents if not glob.has_magic(str(parent)))
        paths = sorted(set(_expand(path, root)))
    else:
        raise InputError(f"There is no file, folder or resource named {path}. Check the spelling.")
    _refuse_table_formats(root)
    engines = {found: _engine_of(found) for found in paths}
    formats = {"parquet", "csv"}.intersection(engines.values())
    if len(formats) != 1:
        problem = "both Parquet and CSV files" if formats else "no Parquet or CSV file"
        raise InputError(
            f"{path} holds {problem}. Name the files with a glob such as 'data/*.csv'."
        )
    engine = formats.pop()
    files = (
        File(found, _partition(found.relative_to(root)), _stamp(found))
        for found in paths
        if engines[found] == engine
    )
    ignored = (found for found in paths if engines[found] != engine)
    return Listing(engine, tuple(files), tuple(ignored))


def _walk(folder: Path) -> Iterator[Path]:
    for entry in folder.iterdir():
        if not _is_bookkeeping(entry.name):
            yield from _walk(entry) if entry.is_dir() else [entry]


def _expand(pattern: Path, root: Path) -> Iterator[Path]:
    for match in map(Path, glob.iglob(str(pattern), recursive=True)):  # noqa: PTH207
        if not any(map(_is_bookkeeping, match.relative_to(root).parts)):
            yield from _walk(match) if match.is_dir() else [match]


def _is_bookkeeping(name: str) -> bool:
    """Such as _SUCCESS, _temporary and .part-0.crc, which Spark and Hive also pass over."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _refuse_table_formats(root: Path) -> None:
    if (
        (root / "_delta_log").is_dir()
        or (root / ".hoodie").is_dir()
        or any(root.glob("metadata/*.metadata.json"))
    ):
        raise InputError(
            f"{root} is a Delta, Hudi or Iceberg table, whose files also hold deleted rows. "
            "Export its current version to Parquet and compare that."
        )


def _engine_of(path: Path) -> str | None:
    if engine := _ENGINE_OF_SUFFIX.get(_suffix(path)):
        return engine
    with path.open("rb") as file:
        head = file.read(16)
    return next((name for magic, name in _ENGINE_OF_MAGIC.items() if head.startswith(magic)), None)


def _by_default(path: Path) -> str:
    if _suffix(path) in _OTHER_FORMATS:
        raise InputError(f"There is no reader for {path}. Save it as CSV or Parquet.")
    return "csv"


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _partition(relative: Path) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in relative.parent.parts if "=" in folder)
    return {
        unquote(name): None if value == _HIVE_NULL else unquote(value, errors="surrogateescape")
        for name, value in pairs
    }


def _stamp(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
