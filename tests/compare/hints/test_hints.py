from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from tests.command import diff, recon
from tests.projects import write_project

ID = "--key", "id"
MOMENTS = [datetime(2030, 1, 1, 9, 0, 0, 123_456), datetime(2030, 6, 1, 9, 0, 7, 999_999)]
ZONED = [moment.replace(tzinfo=UTC) for moment in MOMENTS]


@pytest.mark.parametrize(
    ("source_values", "target_values", "cause", "line"),
    [
        (["a", "b"], ["a ", "b  "], "trailing_space", 'trim: "right"'),
        (["a", "É"], ["A", "é"], "case", "case_fold: true"),
        (["\u00e9", "\u00f1"], ["e\u0301", "n\u0303"], "unicode_form", 'unicode: "NFC"'),
        (["", None], [None, ""], "null_or_empty", "empty_is_null: true"),
        (["Müller", "5 €"], ["MÃ¼ller", "5 â‚¬"], "mojibake", "repair_mojibake: true"),
        (["abcdef", "éèêëe"], ["abcd", "éèêë"], "truncation", "max_length: 4"),
        (
            MOMENTS,
            [m + timedelta(hours=3) for m in MOMENTS],
            "time_offset",
            'target_timezone: "+03:00"',
        ),
        (
            [m + timedelta(hours=5.5) for m in MOMENTS],
            ZONED,
            "time_offset",
            'source_timezone: "+05:30"',
        ),
        (ZONED, [m - timedelta(seconds=37) for m in ZONED], "time_offset", 'time_tol: "37s"'),
        (MOMENTS, [m.replace(microsecond=0) for m in MOMENTS], "lost_fractions", 'time_unit: "1s"'),
        (
            [Decimal("1.005"), Decimal("2.111")],
            [Decimal("1.01"), Decimal("2.11")],
            "rounding",
            "scale: 2",
        ),
        ([1.999, 2.555], [1.9, 2.5], "rounding", 'scale: 1, rounding: "down"'),
        ([[1, 2], [3, 4]], [[2, 1], [4, 3]], "order", "unordered: true"),
    ],
)
def test_a_shared_cause_is_named_and_its_profile_lines_accept_it(
    stores, source_values, target_values, cause, line
):
    source, target = (
        stores.parquet.save({"id": [1, 2], "the value": v}) for v in (source_values, target_values)
    )
    answer = diff(source, target, *ID)
    [hint] = answer.json["hints"]
    assert (answer.breaks, hint["cause"], hint["column"]) == (
        {"field_divergence": 2},
        cause,
        "the value",
    )
    assert line in hint["profile"]
    assert line in diff(source, target, *ID, as_json=False).stdout

    Path("hinted.yaml").write_text(f"name: hinted\nversion: 1\n{hint['profile']}")
    assert diff(source, target, *ID, "--profile", "hinted.yaml").breaks == {}


@pytest.mark.parametrize(
    ("source_values", "target_values"),
    [
        (["a", "b", "c"], ["a ", "x", "y"]),
        ([16805.19], [16805.2]),
        (MOMENTS[:1], [MOMENTS[0] - timedelta(minutes=30)]),
        ([1.25, 2.25, 3.0], [1.26, 2.24, 3.01]),
        (MOMENTS, [MOMENTS[0] + timedelta(seconds=5), MOMENTS[1] + timedelta(seconds=9)]),
    ],
)
def test_breaks_with_no_shared_cause_get_no_hint(stores, source_values, target_values):
    source, target = (
        stores.parquet.save({"id": range(len(v)), "v": v}) for v in (source_values, target_values)
    )
    assert diff(source, target, *ID).json["hints"] == []


def test_a_hint_says_how_many_breaks_it_looked_at(stores):
    source = stores.parquet.save({"id": range(900), "v": ["a"] * 900})
    target = stores.parquet.save({"id": range(900), "v": ["b", "A", "A", "A"] * 225})
    [hint] = diff(source, target, *ID, "--range-rows", 7).json["hints"]
    assert hint["message"] == "Letter case explains 375 of the first 500 breaks in v."


def lacking(stores, is_missing):
    rows = [{"id": 3 * n, "at": MOMENTS[0] + timedelta(minutes=n * 37 % 200)} for n in range(200)]
    kept = [row for row in rows if not is_missing(row)]
    sides = (
        stores.parquet.save({name: [row[name] for row in side] for name in rows[0]})
        for side in (rows, kept)
    )
    return diff(*sides, *ID, "--range-rows", 5).json["hints"]


def test_missing_keys_that_form_one_run_are_pointed_out(stores):
    [hint] = lacking(stores, lambda row: 100 <= row["id"] < 300)
    assert "one unbroken run of keys, from 102 to 297" in hint["message"]
    assert lacking(stores, lambda row: 100 <= row["id"] < 300 and row["id"] != 150) == []


def test_missing_rows_from_one_span_of_time_are_pointed_out(stores):
    [hint] = lacking(stores, lambda row: row["at"].hour == 10 and row["at"].minute < 10)
    assert "at from 2030-01-01T10:00:00.123456 to 2030-01-01T10:09:00.123456" in hint["message"]


def test_a_sensitive_column_gives_no_hint(stores):
    source, target = stores.csv.create("id,pin\n1,12345\n"), stores.csv.create("id,pin\n1,1234\n")
    write_project(source, {"copy": target}, key=["id"], sensitive=["pin"])
    result = recon("run", "orders", "--json").json
    assert (result["hints"], result["columns"]) == ([], {"pin": 1})


def test_a_few_stale_rows_are_not_put_down_to_a_time_zone(stores):
    source_values, older = MOMENTS * 3, [moment - timedelta(hours=1) for moment in MOMENTS]
    source, target = (
        stores.parquet.save({"id": range(6), "v": v})
        for v in (source_values, older + source_values[2:])
    )
    answer = diff(source, target, *ID, "--version-column", "v")
    assert (answer.breaks, answer.json["hints"]) == ({"stale": 2}, [])
