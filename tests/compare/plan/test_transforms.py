"""Declared transforms: a factor, a sign from another column, and a map of codes."""

import random
from datetime import date
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import pytest

from tests.command import diff, recon
from tests.databases import execute, new_database
from tests.projects import write_profile, write_project

ID = "--key", "id"
SIGN = {"column": "side", "negative": ["D"], "positive": ["C"]}
STATES = {"O": "open", "S": "shut"}
ENGINES = ["parquet", "csv", "xlsx", "json", "sqlite", "duckdb", "postgresql", "mariadb", "mongodb"]


def under(source, target, *flags, **columns):
    write_profile(columns=columns)
    return diff(source, target, "--profile", "mine.yaml", *flags)


def saved(stores, *sides):
    return [stores.parquet.save({"id": range(len(v)), "v": v}) for v in sides]


def keys_of(answer):
    return sorted((sample["type"], *sample["key"].values()) for sample in answer.json["samples"])


@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_gives_the_transformed_rows_and_only_their_real_differences(stores, engine):
    amounts = {n: Decimal(n * 37 - 555).scaleb(-2) for n in range(1, 31)}
    plain = stores.postgresql.write(
        {"id": "integer", "amount": "decimal", "state": "text", "grade": "integer"},
        [(n, amount, STATES["OS"[n % 2]], n % 3) for n, amount in amounts.items()],
        ["id"],
    )
    rows = {
        n: [10 * n, int(abs(amount) * 100), "DC"[amount >= 0], ["O", "S"][n % 2], "abc"[n % 3]]
        for n, amount in amounts.items()
    }
    rows[3][1], rows[7][2], rows[20][3], rows[25][4] = rows[3][1] + 1, "C", "S", "a"
    kinds = {"id": "integer", "amount": "integer", "side": "text", "state": "text", "grade": "text"}
    coded = stores[engine].write(kinds, [tuple(rows[n]) for n in rows if n != 9], ["id"])
    for side, places, lost, pushdown in (
        ("target", (plain, coded), "missing", "always"),
        ("source", (coded, plain), "phantom", "never"),
    ):
        answer = under(
            *places,
            *(*ID, "--range-rows", 8, "--pushdown", pushdown),
            id={f"{side}_factor": "0.1"},
            amount={f"{side}_factor": "0.01", f"{side}_sign": SIGN},
            state={f"{side}_codes": STATES},
            grade={f"{side}_codes": {"a": 0, "b": 1, "c": 2}},
        )
        assert answer.breaks == {"field_divergence": 4, lost: 1}
        assert {Decimal(key) for _, key in keys_of(answer)} == {3, 7, 9, 20, 25}
        assert answer.json["assurance"] == "verified"


@pytest.mark.parametrize("engine", ["parquet", "sqlite", "postgresql", "mariadb", "json", "csv"])
def test_numbers_can_be_codes_for_text(stores, engine):
    source = stores.parquet.save({"id": [1, 2, 3], "v": ["open", "shut", "shut"]})
    target = stores[engine].write(
        {"id": "integer", "v": "integer"}, [(1, 1), (2, 2), (3, 1)], ["id"]
    )
    answer = under(source, target, *ID, v={"target_codes": {1: "open", 2: "shut"}})
    assert keys_of(answer) == [("field_divergence", "3")]


@pytest.mark.parametrize("factor", ["0.01", "-1", "1000", "0.125", "1e-30", "1e25", "1.1"])
def test_a_product_is_exact_at_any_size(stores, factor):
    draw = random.Random(factor)
    stored = [draw.randrange(-(10**n), 10**n) for n in range(1, 19) for _ in range(3)]
    stored += [0, 2**63 - 1, -(2**63)]
    source = stores.parquet.save({"id": range(len(stored)), "v": stored})

    def products(error):
        whole = (int(n * Fraction(factor) * 10**40) + error for n in stored)
        return stores.csv.create("id,v\n" + "".join(f"{n},{v}e-40\n" for n, v in enumerate(whole)))

    rule = {"source_factor": factor}
    assert under(source, products(0), *ID, v=rule).breaks == {}
    assert under(source, products(1), *ID, v=rule).breaks == {"field_divergence": len(stored)}


def test_a_float_is_multiplied_as_the_decimal_that_it_prints_as(stores):
    inf, nan = float("inf"), float("nan")
    sides = saved(
        stores, [-7.0, -inf, nan, None, -29.0], [0.07, inf, nan, None, 0.29000000000000004]
    )
    assert keys_of(under(*sides, *ID, v={"target_factor": -100})) == [("field_divergence", "4")]


