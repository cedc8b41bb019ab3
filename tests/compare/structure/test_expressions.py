"""Random checks, whose forms are compared with what SQLite makes of their SQL."""

import random
import sqlite3
from contextlib import closing
from itertools import product

import pytest

from recon_assets.compare.structure.expressions import Reducer

VALUES = [None, *range(-1, 5)]


def any_condition(chance, depth):
    column, low, high = chance.choice("aab"), chance.randint(0, 2), chance.randint(1, 3)
    if depth and chance.random() < 0.7:
        left, right = (any_condition(chance, depth - 1) for _ in range(2))
        return chance.choice([f"NOT ({left})", f"({left} AND {right})", f"({left} OR {right})"])
    compared, negated = chance.choice(["=", "<>", "<", "<=", ">", ">="]), chance.choice(["", "NOT"])
    return chance.choice(
        [
            f"{column} {compared} {low}",
            f"{low}.5 {compared} {column}",
            f"a {compared} b",
            f"{column} IS {negated} NULL",
            f"{column} {negated} IN ({low}, {high})",
            f"{column} {negated} BETWEEN {low} AND {high}",
        ]
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_check_that_keeps_another_refuses_every_row_that_the_other_does(seed):
    chance, reducer = random.Random(seed), Reducer("sqlite", str, whole={"a", "b"})
    checks = {sql: reducer.checks(sql) for sql in (any_condition(chance, 2) for _ in range(250))}
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (a, b)")
        database.executemany("INSERT INTO t VALUES (?, ?)", product(VALUES, repeat=2))
        refused = {x: set(database.execute(f"SELECT * FROM t WHERE NOT ({x})")) for x in checks}
    kept = [
        (own, copy)
        for own, copy in product(checks, repeat=2)
        if own != copy and all(any(x.implies(one) for x in checks[copy]) for one in checks[own])
    ]
    assert len(kept) > 100
    assert [(own, copy) for own, copy in kept if not refused[own] <= refused[copy]] == []
