"""Random days of a database spec, with every form of the report checked against a plain diary."""

import html
import json
import random
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import UTC, date, datetime, time
from pathlib import Path
from xml.etree import ElementTree

import pypdf
import pytest
import yaml

from tests.command import Place, recon
from tests.projects import write_project
from tests.report.period.period_oracle import (
    DAY,
    TABLES_WORST_FIRST,
    DatabaseControl,
    DatabaseRun,
    Seen,
    days,
)
from tests.servers import smtp

FIRST, LAST = date(2026, 3, 2), date(2026, 3, 4)
# Sales and loans have equal rows, and so equal breaks. Rates have no window. Notes never change.
CHANGING, STEADY = ["sales", "loans", "rates"], "notes"
ENTRIES = {
    "filter": {"where": "id != 77"},
    "exclude": {"exclude": ["v"]},
    "lenient": {"equality": "../lenient.yaml"},
    "cast": {"casts": {"w": "text"}},
    "skip": {"skip": "Being rebuilt."},
}
HIDING = {"exclude", "lenient"}
JUNIT = {"failed": "failure", "only in the source": "error", "passed": None}


class Life:
    """Does random things to a database and its spec, and writes each run in the diary."""

    def __init__(self, seed, clock):
        self.random, self.clock, self.diary = random.Random(seed), clock, DatabaseControl()
        self.is_database = seed % 3 > 0
        self.entries = {table: set() for table in CHANGING}
        self.broken = set(self.random.sample(CHANGING, 2))
        self.dropped, self.not_copied = set(), set()
        lenient = {"name": "lenient", "version": 1, "columns": {"v": {"abs_tol": 5}}}
        Path("lenient.yaml").write_text(yaml.safe_dump(lenient))

    def live(self):
        for day in days(FIRST, LAST):
            self.clock.now = datetime.combine(day + DAY, time(2, 5), UTC)
            self.run(day)
            for _ in range(3):
                self.clock.advance(minutes=10)
                self.happen()
                self.run(self.random.choice([day, day, *days(FIRST, day)]))

    def happen(self):
        """Change a table, by choice one that has just failed."""
        table = self.random.choice([*sorted(self.diary.runs[-1].failed) * 3, *CHANGING])
        self.is_database |= self.random.random() < 0.5
        match self.random.choice([*ENTRIES, "data", "data", "data", "drop", "lose", "restore"]):
            case "data":
                self.broken ^= {table}
            case "drop":
                self.dropped ^= {table}
            case "lose":
                self.not_copied ^= {table}
            case "restore":
                self.entries = {table: set() for table in CHANGING}
                self.dropped, self.not_copied = set(), set()
            case entry:
                self.entries[table] ^= {entry}
                self.broken -= {table} if self.random.random() < 0.5 else set()
        if not self.is_database:
            self.entries["sales"], self.dropped, self.not_copied = set(), set(), set()

    def run(self, day):
        self.save()
        present = [t for t in (*CHANGING, STEADY) if t not in self.dropped]
        tables = {table: self.seen(table) for table in (present if self.is_database else ["sales"])}
        is_late = self.clock.now.date() > day + DAY
        self.diary.runs.append(run := DatabaseRun(day, tables, is_late, self.is_database))
        answer = recon("run", "orders", "--date", day)
        assert answer.exit == (bool(run.failed) if run.has_a_verdict else 3), answer

    def seen(self, table):
        entries = frozenset(self.entries.get(table, ()))
        outcome = "failed" if table in self.broken and not entries & HIDING else "passed"
        outcome = "only in the source" if table in self.not_copied else outcome
        return Seen("skipped" if "skip" in entries else outcome, entries, table != "rates")

    def save(self):
        entries = {
            table: {key: one for name in own for key, one in ENTRIES[name].items()}
            for table, own in self.entries.items()
            if own and table not in self.dropped
        }
        one = None if self.is_database else "sales"
        write_project(
            Place("core.db", one),
            {"copy": Place("copy.db", one)},
            window={"column": "at", "start": FIRST},
            schedule={"sweep": "never"},
            **({"tables": entries} if self.is_database else {}),
        )
        self.fill("core.db", self.dropped, broken=())
        self.fill("copy.db", self.dropped | self.not_copied, self.broken)

    def fill(self, path, lacking, broken):
        with closing(sqlite3.connect(path)) as database, database:
            for table in (*CHANGING, STEADY):
                database.execute(f"DROP TABLE IF EXISTS {table}")
                if table in lacking:
                    continue
                at, dates = ("since", [FIRST]) if table == "rates" else ("at", days(FIRST, LAST))
                columns = f"id int PRIMARY KEY, v int, w int, {at} timestamp"
                rows = [(day.day, int(table in broken), 0, f"{day} 12:00:00") for day in dates]
                database.execute(f"CREATE TABLE {table} ({columns})")
                database.executemany(f"INSERT INTO {table} VALUES (?, ?, ?, ?)", rows)


