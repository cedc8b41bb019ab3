"""The reader for any SQLAlchemy dialect, on real servers and through real drivers."""

import re
from dataclasses import replace
from unittest.mock import Mock

import psycopg
import pytest
import sqlalchemy as sa
from psycopg.types.numeric import FloatLoader
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from tests.command import Place, diff

HEAVY = pytest.mark.heavy
SCHEMES = {
    "trino": "sqlalchemy+trino",
    "postgresql": "sqlalchemy+postgresql+psycopg",
    "mysql": "sqlalchemy+mysql+pymysql",
    "sqlite": "sqlalchemy+sqlite",
}


def generic(place, scheme=None):
    engine, _, rest = place.location.partition("://")
    if engine == "chdb":
        return replace(place, location=f"clickhousedb:///default?interface=chdb&path={rest[1:]}")
    return replace(place, location=f"{scheme or SCHEMES.get(engine, engine)}://{rest}")


def test_the_generic_reader_quotes_names_and_leaves_a_filter_as_typed(stores):
    table = stores.postgresql.create(
        '"Id" int PRIMARY KEY, "a""b %s" char(4), "order" text', "(1, 'x', ':y%'), (2, 'z', '')"
    )
    answer = diff(generic(table), table, "--where", "\"order\" = ':y%'::text")
    assert (answer.breaks, answer.json["rows"]["source"]) == ({}, 1)
    assert answer.codes == ["generic_reader", "same_table"]


def test_the_generic_reader_compares_intervals_and_addresses_by_value(stores):
    def create(rows):
        return stores.postgresql.create("id int PRIMARY KEY, gap interval, host inet", rows)

    table = create("(1, '1 mon 2 days 00:00:03.5', '::1'), (2, '1 day', '10.0.0.1/8')")
    other = create("(1, '1 mon 2 days 00:00:03.6', '::1'), (2, '1 day', '10.0.0.1/9')")
    assert diff(generic(table), table).breaks == {}
    assert diff(generic(table), table, "--cast", "gap=text").breaks == {}
    assert diff(generic(table), other).json["columns"] == {"gap": 1, "host": 1}


def test_the_generic_reader_gives_no_verdict_under_row_level_security(stores):
    table = stores.postgresql.create(
        "id int PRIMARY KEY", "(1)", "ALTER TABLE $T ENABLE ROW LEVEL SECURITY"
    )
    limited = generic(stores.postgresql.as_user(table, "GRANT SELECT ON $T TO $U"))
    assert set(diff(limited, limited).codes) == {"row_level_security"}


def nanoseconds_apart(engine, type_, spelled):
    moments = (spelled.format(f"2030-01-01 00:00:00.12345600{n}") for n in (1, 2))
    return pytest.param(engine, type_, *moments, marks=HEAVY)


# Two values of a type that differ only in what a driver or a cast is known to lose.
NEIGHBOURS = [
    ("mariadb", "float", "1234567", "1234569"),
    pytest.param("mysql", "float", "1234567", "1234569", marks=pytest.mark.slow),
    ("mariadb", "bit(16)", "x'80ff'", "x'81ff'"),
    ("mariadb", "time(6)", "'838:00:00.000001'", "'838:00:00.000002'"),
    ("sqlite", "CHAR(3)", "'a'", "'a  '"),
    ("sqlite", "JSON", "0.3", "0.30000000000000004"),
    ("postgresql", "real", "1234567", "1234569"),
    *(
        pytest.param(*case, marks=HEAVY)
        for case in (
            ("trino", "date", "DATE '9999-12-31'", "DATE '10000-01-01'"),
            ("trino", "double", "nan()", "infinity()"),
            ("clickhouse", "Date32", "'1900-01-01'", "'2299-12-31'"),
            ("clickhouse", "Date", "'2149-06-05'", "'2149-06-06'"),
            ("clickhouse", "DateTime", "'1970-01-01 00:00:00'", "'2106-02-07 06:28:15'"),
            ("clickhouse", "Float32", "nan", "inf"),
        )
    ),
    nanoseconds_apart("clickhouse", "DateTime64(9)", "'{}'"),
    nanoseconds_apart("clickhouse", "Nullable(DateTime64(9, 'Asia/Tokyo'))", "'{}'"),
    nanoseconds_apart("trino", "timestamp(9)", "TIMESTAMP '{}'"),
    nanoseconds_apart("trino", "timestamp(12) with time zone", "TIMESTAMP '{} Europe/Berlin'"),
    nanoseconds_apart("trino", "time(9)", "CAST(TIMESTAMP '{}' AS time(9))"),
    pytest.param("clickhouse", "LowCardinality(String)", "'ff'", "unhex('ff')", marks=HEAVY),
]


