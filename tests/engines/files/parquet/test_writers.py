"""Parquet as Spark, Presto and DuckDB write it."""

import struct
from datetime import date, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import Field, Schema, convert_to_deltalake, write_deltalake

from tests.command import diff

ID = "--key", "id"
INT96 = {"use_deprecated_int96_timestamps": True}
UTC_MICROSECONDS = pa.timestamp("us", "UTC")


def by_spark(stores, values, version, *marks, zone=None, **options):
    named = {"version": version, **dict.fromkeys(marks, ""), **({"timeZone": zone} if zone else {})}
    footer = {f"org.apache.spark.{name}": value for name, value in named.items()}
    table = pa.table({"id": range(len(values)), "v": values}, metadata=footer)
    return stores.parquet.save(table, **options)


def plain(stores, values):
    return stores.parquet.save({"id": range(len(values)), "v": values})


def patch(place, old, new):
    content = Path(place.location).read_bytes()
    assert content.count(old) == 1
    Path(place.location).write_bytes(content.replace(old, new))


@pytest.mark.parametrize(
    ("version", "marks", "is_legacy"),
    [("2.4.8", [], True), ("3.3.0", ["legacyDateTime"], True), ("10.0.0", ["legacyINT96"], False)],
)
def test_dates_are_read_in_the_calendar_that_the_footer_names(stores, version, marks, is_legacy):
    # The Julian day numbers of these days, less that of 1970-01-01.
    stored = pa.array([1721424, 2086308, 2299160, 2299161, None], "int32")
    stored = pa.compute.subtract(stored, pa.scalar(2440588, "int32")).cast("date32")
    days = [date(1, 1, 1), date(1000, 1, 1), date(1582, 10, 4), date(1582, 10, 15), None]
    answer = diff(plain(stores, days), by_spark(stores, stored, version, *marks), *ID)
    assert answer.breaks == ({} if is_legacy else {"field_divergence": 3})
    assert ("legacy calendar" in answer.said) == is_legacy


@pytest.mark.parametrize(
    ("version", "marks", "options", "is_legacy"),
    [
        ("3.0.1", [], INT96, True),
        ("3.0.1", [], {}, False),
        ("3.5.0", ["legacyINT96"], INT96, True),
        ("3.5.0", ["legacyDateTime"], INT96, False),
        ("3.5.0", ["legacyDateTime"], {}, True),
    ],
)
def test_times_are_read_in_the_calendar_and_zone_of_the_footer(
    stores, version, marks, options, is_legacy
):
    # Midnight in Los Angeles, which Java took to be 8 hours behind. It was 7:52:58.
    stored = [datetime(1582, 10, 14, 8), datetime(1800, 1, 1, 8), datetime(1900, 1, 1, 8)]
    meant = [datetime(1582, 10, 4, 7, 52, 58), datetime(1800, 1, 1, 7, 52, 58), stored[2]]
    stored, meant = (
        pa.array([[t] for t in ts], pa.list_(UTC_MICROSECONDS)) for ts in (stored, meant)
    )
    file = by_spark(stores, stored, version, *marks, zone="America/Los_Angeles", **options)
    assert diff(plain(stores, meant), file, *ID).exit == (0 if is_legacy else 1)


def test_a_delta_table_is_read_in_the_calendar_of_its_files(stores):
    stored = pa.array([1721424 - 2440588], "int32").cast("date32")
    Path("lake").mkdir()
    Path(by_spark(stores, stored, "3.5.0", "legacyDateTime").location).rename("lake/0.parquet")
    convert_to_deltalake("lake")
    answer = diff(plain(stores, [date(1, 1, 1)]), "lake", *ID)
    assert (answer.breaks, answer.json["target"]["engine"]) == ({}, "delta")
    assert "legacy calendar" in answer.said
    assert diff(plain(stores, stored), "lake", *ID).breaks == {"field_divergence": 1}


