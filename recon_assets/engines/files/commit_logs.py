"""Checks data files against the commit logs that their writers keep.

A folder with such a log also holds files that were deleted, replaced or never committed. Recon
applies Spark's streaming log, and refuses a file that Databricks' markers show to be stale. It also
refuses the files of a table format such as Delta or Iceberg, even if the location names only one
subfolder or file.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import PurePosixPath
from urllib.parse import unquote

from recon_assets.engines.files.file import FileSystem
from recon_assets.support.errors import InputError

_SPARK_LOG = "_spark_metadata"
_SPARK_BATCH = re.compile(r"([0-9]+)(\.compact)?")
_ICEBERG_METADATA = re.compile(r".*\.metadata\.json(\.gz)?")
_DATABRICKS_PART = re.compile(r"-tid-([0-9]+)-")
_FORMATS_BY_PATH = {
    "Hive ACID": re.compile(r"/(base|(delete_)?delta_[0-9]{7,})_[0-9]{7,}(_v?[0-9]+)*/"),
    "DuckLake": re.compile(r"/ducklake-[0-9a-f-]{36}(-delete)?\.parquet$"),
    "Paimon": re.compile(r"/bucket-[0-9]+/(data|changelog)-[0-9a-f-]{36}-[0-9]+\.parquet$"),
}


@dataclass
class Commits:
    """What the commit logs in the folders above some files say about those files."""

    uncommitted: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)  # committed, and not among the files
    unsearched: list[str] = field(default_factory=list)  # folders that the user may not list


def consult_logs(tree: FileSystem, files: Sequence[str], *, parquet: bool) -> Commits:
    """Check the files against any commit log in the folders above them.

    Delta, Hudi and Iceberg logs are looked for only if the files are Parquet.
    """
    real = {tree.real(name): name for name in files}
    below = defaultdict(list)
    for path in real:
        for parent in PurePosixPath(path).parents[:-1]:
            below[str(parent)].append(path)
    commits = Commits()
    for folder, paths in below.items():
        try:
            table_format = _table_format(tree, folder) if parquet else None
            is_sink = tree.is_folder(f"{folder}/{_SPARK_LOG}")
        except (InputError, PermissionError):
            commits.unsearched.append(folder)
            continue
        if table_format:
            raise _part_of_a_table(tree.shown(folder), table_format)
        if is_sink:
            committed = _committed_by_spark(tree, folder)
            commits.uncommitted += (real[path] for path in paths if path not in committed)
            commits.lost += sorted(committed.difference(paths))
    for path, name in real.items():
        for table_format, pattern in _FORMATS_BY_PATH.items():
            if pattern.search(path):
                raise _part_of_a_table(f"The folder of {tree.shown(name)}", table_format)
    _check_databricks_commits(tree, list(real))
    return commits


def _table_format(tree: FileSystem, folder: str) -> str | None:
    if tree.is_folder(f"{folder}/_delta_log"):
        return "Delta"
    if tree.is_folder(f"{folder}/.hoodie"):
        return "Hudi"
    metadata = f"{folder}/metadata"
    if tree.is_folder(metadata) and any(map(_ICEBERG_METADATA.fullmatch, tree.names_in(metadata))):
        return "Iceberg"
    return None


def _part_of_a_table(folder: str, table_format: str) -> InputError:
    advice = {
        "Delta": "Name exactly that folder, and choose rows with a filter.",
        "Iceberg": "Name its current file in metadata/, or its catalog.",
    }.get(table_format, "Export its current version to Parquet and compare that.")
    article = "an" if table_format == "Iceberg" else "a"
    return InputError(
        f"{folder} is {article} {table_format} table, whose files also hold deleted rows. {advice}"
    )


def _committed_by_spark(tree: FileSystem, sink: str) -> set[str]:
    """Return the paths that a streaming sink's log adds and does not delete."""
    committed = set()
    for batch in _spark_batches(tree, f"{sink}/{_SPARK_LOG}"):
        try:
            with tree.open(batch) as stream:
                version, *lines = stream.read().splitlines()
            if version.strip() != b"v1":
                raise ValueError("an unknown version")
            for entry in map(json.loads, filter(None, lines)):
                path = f"{sink}/{_relative_to_sink(entry['path'], sink)}"
                committed.add(path) if entry["action"] == "add" else committed.discard(path)
        except (ValueError, LookupError, TypeError):
            raise _unreadable_log(tree, batch, "it is damaged, or of a later version") from None
    return committed


def _spark_batches(tree: FileSystem, log: str) -> Iterator[str]:
    """Yield the log's last compacted batch, which includes all earlier ones, and those after it."""
    found = list(filter(None, map(_SPARK_BATCH.fullmatch, tree.names_in(log))))
    names = {int(match[1]): match[0] for match in sorted(found, key=lambda match: match[0])}
    first = max((int(match[1]) for match in found if match[2]), default=0)
    for number in range(first, max(names, default=-1) + 1):
        if number not in names:
            raise _unreadable_log(tree, log, f"batch {number} is missing")
        yield f"{log}/{names[number]}"


def _relative_to_sink(uri: str, sink: str) -> str:
    """Return a logged file's path relative to the sink: its partition folders and name.

    The rest is dropped, because the log keeps the old path of a sink that was moved.
    """
    *folders, name = unquote(uri).split("/")
    own = PurePosixPath(sink).name
    partitions = list(takewhile(lambda folder: "=" in folder and folder != own, reversed(folders)))
    return "/".join([*reversed(partitions), name])


def _check_databricks_commits(tree: FileSystem, paths: Sequence[str]) -> None:
    """Refuse a file that Databricks replaced or never committed.

    Databricks puts a transaction id in each file's name, and commits it with a marker file in the
    same folder.
    """
    by_folder = defaultdict(list)
    for path in map(PurePosixPath, paths):
        if part := _DATABRICKS_PART.search(path.name):
            by_folder[str(path.parent)].append((path.name, part[1]))
    for folder, parts in by_folder.items():
        markers = set(tree.names_in(folder))
        logs = {
            name: _databricks_commit(tree, f"{folder}/{name}")
            for name in markers
            if name.startswith("_committed_")
        }
        removed = {name for _, gone in logs.values() for name in gone}
        for name, transaction in parts:
            commit = logs.get(f"_committed_{transaction}")
            left_behind = name not in commit[0] if commit else f"_started_{transaction}" in markers
            if left_behind or name in removed:
                raise InputError(
                    f"{tree.shown(folder)}/{name} was replaced or never committed, as Databricks' "
                    "markers beside it show. Run VACUUM on the folder, and compare it again."
                )


def _databricks_commit(tree: FileSystem, marker: str) -> tuple[set[str], set[str]]:
    """Return the names of the files that a commit added, and of those that it removed."""
    try:
        with tree.open(marker) as stream:
            commit = json.loads(stream.read())
        return set(commit.get("added", ())), set(commit.get("removed", ()))
    except (ValueError, AttributeError, TypeError):
        raise _unreadable_log(tree, marker, "it is damaged") from None


def _unreadable_log(tree: FileSystem, name: str, reason: str) -> InputError:
    return InputError(
        f"Cannot tell from {tree.shown(name)} which files were committed: {reason}. Copy the "
        "folder again, with its log."
    )
