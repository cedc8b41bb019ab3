import os
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, Phase, settings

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
os.environ.pop("RECON_PROJECT", None)


@pytest.fixture(scope="session")
def stores(tmp_path_factory):
    """Every engine. A server starts when a test first asks for it."""
    with ExitStack() as servers:
        yield Stores(tmp_path_factory.mktemp("stores"), servers)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"Nothing is skipped in CI: {report.longrepr}"
    return report
