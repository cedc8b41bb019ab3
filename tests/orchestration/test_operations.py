"""The sensors, which only watch, and the jobs that do the work."""

from logging import WARNING
from pathlib import Path

import dagster as dg
import pytest
import yaml

from recon_assets.control.cases.investigate import lock_name
from recon_assets.control.state import open_state
from recon_assets.orchestration.embedding import reconciliation_defs
from recon_assets.orchestration.project import definitions
from recon_assets.pipeline import open_table
from recon_assets.spec.project import load_project
from tests.bank import NOON
from tests.orchestration.runs import select

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::dagster.PreviewWarning")]

NO_OPEN_BREAKS = dg.AssetCheckKey(
    dg.AssetKey(["orders", "copy", "classification"]), "no_open_breaks"
)


@pytest.fixture
def tick(monkeypatch):
    """One tick of the cases' sensor, which may open no table."""

    def evaluate(**context):
        sensor = definitions(Path.cwd()).resolve_sensor_def("break_sla_sensor")
        with monkeypatch.context() as patch:
            patch.setattr(open_table, "open_table", lambda *_: pytest.fail("a table was opened"))
            return sensor.evaluate_tick(dg.build_sensor_context(**context))

    return evaluate


def job(name):
    return definitions(Path.cwd()).resolve_job_def(name)


def test_a_tick_requests_a_recheck_which_closes_a_mended_case_before_it_pages(bank, clock, tick):
    bank.target("DELETE FROM t WHERE id = 1")
    bank.run()
    quiet = tick()
    bank.target(f"INSERT INTO t VALUES (1, 'a', '{NOON}')")
    clock.advance(hours=2)

    [request] = tick().run_requests
    job(request.job_name).execute_in_process()

    assert (quiet.run_requests, bank.hook.pages) == ([], ["open_break"])
    assert bank.states() == {"1": "OPEN_BREAK converged"}


def test_no_alert_waits_for_a_recheck_that_hangs_and_the_tick_names_it(bank, clock, tick):
    bank.target("DELETE FROM t WHERE id = 1")
    bank.run()
    with (
        dg.instance_for_test() as instance,
        open_state(load_project(Path.cwd())) as state,
        state.ledger.lock(lock_name(state.project.spec("orders"))),
    ):
        instance.create_run_for_job(job("orders_recheck_cases"), status=dg.DagsterRunStatus.STARTED)
        clock.advance(hours=2, minutes=1)
        waiting = tick(instance=instance)
        clock.advance(minutes=1)
        late = tick(instance=instance)

    assert waiting.run_requests == []
    assert waiting.skip_message.startswith(
        "1 alert standing, 0 messages unsent. Standing open_break for orders: 1 "
    )
    assert late.skip_message.startswith("Raised sla_warning for orders: 1 break at half the SLA")
    assert bank.hook.pages == ["open_break", "sla_warning"]


def test_a_connector_is_checked_by_a_run_and_not_by_the_tick(bank, hook, tick):
    bank.configure({"connector": {"status": hook.url}})
    with dg.instance_for_test() as instance:
        [request] = tick(instance=instance).run_requests
        asked_by_the_tick = hook.attempts
        job(request.job_name).execute_in_process(instance=instance)
        assert (asked_by_the_tick, hook.attempts, tick(instance=instance).run_requests) == (
            0,
            1,
            [],
        )


def test_cases_are_resolved_by_key_and_by_dagster_run_and_the_check_turns_green(bank):
    bank.target("DELETE FROM t")
    instance = dg.DagsterInstance.ephemeral()
    run_id = select(instance=instance).run_id

    def resolve(**filters):
        config = {"by": "the head of operations", "note": "Loaded by hand.", **filters}
        done = job("resolve_breaks").execute_in_process(
            {"ops": {"resolve": {"config": config}}}, instance
        )
        said = [entry.user_message for entry in instance.all_logs(done.run_id)]
        check = instance.get_latest_asset_check_evaluation_record(NO_OPEN_BREAKS)
        return [line for line in said if line.startswith("Resolved")], check.status.value

    named = "Resolved case 2: missing key 2 in orders / copy."
    assert resolve(key="2") == ([named, "Resolved 1 case as fixed."], "FAILED")
    lines, status = resolve(run_id=run_id[:8])
    assert (lines[-1], status) == ("Resolved 2 cases as fixed.", "SUCCEEDED")


