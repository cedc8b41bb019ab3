import json

import pytest

from tests.command import Place, diff, recon
from tests.compare.structure.copies import (
    REFUSED,
    copies_fixture,
    each_of,
    kept,
    lost,
    reply,
    unproven,
)
from tests.databases import execute, new_database
from tests.projects import write_project
from tests.servers import postgresql

CHILD_FIRST = "BEGIN; INSERT INTO $ VALUES (1, 1); INSERT INTO $_p VALUES (1, 1); COMMIT"
FAMILY = "INSERT INTO $_p VALUES (1, 1); INSERT INTO $ VALUES (1, 1)"
REPLACE = f"{FAMILY}; BEGIN; DELETE FROM $_p; INSERT INTO $_p VALUES (1, 1); COMMIT"
DEFERRED = "DEFERRABLE INITIALLY DEFERRED"
NEGATIVE = "INSERT INTO $ VALUES (-1)"
NO_PARENT = "INSERT INTO $ VALUES (NULL, false)"


def child(options="", nulls=""):
    return (
        f"CREATE TABLE $_p (a bigint NOT NULL, b bigint NOT NULL, PRIMARY KEY (a, b)) =>"
        f"a bigint {nulls}, b bigint {nulls}, FOREIGN KEY (a, b) REFERENCES $_p (a, b) {options};"
        "CREATE INDEX $_i ON $ (a, b)"
    )


def flagged(test):
    return f"parent int, top boolean, CHECK (parent IS NOT NULL OR {test})"


def domain(inner):
    return f"CREATE DOMAIN $_a AS int; {inner}; CREATE DOMAIN $_b AS $_a => n $_b"


def checked(condition):
    return f"a int, b int, CHECK ({condition})"


def worded(condition):
    return f"s varchar(9) COLLATE utf8mb4_nopad_bin CHECK ({condition})"


def as_text(condition):
    return f"s text CHECK ({condition})"


