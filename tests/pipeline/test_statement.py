"""No document says more than the result.

The oracle is the list of options that a run was given. Each that narrows the run has words which
every rendering must then show, and which none may show without it.
"""

import html
import json
import random
import re
import sqlite3
from contextlib import closing
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import jsonschema
import polars as pl
import pypdf
import pytest
import yaml

import recon_assets
from recon_assets.pipeline.statement import Statement
from recon_assets.spec.options import Options
from recon_assets.spec.tables import TableEntry
from tests.command import Place, diff, recon
from tests.orchestration import runs as dagster
from tests.projects import write_project

SCHEMA = json.loads(
    Path(recon_assets.__file__).with_name("schemas").joinpath("result.schema.json").read_text()
)
TABLE = """
    CREATE TABLE {0} (id integer PRIMARY KEY, branch int, amount int, fee real, memo text,
        remark text, gone int, at timestamp, label text);
    INSERT INTO {0} VALUES (1, 1, 10, 0.5, 'm', 'r', 0, '2026-03-02 12:00:00', 'x'),
        (2, 77, 20, 1.5, 'n', 's', 0, '2026-03-02 13:00:00', 'y');
"""


class Narrowing(NamedTuple):
    """One option, as flags and as a spec or a profile takes it, and the words that show it."""

    shown: str
    flags: tuple = ()
    spec: dict | None = None
    side: dict | None = None
    profile: dict | None = None


# Any of these go together.
NARROWINGS = {
    "where": Narrowing("branch != 77", ("--where", "branch != 77"), side={"where": "branch != 77"}),
    "exclude": Narrowing("not compared: memo", ("--exclude", "memo"), {"exclude": ["memo"]}),
    "abs_tol": Narrowing("abs_tol 125", profile={"columns": {"amount": {"abs_tol": 125}}}),
    "rel_tol": Narrowing("rel_tol 0.25", profile={"columns": {"fee": {"rel_tol": 0.25}}}),
    "casts": Narrowing("cast text", ("--cast", "branch=text"), {"casts": {"branch": "text"}}),
    "deleted": Narrowing("absent: gone", profile={"deleted": {"column": "gone", "values": ["1"]}}),
    "profile": Narrowing("case_fold", profile={"types": {"text": {"case_fold": True}}}),
    "digest": Narrowing("not cryptographic", ("--digest", "xxh3-128"), {"digest": "xxh3-128"}),
    "skip_rows": Narrowing("label Total", profile={"target_skip_rows": [{"label": "Total"}]}),
}
QUERY = "SELECT * FROM t WHERE id > -5"
# Each of these is tried alone, on one table.
ALONE = {
    "target_where": Narrowing("id > -7", ("--target-where", "id > -7")),
    "query": Narrowing(QUERY, ("--query", QUERY, "--key", "id")),
    "target_query": Narrowing(QUERY, ("--target-query", QUERY)),
    "columns": Narrowing("not compared: branch, fee", ("--columns", "amount")),
    "since": Narrowing("2026-01-07", ("--since", "2026-01-07", "--version-column", "at")),
    "sample": Narrowing("sample of", ("--sample", "50%", "--range-rows", 1)),
    "mode": Narrowing("as sets", ("--mode", "set")),
    "version_column": Narrowing(
        "latest row of each key", ("--mode", "keyed_latest", "--version-column", "at")
    ),
    "measures": Narrowing("max(fee)", ("--mode", "aggregate", "--measures", "max(fee)")),
    "group_by": Narrowing(", by branch", ("--mode", "aggregate", "--group-by", "branch")),
}
# These need tables of their own, and have the tests below.
OF_FILES = {"delimiter", "encoding", "decimal_mark", "date_order", "sheet", "header", "escape"}
OF_DATABASES = {"tables", "exclude_table", "shared_only"}
OF_THE_RUN = {"mapping", "fail_fast", "settle", "resume", "incremental", "extended_json"}
NARROW_NOTHING = {
    *("table", "target_table", "schema", "target_schema", "key", "order_by"),
    *("rollup", "structure", "explain", "breaks_out", "report", "evidence", "repair_out"),
    *("digests_out", "jobs", "range_rows", "pushdown", "memory", "fresh", "executor"),
    "waivers_out",
}


