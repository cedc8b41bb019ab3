"""What PostgreSQL's inventory reads. The oracle in tests/compare/structure tries every kind."""

from contextlib import closing

import psycopg
import pytest

from recon_assets.engines.sql.postgresql import printing
from recon_assets.engines.sql.postgresql.dialect import open_database, open_table
from recon_assets.engines.sql.postgresql.session import PostgresSession
from recon_assets.engines.structure import Ignored
from recon_assets.spec.request import Endpoint
from tests.command import Place, diff
from tests.databases import execute, new_database

TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1);"
TRIGGER = """
    CREATE FUNCTION {0}.f() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN {1}; RETURN NEW; END';
    CREATE TRIGGER g BEFORE INSERT ON {0}.t FOR EACH ROW EXECUTE FUNCTION {0}.f();
"""


@pytest.fixture
def database(stores):
    return lambda script: new_database(stores, "postgresql", script)


def found(answer, key="structure"):
    return sorted((one["kind"], one["source"]) for one in answer.json[key])


def test_a_run_on_one_table_compares_its_triggers_functions(database):
    scripts = (TRIGGER.format("public", f"NEW.n = {n}") for n in ("1", "\n\t1", "2"))
    source, laid_out, changed = (Place(database(TABLE + one), "t") for one in scripts)
    assert diff(source, laid_out, "--structure").json["assurance"] == "verified"
    [lost] = diff(source, changed, "--structure").json["structure"]
    assert (lost["kind"], lost["why"]) == ("trigger", "the definitions differ in function's body")


@pytest.mark.parametrize(("written", "lost"), [("b", []), ("a", ["routine", "trigger"])])
def test_a_clone_must_not_write_to_its_original(database, written, lost):
    def schema(name, writes_to):
        own = (
            f"CREATE SCHEMA {name}; SET search_path = {name}; {TABLE} CREATE TABLE log AS TABLE t;"
        )
        own += "ALTER TABLE t ADD mail public.citext UNIQUE; CREATE VIEW v AS SELECT a.n FROM t a;"
        own += "CREATE TYPE span AS RANGE (subtype = int);"  # which makes a cast of no schema
        return own + TRIGGER.format(name, f"INSERT INTO {writes_to}.log SELECT a.n FROM t a")

    both = database("CREATE EXTENSION citext;" + schema("a", "a") + schema("b", written))
    answer = diff(both, both, "--structure", "--schema", "a", "--target-schema", "b")
    assert [kind for kind, _ in found(answer)] == lost
    assert found(answer, "structure_not_compared") == []


def test_a_materialized_view_with_no_data_is_lost(database):
    view = f"{TABLE} CREATE MATERIALIZED VIEW totals AS SELECT sum(n) FROM t"
    answer = diff(database(view), database(f"{view} WITH NO DATA"), "--structure")
    assert (answer.exit, found(answer)) == (1, [("view", "materialized view totals")])


def test_a_trigger_that_is_off_in_one_partition_is_lost(database):
    script = "CREATE TABLE t (n int) PARTITION BY LIST (n); CREATE TABLE t1 PARTITION OF t DEFAULT;"
    script += "INSERT INTO t VALUES (1);" + TRIGGER.format("public", "NEW.n = 1")
    off = database(f"{script} ALTER TABLE t1 DISABLE TRIGGER g")
    assert [kind for kind, _ in found(diff(database(script), off, "--structure"))] == ["trigger"]


@pytest.mark.parametrize(
    ("key", "bounds", "has_room"),
    [
        ("RANGE", ["FOR VALUES FROM (0) TO (9)"], False),
        ("RANGE", ["FOR VALUES FROM (0) TO (9)", "FOR VALUES FROM (9) TO (MAXVALUE)"], True),
        ("RANGE", ["FOR VALUES FROM (0) TO (9)", "DEFAULT"], True),
        ("RANGE", ["FOR VALUES FROM (0) TO (9)", "DEFAULT PARTITION BY HASH (id)"], False),
        ("HASH", ["FOR VALUES WITH (modulus 2, remainder 0)"], False),
        ("HASH", [f"FOR VALUES WITH (modulus 2, remainder {n})" for n in (0, 1)], True),
    ],
)
def test_a_copy_that_was_partitioned_needs_room_for_later_rows(database, key, bounds, has_room):
    script = f"CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY {key} (id);"
    script += "".join(f"CREATE TABLE p{n} PARTITION OF t {one};" for n, one in enumerate(bounds))
    copy = database(f"{script} INSERT INTO t VALUES (1, 1)")
    answer = diff(database(TABLE), copy, "--structure")
    assert [kind for kind, _ in found(answer)] == ([] if has_room else ["partition"])
    assert answer.json["assurance"] != "verified"


def test_a_foreign_key_whose_triggers_are_off_in_one_partition_is_lost(database):
    script = f"""{TABLE} CREATE TABLE e (n int REFERENCES t) PARTITION BY LIST (n);
        CREATE TABLE e1 PARTITION OF e DEFAULT;"""
    off = database(f"{script} ALTER TABLE e1 DISABLE TRIGGER ALL")
    assert [kind for kind, _ in found(diff(database(script), off, "--structure"))] == [
        "foreign_key"
    ]


def test_a_catalog_that_recon_does_not_know_is_compared(database):
    later = f"""{TABLE} SET allow_system_table_mods = on;
        CREATE TABLE pg_catalog.pg_mask (mskrule text); INSERT INTO pg_mask VALUES ('{{}}')"""
    source, same, other = (database(later.format(rule)) for rule in ("all", "all", "none"))
    assert diff(source, same, "--structure").json["assurance"] == "verified"
    assert found(diff(source, other, "--structure")) == [("other", "pg_mask")]


