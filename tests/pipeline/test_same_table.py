"""A table against itself proves nothing, however its location is spelled."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import duckdb
import polars as pl
import psycopg
import pytest
import sqlalchemy as sa

import recon_assets
from tests.command import Place, diff, recon
from tests.orchestration import runs as dagster
from tests.projects import write_project

TABLE = "id int PRIMARY KEY, a int, b int", "(1, 5, 5)"


def assurance(source, target, *flags):
    return diff(source, target, "--key", "id", *flags).json["assurance"]


@pytest.mark.parametrize("engine", ["postgresql", "mariadb", "sqlite", "duckdb"])
def test_a_table_is_told_from_its_copy(stores, engine):
    table, copy = (stores[engine].create(*TABLE) for _ in "ab")
    assert (assurance(table, table), assurance(table, copy)) == ("trivial", "verified")


@pytest.mark.parametrize("engine", ["postgresql", "mariadb"])
def test_another_address_or_user_leads_to_the_same_table(stores, engine):
    table = stores[engine].create(*TABLE)
    alias = replace(table, location=table.location.replace("127.0.0.1", "localhost"))
    user = stores[engine].as_user(table, "GRANT SELECT ON $T TO $U")
    assert (assurance(table, alias), assurance(table, user)) == ("trivial", "trivial")


def test_another_path_leads_to_the_same_files():
    Path("lake").mkdir()
    pl.DataFrame({"id": [1]}).write_parquet("lake/part.parquet")
    Path("link.parquet").symlink_to("lake/part.parquet")
    shutil.copytree("lake", "backup")  # which keeps the times
    spellings = "./lake/", "lake/*.parquet", "lake/part.parquet", Path("lake").resolve()
    assert {assurance("lake", other) for other in spellings} == {"trivial"}
    assert assurance("lake/part.parquet", "link.parquet") == "trivial"
    assert assurance("lake", "backup") == "verified"


def test_a_lake_table_is_told_from_its_copy_and_from_its_other_versions():
    for mode in ("error", "overwrite"):
        pl.DataFrame({"id": [1]}).write_delta("t", mode=mode)
    shutil.copytree("t", "restored")
    found = [assurance("t", other) for other in ("./t", "t?version=1", "t?version=0", "restored")]
    assert found == ["trivial", "trivial", "verified", "verified"]
    assert assurance("t", shutil.move("restored", "t/_backup")) == "verified"


def test_other_rows_or_columns_of_one_table_are_a_real_comparison(stores):
    table = stores.sqlite.create("id int, a int, b int", "(1, 1, 5), (1, 2, 5), (5, 5, 5)")
    rows = "--where", "a = 1", "--target-where", "a = 2", "--exclude", "a"
    columns = "--where", "id = 5", "--map", "a=b", "--map", "b=a"
    assert {assurance(table, table, *flags) for flags in (rows, columns)} == {"verified"}


def test_one_object_on_both_sides_is_the_same_table():
    frame, engines = pl.DataFrame({"id": [1]}), [sa.create_engine("sqlite://") for _ in "ab"]
    for engine in engines:
        with engine.begin() as connection:
            connection.exec_driver_sql("CREATE TABLE t AS SELECT 1 AS id")
    connection = duckdb.connect().execute("CREATE TABLE t AS SELECT 1 id; CREATE TABLE u AS FROM t")

    def found(source, target, **names):
        return recon_assets.diff(source, target, key="id", **names).assurance

    same = [found(x, x, table="t") for x in (engines[0], connection)] + [found(frame, frame)]
    others = [
        found(frame, frame.clone()),
        found(*engines, table="t"),
        found(connection, connection, table="t", target_table="u"),
    ]
    assert (set(same), set(others)) == ({"trivial"}, {"verified"})


THROUGH_SQLALCHEMY = [
    ("sqlite", "sqlite"),
    ("postgresql", "postgresql+psycopg"),
    ("postgresql", "postgresql+psycopg2"),
    ("mariadb", "mysql+pymysql"),
]


def engine_of(place, driver):
    url = place.location if "://" in place.location else f"sqlite:///{place.location}"
    return sa.create_engine(sa.make_url(url).set(drivername=driver), poolclass=sa.NullPool)


@pytest.mark.parametrize(("store", "driver"), THROUGH_SQLALCHEMY)
def test_sqlalchemy_leads_to_the_same_table(stores, store, driver):
    table, copy = (stores[store].create(*TABLE) for _ in "ab")
    engine = engine_of(table, driver)

    def found(other, place=table):
        return recon_assets.diff(engine, other, table=table.table, target_table=place.table)

    with engine.connect() as connection:
        routes = engine_of(table, driver), connection, table.location, f"sqlalchemy+{engine.url}"
        assert [found(other).assurance for other in routes] == ["trivial"] * 4
    copies = engine_of(copy, driver), copy.location
    assert [found(other, copy).assurance for other in copies] == ["verified"] * 2


@pytest.mark.parametrize(("store", "driver"), THROUGH_SQLALCHEMY)
def test_a_temporary_table_is_not_the_table_that_it_hides(stores, store, driver):
    table = stores[store].create(*TABLE)
    engine = engine_of(table, driver)
    with engine.connect() as first, engine.connect() as second:
        for connection in (first, second):
            connection.exec_driver_sql(f"CREATE TEMPORARY TABLE {table.table} ({TABLE[0]})")
            connection.exec_driver_sql(f"INSERT INTO {table.table} VALUES {TABLE[1]}")
        others = second, table.location, first
        found = [recon_assets.diff(first, x, table=table.table).assurance for x in others]
    assert found == ["verified", "verified", "trivial"]


def test_an_option_that_holds_a_secret_can_lead_to_another_table(stores):
    url = stores.postgresql.database()
    with psycopg.connect(url) as connection:
        for schema in ("own", "copy"):
            connection.execute(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.t AS SELECT 1 id")
    own, copy = (
        f"{url}?options=-csearch_path%3D{schema}%20-capp.token%3D1" for schema in ("own", "copy")
    )
    query = "--query", "TABLE t", "--target-query", "TABLE t"
    assert (assurance(own, own, *query), assurance(own, copy, *query)) == ("trivial", "verified")


def test_a_duckdb_file_is_known_through_any_connection():
    with duckdb.connect("own.duckdb") as writer:
        writer.execute("CREATE TABLE t AS SELECT 1 id")
    shutil.copy("own.duckdb", "copy.duckdb")
    with duckdb.connect("own.duckdb", read_only=True) as own:
        others = own.cursor(), "own.duckdb", "copy.duckdb"
        found = [recon_assets.diff(own, x, table="t", key="id").assurance for x in others]
    assert found == ["trivial", "trivial", "verified"]


@pytest.mark.parametrize("whole_database", [False, True])
def test_a_table_against_itself_gets_no_evidence(stores, whole_database):
    table = stores.sqlite.create(*TABLE)
    side = Place(table.location) if whole_database else table
    assert "the same table" in diff(side, side, "--evidence", "signed").refusal
    assert not Path("signed").exists()


def test_the_record_of_a_spec_against_itself_says_that_it_proves_nothing(stores):
    table = stores.sqlite.create(*TABLE)
    write_project(table, {"copy": table})
    bundle = Path(recon("run", "orders", "--json").json["evidence"])
    assert json.loads((bundle / "manifest.json").read_text())["assurance"] == "trivial"
    assert "proves nothing" in recon("verify", bundle).stdout


def test_dagster_does_not_call_a_table_reconciled_with_itself(bank):
    assert "reconciled" in dagster.materialized(dagster.select())
    Path("resources/copy.yaml").write_text("url: ./core.db")
    assert "reconciled" not in dagster.materialized(dagster.select())
