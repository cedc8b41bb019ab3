"""Measures a running comparison, warns of anomalies, and halts it if too many rows differ."""

import statistics
import time
from array import array
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from recon_assets.compare.breaks.tally import Tally
from recon_assets.compare.execution.range_result import RangeResult
from recon_assets.spec.request import Thresholds
from recon_assets.support.errors import InconclusiveError

EventListener = Callable[[str, Mapping[str, Any]], None]

_REPORT_SECONDS, _MINUTE = 15, 60
_MIN_MINUTES = 5  # of history, before a drop in speed is reported
# A ratio of a few ranges, or of a few milliseconds, is noise.
_MIN_RANGES, _SLOW_SECONDS = 8, 5
_CAUSE_SHARE = 0.9  # a column that differs in this share of the rows is named as the cause


class Telemetry:
    """Collects the figures of one comparison, and sends its events to the listener."""

    def __init__(
        self,
        thresholds: Thresholds,
        listener: EventListener,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self._limits, self.emit, self._now = thresholds, listener, now
        self._started = self._reported = self._minute_began = self._last = now()
        self._seconds = array("f")
        self._minutes: deque[tuple[float, float]] = deque()  # each minute's end and rows a second
        self._rows_this_minute = self._rows_read = self._bytes_read = self._attempts = 0
        self.rows = self.differing = self._bytes = self._resumed = self._dead = 0
        self.warnings: dict[str, str] = {}

    def note(self, result: RangeResult, *, fresh: bool, carried: bool = False) -> None:
        """Count a finished or failed range.

        A range that is not `fresh` came from a checkpoint, and does not count towards the speed.
        A `carried` range was not hashed, and counts only towards the share of rows that differ.
        """
        tally = result.tally
        differing = tally.by_type.total() + tally.strays
        rows = max(result.source.rows + differing - tally.unequal, differing)
        self.rows, self.differing = self.rows + rows, self.differing + differing
        if carried:
            return
        self._bytes += result.bytes_moved
        self._attempts += result.attempts
        self._seconds.append(result.seconds)
        self._dead += result.error is not None
        self._resumed += not fresh
        self._last = self._now()
        if fresh:
            self._rows_read, self._bytes_read = (
                self._rows_read + rows,
                self._bytes_read + result.bytes_moved,
            )
            self._rows_this_minute += rows
            self.emit("range", _figures_of(result, rows, differing))
            self._watch_speed()
        if self._last - self._reported >= _REPORT_SECONDS:
            self.report("progress")

    def retried(self, error: str) -> None:
        """Count a retry for which both tables are opened again."""
        self._attempts += 1
        self.emit("retry", {"error": error})

    def report(self, event: str) -> None:
        """Warn of any figure that is over its threshold, and emit the figures as `event`."""
        self._reported, limits, figures = self._now(), self._limits, self.figures()
        many = len(self._seconds) >= _MIN_RANGES
        if many and figures["skew"] > limits.skew and max(self._seconds) >= _SLOW_SECONDS:
            self.warn("skew", f"The slowest range took {figures['skew']:.1f} times the median.")
        if (many or event == "end") and figures["retry_amplification"] > limits.amplification:
            self.warn(
                "amplification", f"Ranges took {figures['retry_amplification']:.2f} attempts each."
            )
        if figures["mismatch_rate"] > limits.mismatch_warning:
            self.warn("mismatch", f"{figures['mismatch_rate']:.1%} of the rows so far differ.")
        self.emit(event, self.figures())

    def halt_if_most_differ(self, tally: Tally) -> None:
        """Stop a run in which more than the allowed share of the rows so far differs."""
        limits = self._limits
        if limits.halt is None or self.rows < limits.halt_after:
            return
        if self.differing <= limits.halt * self.rows:
            return
        column, rows = next(iter(tally.by_column.most_common(1)), (None, 0))
        cause = "No one column explains it."
        if rows >= _CAUSE_SHARE * self.differing:
            cause = f"One column explains it: {column!r} differs in {rows:,} of them."
        raise InconclusiveError(
            "halted",
            f"Stopped early, as {self.differing:,} of the first {self.rows:,} rows differ. {cause}",
        )

    def warn(self, code: str, message: str) -> None:
        """Emit a warning, once for each code."""
        if code not in self.warnings:
            self.warnings[code] = message
            self.emit("warning", {"code": code, "message": message})

    def figures(self) -> dict[str, Any]:
        elapsed, ranges = max(self._last - self._started, 1e-6), len(self._seconds)
        median = statistics.median(self._seconds) if ranges else 0
        return {
            "rows": self.rows,
            "bytes_moved": self._bytes,
            "rows_per_second": round(self._rows_read / elapsed),
            "bytes_per_second": round(self._bytes_read / elapsed),
            "skew": round(max(self._seconds) / median, 2) if median else 1,
            "mismatch_rate": self.differing / max(self.rows, 1),
            "retry_amplification": round(self._attempts / ranges, 3) if ranges else 1,
            "dead_letters": self._dead,
            "ranges_resumed": self._resumed,
            "warnings": dict(self.warnings),
        }

    def _watch_speed(self) -> None:
        if (elapsed := self._last - self._minute_began) < _MINUTE:
            return
        speed = self._rows_this_minute / elapsed
        while self._minutes and self._minutes[0][0] < self._minute_began - 60 * _MINUTE:
            self._minutes.popleft()
        if len(self._minutes) >= _MIN_MINUTES:
            usual = statistics.median(rate for _, rate in self._minutes)
            if speed < (1 - self._limits.throughput_drop) * usual:
                self.warn(
                    "throughput",
                    f"{speed:,.0f} rows a second, against {usual:,.0f} over the last hour.",
                )
        self._minutes.append((self._last, speed))
        self._minute_began, self._rows_this_minute = self._last, 0


def _figures_of(result: RangeResult, rows: int, differing: int) -> dict[str, Any]:
    seconds = max(result.seconds, 1e-6)
    return {
        "range": result.number,
        "rows": rows,
        "differing": differing,
        "bytes_moved": result.bytes_moved,
        "seconds": round(seconds, 6),
        "rows_per_second": round(rows / seconds),
        "bytes_per_second": round(result.bytes_moved / seconds),
        "attempts": result.attempts,
    }
