"""Hints for the ways in which exports and loaders rewrite a table, and the settings they name."""

import json
import random
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from tests.command import diff, recon
from tests.compare.hints.hinted import ID, csv_of, following, only_hint
from tests.projects import write_profile, write_project
from tests.tables import EDGES

SUMS = [Decimal("1234.50"), Decimal("-7.00"), Decimal("0.25"), Decimal("3.10")]
DAYS = [date(2030, 1, 15), date(2030, 1, 16), date(1970, 1, 2), date(1900, 3, 1)]
MOMENTS = [datetime(2030, 1, 15, 12, 30), datetime(2030, 1, 15, 0, 0, 1), datetime(2030, 1, 16, 8)]
STATES = ["open", "shut", "open", "shut"]
PLACEHOLDER = "__debezium_unavailable_value"


# The source's values, the export's, the cause, and a wrong first value in the export's own form.
REWRITES = [
    ([None, *SUMS[1:]], ["\\N", *SUMS[1:]], "null_stand_in", "0"),
    ([None, None, "a"], ["NULL", "(null)", "a"], "null_stand_in", "nul"),
    ([None, *DAYS[1:]], ["0000-00-00", *DAYS[1:]], "null_stand_in", "0000-00-01"),
    ([None, *DAYS[1:]], ["1900-01-01", *DAYS[1:]], "null_stand_in", "1900-01-02"),
    (DAYS, [47498, 47499, 25570, 61], "serial_date", 47497),
    (DAYS[:3], [46036, 46037, 24108], "serial_date", 47498),
    (MOMENTS, [47498.5208333333, 47498.0000115741, 47499.3333333333], "serial_date", 47498.5209),
    (DAYS, [21929, 21930, 1, -25508], "epoch", 21928),
    (SUMS, ["$1,234.50", "-$7.00", "$0.25", "$ 3.10"], "unit", "$1,234.51"),
    (SUMS, ["1.234,50 €", "-7,00 €", "0,25 €", "3,10 €"], "unit", "1.234,50 £"),
    (SUMS, ["USD 1234.50", "(USD 7.00)", "USD 0.25", "USD 3.1"], "unit", "(USD 1234.50)"),
    ([5, 12, 7], ["5 kg", "12kg", "7 kg"], "unit", "5 g"),
    (SUMS, [SUMS[0], "(7.00)", *SUMS[2:]], "negative_format", "(1234.50)"),
    (SUMS, [SUMS[0], "7.00-", *SUMS[2:]], "negative_format", "1234.50-"),
    ([None, 5], [" ", 5], "null_stand_in", "0"),
    (SUMS, [123450, -700, 25, 310], "factor", 123451),
    ([3, 6, 0, None], [9, 18, 0, None], "factor", 10),
    (SUMS, [-n for n in SUMS], "factor", SUMS[0]),
    (STATES, ["O", "S", "O", "S"], "recoding", "S"),
    (STATES, [1, 2, 1, 2], "recoding", "open"),
    (["a", "b", "c"] * 3, ["x", "x", "y"] * 3, "recoding", "y"),
]


@pytest.mark.parametrize("is_typed", [True, False])
@pytest.mark.parametrize(("values", "exported", "cause", "wrong"), REWRITES)
def test_following_a_hint_passes_and_still_finds_a_real_difference(
    stores, values, exported, cause, wrong, is_typed
):
    source = stores.parquet.save({"id": range(len(values)), "v": values})
    source, target = source if is_typed else csv_of(stores, values), csv_of(stores, exported)
    hint = only_hint(source, target, *ID)
    assert (hint["cause"], hint["column"]) == (cause, "v")
    assert following(hint, source, target, *ID).breaks == {}
    damaged = following(hint, source, csv_of(stores, [wrong, *exported[1:]]), *ID)
    assert [sample["key"] for sample in damaged.json["samples"]] == [{"id": "0"}]


@pytest.mark.parametrize(
    ("values", "exported"),
    [
        (DAYS[:2], [21929, 21930]),
        (MOMENTS, [47498.5208333333, 47498.0000115741, 47499.3333333333]),
        (SUMS[:2], ["$1,234.50", "($7.00)"]),
        ([5, 6], ["5 kg", "6 kg"]),
        (SUMS[:2], [123450, -700]),
        ([True, False] * 2, ["Y", "N"] * 2),
        (STATES, [1, 2, 1, 2]),
    ],
)
def test_hints_work_for_documents_and_sheets_and_on_either_side(stores, values, exported):
    typed = stores.parquet.save({"id": range(len(values)), "v": values})
    documents = "\n".join(json.dumps({"id": n, "v": v}) for n, v in enumerate(exported))
    sheet = stores.xlsx.create(rows=[["id", "v"], *map(list, enumerate(exported))])
    for sides in ((typed, stores.json.create(documents)), (sheet, typed)):
        assert following(only_hint(*sides, *ID), *sides, *ID).breaks == {}


