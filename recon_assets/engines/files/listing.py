"""Which files a path, folder or glob means, and what format they are in."""

from dataclasses import dataclass
from pathlib import PurePath
from urllib.parse import unquote

from recon_assets import names
from recon_assets.diagnostics import Diagnostic, counted
from recon_assets.engines.files.file import Disk, File, Tree
from recon_assets.errors import InputError
from recon_assets.spec.request import Endpoint

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_ENGINE_OF_MAGIC = {
    (0, b"PAR1"): "parquet",
    (0, b"SQLite format 3\0"): "sqlite",
    (8, b"DUCK"): "duckdb",
}
_ENGINE_OF_SUFFIX = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".csv", ".tsv", ".psv", ".tab"), "csv"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
}
_DATABASE_OF_SUFFIX = {".duckdb": "duckdb"} | dict.fromkeys(
    (".sqlite", ".sqlite3", ".db"), "sqlite"
)
_OTHER_FORMATS = {
    *(".xls", ".xlsb", ".ods", ".xml", ".orc", ".avro", ".arrow", ".feather"),
    *(".zip", ".zst", ".bz2", ".xz"),
}
# A folder of data files often holds a JSON manifest or a spreadsheet of notes too.
_FOLDER_FORMATS = ({"parquet", "csv"}, {"json", "xlsx"})


@dataclass(frozen=True)
class Listing:
    engine: str
    label: str
    files: tuple[File, ...] = ()
    ignored: tuple[str, ...] = ()

    def diagnostics(self) -> list[Diagnostic]:
        if not (ignored := [PurePath(name).name for name in self.ignored]):
            return []
        message = (
            f"{counted(len(ignored), 'file')} of another format not read: {names.listed(ignored)}."
        )
        return [Diagnostic("ignored_files", message)]


def is_on_s3(endpoint: Endpoint) -> bool:
    return endpoint.location.lower().startswith("s3://")


def list_files(endpoint: Endpoint) -> Listing:
    try:
        if not is_on_s3(endpoint):
            return _list(Disk(), str(endpoint.path), endpoint.location)
        from recon_assets.engines.files.s3 import Bucket

        bucket = Bucket(endpoint.location)
        return _list(bucket, bucket.path, bucket.shown(bucket.path))
    except OSError as error:
        said = f"{error.filename}: {error.strerror}" if error.filename else f"a file: {error}"
        raise InputError(f"Cannot read {said}.") from None


def _list(tree: Tree, pattern: str, label: str) -> Listing:
    if tree.is_folder(f"{pattern}/_delta_log"):
        return Listing("delta", label)
    root, found = tree.find(pattern)
    if found == [pattern]:
        file = File(pattern, tree, {}, tree.stamp(pattern))
        return Listing(_engine_of(tree, pattern) or _by_default(file), label, (file,))
    engines = {name: _engine_of(tree, name) for name in sorted(set(found))}
    _refuse_table_formats(tree, root, found)
    formats = next(
        filter(None, (rank.intersection(engines.values()) for rank in _FOLDER_FORMATS)), set()
    )
    if len(formats) != 1:
        problem = f"both {' and '.join(sorted(formats))} files" if formats else "no data file"
        raise InputError(
            f"{label} holds {problem}. Name the files with a glob such as 'data/*.csv'."
        )
    engine = formats.pop()
    files = (
        File(name, tree, _partition(PurePath(name).relative_to(root)), tree.stamp(name))
        for name in engines
        if engines[name] == engine
    )
    ignored = (name for name in engines if engines[name] != engine)
    return Listing(engine, label, tuple(files), tuple(ignored))


def _refuse_table_formats(tree: Tree, root: str, found: list[str]) -> None:
    """Their folders also hold the files of rows that were deleted."""
    if tree.is_folder(f"{root}/_delta_log"):
        raise InputError(f"{tree.shown(root)} is a Delta table. Name its folder, with no glob.")
    if tree.is_folder(f"{root}/.hoodie") or any(n.endswith(".metadata.json") for n in found):
        raise InputError(
            f"{tree.shown(root)} is a Hudi or Iceberg table, whose files also hold deleted rows. "
            "Export its current version to Parquet and compare that."
        )


def _engine_of(tree: Tree, name: str) -> str | None:
    if engine := _ENGINE_OF_SUFFIX.get(_suffix(name)):
        return engine
    with tree.open(name) as stream:
        head = stream.read(16)
    known = (
        engine for (at, magic), engine in _ENGINE_OF_MAGIC.items() if head.startswith(magic, at)
    )
    return next(known, _DATABASE_OF_SUFFIX.get(_suffix(name)))


def _by_default(file: File) -> str:
    if _suffix(file.name) in _OTHER_FORMATS:
        raise InputError(f"There is no reader for {file}. Save it as CSV, xlsx, JSON or Parquet.")
    return "csv"


def _suffix(name: str) -> str:
    return PurePath(name.lower().removesuffix(".gz")).suffix


def _partition(relative: PurePath) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in relative.parent.parts if "=" in folder)
    return {
        unquote(name): None if value == _HIVE_NULL else unquote(value, errors="surrogateescape")
        for name, value in pairs
    }
