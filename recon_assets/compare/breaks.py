"""Breaks: their four types, their counts, and their rows as text."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import values, versions
from recon_assets.canonical.batch import Batch
from recon_assets.canonical.cells import Mask, as_mask
from recon_assets.compare.plan import Plan

HIDDEN = "<sensitive>"
SAMPLES_OF_EACH_TYPE = 5
_LONGEST_SAMPLE = 200


class BreakType(StrEnum):
    MISSING = "missing"
    PHANTOM = "phantom"
    STALE = "stale"
    FIELD_DIVERGENCE = "field_divergence"


_TYPES = list(BreakType)


def break_schema(plan: Plan | None) -> pa.Schema:
    """One row a break. `source.x` and `target.x` are filled for the columns that differ, and for
    every column of a row that only one side has. The prefixes keep users' names apart from ours."""
    names = [pair.name for pair in plan.pairs] if plan else []
    keys = plan.key_count if plan else 0
    return pa.schema(
        [
            ("type", pa.large_string()),
            *((f"key.{name}", pa.large_string()) for name in names[:keys]),
            ("columns", pa.list_(pa.large_string())),
            *(
                (f"{side}.{name}", pa.large_string())
                for name in names[keys:]
                for side in ("source", "target")
            ),
        ]
    )


@dataclass(frozen=True)
class Sample:
    """One break, with long values cut down to the part around the first difference."""

    type: BreakType
    key: Mapping[str, str | None]
    source: Mapping[str, str | None]
    target: Mapping[str, str | None]


@dataclass(frozen=True)
class Breaks:
    """Some breaks, with both sides' rows lined up. A side that lacks a row has NULLs there."""

    plan: Plan
    types: npt.NDArray[np.intp]  # places in `BreakType`
    source: Batch
    target: Batch
    differs: Mapping[int, Mask]

    @classmethod
    def among(
        cls, plan: Plan, source: Batch, target: Batch, source_rows: pa.Array, target_rows: pa.Array
    ) -> Self:
        """The breaks among rows that were lined up by key."""
        source, target = source.take(source_rows), target.take(target_rows)
        missing, phantom = as_mask(target_rows.is_null()), as_mask(source_rows.is_null())
        paired = ~(missing | phantom)
        differs = {n: source.differs(target, n) & paired for n in source.columns[plan.key_count :]}
        stale = np.zeros(len(source), np.bool_)
        if plan.version is not None and (changed := differs.get(plan.version, stale)).any():
            theirs, ours = (side.filter(changed).cells(plan.version) for side in (target, source))
            stale[changed] = versions.is_older(theirs, ours, plan.pairs[plan.version].common)
        types = np.select([missing, phantom, stale], [0, 1, 2], default=3)
        broken = np.any([~paired, *differs.values()], axis=0)
        return cls(plan, types, source, target, differs)._only(broken)

    def __len__(self) -> int:
        return len(self.types)

    def table(self) -> pa.Table:
        """These breaks as text, with those columns of `break_schema` that can hold anything."""
        missing, phantom = self.types == 0, self.types == 1
        columns = {"type": pa.array(_TYPES, pa.large_string()).take(self.types)}
        for n in self.plan.key:
            ours, theirs = self._text(self.source, n, ~phantom), self._text(self.target, n, phantom)
            columns[f"key.{self.plan.pairs[n].name}"] = pc.coalesce(ours, theirs)
        columns["columns"] = self._differing_names()
        for n, differs in self.differs.items():
            name = self.plan.pairs[n].name
            columns[f"source.{name}"] = self._text(self.source, n, differs | missing)
            columns[f"target.{name}"] = self._text(self.target, n, differs | phantom)
        return pa.table(columns)

    def samples(self, wanted: Mapping[BreakType, int]) -> list[Sample]:
        chosen = np.zeros(len(self), np.bool_)
        for number, type_ in enumerate(_TYPES):
            chosen[np.flatnonzero(self.types == number)[: wanted[type_]]] = True
        return (
            list(map(self._sample, self._only(chosen).table().to_pylist())) if chosen.any() else []
        )

    def _only(self, keep: Mask) -> Self:
        differs = {n: mask[keep] for n, mask in self.differs.items()}
        return type(self)(
            self.plan, self.types[keep], self.source.filter(keep), self.target.filter(keep), differs
        )

    def _text(self, side: Batch, column: int, shown: Mask) -> pa.Array:
        pair = self.plan.pairs[column]
        if pair.sensitive:
            texts = pa.repeat(pa.scalar(HIDDEN, pa.large_string()), int(shown.sum()))
        else:
            texts = values.show(side.select([column]).filter(shown).cells(column), pair.common)
        return texts if shown.all() else texts.take(pa.array(np.cumsum(shown) - 1, mask=~shown))

    def _differing_names(self) -> pa.Array:
        matrix = (
            np.array(list(self.differs.values()), np.bool_).reshape(len(self.differs), len(self)).T
        )
        names = pa.array([self.plan.pairs[n].name for n in self.differs], pa.large_string())
        offsets = np.concatenate([[0], np.cumsum(matrix.sum(axis=1))])
        return pa.ListArray.from_arrays(offsets, names.take(np.nonzero(matrix)[1]))

    def _sample(self, row: Mapping[str, Any]) -> Sample:
        type_ = BreakType(row["type"])
        names = [pair.name for pair in self.plan.pairs]
        key = {
            name: _excerpts(row[f"key.{name}"], None)[0] for name in names[: self.plan.key_count]
        }
        shown = {
            name: _excerpts(row[f"source.{name}"], row[f"target.{name}"])
            for name in row["columns"] or names[self.plan.key_count :]
        }
        source = (
            {} if type_ == BreakType.PHANTOM else {name: pair[0] for name, pair in shown.items()}
        )
        target = (
            {} if type_ == BreakType.MISSING else {name: pair[1] for name, pair in shown.items()}
        )
        return Sample(type_, key, source, target)


@dataclass
class Tally:
    """Counts of every break, and the first few of each type."""

    by_type: Counter[BreakType] = field(default_factory=Counter)
    by_column: Counter[str] = field(default_factory=Counter)
    samples: list[Sample] = field(default_factory=list)

    def count(self, breaks: Breaks) -> None:
        self.samples += breaks.samples(
            {t: max(0, SAMPLES_OF_EACH_TYPE - self.by_type[t]) for t in _TYPES}
        )
        self.by_type += Counter(
            dict(zip(_TYPES, np.bincount(breaks.types, minlength=4).tolist(), strict=True))
        )
        names = breaks.plan.pairs
        self.by_column += Counter(
            {names[n].name: int(mask.sum()) for n, mask in breaks.differs.items()}
        )

    def absorb(self, later: Self) -> None:
        for sample in later.samples:
            if sum(taken.type == sample.type for taken in self.samples) < SAMPLES_OF_EACH_TYPE:
                self.samples.append(sample)
        self.by_type += later.by_type
        self.by_column += later.by_column


def _excerpts(a: str | None, b: str | None) -> tuple[str | None, str | None]:
    start = 0
    if a and b and max(len(a), len(b)) > _LONGEST_SAMPLE:
        same = bisect_left(range(min(len(a), len(b))), True, key=lambda n: a[: n + 1] != b[: n + 1])
        start = max(0, same - _LONGEST_SAMPLE // 2)

    def excerpt(text: str | None) -> str | None:
        end = start + _LONGEST_SAMPLE
        return text and "…" * (start > 0) + text[start:end] + "…" * (end < len(text))

    return excerpt(a), excerpt(b)
