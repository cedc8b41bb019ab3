"""Holds back a first pass's breaks, and reads their keys again until they settle or time is up."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import timedelta

import numpy as np

from recon_assets.compare.breaks.witness import Fate, Found, Witness, most_keys, rounds
from recon_assets.compare.execution.sinks import (
    OpenSink,
    Output,
    Progress,
    already_open,
    open_sinks,
)
from recon_assets.compare.hints.examples import Examples
from recon_assets.compare.runtime.spill import Spill, SpilledTables
from recon_assets.compare.verdict import problem_of
from recon_assets.pipeline.job import BREAK_OUTPUTS, Job
from recon_assets.pipeline.open_table import TablePair
from recon_assets.pipeline.result import Result, Settled
from recon_assets.spec.options import Options
from recon_assets.support import pulse
from recon_assets.support.diagnostics import Diagnostic, counted
from recon_assets.support.errors import InconclusiveError, InputError

_NAMED_KEYS = 100


class Settling:
    """One target's breaks, from the first pass until they are written to the job's sinks."""

    def __init__(self, job: Job, target: str) -> None:
        self._job, self._name, self._started = job, target, time.monotonic()
        self._spill = Spill()
        self._held = {output: SpilledTables(self._spill) for output in BREAK_OUTPUTS}
        self.witness: Witness | None = None
        self._problem: Diagnostic | None = None  # why the last read failed, if it did
        self._reads = 0

    @property
    def first_pass_sinks(self) -> Mapping[Output, OpenSink]:
        held = {output: already_open(tables) for output, tables in self._held.items()}
        return {**self._job.sinks.get(self._name, {}), **held}

    @property
    def waiting(self) -> int:
        """The number of keys that have not converged."""
        return self.witness.waiting if self.witness else 0

    def begin(self, first: Result, pair: TablePair | None) -> None:
        """Keep the first pass's result, and read its broken keys in the same snapshots."""
        self._first, self._ended = first, time.monotonic()
        if not (pair and first.plan and first.roots and first.tally.by_type):
            return
        if (breaks := first.tally.by_type.total()) > (most := most_keys(first.tuning)):
            message = (
                f"The first pass found {breaks:,} breaks, and only {most:,} can be followed within "
                "the memory budget. None was read again. "
                f"Raise {Options.memory}, or run without {Options.settle}."
            )
            self._problem = Diagnostic("too_many_to_settle", message)
            return
        records = self._held[Output.RECORDS]
        keys = dict.fromkeys(key for rows in records for key in rows["identity"].to_pylist())
        assert self._job.rules.settle, "breaks are held back only to settle"
        witness = Witness(first.plan, keys, first.tuning, self._job.rules.settle.total_seconds())
        self._pair = pair
        with self._noting_a_problem():
            witness.read_first(pair.tables, self._started, self._found)
            self.witness = witness

    def read_again(self) -> None:
        """Read the waiting keys in new snapshots. A read that fails can be tried again."""
        assert self.witness, "only keys that are waiting are read"
        opened_at = time.monotonic()
        with self._noting_a_problem(), self._pair.reopened() as tables:
            self.witness.read(tables, opened_at)
            self._reads += 1

    def conclude(self) -> Result:
        """Write the remaining breaks to the job's sinks, and return the final result."""
        first, fates, unsettled = self._first, Counter[Fate](), dict[str, None]()
        tally = replace(first.tally, by_type=Counter(), by_column=Counter(), samples=[])
        changed = 0
        own = self._job.sinks.get(self._name, {})
        wanted = {output: own[output] for output in BREAK_OUTPUTS if output in own}
        with closing(self._spill), open_sinks(wanted, first.plan) as sinks:
            # The two outputs hold the same breaks, table for table and row for row.
            for breaks, records in zip(*self._held.values(), strict=True):
                fate = np.array(list(map(self._fate, records["identity"].to_pylist())))
                fates.update(map(Fate, fate))
                named = records["key"].filter(fate == Fate.UNSETTLED)
                unsettled |= dict.fromkeys(named[: _NAMED_KEYS - len(unsettled)].to_pylist())
                left = [rows.filter(fate == Fate.BROKEN) for rows in (breaks, records)]
                changed += sum(map(self._has_changed, left[1]["identity"].to_pylist()))
                assert first.plan, "there are breaks"
                tally.add_rows(left[0], first.plan)
                for output, rows in zip(BREAK_OUTPUTS, left, strict=True):
                    if rows and output in sinks:
                        sinks[output].write(rows)
        waited = time.monotonic() - self._ended
        settled = Settled(
            first_pass=first.tally.by_type,
            fates=fates,
            unsettled_keys=list(map(json.loads, unsettled)),
            changed=changed,
            reads=self._reads,
            seconds=waited if self._reads else 0,
            lag=self.witness.lag if self.witness else 0,
        )
        totals = first.totals
        if totals and fates[Fate.BROKEN] < fates.total():  # the examples may show only lag
            totals = replace(totals, tally=tally, examples=Examples())
        return replace(
            first,
            totals=totals,
            settled=settled,
            seconds=first.seconds + waited,
            problems=(*first.problems, *filter(None, [self._problem]), *settled.problems),
            notes=(*settled.notes, *first.notes),
        )

    def _fate(self, key: bytes) -> Fate:
        return self.witness.fate(key) if self.witness else Fate.BROKEN

    def _has_changed(self, key: bytes) -> bool:
        return bool(self.witness and self.witness.has_changed(key))

    def _found(self, keys: set[bytes]) -> dict[bytes, Found]:
        """Return the first pass's break of each of these keys."""
        return {
            row["identity"]: Found(row["type"], json.loads(row["target"] or "null"))
            for records in self._held[Output.RECORDS]
            for row in records.select(["identity", "type", "target"]).to_pylist()
            if row["identity"] in keys
        }

    @contextmanager
    def _noting_a_problem(self) -> Iterator[None]:
        self._problem = None
        try:
            yield
        except (InconclusiveError, InputError) as error:
            said = problem_of(error, self._job.rules).message
            self._problem = Diagnostic("not_settled", f"The breaks could not be read again. {said}")


def settle(every: Sequence[Settling], limit: timedelta, progress: Progress) -> None:
    """Read the waiting keys of all the tables in rounds. The last round starts after the limit."""
    seconds, witnesses = limit.total_seconds(), [one.witness for one in every if one.witness]
    for witness in witnesses:
        witness.busy_from = time.monotonic() + seconds / 2
    if keys := sum(one.waiting for one in every):
        progress.stage(f"Waiting up to {limit} for {counted(keys, 'key')} to settle", keys)
    for _ in rounds(witnesses, seconds, time.monotonic, time.sleep):
        for one in every:
            if before := one.waiting:
                one.read_again()
                progress.advance(before - one.waiting)
                pulse.beat()
