"""Tells a lagging copy from a wrong one, by reading the broken keys repeatedly.

A version is a digest of all the rows of one key, and absence is a version too. Equal versions alone
prove little, since a source can pass through the state of a dead target. So a key converges only on
evidence that the target follows. docs/live.md has the rules as a table.
"""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from recon_assets.canonical.batch import Batch
from recon_assets.canonical.cells import Cell, Cells, Escape, from_cells
from recon_assets.canonical.rows import row_digests
from recon_assets.canonical.types import WORDS
from recon_assets.compare.breaks.key_lookup import Lookup
from recon_assets.compare.breaks.model import BreakType, as_text
from recon_assets.compare.breaks.tolerance import Level, levels, normalised
from recon_assets.compare.plan.model import SIDES, Plan, SideName
from recon_assets.engines.protocol import Table
from recon_assets.spec.profile import Algorithm
from recon_assets.spec.request import Tuning

_MOST_BYTES = 256  # of the lists and documents that one version keeps
_ABSENT = 0
_VERSIONS_A_KEY = 4  # on average, when the most keys are followed
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 5  # seconds
_FEWEST_READS = 50  # with fewer, a source that alternates could be seen in one state only
_MOST_STEPS_BY_CHANCE = 10  # in a row, by a wrong copy that takes the source's values
_NEVER = -math.inf
CUT = "…"  # ends a value of which only the start was kept
T = TypeVar("T")
_BySide = dict[SideName, dict[bytes, T]]  # and then by key


class Measured(NamedTuple):
    """A row's cells that have a tolerance, and a digest of its other cells.

    A copy that rounds its values never has the source's digest, so those cells are kept whole.
    """

    cells: tuple[Cell, ...]
    others: bytes


def measured(plan: Plan, rows: Batch) -> list[Measured | None]:
    """Return each row's `Measured`, or None if the row is too large or has no tolerance."""
    if not (tolerant := _tolerant(plan)):
        return [None] * len(rows)
    exact = {n: pair for n, pair in enumerate(plan.compared) if n not in tolerant}
    others = rows.arranged(normalised(rows.cells(n), pair) for n, pair in exact.items())
    digests = row_digests(others, [pair.common for pair in exact.values()], Algorithm.SHA256)
    kept = zip(*(_listed(rows.cells(n)) for n in tolerant), strict=True)
    return [
        Measured(cells, digest)
        if sum(len(cell) for cell in cells if isinstance(cell, bytes)) <= _MOST_BYTES
        else None
        for cells, digest in zip(kept, digests, strict=True)
    ]


def first_near(plan: Plan, target: Measured, sources: Sequence[Measured]) -> int | None:
    """Return the index of the first source row that is within tolerance of the target's row."""
    if not (places := [n for n, source in enumerate(sources) if source.others == target.others]):
        return None
    is_near = np.ones(len(places), np.bool_)
    for n, column in enumerate(_tolerant(plan)):
        pair = plan.compared[column]
        storage = pa.int64() if pair.common.kind in WORDS else pa.large_binary()
        theirs = from_cells([sources[place].cells[n] for place in places], storage)
        own = from_cells([target.cells[n]] * len(places), storage)
        is_near &= levels(theirs, own, pair) <= Level.WITHIN_TOLERANCE
    return places[int(is_near.argmax())] if is_near.any() else None


def _tolerant(plan: Plan) -> list[int]:
    return [n for n, pair in enumerate(plan.compared) if pair.tolerance and n >= plan.key_count]


def _listed(cells: Cells) -> list[Cell]:
    both = zip(cells.values.to_pylist(), cells.all_escapes().to_pylist(), strict=True)
    return [value if escape is None else Escape(escape) for value, escape in both]


class Fate(StrEnum):
    CONVERGED = "converged"
    UNSETTLED = "unsettled"  # the source kept changing, and the target was not seen to follow
    BROKEN = "broken"  # the source stood still, and the target did not reach its version


class Found(NamedTuple):
    """A break as an earlier read found it: its type, and the target's values that differed."""

    break_type: str
    values: Mapping[str, str | None] | None


