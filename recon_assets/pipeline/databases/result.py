"""The result of comparing two databases, and its JSON form."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from recon_assets.compare.plan.column_names import loader_note
from recon_assets.compare.plan.model import SIDES, SideName
from recon_assets.compare.structure.model import Finding, StructureResult
from recon_assets.compare.verdict import Assurance, Outcome
from recon_assets.pipeline.databases.pairing import Databases
from recon_assets.pipeline.result import Result, combined_json, summed_structure, worst_outcome
from recon_assets.pipeline.statement import Statement, stated
from recon_assets.pipeline.summary import TableResults, TableSummary
from recon_assets.spec import names
from recon_assets.spec.option import FACE, Face
from recon_assets.support.diagnostics import Diagnostic, counted


class TableState(NamedTuple):
    """What became of one table in a run."""

    outcome: str  # a result's, or else skipped, only_in_source, only_in_target or absent
    assurance: str = Assurance.UNKNOWN
    covered: str = "nothing"  # see `Statement.covered`
    reason: str | None = None  # for a skip


@dataclass(frozen=True)
class DatabaseResult:
    """The result for each pair of tables, with all that was not compared."""

    databases: Databases
    tables: Mapping[str, TableSummary]
    remarks: Sequence[Diagnostic] = ()  # such as on options that did not apply
    money: Mapping[str, Any] | None = None  # at stake in all the tables, as JSON
    objects: StructureResult | None = None  # of no table, if structure was compared

    @property
    def results(self) -> Mapping[str, Result]:
        """Each table's whole result. It is read from disk, so take one at a time."""
        return TableResults(self.tables)

    @cached_property
    def states(self) -> dict[str, TableState]:
        """The state of each table of the source, and of every other one that prevents a pass."""
        databases, states = self.databases, {}
        for name, one in self.tables.items():
            states[name] = TableState(one.outcome, one.assurance, one.covered)
        for name in (*self.not_reached, *databases.unread):
            states[name] = TableState(Outcome.INCONCLUSIVE)
        catalog = databases.sides["source"].database.catalog
        in_source = {*catalog.tables, *catalog.views}
        for name in filter(in_source.__contains__, (*databases.excluded, *databases.skipped)):
            states[name] = TableState("skipped", reason=databases.skipped.get(name))
        for side, tables in databases.only_in.items():
            for name in tables:  # a renamed table leaves its own name free in the target
                states[f"{name} ({side})" if name in states else name] = TableState(
                    f"only_in_{side}"
                )
        return states | dict.fromkeys(databases.absent, TableState("absent"))

    def table_named(self, name: str) -> str | None:
        """Return the table that a spec's entry of this name means."""
        found = names.matches(name, self.states)
        return found[0] if len(found) == 1 else None

    @property
    def rows(self) -> tuple[int, int]:
        rows = [result.rows for result in self.tables.values()]
        return sum(source for source, _ in rows), sum(target for _, target in rows)

    @property
    def is_trivial(self) -> bool:
        return any(result.is_trivial for result in self.tables.values())

    @property
    def compares_structure(self) -> bool:
        return bool(self.objects) or any(one.compares_structure for one in self.tables.values())

    @property
    def lost(self) -> list[Finding]:
        """The structure that the target lost or weakened, in its tables and outside them."""
        not_passed = {n: one for n, one in self.tables.items() if one.outcome != Outcome.PASSED}
        compared = filter(None, structures(not_passed, self.objects))
        return [finding for one in compared for finding in one.lost]

    @cached_property
    def unshared(self) -> list[str]:
        """The tables on one side only, if the user asked to compare just the shared ones."""
        asked = any(result.is_shared_only for result in self.tables.values())
        only_in = self.databases.only_in.items() if asked else ()
        return [f"{name} (only in the {side})" for side, tables in only_in for name in tables]

    @cached_property
    def not_reached(self) -> list[str]:
        """The tables after the one whose break stopped the run."""
        pairs = self.databases.pairs if self.tables else ()
        return [table for table in pairs if table not in self.tables]

    @cached_property
    def problems(self) -> list[Diagnostic]:
        databases = self.databases
        advice = "Add it, or skip it" if FACE.get() is Face.SPEC else "Add it, or exclude it"
        unpaired = (
            Diagnostic("unpaired_table", f"Table {name!r} is only in the {side}. {advice}.")
            for side, tables in databases.only_in.items()
            for name in tables
        )
        of_pairing = [] if self.unshared else [*databases.faults, *databases.hints, *unpaired]
        return [*of_pairing, *(self.objects.problems if self.objects else ())]

    @cached_property
    def notes(self) -> list[Diagnostic]:
        databases, notes = self.databases, list(self.databases.hidden)
        if databases.excluded:
            message = f"Not compared: {names.listed(databases.excluded)}."
            notes.append(Diagnostic("tables_left_out", message))
        if self.not_reached:
            message = f"Stopped at the first break. Not compared: {names.listed(self.not_reached)}."
            notes.append(Diagnostic("stopped_early", message))
        if self.unshared:
            notes.append(
                Diagnostic("unshared_tables", f"Not compared: {names.listed(self.unshared)}.")
            )
        if self.objects and not databases.is_whole:
            message = "Of the structure, only that of the chosen tables and views was compared."
            notes.append(Diagnostic("structure_of_chosen", message))
        notes += self.objects.notes if self.objects else ()
        for side in SIDES:
            if others := self._others(side):
                listed = names.listed([f"{kind} {name}" for name, kind in others.items()])
                message = f"{counted(len(others), 'object')} of the {side} not compared: {listed}."
                notes.append(Diagnostic("objects_left_out", message))
            if apart := self._outside_the_snapshot(side):
                message = f"Read outside the {side}'s one snapshot: {names.listed(apart)}."
                if len(apart) == len(self.tables):
                    message = f"The {side}'s tables were not read in one snapshot."
                notes.append(Diagnostic("several_snapshots", message))
        lone = [one.unpaired for one in self.tables.values()]
        if FACE.get() is not Face.SPEC:  # where `exclude` leaves out only columns
            lone[:0] = map(tuple, databases.only_in.values())
        return [
            *notes,
            *loader_note(dict.fromkeys(n for some in lone for n in some)),
            *self.remarks,
        ]

    @property
    def outcome(self) -> Outcome:
        of_tables = worst_outcome(self.tables, self.problems)
        has_lost = self.objects and self.objects.lost
        return Outcome.FAILED if has_lost and of_tables == Outcome.PASSED else of_tables

    @property
    def assurance(self) -> Assurance:
        reasons = {
            Assurance.UNKNOWN: self.problems,
            Assurance.STOPPED: self.not_reached,
            Assurance.PARTIAL: self.unshared
            or self.databases.hidden
            or (self.objects and self.objects.is_partial),
        }
        applying = (one for one, applies in reasons.items() if applies)
        of_tables = (result.assurance for result in self.tables.values())
        return max([*of_tables, *applying], default=Assurance.UNKNOWN, key=list(Assurance).index)

    @cached_property
    def statement(self) -> Statement:
        return Statement.of(self._json)

    def to_json(self) -> dict[str, Any]:
        """Return the JSON. Each table's own object in it is a mapping that stays on disk."""
        return self._json | {"diagnostics": list(self._json["diagnostics"])}  # callers add theirs

    @cached_property
    def _json(self) -> dict[str, Any]:
        alike = defaultdict(list)
        for name, state in self.states.items():
            alike[state].append(name)
        states = [state._asdict() | {"tables": tables} for state, tables in alike.items()]
        return stated(self._findings()) | {"table_states": states}

    def _findings(self) -> dict[str, Any]:
        databases = self.databases
        not_compared = {
            "skipped": databases.skipped,
            "not_reached": self.not_reached,
            "unread": databases.unread,
        }
        whole = combined_json(self.tables, "tables", self.problems, self.notes)
        if self.objects:
            own = self.objects.to_json()
            whole |= summed_structure([own, whole]) | {"objects": own}
        return whole | {
            "outcome": self.outcome,
            "assurance": self.assurance,
            "databases": {side: self._origin(side) for side in SIDES},
            "unpaired_tables": databases.only_in,
            **({"absent_tables": databases.absent} if databases.absent else {}),
            **({"money": self.money} if self.money else {}),
            "left_out": {"excluded": databases.excluded}
            | {why: tables for why, tables in not_compared.items() if tables}
            | {s: self._others(s) for s in SIDES},
        }

    def _others(self, side: SideName) -> dict[str, str]:
        """Return a side's objects that were not compared. A checked sequence counts as compared."""
        compared = self.tables.values() if side == "target" else ()
        spelled = (re.sub('["`]', "", name) for one in compared for name in one.sequences)
        checked = {form for name in spelled for form in (name, name.rpartition(".")[2])}
        others = self.databases.others(side).items()

        def is_compared(name: str, kind: str) -> bool:
            if kind == "sequence":
                return name in checked or (listed and self.databases.is_whole)
            return listed and kind.endswith("view") and self.databases.has_in_scope(side, name)

        listed = bool(self.objects and not self.objects.problems)
        return {name: kind for name, kind in others if not is_compared(name, kind)}

    def _origin(self, side: SideName) -> dict[str, Any]:
        database = self.databases.sides[side].database
        return {
            "name": database.label,
            "snapshot": database.snapshot,
            "outside_snapshot": self._outside_the_snapshot(side),
        }

    def _outside_the_snapshot(self, side: SideName) -> list[str]:
        """Return the tables that were not read in the database's shared snapshot, if it has one."""
        shared = self.databases.sides[side].database.snapshot
        tables, place = self.tables.items() if shared else (), SIDES.index(side)
        return [name for name, one in tables if set(one.snapshots[place]) - {shared, None}]


TargetResult = Result | DatabaseResult


def comparisons(results: Mapping[str, TargetResult]) -> Iterator[tuple[str, str | None, Result]]:
    """Yield each result of one table, after its target and, in a database, its table."""
    for target, found in results.items():
        if isinstance(found, Result):
            yield target, None, found
        else:
            yield from ((target, table, result) for table, result in found.results.items())


def summaries(
    results: Mapping[str, TargetResult],
) -> Iterator[tuple[str, str | None, TableSummary]]:
    """Yield what `comparisons` does, with summaries in place of results. It reads no disk."""
    for target, found in results.items():
        if isinstance(found, Result):
            yield target, None, TableSummary.of(found)
        else:
            yield from ((target, table, one) for table, one in found.tables.items())


def structures(
    results: Mapping[str, TableSummary], objects: StructureResult | None
) -> Iterator[StructureResult | None]:
    """Yield the result for the objects of no table, and then for each table's structure."""
    yield objects
    yield from (result.load().structure for result in results.values())
