"""The rules for types, by example and against an oracle: the values that real servers store."""

import random
from contextlib import closing
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import product

import pytest

from tests.command import diff
from tests.compare.structure.copies import (
    REFUSED,
    connect,
    copies_fixture,
    database,
    each_of,
    kept,
    lost,
    reply_of,
    unproven,
)
from tests.databases import execute

UUID = "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"


def put(value, read="count(*)"):
    return f"INSERT INTO $ VALUES ({value}); SELECT {read} FROM $"


def enum(labels, column="v $_e"):
    return f"CREATE TYPE $_e AS ENUM ({labels}) => {column}"


STATES = "v enum('open', 'held (tax)')"
BOTH = "'open', 'held (tax)'"
COPIES = [
    lost("type", "my pg", "v smallint unsigned", "v int", put(-1)),
    kept("type", "my pg", "v smallint unsigned", "v int CHECK (v >= 0)", put(-1)),
    lost("type", "my pg", "v smallint unsigned", "v smallint CHECK (v >= 0)", put(65535)),
    lost("type", "my pg", "v decimal(5, 2) unsigned", "v numeric(5, 2)", put(-1)),
    kept("type", "my pg", "v bigint unsigned", "v numeric(20) CHECK (v >= 0)", put(2**64 - 1)),
    lost("type", "pg my", "v int", "v bigint unsigned", put(-1)),
    kept("type", "pg my", "v bigint CHECK (v BETWEEN 0 AND 255)", "v tinyint unsigned", put(255)),
    unproven("type", "my pg", "v smallint unsigned", "v int CHECK (v BETWEEN 0 AND 9)"),
    lost("type", "my pg", "v varchar(4)", "v text CHECK (length(v) <= 3)", put("'abcd'")),
    kept("type", "my pg", "v varchar(4)", "v text CHECK (length(v) <= 4)", put("'abcd'")),
    lost("type", "pg my", "v float8", "v double unsigned", put(-1)),
    kept("type", "my pg", "v tinyint(1)", "v boolean", put("true")),
    kept("type", "pg my", "v boolean", "v tinyint(1)", put("true")),
    kept("type", "my pg", "v bit(1)", "v boolean", put("true")),
    kept("type", "my pg", "v year", "v integer", put(2155)),
    lost("type", "my pg", "v tinyint", "v boolean", put("'2'")),
    lost("type", "my pg", "v decimal(5, 2)", "v real", put("0.1", "sum(v * 3) = 0.3")),
    lost("type", "my pg", "v decimal(5, 2)", "v float8", put("0.1", "sum(v * 3) = 0.3")),
    lost("type", "pg my", "v numeric(10, 2)", "v decimal(38)", put("12.25", "v")),
    lost("type", "my my", "v double", "v double(7, 2)", put("0.125", "v")),
    unproven("type", "pg pg", "v int", "v bigint", put(1)),
    kept("type", "my pg", "v datetime", "v timestamptz", put("'9999-12-31'")),
    lost("type", "pg pg", "v timestamptz", "v timestamp", put("'2020-01-01 00:00+05'", "v::date")),
    unproven("type", "pg my", "v timestamptz", "v datetime(6)"),
    lost("type", "my pg", "v time", "v time", put("'100:00:00'")),
    unproven("type", "my pg", "v time", "v interval", put("'100:00:00'")),
    lost(
        "type", "my my", *(f"v varchar(9) CHARSET utf8mb{n}" for n in (4, 3)), put("'\U0001f600'")
    ),
    lost("type", "my my", *(f"v varchar(9) CHARSET latin{n}" for n in (1, 2)), put("'ñ'")),
    lost("type", "pg my", "v varchar(9)", "v char(9)", put("'a '", "v")),
    kept("type", "my pg", "v char(9)", "v varchar(9)", put("'a'", "v")),
    lost("type", "my my", "v binary(2)", "v binary(3)", put("'ab'", "v")),
    kept("type", "my pg", STATES, enum(BOTH), put("'held (tax)'")),
    lost("type", "my pg", STATES, enum("'open', 'held (tax'"), put("'held (tax)'")),
    lost("type", "my pg", STATES, enum(f"{BOTH}, 'more'"), put("'more'")),
    lost(
        "type",
        "my pg",
        STATES,
        enum("'held (tax)', 'open'"),
        "INSERT INTO $ VALUES ('open'), ('held (tax)'); SELECT v FROM $ ORDER BY v",
    ),
    kept("type", "my pg", STATES, f"v text CHECK (v IN ({BOTH}))", put("'more'")),
    lost("type", "my pg", STATES, f"v varchar(4) CHECK (v IN ({BOTH}))", put("'held (tax)'")),
    lost("type", "my pg", STATES, "v text", put("'more'")),
    unproven("type", "my pg", STATES, "v text CHECK (v ~ '^(open|held)')", put("'more'")),
    kept("type", "pg my", enum(BOTH), STATES, put("'more'")),
    lost("type", "pg my", "v text", STATES, put("'more'")),
    unproven("type", "my pg", "v set('a', 'b')", enum("'a', 'b'", "v $_e[]")),
    lost("type", "my pg", "v set('a', 'b')", enum("'a'", "v $_e[]")),
    lost("type", "my pg", "v set('a', 'b')", "v text", put("'c'")),
    lost("type", "my my", "v set('a', 'b')", "v enum('a', 'b')", put("'a,b'")),
    kept("type", "my pg", "v json", "v jsonb", put("'{'")),
    lost("type", "my pg", "v json", "v text", put("'{'")),
    lost("type", "my pg", "v longtext", "v jsonb", put("'{'")),
    lost("type", "pg pg", "v json", "v jsonb", put("'[1,2]'", "v::text")),
    lost("type", "pg pg", "v timestamp", "v timestamptz", put("'2020-01-01 00:00+05'", "v::date")),
    lost("type", "pg pg", "v interval", "v interval(0)", put("'0.5 s'", "v")),
    lost("type", "pg pg", "v varbit(8)", "v varbit(4)", put("'10101'")),
    unproven("type", "pg pg", "v varbit(4)", "v varbit(8)", put("'1010'")),
    lost("type", "pg pg", "v int8range", "v int4range", put(f"'[0,{2**31})'")),
    lost("type", "my pg", "v bit(8)", "v bit(4)", put("B'10101010'")),
    lost("type", "pg pg", "v inet", "v cidr", put("'192.0.2.1/24'")),
    lost("type", "lite lite", "v text", "v numeric", put("'007'", "v")),
    unproven("type", "pg my", "v numeric", "v decimal(65, 30)", put("0.125")),
    kept("type", "my pg", "v int unsigned", "v bigint CHECK (v > -1)", put(-1)),
    kept("type", "my pg", "v bigint unsigned", "v numeric(20) CHECK (v > -1)", put(-1)),
    kept("type", "my pg", "v enum('a', 'b')", "v text CHECK (v = 'a' OR v = 'b')", put("'c'")),
    kept("type", "pg my", "v uuid", "v uuid", put("'x'")),
    unproven("type", "pg my", "v uuid", "v char(36)", put(UUID)),
    lost("type", "pg my", "v uuid", "v char(30)", put(UUID)),
    lost("type", "pg pg", "v uuid", "v text", put("'x'")),
    lost("type", "pg pg", "v int[]", "v smallint[]", put("'{70000}'")),
    lost("type", "pg pg", "v text[]", "v varchar(2)[]", put("'{abc}'")),
    kept("type", "duck pg", "v int[]", "v bigint[]"),
    unproven("type", "pg my", "v int[]", "v json"),
    unproven("type", "pg my", "v inet", "v inet6"),
    lost("type", "lite pg", "v integer", "v integer", put(2**31)),
    kept("type", "lite pg", "v integer", "v bigint", put(2**63 - 1)),
    unproven("type", "lite pg", "v varchar(4)", "v varchar(4)", put("'abcd'")),
    lost("type", "lite pg", "v varchar(4)", "v varchar(3)", put("'abcd'")),
    kept("type", "lite pg", "v varchar(4)", "v text", put("'abcde'")),
    unproven("type", "lite pg", "v datetime", "v timestamp", put("'2020-01-01'")),
    unproven("type", "lite pg", "v", "v text"),
    lost(
        "type",
        "pg lite",
        "v numeric(20, 2)",
        "v decimal(20, 2)",
        put("123456789012345678.25", "CAST(v AS text)"),
    ),
    unproven("type", "pg lite", "v numeric(8, 2)", "v decimal(8, 2)", put("0.25", "v")),
    kept("type", "pg lite", "v varchar(9)", "v varchar(1)", put("'abc'", "v")),
]
copies = copies_fixture(COPIES)


