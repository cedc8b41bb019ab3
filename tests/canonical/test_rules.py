"""Each value rule where it accepts, and where it still finds a real difference."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.command import diff
from tests.projects import write_profile

ID = "--key", "id"
D = Decimal
NAN, INF = float("nan"), float("inf")


def at(text):
    return datetime.fromisoformat(text)


def utc(text):
    return at(text).replace(tzinfo=UTC)


BERLIN = {"timezone": "Europe/Berlin"}
TWICE, NEVER = at("2030-10-27 02:30"), at("2030-03-31 02:30")

# The rule, the level at which it accepts, pairs that it accepts, and pairs that stay breaks.
RULES = [
    ({"empty_is_null": True}, "normalised", [("", None)], [(" ", None), ("", " ")]),
    ({"empty_is_null": True}, "normalised", [([], None)], [([0], [1])]),
    ({"null_values": ["N/A"]}, "normalised", [("N/A", None)], [("n/a", None), ("N/A", "")]),
    ({"null_values": ["NaN", "-1"]}, "normalised", [(NAN, None), (-1.0, NAN)], [(0.0, NAN)]),
    (
        {"true_values": ["Y"], "false_values": ["N"]},
        "exact",
        [(True, "Y"), (False, "N")],
        [(True, "N"), (False, "n"), (None, "N"), (True, "?")],
    ),
    ({"scale": 2}, "normalised", [(D("1.125"), D("1.12"))], [(D("1.135"), D("1.13"))]),
    (
        {"scale": 2, "rounding": "half_up"},
        "normalised",
        [(D("-1.125"), D("-1.13")), (D("9" * 30 + ".995"), D("1" + "0" * 30))],
        [(D("1.125"), D("1.12"))],
    ),
    ({"scale": 1, "rounding": "down"}, "normalised", [(-0.19, -0.1)], [(0.2, 0.19), (INF, 1e308)]),
    ({"scale": -2}, "normalised", [(149, 100)], [(151, 149)]),
    (
        {"abs_tol": "0.01"},
        "within_tolerance",
        [(D("1.0049"), D("1.0051")), (D("1"), D("1.01")), (D("1e30"), D("9" * 30 + ".99"))],
        [(D("1"), D("1.0101")), (None, D("0")), (D("1e30"), D("9" * 30 + ".98"))],
    ),
    (
        {"abs_tol": "0.01"},
        "within_tolerance",
        [(1.0, 1.01), (0.3, 0.29)],
        [(1.0, 1.0100000000000002), (NAN, 0.0), (INF, 1e308), (-1e308, 1e308)],
    ),
    ({"abs_tol": 1}, "within_tolerance", [(2**63 - 1, 2**63 - 2)], [(-(2**63), 2**63 - 5)]),
    (
        {"rel_tol": "0.01"},
        "within_tolerance",
        [(100, 99), (-(10**18), -99 * 10**16)],
        [(100, 98), (0, 1), (10**18, 99 * 10**16 - 1)],
    ),
    (
        {"time_tol": "1s"},
        "within_tolerance",
        [(at("2030-01-01 00:00:00.6"), at("2029-12-31 23:59:59.6"))],
        [(at("2030-01-01 00:00:01.000001"), at("2030-01-01")), (at("2000-01-01"), None)],
    ),
    (
        {"time_tol": "1m"},
        "within_tolerance",
        [(time(1), time(1, 1))],
        [(time(0), time(23, 59, 59))],
    ),
    ({"nan_equal": False}, "exact", [(1.0, 1.0)], [(NAN, NAN)]),
    ({"signed_zero": True}, "exact", [(-0.0, -0.0)], [(0.0, -0.0)]),
    (
        BERLIN,
        "exact",
        [(at("2030-01-01 01:00"), utc("2030-01-01")), (at("2130-07-01 02:00"), utc("2130-07-01"))],
        [
            (at("2030-07-01 01:00"), utc("2030-07-01")),
            *((TWICE, utc(f"2030-10-27 0{hour}:30")) for hour in (0, 1, 2)),
            *((NEVER, utc(f"2030-03-31 0{hour}:30")) for hour in (0, 1, 2)),
        ],
    ),
    (
        BERLIN | {"fold": "earlier"},
        "exact",
        [(TWICE, utc("2030-10-27 00:30"))],
        [(TWICE, utc("2030-10-27 01:30"))],
    ),
    (
        BERLIN | {"fold": "later"},
        "exact",
        [(TWICE, utc("2030-10-27 01:30"))],
        [(TWICE, utc("2030-10-27 00:30"))],
    ),
    (
        BERLIN | {"gap": "later"},
        "exact",
        [(NEVER, utc("2030-03-31 01:30"))],
        [(NEVER, utc("2030-03-31 00:30"))],
    ),
    (
        BERLIN,
        "exact",
        [(date(2030, 1, 2), utc("2030-01-01 23:00"))],
        [(date(2030, 1, 2), utc("2030-01-02"))],
    ),
    (
        {"target_timezone": "+03:00"},
        "exact",
        [(at("2030-01-01"), at("2030-01-01 03:00"))],
        [(at("2030-01-01"), at("2030-01-01"))],
    ),
    (
        {"time_unit": "1s"},
        "normalised",
        [(at("1969-12-31 23:59:59.9"), at("1969-12-31 23:59:59"))],
        [(at("2030-01-01 00:00:00.9"), at("2030-01-01 00:00:01"))],
    ),
    (
        {"time_unit": "1s", "time_rounding": "nearest"},
        "normalised",
        [(at("1999-12-31 23:59:59.5"), at("2000-01-01"))],
        [(at("2030-01-01 00:00:00.5"), at("2030-01-01"))],
    ),
    (
        {"epoch": "ms"},
        "exact",
        [(at("1970-01-01 00:00:01.5"), 1500)],
        [(at("1970-01-01 00:00:01"), 1)],
    ),
    (
        {"unicode": "NFC"},
        "normalised",
        [("\u00e9", "e\u0301")],
        [("\ufb01", "fi"), ("\u00e9", "e")],
    ),
    ({"unicode": "NFKC"}, "normalised", [("\ufb01", "fi")], [("fi", "FI")]),
    (
        {"case_fold": True},
        "normalised",
        [("Straße", "STRASSE"), ("a", "A")],
        [("é", "E"), ("a", "A ")],
    ),
    ({"trim": "right"}, "normalised", [("a", "a \n"), ("é\u00a0", "é")], [(" a", "a"), ("", None)]),
    ({"trim": "both"}, "normalised", [(" a", "a ")], [("a b", "ab")]),
    ({"max_length": 2}, "normalised", [("éèx", "éè"), ("abc", "ab")], [("abc", "a")]),
    ({"repair_mojibake": True}, "normalised", [("é€", "Ã©â‚¬")], [("é", "Ã¨"), ("é", "?")]),
    ({"binary": "hex"}, "exact", [(b"\xab", "AB"), (b"", "")], [(b"\xab", "ac"), (b"a", "a")]),
    ({"binary": "base64"}, "exact", [(b"hi", "aGk=")], [(b"hi", "aGl="), (b"hi", "hi")]),
    ({"unordered": True}, "normalised", [([1, 2, 2], [2, 1, 2])], [([1, 2, 2], [1, 1, 2])]),
    (
        {"ignore_paths": ["at", "lines[*].n"]},
        "normalised",
        [({"at": 1, "lines": [{"n": 1, "at": 1}]}, {"at": 2, "lines": [{"n": 2, "at": 1}]})],
        [({"at": 1, "lines": [{"n": 1, "at": 1}]}, {"at": 1, "lines": [{"n": 1, "at": 2}]})],
    ),
    (
        {"abs_tol": "0.1"},
        "within_tolerance",
        [([1.0, 2.0], [1.1, 2.0])],
        [([1.0], [1.2]), ([1.0], [1.0, 1.0])],
    ),
]


def sides(stores, pairs, name="v"):
    for values in zip(*pairs, strict=True):
        type_ = pa.decimal128(38, 4) if any(isinstance(v, Decimal) for v in values) else None
        yield stores.parquet.save({"n": range(len(values)), name: pa.array(values, type_)})


@pytest.mark.parametrize(
    ("rule", "level", "accepted", "broken"), RULES, ids=[str(r[0]) for r in RULES]
)
def test_a_rule_accepts_what_it_names_and_nothing_more(stores, rule, level, accepted, broken):
    flags = write_profile(columns={"v": rule})
    answer = diff(
        *sides(stores, accepted + broken), "--key", "n", *flags, "--breaks-out", "b.parquet"
    )
    found = pq.read_table("b.parquet")["key.n"].to_pylist()
    assert list(map(int, found)) == list(range(len(accepted), len(accepted + broken)))
    assert {name: n for name, n in answer.json["levels"].items() if n} == {level: len(accepted)}


NORMALISING = [rule for rule in RULES if rule[1] == "normalised"]


@pytest.mark.parametrize(
    ("rule", "level", "accepted", "broken"), NORMALISING, ids=[str(r[0]) for r in NORMALISING]
)
def test_a_normalising_rule_works_on_a_key(stores, rule, level, accepted, broken):
    flags = "--key", "v,n", "--range-rows", 1, *write_profile(columns={"v": rule})
    answer = diff(*sides(stores, accepted + broken), *flags)
    assert answer.breaks == {"missing": len(broken), "phantom": len(broken)}
    assert answer.json["levels"] == {"exact": 0, "normalised": len(accepted), "within_tolerance": 0}


@pytest.mark.parametrize("engine", ["postgresql", "mariadb", "sqlite", "duckdb", "csv", "json"])
def test_rules_give_the_same_answer_in_every_engine(stores, engine):
    kinds = {"id": "text", "at": "timestamp", "ok": "text", "pay": "decimal", "raw": "text"}
    rows = [(key, at("2030-07-01 02:00"), "Y", D("1.01"), "aGk=") for key in ("a ", "B")]
    copy = {
        "id": ["A", "b"],
        "at": [utc("2030-07-01"), utc("2030-07-01 02:00")],
        "ok": [True, False],
        "pay": [D("1.00"), D("0.99")],
        "raw": [b"hi", b"ho"],
    }
    flags = write_profile(
        types={
            "timestamp": BERLIN,
            "boolean": {"true_values": ["Y"]},
            "binary": {"binary": "base64"},
        },
        columns={"id": {"trim": "right", "case_fold": True}, "pay": {"abs_tol": "0.01"}},
    )
    answer = diff(stores[engine].write(kinds, rows, ["id"]), stores.parquet.save(copy), *ID, *flags)
    assert answer.json["columns"] == {"at": 1, "ok": 1, "pay": 1, "raw": 1}
    assert answer.json["levels"] == {"exact": 0, "normalised": 0, "within_tolerance": 1}
    assert answer.json["samples"][0]["key"] == {"id": "B"}


def test_a_nan_that_must_not_pass_is_found_even_where_sql_checksums_would_agree(stores):
    rows = "id int PRIMARY KEY, v numeric", "(1, 'NaN'), (2, 1)"
    answer = diff(
        *(stores.postgresql.create(*rows) for _ in "ab"),
        "--profile",
        "financial",
        "--pushdown",
        "always",
    )
    assert (answer.breaks, answer.json["assurance"]) == ({"field_divergence": 1}, "verified")


def test_an_absent_field_can_be_kept_apart_from_null(stores):
    source = stores.json.create('{"id":1,"v":null} {"id":2} {"id":3,"v":1}')
    target = stores.json.create('{"id":1} {"id":2} {"id":3,"v":1}')
    flags = write_profile(types={"all": {"absent_is_null": False}})
    assert diff(source, target, *ID).breaks == {}
    assert diff(source, target, *ID, *flags).breaks == {"field_divergence": 1}


def test_a_zone_leaves_text_that_has_its_own_alone(stores):
    source = stores.parquet.save({"id": [1, 2], "v": [utc("2030-01-01")] * 2})
    target = stores.csv.create("id,v\n1,2030-01-01 01:00\n2,2030-01-01 00:00:00Z\n")
    assert diff(source, target, *ID, *write_profile(types={"timestamp": BERLIN})).breaks == {}


def test_rows_fall_back_level_by_level_and_each_level_is_counted(stores):
    source = stores.csv.create("id,s,v\n1,a,1\n2,a,1\n3,a,1\n4,a,1\n5,a,1\n")
    target = stores.csv.create("id,s,v\n1,a,1.0\n2,A,1\n3,A,1.1\n4,a,1.1\n5,A,1.2\n")
    flags = write_profile(types={"text": {"case_fold": True}})
    answer = diff(source, target, *ID, *flags, "--abs-tol", "v=0.1")
    assert answer.json["levels"] == {"exact": 1, "normalised": 1, "within_tolerance": 2}
    assert (answer.json["columns"], answer.json["assurance"]) == ({"v": 1}, "approximate")


def test_duplicates_that_are_equal_once_normalised_cancel_before_the_rest_pair_up(stores):
    source, target = (
        stores.csv.create("id,s\n1,a\n1,B\n1,c\n"),
        stores.csv.create("id,s\n1,A\n1,b\n1,0\n"),
    )
    answer = diff(source, target, *ID, *write_profile(types={"text": {"case_fold": True}}))
    assert [(s["source"], s["target"]) for s in answer.json["samples"]] == [
        ({"s": "c"}, {"s": "0"})
    ]


def test_the_differing_path_is_named(stores):
    documents = [
        '{"at": 1, "a b": [{"x": "}"}, {"x": 2}]}',
        '{"at": 2, "a b": [{"x": "}"}, {"x": 3}]}',
    ]
    source, target = (stores.json.create(f'{{"id": 1, "v": {d}}}') for d in documents)
    flags = *ID, *write_profile(columns={"v": {"ignore_paths": ["$.a b[0]", "at"]}})
    assert diff(source, target, *ID).json["samples"][0]["paths"] == {"v": '$["a b"][1].x'}
    assert 'v["a b"][1].x' in diff(source, target, *flags, as_json=False).stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--key", "id", "--abs-tol", "id=1"], "cannot apply on a key"),
        (["--mode", "bag", "--abs-tol", "v=1"], "cannot apply in mode bag"),
        (["--mode", "set", "--profile", "analytics"], "cannot apply in mode set"),
        (["--key", "id", "--abs-tol", "s=1"], "abs_tol means nothing for 's'"),
        (["--key", "id", "--abs-tol", "vv=1"], "'vv' is on neither side"),
        (["--key", "id", "--abs-tol", "v=-1"], "not negative"),
        (["--key", "id", "--abs-tol", "v"], "as in --abs-tol amount=0.01"),
    ],
)
def test_a_tolerance_that_cannot_apply_is_refused(stores, flags, cause):
    table = stores.parquet.save({"id": [1], "v": [1.0], "s": ["a"]})
    assert cause in diff(table, table, *flags).refusal


def test_a_collation_with_no_rule_is_unsupported_and_names_the_column(stores):
    table = stores.parquet.save({"id": [1], "name": ["a"]})
    answer = diff(table, table, *ID, *write_profile(types={"text": {"collation": "de_DE"}}))
    assert (answer.exit, answer.json["outcome"]) == (3, "unsupported")
    assert "'name'" in answer.said


def as_json(*documents):
    return pa.ListArray.from_arrays([0, len(documents)], pa.array(documents, pa.json_()))


@pytest.mark.parametrize(
    "rule", [{"abs_tol": "0.01"}, {"unordered": True}, {"ignore_paths": ["y"]}]
)
@pytest.mark.parametrize(
    ("source", "target"),
    [
        (pa.array([{"x": at("2000-01-01 01:00")}]), pa.array([{"x": time(1)}])),
        (as_json("null"), as_json(None)),
    ],
    ids=["an instant and a time of day", "JSON's null and NULL"],
)
def test_no_rule_merges_values_of_two_kinds_inside_a_list_or_a_struct(rule, source, target):
    for name, values in (("source", source), ("target", target)):
        pq.write_table(pa.table({"id": [1], "v": values}), f"{name}.parquet")
    profile = write_profile(columns={"v": rule})
    answer = diff("source.parquet", "target.parquet", *ID, *profile)
    assert answer.breaks == {"field_divergence": 1}


def test_a_tolerance_reaches_the_numbers_of_json_inside_a_list():
    for name, number in (("source", "1.00"), ("target", "1.01")):
        values = as_json(f'{{"n": [{number}]}}', number, "null", None)
        pq.write_table(pa.table({"id": [1], "v": values}), f"{name}.parquet")
    assert diff("source.parquet", "target.parquet", *ID, "--abs-tol", "v=0.01").breaks == {}
