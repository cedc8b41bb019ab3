"""The report of a spec that covers a database."""

import html
import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pypdf
import pytest
import yaml

from tests.bank import DAY, NOON
from tests.command import Place, recon
from tests.projects import write_project
from tests.report.period.test_periods import junit, reported, states

HOSTILE = "<script>#panic()$x$]]>\x1b[31m{{7*7}}"


def cover(tables=None, **spec):
    spec = {"window": {"column": "at", "start": DAY}, "tables": tables or {}} | spec
    write_project(Place("core.db"), {"copy": Place("copy.db")}, **spec)


def add(side, *tables):
    for table in tables:
        side(f'CREATE TABLE "{table}" (id int PRIMARY KEY, v text, at timestamp)')
        side(f'INSERT INTO "{table}" SELECT * FROM t')


@pytest.fixture
def database(bank):
    """The bank with a second table, `u`, under one spec."""
    add(bank.both, "u")
    cover()
    return bank


def renderings(*flags):
    files = [f"--out=r.{form}" for form in ("xml", "jsonld", "html", "pdf")]
    found = {"terminal": recon("report", *flags, *files).stdout}
    found |= {form: html.unescape(Path(f"r.{form}").read_text()) for form in ("xml", "html")}
    found["jsonld"] = str(json.loads(Path("r.jsonld").read_text()))
    found["pdf"] = " ".join(page.extract_text() for page in pypdf.PdfReader("r.pdf").pages)
    found["json"] = str(reported(*flags))
    return {form: " ".join(text.replace("\u200b", "").split()) for form, text in found.items()}


def test_the_report_lists_each_table_that_did_not_pass_and_counts_the_rest(database):
    add(database.both, "quiet", "tmp_load")
    add(database.source, "fresh")
    add(database.target, "orphan")
    database.target("DELETE FROM u WHERE id = 1")
    cover({"tmp_*": {"skip": "Scratch data."}})
    database.run()
    found = renderings()
    assert found["terminal"].startswith("1 break found; 1 table failed; 2 tables without a verdict")
    total = "6 tables in copy: 1 failed, 1 only in the source, 1 only in the target, 1 skipped, 2 p"
    assert [form for form in ("terminal", "html", "pdf") if total not in found[form]] == []
    assert [form for form in ("terminal", "pdf") if "quiet" in found[form]] == []
    assert [form for form, text in found.items() if "Scratch data." not in text] == []
    assert ["orders / copy / u" in found[form] for form in ("html", "pdf")] == [True, True]
    assert [(name.split()[0], *end) for name, *end in junit()] == [
        ("copy", "error"),
        ("copy/u", "failure"),
        ("copy/fresh", "error"),
        ("copy/orphan", "error"),
        ("copy/tmp_load", "skipped"),
        ("copy/quiet",),
        ("copy/t",),
        ("copy", "error"),  # its open case
    ]


def test_no_form_cuts_the_list_of_tables_that_failed(database):
    many = [f"ledger_{n:02}" for n in range(70)]
    add(database.source, *many)
    for table in many:
        database.target(f"CREATE TABLE {table} (id int PRIMARY KEY, v text, at timestamp)")
    database.run()
    for form, text in renderings().items():
        assert (form, set(re.findall(r"ledger_\d\d", text))) == (form, set(many))


def test_names_and_reasons_stay_text(database):
    add(database.both, HOSTILE, "tmp")
    database.target(f'DELETE FROM "{HOSTILE}"')
    cover({"tmp": {"skip": f"Why: {HOSTILE}"}})
    database.run()
    for form, text in renderings().items():
        assert (form, "\x1b" in text, text.count("<script>#panic()$x$]]>") > 1) == (
            form,
            False,
            True,
        )
    assert "<script" not in Path("r.html").read_text()
    assert ElementTree.parse("r.xml").getroot().get("failures") == "2"


