"""The report of a database over many runs and tables, of which it holds only a part at once."""

import re
import sqlite3
from contextlib import closing

import pytest

from tests.bank import DAY
from tests.report.period.test_periods import reported
from tests.report.period.test_tables import add, cover, renderings


def test_a_table_has_the_figures_of_the_last_run_in_which_it_failed(bank, clock):
    add(bank.both, "u")
    cover()
    for day, table in enumerate("uut"):
        bank.source(f"INSERT INTO {table} VALUES ({90 + day}, 'a', NULL)")
        bank.run("--sweep")
        clock.advance(days=1)
        if day == 1:
            bank.source("DELETE FROM u WHERE id >= 90")
    [pipeline] = reported("--from", DAY)["pipelines"]
    missing = {one["table"]: one["latest"]["breaks"]["missing"] for one in pipeline["tables"]}
    assert missing == {"u": 2, "t": 1}


@pytest.mark.heavy
def test_the_pdf_names_the_failed_tables_that_get_no_row(bank):
    many = [f"ledger_{n:03}" for n in range(105)]
    for path, rows in (("core.db", 1), ("copy.db", 0)):
        made = "".join(f"CREATE TABLE {table} AS SELECT id FROM t LIMIT {rows};" for table in many)
        with closing(sqlite3.connect(path)) as db:
            db.executescript(f"BEGIN; {made} COMMIT")
    cover()
    bank.run()
    text = renderings()["pdf"]
    assert set(re.findall(r"ledger_\d+", text)) == set(many)
    assert "5 more in copy: failed." in text