@each_of(COPIES)
def test_a_type_is_judged_by_what_the_servers_store(copies, copy):
    copies.check(copy)


@pytest.mark.parametrize("is_reversed", [False, True])
def test_the_fields_of_documents_have_no_type_to_compare(stores, is_reversed):
    sides = stores.postgresql.create("id int", "(1)"), stores.mongodb.create([{"id": 1}])
    found = diff(*sides[:: -1 if is_reversed else 1], "--key", "id", "--structure").json
    assert ["id"] in [x["columns"] for x in found["structure_not_compared"] if x["kind"] == "type"]


# The types of each family by engine. `{p}` is a precision, `{s}` a scale and `{n}` a length.
_MYSQL = {
    "number": "tinyint|smallint|mediumint|int|bigint|tinyint unsigned|smallint unsigned"
    "|int unsigned|bigint unsigned|decimal({p},{s})|decimal({p},0)|float|double",
    "instant": "date|datetime({s})|timestamp({s}) NULL",
    "time": "time({s})",
    "text": "varchar({n})|char({n})|tinytext|text|longtext|varchar({n}) CHARSET utf8mb3"
    "|varchar({n}) CHARSET latin1|varchar({n}) CHARSET ascii|tinytext CHARSET latin1",
}
TYPES = {
    "postgresql": {
        "number": "smallint|int|bigint|numeric({p},{s})|numeric({p})|numeric|real|float8",
        "instant": "date|timestamp({s})|timestamp",
        "time": "time({s})",
        "text": "varchar({n})|text",
    },
    "mariadb": _MYSQL,
    "mysql": _MYSQL,
    "duckdb": {
        "number": "tinyint|smallint|int|bigint|uinteger|ubigint|decimal({p},{s})|float|double",
        "instant": "date|timestamp|timestamp_s|timestamp_ms",
        "time": "time",
        "text": "text",
    },
    "sqlite": {"number": "integer|smallint|real", "text": "text|varchar({n})"},
}
SIZES = {"p": (6, 10, 19, 20), "s": (0, 2, 6), "n": (3, 80, 200)}
EDGES = {
    "number": [
        *(2**bits - 1 for bits in (7, 8, 15, 16, 23, 31, 32, 63, 64)),
        *(-(2**bits) for bits in (0, 7, 15, 23, 31, 63)),
        *(10**digits - 1 for digits in (4, 6, 8, 10, 13, 14, 17, 18, 19, 20, 30)),
        *map(Decimal, ("0.5", "0.01", "0.000001", "0.123456789012", "1.5e-30", "1e30", "1e300")),
    ],
    "instant": [
        *(datetime(year, 6, 1) for year in (1000, 1971, 2037, 9999)),
        *(datetime(2020, 1, 1, 1, 1, 1, micros) for micros in (0, 10_000, 1000, 1)),
    ],
    "time": [
        *(timedelta(hours=hours) for hours in (23, 838)),
        *(timedelta(microseconds=micros) for micros in (10_000, 1)),
    ],
    "text": [
        "a ",
        *(letter * times for letter in "aé漢\U0001f600" for times in (1, 3, 80, 200)),
        *("a" * times for times in (255, 65_535, 65_536)),
    ],
}


