from dataclasses import replace
from pathlib import Path

import pytest

from recon_assets.engines.sql.duckdb import table as duck_table
from tests.command import diff


@pytest.mark.parametrize(
    ("type_", "values"),
    [
        ("hugeint", ["170141183460469231731687303715884105727", "-1", "0"]),
        ("uhugeint", ["340282366920938463463374607431768211455", "1"]),
        ("timestamp_ns", ["infinity", "2030-01-01 00:00:00.000000001", "2030-01-01"]),
        ("timestamp_s", ["infinity", "-infinity", "2030-01-01"]),
        ("timestamptz", ["infinity", "2030-01-01 00:00+01", "2030-01-01 00:00+00"]),
        ("interval", ["1 month", "30 days"]),
        ("timetz", ["12:00:00+01", "12:00:00+02"]),
        ("bit", ["0", "00", "1"]),
        ("enum('a', 'b')", ["a", "b"]),
        ("struct(a uuid, b boolean[])", ["{a: NULL, b: [true]}", "{a: NULL, b: [false]}"]),
        ("map(text, int)", ["{}", "{a=1}", "{a=NULL}"]),
    ],
)
def test_every_value_is_told_from_every_other(stores, type_, values):
    spelled = [*(f"'{value}'" for value in values), "NULL"]
    pairs = list(enumerate((a, b) for a in spelled for b in spelled))
    source, target = (
        stores.duckdb.create(
            f"id int PRIMARY KEY, v {type_}", ", ".join(f"({n}, {p[side]})" for n, p in pairs)
        )
        for side in (0, 1)
    )
    assert diff(source, target).breaks == {"field_divergence": len(spelled) * len(values)}


def test_a_file_is_known_by_its_content_and_is_left_as_it_was(stores):
    table = stores.duckdb.create("id int PRIMARY KEY", "(1)")
    before = Path(table.location.removeprefix("duckdb:///")).read_bytes()
    Path("main.db").write_bytes(before)
    assert diff(replace(table, location="main.db"), table).breaks == {}
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_a_filter_cannot_be_a_second_statement(stores):
    table = stores.duckdb.create("id int PRIMARY KEY", "(1)")
    assert diff(table, table, "--where", "true); COPY (SELECT 1) TO 'x.csv'; SELECT (1").exit == 2
    assert not Path("x.csv").exists()


@pytest.mark.parametrize(("key", "codes"), [("PRIMARY KEY", []), ("", ["memory_budget"])])
def test_row_groups_of_large_values_are_read_whole_among_ordinary_ones(
    stores, monkeypatch, key, codes
):
    monkeypatch.setattr(duck_table, "HEAVY_VECTOR_BYTES", 100_000)
    rows = "SELECT chr(39) || i, repeat('x', 50_000 * (i // 245_770)) FROM range(245_780) t(i)"
    source, target = (
        stores.duckdb.create(f"id text {key}, v text", rows, *changes, "CHECKPOINT")
        for changes in ([], ["DELETE FROM $T WHERE id[2:] IN ('5', '245775')"])
    )
    answer = diff(source, target, "--key", "id")
    assert (answer.breaks, answer.json["rows"]["source"]) == ({"missing": 2}, 245_780)
    assert sorted(set(answer.codes)) == codes
