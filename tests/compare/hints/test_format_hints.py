"""Hints for one value in two spellings, where a side declares no type for it."""

import json
import random
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from tests.command import diff
from tests.compare.hints.hinted import ID, csv_of, following, only_hint
from tests.projects import write_profile

DAYS = ["2030-01-15", "2030-03-04", "2030-12-31"]
MOMENTS = ["2030-01-15 13:30:00", "2030-03-04 00:00:01", "2030-12-31 08:00:00"]
SUMS = ["1234.5", "-7000.25", "1000000"]
UUIDS = [f"0000000{n}-0000-4000-8000-00000000abcd" for n in range(3)]


def json_of(stores, values):
    return stores.json.create(json.dumps([{"id": n, "v": v} for n, v in enumerate(values)]))


def sheet_of(stores, values):
    return stores.xlsx.create(rows=[["id", "v"], *map(list, enumerate(values))])


def collection_of(stores, values):
    return stores.mongodb.create([{"_id": n, "v": v} for n, v in enumerate(values)])


def table_of(stores, values):
    return stores.parquet.save({"id": range(len(values)), "v": values})


def assert_accepts_only_that(hint, source, save, copied, wrong, *flags):
    assert following(hint, source, save(copied), *ID, *flags).breaks == {}
    damaged = following(hint, source, save([wrong, *copied[1:]]), *ID, *flags)
    assert [[*sample["key"].values()] for sample in damaged.json["samples"]] == [["0"]]


# The source's values, the copy's, the cast, and a wrong first value in the copy's own form.
LOCAL_DATES = [
    (DAYS, ["15/01/2030", "04/03/2030", "31/12/2030"], "date", "16/01/2030"),
    (DAYS, ["1/15/2030", "3/4/2030", "12/31/2030"], "date", "1/16/2030"),
    (DAYS, ["15.01.2030", "04.03.2030", "31.12.2030"], "date", "15.02.2030"),
    (DAYS, ["2030/01/15", "2030/03/04", "2030/12/31"], "date", "2031/01/15"),
    (DAYS, ["15 Jan 2030", "Mar 4, 2030", "31 December 2030"], "date", "15 Jun 2030"),
    (DAYS, ["20300115", "20300304", "20301231"], "date", "20300116"),
    (
        MOMENTS,
        ["1/15/2030 1:30 PM", "3/4/2030 12:00:01 AM", "12/31/2030 8:00 AM"],
        "timestamp",
        "1/15/2030 1:30 AM",
    ),
]
LOCAL_NUMBERS = [
    (SUMS, ["1234,5", "-7000,25", "1000000,0"], "decimal", "1234,6"),
    (SUMS, ["1,234.5", "-7,000.25", "1,000,000"], "decimal", "12,345"),
    (SUMS, ["1.234,5", "-7.000,25", "1.000.000"], "decimal", "1.234,05"),
    (SUMS, ["1 234.5", "-7 000.25", "1 000 000"], "decimal", "1 234"),
]
PLAIN = [
    (DAYS, [f"{day} 00:00:00" for day in DAYS], "timestamp", "2030-01-15 00:00:01"),
    (MOMENTS, [f"{at.replace(' ', 'T')}Z" for at in MOMENTS], "timestamp", "2030-01-15T13:30:01Z"),
    (SUMS, ["1234.50", "-7.00025e3", "1e6"], "decimal", "1234.51"),
    (["13:30", "08:00"], ["13:30:00", "08:00:00"], "time", "13:30:01"),
    (["true", "false"], ["t", "f"], "boolean", "f"),
    (UUIDS, [text.replace("-", "") for text in UUIDS], "uuid", "0" * 32),
    (['{"a":1,"b":2}', "[1,2]"], ['{"b": 2, "a": 1}', "[1, 2]"], "json", '{"b": 1, "a": 2}'),
    (["{a,b}", "{c}"], ['["a","b"]', '["c"]'], "list", '["b","a"]'),
]
CAUSES = dict.fromkeys(("date", "timestamp", "time"), "date_format") | {"decimal": "number_format"}


@pytest.mark.parametrize(
    ("save", "values", "copied", "cast", "wrong"),
    [
        *((save, *row) for save in (csv_of, sheet_of) for row in LOCAL_NUMBERS),
        *((save, *row) for save in (csv_of, sheet_of, json_of) for row in LOCAL_DATES),
        *((save, *row) for save in (csv_of, json_of, table_of) for row in PLAIN),
    ],
)
def test_a_cast_accepts_the_spelling_and_still_finds_a_real_difference(
    stores, save, values, copied, cast, wrong
):
    source = save(stores, values)
    hint = only_hint(source, save(stores, copied), *ID)
    assert hint["cause"] == CAUSES.get(cast, "value_format")
    assert hint["profile"] == f'columns:\n  v: {{cast: "{cast}"}}\n'
    assert_accepts_only_that(hint, source, lambda some: save(stores, some), copied, wrong)