def test_money_is_added_up_by_currency_across_tables(database):
    for table, rows in (("pay", "(1, 10.5, 'EUR'), (2, 7, 'USD')"), ("fee", "(1, 0.25, 'EUR')")):
        database.both(f"CREATE TABLE {table} (id int PRIMARY KEY, amount real, ccy text)")
        database.source(f"INSERT INTO {table} VALUES {rows}")
    database.target("DELETE FROM u")
    cover({"*": {"money": {"amount": "amount", "currency": "ccy"}}})
    database.run()
    lines = reported()["money"]
    for of in ("open cases", f"daily {DAY}"):
        own = [line for line in lines if line["of"] == of]
        sums = {line["currency"]: float(line["at_stake"].split()[-1]) for line in own}
        assert (sums, "leave out" in own[0]["note"]) == ({"EUR": 10.75, "USD": 7}, True)
    assert "at stake: 0.25 EUR" in renderings()["terminal"]


@pytest.mark.parametrize(
    "entry",
    [
        {"skip": "Not today."},
        {"where": "id > 0"},
        {"targets": {"copy": {"where": "id > 0"}}},
        {"exclude": ["v"]},
        {"columns": ["at"]},
        {"equality": "../lenient.yaml"},
        {"mode": "aggregate", "measures": ["count"]},
        {"window": {"column": "booked"}},
    ],
)
def test_only_a_rerun_that_reads_the_failed_table_as_before_supersedes(database, clock, entry):
    database.both(f"ALTER TABLE u ADD booked timestamp DEFAULT '{NOON}'")
    lenient = {"name": "lenient", "version": 1, "types": {"text": {"case_fold": True}}}
    Path("lenient.yaml").write_text(yaml.safe_dump(lenient))
    database.target("UPDATE u SET v = upper(v)")
    assert database.run().exit == 1
    database.target("UPDATE u SET v = lower(v)")
    for tables, state in (({"u": entry}, "failed"), ({"t": {"where": "id > 0"}}, "passed")):
        clock.advance(minutes=1)
        cover(tables)
        assert database.run().exit == 0
        assert states(DAY, DAY) == [state]


@pytest.mark.parametrize("change", ["dropped", "paired anew", "profile edited", "given a window"])
def test_a_change_outside_the_entry_does_not_clear_a_failed_table(database, clock, change):
    database.both("ALTER TABLE u DROP at")
    database.target("UPDATE u SET v = upper(v)")
    profile = {"name": "own", "version": 1}
    Path("own.yaml").write_text(yaml.safe_dump(profile))
    cover({"u": {"equality": "../own.yaml"}})
    assert database.run().exit == 1
    clock.advance(minutes=1)
    if change == "dropped":
        database.both("DROP TABLE u")
        cover()
    elif change == "paired anew":
        database.target("ALTER TABLE u RENAME TO spare")
        database.target("UPDATE spare SET v = lower(v)")
        cover({"u": {"equality": "../own.yaml", "targets": {"copy": {"table": "spare"}}}})
    elif change == "profile edited":
        lenient = {"version": 2, "types": {"text": {"case_fold": True}}}
        Path("own.yaml").write_text(yaml.safe_dump(profile | lenient))
    else:
        database.both("ALTER TABLE u ADD at timestamp DEFAULT '2020-01-01 00:00:00'")
    assert database.run().exit == 0
    assert (states(DAY, DAY), reported()["clean"]) == (["failed"], False)


def test_a_table_that_falls_back_on_a_looser_profile_does_not_clear_its_failure(database, clock):
    database.both("CREATE TABLE log AS SELECT v FROM t")
    database.target("INSERT INTO log VALUES ('a')")
    Path("sets.yaml").write_text(yaml.safe_dump({"name": "sets", "version": 1, "mode": "set"}))
    cover({"log": {"mode": "bag"}}, equality="../sets.yaml")
    assert database.run().exit == 1
    clock.advance(minutes=1)
    cover(equality="../sets.yaml")
    assert (database.run().exit, states(DAY, DAY)) == (0, ["failed"])


def test_a_rerun_without_a_tables_structure_does_not_clear_its_fault(database, clock):
    database.source("CREATE UNIQUE INDEX one_each ON u (v)")
    cover(structure=True)
    assert database.run().exit == 1
    clock.advance(minutes=1)
    cover({"u": {"structure": False}}, structure=True)
    assert (database.run().exit, states(DAY, DAY)) == (0, ["failed"])
    clock.advance(minutes=1)
    database.target("CREATE UNIQUE INDEX one_each ON u (v)")
    cover({"u": {"structure": True}})
    assert (database.run().exit, states(DAY, DAY)) == (0, ["passed"])


