"""Resources and specs that are written in Python, with no file."""

from importlib import import_module
from pathlib import Path

import dagster as dg
import pytest

import recon_assets
from recon_assets import (
    CsvResource,
    EngineResource,
    MysqlResource,
    PostgresResource,
    ReconError,
    SqliteResource,
    reconciliation_check,
    reconciliation_defs,
)
from recon_assets.engines.registry import ENGINES
from tests.bank import DAY
from tests.command import recon
from tests.orchestration.runs import checks, materialized

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::dagster.PreviewWarning")]

SHAPE, ROWS = "id int PRIMARY KEY, v text", "(1, 'a'), (2, 'b')"


def spec(table, **more):
    source = {"resource": "core", "table": table}
    return {
        "name": "orders",
        "source": source,
        "targets": {"export": {"resource": "export"}},
        **more,
    }


def run(recon_defs, instance=None, **resources):
    defs = dg.Definitions.merge(recon_defs, dg.Definitions(resources=resources))
    dg.Definitions.validate_loadable(defs)
    job = defs.resolve_job_def("orders_job")
    return job.execute_in_process(partition_key=DAY, instance=instance, raise_on_error=False)


def test_a_project_runs_with_no_yaml_and_dagster_never_holds_its_secret(stores, monkeypatch, hook):
    table = stores.postgresql.create(SHAPE, ROWS)
    reader = stores.postgresql.as_user(table, "GRANT SELECT ON $T TO $U", password="s3cret")
    monkeypatch.setenv("CORE_URL", reader.location)
    Path("export.csv").write_text("1|a\n2|B\n")
    Path("profiles").mkdir()
    Path("profiles/dbt.yml").write_text("[")  # which is none of Recon's business
    settings = {"alerts": {"team": {"webhook": hook.url}}}
    defs = reconciliation_defs(
        spec(table.table, sla="1h", jobs=1), resources={"core": "bank"}, settings=settings
    )
    bank = PostgresResource(url=dg.EnvVar("CORE_URL"), connections=2, statement_timeout="1m")
    instance = dg.DagsterInstance.ephemeral()

    done = run(defs, instance, bank=bank, export=CsvResource(url="export.csv", header="none"))

    assert (materialized(done)["breaks"]["breaks"].value, hook.pages) == (1, ["open_break"])
    Path("profiles/dbt.yml").unlink()
    assert [case["entity_id"] for case in recon("breaks", "list", "--json").json] == ["2"]
    held = [bank, instance.all_logs(done.run_id), done.job_def.get_job_snapshot(), done.dagster_run]
    assert "s3cret" not in str(held)


def test_a_resource_is_swapped_in_a_test(stores):
    Path("export.csv").write_text("id,v\n1,a\n2,b\n")
    table = stores.sqlite.create(SHAPE, ROWS)

    @dg.asset
    def export():
        pass

    check = reconciliation_check(
        spec(table.table), export, resources={"export": CsvResource(url="export.csv")}
    )
    done = dg.materialize([export, check], resources={"core": SqliteResource(url=table.location)})
    assert checks(done)["orders_reconciled"].passed


def test_a_resource_stands_in_for_the_file_of_a_spec_in_a_folder(bank):
    Path("standby.db").write_bytes(Path("copy.db").read_bytes())
    bank.target("DELETE FROM t")
    Path("resources/copy.yaml").unlink()
    defs = reconciliation_defs("orders", resources={"copy": "standby"})
    assert run(defs, standby=SqliteResource(url="standby.db")).success


@pytest.mark.parametrize(
    ("core", "cause"),
    [
        (PostgresResource(url="core.db"), "is for postgresql, and its `url` is for sqlite"),
        (
            PostgresResource(url="postgresql:///x", statement_timeout="soon"),
            "statement_timeout must be",
        ),
        (PostgresResource(url="postgresql:///x", connections=0), "connections should be greater"),
        (PostgresResource(), "needs a `url`"),
        ("core.db", "Recon needs one of its own"),
    ],
)
def test_a_wrong_resource_fails_every_check_with_the_cause(bank, core, cause):
    done = run(reconciliation_defs("orders", resources={"core": "core"}), core=core)
    assert [cause in check.description for check in checks(done).values()] == [True] * 6


@pytest.mark.parametrize(
    ("resource", "field", "said"),
    [
        (PostgresResource, "conections", "Did you mean 'connections'"),
        (MysqlResource, "max_lag", "Choose from: .*statement_timeout"),
        (EngineResource, "statement_timeout", "Choose from: .*rows_per_second"),
        (SqliteResource, "where", "Choose from: .*url"),
    ],
)
def test_a_field_that_a_resource_lacks_is_refused_and_not_dropped(resource, field, said):
    with pytest.raises(ReconError, match=f"{resource.__name__} has no field '{field}'. {said}"):
        resource(url="x", **{field: "5s"})


def test_a_secret_of_the_wrong_type_is_not_quoted():
    for given in ({"password_command": "echo hunter2"}, {"url": ["postgresql://u:hunter2@h"]}):
        with pytest.raises(ValueError, match="should be a valid") as refused:
            PostgresResource(**given)
        assert "hunter2" not in str(refused.value)


def test_a_mistake_in_an_inline_spec_names_the_spec_and_the_key():
    with pytest.raises(
        ReconError, match=r"The spec orders: unknown key 'keys'\. Did you mean 'key'"
    ):
        reconciliation_defs(spec("t", keys=["id"]))


def test_every_engine_has_a_public_resource():
    public = (
        getattr(recon_assets, name) for name in dir(recon_assets) if name.endswith("Resource")
    )
    assert {resource.engine for resource in public} >= ENGINES.keys() - {"frame"}


def test_the_component_takes_a_spec_inline_and_resources_by_key(bank, monkeypatch):
    Path("profiles/orders.yaml").write_text("[")
    Path("shop/defs/recon").mkdir(parents=True)
    Path("shop/defs/recon/defs.yaml").write_text(
        """
        type: recon_assets.Reconciliation
        attributes:
          resources: {core: bank}
          specs:
            - name: orders
              source: {resource: core, table: t}
              targets: {copy: {resource: copy, table: t}}
              window: {column: at, start: 2026-03-01}
              schedule: {daily: "02:30"}
        """
    )
    monkeypatch.syspath_prepend(Path.cwd())
    for package in ("shop", "shop/defs"):
        Path(package, "__init__.py").touch()
    module = import_module("shop.defs")
    defs = dg.ComponentTree.from_module(defs_module=module, project_root=Path.cwd()).build_defs()
    done = run(defs, bank=SqliteResource(url="core.db"), copy=SqliteResource(url="copy.db"))
    assert "reconciled" in materialized(done)
