"""Text with backslash escapes, as the real servers write it."""

import random
from pathlib import Path

import pytest

from recon_assets.spec.request import Tuning
from tests.command import diff
from tests.stores import sql
from tests.tables import EDGES

ID = "--key", "id"
ESCAPED = *ID, "--header", "none", "--escape", "backslash"
KINDS = ["decimal", "float", "timestamp", "binary", "uuid", "json", "boolean", "text"]
AWKWARD = ['"', '"a"', "\\", "\\.", "N", "\t", "\n", "\r", "\r\n", "a\r", "\b\f\v\x1a", "|", ","]


def edge_rows(*more_texts):
    values = EDGES | {"text": [*EDGES["text"], *AWKWARD, *more_texts]}
    columns = [[*values[kind], None] for kind in KINDS]
    return [(n, *(c[n % len(c)] for c in columns)) for n in range(len(columns[-1]))]


def table_in(store, *more_texts):
    return store.write({"id": "integer"} | {f"a_{k}": k for k in KINDS}, edge_rows(*more_texts))


def write(text, name="rows.tsv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


@pytest.mark.parametrize("options", ["", "(DELIMITER '|')", "(DELIMITER ',')"])
def test_what_copy_writes_equals_its_table_until_a_value_changes(stores, options):
    table = table_in(stores.postgresql)
    with stores.postgresql.connection.cursor().copy(f"COPY {table.table} TO STDOUT {options}") as c:
        file = write(b"".join(c))
    assert diff(table, file, *ESCAPED).breaks == {}
    stores.postgresql.execute(
        rf"UPDATE {table.table} SET a_text = CASE a_text WHEN '\N' THEN NULL WHEN '' THEN NULL "
        rf"WHEN E'\t' THEN '\t' WHEN E'a\r' THEN 'a' WHEN '"
        "\"a\"' THEN 'a' ELSE a_text END"
    )
    assert diff(table, file, *ESCAPED).json["columns"] == {"a_text": 5}


@pytest.mark.parametrize(
    "options",
    [
        "",
        "FIELDS TERMINATED BY ','",
        "FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"'",
        "FIELDS TERMINATED BY ';' ENCLOSED BY '\"' LINES TERMINATED BY '\\r\\n'",
        "FIELDS ENCLOSED BY '\"'",
        "LINES TERMINATED BY '\\r\\n'",
    ],
)
def test_what_into_outfile_writes_equals_its_table_until_a_value_changes(stores, options):
    table = table_in(stores.mysql, "a\0b", "\x00012")
    [(folder,)] = stores.mysql.execute("SELECT @@secure_file_priv")
    file = Path(folder, f"{sql.new_name()}.txt")
    stores.mysql.execute(f"SELECT * FROM {table.table} INTO OUTFILE '{file}' {options}")
    cast = "--cast", "a_json=json"
    assert diff(table, file, *ESCAPED, *cast).breaks == {}
    stores.mysql.execute(
        f"UPDATE {table.table} SET a_text = NULL WHERE id IN (0, 8)",  # '' and '\N'
        f"UPDATE {table.table} SET a_binary = x'fffd' WHERE id = 3",
    )
    assert diff(table, file, *ESCAPED, *cast).json["columns"] == {"a_text": 2, "a_binary": 1}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("quote", ["", '"'])
def test_rows_are_whole_wherever_a_block_ends(stores, monkeypatch, line_end, quote):
    draw = random.Random(1)
    rows = [(n, "".join(draw.choices([*AWKWARD, "é"], k=draw.randrange(9)))) for n in range(200)]
    escapes = str.maketrans({c: "\\" + c for c in "\\,\r\n" + quote})
    text = "".join(f"{n},{quote}{cell.translate(escapes)}{quote}{line_end}" for n, cell in rows)
    table = stores.parquet.write({"id": "integer", "v": "text"}, rows)
    monkeypatch.setattr(Tuning, "batch_bytes", 101)
    assert diff(table, write(text), *ESCAPED).breaks == {}


def test_a_header_and_the_end_marker_of_a_dump_are_no_rows(stores):
    table = stores.parquet.save({"id": [1, 2], "v": [None, "x"]})
    file = write("v\tid\n\\N\t1\nx\t2\n\\.\n\n")
    assert diff(table, file, *ID, "--escape", "backslash").breaks == {}


def test_a_blank_line_is_a_row_of_a_single_column(stores):
    file, bag = write("\na\n\\N\n\n"), ("--mode", "bag", *ESCAPED[2:])
    assert diff(stores.parquet.save({"v": ["", "a", None, ""]}), file, *bag).breaks == {}
    assert diff(stores.parquet.save({"v": ["a", None]}), file, *bag).exit == 1


def test_an_empty_cell_is_not_null_even_against_a_number(stores):
    table = stores.parquet.create("id int, n int", "(1, NULL), (2, NULL)")
    assert diff(table, write("1\t\\N\n2\t\n"), *ESCAPED).breaks == {"field_divergence": 1}


def test_quotes_that_a_bad_load_left_in_a_column_are_data(stores):
    answer = diff(stores.parquet.save({"id": [1], "v": ["a"]}), write('1\t"a"\n'), *ESCAPED)
    assert answer.breaks == {"field_divergence": 1}
    assert "quotes as part of the cells" in answer.said


def test_a_latin1_value_long_after_utf8_text_is_decoded_by_its_own_column(stores):
    rows = 3000
    columns = {"id": [*range(rows + 1)], "a": ["é" * 60] * (rows + 1), "b": ["e"] * rows + ["€"]}
    saved = "".join(f"{n}\t{'é' * 60}\te\n" for n in range(rows + 1)).encode()
    file = write(saved.removesuffix(b"e\n") + b"\x80\n")
    assert diff(stores.parquet.save(columns), file, *ESCAPED).breaks == {}


def test_each_column_keeps_its_own_encoding(stores):
    table = stores.parquet.save({"id": [1], "a": ["€é"], "b": ["€é"]})
    file = write(b"1\t" + "€é\t".encode() + "€é\n".encode("cp1252"))
    assert diff(table, file, *ESCAPED).breaks == {}


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("1\ta\n2\tC:\\dir\n", "row 2: a backslash starts no escape"),
        ("1\ta\\N\n", "row 1: a backslash starts no escape"),
        ("1\ta\n2\tb\\", "row 2: a backslash starts no escape"),
        ("1\ta\n2\tb\n3\n", "row 3: the first row has 2 cells and this one has 1"),
        ('1,"a"\n2,"b"\n3,"c', "never closed"),
        ("", "is empty"),
    ],
)
def test_a_broken_file_is_refused_with_the_place_and_cause(stores, saved, cause):
    table = stores.parquet.save({"id": [1], "v": ["a"]})
    assert cause in diff(table, write(saved), *ESCAPED).refusal


