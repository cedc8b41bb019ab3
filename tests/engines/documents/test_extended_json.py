"""MongoDB's extended JSON, as its own driver writes it."""

import re
from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

import bson
import pytest
from bson import json_util

from tests.command import diff

EXTENDED = "--key", "id", "--extended-json"
# Each value is beside the one that is most like it.
VALUES = [
    *(bson.ObjectId("0123456789abcdef01234567"), bson.ObjectId("0123456789abcdef01234568")),
    *(2**53, bson.Int64(2**53 + 1), 5, "5", 0.1, 0.30000000000000004, 0.3, 1e22, 5e-324),
    *(
        float("inf"),
        float("nan"),
        bson.Decimal128("1." + "1" * 33),
        bson.Decimal128("1." + "1" * 32),
    ),
    *(datetime(2031, 1, 2, 3, 4, 5, 1000), datetime(2031, 1, 2, 3, 4, 5), "2031-01-02T03:04:05Z"),
    *(datetime(1, 1, 1), bson.DatetimeMS(2**60), b"\0\xff", bson.Binary(b"\0\xff", 128)),
    *(bson.Binary.from_uuid(UUID(int=1)), bson.Regex("a", "i"), bson.Regex("a")),
    *(bson.Timestamp(1, 2), bson.Timestamp(1, 3), bson.MinKey(), bson.MaxKey(), bson.Code("f")),
    *({"at": [datetime(1960, 1, 1), 1.5]}, bson.DBRef("c", bson.Int64(1)), None),
]


@pytest.mark.parametrize("mode", ["CANONICAL", "RELAXED", "LEGACY"])
def test_an_export_equals_its_collection_and_no_other_values(stores, mode):
    def exported(values):
        options = getattr(json_util, f"{mode}_JSON_OPTIONS")
        documents = ({"_id": n, "v": value} for n, value in enumerate(values))
        return stores.json.create(
            "\n".join(json_util.dumps(d, json_options=options) for d in documents)
        )

    collection = stores.mongodb.create([{"_id": n, "v": value} for n, value in enumerate(VALUES)])
    assert diff(exported(VALUES), collection, "--extended-json").breaks == {}
    shifted = diff(collection, exported(VALUES[1:] + VALUES[:1]), "--extended-json")
    assert shifted.breaks == {"field_divergence": len(VALUES)}


@pytest.mark.parametrize(
    ("day", "breaks"),
    [
        ('"2031-01-02T00:00:00Z"', {}),
        ('"2031-01-02T01:00:00.000+0100"', {}),
        ("1925078400000", {}),
        ('{"$numberLong": "1925078400000"}', {}),
        ('"2031-01-02T00:00:00.0000001Z"', {"field_divergence": 1}),
    ],
)
def test_an_export_compares_with_a_typed_table(stores, day, breaks):
    table = stores.parquet.save({"id": [1], "sum": [Decimal("12.50")], "day": [date(2031, 1, 2)]})
    file = stores.json.create(
        f'{{"_id": {{"$oid": "{"a" * 24}"}}, "id": {{"$numberInt": "1"}}, '
        f'"sum": {{"$numberDecimal": "12.5"}}, "day": {{"$date": {day}}}}}'
    )
    assert diff(table, file, *EXTENDED).breaks == breaks


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("0.1", "0.10000000000000000001"),
        ('{"$numberInt": "1", "x": 1}', '{"$numberInt": "1", "x": 2}'),
        ('{"$regex": "a", "$options": "", "x": 1}', '{"$regex": "a", "$options": "", "x": 2}'),
    ],
)
def test_what_is_more_than_a_bson_value_is_kept_whole(stores, one, other):
    files = (stores.json.create(f'{{"id": 1, "v": {value}}}') for value in (one, other))
    assert diff(*files, *EXTENDED).breaks == {"field_divergence": 1}


@pytest.mark.parametrize(
    "value",
    ['{"$oid": "ab"}', '{"$date": "soon"}', '{"$numberLong": "1.5"}', '{"$binary": {"a": 1}}'],
)
def test_a_malformed_value_is_refused_with_its_line(stores, value):
    file = stores.json.create(f'{{"id": 1}}\n{{"id": 2, "v": {value}}}')
    assert re.search(r"line 2: \$\w+ holds", diff(file, file, *EXTENDED).refusal)


@pytest.mark.parametrize(
    "fields", ['"v": {"$numberInt": "1"}', '"v": 1, "_id": {"$oid": "ab"}', '"v": NumberLong(1)']
)
def test_without_the_flag_the_message_names_it(stores, fields):
    table, file = stores.parquet.save({"id": [1], "v": [1]}), f'{{"id": 1, {fields}}}'
    answer = diff(table, stores.json.create(file), "--key", "id", as_json=False)
    assert answer.exit
    assert "--extended-json" in answer.stdout + answer.stderr
