"""Each type's extremes arrive whole through SQLAlchemy, whatever the driver and the session.

The oracle is the server: it joins the two tables, and says which values differ.
"""

import random
import sqlite3
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import date

import pyarrow as pa
import pytest
import sqlalchemy as sa
from psycopg.adapt import Loader
from pymysql import converters
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

import recon_assets
from recon_assets.canonical import values
from recon_assets.canonical.types import own_type
from recon_assets.engines.protocol import Column, Field, Selection
from recon_assets.engines.sql import trino
from recon_assets.engines.sql.mysql import expressions as mysql_expressions
from recon_assets.engines.sql.postgresql import expressions as postgresql_expressions
from recon_assets.engines.sql.sqlalchemy.database import open_table
from recon_assets.spec.request import Endpoint
from tests.command import Place, diff

DRIVERS = ["psycopg", "psycopg2"]
DAYS = "infinity;-infinity;9999-12-31;0001-01-01;0001-01-01 BC;4713-01-01 BC;10000-01-01"
MOMENTS = f"{DAYS};9999-12-31 23:59:59.999999;294276-12-31 23:59:59;1883-11-18 12:00"
NUMBERS = "NaN;Infinity;-Infinity;0;0.1"
DOCUMENTS = 'null;"null";1;"1";0.1;0.10000000000000000001;1e400;2e400;{"a": null};{};[];true'


def a_day(dice):
    year, era = dice.choice([(dice.randrange(1, 4713), " BC"), (dice.randrange(1, 200_000), "")])
    return f"{year:04}-{dice.randrange(1, 13):02}-{dice.randrange(1, 29):02}{era}"


def a_clock(dice):
    return f"{dice.randrange(24):02}:{dice.randrange(60):02}:59.{dice.randrange(10**6):06}"


def a_moment(dice):
    day, _, era = a_day(dice).partition(" ")
    return f"{day} {a_clock(dice)} {era}"


def digits(dice):
    return f"{dice.randrange(-(10**30), 10**30)}e{dice.randrange(-30, 5)}"


# By type: values that drivers are known to merge, and a maker of others.
POSTGRESQL = {
    "date": (f"{DAYS};5874897-12-31", a_day),
    "timestamp": (MOMENTS, a_moment),
    "timestamptz": (MOMENTS, a_moment),
    "time": ("24:00;00:00;23:59:59.999999", a_clock),
    "timetz": ("24:00+00;00:00+00;02:00+02;02:00+02:00:01", lambda d: f"{a_clock(d)}-15:59"),
    "interval": (
        "1 mon;30 days;720:00;1 year;365 days;-1 mon +1 day;-1 day -1:00;178000000 years",
        lambda d: f"{d.randrange(-99, 99)} mon {d.randrange(-99, 99)} days {a_clock(d)}",
    ),
    "numeric": (f"{NUMBERS};0.10;1e400;1e-400", digits),
    "float8": (f"{NUMBERS};0.10000000000000002;5e-324;1.7976931348623157e308", digits),
    "real": (f"{NUMBERS};1234567;1234569;1e-45", digits),
    "json": (DOCUMENTS, digits),
    "jsonb": (DOCUMENTS, lambda d: f'{{"a": [{digits(d)}]}}'),
    "bytea": (r";\x00;\x0000;a", digits),
    "text": (";a;a ;None", digits),
    "inet": ("10.0.0.1;10.0.0.1/8;::ffff:10.0.0.1", lambda d: f"10.0.0.{d.randrange(256)}"),
    "date[]": ("{infinity};{9999-12-31};{NULL};{};[0:0]={infinity}", lambda d: f"{{{a_day(d)}}}"),
    "time[]": ("{24:00};{00:00};{{00:00}}", lambda d: f"{{{a_clock(d)}}}"),
    "interval[]": ("{1 mon};{30 days}", lambda d: f"{{{a_clock(d)}}}"),
    "float8[]": ("{NaN};{0.1};{0.10000000000000002}", lambda d: f"{{{digits(d)}}}"),
    "real[]": ("{NaN};{1234567};{1234569}", lambda d: f"{{{digits(d)}}}"),
    "timestamptz[]": ("{infinity};{9999-12-31}", lambda d: f'{{"{a_moment(d)}"}}'),
    "jsonb[]": ('{NULL};{"null"};{1};{1.00000000000000000001}', lambda d: f"{{{digits(d)}}}"),
    "money": ("0.01;92233720368547758.07;92233720368547758.06", lambda d: d.randrange(99)),
    "hstore": ('a=>NULL;a=>"NULL";', lambda d: f"a=>{digits(d)}"),
    "macaddr": ("08002b010203", lambda d: f"{d.getrandbits(48):012x}"),
    "point": ("(0.1,0);(0.10000000000000002,0)", lambda d: f"({digits(d)},0)"),
    "daterange": ("[2000-01-01,infinity);[2000-01-01,);empty", lambda d: f"[{a_day(d)},)"),
}
# The server's `=` takes a month for 30 days, and `point` and `json` have none.
AS_COMPARED = dict.fromkeys(("interval", "interval[]", "point"), "{}::text") | {"json": "{}::jsonb"}
ODD_SESSION = (
    "-c TimeZone=Asia/Kathmandu -c IntervalStyle=sql_standard -c extra_float_digits=-5 "
    "-c bytea_output=escape -c DateStyle=SQL,DMY"
)
ZERO_DAYS = "0000-00-00;2001-00-00;2001-02-00;2001-02-30;0000-01-01;0001-01-01;9999-12-31"
MYSQL = {
    "date": (ZERO_DAYS, lambda d: f"{d.randrange(10_000):04}-{d.randrange(13):02}-00"),
    "datetime(6)": (
        f"{ZERO_DAYS};0000-00-00 00:00:00.000001;9999-12-31 23:59:59.999999",
        lambda d: f"{d.randrange(10_000):04}-01-01 {a_clock(d)}",
    ),
    "time(6)": (
        "24:00:00;00:00:00;-00:00:00.000001;00:00:00.000001;838:59:59;-838:59:59",
        lambda d: f"{d.choice(['-', ''])}{d.randrange(8)}{a_clock(d)}",
    ),
    "decimal(65, 30)": ("0.1;0.100000000000000000000000000001", digits),
    "double": ("0.1;0.10000000000000002;5e-324;1.7976931348623157e308", digits),
}


