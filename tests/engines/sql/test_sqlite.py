import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from tests.command import diff
from tests.faults import tap


def test_dates_and_money_kept_as_text_and_floats_equal_their_declared_copies(stores):
    source = stores.postgresql.create(
        "id int PRIMARY KEY, at timestamp, total numeric(9, 2)",
        "(1, '2030-01-02', 1.98), (2, '2030-01-02 03:04:05.000006', 2)",
    )
    target = stores.sqlite.create(
        "id INTEGER, at TEXT, total REAL",
        "(1, '2030-01-02 00:00:00', 1.98), (2, '2030-01-02T03:04:05.0000061', 2.001)",
    )
    assert diff(source, target).json["columns"] == {"at": 1, "total": 1}


def test_a_column_with_no_type_keeps_the_type_of_each_value(stores):
    source = stores.sqlite.create("id int, v", "(1, 2), (2, 2), (3, 'a')")
    target = stores.sqlite.create("id int, v", "(1, 2.0), (2, '2'), (3, x'61')")
    assert diff(source, target, "--key", "id").breaks == {"field_divergence": 2}


def test_text_that_is_not_utf8_equals_only_itself(stores):
    rows = "(1, CAST(x'ff' AS TEXT)), (2, CAST(x'{}' AS TEXT))"
    source, target = (stores.sqlite.create("id int, v text", rows.format(x)) for x in ("fe", "fd"))
    answer = diff(source, target, "--key", "id")
    assert [sample["source"] for sample in answer.json["samples"]] == [{"v": "\\xfe"}]


def test_a_write_during_the_run_is_not_seen(stores, monkeypatch):
    source, target = (stores.sqlite.create("id int", "(1)") for _ in range(2))
    path = target.location.removeprefix("sqlite:///")
    with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as writer:
        writer.execute("PRAGMA journal_mode = WAL")

        def after_a_write(real, *args):
            writer.execute(f"INSERT INTO {target.table} VALUES (2)")
            return real(*args)

        tap(monkeypatch, target, scan=after_a_write)
        assert diff(source, target, "--key", "id").breaks == {}


def test_a_plain_path_works_like_a_url(stores):
    table = stores.sqlite.create("id INTEGER PRIMARY KEY", "(1)")
    assert diff(replace(table, location=table.location[len("sqlite:///") :]), table).breaks == {}


def test_a_missing_file_is_not_created(stores):
    table = stores.sqlite.create("id int")
    assert "no SQLite file" in diff(replace(table, location="sqlite:///new.db"), table).refusal
    assert not Path("new.db").exists()


def test_a_misspelled_quoted_column_in_a_filter_is_not_taken_for_text(stores):
    table = stores.sqlite.create("id int", "(1)")
    assert "idd" in diff(table, table, "--key", "id", "--where", '"idd" = 1').refusal


@pytest.mark.parametrize(
    ("where", "known"),
    [
        ("""/* it's */ "nosuch" <> 'x'""", False),
        ("""[it's] = 1 AND "nosuch" <> 'x'""", False),
        ('/* "nosuch" */ "say ""hi""" = 1', True),
    ],
)
def test_an_unknown_name_in_double_quotes_is_refused_whatever_surrounds_it(stores, where, known):
    table = stores.sqlite.create('id int PRIMARY KEY, [it\'s] int, [say "hi"] int', "(1, 1, 1)")
    answer = diff(table, table, "--where", where)
    assert (answer.exit, "no such column" in answer.stderr) == ((0, False) if known else (2, True))
