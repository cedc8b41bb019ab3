"""What Dagster shows follows the ledger, whoever changed it."""

import random
import shutil
from datetime import date, timedelta
from pathlib import Path

import dagster as dg
import pytest
from dagster._core.test_utils import freeze_time

from recon_assets.orchestration import conventions, following
from recon_assets.orchestration.project import definitions
from tests.bank import DAY, NOON, RUN_TIME
from tests.command import Place, recon
from tests.control.shop import Shop
from tests.orchestration.runs import checks, freshness, select
from tests.projects import write_project

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::dagster.PreviewWarning")]

SIGNED = "--by", "the head of operations", "--note", "Loaded by hand."


class Desk:
    """A Dagster instance, read as the UI reads it, with the daemon's part done on request."""

    def __init__(self, instance):
        self.instance, self.cursor = instance, None

    def tick(self):
        sensor = definitions(Path.cwd()).resolve_sensor_def("ledger_sensor")
        tick = sensor.evaluate_tick(dg.build_sensor_context(self.instance, self.cursor))
        self.cursor = tick.cursor
        return tick

    def run(self, request):
        job = definitions(Path.cwd()).resolve_job_def("follow_ledger")
        job.execute_in_process(request.run_config, self.instance, raise_on_error=False)

    def follow(self):
        """Tick until the sensor rests, and return how many runs it requested."""
        for made in range(3):
            if not (tick := self.tick()).run_requests:
                assert tick.skip_message == "Dagster shows what the ledger holds."
                return made
            self.run(tick.run_requests[0])
        pytest.fail("the sensor never rests")

    def colour(self, asset="copy/reconciled", day=DAY):
        days = definitions(Path.cwd()).resolve_assets_def(key(asset)).partitions_def
        status = self.instance.get_status_by_partition(key(asset), [day], days)[day]
        return status and {"MATERIALIZED": "green", "FAILED": "red"}[status.value]

    def latest(self, asset, day=None):
        wanted = dg.AssetRecordsFilter(key(asset), asset_partitions=day and [day])
        return self.instance.fetch_materializations(wanted, limit=1).records[0]

    def listed(self, asset="copy/classification", entry="open_cases", column="key", day=None):
        shown = self.latest(asset, day).asset_materialization.metadata
        return [row.data[column] for row in shown[entry].records] if entry in shown else []

    def has_a_banner(self, asset):
        planned = self.instance.get_latest_planned_materialization_info(key(asset), DAY).run_id
        failed = self.instance.get_run_by_id(planned).is_failure
        return failed and planned != self.latest(asset, DAY).run_id

    def calendar(self, asset="copy/breaks", check="outcome_passed"):
        check_key = dg.AssetCheckKey(key(asset), check)
        days = self.instance.event_log_storage.get_asset_check_partition_info([check_key])
        current = (one for one in days if one.partition_key and one.is_current)
        return {one.partition_key: one.latest_execution_status.value for one in current}


def key(asset):
    return dg.AssetKey.from_user_string(f"orders/{asset}")


@pytest.fixture
def desk():
    return Desk(dg.DagsterInstance.ephemeral())


def test_a_day_follows_recon_run_in_both_directions(bank, desk):
    select(instance=desk.instance)
    assert (desk.follow(), desk.colour()) == (0, "green")
    bank.target("UPDATE t SET v = 'x' WHERE id = 1")
    bank.run()
    assert (desk.follow(), desk.colour(), desk.calendar()) == (1, "red", {DAY: "FAILED"})
    bank.run("--skip", "Nothing to read.")
    assert (desk.follow(), desk.colour()) == (0, "red")
    bank.target("UPDATE t SET v = 'a' WHERE id = 1")
    bank.run()
    assert (desk.follow(), desk.colour(), desk.calendar()) == (1, "green", {DAY: "SUCCEEDED"})
    assert not desk.has_a_banner("copy/reconciled")


@pytest.mark.parametrize("fault", ["DELETE FROM t WHERE id = 1", "ALTER TABLE t DROP v"])
def test_the_checks_of_a_day_follow_recon_run(bank, desk, fault):
    def calendars():
        bank.run()
        desk.follow()
        return {desk.calendar(f"copy/{asset}", check)[DAY] for asset, check in of_rows}

    of_rows = [("column_checksums", "row_counts_equal"), ("digest_rollup", "digests_equal")]
    of_rows += [("column_checksums", "coverage_complete")] * ("DROP" in fault)
    select(instance=desk.instance)
    bank.target(fault)
    assert calendars() == {"FAILED"}
    shutil.copy("core.db", "copy.db")
    assert calendars() == {"SUCCEEDED"}


