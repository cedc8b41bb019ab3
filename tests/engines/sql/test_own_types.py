"""Types beyond the common ones: what they compare with, and what their digests are."""

import json
import struct
from dataclasses import replace

import pyarrow as pa
import pytest

import recon_assets
from tests import reference
from tests.command import Place, diff
from tests.databases import new_database
from tests.projects import write_profile

ONE_BREAK = {"field_divergence": 1}


def table(stores, engine, type_, *cells):
    rows = ", ".join(f"({n}, {cell})" for n, cell in enumerate(cells))
    return stores[engine].create(f"id int PRIMARY KEY, v {type_}", rows)


# For each type, values that all differ, and one that is the first spelled in another way.
OWN = {
    "postgresql": {
        "xml": ("'<a/>'", "'<a />'", "XMLPARSE(CONTENT '<a/>')"),
        "tsvector": ("'red:1 fox'", "'red:2 fox'", "'fox red:1'"),
        "point": ("'(0.3,1)'", "'(0.30000000000000004,1)'", "'0.30, 1'"),
        "box": ("'(1,1),(0,0)'", "'(2,2),(1,1)'", "'(0,0),(1,1)'"),  # equal by area
        "int4range[]": ("""'{"[1,5)"}'""", """'{"[1,5]"}'""", """'{"[1,4]"}'"""),
        "pg_am": ("ROW(NULL, NULL, NULL, NULL)", "NULL", "'(,,,)'"),  # a composite type
    },
    "duckdb": {
        "timetz[]": ("['12:00:00+01']", "['12:00:00+02']", "['12:00:00.0+01:00']"),
        "struct(t timetz)": ("{t: '12:00:00+01'}", "{t: '12:00:00+02'}", "{t: '12:00:00.0+01'}"),
        "map(text, interval)": ("'{a=1 month}'", "'{a=30 days}'", "'{a=1 mon}'"),
        "union(a int, b text)": tuple(
            f"union_value({member})::union(a int, b text)"
            for member in ("a := 1", "b := '1'", "a := 01")
        ),
    },
}


@pytest.mark.parametrize("engine", OWN)
def test_a_type_that_both_sides_of_one_engine_share_compares_with_no_flag(stores, engine):
    columns = ", ".join(f"c{n} {type_}" for n, type_ in enumerate(OWN[engine]))
    first, other, same = (", ".join(row) for row in zip(*OWN[engine].values(), strict=True))
    source, target = (
        stores[engine].create(f"id int PRIMARY KEY, {columns}", f"(1, {a}), (2, {b})")
        for a, b in ((first, first), (same, other))
    )
    always, never = (diff(source, target, "--pushdown", way) for way in ("always", "never"))
    assert (always.breaks, always.json["assurance"]) == (ONE_BREAK, "verified")
    assert always.json["columns"] == {f"c{n}": 1 for n in range(len(OWN[engine]))}
    assert always.json["digests"] == never.json["digests"]


def test_an_engines_own_type_compares_with_the_text_of_its_export(stores):
    source = table(stores, "postgresql", "tsvector", "'red fox'", "''", "'red'")
    export = stores.csv.create("""id,v\n0,'fox' 'red'\n1,""\n2,'fox'\n""")
    assert diff(source, export).breaks == ONE_BREAK


@pytest.mark.parametrize(
    "definition",
    ["CREATE TYPE pair AS (y int, x int)", "CREATE DOMAIN pair AS point"],
)
def test_types_of_one_name_and_one_text_do_not_compare_if_they_differ(stores, definition):
    rows = "CREATE TABLE t (id int PRIMARY KEY, v pair); INSERT INTO t VALUES (1, '(1,2)')"
    source, target = (
        Place(new_database(stores, "postgresql", f"{type_}; {rows}"), "t")
        for type_ in ("CREATE TYPE pair AS (x int, y int)", definition)
    )
    assert diff(source, target).codes == ["unsupported_type"]


def test_a_users_cast_to_text_hides_nothing(stores):
    script = """
        CREATE TYPE pair AS (x int, y int);
        CREATE FUNCTION x_of(pair) RETURNS text RETURN $1.x::text;
        CREATE CAST (pair AS text) WITH FUNCTION x_of;
        CREATE TABLE a (v pair PRIMARY KEY); INSERT INTO a VALUES ('(1,2)'), ('(1,)');
        CREATE TABLE b (v pair PRIMARY KEY); INSERT INTO b VALUES ('(1,3)'), ('(1,)')"""
    location = new_database(stores, "postgresql", script)
    answer = diff(Place(location, "a"), Place(location, "b"), "--pushdown", "always")
    assert answer.breaks == {"missing": 1, "phantom": 1}


