"""Every way from one state of a case to another, through the commands and on both ledgers."""

from pathlib import Path

import pytest
import yaml

from tests.bank import DAY, NOON
from tests.command import Place, recon
from tests.faults import at_call, tap
from tests.projects import write_profile

LATE = f"{DAY} 23:59:30"
OUTAGE = "outage", "orders", "--start", f"{DAY}T11:00"
SIGNED = "--by", "the duty manager"


@pytest.fixture
def bank(each_bank):
    return each_bank


def lose(bank, key=1):
    bank.target(f"DELETE FROM t WHERE id = {key}")


def arrive(bank):
    bank.target("DELETE FROM t")
    for row in bank.source("SELECT * FROM t"):
        bank.target(f"INSERT INTO t VALUES {row}")


def test_a_break_that_nothing_explains_is_one_case_and_pages_once(bank, clock):
    lose(bank)
    first = bank.run()
    clock.advance(minutes=20)
    assert [bank.run(*flags).breaks for flags in ([], ["--sweep"])] == [{"missing": 1}] * 2
    [case] = bank.cases()
    assert (case["classification"], case["run_id"]) == ("OPEN_BREAK", first.json["run_id"])
    assert (case["detected_at"], case["sla_deadline"]) == (
        "2026-03-03T02:00:00Z",
        "2026-03-03T06:00:00Z",
    )
    assert (bank.hook.pages, bank.history()) == (["open_break"], ["detected", "OPEN_BREAK"])


def test_a_case_closes_when_a_run_of_any_day_reads_it_equal(bank, clock):
    lose(bank)
    bank.run()
    clock.advance(days=1)
    assert bank.run().breaks == {}
    assert bank.states() == {"1": "OPEN_BREAK"}
    arrive(bank)
    bank.run()
    assert bank.states() == {"1": "OPEN_BREAK converged"}
    keys = {
        action: {m["dedup_key"] for m in bank.hook.received if m["action"] == action}
        for action in ("trigger", "resolve")
    }
    assert keys["trigger"] == keys["resolve"] != set()
    lose(bank)
    bank.run("--sweep")
    assert [case["break_id"] for case in bank.cases()] == [2]


@pytest.mark.parametrize(
    ("converges", "end"), [(True, "PENDING_PROPAGATION converged"), (False, "OPEN_BREAK")]
)
def test_a_change_just_before_the_cut_off_is_deferred_until_the_next_look(bank, converges, end):
    bank.source(f"INSERT INTO t VALUES (4, 'd', '{LATE}'), (5, 'e', '{DAY} 23:58:29')")
    bank.target(f"INSERT INTO t VALUES (5, 'e', '{DAY} 23:58:29')")
    assert bank.run().breaks == {"missing": 1}
    assert (bank.states(), bank.hook.pages) == ({"4": "PENDING_PROPAGATION"}, [])
    if converges:
        arrive(bank)
    assert recon("check").exit == (not converges)
    assert (bank.states(), bank.hook.pages) == ({"4": end}, ["open_break"] * (not converges))


def test_a_row_that_changed_just_now_has_the_lag_to_arrive(bank, clock):
    bank.source("UPDATE t SET at = '2026-03-03 01:59:50' WHERE id = 1")
    assert bank.run().breaks == {"stale": 1}
    for seconds, state in ((79, "PENDING_PROPAGATION"), (1, "OPEN_BREAK")):
        clock.advance(seconds=seconds)
        recon("check")
        assert bank.states() == {"1": state}


def test_a_time_in_the_future_explains_nothing(bank):
    bank.source("UPDATE t SET at = '2099-01-01 00:00:00' WHERE id = 1")
    recon(*OUTAGE)
    bank.run()
    assert bank.states() == {"1": "OPEN_BREAK"}


def test_an_outage_defers_only_rows_that_changed_in_it_and_only_until_it_has_passed(bank, clock):
    bank.source(f"INSERT INTO t VALUES (4, 'd', '{DAY} 10:00:00')")
    lose(bank)
    recon(*OUTAGE)
    assert (bank.run().exit, bank.states()) == (1, {"1": "CONNECTOR_RESTART", "4": "OPEN_BREAK"})
    recon("outage", "orders", "--end", "now")
    for seconds, state in ((89, "CONNECTOR_RESTART"), (1, "OPEN_BREAK")):
        clock.advance(seconds=seconds)
        recon("check")
        assert bank.states()["1"] == state
    assert bank.hook.pages == ["open_break"]  # one run found both
    assert "2 breaks open" in recon("check").stdout


