"""Groups the findings of structure, so that one which many tables share takes one line."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from recon_assets.compare.structure.model import Standing
from recon_assets.spec.structure import Aspect
from recon_assets.support.visible import shortened

# The key of a result's JSON that lists the findings of each standing.
LISTED_UNDER = {
    Standing.LOST: "structure",
    Standing.UNPROVEN: "structure_not_compared",
    Standing.WAIVED: "structure_waived",
}
_ITS_TABLE = "<table>"
_LONGEST_DEFINITION = 200  # characters
_PLACES = {kind: place for place, kind in enumerate(Aspect)}


@dataclass(slots=True)
class SharedFinding:
    """A finding, with every table that has it. Its definitions are cut, and may hold any text."""

    kind: str
    source: str  # empty if the side has none
    target: str
    why: str
    was: str  # the standing of a waived finding
    reason: str  # of its waiver
    tables: list[str] = field(default_factory=list)  # empty for an object of no table

    def __str__(self) -> str:
        what = self.source or f"the target's {self.target}"
        if len(self.tables) > 1:
            return f"{what} in {len(self.tables):,} tables"
        return f"{what} in {self.tables[0]}" if self.tables else what


def grouped(findings: Iterable[Mapping[str, Any]]) -> list[SharedFinding]:
    """Group the findings of a result's JSON: the most widely shared first, and then by kind.

    Findings are alike if they differ only in their own table's name, as `orders_audit` on `orders`
    and `fees_audit` on `fees` do. Their line then has `<table>` in its place.
    """
    groups: dict[tuple[object, ...], SharedFinding] = {}
    for one in findings:
        table = one["table"]
        texts = [one.get(part) or "" for part in ("source", "target", "why")]
        general = [_without(table, text) for text in texts]
        alike = one["kind"], table is None, *general, one.get("was"), one.get("reason")
        # Two findings of one table, or of none, are never one line.
        while (group := groups.get(alike)) and group.tables[-1:] in ([], [table]):
            alike = (*alike, "again")
        own = _cut(texts)
        if not group:
            said = one.get("was", ""), one.get("reason", "")
            group = groups[alike] = SharedFinding(one["kind"], *own, *said)
        elif own != (group.source, group.target, group.why):
            group.source, group.target, group.why = _cut(general)
        group.tables += [] if table is None else [table]
    return sorted(groups.values(), key=lambda x: (-max(len(x.tables), 1), _PLACES[Aspect(x.kind)]))


def _cut(texts: Iterable[str]) -> tuple[str, str, str]:
    source, target, why = (shortened(" ".join(t.splitlines()), _LONGEST_DEFINITION) for t in texts)
    return source, target, why


def _without(table: str | None, text: str) -> str:
    """Replace a table's name, wherever no letter or digit touches it."""
    if not table or table not in text:
        return text
    first, *others = text.split(table)
    for after in others:
        is_word = not re.search(r"[^\W_]", first[-1:] + after[:1])
        first += (_ITS_TABLE if is_word else table) + after
    return first