def test_an_extension_in_a_schema_that_the_user_cannot_use_is_still_read(stores):
    script = """
        CREATE SCHEMA hidden; CREATE EXTENSION hstore SCHEMA hidden;
        CREATE TABLE t (id int PRIMARY KEY, v hidden.hstore); GRANT SELECT ON t TO PUBLIC;
        INSERT INTO t VALUES (0, 'a=>1'), (1, 'a=>2')"""
    name = new_database(stores, "postgresql", script).rpartition("/")[2]
    user = stores.postgresql.as_user(Place("", "t"))
    source = replace(user, location=f"{user.location.rpartition('/')[0]}/{name}")
    target = table(stores, "postgresql", "jsonb", """'{"a": "1"}'""", """'{"a": 2}'""")
    assert diff(source, target).breaks == ONE_BREAK


def test_the_settings_of_a_database_change_no_verdict(stores):
    script = """
        CREATE TABLE t (id int PRIMARY KEY, i interval, p point, r daterange);
        INSERT INTO t VALUES (1, '-1 day 2 hours', '(0.3,1)', '[2030-01-02,)'),
                             (2, '0', '({},1)', NULL)"""
    sides = [new_database(stores, "postgresql", script.format(x)) for x in (0.3, 0.1 + 0.2)]
    for setting in (
        "IntervalStyle = sql_standard",
        "extra_float_digits = -3",
        "DateStyle = German",
    ):
        stores.postgresql.execute(f"ALTER DATABASE {sides[1].rpartition('/')[2]} SET {setting}")
    assert diff(*(Place(side, "t") for side in sides)).json["columns"] == {"p": 1}


@pytest.mark.parametrize(
    ("engine", "type_", "literal", "printed"),
    [
        ("postgresql", "interval", "'14 months'", "1 year 2 mons"),
        ("postgresql", "cidr", "'10.0.0.1'", "10.0.0.1/32"),
        ("duckdb", "interval", "'14 months'", "1 year 2 months"),
        ("mariadb", "inet6", "'1:0:1:1:1:1:1:1'", "1::1:1:1:1:1:1"),
        ("mariadb", "set('b', 'a')", "'a,b'", "b,a"),
    ],
)
def test_a_value_that_its_engine_prints_has_the_digest_of_that_text(
    stores, engine, type_, literal, printed
):
    place, export = (
        table(stores, engine, type_, literal),
        stores.csv.create(f'id,v\n0,"{printed}"\n'),
    )
    root = reference.Table({"id": "integer", "v": "text"}, 1, [(0, printed)], 9).root()
    for other in (place, export):
        assert set(diff(place, other).json["digests"].values()) == {f"sha256:{root.hex()}"}


@pytest.mark.parametrize(
    ("engine", "type_", "literal", "printed"),
    [
        ("postgresql", "money", "1234.5", "$1,234.50"),
        ("postgresql", "hstore", "'a=>1'", '"a"=>"1"'),
        ("postgresql", "numrange", "'[1.0,2]'", "[1.0,2]"),
        ("duckdb", "interval[]", "['1 day']", "[1 day]"),
        ("duckdb", "union(a int)", "1", "1"),
    ],
)
def test_a_cast_to_text_gives_the_text_that_the_engine_prints(
    stores, engine, type_, literal, printed
):
    texts = stores.parquet.save({"id": [0, 1], "v": [printed, printed + " "]})
    answer = diff(table(stores, engine, type_, literal, literal), texts, "--cast", "v=text")
    assert answer.breaks == ONE_BREAK


@pytest.mark.parametrize("cast", ["text", "integer"])
def test_a_year_compares_with_text_under_a_cast(stores, cast):
    years = table(stores, "mariadb", "year", 0, 0, 2024, 2024)
    texts = table(stores, "postgresql", "text", "'0000'", "'0'", "'2024'", "'24'")
    assert diff(years, texts, "--cast", f"v={cast}").breaks == ONE_BREAK


def test_a_day_is_24_hours_only_under_a_cast_to_duration(stores):
    source = table(stores, "postgresql", "interval", "'1 day 12:00'", "'1 month'")
    target = stores.parquet.save(
        {"id": [0, 1], "v": pa.array([129_600, 30 * 86_400], pa.duration("s"))}
    )
    exact, cast = diff(source, target), diff(source, target, "--cast", "v=duration")
    assert (exact.breaks, exact.codes) == ({"field_divergence": 2}, ["lossy_type"])
    assert (cast.breaks, cast.json["assurance"]) == (ONE_BREAK, "approximate")
    pandas_export = stores.csv.create("id,v\n0,1 days 12:00:00\n1,29 days 00:00:00\n")
    assert diff(target, pandas_export, "--key", "id").breaks == ONE_BREAK


