"""The real UI, with its records in PostgreSQL. RECON_PICTURES names a folder for screenshots."""

import json
import os
import re
import shutil
import signal
import sqlite3
from contextlib import closing, suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from recon_assets.control.project import demo
from tests.command import recon
from tests.servers import browser, dagster_ui
from tests.waiting import until

REPOSITORY = Path(__file__).parents[2]
STAGES = (
    "schema_precheck key_ranges column_checksums digest_rollup breaks classification reconciled"
)
RESOLUTION = "{ops: {resolve: {config: {by: the head of operations, note: Loaded again., %s}}}}"
RUNS = "{ runsOrError { ... on Runs { results { id jobName status tags { key value } } } } }"
BANNER = "failed, and did not materialize this asset"
# Whether all of an element lies within the window, and within each box that would clip it.
ON_SCREEN = """element => {
    const right = element.getBoundingClientRect().right;
    for (let box = element.parentElement; box; box = box.parentElement) {
        const clips = getComputedStyle(box).overflowX != "visible";
        if (clips && right > box.getBoundingClientRect().right + 1) return false;
    }
    return right <= innerWidth;
}"""


def picture(page, name, **options):
    if folder := os.environ.get("RECON_PICTURES"):
        page.wait_for_timeout(3000)
        page.screenshot(path=Path(folder, f"{name}.png"), **options)


def in_the_source(sql):
    with closing(sqlite3.connect(".recon/demo/core.db")) as database, database:
        database.execute(sql)


class Desk:
    """An operator at the demo's UI."""

    def __init__(self, page, url, days):
        self.page, self.url, self.days = page, url, list(map(str, days))
        expect.set_options(timeout=90_000)

    def open(self, asset, day=None, view=None):
        query = f"view=partitions&partition={day}" if day else f"view={view or 'overview'}"
        self.page.goto(f"{self.url}/assets/payments/{asset}?{query}")

    def sees(self, *texts):
        for text in texts:
            expect(self.page.get_by_text(text).first).to_be_visible()

    def row(self, text):
        """The innermost row of a table that holds this text."""
        return self.page.locator("table table tr").filter(has_text=text).first

    def runs(self):
        found = dagster_ui.ask(self.url, RUNS)["runsOrError"]["results"]
        return [run | {tag["key"]: tag["value"] for tag in run["tags"]} for run in found]

    def launch(self, button):
        """Click a button that launches a run. Open that run once it ends, and return its status."""

        def ended():
            [status] = (run["status"] for run in self.runs() if run["id"] == launched)
            return status in ("SUCCESS", "FAILURE") and status

        with self.page.expect_response(re.compile("op=LaunchPipeline")) as answer:
            button.click()
        [result] = answer.value.json()["data"].values()
        launched = result["run"]["id"]
        status = until(ended, 400)
        self.page.goto(f"{self.url}/runs/{launched}")
        return status

    def dialog(self, asset, days):
        """Open an asset's Materialize dialog, and choose the days."""
        self.open(asset)
        self.page.get_by_role("button", name="Materialize").first.click()
        dialog = self.page.get_by_role("dialog")
        confirm, box = dialog.get_by_role("button", name="Confirm"), dialog.get_by_role("textbox")
        expect(confirm.or_(box).first).to_be_visible()
        if confirm.is_visible():  # that the tables upstream were never materialized
            confirm.click()
        expect(dialog.get_by_text(re.compile(r"^\d{4}-\d\d-\d\d$")).first).to_be_visible()
        box.first.fill(days)
        box.first.press("Enter")
        return dialog

    def materialize(self, asset, day):
        return self.launch(self.dialog(asset, day).get_by_role("button", name="Launch 1 run"))

    def resolve(self, chosen):
        self.page.goto(f"{self.url}/locations/recon/jobs/resolve_breaks/playground")
        expect(self.page.locator(".CodeMirror")).to_contain_text("ops")
        self.page.locator(".CodeMirror").click()
        self.page.keyboard.press("Control+A")
        self.page.keyboard.insert_text(RESOLUTION % chosen)
        is_saved = "text => JSON.stringify(localStorage).includes(text)"  # the editor waits a while
        self.page.wait_for_function(is_saved, arg=RESOLUTION % chosen)
        self.sees("No missing config")
        return self.launch(self.page.get_by_role("button", name="Launch Run"))

    def logged(self):
        """The messages and errors of the open run. The page renders only those in view."""
        run = self.page.url.partition("/runs/")[2][:36]
        fields = "... on MessageEvent { message } ... on ErrorEvent { error { message } }"
        query = '{ logsForRun(runId: "%s") { ... on EventConnection { events { %s } } } }'
        return str(dagster_ui.ask(self.url, query % (run, fields)))

    def awaits(self, asset, day, status):
        """Wait until the page of an asset's partitions gives a day this status."""
        path = json.dumps(["payments", *asset.split("/")])
        query = """{ assetNodeOrError(assetKey: {path: %s}) { ... on AssetNode {
            assetPartitionStatuses { ... on TimePartitionStatuses {
            ranges { status startKey endKey } } } } } }"""

        def has_it():
            found = dagster_ui.ask(self.url, query % path)["assetNodeOrError"]
            spans = found["assetPartitionStatuses"]["ranges"]
            return [x["status"] for x in spans if x["startKey"] <= day <= x["endKey"]] == [status]

        until(has_it, 400)
        only = f"view=partitions&default_range=[{day}...{day}]&partition={day}"
        self.page.goto(f"{self.url}/assets/payments/{asset}?{only}")
        self.sees(f"{status.capitalize()} (1)")

    def calendar(self, asset, check):
        """The status of each day in a check's calendar."""
        path = json.dumps(["payments", *asset.split("/")])
        query = """{ assetNodeOrError(assetKey: {path: %s}) { ... on AssetNode {
            assetCheckOrError(checkName: "%s") { ... on AssetCheck { partitionStatuses {
            ... on AssetCheckTimePartitionStatuses {
            ranges { status startKey endKey } } } } } } } }"""
        found = dagster_ui.ask(self.url, query % (path, check))["assetNodeOrError"]
        spans = found["assetCheckOrError"]["partitionStatuses"]["ranges"]
        return {
            d: x["status"] for d in self.days for x in spans if x["startKey"] <= d <= x["endKey"]
        }


