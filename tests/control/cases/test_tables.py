"""The cases of a spec that covers a database."""

import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import yaml

from recon_assets.control.cases import recheck
from recon_assets.pipeline.databases import pairing
from tests.command import recon
from tests.control.shop import Shop
from tests.stores import sql

BY = "--by", "ops", "--note", "Known."


@pytest.fixture
def shop(clock, hook):
    return Shop(hook, "loan", "sale", "zone")


@pytest.fixture
def broken(shop):
    shop.spoil("loan", "sale")
    assert shop.run().exit == 1
    return shop


@pytest.mark.parametrize("ledger", ["sqlite", "postgresql"])
def test_equal_keys_in_two_tables_are_two_cases_that_close_apart(clock, hook, stores, ledger):
    url = stores.postgresql.database() if ledger == "postgresql" else None
    shop = Shop(hook, "loan", "sale", ledger=url)
    shop.spoil("loan", "sale")
    shop.run()
    shop.run()
    assert [(case["table"], case["key"]) for case in shop.cases("--all")] == [
        ("loan", {"id": "1"}),
        ("sale", {"id": "1"}),
    ]
    shop.mend("sale")
    recon("check")
    assert shop.states() == {"loan": "OPEN_BREAK", "sale": "converged"}
    assert (shop.hook.pages, shop.messages("open_break", "resolve")) == (["open_break"], [])


def test_the_commands_show_the_table_and_filter_by_it(broken):
    assert "loan" in recon("breaks", "list").stdout
    assert "sale" in recon("breaks", "show", 2).stdout
    chosen = {name: broken.cases("--table", name) for name in ("LOAN", "s*", "zone")}
    assert [[case["break_id"] for case in some] for some in chosen.values()] == [[1], [2], []]
    assert "Did you mean 'sale'?" in recon("breaks", "list", "--table", "sales").refusal
    recon("breaks", "resolve", "--table", "loan", "--as", "accepted", *BY)
    broken.run()
    assert broken.states() == {"loan": "accepted", "sale": "OPEN_BREAK"}


LEAVINGS = {
    "dropped": lambda shop: shop.both("DROP TABLE sale"),
    "renamed": lambda shop: shop.both("ALTER TABLE sale RENAME TO sold"),
    "renamed to a like name": lambda shop: shop.both("ALTER TABLE sale RENAME TO sale_"),
    "dropped in the source": lambda shop: shop.source("DROP TABLE sale"),
    "skipped": lambda shop: shop.configure({"s*": {"skip": "Retired."}}),
}


@pytest.mark.parametrize("leave", LEAVINGS)
def test_a_table_that_leaves_keeps_its_cases_until_a_person_resolves_them(broken, leave):
    broken.mend("sale")
    LEAVINGS[leave](broken)
    recon("check")
    [case] = broken.cases("--unwatched")
    assert (case["table"], "resolve the case by hand" in case["reason"]) == ("sale", True)
    [page] = broken.messages("unwatched")
    assert "sale (1)" in page
    recon("breaks", "resolve", "--unwatched", *BY)
    assert broken.states() == {"loan": "OPEN_BREAK", "sale": "fixed"}
    assert len(broken.messages("unwatched", "resolve")) == 1


def test_the_alert_on_unwatched_cases_names_a_table_that_leaves_later(broken):
    for table in ("loan", "sale"):
        broken.both(f"DROP TABLE {table}")
        alerts = recon("check", "--json").json["alerts"]
    assert "no spec watches 2 open cases" in alerts[-1]["summary"]


def test_a_table_that_returns_has_its_cases_rechecked(broken):
    broken.configure({"*": {"skip": "Paused."}, "zone": {"skip": False}})
    assert broken.run().exit == 0
    recon("check")
    broken.configure()
    broken.mend("sale")
    recon("check")
    assert broken.states() == {"loan": "OPEN_BREAK", "sale": "converged"}
    assert (broken.cases("--unwatched"), len(broken.messages("unwatched", "resolve"))) == ([], 1)


@pytest.mark.parametrize("harm", ["DROP TABLE loan", "ALTER TABLE loan DROP v"])
def test_a_table_that_cannot_be_read_holds_up_no_other(broken, harm):
    broken.mend("loan", "sale")
    broken.target(harm)
    recon("check")
    assert broken.states() == {"loan": "OPEN_BREAK", "sale": "converged"}
    assert broken.cases()[0]["reason"].startswith("It could not be read again.")


def test_a_refused_table_does_not_spoil_the_snapshot_of_the_others(shop, stores):
    role = sql.new_name()
    stores.postgresql.execute(f"CREATE ROLE {role} LOGIN PASSWORD 's3cret'")

    def execute(statements):
        with psycopg.connect(url) as database:
            database.execute(statements)

    for name in ("core", "copy"):
        url = stores.postgresql.database()
        execute(
            f"{Shop.creation('loan')}{Shop.creation('sale')} GRANT SELECT ON loan, sale TO {role}"
        )
        own = {"url": url.replace("postgres@", f"{role}:s3cret@"), "connections": 1}
        Path(f"resources/{name}.yaml").write_text(yaml.safe_dump(own))
    execute("DELETE FROM loan WHERE id = 1; DELETE FROM sale WHERE id = 1")
    assert shop.run().breaks == {"missing": 2}
    mending = "INSERT INTO loan VALUES (1, 'a', 10); INSERT INTO sale VALUES (1, 'a', 10);"
    execute(f"{mending} REVOKE SELECT ON loan FROM {role}")
    recon("check")
    assert shop.states() == {"loan": "OPEN_BREAK", "sale": "converged"}