@pytest.mark.parametrize(
    ("serial", "day"),
    [(1, date(1900, 1, 1)), (59, date(1900, 2, 28)), (61, date(1900, 3, 1)), (2958465, date.max)],
)
def test_serial_dates_follow_the_1900_system_which_has_a_day_that_never_was(stores, serial, day):
    source = stores.parquet.save({"id": [1, 2], "v": [day, day]})
    target = stores.parquet.save({"id": [1, 2], "v": [serial, 60]})
    write_profile(columns={"v": {"epoch": "spreadsheet"}})
    answer = diff(source, target, *ID, "--profile", "mine.yaml")
    assert [sample["key"] for sample in answer.json["samples"]] == [{"id": "2"}]
    assert answer.json["assurance"] == "verified"


def test_a_serial_time_is_on_the_wall_clock(stores):
    source = stores.parquet.create("id int, v timestamptz", "(1, '2030-01-15 09:00:00+00')")
    write_profile(columns={"v": {"epoch": "spreadsheet", "timezone": "Asia/Riyadh"}})
    target = stores.csv.create("id,v\n1,47498.5\n")
    assert diff(source, target, *ID, "--profile", "mine.yaml").breaks == {}


@pytest.mark.parametrize("zone", ["", "Z"])
def test_local_times_against_an_export_in_utc(stores, zone):
    table = stores.parquet.save({"id": range(3), "v": MOMENTS})
    export = csv_of(stores, [f"{moment - timedelta(hours=3)}{zone}" for moment in MOMENTS])
    for sides in ((table, export), (export, table)):
        hint = only_hint(*sides, *ID)
        assert '_timezone: "+03:00"' in hint["profile"]
        assert following(hint, *sides, *ID).breaks == {}


def test_a_unit_does_not_hide_the_decimal_mark_of_a_file(stores):
    source = stores.parquet.save({"id": [1, 2], "v": [Decimal("1.234"), Decimal("2.5")]})
    write_profile(columns={"v": {"units": ["€"]}})
    target = stores.csv.create("id;v\n1;1.234 €\n2;2,5 €\n")
    [sample] = diff(source, target, *ID, "--profile", "mine.yaml").json["samples"]
    assert Decimal(sample["target"]["v"]) == 1234


def test_a_stand_in_and_another_cause_in_one_column_are_both_named(stores):
    source = stores.parquet.save({"id": range(4), "v": [None, *SUMS[1:]]})
    answer = diff(source, csv_of(stores, ["\\N", -700, 25, 310]), *ID)
    assert [hint["cause"] for hint in answer.json["hints"]] == ["null_stand_in", "factor"]


@pytest.mark.parametrize("range_rows", [5, 1000])
@pytest.mark.parametrize(
    ("values", "copied"),
    [
        (list(range(1, 41)), [100, 200, 300, *range(4, 41)]),
        (["paid"] * 40, ["open"] * 4 + ["paid"] * 36),
        (["paid"] * 4 + ["open"] * 36, ["open"] * 40),
        (list("abcdef"), list("uvwxyz")),
    ],
)
def test_no_transform_is_hinted_for_a_few_rows_or_by_chance(stores, values, copied, range_rows):
    sides = (stores.parquet.save({"id": range(len(v)), "v": v}) for v in (values, copied))
    assert diff(*sides, *ID, "--range-rows", range_rows).json["hints"] == []


def test_other_text_in_place_of_a_number_is_named_with_no_setting(stores):
    source = stores.parquet.save({"id": [0, 1], "v": [1, 2]})
    hint = only_hint(source, csv_of(stores, ["#DIV/0!", "\uff12"]), *ID)
    assert (hint["cause"], hint["profile"]) == ("unreadable_value", None)
    assert "Text in the target that cannot be read as a number explains all 2" in hint["message"]


def test_a_factor_is_hinted_where_most_rows_are_zero(stores):
    sides = (stores.parquet.save({"id": range(40), "v": [n, 2 * n, *[0] * 38]}) for n in (1, 100))
    assert "target_factor: 0.01" in only_hint(*sides, *ID)["profile"]


