"""Recognises unpaired rows that are no data, and those that have a partner under another key."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from recon_assets.canonical import decimals
from recon_assets.canonical.batch import Batch
from recon_assets.canonical.rows import row_digests
from recon_assets.canonical.types import ARITHMETIC
from recon_assets.compare.breaks.tolerance import normalised
from recon_assets.compare.hints.suspects import is_quotable, plain_texts
from recon_assets.compare.plan.model import Plan
from recon_assets.spec.profile import Algorithm

_TOTAL = re.compile(
    r"\W*((grand|sub)[ -]?)?"
    r"(totals?|sum|summe|gesamt(summe)?|totaal|totale|somme|suma|итого|всего|合计|合計|总计|المجموع|الإجمالي)"
    r"( \w+)?\W*",
    flags=re.IGNORECASE,
)
_UNIT = re.compile(r"[(\[]?([$€£¥%]|[A-Z]{3}|k?g|[kcm]?m|m?l|m?s|pcs|units?|cents?)[)\]]?")


class OddRow(NamedTuple):
    """A row that is no data, and the values that tell it from the others."""

    kind: Literal["totals", "units"]
    values: dict[str, str | None]


def odd_rows(plan: Plan, rows: Batch) -> Iterator[OddRow]:
    """Yield each of these missing or phantom rows that looks like one of totals or of units."""
    columns = {
        n: plain_texts(rows.cells(plan.shadows.get(n, n)), pair)
        for n, pair in enumerate(plan.compared)
        if pair.is_stored and not pair.sensitive
    }
    regular = rows.regular(plan.key)
    for place in range(len(rows)):
        row = {n: texts[place] for n, texts in columns.items()}
        if odd := _odd_row(plan, row, has_a_sound_key=bool(regular[place])):
            yield odd


def _odd_row(plan: Plan, row: dict[int, str | None], *, has_a_sound_key: bool) -> OddRow | None:
    name = {n: plan.pairs[n].name for n in row}
    filled = {n: text for n, text in row.items() if text}
    words = {n: text for n, text in filled.items() if not re.search(r"\d", text)}
    labels = {n: text for n, text in words.items() if is_quotable(text)}
    blank_key = {name[n]: None for n in plan.key if n in row and n not in filled}
    starts_blank = 0 in row and not row[0]  # in the key, or in the first column of a bag
    for n, text in labels.items():
        if _TOTAL.fullmatch(text) and (n in plan.key or not has_a_sound_key):
            return OddRow("totals", {name[n]: text} | ({} if n in plan.key else blank_key))
    if words == filled:  # so the row has no number at all
        for n, text in labels.items():
            is_misplaced = plan.pairs[n].common.kind in ARITHMETIC and not has_a_sound_key
            if n not in plan.key[: plan.keyed] and (is_misplaced or _UNIT.fullmatch(text)):
                return OddRow("units", {name[n]: text} | blank_key)
    elif starts_blank and all(decimals.parse(text) is not None for text in filled.values()):
        return OddRow("totals", {name[n]: None for n in row if n not in filled})
    return None


def rekeyed(plan: Plan, missing: Batch, phantom: Batch) -> tuple[Batch, Batch]:
    """Line up the missing and the phantom rows that are equal in all but their key.

    Rows whose values repeat are paired in order, and only if both sides have as many of them.
    """
    rest = plan.compared[plan.key_count :]
    places: dict[bytes, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, rows in enumerate((missing, phantom) if rest else ()):
        values = rows.arranged(
            normalised(rows.cells(n), pair) for n, pair in enumerate(rest, plan.key_count)
        )
        digests = row_digests(values, [pair.common for pair in rest], Algorithm.SHA256)
        for place, digest in enumerate(digests):
            places[digest][side].append(place)
    even = [both for both in places.values() if len(both[0]) == len(both[1])]
    source, target = (
        np.array([place for both in even for place in both[side]], np.int64) for side in (0, 1)
    )
    return missing.take(source), phantom.take(target)
