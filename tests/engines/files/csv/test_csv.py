import csv
import gzip
import random

import pytest

from recon_assets.engines.files.csv import table as csv_table
from recon_assets.spec.request import Tuning
from tests.command import diff

ID = "--key", "id"
CLEAN = 'id,amount,payee,paid\n1,1234.50,Zoë,2030-01-31\n2,-7.25,"a, ""b""",2030-02-01\n'


@pytest.fixture
def table(stores):
    return stores.parquet.create(
        "id int, amount decimal(9, 2), payee text, paid date",
        "(1, 1234.5, 'Zoë', '2030-01-31'), (2, -7.25, 'a, \"b\"', '2030-02-01')",
    )


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.rstrip(),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title and blank rows": "Payments\n\n" + CLEAN.replace("\n2", "\n\n,,,\n2") + "\n\n",
    "blank columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "header case and spaces": CLEAN.replace("id,amount", " ID , Amount"),
    "tabs": 'id\tamount\tpayee\tpaid\n1\t1,234.50\tZoë\t1/31/2030\n2\t-7.25\ta, "b"\t2/1/2030\n',
    "semicolons": 'id;amount;payee;paid\n1;1 234,5;Zoë;31.01.2030\n2;-7,25;a, "b";01.02.2030\n',
    "month names": CLEAN.replace("2030-01-31", "31 Jan 2030").replace("2030-02-01", "1-feb-2030"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gives_the_digest_of_the_table(stores, table, way):
    answer = diff(table, stores.csv.create(SAVED[way]), *ID)
    assert (answer.breaks, answer.json["rows"]["target"]) == ({}, 2)


def test_skipped_rows_are_counted(stores, table):
    answer = diff(table, stores.csv.create("Payments\n\n" + CLEAN + ",,,\n"), *ID)
    assert "3 rows skipped" in answer.said


def test_an_unquoted_empty_cell_is_null_and_a_quoted_one_is_empty_only_in_text(stores):
    source = stores.parquet.create("id int, s text, n int", "(1, NULL, NULL), (2, '', NULL)")
    assert diff(source, stores.csv.create('id,s,n\n1,,\n2,"",""\n'), *ID).breaks == {}
    assert diff(source, stores.csv.create('id,s,n\n1,"",\n2,,\n'), *ID).json["columns"] == {"s": 2}


def test_two_files_compare_as_text(stores):
    source, target = stores.csv.create("id,v\n1,1.0\n"), stores.csv.create("id,v\n1,1.00\n")
    assert diff(source, target, *ID).breaks == {"field_divergence": 1}


def test_a_cell_is_never_cut_to_the_scale_of_the_other_side(stores):
    source = stores.parquet.create(
        "id int, v decimal(9, 2), n int", "(1, 1.10, 1), (2, 1.10, NULL)"
    )
    target = stores.csv.create("id,v,n\n1,1.1001,1.5\n2,1.10000,n/a\n")
    assert diff(source, target, *ID).json["columns"] == {"n": 2, "v": 1}


@pytest.mark.parametrize(
    ("column", "value", "cell", "option", "right", "wrong"),
    [
        ("date", "'2030-04-03'", "03/04/2030", "--date-order", "dmy", "mdy"),
        ("decimal(9, 3)", "1234", '"1,234"', "--decimal-mark", "point", "comma"),
    ],
)
def test_an_ambiguous_column_is_refused_until_an_option_settles_it(
    stores, column, value, cell, option, right, wrong
):
    sides = stores.parquet.create(f"id int, v {column}", f"(1, {value})")
    sides = sides, stores.csv.create(f"id,v\n1,{cell}\n")
    refusal = diff(*sides, *ID).refusal
    assert "'v'" in refusal
    assert option in refusal
    assert diff(*sides, *ID, option, right).breaks == {}
    assert diff(*sides, *ID, option, wrong).breaks == {"field_divergence": 1}


def test_the_last_row_of_a_long_file_can_settle_its_dates_and_encoding(stores):
    source = stores.parquet.create(
        "id int, day date, s text",
        "SELECT n, '2030-03-04', 'e' FROM range(200000) t(n)",
        "INSERT INTO t VALUES (-1, '2030-03-13', 'é')",
    )
    lines = ["id,day,s", *(f"{n},03/04/2030,e" for n in range(200_000)), "-1,03/13/2030,é"]
    assert diff(source, stores.csv.create("\n".join(lines), "cp1252"), *ID).breaks == {}


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("", "is empty"),
        ('id,v\n1,a\n2,"b\n3,c\n', "line 3: a quote is never closed"),
        ("id,v\n1,a\n2,b\n3,c,d\n", "line 4: the header has 2 cells and this row has 3"),
        ("```csv\nid,v\n1,a\n```\n", "line 4: this is not a row. Remove the Markdown fence"),
        ("id,v,v\n1,a,b\n", "2 columns named 'v'"),
        (gzip.compress(b"id,v\n1,a\n" * 99, mtime=0)[:-9], "truncated"),
    ],
)
def test_a_broken_file_is_refused_with_the_place_and_cause(stores, saved, cause):
    broken = stores.csv.create(saved)
    assert cause in diff(broken, broken, *ID).refusal


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_cells_of_many_lines_are_whole_wherever_a_block_ends(stores, monkeypatch, ending):
    draw = random.Random(1)
    pieces = ["a", '"', '""', ",", ending, ending * 40]
    rows = [(n, "".join(draw.choices(pieces, k=draw.randrange(12)))) for n in range(300)]
    text = "".join(f'{n},"{cell.replace(chr(34), chr(34) * 2)}"{ending}' for n, cell in rows)
    table = stores.parquet.write({"id": "integer", "v": "text"}, rows)
    monkeypatch.setattr(Tuning, "batch_bytes", 37)
    monkeypatch.setattr(csv_table, "_AHEAD_CHARACTERS", 11)
    assert diff(table, stores.csv.create(f"id,v{ending}{text}"), *ID).breaks == {}