def test_an_outage_that_never_ends_defers_only_until_the_deadline(bank, clock):
    lose(bank)
    recon(*OUTAGE)
    bank.run()
    seen = []
    for minutes in (119, 1, 119, 1, 60):
        clock.advance(minutes=minutes)
        recon("check")
        seen.append((bank.states()["1"], len(bank.hook.pages)))
    assert seen == [("CONNECTOR_RESTART", n) for n in (0, 1, 1)] + [("OPEN_BREAK", 2)] * 2
    assert bank.hook.pages == ["sla_warning", "sla_breach"]


@pytest.mark.parametrize(
    ("start", "state"), [("02:00", "CONNECTOR_RESTART"), ("02:01", "OPEN_BREAK")]
)
def test_a_delete_is_put_down_to_an_outage_only_if_it_cannot_have_come_before(
    bank, clock, start, state
):
    bank.run("--sweep")
    clock.advance(hours=1)
    recon("outage", "orders", "--start", f"2026-03-03T{start}")
    bank.source("DELETE FROM t WHERE id = 1")
    bank.run("--sweep")
    recon("check")
    assert bank.states() == {"1": state}


def test_the_lag_comes_before_an_outage_and_gives_way_to_it(bank):
    bank.source(f"INSERT INTO t VALUES (4, 'd', '{LATE}')")
    recon(*OUTAGE)
    bank.run()
    recon("check")
    arrive(bank)
    recon("check")
    assert bank.history()[1:] == ["PENDING_PROPAGATION", "CONNECTOR_RESTART", "resolved: converged"]


@pytest.mark.parametrize(
    ("tool", "table", "rows"),
    [
        (
            "flyway",
            "flyway_schema_history (script text, installed_on timestamp, execution_time int)",
            f"('V2__fee.sql', '{DAY} 15:10:00', 900000)",
        ),
        (
            "liquibase",
            "DATABASECHANGELOG (ID text, DEPLOYMENT_ID text, DATEEXECUTED timestamp)",
            f"('a', '7', '{DAY} 14:50:00'), ('b', '7', '{DAY} 15:10:00')",
        ),
    ],
)
def test_a_migration_defers_the_rows_that_changed_during_it(bank, tool, table, rows):
    bank.target(f"CREATE TABLE {table}")
    bank.target(f"INSERT INTO {table.split()[0]} VALUES {rows}")
    bank.configure(migrations=[{"tool": tool, "resource": "copy", "timezone": "Asia/Riyadh"}])
    bank.source(f"INSERT INTO t VALUES (4, 'd', '{DAY} 15:00:00')")
    lose(bank)
    bank.run()
    assert bank.states() == {"1": "SCHEMA_MIGRATION", "4": "OPEN_BREAK"}
    bank.run()
    assert bank.states()["1"] == "OPEN_BREAK"


def test_a_history_that_cannot_be_read_explains_nothing_and_stops_nothing(bank):
    bank.configure(migrations=[{"tool": "flyway", "resource": "copy"}])
    lose(bank)
    assert ("cause_unread" in bank.run().codes, bank.states()) == (True, {"1": "OPEN_BREAK"})


def test_the_fresh_read_closes_cases_and_leaves_the_runs_result(bank, monkeypatch):
    bank.source(f"INSERT INTO t VALUES (4, 'late', '{NOON}'), (5, 'short-lived', '{NOON}')")
    bank.target(f"INSERT INTO t VALUES (6, 'phantom', '{NOON}')")
    bank.target(f"UPDATE t SET at = '{DAY} 11:00:00' WHERE id = 1")

    def meanwhile(*_):
        bank.source("DELETE FROM t WHERE id IN (1, 5)")
        arrive(bank)

    monkeypatch.setattr("recon_assets.control.runs.investigation.watch_connector", meanwhile)
    assert bank.run().breaks == {"missing": 2, "phantom": 1, "stale": 1}
    gone, converged = "POST_WINDOW_DELETE post_window_delete", "CONVERGED converged"
    assert bank.states() == {"1": gone, "4": converged, "5": gone, "6": converged}
    assert bank.hook.received == []


