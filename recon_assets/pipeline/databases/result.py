"""The result of comparing two databases, and its JSON form."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from recon_assets.compare.plan.column_names import loader_note
from recon_assets.compare.plan.model import SIDES, SideName
from recon_assets.compare.verdict import Assurance, Outcome
from recon_assets.pipeline.databases.pairing import Databases
from recon_assets.pipeline.result import Result, combined_json, worst_outcome
from recon_assets.pipeline.statement import Statement, stated
from recon_assets.spec import names
from recon_assets.support.diagnostics import Diagnostic, counted


@dataclass(frozen=True)
class DatabaseResult:
    """The result for each pair of tables, with all that was not compared."""

    databases: Databases
    results: Mapping[str, Result]
    remarks: Sequence[Diagnostic] = ()  # on options that did not apply

    @cached_property
    def unshared(self) -> list[str]:
        """The tables on one side only, if the user asked to compare just the shared ones."""
        asked = any(result.rules.shared_only for result in self.results.values())
        only_in = self.databases.only_in.items() if asked else ()
        return [f"{name} (only in the {side})" for side, tables in only_in for name in tables]

    @cached_property
    def not_reached(self) -> list[str]:
        """The tables after the one whose break stopped the run."""
        pairs = self.databases.pairs if self.results else ()
        return [table for table in pairs if table not in self.results]

    @cached_property
    def problems(self) -> list[Diagnostic]:
        unpaired = (
            Diagnostic(
                "unpaired_table", f"Table {name!r} is only in the {side}. Add it, or exclude it."
            )
            for side, tables in self.databases.only_in.items()
            for name in tables
        )
        return [] if self.unshared else [*self.databases.hints, *unpaired]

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
        for side in SIDES:
            if others := self._others(side):
                listed = names.listed([f"{kind} {name}" for name, kind in others.items()])
                message = f"{counted(len(others), 'object')} of the {side} not compared: {listed}."
                notes.append(Diagnostic("objects_left_out", message))
            if apart := self._outside_the_snapshot(side):
                message = f"Read outside the {side}'s one snapshot: {names.listed(apart)}."
                notes.append(Diagnostic("several_snapshots", message))
        lone = [*databases.only_in.values(), *(one.unpaired for one in self.results.values())]
        return [
            *notes,
            *loader_note(dict.fromkeys(n for some in lone for n in some)),
            *self.remarks,
        ]

    @property
    def outcome(self) -> Outcome:
        return worst_outcome(self.results, self.problems)

    @property
    def assurance(self) -> Assurance:
        reasons = {
            Assurance.UNKNOWN: self.problems,
            Assurance.STOPPED: self.not_reached,
            Assurance.PARTIAL: self.unshared or self.databases.hidden,
        }
        applying = (one for one, applies in reasons.items() if applies)
        of_tables = (result.assurance for result in self.results.values())
        return max([*of_tables, *applying], default=Assurance.UNKNOWN, key=list(Assurance).index)

    @property
    def statement(self) -> Statement:
        return Statement.of(self._findings(details=False))

    def to_json(self) -> dict[str, Any]:
        return stated(self._findings(details=True))

    def _findings(self, *, details: bool) -> dict[str, Any]:
        databases = self.databases
        return combined_json(self.results, "tables", self.problems, self.notes, details=details) | {
            "assurance": self.assurance,
            "databases": {side: self._origin(side) for side in SIDES},
            "unpaired_tables": databases.only_in,
            "left_out": {"excluded": databases.excluded}
            | ({"not_reached": self.not_reached} if self.not_reached else {})
            | {s: self._others(s) for s in SIDES},
        }

    def _others(self, side: SideName) -> dict[str, str]:
        """Return a side's objects that were not compared. A checked sequence counts as compared."""
        compared = (one.structure for one in self.results.values() if side == "target")
        spelled = (re.sub('["`]', "", name) for one in compared if one for name in one.sequences)
        checked = {form for name in spelled for form in (name, name.rpartition(".")[2])}
        others = self.databases.others(side).items()
        return {name: kind for name, kind in others if kind != "sequence" or name not in checked}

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
        read_in = ((name, getattr(result, side).snapshot) for name, result in self.results.items())
        return [name for name, own in read_in if shared and own and own != shared]
