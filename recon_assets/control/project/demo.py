"""The demo project: a week of payments in SQLite, and a Parquet copy with planted breaks."""

import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from recon_assets.control.project.dagster_home import TEMPLATES, dagster_home
from recon_assets.spec import yaml_file
from recon_assets.spec.models import Spec
from recon_assets.spec.timetable import Period, Timetable
from recon_assets.support import clock
from recon_assets.support.errors import InputError

NAME = "payments"
_DAYS = 7
_EACH_DAY = 4000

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


class Demo(NamedTuple):
    """A demo project that has been written."""

    home: Path  # Dagster's
    days: list[date]  # the days that have payments, earliest first


def create(folder: Path) -> Demo:
    """Write the project, with data for the days just past. No user's file is replaced."""
    files = {path: folder / path.relative_to(TEMPLATES) for path in TEMPLATES.rglob("*.yaml")}
    for template, path in files.items():
        if path.parent != folder and path.exists() and path.read_text() != template.read_text():
            raise InputError(f"{path} is not the demo's. Name a new folder: recon demo FOLDER.")
    data, week = folder / ".recon" / "demo", _last_week()
    try:
        for template, path in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                shutil.copyfile(template, path)
        home = dagster_home(folder)
        shutil.rmtree(data, ignore_errors=True)
        data.mkdir()
        _write_source(data / "core.db", week)
        _write_copy(data / "lake", week)
    except OSError as error:
        raise InputError(f"Cannot write the demo to {folder}: {error.strerror}.") from None
    return Demo(home, [date.fromisoformat(day.label) for day in week])


def _last_week() -> list[Period]:
    """Return the latest days whose windows have closed, in the time zone of the demo's spec."""
    path = TEMPLATES / "profiles" / f"{NAME}.yaml"
    timetable = Timetable(yaml_file.validate(yaml.safe_load(path.read_text()), Spec, str(path)))
    last = timetable.last_day(clock.now())
    return [timetable.period_of(last - timedelta(days=n)) for n in reversed(range(_DAYS))]


def _write_source(path: Path, week: Sequence[Period]) -> None:
    rows = (
        [value if isinstance(value, int | str | None) else str(value) for value in row.values()]
        for row in _payments(week)
    )
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(_TABLE)
        database.executemany("INSERT INTO payments VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)


def _write_copy(folder: Path, week: Sequence[Period]) -> None:
    """Write the payments as Parquet, with planted breaks of every type."""
    rows = {row["payment_id"]: row for row in _payments(week)}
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


def _payments(week: Sequence[Period]) -> Iterator[dict[str, Any]]:
    for number in range(len(week) * _EACH_DAY):
        day = week[number // _EACH_DAY]
        moment = day.end - timedelta(days=1) * (1 - number % _EACH_DAY / _EACH_DAY)
        yield {
            "payment_id": number + 1,
            "amount": Decimal(number * 104_729 % 2_500_000).scaleb(-2),
            "currency": ("SAR", "SAR", "USD", "EUR")[number % 4],
            "debtor_iban": f"SA00{number * 982_451_653 % 10**20:020}",
            "status": "REJECTED" if number % 50 == 7 else "SETTLED",
            "reference": f"invoice {number + 1}" if (number + 1) % 10 else None,
            "value_date": date.fromisoformat(day.label),
            "updated_at": moment.replace(tzinfo=None),
        }
