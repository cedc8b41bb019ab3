"""Reading through SQLAlchemy, on real servers and through real drivers."""

import re
import subprocess
import sys
from dataclasses import replace
from datetime import time
from pathlib import Path
from unittest.mock import Mock

import psycopg
import pytest
import sqlalchemy as sa
import yaml
from psycopg.adapt import Loader
from psycopg.types.numeric import FloatLoader
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

import recon_assets
from tests.command import Place, diff, recon
from tests.projects import write_project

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


@HEAVY
def test_a_borrowed_trino_connection_is_read_in_any_time_zone(stores):
    shape = "id int, v timestamp(6) with time zone"
    rows = "(1, TIMESTAMP '2030-01-01 00:00 UTC'), (2, TIMESTAMP '2030-01-01 00:00 {}')".format
    table, other = (stores.trino.create(shape, rows(zone)) for zone in ("UTC", "Asia/Tokyo"))
    zone = {"timezone": "Asia/Kathmandu"}
    with sa.create_engine(table.location, connect_args=zone).connect() as own:
        found = recon_assets.diff(own, own, table=table.table, target_table=other.table, key="id")
        assert found.breaks["key.id"].to_list() == ["2"]
        assert own.exec_driver_sql("SELECT current_timezone()").scalar() == zone["timezone"]


@HEAVY
def test_a_borrowed_warehouse_is_compared_whole_with_its_schema_translated_once(stores):
    for schema, value in (("listed", 1), ("decoy", 2)):
        stores.clickhouse.execute(f"CREATE DATABASE {schema}")
        stores.clickhouse.execute(f"CREATE TABLE {schema}.t ORDER BY () AS SELECT {value} AS id")
    engine = sa.create_engine(generic(Place(stores.clickhouse.url)).location, poolclass=sa.NullPool)
    own = engine.execution_options(schema_translate_map={None: "listed", "listed": "decoy"})
    copy = stores.sqlite.create("id int", "(1)", "ALTER TABLE $T RENAME TO t")
    assert recon_assets.diff(own, copy.location, shared_only=True).passed
    for schema in ("listed", "decoy"):
        stores.clickhouse.execute(f"DROP DATABASE {schema}")


def test_text_with_no_unicode_character_is_told_from_a_question_mark(stores):
    shape = "id int PRIMARY KEY, v varchar(2) CHARACTER SET cp1250"
    table, other = (stores.mariadb.create(shape, f"(1, {v})") for v in ("x'81'", "'?'"))
    assert diff(generic(table), table).breaks == {}
    assert diff(generic(table), generic(other)).breaks == {"field_divergence": 1}


def engine_of(place, **options):
    url = generic(place).location.removeprefix("sqlalchemy+")
    return sa.create_engine(url, poolclass=sa.NullPool, **options)


def differing(connection, table, other):
    """Return the number of differences in each column of two tables."""
    found = recon_assets.diff(connection, connection, table=table, target_table=other, key="id")
    assert found.outcome == "failed", found
    return found.to_dict()["columns"]


@pytest.mark.parametrize(
    ("hidden", "grants"),
    [("int", ()), ("int INVISIBLE", ()), ("int", ["GRANT INSERT (id) ON $T TO $U"])],
)
def test_a_mysql_column_that_is_not_granted_is_never_left_out(stores, hidden, grants):
    table = stores.mariadb.create(f"id int PRIMARY KEY, v {hidden}", "")
    limited = generic(stores.mariadb.as_user(table, "GRANT SELECT (id) ON $T TO $U", *grants))
    assert "command denied" in diff(limited, limited).refusal


def test_a_mysql_view_needs_only_select_on_all_of_it(stores):
    table = stores.mariadb.create("id int, v int", "(1, 1)", "CREATE VIEW $T_v AS SELECT * FROM $T")
    view = replace(table, table=f"{table.table}_v")
    whole, part = (
        generic(stores.mariadb.as_user(view, f"GRANT SELECT {columns} ON $T TO $U"))
        for columns in ("", "(id)")
    )
    assert diff(whole, whole, "--key", "id").breaks == {}
    assert "command denied" in diff(part, part, "--key", "id").refusal


@pytest.mark.parametrize("setting", ["sql_mode = ORACLE", "character_set_results = binary"])
def test_a_mysql_session_is_read_in_any_mode(stores, setting):
    shape, rows = "id int, v char(1), w char(1) CHARSET cp1250", "(1, '{}', NULL)".format
    table, other = (stores.mariadb.create(shape, rows(value)) for value in "aA")
    with engine_of(table).connect() as own:
        own.exec_driver_sql(f"SET {setting}")
        assert differing(own, table.table, other.table) == {"v": 1}


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
@pytest.mark.parametrize("encoding", ["LATIN1", "SJIS"])
def test_postgresqls_client_encoding_alters_no_text(stores, driver, encoding):
    """The server would send a yen sign to an SJIS client as a backslash."""
    shape, rows = "id int, v text, w jsonb", """(1, '{0}', '"{1}"')""".format
    values = ("\u00a5", "\u00e9"), ("\\", "\u00e8")
    table, other = (stores.postgresql.create(shape, rows(*pair)) for pair in values)
    url = table.location.replace("postgresql:", f"postgresql+{driver}:")
    own = engine_of(Place(url), connect_args={"client_encoding": encoding})
    assert differing(own, table.table, other.table) == {"v": 1, "w": 1}
    assert recon_assets.diff(own, table.location, table=table.table, key="id").passed


