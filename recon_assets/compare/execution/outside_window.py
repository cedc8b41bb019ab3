"""Looks up the keys that only one side has in the window. The other may have them outside it."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from itertools import groupby, islice

import numpy as np
import pyarrow as pa

from recon_assets.canonical import identities
from recon_assets.canonical.cells import Words
from recon_assets.compare.breaks.key_lookup import Lookup
from recon_assets.compare.breaks.model import Breaks, BreakType
from recon_assets.compare.checksums.range import RangeReading
from recon_assets.compare.execution.range_result import RangeResult
from recon_assets.compare.execution.sinks import Output, Sinks, break_rows
from recon_assets.compare.execution.totals import Totals
from recon_assets.compare.plan.model import SIDES, Plan
from recon_assets.compare.runtime.spill import SpilledTables
from recon_assets.engines.protocol import Table
from recon_assets.spec.request import Tuning
from recon_assets.support.diagnostics import Diagnostic, counted


def set_unpaired_aside(
    breaks: Breaks, readings: Sequence[RangeReading], result: RangeResult
) -> Breaks:
    """Set aside the keys that must be looked up outside the window, and return the other breaks.

    Each key is stored with the number of rows that each side was seen to have for it.
    """
    plan, phantom = breaks.plan, breaks.of_type(BreakType.PHANTOM)
    # Where keys repeat, any row's true partner can be outside the window.
    repeats = any(reading.checksum().duplicate_keys for reading in readings)
    unpaired = breaks.of_type(BreakType.MISSING) | phantom | repeats
    if not plan.unwindowed or not unpaired.any():
        return breaks
    keys = breaks.only(unpaired).identities()
    seen = [(~phantom)[unpaired].astype(int), phantom[unpaired].astype(int)]
    if repeats:
        seen = [_row_counts(keys, reading, plan) for reading in readings]
    columns = [pa.array(keys, pa.large_binary()), *map(pa.array, seen)]
    result.set_aside(Output.OUTSIDE_WINDOW, pa.table(columns, names=["identity", *SIDES]))
    result.tally.strays += len(keys)
    result.tally.unequal += int((unpaired & ~phantom).sum())
    return breaks.only(~unpaired)


def _row_counts(keys: Sequence[bytes], reading: RangeReading, plan: Plan) -> Words:
    wanted = set(keys)
    every = (key for rows in reading.rows(plan.key) for key in identities.of(rows, plan.key_types))
    found = Counter(filter(wanted.__contains__, every))
    return np.array([found[key] for key in keys])


class OutsideWindow(SpilledTables):
    """A sink for the keys that were set aside. It compares their rows with no window."""

    def __init__(self, plan: Plan, tuning: Tuning, sinks: Sinks) -> None:
        super().__init__()
        self._plan, self._tuning, self._sinks = plan.unwindowed, tuning, sinks
        self._looked_up = self._broken = 0
        self._is_done = False

    def look_up(self, tables: Sequence[Table], totals: Totals) -> None:
        """Compare all the rows of each key. After a failed read, a second call resumes."""
        in_key_order = (
            row for table in self for row in zip(*table.to_pydict().values(), strict=True)
        )
        waiting = islice((row for row, _ in groupby(in_key_order)), self._looked_up, None)
        while self._plan and (some := list(islice(waiting, self._tuning.lookup_keys))):
            broken: set[bytes] = set()
            keys, *counts = zip(*some, strict=True)
            seen = dict(zip(SIDES, counts, strict=True))
            with closing(Lookup(self._plan, tables, keys, self._tuning, seen).breaks()) as stream:
                for breaks in stream:
                    totals.tally.add(breaks)
                    totals.examples.note(breaks)
                    broken.update(breaks.identities())
                    for output, rows in break_rows(breaks, self._sinks):
                        self._sinks[output].write(rows)
            self._looked_up += len(some)
            self._broken += len(broken)
        self._is_done = True

    def notes(self, rows: int) -> list[Diagnostic]:
        """Return the note on the lookups, given the number of rows that were set aside."""
        if rows and not self._is_done:
            message = (
                f"{counted(rows, 'row')} did not pair up within the window, and not all could be "
                "looked up outside it. Those are not among the breaks."
            )
            return [Diagnostic("not_looked_up", message)]
        message = (
            f"{counted(self._looked_up, 'key')} did not pair up within the window. Compared "
            f"without it, {self._broken:,} differed."
        )
        return [Diagnostic("looked_up", message)] if self._looked_up else []
