"""Lists the files at a location: as the parts of one table, or as a folder of tables."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from urllib.parse import unquote

from recon_assets.engines.account import Account
from recon_assets.engines.catalog import Catalog, Database, find_table
from recon_assets.engines.connections.urls import scheme_of
from recon_assets.engines.files.commit_logs import Commits, consult_logs
from recon_assets.engines.files.file import (
    Disk,
    File,
    FileSystem,
    is_bookkeeping,
    withheld,
    without_suffix,
)
from recon_assets.engines.files.partitions import partition_conflict
from recon_assets.spec import names
from recon_assets.spec.request import Endpoint
from recon_assets.support.diagnostics import Diagnostic, counted
from recon_assets.support.errors import InputError

BUCKETS = {  # by scheme, the class in `buckets`
    "s3": "S3Bucket",
    **dict.fromkeys(("az", "abfs", "abfss"), "AzureContainer"),
    **dict.fromkeys(("gs", "gcs"), "GoogleBucket"),
}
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
    *(".zip", ".7z", ".tar", ".tgz", ".lz4", ".lzo", ".snappy", ".deflate"),
}
# A folder of data files often holds a JSON manifest or a spreadsheet of notes too.
_FOLDER_FORMATS = ({"parquet", "csv"}, {"json", "xlsx"})
# Files that describe the data. Any other file that is not read, and not empty, may hold rows.
_DESCRIPTION = re.compile(
    r".*\.(md|rst|pdf|docx?|png|jpe?g|svg|log|py|sh|ipynb|ya?ml|toml|ini|avsc|crc|md5|sha[0-9]*|sig)"
    r"|(.*[._-])?(readme|license|notes?|manifest|metadata|schema|checksums?|(md5|sha[0-9]+)sums)"
    r"(\.(txt|json|xml|html|sql|xlsx))?|thumbs\.db",
    flags=re.IGNORECASE,
)

_VERSION = re.compile(r"([?&])version=(-?[0-9]{1,19})(&|$)")

# The names that writers give to the parts of one table, and to its partitions and logs.
_PART = re.compile(r"(?i)(part|data)[-_.]?[0-9].*|[0-9].*|[0-9a-f]{8}.*|.*=.*")
_ONE_TABLE = {"_delta_log"}, {"_spark_metadata"}, {"data", "metadata"}
_EXPANSION = 8  # about how much larger rows are in memory than in a compressed file


@dataclass(frozen=True)
class Listing:
    """The files of one table, the engine that reads them, and an account of those left out."""

    engine: str
    label: str
    files: tuple[File, ...] = ()
    account: Account = field(default_factory=Account)

    @property
    def stamp(self) -> Hashable:
        """A value that changes whenever one of the files does."""
        return tuple((PurePath(f.name).name, *f.partition.items(), f.stamp) for f in self.files)


def is_in_a_bucket(endpoint: Endpoint) -> bool:
    return scheme_of(endpoint.location) in BUCKETS


def list_files(endpoint: Endpoint) -> Listing:
    """List the data files at an endpoint's location, on disk or in a bucket."""
    with read_errors():
        listing = _list(*file_system(endpoint))
    if split_version(endpoint.location)[1] is not None and listing.files:
        raise InputError(f"{listing.label} has no versions. Only Delta and Iceberg tables do.")
    return listing


def file_system(endpoint: Endpoint) -> tuple[FileSystem, str, str]:
    """Return the file system that an endpoint is on, its path there, and its label."""
    endpoint = replace(endpoint, location=split_version(endpoint.location)[0])
    if not (kind := BUCKETS.get(scheme_of(endpoint.location) or "")):
        label = withheld(endpoint.location, endpoint.sensitive)
        return Disk(is_sensitive=bool(endpoint.sensitive)), str(endpoint.path), label
    from recon_assets.engines.files import buckets  # loads Arrow's file systems

    bucket: buckets.Bucket = getattr(buckets, kind)(endpoint)
    return bucket, bucket.path, f"{bucket.scheme}://{withheld(bucket.path, endpoint.sensitive)}"


@contextmanager
def read_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        said = f"{error.filename}: {error.strerror}" if error.filename else f"a file: {error}"
        raise InputError(f"Cannot read {said}.") from None


