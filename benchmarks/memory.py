"""`make bench-memory`: peak memory on the shapes of table that strain it."""

import argparse
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import contenders
from benchmarks.many_tables import write_project
from benchmarks.measure import RECON, Contender, race
from recon_assets.spec.request import Tuning
from tests.command import Place
from tests.stores import Stores
from tests.stores.parquet import arrow_table

Shape = tuple[dict[str, str], list[tuple[object, ...]]]

_ENGINES = (
    "postgresql",
    "mariadb",
    "sqlite",
    "duckdb",
    "mongodb",
    "parquet",
    "delta",
    "csv",
    "json",
)
_BAG_ROW_BYTES, _BAG_GROUP_ROWS = 250, 100_000


def wide() -> Shape:
    """1,000 columns and 20,000 rows."""
    cycle = ["text", *["integer", "boolean"] * 9, "integer"]
    kinds = {"id": "integer"} | {f"c{n}": cycle[n % len(cycle)] for n in range(1, 1000)}
    makers = {"integer": int, "boolean": lambda n: n % 2 == 0, "text": "v{}".format}
    rows = [
        tuple(makers[kind](row + n) for n, kind in enumerate(kinds.values()))
        for row in range(20_000)
    ]
    return kinds, rows


def large_values() -> Shape:
    """100 values of 10 MB."""
    return {"id": "integer", "v": "text"}, [(n, f"{n:05}" * 2_000_000) for n in range(100)]


_SHAPES = {"wide": wide, "large": large_values}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engines", nargs="*", default=_ENGINES)
    parser.add_argument("--shapes", nargs="*", default=_SHAPES, choices=_SHAPES)
    parser.add_argument("--bag-times", type=int, default=10, help="its size, in memory budgets")
    parser.add_argument("--tables", type=int, default=10_000, help="in a database to sign off")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ExitStack() as servers:
        stores = Stores(Path(name), servers)
        print("| Input | Against | Recon |\n|---|---|---|")
        for shape in map(_SHAPES.__getitem__, arguments.shapes):
            kinds, rows = shape()
            source = stores.postgresql.write(kinds, rows, ["id"])
            rows[7] = (*rows[7][:-1], rows[8][-1])
            for engine in arguments.engines:
                target = _written(stores, engine, kinds, rows)
                tables = "--table", source.table, "--target-table", target.table or "none"
                recon = contenders.recon(source.location, target.location, *tables, "--key", "id")
                print(f"| {shape.__doc__} | {engine} | {race([recon], 1, 1)[0]} |", flush=True)
        if size := arguments.bag_times * Tuning().memory:
            files = [_bag(Path(name, f"{seed}.parquet"), size, seed) for seed in (1, 2)]
            [figures] = race([contenders.recon(*files, "--mode", "bag")], 2, 1)
            print(f"| {size / 1e9:.0f} GB a side, unsorted, as a bag. | parquet | {figures} |")
        for has_faults in (False, True) if arguments.tables else ():
            for line in _sign_off(Path(name, f"faults {has_faults}"), arguments.tables, has_faults):
                print(line, flush=True)


def _sign_off(folder: Path, tables: int, has_faults: bool) -> Iterator[str]:
    """Sign off a database of many small tables and verify that, ad hoc and as a spec."""
    folder.mkdir()
    sides = [
        _database(folder / "source.db", tables, is_damaged=False),
        _database(folder / "target.db", tables, is_damaged=has_faults),
    ]
    project = write_project(folder / "project", sides, {}, tables={}, structure=True)
    files = "--report r.pdf --report r.html --report r.md --report r.xml --repair-out fix.sql"
    commands = {
        "`recon diff`, with every file": f"diff ../source.db ../target.db --structure {files} "
        "--evidence signed",
        "`recon verify`": "verify signed",
        "`recon diff --json`": "diff ../source.db ../target.db --structure --json",
        "`recon run`": "run bench",
        "`recon verify --ledger`": "verify .recon/archive --ledger",
    }
    what = f"{tables:,} tables of 10 columns, {'each with faults' if has_faults else 'all equal'}"
    for title, arguments in commands.items():
        exit_code = int(has_faults and not arguments.startswith("verify"))
        # It prints 0 breaks, as `race` is told to expect, only if the exit code is the right one.
        script = f'cd "$1" && "$2" {arguments} >/dev/null; echo $(($? != {exit_code}))'
        [figures] = race([Contender(title, ["sh", "-c", script, "sh", project, RECON], int)], 0, 1)
        yield f"| {what} | sqlite: {title} | {figures} |"


def _database(path: Path, tables: int, *, is_damaged: bool) -> str:
    """In a damaged one, each table lacks five pieces of structure, and every tenth has breaks."""
    rule = "" if is_damaged else "NOT NULL DEFAULT 0"
    columns = ", ".join(f"c{n} integer {rule}" if n < 2 else f"c{n} text" for n in range(9))
    rows = [(*range(row, row + 9), "a") for row in range(5)]
    broken = [(*range(1, 10), "b"), *rows[2:]]
    with closing(sqlite3.connect(path)) as database:
        database.execute("BEGIN")
        for number in range(tables):
            table = f"t{number:05}"
            database.execute(f"CREATE TABLE {table} (id integer PRIMARY KEY, {columns})")
            own = broken if is_damaged and number % 10 == 0 else rows
            database.executemany(f"INSERT INTO {table} VALUES ({'?,' * 9}?)", own)
            if not is_damaged:
                database.execute(f"CREATE INDEX {table}_c2 ON {table} (c2)")
        database.commit()
    return str(path)


def _written(stores: Stores, engine: str, kinds: dict[str, str], rows: list[Any]) -> Place:
    if engine != "parquet":
        return stores[engine].write(kinds, rows, ["id"])
    # A page is read whole, and by default the writer ends one only every 1,024 values.
    return stores.parquet.save(arrow_table(kinds, rows), write_batch_size=1 + len(rows) // 200)


def _bag(path: Path, size: int, seed: int) -> Path:
    """The same rows in an order of the seed's, but for one."""
    numbers = np.random.default_rng(seed).permutation(size // _BAG_ROW_BYTES)
    numbers[numbers == 0] = -seed
    with pq.ParquetWriter(path, pa.schema({"a": pa.int64(), "b": pa.string()})) as writer:
        for start in range(0, len(numbers), _BAG_GROUP_ROWS):
            part = numbers[start : start + _BAG_GROUP_ROWS]
            texts = pc.ascii_rpad(pa.array(part).cast(pa.string()), _BAG_ROW_BYTES - 8, "x")
            writer.write_table(pa.table({"a": part // 3, "b": texts}))
    return path


if __name__ == "__main__":
    main()
