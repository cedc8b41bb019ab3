"""`make bench`: Recon beside its peers, and beside itself, on each shape of table."""

import argparse
import compileall
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import recon_assets
from benchmarks import chart
from benchmarks.measure import race
from benchmarks.tables import Tables
from benchmarks.workloads import WORKLOADS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="*", default=list(WORKLOADS), choices=list(WORKLOADS))
    parser.add_argument("--alone", action="store_true", help="Recon, and nothing beside it")
    parser.add_argument("--chart", type=Path, help="an SVG file, of the races against peers")
    arguments = parser.parse_args()
    if arguments.chart and (lacking := chart.TITLES.keys() - set(arguments.only)):
        parser.error(f"--chart needs {sorted(lacking)}")
    medians: dict[str, dict[str, float]] = {}
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    compileall.compile_dir(
        Path(recon_assets.__file__).parent, quiet=1
    )  # as installing a wheel does
    print("| Workload | Tool | Time, peak memory | Server CPU | Moved | Times Recon's |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        tables = Tables(Path(folder), servers, arguments.rows)
        for name in arguments.only:
            breaks, contenders = WORKLOADS[name](tables)
            contenders = contenders[:1] if arguments.alone else contenders
            found = race(contenders, breaks, arguments.runs)
            tables.for_one_race.close()
            for contender, figures in zip(contenders, found, strict=True):
                load = f"{figures.server_seconds:.1f} s | {figures.moved_mb:,.1f} MB"
                medians.setdefault(name, {})[contender.name] = figures.median
                ratio = figures.median / found[0].median
                print(
                    f"| {name} | {contender.name} | {figures} | {load} | {ratio:.2f} |", flush=True
                )
    if arguments.chart:
        arguments.chart.write_text(chart.svg(medians))


if __name__ == "__main__":
    main()
