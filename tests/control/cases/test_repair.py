import sqlite3
from contextlib import closing
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest

from tests import databases
from tests.command import recon
from tests.projects import write_project

KINDS = {"id": "text", "n": "decimal", "f": "float", "at": "timestamp", "v": "text", "b": "binary"}
AT = datetime(2030, 1, 2, 3, 4, 5, 678000)
HOSTILE = [
    "it's",
    "x'); DROP TABLE t; --",
    "back\\slash\\",
    "line\n-- break",
    "ريال",
    "{0} %s :x",
    "",
]


def row(key, text="a", number="1.50"):
    return key, Decimal(number), 0.1, AT, text, b"\0\xff"


def execute(stores, engine, place, script):
    if engine == "sqlite":
        with closing(sqlite3.connect(place.location.removeprefix("sqlite:///"))) as database:
            database.executescript(script)
    elif engine == "duckdb":
        with duckdb.connect(place.location.removeprefix("duckdb:///")) as database:
            database.execute(script)
    elif engine == "postgresql":
        stores.postgresql.execute(script)
    else:
        stores[engine].execute(*filter(str.strip, script.split(";\n")))


@pytest.mark.parametrize("engine", ["postgresql", "mariadb", "sqlite", "duckdb"])
def test_the_script_mends_every_type_of_break_and_leaves_a_row_that_changed_since(stores, engine):
    source_rows = [row(f"missing {text}", text) for text in HOSTILE] + [
        row(f"wrong {text}", text) for text in HOSTILE
    ]
    target_rows = [row(f"wrong {text}", None, "2") for text in HOSTILE] + [
        row(f"extra {text}", text) for text in HOSTILE
    ]
    source = stores.postgresql.write(KINDS, [*source_rows, row("moved", "new")])
    target = stores[engine].write(KINDS, [*target_rows, row("moved", "old")])
    write_project(source, {"copy": target}, key=["id"])
    found = recon("run", "orders", "--json").breaks
    script = recon("repair", "orders")
    assert script.stderr == "22 statements.\n"
    assert recon("run", "orders", "--json").breaks == found

    execute(stores, engine, target, f"UPDATE {target.table} SET v = 'OLD' WHERE id = 'moved';\n")
    for _ in range(2):
        execute(stores, engine, target, script.stdout)
    assert recon("run", "orders", "--json").breaks == {"field_divergence": 1}
    assert [case["target_values"] for case in recon("breaks", "list", "--json").json] == [
        {"v": "OLD"}
    ]


def test_what_cannot_be_guarded_or_shown_gets_no_statement(stores):
    source = stores.sqlite.create("id int, iban text", "(1, 'SA7719'), (2, 'x'), (2, 'y')")
    write_project(
        source, {"copy": stores.sqlite.create("id int, iban text")}, key=["id"], sensitive=["iban"]
    )
    recon("run", "orders")
    answer = recon("repair", "orders", "--out", "fix.sql")
    script = Path("fix.sql").read_text()
    assert answer.stderr.startswith("Wrote fix.sql: 0 statements. 2 cases")
    assert (script.count("iban is sensitive"), "7719" in script) == (2, False)


def test_a_file_cannot_be_repaired(stores):
    write_project(stores.csv.create("id\n1\n"), {"copy": stores.csv.create("id\n")}, key=["id"])
    assert "Replay its cases" in recon("repair", "orders").refusal


def test_one_script_mends_the_cases_of_every_spec_in_foreign_key_order(stores):
    script = """
        CREATE TABLE z_shop (id serial PRIMARY KEY); CREATE TABLE log (line text);
        CREATE TABLE a_sale (id int PRIMARY KEY, shop int NOT NULL REFERENCES z_shop);
        INSERT INTO z_shop VALUES ({0}); INSERT INTO a_sale VALUES ({0}, {0});
        INSERT INTO log SELECT 'x' FROM generate_series(1, {0});
    """
    source, target = (
        databases.new_database(stores, "postgresql", script.format(n)) for n in (4, 2)
    )
    recon("init", source, target, "--table", "z_shop,log,a_sale")
    assert recon("run", "--all", "--json").breaks == {"missing": 4, "phantom": 2}
    answer = recon("repair", "--all")
    databases.execute(target, answer.stdout)
    assert (answer.stderr, recon("run", "--all", "--json").breaks) == ("7 statements.\n", {})
    databases.execute(target, "INSERT INTO z_shop DEFAULT VALUES; INSERT INTO a_sale VALUES (5, 5)")
