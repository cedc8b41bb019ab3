"""One file of a table, and the file system that it is on."""

import glob
import hashlib
import re
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from io import BufferedReader
from pathlib import Path
from typing import Protocol
from urllib.parse import unquote

import pyarrow as pa
from blake3 import blake3

from recon_assets.spec import names
from recon_assets.support.errors import InconclusiveError, InputError, ReadError

NO_SNAPSHOT = "none; each file is checked to be unchanged"
_COMPRESSED = r"\.(?:gz|gzip|bz2|xz|zst|zstd)"
_PARTITION = re.compile(r"(?<![^/])([^/]*?)(=|%3[Dd])[^/]*")
_BOOKKEEPING = re.compile(
    r"_(SUCCESS|temporary|started_|committed_|tmp[._]|dlt_)[^=]*"
    r"|_((common_|spark_)?metadata|delta_log|checkpoints?|logs|symlink_format_manifest)"
    r"|(~\$|\._).*"  # an office program's lock, and macOS's attributes
    # hidden, and not data
    rf"|\.(?!.*\.(csv|tsv|psv|json|jsonl|ndjson|parquet|xlsx)({_COMPRESSED})?$).*"
)


class EmptyFileError(InputError):
    """A file has neither rows nor columns. This is ignored if another file has some."""


class FileSystem(Protocol):
    """The operations that Recon needs from a local disk or a bucket."""

    read_ahead: int

    def find(self, pattern: str) -> tuple[str, list[str]]:
        """Return the root folder of a path or glob, and the files that it matches."""

    def is_folder(self, name: str) -> bool: ...

    def names_in(self, folder: str) -> list[str]:
        """Return the names of a folder's direct entries, bookkeeping files included."""

    def sizes_in(self, folder: str) -> dict[str, int | None]:
        """Return the bytes of each direct entry by its name, with None for a folder."""

    def real(self, name: str) -> str:
        """Return a file's absolute path, with symbolic links resolved."""

    def open(self, name: str) -> pa.NativeFile: ...

    def stamp(self, name: str) -> Hashable:
        """Return a value that changes when the file does."""

    def fingerprint(self, name: str) -> str:
        """Return a value that differs for any other content of the file."""

    def shown(self, name: str) -> str:
        """Return a file's name as messages show it, with no value that may be sensitive."""


@dataclass(frozen=True)
class File:
    """A data file, with its partition values and the stamp that it had when it was listed."""

    name: str
    tree: FileSystem = field(compare=False)
    partition: Mapping[str, str | None] = field(compare=False)  # from name=value folders
    stamp: Hashable

    def __str__(self) -> str:
        return self.tree.shown(self.name)

    @property
    def read_ahead(self) -> int:
        return self.tree.read_ahead

    def open(self) -> BufferedReader:
        return BufferedReader(self.open_for_arrow(), self.read_ahead)

    def open_for_arrow(self) -> pa.NativeFile:
        return self.tree.open(self.name)

    def fingerprint(self) -> str:
        try:
            content = self.tree.fingerprint(self.name)
        except OSError as error:
            raise ReadError(str(self), error.strerror or "it could not be opened") from None
        self.check_unchanged()
        return ascii((self.name, *self.partition.items(), content))

    def check_unchanged(self) -> None:
        """Raise `InconclusiveError` if the file has changed, since files have no snapshot."""
        try:
            unchanged = self.tree.stamp(self.name) == self.stamp
        except OSError:
            unchanged = False
        if not unchanged:
            raise InconclusiveError(
                "file_changed",
                f"{self} changed while it was being read. Run again once it is written.",
            )


class Disk:
    """The local file system."""

    read_ahead = 1 << 16

    def __init__(self, *, is_sensitive: bool = False) -> None:
        self._is_sensitive = is_sensitive

    def find(self, pattern: str) -> tuple[str, list[str]]:
        path = Path(pattern)
        if path.is_file():
            return str(path.parent), [pattern]
        if path.is_dir():
            return pattern, list(_walk(path))
        if path.exists():
            raise InputError(
                f"{self.shown(pattern)} is not a regular file. It is read more than once: save it "
                "first."
            )
        if not glob.has_magic(pattern):
            raise InputError(
                f"There is no file, folder or resource named {self.shown(str(path))}. Check the "
                "spelling."
            )
        root = next(parent for parent in path.parents if not glob.has_magic(str(parent)))
        matches = map(Path, glob.iglob(pattern, recursive=True))  # noqa: PTH207
        kept = (m for m in matches if not any(map(is_bookkeeping, m.relative_to(root).parts)))
        return str(root), [name for match in kept for name in _walk(match)]

    def is_folder(self, name: str) -> bool:
        return Path(name).is_dir()

    def names_in(self, folder: str) -> list[str]:
        return [entry.name for entry in Path(folder).iterdir()]

    def sizes_in(self, folder: str) -> dict[str, int | None]:
        entries = Path(folder).iterdir()
        return {entry.name: None if entry.is_dir() else entry.stat().st_size for entry in entries}

    def real(self, name: str) -> str:
        return str(Path(name).resolve())

    def open(self, name: str) -> pa.NativeFile:
        return pa.OSFile(name)

    def stamp(self, name: str) -> Hashable:
        """Return the inode, size and times. A restore can set the mtime back, but not the ctime."""
        status = Path(name).stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def fingerprint(self, name: str) -> str:
        """Hash the file's bytes, since a writer can preserve its size and mtime."""
        with Path(name).open("rb") as file:
            return hashlib.file_digest(file, blake3).hexdigest()  # type: ignore[type-var]

    def shown(self, name: str) -> str:
        return withheld(name) if self._is_sensitive else name


def withheld(path: str, columns: Collection[str] | None = None) -> str:
    """Hide the values of a path's name=value folders: of these columns, or by default of all."""

    def shown(folder: re.Match[str]) -> str:
        is_hidden = columns is None or names.matches(unquote(folder[1]), columns)
        return f"{folder[1]}{folder[2]}(withheld)" if is_hidden else folder[0]

    return _PARTITION.sub(shown, path)


def without_suffix(name: str) -> str:
    """Return a file's name without the suffix of its compression: `a.csv` for `a.csv.gz`."""
    return re.sub(f"(?i){_COMPRESSED}$", "", name)


def is_bookkeeping(name: str) -> bool:
    """Whether a file or folder is a writer's bookkeeping, such as _SUCCESS, and not data."""
    return bool(_BOOKKEEPING.fullmatch(name))


def _walk(path: Path) -> Iterator[str]:
    if not path.is_dir():
        yield str(path)
        return
    for entry in path.iterdir():
        if not is_bookkeeping(entry.name):
            yield from _walk(entry)
