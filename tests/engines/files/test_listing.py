"""Which files of a folder are read, and what the ones that are not read mean for the verdict."""

import bz2
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.command import diff

ID = "--key", "id"


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def save(path, **columns):
    pq.write_table(pa.table(columns), write(path, ""))
    return path


@pytest.fixture
def both_rows():
    return save("both.parquet", id=[1, 2])


@pytest.fixture
def delta_with_a_deleted_row():
    for key in (1, 2):
        rows = pa.table({"id": [key], "day": ["d1"]})
        write_deltalake("zone/lake", rows, partition_by=["day"], mode="append")
    DeltaTable("zone/lake").delete("id = 2")


@pytest.mark.usefixtures("delta_with_a_deleted_row")
class TestATableWithALog:
    @pytest.mark.parametrize(
        "location",
        ["zone", "zone/lake/day=d1", "zone/*", "zone/lake/day=d1/*.parquet", "z*/**/*.parquet"],
    )
    def test_no_way_into_it_reads_deleted_rows(self, both_rows, location):
        assert "lake is a Delta table" in diff(both_rows, location, *ID).refusal

    def test_nor_does_a_link_or_one_of_its_files(self, both_rows):
        Path("link").symlink_to("zone/lake/day=d1")
        for location in ("link", next(Path("zone").rglob("*.parquet"))):
            assert "lake is a Delta table" in diff(both_rows, location, *ID).refusal

    @pytest.mark.slow
    @pytest.mark.parametrize("key", ["zone", "zone/lake/day=d1", "zone/lake/*/*.parquet"])
    def test_nor_does_a_location_on_s3(self, stores, both_rows, key):
        for path in Path("zone").rglob("*.*"):
            stores.s3.put(str(path), path.read_bytes())
        assert "lake is a Delta table" in diff(both_rows, stores.s3.place(key), *ID).refusal


@pytest.mark.parametrize(
    ("marker", "part", "named"),
    [
        ("t/metadata/v2.metadata.json", "t/data/d=1/0.parquet", "Iceberg"),
        ("t/metadata/00001-a.metadata.json.gz", "t/data/0.parquet", "Iceberg"),
        ("t/.hoodie/hoodie.properties", "t/d=1/0.parquet", "Hudi"),
        ("t/_SUCCESS", "t/delta_0000001_0000001_0000/0.parquet", "Hive ACID"),
        ("t/_SUCCESS", f"t/main/ducklake-{'0' * 36}.parquet", "DuckLake"),
    ],
)
def test_the_files_of_other_table_formats_are_refused(both_rows, marker, part, named):
    write(marker, "{}")
    save(part, id=[1, 2])
    for location in (".", "t", Path(part).parent, "t/**/*.parquet"):
        assert f"{named} table" in diff(both_rows, location, *ID).refusal


def commit(batch, *parts, action="add"):
    """A batch of Spark's streaming log, as a sink that has since been moved would have it."""
    entries = (json.dumps({"path": f"s3a://old/sink/{part}", "action": action}) for part in parts)
    write(f"sink/_spark_metadata/{batch}", "\n".join(["v1", *entries]))


class TestASparkSink:
    @pytest.mark.parametrize("location", ["sink", "sink/*.parquet", "s*k"])
    def test_a_part_that_was_never_committed_is_not_delivered(self, both_rows, location):
        for n in (1, 2):
            save(f"sink/{n}.parquet", id=[n])
        commit(0, "1.parquet")
        answer = diff(both_rows, location, *ID)
        assert (answer.breaks, answer.codes) == ({"missing": 1}, ["uncommitted_files"])
        assert "Spark has committed" in diff(both_rows, "sink/2.parquet", *ID).refusal

    def test_the_log_counts_from_its_last_compaction(self, both_rows):
        for n in range(4):
            write(f"sink/at=10%3A00/{n}.csv", f"id\n{n}\n")
        commit(8, "at=10%253A00/0.csv")
        commit("9.compact", "at=10%253A00/1.csv", "at=10%253A00/3.csv")
        commit(10, "at=10%253A00/2.csv")
        commit(11, "at=10%253A00/3.csv", action="delete")
        assert diff(both_rows, "sink/at=10%3A00", *ID).breaks == {}
        commit(13)
        assert "batch 12 is missing" in diff(both_rows, "sink", *ID).refusal

    def test_a_committed_part_that_is_gone_gives_no_verdict(self):
        commit(0, "1.parquet", "2.parquet")
        answer = diff(save("sink/1.parquet", id=[1]), "sink", *ID)
        assert (answer.exit, answer.codes) == (3, ["unread_files"])


@pytest.mark.parametrize(
    "marker", [("_started_8", ""), ("_committed_9", '{"removed": ["p-tid-8-a.parquet"]}')]
)
def test_a_part_that_databricks_left_behind_is_refused(both_rows, marker):
    save("out/p-tid-7-a.parquet", id=[1])
    save("out/p-tid-8-a.parquet", id=[2])
    write("out/_started_7", "")
    write("out/_committed_7", '{"added": ["p-tid-7-a.parquet"], "removed": []}')
    assert diff(both_rows, "out", *ID).breaks == {}
    write(f"out/{marker[0]}", marker[1])
    assert "p-tid-8-a.parquet was replaced or never" in diff(both_rows, "out", *ID).refusal


@pytest.mark.parametrize(
    "name",
    [
        *("1.csv.lz4", "part-00001", "1.txt", "1.jsonl", "1.xlsx", "1.orc", "notes.csv.zip"),
        *("_late.csv", ".late.csv", "_backfill/1.csv"),
    ],
)
def test_a_file_that_may_hold_rows_and_is_not_read_gives_no_verdict(name):
    write("lake/0.csv", "id,v\n1,a\n")
    write(f"lake/{name}", bz2.compress(b"id,v\n2,b\n"))
    answer = diff("lake/0.csv", "lake", *ID)
    assert (answer.exit, answer.codes) == (3, ["unread_files"])
    assert Path(name).name in answer.json["accounts"]["target"]["unread"][0]
    assert diff("lake/0.csv", "lake/0*.csv", *ID).breaks == {}


def test_descriptions_bookkeeping_and_empty_files_stand_in_no_way():
    write("lake/0.csv", "id\n1\n")
    for name in ("README.md", "manifest.json", "_SUCCESS", ".0.csv.crc", "._0.csv", ".git/a.csv"):
        write(f"lake/{name}", "x")
    write("lake/done", "")
    write("a.csv", "id\n1\n")
    answer = diff("a.csv", "lake", *ID)
    assert (answer.breaks, answer.codes) == ({}, ["ignored_files"])
    assert "README.md, done, manifest.json" in answer.said


PARTS = {
    "parquet": lambda path, month: save(path, id=[1], month=[month]),
    "csv": lambda path, month: write(path, f"id,month\n1,{month}\n"),
    "json": lambda path, month: write(path, json.dumps({"id": 1, "month": month})),
}


@pytest.mark.parametrize("form", PARTS)
def test_a_hive_folder_must_agree_with_a_file_that_has_its_column(form):
    source = save("a.parquet", id=[1], month=[3])
    PARTS[form](f"same/month=03/0.{form}", 3)
    assert diff(source, "same", *ID).breaks == {}
    for n, folder in enumerate(["month=4", "month=__HIVE_DEFAULT_PARTITION__", "month=4/month=3"]):
        PARTS[form](f"other{n}/{folder}/0.{form}", 3)
        answer = diff(source, f"other{n}", *ID)
        assert (answer.exit, "disagree on the value of 'month'" in answer.said) == (3, True)
