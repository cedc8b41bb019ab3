"""A database spec in Dagster."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

import dagster as dg
import pytest

from recon_assets import ReconError, reconciliation_check, reconciliation_defs
from recon_assets.orchestration import table_lines
from recon_assets.orchestration.project import definitions
from tests.bank import DAY
from tests.command import Place
from tests.orchestration.runs import checks, materialized, select
from tests.projects import write_project

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("clock"),
    pytest.mark.filterwarnings("ignore::dagster.PreviewWarning"),
]

FAULTS = {
    "passed": None,
    "failed": "UPDATE \"{}\" SET v = 'PLANTED'",
    "inconclusive": 'ALTER TABLE "{}" DROP v',
    "only_in_source": 'DROP TABLE "{}"',
}


def shop(outcomes, **spec):
    """Make a database and its copy, in which each table has the fault that gives its outcome."""
    for file in ("core.db", "copy.db"):
        with closing(sqlite3.connect(file)) as database, database:
            for table, outcome in outcomes.items():
                database.execute(f'CREATE TABLE "{table}" (id int PRIMARY KEY, v text)')
                database.execute(f"INSERT INTO \"{table}\" VALUES (1, 'a'), (2, 'b')")
                if file == "copy.db" and FAULTS[outcome]:
                    database.execute(FAULTS[outcome].format(table))
    write_project(Place("core.db", None), {"copy": Place("copy.db", None)}, **spec)


def lines(shown, *columns):
    return [tuple(line.data[name] for name in columns) for line in shown["tables"].records]


def reconciled(run):
    """The tables whose `reconciled` was materialized. None stands for the whole database."""
    graph = definitions(Path.cwd()).resolve_asset_graph()
    keys = (event.asset_key for event in run.get_asset_materialization_events())
    return {graph.get(key).metadata.get("table") for key in keys if key.path[-1] == "reconciled"}


def test_a_database_has_the_assets_checks_jobs_and_schedules_of_a_table():
    def shape():
        found = definitions(Path.cwd()).get_repository_def()
        graph, named = found.asset_graph, [*found.get_all_jobs(), *found.schedule_defs]
        return graph.materializable_asset_keys, graph.asset_check_keys, {x.name for x in named}

    write_project(Place("core.db", "t"), {"copy": Place("copy.db", "t")}, incremental=True)
    assets, *of_a_table = shape()
    entries = {"*": {}, "loan": {}, "sale_*": {}, "tmp": {"skip": "Scratch data."}}
    write_project(
        Place("core.db", None), {"copy": Place("copy.db", None)}, incremental=True, tables=entries
    )
    assert shape() == (
        assets | {dg.AssetKey(["orders", "copy", "loan", "reconciled"])},
        *of_a_table,
    )
    assert not any(Path().glob("*.db"))


@pytest.mark.parametrize("steps", [None, 2])
def test_a_pass_lists_every_table_at_every_stage(steps):
    entries = {"LOAN": {}, "tmp": {"skip": "Scratch data."}}
    shop(
        {"loan": "passed", "sale": "passed", "tmp": "failed"},
        tables=entries,
        steps=steps,
        structure=True,
    )
    run = select()
    shown = materialized(run)
    assert (run.success, reconciled(run)) == (True, {"LOAN", None})
    assert [check.passed for check in checks(run).values()] == [True] * 7
    assert lines(shown["schema_precheck"], "table") == [("loan",), ("sale",)]
    for stage in ("key_ranges", "column_checksums", "digest_rollup", "breaks", "reconciled"):
        assert lines(shown[stage], "table", "outcome") == [
            ("loan", "passed"),
            ("sale", "passed"),
            ("tmp", "skipped"),
        ]
    assert shown["reconciled"]["dagster/row_count"].value == 4


@pytest.mark.parametrize("seed", range(3))
def test_a_named_table_is_reconciled_exactly_if_it_passed(seed):
    chance = random.Random(seed)
    tables = ["a b", "a_b", "a-b", "au0020b", "كشف", "x/y", "breaks", "<b>"]
    outcomes = dict(zip(tables, chance.sample([*FAULTS] * 2, 8), strict=True))
    shop(outcomes, tables={table: {} for table in [*tables, "nowhere"]} | {"*": {"sensitive": "v"}})
    run = select()
    assert reconciled(run) == {table for table in tables if outcomes[table] == "passed"}
    found = lines(materialized(run)["breaks"], "table", "outcome")
    assert dict(found) == outcomes | {"nowhere": "absent"}
    assert [outcome for _, outcome in found[:2] + found[-2:]] == ["failed"] * 2 + ["passed"] * 2
    assert not any(check.passed for check in checks(run).values())
    assert "PLANTED" not in repr(run.all_events)


def test_a_table_that_the_copy_lacks_fails_every_check_of_the_day():
    shop({"loan": "passed", "sale": "only_in_source"}, tables={})
    assert [name for name, check in checks(select()).items() if check.passed] == ["no_open_breaks"]


def test_a_model_waits_for_its_own_table_alone():
    shop({"loan": "passed", "sale": "failed"}, tables={"loan": {}, "sale": {}})

    def is_built(table):
        key = f"orders/copy/{table}/reconciled"
        model = dg.asset(
            name="model",
            deps=[key.split("/")],
            partitions_def=dg.DailyPartitionsDefinition("2026-01-01"),
        )(lambda: None)
        return "model" in materialized(select(key, "model", beside=[model]))

    assert (is_built("loan"), is_built("sale")) == (True, False)


def test_the_precheck_alone_names_the_table_and_its_column():
    shop({"loan": "passed", "sale": "inconclusive"}, tables={})
    check = checks(select("orders/copy/schema_precheck"))["schema_compatible"]
    assert (check.passed, "sale: " in check.description, "'v'" in check.description) == (
        False,
        True,
        True,
    )
    assert lines(check.metadata, "table") == [("sale",), ("loan",)]


def test_the_lines_are_bounded_and_keep_the_worst(monkeypatch):
    monkeypatch.setattr(table_lines, "_MOST_LINES", 2)
    shop({"a": "passed", "b": "passed", "c": "only_in_source", "d": "failed"}, tables={})
    raw = dg.asset(name="raw")(lambda: None)
    run = dg.materialize([raw, reconciliation_check("orders", raw)], raise_on_error=False)
    [check] = run.get_asset_check_evaluations()
    assert (check.passed, lines(check.metadata, "table")) == (False, [("d",), ("c",)])
    assert check.metadata["tables_not_shown"].value == 2


def test_a_sweep_changes_its_data_version_with_any_table():
    shop({"loan": "passed", "sale": "passed"}, tables={}, incremental=True)

    def version():
        run = definitions(Path.cwd()).resolve_job_def("orders_sweep_job").execute_in_process()
        return run.get_asset_materialization_events()[0].materialization.tags[
            "dagster/data_version"
        ]

    before = version(), version()
    shop({"fee": "passed"}, tables={}, incremental=True)
    assert before[0] == before[1] != version()


def test_a_users_asset_can_stand_for_one_table_of_a_database():
    shop({"loan": "passed"}, tables={"loan": {}})
    defs = reconciliation_defs(assets={"copy/loan": "raw/loan"})
    first = defs.resolve_asset_graph().get(dg.AssetKey(["orders", "copy", "schema_precheck"]))
    assert {key.to_user_string() for key in first.parent_keys} == {"core", "copy", "raw/loan"}
    run = defs.resolve_job_def("orders_job").execute_in_process(partition_key=DAY)
    [shown] = (
        e.materialization.metadata
        for e in run.get_asset_materialization_events()
        if "loan" in e.asset_key.path
    )
    lineage = shown["dagster/column_lineage"].value.deps_by_column["v"]
    assert {(dep.asset_key.to_user_string(), dep.column_name) for dep in lineage} == {
        ("core", "loan.v"),
        ("raw/loan", "v"),
    }
    with pytest.raises(ReconError, match="No spec here reads 'lake/loan'"):
        reconciliation_defs(assets={"lake/loan": "raw/loan"})


@pytest.mark.parametrize(("steps", "waived"), [(None, False), (2, False), (None, True)])
def test_a_lost_view_fails_the_structure_check_unless_it_is_waived(steps, waived):
    waive = [{"kind": "view", "reason": "Nothing reads it now."}] * waived
    shop({"loan": "passed"}, tables={}, steps=steps, structure=True, waive=waive)
    with closing(sqlite3.connect("core.db")) as database:
        database.execute("CREATE VIEW ids AS SELECT id FROM loan")
    run = select()
    check = checks(run)["structure_kept"]
    assert (run.success, check.passed, None in reconciled(run)) == (waived,) * 3
    assert ("view ids" in check.description) != waived
    assert ("1 waived" in check.description) == waived


@pytest.mark.parametrize("steps", [None, 2])
def test_a_view_that_was_kept_passes_the_structure_check(steps):
    shop({"loan": "passed"}, tables={}, steps=steps, structure=True)
    for file in ("core.db", "copy.db"):
        with closing(sqlite3.connect(file)) as database:
            database.execute("CREATE VIEW ids AS SELECT id FROM loan")
    run = select()
    assert (run.success, checks(run)["structure_kept"].passed) == (True, True)
