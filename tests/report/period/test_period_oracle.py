"""Random weeks of a project's life, with every form of the report checked against a plain diary."""

import html
import json
import random
import re
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import UTC, date, datetime, time
from pathlib import Path
from xml.etree import ElementTree

import dagster as dg
import pypdf
import pytest
import yaml

from recon_assets.orchestration.project import definitions
from tests.command import recon
from tests.orchestration.runs import materialized
from tests.report.period.period_oracle import DAY, Control, days
from tests.servers import smtp

pytestmark = pytest.mark.filterwarnings("ignore::dagster.PreviewWarning")

FIRST, LAST = date(2026, 3, 2), date(2026, 3, 10)
FILTER = "id != 77"
JUNIT = {"failed": "failure", "missed": "error", "no control": "error", "passed": "passed"}


class Life:
    """Does random things to a real project, and writes each in the diary."""

    def __init__(self, seed, clock):
        self.random, self.clock, self.broken = random.Random(seed), clock, set()
        self.controls = [Control("plain", False, FIRST), Control("windowed", True, FIRST)]
        for folder in ("resources", "profiles"):
            Path(folder).mkdir()
        for name in ("core", "one", "two"):
            Path(f"resources/{name}.yaml").write_text(f"url: {name}.db")
            self.sql(name, "CREATE TABLE t (id int PRIMARY KEY, v int, at timestamp)")
            rows = (f"({day:%m%d}, 0, '{day} 12:00:00')" for day in days(FIRST - 5 * DAY, LAST))
            self.sql(name, f"INSERT INTO t VALUES {', '.join(rows)}")

    def live(self):
        self.clock.now = datetime.combine(FIRST, time(9), UTC)
        for control in self.controls:
            self.save(control)
        for today in days(FIRST + DAY, LAST):
            self.clock.now = datetime.combine(today, time(2, 5), UTC)
            for control in self.controls:
                control.morning(today)
                if control.exists and not control.waiting and self.random.random() < 0.6:
                    self.run(control, today - DAY)
            self.clock.now = datetime.combine(today, time(10), UTC)
            for _ in range(2):
                self.happen(self.random.choice(self.controls), today)

    def happen(self, control, today):
        open_days = [d for d in days(FIRST - 2 * DAY, today - DAY) if d not in control.holidays]
        day = self.random.choice(open_days[-self.random.choice([1, 3, 20]) :])
        kinds = ["rerun"] * 3 + ["sweep", "skip", "data", "data", "filter", "target", "remove"]
        kind = self.random.choice([*kinds, "holiday", "since"]) if control.exists else "return"
        self.clock.advance(minutes=10)
        match kind:
            case "rerun":
                return self.run(control, day)
            case "skip":
                return self.run(control, day, "--skip", "The core was down.")
            case "sweep":
                return self.run(control, today, "--sweep")
            case "data":
                self.broken ^= {target := self.random.choice(["one", "two"])}
                return self.sql(target, "UPDATE t SET v = 1 - v")
            case "filter":
                control.filtered = not control.filtered
            case "target":
                control.targets = ["one", "two"][: 3 - len(control.targets)]
            case "holiday":  # after the fact, or ahead of time
                ahead = [today + DAY] * (today + 3 * DAY < LAST)
                control.holidays.add(
                    self.random.choice([*ahead, *[day] * (day >= FIRST)] or [FIRST])
                )
            case "since":
                control.since = None if control.since else today + 2 * DAY
            case "remove" | "return":
                control.exists = not control.exists
                control.log.append("spec_returned" if control.exists else "spec_removed")
        return self.save(control)

    def run(self, control, day, *flags):
        kind = "sweep" if "--sweep" in flags else "daily"
        control.ran(kind, day, self.broken, self.clock.now, skipped="--skip" in flags)
        answer = recon("run", control.name, *flags, *["--date", day] * (kind == "daily"))
        assert answer.exit == ("failed" in control.runs[-1].outcomes.values()), answer

    def save(self, control):
        """Write the spec or remove it, and let `recon check` see that."""
        side = {"table": "t"} | ({"where": FILTER} if control.filtered else {})
        spec = {
            "version": 1,
            "name": control.name,
            "source": side | {"resource": "core"},
            "targets": {target: side | {"resource": target} for target in control.targets},
            "calendar": {"holidays": sorted(control.holidays)},
            "schedule": {"sweep": "never"} | ({"since": control.since} if control.since else {}),
        } | ({"window": {"column": "at"}} if control.windowed else {})
        path = Path(f"profiles/{control.name}.yaml")
        path.write_text(yaml.safe_dump(spec)) if control.exists else path.unlink()
        recon("check")

    def sql(self, name, statement):
        with closing(sqlite3.connect(f"{name}.db")) as database, database:
            database.execute(statement)


