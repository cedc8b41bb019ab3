"""The inventory of MariaDB and MySQL: accounts, names and other engines."""

import pytest

from tests.command import Place, diff
from tests.databases import execute, new_database
from tests.servers import mysql
from tests.stores import sql

TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int);"
TRIGGER = "CREATE TRIGGER floor_n BEFORE INSERT ON t FOR EACH ROW SET NEW.n = GREATEST(NEW.n, 0);"
PROGRAMS = f"""{TABLE} {TRIGGER} CREATE VIEW v AS SELECT id FROM t; CREATE PROCEDURE p() SELECT 1;
    CREATE EVENT e ON SCHEDULE EVERY 1 DAY STARTS '2001-01-01' DISABLE DO SELECT 1;"""


@pytest.fixture(params=["mariadb", pytest.param("mysql", marks=pytest.mark.heavy)])
def engine(request):
    return request.param


def name_of(url):
    return url.rpartition("/")[2]


def kinds(answer):
    """Return the kinds of what is lost, and of what is unproven."""
    keys = "structure", "structure_not_compared"
    return tuple(sorted({one["kind"] for one in answer.json[key]}) for key in keys)


def compare(stores, engine, source, target, *flags):
    sides = (new_database(stores, engine, script) for script in (source, target))
    return diff(*sides, "--structure", *flags)


def as_user(stores, engine, urls, *grants):
    """Return the URLs for a new user, who has each grant on each of the databases `$D`."""
    each = (grant.replace("$D", name_of(url)) for grant in grants for url in urls)
    server = stores[engine].as_user(Place("", ""), *each).location.rpartition("/")[0]
    return [f"{server}/{name_of(url)}" for url in urls]


def test_what_an_account_cannot_see_is_unproven_and_never_lost_or_absent(stores, engine):
    whole, copy, bare = (new_database(stores, engine, x) for x in (PROGRAMS, PROGRAMS, TABLE))
    seen = as_user(stores, engine, [whole, copy, bare], "GRANT SELECT ON $D.* TO $U")
    hidden = ["event", "privilege", "routine", "trigger"]
    for source, target in ((whole, seen[1]), (seen[0], copy), (seen[0], seen[1])):
        answer = diff(source, target, "--structure")
        assert (answer.exit, kinds(answer)) == (0, ([], [*hidden, "view"]))
    assert kinds(diff(seen[2], seen[2], "--structure")) == ([], hidden)


def test_the_privileges_in_the_manual_are_enough(stores, engine):
    urls = [new_database(stores, engine, PROGRAMS) for _ in "12"]
    grants = [
        "GRANT SELECT, SHOW VIEW, TRIGGER, EVENT ON $D.* TO $U",
        "GRANT SELECT ON mysql.* TO $U",
        *["GRANT SHOW_ROUTINE ON *.* TO $U"] * (engine == "mysql"),
    ]
    answer = diff(*as_user(stores, engine, urls, *grants), "--structure")
    assert (answer.json["assurance"], kinds(answer)) == ("verified", ([], []))


@pytest.mark.parametrize(
    ("grants", "sees"),
    [
        (["GRANT TRIGGER ON $D.t TO $U"], True),
        (["GRANT TRIGGER ON `$D%`.* TO $U"], False),  # the exact name's privileges come first
        (["GRANT TRIGGER ON $D.v TO $U"], False),
        (["GRANT TRIGGER ON *.* TO $U"], True),
    ],
)
def test_whether_an_account_sees_triggers(stores, engine, grants, sees):
    whole, bare = (new_database(stores, engine, x) for x in (PROGRAMS, TABLE))
    [seen] = as_user(stores, engine, [whole], "GRANT SELECT ON $D.* TO $U", *grants)
    lost, unproven = kinds(diff(seen, bare, "--table", "t", "--structure"))
    assert ("trigger" in lost, "trigger" in unproven) == (sees, not sees)


@pytest.mark.parametrize(
    "grant",
    ["UPDATE ON *", "UPDATE ON t", "SELECT (n) ON t", "SELECT ON v", "EXECUTE ON PROCEDURE p"],
)
def test_a_privilege_is_lost_until_it_is_granted_again(stores, engine, grant):
    source, target = (new_database(stores, engine, PROGRAMS) for _ in "12")
    execute(source, f"CREATE USER {(user := sql.new_name())}; GRANT {grant} TO {user}")
    assert kinds(diff(source, target, "--structure")) == (["privilege"], [])
    execute(target, f"GRANT {grant} TO {user}")
    assert kinds(diff(source, target, "--structure")) == ([], [])


def test_a_trigger_that_still_writes_to_the_original_is_lost(stores, engine):
    script = TABLE + "CREATE TABLE log (n int);"
    source, target = (new_database(stores, engine, script) for _ in "12")
    for url in (source, target):
        body = f"INSERT INTO {name_of(source)}.log VALUES (1)"
        execute(url, f"CREATE TRIGGER x AFTER INSERT ON t FOR EACH ROW {body}")
    assert kinds(diff(source, target, "--structure")) == (["trigger"], [])


