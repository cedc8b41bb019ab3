"""Random damage to random schemas is repaired on real engines, and no row may get worse."""

import random
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.command import Place, diff, recon
from tests.databases import execute, new_database
from tests.projects import write_project
from tests.repair.clients import rows_of, run_to_the_end
from tests.repair.worlds import REFUSED, World, harm

UNCHECKED = {
    "postgresql": "SET session_replication_role = replica;",
    "mariadb": "SET foreign_key_checks = 0;",
    "mysql": "SET foreign_key_checks = 0;",
    "sqlite": "PRAGMA foreign_keys = OFF; PRAGMA synchronous = OFF;",
    "duckdb": "",
}
TRIGGERS = {
    "postgresql": "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {body}; "
    "RETURN NULL; END$$; CREATE TRIGGER g AFTER {event} ON {table} EXECUTE FUNCTION f()",
    "mariadb": "CREATE TRIGGER g AFTER {event} ON {table} FOR EACH ROW {body}",
    "mysql": "CREATE TRIGGER g AFTER {event} ON {table} FOR EACH ROW {body}",
    "sqlite": "CREATE TRIGGER g AFTER {event} ON {table} BEGIN {body}; END",
}
# Each run takes these in turn. The first kind has nothing that should stop a full repair.
KINDS = ["plain", "some tables", "where", "plain", "one table", "refused value", "since", "cases"]
KINDS += ["plain", "target where", "excluded column", "later writes", "trigger", "whole rows"]
KINDS += ["where on a key"]


class Trial(NamedTuple):
    kind: str
    harm: list
    differences: tuple  # how many rows differ, before and after


def write_script(pick, kind, world, source, target):
    """Write fix.sql. Return the tables that it may change."""
    one, keyed = pick.choice(world.tables), pick.choice([x for x in world.tables if x.key])
    some = pick.sample(world.tables, len(world.tables) - 1)
    where, last = pick.choice(["n < 2", "word = 'p'"]), list(keyed.types)[-1]
    if kind == "cases":
        spec = {"key": one.key} if one.key else {"mode": "bag"}
        write_project(Place(source, one.name), {"copy": Place(target, one.name)}, **spec)
        assert recon("run", "orders").exit in (0, 1)
        assert recon("repair", "orders", "--out", "fix.sql").exit == 0
        return [one]
    tables, *flags = {
        "some tables": (some, "--tables", ",".join(table.name for table in some)),
        "one table": ([keyed], "--table", keyed.name),
        "whole rows": ([one], "--table", one.name, "--mode", "bag"),
        "since": ([keyed], "--table", keyed.name, "--version-column=changed", "--since=2030-03-01"),
        "where on a key": ([keyed], "--table", keyed.name, "--where", f"{last} IS NOT NULL"),
        "where": (world.tables, "--where", where),
        "target where": (world.tables, "--target-where", where),
        "excluded column": (world.tables, "--exclude", "word"),
    }.get(kind, [world.tables])
    answer = diff(source, target, "--repair-out", "fix.sql", *flags)
    assert answer.exit in (0, 1), answer.stdout + answer.stderr
    return tables


def trial(stores, engine, seed):
    pick, kind = random.Random(f"{engine} {seed}"), KINDS[seed % len(KINDS)]
    world = World(pick, engine)
    for rows in world.source.values() if kind == "refused value" else ():
        pick.choice(rows)["word"] = REFUSED
    source = new_database(
        stores, "sqlite", UNCHECKED["sqlite"] + world.script(world.source, constrained=False)
    )
    target = new_database(
        stores, engine, UNCHECKED[engine] + world.script(world.target, picky=True)
    )
    if kind == "trigger" and engine in TRIGGERS:
        (first, second), event = (
            pick.sample(world.tables, 2),
            pick.choice(["INSERT", "UPDATE", "DELETE"]),
        )
        body = f"UPDATE {second.name} SET n = 9"
        execute(target, TRIGGERS[engine].format(event=event, table=first.name, body=body))
    in_scope = write_script(pick, kind, world, source, target)
    script = Path("fix.sql").read_text()
    if kind == "later writes":
        run_to_the_end(target, world.later_writes())

    def read(location):
        found = rows_of(location, *(f"SELECT * FROM {table.name}" for table in world.tables))
        return [[tuple(x if x is None else str(x) for x in row) for row in rows] for rows in found]

    wanted, before = read(source), read(target)
    errors = run_to_the_end(target, script, foreign_keys=pick.random() < 0.8)
    after = read(target)
    found = [
        x for each in zip(world.tables, wanted, before, after, strict=True) for x in harm(*each)
    ]
    for table, had, has in zip(world.tables, before, after, strict=True):
        if table not in in_scope and Counter(had) != Counter(has):
            found.append(f"{table.name} was not compared, and has changed")
    left = differing(wanted, after)
    if kind not in ("refused value", "later writes"):
        found += errors[:1]
        run_to_the_end(target, script)
        if differing(after, read(target)):
            found.append("a second run changed more")
    if kind == "plain" and left and "no statement" not in script:
        found.append("rows still differ, and the script does not say so")
    return Trial(
        kind, [f"seed {seed}, {kind}: {x}" for x in found], (differing(wanted, before), left)
    )


def differing(first, second):
    pairs = zip(map(Counter, first), map(Counter, second), strict=True)
    return sum((a - b).total() + (b - a).total() for a, b in pairs)


def check(stores, engine, seeds, monkeypatch):
    trials, home = [], Path.cwd()
    for seed in seeds:
        (home / str(seed)).mkdir()
        monkeypatch.chdir(home / str(seed))
        trials.append(trial(stores, engine, seed))
    assert [x for one in trials for x in one.harm] == []
    plain = [one.differences for one in trials if one.kind == "plain" and one.differences[0]]
    before, after = map(
        sum, zip(*(x.differences for x in trials if x.kind != "plain"), strict=True)
    )
    share = 1 / 3 if engine == "duckdb" else 2 / 3  # DuckDB refuses more changes to a parent
    assert sum(not left for _, left in plain) >= share * len(plain)
    assert after < 0.8 * before


@pytest.mark.parametrize(
    ("engine", "first"), [("postgresql", 0), ("mariadb", 0), ("sqlite", 0), ("duckdb", 15)]
)
def test_a_repair_harms_no_row_and_mends_most(stores, engine, first, monkeypatch):
    check(stores, engine, range(first, first + len(KINDS)), monkeypatch)


@pytest.mark.heavy
@pytest.mark.parametrize("engine", UNCHECKED)
def test_many_more_repairs_harm_no_row_and_mend_most(stores, engine, monkeypatch):
    check(stores, engine, range(2 * len(KINDS), 14 * len(KINDS)), monkeypatch)
