"""The demo project: a week of payments in SQLite, and a Parquet copy with planted breaks."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from recon_assets.control.project.dagster_home import TEMPLATES, dagster_home
from recon_assets.support.errors import InputError

NAME = "payments"
DAYS = [date(2026, 1, day) for day in range(1, 8)]
_EACH_DAY = 4000
_FIRST = datetime(2025, 12, 31, 21, tzinfo=UTC)  # midnight in Riyadh

_SCHEMA = pa.schema(
    {
        "payment_id": pa.int64(),
        "amount": pa.decimal128(18, 2),
        "currency": pa.string(),
        "debtor_iban": pa.string(),
        "status": pa.string(),
        "reference": pa.string(),
        "value_date": pa.date32(),
        "updated_at": pa.timestamp("us"),
    }
)
_TABLE = """
    CREATE TABLE payments (
        payment_id INTEGER PRIMARY KEY, amount DECIMAL(18, 2), currency TEXT, debtor_iban TEXT,
        status TEXT, reference TEXT, value_date DATE, updated_at TIMESTAMP)
"""


def create(folder: Path) -> Path:
    """Write the project and its data, and return its Dagster home. No user's file is replaced."""
    files = {path: folder / path.relative_to(TEMPLATES) for path in TEMPLATES.rglob("*.yaml")}
    for template, path in files.items():
        if path.parent != folder and path.exists() and path.read_text() != template.read_text():
            raise InputError(f"{path} is not the demo's. Name a new folder: recon demo FOLDER.")
    data = folder / ".recon" / "demo"
    try:
        for template, path in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                shutil.copyfile(template, path)
        home = dagster_home(folder)
        shutil.rmtree(data, ignore_errors=True)
        data.mkdir()
        _write_source(data / "core.db")
        _write_copy(data / "lake")
    except OSError as error:
        raise InputError(f"Cannot write the demo to {folder}: {error.strerror}.") from None
    return home


def _write_source(path: Path) -> None:
    rows = (
        [value if isinstance(value, int | str | None) else str(value) for value in row.values()]
        for row in _payments()
    )
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(_TABLE)
        database.executemany("INSERT INTO payments VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)


def _write_copy(folder: Path) -> None:
    """Write the payments as Parquet, with planted breaks of every type."""
    rows = {row["payment_id"]: row for row in _payments()}
    del rows[9_310], rows[17_204], rows[17_205]
    rows[917_777] = rows[17_777] | {"payment_id": 917_777}
    rows[18_003] |= {
        "status": "PENDING",
        "updated_at": rows[18_003]["updated_at"] - timedelta(minutes=7),
    }
    rows[16_512]["amount"] += Decimal("0.01")
    rows[18_641]["reference"] += " "
    rows[19_150]["reference"] = ""
    rows[19_377]["debtor_iban"] = rows[19_378]["debtor_iban"]
    copy = pa.Table.from_pylist(list(rows.values()), _SCHEMA)
    pq.write_to_dataset(
        copy, folder, partition_cols=["value_date"], basename_template="part-{i}.parquet"
    )


def _payments() -> Iterator[dict[str, Any]]:
    for number in range(len(DAYS) * _EACH_DAY):
        moment = _FIRST + number * timedelta(days=1) / _EACH_DAY
        yield {
            "payment_id": number + 1,
            "amount": Decimal(number * 104_729 % 2_500_000).scaleb(-2),
            "currency": ("SAR", "SAR", "USD", "EUR")[number % 4],
            "debtor_iban": f"SA00{number * 982_451_653 % 10**20:020}",
            "status": "REJECTED" if number % 50 == 7 else "SETTLED",
            "reference": f"invoice {number + 1}" if (number + 1) % 10 else None,
            "value_date": DAYS[number // _EACH_DAY],
            "updated_at": moment.replace(tzinfo=None),
        }