def test_a_table_may_have_the_name_of_its_database(stores, engine):
    source, target = (new_database(stores, engine, "SELECT 1") for _ in "12")
    for url in (source, target):
        table = name_of(source)
        execute(url, f"CREATE TABLE {table} (id int); CREATE VIEW v AS SELECT id FROM {table}")
    assert kinds(diff(source, target, "--structure")) == ([], [])
    schemas = "--schema", name_of(source), "--target-schema", name_of(target)
    assert kinds(diff(source, source, *schemas, "--structure")) == ([], [])


def test_a_default_that_still_draws_on_the_original_is_lost(stores):
    source, target = (new_database(stores, "mariadb", "CREATE SEQUENCE s NOCACHE") for _ in "12")
    for url in (source, target):
        execute(url, f"CREATE TABLE t (id int PRIMARY KEY DEFAULT nextval({name_of(source)}.s))")
    assert kinds(diff(source, target, "--structure"))[0] == ["sequence"]


def test_the_next_number_is_not_a_cached_statistic(stores, engine):
    script = "CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY); INSERT INTO t VALUES (1);"
    source, target = (new_database(stores, engine, script) for _ in "12")
    assert kinds(diff(source, target, "--structure")) == ([], [])
    execute(source, "INSERT INTO t VALUES (7); DELETE FROM t WHERE id = 7")
    assert kinds(diff(source, target, "--structure")) == (["sequence"], [])


def test_a_target_without_transactions_is_weaker_than_any_engine(stores):
    other = new_database(stores, "postgresql", TABLE)
    unsafe = new_database(stores, "mariadb", TABLE.replace(";", " ENGINE = MyISAM"))
    assert kinds(diff(other, unsafe, "--structure")) == (["setting"], [])
    assert kinds(diff(unsafe, other, "--structure")) == ([], [])


def test_an_option_that_no_code_knows_is_named_and_its_value_is_never_shown(stores):
    secret = TABLE.replace(";", " CONNECTION = 'mysql://app:hunter2@127.0.0.1/a/t'")
    answer = compare(stores, "mariadb", secret, secret.replace("hunter2", "hunter3"))
    assert [one["source"] for one in answer.json["structure"]] == ["table option CONNECTION"]
    assert "hunter" not in answer.stdout + answer.stderr


def test_a_question_mark_that_may_be_an_emoji(stores, engine):
    script = "CREATE TABLE t (id int PRIMARY KEY, a enum('no', '?') DEFAULT '?')"
    unknown = ["type"] if engine == "mysql" else []
    assert kinds(compare(stores, engine, script, script)) == ([], unknown)


@pytest.mark.parametrize(
    ("column", "kind"), [("varchar(9) DEFAULT 'a😀'", "default"), ("enum('a', '😀')", "type")]
)
def test_an_emoji_that_the_dump_turned_into_a_question_mark_is_lost(stores, column, kind):
    script = f"CREATE TABLE t (id int PRIMARY KEY, a {column})"
    source, target = (new_database(stores, "mariadb", x) for x in (script, "SELECT 1"))
    mysql.restore(target, mysql.dump(source))
    assert kinds(diff(source, target, "--structure")) == ([kind], [])
    assert kinds(diff(source, new_database(stores, "mariadb", script), "--structure")) == ([], [])


def test_a_trigger_whose_definer_has_no_account_is_lost(stores, engine):
    source, target = (new_database(stores, engine, TABLE) for _ in "12")
    execute(source, f"CREATE USER {(user := sql.new_name())}; {TRIGGER}")
    execute(target, TRIGGER.replace("CREATE", f"CREATE DEFINER = {user}") + f"DROP USER {user}")
    [lost] = diff(source, target, "--structure").json["structure"]
    assert (lost["kind"], lost["why"]) == ("trigger", "the target's is disabled")


def test_a_binary_default_does_not_stop_the_rows_from_being_compared(stores, engine):
    place = stores[engine].create("id int PRIMARY KEY, b varbinary(2) DEFAULT 0xff00", "(1, 'a')")
    assert diff(place, place).breaks == {}


@pytest.mark.heavy
def test_a_move_between_mysql_and_mariadb_loses_nothing_and_proves_no_program(stores):
    one, other = (new_database(stores, engine, PROGRAMS) for engine in ("mysql", "mariadb"))
    for sides in ((one, other), (other, one)):
        assert kinds(diff(*sides, "--structure")) == ([], ["event", "routine", "trigger", "view"])


@pytest.mark.heavy
def test_a_library_of_mysql(stores):
    script = TABLE + "CREATE LIBRARY l LANGUAGE JAVASCRIPT AS 'export const fee = {}'"
    assert kinds(compare(stores, "mysql", script.format(1), script.format(1))) == ([], [])
    assert kinds(compare(stores, "mysql", script.format(1), script.format(2))) == (["routine"], [])
