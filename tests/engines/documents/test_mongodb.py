from dataclasses import replace
from datetime import datetime
from itertools import accumulate, product
from pathlib import Path
from uuid import UUID

import bson
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recon_assets.canonical.types import Kind
from recon_assets.engines.documents.mongodb.elements import Elements
from tests.command import diff
from tests.faults import tap
from tests.servers import certificates
from tests.stores import mongodb

ID = "--key", "id"
OID = bson.ObjectId("0123456789abcdef01234567")


@pytest.fixture
def mongo(stores):
    return stores.mongodb


def with_options(place, options):
    return replace(place, location=f"{place.location}?{options}")


def test_every_bson_value_is_told_from_every_other(mongo):
    values = [
        *(2, 2.5, "2", True, None, [2], {"a": 2}, {"a": "2"}, OID, str(OID), OID.binary),
        *(bson.Int64(2**53 + 1), float(2**53), bson.Decimal128("2.5000000000000000001")),
        *(
            datetime(2030, 1, 1),
            "2030-01-01T00:00:00Z",
            bson.DatetimeMS(2**60),
            bson.Timestamp(1, 1),
        ),
        *(UUID(int=1), bson.Binary(UUID(int=1).bytes, 3), bson.Regex("a"), bson.Regex("a", "i")),
        *(bson.Code("2"), bson.MinKey(), bson.DBRef("c", 1), [OID], [str(OID)], float("nan")),
    ]
    pairs = list(enumerate(product(values, values)))
    source, target = (mongo.create([{"_id": n, "v": p[side]} for n, p in pairs]) for side in (0, 1))
    assert diff(source, target).breaks == {"field_divergence": len(values) * (len(values) - 1)}


def test_numbers_of_every_bson_type_are_equal_by_value(mongo, stores):
    twos = [2, bson.Int64(2), 2.0, bson.Decimal128("2.00")]
    source = mongo.create([{"_id": n, "v": two} for n, two in enumerate(twos)])
    assert diff(source, mongo.create([{"_id": float(n), "v": 2} for n in range(4)])).breaks == {}
    for type_ in ("int", "numeric(5, 2)", "float8"):
        table = stores.postgresql.create(
            f"id int PRIMARY KEY, v {type_}", "(0,2),(1,2),(2,2),(3,2)"
        )
        assert diff(source, table).breaks == {}


def test_a_double_or_a_long_is_never_rounded_to_fit_a_float_column(mongo, stores):
    source = stores.postgresql.create("id int, a float4, b float8", "(1, 0.1, 9007199254740992)")
    target = mongo.create([{"id": 1, "a": 0.1, "b": 2**53 + 1}])
    assert diff(source, target, *ID).json["columns"] == {"a": 1, "b": 1}


def test_a_float_column_keeps_its_binary_value_where_the_documents_are_surveyed(mongo):
    Path("lake/id=1").mkdir(parents=True)  # a column with no declared type
    pq.write_table(pa.table({"v": pa.array([0.1], pa.float32())}), "lake/id=1/part.parquet")
    assert diff("lake", mongo.create([{"id": 1, "v": 0.1}]), *ID).json["columns"] == {"v": 1}


def test_an_object_id_is_its_hex_digits_in_a_text_column(mongo, stores):
    table = stores.postgresql.create("id text PRIMARY KEY, v int", f"('{OID}', 1)")
    assert diff(mongo.create([{"_id": OID, "v": 1}]), table).breaks == {}


def test_a_field_that_only_the_last_document_has_is_found(mongo, stores):
    table = stores.postgresql.create("id int PRIMARY KEY", "SELECT generate_series(1, 30000)")
    documents = [{"id": n} for n in range(2, 30_000)] + [{"id": 30_000, "late": 1}]
    answer = diff(table, mongo.create(documents))
    assert (answer.exit, answer.json["breaks"]["missing"]) == (3, 1)
    assert "late" in answer.said


