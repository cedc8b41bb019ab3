"""A PostgreSQL column of oids is compared with the content of the large objects that it names."""

import hashlib
import tracemalloc
from pathlib import Path
from urllib.parse import urlparse

import psycopg
import pytest
import sqlalchemy as sa

import recon_assets
from tests.command import diff
from tests.databases import execute, new_database
from tests.stores import sql

TYPES = """
    CREATE EXTENSION lo; CREATE DOMAIN scan AS lo; CREATE DOMAIN scans AS oid[];
    CREATE TYPE attachment AS (title text, "the {page}" scan, more oid[]);"""
# How each type holds the number {}.
HOLDERS = {
    "oid": "{}",
    "lo": "{}",
    "scan": "{}",
    "oid[]": "{{{{7,NULL}},{{{},7}}}}",
    "scan[]": "{{{}}}",
    "scans": "{{{}}}",
    "scans[]": '{{"{{{}}}"}}',
    "attachment": "(a,{},)",
    "attachment[]": '{{"(a,,{{{}}})"}}',
}
# By each row's id: what its object holds in the source and in the target.
CONTENTS = {
    1: (b"page one", b"page one"),
    2: (b"page two", None),
    3: (b"page three", b"page"),
    4: (b"page four", b"page f0ur"),
    5: (b"", None),
    6: (None, b"stray"),
    7: (None, None),
    8: (b"page\0", b"page"),
}
BROKEN = {str(id_) for id_, (source, target) in CONTENTS.items() if source != target}
ROUTES = ["postgresql", "sqlalchemy+postgresql+psycopg", "sqlalchemy+postgresql+psycopg2"]
ONE = "CREATE TABLE t (id int PRIMARY KEY, scan oid); INSERT INTO t VALUES (1, {0});"
STORED = ONE + "SELECT lo_from_bytea({0}, '{1}');"


def through(route, url):
    return f"{route}:{url.partition(':')[2]}"


def databases(stores, *scripts):
    return [new_database(stores, "postgresql", script) for script in scripts]


@pytest.fixture(scope="module")
def archives(stores):
    def script(side):
        columns = ", ".join(f"c{n} {type_}" for n, type_ in enumerate(HOLDERS))
        lines = [TYPES, f"CREATE TABLE t (id int PRIMARY KEY, {columns});"]
        for id_, contents in CONTENTS.items():
            values = ", ".join(f"'{form.format(70000 + id_)}'" for form in HOLDERS.values())
            lines.append(f"INSERT INTO t VALUES ({id_}, {values});")
            if contents[side] is not None:
                lines.append(f"SELECT lo_from_bytea({70000 + id_}, '\\x{contents[side].hex()}');")
        return "\n".join([*lines, "INSERT INTO t (id) VALUES (9)"])

    return databases(stores, script(0), script(1))


def assert_each_column_has_the_breaks(result):
    every_column = [f"c{n}" for n in range(len(HOLDERS))]
    assert dict(result.breaks["key.id", "columns"].rows()) == dict.fromkeys(BROKEN, every_column)


@pytest.mark.parametrize(
    "options",
    [
        {"table": "t", "pushdown": "always"},
        {"table": "t", "pushdown": "never"},
        {"table": "t", "profile": "analytics"},
        {"table": "t", "casts": {f"c{n}": "text" for n in range(len(HOLDERS))}},
        {"query": "TABLE t", "target_query": "TABLE t", "key": "id"},
    ],
    ids=["pushdown", "fetch", "rules", "as text", "query"],
)
def test_objects_that_are_missing_cut_short_or_changed_are_breaks(archives, options):
    assert_each_column_has_the_breaks(recon_assets.diff(*archives, **options))


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
@pytest.mark.parametrize("options", [{"table": "t"}, {"query": "TABLE t"}], ids=["table", "query"])
def test_sqlalchemy_reads_the_objects_as_the_own_reader_does(archives, driver, options):
    engine = sa.create_engine(through(f"postgresql+{driver}", archives[0]), poolclass=sa.NullPool)
    target = {f"target_{name}": value for name, value in options.items()}
    result = recon_assets.diff(engine, archives[1], key="id", **options, **target)
    assert_each_column_has_the_breaks(result)


