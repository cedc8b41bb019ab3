"""The result of comparing structure: each thing of the source is kept, lost, unproven or waived."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from recon_assets.spec import names
from recon_assets.spec.options import Options
from recon_assets.spec.structure import Aspect, Waiver, Waivers
from recon_assets.support.diagnostics import Diagnostic


class Standing(StrEnum):
    """What became of one piece of the source's structure."""

    KEPT = "kept"  # the target has the same or stronger
    LOST = "lost"  # it has nothing that could be it, or something weaker
    UNPROVEN = "unproven"  # it may have the same, but no rule can show that
    WAIVED = "waived"  # lost or unproven, and a profile accepts that


@dataclass(frozen=True)
class Finding:
    """One piece of structure, as each side has it. None means that the side lacks it."""

    table: str | None  # None for an object of no table
    kind: Aspect
    columns: tuple[str, ...]
    source: str | None
    target: str | None
    name: str | None = None  # of an object that has one, such as a view or a trigger
    why: str | None = None  # a clause that explains its standing, where the two sides do not

    def is_accepted_by(self, waiver: Waiver) -> bool:
        place = self.kind, self.table, self.columns, self.name
        return waiver.accepts(*place, self.source, self.target, self.why)


@dataclass(frozen=True)
class Waived:
    """A finding that a waiver accepts."""

    finding: Finding
    was: Standing
    waiver: Waiver

    @property
    def reason(self) -> str:
        return str(self.waiver.reason)

    def to_json(self) -> dict[str, Any]:
        return vars(self.finding) | {"was": self.was, "reason": self.reason}


@dataclass
class StructureResult:
    """The findings by their standing. What is kept is only counted."""

    kept: int = 0
    lost: list[Finding] = field(default_factory=list)
    unproven: list[Finding] = field(default_factory=list)
    waived: list[Waived] = field(default_factory=list)
    only_in_target: list[Finding] = field(default_factory=list)
    problems: list[Diagnostic] = field(default_factory=list)  # any of them rules out a verdict
    sequences: list[str] = field(default_factory=list)  # the SQL names of the target's checked ones

    def __add__(self, other: "StructureResult") -> "StructureResult":
        return self.total([self, other])

    def of_table(self, table: str) -> "StructureResult":
        """Return this result with another name for its table."""
        parts = {
            "lost": self.lost,
            "unproven": self.unproven,
            "only_in_target": self.only_in_target,
        }
        named: dict[str, Any] = {
            part: [replace(one, table=table) for one in some] for part, some in parts.items()
        }
        return replace(self, **named)

    def waiving(
        self, about: Callable[[str | None, str | None], Iterable[Waiver]]
    ) -> "StructureResult":
        """Return this result with each finding that a waiver accepts moved to `waived`.

        `about` gives the waivers that may apply to a finding's table and name.
        """
        result = replace(self, lost=[], unproven=[], waived=list(self.waived))
        for was, findings, left in (
            (Standing.LOST, self.lost, result.lost),
            (Standing.UNPROVEN, self.unproven, result.unproven),
        ):
            for one in findings:
                if waiver := next(filter(one.is_accepted_by, about(one.table, one.name)), None):
                    result.waived.append(Waived(one, was, waiver))
                else:
                    left.append(one)
        return result

    @classmethod
    def total(cls, results: Iterable["StructureResult"]) -> "StructureResult":
        """Add up any number of results, without copying the findings at each step."""
        whole = vars(cls())
        for result in results:
            for part, own in vars(result).items():
                whole[part] += own
        return cls(**whole)

    @property
    def counts(self) -> dict[Standing, int]:
        return {
            Standing.KEPT: self.kept,
            Standing.LOST: len(self.lost),
            Standing.UNPROVEN: len(self.unproven),
            Standing.WAIVED: len(self.waived),
        }

    @property
    def is_partial(self) -> bool:
        """True if a pass would rest on something unproven or waived."""
        return bool(self.unproven or self.waived)

    @property
    def notes(self) -> list[Diagnostic]:
        parts = (
            (
                "structure_not_compared",
                "Not compared",
                [one.source or one.target for one in self.unproven],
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
            "structure_not_compared": list(map(vars, self.unproven)),
            "structure_waived": [one.to_json() for one in self.waived],
            "structure_only_in_target": list(map(vars, self.only_in_target)),
            "structure_counts": self.counts,
        }


def unused_waivers(
    waivers: Waivers, results: Iterable[StructureResult | None]
) -> Iterator[Diagnostic]:
    """Yield a note on the waivers that accepted nothing. None is a comparison of rows only."""
    if not waivers.each:
        return
    used, was_compared = set[Waiver](), False
    for result in filter(None, results):
        used.update(one.waiver for one in result.waived)
        was_compared = True
    if idle := [str(one) for one in waivers.each if one not in used]:
        why = "matched nothing" if was_compared else f"do nothing unless {Options.structure} is on"
        yield Diagnostic("unused_rule", f"Waivers that {why}: {names.listed(idle)}.")


def unread_structure(problems: Sequence[Diagnostic]) -> StructureResult:
    """Return the result for tables whose structure could not be read. It rules out a verdict."""
    unread = Diagnostic("unreadable", "The structure was not compared.")
    return StructureResult(problems=[unread, *problems[:1]])