def test_a_value_that_is_no_code_stays_and_never_passes_for_one(stores):
    sides = saved(stores, ["open", "odd", "open", None], ["O", "odd", "open", None])
    answer = under(*sides, *ID, v={"target_codes": STATES})
    assert [s["target"] for s in answer.json["samples"]] == [{"v": '(not a listed code) "open"'}]
    answer = under(*sides, *ID, v={"target_codes": STATES | {"open": "open"}})
    assert (answer.breaks, answer.json["assurance"]) == ({}, "approximate")


def test_codes_can_swap_and_keep_their_leading_zeros(stores):
    sides = saved(stores, [1, 2, 7], ["01", "1", "7"])
    answer = under(*sides, *ID, v={"target_codes": {"01": 1, "1": 2}})
    assert keys_of(answer) == [("field_divergence", "2")]  # text is no number unless it is listed
    swapped = saved(stores, [1, 2, 3], [2, 1, 3])
    assert under(*swapped, *ID, v={"target_codes": {1: 2, 2: 1}}).breaks == {}


def test_an_amount_with_no_known_sign_is_a_break_even_if_both_sides_have_it(stores):
    table = stores.csv.create("id,v,side\n1,5,D\n2,5,X\n3,5,\n4,0,\n5,,\n")
    answer = under(table, table, *ID, v={"source_sign": SIGN, "target_sign": SIGN})
    assert [key for _, key in keys_of(answer)] == ["2", "3"]


def test_a_sign_column_that_both_sides_have_is_compared_too(stores):
    source, target = (stores.csv.create(f"id,v,side\n1,{row}\n") for row in ("-5,C", "5,D"))
    assert under(source, target, *ID, v={"target_sign": SIGN}).json["columns"] == {"side": 1}


def test_whole_rows_are_rounded_after_they_get_their_sign(stores):
    source = stores.csv.create("v\n-2\n1\n")
    target = stores.csv.create("v,side\n1.5,D\n1.5,C\n")
    rule = {"target_sign": SIGN, "scale": 0, "rounding": "floor"}
    assert under(source, target, "--mode", "bag", v=rule).breaks == {}


@pytest.mark.parametrize(
    ("rule", "assurance"),
    [
        ({"target_factor": "0.01"}, "verified"),
        ({"target_codes": {1: 10, 2: 20}}, "verified"),
        ({"target_codes": {1: 10, 2: 10}}, "approximate"),
        ({"target_sign": SIGN}, "verified"),
        ({"target_sign": SIGN | {"negative": ["D", "DR"]}}, "approximate"),
        ({"units": ["$"]}, "verified"),
        ({"units": ["$", "€"]}, "approximate"),
    ],
)
def test_a_transform_is_cited_and_is_approximate_only_if_it_can_merge(stores, rule, assurance):
    tables = [stores.csv.create("id,v,side\n1,0,C\n") for _ in "ab"]
    exact, result = diff(*tables, *ID).json, under(*tables, *ID, v=rule).json
    assert (result["outcome"], result["assurance"]) == ("passed", assurance)
    assert result["profile"]["rules"]["columns"]["v"].keys() == rule.keys()
    assert result["profile"]["hash"] != exact["profile"]["hash"]
    assert result["digests"] != exact["digests"]


@pytest.mark.parametrize(
    ("column", "rule", "message"),
    [
        ("v", {"target_factor": 0}, "a number that is not zero"),
        ("v", {"target_factor": "1e-2000"}, "1,000 digits"),
        ("name", {"target_factor": 2}, "means nothing for 'name'"),
        ("day", {"source_factor": 2}, "means nothing for 'day'"),
        ("v", {"target_sign": SIGN | {"column": "sid"}}, "sign column 'sid' is on neither side"),
        ("v", {"source_sign": SIGN}, "'side' in the source, which has no such column"),
        ("v", {"target_sign": SIGN | {"positive": ["D"]}}, "none in both"),
        ("v", {"target_codes": {"a": "1", "b": "01"}}, "'1' and '01', which are one value"),
        ("v", {"target_codes": {"1": 5, "1.0": 6}}, "'1' and '1.0', which are one value"),
        ("v", {"units": ["-"]}, "no part of a number"),
    ],
)
def test_a_transform_that_cannot_apply_is_refused(stores, column, rule, message):
    row = {"id": [1], "v": [1], "name": ["a"], "day": [date(2030, 1, 1)]}
    sides = stores.parquet.save(row), stores.parquet.save(row | {"side": ["C"]})
    assert message in under(*sides, *ID, "--exclude", "side", **{column: rule}).refusal


def test_a_type_takes_no_transform(stores):
    write_profile(types={"all": {"target_factor": 2}})
    sides = saved(stores, [1], [1])
    assert "is for a column" in diff(*sides, *ID, "--profile", "mine.yaml").refusal


