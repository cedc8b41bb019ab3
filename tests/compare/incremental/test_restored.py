"""A table that is restored from a backup repeats its numbers and names, but with other rows."""

import os
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from recon_assets.ledger.checkpoints import LedgerCheckpoints
from tests.command import diff

FLAGS = "--key", "id", "--range-rows", 2, "-j", 1
FEATURES = [{}, {"delta.enableDeletionVectors": "true"}, {"delta.columnMapping.mode": "name"}]


def rows(keys, value=0):
    return pa.table({"id": keys, "v": [value] * len(keys)})


@pytest.fixture
def source(stores):
    return stores.parquet.save(rows(range(40)))


def restore():
    shutil.rmtree("lake")
    shutil.copytree("backup", "lake")


def stop_halfway(monkeypatch, source, target):
    """Leave checkpoints of the first ranges."""
    save = LedgerCheckpoints.save

    def save_and_stop(self, finished):
        save(self, finished)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(LedgerCheckpoints, "save", save_and_stop)
        assert diff(source, target, *FLAGS, "--resume", "kept").exit == 130


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("checkpointed", [False, True])
def test_a_delta_version_that_was_written_again_is_not_carried(source, feature, checkpointed):
    def load(value):
        write_deltalake("lake", rows(range(20, 40), value), mode="append")
        if checkpointed:
            DeltaTable("lake").create_checkpoint()
        write_deltalake("lake", rows(range(10, 20)), mode="append")

    write_deltalake("lake", rows(range(10)), configuration=feature)
    shutil.copytree("lake", "backup")
    load(0)
    runs = [diff(source, "lake", *FLAGS, "--incremental", "state") for _ in range(2)]
    assert [(one.exit, one.json["assurance"]) for one in runs] == [(0, "verified"), (0, "carried")]
    restore()
    load(1)
    answer = diff(source, "lake", *FLAGS, "--incremental", "state")
    assert answer.breaks == {"field_divergence": 20}


def test_an_iceberg_path_that_was_added_again_with_other_rows_is_not_carried(stores, source):
    place, table = stores.iceberg.save(rows(range(20)))
    file, sizes = Path("more.parquet").resolve(), set()
    for value, breaks in ((0, {}), (1, {"field_divergence": 20})):
        if value:
            table.delete("id >= 20")
        pq.write_table(rows(range(20, 40), value), file, compression="none")
        table.add_files([str(file)])
        sizes.add(file.stat().st_size)
        assert diff(source, place, *FLAGS, "--incremental", "state").breaks == breaks
    assert len(sizes) == 1


def test_a_delta_version_that_was_written_again_is_not_resumed(source, monkeypatch):
    write_deltalake("lake", rows(range(20, 40)))
    shutil.copytree("lake", "backup")
    write_deltalake("lake", rows(range(20)), mode="append")
    stop_halfway(monkeypatch, source, "lake")
    restore()
    write_deltalake("lake", rows(range(20), 1), mode="append")
    assert diff(source, "lake", *FLAGS, "--resume", "kept").breaks == {"field_divergence": 20}


def test_a_file_that_was_restored_with_its_size_and_time_is_not_resumed(source, monkeypatch):
    pq.write_table(rows(range(40)), file := Path("copy.parquet"), compression="none")
    before = file.stat()
    stop_halfway(monkeypatch, source, file)
    pq.write_table(rows(range(40), 1), file, compression="none")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (file.stat().st_ino, file.stat().st_size) == (before.st_ino, before.st_size)
    assert diff(source, file, *FLAGS, "--resume", "kept").breaks == {"field_divergence": 40}