def tables(store, types, seed):
    """Make two tables whose rows pair each known value with each, and then random ones."""
    dice, columns = random.Random(seed), []
    for known, make in types.values():
        values = [None, *known.split(";")]
        pairs = [(a, b) for a in values for b in values]
        while len(pairs) < 250:
            value = make(dice)
            pairs.append((value, dice.choice([value, make(dice)])))
        columns.append(pairs)
    shape = "id int PRIMARY KEY, " + ", ".join(f"c{n} {type_}" for n, type_ in enumerate(types))

    def rows(side):
        for id_, pairs in enumerate(zip(*columns, strict=True)):
            values = ("NULL" if pair[side] is None else f"'{pair[side]}'" for pair in pairs)
            yield f"({id_}, {', '.join(values)})"

    return [store.create(shape, ", ".join(rows(side))) for side in (0, 1)]


def differences(store, types, sides, differs):
    found = set()
    for n, type_ in enumerate(types):
        a, b = (AS_COMPARED.get(type_, "{}").format(f"{side}.c{n}") for side in "ab")
        both = f"{sides[0].table} a JOIN {sides[1].table} b USING (id)"
        ids = store.execute(f"SELECT id FROM {both} WHERE {differs.format(a, b)}")
        found |= {(str(id_), f"c{n}") for (id_,) in ids}
    return found


def breaks(source, target, sides, *, as_query, **options):
    if as_query:
        names = "query", "target_query"
        options |= {n: f"SELECT * FROM {s.table}" for n, s in zip(names, sides, strict=True)}
    else:
        options |= {"table": sides[0].table, "target_table": sides[1].table}
    result = recon_assets.diff(source, target, key="id", **options)
    assert result.outcome == "failed", str(result)
    found = result.breaks["key.id", "columns"].rows()
    return {(id_, column) for id_, columns in found for column in columns}


def engine_of(place, driver, **connect_args):
    url = f"{driver}:{place.location.partition(':')[2]}"
    return sa.create_engine(url, poolclass=sa.NullPool, connect_args=connect_args)


@pytest.fixture(
    scope="module", params=[1, *(pytest.param(n, marks=pytest.mark.heavy) for n in (2, 3))]
)
def postgresql(stores, request):
    sides = tables(stores.postgresql, POSTGRESQL, request.param)
    return sides, differences(stores.postgresql, POSTGRESQL, sides, "{} IS DISTINCT FROM {}")


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("as_query", [False, True], ids=["table", "query"])
@pytest.mark.parametrize("given", ["url", "engine", "connection"])
def test_postgresql_values_differ_just_where_the_server_says(postgresql, driver, as_query, given):
    sides, expected = postgresql
    odd = engine_of(sides[0], f"postgresql+{driver}", options=ODD_SESSION)
    with ExitStack() as cleanup:
        if given == "url":
            source = target = f"sqlalchemy+{odd.url}"
        elif given == "engine":
            source, target = odd, engine_of(sides[0], f"postgresql+{driver}")
        else:  # in the caller's transaction, and against Recon's own reader
            source, target = cleanup.enter_context(odd.connect()), sides[1].location
            settings = source.exec_driver_sql("SHOW ALL").all()
        assert breaks(source, target, sides, as_query=as_query) == expected
        if given == "connection":
            assert source.exec_driver_sql("SHOW ALL").all() == settings


