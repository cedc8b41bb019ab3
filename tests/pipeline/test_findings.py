"""A finding that tables share takes one line, and no finding is dropped on the way."""

import random
from collections import Counter

import pytest

from recon_assets.pipeline.findings import grouped


def finding(table, source, kind="trigger", **more):
    return {"table": table, "kind": kind, "columns": [], "source": source, "target": None} | more


def lines(*findings):
    return list(map(str, grouped(findings)))


def test_findings_that_differ_only_in_their_tables_name_are_one_line():
    found = (finding(table, f"trigger {table}_audit") for table in ("fee", "t", "order", "rate"))
    assert lines(finding("x", "trigger floor"), *found) == [
        "trigger <table>_audit in 4 tables",
        "trigger floor in x",
    ]


def test_a_few_such_findings_keep_their_own_names():
    found = (finding(table, f"trigger {table}_date") for table in ("payment", "rental"))
    assert lines(*found) == ["trigger payment_date in payment", "trigger rental_date in rental"]


def test_a_name_inside_a_word_is_not_the_tables():
    found = (finding(table, f"trigger c{table}b") for table in "aeiou")
    assert lines(*found) == [f"trigger c{table}b in {table}" for table in "aeiou"]


def test_a_long_definition_is_cut_and_still_told_from_one_that_starts_alike():
    found = grouped(finding(table, f"{'x' * 500}{end}") for table, end in ("a1", "b2", "c2"))
    assert [(len(one.source), one.tables) for one in found] == [(201, ["b", "c"]), (201, ["a"])]


@pytest.mark.parametrize("seed", range(5))
def test_the_lines_hold_each_finding_once(seed):
    draw = random.Random(seed)
    found = [
        finding(table, draw.choice("xyz"), draw.choice(["check", "view"]), reason=draw.choice("pq"))
        for table in ("a", "b", "c", None)
        for _ in range(draw.randrange(12))
    ]
    shown = Counter(
        (table, one.kind, one.source, one.reason)
        for one in grouped(found)
        for table in one.tables or [None]
    )
    assert shown == Counter((x["table"], x["kind"], x["source"], x["reason"]) for x in found)
