"""`--settle`. tests/acceptance/test_replication.py runs it against real logical replication."""

import json
import random
from contextlib import closing
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest

from recon_assets import diff as diff_in_python
from recon_assets.pipeline.open_table import OpenTable
from recon_assets.pipeline.settling import Settling
from recon_assets.spec.request import Endpoint
from tests.command import diff, recon
from tests.databases import execute, new_database, outcomes
from tests.live import before_each_new_read, lagging, repeating
from tests.projects import write_profile

ROWS = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b');"
LOG = "CREATE TABLE log (v text); INSERT INTO log VALUES ('a'), ('b');"


@pytest.fixture(autouse=True)
def _on_a_clock_that_only_pauses_move(monkeypatch):
    """Each pause is 50 ms, so a second of settling has 21 reads."""
    pauses = []
    time = SimpleNamespace(monotonic=lambda: round(sum(pauses), 6), sleep=pauses.append)
    monkeypatch.setattr("recon_assets.pipeline.settling.time", time)
    monkeypatch.setattr(
        "recon_assets.compare.breaks.witness.random", SimpleNamespace(uniform=lambda *_: 1)
    )


@pytest.fixture
def sides(stores):
    return [new_database(stores, "sqlite", ROWS + LOG) for _ in range(2)]


@pytest.fixture
def meanwhile(monkeypatch):
    """Give it one step for each read after the first: pairs of a database and its SQL."""
    steps = []

    def take_a_step():
        for location, sql in steps.pop(0) if steps else ():
            execute(location, sql)

    before_each_new_read(monkeypatch, take_a_step)
    return lambda *given: steps.extend(given)


def settle(sides, *flags, table="t"):
    return diff(*sides, "--table", table, "--settle", "1s", *flags)


def set_to(value, key=1):
    return f"UPDATE t SET v = '{value}' WHERE id = {key}"


def fates(answer):
    return [answer.json["settle"][fate] for fate in ("converged", "unsettled", "broken")]


@pytest.mark.parametrize("engine", ["sqlite", "postgresql", "mariadb", "duckdb"])
def test_a_real_break_stands_out_from_changes_that_arrive(stores, meanwhile, engine):
    sides = source, target = [new_database(stores, engine, ROWS) for _ in range(2)]
    changes = "INSERT INTO t VALUES (3, 'c'); DELETE FROM t WHERE id = 2;"
    execute(source, changes + set_to("lost"))
    meanwhile([], [(target, changes)])
    answer = settle(sides, "--breaks-out", "breaks.jsonl")
    assert (answer.breaks, answer.json["columns"]) == ({"field_divergence": 1}, {"v": 1})
    assert (fates(answer), sum(answer.json["settle"]["first_pass"].values())) == ([2, 0, 1], 3)
    assert [sample["key"] for sample in answer.json["samples"]] == [{"id": "1"}]
    assert json.loads(Path("breaks.jsonl").read_text())["source.v"] == "lost"


@pytest.fixture
def each_read(monkeypatch):
    """Give it a function from the number of a read to the source's SQL and the target's."""

    def start(sides, changes):
        numbers = count(1)

        def write():
            for location, sql in zip(sides, changes(next(numbers)), strict=True):
                execute(location, sql or "")

        before_each_new_read(monkeypatch, write)

    return start


def test_a_hot_row_converges_once_the_target_has_moved_through_its_versions(sides, each_read):
    execute(sides[0], set_to("v0"))
    each_read(sides, lambda n: (set_to(f"v{n}"), set_to(f"v{n - 1}")))
    answer = settle(sides, "--evidence", "proof", "--report", "sign-off.md")
    assert (answer.exit, answer.json["assurance"], fates(answer)) == (0, "converged", [1, 0, 0])
    assert answer.json["settle"]["lag_seconds"] > 0
    signed = json.loads(Path("proof/manifest.json").read_text())["targets"]["target"]["result"]
    assert (signed["settle"], recon("verify", "proof").exit) == (answer.json["settle"], 0)
    assert "caught up" in Path("sign-off.md").read_text()


