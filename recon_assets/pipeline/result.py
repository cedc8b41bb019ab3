"""What one comparison came to, and its JSON."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from recon_assets.canonical.encoding import ENCODING_VERSION
from recon_assets.compare import verdict
from recon_assets.compare.breaks import BreakType, Tally
from recon_assets.compare.plan import Plan
from recon_assets.compare.verdict import Assurance, Outcome
from recon_assets.compare.walk import Walk
from recon_assets.diagnostics import Diagnostic
from recon_assets.spec.request import Rules

FORMAT = 1


@dataclass(frozen=True)
class Origin:
    """What was read on one side. The table is None if it could not be opened."""

    table: str | None = None
    snapshot: str | None = None
    where: str | None = None


@dataclass(frozen=True)
class Roots:
    """Only a side that was read whole has a root."""

    source: str
    target: str


@dataclass(frozen=True)
class Result:
    rules: Rules
    source: Origin
    target: Origin
    seconds: float
    problems: tuple[Diagnostic, ...]  # each stands in the way of a verdict
    notes: tuple[Diagnostic, ...]
    plan: Plan | None = None
    walk: Walk | None = None
    roots: Roots | None = None

    @property
    def tally(self) -> Tally:
        return self.walk.tally if self.walk else Tally()

    @property
    def rows(self) -> tuple[int, int]:
        return (self.walk.source.rows, self.walk.target.rows) if self.walk else (0, 0)

    @property
    def outcome(self) -> Outcome:
        roots = self.roots
        equal = roots is not None and roots.source == roots.target and not self.tally.by_type
        return verdict.outcome(self.problems, complete=roots is not None, equal=equal)

    @property
    def assurance(self) -> Assurance:
        return verdict.assurance(self.outcome, self.rules.algorithm)

    def to_json(self) -> dict[str, Any]:
        tally = self.tally
        return {
            "format": FORMAT,
            "outcome": self.outcome,
            "assurance": self.assurance,
            "rows": dict(zip(("source", "target"), self.rows, strict=True)),
            "breaks": {type_: tally.by_type[type_] for type_ in BreakType},
            "columns": dict(self.columns()),
            "digests": asdict(self.roots) if self.roots else {"source": None, "target": None},
            "diagnostics": [asdict(found) for found in (*self.problems, *self.notes)],
            "source": asdict(self.source),
            "target": asdict(self.target),
            "scope": self._scope(),
            "ranges": {
                name: getattr(self.walk, name) if self.walk else 0
                for name in ("planned", "finished", "differing")
            },
            "samples": [asdict(sample) for sample in tally.samples],
            "seconds": round(self.seconds, 3),
        }

    def columns(self) -> list[tuple[str, int]]:
        """The columns that differ in paired rows, with the most first."""
        return sorted(self.tally.by_column.items(), key=lambda item: (-item[1], item[0]))

    def _scope(self) -> dict[str, Any]:
        plan, window = self.plan, self.rules.window
        pairs = plan.pairs if plan else ()
        return {
            "mode": self.rules.mode,
            "profile": self.rules.profile,
            "encoding": ENCODING_VERSION,
            "key": [pair.name for pair in pairs[: plan.key_count]] if plan and plan.keyed else [],
            "columns": {pair.name: str(pair.common) for pair in pairs},
            "left_out": list(plan.left_out) if plan else [],
            "window": window
            and {
                "column": window.column,
                "start": window.start.isoformat(),
                "end": window.end.isoformat(),
            },
        }


def worst_outcome(results: Mapping[str, Result]) -> Outcome:
    return max((result.outcome for result in results.values()), key=list(Outcome).index)


def combined_json(results: Mapping[str, Result]) -> dict[str, Any]:
    """Several targets as one object: the sums, the worst outcome, and each target's own."""
    each = {name: result.to_json() for name, result in results.items()}
    if len(each) == 1:
        return next(iter(each.values()))

    def summed(field: str) -> dict[str, int]:
        names = dict.fromkeys(name for one in each.values() for name in one[field])
        return {name: sum(one[field].get(name, 0) for one in each.values()) for name in names}

    return {
        "format": FORMAT,
        "outcome": worst_outcome(results),
        "assurance": max((r.assurance for r in results.values()), key=list(Assurance).index),
        **{field: summed(field) for field in ("rows", "breaks", "columns")},
        "digests": {"source": None, "target": None},
        "diagnostics": [
            {"code": found["code"], "message": f"{name}: {found['message']}"}
            for name, one in each.items()
            for found in one["diagnostics"]
        ],
        "targets": each,
    }