def spelled(value):
    if isinstance(value, timedelta):
        return f"{value // timedelta(hours=1)}:00:00.{value.microseconds:06}"
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def is_unchanged(value, stored):
    if type(stored) is date:
        stored = datetime.combine(stored, time())
    elif isinstance(stored, time):
        stored = datetime.combine(date.min, stored) - datetime.min
    return value == (Decimal(repr(stored)) if isinstance(stored, float) else stored)


def is_declared(type_, stored):
    """SQLite also puts a float into a column of integers, which Recon takes at its word."""
    return not (isinstance(stored, float) and "int" in type_)


def held(cursor, type_, family):
    """Return the edge values that a column of this type gives back unchanged."""
    cursor.execute(f"CREATE TEMPORARY TABLE probe (v {type_})")
    found = set()
    for value in EDGES[family]:
        insert = f"INSERT INTO probe VALUES ('{spelled(value)}')"
        rows = reply_of(cursor, "DELETE FROM probe", insert, "SELECT v FROM probe")
        if rows != REFUSED and is_unchanged(value, rows[0][0]) and is_declared(type_, rows[0][0]):
            found.add(value)
    cursor.execute("DROP TABLE probe")
    return found


def is_floating(type_):
    return type_.startswith(("real", "float", "double"))


@pytest.mark.covering("source", "target", one_in=5)
@pytest.mark.parametrize(("source", "target"), list(product(TYPES, repeat=2)))
def test_a_kept_type_holds_each_edge_value_and_a_lost_one_has_a_witness(
    stores, tmp_path, source, target
):
    rng, engines = random.Random(f"{source} {target}"), (source, target)

    def any_type(engine, family):
        sizes = {name: rng.choice(values) for name, values in SIZES.items()}
        return rng.choice(TYPES[engine][family].split("|")).format(**sizes)

    shared = [
        family for family in ("number", "text", *EDGES) if all(family in TYPES[x] for x in engines)
    ]
    families = rng.choices(shared, k=40)
    types = [[any_type(engine, family) for family in families] for engine in engines]
    sides, holds = [database(stores, engine, tmp_path) for engine in engines], []
    for side, own in zip(sides, types, strict=True):
        execute(side, f"CREATE TABLE t ({', '.join(f'c{n} {x}' for n, x in enumerate(own))})")
        with closing(connect(side)) as connection:
            cursor = connection.cursor()
            holds.append({x: held(cursor, x, f) for x, f in set(zip(own, families, strict=True))})
    found = diff(*sides, "--structure").json
    losses, doubts = (
        {one["columns"][0] for one in found[key] if one["kind"] == "type"}
        for key in ("structure", "structure_not_compared")
    )
    wrong = []
    for n, (old, new) in enumerate(zip(*types, strict=True)):
        dropped = holds[0][old] - holds[1][new]
        takes_a_sign = -1 in holds[1][new] - holds[0][old]
        if f"c{n}" in losses:
            drops_zone = old.endswith("NULL") > new.endswith(
                "NULL"
            )  # only MySQL's TIMESTAMP has one
            if not (dropped or takes_a_sign or drops_zone or is_floating(new) > is_floating(old)):
                wrong.append(("lost", old, new))
        elif f"c{n}" not in doubts and (dropped or takes_a_sign):
            wrong.append(("kept", old, new, [spelled(one)[:20] for one in dropped]))
    assert wrong == []
