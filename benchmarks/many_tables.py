"""`make bench-tables`: databases of many small tables, against one table of a million rows.

It also runs the first of them as a spec, against `recon diff`, and loads that spec in Dagster.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import psycopg
import yaml

from benchmarks import data
from benchmarks.contenders import json_breaks
from benchmarks.measure import RECON, Contender, race
from tests.servers import postgresql

_LARGE, _SMALL = 1_000_000, 1_000  # rows
_LOAD = (
    "from recon_assets.definitions import defs; defs.get_repository_def().load_all_definitions()"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, nargs="+", default=[1_000, 10_000])
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    print("| Tables | Rows in each | Recon | Times the one table |\n|---|---|---|---|")
    with postgresql.start(tls=False) as server:
        sides = [
            data.in_postgresql(server, name, _LARGE, broken=broken)
            for name, broken in (("source", False), ("target", True))
        ]
        first = None
        for tables in (1, *arguments.tables):
            schema = "public" if tables == 1 else f"of_{tables}"
            for url in sides if tables > 1 else ():
                split(url, schema, tables)
            command = [RECON, "diff", *sides, "--schema", schema, "--json"]
            breaks = data.BREAKS if tables == 1 else breaks_in(tables)
            [figures] = race([Contender("recon", command, json_breaks)], breaks, arguments.runs)
            first, rows = first or figures, _LARGE if tables == 1 else _SMALL
            ratio = figures.median / first.median
            print(f"| {tables:,} | {rows:,} | {figures} | {ratio:.1f} |", flush=True)
        print("\n| What | Measured | Against | Times |\n|---|---|---|---|")
        as_a_spec(sides, arguments.tables[0], arguments.runs)


def as_a_spec(sides: list[str], tables: int, runs: int) -> None:
    """Time a spec of many tables: its run against `recon diff`, and its load against one table's.

    Every run has a new project, so that each opens its cases as a first run does.
    """
    schema, count = f"of_{tables}", f"{tables:,} tables"
    with tempfile.TemporaryDirectory() as folder:
        many = write_project(Path(folder, "many"), sides, {"schema": schema}, tables={})
        one = write_project(Path(folder, "one"), sides, {"table": "payments"})
        in_a_copy = ["sh", "-c", 'cp -r "$1"/* . && exec "$2" run bench --json', "sh", many, RECON]
        diff = [RECON, "diff", *sides, "--schema", schema, "--json"]
        load = [sys.executable, "-c", _LOAD]
        races = {
            f"{count} as a spec, against `recon diff`": [
                Contender("recon run", in_a_copy, json_breaks),
                Contender("recon diff", diff, json_breaks),
            ],
            f"Definitions for {count}, against one table": [
                Contender(path.name, load, None, {"RECON_PROJECT": str(path)})
                for path in (many, one)
            ],
        }
        for title, contenders in races.items():
            own, other = race(contenders, breaks_in(tables), runs)
            print(f"| {title} | {own} | {other} | {own.median / other.median:.2f} |", flush=True)


def write_project(folder: Path, sides: list[str], place: dict[str, str], **more: object) -> Path:
    """Write a project with one spec, `bench`, whose sides both have the keys of `place`."""
    source, target = ({"resource": name, **place} for name in ("source", "target"))
    spec = {"version": 1, "name": "bench", "source": source, "targets": {"copy": target}, **more}
    files = {
        "resources/source.yaml": {"url": sides[0]},
        "resources/target.yaml": {"url": sides[1]},
        "profiles/bench.yaml": spec,
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(yaml.safe_dump(content))
    return folder


def split(url: str, schema: str, tables: int) -> None:
    """Deal the large table's rows out to small ones, starting again when they run out."""
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        for number in range(tables):
            name, start = f"{schema}.t{number:05}", number * _SMALL % _LARGE
            connection.execute(
                f"CREATE UNLOGGED TABLE {name} (LIKE payments INCLUDING ALL);"
                f"INSERT INTO {name} SELECT * FROM payments "
                f"WHERE payment_id > {start} AND payment_id <= {start + _SMALL}"
            )
        connection.execute("VACUUM ANALYZE")


def breaks_in(tables: int) -> int:
    return len(range(0, tables * _SMALL, _LARGE // data.BREAKS))


if __name__ == "__main__":
    main()
