from pathlib import Path

import pytest

from recon_assets import limits
from recon_assets.compare.spill import Spill
from tests.command import diff

ID = "--key", "id"


@pytest.mark.parametrize("engine", ["parquet", "sqlite", "csv", "json"])
def test_a_value_past_the_limit_is_refused(stores, monkeypatch, engine):
    monkeypatch.setattr(limits, "VALUE_BYTES", 2**20)
    kinds = {"id": "integer", "v": "text"}
    fitting, large = (stores[engine].write(kinds, [(1, "x" * n)]) for n in (2**20 - 99, 2**22))
    assert diff(fitting, fitting, *ID).breaks == {}
    assert "larger than 1 MiB, which is the limit" in diff(large, large, *ID).refusal


@pytest.mark.parametrize("depth", [202, 100_000])
def test_nesting_past_the_limit_is_refused(stores, depth):
    def sides(depth):
        value = "[" * depth + "]" * depth
        yield stores.json.create(f'{{"id": 1, "v": {value}}}')
        yield stores.sqlite.create("id int, v json", f"(1, '{value}')")

    assert diff(*sides(200), *ID).breaks == {}
    for side in sides(depth):
        assert "more than 200 levels deep" in diff(side, side, *ID).refusal


def test_more_columns_than_the_limit_are_refused(stores):
    names = [f"c{n}" for n in range(10_001)]
    csv = stores.csv.create(",".join(names) + "\n")
    json = stores.json.create("{" + ",".join(f'"{name}":1' for name in names) + "}")
    for side in (csv, json):
        assert "more than 10,000 columns" in diff(side, side, "--key", "c0").refusal


def test_a_spec_past_the_limit_is_refused_and_so_is_one_that_aliases_blow_up(stores):
    file = stores.csv.create("id\n")
    Path("large.yaml").write_text("#" * (2**20 + 1))
    levels = (f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12))
    Path("aliases.yaml").write_text("a0: &a0 [x]\n" + "\n".join(levels))
    assert "larger than 1 MiB" in diff(file, file, "--profile", "large.yaml").refusal
    assert "more than 100,000 values" in diff(file, file, "--profile", "aliases.yaml").refusal


def test_less_memory_sends_rows_to_disk_and_changes_no_result(stores, monkeypatch):
    ids = [n * 7919 % 10_000 for n in range(10_000)]
    source, target = (
        stores.parquet.save({"id": part, "v": [f"{n:>1000}" for n in part]})
        for part in (ids, ids[1:])
    )
    assert "300MB or more" in diff(source, target, "--memory", "10MB").refusal
    written, write = [], Spill.write
    monkeypatch.setattr(Spill, "write", lambda *given: written.append(1) or write(*given))
    roomy = diff(source, target, *ID, "--memory", "2GB")
    assert (roomy.breaks, written) == ({"missing": 1}, [])
    tight = diff(source, target, *ID, "--memory", "300MB")
    assert (tight.json["digests"], bool(written)) == (roomy.json["digests"], True)