@pytest.mark.parametrize("save", [json_of, collection_of])
@pytest.mark.parametrize(
    ("values", "copied", "wrong"),
    [
        ([1, 2.5, None], ["1", "2.50", None], "1.1"),
        ([True, False], ["true", "false"], "false"),
        ([{"a": 1}, {"b": [2]}], ['{"a": 1}', '{"b": [2]}'], '{"a": "1"}'),
        ([5, 6], ["$5", "$6"], "$6"),
        ([47498, 47499], ["2030-01-15", "2030-01-16"], "2030-01-16"),
        ([12.5, -7.25], [1250, -725], 1251),
        (["open", "shut"] * 2, [1, 2] * 2, 2),
        ([True, False] * 2, ["Y", "N"] * 2, "N"),
        (["a ", "b ", 1], ["a", "b", 1], "A"),
    ],
)
def test_a_field_with_another_type_in_each_set_of_documents(stores, save, values, copied, wrong):
    source = save(stores, values)
    hint = only_hint(source, save(stores, copied), *ID)
    assert_accepts_only_that(hint, source, lambda some: save(stores, some), copied, wrong)


@pytest.mark.parametrize(
    ("values", "copied", "wrong"),
    [
        ([date(2030, 1, 15), date(2030, 3, 4)], DAYS[:2], "2030-01-16"),
        ([Decimal("1.50"), Decimal(2)], ["1.5", "2"], "1.51"),
        ([0.1, 2.0], ["0.1", "2"], "0.11"),
        ([True, False], ["true", "false"], "false"),
    ],
)
def test_a_collection_that_holds_a_typed_column_as_text(stores, values, copied, wrong):
    source = table_of(stores, values)
    hint = only_hint(source, collection_of(stores, copied), *ID)
    assert_accepts_only_that(hint, source, lambda some: collection_of(stores, some), copied, wrong)


@pytest.mark.parametrize(
    ("values", "copied", "cause", "wrong"),
    [
        (["1.2351", "17.896"], ["1,24", "17,9"], "rounding", "1,23"),
        (MOMENTS[:2], ["15.01.2030 16:30", "04.03.2030 03:00:01"], "time_offset", MOMENTS[0]),
        (MOMENTS[:2], ["2030-01-15T10:30Z", "2030-03-03T21:00:01Z"], "time_offset", MOMENTS[0]),
    ],
)
def test_a_second_cause_is_found_behind_the_spelling(stores, values, copied, cause, wrong):
    source = csv_of(stores, values)
    hint = only_hint(source, csv_of(stores, copied), *ID)
    assert hint["cause"] == cause
    assert_accepts_only_that(hint, source, lambda some: csv_of(stores, some), copied, wrong)


@pytest.mark.parametrize(
    ("values", "copied", "flag", "wrong"),
    [
        (
            ["2030-03-04", "2030-05-06"],
            ["04/03/2030", "06/05/2030"],
            "--date-order dmy",
            "03/04/2030",
        ),
        (
            ["2030-03-04", "2030-05-06"],
            ["03/04/2030", "05/06/2030"],
            "--date-order mdy",
            "04/03/2030",
        ),
        (["1234", "5678"], ["1,234", "5,678"], "--decimal-mark point", "1,235"),
        (["1.2340", "5.6780"], ["1,234", "5,678"], "--decimal-mark comma", "1,235"),
    ],
)
def test_the_hint_names_the_flag_that_an_ambiguous_file_needs(stores, values, copied, flag, wrong):
    source = csv_of(stores, values)
    hint = only_hint(source, csv_of(stores, copied), *ID)
    assert flag in hint["message"]
    flags = flag.split()
    assert_accepts_only_that(hint, source, lambda some: csv_of(stores, some), copied, wrong, *flags)


def test_a_query_over_a_file_gets_the_same_hint(stores):
    values, copied, _, _ = LOCAL_DATES[0]
    sides, flags = (csv_of(stores, values), csv_of(stores, copied)), (*ID, "--query", "FROM file")
    assert following(only_hint(*sides, *flags), *sides, *flags).breaks == {}


def test_a_folder_of_files_gets_the_same_hint(stores):
    values, copied, _, _ = LOCAL_DATES[0]
    Path("parts").mkdir()
    for n, day in enumerate(copied):
        Path(f"parts/{n}.csv").write_text(f"id,v\n{n},{day}\n")
    sides, flags = (csv_of(stores, values), "parts"), (*ID, "--date-order", "dmy")
    hint = only_hint(*sides, *flags)
    assert hint["cause"] == "date_format"
    assert following(hint, *sides, *flags).breaks == {}


def test_a_rule_for_all_text_does_not_hide_the_cast(stores):
    values, copied, _, _ = LOCAL_DATES[0]
    write_profile(types={"text": {"trim": "right", "unicode": "NFC"}})
    hint = only_hint(csv_of(stores, values), csv_of(stores, copied), *ID, "--profile", "mine.yaml")
    assert hint["cause"] == "date_format"


