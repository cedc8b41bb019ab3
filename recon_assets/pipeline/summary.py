"""What a run holds of each table's result. In a database's run, the rest is on disk."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from recon_assets.compare.plan.model import SIDES, SideName
from recon_assets.compare.runtime.shelf import LazyMapping, Shelf
from recon_assets.compare.verdict import Assurance, Outcome
from recon_assets.pipeline.result import Result
from recon_assets.pipeline.statement import VERDICTS, Json
from recon_assets.spec.profile import Profile
from recon_assets.support.hashes import TokenKey

_RESUMABLE = {"dead_letter", "read_failed", "replica_lag", "spill_failed", "unreadable"}


@dataclass(frozen=True, slots=True)
class TableSummary:
    """The few facts of a `Result` that are asked of every table. `load` reads the result itself."""

    load: Callable[[], Result]
    json: Json
    outcome: Outcome
    assurance: Assurance
    covered: str  # see `Statement.covered`
    rows: tuple[int, int]
    breaks: int
    problems: tuple[str, ...]  # their codes
    was_read: bool  # whether the comparison got as far as the rows
    is_trivial: bool
    is_windowed: bool
    is_shared_only: bool
    has_money: bool  # whether its rules name an amount and a currency
    compares_structure: bool
    sequences: Collection[str]  # the target's that were checked
    unpaired: Collection[str]  # columns
    unmatched: Collection[str]  # names in the options
    engines: tuple[str | None, ...]  # by side
    snapshots: tuple[Collection[str | None], ...]  # by side

    @classmethod
    def of(cls, result: Result) -> Self:
        """Summarise a result that stays in memory."""
        rules = result.rules
        return cls(
            load=lambda: result,
            json=LazyMapping(result.to_json),
            outcome=result.outcome,
            assurance=result.assurance,
            covered=result.statement.covered if result.outcome in VERDICTS else "nothing",
            rows=result.rows,
            breaks=result.tally.by_type.total(),
            problems=tuple(problem.code for problem in result.problems),
            was_read=bool(result.totals),
            is_trivial=result.is_trivial,
            is_windowed=bool(rules.window),
            is_shared_only=rules.shared_only,
            has_money=bool(rules.money),
            compares_structure=result.compares_structure,
            sequences=tuple(result.structure.sequences if result.structure else ()),
            unpaired=result.unpaired,
            unmatched=tuple(result.unmatched),
            engines=(result.source.engine, result.target.engine),
            snapshots=tuple(tuple(set(_snapshots(result, side))) for side in SIDES),
        )

    def to_json(self) -> Json:
        return self.json


def _snapshots(result: Result, side: SideName) -> Iterator[str | None]:
    """Yield the snapshot that a side was last open in, and each that a range was read in."""
    yield getattr(result, side).snapshot
    for both in result.totals.snapshots if result.totals else ():
        yield json.loads(both)[side]


def shelving() -> Callable[[Result], TableSummary]:
    """Return a function that moves a result and its JSON to disk, and returns its summary."""
    return partial(_shelved, Shelf(Profile, TokenKey), Shelf())


def _shelved(results: Shelf, as_json: Shelf, result: Result) -> TableSummary:
    stored = LazyMapping(as_json.put(result.to_json()))
    return replace(TableSummary.of(result), json=stored, load=results.put(result))


def worth_resuming(results: Mapping[str, TableSummary]) -> set[str]:
    """Return the comparisons whose checkpoints should be kept for another attempt.

    Another attempt helps only after a failed read. If a read failed after its comparison had
    started, the checkpoints of all are kept.
    """
    failed = {name for name, one in results.items() if _RESUMABLE.intersection(one.problems)}
    return set(results) if any(results[name].was_read for name in failed) else failed


class TableResults(Mapping[str, Result]):
    """The result of each table, read from disk when it is asked for."""

    def __init__(self, summaries: Mapping[str, TableSummary]) -> None:
        self._summaries = summaries

    def __getitem__(self, table: str) -> Result:
        return self._summaries[table].load()

    def __contains__(self, table: object) -> bool:
        return table in self._summaries

    def __iter__(self) -> Iterator[str]:
        return iter(self._summaries)

    def __len__(self) -> int:
        return len(self._summaries)
