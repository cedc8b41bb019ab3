"""Seeded tables of many ranges, over pairs of real engines and types of key.

The expected breaks are the ones that the test planted.
"""

import json
import random
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import product
from pathlib import Path
from uuid import UUID

import pytest

from tests.command import diff

ROWS, RANGE_ROWS = 240, 16


def whole(draw, digits):
    """Of any length, so that the order of the numbers is not the order of their text."""
    return draw.choice([-1, 1, 1]) * draw.randrange(10 ** draw.randint(1, digits))


def fraction(draw, digits, scale):
    return Decimal(f"{whole(draw, digits)}e-{scale}")


def letters(draw):
    return "".join(draw.choices("abz019_", k=draw.randint(1, 6)))


# The columns of each key, and how to draw one.
KEYS = {
    "int": (["int"], lambda d: [whole(d, 9)]),
    "bigint": (["bigint"], lambda d: [whole(d, 18)]),
    "numeric(12, 2)": (["numeric(12, 2)"], lambda d: [fraction(d, 12, 2)]),
    "numeric(19)": (["numeric(19, 0)"], lambda d: [whole(d, 19)]),
    "numeric(38)": (["numeric(38, 0)"], lambda d: [whole(d, 24)]),
    "numeric(30, 4)": (["numeric(30, 4)"], lambda d: [fraction(d, 22, 4)]),
    "numeric": (["numeric"], lambda d: [fraction(d, 12, d.choice([0, 0, 0, 3]))]),
    "text": (["varchar(20)"], lambda d: [letters(d)]),
    "date": (["date"], lambda d: [date(1990, 1, 1) + timedelta(whole(d, 5))]),
    "timestamp": (
        ["timestamp"],
        lambda d: [datetime(1990, 1, 1) + timedelta(microseconds=whole(d, 15))],
    ),
    "uuid": (["uuid"], lambda d: [UUID(int=d.getrandbits(128), version=4)]),
    "two columns": (["int", "numeric(20, 0)"], lambda d: [d.randrange(4), whole(d, 20)]),
}
SPELLINGS = {
    "postgresql": {"varchar(20)": 'varchar(20) COLLATE "C"'},
    "mariadb": {
        "numeric": "numeric(38, 9)",
        "timestamp": "datetime(6)",
        "varchar(20)": "varchar(20) CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin",
    },
    "duckdb": {"numeric": "numeric(38, 9)"},
    "parquet": {"numeric": "numeric(38, 9)"},
}
PAIRS = [
    *product(["postgresql"], SPELLINGS),
    ("mariadb", "postgresql"),
    ("mariadb", "mariadb"),
    ("parquet", "postgresql"),
]


def create(stores, engine, types, rows):
    key = [f"k{n}" for n in range(len(types))]
    spelled = (SPELLINGS[engine].get(type_, type_) for type_ in types)
    columns = ", ".join(map(" ".join, zip(key, spelled, strict=True)))
    values = ", ".join(str(tuple(map(str, row))) for row in rows)
    return stores[engine].create(f"{columns}, n int, v int, PRIMARY KEY ({', '.join(key)})", values)


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("engines", PAIRS, ids="-".join)
@pytest.mark.covering("engines", "key", one_in=3)
def test_exactly_the_planted_breaks_are_found(stores, engines, key):
    draw, (types, new_key) = random.Random(f"{engines} {key}"), KEYS[key]
    keys = dict.fromkeys(tuple(new_key(draw)) for _ in range(ROWS))
    rows = [(*one, n, 0) for n, one in enumerate(keys)]
    lost, added, changed = (draw.sample(range(start, len(rows), 3), 3) for start in range(3))
    source = create(stores, engines[0], types, [row for row in rows if row[-2] not in added])
    copy = [(*row[:-1], -1 - row[-2] if row[-2] in changed else 0) for row in rows]
    target = create(stores, engines[1], types, [row for row in copy if row[-2] not in lost])
    planted = {"missing": lost, "phantom": added, "field_divergence": changed}
    flags = "--key", ",".join(f"k{n}" for n in range(len(types))), "--range-rows", RANGE_ROWS

    for pushdown in ("always", "never"):
        answer = diff(source, target, *flags, "--pushdown", pushdown, "--breaks-out", "b.jsonl")

        assert answer.breaks == dict.fromkeys(planted, 3)
        assert answer.json["ranges"]["planned"] > 5
        found = {
            (row["type"], int(row["source.n"] or row["target.n"] or -1 - int(row["target.v"])))
            for row in map(json.loads, Path("b.jsonl").read_text().splitlines())
        }
        assert found == {(type_, n) for type_, numbers in planted.items() for n in numbers}
