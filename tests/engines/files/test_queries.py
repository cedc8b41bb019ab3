"""A query over files."""

import bz2
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.command import diff
from tests.tables import EDGES

ID = "--key", "id"
TOTALS = "SELECT id::INT AS id, sum(amount::DECIMAL(18, 2)) AS total FROM file GROUP BY ALL"


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


@pytest.mark.parametrize("form", ["csv", "xlsx", "json", "parquet", "delta", "iceberg"])
def test_a_query_over_any_format_is_compared(stores, form):
    rows = [(1, Decimal("0.10")), (1, Decimal("0.20")), (2, Decimal("7.00"))]
    file = stores[form].write({"id": "integer", "amount": "decimal"}, rows)
    for last, breaks in (("7", {}), ("7.01", {"field_divergence": 1})):
        totals = stores.parquet.save({"id": [1, 2], "total": [Decimal("0.3"), Decimal(last)]})
        assert diff(file, totals, *ID, "--query", TOTALS).breaks == breaks


@pytest.mark.parametrize("form", ["parquet", "json", "csv"])
def test_every_edge_value_comes_through_a_query_unchanged(stores, form):
    kinds = {"id": "integer"} | {f"a_{kind}": kind for kind in EDGES}
    if form == "json":  # its floats together need more than 38 digits, so they would be JSON
        del kinds["a_float"]
    columns = [[*EDGES[kind], None] for kind in list(kinds.values())[1:]]
    rows = [(n, *(column[n % len(column)] for column in columns)) for n in range(21)]
    table, file = stores.parquet.write(kinds, rows), stores[form].write(kinds, rows)
    assert diff(table, file, *ID, "--target-query", "SELECT * FROM file").breaks == {}


def test_types_that_duckdb_would_cut_keep_every_digit(stores):
    def table(last):
        moments = pa.array([last], pa.timestamp("ns", "Asia/Tokyo"))
        nested = pa.StructArray.from_arrays([moments], ["at"])
        clocks = pa.array([last], pa.time64("ns"))
        return stores.parquet.save({"id": [1], "at": moments, "time": clocks, "nested": nested})

    query = "--query", "FROM file"
    assert diff(table(1001), table(1001), *ID, *query).breaks == {}
    assert diff(table(1001), table(1000), *ID, *query).json["columns"].keys() == {
        "at",
        "time",
        "nested",
    }


def test_parts_are_one_table_named_as_its_folder(stores):
    parts = [{"v": [1]}, {"v": [Decimal("0.25")], "at": [date(2030, 1, 1)]}]
    for n, columns in enumerate([*parts, {"v": [2**62], "at": [datetime(2030, 1, 1, 5)]}]):
        Path(f"orders/id={n}").mkdir(parents=True)
        pq.write_table(pa.table(columns), f"orders/id={n}/0.parquet")
    table = stores.parquet.create(
        'id int, v decimal(30, 2), "at" timestamp',
        f"(0, 1, NULL), (1, 0.25, '2030-01-01'), (2, {2**62}, '2030-01-01 05:00')",
    )
    assert diff("orders/", table, *ID, "--query", "SELECT * FROM orders").breaks == {}


@pytest.mark.slow
def test_a_folder_in_a_bucket_can_be_queried(stores):
    for n in (1, 2):
        stores.s3.put(f"queried/id={n}/0.csv.bz2", bz2.compress(b"amount\n0.25\n1\n"))
    totals = stores.parquet.save({"id": [1, 2], "total": [Decimal("1.25"), Decimal(1)]})
    answer = diff(stores.s3.place("queried"), totals, *ID, "--query", TOTALS)
    assert answer.breaks == {"field_divergence": 1}


