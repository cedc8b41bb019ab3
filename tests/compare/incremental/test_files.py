import json
import os
import random
import shutil
from pathlib import Path
from unittest.mock import Mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyarrow import csv

from recon_assets import diff as diff_in_python
from recon_assets.engines.files.parquet.table import ParquetTable
from recon_assets.support.errors import ReadError
from tests.command import diff

WRITERS = {
    "parquet": lambda rows, path: pq.write_table(rows, path, compression="none"),
    "csv": csv.write_csv,
    "jsonl": lambda rows, path: Path(path).write_text("\n".join(map(json.dumps, rows.to_pylist()))),
}


def rows(keys, value="a"):
    keys = pa.array(keys, pa.int64())
    return pa.table({"id": keys, "v": [value] * len(keys), "p": ["", "x"] * (len(keys) // 2)})


def write(path, table):
    Path(path).parent.mkdir(exist_ok=True)
    WRITERS[path.rpartition(".")[2]](table, path)


def full(*arguments):
    return diff(*arguments, "--key", "id", "--range-rows", 10)


def run(*arguments):
    return full(*arguments, "--incremental", "state")


@pytest.mark.parametrize("form", WRITERS)
def test_a_file_is_carried_until_its_bytes_change_whatever_its_size_and_time(form):
    sides = "a.parquet", f"b.{form}"
    for side in sides:
        write(side, rows(range(100)))
    run(*sides)
    assert run(*sides).json["ranges"]["carried"] == 11
    before = Path(sides[1]).stat()
    write(sides[1], rows(range(100), "b"))
    os.utime(sides[1], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert Path(sides[1]).stat().st_size == before.st_size
    assert run(*sides).breaks == run(*sides).breaks == {"field_divergence": 100}


def test_only_the_files_that_share_a_range_with_a_new_one_are_read(monkeypatch):
    for side in "ab":
        for n in range(3):
            write(f"{side}/part-{n}.parquet", rows(range(50 * n, 50 * n + 50)))
    run("a", "b")
    write("a/part-3.parquet", rows([200, 201]))
    read, were_read = ParquetTable.read, set()

    def noting(self, file, *rest):
        were_read.add(Path(file.name).stem)
        return read(self, file, *rest)

    monkeypatch.setattr(ParquetTable, "read", noting)
    answer = run("a", "b")
    assert (answer.breaks, answer.json["ranges"]["carried"]) == ({"missing": 2}, 15)
    assert were_read == {"part-2", "part-3"}


def test_a_file_that_moves_to_another_partition_has_changed():
    for side in "ab":
        for day in (1, 2):
            Path(side).mkdir(exist_ok=True)
            write(f"{side}/day={day}/part.parquet", rows(range(50 * day, 50 * day + 50)))
    run("a", "b")
    shutil.move("b/day=2", "b/day=3")
    assert run("a", "b").breaks == {"field_divergence": 50}


def _change_folder(dice, folder, form):
    path = f"{folder}/part-{dice.randrange(8)}.{form}"
    if dice.random() < 0.3 and len(list(Path(folder).iterdir())) > 1:
        Path(path).unlink(missing_ok=True)
    else:
        write(path, _some_rows(dice))


def _change_delta(dice, folder, _):
    low, table = dice.randrange(200), DeltaTable(folder)
    where = f"id BETWEEN {low} AND {low + 5}"
    dice.choice(
        [
            lambda: write_deltalake(folder, _some_rows(dice), mode="append"),
            lambda: write_deltalake(folder, _some_rows(dice), mode="append"),
            lambda: table.delete(where),
            lambda: table.update({"v": "'b'"}, predicate=where),
            table.optimize.compact,
        ]
    )()


def _some_rows(dice):
    low = dice.randrange(-20, 240)
    return rows([*range(low, low + 29), dice.choice([None, low, 500])], dice.choice("ab"))


@pytest.mark.parametrize("form", ["parquet", "csv", "delta"])
@pytest.mark.parametrize("flags", [(), ("--where", "v = 'a'"), ("--deleted", "v=b")])
@pytest.mark.covering("form", "flags", one_in=3)
def test_after_any_history_an_incremental_run_finds_the_breaks_of_a_full_one(form, flags):
    dice, carried = random.Random(len(flags)), 0
    for side in "ab":
        for n in range(4):
            some = rows(range(50 * n, 50 * n + 50))
            if form == "delta":
                write_deltalake(side, some, mode="append", partition_by=["p"])
            else:
                write(f"{side}/part-{n}.{form}", some)
    for _ in range(8):
        answer = run("a", "b", "--breaks-out", "carried.csv", *flags)
        whole = full("a", "b", "--breaks-out", "full.csv", *flags)
        assert (answer.breaks, answer.json["rows"]) == (whole.breaks, whole.json["rows"])
        assert Path("carried.csv").read_text() == Path("full.csv").read_text()
        carried += answer.json["ranges"]["carried"]
        (_change_delta if form == "delta" else _change_folder)(dice, dice.choice("ab"), form)
    assert carried > 20


def test_delta_files_from_before_a_column_was_added_hold_null_in_it():
    write_deltalake("lake", rows(range(100)))
    wider = rows(range(100, 110)).append_column("w", [[1] * 10])
    write_deltalake("lake", wider, mode="append", schema_mode="merge")
    write("copy.parquet", pa.table(DeltaTable("lake").scan().read_all()))
    run("copy.parquet", "lake")
    write_deltalake("lake", rows([5, 6]), mode="append", schema_mode="merge")
    answer = run("copy.parquet", "lake")
    assert (answer.breaks, answer.json["assurance"]) == ({"phantom": 2}, "carried")


def test_python_keeps_state_and_refuses_to_keep_it_among_the_data():
    for side in "ab":
        write(f"{side}/part-0.csv", rows(range(100)))
    found = [diff_in_python("a", "b", key="id", incremental="state") for _ in range(2)]
    assert [one.assurance for one in found] == ["verified", "carried"]
    assert "into the data" in diff("a", "b", "--key", "id", "--incremental", "a/state").refusal


@pytest.mark.parametrize("error", [ReadError("b", "it timed out"), OSError(5, "it timed out")])
def test_a_side_whose_files_cannot_be_fingerprinted_is_hashed_again(monkeypatch, error):
    write("a.csv", rows(range(100)))
    write("b.parquet", rows(range(100)))
    run("a.csv", "b.parquet")
    write("b.parquet", rows(range(98)))
    monkeypatch.setattr(ParquetTable, "parts", Mock(side_effect=error))
    answer = run("a.csv", "b.parquet")
    assert (answer.breaks, "it timed out" in answer.said) == ({"missing": 2}, True)
