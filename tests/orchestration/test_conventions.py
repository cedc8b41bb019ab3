"""Dagster's conventions, each judged by the part of Dagster that acts on it."""

import random
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import dagster as dg
import pytest
import yaml
from dagster._core.definitions import freshness_evaluator
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest
from dagster._core.test_utils import freeze_time
from dagster.components.resolved.context import ResolutionContext

from recon_assets import Reconciliation, ReconError, reconciliation_check, reconciliation_defs
from recon_assets.orchestration.project import definitions
from tests.bank import DAY, RUN_TIME
from tests.command import Place, recon
from tests.orchestration.runs import freshness, materialized, select
from tests.projects import write_project

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::dagster.PreviewWarning")]

RECONCILED = dg.AssetKey(["orders", "copy", "reconciled"])
SOURCE, COPY = dg.AssetKey(["core", "t"]), dg.AssetKey(["copy", "t"])
WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]


def graph():
    return definitions(Path.cwd()).resolve_asset_graph()


def inline(**more):
    return yaml.safe_load(Path("profiles/orders.yaml").read_text()) | more


def test_every_asset_has_the_specs_owners_and_tags(bank):
    owners = ["team:payments", "desk@bank.example"]
    bank.configure(owners=owners, tags={"tier": 1, "pii": ""}, steps=2, schedule={"intraday": {}})
    found = graph()
    for selection in ("tag:tier=1", "tag:pii"):
        chosen = dg.AssetSelection.from_string(selection).resolve(found)
        assert chosen == found.materializable_asset_keys
    assert [list(node.owners) for node in found.asset_nodes] == [owners] * 15
    assert definitions(Path.cwd()).resolve_job_def("orders_job").run_tags["tier"] == "1"
    [check] = reconciliation_check("orders", "raw").check_specs
    assert check.metadata["owners"] == owners


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"owners": ["payments"]}, "must be a mail address, or a team"),
        ({"owners": "team:"}, "must be a mail address, or a team"),
        ({"tags": {"tier": "very high"}}, "has 'tier', whose key and value"),
        ({"tags": {"dagster/partition": "x"}}, "is reserved"),
        ({"schedule": {"after_load": True}, "window": {"column": "at", "lag": "1d"}}, "23h or"),
    ],
)
def test_what_dagster_would_refuse_is_refused_in_the_spec(bank, given, said):
    with pytest.raises(ReconError, match=said):
        reconciliation_defs(inline(**given))


def test_a_pass_has_its_rows_its_columns_and_their_lineage(bank):
    bank.target("ALTER TABLE t RENAME v TO w")
    bank.configure({"mapping": {"v": "w"}})
    defs = reconciliation_defs("orders", assets={"copy/t": "raw/orders"})
    shown = materialized(defs.resolve_job_def("orders_job").execute_in_process(partition_key=DAY))
    passed = shown["reconciled"]
    assert passed["dagster/row_count"].value == 3
    columns = passed["dagster/column_schema"].schema.columns
    assert {(one.name, one.type.lower()) for one in columns} >= {("id", "int"), ("v", "text")}
    lineage = passed["dagster/column_lineage"].value.deps_by_column["v"]
    assert {(dep.asset_key.to_user_string(), dep.column_name) for dep in lineage} == {
        ("core/t", "v"),
        ("raw/orders", "w"),
    }


def test_a_model_is_stale_only_if_the_data_changed_and_a_day_if_the_spec_did(bank):
    days = dg.DailyPartitionsDefinition(DAY)
    model = dg.asset(name="model", deps=[RECONCILED], partitions_def=days)(lambda: None)
    instance = dg.DagsterInstance.ephemeral()

    def status(key):
        merged = dg.Definitions.merge(definitions(Path.cwd()), dg.Definitions([model]))
        loader = LoadingContextForTest(instance)
        resolver = CachingStaleStatusResolver(instance, merged.resolve_asset_graph(), loader)
        return resolver.get_status(key, DAY).value

    select(instance=instance)
    select("model", instance=instance, beside=[model])
    select("orders/copy/breaks", instance=instance)  # this logs `reconciled` without selecting it
    assert (status(model.key), status(RECONCILED)) == ("FRESH", "FRESH")
    bank.both("UPDATE t SET v = 'z'")
    select(instance=instance)
    assert (status(model.key), status(RECONCILED)) == ("STALE", "FRESH")
    assert [(graph().get(RECONCILED).code_version,)] == bank.ledger(
        "SELECT hash FROM spec_versions"
    )
    bank.configure(exclude=["v"])
    assert status(RECONCILED) == "STALE"