def test_two_spellings_of_one_column_are_not_merged(mongo, stores):
    table = stores.postgresql.create("id int PRIMARY KEY, net_pay int", "(1, 1), (2, NULL)")
    assert diff(table, mongo.create([{"id": 1, "netPay": 1}, {"id": 2}])).breaks == {}
    assert diff(table, mongo.create([{"id": 1, "net_pay": 1}, {"id": 2, "netPay": 2}])).exit == 3


def test_dotted_paths_map_to_columns_and_their_siblings_are_not_dropped(mongo, stores):
    table = stores.postgresql.create(
        "id int PRIMARY KEY, city text", "(1,'Oslo'), (2,NULL), (3,'a')"
    )
    copy = mongo.create(
        [
            {"id": 1, "home": {"at": {"city": "Oslo"}, "zip": 1}},
            {"id": 2, "home": None},
            {"id": 3, "home": {"at": {"city": "b"}}},
        ]
    )
    mapped = "--map", "city=home.at.city"
    assert "home.zip" in diff(table, copy, *mapped).said
    assert diff(table, copy, *mapped, "--exclude", "home.zip").breaks == {"field_divergence": 1}
    reverse = diff(copy, table, "--map", "home.at.city=city", "--exclude", "home.zip")
    assert reverse.json["columns"] == {"home.at.city": 1}


def test_an_export_with_no_types_is_read_by_the_types_of_the_documents(mongo, stores):
    source = mongo.create(
        [{"id": n, "v": 2.5, "at": datetime(2030, 1, 2), "s": "2"} for n in (1, 2)]
    )
    csv = stores.csv.create("id,v,at,s\n1,2.50,2030-01-02,2\n2,2.5,2030-01-02T00:00:01Z,2.0\n")
    json = stores.json.create(
        '{"id":1,"v":2.50,"at":"2030-01-02","s":"2"} {"id":2,"v":2.5,"at":"2030-01-03","s":2}'
    )
    for export in (csv, json):
        assert diff(source, export, *ID).json["columns"] == {"at": 1, "s": 1}


def test_a_filter_is_json_for_the_server_or_sql_for_both_sides(mongo, stores):
    table = stores.postgresql.create("id int PRIMARY KEY", "(1), (2), (9)")
    copy = mongo.create([{"id": n} for n in (1, 2, 3)])
    assert diff(table, copy, "--where", "id < 3").breaks == {}
    assert (
        diff(table, copy, "--where", "id < 3", "--target-where", '{"id": {"$lt": 3}}').breaks == {}
    )
    assert "$nope" in diff(table, copy, "--target-where", '{"id": {"$nope": 3}}').refusal


def test_a_write_during_the_run_is_not_seen(mongo, stores, monkeypatch):
    table, copy = stores.postgresql.create("id int PRIMARY KEY", "(1)"), mongo.create([{"id": 1}])

    def after_a_write(real, *args):
        mongo.database[copy.table].insert_one({"id": 2})
        return real(*args)

    tap(monkeypatch, copy, scan=after_a_write)
    answer = diff(table, copy)
    assert answer.breaks == {}
    assert "snapshot" in answer.json["target"]["snapshot"]


def test_the_snapshot_holds_every_write_that_was_acknowledged_before_it(mongo, stores):
    empty = stores.postgresql.create("id int PRIMARY KEY")
    assert [diff(empty, mongo.create([{"id": 1}])).breaks for _ in range(10)] == [
        {"phantom": 1}
    ] * 10


def test_a_cursor_that_fails_midway_gives_no_verdict(mongo, stores):
    table = stores.postgresql.create("id int PRIMARY KEY", "SELECT generate_series(1, 500)")
    copy = with_options(mongo.create([{"id": n + 1} for n in range(500)]), "appName=cut")
    failing = {"failCommands": ["getMore"], "errorCode": 239, "appName": "cut"}
    mongo.client.admin.command("configureFailPoint", "failCommand", mode={"times": 1}, data=failing)
    answer = diff(table, copy)
    assert (answer.exit, answer.codes) == (3, ["read_failed"])
    assert "outlasted its snapshot" in answer.said


