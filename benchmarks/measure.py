"""Whole processes, timed and weighed."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

RECON = Path(sys.executable).with_name("recon")

# A process inherits the peak memory of the one that forks it, so a small one does the forking.
_WEIGH = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(f"\\npeak {usage.ru_maxrss}", file=sys.stderr)
"""
_PEAK_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Contender:
    name: str
    command: Sequence[str | Path]
    breaks_in: Callable[[str], int]  # from what it printed


@dataclass(frozen=True)
class Figures:
    seconds: Sequence[float]
    peak_mb: float

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def __str__(self) -> str:
        spread = f" ({min(self.seconds):.1f} to {max(self.seconds):.1f})" * (len(self.seconds) > 1)
        return f"{self.median:.1f} s{spread}, {self.peak_mb:.0f} MB"


def race(contenders: Sequence[Contender], breaks: int, runs: int) -> list[Figures]:
    """Take turns, so that a slow spell of the machine falls on all alike."""
    turns = [[_run(contender, breaks) for contender in contenders] for _ in range(runs)]
    return [
        Figures([seconds for seconds, _ in each], max(peak for _, peak in each))
        for each in zip(*turns, strict=True)
    ]


def _run(contender: Contender, breaks: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-S", "-c", _WEIGH, *map(os.fspath, contender.command)]
        started = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, cwd=folder, check=True)
        seconds = time.perf_counter() - started
    if not done.stdout or (found := contender.breaks_in(done.stdout)) != breaks:
        said = f"found {found} breaks of {breaks}" if done.stdout else "printed nothing"
        sys.exit(f"{contender.name} {said}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return seconds, int(re.findall(r"peak (\d+)", done.stderr)[-1]) * _PEAK_UNIT / 1e6