def test_a_row_deleted_only_in_the_source_is_a_phantom_in_the_same_case(bank):
    bank.target("UPDATE t SET v = 'x' WHERE id = 1")
    bank.run()
    bank.source("DELETE FROM t WHERE id = 1")
    recon("check")
    assert [(case["break_id"], case["break_type"]) for case in bank.cases()] == [(1, "phantom")]
    assert bank.history()[-1] == "changed"


def test_a_case_that_cannot_be_read_again_never_closes_and_escalates(bank):
    lose(bank)
    recon(*OUTAGE)
    bank.run()
    Path("copy.db").unlink()
    assert recon("check").exit == 1
    assert "could not be read again" in bank.cases()[0]["reason"]


@pytest.mark.parametrize(
    "change", [{"key": ["v"]}, {"casts": {"id": "text"}}, {"mode": "bag", "version_column": None}]
)
@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM t WHERE id = 1",
        "UPDATE t SET v = 'x' WHERE id = 1",
        f"UPDATE t SET at = '{DAY} 11:00:00' WHERE id = 1",
    ],
    ids=["missing", "field_divergence", "stale"],
)
@pytest.mark.covering("each_bank", "damage", one_in=2)
def test_a_key_that_a_changed_spec_cannot_find_is_not_taken_as_gone(bank, damage, change):
    bank.target(damage)
    bank.run()
    bank.configure(**change)
    recon("check")
    assert bank.states() == {"1": "OPEN_BREAK"}


@pytest.mark.parametrize(
    "mode",
    [{"mode": "bag"}, {"mode": "aggregate"}, {"mode": "ordered", "order_by": ["id nulls last"]}],
)
@pytest.mark.covering("each_bank", "mode", one_in=2)
def test_a_case_with_no_key_is_read_again_in_its_own_window(bank, clock, mode):
    bank.configure(version_column=None, **mode)
    lose(bank, 3)
    bank.run()
    clock.advance(days=1)
    assert (bank.run().breaks, len(bank.cases())) == ({}, 1)
    arrive(bank)
    recon("check")
    assert bank.cases() == []


def test_an_accepted_difference_stands_until_its_values_change(bank):
    bank.target("UPDATE t SET v = 'x' WHERE id = 1")
    bank.run()
    assert recon("breaks", "resolve", 1, "--as", "accepted", *SIGNED, "--note", "Known.").exit == 0
    assert (bank.run().exit, bank.cases()) == (1, [])
    bank.target("UPDATE t SET v = 'y' WHERE id = 1")
    bank.run()
    assert [case["target_values"] for case in bank.cases()] == [{"v": "y"}]


def test_calling_a_break_fixed_does_not_restart_its_clock(bank, clock):
    lose(bank)
    bank.run()
    clock.advance(hours=3)
    recon("breaks", "resolve", 1, *SIGNED, "--note", "Loaded.")
    bank.run()
    assert [case["sla_deadline"] for case in bank.cases("--all")] == ["2026-03-03T06:00:00Z"] * 2


def test_filters_choose_cases_to_list_and_to_resolve_in_bulk(bank):
    bank.target("DELETE FROM t WHERE id < 3")
    bank.target("UPDATE t SET v = '[red]x'")
    bank.run()
    resolve = "breaks", "resolve", *SIGNED, "--note", "Loaded."
    assert "filter" in recon(*resolve).refusal
    assert "no case 9" in recon(*resolve, 1, 9).refusal
    assert "Did you mean 'orders'" in recon("breaks", "list", "--pipeline", "order").refusal
    assert "2 cases" in recon(*resolve, "--pipeline", "orders", "--type", "missing").stdout
    [left] = bank.cases("--classification", "OPEN_BREAK")
    assert "[red]x" in recon("breaks", "show", left["break_id"]).stdout
    assert bank.cases("--overdue") == []
    assert "field_divergence" in recon("breaks", "list").stdout


