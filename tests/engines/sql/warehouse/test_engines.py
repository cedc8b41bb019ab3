"""Each warehouse's own types, catalog, versions and client."""

import threading
from contextlib import closing
from dataclasses import replace

import pytest

from recon_assets.engines import registry
from recon_assets.engines.connections.cancelling import cancel_queries
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import ReadError
from tests import tables
from tests.command import Place, diff
from tests.faults import at_call, tap
from tests.servers import clickhouse_http
from tests.servers.process import HOST, free_port
from tests.stores import sql

pytestmark = pytest.mark.heavy

# An engine's type with a value and its neighbour, and PostgreSQL's type with the first value.
TYPES = {
    "clickhouse": [
        ("UInt8", "255", "254", "int", "255"),
        ("UInt64", str(2**64 - 1), str(2**64 - 2), "numeric", str(2**64 - 1)),
        ("Int256", f"'{-(2**200)}'", f"'{1 - 2**200}'", "numeric", str(-(2**200))),
        ("Decimal(76, 40)", "'1e-40'", "'2e-40'", "numeric", "1e-40"),
        ("Decimal(9, 2)", "'-0.01'", "0", "numeric(9, 4)", "-0.01"),
        ("Int32", "7", "8", "numeric(9, 2)", "7"),
        ("Float32", "1234567", "1234569", "real", "1234567"),
        ("Float64", "nan", "inf", "float8", "'NaN'"),
        ("Date", "'2149-06-06'", "'2149-06-05'", "timestamp", "'2149-06-06'"),
        ("DateTime('Asia/Tokyo')", "'2030-01-01 09:00:00'", "0", "timestamptz", "'2030-01-01Z'"),
        ("DateTime64(2)", "'1900-01-01 00:00:00.01'", "0", "timestamp", "'1900-01-01 00:00:00.01'"),
        (
            "DateTime64(9)",
            "'1969-01-01 00:00:00'",
            "'1969-01-01 00:00:00.000000001'",
            "date",
            "'1969-01-01'",
        ),
        (
            "DateTime64(7)",
            "'2290-01-01 00:00:00'",
            "'2290-01-01 00:00:00.0000001'",
            "date",
            "'2290-01-01'",
        ),
        ("LowCardinality(Nullable(String))", "'ff'", "unhex('ff')", "text", "'ff'"),
        ("FixedString(4)", "'ab'", "'ab '", "text", "'ab'"),
        ("FixedString(2)", "unhex('0100')", "unhex('0001')", "bytea", r"'\x0100'"),
        ("Enum8('a' = 1, 'b' = 2)", "'a'", "'b'", "text", "'a'"),
        ("IPv4", "'10.0.0.1'", "'10.0.0.2'", "inet", "'10.0.0.1'"),
        ("Array(Nullable(String))", "['a', NULL]", "['a', '']", "text[]", "'{a,NULL}'"),
        ("Map(String, Int8)", "map('a', 1)", "map('a', 2)", "jsonb", """'{"a": 1}'"""),
        ("Tuple(a Int8, b String)", "(1, 'x')", "(1, 'y')", "jsonb", """'{"a": 1, "b": "x"}'"""),
    ],
    "trino": [
        ("real", "1234567", "1234569", "real", "1234567"),
        ("double", "nan()", "infinity()", "float8", "'NaN'"),
        ("char(4)", "'ab'", "' ab'", "text", "'ab'"),
        ("time(3)", "TIME '01:02:03.004'", "TIME '01:02:03.005'", "time", "'01:02:03.004'"),
        (
            "timestamp(0)",
            "TIMESTAMP '1969-12-31 23:59:59'",
            "NULL",
            "timestamp",
            "'1969-12-31 23:59:59'",
        ),
        (
            "timestamp(12)",
            "DATE '2030-01-01'",
            "TIMESTAMP '2030-01-01 00:00:00.000000000001'",
            "date",
            "'2030-01-01'",
        ),
        (
            "timestamp(3) with time zone",
            "TIMESTAMP '2030-01-01 09:00 Asia/Tokyo'",
            "NULL",
            "timestamptz",
            "'2030-01-01Z'",
        ),
        ("array(varchar)", "ARRAY['a', NULL]", "ARRAY['a', '']", "text[]", "'{a,NULL}'"),
        ("row(a bigint)", "CAST(ROW(1) AS row(a bigint))", "NULL", "jsonb", """'{"a": 1}'"""),
    ],
    "spark": [
        ("float", "1234567", "1234569", "real", "1234567"),
        ("char(4)", "'ab'", "' ab'", "text", "'ab'"),
        ("string COLLATE UTF8_LCASE", "'a'", "'A'", "text", "'a'"),
        (
            "timestamp",
            "TIMESTAMP '2030-01-01 09:00:00+09:00'",
            "NULL",
            "timestamptz",
            "'2030-01-01Z'",
        ),
        ("array<string>", "array('a', NULL)", "array('a', '')", "text[]", "'{a,NULL}'"),
        ("struct<a: int>", "named_struct('a', 1)", "NULL", "jsonb", """'{"a": 1}'"""),
    ],
}
each_engine = pytest.mark.parametrize("engine", TYPES)


