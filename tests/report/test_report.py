import re
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

import pypdf
import pytest
import rdflib

from tests.bank import DAY, NOON
from tests.command import diff, recon
from tests.servers import smtp

HOSTILE = "<script>alert(1)</script> #panic() $x$ ]]>"
PERIOD = "--from", "2026-03-02", "--to", "2026-03-06"


def report(form, *flags):
    assert recon("report", "--out", f"report.{form}", *flags).exit == 0
    return Path(f"report.{form}")


def words(html):
    return " ".join(re.sub(r"(?s)<style.*?</style>|<svg.*?</svg>|<[^>]*>", " ", html).split())


@pytest.fixture
def week(bank, clock):
    """From Monday to Friday: breaks, clean, skipped, missed and not due."""
    bank.target(f"UPDATE t SET v = '{HOSTILE}' WHERE id = 1")
    bank.target("UPDATE t SET v = 'مصرف' WHERE id = 2")
    bank.target("DELETE FROM t WHERE id = 3")
    first = bank.run().json
    recon(
        "breaks", "resolve", 3, "--by", "the duty manager", "--as", "accepted", "--note", "Known."
    )
    clock.now = datetime(2026, 3, 6, 12, tzinfo=UTC)
    bank.run("--date", "2026-03-03")
    bank.run("--date", "2026-03-04", "--skip", "The core was being moved.")
    return first


def test_the_report_of_a_period_shows_every_scheduled_run(week):
    html = report("html", *PERIOD).read_text()
    said = words(html)
    assert "3 breaks found; 2 cases open; 2 cases past the SLA; 1 run missed; 1 run skipped" in said
    assert "2 open 1 resolved 2 past SLA" in said
    assert f"{week['result_hash']} failed 3 2 -1 3 2026-03-03 02:00" in said
    assert re.findall(r'class="state ([a-z ]+)"', html) == [
        "failed",
        "passed",
        "skipped",
        "missed",
        "not due",
    ]
    assert ["<script" in html, "&lt;script&gt;" in html, "<bdi>مصرف</bdi>" in html] == [
        False,
        True,
        True,
    ]
    assert not re.search(r"\b(src|href)=|@import|url\(", html)


def test_the_pdf_has_two_pages_however_much_there_is(bank, week, clock):
    pages = [page.extract_text() for page in pypdf.PdfReader(report("pdf", *PERIOD)).pages]
    assert [week["result_hash"] in pages[0], "<script>alert(1)" in pages[1], len(pages)] == [
        True,
        True,
        2,
    ]
    numbers = "WITH RECURSIVE n(i) AS (VALUES (4) UNION ALL SELECT i + 1 FROM n WHERE i < 300)"
    bank.source(f"{numbers} INSERT INTO t SELECT i, 'x', '{NOON}' FROM n")
    clock.advance(days=200)
    bank.run("--sweep")
    pages = pypdf.PdfReader(report("pdf", "--from", "2026-03-01")).pages
    assert ["more, in the HTML report" in page.extract_text() for page in pages] == [True, True]


def test_a_clean_day_is_mailed_too_with_its_hash_in_the_body(bank):
    with smtp.start() as server:
        to = ["risk@bank.test", "audit@bank.test"]
        bank.settings(
            report={"smtp": f"smtp://{server.address}", "from": "recon@bank.test", "to": to}
        )
        run = bank.run().json
    [(recipients, letter)] = server.received
    body = letter.get_body(["plain"]).get_content()
    assert (recipients, letter["Subject"]) == (to, "Reconciliation of orders, 2026-03-02: clean")
    assert [run["result_hash"] in body, run["manifest_hash"] in body] == [True, True]
    assert [part.get_filename() for part in letter.iter_attachments()] == [
        "report.pdf",
        "report.html",
    ]


def test_a_rerun_does_not_hide_the_run_before_it_and_a_lenient_pass_is_called_that(bank, clock):
    bank.target("UPDATE t SET v = 'a ' WHERE id = 1")
    bank.run()
    clock.advance(minutes=1)
    Path("loose.yaml").write_text("{name: loose, version: 1, types: {text: {trim: right}}}")
    bank.configure(equality="loose.yaml")
    bank.run()
    said = words(report("html").read_text())
    assert ["superseded" in said, " failed " in said, "approximate, and not exact" in said] == [
        True
    ] * 3


