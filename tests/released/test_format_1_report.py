"""The first ledger did not list the cases that a run found again. Its migration does."""

import sqlite3
from contextlib import closing
from pathlib import Path

from tests.command import recon
from tests.released.test_stored_state import stored  # noqa: F401

# The row that the first release wrote for a sweep which found the day's three breaks again.
SWEEP = """
    INSERT INTO recon_runs
    SELECT 'a-sweep', pipeline_name, 'sweep', '2026-03-03', launched_by, NULL,
           '2026-03-03 03:00:00.000000', NULL, '2026-03-03 03:00:00.000000',
           '2026-03-03 03:00:00.000000', status, outcome, source_row_count, downstream_row_count,
           break_count, result_hash, result_object, NULL, NULL, targets
    FROM recon_runs WHERE break_count = 3
"""


def test_a_stored_sweep_does_not_count_the_days_breaks_again(stored):  # noqa: F811
    with closing(sqlite3.connect(".recon/ledger.db")) as ledger:
        assert ledger.execute(SWEEP).rowcount == 1
        ledger.commit()
    period = "--from", "2026-03-02", "--to", "2026-03-03"
    assert recon("report", *period).stdout.startswith("3 breaks found;")


def test_a_stored_spec_that_was_removed_before_the_upgrade_is_still_reported(stored):  # noqa: F811
    Path("profiles/orders.yaml").unlink()
    [pipeline] = recon("report", "--from", "2026-03-02", "--json").json["pipelines"]
    assert (pipeline["name"], pipeline["cases"]["open"]) == ("orders", 2)
    assert '"spec_removed"' in recon("ledger", "audit").stdout.splitlines()[-1]


def test_a_stored_run_shows_the_filter_that_the_audit_log_has_for_it(stored):  # noqa: F811
    with closing(sqlite3.connect(".recon/ledger.db")) as ledger:
        for (name,) in ledger.execute(
            "SELECT name FROM sqlite_master WHERE type = 'trigger'"
        ).fetchall():
            ledger.execute(f"DROP TRIGGER {name}")
        unfiltered, filtered = '"where":null', '"where":"id < 9"'
        ledger.execute("UPDATE audit_log SET entry = replace(entry, ?, ?)", (unfiltered, filtered))
        ledger.commit()
    recon("report", "--from", "2026-03-02", "--out", "r.html")
    page = Path("r.html").read_text()
    assert ("id &lt; 9" in page, "whole table" in page) == (True, False)
