"""`make bench`: Recon beside its peers, and beside itself, on each shape of table."""

import argparse
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measure import race
from benchmarks.tables import Tables
from benchmarks.workloads import WORKLOADS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="*", default=list(WORKLOADS), choices=list(WORKLOADS))
    parser.add_argument("--alone", action="store_true", help="Recon, and nothing beside it")
    arguments = parser.parse_args()
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    print("| Workload | Tool | Time, peak memory | Server CPU | Moved | Times Recon's |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        tables = Tables(Path(folder), servers, arguments.rows)
        for name in arguments.only:
            breaks, contenders = WORKLOADS[name](tables)
            contenders = contenders[:1] if arguments.alone else contenders
            found = race(contenders, breaks, arguments.runs)
            for contender, figures in zip(contenders, found, strict=True):
                load = f"{figures.server_seconds:.1f} s | {figures.moved_mb:,.1f} MB"
                ratio = figures.median / found[0].median
                print(
                    f"| {name} | {contender.name} | {figures} | {load} | {ratio:.2f} |", flush=True
                )


if __name__ == "__main__":
    main()
