import csv
import gzip
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pypdf
import pytest

import recon_assets
from tests.command import diff, recon
from tests.databases import new_database
from tests.projects import write_profile

SCHEMA = json.loads(
    Path(recon_assets.__file__).with_name("schemas").joinpath("result.schema.json").read_text()
)
TABLES = "".join(
    f"CREATE TABLE t{n:02} (id int PRIMARY KEY, v real NOT NULL, note text);"
    f"INSERT INTO t{n:02} VALUES (1, {n}, 'a');"
    for n in range(40)
)


@pytest.fixture
def sides(stores):
    def make(source="", target=""):
        return [new_database(stores, "sqlite", TABLES + own) for own in (source, target)]

    return make


def pdf_text(path="r.pdf"):
    text = " ".join(page.extract_text() for page in pypdf.PdfReader(path).pages)
    return " ".join(text.replace("\u200b", "").split())


def test_one_bundle_covers_every_table_and_verifies_with_no_database(sides):
    files = sides(target="UPDATE t07 SET v = -1")
    answer = diff(*files, "--evidence", "out/proof", "--structure")
    jsonschema.validate(answer.json, SCHEMA)
    Path("key.pem").write_text(recon("keys", "public").stdout)
    for file in files:
        Path(file).unlink()
    checked = recon(
        "verify", "out/proof", "--public-key", "key.pem", "--head", answer.json["manifest_hash"]
    )
    assert (checked.exit, "Failed: 39 of 40 tables passed" in checked.stdout) == (0, True)
    with gzip.open("out/proof/breaks.csv.gz", "rt") as file:
        assert [(row["target"], row["target_values"]) for row in csv.DictReader(file)] == [
            ("t07", '{"v": "-1"}')
        ]
    manifest = Path("out/proof/manifest.json")
    assert json.loads(manifest.read_text())["totals"]["source_row_count"] == 40
    manifest.write_text(manifest.read_text().replace('"outcome":"failed"', '"outcome":"passed"'))
    assert recon("verify", "out/proof").exit == 1


def test_one_table_is_signed_too_and_evidence_is_never_replaced(sides):
    flags = *sides(target="DELETE FROM t01"), "--table", "t01", "--evidence", "proof"
    assert diff(*flags, "--report", "r.pdf", "--breaks-out", "b.csv").breaks == {"missing": 1}
    assert (recon("verify", "proof").exit, "Failed: 1 break against 1 " in pdf_text()) == (0, True)
    assert "never replaced" in diff(*flags).refusal
    assert "from `recon diff`" in recon("verify", "proof", "--ledger").refusal
    Path("other").mkdir()
    assert "added to the evidence" in diff(*flags[:-1], "other", "--report", "other/r.md").refusal


def test_a_run_with_no_verdict_is_signed_as_one(sides):
    answer = diff(
        *sides(source="CREATE TABLE lone (id int)"), "--evidence", "proof", "--report", "r.pdf"
    )
    assert (answer.exit, "No verdict: 40 of 41" in recon("verify", "proof").stdout) == (
        3,
        True,
    )
    assert "No verdict: 40 of 41 tables passed" in pdf_text()
    assert "lone only in the source not compared" in pdf_text()


def test_the_pdf_lists_every_table_rule_and_exclusion(sides):
    views = "".join(f"CREATE VIEW view_{n} AS SELECT 1;" for n in range(30))
    flags = (
        "--exclude",
        "t0?,t11.note",
        "--abs-tol",
        "t12.v=0.5",
        "--where",
        "id < 9",
    )
    profile = write_profile(types={"text": {"trim": "right"}})
    answer = diff(*sides(views), *flags, *profile, "--evidence", "proof", "--report", "r.pdf")
    text, databases = pdf_text(), answer.json["databases"]
    assert "Passed: 30 of 30 tables passed" in text
    expected = [
        *(part for side in databases.values() for part in (side["name"], side["snapshot"])),
        *(one["digests"]["source"] for one in answer.json["tables"].values()),
        f"Tables not compared: {', '.join(f't{n:02}' for n in range(10))}.",
        *(f"view view_{n}" for n in range(30)),
        *(
            "t11 Columns not compared: note",
            "t12 Column v: abs_tol 0.5",
            "The run Values of type text: trim right",
        ),
        *("Only the rows where id < 9", "Assurance: approximate", answer.json["manifest_hash"]),
    ]
    assert [part for part in expected if part not in text] == []


