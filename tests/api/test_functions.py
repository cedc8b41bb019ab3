import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

import recon_assets
from recon_assets import ReconError, assert_equal, diff
from tests import command

SOURCE = pl.DataFrame({"id": [1, 2, 3], "amount": [1.5, 2.5, None], "note": ["a", "b", "c"]})
TARGET = pl.DataFrame(
    {"id": [2, 3, 4], "amount": [2.51, None, 4], "note": ["b", "c", ""]}, strict=False
)


def test_only_these_names_are_public_and_diff_does_not_load_dagster():
    engines = "Csv Delta Duckdb Engine Json Mongodb Mysql Opensearch Parquet Plugin Postgres S3"
    engines += " Clickhouse Iceberg Snowflake Spark Trino"
    assert set(dir(recon_assets)) == {
        *("Diff", "Engine", "ReconError", "Reconciliation", "assert_equal", "diff"),
        *("reconciliation_check", "reconciliation_defs"),
        *(f"{name}Resource" for name in f"{engines} Sqlalchemy Sqlite Xlsx".split()),
    }
    probe = "import sys; from recon_assets import diff; sys.exit('dagster' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe]).returncode == 0


def test_the_command_compares_files_without_loading_pandas():
    Path("a.csv").write_text("id\n1\n")
    command = [sys.executable, "-X", "importtime", Path(sys.executable).with_name("recon")]
    done = subprocess.run([*command, "diff", "a.csv", "a.csv", "--key", "id"], capture_output=True)
    assert (done.returncode, b"pyarrow.lib" in done.stderr) == (0, True)
    assert b"pandas.core" not in done.stderr


@pytest.mark.parametrize(
    "form",
    [
        pl.DataFrame.lazy,
        pl.DataFrame.to_arrow,
        lambda frame: frame.to_arrow().to_batches()[0],
        lambda frame: frame.to_arrow().to_reader(1),
        lambda frame: frame.write_parquet("copy.parquet") or Path("copy.parquet"),
        lambda frame: frame.write_csv("copy.csv") or "copy.csv",
    ],
)
def test_the_breaks_come_as_a_frame_whatever_the_side_is(form):
    found = diff(SOURCE, form(TARGET), key="id")
    assert (found.outcome, found.passed, found.assurance) == ("failed", False, "verified")
    assert found.breaks.select(
        "type", "key.id", "columns", "source.amount", "target.note"
    ).rows() == [
        ("missing", "1", [], "1.5", None),
        ("field_divergence", "2", ["amount"], "2.5", None),
        ("phantom", "4", [], None, ""),
    ]


def test_a_frame_has_the_digest_of_the_same_rows_in_a_database(stores):
    table = stores.postgresql.create(
        "id int PRIMARY KEY, total numeric(9, 2), day date, at timestamp, kind text, tags int[]",
        "(1, 2.50, '2030-01-02', '2030-01-02 03:04:05', 'a', '{1,2}')",
    )
    values = {"id": 1, "amt": Decimal("2.5"), "day": date(2030, 1, 2), "kind": "a", "tags": [1, 2]}
    frame = pl.DataFrame([values | {"at": datetime(2030, 1, 2, 3, 4, 5)}]).cast(
        {"kind": pl.Categorical}
    )
    found = assert_equal(table.location, frame, table=table.table, mapping={"total": "amt"})
    assert found.to_dict()["digests"] == command.diff(table, table).json["digests"]
    assert found.breaks.is_empty()


def test_the_keywords_are_the_flags():
    near = {"key": ["id"], "where": "id IN (2, 3)"}
    assert diff(SOURCE, TARGET, **near, abs_tol={"amount": 0.01}).assurance == "approximate"
    assert not diff(SOURCE, TARGET, **near, abs_tol={"amount": 0.009}).passed
    assert diff(SOURCE, TARGET, **near, exclude="amount").passed
    assert diff(SOURCE, SOURCE.reverse(), mode="bag").passed
    assert diff(SOURCE, SOURCE.cast({"id": pl.String}), key="id", casts={"id": "integer"}).passed


def test_the_assertion_shows_the_report():
    with pytest.raises(AssertionError, match=r"(?s)FAILED  3 breaks.*amount +2.5 +2.51"):
        assert_equal(SOURCE, TARGET, key="id")


def test_no_verdict_never_passes_for_having_no_breaks():
    found = diff(SOURCE, SOURCE.drop("note"), key="id")
    assert (found.outcome, found.passed, len(found.breaks)) == ("inconclusive", False, 0)
    with pytest.raises(AssertionError, match="'note' is in the source and not in the target"):
        assert_equal(SOURCE, SOURCE.drop("note"), key="id")
    with pytest.raises(TypeError, match="neither true nor false"):
        bool(found)


@pytest.mark.parametrize(
    ("target", "keywords", "said"),
    [
        (None, {}, "A side is None"),
        ([{"id": 1}], {}, "Cannot read a builtins list"),
        (pa.chunked_array([[1]]), {}, "Cannot read a pyarrow ChunkedArray"),
        (pl.DataFrame({"id": [object()]}), {}, "'id' is Object"),
        ("absent.csv", {}, "There is no file"),
        (SOURCE, {"key": "idd"}, "Did you mean 'id'"),
        (SOURCE, {"mode": "bags"}, "no mode 'bags'"),
        (SOURCE, {"key": "id", "abs_tol": {"amount": -1}}, "not negative"),
    ],
)
def test_a_wrong_call_says_why(target, keywords, said):
    with pytest.raises(ReconError, match=said):
        diff(SOURCE, target, **keywords)
