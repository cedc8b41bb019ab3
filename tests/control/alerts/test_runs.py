import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml

from tests.command import Place, recon
from tests.faults import at_call, tap
from tests.waiting import until


@pytest.fixture
def bank(each_bank):
    return each_bank


def standing():
    return [
        (a["kind"], a["summary"].split()[2], a["summary"].split()[5])
        for a in recon("check", "--json").json["alerts"]
    ]


def test_a_run_is_late_after_fifteen_minutes_and_until_it_starts(bank, clock):
    clock.advance(minutes=14, seconds=59)
    assert standing() == []
    clock.advance(seconds=1)
    assert standing() == standing() == [("run_late", "daily", "2026-03-02")]
    bank.run()
    assert standing() == []
    assert [message["action"] for message in bank.hook.received] == ["trigger", "resolve"]


def test_each_missed_business_day_and_the_sweep_have_an_alert(bank, clock):
    bank.configure(calendar={"weekend": ["sat", "sun"], "holidays": ["2026-03-04"]})
    bank.run()
    clock.now = datetime(2026, 3, 9, 12, tzinfo=UTC)
    assert "reason" in bank.run("--skip", " ").refusal
    assert bank.run("--date", "2026-03-05", "--skip", "The core was down.").exit == 0
    assert sorted(alert[1:] for alert in standing()) == [
        ("daily", "2026-03-03"),
        ("daily", "2026-03-06"),
        ("sweep", "2026-03-08"),
    ]
    bank.run("--sweep")
    assert len(standing()) == 2


def test_intraday_runs_that_have_stopped_raise_one_alert(bank, clock):
    bank.configure(schedule={"intraday": {}})
    bank.run()
    for _ in range(4):
        clock.advance(minutes=15)
        found = standing()
    assert found == [("run_late", "intraday", "2026-03-03T01:45Z")]
    bank.run("--intraday", "--date", "2026-03-03T02:15")
    assert standing() == []


def test_a_run_with_no_verdict_alerts_once_until_a_rerun_gives_one(bank, clock):
    bank.target("ALTER TABLE t ADD fee int")
    assert bank.run().exit == 3
    Path("copy.db").rename("moved.db")
    clock.advance(seconds=1)
    assert bank.run().exit == 2
    assert standing() == [("run_failed", "daily", "2026-03-02")]
    Path("moved.db").rename("copy.db")
    bank.target("ALTER TABLE t DROP fee")
    clock.advance(seconds=1)
    bank.run()
    assert (standing(), bank.hook.pages) == ([], ["run_failed"])
    statuses = bank.ledger("SELECT status FROM recon_runs ORDER BY started_at")
    assert statuses == [("INCONCLUSIVE",), ("FAILED",), ("COMPLETED",)]
    assert recon("verify", ".recon/archive", "--ledger", "--json").json["bundles"] == 3


@pytest.mark.slow
def test_a_run_whose_process_was_killed_is_failed_and_one_that_is_going_is_not(bank):
    stalling = (
        "import sys, time, recon_assets.control.runs.run as r, recon_assets.cli as c;"
        "r.reconcile = lambda *_: print(flush=True) or time.sleep(600);"
        "c.main(['run', 'orders', '--date', '2026-03-02'])"
    )
    with subprocess.Popen([sys.executable, "-c", stalling], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            assert standing() == []
        finally:
            process.kill()
    assert standing() == [("run_failed", "daily", "2026-03-02")]
    assert recon("verify", ".recon/archive", "--ledger").exit == 0


def test_a_run_that_makes_no_progress_alerts_until_it_does(each_bank, clock, monkeypatch):
    def standing():
        alerts = recon("check", "--json").json["alerts"]
        return [alert["kind"] for alert in alerts if alert["kind"] != "run_late"]

    def hang():
        seen.append(standing())
        clock.advance(minutes=31)
        seen.append(standing())

    seen = []
    tap(monkeypatch, Place("copy.db"), count=at_call(1, hang))
    assert each_bank.run().breaks == {}
    assert (seen, standing(), each_bank.hook.pages) == ([[], ["run_stalled"]], [], ["run_stalled"])


def test_a_long_scan_is_progress(bank, clock, monkeypatch):
    def slow_scan(real, *arguments):
        clock.advance(hours=1)
        yield from real(*arguments)
        until(lambda: bank.ledger("SELECT 1 FROM recon_runs WHERE progress_at > started_at"), 10)

    bank.configure(stall_after="1s")
    tap(monkeypatch, Place("copy.db"), scan=slow_scan)
    assert bank.run().breaks == {}


def copy_spec(name, **settings):
    spec = yaml.safe_load(Path("profiles/orders.yaml").read_text()) | {"name": name} | settings
    Path(f"profiles/{name}.yaml").write_text(yaml.safe_dump(spec))


def test_a_stopped_scheduler_pages_once_for_all_specs_until_the_last_has_run(bank, clock):
    for name in ("loans", "sales"):
        copy_spec(name)
    copy_spec("zones", schedule={"daily": "03:00"})
    clock.advance(minutes=15)
    [alert] = recon("check", "--json").json["alerts"]
    assert "Also 2 other specs: orders, sales." in alert["summary"]
    clock.advance(hours=1)
    assert len(standing()) == 1
    assert recon("check", "zones", "--json").json["alerts"][0]["pipeline_name"] == "zones"
    for name in ("loans", "orders", "sales", "zones"):
        assert [message["action"] for message in bank.hook.received] == ["trigger"]
        recon("run", name)
        recon("check")
    trigger, resolve = bank.hook.received
    assert (resolve["action"], resolve["dedup_key"]) == ("resolve", trigger["dedup_key"])
    clock.advance(days=1)
    recon("check")
    assert len(bank.hook.received) == 3  # another day is another event


def test_each_channel_hears_of_its_own_late_specs(bank, clock):
    bank.settings(alerts={name: {"webhook": bank.hook.url} for name in "ab"})
    copy_spec("loans", alerts=["a", "b"])
    bank.configure(alerts=["a"])
    clock.advance(minutes=15)
    recon("check")
    assert ["orders" in message["summary"] for message in bank.hook.received] == [True, False]
    recon("run", "loans")
    recon("check")
    assert bank.ledger("SELECT channel FROM outbox ORDER BY message_id") == [("a",), ("b",), ("b",)]


def test_one_outage_pages_once_for_all_the_runs_that_it_fails(bank, clock):
    for name in ("loans", "sales"):
        copy_spec(name)
    copy_spec("zones", key=["nothing"])
    assert recon("run", "zones").exit > 1
    Path("profiles/zones.yaml").rename("zones.yaml")
    Path("copy.db").rename("moved.db")
    recon("run", "--all")
    assert [one["pipeline"] for one in bank.hook.received] == ["zones", "loans"]
    [alert] = recon("check", "loans", "orders", "sales", "--json").json["alerts"]
    assert "Also 2 other specs: orders, sales." in alert["summary"]
    Path("moved.db").rename("copy.db")
    clock.advance(seconds=1)
    for name in ("loans", "orders", "sales"):
        assert len(bank.hook.received) == 2
        recon("run", name)
    assert bank.hook.received[2]["dedup_key"] == bank.hook.received[1]["dedup_key"]


def test_a_stopped_scheduler_pages_once_for_runs_of_several_kinds(bank, clock):
    copy_spec("loans", schedule={"daily": "03:00", "intraday": {}})
    clock.advance(minutes=15)
    recon("check", "orders")
    for _ in range(2):
        recon("check")
        clock.advance(minutes=45)
    assert {alert[1] for alert in standing()} == {"daily", "intraday"}
    assert len(bank.hook.received) == 1
