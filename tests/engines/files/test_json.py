import gzip
import json
from pathlib import Path

import pytest

from tests.command import diff

ID = "--key", "id"
ROWS = [{"id": 1, "name": "Zoë", "day": "2030-01-31"}, {"id": 2, "name": None}]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
SAVED = {
    "lines": LINES,
    "CRLF and blank lines": LINES.replace("\n", "\r\n\r\n"),
    "byte-order mark": "\ufeff" + LINES,
    "UTF-16": LINES.encode("utf-16"),
    "Windows-1252": LINES.encode("cp1252"),
    "gzip": gzip.compress(LINES.encode()),
    "array": json.dumps(ROWS),
    "indented array": json.dumps(ROWS, indent=2),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "day first": LINES.replace("2030-01-31", "31/01/2030"),
    "other spelling of names": LINES.replace("name", "Name"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_equals_the_table(stores, way):
    table = stores.parquet.create(
        "id int, name text, day date", "(1,'Zoë','2030-01-31'), (2,NULL,NULL)"
    )
    assert diff(table, stores.json.create(SAVED[way]), *ID).breaks == {}


def test_documents_that_straddle_the_blocks_of_a_long_array_are_read_whole(stores):
    rows = [{"id": n, "v": "x" * (n % 97), "f": n + 0.5} for n in range(40_000)]
    table = stores.parquet.save({name: [row[name] for row in rows] for name in rows[0]})
    assert diff(table, stores.json.create(json.dumps(rows, indent=1)), *ID).breaks == {}


def test_each_value_keeps_its_own_type_between_two_files(stores):
    source = stores.json.create('{"id":1,"v":2} {"id":2,"v":2.5} {"id":3,"v":{"a":1,"a":2}}')
    target = stores.json.create('{"id":1,"v":2.0} {"id":2,"v":"2.5"} {"id":3,"v":{"a":2}}')
    assert [s["key"]["id"] for s in diff(source, target, *ID).json["samples"]] == ["2", "3"]


def test_text_spells_a_decimal_but_not_an_integer(stores):
    table = stores.parquet.create("id int, d decimal(9, 2), n int", "(1, 2.5, 2)")
    assert diff(table, stores.json.create('{"id":1,"d":"2.50","n":"2"}'), *ID).json["columns"] == {
        "n": 1
    }


def test_a_field_on_one_side_only_is_unpaired_unless_it_is_always_null(stores):
    plain = stores.json.create('{"id":1}')
    assert diff(plain, stores.json.create('{"id":1,"x":null}'), *ID).breaks == {}
    assert diff(plain, stores.json.create('{"id":1,"x":0}'), *ID).codes == ["unpaired_column"]


def test_ambiguous_dates_are_refused_until_an_option_settles_them(stores):
    table = stores.parquet.create("id int, day date", "(1, '2030-03-04')")
    file = stores.json.create('{"id": 1, "day": "03/04/2030"}')
    assert "--date-order" in diff(table, file, *ID).refusal
    assert diff(table, file, *ID, "--date-order", "mdy").breaks == {}


def test_a_blank_file_is_named_beside_the_rows_that_it_lacks(stores):
    answer = diff(stores.parquet.save({"id": [1]}), stores.json.create("\n"), *ID)
    assert (answer.breaks, answer.codes) == ({"missing": 1}, ["ignored_files"])


def test_hive_partitions_are_fields(stores):
    Path("lake/n=07").mkdir(parents=True)
    Path("lake/n=07/part.jsonl").write_text('{"id": 1}\n')
    assert diff(stores.parquet.save({"id": [1], "n": [7]}), "lake", *ID).breaks == {}


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ('{"id":1}\n{"id":2,\n', "line 3: this is not valid JSON"),
        ('[{"id":1},\n{"id":2}', "expected a comma or the end of the array"),
        ('{"id":1}\n{id:2}\n' + '{"id":3}\n' * 50, "line 2: this is not valid JSON"),
        ('{"id":1}\n[1]', "line 2: each row must be an object"),
        ('// orders\n{"id":1}', "no comments"),
        ('```json\n{"id":1}\n```', "Markdown fence"),
        ('[{"id":1},\n]', "comma after the last item"),
        ("{'id': 1}", "needs double quotes"),
        ('{"id":1,"id":2}', "the field 'id' twice"),
    ],
)
def test_a_broken_file_is_refused_with_the_place_and_cause(stores, saved, cause):
    assert cause in diff(stores.parquet.save({"id": [1]}), stores.json.create(saved), *ID).refusal


@pytest.mark.parametrize(
    ("first", "second", "flags"),
    [
        ('"name": "x"', '"Name": "y"', ()),
        ('"NAME": "x"', '"Name": "y"', ()),
        ('"a": {"b": "x"}', '"A": {"b": "y"}', ("--map", "name=a.b")),
    ],
)
def test_a_chosen_field_that_is_spelled_two_ways_gives_no_verdict(stores, first, second, flags):
    table = stores.sqlite.create("id int PRIMARY KEY, name text", "(1, 'x'), (2, NULL)")
    documents = stores.json.create(f'{{"id": 1, {first}, "more": 1}}\n{{"id": 2, {second}}}\n')
    answer = diff(table, documents, "--columns", "name", *flags)
    assert (answer.exit, answer.codes[0]) == (3, "unpaired_column")
    assert second.split('"')[1] in answer.said
    assert "more" not in answer.said
