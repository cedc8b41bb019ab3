"""Groups the findings of structure, so that one which many tables share takes one line."""

import re
from collections import Counter, defaultdict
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
_MOST_SPELLINGS = 3  # of one finding, that still get a line each
_Texts = tuple[str, str, str]  # of the source, of the target, and why
_PLACES = {kind: place for place, kind in enumerate(Aspect)}


@dataclass(slots=True)
class SharedFinding:
    """A finding, with every table that has it. Its definitions are cut, and may hold any text."""

    kind: str
    was: str  # the standing of a waived finding
    reason: str  # of its waiver
    source: str  # empty if the side has none
    target: str
    why: str
    tables: list[str] = field(default_factory=list)  # empty for an object of no table

    def __str__(self) -> str:
        what = self.source or f"the target's {self.target}"
        if len(self.tables) > 1:
            return f"{what} in {len(self.tables):,} tables"
        return f"{what} in {self.tables[0]}" if self.tables else what


def grouped(findings: Iterable[Mapping[str, Any]]) -> list[SharedFinding]:
    """Group the findings of a result's JSON: the most widely shared first, and then by kind.

    Findings are alike if they differ only in their own table's name, as `orders_audit` on `orders`
    and `fees_audit` on `fees` do. If many are, their line has `<table>` in its place.
    """
    alike = defaultdict[tuple[str, ...], dict[_Texts, list[str]]](dict)
    lines: list[SharedFinding] = []
    for one in findings:
        table, texts = one["table"], [one.get(part) or "" for part in ("source", "target", "why")]
        said = one["kind"], one.get("was", ""), one.get("reason", "")
        if table is None:
            lines.append(SharedFinding(*said, *_cut(texts)))
            continue
        key = *said, *(_without(table, text) for text in texts)
        alike[key].setdefault(_cut(texts), []).append(table)
    for (kind, was, reason, *general), by_texts in alike.items():
        if len(by_texts) > _MOST_SPELLINGS:
            by_texts = {_cut(general): [table for some in by_texts.values() for table in some]}
        for own, some in by_texts.items():
            # A table that has the finding twice is in two lines.
            times = Counter(some)
            for nth in range(max(times.values())):
                tables = [table for table, count in times.items() if count > nth]
                lines.append(SharedFinding(kind, was, reason, *own, tables))
    return sorted(lines, key=lambda x: (-max(len(x.tables), 1), _PLACES[Aspect(x.kind)]))


def _cut(texts: Iterable[str]) -> _Texts:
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