@each_engine
def test_each_type_equals_its_like_and_differs_from_its_neighbour(stores, engine):
    def create(store, types, first, second):
        columns = ", ".join(f"c{n} {one}" for n, one in enumerate(types))
        return store.create(
            f"id int, {columns}", f"(1, {', '.join(first)}), (2, {', '.join(second)})"
        )

    own, value, neighbour, like, same = zip(*TYPES[engine], strict=True)
    sides = (
        create(stores.postgresql, like, same, same),
        create(stores[engine], own, value, neighbour),
    )
    answer = diff(*sides, "--key", "id", "--range-rows", 1, "--pushdown", "always")
    assert "checksums_unproven" not in answer.codes
    assert answer.breaks == {"field_divergence": 1}
    assert answer.json["columns"] == {f"c{n}": 1 for n in range(len(own))}


@each_engine
def test_a_schema_is_compared_whole_with_its_views(stores, engine):
    store, schemas = stores[engine], (sql.new_name(), sql.new_name())
    for schema, last in zip(schemas, (1, 2), strict=True):
        store.execute(f"CREATE {'DATABASE' if engine == 'clickhouse' else 'SCHEMA'} {schema}")
        store.execute(f"CREATE TABLE {schema}.t {store.ending} AS SELECT {last} AS n")
        store.execute(f"CREATE VIEW {schema}.v AS SELECT 1 AS n")
    answer = diff(store.url, store.url, "--schema", schemas[0], "--target-schema", schemas[1])
    assert answer.breaks == {"missing": 1, "phantom": 1}
    assert answer.json["tables"]["v"]["outcome"] == "passed"
    queries = "--query", f"SELECT * FROM {schemas[0]}.v -- all", "--target-table", f"{schemas[0]}.t"
    assert diff(store.url, store.url, *queries, "--key", "n").breaks == {}
    assert "has no table" in diff(store.url, store.url, "--table", "nothing").refusal


@pytest.mark.parametrize(
    "url", ["clickhouse://u:hunter2@{}", "trino://u@{}/c/s?max_attempts=1", "sc://{}?user_id=u"]
)
def test_a_server_that_is_not_there_is_named(url):
    gone = url.format(f"{HOST}:{free_port()}")
    refusal = diff(gone, gone, "--table", "t").refusal
    assert ("Cannot connect to" in refusal, "hunter2" in refusal) == (True, False)


def test_a_replacing_table_is_read_as_merged_and_by_its_sorting_key(stores):
    later = "SYSTEM STOP MERGES $T", "INSERT INTO $T VALUES (1, 'new')"
    ending = "ENGINE = ReplacingMergeTree ORDER BY id"
    table = stores.clickhouse.create("id Int64, v String", "(1, 'old')", *later, ending=ending)
    answer = diff(table, stores.parquet.write({"id": "integer", "v": "text"}, [(1, "new")]))
    assert (answer.breaks, "FINAL" in answer.json["source"]["snapshot"]) == ({}, True)


