import gc
import os
import shutil
import time
from collections import defaultdict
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


def pytest_configure(config):
    config.addinivalue_line(
        "markers",
        "covering(first, second, one_in): `make test` runs one in so many combinations of two "
        "parameters, with each value of both at least once; the rest are heavy",
    )


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    matrices = defaultdict(list)
    for item in items:
        if item.get_closest_marker("covering"):
            matrices[item.parent, item.originalname].append(item)
    for matrix in matrices.values():
        _keep_diagonals(matrix, matrix[0].get_closest_marker("covering"))
    # Other workers steal only from the end of the first one's list, so OpenSearch starts once.
    items.sort(key=lambda item: "opensearch" not in item.nodeid)


def _keep_diagonals(matrix, covering):
    """Mark every combination as heavy but those on evenly spaced diagonals of the matrix."""
    axes = [[item.callspec.params[name] for item in matrix] for name in covering.args]
    places = [_ordinals(values) for values in axes]
    spacing = min(covering.kwargs["one_in"], *(max(axis) + 1 for axis in places))
    for item, row, column in zip(matrix, *places, strict=True):
        if (row - column) % spacing:
            item.add_marker(pytest.mark.heavy)


def _ordinals(values):
    """Number the distinct values in order of appearance."""
    seen = {}
    return [seen.setdefault(repr(value), len(seen)) for value in values]


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all that has been imported


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"Nothing is skipped in CI: {report.longrepr}"
    return report