@pytest.mark.parametrize(
    ("save", "values", "copied", "kind"),
    [
        (csv_of, DAYS, ["15/01/30", "04/03/30", "31/12/30"], "date"),
        (csv_of, LOCAL_DATES[0][1], [47498, 47546, 47848], "date"),
        (collection_of, *LOCAL_DATES[0][:2], "date"),
        (json_of, *LOCAL_NUMBERS[1][:2], "number"),
    ],
)
def test_a_format_that_no_cast_reads_there_is_named_with_no_setting(
    stores, save, values, copied, kind
):
    hint = only_hint(save(stores, values), save(stores, copied), *ID)
    assert (hint["cause"], hint["profile"]) == ("unreadable_value", None)
    assert f"Text in the target that cannot be read as a {kind} explains all 3" in hint["message"]


@pytest.mark.parametrize(
    ("values", "copied"),
    [
        (["03/04/2030", "05/06/2030", "25/04/2030"], ["04/03/2030", "06/05/2030", "25/04/2030"]),
        (["03/04/2030", "05/06/2030"], ["04/03/2030", "06/05/2030"]),
        (DAYS, ["16/01/2030", "09/03/2030", "30/11/2030"]),
        (["5 kg", "6 kg"], ["5 g", "6 g"]),
        (["$5", "€6", "$7"], ["€5", "$6", "€7"]),
        (["Room 1", "Room 2"], ["Flat 1", "Flat 2"]),
        (["47498.1000001", "47499.2000003"], ["47498.1000002", "47499.2000001"]),
        (["123", "A7"], ["B12x", "A7"]),
        (["[" * 300 + "]" * 300], ["[" * 301 + "]" * 301]),
    ],
)
def test_values_that_really_differ_get_no_hint(stores, values, copied):
    assert diff(csv_of(stores, values), csv_of(stores, copied), *ID).json["hints"] == []


@pytest.mark.parametrize("seed", range(30))
def test_following_the_hint_for_any_two_spellings_leaves_fewer_breaks(stores, seed):
    draw = random.Random(seed)
    family = draw.choice([DAYS, MOMENTS, SUMS])
    forms = [family, *(row[1] for row in LOCAL_DATES + LOCAL_NUMBERS + PLAIN if row[0] == family)]
    odd = draw.sample([None, "", "n/a", "1e999", "$5", "[", "0001-01-01 00:00", 7, True], 2)
    sides = [
        draw.choice([csv_of, sheet_of, json_of])(stores, [*form, last])
        for form, last in zip(draw.sample(forms, 2), odd, strict=True)
    ]
    answer = diff(*sides, *ID)
    assert answer.exit == 1, answer.stderr
    for hint in (hint for hint in answer.json["hints"] if hint["profile"]):
        after = following(hint, *sides, *ID)
        assert sum(after.breaks.values()) < sum(answer.breaks.values())


class TestRowsThatDoNotPair:
    START = date(2030, 1, 1)

    def days(self, stores, form, rows, mark="."):
        lines = (f"{self.START + timedelta(n):{form}};{n}{mark}5\n" for n in range(rows))
        return stores.csv.create("day;v\n" + "".join(lines))

    def joined(self, hints):
        lines = (hint["profile"].removeprefix("columns:\n") for hint in hints)
        return {"profile": "columns:\n" + "".join(lines)}

    @pytest.mark.parametrize("rows", [20, 900])
    def test_a_key_of_dates(self, stores, rows):
        source, target = (self.days(stores, form, rows) for form in ("%Y-%m-%d", "%d/%m/%Y"))
        hint = only_hint(source, target, "--key", "day")
        assert (hint["cause"], 'cast: "date"' in hint["profile"]) == ("key_differs", True)
        assert following(hint, source, target, "--key", "day").breaks == {}

    @pytest.mark.parametrize("rows", [20, 900])
    def test_documents_with_every_number_as_text(self, stores, rows):
        source, target = (
            stores.json.create(json.dumps([{"id": how(n), "v": how(n / 4)} for n in range(rows)]))
            for how in (lambda number: number, str)
        )
        first = only_hint(source, target, *ID)
        [second] = following(first, source, target, *ID).json["hints"]
        assert (first["cause"], second["cause"]) == ("key_differs", "number_format")
        assert following(self.joined([first, second]), source, target, *ID).breaks == {}

    @pytest.mark.parametrize("mode", ["bag", "set"])
    def test_whole_rows_get_a_hint_for_each_column(self, stores, mode):
        source, target = self.days(stores, "%Y-%m-%d", 20), self.days(stores, "%d.%m.%Y", 20, ",")
        hints = diff(source, target, "--mode", mode).json["hints"]
        assert [hint["column"] for hint in hints] == ["day", "v"]
        assert following(self.joined(hints), source, target, "--mode", mode).breaks == {}
        shorter = self.days(stores, "%d.%m.%Y", 19, ",")
        assert following(self.joined(hints), source, shorter, "--mode", mode).breaks == {
            "missing": 1
        }
