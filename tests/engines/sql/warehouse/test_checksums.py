"""The warehouses' checksums, against those of fetched rows. Snowflake's run on a stand-in."""

from dataclasses import replace

import pytest

from recon_assets.engines.registry import ENGINES
from tests import tables
from tests.command import diff
from tests.faults import record, tap

pytestmark = pytest.mark.heavy

NUMBERS = {
    "clickhouse": "SELECT number AS n FROM numbers({})",
    "trino": "SELECT 200 * a + b AS n FROM UNNEST(sequence(0, 199)) x (a), "
    "UNNEST(sequence(0, 199)) y (b) WHERE 200 * a + b < {}",
    "spark": "SELECT id AS n FROM range({})",
}
each_engine = pytest.mark.parametrize("engine", NUMBERS)


def compared(monkeypatch, source, target, *flags):
    """Return the answer with pushdown, and the columns fetched from the target, by lower bound."""
    never = diff(source, target, *flags, "--pushdown", "never")
    tap(monkeypatch, target, fetch=record(fetches := []))
    always = diff(source, target, *flags, "--pushdown", "always")
    assert (always.breaks, always.json["digests"]) == (never.breaks, never.json["digests"])
    assert not {"checksums_unproven", "no_pushdown"}.intersection(always.codes)
    return always, {
        k.lower: columns for some, columns, _ in fetches for k in some if not k.irregular
    }


def counting(stores, engine, rows):
    store, numbers = stores[engine], NUMBERS[engine].format(rows)
    text = store.parsed("text", "n % 7") if engine != "spark" else "CAST(n % 7 AS string)"
    columns = f"id {store.TYPES['integer']}, v {store.TYPES['integer']}, t {store.TYPES['text']}"
    return store.create(
        columns, f"SELECT n, 256 * n, {text} FROM ({numbers}) AS numbers ORDER BY n % 11"
    )


@each_engine
def test_every_type_is_checksummed_in_the_engine_as_it_is_here(stores, monkeypatch, engine):
    kinds = {"id": "integer"} | {f"a_{kind}": kind for kind in tables.EDGES}
    unchecksummed = {"json", "time", *(("float", "uuid") if engine == "spark" else ())}
    kinds = {name: kind for name, kind in kinds.items() if kind not in unchecksummed}
    usual = tables.EDGES | {
        "integer": tables.EDGES["integer"][:-2],
        "wide": tables.EDGES["wide"][:2],
    }
    columns = [[*usual[kind], None] for kind in list(kinds.values())[1:]]
    rows = [(n, *(column[n % len(column)] for column in columns)) for n in range(24)]
    sides = stores.postgresql.write(kinds, rows, ["id"]), stores[engine].write(kinds, rows[::-1])
    answer, fetched = compared(monkeypatch, *sides, "--key", "id", "--range-rows", 5)
    assert (answer.breaks, fetched) == ({}, {})


@each_engine
def test_values_that_must_be_escaped_are_fetched_and_told_apart(stores, monkeypatch, engine):
    kinds, (*_, large, larger) = {"id": "integer", "v": "wide"}, tables.EDGES["wide"]
    sides = (
        stores[engine].write(kinds, [(1, last), (2, large - large)]) for last in (large, larger)
    )
    answer, fetched = compared(monkeypatch, *sides, "--key", "id", "--range-rows", 1)
    assert (answer.breaks, fetched) == ({"field_divergence": 1}, {None: [0, 1]})


@each_engine
@pytest.mark.parametrize("key", ["id", "t,id"])
def test_ranges_of_exactly_8192_rows_lose_none(stores, monkeypatch, engine, key):
    rows = "SELECT n, 256 * n + (n = 16000)::int, n % 7 FROM generate_series(0, 24575) n"
    other = stores.postgresql.create("id bigint, v bigint, t text", rows)
    answer, fetched = compared(monkeypatch, other, counting(stores, engine, 3 * 8192), "--key", key)
    assert (answer.breaks, len(fetched)) == ({"field_divergence": 1}, 1)


@each_engine
def test_the_number_of_statements_does_not_grow_with_the_table(stores, monkeypatch, engine):
    dialect, counts = dialect_of(engine), []
    monkeypatch.setattr(
        dialect, "run", lambda *given, run=dialect.run: sent.append(1) or run(*given)
    )
    for rows in (30, 3000):
        sent, sides = [], (counting(stores, engine, rows), counting(stores, engine, rows - 1))
        assert diff(*sides, "--key", "id", "--range-rows", 10).breaks == {"missing": 1}
        counts.append(len(sent))
    assert counts[0] == counts[1]


def dialect_of(engine):
    return ENGINES[engine]._load().open_table.args[0]


def test_a_dialect_that_drops_rows_is_caught_and_rows_are_fetched(stores, monkeypatch):
    dialect = dialect_of("clickhouse")

    def joined(self, rows, *others, real=dialect.joined):
        return real(self, f"(SELECT * FROM {rows} LIMIT 7168 BY recon_range)", *others)

    monkeypatch.setattr(dialect, "joined", joined)
    sides = counting(stores, "clickhouse", 8192), counting(stores, "clickhouse", 8191)
    answer = diff(*sides, "--key", "id")
    assert (answer.breaks, set(answer.codes)) == ({"missing": 1}, {"checksums_unproven"})


def test_a_dialect_that_loses_digits_gives_no_verdict(stores, monkeypatch):
    dialect = dialect_of("clickhouse")

    def form(self, native, real=dialect.form):
        found = real(self, native)
        return replace(found, fetch="round({0}, 6)") if "Decimal" in native else found

    monkeypatch.setattr(dialect, "form", form)
    table = stores.clickhouse.write({"id": "integer", "v": "wide"}, [(1, tables.EDGES["wide"][0])])
    answer = diff(table, table, "--key", "id")
    assert (answer.exit, answer.codes[0]) == (3, "unproven_column")