def test_every_option_is_known_to_narrow_a_run_or_not():
    known = {*NARROWINGS, *ALONE, *OF_FILES, *OF_DATABASES, *OF_THE_RUN, *NARROW_NOTHING}
    assert {option.name for option in fields(Options)} <= known


def databases(source="", target=""):
    for name, more in (("a.db", source), ("b.db", target)):
        with closing(sqlite3.connect(name)) as database:
            database.executescript(TABLE.format("t") + TABLE.format("u") + more)
    return "a.db", "b.db"


def plain(text):
    return " ".join(html.unescape(text).replace("\u200b", "").split())


def pdf_text(path):
    return " ".join(page.extract_text() for page in pypdf.PdfReader(path).pages)


def words_of(statement):
    return " ".join(
        [
            statement["assurance"],
            statement["headline"],
            *(limit["text"] for limit in statement["limits"]),
        ]
    )


def renderings(*arguments, signed=True):
    """Every output of one `recon diff`, as plain text."""
    forms = "md", "html", "xml", "jsonld", "pdf"
    reports = (part for form in forms for part in ("--report", f"r.{form}"))
    answer = diff(*arguments, *reports, *("--evidence", "signed") * signed, as_json=False)
    assert answer.exit in (0, 1), answer.stdout + answer.stderr
    found = {form: Path(f"r.{form}").read_text() for form in forms[:-1]}
    found |= {"terminal": answer.stdout, "pdf": pdf_text("r.pdf")}
    if signed:
        manifest = json.loads(Path("signed/manifest.json").read_text())
        found["manifest"] = words_of(manifest["statement"])
        found["verify"] = recon("verify", "signed").stdout
    return {name: plain(text) for name, text in found.items()}


def silent(found, *shown):
    """The renderings that leave some words out."""
    return [(name, words) for name, text in found.items() for words in shown if words not in text]


def drawn(seed):
    chosen = random.Random(seed + 1).sample(sorted(NARROWINGS), seed % 5)
    profile = {"name": "mine", "version": 1, "columns": {}}
    for settings in (NARROWINGS[name].profile or {} for name in chosen):
        profile |= settings | {"columns": profile["columns"] | settings.get("columns", {})}
    Path("mine.yaml").write_text(yaml.safe_dump(profile))
    return {name: NARROWINGS[name] for name in chosen}


def check(found, chosen):
    assert silent(found, *(one.shown for one in chosen.values())) == []
    absent = [one.shown for name, one in NARROWINGS.items() if name not in chosen]
    assert [(n, words) for n, text in found.items() for words in absent if words in text] == []
    if chosen.keys() & {"where", "skip_rows", "exclude"}:
        assert [name for name, text in found.items() if "whole table" in text.lower()] == []


@pytest.mark.parametrize("seed", range(16))
def test_each_rendering_of_a_diff_shows_what_narrowed_it(seed):
    chosen = drawn(seed)
    flags = [flag for one in chosen.values() for flag in one.flags]
    flags += ["--table", "t"] * (seed % 2)
    sides = databases(target="DELETE FROM t WHERE id = 1" * (seed % 3 == 0))
    check(renderings(*sides, *flags, "--profile", "mine.yaml"), chosen)


@pytest.mark.parametrize("seed", [1, 4, 8, 9, 13])
def test_each_rendering_of_a_recorded_run_shows_what_narrowed_it(seed, clock):
    chosen, (source, target) = drawn(seed), (Place(file, "t") for file in databases())
    spec = {name: given for one in chosen.values() for name, given in (one.spec or {}).items()}
    side = chosen["where"].side if "where" in chosen else {}
    write_project(source, {"copy": target}, side, equality="../mine.yaml", **spec)
    if side:
        written = yaml.safe_load((path := Path("profiles/orders.yaml")).read_text())
        path.write_text(yaml.safe_dump(written | {"source": written["source"] | side}))
    check(recorded_renderings(), chosen)


