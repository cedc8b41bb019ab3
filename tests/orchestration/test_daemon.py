import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest

from tests.bank import Bank
from tests.command import recon
from tests.waiting import until

pytestmark = pytest.mark.usefixtures("real_clock")

REPOSITORY = Path(__file__).parents[2]


@contextmanager
def daemon():
    for name in ("workspace.yaml", "dagster.yaml"):
        shutil.copy(REPOSITORY / name, name)
    command = [Path(sys.executable).with_name("dagster-daemon"), "run"]
    environment = os.environ | {"DAGSTER_HOME": str(Path.cwd())}
    with (
        Path("daemon.log").open("w") as log,
        subprocess.Popen(
            command, env=environment, stdout=log, stderr=log, start_new_session=True
        ) as process,
    ):
        try:
            yield
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.heavy
def test_the_real_daemon_launches_a_run_on_schedule_and_its_sensor_pages(hook):
    bank = Bank("sqlite:///.recon/ledger.db", hook)
    bank.target("DELETE FROM t WHERE id = 1")
    # A tick that has passed by the time the daemon is up is not run.
    soon = datetime.now(UTC) + timedelta(seconds=100)
    bank.configure(window=None, schedule={"daily": f"{soon:%H:%M}"}, sla="10s")
    with daemon():
        until(lambda: "sla_breach" in hook.pages, 300)
    [(launched_by, status)] = bank.ledger("SELECT launched_by, status FROM recon_runs")
    assert ("schedule orders_daily" in launched_by, status) == (True, "COMPLETED")
    assert hook.pages[0] == "open_break"


@pytest.mark.slow
@pytest.mark.heavy
def test_the_real_daemons_sensors_follow_a_spec_that_is_edited_under_them(hook):
    bank = Bank("sqlite:///.recon/ledger.db", hook)
    hours_away = f"{datetime.now(UTC) + timedelta(hours=5):%H:%M}"
    spec = {"window": None, "schedule": {"daily": hours_away}, "sla": "10s"}
    bank.target("UPDATE t SET v = 'PLANTED' WHERE id = 1")
    bank.configure(**spec, exclude=["v"])
    recon("ledger", "upgrade")
    with daemon():
        until(lambda: bank.ledger("SELECT 1 FROM spec_versions"), 240)
        bank.configure(**spec, sensitive=["v"])
        assert bank.run().breaks == {"field_divergence": 1}
        bank.target("UPDATE t SET v = 'PLANTED again' WHERE id = 1")
        until(lambda: "sla_breach" in hook.pages or not bank.cases(), 240)
    assert (bank.states(), "changed" in bank.history()) == ({"1": "OPEN_BREAK"}, True)
    assert len(bank.ledger("SELECT 1 FROM spec_versions")) == 2
    assert b"PLANTED" not in Path(".recon/ledger.db").read_bytes()


@pytest.mark.heavy
def test_the_real_daemon_follows_a_load_with_every_check_and_then_finds_the_day_fresh(hook):
    bank = Bank("sqlite:///.recon/ledger.db", hook)
    hours_away = f"{datetime.now(UTC) + timedelta(hours=5):%H:%M}"
    bank.configure(window=None, schedule={"daily": hours_away, "after_load": True})
    Path("resources/copy.yaml").write_text("url: copy.db\nconnections: 1")
    reconciled = dg.AssetKey(["orders", "copy", "reconciled"])
    shutil.copy(REPOSITORY / "dagster.yaml", "dagster.yaml")
    with dg.DagsterInstance.from_config(str(Path.cwd())) as instance, daemon():

        def freshness():
            record = instance.get_freshness_state_records([reconciled]).get(reconciled)
            return record and record.freshness_state.value

        evaluated = instance.schedule_storage.get_auto_materialize_asset_evaluations
        until(lambda: evaluated(reconciled, limit=1), 240)
        instance.report_runless_asset_event(dg.AssetMaterialization(["copy", "t"]))
        until(lambda: freshness() == "PASS", 300)
        [run] = instance.get_runs(dg.RunsFilter(tags={"dagster/sensor_name": "after_load_sensor"}))
        checked = instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
        assert [entry.asset_check_evaluation.passed for entry in checked] == [True] * 6
        assert instance.event_log_storage.get_concurrency_info("recon_copy").slot_count == 1