def test_intraday_breaks_page_from_the_threshold_or_when_the_daily_run_sees_them(bank):
    bank.configure(schedule={"intraday": {"threshold": 2}})
    part = "--intraday", "--date", f"{DAY}T12:07"
    lose(bank)
    assert (bank.run(*part).breaks, bank.hook.pages) == ({"missing": 1}, [])
    assert bank.run("--intraday", "--date", f"{DAY}T11:45").json["rows"]["source"] == 0
    bank.run()
    assert bank.hook.pages == ["open_break"]
    lose(bank, 2)
    bank.run(*part)
    assert bank.hook.pages == ["open_break"] * 2


def test_many_breaks_are_stored_in_parts_and_raise_one_alert(bank, monkeypatch):
    monkeypatch.setattr("recon_assets.ledger.cases.BATCH_SIZE", 300)
    monkeypatch.setattr("recon_assets.spec.request.Tuning.lookup_keys", 300)
    numbers = "WITH RECURSIVE n(i) AS (VALUES (4) UNION ALL SELECT i + 1 FROM n WHERE i < 1003)"
    bank.source(f"{numbers} INSERT INTO t SELECT i, 'x', '{NOON}' FROM n")
    assert bank.run().json["cases"] == {"copy": {"OPEN_BREAK": 1000}}
    assert [message["summary"][:25] for message in bank.hook.received] == [
        "orders: 1,000 breaks open"
    ]


LOOSE = "{name: loose, version: 1, columns: {v: {case_fold: true}, at: {time_tol: 2s}}}"


@pytest.mark.parametrize(
    ("damage", "change", "named"),
    [
        ("UPDATE t SET v = 'A' WHERE id = 1", {"exclude": ["v"]}, 'exclude from nothing to ["v"]'),
        ("UPDATE t SET v = 'A' WHERE id = 1", {"columns": ["at"]}, "columns from nothing"),
        ("UPDATE t SET v = 'A' WHERE id = 1", {"equality": "loose.yaml"}, "case_fold"),
        (
            f"UPDATE t SET at = '{DAY} 11:59:59' WHERE id = 1",
            {"equality": "loose.yaml"},
            "time_tol",
        ),
        (
            f"INSERT INTO t VALUES (9, 'gone', '{NOON}')",
            {"deleted": {"column": "v", "values": ["gone"]}},
            "equality.deleted",
        ),
    ],
)
@pytest.mark.parametrize("command", [["check"], ["run", "orders"]])
@pytest.mark.covering("each_bank", "named", one_in=2)
def test_a_case_that_a_changed_spec_rules_out_has_not_converged(
    bank, damage, change, named, command
):
    Path("loose.yaml").write_text(LOOSE)
    bank.target(damage)
    bank.run()
    bank.configure(**change)
    recon(*command)
    assert list(bank.states().values()) == ["SPEC_CHANGED spec_changed"]
    shown = " ".join(recon("breaks", "show", 1).stdout.split())
    assert [named in shown, "still differs" in shown, "converged" in shown] == [True, True, False]


def select_rows(**sides):
    """Give the spec's `source` or its `target` a `where`, or a `query` in place of its table."""
    path = Path("profiles/orders.yaml")
    spec = yaml.safe_load(path.read_text())
    for side, own in (("source", spec["source"]), ("target", spec["targets"]["copy"])):
        own |= sides.get(side, {})
        if "query" in own:
            own.pop("table", None)
    path.write_text(yaml.safe_dump(spec))


WHERE, QUERY = {"where": "id <> 1"}, {"query": "SELECT * FROM t WHERE id <> 1"}
WRONG = "UPDATE t SET v = 'x' WHERE id = 1"


@pytest.mark.parametrize(
    ("side", "damage", "sides", "named"),
    [
        ("target", "DELETE FROM t WHERE id = 1", {"source": WHERE}, "source.where"),
        ("source", "DELETE FROM t WHERE id = 1", {"target": WHERE}, "target.where"),
        ("target", WRONG, {"source": WHERE, "target": WHERE}, "source.where"),
        ("target", WRONG, {"source": QUERY, "target": QUERY}, "target.query"),
    ],
)
@pytest.mark.covering("each_bank", "side", one_in=2)
def test_a_case_whose_key_is_now_filtered_out_closes_as_spec_changed(
    bank, side, damage, sides, named
):
    bank.configure(key=["id"])
    getattr(bank, side)(damage)
    bank.run()
    select_rows(**sides)
    assert (recon("check").exit, bank.states()) == (0, {"1": "SPEC_CHANGED spec_changed"})
    assert f"{named} from nothing" in bank.cases("--all")[0]["reason"]


