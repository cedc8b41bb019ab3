import gzip
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.command import diff, recon
from tests.databases import new_database, outcomes

SCRIPT = """
    CREATE TABLE customer (id int PRIMARY KEY, name text); INSERT INTO customer VALUES (1, 'a');
    CREATE TABLE sale (id int PRIMARY KEY, n int); INSERT INTO sale VALUES (1, 5), (2, 6);
"""


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        pq.write_table(pa.table(content), path)
    else:
        Path(path).write_bytes(gzip.compress(content) if path.endswith(".gz") else content)


def export(folder, last=6):
    write(f"{folder}/Customer.csv.gz", b"id,name\n1,a\n")
    write(f"{folder}/sale/part-0.parquet", {"id": [1], "n": [5]})
    write(f"{folder}/sale/part-1.parquet", {"id": [2], "n": [last]})
    write(f"{folder}/README.md", b"An export")
    return folder


def test_files_and_subfolders_pair_with_the_tables_of_a_database(stores):
    answer = diff(new_database(stores, "sqlite", SCRIPT), export("out", last=7))
    assert (answer.json["columns"], outcomes(answer)["customer"]) == ({"sale.n": 1}, "passed")
    assert answer.json["left_out"]["target"] == {"README.md": "file"}


def test_one_table_can_be_named_in_a_folder_of_tables(stores):
    answer = diff(new_database(stores, "sqlite", SCRIPT), export("out", last=7), "--table", "sale")
    assert (answer.json["columns"], answer.json["target"]["table"]) == ({"n": 1}, "out/sale")


@pytest.mark.parametrize(
    ("flags", "breaks"),
    [
        ([], {"missing": 1, "phantom": 1}),
        (["--key", "id"], {"field_divergence": 1}),
        (["--key", "sale.id"], {"field_divergence": 1}),
    ],
)
def test_two_folders_of_tables_are_compared_table_by_table(flags, breaks):
    answer = diff(export("a"), export("b", last=7), *flags)
    assert (answer.breaks, outcomes(answer)) == (breaks, {"Customer": "passed", "sale": "failed"})


@pytest.mark.parametrize("name", ["extra.avro", "sale.csv", "dump.sql"])
def test_a_file_that_may_hold_rows_is_never_passed_over(name):
    write(f"b/{name}", b"id\n1\n")
    assert diff(export("a"), export("b")).exit == 3


def test_a_folder_of_one_tables_files_stays_one_table(stores):
    for folder, split in (("a", 1), ("b", 2)):
        write(f"{folder}/sale.parquet", {"id": [1, 2, 3][:split], "n": [5, 6, 7][:split]})
        write(f"{folder}/more.parquet", {"id": [1, 2, 3][split:], "n": [5, 6, 7][split:]})
    assert diff("a", "b", "--key", "id").json["rows"] == {"source": 3, "target": 3}
    assert diff(new_database(stores, "sqlite", SCRIPT), "b", "--table", "sale").breaks == {
        "phantom": 1
    }
    assert diff("a", "b", "--key", "id", "--tables", "*").breaks == {"missing": 1, "phantom": 1}
    assert "primary key" in diff(f"{export('c')}/sale", f"{export('d')}/sale").refusal


def test_a_named_subfolder_is_read_without_the_folders_beside_it():
    write("sale.parquet", {"id": [1, 2], "n": [5, 6]})
    write("lake/sale/part-0.parquet", {"id": [1], "n": [5]})
    write("lake/refund/part-0.parquet", {"id": [2], "n": [6]})
    answer = diff("sale.parquet", "lake", "--table", "sale", "--key", "id")
    assert (answer.breaks, answer.json["target"]["table"]) == ({"missing": 1}, "lake/sale")


def test_init_gives_each_entry_a_spec_that_reads_that_entry_alone(stores):
    write("out/customer.jsonl", b'{"id": 1, "name": "a"}')
    write("out/sale.jsonl", b'{"id": 1, "n": 5}')
    recon("init", new_database(stores, "duckdb", SCRIPT), "out", "--table", "customer,sale")
    assert recon("run", "customer", "--json").breaks == {}
    assert recon("run", "sale", "--json").breaks == {"missing": 1}


@pytest.mark.slow
def test_a_folder_on_s3_is_a_database_too(stores):
    place = stores.s3.write({"id": "integer", "n": "integer"}, [(1, 5)])
    path, _, options = place.location.partition("?")
    folder, _, name = path.rpartition("/")
    table = name.partition(".")[0]
    file = new_database(stores, "sqlite", f"CREATE TABLE {table} (id int PRIMARY KEY, n int)")
    assert diff(file, f"{folder}?{options}", "--tables", table).breaks == {"phantom": 1}
