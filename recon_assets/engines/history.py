"""How an engine proves that rows have not changed since an earlier run."""

from collections.abc import Collection, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from recon_assets.canonical.batch import Batch

if TYPE_CHECKING:
    from recon_assets.engines.protocol import KeyRange


class NoHistoryError(Exception):
    """A side cannot prove that it is unchanged. The message completes "it is hashed again, as"."""


@dataclass(frozen=True)
class Mark:
    """A point in a table's history, before which every write is in the snapshot."""

    position: int
    # What the history does not record, and so must stay as it is. Each key is the reason to give.
    pins: Mapping[str, str]


class RowHistory(Protocol):
    """A table whose rows each record when they were written."""

    def mark(self) -> Mark: ...

    def can_tell_since(self, position: int) -> bool:
        """Whether an earlier mark's position can still be compared with the rows'."""

    def changes_since(self, position: int, batch_bytes: int) -> tuple[int, Generator[Batch]]:
        """Count the rows in scope, and give the key of each that may have been written since."""

    def count_in(self, ranges: Sequence["KeyRange"]) -> list[int]:
        """Count each range's rows through the index. Only a side that has a seeker is asked."""


def check_filter(where: str | None, columns: Collection[str] | None) -> None:
    """Raise `NoHistoryError` unless a filter depends on nothing but the row's own values.

    `columns` are the names that it may use, or None for any.
    """
    if where:
        from recon_assets.engines.immutable import is_immutable  # loads sqlglot

        if not is_immutable(where, columns):
            raise NoHistoryError("its filter may select other rows as time passes")