@dataclass(slots=True)
class _Trail:
    """What the reads of one key have shown. Times are in seconds."""

    source: int
    target: int
    first: tuple[int, int]  # the two versions at the first read
    witnessed: list[int] = field(default_factory=list)  # the source's versions, in order
    witnessed_at: list[float] = field(default_factory=list)
    measures: dict[int, Measured] | None = None  # by version, if the plan has a tolerance
    passed: int = 0  # how many witnessed versions the target has reached or gone past
    steps: int = 0  # the target's moves to witnessed versions, since it last went back
    stepped_at: float = _NEVER
    repeats: int = 0  # how often the source came back to a version
    has_strayed: bool = False  # whether the target made any other move after a step
    lag: float = 0  # the longest time that a step took
    source_moved_at: float = _NEVER
    target_has_moved: bool = False
    agreed_since: float | None = None  # if the sides agreed at the last read
    has_parted: bool = False  # True if the sides agreed, and then only the source moved

    def note_source(self, version: int, at: float, room: int, measure: Measured | None) -> None:
        if version != self.source:
            self.source, self.source_moved_at = version, at
            self.repeats += version in self.witnessed
        elif self.witnessed:
            return
        if len(self.witnessed) >= room:
            del self.witnessed[: self.passed], self.witnessed_at[: self.passed]
            self.passed = 0
            self.measures = self.measures and {
                v: self.measures[v] for v in self.witnessed if v in self.measures
            }
        if len(self.witnessed) < room:  # the oldest are kept, as the target gets those first
            self.witnessed.append(version)
            self.witnessed_at.append(at)
            if measure and self.source_moved_at == at:  # most keys never move, and keep none
                self.measures = self.measures or {}
                self.measures[version] = measure

    def version_near(self, plan: Plan, target: Measured) -> int | None:
        """Return the witnessed version that the target's row has moved to, within a tolerance.

        A row that is still near the last version that it reached has made no step.
        """
        known, last = self.measures or {}, max(self.passed - 1, 0)
        ordered = [v for v in (*self.witnessed[last:], *self.witnessed[:last]) if v in known]
        if (place := first_near(plan, target, [known[v] for v in ordered])) is None:
            return None
        return None if self.passed and ordered[place] == self.witnessed[last] else ordered[place]

    def note_target_moved(self, own: int, at: float, near: int | None) -> None:
        self.target, self.target_has_moved = own, True
        version = near or own
        self.agreed_since, self.has_parted = None, False
        if version in (ahead := self.witnessed[self.passed :]):
            self.passed += ahead.index(version) + 1
            self.steps, self.stepped_at = self.steps + 1, at
            self.lag = max(self.lag, at - self.witnessed_at[self.passed - 1])
        elif self.stepped_at != _NEVER:
            self.has_strayed = True
            if version in self.witnessed:
                self.steps = 0

    def note_agreement(self, at: float, *, are_equal: bool) -> None:
        if not are_equal:
            self.has_parted |= self.agreed_since is not None
            self.agreed_since = None
        elif self.agreed_since is None:
            self.agreed_since = at

    def follows_since(self, time: float) -> bool:
        """Return True if the target made several steps in order, the last at `time` or later.

        A wrong copy meets a witnessed version by chance about as often as the source repeats one.
        """
        by_chance = min(2 * self.repeats, _MOST_STEPS_BY_CHANCE) if self.has_strayed else 0
        return self.steps > 1 + by_chance and self.stepped_at >= time


