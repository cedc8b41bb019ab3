"""The job's decisions, without Flink."""

import ast
import json
import sys
from importlib.resources import files
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recon_assets.control.streaming.flink import screen
from tests.command import recon

LAG = 10


def outcomes(*events):
    """Each event is its side, the time it was sent, its op, its value and its place in the log."""
    history, found = screen.KeyHistory(), []
    for now in range(max(event[1] for event in events) + LAG + 1):
        for side, sent, op, value, *place in events:
            if sent == now:
                version = screen.RowVersion(place or [sent], sent, op, value and [value])
                history.add({"s": "source", "d": "downstream"}[side], "key", version)
        if any(event[1] + LAG == now for event in events):
            found.append(history.judge(now, LAG))
        history = screen.KeyHistory.loads(history.dumps())
        assert max(map(len, history.versions.values())) <= screen.MOST_VERSIONS
    return set(found) - {None, "agreed"}


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([("s", 0, "c", "a")], "missing"),
        ([("s", 0, "c", "a"), ("d", 11, "c", "a")], "missing"),
        ([("s", 0, "c", "a"), ("d", 10, "c", "a")], None),
        ([("d", 0, "c", "a"), ("s", 5, "c", "a")], None),
        ([("s", 0, "u", "a")], "divergent"),
        ([("s", 0, "d", None)], "phantom"),
        ([("d", 0, "c", "a")], "phantom"),
        ([("d", 0, "d", None)], "missing"),
        ([("d", 0, "r", "a")], None),
        ([("s", 0, "c", "a"), ("s", 3, "d", None)], None),
        ([("s", 0, "u", "a"), ("s", 1, "u", "b"), ("d", 5, "u", "b")], None),
        ([("s", 0, "u", "a"), ("s", 1, "u", "b"), ("d", 5, "u", "a")], "divergent"),
        ([("s", 0, "u", "a"), ("d", 1, "u", "a"), ("d", 30, "u", "x")], "divergent"),
        ([("s", 0, "u", "b", 2), ("s", 1, "u", "a", 1), ("d", 2, "u", "b")], None),
        (
            [("s", 0, "u", "a", 1), ("s", 1, "u", "b"), ("d", 2, "u", "b"), ("s", 40, "u", "a", 0)],
            None,
        ),
    ],
)
def test_a_key_is_a_suspect_if_the_sides_have_not_agreed_within_the_lag(events, expected):
    assert outcomes(*events) == {expected} - {None}


@given(
    st.lists(st.sampled_from(["a", "b", "c", None]), min_size=1, max_size=30), st.integers(0, LAG)
)
def test_a_copy_that_follows_within_the_lag_is_no_suspect_until_it_goes_wrong(values, behind):
    source = [("s", 2 * n, "u" if value else "d", value) for n, value in enumerate(values)]
    copy = [("d", sent + behind, op, value) for _, sent, op, value in source]
    assert not outcomes(*source, *copy)
    assert outcomes(*source, *copy[:-1], (*copy[-1][:2], "u", "wrong"))


@pytest.mark.parametrize("values", [("a", "b"), (None, "a")], ids=["flipping", "reloaded"])
def test_a_dead_copy_is_a_suspect_while_the_source_passes_through_its_state(values):
    def change(side, sent, value):
        return side, sent, "u" if value else "d", value

    source = [change("s", 30 + 3 * n, values[n % 2]) for n in range(1, 11)]
    assert outcomes(change("s", 0, values[0]), change("d", 1, values[0]), *source)