def the_demos_days_are_recent_and_its_runs_belong_to_their_job(desk):
    page, days = desk.page, desk.days
    assert datetime.now(UTC).date() - date.fromisoformat(days[-1]) <= timedelta(days=2)
    dialog = desk.dialog("lake/breaks", days[0])  # which offers only the recent days at first
    expect(dialog.get_by_role("button", name="Launch 1 run")).to_be_enabled()
    desk.open("lake/breaks")
    page.get_by_text("Plots", exact=True).click()  # of the last 120 days, and only if they have any
    expect(page.locator("canvas").first).to_be_visible()

    own = [run for run in desk.runs() if run["jobName"] == "payments_job"]
    assert sorted(run["dagster/partition"] for run in own) == days
    page.goto(f"{desk.url}/locations/recon/jobs/payments_job/runs")
    desk.sees(*(run["id"][:8] for run in own[:3]))
    page.goto(f"{desk.url}/runs/{own[0]['id']}")
    assert desk.launch(page.get_by_role("button", name="Re-execute all")) == "SUCCESS"


def what_matters_is_on_screen(desk):
    day, deadline = desk.days[4], re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d")
    for asset, partition, row, cell in (
        ("lake/classification", None, "16512", deadline),
        ("lake/classification", day, "16512", deadline),
        ("report", day, "16512", deadline),
        ("report", day, "16512", "16805.20"),
        ("lake/breaks", day, "16512", "16805.20"),
        ("lake/schema_precheck", None, "amount", re.compile(r"^decimal")),
        ("lake/schema_precheck", day, "amount", re.compile(r"^decimal")),
    ):
        desk.open(asset, partition)
        pattern = cell if isinstance(cell, re.Pattern) else re.compile("\u200b?".join(cell))
        shown = desk.row(row).get_by_role("cell").filter(has_text=pattern).first
        assert shown.evaluate(ON_SCREEN), (asset, partition, cell)


def a_resolved_case_leaves_the_lists(desk):
    day = desk.days[4]
    assert desk.resolve("key: 18003, classification: unexplained") == "SUCCESS"
    assert re.search(r"Resolved case \d+: stale key 18003", desk.logged())
    for partition in (None, day):
        desk.open("lake/classification", partition)
        expect(desk.row("16512")).to_be_visible()
        expect(desk.row("18003")).to_have_count(0)
    expect(desk.page.get_by_text(BANNER)).to_have_count(0)
    desk.open("report", day)
    expect(desk.row("18003")).to_contain_text("fixed")
    assert desk.resolve("key: 18003") == "FAILURE"
    assert "was already closed as fixed, by the head of operations" in desk.logged()


