"""Keeps Python objects on disk, so that a run over many tables holds only a few tables' at once."""

import io
import pickle
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache, partial
from typing import IO, Any, TypeVar

from recon_assets.compare.runtime.spill import Piece, Spill

T = TypeVar("T")

_IN_MEMORY = 4_000_000  # bytes that a shelf holds before it needs a disk
_RECENT = 4  # values that are kept as they were last read


class Shelf:
    """A temporary file of pickled values, which lasts as long as anything refers to it.

    The file has no name, so only this process can read it. Objects of the `shared` types stay in
    memory: those that many values refer to, and those that hold a secret.
    """

    def __init__(self, *shared: type) -> None:
        self._spill, self._room = Spill("Results"), _IN_MEMORY
        self._shared, self._held = shared, dict[int, object]()
        self._read = lru_cache(_RECENT)(self._unpickled)

    def put(self, value: T) -> Callable[[], T]:
        """Store a value, and return a function that reads it back. Callers must not change it."""
        data = io.BytesIO()
        pickler = _Pickler(data, self._shared, self._held) if self._shared else pickle.Pickler(data)
        pickler.dump(value)
        pickled = data.getvalue()
        self._room -= len(pickled)
        return partial(self._read, pickled if self._room > 0 else self._spill.write_bytes(pickled))

    def _unpickled(self, stored: bytes | Piece) -> Any:
        data = self._spill.read_bytes(stored) if isinstance(stored, Piece) else stored
        return _Unpickler(io.BytesIO(data), self._held).load()


class _Pickler(pickle.Pickler):
    def __init__(self, file: IO[bytes], shared: tuple[type, ...], held: dict[int, object]) -> None:
        super().__init__(file)
        self._shared, self._held = shared, held

    def persistent_id(self, part: object) -> int | None:
        if type(part) not in self._shared:
            return None
        self._held[id(part)] = part
        return id(part)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], held: Mapping[int, object]) -> None:
        super().__init__(file)
        self._held = held

    def persistent_load(self, pid: int) -> object:
        return self._held[pid]


class LazyMapping(Mapping[str, Any]):
    """A mapping that is fetched for each use, as from a shelf, and so is never held."""

    __slots__ = ("_fetch",)

    def __init__(self, fetch: Callable[[], Mapping[str, Any]]) -> None:
        self._fetch = fetch

    def __getitem__(self, key: str) -> Any:
        return self._fetch()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fetch())

    def __len__(self) -> int:
        return len(self._fetch())


class JoinedList(Collection[Any]):
    """The lists that some mappings have under one key, end to end. It holds none of them."""

    def __init__(self, holders: Collection[Mapping[str, Any]], key: str) -> None:
        self._holders, self._key = holders, key

    def __iter__(self) -> Iterator[Any]:
        return (item for holder in self._holders for item in holder[self._key])

    def __bool__(self) -> bool:
        return any(holder[self._key] for holder in self._holders)

    def __len__(self) -> int:
        return sum(len(holder[self._key]) for holder in self._holders)

    def __contains__(self, item: object) -> bool:
        return item in iter(self)


def fetched(part: Collection[Any]) -> dict[str, Any] | list[Any]:
    """Return a `LazyMapping` or a `JoinedList` as the type that Python's JSON encoder takes."""
    return dict(part) if isinstance(part, Mapping) else list(iter(part))
