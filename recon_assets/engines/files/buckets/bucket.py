"""What the file systems of object stores share. Each is one of Arrow's."""

import glob
import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
from pyarrow import fs

from recon_assets.engines.connections.options import Option, Syntax
from recon_assets.engines.connections.urls import Url, scrub
from recon_assets.engines.files.file import is_bookkeeping, withheld
from recon_assets.engines.history import NoHistoryError
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError


def _endpoint(text: str) -> str:
    """Parse the address of a store. One that has no scheme is reached over TLS."""
    scheme, _, rest = text.partition("://") if "://" in text else ("https", "", text)
    if scheme.lower() not in ("http", "https") or not rest or {"@", "?"} & set(rest):
        raise ValueError
    return f"{scheme.lower()}://{rest}"


ENDPOINT = Option(_endpoint, "an http:// or https:// address with no login or options")


def path_and_options(url: Url, syntax: Syntax) -> tuple[str, dict[str, Any]]:
    """Return a URL's path and its options."""
    path, query = _split(url)
    options = syntax.read(replace(url, place="", query=query), f"{url.engine}://")
    return path, options.values


def _split(url: Url) -> tuple[str, str]:
    """Split a URL into its path and its options.

    A `?` starts the options only where `name=` follows it. Any other is a glob's wildcard.
    """
    parts = [url.place, *([] if url.query is None else url.query.split("?"))]
    named = (n for n, part in enumerate(parts) if n and re.match(r"[A-Za-z_][\w-]*=", part))
    first = next(named, len(parts))
    return "?".join(parts[:first]), "?".join(parts[first:])


def url_inside(location: str, name: str) -> str:
    """Return the URL of a folder's entry, with the folder's keys and options."""
    url = Url.parse(location)
    path, query = _split(url)
    place = f"{path.rstrip('/')}/{glob.escape(name)}"
    return replace(url, place=place, query=query or None).text()


class Bucket(ABC):
    """A bucket or container as a `FileSystem`. A name starts with the bucket's own."""

    read_ahead = 1 << 20
    scheme: str
    version_tags: tuple[str, ...]  # in an object's metadata, which change with its content
    path: str  # that the URL names

    def __init__(self, endpoint: Endpoint) -> None:
        self._url, self._is_sensitive = endpoint.location, bool(endpoint.sensitive)
        self.deadline = endpoint.load_limits.deadline(60)
        self._listed: tuple[str, set[str]] | None = None  # a folder, and every folder below it
        self._parse(endpoint.location)
        with self._errors():
            self._files = self._connect()

    @abstractmethod
    def _parse(self, location: str) -> None: ...

    @abstractmethod
    def _connect(self) -> fs.FileSystem: ...

    @abstractmethod
    def delta_options(self) -> dict[str, str | None]:
        """Return the same place and keys as delta-rs takes them."""

    @abstractmethod
    def iceberg_properties(self) -> dict[str, str | None]: ...

    def find(self, pattern: str) -> tuple[str, list[str]]:
        path = PurePosixPath(pattern)
        root = next((p for p in (path, *path.parents) if not glob.has_magic(str(p))), path)
        with self._errors():
            found = self._files.get_file_info(pattern if root == path else str(root))
            if found.is_file:
                return str(path.parent), [pattern]
            if found.type == fs.FileType.NotFound:
                raise InputError(f"There is nothing at {self.shown(pattern)}. Check the spelling.")
            listed = self._files.get_file_info(fs.FileSelector(str(root), recursive=True))
        self._listed = str(root), {entry.path for entry in listed if not entry.is_file}
        wanted = path.relative_to(root).parts
        below = {e.path: PurePosixPath(e.path).relative_to(root).parts for e in listed if e.is_file}
        return str(root), [
            name
            for name, parts in below.items()
            if _matches(parts, wanted) and not any(map(is_bookkeeping, parts))
        ]

    def is_folder(self, name: str) -> bool:
        if self._listed and name.startswith(f"{self._listed[0]}/"):
            return name in self._listed[1]
        with self._errors():
            return bool(self._files.get_file_info(name).type == fs.FileType.Directory)

    def names_in(self, folder: str) -> list[str]:
        return list(self.sizes_in(folder))

    def sizes_in(self, folder: str) -> dict[str, int | None]:
        with self._errors():
            entries = self._files.get_file_info(fs.FileSelector(folder))
        return {entry.base_name: entry.size for entry in entries}

    def real(self, name: str) -> str:
        return name

    def open(self, name: str) -> pa.NativeFile:
        with self._errors():
            return self._files.open_input_file(name)

    def stamp(self, name: str) -> Hashable:
        with self._files.open_input_file(name) as stream:
            return stream.size(), *map(stream.metadata().get, self.version_tags)

    def fingerprint(self, name: str) -> str:
        with self._files.open_input_file(name) as stream:
            tags = [stream.metadata().get(tag) for tag in self.version_tags]
        if not any(tags):
            raise NoHistoryError("its store gives no ETag or version id")
        return ascii(tags)

    def uri(self, name: str) -> str:
        """Return a file's URI as PyIceberg takes it."""
        return f"{self.scheme}://{name}"

    def shown(self, name: str) -> str:
        return f"{self.scheme}://{withheld(name) if self._is_sensitive else name}"

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise InputError(
                f"Cannot read {self.shown(self.path)}: {scrub(str(error), self._url).rstrip('.')}. "
                "Check the bucket, the endpoint and the keys."
            ) from None


def _matches(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    """Whether a path matches a glob.

    As on disk, `*` stays within a name, `**` spans folders, and a folder matches all below it.
    """
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])