def recorded_renderings():
    """Every output of a recorded run, as plain text."""
    found = {
        "terminal": recon("run", "orders").stdout,
        "all": recon("run", "--all").stdout,
        "verify": recon("verify", ".recon/archive").stdout,
    }
    run = dagster.select()
    shown = dagster.materialized(run) | {"check": dagster.checks(run)["outcome_passed"].metadata}
    for name in ("reconciled", "breaks", "check"):
        found[name] = repr(shown[name])
    for form in ("xml", "jsonld", "html", "pdf"):
        recon("report", "--out", path := Path(f"r.{form}"))
        found[form] = pdf_text(path) if form == "pdf" else path.read_text()
    return {name: plain(text) for name, text in found.items()}


# What an entry of `tables` can narrow besides the options above. Any of these go together.
OF_ENTRIES = {
    "skip": Narrowing("Being rebuilt", spec={"x*": {"skip": "Being rebuilt."}}),
    "source": Narrowing("id > -6", spec={"u": {"source": {"where": "id > -6"}}}),
    "targets": Narrowing("id > -7", spec={"u": {"targets": {"copy": {"where": "id > -7"}}}}),
    "columns": Narrowing("not compared: b2", spec={"v": {"columns": ["b1"]}}),
    "mode": Narrowing("as sets", spec={"w": {"mode": "set"}}),
    "window": Narrowing("in a window", spec={"u": {"window": {"column": "at"}}}),
}


def test_every_key_of_an_entry_is_known_to_narrow_a_run_or_not():
    known = {*NARROWINGS, *ALONE, *OF_ENTRIES, *OF_THE_RUN, *NARROW_NOTHING}
    assert set(TableEntry.model_fields) - known == {"equality", "sensitive", "money", "waive"}


@pytest.mark.parametrize("seed", [0, 4, 9, 13])
def test_each_rendering_of_a_database_spec_shows_what_its_entries_narrowed(seed, clock):
    chosen = drawn(seed)
    own = {name: one for n, (name, one) in enumerate(OF_ENTRIES.items()) if seed and (n + seed) % 3}
    tables = {"t": {"equality": "../mine.yaml"}}
    for one in chosen.values():
        tables["t"] |= (one.spec or {}) | (one.side or {})
    for table, entry in (pair for one in own.values() for pair in one.spec.items()):
        tables[table] = tables.get(table, {}) | entry
    more = "".join(f"CREATE TABLE {name} (id int PRIMARY KEY, b1 int, b2 int);" for name in "vwx")
    source, target = map(Place, databases(more, more))
    write_project(source, {"copy": target}, tables=tables)
    found = recorded_renderings()
    check(found, chosen)
    assert silent(found, *(one.shown for one in own.values())) == []
    absent = [one.shown for name, one in OF_ENTRIES.items() if name not in own]
    assert [(n, words) for n, text in found.items() for words in absent if words in text] == []


OUTSIDE = "objects that belong to no table are outside this verdict"
INSIDE = "the database's views, routines and other objects"


def planted(seed, *, of_database):
    """Make two databases and a profile. Return the counts that they must give, and the reasons.

    Each NOT NULL and each view is kept, lost or waived. The copy's own triggers are unproven.
    """
    draw = random.Random(seed)
    fates = {f"p{n}": draw.choice(["kept", "waived", "lost"][: 2 + seed % 2]) for n in range(8)}
    fates = dict(list(fates.items())[: 8 if of_database else 5])
    columns, views, triggers = list(fates)[:5], list(fates)[5:], draw.randrange(3)
    source = [f"ALTER TABLE t ADD {name} int NOT NULL DEFAULT 0;" for name in columns]
    source += (f"CREATE VIEW {name} AS SELECT 1 AS one;" for name in views)
    target = [
        line if fate == "kept" else line.replace("NOT NULL", "") * (name in columns)
        for line, (name, fate) in zip(source, fates.items(), strict=True)
    ]
    target += (
        f"CREATE TRIGGER g{n} AFTER DELETE ON t BEGIN SELECT {n}; END;" for n in range(triggers)
    )
    databases("".join(source), "".join(target))
    waived = {name: f"Agreed under ticket {name}" for name in fates if fates[name] == "waived"}
    waive = [
        {"kind": "view", "name": name} if name in views else {"kind": "not_null", "columns": [name]}
        for name in waived
    ]
    waive = [one | {"reason": why} for one, why in zip(waive, waived.values(), strict=True)]
    waive.append({"kind": "policy", "reason": "Accepts nothing here"})
    Path("mine.yaml").write_text(yaml.safe_dump({"name": "mine", "version": 1, "waive": waive}))
    lost = list(fates.values()).count("lost")
    return f"kept, {lost} lost, {triggers} unproven, {len(waived)} waived", waived.values()


