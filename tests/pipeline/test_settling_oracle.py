"""Settling against the simulated replicas of replica.py, on that simulation's clock."""

import csv
import json
import random
from collections import Counter
from itertools import product
from pathlib import Path

import pytest

from tests.bank import DAY
from tests.command import Place, diff, recon
from tests.pipeline.replica import LIMIT, REPLICAS, WRITERS, World, random_row
from tests.projects import stored_breaks, write_project

SIDES = Place("source.db", "t"), Place("target.db", "t")
SETTLE = "--settle", f"{LIMIT}s"


def written_breaks(name):
    with Path(name).open(newline="") as file:
        return list(csv.DictReader(file))


def a_table(*flags):
    answer = diff(*SIDES, *SETTLE, "--breaks-out", "breaks.csv", *flags)
    return answer, [answer.json], [row["key.id"] for row in written_breaks("breaks.csv")]


def a_window():
    return a_table("--version-column", "at", "--since", DAY)


def a_bag():
    return a_table("--mode", "bag")


def a_database():
    answer = diff("source.db", "target.db", *SETTLE)
    results = list(answer.json["tables"].values())
    return answer, results, [sample["key"]["id"] for one in results for sample in one["samples"]]


def a_spec():
    window = {"column": "at", "start": DAY}
    write_project(SIDES[0], {"copy": SIDES[1]}, settle=f"{LIMIT}s", window=window)
    answer = recon("run", "orders", "--json")
    return answer, [answer.json], [json.loads(row["key"])["id"] for row in stored_breaks(answer)]


@pytest.fixture
def simulate(monkeypatch, clock):
    """Return the run's answer, and each row with the fate that the run gave it."""

    def run(compare, seed, replicas):
        chance = random.Random(seed)
        # With no key, each value would be a row of its own.
        writers = ("reload", "returns") * 3 if compare is a_bag else WRITERS
        kinds = list(product(writers, replicas)) * (15 // len(replicas))
        rows = {str(n): random_row(chance, *kind) for n, kind in enumerate(kinds)}
        if compare is a_database:  # a result shows only its first breaks
            some = chance.sample(list(rows.items()), 20)
            rows, tables = dict(some), {"t": dict(some[:10]), "u": dict(some[10:])}
        else:
            tables = {"t": rows}
        monkeypatch.setattr("recon_assets.pipeline.settling.time", World(tables))
        monkeypatch.setattr(random, "uniform", chance.uniform)  # the pauses between reads
        answer, results, broken = compare()
        assert sum(sum(one["settle"]["first_pass"].values()) for one in results) == len(rows)
        fates = {key["id"]: "unsettled" for r in results for key in r["settle"]["unsettled_keys"]}
        fates |= dict.fromkeys(broken, "broken")
        return answer, [(row, fates.get(n, "converged")) for n, row in rows.items()]

    return run


def seeded(*quick):
    every = product([a_table, a_window, a_bag, a_database, a_spec], range(1, 11))
    heavy = [pytest.param(*one, marks=pytest.mark.heavy) for one in every]
    return pytest.mark.parametrize(("compare", "seed"), [*product(quick, [0]), *heavy])


@seeded(a_table, a_window, a_bag, a_database, a_spec)
def test_each_row_gets_a_fate_that_is_true_to_its_story(simulate, compare, seed):
    answer, fates = simulate(compare, seed, REPLICAS)
    wrong = [(row.writer, row.replica, fate) for row, fate in fates if fate not in row.allowed()]
    assert Counter(wrong) == {}
    assert any("converged" not in row.allowed() for row, _ in fates)
    assert answer.exit in (1, 3)


@seeded(a_table)
def test_a_healthy_replica_passes_under_every_writer(simulate, compare, seed):
    answer, _ = simulate(compare, seed, ["healthy"])
    assert answer.exit == 0, answer.stdout
