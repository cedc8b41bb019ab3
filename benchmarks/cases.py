"""`make bench-cases`: a recorded run in which a million rows are broken."""

import argparse
import contextlib
import os
import tempfile
from pathlib import Path

from benchmarks.contenders import json_breaks
from benchmarks.measure import RECON, Contender, race
from tests.projects import write_project
from tests.stores import Stores

_SHAPE = "id bigint PRIMARY KEY, amount numeric(18, 2), reference text"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--ledgers", nargs="*", default=["sqlite", "postgresql"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as servers:
        server = Stores(Path(name), servers).postgresql
        source, target = (
            server.create(
                _SHAPE,
                f"SELECT n, n + {off}, 'invoice ' || n FROM generate_series(1, {arguments.rows}) n",
            )
            for off in (0, 1)
        )
        for ledger in arguments.ledgers:
            (project := Path(name, ledger)).mkdir()
            with contextlib.chdir(project):
                write_project(source, {"copy": target}, thresholds={"halt": 1})
            if ledger == "postgresql":
                (project / "recon.yaml").write_text(f"ledger: {server.database()}")
            os.environ["RECON_PROJECT"] = str(project)
            run = Contender("Recon", [RECON, "run", "orders", "--json"], json_breaks)
            print(f"| {ledger} | {race([run], arguments.rows, 1)[0]} |", flush=True)


if __name__ == "__main__":
    main()