@pytest.mark.parametrize("seed", range(12))
def test_freshness_fails_only_while_a_business_day_is_overdue(bank, monkeypatch, seed):
    chance = random.Random(seed)
    zone = ZoneInfo(chance.choice(["UTC", "America/New_York", "Asia/Riyadh", "Europe/London"]))
    weekend, hour = chance.sample(WEEKDAYS, chance.randrange(4)), chance.choice([0, 4, 13, 23])
    lag, sla = chance.choice([0, 3, 26]), chance.choice([2, 4, 72])
    bank.configure(
        window={"column": "at", "timezone": zone.key, "lag": f"{lag}h"},
        calendar={"weekend": weekend},
        schedule={"daily": f"{hour:02}:00"},
        sla=f"{sla}h",
    )
    node, last = graph().get(RECONCILED), SimpleNamespace()

    async def record(*_):
        return SimpleNamespace(asset_entry=SimpleNamespace(last_materialization=last))

    monkeypatch.setattr(freshness_evaluator.AssetRecord, "gen", record)
    first = chance.choice([date(2026, 3, 1), date(2026, 10, 20)])  # the clocks change in both
    expected, found = [], []
    for day in (first + timedelta(n) for n in range(16)):
        due = datetime.combine(day + timedelta(1 + lag // 24), time(max(hour, lag % 24)), zone)
        if WEEKDAYS[day.weekday()] not in weekend:
            has_passed = not expected or chance.random() < 0.7
            if has_passed:
                last.timestamp = due.timestamp() + 300
        elif not expected:
            continue
        expected.append("PASS" if has_passed else "FAIL")
        found.append(freshness(node, None, due + timedelta(hours=min(sla, 12) + 1, minutes=1)))
    assert found == expected


def daily_tick(instance, now):
    repository = definitions(Path.cwd()).get_repository_def()
    with (
        freeze_time(now),
        dg.build_schedule_context(instance, now, repository_def=repository) as context,
    ):
        return repository.get_schedule_def("orders_daily").evaluate_tick(context)


@pytest.mark.parametrize(("passed", "expected"), [("2026-03-03", "PASS"), (DAY, "FAIL")])
def test_a_holiday_keeps_the_freshness_of_the_day_before(bank, passed, expected):
    bank.configure(calendar={"holidays": ["2026-03-04"]})
    after_the_holiday = RUN_TIME + timedelta(2)
    with dg.instance_for_test() as instance:
        with freeze_time(datetime.fromisoformat(f"{passed}T02:05Z") + timedelta(1)):
            instance.report_runless_asset_event(
                dg.AssetMaterialization(RECONCILED, partition=passed)
            )
        assert daily_tick(instance, after_the_holiday).run_requests == []
        node = graph().get(RECONCILED)
        assert freshness(node, instance, after_the_holiday + timedelta(hours=5)) == expected


class Daemon:
    """Evaluates the automation conditions, a tick at a time."""

    def __init__(self, defs):
        self.defs, self.instance, self.cursor = defs, dg.DagsterInstance.ephemeral(), None

    def tick(self, at, loaded=None):
        now = datetime.fromisoformat(at).replace(tzinfo=UTC)
        with freeze_time(now - timedelta(seconds=1)):
            if loaded:
                self.instance.report_runless_asset_event(dg.AssetMaterialization(loaded))
        with freeze_time(now):
            found = dg.evaluate_automation_conditions(
                self.defs, self.instance, evaluation_time=now, cursor=self.cursor
            )
        self.cursor = found.cursor
        keys = self.defs.resolve_asset_graph().materializable_asset_keys
        return {key.path[-1]: days for key in keys if (days := found.get_requested_partitions(key))}


@pytest.mark.parametrize("steps", [None, 2])
def test_after_load_starts_the_whole_day_once_the_target_is_loaded_and_the_lag_is_over(bank, steps):
    window = {"column": "at", "start": "2026-03-01", "lag": "30m"}
    bank.configure(window=window, schedule={"after_load": True}, steps=steps)
    daemon = Daemon(defs := definitions(Path.cwd()))
    assert daemon.tick("2026-03-02 23:50") == {}
    assert daemon.tick("2026-03-03 00:10", loaded=COPY) == {}
    requested = daemon.tick("2026-03-03 00:31")
    assert list(requested.values()) == [{DAY}] * (10 if steps else 9)
    assert daemon.tick("2026-03-03 00:40", loaded=SOURCE) == {}
    assert daemon.tick("2026-03-03 00:50", loaded=COPY) == requested
    assert defs.resolve_sensor_def("after_load_sensor").default_status.value == "RUNNING"


@pytest.mark.parametrize("steps", [None, 2])
def test_after_load_waits_for_every_target_and_then_follows_each(bank, steps):
    targets = {name: Place(f"{name}.db", "t") for name in ("copy", "lake")}
    write_project(Place("core.db", "t"), targets, schedule={"after_load": True}, steps=steps)
    daemon, lake = Daemon(definitions(Path.cwd())), dg.AssetKey(["lake", "t"])
    assert daemon.tick("2026-03-02 23:40") == {}
    assert daemon.tick("2026-03-02 23:50", loaded=lake) == {}  # before the day has closed
    assert daemon.tick("2026-03-03 00:05") == {}
    assert daemon.tick("2026-03-03 00:10", loaded=COPY) == {}
    assert daemon.tick("2026-03-03 00:20", loaded=lake)["reconciled"] == {DAY}
    assert daemon.tick("2026-03-03 00:30") == {}
    assert daemon.tick("2026-03-03 00:40", loaded=COPY)["reconciled"] == {DAY}


def test_after_load_waits_for_every_table_of_a_database_that_has_a_loader(bank):
    sides = Place("core.db", None), {"copy": Place("copy.db", None)}
    write_project(*sides, tables={}, schedule={"after_load": True})
    loans, fees = dg.AssetKey("loans"), dg.AssetKey("fees")
    daemon = Daemon(reconciliation_defs(assets={"copy/loans": loans, "copy/fees": fees}))
    assert daemon.tick("2026-03-02 23:50") == daemon.tick("2026-03-03 00:05") == {}
    assert daemon.tick("2026-03-03 00:10", loaded=loans) == {}
    assert daemon.tick("2026-03-03 00:20", loaded=fees)["reconciled"] == {DAY}


def test_the_schedule_runs_only_a_day_that_no_load_started(bank):
    bank.configure(schedule={"after_load": True})
    with dg.instance_for_test() as instance:
        assert [one.partition_key for one in daily_tick(instance, RUN_TIME).run_requests] == [DAY]
        select(instance=instance)
        assert "after its load" in daily_tick(instance, RUN_TIME).skip_message


def test_only_a_spec_that_asks_for_it_has_a_condition_and_it_can_be_the_users_own(bank):
    assert not any(node.automation_condition for node in graph().asset_nodes)
    own = dg.AutomationCondition.in_latest_time_window() & dg.AutomationCondition.missing()
    daemon = Daemon(reconciliation_defs("orders", automation_condition=own))
    assert daemon.tick("2026-03-03 02:00")["reconciled"] == {DAY}


@pytest.mark.parametrize("by_key", [False, True])
def test_a_check_has_the_partitions_of_its_asset(bank, by_key):
    days = dg.DailyPartitionsDefinition(DAY)
    loaded = dg.asset(name="loaded", partitions_def=days)(lambda: None)
    check = (
        reconciliation_check("orders", "loaded", partitions_def=days)
        if by_key
        else reconciliation_check("orders", loaded)
    )
    [found] = dg.materialize([loaded, check], partition_key=DAY).get_asset_check_evaluations()
    assert (found.partition, found.metadata["dagster/row_count"].value) == (DAY, 3)
    assert "1 day: 1 passed" in recon("report", "--date", DAY, "--out", "r.xml").stdout


def test_a_check_with_partitions_can_be_executed_with_none(bank):
    loaded = dg.asset(name="loaded", partitions_def=dg.DailyPartitionsDefinition(DAY))(lambda: None)
    check = reconciliation_check("orders", loaded)
    job = dg.Definitions([loaded], asset_checks=[check]).resolve_implicit_global_asset_job_def()
    alone = job.get_subset(asset_selection=set(), asset_check_selection=set(check.check_keys))
    [found] = alone.execute_in_process().get_asset_check_evaluations()  # as the Execute button does
    assert (found.passed, found.partition) == (True, None)


def test_the_component_takes_partitions_and_a_condition_as_templates(bank):
    days, eager = dg.DailyPartitionsDefinition(DAY), dg.AutomationCondition.eager()
    attributes = Reconciliation.model()(
        specs=["orders"],
        checks={"orders": "raw"},
        partitions={"orders": "{{ days }}"},
        automation_condition="{{ automation_condition.eager() }}",
    )
    scope = ResolutionContext.default().with_scope(days=days)
    component = Reconciliation.resolve_from_model(scope, attributes)
    defs = component.build_defs(SimpleNamespace(project_root=Path.cwd()))
    [[check]] = (one.check_specs for one in defs.asset_checks)
    first = defs.resolve_assets_def(RECONCILED).specs_by_key[
        dg.AssetKey(["orders", "copy", "schema_precheck"])
    ]
    assert (check.partitions_def, check.automation_condition, first.automation_condition) == (
        days,
        eager,
        eager,
    )
