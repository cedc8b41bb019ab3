"""`recon check --engine`."""

import pytest

from recon_assets.engines.sql.postgresql import lanes
from tests.command import recon

HEAVY = [pytest.param(one, marks=pytest.mark.heavy) for one in ("clickhouse", "trino", "spark")]


@pytest.mark.parametrize("engine", ["postgresql", "mariadb", *HEAVY])
def test_a_sound_server_passes_every_type_and_route(stores, engine):
    answer = recon("check", "--engine", stores[engine].url, "--json")
    assert answer.exit == 0, answer.stdout
    assert sum(one["checksums"].get("grouped", False) for one in answer.json["types"]) >= 8


@pytest.mark.parametrize("engine", ["mariadb", pytest.param("trino", marks=pytest.mark.heavy)])
def test_a_sound_server_passes_every_type_through_sqlalchemy(stores, engine):
    url = stores[engine].url.replace("mysql:", "mysql+pymysql:")
    answer = recon("check", "--engine", f"sqlalchemy+{url}")
    assert answer.exit == 0, answer.stdout


def test_a_wrong_checksum_is_named_by_its_type_and_route(stores, monkeypatch):
    monkeypatch.setattr(lanes, "joined", lambda value: f"string_agg({value}, NULL ORDER BY n DESC)")
    answer = recon("check", "--engine", stores.postgresql.url)
    assert (answer.exit, "grouped FAILED, by range FAILED" in answer.stdout) == (1, True)


def test_a_sqlalchemy_dialect_has_its_fetches_proven_and_a_file_has_nothing_to_prove(stores):
    url = stores.postgresql.url.replace("postgresql:", "sqlalchemy+postgresql+psycopg:")
    answer = recon("check", "--engine", url, "--json")
    assert (
        answer.exit,
        {"type": "float4", "problem": None, "checksums": {}} in answer.json["types"],
    ) == (0, True)
    assert (
        "for SQL servers"
        in recon("check", "--engine", stores.parquet.save({"id": [1]}).location).refusal
    )