@pytest.mark.parametrize("by", ["the job", "recon run"])
def test_the_page_of_a_red_day_keeps_nothing_of_its_earlier_pass(bank, desk, by):
    write_project(Place("core.db", None), {"copy": Place("copy.db", None)}, tables={})
    select(instance=desk.instance)
    bank.target("DELETE FROM t WHERE id = 1")
    select(instance=desk.instance) if by == "the job" else bank.run()
    desk.follow()
    [observed] = desk.instance.fetch_observations(key("copy/reconciled"), limit=1).records
    page = desk.latest("copy/reconciled").asset_materialization.metadata
    page |= observed.asset_observation.metadata  # as the UI merges them
    assert (page["outcome"].value, page["tables_passed"].value) == ("not reconciled", "superseded")


def test_structure_kept_follows_recon_run(bank, desk):
    bank.configure(structure=True)
    select(instance=desk.instance)
    bank.source("CREATE UNIQUE INDEX once ON t (v)")
    bank.run()
    desk.follow()
    assert desk.calendar("copy/schema_precheck", "structure_kept") == {DAY: "FAILED"}


def test_a_run_that_dagster_never_ends_holds_back_only_its_own_day(bank, desk, monkeypatch):
    monkeypatch.setattr(following, "_MOST_RUNS_A_TICK", 1)
    job = definitions(Path.cwd()).resolve_job_def("orders_job")
    killed = desk.instance.create_run_for_job(
        job, status=dg.DagsterRunStatus.STARTED, tags={"dagster/partition": DAY}
    )
    for flags in ([], ["--sweep"], ["--sweep"]):
        bank.run(*flags)
    assert (desk.follow(), desk.follow()) == (1, 0)
    desk.instance.report_run_failed(killed)
    assert (desk.follow(), desk.colour()) == (1, "green")


def test_a_day_turns_red_even_if_its_report_cannot_be_written(bank, desk):
    select(instance=desk.instance)
    bank.target("DELETE FROM t WHERE id = 1")
    bank.run()
    shutil.rmtree(".recon/reports")
    Path(".recon/reports").touch()
    desk.run(desk.tick().run_requests[0])
    assert desk.colour() == "red"


@pytest.mark.parametrize(
    ("waits_for", "by"),
    [
        ("copy/reconciled", "the job"),
        ("copy/t/reconciled", "recon run"),
        pytest.param("copy/reconciled", "recon run", marks=pytest.mark.heavy),
        pytest.param("copy/t/reconciled", "another asset", marks=pytest.mark.heavy),
    ],
)
def test_no_model_starts_on_a_day_that_passed_and_then_failed(
    bank, desk, monkeypatch, waits_for, by
):
    monkeypatch.setattr(conventions, "_MOST_TABLES_WITH_A_POLICY", 0)
    write_project(Place("core.db", None), {"copy": Place("copy.db", None)}, tables={"t": {}})
    rates = dg.AssetSpec("rates")
    model = dg.asset(
        name="model",
        deps=[key(waits_for), rates],
        partitions_def=dg.DailyPartitionsDefinition(DAY),
        automation_condition=dg.AutomationCondition.eager(),
    )(lambda: None)
    defs = dg.Definitions.merge(definitions(Path.cwd()), dg.Definitions([model, rates]))
    cursors = [None]

    def is_started():
        found = dg.evaluate_automation_conditions(
            defs, desk.instance, evaluation_time=RUN_TIME, cursor=cursors[-1]
        )
        cursors.append(found.cursor)
        return found.get_requested_partitions(model.key) == {DAY}

    select(instance=desk.instance)
    assert not is_started()  # for want of the rates
    bank.target("DELETE FROM t WHERE id = 1")
    if by == "recon run":
        bank.run()
        desk.tick()  # the run that this requests is still in Dagster's queue
    else:
        select(*["orders/copy/breaks"] * (by == "another asset"), instance=desk.instance)
    desk.instance.report_runless_asset_event(dg.AssetMaterialization(rates.key))
    assert not is_started()

    desk.follow()
    desk.instance.wipe_asset_cached_status([key(waits_for)])  # as a new holiday does
    bank.run()
    desk.follow()
    assert (desk.colour(waits_for), is_started()) == ("red", False)

    shutil.copy("core.db", "copy.db")
    bank.run()
    desk.follow()
    assert (desk.colour(waits_for), is_started()) == ("green", True)


def test_only_a_pass_of_the_latest_day_makes_the_asset_fresh(bank, clock, desk):
    clock.advance(days=2)
    yesterday, job = "2026-03-04", definitions(Path.cwd()).resolve_job_def("orders_job")

    def freshness_after(day):
        with freeze_time(clock.now):
            desk.instance.report_runless_asset_event(
                dg.AssetMaterialization(key("copy/reconciled"), partition=day)
            )
        bank.run("--date", day)
        desk.follow()
        node = job.asset_layer.get(key("copy/reconciled"))
        return freshness(node, desk.instance, clock.now + timedelta(hours=13))

    assert [freshness_after(day) for day in (DAY, "2026-03-03")] == ["FAIL", "FAIL"]
    assert [freshness_after(day) for day in (yesterday, DAY)] == ["PASS", "PASS"]
    bank.source(f"INSERT INTO t VALUES (4, 'd', '{yesterday} 12:00:00')")
    assert freshness_after(yesterday) == "FAIL"
    assert [desk.colour(day=day) for day in (DAY, yesterday)] == ["green", "red"]


