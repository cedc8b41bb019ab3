"""Each mode where it accepts, and where it still finds a real difference."""

from pathlib import Path

import pytest

from tests.command import diff, recon
from tests.projects import write_profile, write_project

LATEST = "--mode", "keyed_latest", "--key", "id", "--version-column", "lsn", "--deleted", "op=d"


def test_a_bag_counts_copies_and_a_set_does_not(stores):
    source, target = stores.csv.create("a\n1\n1\n2\n"), stores.csv.create("a\n2\n1\n")
    assert diff(source, target, "--mode", "bag").breaks == {"missing": 1}
    answer = diff(source, target, "--mode", "set")
    assert (answer.breaks, answer.json["rows"]) == ({}, {"source": 3, "target": 2})
    assert diff(source, stores.csv.create("a\n2\n2\n"), "--mode", "set").breaks == {"missing": 1}


class TestOrdered:
    def ordered(self, stores, target, order, *flags):
        source = stores.parquet.create("n int, v text", "(NULL, 'z'), (10, 'b'), (9, 'a')")
        return diff(
            source, stores.csv.create(target), "--mode", "ordered", "--order-by", order, *flags
        )

    def test_rows_are_compared_by_their_place_even_if_the_numbering_differs(self, stores):
        same, swapped = "n,v\n100,b\n20,a\n,z\n", "n,v\n20,b\n100,a\n,z\n"
        assert self.ordered(stores, same, "n nulls last", "--exclude", "n").breaks == {}
        assert self.ordered(stores, swapped, "n nulls last", "--exclude", "n").breaks == {
            "field_divergence": 2
        }

    @pytest.mark.parametrize(
        ("order", "expected"),
        [("n nulls first", "zab"), ("n DESC NULLS LAST", "baz"), ("v desc nulls last", "zba")],
    )
    def test_direction_and_the_place_of_null_are_as_declared(self, stores, order, expected):
        samples = self.ordered(stores, "n,v\n", order).json["samples"]
        assert [(s["key"]["#"], s["source"]["v"]) for s in samples] == list(
            zip("123", expected, strict=True)
        )

    @pytest.mark.parametrize("flags", [[], ["--order-by", "n"], ["--order-by", "n desc"]])
    def test_it_is_refused_without_a_full_order(self, stores, flags):
        file = stores.csv.create("n\n")
        assert "nulls last" in diff(file, file, "--mode", "ordered", *flags).refusal

    def test_a_value_with_no_place_in_the_order_gives_no_verdict(self, stores):
        answer = self.ordered(stores, "n,v\n9,a\nten,b\n,z\n", "n nulls last", "--exclude", "n")
        assert (answer.exit, answer.codes[0]) == (3, "unordered_value")


class TestKeyedLatest:
    LOG = "lsn,op,id,v\n10,u,1,new\n9,c,1,old\n10,u,1,new\n2,c,2,x\n3,d,2,\n4,d,3,\n5,c,3,back\n"

    def test_a_changelog_equals_the_table_that_it_led_to(self, stores):
        table = stores.postgresql.create("id int, v text", "(1, 'new'), (3, 'back')")
        answer = diff(stores.csv.create(self.LOG), table, *LATEST)
        assert (answer.breaks, answer.json["rows"]) == ({}, {"source": 7, "target": 2})
        assert "Not compared: lsn, op" in answer.said

    def test_an_old_version_and_a_missed_delete_are_found(self, stores):
        table = stores.postgresql.create("id int, v text", "(1, 'old'), (2, 'x'), (3, 'back')")
        assert diff(stores.csv.create(self.LOG), table, *LATEST).breaks == {
            "field_divergence": 1,
            "phantom": 1,
        }

    def test_a_table_that_has_the_version_too_can_be_stale(self, stores):
        table = stores.postgresql.create("id int, v text, lsn int", "(1, 'old', 9), (3, 'back', 5)")
        assert diff(stores.csv.create(self.LOG), table, *LATEST).breaks == {"stale": 1}

    @pytest.mark.parametrize("rival", ["10,u,1,other", "10,d,1,new", ",u,1,other", "x,u,1,other"])
    def test_a_tie_gives_no_verdict(self, stores, rival):
        table = stores.postgresql.create("id int, v text", "(1, 'new'), (3, 'back')")
        answer = diff(stores.csv.create(f"{self.LOG}{rival}\n"), table, *LATEST)
        assert (answer.exit, answer.codes[0]) == (3, "version_tie")

    def test_a_changelog_of_documents_needs_no_column_for_its_version(self, stores):
        log = stores.json.create(
            '{"id":1,"v":1,"lsn":9} {"id":1,"v":2,"lsn":10} {"id":2,"lsn":1,"op":"d"}'
        )
        assert diff(log, stores.postgresql.create("id int, v int", "(1, 2)"), *LATEST).breaks == {}

    def test_it_is_refused_without_a_version(self, stores):
        file = stores.csv.create("id\n")
        assert "--version-column" in diff(file, file, *LATEST[:4]).refusal


