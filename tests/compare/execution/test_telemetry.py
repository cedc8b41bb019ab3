import base64
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from recon_assets.compare.execution.range_result import RangeResult
from recon_assets.compare.execution.telemetry import Telemetry
from recon_assets.engines.protocol import KeyRange, RangeChecksum
from recon_assets.spec.request import Thresholds
from tests import damaged
from tests.command import diff
from tests.damaged import RANGES, ROWS, SHAPE, logged, run
from tests.servers import listener


def warnings(ranges):
    """Each range is its rows, its seconds and its attempts."""
    now = [0]
    telemetry = Telemetry(Thresholds(), lambda *_: None, lambda: now[0])
    for number, (rows, seconds, attempts) in enumerate(ranges):
        now[0] += seconds
        read = RangeResult(
            number, KeyRange(), RangeChecksum(rows, {}), seconds=seconds, attempts=attempts
        )
        telemetry.note(read, fresh=True)
    telemetry.report("end")
    return list(telemetry.warnings)


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ((601, 60, 1), []),
        ((599, 60, 1), ["throughput"]),
        ((3000, 180, 1), []),
        ((3000, 181, 1), ["skew"]),
        ((1000, 60, 3), []),
        ((1000, 60, 4), ["amplification"]),
    ],
)
def test_each_warning_starts_just_past_its_default(last, expected):
    assert warnings([(1000, 60, 1)] * 9 + [last]) == expected


def test_only_the_last_hour_sets_the_usual_speed():
    slowing = [(round(10_000 * 0.99**minute), 60, 1) for minute in range(240)]
    assert warnings(slowing) == []


@pytest.mark.parametrize("kind", ["throughput", "skew", "amplification"])
def test_a_warning_pages_and_a_later_run_without_it_resolves_the_page(bank, monkeypatch, kind):
    with monkeypatch.context() as patch:
        patch.setattr(Telemetry, "_watch_speed", lambda self: self.warn(kind, "It is slow."))
        bank.run()
    bank.run()
    sent = [(message["action"], message["kind"]) for message in bank.hook.received]
    assert sent == [("trigger", kind), ("resolve", kind)]


def test_figures_reach_the_log_and_prometheus(stores, monkeypatch, hook):
    monkeypatch.setenv("RECON_LOG", "log.jsonl")
    damaged.project(stores.postgresql)
    Path("recon.yaml").write_text(f"metrics: {{folder: metrics, pushgateway: {hook.url}}}")
    figures = run().json["telemetry"]
    assert (figures["mismatch_rate"], list(figures["warnings"])) == (14 / 400, ["mismatch"])
    assert (len(logged("range")), sum(entry["bytes_moved"] for entry in logged("range"))) == (
        RANGES,
        figures["bytes_moved"],
    )
    [text] = (path.read_text() for path in Path("metrics").iterdir())
    samples = {
        s.name: s.value for family in text_string_to_metric_families(text) for s in family.samples
    }
    assert (samples["recon_rows"], samples["recon_range_seconds_count"]) == (400, RANGES)
    assert hook.uploads == [("/hook/metrics/job/recon/kind/daily/part/all/pipeline/orders", text)]


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        ("UPDATE $T SET v = 'x'", "One column explains it: 'v'"),
        ("DELETE FROM $T WHERE id % 5 < 3", "No one column"),
        ("UPDATE $T SET v = 'x' WHERE id % 2 = 1", None),  # every range, and only half of the rows
    ],
)
def test_a_recorded_run_halts_when_most_rows_differ(stores, damage, said):
    source, target = stores.sqlite.create(SHAPE, ROWS), stores.sqlite.create(SHAPE, ROWS, damage)
    damaged.declare(source, target, thresholds={"halt_after": 100})
    answer = run()
    if said:
        assert (answer.codes[0], said in answer.said, answer.json["ranges"]["finished"]) == (
            "halted",
            True,
            16,
        )
    assert (answer.exit, diff(source, target).exit) == (3 if said else 1, 1)


def test_a_pushgateway_whose_url_may_ask_for_tls_is_sent_nothing(bank):
    with listener.start() as server:
        bank.settings(metrics={"pushgateway": f"me:s3cret@{server.address}?tls=true"})
        assert "with no options" in bank.run().said
    assert server.in_the_clear == []


def test_a_pushgateway_gets_the_login_in_its_url(bank, hook):
    bank.settings(metrics={"pushgateway": hook.url.replace("//", "//me:s3%2Fcret@")})
    assert bank.run().codes == []
    assert hook.login == f"Basic {base64.b64encode(b'me:s3/cret').decode()}"


@pytest.mark.parametrize(
    "gateway", ["http://me:s3cret@127.0.0.1:x", "http://me:s3cret@[", "${UNSET}"]
)
def test_an_error_in_metrics_ends_no_run_and_shows_no_password(bank, gateway):
    bank.settings(metrics={"pushgateway": gateway})
    answer = bank.run()
    assert (answer.exit, answer.codes) == (0, ["metrics_failed"])
    assert "s3cret" not in answer.stdout + answer.stderr