@pytest.mark.parametrize(
    ("flags", "breaks"),
    [
        (("--key", "c0", "--columns", "id"), {"missing": 6, "phantom": 6}),
        (("--mode", "bag"), {"missing": 6, "phantom": 6}),
        (("--settle", "1s"), {"field_divergence": 6}),  # which looks each key up again
    ],
)
def test_objects_count_in_a_key_and_when_a_key_is_looked_up(archives, flags, breaks):
    assert diff(*archives, "--table", "t", "--where", "id < 9", *flags).breaks == breaks


def test_a_whole_database_whose_objects_were_left_behind_fails(stores):
    source, copy, bare = databases(stores, *[STORED.format(70001, "page")] * 2, ONE.format(70001))
    assert (diff(source, copy).exit, diff(source, bare).exit) == (0, 1)


def test_an_object_is_digested_in_pieces_and_never_fetched(stores):
    piece = 4 << 20
    script = STORED.format(70001, "") + f"SELECT lo_put(70001, {5 * piece}, '{{}}')"
    sides = databases(stores, script.format("a"), script.format("b"))
    digest = b""
    for data in [bytes(piece)] * 5 + [b"a"]:
        digest = hashlib.sha256(digest + data).digest()
    generic = [through(ROUTES[1], side) for side in sides]
    diff(*generic, "--table", "t", "--exclude", "scan")  # so that imports are not counted
    tracemalloc.start()
    answer = diff(*generic, "--table", "t")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (answer.breaks, peak < piece) == ({"field_divergence": 1}, True)
    assert f"{5 * piece + 1} bytes, {digest.hex()}" in answer.stdout
    assert "cannot be read as a number" not in answer.stdout


@pytest.mark.heavy
def test_objects_too_large_for_one_value_are_compared_to_their_last_byte(stores):
    script = STORED.format(70001, "") + f"SELECT lo_put(70001, {2**31 + 5}, '{{}}')"
    sides = databases(stores, script.format("a"), script.format("b"))
    assert diff(*sides, "--table", "t").breaks == {"field_divergence": 1}


def test_an_oid_that_names_no_object_is_an_ordinary_number(stores):
    among_objects = ONE.format(5) + "SELECT lo_from_bytea(70001, 'page')"
    source, target = databases(stores, among_objects, ONE.format(5).replace("oid", "bigint"))
    Path("t.csv").write_text("id,scan\n1,5\n")
    digests = diff(target, "t.csv", "--table", "t").json["digests"]
    for route in ROUTES:
        answer = diff(through(route, source), target, "--table", "t")
        assert (answer.breaks, answer.json["digests"]) == ({}, digests)


def test_equal_content_under_another_number_differs_unless_a_query_selects_the_bytes(stores):
    sides = databases(stores, STORED.format(70001, "page"), STORED.format(70002, "page"))
    assert diff(*sides, "--table", "t").breaks == {"field_divergence": 1}
    query = "SELECT id, lo_get(scan) AS scan FROM t"
    assert diff(*sides, "--query", query, "--target-query", query, "--key", "id").breaks == {}


@pytest.mark.parametrize("route", ROUTES[:2])
def test_a_copy_of_the_numbers_alone_passes_only_if_that_is_asked_for(stores, route):
    source = through(route, *databases(stores, STORED.format(70001, "page")))
    Path("t.csv").write_text("id,scan\n1,70001\n")
    assert diff(source, "t.csv", "--table", "t").breaks == {"field_divergence": 1}
    assert diff(source, "t.csv", "--table", "t", "--cast", "scan=integer").breaks == {}


def test_a_copy_that_holds_the_bytes_is_told_how_to_compare_them(stores):
    as_bytes = "CREATE TABLE t (id int PRIMARY KEY, scan bytea); INSERT INTO t VALUES (1, 'page')"
    sides = databases(stores, STORED.format(70001, "page"), as_bytes)
    answer = diff(*sides, "--table", "t")
    assert (answer.exit, "select lo_get of it" in answer.said) == (3, True)


