import os
import pty
import subprocess
import sys

import pytest

from tests.command import diff


@pytest.fixture
def sides(stores):
    return (
        stores.csv.create("id,city,v\n1,Oslo,1\n2,Bern,2\n3,Riga,3\n4,Rome,1\n"),
        stores.csv.create("id,city,v\n1,Oslo ,1\n2,Basel,1\n5,Kyiv,1\n4,Rome,1\n"),
    )


def words(answer):
    return [line.split() for line in answer.stdout.splitlines()]


def test_the_verdict_comes_first_then_counts_then_samples_side_by_side(sides):
    lines = words(diff(*sides, "--key", "id", "--version-column", "v", as_json=False))
    assert " ".join(lines[0]) == "FAILED 4 breaks against 4 source rows"
    for type_ in ("missing", "phantom", "stale", "field_divergence"):
        assert [type_, "1"] in [line[:2] for line in lines]
    assert ["city", "2"] in [line[-2:] for line in lines]
    assert ["field_divergence", "1", "city", "Oslo", "Oslo·"] in lines


def test_the_json_has_the_fixed_fields(sides):
    result = diff(*sides, "--key", "id", "--version-column", "v").json
    assert {name: result[name] for name in list(result)[:6]} == {
        "format": 1,
        "outcome": "failed",
        "assurance": "verified",
        "rows": {"source": 4, "target": 4},
        "breaks": {"missing": 1, "phantom": 1, "stale": 1, "field_divergence": 1},
        "columns": {"city": 2, "v": 1},
    }
    assert result["digests"]["source"].startswith("sha256:")
    assert result["diagnostics"] == []


@pytest.mark.parametrize(
    ("source_value", "target_value", "shown"),
    [
        ("a b", "a\u00a0b", "a\\u00a0b"),
        ("ab", "a\u200bb", "a\\u200bb"),
        ("\u00e9", "e\u0301", "e\\u0301"),
        ("pay", "p\u0430y", "p\\u0430y"),
        ("a", "a\r\n", "a\\r\\n"),
        ("a", "\x1b[2Ja", "\\u001b[2Ja"),
        ("a", "[red]a", "[red]a"),
        (None, "", '""'),
        (None, "NULL", '"NULL"'),
    ],
)
def test_what_the_eye_would_miss_is_spelled_out(stores, source_value, target_value, shown):
    source, target = (
        stores.parquet.save({"id": [1, 2], "v": [v, ""]}) for v in (source_value, target_value)
    )
    assert shown in [
        line[-1] for line in words(diff(source, target, "--key", "id", as_json=False)) if line
    ]


def test_a_long_value_is_shown_around_its_difference(stores):
    source, target = (stores.csv.create(f"id,v\n1,{'x' * 9000}{c}{'x' * 9000}\n") for c in "AB")
    [sample] = diff(source, target, "--key", "id").json["samples"]
    assert "xAx" in sample["source"]["v"]
    assert len(sample["source"]["v"]) < 300


def test_a_hash_that_is_not_cryptographic_only_screens(stores):
    copies = (stores.csv.create("id\n1\n") for _ in "ab")
    answer = diff(*copies, "--key", "id", "--digest", "xxh3-128")
    assert (answer.json["outcome"], answer.json["assurance"]) == ("passed", "screened")


def test_the_precheck_lists_every_problem_and_reads_no_row(stores):
    source = stores.sqlite.create("id int, a int, b int", "(1, 1, 1)")
    target = stores.parquet.create("id int, a text, c int", "(1, '1', 1)")
    answer = diff(source, target, "--key", "id")
    assert answer.codes == ["incompatible_types", "unpaired_column", "unpaired_column"]
    assert (answer.exit, answer.json["rows"]) == (3, {"source": 0, "target": 0})


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar_and_a_pipe_gets_none(sides):
    command = [sys.executable, "-c", "from recon_assets.cli import main; main()", "diff"]
    command += [*(side.location for side in sides), "--key", "id", "--json"]
    assert subprocess.run(command, capture_output=True).stderr == b""
    screen, terminal = pty.openpty()
    subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env={"TERM": "xterm"})
    assert b"Comparing" in os.read(screen, 1 << 16)
