"""Each stored ledger keeps every row through the migrations, and gains their guards."""

import pytest
import sqlalchemy as sa

from tests.command import recon
from tests.released.test_stored_state import unpack


@pytest.fixture(params=["format_1", "ledger_2"])
def stored(bank, monkeypatch, request):
    unpack(request.param, monkeypatch)
    return bank


def test_every_stored_value_is_kept_and_no_case_gains_a_table(stored):
    tables = stored.ledger(
        "SELECT t.name, group_concat('\"' || c.name || '\"') FROM sqlite_master t, "
        "pragma_table_info(t.name) c WHERE t.type = 'table' "
        "AND t.name != 'recon_version' GROUP BY 1"
    )
    queries = [f"SELECT {columns} FROM {table}" for table, columns in tables]
    before = list(map(stored.ledger, queries))
    assert recon("ledger", "upgrade").exit == 0
    assert list(map(stored.ledger, queries)) == before
    assert stored.ledger("SELECT table_name FROM break_investigations") == [(None,)] * 3


def test_a_stored_case_cannot_be_moved_to_a_table(stored):
    recon("ledger", "upgrade")
    stored.ledger("INSERT INTO table_settings VALUES ('a', 'b', 'c', 'd', '{}')")
    for statement in (
        "UPDATE break_investigations SET table_name = 't' WHERE resolved_at IS NULL",
        "UPDATE table_settings SET target = ''",
        "DELETE FROM table_settings",
    ):
        with pytest.raises(sa.exc.DBAPIError, match="history in the ledger cannot be changed"):
            stored.ledger(statement)


def test_a_stored_alert_is_resolved_at_the_channel_that_got_it(stored):
    [(key,)] = stored.ledger("SELECT dedup_key FROM alerts WHERE kind = 'open_break'")
    assert (
        recon("breaks", "resolve", "--pipeline", "orders", "--by", "ops", "--note", "x").exit == 0
    )
    queued = stored.ledger(f"SELECT message ->> 'action' FROM outbox WHERE thread = '{key}'")
    assert queued == [("trigger",), ("resolve",)]