def test_a_rerun_of_one_asset_gives_all_of_them_its_result(bank, desk):
    select(instance=desk.instance)
    bank.target("UPDATE t SET v = 'x' WHERE id = 1")
    select("orders/copy/breaks", instance=desk.instance)
    assert desk.colour() == "red"
    bank.target("UPDATE t SET v = 'a' WHERE id = 1")
    select("orders/copy/reconciled", instance=desk.instance)
    assert (desk.colour(), desk.has_a_banner("copy/breaks")) == ("green", False)
    assert desk.calendar() == desk.calendar("copy/digest_rollup", "digests_equal")
    assert desk.calendar() == {DAY: "SUCCEEDED"}
    bank.target("ALTER TABLE t ADD fee int")
    select("orders/copy/reconciled", instance=desk.instance)
    assert (desk.colour(), desk.colour("copy/schema_precheck")) == ("red", "red")


def test_each_table_of_a_database_has_its_own_colour_and_names_its_cases(hook, clock, desk):
    shop = Shop(hook, "loans", "fees", "notes")
    Path("profiles/shop.yaml").unlink()
    shop.configure({"loans": {}, "fees": {}}, name="orders")
    assets = "copy/reconciled", "copy/loans/reconciled", "copy/fees/reconciled"

    def colours():
        recon("run", "orders", "--date", DAY)
        desk.follow()
        return [desk.colour(asset) for asset in assets]

    shop.spoil("fees")
    assert colours() == ["red", "green", "red"]
    assert desk.listed(column="break, cause") == ["field_divergence in fees, unexplained"]
    shop.mend("fees")
    shop.target("DROP TABLE loans")
    assert colours() == ["red", "red", "green"]


def test_the_lists_follow_a_sweep_and_a_resolution(bank, desk):
    bank.target("DELETE FROM t WHERE id = 1")
    select(instance=desk.instance)
    bank.source("INSERT INTO t VALUES (9, 'z', '2020-01-01 00:00:00')")
    bank.run("--sweep")
    desk.follow()
    assert desk.listed() == ["1", "9"]
    recon("breaks", "resolve", 1, *SIGNED)
    desk.follow()
    assert (desk.listed(), desk.listed("report", "breaks", "state")[0][:5]) == (["9"], "fixed")
    assert not desk.has_a_banner("copy/classification")
    assert desk.colour() == "red"


@pytest.mark.parametrize(
    "check",
    [
        "schema_precheck:schema_compatible",
        "breaks:outcome_passed",
        "classification:no_open_breaks",
    ],
)
def test_a_check_with_no_partition_is_for_the_latest_day(bank, desk, check):
    stage, name = check.split(":")
    job = definitions(Path.cwd()).resolve_job_def("orders_job")
    alone = {dg.AssetCheckKey(key(f"copy/{stage}"), name)}
    job = job.get_subset(asset_selection=set(), asset_check_selection=alone)
    assert checks(job.execute_in_process(instance=desk.instance))[name].passed
    expected = {} if name == "no_open_breaks" else {DAY: "SUCCEEDED"}
    assert desk.calendar(f"copy/{stage}", name) == expected


@pytest.mark.heavy
def test_an_old_day_gives_up_a_list_that_is_out_of_date(bank, clock, desk):
    bank.target("DELETE FROM t WHERE id < 3")
    bank.run()
    clock.advance(days=8)
    days = [str(date.fromisoformat(DAY) + timedelta(n)) for n in range(8)]
    job = definitions(Path.cwd()).resolve_job_def("orders_job")
    for day in reversed(days):
        job.execute_in_process(
            None, desk.instance, day, asset_selection=[key("copy/classification")]
        )
    recon("breaks", "resolve", 1, *SIGNED)
    desk.follow()
    assert [desk.listed(day=day) for day in (*days, None)] == [[], *[["2"]] * 8]


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(3))
def test_the_colour_is_that_of_the_last_run_whoever_made_it(bank, desk, seed):
    chance = random.Random(seed)
    for _ in range(8):
        for _ in range(chance.randint(1, 2)):
            value = chance.choice("ax")
            bank.target(f"UPDATE t SET v = '{value}', at = '{NOON}' WHERE id = 1")
            if stage := chance.choice([None, None, "key_ranges", "breaks", "reconciled"]):
                select(f"orders/copy/{stage}", instance=desk.instance)
            else:
                bank.run()
        desk.follow()
        assert desk.colour() == {"a": "green", "x": "red"}[value]