def a_tick_names_the_standing_alerts(desk):
    desk.page.goto(f"{desk.url}/locations/recon/sensors/run_sla_sensor")
    tick = desk.page.get_by_role("row").filter(has_text="View logs").filter(has_text="0 runs").first
    tick.get_by_text("0 runs requested").last.click()
    desk.sees("Standing open_break for payments")


def a_day_follows_a_run_of_any_asset(desk):
    day = desk.days[5]
    in_the_source("UPDATE payments SET status = 'HELD' WHERE payment_id = 22000")
    assert desk.materialize("lake/breaks", day) == "FAILURE"
    for asset in ("lake/reconciled", "lake/payments/reconciled"):
        desk.awaits(asset, day, "FAILED")
        desk.sees(f"is not reconciled for {day}")
        expect(desk.page.get_by_text(re.compile(r"^passed$|all equal|3 of 3"))).to_have_count(0)
    assert desk.calendar("lake/breaks", "outcome_passed")[day] == "FAILED"

    in_the_source("UPDATE payments SET status = 'SETTLED' WHERE payment_id = 22000")
    assert desk.materialize("lake/reconciled", day) == "SUCCESS"
    desk.awaits("lake/reconciled", day, "MATERIALIZED")
    assert desk.calendar("lake/breaks", "outcome_passed")[day] == "SUCCEEDED"
    assert desk.calendar("lake/digest_rollup", "digests_equal")[day] == "SUCCEEDED"
    desk.open("lake/breaks", day)
    desk.sees("3 of 3 tables passed")
    expect(desk.page.get_by_text(BANNER)).to_have_count(0)


def every_check_can_be_executed(desk):
    for stage in (
        "schema_precheck",
        "column_checksums",
        "digest_rollup",
        "breaks",
        "classification",
    ):
        desk.open(f"lake/{stage}", view="checks")
        assert desk.launch(desk.page.get_by_role("button", name="Execute all")) == "SUCCESS", stage
    assert desk.calendar("lake/breaks", "outcome_passed")[desk.days[-1]] == "SUCCEEDED"


def the_desk_follows_the_command_line(desk):
    day = desk.days[3]
    in_the_source("UPDATE payments SET status = 'HELD' WHERE payment_id IN (500, 14000)")
    recon("run", "payments", "--sweep")
    recon("run", "payments", "--date", day)
    desk.awaits("lake/payments/reconciled", day, "FAILED")
    desk.awaits("lake/reconciled", day, "FAILED")
    assert desk.calendar("lake/digest_rollup", "digests_equal")[day] == "FAILED"
    desk.open("lake/breaks", day)
    desk.sees("2 of 3 tables passed, 1 break")
    expect(desk.page.get_by_text("3 of 3")).to_have_count(0)
    desk.open("lake/classification")
    swept = desk.page.get_by_role("cell", name="500", exact=True)
    expect(swept.first).to_be_visible()

    in_the_source("UPDATE payments SET status = 'SETTLED' WHERE payment_id IN (500, 14000)")
    recon("run", "payments", "--date", day)
    desk.awaits("lake/reconciled", day, "MATERIALIZED")
    desk.sees("3 of 3 tables passed")
    expect(desk.page.get_by_text(BANNER)).to_have_count(0)


def a_failed_precheck_is_red_and_names_its_columns(desk):
    in_the_source("ALTER TABLE payments ADD fee_charged int")
    assert desk.materialize("lake/schema_precheck", desk.days[0]) == "FAILURE"
    assert re.search(r"The pre-check of lake failed[^}]*fee_charged", desk.logged())
    desk.awaits("lake/schema_precheck", desk.days[0], "FAILED")


@pytest.mark.slow
@pytest.mark.heavy
@pytest.mark.usefixtures("real_clock")
def test_an_operator_works_at_the_demos_desk():
    days = re.findall(r"^  (\d{4}-\d\d-\d\d)  ", recon("demo", ".").stdout, re.MULTILINE)
    with dagster_ui.start(Path.cwd()) as url, browser.page(1280, 900) as page:
        desk = Desk(page, url, days)
        the_demos_days_are_recent_and_its_runs_belong_to_their_job(desk)
        what_matters_is_on_screen(desk)
        a_tick_names_the_standing_alerts(desk)
        a_resolved_case_leaves_the_lists(desk)
        a_day_follows_a_run_of_any_asset(desk)
        every_check_can_be_executed(desk)
        the_desk_follows_the_command_line(desk)
        a_failed_precheck_is_red_and_names_its_columns(desk)