@pytest.mark.parametrize("edit", [{}, {"waive": [{"kind": "view", "reason": "Unused."}]}])
def test_a_lost_view_fails_its_day_until_the_same_spec_finds_it(database, clock, edit):
    database.source("CREATE VIEW ids AS SELECT id FROM u")
    database.target("UPDATE u SET v = upper(v)")
    cover(structure=True)
    assert (database.run().exit, states(DAY, DAY)) == (1, ["failed"])
    clock.advance(minutes=1)
    database.target("UPDATE u SET v = lower(v)")
    cover(structure=bool(edit), **edit)
    assert (database.run().exit, states(DAY, DAY)) == (0, ["failed"])
    clock.advance(minutes=1)
    cover(structure=True)
    database.target("CREATE VIEW ids AS SELECT id FROM u")
    assert database.run().exit == 0
    assert states(DAY, DAY) == ["passed"]


@pytest.mark.parametrize(("then", "state"), [("skipped", "no verdict"), ("repaired", "passed")])
def test_a_run_that_lost_its_result_is_known_by_the_tables_of_its_cases(
    database, clock, then, state
):
    database.target("UPDATE u SET v = upper(v)")
    Path(".recon").mkdir()
    Path(".recon/archive").touch()
    assert "Cannot write the evidence" in database.run().refusal
    Path(".recon/archive").unlink()
    clock.advance(minutes=1)
    database.target("UPDATE u SET v = lower(v)")
    cover({"u" if then == "skipped" else "t": {"skip": "Not today."}})
    assert (database.run().exit, states(DAY, DAY)) == (0, [state])


def test_a_table_with_no_window_that_is_read_late_does_not_count_for_its_day(database, clock):
    database.both("ALTER TABLE u DROP at")
    clock.advance(days=3)
    database.run("--date", DAY)
    found = reported("--date", DAY)
    assert "does not count for the run's day" in found["verdict"]
    assert found["pipelines"][0]["table_counts"] == {"copy": {"too late": 1, "passed": 1}}
    database.both("ALTER TABLE t DROP at")
    database.run("--date", "2026-03-03")
    assert states(DAY, "2026-03-03") == ["passed", "missed"]


def test_equal_breaks_of_two_tables_are_two_and_each_counts_once(database, clock):
    database.target("UPDATE t SET v = 'x' WHERE id = 1")
    database.run()
    database.target("UPDATE u SET v = 'x' WHERE id = 1")
    for _ in range(2):
        clock.advance(minutes=1)
        database.run("--sweep")
    assert reported("--from", DAY)["breaks"] == {"field_divergence": 2}
    page = renderings("--from", DAY)["html"]
    assert ["<bdi>t.v</bdi>" in page, "<bdi>u.v</bdi>" in page] == [True, True]


@pytest.mark.parametrize("moved", [False, True])
def test_a_spec_that_grew_from_one_table_keeps_its_history(bank, clock, moved):
    add(bank.both, "u")
    shutil.copy("copy.db", "spare.db")
    bank.target("DELETE FROM t WHERE id = 1")
    bank.run()
    clock.advance(days=1)
    cover(version_column="at")
    bank.run()
    bank.run("--sweep")
    assert states(DAY, "2026-03-03") == ["failed", "passed"]
    assert reported("--from", DAY)["breaks"] == {"missing": 1}
    clock.advance(minutes=1)
    if moved:
        Path("resources/copy.yaml").write_text("url: spare.db")
    else:
        bank.target(f"INSERT INTO t VALUES (1, 'a', '{NOON}')")
    assert bank.run("--date", DAY).exit == 0
    assert states(DAY, DAY) == ["failed" if moved else "passed"]


def test_a_table_with_an_open_case_of_an_earlier_day_does_not_pass_in_junit(database, clock):
    database.target("DELETE FROM u WHERE id = 1")
    database.run()
    clock.advance(days=1)
    assert database.run().exit == 0
    ends = {name.split()[0]: end for name, *end in junit() if "/" in name}
    assert ends == {"copy/t": [], "copy/u": ["error"]}