def check_inventory(found, counts, reasons, *, of_database):
    assert silent(found, counts, *reasons) == []
    assert [name for name, text in found.items() if "Accepts nothing here" in text] == []
    assert len({re.search(rf"\d+ {counts}", text)[0] for text in found.values()}) == 1
    if of_database:  # where an export also has each table's own statement
        found = {name: text for name, text in found.items() if name not in ("xml", "jsonld")}
    assert [name for name, text in found.items() if (OUTSIDE in text) == of_database] == []


@pytest.mark.parametrize("seed", range(4))
def test_each_rendering_of_a_diff_counts_the_structure_and_gives_each_reason(seed):
    counts, reasons = planted(seed, of_database=(of_database := seed < 2))
    table = {} if of_database else {"table": "t"}
    flags = "--structure", "--profile", "mine.yaml", *("--table", "t") * len(table)
    found = renderings("a.db", "b.db", *flags)
    in_python = recon_assets.diff("a.db", "b.db", structure=True, profile="mine.yaml", **table)
    found |= {"python": plain(str(in_python)), "json": words_of(in_python.to_dict()["statement"])}
    check_inventory(found, counts, reasons, of_database=of_database)
    assert counts in repr(in_python)
    assert (INSIDE in found["pdf"], INSIDE in found["verify"]) == (of_database, of_database)
    jsonschema.validate(in_python.to_dict(), SCHEMA)


@pytest.mark.parametrize("seed", [0, 2])
def test_each_rendering_of_a_recorded_run_counts_the_structure_and_gives_each_reason(seed, clock):
    counts, reasons = planted(seed, of_database=(of_database := seed < 2))
    source, target = (Place(file, None if of_database else "t") for file in ("a.db", "b.db"))
    spec = {"tables": {}} if of_database else {}
    write_project(source, {"copy": target}, equality="../mine.yaml", structure=True, **spec)
    check_inventory(recorded_renderings(), counts, reasons, of_database=of_database)


def test_a_result_of_an_earlier_release_claims_no_inventory():
    sides = databases(
        "ALTER TABLE t ADD n int NOT NULL DEFAULT 0", "ALTER TABLE t ADD n int DEFAULT 0"
    )
    result = diff(*sides, "--table", "t", "--structure").json
    del result["structure_counts"], result["structure_waived"], result["statement"]["inventory"]
    assert Statement.of(result).inventory is None
    del result["statement"]
    said = " ".join(Statement.of(result).sentences())
    assert ("1 fault of structure" in said, "indexes and sequences were" in said) == (True, True)
    assert ("kept" in said, OUTSIDE in said) == (False, False)


def test_chosen_tables_claim_no_inventory_of_the_database():
    statement = diff(*databases(), "--tables", "t", "--structure").json["statement"]
    assert statement["inventory"]["of"] == "tables"


def test_the_seeds_draw_every_narrowing():
    assert {name for seed in range(16) for name in drawn(seed)} == set(NARROWINGS)


@pytest.mark.parametrize("name", ALONE)
def test_each_rendering_shows_an_option_that_goes_alone(name):
    option, (source, target) = ALONE[name], databases()
    sides = (
        Place(source, None if name == "query" else "t"),
        Place(target, None if name == "target_query" else "t"),
    )
    assert silent(renderings(*sides, *option.flags, signed=name != "sample"), option.shown) == []


def test_each_rendering_shows_what_a_comparison_of_databases_left_out():
    sides = databases("CREATE TABLE lone (id int); ALTER TABLE t ADD extra int")
    found = renderings(*sides, "--shared-only", "--tables", "t,lone")
    shown = "lone (only in the source)", "not compared: extra", "not compared: u", "partial"
    assert silent(found, *shown) == []


