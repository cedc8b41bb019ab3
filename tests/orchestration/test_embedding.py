"""Recon among a user's own definitions."""

import json
import os
import subprocess
import sys
from pathlib import Path

import dagster as dg
import psycopg
import pytest

from recon_assets import ReconError, reconciliation_check, reconciliation_defs
from recon_assets.pipeline import open_table
from tests.bank import DAY
from tests.command import recon

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::dagster.PreviewWarning")]


@dg.asset(
    key=["raw", "orders"], partitions_def=dg.DailyPartitionsDefinition(DAY, timezone="Asia/Tokyo")
)
def loaded():
    pass


def failed(run):
    return [check.check_name for check in run.get_asset_check_evaluations() if not check.passed]


def more_specs(count):
    text = Path("profiles/orders.yaml").read_text()
    for n in range(count):
        Path(f"profiles/s{n}.yaml").write_text(text.replace("name: orders", f"name: s{n}"))


@pytest.mark.parametrize("steps", [None, 2])
def test_the_stages_follow_the_users_asset_and_claim_nothing_of_the_users(bank, steps):
    bank.configure(steps=steps)
    more_specs(1)
    bank.target("DELETE FROM t WHERE id = 1")
    user_defs = dg.Definitions(
        [loaded], resources={"core": object()}, executor=dg.multiprocess_executor
    )
    recon_defs = [reconciliation_defs(name, assets={"copy/t": loaded}) for name in ("orders", "s0")]
    defs = dg.Definitions.merge(user_defs, *recon_defs)
    dg.Definitions.validate_loadable(defs)
    first = ["orders", "range_shards"] if steps else ["orders", "copy", "schema_precheck"]
    parents = defs.resolve_asset_graph().get(dg.AssetKey(first)).parent_keys
    assert parents == {loaded.key, dg.AssetKey(["core", "t"])}
    run = defs.resolve_job_def("orders_job").execute_in_process(
        partition_key=DAY, raise_on_error=False
    )
    assert "outcome_passed" in failed(run)
    assert {"orders_run_sla_sensor", "s0_run_sla_sensor"} < {sensor.name for sensor in defs.sensors}


def test_a_single_check_holds_back_what_follows_the_users_asset(bank):
    @dg.asset
    def copy():
        pass

    @dg.asset(deps=[copy])
    def filing():
        pass

    def materialized():
        run = dg.materialize(
            [copy, filing, reconciliation_check("orders", "copy")], raise_on_error=False
        )
        return failed(run), len(run.get_asset_materialization_events())

    assert materialized() == ([], 2)
    bank.target("UPDATE t SET at = '2020-01-01' WHERE id = 1")
    assert materialized() == (["orders_reconciled"], 1)
    assert recon("verify", ".recon/archive", "--ledger", "--json").json["bundles"] == 2


@pytest.mark.parametrize(("day", "covered"), [(DAY, "window"), ("2026-03-03", "whole table")])
def test_a_check_reads_the_day_of_its_partition_if_that_has_closed(bank, day, covered):
    run = dg.materialize([loaded, reconciliation_check("orders", loaded)], partition_key=day)
    [check] = run.get_asset_check_evaluations()
    assert (check.passed, covered in check.metadata["covered"].value) == (True, True)
    assert (f"{day}T00:00:00+00:00 <= at <" in repr(check.metadata)) == (covered == "window")


def test_a_misspelt_table_or_spec_is_refused(bank):
    with pytest.raises(ReconError, match="Did you mean 'copy/t'"):
        reconciliation_defs(assets={"copy/tt": "raw/orders"})
    with pytest.raises(ReconError, match="Did you mean 'orders'"):
        reconciliation_check("order", "raw/orders")


def test_two_hundred_specs_load_without_a_connection(bank, monkeypatch):
    more_specs(199)
    monkeypatch.setattr(open_table, "open_table", lambda _: pytest.fail("a table was opened"))
    Path("core.db").unlink()
    assert len(reconciliation_defs().get_repository_def().schedule_defs) == 2 * 200
    assert not Path(".recon").exists()


@pytest.mark.heavy
def test_a_project_of_its_own_lists_scaffolds_and_materializes_the_component(stores, clock):
    Path("pyproject.toml").write_text(
        '[project]\nname = "shop"\nversion = "0"\n'
        '[tool.dg]\ndirectory_type = "project"\n[tool.dg.project]\nroot_module = "shop"\n'
    )
    Path("src/shop/defs").mkdir(parents=True)
    for file, text in {
        "__init__.py": "",
        "defs/__init__.py": "",
        "defs/raw.py": "import dagster as dg\n@dg.asset(key_prefix='raw')\ndef orders(): pass",
        "definitions.py": "import pathlib, dagster as dg\n"
        "defs = dg.load_from_defs_folder(path_within_project=pathlib.Path(__file__).parent)",
    }.items():
        Path("src/shop", file).write_text(text)
    Path("home").mkdir()
    Path("home/dagster.yaml").write_text("telemetry: {enabled: false}")
    Path("home/dg.toml").write_text("[cli.telemetry]\nenabled = false")
    programs, here = Path(sys.executable).parent, Path.cwd()
    environment = os.environ | {
        "PYTHONPATH": f"{here / 'src'}{os.pathsep}{os.environ['PYTHONPATH']}",
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "DAGSTER_HOME": str(here / "home"),
        "DG_CLI_CONFIG": str(here / "home/dg.toml"),
    }

    def dg_(*words):
        done = subprocess.run(
            [programs / "dg", *words], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    table = stores.postgresql.create("id int PRIMARY KEY", "(1)")
    with psycopg.connect(copy := stores.postgresql.database()) as connection:
        connection.execute(f"CREATE TABLE {table.table} AS SELECT 1 AS id")
    assert "dg scaffold" in recon("init", table.location, copy, "--table", table.table).stdout
    assert "recon_assets.Reconciliation" in json.dumps(
        json.loads(dg_("list", "components", "--json"))
    )
    dg_("scaffold", "defs", "recon_assets.Reconciliation", "recon")
    file = Path("src/shop/defs/recon/defs.yaml")
    attached = f"specs: [{table.table}]\n  assets: {{target/{table.table}: raw/orders}}"
    attached += f"\n  checks: {{{table.table}: raw/orders}}"
    file.write_text(file.read_text().replace("assets: {}", attached))
    dg_("check", "yaml")
    dg_("launch", "--assets", f'key:"raw/orders" or group:{table.table}', "--partition", DAY)
    assert recon("verify", ".recon/archive", "--ledger", "--json").json["bundles"] == 2