@pytest.mark.parametrize(
    ("type_", "live", "gone"),
    [("boolean", "false", "true"), ("timestamp", "NULL", "'2030-01-01'"), ("text", "'N'", "'Y'")],
)
def test_a_soft_deleted_row_stands_for_a_deleted_one(stores, type_, live, gone):
    soft = stores.postgresql.create(
        f"id int PRIMARY KEY, gone {type_}", f"(1, {live}), (2, {gone})"
    )
    answer = diff(stores.csv.create("id\n1\n"), soft, "--deleted", "gone")
    assert answer.breaks == {}
    assert "taken as deleted: 0 in the source, 1 in the target" in answer.said
    assert diff(stores.csv.create("id\n1\n2\n"), soft, "--deleted", "gone").breaks == {"missing": 1}


def test_a_marker_whose_values_are_not_plain_is_refused(stores):
    log = stores.csv.create("id,op\n1,d\n")
    assert "--deleted op=d" in diff(log, log, "--key", "id", "--deleted", "op").refusal


class TestAggregate:
    SHAPE = "ccy text, v numeric(38, 2), f float8, day date"
    BIG = "9" * 35

    def table(self, stores, *rows):
        return stores.postgresql.create(self.SHAPE, ", ".join(f"({row})" for row in rows))

    def test_equal_totals_pass_as_approximate_even_where_rows_differ(self, stores):
        source = self.table(stores, *(f"'A', {v}, {v}, NULL" for v in (1, 2, 4, 5)))
        target = self.table(stores, *(f"'A', {v}, {v}, NULL" for v in (1, 3, 3, 5)))
        answer = diff(source, target, "--mode", "aggregate")
        assert (answer.breaks, answer.json["assurance"]) == ({}, "approximate")
        assert answer.json["rows"] == {"source": 4, "target": 4}

    def test_each_total_is_exact(self, stores):
        source = self.table(stores, f"'A', {self.BIG}, 1e300, '2030-01-01'", "'B', 0.01, 0.1, NULL")
        target = self.table(
            stores, f"'A', {self.BIG}, 1e300, '2030-01-01'", "'B', 0.02, 0.2, '2030-01-02'"
        )
        answer = diff(source, target, "--mode", "aggregate")
        assert set(answer.json["columns"]) == {
            "sum(v)",
            "min(v)",
            "sum(f)",
            "min(f)",
            "max(day)",
            "nulls(day)",
        }
        assert answer.json["samples"][0]["target"]["sum(v)"] == f"{self.BIG}.02"

    def test_groups_find_what_the_grand_total_hides(self, stores):
        source = self.table(stores, "'A', 1, 0, NULL", "'B', 2, 0, NULL", "NULL, 3, 0, NULL")
        target = self.table(stores, "'A', 2, 0, NULL", "'B', 1, 0, NULL", "NULL, 3, 0, NULL")
        assert diff(source, target, "--mode", "aggregate").breaks == {}
        assert diff(source, target, "--mode", "aggregate", "--group-by", "ccy").breaks == {
            "field_divergence": 2
        }

    def test_a_value_that_is_no_number_is_not_passed_over(self, stores):
        source = stores.parquet.create("v int, w int", "(1, 1), (NULL, 1)")
        answer = diff(source, stores.csv.create("v,w\n1,1\nn/a,1\n"), "--mode", "aggregate")
        assert answer.json["columns"] == {"nulls(v)": 1, "unfit(v)": 1}

    def test_a_column_that_would_go_unsummed_is_refused_until_it_has_a_cast(self, stores):
        files = [stores.csv.create(f"v\n1\n{n}\n9\n") for n in (5, 7)]
        mixed = [stores.json.create(f'{{"v": {n}}} {{"v": "n/a"}}') for n in (5, 7)]
        for sides in (files, mixed):
            assert "--cast v=decimal" in diff(*sides, "--mode", "aggregate").refusal
            answer = diff(*sides, "--mode", "aggregate", "--cast", "v=decimal")
            assert "sum(v)" in answer.json["columns"]

    def test_two_empty_tables_pass(self, stores):
        tables = (stores.postgresql.create(self.SHAPE) for _ in "ab")
        assert diff(*tables, "--mode", "aggregate").codes == ["empty"]


def test_a_spec_takes_its_mode_and_rules_from_a_profile_in_the_project(stores):
    log = stores.postgresql.create(
        "id int, at timestamp, op text",
        "(1, '2026-03-02 00:30', 'c'), (1, '2026-03-02 02:30', 'u'), (2, '2026-03-03 00:30', 'c')",
    )
    table = stores.parquet.create('id int, "at" timestamptz', "(1, '2026-03-02 01:30:00+00')")
    spec = {"equality": "mine", "version_column": "at", "window": {"column": "at"}}
    write_project(log, {"copy": table}, key=["id"], **spec)
    write_profile(
        mode="keyed_latest",
        deleted={"column": "op", "values": ["d"]},
        types={"timestamp": {"timezone": "Europe/Berlin"}},
    )
    Path("profiles/equality").mkdir()
    Path("mine.yaml").rename("profiles/equality/mine.yaml")
    answer = recon("run", "orders", "--date", "2026-03-02", "--json")
    assert [(s["type"], s["key"]) for s in answer.json["samples"]] == [("missing", {"id": "2"})]
    assert answer.json["rows"] == {"source": 2, "target": 1}