def test_each_rendering_shows_how_files_were_read_and_paired():
    Path("a.csv").write_text("Daily export\nid;day\n1;01/02/2026\n")
    Path("b.csv").write_text("Daily export\nid;booked\n1;01/02/2026\n")
    flags = "--key", "id", "--header", 2, "--date-order", "dmy", "--map", "day=booked"
    shown = "date_order dmy", "header 2", "day with the target's booked"
    assert silent(renderings("a.csv", "b.csv", *flags), *shown) == []


def test_each_rendering_shows_that_an_old_version_of_a_lake_table_was_read():
    for amount in (1, 2):
        pl.DataFrame({"id": [1], "amount": [amount]}).write_delta("lake", mode="overwrite")
    pl.DataFrame({"id": [1], "amount": [1]}).write_parquet("a.parquet")
    found = renderings("a.parquet", "lake?version=0", "--key", "id")
    assert silent(found, "The target was read at version 0") == []


def test_a_document_names_every_table_that_a_limit_applies_to():
    more = "".join(f"CREATE TABLE x{n:02} (id integer PRIMARY KEY, note text);" for n in range(25))
    found = renderings(*databases(more, more), "--exclude", "note")
    assert re.search(r"x24<[^ ]*Columns not compared: note", found["html"])
    assert "x19 and 5 more: Columns not compared: note" in found["terminal"]


@pytest.mark.parametrize(
    ("flags", "skipped"),
    [
        (("--shared-only", "--sample", "50%", "--range-rows", 1, "--exclude", "fee"), ["lone"]),
        (("--fail-fast", "--exclude-table", "lone"), ["u"]),
    ],
)
def test_junit_skips_the_tables_that_the_run_was_asked_to_skip(flags, skipped):
    sides = databases("CREATE TABLE lone (id int)", "UPDATE t SET fee = 9")
    diff(*sides, *flags, "--report", "r.xml")
    suites = ElementTree.parse("r.xml")
    assert [case.get("name") for case in suites.findall(".//testcase[skipped]")] == skipped
    assert suites.findall(".//error") == []


def test_no_rendering_shows_a_password_that_a_query_holds():
    query = "SELECT * FROM t WHERE memo != 'host=db password=hunter2'"
    found = renderings(*databases(), "--query", query, "--target-table", "t")
    found["manifest"] = Path("signed/manifest.json").read_text()
    assert silent(found, "host=db password=") == []
    assert [name for name, text in found.items() if "hunter2" in text] == []


def test_no_rendering_shows_a_sensitive_value_that_a_filter_holds(clock):
    source, target = (Place(file, "t") for file in databases())
    side = {"where": "memo != 'Planted' AND branch != 5"}
    write_project(source, {"copy": target}, side, sensitive=["memo"])
    found = {
        "terminal": recon("run", "orders").stdout,
        "json": recon("run", "orders", "--json").stdout,
        "verify": recon("verify", ".recon/archive").stdout,
    }
    for form in ("xml", "jsonld", "html"):
        recon("report", "--out", path := Path(f"r.{form}"))
        found[form] = plain(path.read_text())
    assert silent(found, "memo != (withheld) AND branch != 5") == []
    assert [name for name, text in found.items() if "Planted" in text] == []


@pytest.mark.parametrize(
    ("flags", "coverage"),
    [
        ((), "whole_table"),
        (("--exclude", "u"), "some_tables"),
        (("--table", "t", "--exclude", "memo"), "some_columns"),
        (("--table", "t", "--where", "id = 1"), "filtered"),
        (("--query", QUERY, "--target-table", "t"), "query"),
    ],
)
def test_only_a_run_that_left_nothing_out_is_signed_as_the_whole_table(flags, coverage):
    jsonschema.validate(diff(*databases(), *flags, "--evidence", "signed").json, SCHEMA)
    assert json.loads(Path("signed/manifest.json").read_text())["coverage"] == coverage


def test_a_diagnostic_or_a_rule_that_is_not_known_is_a_limit():
    result = diff(*databases(), "--table", "t").json
    del result["statement"]
    result["diagnostics"].append({"code": "new", "message": "Some rows were guessed."})
    result["profile"]["rules"]["skip_weekends"] = True
    limits = [limit.text for limit in Statement.of(result).limits]
    assert limits == ["Rows: skip_weekends True.", "Some rows were guessed."]
