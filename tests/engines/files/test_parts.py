"""Folders whose parts are empty, or have gained columns and wider types."""

import gzip
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.command import diff

ID = "--key", "id"


def save(name, **columns):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), name)
    return name


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("0.csv", b""),
        ("2.csv", "\ufeff\r\n".encode()),
        ("2.csv.gz", gzip.compress(b"", mtime=0)),
        ("2.parquet", b""),
    ],
)
def test_an_empty_part_is_named_and_the_others_are_compared(stores, name, content):
    Path("lake").mkdir()
    Path("lake/1.csv").write_text("id\n1\n")
    Path("lake", name).write_bytes(content)
    answer = diff(stores.parquet.save({"id": [1]}), "lake", *ID)
    assert answer.breaks == {}
    assert f"with no rows skipped: {name}" in answer.said
    assert diff(stores.parquet.save({"id": [1, 2]}), "lake", *ID).breaks == {"missing": 1}


@pytest.mark.parametrize("content", ["\n" * 300 + "2\n", '""\n'], ids=["late row", "empty text"])
def test_a_part_that_only_starts_empty_is_not_left_out(content):
    Path("lake").mkdir()
    Path("lake/0.csv").write_text("1\n")
    Path("lake/1.csv").write_text(content)
    assert "1.csv" in diff("lake/0.csv", "lake", "--mode", "bag", "--header", "none").refusal


def test_a_parquet_part_with_no_rows_has_no_say_in_the_types():
    save("lake/0.parquet", id=pa.array([], pa.string()))
    save("lake/1.parquet", id=[1])
    save("lake/2.parquet")
    Path("lake/3.parquet").touch()
    assert diff("lake/1.parquet", "lake", *ID).breaks == {}
    assert "is empty" in diff("lake/1.parquet", "lake/3.parquet", *ID).refusal


@pytest.mark.parametrize(("first", "breaks"), [(None, {}), ("", {"field_divergence": 1})])
def test_a_column_is_null_in_the_parts_that_lack_it(first, breaks):
    save("lake/0.parquet", id=[1], old=[5])
    save("lake/1.parquet", id=[2], v=["y"])
    table = save("table.parquet", id=[1, 2], old=[5, None], v=[first, "y"])
    answer = diff(table, "lake", *ID)
    assert answer.breaks == breaks
    assert "lack these columns: old, v" in answer.said
    assert diff(table, "lake", *ID, "--where", "v = 'y' OR old > 5").json["rows"]["target"] == 1


def test_a_field_of_a_struct_is_null_in_the_parts_that_lack_it():
    def rows(*records):
        keyed = pa.map_(pa.string(), pa.array(records).type)
        maps = pa.array([{"k": record} for record in records], keyed)
        return {"s": records, "l": [[record] for record in records], "m": maps}

    save("lake/0.parquet", id=[1], **rows({"a": 1}))
    save("lake/1.parquet", id=[2], **rows({"b": "x", "a": 2}))
    same = save("same.parquet", id=[1, 2], **rows({"a": 1, "b": None}, {"a": 2, "b": "x"}))
    other = save("other.parquet", id=[1, 2], **rows({"a": 1, "b": ""}, {"a": 2, "b": "x"}))
    assert diff(same, "lake", *ID).breaks == {}
    assert diff(other, "lake", *ID).json["columns"] == {"s": 1, "l": 1, "m": 1}


# Two parts' values, the same as text, and the nearest that a lossy cast would give.
WIDENED = {
    "integers": (pa.array([-1], "int8"), pa.array([2**64 - 1], "uint64"), "-1", 2**64 - 1, 2**64),
    "to a float": ([0.5], [2**53 + 1], "0.5", 2**53 + 1, 2**53),
    "to a decimal": ([Decimal("0.25")], [2**63 - 1], "0.25", 2**63 - 1, 2**63),
    "scales": ([Decimal("9" * 38)], [Decimal("1e-30")], "9" * 38, "1e-30", 0),
    "to a timestamp": (
        [date(9999, 1, 1)],
        pa.array([1], pa.timestamp("ns")),
        *("9999-01-01", "1970-01-01 00:00:00.000000001", datetime(1970, 1, 1)),
    ),
    "elements": ([[]], [[Decimal("1.005")]], "[]", "[1.005]", "[1.01]"),
}


@pytest.mark.parametrize("way", WIDENED)
def test_parts_with_wider_types_lose_no_digit(stores, way):
    first, second, first_text, exact, rounded = WIDENED[way]
    save("lake/0.parquet", id=[1], v=first)
    save("lake/1.parquet", id=[2], v=second)
    same, other = (stores.csv.create(f"id,v\n1,{first_text}\n2,{v}\n") for v in (exact, rounded))
    assert diff(same, "lake", *ID).breaks == {}
    assert diff(other, "lake", *ID).breaks == {"field_divergence": 1}


def test_parts_of_integers_and_of_floats_equal_a_column_of_floats():
    save("lake/0.parquet", id=[1], v=[2])
    save("lake/1.parquet", id=[2, 3], v=[0.1, float("nan")])
    table = save("table.parquet", id=[1, 2, 3], v=[2.0, 0.1, float("nan")])
    assert diff(table, "lake", *ID).breaks == {}


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("1.parquet", {"id": [2], "fee": ["1"]}),
        ("1.parquet", {"id": [2], "Fee": [1]}),
        ("1.parquet", {"other": [2]}),
        ("day=1/1.parquet", {"id": [2], "fee": [1]}),
    ],
    ids=["another kind", "another spelling", "another table", "another layout"],
)
def test_parts_that_no_schema_holds_are_schema_drift(name, columns):
    save("lake/0.parquet", id=[1], fee=[1])
    save(f"lake/{name}", **columns)
    answer = diff("lake", "lake/0.parquet", *ID)
    assert (answer.exit, answer.codes) == (3, ["schema_drift"])


def test_csv_parts_must_have_the_same_columns():
    Path("lake").mkdir()
    Path("lake/0.csv").write_text("id\n1\n")
    Path("lake/1.csv").write_text("id,v\n2,a\n")
    assert diff("lake", "lake/1.csv", *ID).codes == ["schema_drift"]
