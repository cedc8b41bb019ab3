"""Extras, and third parties' engines."""

import sys
from pathlib import Path

import pytest

from recon_assets.engines.registry import engine_of
from recon_assets.spec.request import Endpoint
from tests.command import Place, diff

PLUGIN = """
import pyarrow as pa

class Squares:
    schema = pa.schema({"id": pa.int32(), "v": pa.int64()})
    primary_key = ["id"]

    def __init__(self, url, table):
        self.url, self.rows = url, int(table)

    def batches(self, columns):
        if self.rows > 9:
            raise RuntimeError(f"{self.url} is busy")
        rows = {"id": range(self.rows), "v": [n * n for n in range(self.rows)]}
        yield pa.record_batch(rows, self.schema).select(columns)

    def count(self):
        return self.rows

    def close(self):
        pass
"""


def install(monkeypatch, entry_point, scheme="sq", **modules):
    for name, code in modules.items():
        Path(f"{name}.py").write_text(code)
    Path("squares-1.dist-info").mkdir()
    Path("squares-1.dist-info/METADATA").write_text("Name: squares\nVersion: 1\n")
    entry_points = f"[recon_assets.engines]\n{scheme} = {entry_point}\n"
    Path("squares-1.dist-info/entry_points.txt").write_text(entry_points)
    monkeypatch.syspath_prepend(Path.cwd())


def test_a_third_party_adds_an_engine_through_an_entry_point(stores, monkeypatch):
    install(monkeypatch, "squares:Squares", squares=PLUGIN)
    copy = stores.csv.create("id,v\n0,0\n1,1\n2,5\n")
    assert diff(Place("sq://u:s3cret@here", "3"), copy).breaks == {"field_divergence": 1}
    busy = diff(Place("sq://u:s3cret@here", "10"), copy)
    assert (busy.exit, busy.said) == (3, "Reading sq://u@here 10 failed: sq://u:***@here is busy.")


@pytest.mark.parametrize("scheme", ["postgresql", "iceberg", "clickhouse"])
def test_a_built_in_engine_keeps_its_scheme_from_a_plugin(monkeypatch, scheme):
    install(monkeypatch, "squares:Squares", scheme, squares=PLUGIN)
    assert engine_of(Endpoint(f"{scheme}://here")).name == scheme


def test_a_bucket_keeps_its_scheme_from_a_plugin(monkeypatch):
    install(monkeypatch, "squares:Squares", "gs", squares=PLUGIN)
    assert "Google Cloud Storage URL" in diff(Place("gs://user@here", "3"), "a.csv").refusal


@pytest.mark.parametrize(
    ("driver", "engine", "location"),
    [
        ("pymongo", "mongodb", "mongodb://127.0.0.1:1/db"),
        ("duckdb", "duckdb", "duckdb:///a.duckdb"),
    ],
)
def test_a_missing_extra_names_the_install_command(monkeypatch, driver, engine, location):
    monkeypatch.setitem(sys.modules, driver, None)
    package = engine_of(Endpoint(location)).module
    for name in [name for name in sys.modules if name.startswith(package)]:
        monkeypatch.delitem(sys.modules, name)
    assert f"pip install 'recon-assets[{engine}]'" in diff(Place(location, "t"), "a.csv").refusal


def test_a_dialect_whose_driver_is_missing_names_it():
    assert (
        "pip install pymssql" in diff(Place("mssql+pymssql://u:p@127.0.0.1:1/db", "t"), "a").refusal
    )


RECORD = """
from recon_assets import Engine

engine = Engine(
    name="squares", module="{module}", schemes=["sq"], extra="sq", capabilities=["lists_tables"]
)
"""


def test_a_plugin_that_gives_a_record_is_named_and_compared_as_a_database(monkeypatch):
    reader = PLUGIN + "open_table = Squares\nlist_tables = lambda url: ['2', '3']\n"
    install(
        monkeypatch, "by_record:engine", by_record=RECORD.format(module="reader"), reader=reader
    )
    found = diff("sq://here", "sq://there").json
    assert (found["outcome"], found["rows"]["source"]) == ("passed", 5)
    assert [one["source"]["engine"] for one in found["tables"].values()] == ["squares"] * 2


def test_a_plugin_whose_driver_is_missing_names_its_own_extra(monkeypatch):
    install(monkeypatch, "no_driver:engine", no_driver=RECORD.format(module="not_installed"))
    assert "pip install 'squares[sq]'" in diff(Place("sq://here", "3"), "a.csv").refusal


def test_a_clickhouse_url_never_goes_to_sqlalchemy(monkeypatch):
    Path("a.csv").write_text("id\n1\n")
    Path("clickhouse_sqlalchemy.py").touch()
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setitem(sys.modules, "clickhouse_connect", None)
    assert "[clickhouse]" in diff(Place("clickhouse://127.0.0.1:1/db", "t"), "a.csv").refusal
    assert "over HTTP" in diff(Place("clickhouse+native://127.0.0.1:1/db", "t"), "a.csv").refusal
