"""The checksum stage: every range of both sides, and proof that this was every row."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from threading import Event

from recon_assets.compare.breaks import Tally
from recon_assets.compare.observers import BreakStore, Progress
from recon_assets.compare.plan import Plan
from recon_assets.compare.ranging import Ranged
from recon_assets.compare.rollup import Rollup
from recon_assets.compare.shards import RangeResult, ShardComparer
from recon_assets.compare.threads import both, in_order
from recon_assets.diagnostics import Diagnostic, counted
from recon_assets.engines.protocol import KeyRange, RangeChecksum
from recon_assets.errors import InconclusiveError
from recon_assets.spec.request import Pushdown, Tuning


@dataclass
class SideTotals:
    rollup: Rollup
    rows: int = 0
    duplicate_keys: int = 0
    null_keys: int = 0
    unplaced: int = 0
    ranges_in_engine: int = 0

    def add(self, keys: KeyRange, checksum: RangeChecksum, in_engine: bool) -> None:
        self.rollup.add(keys, checksum)
        self.rows += checksum.rows
        self.duplicate_keys += checksum.duplicate_keys
        self.null_keys += checksum.null_keys
        self.ranges_in_engine += in_engine


@dataclass
class Walk:
    """How far the comparison got, and what it found on the way."""

    source: SideTotals
    target: SideTotals
    planned: int
    finished: int = 0
    differing: int = 0
    counted: bool = False  # whether the ranges added up to each side's own count
    tally: Tally = field(default_factory=Tally)
    failure: Diagnostic | None = None
    notes: list[Diagnostic] = field(default_factory=list)

    @property
    def complete(self) -> bool:
        return self.counted and self.finished == self.planned and self.failure is None

    def finish(self, result: RangeResult) -> None:
        self.source.add(result.keys, result.source, result.in_engine[0])
        self.target.add(result.keys, result.target, result.in_engine[1])
        self.differing += result.source != result.target
        self.finished += 1


def walk_ranges(
    plan: Plan,
    source: Ranged,
    target: Ranged,
    tuning: Tuning,
    store: BreakStore | None,
    progress: Progress,
) -> Walk:
    walk = Walk(SideTotals(Rollup(plan)), SideTotals(Rollup(plan)), planned=len(source.ranges))
    comparer = ShardComparer(plan, source, target, tuning, keep_breaks=store is not None)
    try:
        with (
            closing(comparer.shards()) as shards,
            closing(in_order(comparer.compare, shards, tuning.jobs)) as results,
        ):
            for result in results:
                if store:
                    result.hand_breaks_to(store)
                walk.tally.absorb(result.tally)
                for finished in result.ranges:
                    walk.finish(finished)
                    if source.checksums is not None:
                        source.checksums[finished.keys] = finished.source
                progress.advance(len(result.ranges))
        _check_counts(walk, source, target)
    except InconclusiveError as error:
        walk.failure = Diagnostic(error.code, str(error))
    walk.notes += _notes(plan, walk, tuning)
    return walk


def _check_counts(walk: Walk, source: Ranged, target: Ranged) -> None:
    counts = both(source.count, target.count, Event())
    for (name, totals), count in zip(_sides(walk), counts, strict=True):
        totals.unplaced = count.unplaced
        if totals.rows != count.rows:
            raise InconclusiveError(
                "count_mismatch",
                f"The {name} counts {counted(count.rows, 'row')} and its ranges held "
                f"{totals.rows:,}. An index may be damaged, or a filter or view may not be stable.",
            )
    walk.counted = True


def _sides(walk: Walk) -> tuple[tuple[str, SideTotals], ...]:
    return ("source", walk.source), ("target", walk.target)


def _notes(plan: Plan, walk: Walk, tuning: Tuning) -> Iterator[Diagnostic]:
    for code, attribute, what, applies in (
        ("duplicate_key", "duplicate_keys", "Rows that repeat a key", plan.keyed),
        ("null_key", "null_keys", "Rows with NULL in the key", plan.keyed),
        (
            "outside_any_window",
            "unplaced",
            "Rows not compared, as their window column holds no time",
            True,
        ),
    ):
        source, target = (getattr(totals, attribute) for _, totals in _sides(walk))
        if applies and (source or target):
            yield Diagnostic(code, f"{what}: {source:,} in the source, {target:,} in the target.")
    if not walk.complete:
        return
    if not walk.source.rows and not walk.target.rows:
        yield Diagnostic("empty", "Both sides are empty.")
    if tuning.pushdown == Pushdown.ALWAYS and not any(t.ranges_in_engine for _, t in _sides(walk)):
        yield Diagnostic(
            "no_pushdown",
            "No checksum was computed in an engine. That takes PostgreSQL, SHA-256, unique keys "
            "and an index that holds them in byte order.",
        )
