"""An engine proves itself on the server: wrong checksums are not used, and a lossy fetch gives no
verdict. Each fault is planted in the SQL, as a server unlike the test server would have it."""

import re
from dataclasses import replace

import pytest

from recon_assets.engines.sql.mysql import expressions as mysql_expressions
from recon_assets.engines.sql.postgresql import expressions as postgresql_expressions
from recon_assets.engines.sql.postgresql import lanes, session
from tests.command import diff

EXPRESSIONS = {"postgresql": postgresql_expressions, "mariadb": mysql_expressions}
EVERY_TYPE = {
    "postgresql": """boolean, int2, int4, int8, oid, real, float8, numeric, numeric(1),
        numeric(3,3), numeric(18,2), numeric(60,20), numeric(3,-2), numeric(2,5), date, timestamp,
        timestamp(0), timestamptz(3), time(1), text, varchar(1), varchar(300), char(1), char(9),
        bpchar, name, "char", bytea, uuid, json, jsonb, interval, inet, int[], varchar(2)[],
        timetz, cidr, macaddr, macaddr8, money, hstore, int4range, int8range, numrange, daterange,
        tsrange, tstzrange, int4multirange, tstzmultirange, point, circle[], xml, money[],
        date[], timestamptz[], time(0)[], timetz[], interval[], real[], float8[], numeric[],
        numeric(3,1)[], interval year, timetz(0)""",
    "mariadb": """bool, tinyint, bigint, bigint unsigned, int(4) zerofill, bit(1), bit(64), year,
        float, float(7,2), double, decimal(1), decimal(65,30), decimal(4,4) unsigned, date,
        datetime, datetime(6), timestamp(2) NULL, time(3), char(1), varchar(300), text, enum('a'),
        set('a'), text CHARACTER SET latin1, varchar(9) CHARACTER SET utf16, binary(1), longblob,
        char(2) CHARACTER SET ascii, text CHARACTER SET sjis, varbinary(9), json, point""",
}
EVERY_TYPE["postgis"] = EVERY_TYPE["postgresql"].replace("hstore", "geometry, vector(2)")
EVERY_TYPE["mysql"] = EVERY_TYPE["mariadb"] + ", vector(3), geomcollection SRID 4326"
EVERY_TYPE["mariadb"] += ", uuid, inet4, inet6, geometrycollection"


@pytest.mark.parametrize(
    "engine",
    [
        *("postgresql", "mariadb"),
        pytest.param("mysql", marks=pytest.mark.slow),
        pytest.param("postgis", marks=pytest.mark.heavy),  # a later PostgreSQL, with more extremes
    ],
)
@pytest.mark.parametrize("flags", [(), ("--profile", "analytics")])
def test_every_type_is_proven_on_a_sound_server(stores, engine, flags):
    types = re.split(r",\s+", EVERY_TYPE[engine])
    columns = ", ".join(f"c{n} {type_}" for n, type_ in enumerate(types))
    shape, row = f"id int PRIMARY KEY, {columns}", "INSERT INTO $T (id) VALUES (1)"
    sides = [stores[engine].create(shape, "", row) for _ in range(2)]
    answer = diff(*sides, "--pushdown", "always", *flags)
    assert (answer.exit, [code for code in answer.codes if "unproven" in code]) == (0, [])


@pytest.mark.parametrize(
    "engine", ["postgresql", "mariadb", pytest.param("mysql", marks=pytest.mark.slow)]
)
def test_every_type_is_proven_through_sqlalchemy_and_in_a_query(stores, engine):
    types = re.split(r",\s+", EVERY_TYPE[engine])
    columns = ", ".join(f"c{n} {type_}" for n, type_ in enumerate(types))
    table = stores[engine].create(f"id int, {columns}", "", "INSERT INTO $T (id) VALUES (1)")
    url = table.location.replace("postgresql:", "postgresql+psycopg:").replace(
        "mysql:", "mysql+pymysql:"
    )
    side = replace(table, location=f"sqlalchemy+{url}")
    queries = [f"{flag}=SELECT * FROM {table.table}" for flag in ("--query", "--target-query")]
    for one, flags in ((side, []), (side, queries), (table, queries)):
        answer = diff(one, one, "--key", "id", *flags)
        assert (answer.exit, answer.json["accounts"]["source"]["unproven"]) == (0, []), answer.said


def spoil(monkeypatch, engine, change):
    """Change the SQL of every column of text, whatever relation it is read from."""
    column_sql = EXPRESSIONS[engine].column_sql

    def spoilt(attribute, field):
        sql = column_sql(attribute, field)
        return change(sql) if attribute.base == "varchar" else sql

    monkeypatch.setattr(EXPRESSIONS[engine], "column_sql", spoilt)


def differing_in_case(stores, engine):
    shape = "id int PRIMARY KEY, v varchar(9), n int"
    return [stores[engine].create(shape, f"(1, '{v}', 1)") for v in ("a", "A")]


@pytest.mark.parametrize("engine", EXPRESSIONS)
def test_a_fetch_that_loses_anything_gives_no_verdict(stores, monkeypatch, engine):
    spoil(monkeypatch, engine, lambda sql: replace(sql, fetch=f"lower({sql.fetch})", lanes=None))
    sides = differing_in_case(stores, engine)
    answer = diff(*sides)
    assert (answer.exit, answer.json["accounts"]["target"]["unproven"]) == (3, ["v"])
    assert "the test value 'A' came back as 'a'" in answer.said
    assert diff(*sides, "--exclude", "v").breaks == {}


@pytest.mark.parametrize(
    ("setting", "value", "type_"),
    [("IntervalStyle", "iso_8601", "interval"), ("extra_float_digits", "0", "point")],
)
def test_a_setting_that_changes_the_text_gives_no_verdict(
    stores, monkeypatch, setting, value, type_
):
    monkeypatch.setitem(session._SETTINGS, setting, value)  # as a pooler that drops it would
    table = stores.postgresql.create(f"id int PRIMARY KEY, v {type_}", "(1, NULL)")
    answer = diff(table, table)
    assert (answer.exit, answer.json["accounts"]["source"]["unproven"]) == (3, ["v"])


@pytest.mark.parametrize("engine", EXPRESSIONS)
def test_a_checksum_that_is_wrong_is_not_used(stores, monkeypatch, engine):
    part = {"postgresql": "bodies", "mariadb": "body"}[engine]
    spoil(monkeypatch, engine, lambda sql: replace(sql, lanes=replace(sql.lanes, **{part: None})))
    answer = diff(*differing_in_case(stores, engine), "--pushdown", "always")
    assert (answer.breaks, "checksums_unproven" in answer.codes) == ({"field_divergence": 1}, True)


def test_a_checksum_that_is_wrong_only_for_a_full_range_is_not_used(stores, monkeypatch):
    dropping = "CASE WHEN count(*) % 1024 > 0 THEN string_agg({0}, NULL) ELSE min({0}) END".format
    joined = lanes.joined
    monkeypatch.setattr(lanes, "joined", lambda x: dropping(x) if x.endswith("text") else joined(x))
    rows = "SELECT n, 'a' FROM generate_series(1, 9000) n"
    source = stores.postgresql.create("id int PRIMARY KEY, v varchar(9)", rows)
    target = stores.postgresql.create(
        "id int PRIMARY KEY, v varchar(9)", rows, "UPDATE $T SET v = 'b' WHERE id = 5"
    )
    assert diff(source, target, "--pushdown", "always").breaks == {"field_divergence": 1}
