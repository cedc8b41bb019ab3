import time
from dataclasses import replace

import psycopg
import pytest

from recon_assets.engines.sql.postgresql import catalog
from tests.command import Place, diff
from tests.faults import record, tap
from tests.projects import write_profile
from tests.servers import certificates, postgresql

ROWS = "SELECT n, n * 2 FROM generate_series(1, 50) AS n"
ALWAYS = "--pushdown", "always", "--range-rows", 7


@pytest.fixture
def pg(stores):
    return stores.postgresql


@pytest.fixture
def table(pg):
    return pg.create("id int PRIMARY KEY, v int", ROWS)


@pytest.mark.parametrize(
    "statements",
    [
        ["CREATE VIEW $T_x AS SELECT * FROM $T"],
        ["CREATE MATERIALIZED VIEW $T_x AS SELECT * FROM $T", "CREATE INDEX ON $T_x (id)"],
        [
            "CREATE TABLE $T_x (id int PRIMARY KEY, v int) PARTITION BY HASH (id)",
            "CREATE TABLE $T_0 PARTITION OF $T_x FOR VALUES WITH (MODULUS 2, REMAINDER 0)",
            "CREATE TABLE $T_1 PARTITION OF $T_x FOR VALUES WITH (MODULUS 2, REMAINDER 1)",
            "INSERT INTO $T_x SELECT * FROM $T",
        ],
    ],
    ids=["view", "materialized view", "partitioned table"],
)
def test_each_kind_of_relation_is_checksummed_in_sql(pg, stores, statements):
    base = pg.create("id int PRIMARY KEY, v int", ROWS, *statements)
    copy = stores.parquet.create(
        "id int, v int", "SELECT n, n * 2 + (n = 9)::int FROM range(1, 51) t(n)"
    )
    answer = diff(replace(base, table=f"{base.table}_x"), copy, "--key", "id", *ALWAYS)
    assert (answer.breaks, answer.codes) == ({"field_divergence": 1}, [])


@pytest.mark.parametrize(
    ("type_", "values"),
    [
        ("int2", "-32768, 0, 32767"),
        ("oid", "0, 4294967295"),
        (
            "numeric",
            "'NaN', 'Infinity', '-Infinity', 1e60, 0.1234567890123, -0.5, 9223372036854.775807",
        ),
        ("numeric(8, 3)", "'NaN', 0.001, -99999.999"),
        ("float4", "'NaN', 'Infinity', '-Infinity', '-0', 0.1, 1e-45"),
        ("date", "'infinity', '-infinity', '4713-01-01 BC', '5874897-12-31', '2000-01-01'"),
        ("timestamptz", "'infinity', '-infinity', '0044-03-15 BC', '294276-12-31', '2030-01-01'"),
        ("time", "'00:00', '24:00', '12:00:00.000001'"),
        ("char(3)", "'', 'a', ' a'"),
        ("varchar(2000)", "repeat('\u20ac', 2000), repeat('\u20ac', 1365), ''"),
        ("interval", "'1 day', '24 hours', '-1 mon'"),
        ("inet", "'10.0.0.1', '10.0.0.1/8', '::1'"),
        ("bit varying", "'', '0', '00'"),
        ("json", """'{"a":1,"a":2}', '{"a":2}', 'null', '1e400'"""),
        ("text[]", """'{}', '{NULL}', '{"NULL"}', '{"a,b"}', '{a,b}', '{{a},{b}}'"""),
    ],
)
def test_every_value_is_told_from_every_other_by_sql_and_by_arrow(pg, type_, values):
    listed = f"ARRAY[{values}, NULL]::{'text' if type_.endswith(']') else type_}[]"
    pairs = (
        f"SELECT i * 100 + j, $V::{type_} FROM unnest({listed}) WITH ORDINALITY AS a (x, i), "
        f"unnest({listed}) WITH ORDINALITY AS b (y, j)"
    )
    shape = f"id int PRIMARY KEY, v {type_}"
    source, target = (pg.create(shape, pairs.replace("$V", side)) for side in "xy")
    [(count,)] = pg.execute(f"SELECT cardinality({listed})")
    answers = [
        diff(source, target, "--range-rows", 3, "--pushdown", p) for p in ("always", "never")
    ]
    assert answers[0].breaks == answers[1].breaks == {"field_divergence": count * (count - 1)}
    assert answers[0].json["digests"] == answers[1].json["digests"]


