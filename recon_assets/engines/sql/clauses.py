"""SQL fragments that the SQL engines share: quoting, key bounds, filters and windows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from recon_assets.canonical import times
from recon_assets.canonical.batch import Key
from recon_assets.engines.protocol import Span

# A range's lower and upper bounds, as SQL for each key column. An open bound is empty.
Bounds = tuple[list[str], list[str]]


@dataclass(frozen=True)
class Ordering:
    """The SQL that sorts a column's regular values in the canonical order."""

    expression: str
    regular: str  # the condition that a value is regular
    irregular: str  # the opposite condition, which includes NULL
    bound: Callable[[Any], str | None]  # a value's literal, or None if the engine cannot hold it
    fits_an_index: bool = True  # whether an index on the column has this order


def quoted(name: str, mark: str) -> str:
    return mark + name.replace(mark, mark * 2) + mark


def accepts(orderings: Sequence[Ordering], bound: Key) -> bool:
    return all(ordering.bound(value) for ordering, value in zip(orderings, bound, strict=True))


def literals(orderings: Sequence[Ordering], bound: Key | None) -> list[str]:
    return [str(o.bound(value)) for o, value in zip(orderings, bound or (), strict=False)]


def named_bounds(key_count: int) -> Bounds:
    """Return placeholder bounds, for SQL that is shown and not run."""
    endings = [f"_{n + 1}" if key_count > 1 else "" for n in range(key_count)]
    return [f":lower{ending}" for ending in endings], [f":upper{ending}" for ending in endings]


def spelled_out(key: Sequence[str], operator: str, bound: Sequence[str]) -> str:
    """Compare a key of several columns with a bound, one column at a time."""
    *leading, (name, value) = zip(key, bound, strict=True)
    condition, strictly = f"{name} {operator} {value}", operator.rstrip("=")
    for name, value in reversed(leading):
        condition = f"{name} {strictly} {value} OR ({name} = {value} AND ({condition}))"
    return condition


def can_find(lookups: Sequence[Ordering | None], keys: Sequence[Key]) -> bool:
    columns = zip(lookups, zip(*keys, strict=True), strict=True)
    return all(lookup and all(map(lookup.bound, values)) for lookup, values in columns)


def one_of(lookups: Sequence[Ordering | None], keys: Sequence[Key]) -> str:
    """Return the condition that a row has one of the keys. Check them with `can_find` first."""
    usable = list(filter(None, lookups))
    columns = (
        map(o.bound, values) for o, values in zip(usable, zip(*keys, strict=True), strict=True)
    )
    literals = zip(*(map(str, column) for column in columns), strict=True)
    listed = "), (".join(map(", ".join, literals))
    return f"({', '.join(lookup.expression for lookup in usable)}) IN (({listed}))"


class Scope:
    """The rows of a table that pass the filter and lie in the window."""

    def __init__(
        self,
        table: str,
        where: str | None,
        window: Span | None = None,
        placed: Ordering | None = None,
        true: str = "true",
    ) -> None:
        self.table, self._true = table, true
        self._where = [f"{where}\n"] if where else []  # the line break ends a comment
        self._in_window, self._unplaced = [], None
        if window:
            assert placed, "the pre-check gives an engine only windows of dates and timestamps"
            common, x = window.field.common, placed.expression
            start, end = (
                placed.bound(times.word_of(t, common)) for t in (window.start, window.end)
            )
            self._in_window = [f"{x} >= {start} AND {x} < {end}", placed.regular]
            self._unplaced = placed.irregular

    def rows(self, *conditions: str, hint: str = "") -> str:
        """Return the FROM and WHERE clauses for the rows in scope that meet the conditions."""
        return self._from([*self._where, *self._in_window, *conditions], hint)

    def unplaced_rows(self) -> str | None:
        """Return the clauses for rows whose window column has no time, or None with no window."""
        return self._unplaced and self._from([*self._where, self._unplaced], "")

    def _from(self, conditions: Sequence[str], hint: str) -> str:
        where = " AND ".join(f"({condition})" for condition in conditions)
        return f"FROM {self.table} {hint} WHERE {where or self._true}"