HOSTILE = "x|`](http://e) @all <b>#panic() $\\"


def test_users_text_stays_text_in_both_forms(stores):
    script = (
        'CREATE TABLE "{0}" (id int PRIMARY KEY, "{0}" text); INSERT INTO "{0}" VALUES (1, \'{1}\')'
    )
    files = (
        new_database(stores, "sqlite", script.format(HOSTILE, value))
        for value in ("@all\n# x", HOSTILE)
    )
    diff(*files, "--report", "r.md", "--report", "r.pdf")
    outside_code = re.sub(r"`[^`\n]*`|<code>[\w &#;]*</code>", "", Path("r.md").read_text())
    assert [mark for mark in ("@all", "http", "<b>", "`", "# x") if mark in outside_code] == []
    assert "@all <b>#panic() $" in pdf_text()


def test_a_definition_and_a_reason_stay_text_and_a_long_definition_is_cut(stores):
    table = "CREATE TABLE t (id int PRIMARY KEY, a text {}, b text {})"
    checks = f"CHECK (a != '{HOSTILE}{'y' * 900}')", f"CHECK (b != '{HOSTILE}')"
    files = (new_database(stores, "sqlite", table.format(*own)) for own in (checks, ("", "")))
    profile = write_profile(
        waive=[{"kind": "check", "columns": ["b"], "reason": f"{HOSTILE}\n# x"}]
    )
    reports = (f"--report=r.{form}" for form in ("md", "pdf", "html"))
    shown = diff(*files, "--structure", *profile, *reports, as_json=False).stdout
    comment, page = Path("r.md").read_text(), Path("r.html").read_text()
    outside_code = re.sub(r"`[^`\n]*`|<code>[\w &#;…]*</code>", "", comment)
    assert [mark for mark in ("@all", "http", "<b>", "`", "# x") if mark in outside_code] == []
    assert (pdf_text().count("<b>#panic()"), page.count("&lt;b&gt;#panic()")) == (3, 3)
    assert [text for text in (shown, comment, page, pdf_text()) if "y" * 201 in text] == []


def test_a_fault_that_tables_share_takes_one_line_in_each_form(stores):
    files = (new_database(stores, "sqlite", x) for x in (TABLES, TABLES.replace(" NOT NULL", "")))
    reports = (f"--report=r.{form}" for form in ("md", "pdf", "html"))
    shown = diff(*files, "--structure", *reports, as_json=False).stdout
    texts = shown, Path("r.md").read_text(), Path("r.html").read_text(), pdf_text()
    assert [(text.count("v NOT NULL"), "40 tables" in text) for text in texts] == [(1, True)] * 4


def test_a_pdf_with_no_room_for_every_line_puts_failures_first_and_counts_the_rest(
    sides, monkeypatch
):
    monkeypatch.setattr("recon_assets.report.html_and_pdf._MOST_TABLES", 3)
    monkeypatch.setattr("recon_assets.report.html_and_pdf._MOST_LINES", 2)
    views = "".join(f"CREATE VIEW view_{n} AS SELECT 1;" for n in range(5))
    answer = diff(*sides(views, "DELETE FROM t39"), "--structure", "--report", "r.pdf")
    text, tables = pdf_text(), answer.json["tables"]
    assert [name for name, one in tables.items() if one["digests"]["source"] in text] == [
        *("t00", "t01", "t39")
    ]
    assert [name for name in tables if name not in text] == []
    assert ("37 more, passed." in text, "And 3 more. The JSON" in text) == (True, True)


def test_junit_fails_for_a_lost_object_of_no_table(sides):
    diff(*sides("CREATE VIEW totals AS SELECT 1"), "--structure", "--report", "r.xml")
    [failure] = ElementTree.parse("r.xml").findall(".//failure")
    assert "lost view totals" in failure.get("message")


