"""Delta Lake, and files on S3."""

import gzip
import json
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.command import diff
from tests.faults import tap
from tests.servers import minio

ID = "--key", "id"


def test_delta_gives_its_current_version_and_not_its_files(stores):
    write_deltalake(
        "lake", pa.table({"id": [1, 2, 3], "Day": ["a", "a", "b"]}), partition_by=["Day"]
    )
    DeltaTable("lake").delete("id = 2")
    more = pa.table({"id": [4], "Day": [None], "fee": [5]}).cast(
        pa.schema({"id": pa.int64(), "Day": pa.string(), "fee": pa.int64()})
    )
    write_deltalake("lake", more, mode="append", schema_mode="merge")
    answer = diff("lake", stores.csv.create("id,day,fee\n1,a,\n3,b,\n4,,5\n"), *ID)
    assert (answer.breaks, answer.json["source"]["snapshot"]) == ({}, "version 2")
    assert "Delta table" in diff("lake/*/*.parquet", "lake", *ID).refusal


def test_an_empty_delta_partition_value_is_null(stores):
    write_deltalake("lake", pa.table({"id": [1, 2], "p": ["", "a"]}), partition_by=["p"])
    empty, null = (stores.parquet.save({"id": [1, 2], "p": [p, "a"]}) for p in ("", None))
    assert diff(empty, "lake", *ID).json["columns"] == {"p": 1}
    assert diff(null, "lake", *ID).breaks == {}


def test_a_delta_commit_during_the_run_is_not_seen(stores, monkeypatch):
    copy = stores.delta.write({"id": "integer"}, [(1,)])

    def after_a_write(real, *args):
        write_deltalake(copy.location, pa.table({"id": [2]}), mode="append")
        return real(*args)

    tap(monkeypatch, copy, scan=after_a_write)
    assert diff(stores.parquet.save({"id": [1]}), copy, *ID).breaks == {}


def test_a_row_that_a_deletion_vector_hides_is_deleted(stores):
    """The library cannot write one, so it is made here as the Delta protocol describes it."""
    write_deltalake(
        "lake", pa.table({"id": [0, 1, 2]}), configuration={"delta.enableDeletionVectors": "true"}
    )
    first = map(json.loads, Path(f"lake/_delta_log/{0:020}.json").read_text().splitlines())
    [added] = (action["add"] for action in first if "add" in action)
    bitmap = struct.pack("<IQI", 1681511377, 1, 0) + struct.pack("<IIHHIH", 12346, 1, 0, 0, 16, 1)
    stored = b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    Path(f"lake/deletion_vector_{'0' * 8}-0000-0000-0000-{'0' * 12}.bin").write_bytes(stored)
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": 1}
    removed = {"path": added["path"], "deletionTimestamp": 1, "dataChange": True}
    actions = {"remove": removed}, {"add": added | {"deletionVector": vector}}
    Path(f"lake/_delta_log/{1:020}.json").write_text("\n".join(map(json.dumps, actions)))
    assert diff(stores.parquet.save({"id": [0, 2]}), "lake", *ID).breaks == {}


def test_delta_names_are_quoted_and_follow_a_column_mapping(stores):
    rows = pa.table({"id": [1, 2], 'A "b".c': ["x", "y"]})
    write_deltalake("lake", rows, configuration={"delta.columnMapping.mode": "name"})
    assert 'A "b".c' not in pq.read_schema(next(Path("lake").rglob("*.parquet"))).names
    other = stores.parquet.save({"id": [1, 2], 'A "b".c': ["x", "z"]})
    assert diff(other, "lake", *ID).json["columns"] == {'A "b".c': 1}


def test_two_versions_of_one_delta_table_are_compared(stores):
    write_deltalake("lake", pa.table({"id": [1, 2]}))
    DeltaTable("lake").delete("id = 2")
    answer = diff("lake?version=0", "lake", *ID)
    assert (answer.breaks, answer.json["source"]["snapshot"]) == ({"missing": 1}, "version 0")
    assert "not a readable Delta table" in diff("lake?version=5", "lake", *ID).refusal
    file = stores.parquet.save({"id": [1]})
    assert "has no versions" in diff(f"{file.location}?version=0", "lake", *ID).refusal


