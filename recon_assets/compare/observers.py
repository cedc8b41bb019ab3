"""What higher layers plug into a comparison."""

from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa


class Progress(Protocol):
    def stage(self, name: str, ranges: int | None = None) -> None:
        """A stage begins. `ranges` is how many steps it has, where that is known."""

    def advance(self, ranges: int) -> None: ...


class NoProgress:
    def stage(self, name: str, ranges: int | None = None) -> None:
        pass

    def advance(self, ranges: int) -> None:
        pass


class Store(Protocol):
    def store(self, rows: pa.Table) -> None:
        """Called on one thread, in range order. A range is finished only once this returns."""


@dataclass(frozen=True)
class Stores:
    breaks: Store | None = None
    digests: Store | None = None
