import hashlib
from pathlib import Path

import pytest

from recon_assets.spec import yaml_file
from recon_assets.spec.profile import EXACT, SHIPPED, Profile
from tests.command import diff
from tests.projects import write_profile

ID = "--key", "id"


@pytest.fixture
def file(stores):
    return stores.parquet.save({"id": [1], "v": ["a"]})


def test_the_built_in_default_is_the_shipped_file():
    assert yaml_file.load(SHIPPED / "exact.yaml", Profile) == EXACT


@pytest.mark.parametrize(
    ("name", "assurance"),
    [
        ("exact", "verified"),
        ("financial", "verified"),
        ("sql_to_document", "approximate"),
        ("analytics", "approximate"),
        ("screening", "screened"),
    ],
)
def test_each_shipped_profile_is_cited_and_still_finds_a_cent(stores, name, assurance):
    source, target = (
        stores.parquet.create("id int, v decimal(18, 2)", f"(1, 1000000000.0{n})") for n in "12"
    )
    result = diff(source, target, *ID, "--profile", name).json
    assert (result["outcome"], result["assurance"]) == ("failed", assurance)
    assert result["profile"]["id"] == f"{name}@1"


def test_sql_to_document_accepts_what_mongodb_cannot_hold(stores):
    source = stores.postgresql.create(
        "id int PRIMARY KEY, at timestamp", "(1, '1970-01-01 00:00:00.0019')"
    )
    copies = (
        stores.mongodb.create(f'[{{"id":1,"at":{{"$date":{{"$numberLong":"{n}"}}}}}}]')
        for n in "12"
    )
    found = [diff(source, copy, "--profile", "sql_to_document").breaks for copy in copies]
    assert found == [{}, {"field_divergence": 1}]


def test_the_hash_is_of_the_rules_alone_as_compact_sorted_json(file):
    flags = write_profile(description="any", columns={"v": {"trim": "both", "case_fold": True}})
    spelled = b'{"columns":{"v":{"case_fold":true,"trim":"both"}}}'
    cited = diff(file, file, *ID, *flags).json["profile"]
    assert (cited["id"], cited["hash"]) == (
        "mine@1",
        f"sha256:{hashlib.sha256(spelled).hexdigest()}",
    )


def test_digests_under_two_profiles_never_agree(file):
    lenient = write_profile(columns={"v": {"trim": "both"}})
    roots = [diff(file, file, *ID, *flags).json["digests"]["source"] for flags in ([], lenient)]
    assert roots[0] != roots[1]


def test_a_flag_that_changes_equality_shows_in_the_identity(stores):
    file = stores.parquet.save({"id": [1], "v": [1]})
    assert diff(file, file, *ID, "--abs-tol", "v=1").json["profile"]["id"] == "exact+amended@1"
    assert (
        diff(file, file, *ID, "--mode", "keyed_bag", "--digest", "blake3").json["profile"]["id"]
        == "exact@1"
    )


def test_a_profile_extends_another_and_a_column_can_undo_its_type(stores):
    Path("base.yaml").write_text(
        "name: base\nversion: 3\nextends: screening\ntypes: {text: {case_fold: yes}}"
    )
    flags = write_profile(
        extends="base.yaml",
        types={"text": {"trim": "both"}},
        columns={"code": {"case_fold": False}},
    )
    source, target = (
        stores.csv.create("id,name,code\n1,a,a\n"),
        stores.csv.create("id,name,code\n1,A ,A\n"),
    )
    result = diff(source, target, *ID, *flags).json
    assert (result["columns"], result["digest_profile"]["algorithm"]) == ({"code": 1}, "xxh3-128")


def test_spellings_that_yaml_would_reinterpret_stay_text(stores):
    Path("p.yaml").write_text(
        "name: p\nversion: 1\ncolumns:\n"
        "  NO: {null_values: [NULL, NO], true_values: [on], false_values: [off]}\n"
    )
    source = stores.parquet.save({"id": [1, 2, 3], "NO": [None, None, True]})
    assert (
        diff(
            source, stores.csv.create("id,NO\n1,NULL\n2,NO\n3,on\n"), *ID, "--profile", "p.yaml"
        ).breaks
        == {}
    )


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (
            "types:\n  text: {trimm: both}",
            "line 4: unknown key 'types.text.trimm'. Did you mean 'trim'?",
        ),
        ("types: {txt: {}}", "line 3: types.txt should be"),
        ("types: {time: {time_unit: 7s}}", "divides a day"),
        ("types: {timestamp: {timezone: Mars}}", "not 'Mars'"),
        ("columns: {v: {null_values: x}}", "must be a list"),
        ("extends: p.yaml", "extends itself"),
        ("extends: finacial", "Did you mean 'financial'?"),
    ],
)
def test_a_mistake_in_a_profile_is_named(file, lines, cause):
    Path("p.yaml").write_text(f"name: p\nversion: 1\n{lines}\n")
    assert cause in diff(file, file, *ID, "--profile", "p.yaml").refusal


def test_a_profile_cannot_pass_itself_off_as_a_shipped_one(file):
    assert "shipped profile" in diff(file, file, *ID, *write_profile(name="exact")).refusal


def test_a_rule_for_a_column_that_is_not_there_is_reported(stores):
    files = (stores.csv.create("id,v\n1,a\n") for _ in "ab")
    flags = write_profile(columns={"w": {"trim": "both"}})
    assert diff(*files, *ID, *flags).codes == ["unused_rule"]
