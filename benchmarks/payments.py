"""`make bench`: Recon beside reladiff, on a payments table with 100 scattered breaks."""

import argparse
import tempfile
from pathlib import Path

import duckdb

from benchmarks import contenders, data
from benchmarks.measure import race
from tests.servers import mysql, postgresql

_COPIES = ("PostgreSQL", "MariaDB", "Parquet")
_TABLE, _KEY = "payments", "payment_id"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--against", nargs="*", default=_COPIES, choices=_COPIES)
    arguments = parser.parse_args()
    with (
        postgresql.start(tls=False) as server,
        mysql.start_mariadb(awkward=False) as maria,
        tempfile.TemporaryDirectory() as folder,
    ):
        # Two databases, as a copy would be. Within one, reladiff would have the server join them.
        source = data.in_postgresql(server, "source", arguments.rows, broken=False)
        target = data.in_postgresql(server, "target", arguments.rows, broken=True)
        file = data.to_parquet(target, Path(folder, "payments.parquet"))
        copy = data.in_mysql(maria, file, Path(folder, "payments.csv"))
        print("| Against | Recon | reladiff | Times as fast |\n|---|---|---|---|")
        for name, ours, theirs in (
            ("PostgreSQL", target, target),
            ("MariaDB", f"{copy}?ssl_mode=disabled", copy),
            ("Parquet", file, _as_duckdb_view(file)),
        ):
            if name not in arguments.against:
                continue
            pair = [
                contenders.recon(source, ours, "--table", _TABLE),
                contenders.reladiff(source, theirs, _TABLE, _KEY),
            ]
            recon, peer = race(pair, data.BREAKS, arguments.runs)
            print(f"| {name} | {recon} | {peer} | {peer.median / recon.median:.1f} |", flush=True)


def _as_duckdb_view(file: Path) -> str:
    """reladiff reads Parquet only through DuckDB, where it knows no dates."""
    path = file.with_suffix(".duckdb")
    with duckdb.connect(path, config={"storage_compatibility_version": "v1.0.0"}) as database:
        database.execute(
            f"CREATE VIEW {_TABLE} AS SELECT * REPLACE (value_date::timestamp AS value_date) "
            f"FROM '{file}'"
        )
    return f"duckdb://{path}"


if __name__ == "__main__":
    main()
