"""The result of one comparison, and its JSON form."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import asdict, dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any, Protocol, Self

from recon_assets.compare import verdict
from recon_assets.compare.breaks.model import BreakType
from recon_assets.compare.breaks.tally import Tally
from recon_assets.compare.breaks.tolerance import Level
from recon_assets.compare.breaks.witness import Fate
from recon_assets.compare.checksums.rollup import digest_profile
from recon_assets.compare.comparison import Roots
from recon_assets.compare.execution.task import RangePlan
from recon_assets.compare.execution.totals import Totals
from recon_assets.compare.hints.findings import Hint, hints
from recon_assets.compare.incremental.carry import Carried
from recon_assets.compare.plan.accounts import Accounts
from recon_assets.compare.plan.model import SIDES, Plan
from recon_assets.compare.plan.precheck import ColumnChange, Precheck
from recon_assets.compare.ranges.planner import SEED
from recon_assets.compare.runtime.shelf import JoinedList
from recon_assets.compare.structure.model import Finding, StructureResult
from recon_assets.compare.verdict import Assurance, Outcome
from recon_assets.pipeline.statement import Statement
from recon_assets.spec import names
from recon_assets.spec.request import Rules, Tuning
from recon_assets.support.diagnostics import Diagnostic, counted, share_of_rows
from recon_assets.support.visible import visible

FORMAT = 1
_KEPT_RANGES = "half-open, as an earlier run cut them, and split where they had doubled"


@dataclass(frozen=True)
class SampledShare:
    """How much of each side a sampled run compared."""

    asked: Decimal
    rows_read: tuple[int, int]
    rows: tuple[int, int]  # each side's own count of its rows, after any transforms
    # True if the row counts alone prove that the sides differ. In a window they prove nothing,
    # since a row's partner may lie outside the window.
    counts_differ: bool

    @classmethod
    def of(cls, rules: Rules, totals: Totals) -> Self:
        assert rules.sample, "the run was sampled"
        source, target = totals.source, totals.target
        rows = source.count.rows, target.count.rows
        differ = rows[0] != rows[1] and not rules.window
        return cls(rules.sample, (source.rows, target.rows), rows, differ)

    def __str__(self) -> str:
        return share_of_rows(self.rows_read[0], self.rows[0])

    def notes(self) -> Iterator[Diagnostic]:
        yield Diagnostic(
            "sampled",
            f"A sample of the source was compared: {self}. Rows outside it may differ.",
        )
        if self.counts_differ:
            yield Diagnostic(
                "row_counts_differ",
                f"The source has {counted(self.rows[0], 'row')} and the target {self.rows[1]:,}. "
                "A run of every range would name the rows that differ.",
            )

    def to_json(self) -> dict[str, Any]:
        return {
            "asked": float(self.asked),
            "seed": SEED,
            "share_read": self.rows_read[0] / self.rows[0] if self.rows[0] else 1,
            "rows_read": dict(zip(SIDES, self.rows_read, strict=True)),
            "rows": dict(zip(SIDES, self.rows, strict=True)),
        }


def stopped_note(totals: Totals) -> Diagnostic:
    done = f"{totals.finished:,} of {counted(totals.planned, 'range')}"
    return Diagnostic(
        "stopped_early", f"Stopped at the first break, after {done}. More may differ."
    )


@dataclass(frozen=True)
class Settled:
    """The first pass's breaks, counted by type and by fate."""

    first_pass: Counter[BreakType]
    fates: Counter[Fate]
    unsettled_keys: Sequence[Mapping[str, str | None]]  # a sample of those keys
    changed: int  # the number of remaining breaks whose rows changed after the first pass
    reads: int
    seconds: float
    lag: float

    @property
    def problems(self) -> list[Diagnostic]:
        if not (count := self.fates[Fate.UNSETTLED]):
            return []
        keys = [", ".join(map(visible, key.values()))[:60] for key in self.unsettled_keys]
        message = (
            f"{counted(count, 'row')} changed in the source, and the target was not seen to "
            f"follow. Keys: {names.listed(keys)}. The copy may be wrong, or may need "
            "longer to settle."
        )
        return [Diagnostic("unsettled", message)]

    @property
    def notes(self) -> list[Diagnostic]:
        notes = []
        if converged := self.fates[Fate.CONVERGED]:
            message = (
                f"Of the first pass's {counted(self.fates.total(), 'break')}, {converged:,} "
                f"converged. The longest lag seen was {self.lag:.1f} s. The rows and digests are "
                "those of the first pass."
            )
            notes.append(Diagnostic("converged", message))
        if self.changed:
            message = (
                f"The rows of {counted(self.changed, 'break')} changed after the first pass, and "
                "still differ. Their types and values are shown as the first pass found them."
            )
            notes.append(Diagnostic("changed_since", message))
        return notes

    def to_json(self) -> dict[str, Any]:
        return {
            "first_pass": {type_: self.first_pass[type_] for type_ in BreakType},
            **{fate: self.fates[fate] for fate in Fate},
            "unsettled_keys": self.unsettled_keys,
            "reads": self.reads,
            "seconds": round(self.seconds, 3),
            "lag_seconds": round(self.lag, 3) if self.fates[Fate.CONVERGED] else None,
        }


