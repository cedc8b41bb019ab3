import csv
import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.command import diff


def read(path):
    if path.endswith(".parquet"):
        return pq.read_table(path).to_pylist()
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(map(json.loads, file) if path.endswith(".jsonl") else csv.DictReader(file))


@pytest.mark.parametrize("path", ["breaks.csv", "breaks.parquet", "breaks.jsonl"])
def test_every_break_is_written_in_key_order(stores, path):
    source = stores.parquet.save({"id": range(3000), "v": ["a"] * 3000})
    target = stores.parquet.save({"id": range(1, 3001), "v": ["b\n"] * 3000})
    diff(source, target, "--key", "id", "--range-rows", 100, "--breaks-out", path)
    rows = read(path)
    assert [row["key.id"] for row in rows] == list(map(str, range(3001)))
    assert [row["type"] for row in rows] == ["missing", *["field_divergence"] * 2999, "phantom"]
    assert (rows[1]["source.v"], rows[1]["target.v"]) == ("a", "b\n")


def test_a_spreadsheet_runs_nothing_in_the_csv_while_the_other_formats_are_exact(stores):
    values = ["=1+1", "@SUM(A1)", "-2+3", "'quoted", "-1.5"]
    source = stores.parquet.save({"id": range(5), "v": values})
    target = stores.parquet.save({"id": range(5), "v": [""] * 5})
    for path in ("breaks.csv", "breaks.jsonl"):
        diff(source, target, "--key", "id", "--breaks-out", path)
    inert = ["'=1+1", "'@SUM(A1)", "'-2+3", "''quoted", "-1.5"]
    assert [row["source.v"] for row in read("breaks.csv")] == inert
    assert [row["source.v"] for row in read("breaks.jsonl")] == values


def test_a_clean_run_replaces_the_breaks_of_an_earlier_one(stores):
    Path("breaks.csv").write_text("type\nmissing\n")
    file = stores.csv.create("id\n1\n")
    diff(file, file, "--key", "id", "--breaks-out", "breaks.csv")
    assert read("breaks.csv") == []


def test_a_refused_run_leaves_the_earlier_file(stores):
    Path("breaks.csv").write_text("earlier")
    broken = stores.csv.create('id\n1\n"2\n')
    assert diff(broken, broken, "--key", "id", "--breaks-out", "breaks.csv").exit == 2
    assert [path.read_text() for path in Path().iterdir()] == ["earlier"]