class TestOddRows:
    ROWS = "1,Ann,12.50\n2,Bo,7.00\n"

    @pytest.fixture(params=["parquet", "csv"])
    def table(self, stores, request):
        if request.param == "csv":
            return self.export(stores, self.ROWS)
        rows = "(1, 'Ann', 12.5), (2, 'Bo', 7)"
        return stores.parquet.create("id int, name text, v decimal(9, 2)", rows)

    def export(self, stores, rows):
        return stores.csv.create(f"id,name,v\n{rows}")

    @pytest.mark.parametrize(
        ("rows", "cause"),
        [
            (ROWS + "Total,,19.50\n", "totals_row"),
            (ROWS + ",Grand total:,19.50\n", "totals_row"),
            (ROWS + ",,19.50\n", "totals_row"),
            (",,EUR\n" + ROWS, "units_row"),
            (",,(kg)\n" + ROWS + "Summe,,19.50\n", "totals_row"),
        ],
    )
    def test_the_row_is_skipped_and_counted_and_no_other(self, stores, table, rows, cause):
        export = self.export(stores, rows)
        for sides, flags in (((table, export), ID), ((export, table), ("--mode", "bag"))):
            hint = only_hint(*sides, *flags)
            answer = following(hint, *sides, *flags)
            assert (hint["cause"], answer.breaks) == (cause, {})
            assert answer.json["rows"] == {"source": 2, "target": 2}
            assert "rows_skipped_by_profile" in answer.codes
        hint, longer = (
            only_hint(table, export, *ID),
            self.export(stores, rows + "3,Total,1\n,Cy,1\n"),
        )
        assert following(hint, table, longer, *ID).breaks == {"phantom": 2}

    def test_an_ordinary_row_gets_no_such_hint(self, stores, table):
        export = self.export(stores, self.ROWS + "3,Total,19.50\n4,EUR,\n,Cy,1\n")
        assert diff(table, export, *ID).json["hints"] == []

    @pytest.mark.parametrize(
        ("row", "message"),
        [({}, "needs a column and its value"), ({"nam": "x"}, "on neither side")],
    )
    def test_a_row_to_skip_must_name_columns(self, table, row, message):
        write_profile(target_skip_rows=[row])
        assert message in diff(table, table, *ID, "--profile", "mine.yaml").refusal


class TestPlaceholder:
    @pytest.mark.parametrize(
        ("type_", "value", "placeholder", "wrong"),
        [
            ("text", "'long'", f"'{PLACEHOLDER}'", "'lung'"),
            ("blob", "'long'", f"'{PLACEHOLDER}'", "'lung'"),
            ("json", "'[1]'", f"'\"{PLACEHOLDER}\"'", "'[2]'"),
            ("text[]", "['long']", f"['{PLACEHOLDER}']", "['lung']"),
        ],
    )
    def test_accepting_it_counts_the_row_as_unchecked(
        self, stores, type_, value, placeholder, wrong
    ):
        def table(first, second, n=0):
            rows = f"(1, {first}, {n}), (2, {second}, 0)"
            return stores.duckdb.create(f"id int, v {type_}, n int", rows)

        source, target = table(value, value), table(placeholder, value)
        hint = only_hint(source, target, *ID)
        answer = following(hint, source, target, *ID)
        assert (hint["cause"], answer.breaks) == ("unavailable_value", {})
        assert (answer.json["assurance"], "is not checked" in answer.said) == ("approximate", True)
        levels = {"exact": 1, "normalised": 0, "within_tolerance": 0, "unchecked": 1}
        assert answer.json["levels"] == levels
        shown = diff(source, target, *ID, "--profile", "hinted.yaml", as_json=False).stdout
        assert "not checked" in shown.splitlines()[0]
        damaged = following(hint, source, table(placeholder, wrong, n=1), *ID)
        assert damaged.json["columns"] == {"n": 1, "v": 1}
        assert following(hint, target, source, *ID).breaks == {"field_divergence": 1}

    def test_it_cannot_excuse_a_value_that_rows_are_matched_by(self, stores):
        table = csv_of(stores, ["a"])
        write_profile(columns={"v": {"unavailable_values": [PLACEHOLDER]}})
        for flags in (("--key", "v"), ("--mode", "bag")):
            assert "cannot apply" in diff(table, table, *flags, "--profile", "mine.yaml").refusal


