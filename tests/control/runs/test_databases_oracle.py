"""Random databases and entries, against a plain model that shares no code with Recon."""

import json
import random
from fnmatch import fnmatchcase

import pytest

from tests.command import Place, recon
from tests.databases import new_database
from tests.projects import stored_breaks, write_project

NAMES = "pay", "payee", "payment", "loan", "lot", "tmp_a"
PATTERNS = "*", "l*", "pay*", "paym*"  # in the order in which they apply
DAY, OTHER_DAY = "2026-03-02 12:00:00", "2026-02-01 12:00:00"


def random_tables(rng):
    """Return each side's tables, as rows by key. Only some tables have the column `at`."""
    source, target = {}, {}
    for name in rng.sample(NAMES, 5):
        dated = rng.random() < 0.6
        rows = {
            key: {"a": rng.randrange(3), "b": f"{name}-secret-{key}", "zone": key % 2}
            | ({"at": rng.choice([DAY, OTHER_DAY])} if dated else {})
            for key in range(6)
        }
        copy = {key: dict(row) for key, row in rows.items()}
        for key in rng.sample(range(6), rng.choice([0, 0, 1, 2, 3])):
            match rng.choice(["a", "b", "missing", "phantom"]):
                case "missing":
                    del copy[key]
                case "phantom":
                    del rows[key]
                case column:
                    copy[key][column] *= 2
        sides = rng.choices([(source, target), (source,), (target,)], [14, 1, 1])[0]
        for side in sides:
            side[name] = rows if side is source else copy
    return source, target


def random_entry(rng, *, has_a_time):
    choices = {
        "exclude": [rng.choice("ab")],
        "sensitive": ["b"],
        "where": f"zone = {rng.randrange(2)}",
        "skip": rng.choice(["Not needed.", False, False]),
        "window": rng.choice([{"column": "at"} if has_a_time else None, None]),
    }
    return {key: value for key, value in choices.items() if rng.random() < 0.3}


def script(tables):
    for name, rows in tables.items():
        dated = ", at timestamp" * ("at" in next(iter(rows.values())))
        yield f"CREATE TABLE {name} (id int PRIMARY KEY, a int, b text, zone int{dated});"
        yield from (
            f"INSERT INTO {name} VALUES {(key, *row.values())};" for key, row in rows.items()
        )


def settings_of(table, entries):
    found = {"exclude": [], "sensitive": [], "window": {"column": "at"}}
    for key in (*PATTERNS, table):
        for setting, value in entries.get(key, {}).items() if fnmatchcase(table, key) else ():
            found[setting] = found[setting] + value if isinstance(value, list) else value
    return found


def breaks_of(source, target, settings):
    def in_scope(row):
        in_zone = "where" not in settings or settings["where"] == f"zone = {row['zone']}"
        return in_zone and not (settings["window"] and row.get("at", DAY) != DAY)

    left, right = (
        {
            key: {name: value for name, value in row.items() if name not in settings["exclude"]}
            for key, row in side.items()
            if in_scope(row)
        }
        for side in (source, target)
    )
    return (
        {("missing", key) for key in left.keys() - right.keys()}
        | {("phantom", key) for key in right.keys() - left.keys()}
        | {
            ("field_divergence", key)
            for key in left.keys() & right.keys()
            if left[key] != right[key]
        }
    )


@pytest.mark.parametrize(
    "seed", [*range(10), *(pytest.param(n, marks=pytest.mark.heavy) for n in range(10, 100))]
)
def test_each_table_gets_the_verdict_and_the_breaks_of_its_entries(stores, clock, seed):
    rng = random.Random(seed)
    source, target = random_tables(rng)
    tables = target | source
    dated = {name for name, rows in tables.items() if "at" in next(iter(rows.values()))}
    keys = rng.sample([*PATTERNS, *tables], 5)
    entries = {key: random_entry(rng, has_a_time=key in dated or "*" in key) for key in keys}
    for key, entry in entries.items():  # a sensitive column that no table has is refused
        if not any(fnmatchcase(name, key) for name in source):
            entry.pop("sensitive", None)
    places = (Place(new_database(stores, "sqlite", "".join(script(s)))) for s in (source, target))
    write_project(next(places), {"copy": next(places)}, tables=entries, window={"column": "at"})
    answer = recon("run", "orders", "--date", DAY[:10], "--json")

    states, breaks, windowed = {}, set(), set()
    for name in tables:
        settings = settings_of(name, entries)
        if settings.get("skip"):
            states |= {name: "skipped"} if name in source else {}
        elif name not in source or name not in target:
            states[name] = "only_in_source" if name in source else "only_in_target"
        else:
            own = breaks_of(source[name], target[name], settings)
            states[name] = "failed" if own else "passed"
            breaks |= {(name, *one) for one in own}
            windowed |= {name} if settings["window"] and name in dated else set()
        if settings["sensitive"]:
            assert f"{name}-secret" not in answer.stdout + str(stored_breaks(answer))
    reached = set(states.values()) - {"skipped"}
    exit_code = 3 if not reached or reached - {"passed", "failed"} else int("failed" in reached)

    found = answer.json
    assert {t: one["outcome"] for one in found["table_states"] for t in one["tables"]} == states
    stored = {
        (r["table"], r["type"], int(json.loads(r["key"])["id"])) for r in stored_breaks(answer)
    }
    assert (answer.exit, stored) == (exit_code, breaks)
    limits = (limit for limit in found["statement"]["limits"] if limit["kind"] == "window")
    assert {name for limit in limits for name in limit["of"] or found["tables"]} == windowed
    assert recon("verify", ".recon/archive", "--ledger").exit == 0