def test_the_trend_starts_at_the_first_run(bank, clock):
    bank.configure(window=None)
    bank.run()
    clock.advance(days=2)
    chart = report("html").read_text().partition("<svg")[2].partition("<g ")[0]
    assert (chart.count("<rect"), chart.count("<circle")) == (1, 2)


def test_days_before_the_schedule_began_are_neither_missed_nor_called_clean(bank, clock):
    bank.configure(schedule={"since": "2026-03-05", "intraday": {"every": "1h"}})
    bank.run("--date", "2026-03-02")
    clock.advance(days=1, hours=12)
    assert verdict("--from", "2026-03-03").startswith("1 day with no control.")
    html = report("html", "--from", "2026-03-02", "--to", "2026-03-03").read_text()
    assert re.findall(r'class="state ([a-z ]+)"', html) == ["passed", "no control"]
    chart = html.partition("<svg")[2].partition("<g ")[0]
    assert (chart.count("<rect"), chart.count("<circle")) == (1, 1)


def test_junit_has_a_case_for_each_run(week):
    root = ElementTree.parse(report("xml", *PERIOD)).getroot()
    ends = [
        [child.tag for child in case if child.tag != "system-out"] for case in root.iter("testcase")
    ]
    assert ends == [["failure"], [], ["skipped"], ["error"], ["skipped"]]
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == list("5112")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_dqv_measures_a_dcat_dataset_and_gives_no_count_without_a_verdict(week):
    graph = rdflib.Graph().parse(report("jsonld", *PERIOD), format="json-ld")
    query = """
        PREFIX dqv: <http://www.w3.org/ns/dqv#> PREFIX dcat: <http://www.w3.org/ns/dcat#>
        SELECT ?value WHERE {
            ?copy a dcat:Dataset; dqv:hasQualityMeasurement ?m.
            ?m dqv:computedOn ?copy; dqv:isMeasurementOf ?metric; dqv:value ?value.
            ?metric a dqv:Metric; dqv:inDimension [a dqv:Dimension].
            FILTER (STRENDS(STR(?metric), ":missing")) }"""
    assert sorted(row.value.toPython() for row in graph.query(query)) == [0, 1]


def test_an_ad_hoc_run_has_a_report_too(stores):
    source, target = (
        stores.parquet.save({"id": [1, n], "<b>": [text, "x"]})
        for n, text in ((2, HOSTILE), (3, "\x1b"))
    )
    for form in ("html", "xml"):
        assert diff(source, target, "--key", "id", "--report", f"diff.{form}").exit == 1
    html = Path("diff.html").read_text()
    assert "Failed: 3 breaks against 2 source rows" in words(html)
    assert not re.search("<script|<b>|\x1b", html)
    assert ElementTree.parse("diff.xml").getroot().get("failures") == "1"
    assert ".html" in diff(source, target, "--report", "diff.doc").refusal


def verdict(*flags):
    return recon("report", "--out", "report.html", *flags).stdout.splitlines()[0]


def junit(*flags):
    cases = ElementTree.parse(report("xml", *flags)).getroot().iter("testcase")
    return [(c.get("classname"), *(end.tag for end in c if end.tag != "system-out")) for c in cases]


def case_rows(*flags):
    return report("html", *flags).read_text().partition("<h2>Cases</h2>")[2].split("<tr>")[2:]


def test_a_spec_with_no_run_in_the_period_is_named_and_is_not_green(bank):
    Path("profiles/orders.yaml").unlink()
    bank.both("CREATE TABLE unrun (id int PRIMARY KEY)")
    recon("init", "core.db", "copy.db", "--table", "t,unrun")
    assert recon("run", "t").exit == 0
    assert verdict() == "1 day with no control. No run in this period: unrun."
    assert junit() == [("t",), ("unrun", "error")]
    assert "no run in this period" in pypdf.PdfReader(report("pdf")).pages[0].extract_text()


@pytest.mark.parametrize("spec", [{}, {"mode": "bag", "version_column": None}, {"window": None}])
@pytest.mark.covering("each_bank", "spec", one_in=2)
def test_a_break_that_several_runs_saw_is_counted_once(each_bank, clock, spec):
    each_bank.configure(**spec)
    each_bank.target("DELETE FROM t WHERE id < 3")
    each_bank.run()
    each_bank.target("DELETE FROM t")
    each_bank.run("--sweep")
    clock.advance(days=1)
    each_bank.run()
    assert verdict("--from", DAY, "--to", "2026-03-03").startswith("3 breaks found;")


