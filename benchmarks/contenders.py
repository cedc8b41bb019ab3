"""The tools that are measured. Peers live in an environment of their own."""

import json
import os
import re
import subprocess
import venv
from collections.abc import Mapping
from pathlib import Path

from benchmarks.measure import RECON, Contender
from recon_assets.spec.options import DEFAULT_RANGE_ROWS
from tests.servers.postgresql import programs

_PEERS = Path(__file__).parents[1] / ".bench" / "peers"
_PINNED = (
    "reladiff[postgresql,mysql,duckdb,trino]==0.6.0",
    "parity-diff[duckdb,postgres,mysql]==0.2.3",
    "datacompy==1.1.0",
    "diffly==1.6.0",
    "koala-diff==0.3.2",
    "opensearch-py",
    "pymongo",
)
_DATACOMPY = """
import sys, datacompy, polars
a, b, key = sys.argv[1:]
compared = datacompy.PolarsCompare(polars.read_parquet(a), polars.read_parquet(b), key)
print(len(compared.intersect_rows) - compared.count_matching_rows())
"""
_DIFFLY = """
import sys, diffly, polars
a, b, key = sys.argv[1:]
frames = map(polars.scan_parquet, (a, b))
compared = diffly.compare_frames(*frames, primary_key=key, abs_tol=0, rel_tol=0)
alone = compared.num_rows_left_only() + compared.num_rows_right_only()
print(alone + compared.num_rows_joined_unequal())
"""
_KOALA = """
import sys, koala_diff
a, b, key = sys.argv[1:]
found = koala_diff.DataDiff([key]).compare(a, b)
print(found["added"] + found["removed"] + found["modified_rows_count"])
"""
_JOIN = """
import sys, duckdb
a, b, key = sys.argv[1:]
differs = " OR ".join(f"a.{c} IS DISTINCT FROM b.{c}" for c in duckdb.sql(f"FROM '{a}'").columns)
joined = f"FROM '{a}' a FULL JOIN '{b}' b ON a.{key} = b.{key} WHERE {differs}"
duckdb.sql("SET enable_progress_bar = false")
print(len(duckdb.sql(joined).fetchall()))
"""
_BARE_READS = {
    "mongodb": """
import sys, pymongo
rows = sum(1 for _ in pymongo.MongoClient(sys.argv[1]).get_default_database()[sys.argv[2]].find())
assert rows == int(sys.argv[3])
""",
    "opensearch": """
import sys, opensearchpy, opensearchpy.helpers
client = opensearchpy.OpenSearch(sys.argv[1].replace("opensearch:", "http:"))
assert sum(1 for _ in opensearchpy.helpers.scan(client, index=sys.argv[2])) == int(sys.argv[3])
""",
}


def recon(source: str | Path, target: str | Path, *flags: str) -> Contender:
    return Contender("recon", [RECON, "diff", source, target, *flags, "--json"], json_breaks)


def json_breaks(printed: str) -> int:
    result = json.loads(printed)
    return sum(result["breaks"].values()) if result["assurance"] != "unknown" else -1


def through_dagster(day: str, environment: Mapping[str, str]) -> Contender:
    materialize = RECON.with_name("dagster"), "job", "execute", "-m", "recon_assets.definitions"
    tags = json.dumps({"dagster/partition": day})
    project = Path(environment["RECON_PROJECT"])

    def breaks_in(_: str) -> int:
        bundles = sorted(project.rglob("manifest.json"))
        newest = json.loads(bundles[-1].read_text())
        return newest["totals"]["break_count"] if "Dagster" in newest["run"]["launched_by"] else -1

    return Contender(
        "through Dagster",
        [*materialize, "-j", "orders_job", "--tags", tags],
        breaks_in,
        environment,
    )


def reladiff(source: str, target: str, table: str, key: str, *columns: str) -> Contender:
    """With these columns compared, or else every one, and a thread for each core."""
    flags = ["-k", key, "-j", str(os.cpu_count())]
    flags += (part for column in columns or ["%"] for part in ("-c", column))
    return Contender(
        "reladiff",
        [_peer("reladiff"), source, table, target, table, *flags],
        lambda printed: sum(line.startswith("+ ") for line in printed.splitlines()),
        is_peer=True,
    )


def parity(source: str, target: str, table: str, target_table: str, key: str) -> Contender:
    sides = "--a", source, "--a-table", table, "--b", target, "--b-table", target_table
    command = [_peer("parity"), "diff", *sides, "--key", key, "--json"]
    return Contender(
        "parity-diff", command, lambda said: json.loads(said)["difference_count"], is_peer=True
    )


def datacompy(source: Path, target: Path, key: str) -> Contender:
    return Contender("datacompy", [_peer("python"), "-c", _DATACOMPY, source, target, key], int)


def diffly(source: Path, target: Path, key: str) -> Contender:
    command = [_peer("python"), "-c", _DIFFLY, source, target, key]
    return Contender("diffly", command, int, is_peer=True)


def koala(source: Path, target: Path, key: str) -> Contender:
    command = [_peer("python"), "-c", _KOALA, source, target, key]
    return Contender("koala-diff", command, lambda said: int(said.split()[-1]), is_peer=True)


def duckdb_join(source: Path, target: Path, key: str) -> Contender:
    return Contender("DuckDB full join", [_peer("python"), "-c", _JOIN, source, target, key], int)


def binary_copy(source: str, target: str, table: str) -> Contender:
    """Both tables at once, to nowhere."""
    copy = f'"$0" "$1" -c "COPY {table} TO STDOUT (FORMAT binary)" > /dev/null'
    command = [
        "sh",
        "-c",
        f"{copy} & {copy.replace('$1', '$2')}; wait",
        programs() / "psql",
        source,
        target,
    ]
    return Contender("binary COPY", command, None)


def bare_checksums(source: str, target: str, table: str, rows: int) -> Contender:
    """Recon's checksum query for every range of both tables, and nothing else."""
    explain = [RECON, "diff", source, target, "--table", table, "--explain", "--json"]
    explained = json.loads(subprocess.run(explain, check=True, capture_output=True).stdout)
    starts = f"generate_series(1::int8, {rows}, {DEFAULT_RANGE_ROWS}) AS n"
    bounds = f"SELECT 0 AS column1, n AS column2, n + {DEFAULT_RANGE_ROWS} AS column3 FROM {starts}"
    query = re.sub(r"VALUES \(.*?\)", bounds, explained["source"]["sql"]["checksums"])
    keep_memory = "SELECT octet_length(repeat(repeat('x', 10000), 1800))"  # as Recon does
    settings = f"SET jit = off; SET enable_seqscan = off; {keep_memory}"
    both = '"$0" "$1" -c "$3" -c "$4" > /dev/null & "$0" "$2" -c "$3" -c "$4" > /dev/null; wait'
    command = ["sh", "-c", both, programs() / "psql", source, target, settings, query]
    return Contender("bare checksums", command, None)


def bare_read(url: str, table: str, rows: int) -> Contender:
    """Every document through the store's usual client, and nothing done with it."""
    script = _BARE_READS[url.partition(":")[0]]
    return Contender("bare read", [_peer("python"), "-c", script, url, table, str(rows)], None)


def _peer(program: str) -> Path:
    done = _PEERS / "installed"
    if not done.exists() or done.read_text() != str(_PINNED):
        venv.create(_PEERS, with_pip=True)
        subprocess.run(
            [_PEERS / "bin" / "pip", "install", *_PINNED], check=True, capture_output=True
        )
        done.write_text(str(_PINNED))
    return _PEERS / "bin" / program
