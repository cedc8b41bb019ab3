import json
from datetime import date, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recon_assets.engines.files.parquet import table as parquet_table
from recon_assets.spec.request import Tuning
from tests.command import diff
from tests.faults import tap

ID = "--key", "id"


def save(path, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


@pytest.mark.parametrize("location", ["lake", "lake/", "lake/*/*/*.parquet", "lake/**/*.parquet"])
def test_hive_partitions_are_columns_of_the_other_sides_type(stores, location):
    save("lake/day=2030-01-01/code=007/a.parquet", id=[1])
    save("lake/day=2030-01-02/code=a%2Fb/a.parquet", id=[2])
    save("lake/day=__HIVE_DEFAULT_PARTITION__/code=7/a.parquet", id=[3])
    save("lake/_temporary/day=2030-01-01/code=1/a.parquet", id=[4])
    Path("lake/_SUCCESS").touch()
    days = [date(2030, 1, 1), date(2030, 1, 2), None]
    source = stores.parquet.save({"id": [1, 2, 3], "day": days, "code": ["007", "a/b", "007"]})
    answer = diff(source, location, *ID)
    assert (answer.breaks, answer.json["columns"]) == ({"field_divergence": 1}, {"code": 1})


def test_a_file_that_changes_during_the_run_gives_no_verdict(stores, monkeypatch):
    source, target = (stores.parquet.save({"id": [1]}) for _ in range(2))

    def after_a_write(real, *args):
        save(target.location, id=[1, 2])
        return real(*args)

    tap(monkeypatch, target, count=after_a_write)
    assert diff(source, target, *ID).codes == ["file_changed"]


def test_int96_timestamps_far_from_1970_keep_their_value(stores):
    moments = {"id": [1, 2, 3], "at": [datetime(1, 1, 1), datetime(9999, 12, 31, 1, 2, 3, 4), None]}
    legacy = stores.parquet.save(moments, use_deprecated_int96_timestamps=True, store_schema=False)
    assert diff(legacy, stores.parquet.save(moments), *ID).breaks == {}


def test_a_nanosecond_is_not_lost_against_microseconds(stores):
    fine = stores.parquet.save({"id": [1, 2], "at": pa.array([1000, 1001], pa.timestamp("ns"))})
    coarse = stores.parquet.save({"id": [1, 2], "at": pa.array([1, 1], pa.timestamp("us"))})
    assert diff(fine, coarse, *ID).breaks == {"field_divergence": 1}


def test_structs_and_maps_equal_json_of_the_same_shape(stores):
    source = stores.parquet.save(
        {
            "id": [1, 2],
            "s": [{"b": [1, 2], "a": "x"}, {"b": [], "a": None}],
            "m": pa.array([[("z", 1), ("y", 2)], []], pa.map_(pa.string(), pa.int8())),
        }
    )
    target = stores.postgresql.create(
        "id int, s jsonb, m jsonb",
        """(1, '{"a":"x","b":[1,2.0]}', '{"y":2,"z":1}'), (2, '{"b":[]}', '{}')""",
    )
    assert diff(source, target, *ID).json["columns"] == {"s": 1}


def test_dictionary_encoded_text_is_text(stores):
    coded = stores.parquet.save({"id": [1, 2], "v": pa.array(["a", None]).dictionary_encode()})
    assert diff(coded, stores.parquet.save({"id": [1, 2], "v": ["a", None]}), *ID).breaks == {}


def test_a_filter_applies_to_files_as_to_tables(stores):
    source = stores.postgresql.create("id int, day date", "(1, '2030-01-01'), (2, '2030-02-01')")
    rows = "(1, '2030-01-01'), (3, '2030-03-01')"
    for target in (
        stores.parquet.create("id int, day date", rows),
        stores.csv.create("id,day\n1,2030-01-01\n3,2030-03-01\n"),
    ):
        assert diff(source, target, *ID, "--where", "day < '2030-02-01'").breaks == {}
        assert diff(source, target, *ID, "--where", "id <> 2").breaks == {"phantom": 1}


def from_pandas(stores, start, name="id", **columns):
    """A file with the footer that pandas writes for a RangeIndex."""
    index = {"kind": "range", "name": name, "start": start, "stop": start + 40, "step": 2}
    footer = {"pandas": json.dumps({"index_columns": [index], "columns": []})}
    table = pa.table({"v": [5] * 20, **columns}, metadata=footer)
    return stores.parquet.save(table, row_group_size=9)


def test_a_named_index_in_a_pandas_footer_is_a_column(stores):
    plain = stores.parquet.save({"id": range(10, 50, 2), "v": [5] * 20})
    assert diff(plain, from_pandas(stores, 10), *ID).breaks == {}
    shifted = diff(from_pandas(stores, 10), from_pandas(stores, 12), "--mode", "bag")
    assert shifted.breaks == {"missing": 1, "phantom": 1}
    unnamed = (from_pandas(stores, start, None) for start in (0, 2))
    assert diff(*unnamed, "--mode", "bag").breaks == {}


def test_a_column_with_the_name_of_the_pandas_index_must_agree_with_it(stores):
    same, other = (from_pandas(stores, start, id=range(0, 40, 2)) for start in (0, 2))
    assert diff(same, same, *ID).breaks == {}
    assert diff(same, other, *ID).codes == ["index_conflict"]


@pytest.mark.parametrize("batch_bytes", [100, 3000, 10**6])
def test_a_wide_file_is_whole_however_its_columns_are_read(tmp_path, monkeypatch, batch_bytes):
    monkeypatch.setattr(parquet_table, "_COLUMNS_AT_ONCE", 2)
    monkeypatch.setattr(Tuning, "batch_bytes", batch_bytes)
    files = tmp_path / "source.parquet", tmp_path / "target.parquet"
    for last, file in enumerate(files):
        structs = [{"b": 1, "c": last * (n == 59)} for n in range(60)]
        texts = [None if n % 7 else "x" * 40 for n in range(60)]
        columns = {"id": range(60), "a": structs, "text": texts, "a.b": [last] + [0] * 59}
        pq.write_table(pa.table(columns), file, row_group_size=25)
    answer = diff(*files, "--key", "id")
    assert (answer.json["columns"], answer.json["rows"]["target"]) == ({"a": 1, "a.b": 1}, 60)