def test_sqlites_catalog_is_read_without_the_callers_text_factory():
    with sa.create_engine("sqlite://").connect() as own:
        for name in "ab":
            own.exec_driver_sql(f"CREATE TABLE {name} AS SELECT 1 AS id, '{name}' AS v")
        own.connection.driver_connection.text_factory = bytes
        assert differing(own, "a", "b") == {"v": 1}
        assert own.exec_driver_sql("SELECT 'a'").scalar() == b"a"


@HEAVY
def test_a_callers_trino_transaction_stays_open_and_usable(stores):
    table, other = (stores.trino.create("id int, v int", f"(1, {v})") for v in (1, 2))
    with engine_of(table).connect() as own:
        driver = own.connection.driver_connection
        transaction = driver.start_transaction()
        assert differing(own, table.table, other.table) == {"v": 1}
        assert driver.transaction is transaction
        assert own.exec_driver_sql(f"SELECT v FROM {other.table}").scalar() == 2


@HEAVY
def test_a_clickhouse_connection_is_read_as_its_session_sees_it_and_is_left_as_it_was(stores):
    changed = "SELECT name, value FROM system.settings WHERE changed"
    with engine_of(Place(stores.clickhouse.url)).connect() as own:
        run = own.exec_driver_sql
        run("CREATE DATABASE used")
        run("USE used")
        for name, value in (("a", 1), ("b", 1), ("c", 2)):
            run(f"CREATE TABLE {name} ORDER BY () AS SELECT 1 AS id, {value} AS v")
        run("CREATE TEMPORARY TABLE b AS SELECT 1 AS id, 2 AS v")
        run("SET max_block_size = 7")
        before = run(changed).all()
        assert differing(own, "a", "c") == differing(own, "a", "b") == {"v": 1}
        assert recon_assets.diff(own, own, table="a", target_table="used.b", key="id").passed
        whole = recon_assets.diff(own, stores.clickhouse.url, target_schema="used").to_dict()
        assert [name for name, one in whole["tables"].items() if one["outcome"] == "failed"] == [
            "b"
        ]
        assert run(changed).all() == before
        run("DROP DATABASE used")


@pytest.mark.parametrize("name", ["snowflake", "clickhouse"])
def test_a_refused_url_is_not_told_to_install_a_dialect(name):
    side = Place(f"sqlalchemy+{name}://user:secret@127.0.0.1:1/db", "t")
    assert f"instead, as in {name}://user:password@" in diff(side, side).refusal


def test_mysql_is_read_without_recons_own_driver():
    module = "recon_assets.engines.sql.sqlalchemy.database"
    probe = f"import sys, {module}; sys.exit('pymysql' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe]).returncode == 0


@pytest.mark.parametrize("name", ["snowflake", "clickhouse"])
def test_a_driver_that_recons_dialect_cannot_use_is_refused_with_a_url(name):
    engine = sa.create_engine("sqlite://")
    engine.dialect.name = name
    with pytest.raises(recon_assets.ReconError, match=f"instead, as in {name}://user:password@"):
        recon_assets.diff(engine, engine, table="t")


class Unheard(PGDialect_psycopg):
    """A dialect that Recon knows nothing of, whose driver reads a numeric as a float."""

    name, supports_statement_cache = "unheard", True

    def on_connect(self):
        return lambda connection: connection.adapters.register_loader("numeric", FloatLoader)


def test_an_unknown_dialect_is_trusted_only_with_the_types_that_it_proves(stores, unheard):
    table = stores.postgresql.create(
        "id int PRIMARY KEY, v numeric(30), r real, at timestamp, c char(3), t text, b bigint",
        "(1, 1, 0.1, '2030-01-01 00:00:00.000001', 'a', 'b ', 1)",
    )
    copy = unheard(table)
    assert diff(table, copy).json["accounts"]["target"]["unproven"] == ["v"]
    assert diff(table, copy, "--exclude", "v").breaks == {}
    query = "--target-query", f"SELECT id, at FROM {table.table}", "--columns", "at"
    assert "returns them as datetime" in diff(table, copy, *query).said


@pytest.fixture
def unheard(monkeypatch):
    monkeypatch.setitem(sa.dialects.registry.impls, "unheard", lambda: Unheard)
    return lambda place: generic(place, "unheard")