def _list(tree: FileSystem, pattern: str, label: str) -> Listing:
    if tree.is_folder(f"{pattern}/_delta_log"):
        return Listing("delta", label)
    root, found = tree.find(pattern)
    if found == [pattern] and pattern.endswith(".metadata.json") and _is_iceberg(tree, pattern):
        return Listing("iceberg", label)
    if found == [pattern]:
        engine, wanted = _engine_of(tree, pattern) or _default_engine(tree, pattern), found
    else:
        engine, wanted = _data_files(tree, root, sorted(set(found)), label)
    commits = consult_logs(tree, wanted, parquet=engine == "parquet")
    uncommitted = set(commits.uncommitted)
    if uncommitted.issuperset(wanted):
        raise InputError(f"{label} holds no file that Spark has committed to `_spark_metadata`.")
    files = (
        File(name, tree, _partition(tree, name, root), tree.stamp(name))
        for name in wanted
        if name not in uncommitted
    )
    others = sorted(set(found).difference(wanted))
    # A committed file outside the location was not asked for, so it does not count as lost.
    inside = f"{tree.real(root)}/" if tree.is_folder(pattern) else None
    lost = [path for path in commits.lost if inside and path.startswith(inside)]
    return Listing(engine, label, tuple(files), _account(tree, others, replace(commits, lost=lost)))


def _is_iceberg(tree: FileSystem, name: str) -> bool:
    """Return True if a file holds Iceberg metadata, and not JSON rows under the same suffix."""
    with tree.open(name) as stream:
        head = stream.read(1 << 20)
    return name.endswith(".gz.metadata.json") or b'"last-column-id"' in head


def _data_files(tree: FileSystem, root: str, found: list[str], label: str) -> tuple[str, list[str]]:
    """Return the engine for a folder's data, and its files. Like Spark, skip hidden files."""
    shown = (n for n in found if not any(map(_is_hidden, PurePath(n).relative_to(root).parts)))
    engines = {name: _engine_of(tree, name) for name in shown}
    if len(set(filter(None, engines.values()))) > 1:  # an empty file has no format
        engines = {name: engine for name, engine in engines.items() if _has_bytes(tree, name)}
    formats = next(
        filter(None, (rank.intersection(engines.values()) for rank in _FOLDER_FORMATS)), set()
    )
    if len(formats) != 1:
        problem = f"both {' and '.join(sorted(formats))} files" if formats else "no data file"
        raise InputError(
            f"{label} holds {problem}. Name the files with a glob such as 'data/*.csv'."
        )
    engine = formats.pop()
    return engine, [name for name in engines if engines[name] == engine]


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def ignored_files(shown: Iterable[str]) -> list[Diagnostic]:
    return _entry("ignored_files", shown, "{files} with no rows skipped: {names}.")


def _entry(code: str, shown: Iterable[str], message: str) -> list[Diagnostic]:
    paths = list(shown)
    listed = names.listed([PurePath(path).name for path in paths])
    said = message.format(files=counted(len(paths), "file"), names=listed)
    return [Diagnostic(code, said)] if paths else []


def _account(tree: FileSystem, others: list[str], commits: Commits) -> Account:
    described = [name for name in others if not _may_hold_rows(tree, name)]
    unread = sorted(set(others).difference(described))
    return Account(
        unread=(
            *_entry(
                "unread_files",
                map(tree.shown, unread),
                "{files} that may hold rows would not be read (hidden, or in another format): "
                "{names}. Convert, rename or move them, or name only the others with a glob.",
            ),
            *_entry(
                "unread_files",
                map(tree.shown, commits.lost),
                "{files} that Spark committed cannot be found: {names}.",
            ),
        ),
        guessed=(
            *ignored_files(map(tree.shown, described)),
            *_entry(
                "uncommitted_files",
                map(tree.shown, commits.uncommitted),
                "{files} not read, as Spark never committed them: {names}.",
            ),
            *_entry(
                "unsearched_folders",
                map(tree.shown, commits.unsearched),
                "this user cannot list some folders above the files, so Recon could not check "
                "them for a table's log: {names}.",
            ),
        ),
    )


def is_description(name: str) -> bool:
    """Return True if a file's name marks it as documentation, and not as a table."""
    return bool(_DESCRIPTION.fullmatch(name)) and _suffix(name) not in _ENGINE_OF_SUFFIX


def _may_hold_rows(tree: FileSystem, name: str) -> bool:
    return not _DESCRIPTION.fullmatch(PurePath(name).name) and _has_bytes(tree, name)