@pytest.mark.parametrize("pushdown", ["always", "never"])
def test_the_own_reader_of_postgresql_agrees(postgresql, pushdown):
    sides, expected = postgresql
    url = sides[0].location
    assert breaks(url, url, sides, as_query=False, pushdown=pushdown) == expected


@pytest.mark.parametrize("server", ["mariadb", pytest.param("mysql", marks=pytest.mark.slow)])
def test_mysql_values_differ_just_where_the_server_says(stores, server):
    store = stores[server]
    [(mode,)] = store.execute("SELECT @@sql_mode")
    store.execute("SET sql_mode = 'ALLOW_INVALID_DATES'")
    sides = tables(store, MYSQL, 1)
    expected = differences(store, MYSQL, sides, "NOT CAST({} AS CHAR) <=> CAST({} AS CHAR)")
    store.execute(f"SET sql_mode = '{mode}'")
    # As mysqlclient does, this driver returns NULL for each date that Python does not have.
    nulling = converters.conversions | dict.fromkeys((7, 10, 12), lambda _: None)
    strict = engine_of(sides[0], "mysql+pymysql", conv=nulling, sql_mode="TRADITIONAL")
    with strict.connect() as connection:
        mode = connection.exec_driver_sql("SELECT @@sql_mode").one()
        for as_query in (False, True):
            for target in (strict, sides[1].location):
                assert breaks(connection, target, sides, as_query=as_query) == expected
        assert connection.exec_driver_sql("SELECT @@sql_mode").one() == mode


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize(
    ("type_", "value", "other"), [("date", "infinity", "9999-12-31"), ("time", "24:00", "00:00")]
)
def test_a_value_that_the_driver_would_round_is_a_break(stores, driver, type_, value, other):
    shape = f"id int PRIMARY KEY, v {type_}"
    sides = [stores.postgresql.create(shape, f"(1, '{v}')") for v in (value, other)]
    engine = engine_of(sides[0], f"postgresql+{driver}")
    assert breaks(engine, engine, sides, as_query=False) == {("1", "v")}


@pytest.mark.parametrize("driver", DRIVERS)
def test_every_type_of_the_server_is_fetched_by_proven_sql(stores, driver):
    types = stores.postgresql.execute(
        """SELECT format_type(oid, NULL) FROM pg_type
           WHERE typtype IN ('b', 'r', 'm') AND typnamespace = 'pg_catalog'::regnamespace
             AND typelem NOT IN (SELECT oid FROM pg_type WHERE typtype IN ('c', 'p'))"""
    )
    query = "SELECT " + ", ".join(f"NULL::{type_} AS c{n}" for n, (type_,) in enumerate(types))
    url = engine_of(Place(stores.postgresql.url), f"postgresql+{driver}").url
    with closing(open_table(Endpoint(f"sqlalchemy+{url}", query=query))) as table:
        fields = tuple(Field(column, own_type(column.type)) for column in table.columns)
        attributes = table._relation.attributes.values()
        assert all(map(table._dialect.specimen, attributes, fields))
        assert table.account(Selection(fields, 1)).unproven == {}
        assert len(fields) == len(types) > 100


def test_a_query_keeps_its_verdict_on_types_that_are_only_text_to_the_driver(stores):
    stores.postgresql.execute("CREATE TYPE weather AS ENUM ('dry', 'wet')")
    shape = "id int, a weather, b weather[], c money, d macaddr, e xml, f bit(2), g oid"
    sides = [
        stores.postgresql.create(
            shape, f"(1, '{a}', '{{{a}}}', 1, '08002b010203', '<a/>', '01', 1)"
        )
        for a in ("dry", "wet")
    ]
    engine = engine_of(sides[0], "postgresql+psycopg2")
    for target in (engine, sides[1].location):
        assert breaks(engine, target, sides, as_query=True) == {("1", "a"), ("1", "b")}