def submit(**filters):
    """Fill in the resolve form. Return the run's error, or else its warnings."""
    config = {"by": "the head of operations", "note": "Loaded by hand.", **filters}
    instance = dg.DagsterInstance.ephemeral()
    done = job("resolve_breaks").execute_in_process(
        {"ops": {"resolve": {"config": config}}}, instance, raise_on_error=False
    )
    if not done.success:
        return done.failure_data_for_node("resolve").error.message
    return " ".join(x.user_message for x in instance.all_logs(done.run_id) if x.level == WARNING)


def test_the_form_takes_what_the_list_shows_and_names_the_cases_that_were_closed(bank):
    bank.target("DELETE FROM t")
    bank.run()
    assert submit(key=1, classification="unexplained") == ""
    closed = "Case 1 was already closed as fixed, by the head of operations at 2026-03-03 02:00"
    assert closed in submit(key=1)
    assert closed in submit(cases=[1, 2])
    assert [case["entity_id"] for case in bank.cases()] == ["3"]


def test_the_form_takes_a_type_of_break_as_the_report_words_it(bank):
    bank.target("UPDATE t SET v = 'x' WHERE id = 1")
    bank.run()
    assert (submit(break_type="field divergence"), bank.cases()) == ("", [])


def test_the_form_takes_a_long_key_that_was_copied_from_a_sample(bank):
    bank.both("DROP TABLE t")
    bank.both("CREATE TABLE t (id text PRIMARY KEY, v text, at timestamp)")
    bank.source(f"INSERT INTO t VALUES ('{'0123456789' * 3}', 'v', '{NOON}')")
    bank.run()
    assert submit(key="\u200b".join(["0123456789"] * 3)) == ""
    assert bank.cases() == []


def test_the_form_closes_no_other_key_than_the_one_that_was_typed(bank):
    bank.both("DROP TABLE t")
    bank.both("CREATE TABLE t (id text PRIMARY KEY, v text, at timestamp)")
    for key in ("8", "010", "1.1", "1.10", "a "):
        bank.source(f"INSERT INTO t VALUES ('{key}', 'v', '{NOON}')")
    bank.run()
    for typed in ("010", "1.10"):
        assert "Put the key in quotes" in submit(key=yaml.safe_load(typed))
    assert "The key is empty" in submit(key="", pipeline="orders")
    assert submit(key="010") == submit(key="a·") == ""
    assert sorted(case["entity_id"] for case in bank.cases()) == ["1.1", "1.10", "8"]


def test_a_tick_finds_a_removed_spec_and_leaves_an_inline_one_alone(bank, clock):
    inline = yaml.safe_load(Path("profiles/orders.yaml").read_text()) | {"name": "inline"}
    sensors = [
        reconciliation_defs(inline, project=".").resolve_sensor_def("inline_run_sla_sensor"),
        definitions(Path.cwd()).resolve_sensor_def("run_sla_sensor"),
    ]
    bank.target("DELETE FROM t WHERE id = 1")
    bank.run()
    for sensor in sensors:
        sensor.evaluate_tick(dg.build_sensor_context())
    Path("profiles/orders.yaml").unlink()
    sensors[1].evaluate_tick(dg.build_sensor_context())
    [(entry,)] = bank.ledger("SELECT entry FROM audit_log WHERE entry LIKE '%spec_removed%'")
    assert ('"pipeline":"orders"' in entry, bank.hook.pages) == (True, ["open_break", "unwatched"])