def test_delta_files_of_one_name_are_each_read_in_their_calendar_and_partition(stores):
    for n, part in enumerate(("a b", "c")):
        stored = pa.table({"id": [n], "v": [date(1500, 1, 10 + n)]})
        Path(f"lake/p={part}").mkdir(parents=True)
        marked = stored.replace_schema_metadata({"org.apache.spark.version": "2.4.8"})
        pq.write_table(marked, f"lake/p={part}/part-0.parquet")
    convert_to_deltalake(
        "lake", partition_by=Schema([Field("p", "string")]), partition_strategy="hive"
    )
    meant = {"id": [0, 1], "v": [date(1500, 1, 1), date(1500, 1, 2)], "p": ["a b", "c"]}
    assert diff(stores.parquet.save(meant), "lake", *ID).breaks == {}


@pytest.mark.parametrize(
    "feature",
    [
        {"delta.enableDeletionVectors": "true"},
        {"delta.columnMapping.mode": "name"},
        {"delta.columnMapping.mode": "id"},
    ],
)
def test_a_delta_column_that_would_be_read_in_the_wrong_calendar_has_no_verdict(stores, feature):
    """In the legacy calendar, the day that is stored for 1500-01-10 means 1500-01-01."""
    rows = pa.table({"id": [0], "v": [date(1500, 1, 10)], "recent": [date(2030, 1, 1)]})
    write_deltalake("lake", rows, configuration=feature)
    [file], size = Path("lake").rglob("*.parquet"), '"size":{}'.format
    before, stored = file.stat().st_size, pq.ParquetFile(file).read()
    pq.write_table(stored.replace_schema_metadata({"org.apache.spark.version": "2.4.8"}), file)
    [log] = Path("lake/_delta_log").glob("*.json")
    log.write_text(log.read_text().replace(size(before), size(file.stat().st_size)))
    answer = diff(stores.parquet.save(rows), "lake", *ID)
    assert (answer.exit, answer.codes[0]) == (3, "legacy_calendar")
    assert diff(stores.parquet.save(rows), "lake", *ID, "--exclude", "v").breaks == {}


def test_a_day_that_only_the_julian_calendar_has_gives_no_verdict(stores):
    leap_day = pa.array([2086367 - 2440588], "int32").cast("date32")  # 1000-02-29
    answer = diff(plain(stores, [date(1000, 3, 1)]), by_spark(stores, leap_day, "2.4.8"), *ID)
    assert (answer.exit, answer.codes[0]) == (3, "legacy_calendar")


@pytest.mark.parametrize(
    ("day", "nanoseconds", "meant", "near"),
    [
        (-105862232, -32509551616000, "290000-12-30T23:00:00", "290000-12-30T23:00:00.000001"),
        (5373484, 86399999999999, "9999-12-31T23:59:59.999999999", "9999-12-31T23:59:59.999999"),
        (-1, 0, "-4713-11-23", "-4713-11-24"),
        (2440588 + 146097 * 1000, 0, "401970-01-01", "401970-01-02"),
    ],
    ids=["overflowed in Spark", "nanoseconds", "before day 0", "past microseconds"],
)
def test_every_int96_keeps_its_value(stores, day, nanoseconds, meant, near):
    raw = {"compression": "none", "write_statistics": False, "store_schema": False}
    file = stores.parquet.save({"id": [0, 1], "v": [datetime(1970, 1, 1), None]}, **INT96, **raw)
    patch(file, struct.pack("<qi", 0, 2440588), struct.pack("<qi", nanoseconds, day))
    same, other = (stores.csv.create(f"id,v\n0,{text}\n1,\n") for text in (meant, near))
    assert diff(file, same, *ID).breaks == {}
    assert diff(file, other, *ID).breaks == {"field_divergence": 1}


def test_int96_inside_structs_and_maps_is_compared(stores):
    def nested(year):
        moments = pa.map_(pa.string(), pa.timestamp("us"))
        record = pa.struct([("n", pa.int8()), ("at", moments)])
        return pa.array([None, {"n": 1, "at": {"a": datetime(year, 1, 1), "b": None}}], record)

    file = stores.parquet.save({"id": [0, 1], "v": nested(9999)}, **INT96)
    assert diff(file, plain(stores, nested(9999)), *ID).breaks == {}
    assert diff(file, plain(stores, nested(9998)), *ID).breaks == {"field_divergence": 1}


