"""Iceberg tables, as PyIceberg and Trino write them."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.manifest import DataFileContent
from pyiceberg.types import LongType, StringType

from tests.command import Place, diff
from tests.databases import new_database
from tests.faults import tap
from tests.servers import minio
from tests.stores import sql

ID = "--key", "id"


def test_deletes_and_a_changed_schema_are_honoured_by_file_and_by_catalog(stores):
    place, table = stores.iceberg.save({"id": pa.array([1, 2, 3], "int32"), "v": ["a", "b", "c"]})
    first = table.current_snapshot().snapshot_id
    table.delete("id = 2")
    with table.update_schema() as change:
        change.rename_column("v", "was_v").update_column("id", LongType())
    with table.update_schema() as change:
        change.add_column("v", StringType())
    table.append(pa.table({"id": [2**40], "was_v": ["d"], "v": ["new"]}))
    now = {"id": [1, 3, 2**40], "was_v": ["a", "c", "d"], "v": [None, None, "new"]}
    for location in (place, table.metadata_location.removeprefix("file://")):
        answer = diff(stores.parquet.save(now), location, *ID)
        snapshot = f"snapshot {table.current_snapshot().snapshot_id}"
        assert (answer.breaks, answer.json["target"]["snapshot"]) == ({}, snapshot)
    earlier = Place(f"{place.location}?version={first}", place.table)
    assert diff(earlier, place, *ID, "--columns", "id").breaks == {"missing": 1, "phantom": 1}
    assert (
        "has no snapshot 7"
        in diff(Place(f"{place.location}?version=7", place.table), place).refusal
    )
    assert "file in metadata/" in diff(table.location().removeprefix("file://"), place).refusal


def test_a_copied_folder_is_refused_since_its_metadata_names_the_original_files(stores):
    place, table = stores.iceberg.save({"id": [1]})
    shutil.copytree(table.location().removeprefix("file://"), "copy")
    file = f"copy/metadata/{Path(table.metadata_location).name}"
    assert "not any copy beside it" in diff(place, file, *ID).refusal


def test_a_commit_during_the_run_is_not_seen(stores, monkeypatch):
    place, table = stores.iceberg.save({"id": [1]})
    tap(
        monkeypatch,
        place,
        scan=lambda real, *args: table.append(pa.table({"id": [2]})) or real(*args),
    )
    assert diff(stores.parquet.save({"id": [1]}), place, *ID).breaks == {}


def test_an_incremental_run_reads_only_the_ranges_of_files_that_changed(stores):
    place, table = stores.iceberg.save({"id": list(range(50))})
    table.append(pa.table({"id": list(range(50, 100))}))
    sides = stores.parquet.save({"id": list(range(100))}), place
    flags = *ID, "--range-rows", 10, "--incremental", "state"
    assert diff(*sides, *flags).json["assurance"] == "verified"
    table.delete("id = 70")
    answer = diff(*sides, *flags)
    assert (answer.breaks, answer.json["ranges"]["carried"]) == ({"missing": 1}, 6)


def test_a_file_that_was_committed_twice_has_its_rows_twice(stores):
    place, table = stores.iceberg.save({"id": [1, 2]})
    sides, flags = (stores.parquet.save({"id": [1, 2]}), place), (*ID, "--incremental", "state")
    assert diff(*sides, *flags).breaks == {}
    [task] = table.scan().plan_files()
    with table.transaction() as change, change.update_snapshot().fast_append() as commit:
        commit.append_data_file(task.file)
    assert sorted(table.scan().to_arrow()["id"].to_pylist()) == [1, 1, 2, 2]
    assert diff(*sides, *ID).breaks == diff(*sides, *flags).breaks == {"phantom": 2}
    assert diff(stores.parquet.save({"id": [1, 2, 1, 2]}), place, "--mode", "bag").breaks == {}


def test_a_namespace_is_a_database(stores):
    names = sql.new_name(), sql.new_name()
    catalog = type(stores.iceberg.catalog)(
        "mine", uri="sqlite:///c.db", warehouse=f"file://{Path.cwd()}"
    )
    for namespace, last in zip(names, (2, 3), strict=True):
        catalog.create_namespace(namespace)
        catalog.create_table(f"{namespace}.t", (rows := pa.table({"id": [1, last]})).schema).append(
            rows
        )
    url = "iceberg+sqlite:///c.db"
    answer = diff(url, url, "--schema", names[0], "--target-schema", names[1])
    assert (answer.breaks, list(answer.json["tables"])) == ({"missing": 1, "phantom": 1}, ["t"])
    assert "Name a namespace" in diff(url, url).refusal
    assert "no SQLite file" in diff("iceberg+sqlite:///typo.db", url).refusal


def test_what_the_library_would_misread_gives_no_verdict(stores, monkeypatch):
    lines = pa.array([None], pa.list_(pa.struct({"n": pa.int64()})))
    nested, _ = stores.iceberg.save({"id": [1], "lines": lines})
    assert diff(nested, nested, *ID).codes[0] == "unproven_column"

    place, table = stores.iceberg.save({"id": [0], "at": pa.array([0], "timestamp[us]")})
    file = next(iter(table.scan().plan_files())).file.file_path.removeprefix("file://")
    rows = pq.read_table(file)
    pq.write_table(
        rows.cast(rows.schema.set(1, rows.schema[1].with_type(pa.timestamp("ns")))), file
    )
    assert "has nanoseconds" in diff(place, place, *ID).said

    monkeypatch.setattr("pyiceberg.manifest.DataFile.content", DataFileContent.EQUALITY_DELETES)
    assert "equality deletes" in diff(place, place, *ID).refusal


@pytest.mark.slow
def test_a_metadata_file_on_s3_takes_the_keys_of_its_url(stores):
    keys = {"s3.access-key-id": minio.ACCESS_KEY, "s3.secret-access-key": minio.SECRET_KEY}
    keys |= {"s3.endpoint": stores.s3.endpoint, "s3.region": "us-east-1"}
    catalog = type(stores.iceberg.catalog)(
        "s3", uri="sqlite:///c.db", warehouse="s3://tests/ice", **keys
    )
    catalog.create_namespace("n")
    table = catalog.create_table("n.t", (rows := pa.table({"id": [1, 2]})).schema)
    table.append(rows)
    file = stores.s3.place(table.metadata_location.removeprefix("s3://tests/"))
    assert diff(stores.parquet.save({"id": [1]}), file, *ID).breaks == {"phantom": 1}


def test_a_rest_catalog_is_asked_for_the_table(stores, hook):
    """On a stand-in, which answers as the REST specification says."""
    _, table = stores.iceberg.save({"id": [1, 2]})
    loaded = {
        "metadata-location": table.metadata_location,
        "metadata": json.loads(table.metadata.model_dump_json()),
    }
    endpoints = [
        "GET /v1/{prefix}/namespaces" + rest
        for rest in ("", "/{namespace}/tables", "/{namespace}/tables/{table}")
    ]
    answer = {"defaults": {}, "overrides": {}, "endpoints": endpoints, "namespaces": [["n"]]}
    hook.standing = 200, {}, answer | loaded | {"identifiers": [{"namespace": ["n"], "name": "t"}]}
    place = Place(f"iceberg+{hook.url}?token=hunter2", "t")
    found = diff(stores.parquet.save({"id": [1]}), place, *ID)
    assert (found.breaks, "hunter2" in found.stdout) == ({"phantom": 1}, False)
    copy = new_database(stores, "sqlite", "CREATE TABLE t (id int); INSERT INTO t VALUES (1), (2)")
    whole = diff(place.location, copy)  # of which the catalog may list only what is granted
    assert (whole.exit, whole.json["assurance"]) == (0, "partial")


@pytest.mark.heavy
def test_positional_deletes_that_trino_wrote_are_applied(stores):
    schema = f"lake.{sql.new_name()}"
    for statement in (
        f"CREATE SCHEMA {schema}",
        f"CREATE TABLE {schema}.t AS SELECT id FROM UNNEST(sequence(1, 5)) AS ids (id)",
        f"DELETE FROM {schema}.t WHERE id = 2",
        f"DELETE FROM {schema}.t WHERE id = 4",
    ):
        stores.trino.execute(statement)
    files = stores.trino.execute(f'SELECT content, file_path FROM {schema}."t$files"')
    folder = Path(files[0][1].removeprefix("file:")).parents[1]
    assert len(list(folder.glob("data/*.parquet"))) == 3  # one of rows, and two of deletes
    current = max(folder.glob("metadata/*.metadata.json"))
    assert diff(stores.parquet.save({"id": [1, 3, 5]}), str(current), *ID).breaks == {}
