"""A run over many tables holds their summaries, and keeps their results on disk."""

import gc
import json
import os
import tempfile
from pathlib import Path

import pytest
import rfc8785

import recon_assets
from recon_assets.compare.runtime import shelf
from recon_assets.pipeline.result import Result
from tests.command import diff, recon
from tests.databases import new_database

TABLES = 30


@pytest.fixture
def sides(stores, monkeypatch):
    monkeypatch.setattr(shelf, "_IN_MEMORY", 1)
    table = 'CREATE TABLE "é{0}" (id int PRIMARY KEY, v text {1}); INSERT INTO "é{0}" VALUES {2};'
    scripts = (
        "".join(table.format(n, rule, rows) for n in range(TABLES))
        for rule, rows in (("NOT NULL", "(1, 'a'), (2, '😀')"), ("", "(1, 'a')"))
    )
    return [new_database(stores, "sqlite", script) for script in scripts]


def held():
    gc.collect()
    return sum(type(one) is Result for one in gc.get_objects())


def test_only_a_few_results_are_held_and_each_can_be_read_back(sides):
    before = held()
    found = recon_assets.diff(*sides, structure=True, evidence="signed", repair_out="fix.sql")
    assert held() - before < 5
    tables = found.to_dict()["tables"]
    assert [one["samples"][0]["source"] for one in tables.values()] == [{"v": "😀"}] * TABLES
    assert found.typed_breaks("é7")["key.id"].to_list() == [2]


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_process_and_its_parent_can_both_read_the_results(sides):
    found = recon_assets.diff(*sides, structure=True)
    whole, children = found.to_dict(), []
    for _ in range(3):
        if not (child := os.fork()):
            code = 1
            try:
                code = int(any(found.to_dict() != whole for _ in range(20)))
            finally:
                os._exit(code)
        children.append(child)
    assert [os.waitpid(child, 0)[1] for child in children] == [0, 0, 0]
    assert found.to_dict() == whole


def test_a_manifest_that_is_written_in_pieces_is_canonical_and_verified_whole(sides):
    diff(*sides, "--structure", "--evidence", "signed")
    manifest = Path("signed/manifest.json")
    signed = manifest.read_bytes()
    assert signed == rfc8785.dumps(json.loads(signed))
    assert recon("verify", "signed").exit == 0
    for damaged in (signed.replace("😀".encode(), b"x", 1), signed[:-9], b"\xff" + signed, b"[]"):
        manifest.write_bytes(damaged)
        assert recon("verify", "signed").exit == 1


def test_a_disk_that_takes_no_results_gives_no_verdict(sides, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "nowhere")
    answer = diff(sides[0], sides[1], as_json=False)
    assert answer.exit not in (0, 1)
    assert "Results could not be spilled to" in answer.stderr
