import re
import shlex
import shutil
from pathlib import Path

import pymongo
import pytest
import yaml

import recon_assets
from tests.command import diff, recon
from tests.databases import new_database, outcomes
from tests.stores import sql


def tables_in(schema, value):
    return f"""
        CREATE SCHEMA {schema}; CREATE TABLE {schema}.sale (id int PRIMARY KEY, v int);
        CREATE TABLE {schema}.shop (id int PRIMARY KEY);
        INSERT INTO {schema}.sale VALUES (1, {value});
    """


@pytest.fixture(params=["postgresql", "mariadb", "duckdb", "generic", "mongodb"])
def two_schemas(request, stores):
    """One location, and its two schemas whose `sale` differs."""
    prod, dev = f"prod_{sql.new_name()}", f"dev_{sql.new_name()}"
    if request.param == "mongodb":
        location = stores.mongodb.write({"id": "integer"}, [(1,)]).location
        with pymongo.MongoClient(location) as client:
            for value, schema in enumerate((prod, dev)):
                client[schema].sale.insert_one({"_id": 1, "v": value})
                client[schema].create_collection("shop")
        return location, prod, dev
    engine = request.param.replace("generic", "postgresql")
    location = new_database(stores, engine, tables_in(prod, 0) + tables_in(dev, 1))
    if request.param == "generic":
        location = location.replace("postgresql:", "sqlalchemy+postgresql+psycopg:")
    return location, prod, dev


def test_two_schemas_are_compared_whole_or_by_the_table(two_schemas):
    location, prod, dev = two_schemas
    flags = location, location, "--schema", prod, "--target-schema", dev
    assert outcomes(diff(*flags)) == {"sale": "failed", "shop": "passed"}
    one = diff(*flags, "--table", "sale")
    assert (one.json["columns"], dev in one.json["target"]["table"]) == ({"v": 1}, True)
    assert diff(*flags[:4]).breaks == {}
    found = recon_assets.diff(location, location, schema=prod, target_schema=dev, tables="sa*")
    assert (found.outcome, found.breaks["table"].to_list()) == ("failed", ["sale"])
    assert "0 of 1 table passed, 1 break" in str(found)


def test_init_writes_the_schemas_into_its_specs(two_schemas):
    location, prod, dev = two_schemas
    schemas = "--schema", prod, "--target-schema", dev
    recon("init", location, location, *schemas, "--tables", "sa*")
    [whole] = Path("profiles").iterdir()
    assert recon("run", whole.stem, "--json").breaks == {"field_divergence": 1}
    whole.unlink()
    shutil.rmtree(".recon")
    recon("init", location, location, *schemas, "--table", "sale")
    [spec] = map(Path.read_text, Path("profiles").iterdir())
    assert yaml.safe_load(spec)["source"] == {"resource": "source", "schema": prod, "table": "sale"}
    assert recon("run", "sale", "--json").breaks == {"field_divergence": 1}
    Path("profiles/sale.yaml").write_text(spec.replace(dev, prod))
    assert recon("run", "sale", "--json").breaks == {}
    [case] = recon("breaks", "list", "--all", "--json").json
    assert case["resolution_type"] != "converged"


def test_a_schema_that_is_not_there_is_refused_with_the_likely_one(stores):
    url = new_database(stores, "postgresql", tables_in("legacy", 0))
    assert "Did you mean 'legacy'?" in diff(url, url, "--schema", "legasy").refusal
    assert "It has legacy.sale. Name the schema" in diff(url, url, "--table", "sale").refusal


@pytest.mark.parametrize("source_schema", ["main", "shop"])
def test_where_nothing_pairs_the_flags_that_would_are_given(stores, source_schema):
    script = tables_in(source_schema, 0).replace("CREATE SCHEMA main;", "")
    sides = (
        new_database(stores, "duckdb", script),
        new_database(stores, "postgresql", tables_in("legacy", 0)),
    )
    answer = diff(*sides, as_json=False)
    [advice] = re.findall(r"2 tables would with (.*)\.", answer.stdout)
    followed = diff(*sides, *shlex.split(advice))
    assert (answer.exit, outcomes(followed)) == (3, {"sale": "passed", "shop": "passed"})


def test_a_schema_is_never_advised_as_its_own_copy(stores):
    url = new_database(stores, "postgresql", tables_in("prod", 0) + "CREATE TABLE other (id int)")
    answer = diff(url, url, "--schema", "prod", "--target-schema", "public")
    assert (answer.exit, "other_schema" in answer.codes) == (3, False)


def test_once_a_schema_is_named_the_others_are_left_out_and_named(stores):
    script = tables_in("public", 0).replace("CREATE SCHEMA public;", "") + tables_in("dev", 0)
    url = new_database(stores, "postgresql", script + tables_in("old", 0))
    answer = diff(url, url, "--target-schema", "dev")
    assert (answer.exit, answer.json["left_out"]["source"]) == (0, {"old.*": "schema"})


def test_a_schema_that_neither_engine_has_is_reported(stores):
    file = new_database(stores, "sqlite", "CREATE TABLE t (id int)")
    assert "no effect on either side: the schema 'x'" in diff(file, file, "--schema", "x").said
