"""Stages that are selected alone, and the asset that shows whether a day passed."""

from pathlib import Path

import dagster as dg
import pytest

from recon_assets.orchestration.project import definitions
from recon_assets.pipeline import open_table
from tests.bank import DAY, NOON
from tests.command import Place
from tests.faults import at_call, record, tap
from tests.orchestration.runs import checks, materialized, select
from tests.projects import write_project

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::dagster.PreviewWarning")]

COPY = Place("copy.db")


def test_the_precheck_alone_reads_no_row_and_records_no_run(bank, monkeypatch):
    tap(monkeypatch, COPY, scan=record(scans := []))
    sound = select("orders/copy/schema_precheck")
    bank.target("ALTER TABLE t ADD fee int")
    drifted = select("orders/copy/schema_precheck")

    assert (list(materialized(sound)), sound.success, drifted.success) == (
        ["schema_precheck"],
        True,
        False,
    )
    assert "'fee'" in checks(drifted)["schema_compatible"].description
    assert "'fee'" in drifted.failure_data_for_node("reconcile_orders").error.message
    assert materialized(drifted) == {}
    assert (scans, bank.ledger("SELECT 1 FROM recon_runs")) == ([], [])


def test_the_schema_check_answers_before_any_range_is_read(bank, monkeypatch):
    instance, answered = dg.DagsterInstance.ephemeral(), []
    key = dg.AssetCheckKey(dg.AssetKey(["orders", "copy", "schema_precheck"]), "schema_compatible")

    def look():
        answered.append(instance.get_latest_asset_check_evaluation_record(key).status.value)

    tap(monkeypatch, COPY, scan=at_call(1, look))
    assert select(instance=instance).success
    assert answered == ["SUCCEEDED"]


def test_the_report_alone_reads_only_the_ledger_and_shows_the_days_breaks(bank, monkeypatch):
    bank.settings(reports_url="https://reports.bank.test/recon/")
    numbers = "WITH RECURSIVE n(i) AS (VALUES (4) UNION ALL SELECT i + 1 FROM n WHERE i < 303)"
    bank.source(f"{numbers} INSERT INTO t SELECT i, 'x', '{NOON}' FROM n")
    bank.target("UPDATE t SET v = 'A' WHERE id = 1")
    bank.run()
    monkeypatch.setattr(open_table, "open_table", lambda *_: pytest.fail("a table was opened"))

    [shown] = materialized(select("orders/report")).values()

    first = shown["breaks"].records[0].data
    assert (first["key"], first["source → target"], len(shown["breaks"].records)) == (
        "1",
        "v: a → A",
        300,
    )
    assert shown["not_shown"].value.startswith("These are the first 300 of 301.")
    assert shown["pdf_link"].url == f"https://reports.bank.test/recon/orders-{DAY}.pdf"
    assert len(bank.ledger("SELECT 1 FROM recon_runs")) == 1


def test_classification_alone_rechecks_the_cases_and_lists_those_that_stay(bank):
    bank.target("DELETE FROM t WHERE id < 3")
    bank.run()
    bank.target(f"INSERT INTO t VALUES (1, 'a', '{NOON}')")

    run = select("orders/copy/classification")

    [case] = materialized(run)["classification"]["open_cases"].records
    assert list(case.data.values()) == [2, "2026-03-03 06:00:00 UTC", "2", "missing, unexplained"]
    assert (bank.states()["1"], checks(run)["no_open_breaks"].passed) == (
        "OPEN_BREAK converged",
        False,
    )
    assert len(bank.ledger("SELECT 1 FROM recon_runs")) == 1


def test_a_day_that_ends_in_an_error_answers_its_gates_and_has_its_evidence_and_report(bank):
    Path("copy.db").unlink()
    run = select()
    assert list(materialized(run))[-2:] == ["evidence", "report"]
    assert [check.passed for check in checks(run).values()] == [False] * 6
    assert "copy.db" in checks(run)["outcome_passed"].description