@pytest.mark.parametrize(
    "copied",
    [
        lambda n: "a",
        lambda n: "v0",
        lambda n: f"wrong {n}",
        lambda n: f"v{min(n - 1, 2)}",
        lambda n: f"v{n - 1}" if n % 2 else "v0",
    ],
    ids=["dead", "one version", "wrong", "died early", "goes back"],
)
def test_a_hot_row_that_the_target_does_not_follow_gives_no_verdict(sides, each_read, copied):
    execute(sides[0], set_to("v0"))
    each_read(sides, lambda n: (set_to(f"v{n}"), set_to(copied(n))))
    answer = settle(sides)
    assert (answer.exit, answer.codes[0], fates(answer)) == (3, "unsettled", [0, 1, 0])
    assert answer.json["settle"]["unsettled_keys"] == [{"id": "1"}]
    assert "Keys: 1." in answer.said


@pytest.mark.parametrize("updates", [1, 4])
def test_a_target_that_lost_the_last_update_has_a_break(sides, each_read, updates):
    execute(sides[0], set_to("v0"))
    each_read(sides, lambda n: (set_to(f"v{min(n, updates)}"), set_to(f"v{min(n, updates) - 1}")))
    answer = settle(sides)
    assert (answer.breaks, answer.codes) == ({"field_divergence": 1}, ["changed_since"])


@pytest.mark.parametrize("mode", ["keyed", "bag", "set", "aggregate"])
@pytest.mark.parametrize("ends_empty", [0, 1])
def test_an_empty_dead_target_does_not_converge_while_the_source_is_reloaded(
    sides, each_read, mode, ends_empty
):
    empty, load = "DELETE FROM t", "INSERT OR IGNORE INTO t VALUES (1, 'a'), (2, 'b')"
    execute(sides[1], empty)
    each_read(sides, lambda n: (empty if n == 1 or (n > 2 and ends_empty) else load, None))
    answer = settle(sides, *(["--mode", mode] if mode != "keyed" else []))
    assert (answer.exit, fates(answer)[0]) == (3 if ends_empty else 1, 0)


@pytest.mark.parametrize(("gone_at", "code"), [(1, 0), (15, 3)])
def test_a_row_that_came_and_went_must_stay_away_for_half_the_time(sides, each_read, gone_at, code):
    execute(sides[0], "INSERT INTO t VALUES (3, 'c')")
    each_read(sides, lambda n: (n == gone_at and "DELETE FROM t WHERE id = 3", None))
    answer = settle(sides)
    assert (answer.exit, answer.json["settle"]["seconds"]) == (code, 1)


def test_a_row_that_a_keyless_target_got_just_after_the_sources_snapshot_converges(
    sides, meanwhile
):
    execute(sides[1], "INSERT INTO log VALUES ('c')")
    meanwhile([(sides[0], "INSERT INTO log VALUES ('c')")])
    assert settle(sides, "--mode", "bag", table="log").exit == 0


@pytest.mark.parametrize(("side", "value", "reads"), [(1, "new", False), (0, "a", True)])
def test_a_key_that_is_equal_at_once_is_watched_unless_it_was_the_target_that_changed(
    monkeypatch, side, value, reads
):
    """As in a resumed run, the first lookup has a later snapshot than the break."""
    paths = Path("a.csv"), Path("b.csv")
    for path, first in zip(paths, ("new", "a"), strict=True):
        path.write_text(f"id,v\n1,{first}\n")
    begin = Settling.begin

    def after_the_change(self, first, pair):
        pair.close()
        paths[side].write_text(f"id,v\n1,{value}\n")
        with pair.reopened():
            begin(self, first, pair)

    monkeypatch.setattr(Settling, "begin", after_the_change)
    answer = diff(*paths, "--key", "id", "--settle", "1s")
    assert (answer.exit, bool(answer.json["settle"]["reads"])) == (0, reads)


