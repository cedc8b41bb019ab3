"""What a result says of a run that left ranges out on purpose: a sample, or an early stop."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

from recon_assets.compare.execution.totals import Totals
from recon_assets.compare.plan.model import SIDES
from recon_assets.compare.ranges.sampling import SEED
from recon_assets.spec.request import Rules
from recon_assets.support.diagnostics import Diagnostic, counted, share_of_rows


@dataclass(frozen=True)
class SampledShare:
    """How much of each side a sampled run compared."""

    asked: Decimal
    rows_read: tuple[int, int]
    rows: tuple[int, int]  # by each side's own count, of the rows as they are compared
    # Whether the counts show that the sides differ, wherever the sample fell. In a window they
    # cannot, as a row's partner may lie outside it.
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
                "A run of every range would name them.",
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
