"""Reads a folder as a database, in which each file or subfolder is a table."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import PurePath

from recon_assets.engines.catalog import Catalog, find_table
from recon_assets.engines.database import Database
from recon_assets.engines.files.compression import without_suffix
from recon_assets.engines.files.file import is_bookkeeping, withheld
from recon_assets.engines.files.listing import (
    file_system,
    is_description,
    is_in_a_bucket,
    read_errors,
)
from recon_assets.spec import names
from recon_assets.spec.request import Endpoint

# The names that writers give to the parts of one table, and to its partitions and logs.
_PART = re.compile(r"(?i)(part|data)[-_.]?[0-9].*|[0-9].*|[0-9a-f]{8}.*|.*=.*")
_ONE_TABLE = {"_delta_log"}, {"_spark_metadata"}, {"data", "metadata"}
_EXPANSION = 8  # about how much larger rows are in memory than in a compressed file


def open_folder(endpoint: Endpoint) -> "Folder | None":
    """List a folder. Return None for a file, a glob, or a table that keeps a log."""
    with read_errors():
        tree, path, label = file_system(endpoint)
        entries = tree.sizes_in(path) if tree.is_folder(path) else {}
    is_one_table = any(marks <= entries.keys() for marks in _ONE_TABLE)
    return Folder(label, entries) if entries and not is_one_table else None


class Folder(Database):
    """A folder's entries as tables. A file's table is named without its suffix."""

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
        """Whether the entries are named as the parts of one table are."""
        return all(map(_PART.fullmatch, self._tables))

    def endpoint_of(self, endpoint: Endpoint, table: str) -> Endpoint:
        tables = self._tables
        if endpoint.sensitive and not names.matches(table, tables):  # the error lists the others
            tables = {withheld(shown): name for shown, name in tables.items()}
        name = find_table(table, tables, self.label)
        if is_in_a_bucket(endpoint):
            from recon_assets.engines.files.buckets.bucket import url_inside

            location = url_inside(endpoint.location, name)
        else:
            location = f"{endpoint.location.rstrip('/')}/{name}"
        return replace(endpoint, location=location, table=None, schema=None)

    def sizes(self, tables: Collection[str]) -> dict[str, int]:
        sizes = ((table, self._entries.get(self._tables.get(table, ""))) for table in tables)
        return {table: _EXPANSION * size for table, size in sizes if size is not None}
