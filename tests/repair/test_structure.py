"""What the repair script restores of structure, what it leaves, and what it must not harm."""

from pathlib import Path

import pytest
import yaml

from tests.command import diff
from tests.databases import execute, new_database
from tests.projects import write_profile
from tests.repair.clients import rows_of, run_to_the_end

pytestmark = pytest.mark.slow

SERVERS = ["postgresql", "mariadb", pytest.param("mysql", marks=pytest.mark.heavy)]
MYSQLS = SERVERS[1:]
PARENT = "CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1), (2);"
CHILD = "CREATE TABLE t (id int PRIMARY KEY, up int{}); INSERT INTO t VALUES {};"
REFERS = ", FOREIGN KEY (up) REFERENCES p (id) ON DELETE CASCADE"


def table(column, rows="(1, NULL)"):
    return f"CREATE TABLE t (id int PRIMARY KEY, {column}); INSERT INTO t VALUES {rows};"


def script_for(source, target, *flags):
    files = "--repair-out", "fix.sql", "--waivers-out", "waivers.yaml"
    found = diff(source, target, "--structure", *files, *flags)
    assert found.json["structure"], found.stdout
    return Path("fix.sql").read_text()


def restored(source, target, *flags):
    """Run the script. Return it with the kinds that stay lost, each of which has a waiver."""
    script = script_for(source, target, *flags)
    assert run_to_the_end(target, script) == [], script
    left = sorted(x["kind"] for x in diff(source, target, "--structure", *flags).json["structure"])
    waivers = yaml.safe_load(Path("waivers.yaml").read_text())["waive"]
    assert sorted(one["kind"] for one in waivers) == left, script
    return script, left


def pair(stores, origin, own, engine, copy):
    return new_database(stores, origin, own), new_database(stores, engine, copy)


def test_equal_rows_with_lost_constraints_get_a_script(stores):
    own, copy = table("n int NOT NULL DEFAULT 4 UNIQUE", "(1, 1)"), table("n int", "(1, 1)")
    source, target = pair(stores, "mariadb", own, "postgresql", copy)
    execute(target, script_for(source, target, "--table", "t"))
    assert diff(source, target, "--structure").exit == 0
    assert rows_of(target, "INSERT INTO t (id) VALUES (2) RETURNING n") == [(4,)]


@pytest.mark.parametrize("engine", SERVERS)
def test_a_cascade_comes_into_force_only_after_the_rows(stores, engine):
    own = PARENT + CHILD.format(REFERS, "(1, 1), (2, 2)")
    copy = PARENT + "INSERT INTO p VALUES (9);" + CHILD.format("", "(1, 9), (3, 8)")
    source, target = pair(stores, engine, own, engine, copy)
    assert restored(source, target)[1] == []
    assert rows_of(target, "SELECT * FROM t ORDER BY id") == [(1, 1), (2, 2)]


@pytest.mark.heavy
@pytest.mark.parametrize("engine", SERVERS)
@pytest.mark.parametrize(("gone", "left"), [(0, []), (2, ["foreign_key"])])
def test_one_table_gets_its_foreign_key_if_the_parent_has_the_rows(stores, engine, gone, left):
    own = PARENT + CHILD.format(REFERS, "(1, 1), (2, 2)")
    copy = f"{PARENT} DELETE FROM p WHERE id = {gone};" + CHILD.format("", "(1, 1), (3, 8)")
    assert restored(*pair(stores, engine, own, engine, copy), "--table", "t")[1] == left


def test_a_foreign_key_follows_a_parent_of_another_name(stores):
    own = PARENT + CHILD.format(REFERS, "(1, 1)")
    copy = "CREATE TABLE q (no int); INSERT INTO q VALUES (1), (2);" + CHILD.format("", "(1, 2)")
    flags = (
        "--table",
        "t",
        "--table",
        "p",
        "--target-table",
        "t",
        "--target-table",
        "q",
        "--map",
        "p.id=no",
    )
    assert restored(*pair(stores, "mariadb", own, "postgresql", copy), *flags)[1] == []


@pytest.mark.parametrize("rows", ["(1, 7)", "(1, 1)"])
def test_a_foreign_key_that_the_source_breaks_is_left(stores, rows):
    own = f"SET foreign_key_checks = 0; {PARENT}" + CHILD.format(REFERS, "(1, 7)")
    copy = PARENT + CHILD.format("", rows)
    script, left = restored(*pair(stores, "mariadb", own, "postgresql", copy))
    assert (left, "refer to nothing" in script) == (["foreign_key"], True)


def test_a_foreign_key_to_a_missing_table_is_left(stores):
    own, copy = PARENT + CHILD.format(REFERS, "(1, 1)"), CHILD.format("", "(1, 1)")
    assert restored(*pair(stores, "postgresql", own, "postgresql", copy))[1] == ["foreign_key"]


