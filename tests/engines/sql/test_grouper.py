"""Grouped checksums, for tables that have no index in key order."""

import json
import time
from pathlib import Path

import pytest

from recon_assets.engines.sql import grouper
from recon_assets.engines.sql.postgresql.queries import PostgresQueries
from recon_assets.support.errors import ReadError, SnapshotLostError
from tests import tables
from tests.command import diff
from tests.faults import at_call, record, tap

ALWAYS = "--pushdown", "always"
each_engine = pytest.mark.parametrize(
    "engine", ["postgresql", "mariadb", pytest.param("mysql", marks=pytest.mark.slow)]
)


def numbered(store, rows=100, *more):
    values = ", ".join(f"({n}, 'k{n}', {n})" for n in range(rows))
    return store.create("id int, code varchar(9), v int", values, *more)


@each_engine
@pytest.mark.parametrize("key", ["id", "code", "code,id"])
def test_only_the_ranges_that_differ_are_fetched_and_all_at_once(stores, monkeypatch, engine, key):
    source = numbered(stores[engine])
    damage = "UPDATE $T SET v = 0 WHERE id IN (15, 75)", "DELETE FROM $T WHERE id = 45"
    target = numbered(stores[engine], 100, *damage)
    flags = "--key", key, "--range-rows", 10
    fetched_whole = diff(source, target, *flags, "--pushdown", "never")
    tap(monkeypatch, target, fetch=record(fetches := []), checksums=record(scans := []))

    answer = diff(source, target, *flags, *ALWAYS)

    assert (answer.breaks, answer.codes) == ({"missing": 1, "field_divergence": 2}, [])
    assert answer.json["digests"] == fetched_whole.json["digests"]
    assert [len(ranges) for ranges, *_ in scans] == [10]
    sizes = [(len(ranges), len(columns)) for ranges, columns, _ in fetches]
    # The irregular range is always fetched, with every column.
    assert sizes == ([(4, 3), (0, 0)] if key == "code,id" else [(2, 3), (2, 2)])


@each_engine
@pytest.mark.parametrize("kind", tables.KEY_KINDS)
@pytest.mark.covering("engine", "kind", one_in=3)
def test_edge_values_repeats_and_nulls_give_the_digests_of_a_fetch(stores, engine, kind):
    kinds = {"id": kind, "v": "text", "w": "wide", "j": "json"}
    keys = [*tables.EDGES[kind], None, tables.EDGES[kind][0]]
    rows = [
        (key, *(tables.EDGES[k][n % 5] for k in ("text", "wide", "json")))
        for n, key in enumerate(keys)
    ]
    sides = stores[engine].write(kinds, rows), stores[engine].write(kinds, rows[:1] + rows[2:])
    always, never = (
        diff(*sides, "--key", "id", "--range-rows", 2, "--pushdown", way)
        for way in ("always", "never")
    )
    assert (always.breaks, always.json["digests"]) == ({"missing": 1}, never.json["digests"])


@pytest.mark.parametrize("other", ["parquet", "postgresql"])
def test_the_bounds_come_from_the_source_whichever_side_is_grouped(stores, other):
    grouped = numbered(stores.postgresql, 100, "UPDATE $T SET v = NULL WHERE id = 50")
    rows = [(n, f"k{n}", n) for n in range(100)]
    plain = stores[other].write({"id": "integer", "code": "text", "v": "integer"}, rows, ["id"])
    for sides in ((grouped, plain), (plain, grouped)):
        diff(*sides, "--key", "id", "--range-rows", 7, *ALWAYS, "--breaks-out", "b.jsonl")
        assert json.loads(Path("b.jsonl").read_text())["key.id"] == "50"


def test_long_lists_of_bounds_and_refused_queries_are_split(stores, monkeypatch):
    table = numbered(stores.postgresql, 100, "DELETE FROM $T WHERE id % 20 = 0")
    real, sizes = grouper.SqlGrouper._grouping, []

    def noting(self, ranges):
        sizes.append(len(ranges))
        return real(self, ranges)

    checksums, answered = PostgresQueries.grouped_checksums, []

    def short_of_memory(self, grouping):
        if sizes[-1] > 3:
            raise ReadError("it", "out of memory")
        answered.append(found := checksums(self, grouping))
        return found

    monkeypatch.setattr(grouper, "_BOUNDS_BYTES", 100)
    monkeypatch.setattr(grouper.SqlGrouper, "_grouping", noting)
    monkeypatch.setattr(PostgresQueries, "grouped_checksums", short_of_memory)
    lake = stores.parquet.write(
        {"id": "integer", "code": "text", "v": "integer"}, [(n, f"k{n}", n) for n in range(100)]
    )
    answer = diff(lake, table, "--key", "id", "--range-rows", 5, *ALWAYS)
    assert answer.breaks == {"missing": 5}
    assert (3 < max(sizes) < 20, sum(map(len, answered))) == (True, 2 + 20)


def test_a_snapshot_that_is_lost_in_the_one_fetch_is_opened_again(stores, monkeypatch):
    sides = numbered(stores.postgresql), numbered(stores.postgresql, 99)

    def lose():
        raise SnapshotLostError("it", "the connection is gone")

    tap(monkeypatch, sides[1], fetch=at_call(1, lose))
    assert diff(*sides, "--key", "id", "--range-rows", 10, *ALWAYS).breaks == {"missing": 1}


@pytest.mark.parametrize("seconds_to_fetch", [0, 100])
def test_auto_groups_where_fetching_is_slow(stores, monkeypatch, seconds_to_fetch):
    table = stores.postgresql.create(
        "id int, v int", "SELECT n, n FROM generate_series(1, 20000) n"
    )
    spent = []
    monkeypatch.setattr(grouper, "_fetch_and_hash", lambda *_: spent.append(seconds_to_fetch))
    monkeypatch.setattr(grouper, "perf_counter", lambda: time.perf_counter() + sum(spent))
    tap(monkeypatch, table, scan=record(scans := []))
    lake = stores.parquet.write({"id": "integer", "v": "integer"}, [(1, 1)])
    assert diff(table, lake, "--key", "id").breaks == {"missing": 19_999}
    assert bool(scans) != bool(seconds_to_fetch)


@each_engine
def test_a_key_may_have_the_name_that_rows_are_numbered_under(stores, engine):
    name = '"recon place"' if engine == "postgresql" else "`Recon Place`"
    source = stores[engine].create(f"{name} int, v int", "(1, 1), (2, 2), (3, 3)")
    target = stores[engine].create(f"{name} int, v int", "(1, 1), (2, 2), (3, 0)")

    answer = diff(source, target, "--key", name[1:-1], "--range-rows", 1, *ALWAYS)

    assert (answer.breaks, answer.codes) == ({"field_divergence": 1}, [])
