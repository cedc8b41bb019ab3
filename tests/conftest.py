import gc
import os
import shutil
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import pytest
import typer
from hypothesis import HealthCheck, Phase, settings

from tests.bank import Bank, Clock, Hook
from tests.servers.process import SCRATCH
from tests.stores import Stores

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking against servers takes minutes
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

os.environ |= {"DAGSTER_DISABLE_TELEMETRY": "1", "AWS_EC2_METADATA_DISABLED": "true"}
os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"
os.environ["NO_PROXY"] = os.environ["no_proxy"] = ",".join(
    ["127.0.0.1", os.environ.get("no_proxy", "")]
)
for name in ("RECON_PROJECT", "RECON_SIGNING_KEY", "RECON_TOKEN_KEY"):
    os.environ.pop(name, None)
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).with_name("clock")), os.environ.get("PYTHONPATH")])
)
os.environ["TZ"] = "UTC"
time.tzset()
os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", SCRATCH)

# Typer would build every command again for each of the suite's thousands of calls.
typer.main.get_command = cache(typer.main.get_command)
gc.set_threshold(20_000)

A_QUIET_HOUR = datetime(2026, 3, 18, 12, tzinfo=UTC)  # a Wednesday, far from any schedule


@pytest.fixture(scope="session", autouse=True)
def _keep_folders_only_after_a_failure(request, tmp_path_factory):
    yield
    if not request.session.testsfailed:
        shutil.rmtree(tmp_path_factory.getbasetemp(), ignore_errors=True)


@pytest.fixture(scope="session")
def stores(tmp_path_factory):
    """Every engine. A server starts when a test first asks for it."""
    with ExitStack() as servers:
        yield Stores(tmp_path_factory.mktemp("stores"), servers)


@pytest.fixture(scope="module", autouse=True)
def _tidy_after_each_module(stores):
    yield
    stores.tidy()


def _offset_the_clock(monkeypatch, offset):
    """Let Recon's clock run at an offset from the real one, here and in each process started."""
    monkeypatch.setattr("recon_assets.support.clock.now", lambda: datetime.now(UTC) + offset)
    monkeypatch.setenv("RECON_TEST_CLOCK_OFFSET", str(offset.total_seconds()))


@pytest.fixture(autouse=True)
def _at_a_quiet_hour(monkeypatch):
    """Every test starts at the same time, whatever the real date and hour."""
    _offset_the_clock(monkeypatch, A_QUIET_HOUR - datetime.now(UTC))


@pytest.fixture
def real_clock(monkeypatch):
    """For a test whose times come from a server or from Dagster. It must pass at any hour."""
    _offset_the_clock(monkeypatch, timedelta())


@pytest.fixture
def clock(monkeypatch):
    """A clock that stands until the test moves it. In other processes it runs from its start."""
    clock = Clock()
    _offset_the_clock(monkeypatch, clock.now - datetime.now(UTC))
    monkeypatch.setattr("recon_assets.support.clock.now", lambda: clock.now)
    monkeypatch.setattr("recon_assets.support.clock.sleep", lambda length: clock.sleep(length))
    return clock


@pytest.fixture
def hook():
    with closing(Hook()) as hook:
        yield hook


@pytest.fixture
def bank(clock, hook):
    return Bank("sqlite:///.recon/ledger.db", hook)


@pytest.fixture(params=["sqlite", "postgresql"])
def each_bank(request, stores, clock, hook):
    """On each kind of ledger."""
    on_server = request.param == "postgresql"
    return Bank(stores.postgresql.database() if on_server else "sqlite:///.recon/ledger.db", hook)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("recon_assets.compare.runtime.retries.FIRST_WAIT", 0.01)
    monkeypatch.setattr("recon_assets.ledger.locks.GRACE", 0.5)


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all that has been imported


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"Nothing is skipped in CI: {report.longrepr}"
    return report
