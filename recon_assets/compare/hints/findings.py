"""Builds the hints: likely causes of breaks, and the profile lines that would accept them.

A hint never changes the verdict. A rule is suggested only after it has been tried on the breaks
that were kept as examples.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from recon_assets.canonical import decimals, times, values
from recon_assets.canonical.batch import Batch
from recon_assets.canonical.cells import Cells, Mask
from recon_assets.canonical.rows import row_digests
from recon_assets.canonical.types import ARITHMETIC, Kind
from recon_assets.compare.breaks.key_lookup import Lookup
from recon_assets.compare.breaks.model import BreakType
from recon_assets.compare.breaks.tally import Tally
from recon_assets.compare.breaks.tolerance import normalised
from recon_assets.compare.hints.examples import MOST_COLUMNS, Examples, time_columns
from recon_assets.compare.hints.suspects import is_quotable, plain_texts
from recon_assets.compare.hints.trial import Trial
from recon_assets.compare.plan.model import Plan
from recon_assets.engines.protocol import Table
from recon_assets.spec import names
from recon_assets.spec.options import Options
from recon_assets.spec.profile import Algorithm, Mode
from recon_assets.spec.request import Tuning
from recon_assets.spec.value_rule import ValueRule
from recon_assets.support import clock
from recon_assets.support.diagnostics import counted
from recon_assets.support.errors import InconclusiveError

_MIN_MISSING = 3
# The missing rows' time span is reported if the rows around them span this many times as long.
_SPAN_RATIO = 5
_MOST_ODD_ROWS = 5
_RECENT = timedelta(minutes=5)
_TOTAL = re.compile(
    r"\W*((grand|sub)[ -]?)?"
    r"(totals?|sum|summe|gesamt(summe)?|totaal|totale|somme|suma|итого|всего|合计|合計|总计|المجموع|الإجمالي)"
    r"( \w+)?\W*",
    flags=re.IGNORECASE,
)
_UNIT = re.compile(r"[(\[]?([$€£¥%]|[A-Z]{3}|k?g|[kcm]?m|m?l|m?s|pcs|units?|cents?)[)\]]?")


@dataclass(frozen=True)
class Hint:
    """A likely cause that many breaks share."""

    cause: str
    message: str
    column: str | None = None
    profile: str | None = None  # the lines of a profile that would accept the breaks


def hints(plan: Plan, examples: Examples, tally: Tally, source_rows: int) -> Iterator[Hint]:
    """Yield hints for the columns that differ, and for the rows that only one side has."""
    missing = tally.by_type[BreakType.MISSING]
    for column, pairs in sorted(examples.values.items()):
        pair, agreed = plan.pairs[column], examples.agreed.get(column)
        total = tally.by_column[pair.name]
        # If only a few versions differ, those rows are stale. Suggest no rule that would hide it.
        few_versions = column == plan.version and 2 * total < source_rows
        if total and not (pair.sensitive or few_versions or plan.rules.mode == Mode.AGGREGATE):
            share = (source_rows - missing - total) / total
            equal = agreed.cells(column) if agreed else None
            yield from _column_hints(
                Trial(pair, pairs.cells(0), pairs.cells(1), equal, share), total
            )
    yield from _odd_row_hints(plan, examples, tally)
    if key_hints := list(_key_hints(plan, examples, tally, source_rows)):
        yield from key_hints
    elif _MIN_MISSING <= missing < source_rows:
        yield from _missing_row_hints(plan, examples, missing)


class LagProbe:
    """Looks for signs that the copy lags: broken rows that just changed, or are equal by now."""

    def __init__(
        self, plan: Plan, examples: Examples, tuning: Tuning, tables: Sequence[Table]
    ) -> None:
        self._plan, self._examples, self._tuning = plan.unwindowed or plan, examples, tuning
        self._keys = list(dict.fromkeys(examples.keys))
        self.can_read_again = False  # True if both sides are live, and find the keys by an index
        if self._keys and all(table.stamp is None for table in tables):
            with suppress(InconclusiveError):
                self.can_read_again = Lookup(self._plan, tables, self._keys, tuning).is_indexed()

    def by_time(self) -> tuple[Hint, ...]:
        """Return the hint if a broken row of the source holds a time that is close to now."""
        examples = self._examples
        for n in time_columns(self._plan):
            pair, words = self._plan.pairs[n], list(examples.missing_times.get(n) or ())
            words += examples.values[n].cells(0).values.to_pylist() if n in examples.values else ()
            start, end = (times.word_of(clock.now() + x, pair.common) for x in (-_RECENT, _RECENT))
            is_a_time = pair.common.kind == Kind.TIMESTAMP
            if is_a_time and any(word is not None and start <= word <= end for word in words):
                return (_lag_hint(f"Some broken rows have a {pair.name} of just now.", pair.name),)
        return ()

    def by_reading(self, tables: Sequence[Table]) -> tuple[Hint, ...]:
        """Return the hint if some broken keys are equal in these later snapshots of the tables."""
        with closing(Lookup(self._plan, tables, self._keys, self._tuning).breaks()) as found:
            equal = len(set(self._keys).difference(*(breaks.identities() for breaks in found)))
        tried = counted(len(self._keys), "broken key")
        return (_lag_hint(f"Of {tried} read again, {equal:,} differ no more."),) if equal else ()


def _lag_hint(sign: str, column: str | None = None) -> Hint:
    return Hint("lag", f"{sign} If the copy lags, add {Options.settle('30s')}.", column)


def _column_hints(trial: Trial, total: int) -> Iterator[Hint]:
    name, examined = trial.pair.name, len(trial)

    def some(rows: Mask) -> str:
        share = "all" if rows.sum() == examined else f"{rows.sum():,} of"
        breaks = f"the first {examined:,} breaks" if examined < total else counted(total, "break")
        return f"{'the break' if total == 1 else f'{share} {breaks}'} in {name}"

    findings = list(trial.findings())
    for suspect, rows in findings:
        message = f"{suspect.label} explains {some(rows)}. {suspect.remark}".rstrip()
        yield Hint(suspect.cause, message, name, _column_lines({name: suspect.rule}))
    # An oid is read with its large object's digest, so it looks unreadable although it is not.
    has_objects = trial.pair.source.type.may_name_objects or trial.pair.target.type.may_name_objects
    if not findings and not has_objects and (found := trial.unreadable()):
        kind = "number" if found.kind in ARITHMETIC else found.kind
        text = f"Text in the {found.side} that cannot be read as a {kind}"
        yield Hint("unreadable_value", f"{text} explains {some(found.rows)}.", name)


def _odd_row_hints(plan: Plan, examples: Examples, tally: Tally) -> Iterator[Hint]:
    """Yield a hint for each side that has a few rows of totals or of units."""
    for side, type_ in (("source", BreakType.MISSING), ("target", BreakType.PHANTOM)):
        rows = examples.unpaired.get(type_)
        odd = list(odd_rows(plan, rows)) if rows and tally.by_type[type_] else []
        if 0 < len(odd) <= _MOST_ODD_ROWS:
            kinds = sorted({row.kind for row in odd})
            earlier = getattr(plan.rules.profile, f"{side}_skip_rows") or ()
            entries = dict.fromkeys(map(_yaml, (*earlier, *(row.values for row in odd))))
            what = "a row" if len(odd) == 1 else f"{len(odd)} rows"
            yield Hint(
                f"{kinds[0]}_row",
                f"The {side} has {what} that the other side lacks, seemingly of "
                f"{' and of '.join(kinds)}.",
                profile=f"{side}_skip_rows: [{', '.join(entries)}]\n",
            )


def _key_hints(plan: Plan, examples: Examples, tally: Tally, source_rows: int) -> Iterator[Hint]:
    """Yield hints if missing rows are in the target under other keys. A bag's row is its key."""
    missing, phantom = (examples.unpaired.get(t) for t in (BreakType.MISSING, BreakType.PHANTOM))
    total, phantoms = tally.by_type[BreakType.MISSING], tally.by_type[BreakType.PHANTOM]
    is_key_computed = plan.rules.mode in (Mode.ORDERED, Mode.AGGREGATE)
    if is_key_computed or not (missing and phantom and total and phantoms):
        return
    # The two samples overlap little if the sides' keys sort differently.
    is_sample, fewer = (
        len(missing) < total or len(phantom) < phantoms,
        min(map(len, (missing, phantom))),
    )
    enough = _MIN_MISSING if is_sample else fewer // 2 + 1

    def some(rows: int) -> str:
        return f"Of the first missing rows, {rows:,}" if is_sample else counted(rows, "missing row")

    source, target = rekeyed(plan, missing, phantom)
    if len(source) >= enough:
        agreed_share = source_rows / total - 1
        if hint := _rekeyed_hint(plan, source, target, some(len(source)), agreed_share):
            yield hint
        return
    source, target = missing.slice(0, fewer), phantom.slice(0, fewer)
    columns = (n for n in plan.key if not plan.pairs[n].sensitive)
    apart = (n for n in columns if not source.cells(n).is_in(target.cells(n)).any())
    for n in islice(apart, MOST_COLUMNS):
        pair = plan.pairs[n]
        trial = Trial(pair, source.cells(n), target.cells(n), None, 0, is_key=True)
        if (found := trial.likeliest_spelling()) and (rows := int(found.explained.sum())) >= enough:
            message = (
                f"{some(rows)} can be paired with phantom rows by {pair.name}. "
                f"{found.suspect.label} keeps them apart. {found.suspect.remark}"
            )
            lines = _column_lines({pair.name: found.suspect.rule})
            yield Hint("key_differs", message.rstrip(), pair.name, lines)