@pytest.mark.parametrize("route", ROUTES)
def test_an_object_that_the_user_may_not_read_gives_no_verdict(stores, route):
    user = sql.new_name()
    grants = f"""SELECT lo_from_bytea(70002, 'of no row');
        CREATE ROLE {user} LOGIN PASSWORD 'x'; GRANT SELECT ON t TO {user}"""
    script = STORED.format(70001, "page")
    source, target = databases(stores, script, script + grants)
    limited = through(route, target.replace("postgres@", f"{user}:x@"))
    answer = diff(source, limited, "--table", "t")
    assert (answer.exit, "permission denied for large object" in answer.said) == (3, True)
    execute(target, f"GRANT SELECT ON LARGE OBJECT 70001 TO {user}")
    assert diff(source, limited, "--table", "t").breaks == {}


@pytest.mark.parametrize(
    ("before", "change"),
    [
        (STORED.format(70001, "page"), "SELECT lo_put(70001, 0, 'c')"),
        (STORED.format(70001, "page"), "SELECT lo_unlink(70001)"),
        (ONE.format(70001), "SELECT lo_from_bytea(70001, 'page')"),
    ],
    ids=["changed", "removed", "created"],
)
def test_an_incremental_run_sees_an_object_change_under_an_untouched_row(stores, before, change):
    sides = databases(stores, before, before)
    assert diff(*sides, "--table", "t", "--incremental", "state").breaks == {}
    execute(sides[1], change)
    assert diff(*sides, "--table", "t", "--incremental", "state").breaks == {"field_divergence": 1}


@pytest.mark.parametrize("flags", [(), ("--cast", "scan=integer"), ("--cast", "scan=text")])
def test_a_repair_writes_no_number_that_names_an_object_on_either_side(stores, flags):
    rows = "INSERT INTO t VALUES (2, 70001), (3, 70002), (4, NULL)"
    source, target = databases(
        stores, STORED.format(70001, "page") + rows, STORED.format(70002, "of another row")
    )
    diff(source, target, "--table", "t", "--repair-out", "fix.sql", *flags)
    execute(target, Path("fix.sql").read_text())
    with psycopg.connect(target) as connection:
        assert connection.execute("TABLE t ORDER BY id").fetchall() == [(1, 70002), (4, None)]


@pytest.fixture(scope="module")
def behind_a_wrapper(stores):
    """Two databases whose `t` is a foreign table. Only the first one's server has the object."""

    def wrapping(url):
        server = urlparse(url)
        return f"""CREATE EXTENSION postgres_fdw;
            CREATE SERVER s FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
                host '{server.hostname}', port '{server.port}', dbname '{server.path[1:]}');
            CREATE USER MAPPING FOR PUBLIC SERVER s OPTIONS (user '{server.username}');
            CREATE TABLE parent (id int, scan oid) PARTITION BY LIST (id);
            CREATE FOREIGN TABLE t PARTITION OF parent DEFAULT SERVER s;
            CREATE VIEW v AS TABLE t;
            CREATE TABLE own AS SELECT 1 AS id, 5::oid AS scan"""

    remote = databases(stores, STORED.format(70001, "page"), ONE.format(70001))
    return databases(stores, *map(wrapping, remote))


@pytest.mark.parametrize("route", ROUTES[:2])
@pytest.mark.parametrize("read", ["t", "parent", "v", "TABLE t"])
def test_the_objects_of_a_foreign_table_are_not_taken_as_compared(behind_a_wrapper, route, read):
    sides = [through(route, url) for url in behind_a_wrapper]
    flags = ("--query", read, "--target-query", read) if " " in read else ("--table", read)
    answer = diff(*sides, *flags, "--key", "id")
    assert (answer.exit, "foreign table" in answer.said) == (3, True)
    assert diff(*sides, *flags, "--key", "id", "--cast", "scan=integer").breaks == {}


def test_only_what_reads_a_foreign_table_loses_its_verdict(behind_a_wrapper):
    tables = diff(*behind_a_wrapper, "--tables", "own,parent").json["tables"]
    assert {name: table["outcome"] for name, table in tables.items()} == {
        "own": "passed",
        "parent": "unsupported",
    }
