"""The running totals of a comparison: each side's rows and rollup, and the breaks."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from recon_assets.canonical.trees import RangeLeaves
from recon_assets.compare.breaks.tally import Tally
from recon_assets.compare.checksums.rollup import Rollup, digest_lines
from recon_assets.compare.execution.checkpoints import DeadLetter
from recon_assets.compare.execution.range_result import RangeResult
from recon_assets.compare.execution.sinks import Output, Sinks
from recon_assets.compare.hints.examples import Examples
from recon_assets.compare.incremental.carry import Carried
from recon_assets.compare.plan.model import SIDES, Plan
from recon_assets.engines.protocol import Count, KeyRange, RangeChecksum
from recon_assets.spec.options import Pushdown
from recon_assets.spec.request import Tuning
from recon_assets.support.diagnostics import Diagnostic, counted

# For each diagnostic code: the name of the side's counter, and the label in the note.
_NOTES = {
    "duplicate_key": ("duplicate_keys", "Rows that repeat a key"),
    "null_key": ("null_keys", "Rows with NULL in the key"),
    "outside_any_window": ("unplaced", "Rows not compared, as their window column holds no time"),
    "deleted_rows": ("deleted", "Rows taken as deleted"),
    "superseded_rows": ("superseded", "Rows that a later version replaced"),
    "repeated_rows": ("repeated", "Repeats that a set leaves out"),
    "rows_skipped_by_profile": ("skipped", "Rows that the profile says to skip"),
    "unfit_values": (
        "unfit",
        "Values that do not fit their column, and so are in no sum, minimum or maximum",
    ),
    "order_tie": (
        "order_tie",
        "Rows that tie in the order, and so go in the order of their values",
    ),
}


@dataclass
class SideTotals:
    """One side's row counts and rollup, over the ranges that are finished."""

    rollup: Rollup
    ranges: list[RangeLeaves] | None = None  # kept only for evidence
    rows: int = 0  # as compared: groups for an aggregate, distinct rows for a set
    duplicate_keys: int = 0
    null_keys: int = 0
    ranges_in_engine: int = 0
    count: Count = field(default_factory=lambda: Count(0))

    @property
    def stored_rows(self) -> int:
        return self.count.derived.get("stored", self.rows)

    def add(self, keys: KeyRange, checksum: RangeChecksum, in_engine: bool) -> str:
        self.rows += checksum.rows
        self.duplicate_keys += checksum.duplicate_keys
        self.null_keys += checksum.null_keys
        self.ranges_in_engine += in_engine
        leaves = self.rollup.leaves(keys, checksum)
        if self.ranges is not None:
            self.ranges.append(leaves)
        return self.rollup.add(leaves)

    def tallied(self, name: str) -> int:
        """Return the counter with this name, from the ranges or the side's own count, or 0."""
        own = {"duplicate_keys": self.duplicate_keys, "null_keys": self.null_keys}
        return {**own, "unplaced": self.count.unplaced, **self.count.derived}.get(name, 0)


@dataclass
class Totals:
    """How far the comparison got, and what it found on the way."""

    source: SideTotals
    target: SideTotals
    planned: int = 0
    finished: int = 0
    differing: int = 0
    counted: bool = False  # whether `coverage.prove` has checked every planned range
    tally: Tally = field(default_factory=Tally)
    examples: Examples = field(default_factory=Examples)
    failures: list[Diagnostic] = field(default_factory=list)
    notes: list[Diagnostic] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    snapshots: Counter[str] = field(default_factory=Counter)  # ranges read, by snapshots as JSON
    resumed: Counter[str] = field(default_factory=Counter)  # the same, for earlier attempts only
    telemetry: Mapping[str, Any] = field(default_factory=dict)
    carried: Carried | None = None  # in an incremental run
    sampled: int | None = None  # how many ranges were chosen, in a sampled run
    stopped: bool = False  # True if `fail_fast` stopped the run at a break

    @classmethod
    def starting(cls, plan: Plan, *, evidence: bool) -> Self:
        source, target = (SideTotals(Rollup(plan), [] if evidence else None) for _ in SIDES)
        return cls(source, target)

    @property
    def complete(self) -> bool:
        """True if the run compared every row, and its counts prove that."""
        whole = self.counted and self.finished == self.planned
        return whole and not self.failures and self.sampled is None

    @property
    def cut_short(self) -> bool:
        """True if a sample or `fail_fast` left ranges out, and nothing else went wrong."""
        return (self.stopped or (self.counted and self.sampled is not None)) and not self.failures

    @property
    def sides(self) -> dict[str, SideTotals]:
        return dict(zip(SIDES, (self.source, self.target), strict=True))

    def add(self, result: RangeResult, snapshots: str, sinks: Sinks) -> None:
        """Add a finished range. Ranges come in order."""
        self.tally.absorb(result.tally)
        self.examples.absorb(result.examples, self.source.rows)
        checksums = result.source, result.target
        for n, (side, totals) in enumerate(self.sides.items()):
            if result.sums:
                totals.rollup.sum.absorb(result.sums[n])
            digest = totals.add(result.keys, checksums[n], result.in_engine[n])
            if sink := sinks.get(Output.DIGESTS):
                sink.write(digest_lines("range", side, [[str(result.number)]], [digest]))
        self.differing += result.source != result.target
        self.finished += 1
        self.snapshots[snapshots] += 1

    def write_roots(self, sinks: Sinks) -> None:
        """End the digest file with each column's digest and each root, if the run is complete."""
        if not (self.complete and (sink := sinks.get(Output.DIGESTS))):
            return
        for side, totals in self.sides.items():
            columns = totals.rollup.columns()
            sink.write(digest_lines("column", side, [[c] for c in columns], [*columns.values()]))
            sink.write(digest_lines("relation", side, [[]], [totals.rollup.root()]))

    def add_notes(self, plan: Plan, tuning: Tuning, *, immutable: bool) -> None:
        """Add the notes on rows and snapshots.

        `immutable` says that both sides are files that are known not to have changed.
        """
        self.notes += self._notes_on_rows(plan, tuning)
        if self.resumed:
            some = f"{self.resumed.total():,} of {counted(self.planned, 'range')}"
            oldest = min(json.loads(snapshots)["opened_at"] for snapshots in self.resumed)
            message = f"An earlier attempt read {some}, from {oldest} on. They were not read again."
            self.notes.append(Diagnostic("resumed", message))
        if len(self.snapshots) > 1 and not immutable:
            message = (
                f"The result spans {len(self.snapshots):,} snapshots. Each range was read in one, "
                "and a row that changed after its range was read is not covered."
            )
            self.notes.append(Diagnostic("several_snapshots", message))

    def _notes_on_rows(self, plan: Plan, tuning: Tuning) -> Iterator[Diagnostic]:
        for code, (name, what) in _NOTES.items():
            source, target = self.source.tallied(name), self.target.tallied(name)
            if (source or target) and (plan.rules.mode.keyed or not code.endswith("_key")):
                yield Diagnostic(
                    code, f"{what}: {source:,} in the source, {target:,} in the target."
                )
        if not self.complete:
            return
        if not self.source.stored_rows and not self.target.stored_rows:
            yield Diagnostic("empty", "Both sides are empty.")
        pushed = self.source.ranges_in_engine or self.target.ranges_in_engine
        if tuning.pushdown == Pushdown.ALWAYS and not pushed:
            yield Diagnostic(
                "no_pushdown",
                "No checksum was computed in an engine. Pushdown needs an engine that computes "
                "SHA-256, and a unique key that it can sort by bytes.",
            )