@pytest.mark.parametrize(("engine", "type_", "value", "other"), NEIGHBOURS)
@pytest.mark.parametrize("as_query", [False, True])
def test_values_that_a_driver_would_merge_differ(stores, engine, type_, value, other, as_query):
    source, target = (
        generic(stores[engine].create(f"id int, v {type_}", f"(1, {value}), (2, {second})"))
        for second in (value, other)
    )
    queries = "--query", f"SELECT * FROM {source.table}"
    queries += "--target-query", f"SELECT * FROM {target.table}"
    answer = diff(source, target, "--key", "id", *(queries if as_query else ()))
    assert answer.breaks == {"field_divergence": 1}
    assert answer.json["samples"][0]["key"] == {"id": "2"}


ROW = """1, 0.1, 0.1, DECIMAL '12345678901234567890.123456789', DATE '2030-01-31', true, 'Zoë',
    TIMESTAMP '2030-01-31 01:02:03.000004', UUID '00000000-0000-4000-8000-00000000000a'"""
SHAPES = {
    "postgresql": "bigint real float8 numeric(38,9) date boolean char(5) timestamp uuid",
    "trino": "bigint real double decimal(38,9) date boolean char(5) timestamp(6) uuid",
    "clickhouse": "UInt8 Float32 Float64 Decimal(38,9) Date32 Bool String DateTime64(6) UUID",
}


@pytest.mark.parametrize(
    "engine", ["postgresql", *(pytest.param(one, marks=HEAVY) for one in ("trino", "clickhouse"))]
)
def test_the_usual_types_are_proven_and_equal_what_the_native_reader_gives(stores, engine):
    def create(engine):
        columns = ", ".join(f"c{n} {type_}" for n, type_ in enumerate(SHAPES[engine].split()))
        row = re.sub(r"[A-Z]+ '", "'", ROW) if engine == "clickhouse" else ROW
        return stores[engine].create(columns, f"({row})")

    copy = generic(create(engine))
    for flags in ((), ("--target-query", f"SELECT * FROM {copy.table}")):
        assert diff(create("postgresql"), copy, "--key", "c0", *flags).breaks == {}


@pytest.mark.parametrize(
    ("type_", "value", "flags", "cause"),
    [
        ("point", "POINT(1, 2)", ("--cast", "v=text"), "has no equality rule"),
        ("varchar(2) CHARACTER SET cp1250", "x'81'", (), "would alter some of them"),
    ],
)
@pytest.mark.filterwarnings("ignore:Did not recognize type")
def test_a_column_that_cannot_be_proven_gives_no_verdict(stores, type_, value, flags, cause):
    table = generic(stores.mariadb.create(f"id int PRIMARY KEY, v {type_}", f"(1, {value})"))
    answer = diff(table, table, *flags)
    assert (answer.exit, cause in answer.said) == (3, True)
    assert diff(table, table, "--exclude", "v").breaks == {}


class Unheard(PGDialect_psycopg):
    """A dialect that Recon knows nothing of, whose driver reads a numeric as a float."""

    name, supports_statement_cache = "unheard", True

    def on_connect(self):
        return lambda connection: connection.adapters.register_loader("numeric", FloatLoader)


def test_an_unknown_dialect_is_trusted_only_with_the_types_that_it_proves(stores, monkeypatch):
    monkeypatch.setitem(sa.dialects.registry.impls, "unheard", lambda: Unheard)
    table = stores.postgresql.create(
        "id int PRIMARY KEY, v numeric(30), r real, at timestamp, c char(3), t text, b bigint",
        "(1, 1, 0.1, '2030-01-01 00:00:00.000001', 'a', 'b ', 1)",
    )
    unheard = generic(table, "unheard")
    assert diff(table, unheard).json["accounts"]["target"]["unproven"] == ["v"]
    assert diff(table, unheard, "--exclude", "v").breaks == {}
    query = "--target-query", f"SELECT id, at FROM {table.table}", "--columns", "at"
    assert "returns them as datetime" in diff(table, unheard, *query).said


def test_a_drivers_own_error_gives_no_verdict(stores, monkeypatch):
    monkeypatch.setattr(psycopg.ServerCursor, "fetchmany", Mock(side_effect=LookupError("401")))
    table = stores.postgresql.create("id int PRIMARY KEY", "(1)")
    answer = diff(generic(table), table)
    assert (answer.exit, "failed: 401" in answer.said) == (3, True)


def test_a_whole_database_compares_its_views_and_names_its_other_schemas(stores):
    url = stores.postgresql.database()
    with psycopg.connect(url) as connection:
        connection.execute("CREATE TABLE t (a int); CREATE VIEW v AS SELECT 1; CREATE SCHEMA more")
    location = generic(Place(url)).location
    answer = diff(location, url)
    assert set(answer.json["tables"]) == {"t", "v"}
    assert answer.json["left_out"]["source"] == {"more.*": "schema"}
