"""Breaks: their four types, and their formatting as rows of text."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import identities, values, versions
from recon_assets.canonical.batch import Batch
from recon_assets.canonical.cells import Cells, Mask, as_mask, as_words
from recon_assets.canonical.rules import nested, tolerance
from recon_assets.canonical.types import NESTED
from recon_assets.compare.breaks import tolerance as leniency
from recon_assets.compare.breaks.tolerance import Level
from recon_assets.compare.plan.model import Plan


class BreakType(StrEnum):
    MISSING = "missing"
    PHANTOM = "phantom"
    STALE = "stale"
    FIELD_DIVERGENCE = "field_divergence"


TYPES = list(BreakType)
_TEXT = pa.large_string()


def break_schema(plan: Plan | None) -> pa.Schema:
    """Return the schema of a break file, which has one row for each break.

    `source.x` and `target.x` are filled for the columns that differ, and for every column of a row
    that only one side has. The prefixes keep users' column names apart from Recon's own.
    """
    names = [pair.name for pair in plan.compared] if plan else []
    keys = plan.key_count if plan else 0
    return pa.schema(
        [
            ("type", _TEXT),
            *((f"key.{name}", _TEXT) for name in names[:keys]),
            ("columns", pa.list_(_TEXT)),
            *((f"{side}.{name}", _TEXT) for name in names[keys:] for side in ("source", "target")),
            *(
                (f"path.{names[n]}", _TEXT)
                for n in range(keys, len(names))
                if plan and _has_paths(plan, n)
            ),
        ]
    )


def as_text(cells: Cells, plan: Plan, column: int, *, masked: bool = True) -> pa.Array:
    """Format a column's values for display. Sensitive values become tokens if `masked`."""
    pair = plan.pairs[column]
    if not (pair.sensitive and masked):
        return values.show(cells, pair.common)
    literals = values.literals(cells, pair.common).fill_null(b"null").to_pylist()
    return pa.array(map(plan.rules.token_key.token, literals), _TEXT)


def _has_paths(plan: Plan, column: int) -> bool:
    return plan.pairs[column].common.kind in NESTED and not plan.pairs[column].sensitive


