"""A job reports each stage once, and goes on from its last range after a lost snapshot."""

from dataclasses import fields
from pathlib import Path

import pytest

from recon_assets.compare.execution.sinks import Output
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.stages import StageListener, prepare, reconcile
from recon_assets.spec.request import Endpoint, Rules, Tuning
from recon_assets.support.errors import SnapshotLostError
from tests.command import Place
from tests.damaged import RANGES, ROWS, SHAPE
from tests.faults import at_call, tap

TUNING = Tuning(range_rows=10, pushdown="always", jobs=1)
RECON_SESSIONS = "FROM pg_stat_activity WHERE application_name = 'recon'"


def lose_the_snapshot():
    raise SnapshotLostError("t", "the server closed the connection")


def job_of(source, *targets, **settings):
    copies = {f"copy {n}": Endpoint(one.location, one.table) for n, one in enumerate(targets)}
    return Job(Endpoint(source.location, source.table), copies, tuning=TUNING, **settings)


def recording(heard):
    def note(name):
        return lambda target, _: heard.append((target, name))

    return StageListener(**{field.name: note(field.name) for field in fields(StageListener)})


@pytest.mark.parametrize(
    ("read", "call"), [("structure", 1), ("boundaries", 1), ("fetch", 2), ("count", 1)]
)
def test_a_lost_snapshot_repeats_no_stage_and_no_range(stores, monkeypatch, read, call):
    source = stores.postgresql.create(SHAPE, ROWS)
    wrong = stores.postgresql.create(SHAPE, ROWS, "DELETE FROM $T WHERE id IN (5, 395)")
    heard, events = [], []
    tap(monkeypatch, source, **{read: at_call(call, lose_the_snapshot)})
    job = job_of(source, wrong, rules=Rules(structure=True), listener=lambda *e: events.append(e))

    [result] = reconcile(job, listener=recording(heard)).values()

    stages = "precheck", "structure", "ranges", "totals", "roots", "result"
    assert heard == [("copy 0", f"on_{stage}") for stage in stages]
    assert (result.outcome, result.tally.by_type, result.rows) == (
        "failed",
        {"missing": 2},
        (400, 398),
    )
    assert [facts["range"] for _, kind, facts in events if kind == "range"] == list(range(RANGES))
    assert [kind for _, kind, _ in events].count("retry") == 1


def test_every_target_is_prechecked_first_and_one_that_fails_it_still_has_a_result(stores):
    source, equal = (stores.sqlite.create("id int PRIMARY KEY", "(1)") for _ in "ab")
    wider = stores.sqlite.create("id int PRIMARY KEY, fee int", "(1, 2)")

    found = reconcile(job_of(source, equal, wider), listener=recording(heard := []))

    assert [result.outcome for result in found.values()] == ["passed", "inconclusive"]
    assert heard == [
        ("copy 0", "on_precheck"),
        ("copy 1", "on_precheck"),
        *(("copy 0", f"on_{stage}") for stage in ("ranges", "totals", "roots", "result")),
        ("copy 1", "on_result"),
    ]


def test_a_later_target_is_reopened_with_the_source_that_it_shares(stores, monkeypatch):
    server = stores.postgresql
    source, first, second = tables = [server.create("id int PRIMARY KEY", "(1)") for _ in "abc"]

    def write_to_all(target, event, facts):
        if event == "retry":
            server.execute(*(f"INSERT INTO {one.table} VALUES (2)" for one in tables))

    tap(monkeypatch, first, count=at_call(1, lose_the_snapshot))
    found = reconcile(job_of(source, first, second, listener=write_to_all))
    assert [(one.outcome, one.rows) for one in found.values()] == [("passed", (2, 2))] * 2


def test_a_file_that_changed_before_it_was_reopened_gives_no_verdict(stores, monkeypatch):
    source, path = stores.postgresql.create("id int PRIMARY KEY", "(1), (2)"), Path("copy.csv")
    path.write_text("id\n1\n")

    def finish_the_file(target, event, facts):
        if event == "retry":
            path.write_text("id\n1\n2\n")

    tap(monkeypatch, source, count=at_call(1, lose_the_snapshot))
    [result] = reconcile(job_of(source, Place(str(path)), listener=finish_the_file)).values()
    assert (result.outcome, result.problems[0].code) == ("inconclusive", "file_changed")


def test_reopened_tables_with_the_same_columns_and_another_key_give_no_verdict(stores, monkeypatch):
    server = stores.postgresql
    source, target = (server.create(SHAPE, ROWS) for _ in "ab")
    tables = source.table, target.table

    def change_the_keys(target, event, facts):
        if event == "retry":
            server.execute(f"SELECT pg_terminate_backend(pid, 5000) {RECON_SESSIONS}")
            for name in tables:
                server.execute(
                    f"ALTER TABLE {name} DROP CONSTRAINT {name}_pkey, ADD PRIMARY KEY (v)"
                )

    tap(monkeypatch, source, count=at_call(1, lose_the_snapshot))
    [result] = reconcile(job_of(source, target, listener=change_the_keys)).values()
    assert (result.outcome, result.problems[0].code) == ("inconclusive", "schema_drift")


def test_preparing_a_job_opens_none_of_its_files(stores):
    source, target = (stores.sqlite.create("id int PRIMARY KEY", "(1)") for _ in "ab")
    opened = []
    problems = prepare(job_of(source, target, sinks={"copy 0": {Output.BREAKS: opened.append}}))
    assert (problems, opened) == ([], [])
