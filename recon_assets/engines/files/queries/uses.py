"""Finds how a query uses the columns that it names."""

from collections import defaultdict
from contextlib import suppress

import sqlglot
from sqlglot import exp

from recon_assets.canonical.types import Kind

_DATES = exp.DataType.TEMPORAL_TYPES - {exp.DType.TIME, exp.DType.TIMETZ, exp.DType.TIME_NS}


class Uses:
    """For each column, whether the query casts it to a number or a date, or takes it as text."""

    def __init__(self, query: str) -> None:
        self._kinds: dict[str, set[Kind]] = defaultdict(set)
        self._stars: list[set[str]] = []  # for each `*`, the columns that it leaves out
        with suppress(sqlglot.errors.SqlglotError, RecursionError):  # DuckDB judges the query
            self._find(sqlglot.parse_one(query, "duckdb"))

    def names(self, column: str) -> bool:
        return column.lower() in self._kinds

    def kinds(self, column: str) -> set[Kind]:
        is_starred = any(column.lower() not in left_out for left_out in self._stars)
        named = self._kinds.get(column.lower(), set())
        if {Kind.DECIMAL, Kind.TIMESTAMP} <= named:
            return {Kind.TEXT}
        return named | {Kind.TEXT} if is_starred or not named else named

    def _find(self, query: exp.Expr) -> None:
        for star in query.find_all(exp.Star, exp.Columns):
            if not isinstance(star.parent, exp.Count):
                others = (node for node in star.iter_expressions() if node.arg_key != "rename")
                self._stars.append({node.alias_or_name.lower() for node in others})
        for column in query.find_all(exp.Column):
            if not isinstance(column.parent, exp.Star):
                self._kinds[column.name.lower()].add(_kind(column.parent))


def _kind(around: exp.Expr | None) -> Kind:
    if isinstance(around, exp.Cast) and around.to.is_type(*exp.DataType.NUMERIC_TYPES):
        return Kind.DECIMAL
    is_a_date = isinstance(around, exp.Cast) and around.to.is_type(*_DATES)
    return Kind.TIMESTAMP if is_a_date else Kind.TEXT