def rewrite_log(change):
    log = Path(f"lake/_delta_log/{0:020}.json")
    actions = {
        name: one for line in log.read_text().splitlines() for name, one in json.loads(line).items()
    }
    change(actions)
    log.write_text("\n".join(json.dumps({name: one}) for name, one in actions.items()))


def test_widened_delta_types_are_read_from_the_older_files(stores):
    def widen(actions):
        features = {name: ["typeWidening"] for name in ("readerFeatures", "writerFeatures")}
        actions["protocol"] = {"minReaderVersion": 3, "minWriterVersion": 7} | features
        schema = actions["metaData"]["schemaString"]
        actions["metaData"]["schemaString"] = schema.replace('"integer"', '"long"').replace(
            '"float"', '"double"'
        )

    write_deltalake(
        "lake", pa.table({"id": pa.array([1, 2], "int32"), "v": pa.array([0.1, 2], "float32")})
    )
    rewrite_log(widen)
    other = stores.parquet.save({"id": [1, 2], "v": [0.10000000149011612, 3.0]})
    assert diff(other, "lake", *ID).breaks == {"field_divergence": 1}


def test_a_column_mapping_with_no_statistics_gives_a_verdict(stores):
    rows = pa.table({"id": [None, 2], "v": ["a", "b"]})
    write_deltalake("lake", rows, configuration={"delta.columnMapping.mode": "name"})
    rewrite_log(lambda actions: actions["add"].pop("stats"))
    assert diff(stores.parquet.save({"id": [2], "v": ["b"]}), "lake", *ID).breaks == {"phantom": 1}


def test_a_delta_file_that_is_gone_gives_no_verdict(stores):
    copy = stores.delta.write({"id": "integer"}, [(1,)])
    next(Path(copy.location).glob("*.parquet")).unlink()
    assert diff(stores.parquet.save({"id": [1]}), copy, *ID).codes == ["read_failed"]


@pytest.mark.slow
class TestS3:
    @pytest.mark.parametrize("key", ["csv", "csv/", "csv/*/*.csv.gz", "csv/n=?/**"])
    def test_a_folder_or_glob_of_csv_files_has_hive_partitions(self, stores, key):
        for n in (1, 2):
            stores.s3.put(f"csv/n={n}/part.csv.gz", gzip.compress(f"id;v\n{n};1,5\n".encode()))
        stores.s3.put("csv/_SUCCESS", b"")
        table = stores.parquet.save({"id": [1, 2], "v": [1.5, 1.25], "n": [1, 2]})
        assert diff(table, stores.s3.place(key), *ID).breaks == {"field_divergence": 1}

    def test_a_delta_table_is_read_with_keys_from_the_environment(self, stores, monkeypatch):
        local = stores.delta.write({"id": "integer"}, [(1,), (2,)])
        for path in Path(local.location).rglob("*.*"):
            stores.s3.put(f"delta/{path.relative_to(local.location)}", path.read_bytes())
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", minio.ACCESS_KEY)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", minio.SECRET_KEY)
        monkeypatch.setenv("AWS_ENDPOINT_URL", stores.s3.endpoint)
        answer = diff(stores.parquet.save({"id": [1]}), "s3://tests/delta", *ID)
        assert answer.breaks == {"phantom": 1}

    def test_an_object_that_is_replaced_during_the_run_gives_no_verdict(self, stores, monkeypatch):
        copy = stores.s3.put("moving.csv", b"id\n1\n")

        def after_a_write(real):
            stores.s3.put("moving.csv", b"id\n2\n")
            return real()

        tap(monkeypatch, copy, count=after_a_write)
        assert diff(stores.parquet.save({"id": [1]}), copy, *ID).codes == ["file_changed"]

    def test_the_secret_is_in_no_result_and_no_refusal(self, stores):
        file = stores.s3.put("one.csv", b"id\n1\n")
        wrong = replace(file, location=file.location.replace("secret", "secret-too"))
        said = [diff(file, file, *ID).stdout, diff(wrong, file, *ID).refusal]
        said.append(diff(stores.s3.place("nope.csv"), file, *ID).refusal)
        assert all("s3://tests/" in text and minio.SECRET_KEY not in text for text in said)
