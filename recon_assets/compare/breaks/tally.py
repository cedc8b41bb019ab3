"""Counts the breaks, and keeps the first few of each type as samples."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.compare.breaks.model import TYPES, Breaks, BreakType
from recon_assets.compare.breaks.tolerance import Level
from recon_assets.compare.plan.model import Plan

SAMPLES_OF_EACH_TYPE = 5
_LONGEST_SAMPLE = 200


@dataclass(frozen=True)
class ShownBreak:
    """One break, with long values cut down to the part around the first difference."""

    type: BreakType
    key: Mapping[str, str | None]
    source: Mapping[str, str | None]
    target: Mapping[str, str | None]
    paths: Mapping[str, str]  # where each list or document first differs


@dataclass
class Tally:
    """The counts and samples of the breaks in one range, or in a whole comparison.

    Checkpoints store the fields by name, so they must not be renamed.
    """

    by_type: Counter[BreakType] = field(default_factory=Counter)
    by_column: Counter[str] = field(default_factory=Counter)
    accepted: Counter[Level] = field(default_factory=Counter)
    samples: list[ShownBreak] = field(default_factory=list)
    strays: int = 0  # rows that were set aside, to be looked up outside the window
    unequal: int = 0  # source rows that the drill-down found missing or different

    @property
    def differences(self) -> int:
        return self.by_type.total() + self.accepted.total() + self.strays

    def count(self, breaks: Breaks, earlier: Self) -> None:
        """Add the breaks of a drill-down, and also count its accepted and unequal rows."""
        self.add(breaks, earlier)
        self.accepted += breaks.accepted
        self.unequal += int((~breaks.of_type(BreakType.PHANTOM)).sum())

    def add(self, breaks: Breaks, earlier: Self | None = None) -> None:
        """Count the breaks by type and by column, and take samples.

        `earlier` is the tally of earlier ranges, whose breaks count towards the limit on samples.
        """
        chosen = np.zeros(len(breaks), np.bool_)
        for type_ in TYPES:
            places = np.flatnonzero(breaks.of_type(type_))
            taken = self.by_type[type_] + (earlier.by_type[type_] if earlier else 0)
            chosen[places[: max(0, SAMPLES_OF_EACH_TYPE - taken)]] = True
            self.by_type += Counter({type_: len(places)})
        if chosen.any():
            self.samples += (
                _sample(row, breaks.plan) for row in breaks.only(chosen).table().to_pylist()
            )
        pairs = breaks.plan.pairs
        self.by_column += Counter({pairs[n].name: int(m.sum()) for n, m in breaks.differs.items()})

    def add_rows(self, rows: pa.Table, plan: Plan) -> None:
        """Count and sample breaks that are given as the rows of a break file."""
        for type_ in TYPES:
            some = rows.filter(pc.equal(rows["type"], type_.value))
            wanted = some.slice(0, max(0, SAMPLES_OF_EACH_TYPE - self.by_type[type_]))
            self.samples += (_sample(row, plan) for row in wanted.to_pylist())
            self.by_type += Counter({type_: len(some)})
        self.by_column.update(pc.list_flatten(rows["columns"]).to_pylist())

    def absorb(self, later: Self) -> None:
        """Merge in the tally of a later range."""
        for sample in later.samples:
            if sum(taken.type == sample.type for taken in self.samples) < SAMPLES_OF_EACH_TYPE:
                self.samples.append(sample)
        self.by_type += later.by_type
        self.by_column += later.by_column
        self.accepted += later.accepted
        self.strays += later.strays
        self.unequal += later.unequal


def _sample(row: Mapping[str, Any], plan: Plan) -> ShownBreak:
    type_ = BreakType(row["type"])
    names = [pair.name for pair in plan.compared]
    key = {name: _excerpts(row[f"key.{name}"], None)[0] for name in names[: plan.key_count]}
    shown = {
        name: _excerpts(row[f"source.{name}"], row[f"target.{name}"])
        for name in row["columns"] or names[plan.key_count :]
    }
    source, target = (
        {} if type_ == lacking else {name: both[side] for name, both in shown.items()}
        for side, lacking in enumerate((BreakType.PHANTOM, BreakType.MISSING))
    )
    paths = {name: row[f"path.{name}"] for name in row["columns"] if f"path.{name}" in row}
    return ShownBreak(type_, key, source, target, paths)


def _excerpts(a: str | None, b: str | None) -> tuple[str | None, str | None]:
    start = 0
    if a and b and max(len(a), len(b)) > _LONGEST_SAMPLE:
        same = bisect_left(range(min(len(a), len(b))), True, key=lambda n: a[: n + 1] != b[: n + 1])
        start = max(0, same - _LONGEST_SAMPLE // 2)

    def excerpt(text: str | None) -> str | None:
        end = start + _LONGEST_SAMPLE
        if not text:
            return text
        return ("…" if start > 0 else "") + text[start:end] + ("…" if end < len(text) else "")

    return excerpt(a), excerpt(b)