def spanned(period):
    """The kind and the days of a period such as `daily 2026-03-02 to 2026-03-04`."""
    named = [date.fromisoformat(day) for day in re.findall(r"\d{4}-\d\d-\d\d", period)]
    return [("sweep" if "sweep" in period else "daily", day) for day in days(named[0], named[-1])]


class Reading:
    """One report in every form. Each method checks a form against the diary."""

    def __init__(self, controls, first, last, flags, mailbox):
        self.controls, self.period, self.flags = controls, (first, last), flags
        files = [f"--out=r.{form}" for form in ("xml", "jsonld", "html", "pdf")]
        answer = recon("report", *flags, *files, "--mail")
        assert answer.exit == 0, answer
        self.terminal, self.letter = answer.stdout, mailbox[-1][1]
        self.runs = [(c, r) for c in controls for r in c.runs if first <= r.day <= last]
        self.days_off = {(c.name, day) for c in controls for day in c.left_to}
        self.expected = {(c.name, *one) for c in controls for one in c.outcomes(first, last)}
        self.gaps = {one for one in self.expected if one[-1] != "passed" and one[-1] != "too late"}

    def compare(self, found, words=None):
        """A span of days with no control passes over the days off within it."""
        expected = {(*one[:-1], words(one[-1]) if words else one[-1]) for one in self.expected}
        extra = {one for one in found - expected if (one[0], one[2]) not in self.days_off}
        assert (sorted(expected - found), sorted(extra)) == ([], [])

    def junit(self):
        found = set()
        for case in ElementTree.parse("r.xml").iter("testcase"):
            end = next((child for child in case if child.tag != "system-out"), None)
            if end is None or not end.get("message").startswith(("not due", "open cases")):
                tag, target = "passed" if end is None else end.tag, case.get("name").split()[0]
                found |= {
                    (case.get("classname"), *d, target, tag) for d in spanned(case.get("name"))
                }
        self.compare(found, lambda outcome: JUNIT.get(outcome, "skipped"))
        self.says_what_stands(Path("r.xml").read_text())

    def dqv(self):
        found = set()
        for node in json.loads(Path("r.jsonld").read_text())["@graph"]:
            if node.get("dqv:isMeasurementOf", {}).get("@id", "").endswith(":outcome"):
                name, target = node["dqv:computedOn"]["@id"].split(":")[-2:]
                if (outcome := node["dqv:value"]["@value"]) not in ("not due", "open cases"):
                    found |= {
                        (name, *d, target, outcome) for d in spanned(node["dcterms:description"])
                    }
        self.compare(found)
        self.says_what_stands(Path("r.jsonld").read_text())

    def as_json(self):
        found = recon("report", *self.flags, "--out=r.xml", "--json").json
        shown = {
            one["name"]: {d["day"]: d["targets"] for d in one["days"]} for one in found["pipelines"]
        }
        assert shown == {
            c.name: {str(day): states for day, states in c.states(*self.period).items()}
            for c in self.controls
        }
        assert not (found["clean"] and self.gaps)
        self.says_what_stands(json.dumps(found))

    def as_html(self):
        page = html.unescape(Path("r.html").read_text())
        for control in self.controls:
            part = page.partition(f"<h2>{control.name}</h2>")[2].partition("<h2>")[0]
            rows = [row for row in part.split("<tr")[2:] if "sha256:" in row.partition("</tr>")[0]]
            said = Counter(
                (
                    *spanned(row.partition("</td>")[0])[0],
                    FILTER in row,
                    "whole table" in row,
                    "was late" in row,
                )
                for row in rows
            )
            expected = Counter()
            for run in (run for owner, run in self.runs if owner is control):
                has_read = "skipped" not in run.outcomes.values()
                is_whole = not run.filtered and (run.kind == "sweep" or not control.windowed)
                expected[
                    run.kind, run.day, has_read and run.filtered, has_read and is_whole, run.late
                ] += 1
            assert said == expected
        assert not ('class="verdict clean"' in page and self.gaps)
        self.counts_every_day(page)

    def pdf(self):
        text = " ".join(pypdf.PdfReader("r.pdf").pages[0].extract_text().split())
        self.counts_every_day(text)
        assert (FILTER in text) == self.has_a_filter()

    def mail(self):
        body = self.letter.get_body(["plain"]).get_content()
        self.counts_every_day(body)
        self.says_what_stands(body)
        assert not (": clean" in self.letter["Subject"] and self.gaps)

    def on_the_terminal(self):
        self.counts_every_day(self.terminal)
        assert (FILTER in self.terminal) == self.has_a_filter()
        assert not (self.terminal.startswith("Every run") and self.gaps)

    def has_a_filter(self):
        return any(run.filtered and "skipped" not in run.outcomes.values() for _, run in self.runs)

    def counts_every_day(self, text):
        tallies = re.findall(r"\d+ days?: ((?:\d+ (?:no \w+|not due|day off|\w+ed)(?:, )?)+)", text)
        said = [sorted(tally.split(", ")) for tally in tallies]
        expected = [
            sorted(f"{n} {state}" for state, n in c.tally(*self.period).items())
            for c in self.controls
        ]
        assert sorted(said) == sorted(expected)

    def says_what_stands(self, text):
        """Each verdict that stands shows its filter, and when it read if that was late."""
        for control, run in self.runs:
            stands = any(run in control.standing(run.day, target) for target in run.outcomes)
            if stands and "skipped" not in run.outcomes.values():
                assert FILTER in text or not run.filtered
                assert f"{run.at:%Y-%m-%d %H:%M}" in text or not run.late


