"""The tools that are measured. Peers live in an environment of their own."""

import json
import os
import subprocess
import venv
from pathlib import Path

from benchmarks.measure import RECON, Contender

_PEERS = Path(__file__).parents[1] / ".bench" / "peers"
_RELADIFF = "reladiff[postgresql,mysql,duckdb]==0.6.0"


def recon(source: str | Path, target: str | Path, *flags: str) -> Contender:
    return Contender("recon", [RECON, "diff", source, target, *flags, "--json"], json_breaks)


def json_breaks(printed: str) -> int:
    result = json.loads(printed)
    return sum(result["breaks"].values()) if result["assurance"] != "unknown" else -1


def reladiff(source: str, target: str, table: str, key: str) -> Contender:
    """With every column compared, and a thread for each core."""
    program = _PEERS / "bin" / "reladiff"
    if not program.exists():
        venv.create(_PEERS, with_pip=True)
        pip = [_PEERS / "bin" / "pip", "install", "--quiet", _RELADIFF]
        subprocess.run(pip, check=True, capture_output=True)
    flags = ["-k", key, "-c", "%", "-j", str(os.cpu_count())]
    return Contender(
        "reladiff",
        [program, source, table, target, table, *flags],
        lambda printed: sum(line.startswith("+ ") for line in printed.splitlines()),
    )