def test_secrets_in_definitions_are_compared_and_never_shown(database):
    script = f"""{TABLE} CREATE FOREIGN DATA WRAPPER w;
        CREATE SERVER s FOREIGN DATA WRAPPER w OPTIONS (token 'hush{{0}}');
        CREATE USER MAPPING FOR PUBLIC SERVER s OPTIONS (password 'hush{{0}}');
        CREATE POLICY p ON t USING (n::text <> 'hush{{0}}');
        CREATE FUNCTION f(x text DEFAULT 'hush{{0}}') RETURNS text LANGUAGE sql AS 'SELECT x';
        DO $$BEGIN EXECUTE 'ALTER DATABASE ' || current_database() || ' SET app.key = hush{{0}}';
        END$$"""
    sides = database(script.format(1)), database(script.format(2))
    assert len(found(answer := diff(*sides, "--structure"))) == 5
    assert "hush" not in answer.stdout + diff(*sides, "--structure", as_json=False).stdout


def test_comments_storage_and_statistics_are_left_out(database):
    tuned = """COMMENT ON TABLE t IS 'words'; ANALYZE t;
        ALTER TABLE t SET (fillfactor = 50), CLUSTER ON t_pkey, ALTER n SET STATISTICS 9;
        CREATE STATISTICS s ON id, n FROM t"""
    answer = diff(database(TABLE + tuned), database(TABLE), "--structure")
    assert (answer.exit, answer.json["assurance"]) == (0, "verified")


def test_what_a_collation_disregards_is_what_the_server_disregards(database):
    locales = "und-u-ks-level2", "und-u-ks-level1", "und-u-ks-level1-kc-true", "de-u-kc-ks-level1"
    locales += "@colStrength=secondary", "en-US@colStrength=primary;colCaseLevel=yes"
    locales += "und", "und-u-ks-level2-ka-shifted", "und-u-kn-ks-level2"
    url = database("CREATE TABLE t ()")
    pairs = {Ignored.CASE: [("a", "A")], Ignored.ACCENTS: [("a", "á")]}
    pairs[Ignored.OTHER] = [("ab", "a-b"), ("01", "1"), ("a", "a\1")]
    expected = {}
    with psycopg.connect(url, autocommit=True) as connection:
        for name in locales:
            connection.execute(f"""
                CREATE COLLATION "{name}"
                    (provider = icu, locale = '{name}', deterministic = false);
                ALTER TABLE t ADD "{name}" text COLLATE "{name}" """)
            equal = f'SELECT %s = %s COLLATE "{name}"'
            tried = {what: pairs[what][: 3 if name == "und" else 2] for what in pairs}
            expected[name] = {
                what
                for what, some in tried.items()
                if any(connection.execute(equal, pair).fetchone()[0] for pair in some)
            }
    with closing(open_table(Endpoint(url, table="t"))) as table:
        declared = table.structure().declarations
    assert {name: one.collation.ignores for name, one in declared.items()} == expected


def numbered_tables(count):
    return "".join(
        f"CREATE TABLE t{n:03} (id serial PRIMARY KEY, n int DEFAULT 1 CHECK (n > 0));"
        for n in range(count)
    )


def described(opened, url, name):
    with closing(opened.open_table(Endpoint(url, table=name))) as table:
        return table.structure(), table.inventory()


def test_the_catalog_is_read_for_many_tables_at_once(database, monkeypatch):
    url, queries, records = database(numbered_tables(40)), [], PostgresSession.records
    monkeypatch.setattr(
        PostgresSession, "records", lambda self, sql: queries.append(sql) or records(self, sql)
    )
    with closing(open_database(Endpoint(url))) as opened:
        described(opened, url, "t000")
        queries.clear()
        for name in opened.catalog.tables[1:]:
            described(opened, url, name)
    assert len(queries) == 39  # for the next value of each table's sequence


def test_a_table_is_described_while_the_next_are_locked_or_gone(database):
    url = database(numbered_tables(3))
    with closing(open_database(Endpoint(url))) as opened, psycopg.connect(url) as other:
        execute(url, "DROP TABLE t001")
        other.execute("LOCK t002")
        structure, inventory = described(opened, url, "t000")
    assert [check.sql for check in structure.checks] == ["(n > 0)"]
    assert all(one.definition for one in inventory.objects)


@pytest.mark.parametrize(
    ("one", "other", "is_equal"),
    [
        ("BEGIN\n\tRETURN  1;\r\nEND ", "BEGIN RETURN 1; END", True),
        ("SELECT 'a  b'", "SELECT 'a b'", False),
        (r"SELECT E'\'  '", r"SELECT E'\' '", False),
        ('SELECT "a  b"', 'SELECT "a b"', False),
        ("EXECUTE $q$ 'a  b $q$", "EXECUTE $q$ 'a b $q$", False),
        ("SELECT 1 -- one\n + 2", "SELECT 1 -- one + 2", False),
        ("/* it's */ SELECT 'a  b'", "/* it's */ SELECT 'a b'", False),
        ("/* /* */ it's */ SELECT 'a  b'", "/* /* */ it's */ SELECT 'a b'", False),
    ],
)
def test_only_the_layout_of_a_routine_is_disregarded(one, other, is_equal):
    assert (printing.with_single_spaces(one) == printing.with_single_spaces(other)) == is_equal
