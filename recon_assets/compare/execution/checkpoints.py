"""Checkpoints: finished ranges, saved so that another process can resume the comparison."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from recon_assets.engines.protocol import KeyRange
from recon_assets.support.diagnostics import counted
from recon_assets.support.errors import InconclusiveError

_LOADED_AT_ONCE = 32


class Identity(NamedTuple):
    """Everything that a checkpoint's checksums depend on, other than the rows."""

    release: str  # of Recon
    inputs: str  # a hash of the plan, the tables and the settings


class Checkpoint(NamedTuple):
    """One finished range, serialised by `RangeResult.checkpoint`."""

    number: int
    source_rows: int
    target_rows: int
    snapshots: str
    digests: bytes
    findings: bytes | None


@dataclass(frozen=True)
class DeadLetter:
    """A range that could not be read. Its bounds are display text, and None is unbounded."""

    number: int
    lower: str | None
    upper: str | None
    error: str
    attempts: int

    def __str__(self) -> str:
        bounds = f"from {self.lower or 'the start'} to {self.upper or 'the end'}"
        tried = counted(self.attempts, "attempt")
        return f"Range {self.number}, {bounds}, failed in {tried}. {self.error}"


@dataclass(frozen=True)
class ResumeState:
    """The planned ranges and the finished ones that earlier attempts left."""

    ranges: Sequence[KeyRange] | None = None
    finished: Collection[int] = ()
    refusal: str | None = None  # why the saved checkpoints cannot be used


class Checkpoints(Protocol):
    """The store of one target's checkpoints. One thread calls it."""

    def resume(self, identity: Identity) -> ResumeState:
        """Find what earlier attempts saved under this identity."""

    def begin(self, identity: Identity, ranges: Sequence[KeyRange]) -> None:
        """Discard what is saved, and start again with these ranges."""

    def load(self, numbers: Sequence[int]) -> Sequence[Checkpoint]: ...

    def save(self, finished: Iterable[Checkpoint]) -> None:
        """Save finished ranges, in the place of any that were saved before.

        Each is serialised as it is taken, so a store that keeps none costs nothing.
        """

    def dead_letter(self, letter: DeadLetter) -> None: ...


def load_in_order(checkpoints: Checkpoints | None, numbers: range) -> Iterator[Checkpoint]:
    """Load the checkpoint of every one of these ranges, a few at a time."""
    for start in range(0, len(numbers), _LOADED_AT_ONCE):
        some = list(numbers[start : start + _LOADED_AT_ONCE])
        found = checkpoints.load(some) if checkpoints else ()
        if [saved.number for saved in found] != some:
            raise InconclusiveError("checkpoint_lost", "Checkpoints went missing during the run.")
        yield from found
