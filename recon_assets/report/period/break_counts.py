"""Counts a period's breaks and their money. A break that several runs saw counts once."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

from recon_assets.ledger import cases, schema
from recon_assets.ledger.cases import Case
from recon_assets.ledger.database import Ledger


class TargetResult(NamedTuple):
    """What one run found in one target."""

    pipeline: str
    target: str
    run_id: str
    run: str  # its kind and period
    result: dict[str, Any]


@dataclass
class BreakCounts:
    by_type: Counter[str] = field(default_factory=Counter)
    by_column: Counter[str] = field(default_factory=Counter)

    @property
    def total(self) -> int:
        return self.by_type.total()


def count_breaks(ledger: Ledger, findings: Iterable[TargetResult]) -> BreakCounts:
    """Count the distinct breaks of the findings, by type and by column.

    A run that shares no break with earlier ones adds its own counts. Any other adds one break for
    each of its new cases. Cases are matched by the fingerprint of their values, so one that came
    back, or that a sweep opened again outside its window, is not new.
    """
    counts, counted, table = BreakCounts(), dict[tuple[str, str], list[str]](), schema.cases
    for pipeline, target, run_id, _, result in findings:
        if not any(result["breaks"].values()):
            continue
        earlier, other = counted.setdefault((pipeline, target), []), table.alias()
        known = sa.select(other.c.fingerprint).where(
            other.c.target == target, cases.found_by(earlier, other)
        )
        own = sa.and_(table.c.target == target, cases.found_by([run_id]))
        if earlier and cases.count(ledger, own, table.c.fingerprint.in_(known)):
            for page in cases.pages(ledger, own, table.c.fingerprint.not_in(known)):
                counts.by_type.update(case.break_type for case in page)
                counts.by_column.update(name for case in page for name in differing_columns(case))
        else:
            counts.by_type += Counter(result["breaks"])
            counts.by_column += Counter(result["columns"])
        earlier.append(run_id)
    return counts


def differing_columns(case: Case) -> dict[str, tuple[str | None, str | None]]:
    """Return each column that differs in a case, with its source value and its target value."""
    detail = json.loads(case.detail)
    source, target = detail["source"] or {}, detail["target"] or {}
    return {name: (source[name], target[name]) for name in source if name in target}
