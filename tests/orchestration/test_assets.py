import shutil
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import dagster as dg
import pytest

from recon_assets.orchestration.project import definitions
from tests.orchestration.runs import materialized
from tests.projects import write_project

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::dagster.PreviewWarning")]

REPOSITORY = Path(__file__).parents[2]
DAYS = ["2026-03-01", "2026-03-02", "2026-03-03"]
SHAPE = "id int PRIMARY KEY, v int, at timestamp"
ROWS = ", ".join(f"({n}, {n}, '{day} 12:00:00')" for n, day in enumerate(DAYS))
SPEC = {
    "window": {"column": "at", "start": DAYS[0], "timezone": "Asia/Riyadh"},
    "schedule": {"sweep": "never"},
}
STAGES = [
    "schema_precheck",
    "key_ranges",
    "column_checksums",
    "digest_rollup",
    "breaks",
    "classification",
]


def materialize(project, day, instance=None):
    """One day, with an asset of the user's own downstream of the breaks."""

    @dg.asset(
        deps=[["orders", "copy", "breaks"]],
        partitions_def=dg.DailyPartitionsDefinition(DAYS[0], timezone="Asia/Riyadh"),
    )
    def filing():
        pass

    merged = dg.Definitions.merge(definitions(project), dg.Definitions([filing]))
    job = merged.resolve_implicit_global_asset_job_def()
    return job.execute_in_process(partition_key=day, instance=instance, raise_on_error=False)


def failed_checks(run):
    checks = run.get_asset_check_evaluations()
    return {check.check_name: check.severity.value for check in checks if not check.passed}


def test_breaks_on_one_of_three_days_fail_only_that_days_gate(stores, monkeypatch):
    source = stores.postgresql.create(SHAPE, ROWS)
    target = stores.sqlite.create(SHAPE, ROWS, "UPDATE $T SET v = 9 WHERE id = 1")
    project = write_project(source, {"copy": target}, **SPEC)
    storage = stores.postgresql.database().replace("://", "+psycopg2://")
    monkeypatch.setenv("DAGSTER_POSTGRES_URL", storage)
    shutil.copy(REPOSITORY / "deploy/dagster.yaml", project)

    with dg.DagsterInstance.from_config(str(project)) as instance:
        runs = [materialize(project, day, instance) for day in DAYS]
        assert type(instance.run_storage).__name__ == "PostgresRunStorage"
        assert instance.get_materialized_partitions(dg.AssetKey("filing")) == {DAYS[0], DAYS[2]}

    still_open = {"no_open_breaks": "WARN"}
    broken = {"outcome_passed": "ERROR", "digests_equal": "WARN"} | still_open
    assert list(map(failed_checks, runs)) == [{}, broken, still_open]
    metadata = materialized(runs[1])["breaks"]
    assert (metadata["breaks"].value, metadata["field_divergence"].value) == (1, 1)
    assert [record.data["target"] for record in metadata["sample_breaks"].records] == ["9"]


def test_drift_on_one_of_three_days_stops_only_that_day_at_the_precheck(stores):
    source, target = (stores.postgresql.create(SHAPE, ROWS) for _ in range(2))
    project = write_project(source, {"copy": target}, **SPEC)
    runs = []
    for day, change in zip(DAYS, ["ADD fee int", "DROP fee", "ADD fee int"], strict=True):
        runs.append(materialize(project, day))
        stores.postgresql.execute(f"ALTER TABLE {source.table} {change}")

    assert ["schema_compatible" in failed_checks(run) for run in runs] == [False, True, False]
    assert [list(materialized(run)) for run in runs] == [
        [*STAGES, "evidence", "report", "reconciled", "filing"],
        ["classification", "evidence", "report"],
        [*STAGES, "evidence", "report", "reconciled", "filing"],
    ]


def test_the_lineage_runs_from_the_tables_through_each_stage_for_each_target(stores):
    table = stores.sqlite.create(SHAPE)
    project = write_project(table, {"a": table, "b": stores.csv.create("id\n")})
    graph = definitions(project).resolve_asset_graph()
    for target, copy in (("a", f"a/{table.table}"), ("b", "b")):
        parents = {f"core/{table.table}", copy}
        for stage in STAGES:
            node = graph.get(dg.AssetKey(["orders", target, stage]))
            assert {key.to_user_string() for key in node.parent_keys} == parents
            assert node.group_name == "orders"
            parents = {node.key.to_user_string()}


def test_each_engine_has_its_own_type_of_resource_and_none_shows_a_secret(stores, monkeypatch):
    table = stores.postgresql.create(SHAPE, ROWS)
    monkeypatch.setenv("CORE_URL", stores.postgresql.as_user(table, password="s3cret").location)
    copy = stores.parquet.save({"id": [1]})
    project = write_project(replace(table, location="${CORE_URL}"), {"copy": copy}, **SPEC)
    resources = definitions(project).resources
    instance = dg.DagsterInstance.ephemeral()

    run = materialize(project, DAYS[0], instance)  # the user has no right to read

    types = {name: type(resource).__name__ for name, resource in resources.items()}
    assert types == {"core": "PostgresResource", "copy": "ParquetResource"}
    assert len(failed_checks(run)) == 6
    logged = str([resources, instance.all_logs(run.run_id), run.job_def.get_job_snapshot()])
    assert "needs SELECT" in logged
    assert "s3cret" not in logged


