"""A filter that is evaluated on the client keeps the rows that SQL would keep."""

from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.command import diff

WEI = [10**18, 10**18 + 1, 10**30, 10**30 + 1]
TENTHS = ["0.1", "0.10000000000000000001", "0.2", None]
MOMENTS = ["1970-01-01 00:00:00.000001", "1970-01-01 00:00:00.000001001", "2030-01-01 00:00:00"]
COLUMNS = {
    "wei": pa.array(map(Decimal, WEI), pa.decimal128(38, 0)),
    "wide": pa.array(map(Decimal, WEI), pa.decimal256(60, 10)),
    "tenths": pa.array(TENTHS).cast(pa.decimal128(38, 20)),
    "big": pa.array([2**53, 2**53 + 1, 0, None]),
    "small": pa.array([100, 127, 1, None], pa.int8()),
    "at": pa.array([*MOMENTS, None]).cast(pa.timestamp("ns")),
    "day": pa.array([date(2030, 1, 1), date(2030, 1, 2), date(1, 1, 1), None]),
}
KEPT = {
    "wei > 1000000000000000000": 3,
    "wei > 1e18": 3,
    "wei IN (1000000000000000000000000000001, 1.5)": 1,
    "wide % 2 = 1": 2,
    "tenths > 0.1": 2,
    "tenths > 1e-1 AND tenths IS NOT NULL": 2,
    "big > 9.007199254740992e15": 1,
    "small * 2 > 150": 2,
    "\"at\" > TIMESTAMP '1970-01-01 00:00:00.000001'": 2,
    "`at` < '9999-12-31'": 3,
    "\"at\" BETWEEN '1970-01-01 01:00:00+02:00' AND DATE '1970-01-02'": 2,
    'coalesce("at", "at") > \'1970-01-01 01:00:00+02:00\'': 3,
    "'2030-01-01 12:00:00' > (day)": 2,
    "day NOT IN ('2030-01-01', '0001-01-01') -- a comment": 1,
}


@pytest.mark.parametrize("engine", ["parquet", "csv"])
@pytest.mark.parametrize("where", KEPT)
def test_numbers_and_times_are_compared_with_every_digit(stores, engine, where):
    table = pa.table({"id": range(4), **COLUMNS})
    source = target = stores.parquet.save(table)
    if engine == "csv":
        rows = zip(*(column.cast(pa.string()).to_pylist() for column in table), strict=True)
        target = stores.csv.write(table.column_names, list(rows))
    rows = diff(source, target, "--key", "id", "--where", where).json["rows"]
    assert rows == {"source": KEPT[where], "target": KEPT[where]}


def test_a_row_just_past_a_bound_that_no_float_holds_is_compared(stores):
    source = stores.parquet.save({"id": [1], "wei": pa.array([Decimal(2 * 10**18)])})
    target = stores.csv.create(f"id,wei\n1,{2 * 10**18}\n2,{10**18 + 1}\n")
    assert diff(source, target, "--key", "id", "--where", f"wei > {10**18}").breaks == {
        "phantom": 1
    }


def test_text_with_no_type_is_compared_as_what_the_filter_compares_it_with(stores):
    source, target = (
        stores.csv.create(f"n,day,v\n9,31.01.2030,a\n10,01.02.2030,{v}\n") for v in "ab"
    )
    for where in ("n > 9.5", "day > DATE '2030-01-31'"):
        answer = diff(source, target, "--key", "n", "--where", where)
        assert (answer.breaks, answer.json["rows"]["source"]) == ({"field_divergence": 1}, 1)


def test_declared_text_is_not_put_in_order_against_a_number(stores):
    table = stores.parquet.save({"n": ["9", "10"]})
    assert (
        "is text, with a number" in diff(table, table, "--key", "n", "--where", "n > 9.5").refusal
    )
