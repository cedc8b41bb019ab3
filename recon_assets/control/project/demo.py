"""The demo project: a small payments database in SQLite, and a Parquet copy with planted breaks."""

import shutil
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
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
_REFUNDED = 800  # one payment in so many
_RATES = {"USD": Decimal("3.7500"), "EUR": Decimal("4.1275")}

_Rows = list[dict[str, Any]]

_AMOUNT, _TIME = pa.decimal128(18, 2), pa.timestamp("us")
_LAKE = {
    "payments": {
        "payment_id": pa.int64(),
        "amount": _AMOUNT,
        "currency": pa.string(),
        "debtor_iban": pa.string(),
        "status": pa.string(),
        "reference": pa.string(),
        "value_date": pa.date32(),
        "updated_at": _TIME,
    },
    "refunds": {
        "refund_id": pa.int64(),
        "payment_id": pa.int64(),
        "amount": _AMOUNT,
        "value_date": pa.date32(),
        "updated_at": _TIME,
    },
    "rates": {
        "currency": pa.string(),
        "value_date": pa.date32(),
        "rate": pa.decimal128(9, 4),
        "updated_at": _TIME,
    },
}
_CORE = """
    CREATE TABLE payments (
        payment_id INTEGER PRIMARY KEY, amount DECIMAL(18, 2), currency TEXT, debtor_iban TEXT,
        status TEXT, reference TEXT, value_date DATE, updated_at TIMESTAMP);
    CREATE TABLE refunds (
        refund_id INTEGER PRIMARY KEY, payment_id INTEGER, amount DECIMAL(18, 2), value_date DATE,
        updated_at TIMESTAMP);
    CREATE TABLE rates (
        currency TEXT, value_date DATE, rate DECIMAL(9, 4), updated_at TIMESTAMP,
        PRIMARY KEY (currency, value_date));
    CREATE TABLE tmp_import (line TEXT);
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
    tables, days = _tables(week), [date.fromisoformat(day.label) for day in week]
    try:
        for template, path in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                shutil.copyfile(template, path)
        home = dagster_home(folder)
        shutil.rmtree(data, ignore_errors=True)
        data.mkdir()
        _write_source(data / "core.db", tables)
        _write_copy(data / "lake", _with_breaks(tables, days))
    except OSError as error:
        raise InputError(f"Cannot write the demo to {folder}: {error.strerror}.") from None
    return Demo(home, days)


def _last_week() -> list[Period]:
    """Return the latest days whose windows have closed, in the time zone of the demo's spec."""
    path = TEMPLATES / "profiles" / f"{NAME}.yaml"
    timetable = Timetable(yaml_file.validate(yaml.safe_load(path.read_text()), Spec, str(path)))
    last = timetable.last_day(clock.now())
    return [timetable.period_of(last - timedelta(days=n)) for n in reversed(range(_DAYS))]


def _write_source(path: Path, tables: Mapping[str, _Rows]) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(_CORE)
        for table, rows in tables.items():
            stored = (
                [value if isinstance(value, int | None) else str(value) for value in row.values()]
                for row in rows
            )
            places = ", ".join("?" * len(rows[0]))
            database.executemany(f"INSERT INTO {table} VALUES ({places})", stored)


def _write_copy(folder: Path, tables: Mapping[str, _Rows]) -> None:
    for table, rows in tables.items():
        pq.write_to_dataset(
            pa.Table.from_pylist(rows, pa.schema(_LAKE[table])),
            folder / table,
            partition_cols=None if table == "rates" else ["value_date"],
            basename_template="part-{i}.parquet",
        )


def _with_breaks(tables: Mapping[str, _Rows], days: Sequence[date]) -> dict[str, _Rows]:
    """Return the tables with a break of every type in the payments, and a day of refunds lost.

    The payments of that day are equal, so a comparison of that one table would pass.
    """
    rows = {row["payment_id"]: dict(row) for row in tables["payments"]}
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
    refunds = [row for row in tables["refunds"] if row["value_date"] != days[1]]
    return {**tables, "payments": list(rows.values()), "refunds": refunds}


def _tables(week: Sequence[Period]) -> dict[str, _Rows]:
    payments = list(_payments(week))
    copied = "payment_id", "amount", "value_date", "updated_at"
    refunds = [
        {"refund_id": number} | {column: payment[column] for column in copied}
        for number, payment in enumerate(payments[_REFUNDED // 2 :: _REFUNDED], start=1)
    ]
    rates = [
        {
            "currency": currency,
            "value_date": first["value_date"],
            "rate": rate,
            "updated_at": first["updated_at"],
        }
        for first in payments[::_EACH_DAY]
        for currency, rate in _RATES.items()
    ]
    return {"payments": payments, "refunds": refunds, "rates": rates}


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
