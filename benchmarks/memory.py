"""`make bench-memory`: peak memory on the shapes of table that strain it."""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import contenders
from benchmarks.measure import race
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