def test_rows_that_were_not_compared_hold_back_a_constraint(stores):
    own, copy = table("n int NOT NULL", "(1, 1), (2, 2)"), table("n int", "(1, 5), (2, NULL)")
    sides = pair(stores, "postgresql", own, "postgresql", copy)
    script, left = restored(*sides, "--where", "id < 2")
    assert (left, "were not compared" in script) == (["not_null"], True)


def test_rows_that_get_no_statement_hold_back_a_constraint(stores):
    trigger = "CREATE TRIGGER stamp BEFORE UPDATE ON t FOR EACH ROW SET NEW.n = 0"
    own, copy = table("n int NOT NULL", "(1, 1)"), table("n int")
    script, left = restored(*pair(stores, "mariadb", own + trigger, "mariadb", copy + trigger))
    assert (left, "must be mended first" in script) == (["not_null"], True)


@pytest.mark.parametrize("engine", SERVERS)
def test_no_structure_changes_if_the_rows_are_rolled_back(stores, engine):
    own, copy = table("n int DEFAULT 4", "(1, 1)"), table("n int", "(1, 2)")
    source, target = pair(stores, engine, own, engine, copy)
    script = script_for(source, target, "--table", "t")
    execute(target, "CREATE TABLE later (id int, FOREIGN KEY (id) REFERENCES t (id))")
    assert "Rolled back" in run_to_the_end(target, script)[0]
    execute(target, "INSERT INTO t (id) VALUES (2)")
    assert rows_of(target, "SELECT n FROM t ORDER BY id") == [(2,), (None,)]


def test_a_waived_loss_is_not_restored(stores):
    own, copy = table("n int NOT NULL DEFAULT 4", "(1, 1)"), table("n int", "(1, 1)")
    source, target = pair(stores, "postgresql", own, "postgresql", copy)
    profile = write_profile(waive=[{"kind": "default", "reason": "The application sets it."}])
    script, left = restored(source, target, *profile)
    assert (left, "DEFAULT" in script) == ([], False)


@pytest.mark.parametrize("engine", MYSQLS)
@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("varchar(9) COLLATE latin1_bin {} DEFAULT 'a\\\\b''é' COMMENT 'DEFAULT NULL;\\n'", "'x'"),
        ("timestamp(2) {} DEFAULT now(2) ON UPDATE now(2)", "'2030-01-01'"),
        ("int(5) unsigned zerofill {} CHECK (n > 0)", "3"),
        ("enum('NULL', 'b  c') {}", "'b  c'"),
        ("json {}", "'[]'"),
    ],
)
def test_a_restated_column_keeps_all_else(stores, engine, column, value):
    own, copy = (table(f"n {column.format(x)}", f"(1, {value})") for x in ("NOT NULL", "NULL"))
    source, target = pair(stores, engine, own, engine, copy)
    assert restored(source, target)[1] == []
    assert rows_of(target, "SHOW CREATE TABLE t") == rows_of(source, "SHOW CREATE TABLE t")


@pytest.mark.parametrize("engine", MYSQLS)
def test_a_column_or_a_counter_that_has_moved_on_is_left_alone(stores, engine):
    numbered = "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY, n decimal(5, 1) {}) {}"
    own, copy = numbered.format("NOT NULL", "AUTO_INCREMENT = 20"), numbered.format("", "")
    source, target = pair(stores, engine, own, engine, copy)
    script = script_for(source, target)
    execute(target, "ALTER TABLE t MODIFY n decimal(9, 4), AUTO_INCREMENT = 70")
    before = rows_of(target, "SHOW CREATE TABLE t")
    assert run_to_the_end(target, script) == []
    assert rows_of(target, "SHOW CREATE TABLE t") == before


@pytest.mark.parametrize("engine", MYSQLS)
def test_auto_increment_keeps_a_key_of_zero_that_others_refer_to(stores, engine):
    schema = """SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'; CREATE TABLE p (id int {} PRIMARY KEY);
        INSERT INTO p VALUES (0), (1);"""
    own, copy = (schema.format(x) + CHILD.format(REFERS, "(1, 0)") for x in ("AUTO_INCREMENT", ""))
    source, target = pair(stores, engine, own, engine, copy)
    assert restored(source, target)[1] == []
    assert rows_of(target, "SELECT id FROM p ORDER BY id") == [(0,), (1,)]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("own", "copy", "rows", "reason"),
    [
        ("n varchar(900) UNIQUE", "n varchar(900)", "(1, 'a')", "too long"),
        ("n varchar(9) UNIQUE", "n varchar(9)", "(1, 'a'), (2, 'A')", "would break it"),
        ("n int UNIQUE DEFERRABLE", "n int", "(1, 1)", "cannot defer"),
        ("n int DEFAULT 7 / 2", "n int", "(1, 1)", "not certain"),
        ("n int DEFAULT 1", "n int DEFAULT 2", "(1, 1)", "drops nothing"),
        ("n int NOT NULL", "n int", "(1, 1)", None),
    ],
)
def test_what_mysql_cannot_take_is_named_and_gets_a_waiver(stores, own, copy, rows, reason):
    sides = pair(stores, "postgresql", table(own, rows), "mariadb", table(copy, rows))
    script, left = restored(*sides)
    assert (reason in script and len(left) == 1) if reason else left == []