@dataclass(frozen=True)
class SideRead:
    """What was read on one side. The table is None if it could not be opened."""

    table: str | None = None
    snapshot: str | None = None
    where: str | None = None
    query: str | None = None
    version: str | None = None  # of a lake table, if given; JSON would round an Iceberg id
    engine: str | None = None
    file_options: Mapping[str, Any] = field(default_factory=dict)  # those that were given


@dataclass(frozen=True)
class Result:
    """Everything that the comparison with one target found. The verdict is computed from it."""

    rules: Rules
    tuning: Tuning
    source: SideRead
    target: SideRead
    seconds: float
    problems: tuple[Diagnostic, ...]  # any problem rules out a verdict
    notes: tuple[Diagnostic, ...]
    plan: Plan | None = None
    totals: Totals | None = None
    roots: Roots | None = None
    schemas: Mapping[str, Sequence[Sequence[str]]] = field(default_factory=dict)  # by side
    accounts: Accounts = field(default_factory=dict)
    unmatched: frozenset[str] = frozenset()  # names in the options that match no column
    unpaired: tuple[str, ...] = ()  # the columns that only one side has
    structure: StructureResult | None = None  # if it was compared
    changes: tuple[ColumnChange, ...] = ()
    settled: Settled | None = None  # if its breaks were to be read again
    later_hints: tuple[Hint, ...] = ()  # hints that needed the clock or another read
    money: Mapping[str, Any] | None = None  # at stake, as JSON
    is_trivial: bool = False  # whether the table was compared with itself
    checked: Precheck = field(default=Precheck(None), repr=False)
    range_plan: RangePlan | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave the cached JSON out of a pickle. Hints stay in, as they are slow to find."""
        return {name: part for name, part in vars(self).items() if name != "_findings"}

    @property
    def compares_structure(self) -> bool:
        return self.rules.structure

    @property
    def lost(self) -> Sequence[Finding]:
        """The structure that the target lost or weakened."""
        return self.structure.lost if self.structure else ()

    @property
    def tally(self) -> Tally:
        return self.totals.tally if self.totals else Tally()

    @property
    def carried(self) -> Carried:
        return (self.totals and self.totals.carried) or Carried()

    @property
    def rows(self) -> tuple[int, int]:
        """The rows in scope on each side. In a sample, only those that were compared."""
        if not (totals := self.totals):
            return 0, 0
        source, target = (s.rows if self.sample else s.stored_rows for s in totals.sides.values())
        return source, target

    @cached_property
    def sample(self) -> SampledShare | None:
        totals = self.totals
        return (
            SampledShare.of(self.rules, totals)
            if totals and totals.sampled and totals.counted
            else None
        )

    @property
    def stopped(self) -> bool:
        return bool(self.totals and self.totals.stopped)

    @property
    def outcome(self) -> Outcome:
        roots, tally = self.roots, self.tally
        # Roots that differ need an explanation: a break, or a row that a rule accepted.
        differences = tally.differences or (self.settled and self.settled.first_pass)
        explained = roots is not None and (roots.source == roots.target or bool(differences))
        if self.totals and self.totals.cut_short:  # there are no roots, so judge by the ranges
            explained = bool(differences) or not self.totals.differing
        equal = not (tally.by_type or self.lost or (self.sample and self.sample.counts_differ))
        return verdict.outcome(self.problems, complete=explained, equal=equal)

    @property
    def is_whole(self) -> bool:
        """True if every row in scope was compared, so that no break is unknown."""
        return self.roots is not None and self.outcome in (Outcome.PASSED, Outcome.FAILED)

    @property
    def assurance(self) -> Assurance:
        return self.assurances[0]

    @cached_property
    def assurances(self) -> list[Assurance]:
        """Every assurance that applies, the weakest first."""
        reasons = {
            Assurance.PARTIAL: not all(change.compared for change in self.changes)
            or (self.structure and self.structure.is_partial),
            Assurance.SAMPLED: self.rules.sample,
            Assurance.STOPPED: self.stopped,
            Assurance.TRIVIAL: self.is_trivial,
            Assurance.CARRIED: self.carried.ranges,
            Assurance.RESUMED: self.totals and self.totals.resumed,
            Assurance.CONVERGED: self.settled and self.settled.fates[Fate.CONVERGED],
        }
        applying = [one for one, applies in reasons.items() if applies]
        return verdict.assurances(self.outcome, self.rules, self.plan, applying)

    @property
    def remarks(self) -> list[Diagnostic]:
        """The notes, plus those on a sample, an early stop and any further assurances."""
        weakest, *others = self.assurances
        message = f"Besides {weakest}, the assurance is also {' and '.join(others)}."
        return [
            *(self.sample.notes() if self.sample else ()),
            *([stopped_note(self.totals)] if self.totals and self.stopped else []),
            *self.notes,
            *([Diagnostic("other_assurances", message)] if others else []),
        ]

    @property
    def levels(self) -> dict[str, int]:
        """How many pairs of rows passed at each level."""
        tally = self.tally
        exact = (
            (self.totals.source.rows if self.totals else 0) - tally.unequal - tally.accepted.total()
        )
        passed = tally.accepted | Counter({Level.EXACT: exact})
        shown = (level for level in Level if level <= Level.WITHIN_TOLERANCE or passed[level])
        return {level.name.lower(): passed[level] for level in shown}

    @cached_property
    def hints(self) -> list[Hint]:
        if not (self.plan and self.totals):
            return []
        examples, rows = self.totals.examples, self.totals.source.rows
        return [*self.later_hints, *hints(self.plan, examples, self.tally, rows)]

    @cached_property
    def statement(self) -> Statement:
        return Statement.of(self._findings)

    def to_json(self) -> dict[str, Any]:
        found = self._findings
        return found | {
            "diagnostics": list(found["diagnostics"]),  # callers add their own
            "scope": found["scope"] | {"covered": self.statement.covered},
            "statement": self.statement.to_json(),
            "hints": [asdict(hint) for hint in self.hints],
            "samples": [asdict(sample) for sample in self.tally.samples],
            "column_digests": {
                side: one.rollup.columns()
                for side, one in (self.totals.sides if self.totals and self.roots else {}).items()
            },
        }

    @cached_property
    def _findings(self) -> dict[str, Any]:
        """The part of the JSON that the statement is built from."""
        tally = self.tally
        return {
            "format": FORMAT,
            "outcome": self.outcome,
            "assurance": self.assurance,
            "rows": dict(zip(SIDES, self.rows, strict=True)),
            "breaks": {type_: tally.by_type[type_] for type_ in BreakType},
            "columns": dict(self.columns()),
            **({"money": self.money} if self.money else {}),
            "digests": dict(vars(self.roots)) if self.roots else dict.fromkeys(SIDES),
            "diagnostics": [dict(vars(found)) for found in (*self.problems, *self.remarks)],
            "assurances": self.assurances,
            "levels": self.levels,
            "source": dict(vars(self.source)),
            "target": dict(vars(self.target)),
            "accounts": {side: account.to_json() for side, account in self.accounts.items()},
            "scope": self._scope(),
            "profile": self.rules.profile.summary,
            "digest_profile": digest_profile(self.rules, self.tuning)
            | ({"ranges": _KEPT_RANGES} if self.carried.ranges else {}),
            "ranges": {
                name: getattr(self.totals, name) if self.totals else 0
                for name in ("planned", "finished", "differing")
            }
            | ({"carried": self.carried.ranges} if self.totals and self.totals.carried else {}),
            **({"carried": self.carried.to_json()} if self.carried.ranges else {}),
            "snapshots": [
                json.loads(which) | {"ranges": ranges}
                for which, ranges in (self.totals.snapshots.items() if self.totals else ())
            ],
            "dead_letters": list(map(asdict, self.totals.dead_letters)) if self.totals else [],
            "telemetry": self.totals.telemetry if self.totals else {},
            "seconds": round(self.seconds, 3),
            **({"sample": self.sample.to_json()} if self.sample else {}),
            **({"settle": self.settled.to_json()} if self.settled else {}),
            **({"column_changes": list(map(vars, self.changes))} if self.rules.shared_only else {}),
            **((self.structure or StructureResult()).to_json() if self.rules.structure else {}),
        }

    def columns(self) -> list[tuple[str, int]]:
        """Return each column that differs in paired rows with its count, the highest first."""
        return sorted(self.tally.by_column.items(), key=lambda item: (-item[1], item[0]))

    def _scope(self) -> dict[str, Any]:
        plan, window = self.plan, self.rules.window
        pairs = plan.compared if plan else ()
        return {
            "mode": self.rules.mode,
            "key": [pair.name for pair in pairs[: plan.key_count]] if plan and plan.keyed else [],
            "version_column": self.rules.version_column,
            "columns": {pair.name: str(pair.common) for pair in pairs},
            "mapped": {p.name: p.target.name for p in pairs if p.name != p.target.name},
            "left_out": list(plan.left_out) if plan else [],
            "window": window
            and {
                "column": window.column,
                "start": window.start.isoformat(),
                "end": window.end.isoformat(),
            },
        }


class Finished(Protocol):
    """What the result of a table and the result of a database have in common."""

    @property
    def outcome(self) -> Outcome: ...

    @property
    def assurance(self) -> Assurance: ...

    @property
    def compares_structure(self) -> bool: ...

    def to_json(self) -> Mapping[str, Any]: ...


def worst_outcome(results: Mapping[str, Finished], problems: Sequence[Diagnostic] = ()) -> Outcome:
    outcomes = [result.outcome for result in results.values()]
    return Outcome.INCONCLUSIVE if problems else max(outcomes, key=list(Outcome).index)


def weakest_assurance(results: Mapping[str, Finished]) -> Assurance:
    return max((result.assurance for result in results.values()), key=list(Assurance).index)


def combined_json(
    results: Mapping[str, Finished],
    under: str,
    problems: Sequence[Diagnostic] = (),
    notes: Sequence[Diagnostic] = (),
) -> dict[str, Any]:
    """Combine the results of several targets or tables into one JSON object.

    It has the sums, the worst outcome, and each result's own object under the key `under`.
    """
    each = {name: result.to_json() for name, result in results.items()}
    rows, breaks = Counter(dict.fromkeys(SIDES, 0)), Counter(dict.fromkeys(BreakType, 0))
    columns, diagnostics = dict[str, int](), list(map(asdict, (*problems, *notes)))
    for name, one in each.items():
        rows.update(one["rows"])
        breaks.update(one["breaks"])
        columns |= {f"{name}.{column}": count for column, count in one["columns"].items()}
        diagnostics += (
            {"code": found["code"], "message": f"{name}: {found['message']}"}
            for found in one["diagnostics"]
        )
    compares_structure = any(result.compares_structure for result in results.values())
    return {
        "format": FORMAT,
        "outcome": worst_outcome(results, problems),
        "assurance": Assurance.UNKNOWN if problems else weakest_assurance(results),
        "rows": dict(rows),
        "breaks": dict(breaks),
        "columns": columns,
        "digests": dict.fromkeys(SIDES),
        "diagnostics": diagnostics,
        **(summed_structure(each.values()) if compares_structure else {}),
        under: each,
    }


def summed_structure(results: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Join the findings of structure in several results' JSON, and add up their counts."""
    empty = StructureResult().to_json()
    counts = Counter(empty.pop("structure_counts"))
    holders = {part: list[Mapping[str, Any]]() for part in empty}
    for one in map(copy, results):  # as a caller may put the sums into one of them
        counts.update(one.get("structure_counts", {}))
        for part in filter(one.get, holders):
            holders[part].append(one)
    joined = {part: JoinedList(some, part) for part, some in holders.items()}
    return joined | {"structure_counts": dict(counts)}
