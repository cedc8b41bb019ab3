from datetime import date, datetime, time
from pathlib import Path

import pytest

from tests.command import diff

ID = "--key", "id"


@pytest.fixture
def table(stores):
    return stores.parquet.create(
        'id int, amount decimal(9, 3), code text, paid date, "at" timestamp, t time, ok boolean',
        "(1, 1.234, '007', '2030-03-04', '2030-03-04 05:06:07.5', '12:30', true), "
        "(2, -1234.5, '7', '2030-03-13', '2030-03-04', NULL, false)",
    )


HEADER = ["ID", " Amount", "Code", "Paid", "At", "T", "OK"]
FIRST = [
    1,
    1.234,
    "007",
    date(2030, 3, 4),
    datetime(2030, 3, 4, 5, 6, 7, 500_000),
    time(12, 30),
    True,
]
SECOND = [2, "-1.234,5", 7, "13.03.2030", date(2030, 3, 4), None, False]


def test_typed_and_typed_in_cells_under_a_title_equal_the_table(stores, table):
    rows = [["Payments"], [], *([None, *row] for row in (HEADER, FIRST, [], SECOND))]
    answer = diff(table, stores.xlsx.create(empty=[], notes=[["Read me"]], March=rows), *ID)
    assert answer.breaks == {}
    assert "the sheet 'March'; decimal commas" in answer.said
    assert "3 rows skipped" in answer.said


def test_a_changed_cell_is_found(stores, table):
    book = stores.xlsx.create(a=[HEADER, [1, 1.2341, 7, *FIRST[3:]], SECOND])
    assert diff(table, book, *ID).json["columns"] == {"amount": 1, "code": 1}


def test_several_sheets_need_a_choice(stores, table):
    book = stores.xlsx.create(notes=[["a", "b"]], rows=[HEADER, FIRST, SECOND])
    assert "--sheet: notes, rows" in diff(table, book, *ID).refusal
    assert diff(table, book, *ID, "--sheet", "Rows").breaks == {}


def test_a_formula_with_no_result_is_not_taken_for_null(stores):
    book = stores.xlsx.create(a=[["id", "v"], [1, "=1+1"]])
    assert "formula in B2" in diff(stores.csv.create("id,v\n1,\n"), book, *ID).refusal


def test_a_damaged_workbook_is_refused(stores, table):
    Path("cut.xlsx").write_bytes(Path(stores.xlsx.create(a=[HEADER]).location).read_bytes()[:-99])
    assert "not a whole xlsx workbook" in diff(table, "cut.xlsx", *ID).refusal
