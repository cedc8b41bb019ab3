"""What the commands say of a spec that is written in Dagster's definitions."""

from pathlib import Path

import pytest
import yaml

from recon_assets import reconciliation_defs
from tests.bank import DAY
from tests.command import Place, recon
from tests.faults import at_call, tap

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::dagster.PreviewWarning")]

SAID = "loans is written in Dagster's definitions"


def run_inline(**settings):
    spec = yaml.safe_load(Path("profiles/orders.yaml").read_text()) | {"name": "loans"} | settings
    job = reconciliation_defs(spec, project=".").resolve_job_def("loans_job")
    job.execute_in_process(partition_key=DAY, raise_on_error=False)


@pytest.mark.parametrize("beside_a_file", [True, False])
def test_no_command_is_quiet_about_an_inline_spec_that_failed(bank, beside_a_file):
    if beside_a_file:
        assert bank.run().exit == 0
    bank.target("DELETE FROM t WHERE id = 1")
    run_inline()
    if not beside_a_file:
        Path("profiles/orders.yaml").unlink()
    assert "loans: 1 day: 1 failed" in recon("report", "--out", "r.xml").stdout
    for names in ([], ["loans"]):
        checked = recon("check", *names, "--json")
        assert (checked.exit, [one["kind"] for one in checked.json["alerts"]]) == (
            1,
            ["open_break"],
        )
        assert "It has 1 unresolved case." in checked.stdout
    assert SAID in recon("check", "--setup", "--json").stdout
    refused = recon("run", "loans")
    assert (refused.exit, SAID in refused.stderr) == (2, True)
    assert SAID in recon("run", "--all").stderr


def test_check_pages_for_a_missed_run_until_the_spec_is_retired(bank, clock):
    run_inline()
    Path("profiles/orders.yaml").unlink()
    assert recon("check").exit == 0
    clock.advance(days=1, hours=1)
    assert recon("check").exit == 1
    assert [(one["pipeline"], one["kind"]) for one in bank.hook.received] == [("loans", "run_late")]
    assert recon("ledger", "retire", "loan").exit == 2
    assert recon("ledger", "retire", "loans").exit == 0
    assert (recon("check").exit, bank.hook.received[-1]["action"]) == (0, "resolve")


@pytest.mark.parametrize("channels", [{}, {"alerts": []}])
def test_check_alerts_on_a_case_past_its_deadline_through_the_specs_channels(bank, clock, channels):
    bank.target("DELETE FROM t WHERE id = 1")
    run_inline(**channels)
    clock.advance(hours=5)
    alerts = recon("check", "loans", "--json").json["alerts"]
    assert [one["kind"] for one in alerts] == ["open_break", "sla_breach"]
    assert bank.hook.pages == ([] if channels else ["open_break", "sla_breach"])


def test_check_alerts_on_a_run_that_has_stalled_by_the_specs_own_limit(bank, clock, monkeypatch):
    def hang():
        clock.advance(minutes=6)
        recon("check", "loans")

    tap(monkeypatch, Place("copy.db"), count=at_call(1, hang))
    run_inline(stall_after="5m")
    assert bank.hook.pages == ["run_stalled"]
