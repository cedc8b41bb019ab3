"""Mode `aggregate`: chooses the control totals, and computes them exactly for each group."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Self

import numpy as np
import pyarrow as pa

from recon_assets.canonical import decimals, values
from recon_assets.canonical.batch import Batch
from recon_assets.canonical.cells import Cells, as_mask
from recon_assets.canonical.types import NUMBERS, UNDECLARED_TEXT, Kind, Type
from recon_assets.compare.plan.column_names import ColumnMatch, ColumnMatches
from recon_assets.compare.plan.model import Pair
from recon_assets.compare.plan.transforms import ScanContext, with_previous
from recon_assets.spec import names
from recon_assets.spec.options import Options
from recon_assets.spec.profile import Measure
from recon_assets.spec.request import Rules
from recon_assets.spec.value_rule import NO_RULE
from recon_assets.support.errors import InputError

_COUNT = Type(Kind.INTEGER)
_NO_ORDER = (Kind.JSON, Kind.LIST, Kind.VARIANT)
_OF_VALUES = {"sum", "min", "max"}


def totals_of(common: Type) -> dict[str, Type]:
    """Return the name and type of each total that a column of this type can have.

    `unfit` counts the values that are not of the column's kind, and so are in no sum or extreme.
    """
    counts = {"count": _COUNT, "nulls": _COUNT, "unfit": _COUNT}
    if common.kind in NUMBERS:
        return dict.fromkeys(("sum", "min", "max"), Type(Kind.DECIMAL, common.scale or 0)) | counts
    return counts if common.kind in _NO_ORDER else {"min": common, "max": common} | counts


@dataclass
class _Total:
    """The totals of one column in one group. Numbers are decimals, the rest words or bytes."""

    sum: Decimal | None = None
    min: Any = None
    max: Any = None
    count: int = 0
    nulls: int = 0
    unfit: int = 0

    def add(self, amount: Decimal | None, least: Any, most: Any) -> None:
        if amount is not None:
            self.sum = decimals.UNROUNDED.add(self.sum or 0, amount)
        if least is not None:
            self.min = least if self.min is None else min(self.min, least)
            self.max = most if self.max is None else max(self.max, most)


@dataclass
class _Group:
    totals: list[_Total]
    rows: int = 0


@dataclass(frozen=True)
class Aggregate:
    """The transform that replaces each group of rows by one row of totals."""

    group_count: int
    types: tuple[Type, ...]  # of the grouping columns, and then of the other columns
    totals: tuple[tuple[str, ...], ...]  # for each column that is not grouped by, its totals
    counts_rows: bool

    def apply(self, batches: Iterable[Batch], context: ScanContext) -> Iterator[Batch]:
        key = range(self.group_count)
        batches = (batch.select(range(len(self.types))) for batch in batches)
        if key:
            batches = context.sorted(batches, key, len(self.types))
        keys, groups = None, [] if key else [self._new_group()]
        for rows, overlap in with_previous(batches):
            starts = rows.changes(key)[overlap:] & bool(key)
            batch = rows.slice(overlap)
            places = np.cumsum(starts) + len(groups) - 1
            groups += [self._new_group() for _ in range(starts.sum())]
            self._add(batch, places, groups)
            if key:  # all but the last group are complete
                keys = Batch.concat([*filter(None, [keys]), batch.select(key).filter(starts)])
                yield self._rows(keys.slice(0, len(keys) - 1), groups[:-1], context)
                keys, groups = keys.take([len(keys) - 1]), groups[-1:]
        if groups:
            keys = keys or Batch.of({0: Cells(pa.array([b"all"], pa.large_binary()))})
            yield self._rows(keys, groups, context)

    def _new_group(self) -> _Group:
        return _Group([_Total() for _ in self.types[self.group_count :]])

    def _add(self, batch: Batch, places: np.ndarray, groups: Sequence[_Group]) -> None:
        for group, rows in zip(groups, np.bincount(places).tolist(), strict=True):
            group.rows += rows
        for n, common in enumerate(self.types[self.group_count :]):
            totals = [group.totals[n] for group in groups]
            _add_column(batch.cells(self.group_count + n), common, places, totals)

    def _rows(self, keys: Batch, groups: Sequence[_Group], context: ScanContext) -> Batch:
        rows = Cells(pa.array([group.rows for group in groups], pa.int64()))
        columns = [rows] if self.counts_rows else []
        for n, stored in enumerate(self.types[self.group_count :]):
            for name in self.totals[n]:
                common = totals_of(stored)[name]
                found = [getattr(group.totals[n], name) for group in groups]
                if name == "unfit":
                    context.counts["unfit"] += sum(found)
                if common.kind == Kind.DECIMAL:
                    texts = [None if number is None else f"{number:f}" for number in found]
                    columns.append(values.convert(pa.array(texts, pa.large_string()), common))
                else:
                    columns.append(Cells(pa.array(found, common.storage)))
        return keys.arranged([*keys.columns, *columns])


def _add_column(cells: Cells, common: Type, places: np.ndarray, totals: Sequence[_Total]) -> None:
    nulls, numeric = cells.is_null(), common.kind in NUMBERS
    for total, count in zip(totals, np.bincount(places[nulls]).tolist(), strict=False):
        total.nulls += count
    for total, count in zip(totals, np.bincount(places[~nulls]).tolist(), strict=False):
        total.count += count
    bulk = as_mask(cells.values.is_valid()) & (common.kind != Kind.FLOAT)
    if common.kind not in _NO_ORDER:
        _add_regular(cells.values.filter(bulk), common, places[bulk], totals)
    rest = ~bulk & ~nulls
    numbers = decimals.of(cells.filter(rest), common) if numeric else [None] * int(rest.sum())
    for place, number in zip(places[rest].tolist(), numbers, strict=True):
        if number is None:
            totals[place].unfit += 1
        else:
            extreme = None if number.is_nan() else number
            totals[place].add(number, extreme, extreme)


def _add_regular(
    regular: pa.Array, common: Type, places: np.ndarray, totals: Sequence[_Total]
) -> None:
    numeric = common.kind in NUMBERS
    table = pa.table(
        {"place": places, "v": regular.cast(pa.decimal128(38, 0)) if numeric else regular}
    )
    wanted = [("v", total) for total in (("min", "max", "sum") if numeric else ("min", "max"))]
    for row in table.group_by("place", use_threads=False).aggregate(wanted).to_pylist():
        found = [row.get(f"v_{total}") for total in ("sum", "min", "max")]
        if numeric:
            found = [word.scaleb(-(common.scale or 0), decimals.UNROUNDED) for word in found]
        totals[row["place"]].add(*found)


@dataclass(frozen=True)
class Measures:
    """The totals that the user asked for, by column."""

    counts_rows: bool
    totals: Mapping[ColumnMatch, set[str]]

    @classmethod
    def named(cls, matches: ColumnMatches, rules: Rules) -> Self | None:
        """Look up the measures. Return None if there are none for this table."""
        counts_rows, totals = False, dict[ColumnMatch, set[str]]()
        for total, name in map(Measure.parse, rules.profile.measures or ()):
            counts_rows |= not name
            if name and rules.may_lack(name) and not matches.present([name]):
                continue
            for match in matches.find([name], "measured column"):
                totals.setdefault(match, set()).add(total)
        return cls(counts_rows, totals) if counts_rows or totals else None


def aggregate_of(
    groups: Sequence[Pair], columns: Mapping[ColumnMatch, Pair], measures: Measures | None
) -> tuple[Aggregate, list[Pair]]:
    """Return the transform and its output columns: the groups, the row count and the totals."""
    chosen = [
        (pair, _chosen(pair, measures.totals.get(match, set()) if measures else None))
        for match, pair in columns.items()
    ]
    valued = (pair for pair, totals in chosen if "unfit" in totals)
    if untyped := [pair.name for pair in valued if _may_hide_numbers(pair)]:
        raise InputError(
            f"Neither side declares one type for {names.listed(untyped)}, so numbers there would "
            "not be summed. Cast each to decimal or to text, as in "
            + Options.casts({untyped[0]: "decimal"})
            + ("." if measures else ", or exclude it.")
        )
    counts_rows = not measures or measures.counts_rows
    pairs = [replace(pair, rule=NO_RULE) for pair in groups] or [Pair.made("rows", Type(Kind.TEXT))]
    if counts_rows:
        pairs.append(Pair.made("count(*)", Type(Kind.INTEGER)))
    for pair, totals in chosen:
        pairs += (_total_pair(pair, total) for total in totals)
    types = tuple(pair.common for pair in (*groups, *columns.values()))
    return Aggregate(len(groups), types, tuple(totals for _, totals in chosen), counts_rows), pairs


def _chosen(pair: Pair, wanted: set[str] | None) -> tuple[str, ...]:
    """Return a column's totals. A sum, min or max brings `unfit`, the values that it omits."""
    if wanted is None:
        return tuple(total for total in totals_of(pair.common) if total != "count")
    wanted = wanted | {"unfit"} if wanted & _OF_VALUES else wanted
    if (impossible := wanted - totals_of(pair.common).keys()) and not _may_hide_numbers(pair):
        raise InputError(
            f"{pair.name!r} is compared as {pair.common}, which has no {min(impossible)}. Choose "
            "another measure, or give the column a cast."
        )
    return tuple(total for total in totals_of(pair.common) if total in wanted)


def _total_pair(pair: Pair, total: str) -> Pair:
    common = totals_of(pair.common)[total]
    return Pair.made(f"{total}({pair.name})", common, sensitive=pair.sensitive)


def _may_hide_numbers(pair: Pair) -> bool:
    both_untyped = pair.source.type == pair.target.type == UNDECLARED_TEXT
    return pair.common.kind == Kind.VARIANT or (
        pair.common.kind == Kind.TEXT and both_untyped and not pair.rule.cast
    )