@pytest.mark.parametrize(
    ("type_", "value", "flags", "cause"),
    [
        ("point", "(1, 2)", ("--cast", "v=text"), "has no equality rule"),
        ("time", "24:00", (), "would alter some of them"),
    ],
)
@pytest.mark.filterwarnings("ignore:Did not recognize type")
def test_a_column_that_cannot_be_proven_gives_no_verdict(
    stores, unheard, monkeypatch, type_, value, flags, cause
):
    monkeypatch.setattr(Unheard, "on_connect", lambda _: reading_24_as_midnight)
    table = unheard(stores.postgresql.create(f"id int PRIMARY KEY, v {type_}", f"(1, '{value}')"))
    answer = diff(table, table, *flags)
    assert (answer.exit, cause in answer.said) == (3, True)
    assert diff(table, table, "--exclude", "v").breaks == {}


def reading_24_as_midnight(connection):
    class Clock(Loader):
        def load(self, data):
            return time.fromisoformat(bytes(data).decode().replace("24:", "00:"))

    connection.adapters.register_loader("time", Clock)


def test_an_unknown_dialect_has_a_filter_and_a_window(stores, unheard):
    shape = "id int PRIMARY KEY, seen timestamp"
    rows = "(1, '2026-03-01 23:59:59.999999'), (2, '2026-03-02'), (3, '2026-03-02 09:00')"
    source = unheard(stores.postgresql.create(shape, f"{rows}, (9, '2026-03-02')"))
    target = stores.postgresql.create(shape, "(2, '2026-03-02'), (9, '2026-03-03')")
    write_project(source, {"copy": target}, key=["id"], window={"column": "seen"})
    spec = yaml.safe_load((path := Path("profiles/orders.yaml")).read_text())
    spec["source"]["where"] = "id < 9"
    path.write_text(yaml.safe_dump(spec))
    answer = recon("run", "orders", "--date", "2026-03-02", "--json")
    assert (answer.breaks, answer.json["rows"]) == ({"missing": 1}, {"source": 2, "target": 1})


def test_an_unknown_dialects_self_test_names_the_types_that_fail(stores, unheard):
    answer = recon("check", "--engine", unheard(Place(stores.postgresql.url)).location, "--json")
    failed = {one["type"]: one["problem"] for one in answer.json["types"] if one["problem"]}
    assert failed.keys() == {"DECIMAL(18, 2)", "DECIMAL(38, 9)", "VARBINARY"}  # X'00' is bits here
    assert failed["DECIMAL(18, 2)"] == "the driver returns them as float"


def test_a_drivers_own_error_gives_no_verdict(stores, unheard, monkeypatch):
    monkeypatch.setattr(psycopg.ServerCursor, "fetchmany", Mock(side_effect=LookupError("401")))
    table = stores.postgresql.create("id int PRIMARY KEY", "(1)")
    for answer, said in (
        (diff(unheard(table), table), "failed: 401"),
        (diff(generic(table), table), "(401)"),
    ):
        assert (answer.exit, said in answer.said) == (3, True)


def test_a_whole_database_compares_its_views_and_names_its_other_schemas(stores):
    url = stores.postgresql.database()
    with psycopg.connect(url) as connection:
        connection.execute("CREATE TABLE t (a int); CREATE VIEW v AS SELECT 1; CREATE SCHEMA more")
    location = generic(Place(url)).location
    answer = diff(location, url)
    assert set(answer.json["tables"]) == {"t", "v"}
    assert answer.json["left_out"]["source"] == {"more.*": "schema"}


@pytest.mark.parametrize(
    ("engine", "type_", "value", "as_table", "as_query"),
    [
        ("postgresql", "numeric(18,2)", "1.5", "b4975da416", "2d4bb1db11"),
        ("postgresql", "money", "1.5", "b4975da416", "6d8dc3a68b"),
        ("mariadb", "bool", "1", "9ae2c4ff18", "d05a149717"),
        ("mariadb", "json", '{"a": 1.0}', "a1a32a828f", "0f1f204999"),
        ("mariadb", "set('b','a')", "a,b", "97d9d619d4", "cbf909791b"),
        ("sqlite", "datetime", "2020-01-02 03:04:05", "ad6f4c0761", "f4c5666516"),
    ],
)
def test_a_type_has_the_digest_that_stored_evidence_holds(
    stores, engine, type_, value, as_table, as_query
):
    """An earlier release computed these digests."""
    table = generic(
        stores[engine].create(f"id int PRIMARY KEY, v {type_}", f"(1, '{value}'), (2, NULL)")
    )
    queries = [f"{flag}=SELECT * FROM {table.table}" for flag in ("--query", "--target-query")]
    for flags, digest in (([], as_table), (queries, as_query)):
        found = diff(table, table, "--key", "id", *flags).json["digests"]["source"]
        assert found.startswith(f"sha256:{digest}")
