"""No keyword is taken for something else, and none is passed over."""

import inspect
import re
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

from recon_assets import ReconError, assert_equal, diff

FRAME = pl.DataFrame({"id": [1], "v": ["a"]})
KEYWORDS = list(inspect.signature(diff).parameters.values())[2:]
SWITCHES = [one.name for one in KEYWORDS if one.default is False]


@pytest.fixture
def duck():
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE t AS SELECT 1 AS id, 'a' AS v")
        yield connection.execute("CREATE TABLE other AS SELECT 1 AS id, 'b' AS v")


@pytest.mark.parametrize("function", [diff, assert_equal])
def test_the_text_false_does_not_turn_a_switch_on(function):
    with pytest.raises(ReconError, match="shared_only= must be True or False, and not a str"):
        function(FRAME, FRAME.drop("v"), key="id", shared_only="false")


@pytest.mark.parametrize("wrong", ["false", 1, None, object(), [object()], b"id", True])
def test_each_keyword_refuses_a_value_of_another_type(wrong):
    takes_it = {
        str: lambda one: one.name not in (*SWITCHES, "jobs", "range_rows"),
        int: lambda one: one.name not in SWITCHES,
        type(None): lambda one: one.name not in (*SWITCHES, "jobs", "range_rows", "profile"),
        bool: lambda one: one.name in SWITCHES,
    }.get(type(wrong), lambda _: False)
    for one in (one for one in KEYWORDS if not takes_it(one)):
        with pytest.raises(ReconError, match=f"^{one.name}= must be "):
            diff(FRAME, FRAME, **{"key": "id", one.name: wrong})


@pytest.mark.parametrize("blank", ["", [""]])
def test_a_blank_name_in_columns_does_not_pass_on_the_keys_alone(blank):
    with pytest.raises(ReconError, match="columns= is empty"):
        diff(FRAME, FRAME.with_columns(v=pl.lit("b")), key="id", columns=blank)


def test_names_can_be_numbers_or_come_from_a_library():
    frame = pd.DataFrame([[1, "a"]])
    assert diff(frame, frame.copy(), key=0, columns=frame.columns[1:], fail_fast=np.True_).passed


def test_names_whose_order_matters_cannot_be_a_set():
    with pytest.raises(ReconError, match="target_table= must be a list"):
        diff("a.db", "b.db", table=["a", "b"], target_table={"c", "d"})


@pytest.mark.parametrize(
    ("source", "target", "keywords", "said"),
    [
        ("duck", "relation", {"table": "t", "target_table": "other"}, "target_table="),
        ("duck", "relation", {"table": "t", "target_schema": "main"}, "target_schema="),
        ("duck", "relation", {"table": "t", "target_query": "FROM other"}, "target_query="),
        ("duck", "relation", {"table": "t", "repair_out": "fix.sql"}, "repair_out="),
        ("duck", "relation", {"tables": "*"}, "tables="),
        ("duck", "frame", {"table": "t", "target_table": "other"}, "target_table="),
        ("duck", "frame", {"exclude_table": "t"}, "exclude_table="),
        ("duck", "duck", {"table": "t", "target_table": "t", "target_query": "FROM t"}, "target_t"),
        ("duck", "duck", {"table": "other", "query": "FROM t", "target_table": "t"}, "table="),
        ("duck", "duck", {"schema": "x", "query": "FROM t", "target_query": "FROM t"}, "schema="),
        ("relation", "duck", {"table": "other", "target_table": "t"}, "table="),
        ("relation", "frame", {"table": "other"}, "table="),
        ("relation", "frame", {"query": "SELECT 1 AS id, 'a' AS v"}, "query="),
        ("frame", "frame", {"schema": "main"}, "schema="),
        ("frame", "duck", {"table": "t", "decimal_mark": "comma"}, "decimal_mark="),
        ("frame", "frame", {"extended_json": True}, "extended_json="),
    ],
)
def test_a_keyword_that_the_sides_would_ignore_is_refused(duck, source, target, keywords, said):
    sides = {"duck": duck, "relation": duck.table("t"), "frame": FRAME}
    with pytest.raises(ReconError, match=f"^{re.escape(said)}.* would have no effect, as "):
        diff(sides[source], sides[target], key="id", **keywords)


def test_a_keyword_that_one_side_uses_is_taken(duck):
    Path("t.csv").write_text("id;v\n1;a\n")
    assert diff(duck.table("t"), duck, key="id", table="other", schema="main").outcome == "failed"
    assert diff(duck, duck, key="id", query="FROM t", table="other").outcome == "failed"
    assert diff(FRAME, "t.csv", key="id", delimiter=";").passed
