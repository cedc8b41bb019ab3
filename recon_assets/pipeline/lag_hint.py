"""Suggests `--settle` for a failed run whose breaks look recent."""

from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import timedelta

from recon_assets.canonical import times
from recon_assets.canonical.types import Kind
from recon_assets.compare.breaks.key_lookup import Lookup
from recon_assets.compare.hints.examples import Examples, time_columns
from recon_assets.compare.hints.findings import Hint
from recon_assets.compare.plan.model import Plan
from recon_assets.engines.protocol import Table
from recon_assets.pipeline.open_table import TablePair
from recon_assets.pipeline.result import Result
from recon_assets.support import clock
from recon_assets.support.diagnostics import counted
from recon_assets.support.errors import InconclusiveError, InputError

_RECENT = timedelta(minutes=5)
_ADVICE = "If the copy lags, add --settle 30s, or `settle: 30s` in a spec."


class LagProbe:
    """Looks for signs of lag: broken rows that changed just now, or that are equal by now."""

    def __init__(self, result: Result, tables: Sequence[Table]) -> None:
        assert result.plan, "the run has breaks"
        assert result.totals, "the run has breaks"
        self._plan, self._tuning = result.plan.unwindowed or result.plan, result.tuning
        self._examples = result.totals.examples
        self._keys = list(dict.fromkeys(self._examples.keys))
        self._is_worth_reading = False  # True if an index finds the keys, and they can change
        if self._keys and all(table.stamp is None for table in tables):
            with suppress(InconclusiveError):
                lookup = Lookup(self._plan, tables, self._keys, self._tuning)
                self._is_worth_reading = lookup.is_indexed()

    def hints(self, closed: TablePair | None) -> tuple[Hint, ...]:
        """Return the hint, if there is a sign. Given the `closed` tables, it may reopen them."""
        if column := _recent_column(self._plan, self._examples):
            return (
                Hint("lag", f"Some broken rows have a {column} of just now. {_ADVICE}", column),
            )
        if closed and self._is_worth_reading and (equal := self._equal_by_now(closed)):
            tried = counted(len(self._keys), "broken key")
            return (Hint("lag", f"Of {tried} read again, {equal:,} differ no more. {_ADVICE}"),)
        return ()

    def _equal_by_now(self, pair: TablePair) -> int:
        with (
            suppress(InconclusiveError, InputError),
            pair.reopened() as tables,
            closing(Lookup(self._plan, tables, self._keys, self._tuning).breaks()) as found,
        ):
            return len(set(self._keys).difference(*(breaks.identities() for breaks in found)))
        return 0


def _recent_column(plan: Plan, examples: Examples) -> str | None:
    """Return the name of a column in which some broken row of the source has a recent time."""
    for n in time_columns(plan):
        pair, words = plan.pairs[n], list(examples.missing_times.get(n) or ())
        words += examples.values[n].cells(0).values.to_pylist() if n in examples.values else ()
        start, end = (times.word_of(clock.now() + way * _RECENT, pair.common) for way in (-1, 1))
        is_a_time = pair.common.kind == Kind.TIMESTAMP
        if is_a_time and any(word is not None and start <= word <= end for word in words):
            return pair.name
    return None