def _rekeyed_hint(
    plan: Plan, source: Batch, target: Batch, rows: str, agreed_share: float
) -> Hint | None:
    """Return the hint for lined-up rows that differ only in their key."""
    differing = {n: mask for n in plan.key if (mask := source.differs(target, n)).any()}
    if not differing:  # the rows are surplus copies of keys that repeat
        return None
    columns = [plan.pairs[n].name for n in differing]
    said = [f"{rows} can be paired with phantom rows that differ only in {names.listed(columns)}."]
    rules: dict[str, ValueRule] = {}
    for n, mask in differing.items():
        pair, keys = plan.pairs[n], (side.cells(n).filter(mask) for side in (source, target))
        trial = Trial(pair, next(keys), next(keys), None, agreed_share, is_key=True)
        for suspect, _ in () if pair.sensitive else trial.findings():
            said.append(f"{suspect.label} explains that in {pair.name}. {suspect.remark}".rstrip())
            rules[pair.name] = rules.get(pair.name, suspect.rule) | suspect.rule
    if len(rules) == len(columns):
        return Hint("key_differs", " ".join(said), profile=_column_lines(rules))
    return Hint(
        "key_differs",
        f"{said[0]} If the copy has keys of its own, add {Options.exclude(columns)}, and match "
        f"rows by another {Options.key}, or with {Options.mode('bag')} in place of a key.",
    )