def check_json(found, diary):
    [pipeline] = found["pipelines"]
    states = [diary.state(day) for day in days(FIRST, LAST)]
    assert [day["state"] for day in pipeline["days"]] == states
    assert sum(found["breaks"].values()) == len(diary.breaks())
    assert not (found["clean"] and (diary.breaks() or set(states) != {"passed"}))
    listed = {(one["table"], one["outcome"]): one["runs"] for one in pipeline["tables"]}
    assert listed == {key: n for key, n in diary.outcomes().items() if key[1] != "passed"}


def check_exports(diary):
    cases = (one for one in ElementTree.parse("r.xml").iter("testcase") if "/" in one.get("name"))
    ends = {
        case.get("name").split()[0]: next((x for x in case if x.tag != "system-out"), None)
        for case in cases
    }
    measured = {
        node["dqv:computedOn"]["@id"].partition("%2F")[2]: node["dqv:value"]["@value"]
        for node in json.loads(Path("r.jsonld").read_text())["@graph"]
        if node.get("dqv:isMeasurementOf", {}).get("@id", "").endswith(":outcome")
    }
    assert sorted(ends) == [f"copy/{table}" for table in sorted(diary.worst())]
    for table, outcome in diary.worst().items():
        end = ends[f"copy/{table}"]
        if measured[table] == "open cases":  # of a run that a rerun replaced
            assert (end.tag, any(table in run.failed for run in diary.runs)) == ("error", True)
        else:
            assert measured[table] == outcome
            assert (None if end is None else end.tag) == JUNIT.get(outcome, "skipped")


def check_words(text, diary):
    """The text counts every table, and names each that did not pass."""
    text, counts = " ".join(text.split()), Counter(diary.worst().values())
    each = ", ".join(f"{counts[one]} {one}" for one in TABLES_WORST_FIRST if counts[one])
    assert f"{counts.total()} tables in copy: {each}." in text
    assert [table for table, end in diary.outcomes() if end != "passed" and table not in text] == []
    assert ("skipped" not in {end for _, end in diary.outcomes()}) or "Being rebuilt." in text


@pytest.mark.parametrize(
    "seed", [30, 31, *(pytest.param(seed, marks=pytest.mark.heavy) for seed in range(30))]
)
def test_every_form_of_a_databases_report_says_what_the_diary_says(seed, clock):
    (life := Life(seed, clock)).live()
    flags = "--from", FIRST, "--to", LAST
    with smtp.start() as server:
        to = {"smtp": f"smtp://{server.address}", "from": "a@bank.test", "to": ["b@bank.test"]}
        Path("recon.yaml").write_text(yaml.safe_dump({"report": to}))
        files = [f"--out=r.{form}" for form in ("xml", "jsonld", "html", "pdf")]
        terminal = recon("report", *flags, *files, "--mail").stdout
    check_json(recon("report", *flags, "--out=r.xml", "--json").json, life.diary)
    check_exports(life.diary)
    for text in (
        terminal,
        server.received[-1][1].get_body(["plain"]).get_content(),
        html.unescape(Path("r.html").read_text()),
        " ".join(page.extract_text() for page in pypdf.PdfReader("r.pdf").pages),
    ):
        check_words(text, life.diary)