@pytest.mark.parametrize("rerun", [[], ["--skip", "Not today."]])
def test_a_rerun_with_no_verdict_leaves_the_days_breaks(bank, clock, rerun):
    bank.target("DELETE FROM t WHERE id < 3")
    bank.run()
    clock.advance(minutes=1)
    bank.target("ALTER TABLE t ADD fee int")
    bank.run(*rerun)
    assert verdict().startswith("2 breaks found; 2 cases open; 1 run ")
    assert junit()[0] == ("orders", "failure")


def test_a_clean_rerun_does_not_deny_what_the_run_before_it_found(bank, clock):
    bank.target("UPDATE t SET v = v || 'x'")
    bank.run()
    clock.advance(minutes=1)
    bank.target("UPDATE t SET v = substr(v, 1, 1)")
    bank.run()
    assert "Superseded runs found 3 breaks" in verdict()
    assert "no break" not in verdict()


def test_intraday_breaks_count_until_the_daily_run_has_read_their_rows(bank):
    bank.configure(schedule={"intraday": {"every": "1h"}, "since": "2026-03-04"})
    bank.target("DELETE FROM t WHERE id = 1")
    bank.run("--intraday", "--date", f"{DAY}T12:00")
    assert verdict().startswith("1 break found")
    assert junit() == [("orders", "error"), ("orders", "failure")]  # the day has no control


def test_a_day_shows_its_own_cases_and_only_counts_those_of_other_days(bank, clock):
    bank.both("INSERT INTO t VALUES (4, 'd', '2026-03-03 12:00:00')")
    bank.source("INSERT INTO t VALUES (5, 'e', '2026-03-04 12:00:00')")
    bank.target("DELETE FROM t WHERE id = 1")
    for _ in range(3):
        bank.run()
        clock.advance(days=1)
    assert [len(case_rows("--date", f"2026-03-0{day}")) for day in (2, 3, 4)] == [1, 0, 1]
    assert verdict("--date", "2026-03-03") == (
        "1 case still open from earlier days. Later days have 1 open case."
    )


def test_a_case_that_is_cut_short_says_so(bank):
    for name in "wxyz":
        bank.both(f"ALTER TABLE t ADD {name} int")
    bank.target("UPDATE t SET v = '', w = 1, x = 1, y = 1, z = 1 WHERE id = 1")
    bank.run()
    assert "and 2 more" in case_rows()[0]
    assert "and 3 more" in pypdf.PdfReader(report("pdf")).pages[1].extract_text()


def test_a_case_that_comes_back_shows_once(each_bank, clock):
    each_bank.target("DELETE FROM t WHERE id = 1")
    each_bank.run()
    recon("breaks", "resolve", 1, "--by", "the duty manager", "--note", "Loaded.")
    clock.advance(minutes=1)
    each_bank.run("--sweep")
    [row] = case_rows("--date", DAY)
    assert "open, back after it was resolved as fixed" in row
    assert "1 open 0 resolved" in words(report("html").read_text())


def test_a_case_shows_its_day_and_why_it_was_closed_and_is_listed_as_closed(bank):
    bank.target("DELETE FROM t WHERE id = 1")
    bank.run()
    recon("breaks", "resolve", 1, "--by", "the head of operations", "--note", "Loaded by hand.")
    html, pdf = report("html").read_text(), pypdf.PdfReader(report("pdf")).pages[1].extract_text()
    assert ['"Day" class="whole">2026-03-02' in html, "Loaded by hand." in html] == [True, True]
    assert "Loaded by hand." in " ".join(pdf.split())
    listed = recon("breaks", "list", "--all").stdout
    assert ("closed: fixed" in listed, "OPEN_BREAK" in listed) == (True, False)


def test_the_first_page_of_the_pdf_holds_a_month_of_runs(bank, clock):
    clock.advance(days=30)
    for day in range(2, 32):
        bank.run("--date", f"2026-03-{day:02}")
    period = "--from", "2026-03-02", "--to", "2026-03-31"
    text = pypdf.PdfReader(report("pdf", *period)).pages[0].extract_text()
    assert (text.count("Assurance: verified"), "more, in the HTML report" in text) == (30, False)
