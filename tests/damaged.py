"""Two tables of 40 ranges with a few breaks, for the tests that disturb a run."""

import json
from pathlib import Path

import yaml

from tests.command import recon
from tests.projects import stored_breaks, write_project

SHAPE = "id int PRIMARY KEY, v varchar(20), changed timestamp NULL"
ROWS = ", ".join(f"({n}, 'v{n}', '2026-03-02 12:00:00')" for n in range(400))
DAMAGE = (
    "UPDATE $T SET v = 'x' WHERE id % 37 = 5",
    "DELETE FROM $T WHERE id IN (15, 399)",
    "UPDATE $T SET changed = '2026-03-01 12:00:00' WHERE id = 250",
)
RANGES = 41  # the last is for keys that are NULL


def declare(source, target, care=None, **spec):
    spec = {
        "key": ["id"],
        "range_rows": 10,
        "pushdown": "always",
        "version_column": "changed",
    } | spec
    write_project(source, {"copy": target}, **spec)
    Path("resources/core.yaml").write_text(yaml.safe_dump({"url": source.location} | (care or {})))


def project(store, care=None, **spec):
    source, target = store.create(SHAPE, ROWS), store.create(SHAPE, ROWS, *DAMAGE)
    declare(source, target, care, **spec)
    return source, target


def run(*flags):
    return recon("run", "orders", "--date", "2026-03-02", "--json", *flags)


def essence(answer):
    """What must not depend on how a run went."""
    assert answer.breaks
    names = (
        "digests",
        "column_digests",
        "breaks",
        "columns",
        "rows",
        "samples",
        "levels",
        "result_hash",
    )
    return [answer.json[name] for name in names], stored_breaks(answer)


def logged(event, path="log.jsonl"):
    lines = Path(path).read_text().split("\n")[:-1] if Path(path).exists() else []
    return [entry for entry in map(json.loads, lines) if entry["event"] == event]