class TestKeys:
    def table(self, stores, keys, last="d"):
        rows = zip(keys, ["a", "b", "c", last], strict=True)
        return stores.csv.create("id,v\n" + "".join(f'"{key}",{v}\n' for key, v in rows))

    @pytest.mark.parametrize(
        ("keys", "copied", "line"),
        [
            ("wxyz", "WXYZ", "case_fold: true"),
            ("wxyz", ["w ", "x ", "y", "z"], 'trim: "right"'),
            (["007", "010", "1", "020"], [7, 10, 1, 20], 'cast: "decimal"'),
            ([1, 2, 3, 4], [100, 200, 300, 400], "target_factor: 0.01"),
            (DAYS, [47498, 47499, 25570, 61], 'epoch: "spreadsheet"'),
        ],
    )
    def test_a_rule_for_the_key_pairs_the_rows(self, stores, keys, copied, line):
        source, target = self.table(stores, keys), self.table(stores, copied)
        hint = only_hint(source, target, *ID, "--range-rows", 2)
        assert (hint["cause"], line in hint["profile"]) == ("key_differs", True)
        assert following(hint, source, target, *ID).breaks == {}
        damaged = self.table(stores, copied, last="e")
        assert following(hint, source, damaged, *ID).breaks == {"field_divergence": 1}

    def test_keys_in_another_spelling_are_named_even_if_other_columns_differ_too(self, stores):
        source = stores.parquet.save({"id": range(999), "v": range(999)})
        target = stores.json.create(json.dumps([{"id": str(n), "v": str(n)} for n in range(999)]))
        first = only_hint(source, target, *ID)
        [second] = following(first, source, target, *ID).json["hints"]
        assert (first["cause"], second["cause"]) == ("key_differs", "number_format")
        both = {"profile": first["profile"] + second["profile"].removeprefix("columns:\n")}
        assert following(both, source, target, *ID).breaks == {}

    def test_new_keys_are_left_out(self, stores):
        source, target = self.table(stores, [1, 2, 3, 4]), self.table(stores, [9, 5, 8, 6])
        message = only_hint(source, target, *ID)["message"]
        assert "4 missing rows can be paired with phantom rows that differ only in id" in message
        flags = "--exclude", "id", "--mode", "bag"
        assert all(" ".join(flag) in message for flag in (flags[:2], flags[2:]))
        assert diff(source, target, *flags).breaks == {}
        damaged = self.table(stores, [9, 5, 8, 6], last="e")
        assert diff(source, damaged, *flags).breaks == {"missing": 1, "phantom": 1}

    def test_rows_that_differ_in_more_get_no_hint(self, stores):
        source, target = self.table(stores, "wxyz"), self.table(stores, "wxyq", last="e")
        assert diff(source, target, *ID).json["hints"] == []


def test_no_hint_shows_a_sensitive_value(stores):
    source = stores.csv.create(
        "id,pin,v\nsecret1,kept,1\nsecret2,kept,2\na,old,3\nb,old,4\nc,old,5\n"
    )
    rows = "SECRET1,kept,1\nSECRET2,kept,2\na,hush,3\nb,hush,4\nc,hush,5\nTotal,,15\n"
    target = stores.csv.create(f"id,pin,v\n{rows}")
    write_project(source, {"copy": target}, key=["id"], sensitive=["id", "pin"])
    [hint] = recon("run", "orders", "--json").json["hints"]
    assert (hint["cause"], hint["profile"]) == ("key_differs", None)
    assert not any(word in str(hint).lower() for word in ("secret", "hush", "total"))


ODD_TEXTS = [
    "$5",
    "(7)",
    "5-",
    "€",
    "\\N",
    " ",
    "Total",
    "47498",
    "1e999",
    "NaN",
    '"',
    "\x85",
    "\0",
]


@pytest.mark.parametrize("kind", EDGES)
def test_hints_can_be_drawn_from_any_values_and_their_lines_are_a_profile(stores, kind):
    draw, edges = random.Random(kind), [*EDGES[kind], None]
    for key in ("id", "v", "v"):
        texts = draw.sample([*ODD_TEXTS, *EDGES["text"]], 3)
        source = [(n, draw.choice(edges)) for n in range(8)]
        target = [(n, draw.choice(texts)) for n in range(8)]
        sides = [
            stores.parquet.write({"id": "integer", "v": kind}, source),
            stores.csv.write({"id": "integer", "v": "text"}, target),
        ]
        draw.shuffle(sides)
        answer = diff(*sides, "--key", key, "--header", "first")
        assert answer.breaks
        for hint in (hint for hint in answer.json["hints"] if hint["profile"]):
            after = following(hint, *sides, "--key", key, "--header", "first")
            assert sum(after.breaks.values()) <= sum(answer.breaks.values())


def test_a_row_to_skip_can_name_its_table():
    for folder, last in (("a", ""), ("b", "Total,5\n")):
        Path(folder).mkdir()
        for table in ("paid", "owed"):
            Path(folder, f"{table}.csv").write_text(f"id,v\n1,5\n{last}")
    write_profile(target_skip_rows=[{"paid.id": "Total"}])
    tables = diff("a", "b", "--schema", ".", *ID, "--profile", "mine.yaml").json["tables"]
    assert (tables["paid"]["outcome"], tables["owed"]["outcome"]) == ("passed", "failed")


def test_the_advice_to_exclude_a_key_quotes_a_name_that_has_a_comma(stores):
    source, target = (
        stores.csv.create(f'"a,b",v\n{first},red\n{second},blue\n')
        for first, second in (("k", "m"), ("x1", "zz"))
    )
    assert """--exclude '"a,b"',""" in only_hint(source, target, "--key", '"a,b"')["message"]
    assert diff(source, target, "--exclude", '"a,b"', "--mode", "bag").exit == 0
