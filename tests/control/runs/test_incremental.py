from pathlib import Path

import pytest

from tests.command import Place, recon
from tests.databases import execute, new_database
from tests.projects import write_project

ROWS = """
    CREATE TABLE t (id int PRIMARY KEY, v text, at timestamp DEFAULT '2020-01-01');
    INSERT INTO t SELECT g, 'PLANTED' FROM generate_series(1, 100) g"""


@pytest.fixture
def project(stores, clock):
    def make(copies=1, **spec):
        source, *targets = (new_database(stores, "postgresql", ROWS) for _ in range(1 + copies))
        places = {f"copy{n}": Place(one, "t") for n, one in enumerate(targets)}
        write_project(Place(source, "t"), places, incremental=True, range_rows=10, **spec)
        return source, *targets

    return make


def run(*flags):
    return recon("run", "orders", "--json", *flags)


def test_a_sweep_and_a_fresh_run_carry_nothing_and_renew_the_state(project, clock):
    project()
    for flags in ((), ("--sweep",), ("--fresh",)):
        whole = run(*flags).json
        clock.advance(days=2)
        recon("check")  # which discards old checkpoints
        later = run().json
        assert (whole["assurance"], later["assurance"]) == ("verified", "carried")
        assert {one["run_id"] for one in later["carried"]} == {whole["run_id"]}


def test_intraday_runs_cover_the_whole_table_and_daily_ones_their_window(project):
    _, target = project(window={"column": "at"}, schedule={"intraday": {"every": "15m"}})
    run("--intraday")
    execute(target, "DELETE FROM t WHERE id = 5")
    answer, daily = run("--intraday"), run()
    assert (answer.breaks, answer.json["cases"]) == ({"missing": 1}, {"copy0": {"OPEN_BREAK": 1}})
    assert (answer.json["assurance"], answer.json["scope"]["covered"]) == ("carried", "whole_table")
    assert (daily.json["assurance"], daily.json["scope"]["covered"]) == ("verified", "window")


def test_the_root_is_that_of_a_full_read_under_the_same_ranges(project):
    sides = project()
    run()
    for side in sides:
        execute(side, "DELETE FROM t WHERE id = 5")
    bundle = run().json["evidence"]
    assert recon("verify", bundle, "--live").exit == 0
    execute(sides[1], "DELETE FROM t WHERE id = 55")
    assert recon("verify", bundle, "--live").exit == 1


def test_each_target_has_its_own_state_and_a_sensitive_one_is_sealed(project):
    *_, second = project(copies=2, sensitive=["v"])
    run()
    execute(second, "TRUNCATE t")
    targets = run().json["targets"]
    assert [one["assurance"] for one in targets.values()] == ["carried", "verified"]
    assert b"recon baseline" not in Path(".recon/ledger.db").read_bytes()
