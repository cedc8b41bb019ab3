"""Dead letters: the ranges that could not be read. Any of them rules out a verdict."""

import pyarrow as pa

from recon_assets.canonical.batch import Key
from recon_assets.canonical.cells import Cells
from recon_assets.compare.breaks.model import as_text
from recon_assets.compare.execution.checkpoints import Checkpoints, DeadLetter
from recon_assets.compare.execution.range_result import RangeResult
from recon_assets.compare.execution.telemetry import Telemetry
from recon_assets.compare.plan.model import Plan
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InconclusiveError
from recon_assets.support.visible import visible

_MOST_IN_A_ROW = 8
_MOST_NAMED = 5  # in the diagnostics


class DeadLetters:
    """Records each failed range, and stops the run if too many fail in a row."""

    def __init__(self, plan: Plan, checkpoints: Checkpoints | None, telemetry: Telemetry) -> None:
        self._plan, self._checkpoints, self._telemetry = plan, checkpoints, telemetry
        self.letters: list[DeadLetter] = []
        self._in_a_row = 0

    def add(self, result: RangeResult, attempts: int) -> None:
        assert result.error, "only a failed range becomes a dead letter"
        reason = result.error.message(redact=bool(self._plan.rules.sensitive))
        lower, upper = self._shown(result.keys.lower), self._shown(result.keys.upper)
        letter = DeadLetter(result.number, lower, upper, reason, attempts)
        self.letters.append(letter)
        self._in_a_row += 1
        if self._checkpoints:
            self._checkpoints.dead_letter(letter)
        self._telemetry.emit("dead_letter", vars(letter))
        self._telemetry.warn("dead_letter", f"Range {letter.number} could not be read. {reason}")

    def end_streak(self) -> None:
        self._in_a_row = 0

    def stop_if_too_many(self) -> None:
        if self._in_a_row >= _MOST_IN_A_ROW:
            raise InconclusiveError(
                "read_failed",
                f"{_MOST_IN_A_ROW} ranges in a row failed, so the rest were not tried.",
            )

    def problems(self) -> list[Diagnostic]:
        return [Diagnostic("dead_letter", str(letter)) for letter in self.letters[:_MOST_NAMED]]

    def _shown(self, bound: Key | None) -> str | None:
        plan = self._plan
        cells = (
            Cells(pa.array([part], plan.pairs[n].common.storage))
            for n, part in enumerate(bound or ())
        )
        texts = (as_text(one, plan, n)[0].as_py() for n, one in enumerate(cells))
        return ", ".join(visible(text[:200]) for text in texts) or None