@pytest.mark.parametrize("engine", ["parquet", "csv", "json", "postgresql"])
def test_a_filter_sees_stored_values_on_every_engine(stores, engine):
    source = stores.parquet.save({"id": [2], "v": [Decimal("2.50")], "state": ["open"]})
    rows = [(1, 50, "O"), (2, 250, "O"), (3, 250, "S")]
    target = stores[engine].write({"id": "integer", "v": "integer", "state": "text"}, rows, ["id"])
    where = "--target-where", "v > 100 and state = 'O'"
    rules = {"v": {"target_factor": "0.01"}, "state": {"target_codes": STATES}}
    assert under(source, target, *ID, *where, **rules).breaks == {}


@pytest.mark.parametrize(
    ("rule", "stored"),
    [
        ({"target_factor": "-0.1"}, (10, 20, 30)),
        ({"target_codes": {7: -1, 8: -2, 9: -3}}, (7, 8, 9)),
        ({"target_sign": SIGN}, (1, 2, 3)),
    ],
)
def test_a_transformed_key_is_looked_up_outside_its_window(stores, rule, stored):
    source = stores.postgresql.create(
        "id int PRIMARY KEY, at date", "(-1, '2026-03-02'), (-2, '2026-03-02'), (-3, '2026-03-01')"
    )
    target = stores.postgresql.create(
        "id int PRIMARY KEY, day int, side text",  # 20514 is 2026-03-02
        "({}, 20514, 'D'), ({}, 20515, 'D'), ({}, 20514, 'D')".format(*stored),
    )
    spec = {"equality": "mine.yaml", "window": {"column": "at"}, "exclude": ["side"]}
    write_project(source, {"copy": target}, {"mapping": {"at": "day"}}, key=["id"], **spec)
    write_profile(columns={"id": rule, "at": {"epoch": "d"}})
    answer = recon("run", "orders", "--date", "2026-03-02", "--json")
    assert answer.breaks == {"field_divergence": 2}
    assert {Decimal(key) for _, key in keys_of(answer)} == {-2, -3}


def test_an_incremental_run_carries_transformed_ranges_until_the_transform_changes(stores):
    table = "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t SELECT g, {} * g FROM {} g"
    sides = [
        new_database(stores, "postgresql", table.format(n, "generate_series(1, 40)"))
        for n in (1, 100)
    ]

    def run(factor):
        flags = "--table", "t", "--range-rows", 10, "--incremental", "state"
        answer = under(*sides, *flags, v={"target_factor": factor})
        return answer.breaks, answer.json["ranges"]["carried"]

    assert run("0.01") == ({}, 0)
    execute(sides[1], "UPDATE t SET v = v + 1 WHERE id = 15")
    assert run("0.01") == ({"field_divergence": 1}, 4)
    assert run("0.1") == ({"field_divergence": 40}, 0)


def test_an_incremental_run_sees_a_change_to_the_sign_alone(stores):
    source = stores.parquet.save({"id": [1, 2], "v": [-5, 6]})
    for second, breaks in (("C", {}), ("C", {}), ("D", {"field_divergence": 1})):
        Path("b.csv").write_text(f"id,v,side\n1,5,D\n2,6,{second}\n")
        answer = under(source, "b.csv", *ID, "--incremental", "state", v={"target_sign": SIGN})
        assert answer.breaks == breaks


class TestRepair:
    PLAIN = (
        "CREATE TABLE t (id int PRIMARY KEY, v decimal(9, 2), state text); INSERT INTO t VALUES "
    )
    CODED = (
        "CREATE TABLE t (id int PRIMARY KEY, v int, side text, state text); INSERT INTO t VALUES "
    )

    def repaired(self, stores, side):
        plain = new_database(
            stores, "duckdb", self.PLAIN + "(1, 1, 'shut'), (3, 3, 'open'), (4, 4, 'open')"
        )
        coded = new_database(
            stores,
            "duckdb",
            self.CODED + "(10, 150, 'D', 'O'), (20, 5, 'C', 'S'), (40, 7, '?', 'O')",
        )
        sides = (coded, plain) if side == "source" else (plain, coded)
        rules = {
            "id": {f"{side}_factor": "0.1"},
            "v": {f"{side}_factor": "0.01", f"{side}_sign": SIGN},
            "state": {f"{side}_codes": STATES},
        }
        assert under(*sides, "--table", "t", "--repair-out", "fix.sql", **rules).exit == 1
        execute(sides[1], script := Path("fix.sql").read_text())
        return script, under(*sides, "--table", "t", **rules)

    def test_the_transformed_values_of_a_source_are_written(self, stores):
        script, after = self.repaired(stores, "source")
        assert "-1.50" in script
        assert [Decimal(key) for _, key in keys_of(after)] == [4]  # whose sign is unknown

    def test_no_statement_is_written_for_a_transformed_target(self, stores):
        script, _ = self.repaired(stores, "target")
        assert script.count("no statement") == 4
        assert not any(verb in script for verb in ("INSERT", "UPDATE", "DELETE"))
