"""Dagster's UI and daemon, started as a user starts them."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import urllib3
import yaml

from tests.servers.process import HOST, free_port
from tests.waiting import until


@contextmanager
def start(project, programs=Path(sys.executable).parent, **environment):
    """Yield the URL."""
    with process(project, programs, **environment) as (_, url):
        yield url


@contextmanager
def process(project, programs=Path(sys.executable).parent, **environment):
    """Yield the process of `recon ui`, and its URL."""
    _put_off_the_schedules(project)
    port = free_port()
    url, log = f"http://{HOST}:{port}", Path(project, "ui.log")
    options = {"cwd": project, "env": os.environ | environment, "start_new_session": True}
    with (
        log.open("w") as said,
        subprocess.Popen(
            [programs / "recon", "ui", "--port", str(port)], stdout=said, stderr=said, **options
        ) as ui,
    ):

        def is_up():
            assert ui.poll() is None, log.read_text()
            with suppress(urllib3.exceptions.HTTPError):
                return ask(url, "{ assetNodes { id } }")["assetNodes"]

        try:
            until(is_up, 240)
            yield ui, url
        finally:
            with suppress(ProcessLookupError):
                os.killpg(ui.pid, signal.SIGKILL)


def _put_off_the_schedules(project):
    """The daemon goes by the real clock, and must launch no scheduled run during the test."""
    later = datetime.now(UTC) + timedelta(hours=12)
    for path in Path(project).glob("profiles/*.yaml"):
        spec = yaml.safe_load(path.read_text())
        zone = ZoneInfo(spec.get("window", {}).get("timezone", "UTC"))
        times = dict.fromkeys(("daily", "sweep"), f"{later.astimezone(zone):%H:%M}")
        path.write_text(yaml.safe_dump(spec | {"schedule": spec.get("schedule", {}) | times}))


def ask(url, query):
    return urllib3.request("POST", f"{url}/graphql", json={"query": query}, timeout=60).json()[
        "data"
    ]
