"""`make bench-scale`: how the time and memory of a recorded run grow with ten times the rows."""

import argparse
import contextlib
import os
import tempfile
from pathlib import Path

from benchmarks import data
from benchmarks.contenders import json_breaks
from benchmarks.measure import RECON, Contender, race
from tests.command import Place
from tests.projects import write_project
from tests.servers import postgresql


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000, help="of the smaller table")
    parser.add_argument("--runs", type=int, default=1)
    arguments = parser.parse_args()
    print("| Rows | Recon | Times the time | Times the memory | Manifest |\n|---|---|---|---|---|")
    first = None
    for rows in (arguments.rows, 10 * arguments.rows):
        with postgresql.start(tls=False) as server, tempfile.TemporaryDirectory() as folder:
            source, target = (
                Place(data.in_postgresql(server, name, rows, broken=broken), "payments")
                for name, broken in (("source", False), ("target", True))
            )
            with contextlib.chdir(folder):
                write_project(source, {"copy": target})
            os.environ["RECON_PROJECT"] = folder
            run = Contender("recon", [RECON, "run", "orders", "--json"], json_breaks)
            [figures] = race([run], data.BREAKS, arguments.runs)
            manifest = next(Path(folder).rglob("manifest.json")).stat().st_size / 1e6
        first = first or figures
        growth = f"{figures.median / first.median:.1f} | {figures.peak_mb / first.peak_mb:.2f}"
        print(f"| {rows:,} | {figures} | {growth} | {manifest:.1f} MB |", flush=True)


if __name__ == "__main__":
    main()