def test_a_recheck_opens_each_database_once_and_only_the_tables_with_cases(shop, monkeypatch):
    def counted(module, name):
        real, calls = getattr(module, name), []
        monkeypatch.setattr(module, name, lambda *a, **k: calls.append(a[0]) or real(*a, **k))
        return calls

    databases, tables = counted(pairing, "open_database"), counted(recheck, "OpenTable")
    shop.run()
    assert (len(databases), tables) == (2, [])
    shop.spoil("loan", "sale")
    shop.run()
    assert (len(databases), [one.table for one in tables]) == (6, ["loan"] * 2 + ["sale"] * 2)


def test_an_entry_that_hides_a_break_closes_only_its_tables_case_as_a_change(broken, clock):
    clock.advance(minutes=1)
    broken.configure({"loan": {"exclude": ["v"]}, "sale": {"exclude": ["amount"]}})
    broken.mend("sale")
    recon("check")
    assert broken.states() == {"loan": "spec_changed", "sale": "converged"}
    assert 'exclude from nothing to ["v"]' in broken.cases("--all")[0]["reason"]


def test_another_copy_or_a_filter_does_not_close_a_case_as_equal(broken, clock):
    clock.advance(minutes=1)
    broken.target(Shop.creation("good"))
    broken.configure(
        {"loan": {"targets": {"copy": {"table": "good"}}}, "sale": {"where": "id > 1"}}
    )
    recon("check")
    assert broken.states() == {"loan": "spec_changed", "sale": "spec_changed"}


@pytest.mark.parametrize("shapes", [("sale", None), (None, "sale")], ids=["widened", "narrowed"])
def test_a_spec_that_changes_its_shape_never_judges_the_old_cases_by_another_table(shop, shapes):
    shop.spoil("sale" if shapes[0] else "loan")
    for table in shapes:
        shop.configure(table=table)
        shop.run()
        shop.mend("sale")
    [old] = shop.cases("--unwatched")
    assert (old["break_id"], len(shop.cases())) == (1, 1)
    script = recon("repair", "shop").stdout
    assert ("Case 1," in script, "its cases were not read" in script) == (False, True)


def test_a_filter_by_table_also_selects_the_specs_of_that_one_table(shop):
    shop.spoil("loan", "sale")
    for table in ("loan", "sale"):
        shop.configure(table=table, name=table)
        recon("run", table)
    assert [case["pipeline_name"] for case in shop.cases("--table", "sale")] == ["sale"]


def test_each_table_has_its_own_sensitive_columns(shop):
    shop.configure({"loan": {"sensitive": ["id", "v"]}})
    shop.spoil("loan", "sale")
    shop.run()
    loan, sale = shop.cases()
    assert (sale["entity_id"], sale["target_values"]) == ("1", {"v": "wrong"})
    assert (loan["entity_id"] != "1", loan["target_values"] != {"v": "wrong"}) == (True, True)
    shop.mend("loan")
    recon("check")
    assert shop.states() == {"loan": "converged", "sale": "OPEN_BREAK"}


@pytest.mark.parametrize("entries", [{"*": {"sensitive": ["w"]}}, {"l0*": {"sensitive": ["v"]}}])
def test_a_recheck_shows_no_value_that_a_misspelt_edit_leaves_unmasked(shop, clock, entries):
    shop.configure({"*": {"sensitive": ["v"]}})
    shop.spoil("loan")
    shop.run()
    clock.advance(minutes=1)
    shop.configure(entries)
    recon("check")
    [case] = shop.cases()
    assert ("wrong" in str(case), "sensitive column" in case["reason"]) == (False, True)


def test_money_is_listed_for_each_table_that_has_it(shop):
    shop.configure({"loan": {"money": {"amount": "amount", "currency": "v"}}})
    shop.target("DELETE FROM loan WHERE id = 2; DELETE FROM sale WHERE id = 2")
    shop.run()
    loan, sale = shop.cases()
    assert (loan["money"]["currencies"]["b"]["at_stake"], "money" in sale) == ("20", False)
    listed = recon("breaks", "list").stdout
    assert ("shop → copy, loan:" in listed, "leave out" in listed) == (True, False)


def test_a_replay_names_its_table_and_its_limit_is_for_all_tables(shop):
    replay = {"types": ["field_divergence"], "webhook": shop.hook.url, "limit": 2}
    shop.configure(copy={"replay": replay}, alerts=[])
    shop.spoil("loan", "sale")
    shop.run()
    [sent] = shop.hook.received
    assert [(one["table"], one["key"]) for one in sent["requests"]] == [
        ("loan", {"id": "1"}),
        ("sale", {"id": "1"}),
    ]
    shop.spoil("loan", "sale", "zone", key=2)
    shop.run()
    assert (len(shop.hook.received), set(shop.states().values())) == (1, {"OPEN_BREAK"})


