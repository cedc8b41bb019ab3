"""What became of a first pass's breaks once their keys were read again."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from recon_assets.compare.breaks.model import BreakType
from recon_assets.compare.breaks.witness import Fate
from recon_assets.spec import names
from recon_assets.support.diagnostics import Diagnostic, counted
from recon_assets.support.visible import visible


@dataclass(frozen=True)
class Settled:
    """The first pass's breaks, counted by type and by fate."""

    first_pass: Counter[BreakType]
    fates: Counter[Fate]
    unsettled_keys: Sequence[Mapping[str, str | None]]  # the first of them
    changed: int  # the breaks that are left, and whose rows have changed since the first pass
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