def by_presto(stores, *maps):
    """Write lists of entries, which are stored as maps are, and declare them as maps."""
    entry = pa.struct([("key", pa.string()), ("value", pa.int8())])
    entries = pa.list_(pa.field("key_value", entry, nullable=False))
    table = {"id": range(len(maps)), "v": pa.array(maps, entries)}
    file = stores.parquet.save(table, store_schema=False)
    content = Path(file.location).read_bytes()
    length = int.from_bytes(content[-8:-4], "little")
    # Drop the level of the list's element, which adds no definition level as it is required.
    footer = content[-8 - length : -8]
    for old, new in (
        (b"\x15\x04\x19\x7c", b"\x15\x04\x19\x6c"),  # one element fewer
        (b"v\x15\x02\x15\x06\x4c\x3c\0\0\0", b"v\x15\x02\x15\x02\0"),  # MAP for LIST
        (b"\x04list\x15\x02\0\x35\0\x18\x07element\x15\x04\0", b"\x03map\x15\x04\x15\x04\0"),
    ):
        assert footer.count(old) == 1
        footer = footer.replace(old, new)
    ending = footer + len(footer).to_bytes(4, "little") + b"PAR1"
    Path(file.location).write_bytes(content[: -8 - length] + ending)
    with pytest.raises(pa.ArrowInvalid, match="Map keys must be annotated as required"):
        pq.read_table(file.location)
    return file


def test_a_map_with_optional_keys_is_a_map(stores):
    file = by_presto(stores, [("a", 1), ("b", None)], [], None)
    for b, breaks in (("null", {}), ("0", {"field_divergence": 1})):
        rows = f'{{"id": 0, "v": {{"b": {b}, "a": 1}}}} {{"id": 1, "v": {{}}}} {{"id": 2}}'
        assert diff(file, stores.json.create(rows), *ID).breaks == breaks


def test_a_map_with_a_null_key_gives_no_verdict(stores):
    file = by_presto(stores, [(None, 1)])
    answer = diff(file, file, *ID)
    assert (answer.exit, "a map with a NULL key" in answer.said) == (3, True)


def test_an_interval_is_months_days_and_time(stores):
    shape, rows = "id int, v interval", "(1, '14 months 3 days 700:00:00.004'), (2, NULL)"
    file = stores.parquet.create(shape, rows)
    assert diff(stores.postgresql.create(shape, rows), file, *ID).breaks == {}
    other = stores.postgresql.create(shape, rows.replace(".004", ".005"))
    assert diff(other, file, *ID).breaks == {"field_divergence": 1}


@pytest.mark.heavy
@pytest.mark.parametrize("stored_as", ["INT96", "TIMESTAMP_MICROS"])
@pytest.mark.parametrize("zone", ["UTC", "America/Los_Angeles", "Europe/Paris", "Asia/Kolkata"])
def test_what_spark_writes_in_either_calendar_is_equal(stores, tmp_path, zone, stored_as):
    rows = """
        SELECT id, day, at, named_struct('all', array(at), 'by', map(day, at)) AS nested FROM (
            SELECT id, date_add('0001-01-01', int(id * 1009)) AS day,
                   timestamp_micros(if(id = 0, 9089380393200000000,
                                       id * 87178291234567 - 62135596800000000)) AS at
            FROM range(800))
    """
    stores.spark.execute(f"SET TIME ZONE '{zone}'")
    stores.spark.execute(f"SET spark.sql.parquet.outputTimestampType = {stored_as}")
    for mode in ("LEGACY", "CORRECTED"):
        for values in ("datetime", "int96"):
            stores.spark.execute(f"SET spark.sql.parquet.{values}RebaseModeInWrite = {mode}")
        stores.spark.execute(f"INSERT OVERWRITE DIRECTORY '{tmp_path / mode}' USING parquet {rows}")
        stores.spark.execute("SET spark.sql.parquet.outputTimestampType = TIMESTAMP_MICROS")
    stores.spark.execute("RESET")
    answer = diff("CORRECTED", "LEGACY", *ID)
    assert (answer.breaks, "legacy calendar" in answer.said) == ({}, True)