def _has_bytes(tree: FileSystem, name: str) -> bool:
    with tree.open(name) as stream:
        return bool(stream.size())


def _engine_of(tree: FileSystem, name: str) -> str | None:
    if engine := _ENGINE_OF_SUFFIX.get(_suffix(name)):
        return engine
    with tree.open(name) as stream:
        head = stream.read(16)
    known = (
        engine for (at, magic), engine in _ENGINE_OF_MAGIC.items() if head.startswith(magic, at)
    )
    return next(known, _DATABASE_OF_SUFFIX.get(_suffix(name)))


def _default_engine(tree: FileSystem, name: str) -> str:
    if _suffix(name) in _OTHER_FORMATS:
        raise InputError(
            f"There is no reader for {tree.shown(name)}. Save it as CSV, xlsx, JSON or Parquet."
        )
    return "csv"


def _suffix(name: str) -> str:
    return PurePath(without_suffix(name.lower())).suffix


def _partition(tree: FileSystem, file: str, root: str) -> dict[str, str | None]:
    """Return a file's partition values, from the name=value folders between it and the root."""
    partition: dict[str, str | None] = {}
    for folder in PurePath(file).relative_to(root).parent.parts:
        name, is_pair, encoded = folder.partition("=")
        value = None if encoded == _HIVE_NULL else unquote(encoded, errors="surrogateescape")
        if is_pair and partition.setdefault(unquote(name), value) != value:
            raise partition_conflict(tree.shown(file), unquote(name))
    return partition


def split_version(location: str) -> tuple[str, int | None]:
    """Split the option `version=N` of a Delta or Iceberg table from its path or URL."""
    if not (found := _VERSION.search(location)):
        return location, None
    before, after = location[: found.start()], location[found.end() :]
    return before + (found[1] if after else "") + after, int(found[2])


def open_folder(endpoint: Endpoint) -> "Folder | None":
    """List a folder. Return None for a file, a glob, or a table that keeps a log."""
    with read_errors():
        tree, path, label = file_system(endpoint)
        entries = tree.sizes_in(path) if tree.is_folder(path) else {}
    is_one_table = any(marks <= entries.keys() for marks in _ONE_TABLE)
    return Folder(label, entries) if entries and not is_one_table else None


class Folder(Database):
    """A folder read as a database. Each subfolder is a table, as is each file, less its suffix."""

    def __init__(self, label: str, entries: Mapping[str, int | None]) -> None:
        self._entries = entries
        others = {
            name: "folder" if size is None else "file"
            for name, size in sorted(entries.items())
            if is_bookkeeping(name) or (size is not None and is_description(name))
        }
        stems = {
            name: name if size is None else PurePath(without_suffix(name)).stem
            for name, size in entries.items()
            if name not in others
        }
        times = Counter(stems.values())
        self._tables = {stem if times[stem] == 1 else name: name for name, stem in stems.items()}
        super().__init__(label, Catalog(sorted(self._tables), others))

    @property
    def holds_parts(self) -> bool:
        """Whether the entries' names show them to be the parts of a single table."""
        return all(map(_PART.fullmatch, self._tables))

    def has_among_others(self, table: str) -> bool:
        """Return True if a subfolder has the table's name, and other entries lie beside it.

        A file with that name does not count, since it may be one part of the table.
        """
        found = [self._tables[name] for name in names.matches(table, self._tables)]
        return len(found) == 1 < len(self._tables) and self._entries[found[0]] is None

    def endpoint_of(self, endpoint: Endpoint, table: str) -> Endpoint:
        tables = self._tables
        if endpoint.sensitive and not names.matches(table, tables):  # the error lists the others
            tables = {withheld(shown): name for shown, name in tables.items()}
        name = find_table(table, tables, self.label)
        if is_in_a_bucket(endpoint):
            from recon_assets.engines.files.buckets import url_inside

            location = url_inside(endpoint.location, name)
        else:
            location = f"{endpoint.location.rstrip('/')}/{name}"
        return replace(endpoint, location=location, table=None, schema=None)

    def sizes(self, tables: Collection[str]) -> dict[str, int]:
        sizes = ((table, self._entries.get(self._tables.get(table, ""))) for table in tables)
        return {table: _EXPANSION * size for table, size in sizes if size is not None}