def test_a_version_counts_if_it_is_equal_under_the_profile(sides, each_read):
    Path("p.yaml").write_text("name: p\nversion: 1\ncolumns: {v: {case_fold: true}}")
    execute(sides[0], set_to("v0"))
    each_read(sides, lambda n: (set_to(f"v{n}"), set_to(f"V{n - 1}")))
    answer = settle(sides, "--profile", "p.yaml")
    assert (answer.exit, answer.json["assurance"]) == (0, "approximate")
    assert "also converged" in answer.said


def test_a_bag_converges_only_when_the_target_changes(sides, meanwhile):
    source, target = sides
    execute(source, "INSERT INTO log VALUES ('late'), ('lost')")
    meanwhile(
        [
            (target, "INSERT INTO log VALUES ('late')"),
            (source, "UPDATE log SET v = 'still lost' WHERE v = 'lost'"),
        ]
    )
    answer = settle(sides, "--mode", "bag", table="log")
    assert (answer.exit, fates(answer)) == (3, [1, 1, 0])


def test_equal_tables_are_verified_with_no_wait(sides):
    answer = settle(sides)
    assert (answer.json["assurance"], answer.json["settle"]["reads"]) == ("verified", 0)


def test_a_table_that_cannot_be_read_again_keeps_its_breaks_and_has_no_verdict(sides, meanwhile):
    execute(sides[0], set_to("v1"))
    meanwhile([(sides[1], "ALTER TABLE t ADD w int")])
    answer = settle(sides)
    assert (answer.exit, answer.codes[0]) == (3, "not_settled")
    assert answer.json["breaks"]["field_divergence"] == 1


def test_more_breaks_than_can_be_followed_are_listed_with_no_verdict(sides, monkeypatch):
    monkeypatch.setattr("recon_assets.pipeline.settling.most_keys", lambda _: 1)
    execute(sides[1], "DELETE FROM t")
    answer = settle(sides)
    assert (answer.codes[0], answer.json["breaks"]["missing"]) == ("too_many_to_settle", 2)


@pytest.mark.parametrize("engine", ["sqlite", "postgresql", "mariadb", "duckdb"])
def test_the_tables_of_a_database_settle_together(stores, meanwhile, engine):
    sides = source, target = [new_database(stores, engine, ROWS + LOG) for _ in range(2)]
    execute(source, f"INSERT INTO log VALUES ('c'); {set_to('lost')}")
    meanwhile([(target, "INSERT INTO log VALUES ('c')")])
    answer = diff(*sides, "--settle", "1s", "--repair-out", "fix.sql")
    assert outcomes(answer) == {"log": "passed", "t": "failed"}
    execute(target, Path("fix.sql").read_text())
    assert diff(*sides).exit == 0


def test_a_file_that_is_written_again_converges(monkeypatch):
    rows = "id,v\n1,a\n2,b\n"
    Path("a.csv").write_text(rows)
    Path("b.csv").write_text("id,v\n1,a\n")
    before_each_new_read(monkeypatch, lambda: Path("b.csv").write_text(rows))
    found = diff_in_python("a.csv", "b.csv", key="id", settle="5s")
    assert (found.passed, found.assurance, len(found.breaks)) == (True, "converged", 0)


@pytest.mark.parametrize("given", ["30", "0s", "2h"])
def test_a_wrong_length_is_refused(sides, given):
    assert "--settle must be" in diff(*sides, "--settle", given).refusal


def hints(answer):
    return [hint["cause"] for hint in answer.json["hints"]]


@pytest.mark.parametrize(("year", "causes"), [(None, ["lag"]), (2020, [])])
def test_a_break_with_a_recent_time_suggests_settling(stores, clock, year, causes):
    now = clock.now
    table = "CREATE TABLE t (id int PRIMARY KEY, at timestamptz);"
    at = now.replace(year=year or now.year)
    source = new_database(stores, "postgresql", f"{table} INSERT INTO t VALUES (1, '{at}')")
    assert hints(diff(source, new_database(stores, "postgresql", table), "--table", "t")) == causes