def test_a_failed_check_gives_its_cause_for_a_sweep_too(bank):
    bank.target("UPDATE t SET v = 'x' WHERE id < 3")
    sweep = definitions(Path.cwd()).resolve_job_def("orders_sweep_job")
    for run in (select(), sweep.execute_in_process(raise_on_error=False)):
        said = checks(run)["outcome_passed"].description
        assert "2 field_divergence. Columns that differ: v (2)." in said


def test_reconciled_is_materialized_for_a_target_that_passed_and_fails_for_one_that_did_not(bank):
    Path("good.db").write_bytes(Path("copy.db").read_bytes())
    bank.target("DELETE FROM t WHERE id = 1")
    core, good, bad = (Place(f"{name}.db", "t") for name in ("core", "good", "copy"))
    write_project(core, {"good": good, "bad": bad})
    instance = dg.DagsterInstance.ephemeral()

    @dg.asset(deps=[["orders", "good", "reconciled"]])
    def filing():
        pass

    both = select("orders/good/reconciled", "orders/bad/reconciled", instance=instance)
    one = select("orders/good/reconciled", "filing", beside=[filing])

    days = [
        instance.get_materialized_partitions(dg.AssetKey(["orders", t, "reconciled"]))
        for t in ("good", "bad")
    ]
    assert (both.success, days) == (False, [{DAY}, set()])
    assert "bad is not reconciled" in both.failure_data_for_node("reconcile_orders").error.message
    assert list(materialized(one))[-2:] == ["reconciled", "filing"]
    unselected = (c for c in one.get_asset_check_evaluations() if c.check_name == "outcome_passed")
    assert {check.asset_key.path[1]: check.passed for check in unselected} == {
        "good": True,
        "bad": False,
    }


def test_a_users_asset_waits_for_its_day_to_be_reconciled_in_another_run(bank):
    days = dg.DailyPartitionsDefinition(DAY, "2026-03-03")
    ready = dg.AutomationCondition.missing() & ~dg.AutomationCondition.any_deps_missing()

    @dg.asset(
        deps=[["orders", "copy", "reconciled"]], partitions_def=days, automation_condition=ready
    )
    def filing():
        pass

    def requested_after_a_run():
        select(instance=instance)
        defs = dg.Definitions.merge(definitions(Path.cwd()), dg.Definitions([filing]))
        return dg.evaluate_automation_conditions(defs, instance).get_requested_partitions(
            filing.key
        )

    instance = dg.DagsterInstance.ephemeral()
    bank.target("DELETE FROM t WHERE id = 1")
    assert requested_after_a_run() == set()
    bank.target(f"INSERT INTO t VALUES (1, 'a', '{NOON}')")
    assert requested_after_a_run() == {DAY}


@pytest.mark.parametrize("selected", [["orders/copy/schema_precheck"], []])
@pytest.mark.parametrize(
    ("columns", "said"),
    [
        ("id int NOT NULL", "Nothing was lost."),
        ("id int", "lost or weakened: id NOT NULL"),
        ("id int NOT NULL, fee int", "was not compared"),
    ],
)
def test_the_structure_check_always_answers(stores, clock, selected, columns, said):
    source, target = (stores.sqlite.create(own) for own in ("id int NOT NULL", columns))
    write_project(source, {"copy": target}, key=["id"], structure=True, schedule={"since": DAY})
    run = select(*selected)
    check = checks(run)["structure_kept"]
    assert said in check.description
    assert check.passed == run.success == (said == "Nothing was lost.")
    assert check.passed == ("schema_precheck" in materialized(run))


def test_a_backfill_with_no_window_does_not_reconcile_its_day(bank, clock):
    bank.configure(window=None)
    clock.advance(days=40)
    run = select()
    shown = materialized(run)
    assert (run.success, "reconciled" in shown) == (False, False)
    [limit] = (row.data for row in shown["breaks"]["limits"].records)
    assert (limit["kind"], "2026-04-12 02:00" in limit["limit"]) == ("late", True)
    assert shown["report"]["days"].value == "1 day: 1 missed"