class Witness:
    """Follows broken keys for `limit` seconds, and gives each its fate.

    A source counts as standing still once it has not changed for half of that time.
    """

    def __init__(self, plan: Plan, keys: Collection[bytes], tuning: Tuning, limit: float) -> None:
        self._plan, self._tuning, self._patience = plan.unwindowed or plan, tuning, limit / 2
        self._waiting: dict[bytes, _Trail | None] = dict.fromkeys(keys)
        self._read_at = _NEVER
        # A source that changes after this time counts as busy. An earlier change may be the
        # source's last, and the target must then reach that version.
        self.busy_from = math.inf
        self.lag = 0.0  # the longest delay between a version's arrival on the two sides
        self.is_hot = False  # whether a busy key needs more evidence

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def read_first(
        self, tables: Sequence[Table], at: float, found: Callable[[set[bytes]], dict[bytes, Found]]
    ) -> None:
        """Make the first read. `found` returns the breaks of some keys, as they were found.

        A key can be equal already if its break was found in an earlier snapshot, as in a resumed
        run. Its break then tells whether it was the target that changed.
        """
        self.read(tables, at)
        equal = {k for k, one in self._waiting.items() if one and one.agreed_since is not None}
        if equal and self._plan.keyed:
            for key in changed_in_target(self._plan, tables, found(equal), self._tuning):
                trail = self._waiting[key]
                if (
                    trail and trail.target != _ABSENT
                ):  # an absent row may only be a lookup that failed
                    del self._waiting[key]

    def read(self, tables: Sequence[Table], at: float) -> None:
        """Read the keys that are still waiting, from tables that were opened at this time."""
        self.is_hot = False
        room = _VERSIONS_A_KEY * most_keys(self._tuning) // max(1, self.waiting)
        for page in _pages(list(self._waiting), self._tuning):
            versions, measures, differing = _versions(self._plan, tables, page, self._tuning)
            for key in page:
                source, target = (versions[side].get(key, _ABSENT) for side in SIDES)
                trail = self._waiting[key] or _Trail(source, target, (source, target))
                self._waiting[key] = trail
                trail.note_source(source, at, room, measures["source"].get(key))
                if target_moved := target != trail.target:
                    row = None if target in trail.witnessed else measures["target"].get(key)
                    near = trail.version_near(self._plan, row) if row else None
                    trail.note_target_moved(target, at, near)
                trail.note_agreement(at, are_equal=key not in differing)
                is_busy = trail.source_moved_at == at
                keeps_up = is_busy and trail.follows_since(self.busy_from)
                if keeps_up or (target_moved and key not in differing):
                    self.lag = max(self.lag, trail.lag)
                    del self._waiting[key]
                elif is_busy:
                    self.is_hot |= at >= self.busy_from or not trail.follows_since(_NEVER)
        self._read_at = at

    def fate(self, key: bytes) -> Fate:
        """Return a key's fate once the time is up."""
        if key not in self._waiting:
            return Fate.CONVERGED
        if not (trail := self._waiting[key]):
            return Fate.BROKEN
        if trail.agreed_since is not None:
            agreed_for = self._read_at - trail.agreed_since
            lasted = not trail.has_parted and (
                trail.target_has_moved or agreed_for >= self._patience
            )
            return Fate.CONVERGED if lasted and self._may_agree(trail) else Fate.UNSETTLED
        if (still_for := self._read_at - trail.source_moved_at) >= self._patience:
            return Fate.BROKEN
        is_on_its_way = trail.follows_since(self.busy_from) and still_for <= trail.lag
        return Fate.CONVERGED if is_on_its_way else Fate.UNSETTLED

    def has_changed(self, key: bytes) -> bool:
        """Return True if a waiting key has changed on either side since the first read."""
        trail = self._waiting.get(key)
        return bool(trail and (trail.source, trail.target) != trail.first)

    def _may_agree(self, trail: _Trail) -> bool:
        """Return True if the two sides' agreement counts as convergence."""
        if trail.target_has_moved:
            return True
        if not self._plan.keyed:
            # With no key, a changed row is a new row. So a row that left the source may be lost.
            return trail.first[0] == _ABSENT != trail.source
        # If the key was absent on both sides from the start, the lookup may be at fault.
        return trail.first != (_ABSENT, _ABSENT)


def most_keys(tuning: Tuning) -> int:
    """Return how many keys can be followed within the memory budget."""
    return 5 * tuning.lookup_keys


