"""A sensitive value that is part of a file's path reaches no output and no stored state."""

import shutil
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from recon_assets.support.errors import InputError
from tests.command import Place, recon
from tests.evidence.test_sensitive import all_state
from tests.projects import write_project

IBAN = "Planted O'Plant 7731"
FOLDER = f"lake/iban={IBAN}"
ROWS = pa.table({"id": [1], "iban": [IBAN]})


def put(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        Path(path).write_text(content)
    else:
        pq.write_table(pa.table(content), path)
    return Place("lake")


def half_written(stores):
    put(f"{FOLDER}/part-0.parquet", {"id": [1]})
    return put(f"{FOLDER}/part-1.parquet", "PAR1 still being written")


def under_another_name(stores):
    return put(f"lake/account%20no={IBAN.replace(' ', '%20')}/day=1/part.parquet", "PAR1")


def dangling_link(stores):
    put(f"{FOLDER}/part-0.parquet", {"id": [1]})
    Path(FOLDER, "part-1.parquet").symlink_to("nowhere")
    return Place("lake")


def conflicting(stores):
    return put(f"{FOLDER}/part.parquet", {"id": [1], "iban": ["other"]})


def noted_csv(stores):
    put(f"{FOLDER}/iban={IBAN}.csv", "")
    put(f"lake/iban={IBAN}.orc", "rows")
    return put(f"{FOLDER}/part.csv", "id\tnote\n1\t\\N\n")


def broken_json(stores):
    return put(f"{FOLDER}/part.jsonl", '{"id": 1}\n{"id"')


def broken_workbook(stores):
    return put(f"{FOLDER}/part.xlsx", "PK")


def named_in_the_location(stores):
    put(f"{FOLDER}/part.parquet", ROWS)
    return Place(FOLDER)


def delta_with_a_lost_file(stores):
    write_deltalake("lake", ROWS, partition_by=["iban"])
    shutil.rmtree(next(Path("lake").glob("iban=*")))
    return Place("lake")


def delta_with_vectors_and_a_lost_file(stores):
    features = {"delta.enableDeletionVectors": "true"}
    write_deltalake("lake", ROWS, partition_by=["iban"], configuration=features)
    shutil.rmtree(next(Path("lake").glob("iban=*")))
    return Place("lake")


def iceberg_with_a_lost_file(stores):
    place, table = stores.iceberg.save(ROWS.slice(0, 0))
    with table.update_spec() as change:
        change.add_identity("iban")
    table.append(ROWS)
    [task] = table.scan().plan_files()
    Path(task.file.file_path.removeprefix("file://")).unlink()
    return place


def read_by_a_view(stores):
    put(f"{FOLDER}/part.parquet", {"id": [1]})
    with duckdb.connect("w.duckdb") as connection:
        connection.execute("CREATE VIEW t AS FROM read_parquet('lake/*/*.parquet')")
    put(f"{FOLDER}/part.parquet", "PAR1")
    return Place("w.duckdb", "t")


def in_a_bucket(stores):
    stores.s3.put(f"secret/iban={IBAN}/part.parquet", b"PAR1")
    return stores.s3.place("secret")


def everything_said(bank, *commands):
    answers = [recon(*command.split()) for command in commands]
    return b"\n".join([str([answers, bank.hook.received]).encode(), *all_state()])


@pytest.mark.parametrize(
    "target",
    [
        *(half_written, under_another_name, dangling_link, conflicting, noted_csv, broken_json),
        *(broken_workbook, named_in_the_location, read_by_a_view, iceberg_with_a_lost_file),
        *(delta_with_a_lost_file, delta_with_vectors_and_a_lost_file),
        pytest.param(in_a_bucket, marks=pytest.mark.slow),
    ],
)
def test_a_value_in_a_folders_name_is_withheld(stores, bank, monkeypatch, target):
    monkeypatch.setenv("RECON_LOG", ".recon/log")
    sides = stores.parquet.save(ROWS), {"copy": target(stores)}
    spec = {"key": ["id"], "exclude": ["no*"], "incremental": True}
    write_project(*sides, **spec, sensitive=["iban"])
    said = everything_said(bank, "run orders", "check", "dead-letters", "verify .recon/archive")
    assert b"withheld" in said
    assert [part for part in (b"Plant", b"7731") if part in said] == []
    write_project(*sides, **spec)
    assert "Plant" in str(recon("run", "orders", "--json")), "with no sensitive column"


def test_a_filter_that_fails_on_a_partitions_value_does_not_quote_it(stores, bank):
    copy, where = put(f"{FOLDER}/part.parquet", {"id": [1]}), {"where": "CAST(iban AS int) > 0"}
    write_project(stores.parquet.save(ROWS), {"copy": copy}, where, key=["id"], sensitive=["iban"])
    said = everything_said(bank, "run orders", "check")
    assert (b"cannot be applied" in said, b"Plant" in said) == (True, False)


def test_a_location_keeps_the_folders_of_other_columns(stores, bank):
    put(f"lake/day=5/Account_No={IBAN}/part.parquet", {"id": [1], "account_no": [IBAN]})
    copy, mapped = Place(f"lake/day=5/Account_No={IBAN}"), {"mapping": {"iban": "account_no"}}
    write_project(stores.parquet.save(ROWS), {"copy": copy}, mapped, key=["id"], sensitive=["iban"])
    assert bank.run().json["target"]["table"] == "lake/day=5/Account_No=(withheld)"


def test_the_partitions_of_a_folder_are_not_offered_as_its_tables(stores, bank):
    put(f"{FOLDER}/part.parquet", {"id": [1]})
    own = {"schema": ".", "table": "payments"}
    write_project(stores.parquet.save(ROWS), {"copy": Place("lake")}, own, sensitive=["iban"])
    said = everything_said(bank, "run orders", "check")
    assert (b"iban=(withheld)" in said, b"Plant" in said) == (True, False)


def test_a_repair_that_cannot_read_its_source_names_no_value(stores, bank):
    put(f"{FOLDER}/part.parquet", {"id": [1]})
    target = stores.sqlite.create("id int PRIMARY KEY, iban text")
    write_project(Place("lake"), {"copy": target}, sensitive=["iban"])
    assert bank.run().breaks == {"missing": 1}
    dangling_link(stores)
    refusal = recon("repair", "orders").refusal
    assert ("withheld" in refusal, "Plant" in refusal) == (True, False)


@pytest.mark.parametrize(
    "message",
    [
        f"Cannot open '/lake/iban={IBAN}/day=1/part.parquet'. Check it.",
        f"Cannot list /lake/iban={IBAN}: permission denied",
        f"No such file: iban={IBAN}/part.parquet",
        "GET /bucket/lake/iban%3DPlanted%2520O%27Plant/part.parquet failed",
        "GET /bucket?prefix=lake%2Fiban%3DPlanted%2Fpart.parquet failed",
        "No such file: /lake/iban=a%2FPlanted/part.parquet",
        "A message that was cut short at /lake/iban=Plant",
    ],
)
def test_a_path_in_the_words_of_another_library_is_redacted(message):
    assert "Plant" not in InputError(message).message(redact=True)
    assert InputError(message).message(redact=False) == message


def test_advice_with_no_path_is_kept():
    advice = (
        "Reading host/db failed. Add readConcernLevel=majority to the URL, or filter on a = 1 / 2."
    )
    assert InputError(advice).message(redact=True) == advice
