from datetime import timedelta
from pathlib import Path

import dagster as dg
import pytest
from dagster._core.execution.plan.instance_concurrency_context import InstanceConcurrencyContext

from recon_assets import PostgresResource, reconciliation_check, reconciliation_defs
from recon_assets.orchestration import pools
from recon_assets.orchestration.project import definitions

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::dagster.PreviewWarning")]


def limit(**connections):
    for name, count in connections.items():
        Path(f"resources/{name}.yaml").write_text(f"url: ${{URL}}\nconnections: {count}")


def pools_of(defs):
    found = defs.resolve_asset_graph()
    return {pool for key in found.materializable_asset_keys for pool in found.get(key).pools}


def test_every_step_that_reads_is_in_the_pool_of_its_scarcest_resource(bank):
    bank.configure(steps=2)
    assert pools_of(definitions(Path.cwd())) == set()
    limit(core=4, copy=2)
    assert pools_of(definitions(Path.cwd())) == {"recon_copy"}
    assert reconciliation_check("orders", "raw").op.pool == "recon_copy"
    scarce, free = PostgresResource(url="x", connections=1), PostgresResource(url="x")
    assert pools_of(reconciliation_defs(resources={"core": scarce})) == {"recon_core"}
    assert pools_of(reconciliation_defs(resources={"copy": free})) == {"recon_core"}


def test_a_pool_admits_a_run_for_each_connection_and_forgets_a_dead_one(bank, monkeypatch):
    limit(core=2)
    sensor = definitions(Path.cwd()).resolve_sensor_def("run_sla_sensor")
    with dg.instance_for_test() as instance:

        def admitted():
            with dg.build_sensor_context(instance) as context:
                sensor.evaluate_tick(context)
            with InstanceConcurrencyContext(instance, dg.DagsterRun("orders_job")) as run:
                return run.claim("recon_core", "reconcile_orders")

        assert [admitted() for _ in range(3)] == [True, True, False]
        monkeypatch.setattr(pools, "_TIME_TO_START", timedelta(seconds=-1))
        assert admitted()