def rounds(
    witnesses: Sequence[Witness],
    limit: float,
    now: Callable[[], float],
    sleep: Callable[[float], None],
) -> Iterator[None]:
    """Yield whenever the waiting keys should be read again. The last read is after the limit."""
    started, is_last = now(), False
    while any(one.waiting for one in witnesses):
        yield
        if is_last or not (waiting := [one for one in witnesses if one.waiting]):
            return
        waited = now() - started
        # Read a hot row often, since the target can only match versions that were witnessed.
        pause = 0 if any(one.is_hot for one in waiting) else min(waited / 10, limit / _FEWEST_READS)
        # Reads at a steady pace could stay out of step with a steady lag.
        pause = random.uniform(0, 2) * min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        is_last = waited + pause >= limit
        sleep(max(0, min(pause, limit - waited)))


def changed_in_target(
    plan: Plan, tables: Sequence[Table], found: Mapping[bytes, Found], tuning: Tuning
) -> set[bytes]:
    """Return the keys whose target row has changed since their breaks were found."""
    columns = {name for one in found.values() for name in one.values or ()}
    changed = set()
    for page in _pages(list(found), tuning):
        shown = _shown_in_target(plan, tables, page, tuning, columns)
        changed |= {key for key in page if _has_changed(found[key], shown.get(key, ()))}
    return changed


def _has_changed(found: Found, rows: Sequence[Mapping[str, str | None]]) -> bool:
    if found.break_type == BreakType.MISSING:
        return bool(rows)

    def is_as_it_was(old: str | None, new: str | None) -> bool:
        return old == new or bool(old and new and old.endswith(CUT) and new.startswith(old[:-1]))

    values = (found.values or {}).items()
    return not any(all(is_as_it_was(old, row.get(n, old)) for n, old in values) for row in rows)


def _shown_in_target(
    plan: Plan, tables: Sequence[Table], keys: Sequence[bytes], tuning: Tuning, names: set[str]
) -> dict[bytes, list[dict[str, str | None]]]:
    """Return the target's rows of each key, with the named columns as a break shows them."""
    shown = defaultdict(list)
    columns = {pair.name: n for n, pair in enumerate(plan.compared) if pair.name in names}

    def add(side: SideName, rows: Batch, of_keys: Sequence[bytes]) -> None:
        if side == "target":
            texts = [as_text(rows.cells(n), plan, n).to_pylist() for n in columns.values()]
            for key, *values in zip(of_keys, *texts, strict=True):
                shown[key].append(dict(zip(columns, values, strict=True)))

    with closing(Lookup(plan, tables, keys, tuning).breaks(add)) as breaks:
        next(breaks, None)  # both sides are read before the first break
    return shown


def _versions(
    plan: Plan, tables: Sequence[Table], keys: Sequence[bytes], tuning: Tuning
) -> tuple[_BySide[int], _BySide[Measured | None], set[bytes]]:
    """Read the keys, and return each side's versions and measures, and the keys that differ.

    Rows that are equal once normalised have one digest. The digests of a key's rows are added up,
    so that an engine which returns them in another order is not taken to have changed.
    """
    versions: _BySide[int] = {side: {} for side in SIDES}
    measures: _BySide[Measured | None] = {side: {} for side in SIDES}

    def add(side: SideName, rows: Batch, of_keys: Sequence[bytes]) -> None:
        pairs, own = plan.compared, versions[side]
        normal = rows.arranged(normalised(rows.cells(n), pair) for n, pair in enumerate(pairs))
        digests = row_digests(normal, [pair.common for pair in pairs], Algorithm.SHA256)
        for key, digest, row in zip(of_keys, digests, measured(plan, rows), strict=True):
            measures[side][key] = None if key in own else row  # several rows have no one measure
            own[key] = own.get(key, _ABSENT) + int.from_bytes(digest)

    lookup = Lookup(plan, tables, keys, tuning)
    with closing(lookup.breaks(add)) as found:
        differing = {key for breaks in found for key in breaks.identities()}
    return versions, measures, differing | lookup.unchecked


def _pages(keys: Sequence[bytes], tuning: Tuning) -> Iterator[Sequence[bytes]]:
    size = tuning.lookup_keys
    return (keys[start : start + size] for start in range(0, len(keys), size))
