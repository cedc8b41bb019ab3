import os
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.control import Bank, Clock, Hook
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


@pytest.fixture(scope="session")
def stores(tmp_path_factory):
    """Every engine. A server starts when a test first asks for it."""
    with ExitStack() as servers:
        yield Stores(tmp_path_factory.mktemp("stores"), servers)


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr("recon_assets.process.clock.now", lambda: clock.now)
    monkeypatch.setattr("recon_assets.process.clock.sleep", lambda length: clock.sleep(length))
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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"Nothing is skipped in CI: {report.longrepr}"
    return report
