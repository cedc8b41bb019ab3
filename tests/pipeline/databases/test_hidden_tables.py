"""A database is `verified` only if its user is shown to see every table."""

import pymongo
import pytest

from recon_assets.engines.sql.clickhouse.dialect import Clickhouse
from recon_assets.support.errors import ReadError
from tests.command import diff
from tests.databases import execute, new_database, outcomes
from tests.servers.mongodb import start_with_logins
from tests.stores import sql

SHOWN = "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1);"
MYSQL = ["mariadb", pytest.param("mysql", marks=pytest.mark.heavy)]


@pytest.fixture
def copy(stores):
    return new_database(stores, "sqlite", SHOWN)


def as_a_new_user(url, *statements):
    """Return the URL of a new MySQL user. Statements can name the `{user}`, `{role}` and `{db}`."""
    name, database = f"u{sql.new_name()}"[:30], url.rpartition("/")[2]
    names = {"user": f"{name}@localhost", "role": f"r{name}", "db": database}
    script = ";".join(["CREATE USER {user}", "GRANT SELECT ON t TO {user}", *statements])
    execute(url, script.format(**names, prefix=database[:-1]))
    return url.replace("root@", f"{name}@")


def verdict(answer):
    return answer.exit, answer.json["assurance"], answer.codes.count("hidden_tables")


@pytest.mark.parametrize("engine", MYSQL)
@pytest.mark.parametrize(
    "grant",
    [
        "DO 0",
        "GRANT EXECUTE, LOCK TABLES ON {db}.* TO {user}",
        "GRANT USAGE ON {db}.* TO {user} WITH GRANT OPTION",
        "GRANT SELECT ON `{db}x%`.* TO {user}",
        "CREATE ROLE {role}; GRANT SELECT ON {db}.* TO {role}; GRANT {role} TO {user}",  # inactive
    ],
)
def test_a_mysql_user_from_whom_a_table_is_hidden_gets_a_partial_pass(stores, copy, engine, grant):
    url = as_a_new_user(new_database(stores, engine, f"{SHOWN} CREATE TABLE pay (id int)"), grant)
    answer = diff(url, copy)
    assert verdict(answer) == (0, "partial", 1)
    assert "The source may have tables that were not compared" in answer.said


@pytest.mark.parametrize("engine", MYSQL)
@pytest.mark.parametrize(
    "grant",
    [
        "GRANT SELECT ON {db}.* TO {user} WITH GRANT OPTION",
        "GRANT SELECT ON *.* TO {user}",
        "GRANT SELECT ON `{prefix}%`.* TO {user}",
        "GRANT REFERENCES ON {db}.* TO {user}",
        "CREATE ROLE {role}; GRANT SELECT ON {db}.* TO {role}; GRANT {role} TO {user}; "
        "SET DEFAULT ROLE {role} FOR {user}",
    ],
)
def test_a_mysql_user_who_sees_every_table_is_verified(stores, copy, engine, grant):
    root = new_database(stores, engine, SHOWN)
    url = as_a_new_user(root, grant.replace(" FOR ", " TO ") if engine == "mysql" else grant)
    assert verdict(diff(url, copy)) == (0, "verified", 0)
    execute(root, "CREATE TABLE pay (id int)")
    assert diff(url, copy).json["unpaired_tables"]["source"] == ["pay"]


def test_tables_that_are_chosen_by_name_do_not_depend_on_what_is_listed(stores, copy):
    url = as_a_new_user(new_database(stores, "mariadb", SHOWN))
    assert verdict(diff(copy, url, "--tables", "t")) == (0, "verified", 0)
    assert verdict(diff(copy, url, "--tables", "t*")) == (0, "partial", 1)
    assert "The target may have tables" in diff(copy, url, "--explain").said


def test_mysql_is_asked_through_sqlalchemy_too(stores, copy):
    root = new_database(stores, "mariadb", SHOWN)
    for url, expected in ((root, (0, "verified", 0)), (as_a_new_user(root), (0, "partial", 1))):
        assert verdict(diff(url.replace("mysql:", "sqlalchemy+mysql+pymysql:"), copy)) == expected


@pytest.mark.parametrize("engine", MYSQL)
@pytest.mark.parametrize("scheme", ["mysql:", "sqlalchemy+mysql+pymysql:"])
@pytest.mark.parametrize(
    "pay", ["TABLE pay (id int, fee int)", "TABLE pay (id int, fee int INVISIBLE)"]
)
def test_columns_that_mysql_hides_leave_no_verdict(stores, engine, scheme, pay):
    views = "CREATE VIEW every_row AS SELECT * FROM t"
    url = as_a_new_user(
        new_database(stores, engine, f"{SHOWN} CREATE {pay}; {views}"),
        *(f"GRANT SELECT (id) ON {name} TO {{user}}" for name in ("pay", "every_row")),
    )
    script = f"{SHOWN} CREATE TABLE pay (id int); CREATE VIEW every_row AS SELECT id FROM t"
    answer = diff(url.replace("mysql:", scheme), new_database(stores, "sqlite", script))
    assert outcomes(answer) == {"pay": "inconclusive", "t": "passed", "every_row": "inconclusive"}


@pytest.mark.slow
def test_a_mongodb_user_is_verified_only_with_a_right_to_the_whole_database(copy):
    def on(collection, action="find"):
        return {"resource": {"db": "shop", "collection": collection}, "actions": [action]}

    users = {
        "narrow": ([on("t")], [], False),
        "writer": ([on("t"), on("other", "insert")], [], False),
        "finder": ([on("")], [], True),
        "lister": ([on("t"), on("", "listCollections")], [], True),
        "reader": ([], ["read"], True),
    }
    with start_with_logins() as admin, pymongo.MongoClient(admin) as client:
        shop = client.shop
        shop.t.insert_one({"_id": 1, "v": 1})
        for name, (privileges, roles, sees_all) in users.items():
            shop.command("createRole", name, privileges=privileges, roles=roles)
            shop.command("createUser", name, pwd="pw", roles=[name])
            url = f"{admin.replace('admin:', f'{name}:')}/shop"
            expected = (0, "verified", 0) if sees_all else (0, "partial", 1)
            assert verdict(diff(url, copy)) == expected, name
            shop.pay.insert_one({})
            assert diff(url, copy).exit == (3 if sees_all else 0), name
            shop.pay.drop()


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("engine", "expected"), [("clickhouse", (0, "verified", 0)), ("snowflake", (0, "partial", 1))]
)
def test_a_warehouse_is_verified_only_if_it_says_that_nothing_is_hidden(
    stores, copy, engine, expected
):
    store, name = stores[engine], sql.new_name()
    store.execute(f"CREATE {'DATABASE' if engine == 'clickhouse' else 'SCHEMA'} {name}")
    number = store.TYPES["integer"]
    store.execute(f"CREATE TABLE {name}.t (id {number}, v {number}) {store.ending}")
    store.execute(f"INSERT INTO {name}.t VALUES (1, 1)")
    assert verdict(diff(store.url, copy, "--schema", name)) == expected


def test_clickhouse_may_hide_tables_if_it_denies_the_grant_or_is_too_old_to_say():
    """The answers are made up, since chDB has no users."""

    def too_old(sql):
        raise ReadError("a server", "Syntax error")

    def hidden_in(rows):
        dialect = Clickhouse.__new__(Clickhouse)  # with no server
        dialect.rows = rows
        return dialect.hidden_tables("d")

    assert "lacks SHOW TABLES on `d`.*" in hidden_in(lambda _: [(0,)])
    assert "does not say" in hidden_in(too_old)
