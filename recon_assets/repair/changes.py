"""Looks up broken keys on both sides, and works out the change that would mend each row."""

from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from recon_assets.canonical import values
from recon_assets.canonical.batch import Batch
from recon_assets.canonical.cells import Cells
from recon_assets.canonical.rules.normalising import normalise
from recon_assets.canonical.types import NUMBERS, Kind
from recon_assets.compare.breaks.key_lookup import Lookup
from recon_assets.compare.breaks.model import TYPES, Breaks, BreakType
from recon_assets.compare.plan.model import Pair, Plan, SideName
from recon_assets.repair.side_effects import WriteEvent
from recon_assets.spec.value_rule import NORMALISING, READING
from recon_assets.support.visible import visible

_ValuesByColumn = dict[int, str | None]  # by the column's index in the plan
# The reading rules that leave a stored value unchanged, if it has the column's own type.
_HARMLESS = {"cast", "nan_equal", "signed_zero", "absent_is_null"}


@dataclass(frozen=True)
class RowTexts:
    """One side's row."""

    shown: _ValuesByColumn  # every value, to tell which rows refer to which
    exact: _ValuesByColumn  # only the values that are safe to write in the target's SQL


def rows_of(plan: Plan, batch: Batch, side: SideName, not_null: Collection[str]) -> list[RowTexts]:
    """Return the rows as stored, except that a source's value is NULL where a rule reads it so."""
    rows = [RowTexts({}, {}) for _ in range(len(batch))]
    for n, pair in enumerate(plan.compared):
        cells = batch.cells(plan.shadows.get(n, n))
        texts, exact = values.show(cells, pair.common).to_pylist(), _exact(cells, pair, side)
        can_be_null = side == "source" and pair.target.name not in not_null
        rule = pair.rule.only(NORMALISING)
        nulls = (normalise(cells, pair.common, rule) if rule and can_be_null else cells).is_null()
        for row, text, is_exact, is_null in zip(rows, texts, exact, nulls, strict=True):
            row.shown[n] = None if is_null else text
            if not pair.sensitive and (is_exact or is_null):
                row.exact[n] = row.shown[n]
    return rows


def _exact(cells: Cells, pair: Pair, side: SideName) -> list[bool]:
    """Return, for each cell, True if writing its text to the target would store it exactly."""
    rule, declared = pair.field("target").rule.only(READING), getattr(pair, side).type
    if rule and (rule.settings.keys() - _HARMLESS or pair.target.type.kind != pair.common.kind):
        return [False] * len(cells.values)
    # A script cannot copy a large object, and its number may name another one in the target.
    if pair.source.type.may_name_objects or pair.target.type.may_name_objects:
        return [False] * len(cells.values)
    if pair.common.kind in NUMBERS and declared.kind == Kind.DECIMAL and not declared.readable_as:
        return [True] * len(cells.values)  # an escape here is only a long number
    regular = (~cells.is_escape()).tolist()
    if pair.common.kind != Kind.TEXT:
        return list(regular)
    texts, stored = values.show(cells, pair.common).to_pylist(), cells.values.to_pylist()
    is_utf8 = (
        text is None or text.encode() == raw for text, raw in zip(texts, stored, strict=True)
    )
    return list(map(bool.__and__, regular, is_utf8))


class Copies(NamedTuple):
    """How many rows of a key each side has."""

    source: int
    target: int


class RowChange(NamedTuple):
    """A target row as it is and as it should be. A row that is not there is None."""

    key: bytes
    shown_key: str
    old: RowTexts | None
    new: RowTexts | None
    copies: Copies

    @property
    def event(self) -> WriteEvent:
        return event_of(self.old, self.new)

    @property
    def row(self) -> RowTexts:
        """The row as it is, or if it is missing, as it should be."""
        row = self.old or self.new
        assert row, "a break has a row on one side"
        return row


def event_of(old: RowTexts | None, new: RowTexts | None) -> WriteEvent:
    return "UPDATE" if old and new else "DELETE" if old else "INSERT"


def changes(lookup: Lookup, not_null: Collection[str]) -> Generator[list[RowChange]]:
    """Yield the changes in batches. `not_null` names the target's columns that need a value."""
    with closing(lookup.breaks()) as found:
        for breaks in found:
            sources = rows_of(breaks.plan, breaks.source, "source", not_null)
            targets = rows_of(breaks.plan, breaks.target, "target", not_null)
            batch = []
            for place, (key, shown) in enumerate(
                zip(breaks.identities(), _shown_keys(breaks), strict=True)
            ):
                type_ = TYPES[breaks.types[place]]
                old = None if type_ == BreakType.MISSING else targets[place]
                new = None if type_ == BreakType.PHANTOM else sources[place]
                if old and new:  # only the columns that differ are written
                    new = _changed(old, new, [n for n, x in breaks.differs.items() if x[place]])
                copies = Copies(lookup.rows["source"][key], lookup.rows["target"][key])
                batch.append(RowChange(key, shown, old, new, copies))
            yield batch


def _shown_keys(breaks: Breaks) -> list[str]:
    plan = breaks.plan
    shown = breaks.table().select([f"key.{plan.pairs[n].name}" for n in plan.key])
    return [", ".join(map(visible, row.values()))[:200] for row in shown.to_pylist()]


def _changed(old: RowTexts, new: RowTexts, differing: Sequence[int]) -> RowTexts:
    """Return the target's row as it would be with the source's values in these columns."""
    shown = old.shown | {n: new.shown[n] for n in differing}
    exact = {n: value for n, value in old.exact.items() if n not in differing}
    return RowTexts(shown, exact | {n: new.exact[n] for n in differing if n in new.exact})