@pytest.mark.parametrize(
    ("type_", "key"),
    [
        ("int8", "n * n"),
        ("numeric(9, 2)", "n / 4.0"),
        ("date", "date '2030-01-01' + n"),
        ("timestamp(3)", "timestamp '2030-01-01' + n * interval '1 ms'"),
        ("uuid", "md5(n::text)::uuid"),
    ],
)
@pytest.mark.parametrize("range_rows", [1, 5, 7])
def test_a_primary_key_is_cut_into_the_same_ranges_as_any_other(pg, type_, key, range_rows):
    rows = f"SELECT {key} FROM generate_series(1, 20) AS n"
    keyed, plain = (
        pg.create(f"id {type_} {constraint}", rows) for constraint in ("PRIMARY KEY", "")
    )
    answers = (diff(source, keyed, "--range-rows", range_rows) for source in (keyed, plain))
    assert len({answer.json["digests"]["source"] for answer in answers}) == 1


def test_a_child_table_can_repeat_its_parents_primary_key(pg):
    child = "CREATE TABLE $T_child (PRIMARY KEY (id)) INHERITS ($T)"
    table = pg.create(
        "id int PRIMARY KEY, v int", ROWS, child, "INSERT INTO $T_child VALUES (1, 0)"
    )
    assert "duplicate_key" in diff(table, table, *ALWAYS).codes


def test_domains_and_enums_are_read_as_what_they_hold(pg, stores):
    pg.execute("CREATE TYPE mood AS ENUM ('up', 'down')", "CREATE DOMAIN cents AS numeric(9, 2)")
    source = pg.create("id int PRIMARY KEY, m mood, c cents", "(1, 'up', 1.5), (2, 'down', 2)")
    target = stores.csv.create("id,m,c\n1,up,1.50\n2,up,2\n")
    assert diff(source, target).json["columns"] == {"m": 1}


@pytest.mark.parametrize("as_query", [False, True], ids=["table", "query"])
@pytest.mark.parametrize("rules", [{}, {"null_values": ["0"]}], ids=["exact", "with a rule"])
def test_types_that_the_driver_does_not_know_are_read_whole(pg, stores, as_query, rules):
    bases = "bool", "int8", "float4", "bytea"
    place = pg.create(
        "id int PRIMARY KEY",
        "",
        *(f"CREATE DOMAIN $T_{base} AS {base}" for base in bases),
        *(f"ALTER TABLE $T ADD a_{base} $T_{base}" for base in bases),
        "CREATE TYPE $T_mood AS ENUM ('up', 'down'); CREATE TYPE $T_pair AS (a int, b text)",
        "ALTER TABLE $T ADD mood $T_mood, ADD moods $T_mood[], ADD pair $T_pair",
        "INSERT INTO $T SELECT n, true, -7, 0.5, 'x', 'up', '{up}', '(1,a)' "
        "FROM generate_series(1, 2) AS n",
    )
    copy = stores.parquet.create(
        "id int, a_bool bool, a_int8 int8, a_float4 float4, a_bytea blob, "
        "mood text, moods text[], pair text",
        "(1, true, -7, 0.5, 'x', 'up', ['up'], '(1,a)'), "
        "(2, false, 7, 1.5, 'y', 'down', ['down'], '(1,b)')",
    )
    side = ("--query", f"TABLE {place.table}") if as_query else ()
    source = replace(place, table=None) if as_query else place
    names = *(f"a_{base}" for base in bases), "mood", "moods", "pair"
    profile = write_profile(columns=dict.fromkeys(names, rules))
    answer = diff(source, copy, "--key", "id", "--cast", "pair=text", *side, *profile)
    assert answer.json["columns"] == dict.fromkeys(names, 1)


def test_a_type_with_no_rule_is_unsupported_until_it_is_excluded(pg):
    table = pg.create("id int PRIMARY KEY, spot point", "(1, '(1,2)')")
    copy = pg.create("id int PRIMARY KEY, spot text", "(1, '(1,2)')")
    answer = diff(table, copy)
    assert (answer.exit, answer.json["outcome"]) == (3, "unsupported")
    assert "'spot' is of type point" in answer.said
    assert diff(table, copy, "--exclude", "spot").breaks == {}


