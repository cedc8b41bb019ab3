"""PagerDuty and Slack are stand-ins here: a local server that answers as their manuals say."""

import socket
from pathlib import Path

import pytest

from recon_assets.control.alerts.alerter import AlertKind
from recon_assets.control.state import open_state
from recon_assets.spec.project import load_project
from tests.bank import NOON
from tests.command import recon
from tests.servers import smtp
from tests.servers.process import HOST


@pytest.fixture
def deaf():
    """A port of this test's own, on which nothing listens."""
    with socket.socket() as held:
        held.bind((HOST, 0))
        yield f"http://{HOST}:{held.getsockname()[1]}"


def page(bank):
    bank.target("DELETE FROM t WHERE id = 1")
    return bank.run()


def mend(bank):
    bank.target(f"INSERT INTO t VALUES (1, 'a', '{NOON}')")
    return bank.run()


def test_an_alert_waits_while_its_channel_is_down_and_keeps_its_order(each_bank, clock):
    bank, hook = each_bank, each_bank.hook
    hook.standing = 503, {}, {}
    assert "answered 503" in page(bank).stderr
    mend(bank)
    assert (hook.attempts, recon("check").exit) == (1, 1)
    hook.standing = 200, {}, {}
    clock.advance(seconds=30)
    assert recon("check").exit == 0
    assert [message["action"] for message in hook.received] == ["trigger", "resolve"]


def test_a_429_is_retried_no_sooner_than_it_asks(bank, clock):
    bank.hook.answers = [(429, {"Retry-After": "300"}, {})]
    page(bank)
    for seconds, attempts in ((299, 1), (1, 2), (60, 2)):
        clock.advance(seconds=seconds)
        recon("check")
        assert bank.hook.attempts == attempts


@pytest.mark.parametrize("status", [400, 302])
def test_a_refused_message_is_kept_and_holds_back_no_other(bank, clock, status):
    bank.hook.answers = [(status, {"Location": bank.hook.url}, {})]
    page(bank)
    bank.target("DELETE FROM t WHERE id = 2")
    bank.run()
    assert (bank.hook.attempts, len(recon("check", "--json").json["undelivered"])) == (2, 1)
    clock.advance(hours=1)
    assert recon("check", "--json").json["undelivered"] == []


def test_pagerduty_gets_a_trigger_and_then_a_resolve_under_one_key(bank, monkeypatch):
    monkeypatch.setenv("ROUTING_KEY", "R" * 32)
    bank.settings(alerts={"oncall": {"pagerduty": "${ROUTING_KEY}", "endpoint": bank.hook.url}})
    page(bank)
    mend(bank)
    trigger, resolve = bank.hook.received
    assert resolve == {
        "routing_key": "R" * 32,
        "event_action": "resolve",
        "dedup_key": trigger["dedup_key"],
    }
    assert (trigger["event_action"], trigger["payload"]["severity"]) == ("trigger", "error")
    assert trigger["payload"].keys() >= {"summary", "source"}
    assert len(trigger["dedup_key"]) <= 255
    assert "R" * 32 not in str(bank.ledger("SELECT * FROM outbox"))


def test_text_stays_text_in_slack_and_its_url_is_in_no_error(bank, deaf):
    bank.settings(
        alerts={
            "team": {"slack": f"{bank.hook.url}/s3cret"},
            "down": {"slack": f"{deaf}/s3cret"},
        }
    )
    bank.configure({"where": "<!channel> = 1"})
    assert bank.run().exit == 2
    [message] = bank.hook.received
    assert ("&lt;!channel&gt;" in message["text"], message["mrkdwn"]) == (True, False)
    shown = recon("check").stdout
    assert ("did not answer" in shown, "s3cret" in shown) == (True, False)


def test_a_spec_chooses_its_channels(bank):
    bank.settings(alerts={name: {"webhook": bank.hook.url} for name in ("a", "b")})
    bank.configure(alerts=["c"])
    assert "no alert channel 'c'" in bank.run().refusal
    bank.configure(alerts=["b"])
    page(bank)
    assert bank.ledger("SELECT channel FROM outbox") == [("b",)]


def test_mail_logs_in_only_over_tls_and_text_adds_no_header(bank, clock, monkeypatch, tmp_path):
    with smtp.start(tmp_path, password="p@ss") as server:
        url = f"smtp://recon:p%40ss@{server.address}"
        bank.settings(
            alerts={"mail": {"smtp": url, "from": "recon@bank.test", "to": "risk@bank.test"}}
        )
        bank.configure({"where": "\nBcc: thief@bank.test"})
        assert "SSLCertVerificationError" in bank.run().stderr + recon("check").stdout
        monkeypatch.setenv("SSL_CERT_FILE", str(server.authority))
        clock.advance(minutes=1)
        recon("check")
    [(recipients, message)] = server.received
    assert (recipients, message["Bcc"]) == (["risk@bank.test"], None)
    assert message["Subject"].startswith(
        "[error] orders: the daily run of 2026-03-02 gave no verdict"
    )


def test_mail_trusts_a_private_authority_and_takes_any_password(bank, tmp_path):
    with smtp.start(tmp_path, password="pässwört") as server:
        url = f"smtp://recon:pässwört@{server.address}?ca_file={server.authority}"
        bank.settings(alerts={"mail": {"smtp": url, "from": "a@bank.test", "to": "b@bank.test"}})
        page(bank)
    assert [message["Subject"][:7] for _, message in server.received] == ["[error]"]


@pytest.mark.parametrize("url", ["smtp://s3cret..\u00e9:1", "smtp://127.0.0.1:1?ca_file=s3cret"])
def test_an_error_in_one_channel_stops_no_other(bank, url):
    mail = {"smtp": url, "from": "a@bank.test", "to": "b@bank.test"}
    bank.settings(alerts={"a_mail": mail, "hook": {"webhook": bank.hook.url}})
    page(bank)
    assert bank.hook.pages == ["open_break"]
    [(error,)] = bank.ledger("SELECT last_error FROM outbox WHERE delivered_at IS NULL")
    assert error
    assert "s3cret" not in error


def test_one_check_delivers_a_whole_backlog(bank, clock):
    bank.run()
    with open_state(load_project(Path.cwd())) as state, state.ledger.writing() as db:
        for number in range(70):
            state.alerter(db, state.project.spec("orders")).trigger(AlertKind.SKEW, str(number))
    assert recon("check", "--json").json["undelivered"] == []
    assert [one["summary"] for one in bank.hook.received] == [f"orders: {n}" for n in range(70)]
