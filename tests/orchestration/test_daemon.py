import os
import shutil
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.control import Bank
from tests.waiting import until

REPOSITORY = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_real_daemon_launches_a_run_on_schedule_and_its_sensor_pages(hook):
    bank = Bank("sqlite:///.recon/ledger.db", hook)
    bank.target("DELETE FROM t WHERE id = 1")
    # A tick that has passed by the time the daemon is up is not run.
    soon = datetime.now(UTC) + timedelta(seconds=100)
    bank.configure(window=None, schedule={"daily": f"{soon:%H:%M}"}, sla="10s")
    for name in ("workspace.yaml", "dagster.yaml"):
        shutil.copy(REPOSITORY / name, name)
    command = [Path(sys.executable).with_name("dagster-daemon"), "run"]
    environment = os.environ | {"DAGSTER_HOME": str(Path.cwd())}
    with (
        Path("daemon.log").open("w") as log,
        subprocess.Popen(
            command, env=environment, stdout=log, stderr=log, start_new_session=True
        ) as daemon,
    ):
        try:
            until(lambda: "sla_breach" in hook.pages, 300)
        finally:
            os.killpg(daemon.pid, signal.SIGKILL)
    [(launched_by, status)] = bank.ledger("SELECT launched_by, status FROM recon_runs")
    assert ("schedule orders_daily" in launched_by, status) == (True, "COMPLETED")
    assert hook.pages[0] == "open_break"