FORMS = "junit", "dqv", "as_json", "as_html", "pdf", "mail", "on_the_terminal"


def check_dagsters_report(control, day):
    job = definitions(Path.cwd()).resolve_implicit_global_asset_job_def()
    key = dg.AssetKey([control.name, "report"])
    shown = materialized(job.execute_in_process(partition_key=str(day), asset_selection=[key]))
    [state] = control.tally(day, day)
    assert shown["report"]["days"].value == f"1 day: 1 {state}"
    said = [row.data["note"] for row in shown["report"]["runs"].records]
    runs = [
        run for run in control.runs if run.day == day and "skipped" not in run.outcomes.values()
    ]
    assert sum(FILTER in note for note in said) == sum(run.filtered for run in runs)
    assert sum("was late" in note for note in said) == sum(run.late for run in runs)


# Between them, the first two have a removed spec and a removed target that had failed, a run that
# is too late, a holiday declared on a missed day, a filter, and a sweep that fails on the last day.
@pytest.mark.parametrize(
    "seed", [29, 41, *(pytest.param(seed, marks=pytest.mark.heavy) for seed in range(28))]
)
def test_every_form_of_the_report_says_what_the_diary_says(seed, clock):
    (life := Life(seed, clock)).live()
    controls, names = life.controls, [control.name for control in life.controls]
    for control in (one for one in controls if one.exists):
        plain_days = (d for d in days(FIRST, LAST - DAY) if not {d, d - DAY} & control.holidays)
        check_dagsters_report(control, life.random.choice(list(plain_days)))
    holidays = {day for control in controls for day in control.holidays}
    ends = [day for day in days(FIRST, LAST - DAY) if not {day, day - DAY} & holidays]
    first, last = sorted(life.random.choices(ends, k=2))
    start = FIRST - 4 * DAY
    with smtp.start() as server:
        to = {"smtp": f"smtp://{server.address}", "from": "a@bank.test", "to": ["b@bank.test"]}
        Path("recon.yaml").write_text(yaml.safe_dump({"report": to}))
        for period, flags in (
            ((start, LAST), ["--from", start]),
            ((first, last), [*names, "--from", first, "--to", last]),
        ):
            reading = Reading(controls, *period, flags, server.received)
            for form in FORMS:
                getattr(reading, form)()
    entries = [json.loads(line) for line in recon("ledger", "audit").stdout.splitlines()]
    for control in controls:
        own = (entry["action"] for entry in entries if entry.get("pipeline") == control.name)
        assert [action for action in own if action.startswith("spec_re")] == control.log