POSITIVE = "ALTER DOMAIN $_a ADD CHECK (VALUE > 0)"
COPIES = [
    lost("foreign_key", "pg pg", child(DEFERRED), child(), CHILD_FIRST),
    lost("foreign_key", "pg pg", child(DEFERRED), child("DEFERRABLE"), CHILD_FIRST),
    lost("foreign_key", "pg pg", child(), child(DEFERRED), CHILD_FIRST),
    kept("foreign_key", "pg pg", child(DEFERRED), child(DEFERRED), CHILD_FIRST),
    lost("foreign_key", "lite pg", child(DEFERRED), child(), CHILD_FIRST),
    kept("foreign_key", "lite pg", child(DEFERRED), child(DEFERRED), CHILD_FIRST),
    unproven("foreign_key", "my pg", child(), child("DEFERRABLE"), CHILD_FIRST),
    lost("foreign_key", "pg pg", child(DEFERRED), child(f"ON DELETE RESTRICT {DEFERRED}"), REPLACE),
    kept("foreign_key", "my pg", child(), child("ON DELETE RESTRICT"), REPLACE),
    unproven("foreign_key", "pg pg", child(), child("ON DELETE RESTRICT"), REPLACE),
    lost("foreign_key", "pg pg", child("MATCH FULL"), child(), "INSERT INTO $ VALUES (1, NULL)"),
    kept(
        "foreign_key",
        "pg my",
        child("MATCH FULL", "NOT NULL"),
        child("", "NOT NULL"),
        "INSERT INTO $ VALUES (1, NULL)",
    ),
    lost(
        "foreign_key",
        "pg pg",
        child("ON DELETE SET NULL (b)"),
        child("ON DELETE SET NULL"),
        f"{FAMILY}; DELETE FROM $_p; SELECT a, b FROM $",
    ),
    kept("check", "my pg", flagged("top = 1"), flagged("top"), NO_PARENT),
    kept("check", "my pg", flagged("top <> 0"), flagged("top = true"), NO_PARENT),
    kept("check", "pg my", flagged("NOT top"), flagged("top = 0"), NO_PARENT),
    lost("check", "my pg", flagged("top = 1"), flagged("NOT top"), NO_PARENT),
    unproven("check", "my pg", flagged("top = 1"), flagged("top IS TRUE"), NO_PARENT),
    kept(
        "check",
        "lite pg",
        "n boolean CHECK (n IN (0, 1))",
        "n boolean",
        "INSERT INTO $ VALUES ('2')",
    ),
    kept("check", "pg my", "n int CHECK (n >= 0)", "n int unsigned", NEGATIVE),
    lost("check", "pg my", "n int CHECK (n > 0)", "n int unsigned", "INSERT INTO $ VALUES (0)"),
    kept("check", "my pg", "n int CHECK (n > 0)", "n int CHECK (n IS NULL OR n > 0)", NEGATIVE),
    kept(
        "check",
        "pg my",
        "s text CHECK (s IN ('a', 'b'))",
        "s enum('b', 'a')",
        "INSERT INTO $ VALUES ('c')",
    ),
    kept(
        "check",
        "pg my",
        "s text CHECK (length(s) <= 2)",
        "s varchar(2)",
        "INSERT INTO $ VALUES ('abc')",
    ),
    lost(
        "check",
        "pg pg",
        *(f"a int, b int, CHECK ({a} / b > 0)" for a in ("a", "a::numeric")),
        "INSERT INTO $ VALUES (1, 2)",
    ),
    *(
        kept("check", "my pg", checked(own), checked(copy or own), f"INSERT INTO $ VALUES ({row})")
        for own, copy, row in [
            ("NOT (a < 0)", None, "-1, 0"),
            ("NOT (a IS NULL AND b IS NULL)", None, "NULL, NULL"),
            ("NOT (a > 5 OR b = 5)", None, "0, 5"),
            ("a NOT BETWEEN 1 AND 5", None, "5, 0"),
            ("a NOT IN (3)", None, "3, 0"),
            ("a BETWEEN 1 AND 5", "a > 0 AND a < 6", "6, 0"),
            ("a IN (1, 2)", "a = 1 OR a = 2", "3, 0"),
            ("a <> 3 AND a <> 4", "a NOT IN (3, 4)", "4, 0"),
            ("a < b", "b > a", "1, 1"),
            ("a * 2 > b + 1", "2 * a > 1 + b", "1, 1"),
        ]
    ),
    lost("check", "my pg", checked("a > 0"), checked("a >= 0"), "INSERT INTO $ VALUES (0, 0)"),
    lost(
        "check",
        "my pg",
        *(f"n decimal(3, 1) CHECK (n {test})" for test in (">= 1", "> 0")),
        "INSERT INTO $ VALUES (0.5)",
    ),
    *(
        judged("check", "my pg", worded(own), as_text(copy), "INSERT INTO $ VALUES ('ab')")
        for judged, own, copy in [
            (kept, "char_length(s) >= 3", "length(s) > 2"),
            (lost, "char_length(s) >= 3", "length(s) >= 1"),
            (lost, "s LIKE '%@%'", "s LIKE '%'"),
            (unproven, "s REGEXP '^[0-9]'", "s ~ '^[[:digit:]]'"),
        ]
    ),
    kept("default", "my pg", "d date DEFAULT curdate()", "d date DEFAULT now()"),
    kept(
        "default", "lite pg", "at datetime DEFAULT (datetime('now'))", "at timestamp DEFAULT now()"
    ),
    lost(
        "default", "lite pg", "at datetime DEFAULT (datetime('now'))", "at timestamp DEFAULT 'now'"
    ),
    kept("check", "pg pg", domain(POSITIVE), "n int CHECK (n > 0)", NEGATIVE),
    lost("check", "pg pg", domain(POSITIVE), domain("SELECT 1"), NEGATIVE),
    lost("check", "pg pg", domain(POSITIVE), domain(f"{POSITIVE} NOT VALID")),
    lost("check", "pg my", domain(POSITIVE), "n int", NEGATIVE),
    lost(
        "default",
        "pg pg",
        "at timestamp DEFAULT now()",
        "at timestamp DEFAULT now()::date",
        "INSERT INTO $ DEFAULT VALUES; SELECT at = now()::date FROM $",
    ),
    lost("default", "my my", *(f"at datetime(6) DEFAULT now({n})" for n in (6, 3))),
    unproven("default", "pg pg", "n int", "n int DEFAULT 1"),
    unproven("setting", "pg pg", "a int, b int", "b int, a int"),
]
copies = copies_fixture(COPIES)


