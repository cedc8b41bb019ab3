"""The result of comparing the structure of two tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from recon_assets.engines.structure import Aspect
from recon_assets.spec import names
from recon_assets.support.diagnostics import Diagnostic


@dataclass(frozen=True)
class Finding:
    """One constraint, default, index or sequence, as each side has it. None means it is absent."""

    table: str
    kind: Aspect
    columns: tuple[str, ...]
    source: str | None
    target: str | None


@dataclass
class StructureResult:
    """The structure that the target lost, that was not compared, and that only the target has."""

    lost: list[Finding] = field(default_factory=list)
    not_compared: list[Finding] = field(default_factory=list)
    only_in_target: list[Finding] = field(default_factory=list)
    problems: list[Diagnostic] = field(default_factory=list)  # any of them rules out a verdict
    sequences: list[str] = field(default_factory=list)  # the SQL names of the target's checked ones

    @property
    def notes(self) -> list[Diagnostic]:
        parts = (
            (
                "structure_not_compared",
                "Not compared",
                [one.source or one.target for one in self.not_compared],
            ),
            (
                "structure_only_in_target",
                "Only the target has",
                [one.target for one in self.only_in_target],
            ),
        )
        return [
            Diagnostic(code, f"{title}: {names.listed(list(filter(None, said)))}.")
            for code, title, said in parts
            if said
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "structure": list(map(vars, self.lost)),
            "structure_not_compared": list(map(vars, self.not_compared)),
            "structure_only_in_target": list(map(vars, self.only_in_target)),
        }


def unread_structure(problems: Sequence[Diagnostic]) -> StructureResult:
    """Return the result for tables whose structure could not be read. It rules out a verdict."""
    unread = Diagnostic("unreadable", "The structure was not compared.")
    return StructureResult(problems=[unread, *problems[:1]])
