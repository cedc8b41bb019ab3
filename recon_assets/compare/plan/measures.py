"""Chooses the totals that mode `aggregate` compares: the user's measures, or all that there are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from recon_assets.canonical.types import UNDECLARED_TEXT, Kind, Type
from recon_assets.compare.plan.column_names import ColumnMatch, ColumnMatches
from recon_assets.compare.plan.model import Pair
from recon_assets.compare.plan.transforms.aggregate import Aggregate, totals_of
from recon_assets.spec import names
from recon_assets.spec.profile import Measure
from recon_assets.spec.request import Rules
from recon_assets.spec.value_rule import NO_RULE
from recon_assets.support.errors import InputError

_OF_VALUES = {"sum", "min", "max"}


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
            if rules.many_tables and not matches.present([name]):
                continue
            for match in matches.find([name], "measured column"):
                totals.setdefault(match, set()).add(total)
        return cls(counts_rows, totals) if counts_rows or totals else None


def aggregate_of(
    groups: Sequence[Pair], columns: Mapping[ColumnMatch, Pair], measures: Measures | None
) -> tuple[Aggregate, list[Pair]]:
    """Return the transform, and the pairs that it gives: the groups, the count and the totals."""
    chosen = [
        (pair, _chosen(pair, measures.totals.get(match, set()) if measures else None))
        for match, pair in columns.items()
    ]
    valued = (pair for pair, totals in chosen if "unfit" in totals)
    if untyped := [pair.name for pair in valued if _may_hide_numbers(pair)]:
        raise InputError(
            f"Neither side declares one type for {names.listed(untyped)}, so numbers there would "
            f"not be summed. Cast each, as in --cast {untyped[0]}=decimal or =text"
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
    """Return a column's totals. A sum or an extreme comes with the count of what it leaves out."""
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
