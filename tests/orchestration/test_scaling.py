import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from recon_assets.orchestration.project import definitions
from tests import damaged
from tests.command import diff, recon
from tests.damaged import RANGES, essence, logged, run
from tests.servers import redis
from tests.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::dagster.PreviewWarning")]

REPOSITORY, PROGRAMS = Path(__file__).parents[2], Path(sys.executable).parent
DAY, WINDOW = "2026-03-02", {"column": "changed"}


@pytest.fixture(autouse=True)
def _log(monkeypatch):
    monkeypatch.setenv("RECON_LOG", str(Path("log.jsonl").resolve()))


def newest():
    return json.loads(max(Path(".recon/archive").rglob("manifest.json")).read_text())


@pytest.mark.parametrize("engine", ["postgresql", "sqlite"])
def test_dynamic_steps_read_each_range_once_and_give_the_result_of_one_process(stores, engine):
    damaged.project(stores[engine], steps=3, window=WINDOW)
    expected = run().json
    Path("log.jsonl").unlink()
    defs = definitions(Path.cwd())
    done = defs.resolve_job_def("orders_job").execute_in_process(
        partition_key=DAY, raise_on_error=False
    )
    steps = [event.step_key for event in done.get_step_success_events()]
    assert (sum("compare_" in step for step in steps), newest()["result_hash"]) == (
        3,
        expected["result_hash"],
    )
    assert sorted(entry["range"] for entry in logged("range")) == list(
        range(expected["ranges"]["planned"])
    )
    defs.resolve_job_def("orders_sweep_job").execute_in_process(raise_on_error=False)
    assert newest()["targets"]["copy"]["result"]["telemetry"]["ranges_resumed"] == RANGES
    assert newest()["assurance"] == "verified"  # the steps were one attempt


def test_the_steps_of_an_earlier_dagster_run_are_resumed(stores):
    damaged.project(stores.sqlite, steps=2)
    job = definitions(Path.cwd()).resolve_job_def("orders_job")
    [shards] = (key for key in job.asset_layer.executable_asset_keys if "shards" in key.path[-1])
    job.execute_in_process(partition_key=DAY, asset_selection=[shards])
    job.execute_in_process(partition_key=DAY, raise_on_error=False)
    assert newest()["assurance"] == "resumed"


def test_steps_that_do_nothing_cannot_pass_for_work_that_was_done(stores, monkeypatch):
    damaged.project(stores.sqlite, steps=3)
    expected = run().json["result_hash"]
    monkeypatch.setattr("recon_assets.control.runs.run.prepare", lambda *_: [])
    definitions(Path.cwd()).resolve_job_def("orders_job").execute_in_process(
        partition_key=DAY, raise_on_error=False
    )
    assert (newest()["sequence"], newest()["result_hash"]) == (2, expected)


@contextmanager
def started(*command, log):
    with (
        Path(log).open("w") as file,
        subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True) as process,
    ):
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.heavy
@pytest.mark.parametrize("killing", [False, True])
def test_two_celery_workers_give_the_result_of_one_process(stores, monkeypatch, killing):
    source, target = damaged.project(stores.postgresql, steps=4, jobs=1)
    expected = run().json["result_hash"]
    Path("log.jsonl").unlink()
    damaged.declare(source, target, {"rows_per_second": 20}, steps=4, jobs=1)
    for file in ("deploy/dagster.yaml", "deploy/recon.yaml"):
        shutil.copy(REPOSITORY / file, ".")
    Path("celery.yaml").write_text(
        (REPOSITORY / "deploy/celery.yaml").read_text().replace("21600", "45")
    )
    with ExitStack() as running:
        for name, value in {
            "RECON_CELERY_URL": running.enter_context(redis.start()),
            "RECON_LEDGER_URL": stores.postgresql.database(),
            "DAGSTER_POSTGRES_URL": stores.postgresql.database().replace("://", "+psycopg2://"),
            "DAGSTER_HOME": str(Path.cwd()),
            "PATH": f"{PROGRAMS}:{os.environ['PATH']}",
        }.items():
            monkeypatch.setenv(name, value)
        subprocess.run(["dagster", "instance", "migrate"], check=True, capture_output=True)
        worker = (
            "dagster-celery worker start -A dagster_celery.app "
            "-y celery.yaml -n {} -- --concurrency 1"
        )
        workers = [
            running.enter_context(started(*worker.format(n).split(), log=f"{n}.log")) for n in "ab"
        ]
        until(lambda: all(" ready." in Path(f"{n}.log").read_text() for n in "ab"))
        launch = (
            "dagster job execute -m recon_assets.definitions -j orders_job "
            f'--tags {{"dagster/partition":"{DAY}"}}'
        )
        job = running.enter_context(started(*launch.split(), log="job.log"))
        until(lambda: len({entry["pid"] for entry in logged("range")}) == 2)
        if killing:
            os.killpg(workers[0].pid, signal.SIGKILL)
        job.wait(400)
        assert recon("breaks", "list", "--json").json
    assert (newest()["sequence"], newest()["result_hash"]) == (2, expected)
    assert newest()["targets"]["copy"]["result"]["telemetry"]["ranges_resumed"] == RANGES


@pytest.mark.heavy
def test_local_spark_gives_the_result_of_one_process(stores, monkeypatch):
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv(
        "PYSPARK_SUBMIT_ARGS", "--master local[2] --conf spark.ui.enabled=false pyspark-shell"
    )
    source, _ = damaged.project(stores.postgresql, sensitive=["v"])
    expected = essence(run())
    Path("log.jsonl").unlink()
    answer = run("--executor", "spark")
    assert (essence(answer), answer.json["telemetry"]["ranges_resumed"]) == (expected, RANGES)
    assert answer.json["assurance"] == "verified"
    assert os.getpid() not in {entry["pid"] for entry in logged("range")}
    flags = (
        source,
        stores.parquet.create(damaged.SHAPE, damaged.ROWS, *damaged.DAMAGE),
        "--range-rows",
        10,
    )
    alone, spread = diff(*flags).json, diff(*flags, "--executor", "spark").json
    assert (spread["digests"], spread["breaks"], spread["telemetry"]["ranges_resumed"]) == (
        alone["digests"],
        alone["breaks"],
        RANGES,
    )