@dataclass(frozen=True)
class Breaks:
    """A batch of breaks, with both sides' rows lined up. A side that lacks a row has NULLs."""

    plan: Plan
    types: npt.NDArray[np.intp]  # indexes into `TYPES`
    source: Batch
    target: Batch
    differs: Mapping[int, Mask]
    source_rows: npt.NDArray[np.int64]  # each break's row index in the source's batch
    accepted: Counter[Level]  # rows that differed and that a rule accepted
    unchecked: Sequence[bytes] = ()  # the identities of the keys whose level is `UNCHECKED`

    @classmethod
    def among(
        cls, plan: Plan, source: Batch, target: Batch, source_rows: pa.Array, target_rows: pa.Array
    ) -> Self:
        """Find the breaks among rows that `source_rows` and `target_rows` line up by key."""
        source, target = _arranged(source, source_rows), _arranged(target, target_rows)
        missing, phantom = as_mask(target_rows.is_null()), as_mask(source_rows.is_null())
        paired = ~(missing | phantom)
        levels = {
            n: leniency.levels(source.cells(n), target.cells(n), plan.pairs[n]) * paired
            for n in source.columns[plan.key_count :]
        }
        differs = {
            n: found == Level.BROKEN for n, found in levels.items() if n < len(plan.compared)
        }
        stale = np.zeros(len(source), np.bool_)
        if plan.version is not None and (changed := differs.get(plan.version, stale)).any():
            target_version, source_version = (
                side.filter(changed).cells(plan.version) for side in (target, source)
            )
            common = plan.pairs[plan.version].common
            stale[changed] = versions.is_older(target_version, source_version, common)
        types = np.select([missing, phantom, stale], [0, 1, 2], default=3)
        worst = np.max([~paired * np.int8(Level.BROKEN), *levels.values()], axis=0)
        lenient = (level for level in Level if Level.EXACT < level < Level.BROKEN)
        accepted = +Counter({level: int((worst == level).sum()) for level in lenient})
        unchecked: Sequence[bytes] = ()
        if accepted[Level.UNCHECKED]:
            unchecked = identities.of(source.filter(worst == Level.UNCHECKED), plan.key_types)
        lined_up = cls(
            plan=plan,
            types=types,
            source=source,
            target=target,
            differs=differs,
            source_rows=as_words(source_rows),
            accepted=accepted,
            unchecked=unchecked,
        )
        return lined_up.only(worst == Level.BROKEN)

    def __len__(self) -> int:
        return len(self.types)

    def of_type(self, type_: BreakType) -> Mask:
        return np.asarray(self.types == TYPES.index(type_))

    def only(self, keep: Mask) -> Self:
        return replace(
            self,
            types=self.types[keep],
            source=self.source.filter(keep),
            target=self.target.filter(keep),
            differs={n: mask[keep] for n, mask in self.differs.items()},
            source_rows=self.source_rows[keep],
        )

    def identities(self) -> list[bytes]:
        """Return the identity of each break's key, from whichever side has the row."""
        phantom = self.of_type(BreakType.PHANTOM)
        rows = Batch.concat(side.select(self.plan.key) for side in (self.source, self.target))
        either = rows.take(np.arange(len(self)) + len(self) * phantom)
        return identities.of(either, self.plan.key_types)

    def table(self, *, masked: bool = True) -> pa.Table:
        """Format the breaks as text, in the columns of `break_schema`.

        Columns that the drill-down did not fetch are left out.
        """
        missing, phantom = self.of_type(BreakType.MISSING), self.of_type(BreakType.PHANTOM)
        text = partial(self._text, masked=masked)
        columns = {"type": pa.array(TYPES, _TEXT).take(self.types)}
        for n in self.plan.key:
            stored = self.plan.shadows.get(n, n)
            source_key = text(self.source, stored, ~phantom)
            target_key = text(self.target, stored, phantom)
            columns[f"key.{self.plan.pairs[n].name}"] = pc.coalesce(source_key, target_key)
        columns["columns"] = self._differing_names()
        for n, differs in self.differs.items():
            name = self.plan.pairs[n].name
            columns[f"source.{name}"] = text(self.source, n, differs | missing)
            columns[f"target.{name}"] = text(self.target, n, differs | phantom)
            if _has_paths(self.plan, n):
                columns[f"path.{name}"] = _spread(self._paths(n), differs)
        return pa.table(columns)

    def _text(self, side: Batch, column: int, shown: Mask, *, masked: bool) -> pa.Array:
        if not shown.any():
            return pa.nulls(len(shown), _TEXT)
        cells = side.cells(column).filter(shown)
        return _spread(as_text(cells, self.plan, column, masked=masked), shown)

    def _paths(self, column: int) -> pa.Array:
        pair, differs = self.plan.pairs[column], self.differs[column]
        source, target = (
            leniency.normalised(side.cells(column).filter(differs), pair).values.to_pylist()
            for side in (self.source, self.target)
        )
        close = tolerance.atoms_close(pair.tolerance)
        paths = [
            nested.differing_path(a, b, close) if a and b else "$"
            for a, b in zip(source, target, strict=True)
        ]
        return pa.array(paths, _TEXT)

    def _differing_names(self) -> pa.Array:
        matrix = np.array(list(self.differs.values()), np.bool_)
        matrix = matrix.reshape(len(self.differs), len(self)).T
        names = pa.array([self.plan.pairs[n].name for n in self.differs], _TEXT)
        offsets = np.concatenate([[0], np.cumsum(matrix.sum(axis=1))])
        return pa.ListArray.from_arrays(offsets, names.take(np.nonzero(matrix)[1]))


def _arranged(rows: Batch, places: pa.Array) -> Batch:
    unmoved = not places.null_count and np.array_equal(places, np.arange(len(rows)))
    return rows if unmoved else rows.take(places)


def _spread(texts: pa.Array, shown: Mask) -> pa.Array:
    """Put the texts at the rows that `shown` marks, with null at the others."""
    return texts if shown.all() else texts.take(pa.array(np.cumsum(shown) - 1, mask=~shown))
