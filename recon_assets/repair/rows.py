"""Turns the rows of some breaks into text that a statement can write or look for."""

from collections.abc import Collection
from dataclasses import dataclass

from recon_assets.canonical import values
from recon_assets.canonical.batch import Batch
from recon_assets.canonical.cells import Cells
from recon_assets.canonical.rules.normalising import normalise
from recon_assets.canonical.types import NUMBERS, Kind
from recon_assets.compare.plan.model import Pair, Plan, SideName
from recon_assets.spec.value_rule import NORMALISING, READING

Values = dict[int, str | None]  # by the column's index in the plan
# The reading rules that leave a stored value unchanged, if it has the column's own type.
_HARMLESS = {"cast", "nan_equal", "signed_zero", "absent_is_null"}


@dataclass(frozen=True)
class Row:
    """One side's row."""

    shown: Values  # every value, to tell which rows refer to which
    exact: Values  # only the values that are safe to write in the target's SQL


def rows_of(plan: Plan, batch: Batch, side: SideName, not_null: Collection[str]) -> list[Row]:
    """Return the rows as stored, except that a source's value is NULL where a rule reads it so."""
    rows = [Row({}, {}) for _ in range(len(batch))]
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
