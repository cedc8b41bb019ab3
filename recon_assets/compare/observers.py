"""What higher layers plug into a comparison."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from recon_assets.compare.breaks import Breaks
from recon_assets.compare.records import records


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
    records: Store | None = None
    strays: Store | None = None  # the keys that are to be looked up outside the window
    evidence: bool = False  # whether the walk keeps each range's checksums

    def of_breaks(self, breaks: Breaks) -> Iterator[tuple[Store, pa.Table]]:
        if breaks and self.breaks:
            yield self.breaks, breaks.table()
        if breaks and self.records:
            yield self.records, records(breaks)