def test_a_key_is_left_if_the_mended_rows_would_collide_in_the_target(stores):
    own, copy = (
        table("n varchar(9) UNIQUE", "(1, 'a'), (2, 'A')"),
        table("n varchar(9)", "(1, 'a')"),
    )
    assert restored(*pair(stores, "postgresql", own, "mariadb", copy))[1] == ["unique"]


@pytest.mark.heavy
@pytest.mark.parametrize("copy", ["n text", "n text UNIQUE"])
@pytest.mark.parametrize(("collation", "left"), [("general", []), ("turkish", ["collation"])])
def test_a_key_that_ignores_case_is_ported_to_lower_if_sound(stores, copy, collation, left):
    own = table(f"n varchar(9) COLLATE utf8mb4_{collation}_ci UNIQUE", "(1, 'a')")
    source, target = pair(stores, "mariadb", own, "postgresql", table(copy, "(1, 'a')"))
    assert restored(source, target)[1] == left
    assert bool(run_to_the_end(target, "INSERT INTO t VALUES (2, 'A')")) == (not left)


def test_postgresql_gets_back_its_own_kinds_of_index_and_sequence(stores):
    own = """CREATE TABLE "t$$" (id serial PRIMARY KEY, found int GENERATED ALWAYS AS IDENTITY
            (START 5 INCREMENT 5), "a b" text DEFAULT 'x' || 'y', tags int[] DEFAULT '{1}');
        INSERT INTO "t$$" DEFAULT VALUES;
        CREATE UNIQUE INDEX some_rows ON "t$$" (lower("a b")) INCLUDE ("a b") WHERE id > 0;
        CREATE INDEX of_tags ON "t$$" USING gin (tags);
        CREATE INDEX sorted ON "t$$" ("a b" text_pattern_ops DESC NULLS LAST, id);
        CREATE SEQUENCE gone START 10 INCREMENT 2 MAXVALUE 99; CREATE SEQUENCE behind;
        SELECT nextval('gone'), setval('behind', 40);"""
    losses = """DROP INDEX some_rows, of_tags, sorted; DROP SEQUENCE gone;
        SELECT setval('behind', 3);
        ALTER TABLE "t$$" ALTER id DROP DEFAULT, ALTER found DROP IDENTITY,
            ALTER "a b" DROP DEFAULT, ALTER tags DROP DEFAULT"""
    source, target = pair(stores, "postgresql", own, "postgresql", own + losses)
    assert restored(source, target)[1] == []
    assert diff(source, target, "--structure").json["assurance"] == "verified"
    drawn = (
        "SELECT nextval('gone'), nextval('behind')",
        'INSERT INTO "t$$" ("a b") VALUES (NULL) RETURNING *',
    )
    assert rows_of(target, *drawn) == [[(12, 41)], [(2, 10, None, [1])]]


def test_mariadb_gets_back_its_sequences(stores):
    made = "CREATE SEQUENCE {} NOCACHE; DO SETVAL({}, {});".format
    own = table("n int") + made("gone", "gone", 7) + made("behind", "behind", 40)
    copy = table("n int") + made("behind", "behind", 3)
    source, target = pair(stores, "mariadb", own, "mariadb", copy)
    assert restored(source, target)[1] == []
    assert rows_of(target, "SELECT nextval(gone), nextval(behind)") == [(8, 41)]


def test_a_default_that_calls_a_missing_function_is_left(stores):
    own = "CREATE FUNCTION f() RETURNS int RETURN 1;" + table("n int DEFAULT f(), m int DEFAULT 2")
    sides = pair(stores, "postgresql", own, "postgresql", table("n int, m int DEFAULT 2"))
    assert restored(*sides)[1] == ["default", "routine"]


def test_names_are_followed_into_another_spelling(stores):
    own = """CREATE TABLE Artist (ArtistId integer PRIMARY KEY, Name varchar(9) UNIQUE);
        CREATE TABLE Album (id bigint PRIMARY KEY, ArtistId bigint REFERENCES artist (artistid));
        INSERT INTO Artist VALUES (1, 'a'); INSERT INTO Album VALUES (1, 1)"""
    copy = """CREATE TABLE artist (artist_id bigint, name varchar(9) COLLATE utf8mb4_bin);
        CREATE TABLE album (id bigint PRIMARY KEY, artist_id bigint)"""
    assert restored(*pair(stores, "sqlite", own, "mariadb", copy))[1] == []


def test_a_file_gets_comments_and_waivers_in_place_of_ddl(stores):
    own, copy = table("n int NOT NULL", "(1, 1)"), table("n int", "(1, 1)")
    script, left = restored(*pair(stores, "sqlite", own, "sqlite", copy))
    assert (left, "t, n NOT NULL: no statement" in script) == (["not_null"], True)