def test_the_comment_on_two_schemas_names_neither_as_left_out_and_no_rule_as_the_tables(stores):
    table = "CREATE SCHEMA {0}; CREATE TABLE {0}.t (id int PRIMARY KEY, v numeric);"
    both = new_database(stores, "postgresql", "".join(map(table.format, "abc")))
    flags = "--schema", "a", "--target-schema", "b", "--abs-tol", "v=0.5", "--report", "r.md"
    assert diff(both, both, *flags).exit == 0
    text = Path("r.md").read_text()
    assert "| The run | `Column v: abs_tol 0.5.` |" in text
    assert [words for words in ("The table", "a.*", "b.*", "c.*") if words in text] == ["c.*"]


@pytest.mark.heavy
def test_the_markdown_fits_a_comment_and_puts_failures_first(stores):
    columns = ", ".join(f"{'ü' * 70}{n} text DEFAULT '{{0}}'" for n in range(12))
    table = f"CREATE TABLE t{{1}} (id int PRIMARY KEY, {columns});"
    table += "INSERT INTO t{1} (id) VALUES (1), (2), (3);"
    scripts = (
        "".join(table.format(value * 200, n) for n in range(60))
        + TABLES.replace("t0", "a0").partition("CREATE TABLE t10")[0]
        for value in "éè"
    )
    diff(
        *(new_database(stores, "sqlite", script) for script in scripts),
        "--structure",
        "--report",
        "r.md",
    )
    text = Path("r.md").read_text()
    assert len(text.encode()) < 65_536
    assert text.startswith("### Failed: 10 of 70 tables passed, 180 breaks; structure: ")
    assert ("| `t0` | **failed** | 3 | 3 | 3 |" in text, "`a00`" in text) == (True, False)


DRIFT = """
    ALTER TABLE t01 ADD fee int; ALTER TABLE t02 DROP note; ALTER TABLE t03 DROP v;
    ALTER TABLE t03 ADD v blob; CREATE TABLE new (id int)
"""


def test_drifted_columns_are_reported_and_the_shared_ones_compared(sides):
    files = sides(target=DRIFT)
    assert diff(*files).exit == 3
    answer = diff(*files, "--shared-only", "--report", "r.md", "--evidence", "proof")
    jsonschema.validate(answer.json, SCHEMA)
    assert (answer.exit, answer.json["assurance"], recon("verify", "proof").exit) == (
        0,
        "partial",
        0,
    )
    changes = {
        name: [tuple(change.values()) for change in one["column_changes"]]
        for name, one in answer.json["tables"].items()
        if one["assurance"] == "partial"
    }
    assert changes == {
        "t01": [("fee", "added", None, "INT", False)],
        "t02": [("note", "removed", "TEXT", None, False)],
        "t03": [("v", "retyped", "REAL", "BLOB", False)],
    }
    text = Path("r.md").read_text()
    assert (
        "`Column fee added (INT), and not compared.`" in text,
        "| `new` | only in the target" in text,
    ) == (True, True)
    one = diff(*files, "--table", "t01", "--shared-only", as_json=False).stdout
    assert "1 row, equal in the columns that both share" in one


def test_a_difference_in_a_shared_column_fails_and_a_lost_key_gives_no_verdict(sides):
    files = sides(
        target="ALTER TABLE t01 ADD fee int; UPDATE t01 SET v = 9; ALTER TABLE t02 RENAME id TO n"
    )
    found = recon_assets.diff(*files, table="t01", shared_only=True)
    assert (found.outcome, found.assurance) == ("failed", "partial")
    assert diff(*files, "--table", "t02", "--shared-only").exit == 3


def test_a_new_table_alone_lowers_the_assurance(sides):
    answer = diff(*sides(target="CREATE TABLE new (id int)"), "--shared-only")
    assert (answer.exit, answer.json["assurance"], answer.codes) == (
        0,
        "partial",
        ["unshared_tables"],
    )