@pytest.mark.parametrize(
    "rows", ["1\t\\N\n", "1\tC:\\\\tmp\n", "1\ta\\\nb\n2\tc\n", '1,"a \\"b\\""\n', '1\t"a" b\n']
)
def test_without_the_flag_the_message_names_it(stores, rows):
    table = stores.parquet.save({"id": [1], "v": ["a"]})
    answer = diff(table, write(rows), *ID, "--header", "none", as_json=False)
    assert answer.exit in (1, 2)
    assert "--escape backslash" in " ".join((answer.stdout + answer.stderr).split())


@pytest.mark.parametrize("row", ["1\ta\tb\n", "1\t\\N\t\\N\n"])
def test_an_export_with_no_header_is_told_the_flag_for_that(stores, row):
    table = stores.parquet.save({"id": [1], "a": ["a"], "b": ["b"]})
    answer = diff(table, write(row), *ID, "--escape", "backslash")
    assert answer.exit in (2, 3)
    assert "--header none" in answer.stdout + answer.stderr


def test_ordinary_csv_on_the_other_side_is_pointed_out():
    answer = diff(write("1,\n", "rows.csv"), write("1\t\\N\n"), *ESCAPED[2:], "--key", "column_1")
    assert answer.breaks == {"field_divergence": 1}
    assert "Source: no cell is `\\N`" in answer.said


def test_a_windows_path_is_not_taken_for_escapes():
    file = write("id\tv\n1\tC:\\temp\\data\n")
    assert "looks_escaped" not in diff(file, file, *ID).codes