def test_over_http_queries_are_tagged_and_a_limit_in_the_profile_cuts_nothing(stores):
    kinds, rows = {"id": "integer"}, [(n,) for n in range(500)]
    table, lake = stores.clickhouse.write(kinds, rows), stores.parquet.write(kinds, rows[:-1])
    folder, profile = table.location.removeprefix("chdb:///"), [("result_overflow_mode", "break")]
    with clickhouse_http.start(folder, profile) as (url, queries):
        assert diff(replace(table, location=url), lake, "--key", "id").breaks == {"missing": 1}
    options, text = queries[-1]
    assert (options["result_overflow_mode"], options["readonly"]) == ("throw", "2")
    assert (text.startswith("/* recon */"), options["query_id"][:5]) == (True, "recon")
    with clickhouse_http.start(folder, [*profile, ("readonly", "1")]) as (url, _):
        assert "result_overflow_mode" in diff(replace(table, location=url), lake).refusal


def test_trino_reads_one_snapshot_of_an_iceberg_table(stores, monkeypatch):
    schema = sql.new_name()
    stores.trino.execute(f"CREATE SCHEMA lake.{schema}")
    stores.trino.execute(f"CREATE TABLE lake.{schema}.t AS SELECT BIGINT '1' AS id")
    table = Place(stores.trino.url.replace("memory/default", f"lake/{schema}"), "t")
    tap(
        monkeypatch,
        table,
        checksums=at_call(1, lambda: stores.trino.execute(f"INSERT INTO lake.{schema}.t VALUES 2")),
    )
    answer = diff(table, stores.parquet.write({"id": "integer"}, [(1,)]), "--key", "id")
    assert (answer.breaks, answer.json["source"]["snapshot"][:9]) == ({}, "snapshot ")
    assert stores.trino.execute(f"SELECT count(*) FROM lake.{schema}.t") == [[2]]


ENDLESS = {
    "trino": "SELECT max(xxhash64(to_utf8(format('%s', a * b * c)))) FROM "
    + ", ".join(f"UNNEST(sequence(1, 9999)) AS t{n} ({n})" for n in "abc"),
    "spark": "SELECT max(sha2(string(id), 256)) FROM range(0, 10000000000, 1, 20000)",
}


@pytest.mark.parametrize("engine", ENDLESS)
def test_ctrl_c_cancels_the_query_on_the_server(stores, engine):
    place = stores[engine].write({"id": "integer"}, [])
    endpoint = Endpoint(place.location, place.table)
    with closing(registry.open_table(registry.engine_of(endpoint), endpoint)) as table:
        threading.Timer(3, cancel_queries).start()
        with pytest.raises(ReadError, match=r"(?i)cancel"):
            table._dialect.rows(ENDLESS[engine])


@pytest.mark.parametrize(
    "kind", ["boolean", "integer", "decimal", "float", "date", "text", "binary"]
)
def test_snowflake_on_its_stand_in_gives_the_digests_of_a_fetch(stores, kind):
    kinds, rows = tables.edge_table(kind)
    sides = stores.postgresql.write(kinds, rows, ["id"]), stores.snowflake.write(kinds, rows[1:])
    always, never = (
        diff(*sides, "--key", "id", "--range-rows", 2, "--pushdown", way)
        for way in ("always", "never")
    )
    assert (always.breaks, always.json["digests"]) == ({"missing": 1}, never.json["digests"])
    assert "checksums_unproven" not in always.codes


def test_the_stand_in_for_snowflake_cuts_nanoseconds_and_is_caught(stores):
    table = stores.snowflake.write({"id": "integer", "v": "timestamp"}, [])
    answer = diff(table, table, "--key", "id")
    assert (answer.exit, answer.codes[0]) == (3, "unproven_column")