@pytest.mark.parametrize(
    ("cast", "value", "same", "other"),
    [
        ("interval", "1 mon", "P1M", "P30D"),
        ("inet", "::1", "0:0::1/128", "::1/127"),
        ("geometry", "POINT(1 2)", "POINT (1.0 2.0)", "SRID=4326;POINT(1 2)"),
        ("wkb", "POINT(1 2)", "SRID=4326;POINT(1 2)", "POINT(2 1)"),
    ],
)
def test_two_texts_compare_by_value_under_a_cast(stores, cast, value, same, other):
    sides = (stores.csv.create(f"id,v\n0,{a}\n1,{b}\n") for a, b in ((value, value), (same, other)))
    assert diff(*sides, "--key", "id", "--cast", f"v={cast}").breaks == ONE_BREAK


@pytest.mark.parametrize(
    ("type_", "stored", "texts"),
    [
        ("interval", ["'2 days'", "'10 days'", "'1 mon'"], ["'P2D'", "'P10D'", "'P30D'"]),
        ("inet", ["'::a'", "'10.0.0.2'", "'::b'"], ["'::A'", "'10.0.0.2/32'", "'::C'"]),
        ("money", [1, 1000, 3], ["'$1.00'", "'$1,000.00'", "'€3.00'"]),
    ],
)
def test_a_key_with_a_notation_is_matched_by_value(stores, type_, stored, texts):
    source, target = (
        stores[engine].create(f"k {declared} PRIMARY KEY", ", ".join(f"({key})" for key in keys))
        for engine, declared, keys in (
            ("postgresql", type_, stored),
            ("mariadb", "varchar(20)", texts),
        )
    )
    answer = diff(source, target, "--range-rows", 1, "--pushdown", "always")
    assert answer.breaks == {"missing": 1, "phantom": 1}


def test_a_rule_for_another_purpose_leaves_each_value_whole(stores):
    columns = "id int PRIMARY KEY, i interval, m money, h hstore, r numrange, p point"
    source = stores.postgresql.create(columns, "(1, '1 mon', 1234.5, 'a=>1', '[1.0,2)', '(1,2)')")
    row = {"id": 1, "i": "P1M", "m": "$1,234.50", "h": {"a": "1"}, "r": "[1,2)", "p": "(1,2)"}
    profile = write_profile(
        types={"all": {"absent_is_null": False}, "number": {"nan_equal": False}}
    )
    for change, breaks in (({}, {}), ({"m": 1234.51}, ONE_BREAK)):
        assert (
            diff(source, stores.json.create(json.dumps([row | change])), *profile).breaks == breaks
        )


def test_a_duckdb_query_gives_its_geometries(stores):
    source, target = (table(stores, "duckdb", "geometry", f"'POINT(1 {y})'") for y in (2, 3))
    query = "--query", f"FROM {source.table}", "--key", "id"
    assert diff(replace(source, table=None), target, *query).breaks == ONE_BREAK


def test_an_arrow_interval_keeps_its_months_days_and_nanoseconds_apart(stores):
    source = table(stores, "postgresql", "interval", *["'1 mon 2 days 00:00:03'"] * 4)
    parts = [(1, 2, 3 * 10**9), (0, 32, 3 * 10**9), (1, 1, 86_403 * 10**9), (1, 2, 3 * 10**9 + 1)]
    frame = pa.table({"id": range(4), "v": pa.array(parts, pa.month_day_nano_interval())})
    result = recon_assets.diff(source.location, frame, table=source.table)
    assert result.breaks["key.id"].to_list() == ["1", "2", "3"]


def geoparquet(stores, **details):
    point = struct.pack("<BI2d", 1, 1, 1.5, 2.5)
    listed = {"version": "1.1.0", "columns": {"v": {"encoding": "WKB", **details}}}
    return stores.parquet.save(
        pa.table({"id": [0], "v": [point]}, metadata={"geo": json.dumps(listed)})
    )


@pytest.mark.parametrize(
    ("details", "srid"),
    [({}, 4326), ({"crs": None}, 0), ({"crs": {"id": {"authority": "EPSG", "code": 3857}}}, 3857)],
)
def test_a_geoparquet_column_gives_its_srid_to_each_value(stores, details, srid):
    file = geoparquet(stores, **details)
    for stored, breaks in ((srid, {}), (27700, ONE_BREAK)):
        other = table(stores, "mariadb", "point", f"ST_GeomFromText('POINT(1.5 2.5)', {stored})")
        assert diff(other, file).breaks == breaks
    assert diff(file, stores.csv.create("id,v\n0,POINT (1.5 2.5)\n"), "--key", "id").breaks == {}