def test_a_long_cell_is_read_and_the_process_keeps_its_own_limit(stores):
    source, target = (stores.csv.create(f'id,v\n1,"{"x" * 200_000}{end}"\n') for end in "ab")
    assert diff(source, target, *ID).breaks == {"field_divergence": 1}
    with pytest.raises(csv.Error, match="field limit"):
        list(csv.reader(["x" * 200_000]))


@pytest.mark.parametrize(("other", "assumed"), [("2.500", True), ("2.5", False)])
def test_a_point_that_could_mark_thousands_is_reported_as_a_guess(stores, other, assumed):
    source = stores.parquet.create("id int, v decimal(9, 3)", "(1, 1.234), (2, 2.5)")
    answer = diff(source, stores.csv.create(f"id,v\n1,1.234\n2,{other}\n"), *ID)
    guessed = " ".join(answer.json["accounts"]["target"]["guessed"])
    assert (answer.breaks, "a decimal point in v" in guessed) == ({}, assumed)


@pytest.mark.parametrize("first_local", [0, 150, 299])
def test_a_local_format_is_read_wherever_it_first_appears(stores, monkeypatch, first_local):
    source = stores.parquet.create(
        "id int, amount decimal(9, 2)", "SELECT n, n + 1000 FROM range(300) t(n)"
    )
    amounts = [f"1.{n:03},00" if n >= first_local else n + 1000 for n in range(300)]
    amounts[7] = 0
    text = "id;amount\n" + "".join(f"{n};{amount}\n" for n, amount in enumerate(amounts))
    monkeypatch.setattr(Tuning, "batch_bytes", 200)
    answer = diff(source, stores.csv.create(text), *ID)
    assert (answer.breaks, answer.json["rows"]["target"]) == ({"field_divergence": 1}, 300)
    assert "decimal commas in amount" in answer.said


def test_plain_decimals_in_earlier_blocks_settle_a_later_one(stores, monkeypatch):
    source = stores.parquet.create(
        "id int, v decimal(9, 3)", "SELECT n, if(n < 299, 2.5, 1.234) FROM range(300) t(n)"
    )
    text = "id;v\n" + "".join(f"{n};2.5\n" for n in range(299)) + "299;1.234\n"
    monkeypatch.setattr(Tuning, "batch_bytes", 200)
    assert diff(source, stores.csv.create(text), *ID).breaks == {}


def test_a_byte_order_mark_that_starts_a_later_row_is_data(stores, monkeypatch):
    monkeypatch.setattr(Tuning, "batch_bytes", 1)
    source, target = (stores.csv.create(f"v,id\na,1\n{mark}b,2\n") for mark in ("", "\ufeff"))
    assert diff(source, target, *ID).breaks == {"field_divergence": 1}