@pytest.mark.parametrize(
    ("type_", "value", "other_type", "other", "flags", "exit_"),
    [
        ("int[]", "{1,2}", "jsonb", "[1,2]", (), 0),
        ("int[]", "{1,2}", "text", "{1,2}", ("--cast", "v=text"), 0),
        ("real[]", "{0.1}", "float8[]", "{0.1}", (), 1),
    ],
)
def test_an_array_is_fetched_for_the_type_of_the_other_side(
    stores, type_, value, other_type, other, flags, exit_
):
    source = stores.postgresql.create(f"id int PRIMARY KEY, v {type_}", f"(1, '{value}')")
    target = stores.postgresql.create(f"id int PRIMARY KEY, v {other_type}", f"(1, '{other}')")
    url = engine_of(source, "postgresql+psycopg2").url
    assert diff(replace(source, location=f"sqlalchemy+{url}"), target, *flags).exit == exit_


def test_a_querys_ordinary_times_have_the_digests_that_stored_evidence_holds(stores):
    query = """SELECT 1 AS id, date '2020-01-02' AS d, time '03:04' AS t,
               timestamp '2020-01-02 03:04' AS s, timestamptz '2020-01-02 03:04Z' AS z"""
    engine = engine_of(Place(stores.postgresql.url), "postgresql+psycopg2")
    result = recon_assets.diff(engine, engine, query=query, target_query=query, key="id")
    assert result.to_dict()["digests"]["source"] == (  # as the first release computed it
        "sha256:9a588c134a2f28c9494700597cc48397fb52cdd6fafba066df28382d8d6ba547"
    )


class RoundingLoader(Loader):
    def load(self, data):
        return round(float(bytes(data)), 9)


@pytest.mark.parametrize(
    ("type_", "outcome", "unproven"), [("float8", "inconclusive", ["v"]), ("numeric", "failed", [])]
)
def test_a_callers_loader_that_rounds_is_caught_or_not_used(stores, type_, outcome, unproven):
    sides = [
        stores.postgresql.create(f"id int, v {type_}", f"(1, 0.1{'0' * 12}{n})") for n in (1, 2)
    ]
    with engine_of(sides[0], "postgresql+psycopg").connect() as connection:
        connection.connection.driver_connection.adapters.register_loader(type_, RoundingLoader)
        queries = [f"TABLE {side.table}" for side in sides]
        result = recon_assets.diff(
            connection, connection, query=queries[0], target_query=queries[1], key="id"
        )
    assert (result.outcome, result.to_dict()["accounts"]["source"]["unproven"]) == (
        outcome,
        unproven,
    )


@pytest.mark.parametrize("type_", ["date", "time", "timestamp"])
def test_the_known_answers_catch_a_fetch_that_is_left_to_psycopg2(stores, monkeypatch, type_):
    monkeypatch.setattr(
        postgresql_expressions,
        "_for_rules",
        lambda x, one, _: x if one.base == type_ else f"{x}::text",
    )
    table = stores.postgresql.create(f"id int PRIMARY KEY, v {type_}", "(1, NULL)")
    url = engine_of(table, "postgresql+psycopg2").url
    answer = diff(table, replace(table, location=f"sqlalchemy+{url}"))
    assert (answer.exit, answer.json["accounts"]["target"]["unproven"]) == (3, ["v"])


@pytest.mark.parametrize(
    ("engine", "type_", "clamped"),
    [
        ("postgresql", "date", "nullif(\"{}\", '5874897-12-31')"),
        ("postgresql", "timestamptz", "nullif(\"{}\", '0001-12-31 23:59:59Z BC')"),
        ("postgresql", "time", "nullif(\"{}\", '24:00')"),
        ("postgresql", "float8", "nullif(\"{}\", 'NaN')"),
        ("postgresql", "numeric", "nullif(\"{}\", 'Infinity')"),
        ("postgresql", "date[]", "array_replace(\"{}\", 'infinity', NULL)"),
        ("mariadb", "date", "IF(MONTH(`{0}`) = 0, NULL, `{0}`)"),
        ("mariadb", "time", "IF(`{0}` < 0, NULL, `{0}`)"),
    ],
)
def test_the_known_answers_catch_an_own_reader_that_loses_an_extreme(
    stores, monkeypatch, engine, type_, clamped
):
    module = {"postgresql": postgresql_expressions, "mariadb": mysql_expressions}[engine]
    column_sql = module.column_sql

    def spoilt(attribute, field):
        sql, name = column_sql(attribute, field), attribute.column.name
        if name in ("id", "n") or attribute.base.startswith("int"):
            return sql
        fetch = sql.fetch.replace(module.identifier(name), clamped.format(name))
        return replace(sql, fetch=fetch, lanes=None)

    monkeypatch.setattr(module, "column_sql", spoilt)
    sides = [stores[engine].create(f"id int PRIMARY KEY, v {type_}", "(1, NULL)") for _ in "ab"]
    answer = diff(*sides)
    assert (answer.exit, "came back as" in answer.said) == (3, True)