def test_breaks_that_are_gone_by_the_end_of_the_run_suggest_settling(stores):
    sides = [new_database(stores, "postgresql", ROWS) for _ in range(2)]
    with lagging(*sides, lambda n: f"INSERT INTO t VALUES ({n + 10}, 'x')"):
        assert any("lag" in hints(diff(*sides, "--table", "t")) for _ in range(5))


@pytest.mark.parametrize(
    "flags",
    [
        ("--table", "a.t", "--target-table", "b.t"),
        ("--query", "TABLE a.t", "--target-query", "TABLE b.t", "--key", "id"),
        ("--schema", "a", "--target-schema", "b"),
    ],
)
def test_two_tables_of_one_postgresql_database_share_a_snapshot(stores, flags):
    schemas = (f"CREATE SCHEMA {s}; CREATE TABLE {s}.t (id int PRIMARY KEY);" for s in "ab")
    database = new_database(stores, "postgresql", "".join(schemas))
    with psycopg.connect(database, autocommit=True) as writer:

        def add_to_both(n):
            writer.execute(f"INSERT INTO a.t VALUES ({n}); INSERT INTO b.t VALUES ({n})")

        with repeating(add_to_both, every=0.001):
            assert [diff(database, database, *flags).exit for _ in range(3)] == [0, 0, 0]


def test_a_target_that_was_truncated_and_loaded_after_the_snapshot_gets_its_own(stores):
    database = new_database(
        stores, "postgresql", "CREATE TABLE a (id int); CREATE TABLE b (id int)"
    )
    with closing(OpenTable(Endpoint(database, "a"))) as source:
        execute(database, "TRUNCATE b; INSERT INTO b VALUES (1)")
        with closing(OpenTable(Endpoint(database, "b"), beside=source)) as target:
            assert target.table.snapshot != source.table.snapshot


@pytest.mark.parametrize(
    ("copied", "code"),
    [
        (lambda n: (n - 1 + 0.004, n - 1), 0),
        (lambda n: (n - 1 + 0.4, n - 1), 3),
        (lambda n: (n - 1 + 0.004, -n), 3),
        (lambda n: (n / 10_000, 0), 3),
    ],
    ids=["rounded", "too far", "wrong in another column", "stuck near one version"],
)
def test_a_hot_row_follows_if_its_copy_is_within_the_tolerance(stores, each_read, copied, code):
    table = "CREATE TABLE t (id int PRIMARY KEY, x double, n int); INSERT INTO t VALUES (1, 0, 0);"
    sides = [new_database(stores, "sqlite", table) for _ in range(2)]
    update = "UPDATE t SET x = {}, n = {}".format
    execute(sides[1], update(-1, -1))
    each_read(sides, lambda n: (update(n, n), update(*copied(n))))
    answer = settle(sides, *write_profile(columns={"x": {"abs_tol": 0.01}}))
    assert (answer.exit, fates(answer)) == (code, [0, 1, 0] if code else [1, 0, 0])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("copy", "code"), [("late", 0), ("negated", 3)])
@pytest.mark.covering("copy", "seed", one_in=2)
def test_a_wrong_copy_of_few_values_does_not_follow_by_chance(sides, each_read, seed, copy, code):
    """Every value of the target is one that the source has at some time."""
    chance, values = random.Random(seed), [1]
    while len(values) < 70:
        values.append(chance.choice([v for v in (-3, -2, -1, 1, 2, 3) if v != values[-1]]))
    copied = (lambda n: values[n - 1]) if copy == "late" else (lambda n: -values[n])
    each_read(sides, lambda n: (set_to(values[n]), set_to(copied(n))))
    execute(sides[0], set_to(values[0]))
    assert settle(sides, "--settle", "3s").exit == code