def test_tls_options_in_the_url_are_honoured(mongo, tmp_path):
    certificates.authority().cert_pem.write_to_path(tmp_path / "ca.pem")
    certificates.trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    place = mongo.create([{"_id": 1}])
    assert diff(with_options(place, "tls=true&tlsCAFile=ca.pem"), place).breaks == {}
    wrong = with_options(place, "tls=true&tlsCAFile=other.pem&serverSelectionTimeoutMS=500")
    assert "certificate verify failed" in diff(wrong, place).refusal


def test_a_wrong_password_is_not_shown(mongo):
    place = mongo.create([])
    refusal = diff(
        replace(place, location=place.location.replace("//", "//u:s3cret@")), place
    ).refusal
    assert "Authentication failed" in refusal
    assert "s3cret" not in refusal


@pytest.mark.heavy
def test_a_secondary_can_be_read(stores, tmp_path):
    table = stores.postgresql.create("id int PRIMARY KEY", "(1), (2)")
    with mongodb.open_store(tmp_path, members=2) as pair:
        answer = diff(table, with_options(pair.create([{"id": 1}]), "readPreference=secondary"))
    assert answer.breaks == {"missing": 1}
    assert answer.json["target"]["snapshot"].endswith("secondary")


@pytest.mark.slow
def test_a_standalone_server_says_that_it_has_no_snapshot(tmp_path):
    with mongodb.open_store(tmp_path, members=0) as alone:
        place = alone.create([{"_id": 1}])
        result = diff(place, place).json
    assert (result["outcome"], result["source"]["snapshot"][:4]) == ("passed", "none")


DECIMALS = "0", "-0.00", "-12.5", "0.001", "99999999999999.999"
FIELDS = {
    "i": ("bigint", st.integers(-(2**63), 2**63 - 1) | st.integers(-9, 9)),
    "f": ("float8", st.floats()),
    "b": ("boolean", st.booleans()),
    "t": ("text", st.text(max_size=4)),
    "tt": ("text", st.binary(min_size=12, max_size=12).map(bson.ObjectId)),
    "at": ("timestamp", st.datetimes()),
    "d": ("numeric(30, 3)", st.sampled_from(DECIMALS).map(bson.Decimal128)),
}
ODD = *map(bson.Decimal128, ("NaN", "1E+3", "1" * 19, "1E-30")), bson.DatetimeMS(2**60), "1", 1, [1]
DOCUMENTS = st.fixed_dictionaries(
    {}, optional={name: st.none() | values for name, (_, values) in FIELDS.items()}
)


@settings(max_examples=25)
@given(
    st.lists(DOCUMENTS, min_size=1, max_size=3),
    st.sampled_from([*FIELDS, "unread"]),
    st.sampled_from(ODD),
    st.booleans(),
)
def test_documents_read_in_bulk_are_what_the_driver_makes_of_them(
    mongo, stores, some, name, odd, in_all
):
    documents = [some[n % len(some)] | {"id": n} for n in range(400)]
    for document in documents[: 400 if in_all else 1]:
        document[name] = odd
    shape = ", ".join(f"{column} {type_}" for column, (type_, _) in FIELDS.items())
    sides = stores.postgresql.create(f"id int PRIMARY KEY, {shape}"), mongo.create(documents)
    bulk = diff(*sides, "--exclude", "unread").json
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Elements, "find", lambda *_: None)
        assert diff(*sides, "--exclude", "unread").json["column_digests"] == bulk["column_digests"]
    assert bulk["breaks"]["phantom"] == 400


def test_documents_whose_fields_come_and_go_are_still_read_in_bulk():
    documents = [
        bson.encode({"a": n, **({"ab": "x"} if n % 2 else {}), "c": [n]}) for n in range(80)
    ]
    elements = Elements.find(b"".join(documents), [0, *accumulate(map(len, documents[:-1]))])
    assert elements.column("a", Kind.INTEGER).to_pylist() == list(range(80))
    assert elements.column("ab", Kind.TEXT).to_pylist() == [None, "x"] * 40
    assert elements.column("c", Kind.INTEGER) is None
