"""A bounded sample of the breaks, from which hints are drawn."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self, TypeVar

import numpy as np
import pyarrow.compute as pc

from recon_assets.canonical.batch import Batch
from recon_assets.canonical.types import INSTANTS
from recon_assets.compare.breaks.model import Breaks, BreakType
from recon_assets.compare.plan.model import Plan

MOST_EXAMPLES = 500
_MOST_BYTES = 250_000  # of examples, for each column
MOST_COLUMNS = 40
_MOST_KEYS = 200
_MOST_ROWS = 200

_TimeExtent = tuple[int, int]
_Name = TypeVar("_Name")


@dataclass(frozen=True)
class MissingRow:
    """A missing row, with its index among the source's rows."""

    place: int
    row: Breaks

    @property
    def key(self) -> str:
        names = [f"key.{self.row.plan.pairs[n].name}" for n in self.row.plan.key]
        return ", ".join(str(cells[0].as_py())[:60] for cells in self.row.table().select(names))


@dataclass
class Examples:
    """Example values that differ, and where the missing rows lie by key and by time."""

    values: dict[int, Batch] = field(default_factory=dict)  # by column, from source and target
    agreed: dict[int, Batch] = field(default_factory=dict)  # values of those columns that are equal
    unpaired: dict[BreakType, Batch] = field(default_factory=dict)  # missing and phantom rows
    first_missing: MissingRow | None = None
    last_missing: MissingRow | None = None
    places_known: bool = True
    missing_times: dict[int, _TimeExtent | None] = field(
        default_factory=dict
    )  # None if a row has none
    seen_times: dict[int, _TimeExtent] = field(
        default_factory=dict
    )  # of source rows in ranges that differ
    keys: list[bytes] = field(default_factory=list)  # the identities of the first breaks

    def note_rows(self, rows: Batch, times: list[int]) -> None:
        """Widen the span of each of the time columns `times` to cover these source rows."""
        for column in times:
            if column in rows.columns and (extent := _extent(rows, column)):
                self.seen_times[column] = _widest(self.seen_times.get(column, extent), extent)

    def note(
        self, breaks: Breaks, among: Batch | None = None, rows_before: int | None = None
    ) -> None:
        """Keep examples of these breaks, and record where the missing rows lie.

        `among` is the batch of source rows that they were found in, and `rows_before` the number
        of source rows before it. Either may be unknown.
        """
        if breaks and breaks.plan.rules.mode.keyed and (wanted := _MOST_KEYS - len(self.keys)):
            self.keys += breaks.only(np.arange(len(breaks)) < wanted).identities()
        for column, differs in breaks.differs.items():
            if (room := self._room(column)) and differs.any():
                rows = np.flatnonzero(differs)[:room]
                sides = (
                    s.select([column]).take(rows).cells(column)
                    for s in (breaks.source, breaks.target)
                )
                _keep(self.values, column, Batch.of(dict(enumerate(sides))))
                if among:
                    self._note_agreed(breaks, among, column)
        missing = breaks.of_type(BreakType.MISSING)
        for type_, side in ((BreakType.MISSING, breaks.source), (BreakType.PHANTOM, breaks.target)):
            if len(rows := np.flatnonzero(breaks.of_type(type_))[:_MOST_ROWS]):
                _keep(self.unpaired, type_, side.take(rows), _MOST_ROWS)
        if not missing.any():
            return
        gone = breaks.only(missing)
        self._note_missing_times(
            {
                n: _extent(gone.source, n) if gone.source.regular([n]).all() else None
                for n in time_columns(breaks.plan)
            }
        )
        self.places_known &= rows_before is not None
        ends = (gone.only(np.arange(len(gone)) == n) for n in sorted({0, len(gone) - 1}))
        marks = [MissingRow(int(end.source_rows[0]) + (rows_before or 0), end) for end in ends]
        self.first_missing, self.last_missing = self.first_missing or marks[0], marks[-1]

    def absorb(self, later: Self, rows_before: int) -> None:
        """Merge in the examples of a later range, which follows `rows_before` source rows."""
        self.keys += later.keys[: _MOST_KEYS - len(self.keys)]
        for column, examples in later.values.items():
            if room := self._room(column):
                _keep(self.values, column, examples.slice(0, room))
        for column in later.agreed.keys() & self.values.keys():
            _keep(self.agreed, column, later.agreed[column])
        for type_, rows in later.unpaired.items():
            _keep(self.unpaired, type_, rows, _MOST_ROWS)
        for column, extent in later.seen_times.items():
            self.seen_times[column] = _widest(self.seen_times.get(column, extent), extent)
        self._note_missing_times(later.missing_times)
        self.places_known &= later.places_known
        if later.first_missing and later.last_missing:
            first, last = (
                MissingRow(m.place + rows_before, m.row)
                for m in (later.first_missing, later.last_missing)
            )
            self.first_missing, self.last_missing = self.first_missing or first, last

    def _room(self, column: int) -> int:
        """Return how many more examples may be kept for the column."""
        if (kept := self.values.get(column)) is None:
            return MOST_EXAMPLES if len(self.values) < MOST_COLUMNS else 0
        return MOST_EXAMPLES - len(kept) if kept.nbytes < _MOST_BYTES // 2 else 0

    def _note_agreed(self, breaks: Breaks, among: Batch, column: int) -> None:
        agrees = np.ones(len(among), np.bool_)
        broken = breaks.differs[column] | breaks.of_type(BreakType.MISSING)
        agrees[breaks.source_rows[broken]] = False
        if len(rows := np.flatnonzero(agrees)[:MOST_EXAMPLES]):
            _keep(self.agreed, column, among.select([column]).take(rows))

    def _note_missing_times(self, extents: Mapping[int, _TimeExtent | None]) -> None:
        for column, extent in extents.items():
            earlier = self.missing_times.get(column, extent)
            self.missing_times[column] = _widest(earlier, extent) if earlier and extent else None


def _keep(batches: dict[_Name, Batch], name: _Name, new: Batch, most: int = MOST_EXAMPLES) -> None:
    """Add rows to the batch of this name, within the limits on its rows and its bytes."""
    earlier = batches.get(name)
    if earlier and (len(earlier) >= most or earlier.nbytes >= _MOST_BYTES // 2):
        return
    kept = Batch.concat([*filter(None, [earlier]), new]).slice(0, most)
    kept = kept if kept.nbytes <= _MOST_BYTES else kept.split(_MOST_BYTES)[0]
    if kept.nbytes <= _MOST_BYTES:
        batches[name] = kept.take(np.arange(len(kept)))  # a copy, so the rest is freed


def time_columns(plan: Plan) -> list[int]:
    """Return up to four time columns that could date the missing rows, the version column first."""
    found = [
        n for n, p in enumerate(plan.compared) if p.common.kind in INSTANTS and not p.sensitive
    ]
    return sorted(found, key=lambda n: n != plan.version)[:4]


def _extent(rows: Batch, column: int) -> _TimeExtent | None:
    found = pc.min_max(rows.cells(column).values).as_py()
    return None if found["min"] is None else (found["min"], found["max"])


def _widest(a: _TimeExtent, b: _TimeExtent) -> _TimeExtent:
    return min(a[0], b[0]), max(a[1], b[1])