def test_a_column_that_sql_cannot_hold_is_refused_only_if_it_is_used(stores):
    file = stores.parquet.save({"id": [1], "v": [Decimal("1" * 50)]})
    assert "every value of 'v'" in diff(file, file, *ID, "--query", "FROM file").refusal
    ids = stores.parquet.save({"id": [1]})
    assert diff(file, ids, *ID, "--query", "SELECT id FROM file").breaks == {}


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM file",
        "SELECT id, v::DECIMAL(9, 2) AS v, CAST(day AS DATE) AS day FROM file",
        "SELECT * REPLACE (v::DOUBLE AS v) FROM file WHERE v::DOUBLE > 0",
    ],
)
def test_cells_are_read_in_the_formats_of_their_file(stores, query):
    file = write("rows.csv", "id;v;day\n1;1.234;31.01.2030\n2;0,5;01.02.2030\n")
    table = stores.parquet.create(
        "id int, v decimal(9, 2), day date", "(1, 1234, '2030-01-31'), (2, 0.5, '2030-02-01')"
    )
    answer = diff(file, table, *ID, "--query", query)
    assert answer.breaks == {}
    assert "decimal commas in v" in answer.said


def test_a_column_in_a_locales_format_is_not_both_cast_and_text():
    file = write("rows.csv", "id;v\n1;1.234\n2;0,5\n")
    query = "SELECT * FROM file WHERE v::DOUBLE > 2"
    assert "Cast it wherever" in diff(file, file, *ID, "--query", query).refusal


def test_the_fields_of_documents_keep_their_types(stores):
    file = stores.json.create(
        '{"id": {"$numberLong": "1"}, "at": {"$date": "2030-01-01T05:00:00Z"}, "a": {"b": [1, 2]}}'
    )
    query = """SELECT id + 1 AS id, hour("at") AS hour, (a->'b'->1)::INT AS b FROM file"""
    table = stores.parquet.save({"id": [2], "hour": [5], "b": [2]})
    assert diff(file, table, *ID, "--query", query, "--extended-json").breaks == {}


def test_a_field_that_is_nested_too_deeply_is_refused_if_it_is_used(stores):
    file = stores.json.create('{"id": 1, "v": ' + "[" * 600 + "]" * 600 + "}")
    assert "every value of 'v'" in diff(file, file, *ID, "--query", "FROM file").refusal


def test_a_filter_applies_to_the_result(stores):
    file, table = write("rows.csv", "n\n1\n2\n"), stores.parquet.save({"id": [2, 3]})
    query = "--query", "SELECT n AS id FROM rows"
    assert diff(file, table, *ID, *query, "--where", "id > 1").breaks == {"phantom": 1}


def test_unread_files_still_rule_out_a_verdict():
    write("lake/0.csv", "id\n1\n")
    write("lake/1.txt", "id\n2\n")
    answer = diff("lake", "lake/0.csv", *ID, "--query", "FROM file")
    assert (answer.exit, answer.codes) == (3, ["unread_files"])


def test_renaming_the_columns_does_not_confirm_a_header(stores):
    file, table = write("rows.csv", "1,a\n2,b\n"), stores.parquet.save({"id": [2], "v": ["b"]})
    query = "--query", "FROM file AS renamed (id, v)"
    assert diff(file, table, *ID, *query).codes[0] == "header_in_doubt"
    assert diff(file, table, *ID, *query, "--header", "none").breaks == {"missing": 1}


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT * FROM orders", "The table is named `file`"),
        ("SELECT total FROM file", "The columns are: id, v"),
        ("SELECT sum(v) FROM file", "text until cast"),
        ("SELECT * FROM 'other.csv'", "`file`"),
        ("SELECT * FROM read_csv('other.csv')", "only the table `file`"),
        ("COPY file TO 'other.csv'", "one SELECT"),
        ("SELECT 1; SELECT 2", "one SELECT"),
        ("SELEC 1", "syntax error"),
    ],
)
def test_a_wrong_query_is_refused_with_its_cause(query, cause):
    file, other = write("rows.csv", "id,v\n1,2\n"), write("other.csv", "id\n1\n")
    assert cause in diff(file, file, *ID, "--query", query).refusal
    assert Path(other).read_text() == "id\n1\n"


def test_a_failed_cast_does_not_show_a_sensitive_value():
    file = write("rows.csv", "id,v\n1,s3cret\n")
    query = "--query", "SELECT id, v::INT AS v FROM file"
    assert "s3cret" not in diff(file, file, *ID, *query, "--sensitive", "v").refusal