@each_of(COPIES)
def test_a_constraint_is_judged_as_the_servers_behave(copies, copy):
    copies.check(copy)


def test_a_stronger_constraint_of_the_same_engine_is_kept_and_listed(stores):
    sides = (stores.postgresql.create(f"n int PRIMARY KEY CHECK (n > {least})") for least in (0, 5))
    found = diff(*sides, "--structure").json
    assert (found["structure"], found["structure_not_compared"]) == ([], [])
    assert [one["target"] for one in found["structure_only_in_target"]] == ["CHECK ((n > 5))"]


def test_the_definitions_on_a_sensitive_column_are_not_shown(stores):
    source = """
        CREATE TYPE mood AS ENUM ('hush1');
        CREATE TABLE t (id int PRIMARY KEY, m mood, s text DEFAULT 'hush2' CHECK (s <> 'hush3'),
                        n serial);
        CREATE INDEX ON t (n) WHERE s = 'hush4'; CREATE INDEX ON t ((s || 'hush5'));
        SELECT setval('t_n_seq', 424241)
    """
    target = "CREATE TABLE t (id int PRIMARY KEY, m text, s text, n serial)"
    own, copy = (Place(new_database(stores, "postgresql", x), "t") for x in (source, target))
    write_project(own, {"copy": copy}, structure=True, sensitive=["m", "s", "n"])
    found = recon("run", "orders", "--json").json
    kinds = sorted(one["kind"] for one in found["structure"])
    assert kinds == ["check", "default", "index", "index", "sequence", "type"]
    assert not [word for word in ("hush", "424242") if word in json.dumps(found)]


def test_two_lost_checks_of_a_sensitive_column_are_two_findings(stores):
    scripts = "s text CHECK (s <> 'a') CHECK (s <> 'b')", "s text"
    own, copy = (stores.postgresql.create(f"id int PRIMARY KEY, {x}") for x in scripts)
    write_project(own, {"copy": copy}, structure=True, sensitive=["s"])
    found = recon("run", "orders", "--json").json["structure"]
    assert [one["source"] for one in found] == ["CHECK on s"] * 2


@pytest.mark.heavy
def test_what_postgresql_18_adds():
    periods = "CREATE TABLE {} (id int4range, valid daterange, PRIMARY KEY (id, valid {}));"
    scripts = {
        "source": periods.format("stay", "WITHOUT OVERLAPS") + "CREATE TABLE t (n int NOT NULL)",
        "target": periods.format("stay", "") + "CREATE TABLE t (n int);"
        "ALTER TABLE t ADD NOT NULL n NOT VALID",
    }
    overlap = "INSERT INTO stay VALUES ('[1,2)', '[2020-01-01,)'), ('[1,2)', '[2021-01-01,)')"
    with postgresql.start(tls=False, newest=True) as server:
        for name, script in scripts.items():
            execute(f"{server}/postgres", f"CREATE DATABASE {name}")
            execute(f"{server}/{name}", script)
        source, target = (f"{server}/{name}" for name in scripts)
        found = diff(source, target, "--structure").json["structure"]
        assert diff(source, source, "--structure").json["structure_not_compared"] == []
        assert (reply(source, overlap), reply(target, overlap)) == (REFUSED, None)
    assert [(x["table"], x["kind"]) for x in found] == [("stay", "primary_key"), ("t", "not_null")]
