"""A session that can change the rows gives no verdict, and an ordinary one still gets it."""

import json
import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import sqlalchemy as sa

import recon_assets
from tests.command import Place, diff, recon
from tests.servers import clickhouse_http, spark

pytestmark = pytest.mark.heavy


@pytest.fixture
def table(stores):
    """A table that holds 1 and 2. It held 3, which is only masked as deleted."""
    Path("same.csv").write_text("id\n1\n2\n")
    return stores.clickhouse.create("id Int64", "(1), (2), (3)", "DELETE FROM $T WHERE id = 3")


def compare(table, profile, options="", copy="same.csv"):
    folder = table.location.removeprefix("chdb:///")
    with clickhouse_http.start(folder, profile.items()) as (url, _):
        return diff(replace(table, location=url + options), copy, "--key", "id")


@pytest.mark.parametrize("read_only", ["0", "1", "2"])
@pytest.mark.parametrize(
    ("name", "value", "seen"),
    [
        ("additional_table_filters", "{'$T': 'id < 2'}", "1"),
        ("apply_deleted_mask", "0", "1\n2\n3"),
        ("ignore_cold_parts_seconds", "60", "1\n2"),
        ("do_not_merge_across_partitions_select_final", "1", "1\n2"),
    ],
)
def test_a_profile_that_can_change_the_rows_gives_no_verdict(table, name, value, seen, read_only):
    Path("seen.csv").write_text(f"id\n{seen}\n")
    profile = {"compatibility": "24.6", name: value.replace("$T", table.table)}
    answer = compare(table, profile | {"readonly": read_only}, copy="seen.csv")
    assert (answer.exit, answer.codes) == (3, ["changed_setting"])
    assert f"rows: {name}." in answer.said


def test_a_whole_database_and_a_check_of_the_engine_name_the_setting_too(table):
    folder = table.location.removeprefix("chdb:///")
    with clickhouse_http.start(folder, [("apply_deleted_mask", "0")]) as (url, _):
        for answer in (diff(url, table.location), recon("check", "--engine", url)):
            assert answer.exit != 0
            assert "apply_deleted_mask" in answer.stdout + answer.stderr


def test_the_url_can_change_a_setting_or_put_it_back(table):
    assert compare(table, {}, "?ch_apply_deleted_mask=0").codes == ["changed_setting"]
    assert "no option" in compare(table, {}, "?apply_deleted_mask=0").refusal
    assert compare(table, {"apply_deleted_mask": "0"}, "?ch_apply_deleted_mask=1").breaks == {}
    assert compare(table, {}, "?max_threads=1&result_overflow_mode=break").breaks == {}


@pytest.mark.parametrize("profile", [{"offset": "1"}, {"filter": "0"}, {"page": "2", "limit": "1"}])
def test_a_setting_cannot_hide_itself(table, profile):
    assert compare(table, profile).exit in (2, 3)


@pytest.mark.parametrize("read_only", ["0", "1", "2"])
def test_an_ordinary_profile_gets_a_verdict(table, read_only):
    profile = {
        "compatibility": "24.6",
        "max_memory_usage": "10000000000",
        "max_execution_time": "600",
        "load_balancing": "in_order",
        "log_queries": "0",
        "date_time_input_format": "basic",
        "apply_deleted_mask": "1",
        "readonly": read_only,
    }
    assert compare(table, profile).breaks == {}


def test_each_setting_that_clickhouse_cloud_changes_is_harmless(stores, table):
    """The engine's description of a setting gives the Cloud's default for it, if that differs."""
    listed = stores.clickhouse.execute(
        "SELECT name, extract(description, 'Cloud default value: `([^`]+)`') AS cloud "
        "FROM system.settings WHERE cloud != ''",
        "JSONCompact",
    )
    profile = dict(json.loads(listed.bytes())["data"])
    assert len(profile) > 25
    assert compare(table, profile).breaks == {}


def test_a_connection_through_sqlalchemy_is_checked_too(table):
    folder = table.location.removeprefix("chdb:///")
    with clickhouse_http.start(folder, [("apply_deleted_mask", "0")]) as (url, _):
        url = url.replace("clickhouse", "clickhousedb")
        assert diff(Place(url, table.table), "same.csv", "--key", "id").codes == ["changed_setting"]
        with closing(sa.create_engine(url).connect()) as borrowed:
            result = recon_assets.diff(borrowed, "same.csv", table=table.table, key="id")
    assert [one["code"] for one in result.to_dict()["diagnostics"]] == ["changed_setting"]


USERS = """<clickhouse><profiles><default/></profiles><users><default>
<password/><networks><ip>127.0.0.1</ip></networks><profile>default</profile>
<databases><default><hidden><filter>id = 1</filter></hidden><open><filter>1</filter></open>
</default></databases></default></users></clickhouse>"""
# A process has one engine, and this one needs users of its own.
UNDER_A_POLICY = """
import chdb, json
from tests.command import Place, diff
engine = chdb.connect("data?config-file=config.xml")
for name in ("hidden", "open"):
    engine.query(f"CREATE TABLE {name} ORDER BY () AS SELECT arrayJoin([1, 2]) AS id")
engine.query("CREATE VIEW over_it AS SELECT * FROM hidden")
engine.query("CREATE TABLE merged AS hidden ENGINE = Merge(default, '^hidden$')")
names = "hidden", "over_it", "merged", "open"
answers = [diff(Place("chdb:///data", name), "one.csv", "--key", "id") for name in names]
print(json.dumps([(one.exit, "row_level_security" in one.codes) for one in answers]))
"""


def test_a_row_policy_gives_no_verdict(pytestconfig):
    Path("one.csv").write_text("id\n1\n")
    Path("users.xml").write_text(USERS)
    users = f"<users_config>{Path('users.xml').resolve()}</users_config>"
    Path("config.xml").write_text(f"<clickhouse>{users}</clickhouse>")
    environment = os.environ | {"PYTHONPATH": str(pytestconfig.rootpath)}
    said = subprocess.check_output([sys.executable, "-c", UNDER_A_POLICY], env=environment)
    assert json.loads(said) == [[3, True], [3, True], [3, True], [1, False]]


def test_a_spark_server_that_passes_over_bad_files_gives_no_verdict():
    Path("a.csv").write_text("id\n1\n")
    with spark.start({"spark.files.ignoreCorruptFiles": "true"}) as url:
        answer = diff(url, "a.csv", "--query", "SELECT 1 AS id", "--key", "id")
    assert (answer.exit, "spark.files.ignoreCorruptFiles" in answer.said) == (3, True)