def test_digests_depend_on_no_setting_or_encoding_of_the_server(pg):
    roots = set()
    odd = {"TimeZone": "Asia/Kathmandu", "DateStyle": "German", "extra_float_digits": "-9"}
    for options, settings in (("", {}), ("ENCODING 'LATIN1' LOCALE 'C'", odd)):
        url = pg.database(options)
        with psycopg.connect(url, autocommit=True, client_encoding="utf8") as connection:
            connection.execute(
                "CREATE TABLE t (id int PRIMARY KEY, s text, at timestamptz[], f float8[]);"
                "INSERT INTO t VALUES (1, 'se\u00f1or', '{2030-01-02 03:04+05}', '{0.1234567891}')"
            )
            for name, value in settings.items():
                connection.execute(
                    f"ALTER DATABASE {connection.info.dbname} SET {name} = '{value}'"
                )
        roots |= {diff(Place(url, "t"), Place(url, "t"), *ALWAYS).json["digests"]["source"]}
    assert len(roots) == 1


def test_names_are_quoted(pg):
    pg.execute(
        'CREATE SCHEMA "a.b"',
        'CREATE TABLE "a.b"."x""; --" ("i""d" text COLLATE "C" PRIMARY KEY, "$1 %s" int)',
        """INSERT INTO "a.b"."x""; --" VALUES ('''); --', 1), ('\\', 2), ('\\''', 3)""",
    )
    table = Place(pg.url, '"a.b"."x""; --"')
    answer = diff(table, table, "--range-rows", 1, "--pushdown", "always")
    assert (answer.breaks, answer.json["rows"]["source"], answer.codes) == ({}, 3, ["same_table"])


def test_a_bound_that_postgresql_cannot_hold_makes_it_scan(pg, stores):
    source = stores.parquet.save({"id": ["a", "a\0b", "b"]})
    target = pg.create('id text COLLATE "C" PRIMARY KEY', "('a'), ('b')")
    assert diff(source, target, "--range-rows", 1).breaks == {"missing": 1}


def test_select_is_the_only_right_needed(pg, table):
    assert diff(pg.as_user(table, "GRANT SELECT ON $T TO $U"), table, *ALWAYS).breaks == {}


def test_no_right_to_read_is_a_refusal(pg, table):
    assert "needs SELECT" in diff(pg.as_user(table), table).refusal


def test_rows_that_a_policy_can_hide_give_no_verdict(pg, table):
    limited = pg.as_user(
        table,
        "GRANT SELECT ON $T TO $U",
        "ALTER TABLE $T ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY few ON $T USING (id < 5)",
    )
    answer = diff(limited, limited)
    assert (answer.exit, set(answer.codes)) == (3, {"row_level_security"})


def test_a_filter_cannot_write(pg, table):
    pg.execute(
        f"CREATE FUNCTION {table.table}_wipe() RETURNS bool LANGUAGE sql "
        f"AS 'DELETE FROM {table.table}; SELECT true'"
    )
    assert diff(table, table, "--where", f"{table.table}_wipe()").exit == 3
    assert diff(table, table, "--where", f"true); DELETE FROM {table.table}; SELECT (1").exit == 2
    assert pg.execute(f"SELECT count(*) FROM {table.table}") == [(50,)]


def test_a_filter_limits_both_sides_and_is_reported(pg, table):
    copy = pg.create("id int PRIMARY KEY, v int", ROWS, "DELETE FROM $T WHERE id > 40")
    answer = diff(table, copy, "--where", "id <= 20 OR id = 41 -- recent", *ALWAYS)
    assert (answer.breaks, answer.json["rows"]) == ({"missing": 1}, {"source": 21, "target": 20})
    assert answer.json["source"]["where"].startswith("id <= 20")


def test_one_connection_is_enough(pg, table, stores):
    limited = pg.as_user(table, "GRANT SELECT ON $T TO $U", "ALTER ROLE $U CONNECTION LIMIT 1")
    assert diff(limited, table, "-j", 4, "--range-rows", 1).breaks == {}


def test_a_connection_that_is_always_cut_gives_no_verdict(pg, table, monkeypatch):
    reader = pg.as_user(table, "GRANT SELECT ON $T TO $U")
    user = reader.location.split("//")[1].split(":")[0]

    def after_the_cut(real, *args, **options):
        pg.execute(
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{user}'"
        )
        return real(*args, **options)

    tap(monkeypatch, reader, checksums=after_the_cut)
    monkeypatch.setattr("recon_assets.compare.execution.scheduler._MOST_IN_A_ROW", 2)
    answer = diff(reader, table, *ALWAYS)
    assert (answer.exit, answer.codes[:3]) == (3, ["dead_letter", "dead_letter", "read_failed"])


