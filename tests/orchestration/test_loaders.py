"""Real dlt and dbt assets, around Recon in each of its two forms."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.servers.packages import virtual_environment

pytestmark = [pytest.mark.slow, pytest.mark.heavy]

LOADERS, REPOSITORY = Path(__file__).with_name("loaders"), Path(__file__).parents[2]
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
}


@pytest.mark.parametrize("form", ["check", "assets"])
def test_a_break_in_a_loaded_table_holds_back_the_dbt_models(form, clock):
    wanted = "-r", LOADERS / "requirements.txt", "-e", f"{REPOSITORY}[duckdb]"
    programs = virtual_environment("loaders", *wanted) / "bin"
    first = {"PATH": programs, "PYTHONPATH": REPOSITORY}
    paths = {name: f"{folder}{os.pathsep}{os.environ[name]}" for name, folder in first.items()}
    with closing(sqlite3.connect("core.db")) as core:
        core.executescript(
            "CREATE TABLE t (id int, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b')"
        )

    def materialized(rows_lost):
        command = [programs / "python", LOADERS / "project.py", form, str(rows_lost)]
        environment = os.environ | NO_TELEMETRY | paths
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    whole, broken = materialized(0), materialized(1)
    assert [whole[0], whole[-1]] == ["dlt_shop_orders", "revenue"]
    assert (broken[0], "revenue" in broken) == ("dlt_shop_orders", False)