def test_a_filter_that_keeps_a_key_leaves_its_case_to_the_data(bank):
    bank.target("DELETE FROM t")
    bank.run()
    select_rows(source=WHERE, target=WHERE)
    bank.target(f"INSERT INTO t VALUES (1, 'a', '{NOON}')")
    bank.source("DELETE FROM t WHERE id = 2")
    recon("check")
    gone = "POST_WINDOW_DELETE post_window_delete"
    assert bank.states() == {"1": "OPEN_BREAK converged", "2": gone, "3": "OPEN_BREAK"}


def test_a_case_whose_key_is_read_in_another_way_says_so(bank):
    lose(bank)
    bank.run()
    bank.configure(casts={"id": "text"})
    select_rows(source=WHERE)
    recon("check")
    assert "Resolve it by hand" in bank.cases()[0]["reason"]


def test_a_target_that_is_pointed_at_the_source_closes_no_case(bank):
    lose(bank)
    bank.run()
    Path("resources/copy.yaml").write_text("url: core.db")
    recon("check")
    assert bank.states() == {"1": "OPEN_BREAK"}
    assert "are the same table" in bank.cases()[0]["reason"]


def test_a_standing_alert_counts_only_its_unresolved_cases(bank):
    def standing():
        return [a["summary"] for a in recon("check", "--json").json["alerts"]]

    bank.target("DELETE FROM t WHERE id < 3")
    bank.target("UPDATE t SET v = 'x'")
    bank.run()
    bank.target("UPDATE t SET v = 'c'")
    assert "2 breaks open (2 missing in copy)." in standing()[0]
    recon("breaks", "resolve", bank.cases()[0]["break_id"], *SIGNED, "--note", "Loaded.")
    assert "1 break open (1 missing in copy)." in standing()[0]
    arrive(bank)
    assert standing() == []
    first, last = bank.hook.received
    assert (last["action"], last["summary"]) == ("resolve", first["summary"])


def test_a_case_that_was_mended_converges_whatever_the_spec_now_leaves_out(bank, clock):
    bank.target("UPDATE t SET v = 'x' WHERE id < 3")
    bank.run()
    Path("resources/core.yaml").write_text("{url: core.db, connections: 1}")
    bank.target("UPDATE t SET v = 'a' WHERE id = 1")
    spec = Path("profiles/orders.yaml")
    spec.write_text(spec.read_text() + "exclude: [v]\n")
    clock.advance(minutes=1)
    recon("check")
    assert bank.states() == {"1": "OPEN_BREAK converged", "2": "SPEC_CHANGED spec_changed"}


def test_a_case_whose_column_was_dropped_and_excluded_has_not_converged(bank):
    bank.target("UPDATE t SET v = 'x' WHERE id = 1")
    bank.run()
    bank.target("ALTER TABLE t DROP v")
    bank.configure(exclude=["v"])
    recon("check")
    assert bank.states() == {"1": "SPEC_CHANGED spec_changed"}
    assert "can no longer be compared" in " ".join(recon("breaks", "show", 1).stdout.split())


def test_a_run_whose_spec_was_edited_under_it_closes_no_other_case(bank, monkeypatch, clock):
    bank.target("UPDATE t SET v = 'x' WHERE id = 1")
    bank.configure(exclude=["v"])

    def edit_and_sweep():
        clock.advance(minutes=1)
        bank.configure()
        assert bank.run("--sweep").breaks == {"field_divergence": 1}

    tap(monkeypatch, Place("copy.db"), count=at_call(1, edit_and_sweep))
    assert bank.run().breaks == {}
    assert bank.states() == {"1": "OPEN_BREAK"}


def test_a_placeholder_in_place_of_a_wrong_value_closes_no_case(bank, clock):
    write_profile(columns={"v": {"unavailable_values": ["unsent"]}})
    bank.configure(equality="mine.yaml")
    bank.target("UPDATE t SET v = 'wrong' WHERE id < 3")
    bank.run()
    bank.target("UPDATE t SET v = CASE id WHEN 1 THEN 'unsent' ELSE 'b' END WHERE id < 3")
    clock.advance(days=1)
    bank.run()
    assert [case["entity_id"] for case in bank.cases()] == ["1"]