def test_a_key_that_changes_too_often_to_keep_every_version_is_still_judged():
    storm = [("s", n // 20, "u", str(n), n) for n in range(400)]
    assert outcomes(*storm) == {"divergent"}


def hashed(value, kind, digits=0, **schema):
    column = {"source": {"name": "v", "kind": kind, "digits": digits, "padded": kind == "char"}}
    key = {"source": {"name": "id", "kind": "integer", "digits": 0, "padded": False}}
    event = {"op": "c", "after": {"id": 1, "v": value}, "source": {"ts_ms": 0}}
    fields = {"fields": [{"field": "after", "fields": [{"field": "v", **schema}]}]}
    message = json.dumps({"schema": fields, "payload": event} if schema else event).encode()
    return screen.decode("source", None, message, 0, {"key": [key], "columns": [column]}).version


def test_the_encodings_of_one_value_agree_and_other_values_do_not():
    groups = [
        [hashed("BNI=", "decimal", 2), hashed("12.340", "decimal"), hashed(12.34, "float")],
        [hashed({"scale": 0, "value": "BNI="}, "decimal"), hashed(1234, "integer")],
        [hashed("1234", "decimal", type="bytes", parameters={"scale": "0"})],
        [hashed("1234567890123456789012345678901.5", "decimal")],
        [hashed("1234567890123456789012345678901.6", "decimal")],
        [hashed(1, "date"), hashed("1970-01-02Z", "date"), hashed(86_400_000, "timestamp", 3)],
        [
            hashed(1_500_000, "timestamp", 6),
            hashed(1500, "timestamp", 6, name="org.apache.kafka.connect.data.Timestamp"),
            hashed("1970-01-01T03:00:01.5+03:00", "timestamp"),
        ],
        [hashed("a  ", "char"), hashed("a", "text")],
        [hashed("a ", "text")],
        [hashed('{"b": 1.5, "a": 2}', "json"), hashed('{"a":2,"b":1.5}', "json")],
        [hashed('{"a": 2, "b": "1.5"}', "json")],
        [hashed(None, "text"), hashed(None, "decimal"), hashed(None, "date")],
    ]
    for group in groups:
        for other in groups:
            assert {a.agrees_with(b) for a in group for b in other} == {group is other}
    assert hashed("__debezium_unavailable_value", "text").agrees_with(hashed("long", "text"))


@pytest.mark.parametrize("value", [b"", b"[]", b'{"op": "t", "source": {"ts_ms": 1}}', b"\xff"])
def test_an_event_that_names_no_row_is_unreadable(value):
    key = {"source": {"name": "id"}}
    assert screen.decode("source", None, value, 0, {"key": [key], "columns": []}) is None


def test_the_job_imports_nothing_of_ours():
    imported = set()
    for name in ("job.py", "screen.py"):
        for node in ast.walk(ast.parse((files(screen.__package__) / name).read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported.add(getattr(node, "module", node.names[0].name).partition(".")[0])
    assert imported - sys.stdlib_module_names == {"pyflink", "screen"}


def test_no_secret_is_written_to_the_settings(bank, monkeypatch):
    def write(password):
        flink = {"downstream": "b", "suspects": "c", "options": {"ssl.key.password": password}}
        kafka = {"brokers": "k:1", "options": {"security.protocol": "ssl"}}
        bank.configure({"connector": {"kafka": kafka, "topic": "a", "flink": flink}})
        return recon("flink", "orders", "--out", "job")

    monkeypatch.setenv("PASSWORD", "PLANTED")
    assert "`ssl.key.password` would be written" in write("PLANTED").refusal
    assert write("${PASSWORD}").exit == 0
    assert (
        json.loads(Path("job/settings.json").read_text())["kafka"]["ssl.key.password"]
        == "${PASSWORD}"
    )


def test_the_job_drops_no_demand_for_tls(bank):
    def write(own, of_the_job):
        flink = {"downstream": "b", "suspects": "c", "options": of_the_job}
        kafka = {"brokers": "k:1", "options": own}
        bank.configure({"connector": {"kafka": kafka, "topic": "a", "flink": flink}})
        return recon("flink", "orders", "--out", "job")

    assert "asks for TLS" in write({}, {"ssl.truststore.location": "ca.jks"}).refusal
    assert write({"security.protocol": "SSL"}, {}).exit == 0
    assert json.loads(Path("job/settings.json").read_text())["kafka"]["security.protocol"] == "SSL"


def test_the_job_uses_only_names_that_the_screen_has():
    job = ast.parse((files(screen.__package__) / "job.py").read_text())
    attributes = (node for node in ast.walk(job) if isinstance(node, ast.Attribute))
    used = {node.attr for node in attributes if ast.unparse(node.value) == "screen"}
    assert "decode" in used
    assert used <= set(dir(screen))
