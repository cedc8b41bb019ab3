"""Breaks are stored in bulk. Python's own `json` and `csv` say what each must look like."""

import csv
import gzip
import io
import json
from hashlib import sha256
from pathlib import Path

import pytest

from tests.command import recon
from tests.projects import write_project
from tests.tables import EDGES

TEXTS = [None, *EDGES["text"], "\0", "\x1f\x7f", "\r", '": null', "{", "None", "\u2028", "k" * 195]
TEXTS += ['"' * 450, "\u00e9\n" * 300]
NAME = 'a "b", \\c'


def as_json(value):
    return json.dumps(value, ensure_ascii=False) if value is not None else None


def shortened(text):
    return f"{text[:200]}…" if text and len(text) > 200 else text


@pytest.fixture
def breaks(stores):
    """Each text is a key, and a value, of a missing row, a phantom and two that differ."""
    found = [
        (type_, {"n": str(n), NAME: text}, columns, source, target)
        for place, text in enumerate(TEXTS)
        for n, (type_, columns, source, target) in enumerate(
            [
                ("missing", [], {"v": text, "w\n": "w"}, None),
                ("phantom", [], None, {"v": "v", "w\n": text}),
                ("field_divergence", ["w\n"], {"w\n": text}, {"w\n": "w"}),
                (
                    "field_divergence",
                    ["v", "w\n"],
                    {"v": text, "w\n": "w"},
                    {"v": "v", "w\n": text},
                ),
            ],
            4 * place + 100,
        )
    ]
    sides = []
    for side in (3, 4):
        rows = [one[1] | {"v": "same"} | one[side] for one in found if one[side]]
        sides.append(stores.parquet.save({name: [row[name] for row in rows] for name in rows[0]}))
    write_project(sides[0], {"copy": sides[1]}, key=["n", NAME], range_rows=25)
    return sorted(found, key=lambda one: one[1][NAME] is None)  # NULL keys have the last range


def test_the_evidence_and_the_cases_hold_awkward_text_as_it_is(each_bank, breaks, monkeypatch):
    monkeypatch.setattr("recon_assets.ledger.cases._ROWS_A_STATEMENT", 50)
    evidence = each_bank.run().json["evidence"]

    expected = io.StringIO()
    csv.writer(expected, lineterminator="\n").writerows(
        ("copy", type_, *map(as_json, parts), None) for type_, *parts in breaks
    )
    written = gzip.decompress(Path(evidence, "breaks.csv.gz").read_bytes()).decode()
    assert written.partition("\n")[2] == expected.getvalue()

    stored = each_bank.ledger(
        "SELECT entity_id, detail, fingerprint FROM break_investigations ORDER BY break_id"
    )
    for (entity_id, detail, fingerprint), one in zip(stored, breaks, strict=True):
        type_, key, _, source, target = one
        shown = ("NULL" if part is None else shortened(part) for part in key.values())
        assert entity_id == ", ".join(shown).replace("\0", "\\u0000")
        parts = {"key": key, "source": source, "target": target}
        assert json.loads(detail) == {
            name: part and {column: shortened(text) for column, text in part.items()}
            for name, part in parts.items()
        }
        text = f"{type_} {as_json(key)} {as_json(source)} {as_json(target)}"
        assert fingerprint == sha256(sha256(text.encode()).digest()).digest()[:20]


def test_a_phantom_is_stored_with_the_time_of_the_outage_that_hid_its_delete(each_bank, clock):
    each_bank.run("--sweep")
    recon("outage", "orders", "--start", "2026-03-03T01:00:00Z")
    each_bank.source("DELETE FROM t WHERE id = 1")
    each_bank.target("DELETE FROM t WHERE id = 2")
    clock.advance(minutes=5)
    each_bank.run("--sweep")
    assert each_bank.states() == {"1": "CONNECTOR_RESTART", "2": "OPEN_BREAK"}