def test_tls_options_in_the_url_are_honoured(table, tmp_path):
    certificates.authority().cert_pem.write_to_path(tmp_path / "ca.pem")
    certificates.trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    verified = f"{table.location}?sslmode=verify-full&sslrootcert={tmp_path}"
    assert diff(replace(table, location=f"{verified}/ca.pem"), table).breaks == {}
    assert "certificate" in diff(replace(table, location=f"{verified}/other.pem"), table).refusal


@pytest.mark.parametrize("index", [["CREATE UNIQUE INDEX ON $T (id)"], []], ids=["seek", "scan"])
@pytest.mark.parametrize("pushdown", ["always", "never"])
@pytest.mark.parametrize(
    "change",
    [
        "n = 'NaN'",
        "i = 9223372036854775807",
        "t = repeat('é', 2049)",
        "t = repeat('x', 256)",
        "f = -1e300",
    ],
)
def test_a_rare_value_far_into_a_table_is_read_whole(pg, index, pushdown, change):
    shape = "id int, n numeric(9, 2), i bigint, t text, f float8"
    rows = "SELECT n, n / 7.0, -n, nullif(repeat('é', n % 9), 'é'), nullif(n, 3)"
    rows += " FROM generate_series(1, 3000) n"
    rare = f"UPDATE $T SET {change} WHERE id = 2500"
    table = pg.create(shape, rows, "DELETE FROM $T WHERE id BETWEEN 200 AND 1500", rare, *index)
    flags = "--key", "id", "--range-rows", 100, "--pushdown", pushdown
    streamed = "--target-query", f"SELECT id + 0 AS id, n, i, t, f FROM {table.table}"
    answer = diff(table, Place(table.location), *flags, *streamed)
    assert (answer.breaks, answer.json["rows"]["source"]) == ({}, 1699)
    assert answer.json["digests"]["source"] == answer.json["digests"]["target"]


@pytest.mark.parametrize(
    ("stored_by", "flags", "scans"),
    [
        ("md5(n::text)", [], 1),
        ("md5(n::text)", ["--pushdown", "always"], 0),
        ("(n + 1500) % 3000", [], 0),  # as when new rows fill the room that old ones left
        ("-n", [], 0),
    ],
)
def test_a_table_whose_ranges_are_scattered_over_more_than_the_cache_is_scanned(
    pg, monkeypatch, stored_by, flags, scans
):
    rows = "SELECT n / 7, n::text, repeat('x', 1500) FROM generate_series(1, 3000) n"
    shape = 'a int, b text COLLATE "C", v text, PRIMARY KEY (a, b)'
    source, target = (pg.create(shape, f"{rows} ORDER BY {stored_by}") for _ in "ab")
    calls = []
    tap(monkeypatch, source, scan=record(calls))
    assert (diff(source, target, *flags).breaks, calls) == ({}, [])
    monkeypatch.setattr(catalog, "page_sizes", lambda _: (8192, 5))
    assert (diff(source, target, *flags).breaks, len(calls)) == ({}, scans)


def test_each_column_of_a_wide_table_is_checksummed_in_sql(pg, monkeypatch):
    names = [f"c{n}" for n in range(40)]
    shape = f"id int PRIMARY KEY, {', '.join(f'{name} text' for name in names)}"
    rows = f"SELECT n{', n::text' * len(names)} FROM generate_series(0, 49) n"
    changes = [f"UPDATE $T SET {name} = '' WHERE id = {n}" for n, name in enumerate(names)]
    source, calls = pg.create(shape, rows), []
    tap(monkeypatch, source, fetch=record(calls))
    answer = diff(source, pg.create(shape, rows, *changes), *ALWAYS)
    assert answer.json["columns"] == dict.fromkeys(names, 1)
    assert max(len(columns) for keys, columns, _ in calls if not keys.irregular) == 1 + 7


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["postgresql", "sqlalchemy+postgresql+psycopg"])
def test_a_transaction_time_out_of_the_server_does_not_end_the_snapshot(monkeypatch, scheme):
    with postgresql.start(tls=False, newest=True) as url:
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
            connection.execute("ALTER ROLE postgres SET transaction_timeout = '1s'")
        table = Place(f"{url}/postgres".replace("postgresql", scheme), "t")
        tap(monkeypatch, table, count=lambda real: time.sleep(1.5) or real())
        answer = diff(table, table)
    assert (answer.breaks, answer.json["telemetry"]["retry_amplification"]) == ({}, 1)