@pytest.mark.slow
@pytest.mark.heavy
@pytest.mark.usefixtures("real_clock")
def test_an_operator_sees_the_red_day_of_a_backfill_and_closes_its_cases(stores):
    week = demo.create(Path.cwd()).days
    shutil.copy(REPOSITORY / "deploy/dagster.yaml", "dagster.yaml")
    storage = stores.postgresql.database().replace("://", "+psycopg2://")
    with dagster_ui.start(Path.cwd(), DAGSTER_POSTGRES_URL=storage) as url, browser.page() as page:
        desk, lineage = Desk(page, url, week), f"{url}/locations/recon/asset-groups/payments"
        before, red, after = desk.days[3:6]
        page.goto(lineage)
        for stage in STAGES.split():
            expect(page.get_by_text(stage, exact=True).first).to_be_visible()

        def ended():
            backfilled = (run for run in desk.runs() if "dagster/backfill" in run)
            found = {run["dagster/partition"]: run["status"] for run in backfilled}
            return len(found) == 3 and set(found.values()) <= {"SUCCESS", "FAILURE"} and found

        dialog = desk.dialog("lake/reconciled", f"[{before}...{after}]")
        dialog.get_by_role("button", name="Launch backfill").click()
        assert until(ended, 400) == {before: "SUCCESS", red: "FAILURE", after: "SUCCESS"}
        desk.open("lake/reconciled", view="partitions&status=FAILED")
        desk.sees("Failed (1)", "Materialized (2)", red)

        desk.open("lake/breaks", view="checks")
        page.get_by_role("tab", name="Execution history").click()
        failed = page.get_by_role("row").filter(has_text=re.compile("Failed"))
        expect(failed).to_have_count(1)
        expect(failed).to_contain_text(red)

        desk.open("lake/breaks", red)
        desk.sees("8 breaks")
        expect(desk.row("16512")).to_contain_text("16805.20")
        shown = f"[{desk.days[2]}...{desk.days[6]}]"
        desk.open("lake/reconciled", f"{red}&default_range={shown}")
        desk.sees(BANNER)
        picture(page, "days", clip={"x": 240, "y": 0, "width": 1260, "height": 560})
        page.set_viewport_size({"width": 3300, "height": 1100})
        page.goto(lineage)
        desk.sees("(1 failed)")
        picture(page, "graph", clip={"x": 300, "y": 330, "width": 2940, "height": 540})
        page.set_viewport_size({"width": 1500, "height": 950})

        desk.open("lake/classification", red)
        case = desk.row("16512").get_by_role("cell").first.inner_text()
        assert desk.resolve(f"cases: [{case}]") == "SUCCESS"
        assert f"Resolved case {case}: field_divergence key 16512" in desk.logged()
        desk.open("lake/classification", view="checks")
        desk.sees("7 OPEN_BREAK")
        assert desk.resolve("pipeline: payments") == "SUCCESS"
        desk.open("lake/classification", view="checks")
        desk.sees("Passed", "none unresolved")
    assert "Warning" not in (said := Path("ui.log").read_text())
    assert "will not be used" not in said


@pytest.mark.heavy
def test_the_report_fits_a_phone_and_explains_its_marks():
    days = demo.create(Path.cwd()).days[3:6]
    for day in days:
        recon("run", "payments", "--date", day)
    recon("report", "--from", days[0], "--to", days[-1], "--out", "report.html")
    with browser.page(1100, 800) as page:
        page.goto(Path("report.html").absolute().as_uri())
        expect(page.get_by_role("row", name=f"{days[1]} daily").first).to_contain_text("failed")
        expect(page.get_by_role("term").filter(has_text="·")).to_be_visible()
        picture(page, "report")
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.get_by_role("cell", name="16805.20").bounding_box()["width"] > 300
        chart = page.get_by_role("img", name="Breaks by day")
        assert chart.get_by_text(f"{days[-1]:%m-%d}", exact=True).evaluate(ON_SCREEN)
        expect(page.get_by_role("cell", name="00:00 Asia/Riyadh")).to_have_count(len(days))
        assert {"missing", "phantom", "stale"} <= set(page.get_by_role("term").all_inner_texts())


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.heavy
def test_stopping_the_ui_ends_all_that_it_started(bank, stop):
    def started():
        """The processes that have this project in their environment."""
        found = []
        for environment in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                found += (
                    [environment]
                    if f"RECON_PROJECT={Path.cwd()}".encode() in environment.read_bytes()
                    else []
                )
        return found

    with dagster_ui.process(Path.cwd()) as (ui, _):
        assert len(started()) >= 4
        ui.send_signal(stop)
        until(lambda: not started(), 40)