class Clamping(PGDialect_psycopg):
    """A dialect that Recon knows nothing of, whose driver gives its last day for any it lacks."""

    name, supports_statement_cache, last_day = "clamping", True, date.max

    def on_connect(self):
        last = self.last_day

        class Days(Loader):
            def load(self, data):
                text = bytes(data).decode()
                return min(date.fromisoformat(text), last) if len(text) == 10 else last

        return lambda connection: connection.adapters.register_loader("date", Days)


@pytest.mark.parametrize(
    ("last_day", "value", "exit_"),
    [
        (date.max, "9999-12-31", 0),
        (date.max, "infinity", 3),
        (date(2149, 6, 6), "2030-01-01", 0),
        (date(2149, 6, 6), "2200-01-01", 3),
    ],
)
def test_an_unknown_dialect_is_trusted_only_in_the_years_that_it_proves(
    stores, monkeypatch, last_day, value, exit_
):
    monkeypatch.setitem(sa.dialects.registry.impls, "clamping", lambda: Clamping)
    monkeypatch.setattr(Clamping, "last_day", last_day)
    shape = "id int PRIMARY KEY, v date"
    seen = value if exit_ == 0 else last_day
    source, target = (stores.postgresql.create(shape, f"(1, '{v}')") for v in (seen, value))
    location = str(engine_of(target, "clamping").url)
    assert diff(source, replace(target, location=location)).exit == exit_


@pytest.mark.parametrize(
    ("value", "cause"), [("'null'::json", "as NULL"), ("'infinity'::date", "as date")]
)
def test_an_unknown_dialects_query_is_refused_what_has_no_rule(stores, monkeypatch, value, cause):
    monkeypatch.setitem(sa.dialects.registry.impls, "clamping", lambda: Clamping)
    url = str(engine_of(Place(stores.postgresql.url), "clamping").url)
    queries = "--query", "SELECT 1 AS id, NULL AS v", "--target-query", f"SELECT 1 id, {value} v"
    answer = diff(url, url, *queries, "--key", "id")
    assert (answer.exit, cause in answer.said) == (3, True)


@pytest.mark.parametrize("as_query", [False, True], ids=["table", "query"])
def test_a_converter_of_sqlite3_is_not_applied(monkeypatch, as_query):
    monkeypatch.setitem(sqlite3.converters, "BOOLEAN", lambda text: text != b"0")
    sides = [Place("flags.db", name) for name in "ab"]
    engine = sa.create_engine(
        "sqlite:///flags.db", poolclass=sa.NullPool, connect_args={"detect_types": 1}
    )
    with engine.begin() as connection:
        for value, side in enumerate(sides, 1):
            connection.exec_driver_sql(f"CREATE TABLE {side.table} (id int, v BOOLEAN)")
            connection.exec_driver_sql(f"INSERT INTO {side.table} VALUES (1, {value})")
    assert breaks(engine, engine, sides, as_query=as_query) == {("1", "v")}


def test_a_text_factory_of_sqlite3_is_not_applied_and_is_put_back():
    with sa.create_engine("sqlite://").connect() as connection:
        for name, value in (("a", "x"), ("b", "X")):
            connection.exec_driver_sql(f"CREATE TABLE {name} AS SELECT 1 AS id, '{value}' AS v")
        driver = connection.connection.driver_connection
        driver.text_factory = folding = lambda text: text.decode().lower()
        sides = [Place("", name) for name in "ab"]
        assert breaks(connection, connection, sides, as_query=False) == {("1", "v")}
        assert driver.text_factory is folding


@pytest.mark.parametrize(
    ("form", "count", "text"),
    [
        (trino.form_of("date"), 2**31 - 1, "5881580-07-11"),
        (trino.form_of("date"), 1 - 2**31, "-5877641-06-24"),
        (trino.form_of("timestamp(6)"), 2**63 - 1, "294247-01-10T04:00:54.775807"),
    ],
)
def test_a_warehouses_last_day_is_not_infinity(form, count, text):
    field = Field(Column("v", form.type, ""), form.type)
    cells = form.read(pa.array([count, None, 0]), field)
    last, null, first = values.show(cells, form.type).to_pylist()
    assert (last, null, first[:10]) == (text, None, "1970-01-01")