def _column_lines(rules: Mapping[str, ValueRule]) -> str:
    lines = (f"  {_yaml_key(name)}: {_yaml(rule.settings)}\n" for name, rule in rules.items())
    return f"columns:\n{''.join(lines)}"


def _yaml(value: Any) -> str:
    """Write a setting on one line, with every text in quotes."""
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{_yaml_key(n)}: {_yaml(one)}' for n, one in value.items())}}}"
    return f"{value:f}" if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)


def _yaml_key(name: str) -> str:
    return name if name.isidentifier() else _yaml(name)


def _missing_row_hints(plan: Plan, examples: Examples, missing: int) -> Iterator[Hint]:
    first, last = examples.first_missing, examples.last_missing
    if first and last and examples.places_known and last.place - first.place + 1 == missing:
        yield Hint(
            "missing_run",
            f"The {missing:,} missing rows are one unbroken run of keys, from {first.key} to "
            f"{last.key}. A batch may have been lost, or may not have been loaded yet.",
        )
    for column, extent in examples.missing_times.items():
        seen, pair = examples.seen_times.get(column), plan.pairs[column]
        if extent and seen and _SPAN_RATIO * (extent[1] - extent[0]) < seen[1] - seen[0]:
            start, end = values.show(Cells(pa.array(extent, pa.int64())), pair.common).to_pylist()
            yield Hint(
                "missing_span",
                f"All {missing:,} missing rows have {pair.name} from {start} to {end}. The copy "
                "may have been down then.",
                pair.name,
            )
            return


class OddRow(NamedTuple):
    """A row of totals or of units, with the values that identify it."""

    kind: Literal["totals", "units"]
    values: dict[str, str | None]


def odd_rows(plan: Plan, rows: Batch) -> Iterator[OddRow]:
    """Yield each missing or phantom row that looks like a row of totals or of units."""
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
    """Pair the missing rows with the phantom rows that differ from them only in the key.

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