def test_the_schedule_asks_for_the_day_that_has_just_closed(stores):
    table = stores.sqlite.create(SHAPE)
    defs = definitions(write_project(table, {"copy": table}, **SPEC))
    schedule = defs.resolve_schedule_def("orders_daily")
    tick = dg.build_schedule_context(
        scheduled_execution_time=datetime(2026, 3, 3, 2, tzinfo=ZoneInfo("Asia/Riyadh")),
        repository_def=defs.get_repository_def(),
    )
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("0 2 * * *", "Asia/Riyadh")
    assert [run.partition_key for run in schedule.evaluate_tick(tick).run_requests] == [DAYS[1]]


def requested(defs, name, moment):
    tick = dg.build_schedule_context(
        scheduled_execution_time=moment, repository_def=defs.get_repository_def()
    )
    found = defs.resolve_schedule_def(name).evaluate_tick(tick).run_requests
    return [run.partition_key for run in found]


def test_days_off_have_no_partition_and_no_run(bank):
    bank.configure(calendar={"weekend": ["fri", "sat"], "holidays": ["2026-03-08"]})
    defs = definitions(Path.cwd())
    ticks = [datetime(2026, 3, day, 2, tzinfo=UTC) for day in range(6, 11)]
    days = defs.resolve_job_def("orders_job").partitions_def.get_partition_keys()[3:5]
    assert days == ["2026-03-05", "2026-03-09"]
    assert [requested(defs, "orders_daily", at) for at in ticks] == [days[:1], [], [], [], days[1:]]


def test_an_intraday_partition_is_run_once_it_has_had_the_lag(bank, clock):
    bank.configure(schedule={"intraday": {}, "sweep": "sat 05:30"})
    bank.target("DELETE FROM t WHERE id = 1")
    defs = definitions(Path.cwd())
    crons = {s.name: s.cron_schedule for s in defs.get_repository_def().schedule_defs}
    assert (crons["orders_intraday"], crons["orders_sweep"]) == ("2,17,32,47 * * * *", "30 5 * * 6")
    [part] = requested(defs, "orders_intraday", datetime(2026, 3, 2, 12, 17, tzinfo=UTC))
    assert part == "2026-03-02T12:00Z"
    for name, key in (("orders_intraday_job", part), ("orders_sweep_job", None)):
        run = defs.resolve_job_def(name).execute_in_process(partition_key=key, raise_on_error=False)
        assert failed_checks(run) == {"outcome_passed": "ERROR"}
        assert [shown["break_count"].value for shown in materialized(run).values()] == [1]


def test_each_sensor_alerts(each_bank, clock):
    each_bank.target("DELETE FROM t WHERE id = 1")
    each_bank.run()
    clock.advance(days=1, minutes=15)
    defs = definitions(Path.cwd())
    for name, kind in (("break_sla_sensor", "sla_breach"), ("run_sla_sensor", "run_late")):
        for _ in range(2):
            defs.resolve_sensor_def(name).evaluate_tick(dg.build_sensor_context())
        assert each_bank.hook.received[-1]["kind"] == kind
    assert len(each_bank.hook.received) == 3


def test_a_job_resolves_cases_in_the_name_of_a_person(bank):
    bank.target("DELETE FROM t")
    bank.run()
    config = {"by": "the head of operations", "note": "Loaded by hand.", "cases": [1, 3]}
    job = definitions(Path.cwd()).resolve_job_def("resolve_breaks")
    job.execute_in_process({"ops": {"resolve": {"config": config}}})
    assert [case["resolved_by"] for case in bank.cases("--all")] == [
        config["by"],
        None,
        config["by"],
    ]


def test_definitions_that_outlive_an_edit_use_the_spec_as_it_is_now(bank):
    def tick():
        return defs.resolve_sensor_def("run_sla_sensor").evaluate_tick(dg.build_sensor_context())

    def run():
        job = defs.resolve_job_def("orders_job")
        return job.execute_in_process(partition_key="2026-03-02", raise_on_error=False)

    defs = definitions(Path.cwd())
    bank.target("UPDATE t SET v = 'PLANTED' WHERE id = 1")
    bank.configure(sensitive=["v"])
    run()
    assert (len(bank.cases()), b"PLANTED" in Path(".recon/ledger.db").read_bytes()) == (1, False)

    bank.configure(calendar={"weekend": ["sun"]})
    assert "Reload the code location" in str(run().failure_data_for_node("reconcile_orders"))

    Path("profiles/orders.yaml").write_text("version: [")
    with pytest.raises(Exception, match="not valid YAML"):
        tick()
    assert bank.hook.pages[-1] == "spec_unreadable"
    bank.configure()
    tick()
    assert bank.ledger("SELECT 1 FROM alerts WHERE kind LIKE 'spec%' AND resolved_at IS NULL") == []