def test_an_outage_defers_the_cases_of_every_table(shop):
    for table in ("loan", "sale"):
        shop.both(f"ALTER TABLE {table} ADD at timestamp")
        shop.source(f"INSERT INTO {table} VALUES (4, 'd', 40, '2026-03-02 12:00:00')")
    shop.configure(version_column="at")
    recon("outage", "shop", "--start", "2026-03-02T11:00")
    shop.run()
    assert (shop.states(), shop.hook.pages) == (
        dict.fromkeys(("loan", "sale"), "CONNECTOR_RESTART"),
        [],
    )


def test_the_busy_rows_of_all_tables_are_watched_at_the_same_time(shop, clock):
    tables = "loan", "sale", "zone"
    for table in tables:
        shop.both(f"ALTER TABLE {table} ADD at timestamp")
        shop.source(f"INSERT INTO {table} VALUES (4, 'd', 40, '2026-03-03 02:00:00')")
    shop.configure(window={"column": "at", "lag": "5s"})
    recon("run", "shop", "--sweep")
    shop.source("".join(f"UPDATE {table} SET v = 'e' WHERE id = 4;" for table in tables))
    clock.advance(seconds=20)
    start = clock.now
    recon("check")
    assert 10 <= (clock.now - start).total_seconds() < 20  # a watch takes ten seconds
    assert ["does not take those values" in case["reason"] for case in shop.cases()] == [True] * 3


def test_one_repair_script_mends_all_tables_with_parents_first(shop):
    shop.both("CREATE TABLE item (id int PRIMARY KEY, sale int REFERENCES sale (id))")
    shop.source("INSERT INTO sale VALUES (4, 'd', 40); INSERT INTO item VALUES (1, 4)")
    shop.spoil("loan", "zone")
    shop.run()
    shop.configure({"zone": {"skip": "Retired."}})
    assert recon("repair", "shop", "--table", "loan").stderr.startswith("1 statement.")
    script = recon("repair", "shop").stdout
    assert script.index("sale, key 4") < script.index("item, key 1")
    assert "The table 'zone' is skipped" in script
    with closing(sqlite3.connect("copy.db", isolation_level=None)) as copy:
        copy.executescript(f"PRAGMA foreign_keys = ON; {script}")
    assert shop.run().exit == 0
    assert [case["table"] for case in shop.cases()] == ["zone"]


def test_a_table_with_no_cases_does_not_select_those_of_a_similar_name(clock, hook):
    shop = Shop(hook, "sale_item", "saleitem")
    shop.spoil("saleitem")
    shop.run()
    assert "None of the chosen" in recon("breaks", "resolve", "--table", "sale_item", *BY).refusal


@pytest.mark.parametrize("leave", ["dropped in the source", "skipped"])
def test_no_replay_is_sent_for_a_table_that_has_left(broken, leave):
    replay = {"types": ["field_divergence"], "webhook": broken.hook.url}
    LEAVINGS[leave](broken)
    broken.configure({"sale": {"skip": leave == "skipped" and "Retired."}}, {"replay": replay})
    recon("check")
    assert "cannot be replayed" in recon("breaks", "replay", 1, 2, "--by", "ops").refusal
    assert recon("breaks", "replay", 1, "--by", "ops").exit == 0


def test_a_table_that_gets_another_primary_key_keeps_its_cases_for_a_person(broken):
    broken.both("DROP TABLE sale; CREATE TABLE sale (id int, v text, amount int PRIMARY KEY)")
    recon("check")
    assert "The spec or the table has changed how its key is read" in broken.cases()[1]["reason"]


@pytest.mark.parametrize("table", ["log", None], ids=["one table", "database"])
def test_another_window_column_does_not_close_a_bags_case_as_deleted(shop, clock, table):
    shop.both("CREATE TABLE log (made timestamp, seen timestamp)")
    shop.source("INSERT INTO log VALUES ('2026-03-02 12:00:00', '2026-01-01 12:00:00')")
    mode = {"mode": "bag"} if table else {}
    shop.configure(table=table, window={"column": "made"}, **mode)
    shop.run()
    clock.advance(minutes=1)
    shop.configure(table=table, window={"column": "seen"}, **mode)
    recon("check")
    [case] = shop.cases("--all")
    assert case["resolution_type"] == "spec_changed"
    assert 'window.column from "made" to "seen"' in case["reason"]


def test_no_repair_is_written_if_a_database_cannot_be_opened(broken):
    Path("core.db").rename("moved.db")
    assert "core.db" in recon("repair", "shop").refusal


def test_a_tables_name_adds_no_line_to_a_page_or_a_list(clock, hook):
    shop = Shop(hook, name := '"a\nb"')
    shop.spoil(name)
    shop.run()
    assert "a\\nb (1)" in shop.messages("open_break")[0]
    assert "a\\nb" in recon("breaks", "list").stdout
