"""The real UI, with its records in PostgreSQL. RECON_PICTURES names a folder for screenshots."""

import os
import re
import shutil
import signal
from contextlib import suppress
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
LATEST_CHECK = """{ assetCheckExecutions(checkName: "no_open_breaks", limit: 1,
    assetKey: {path: ["payments", "lake", "classification"]}) { status } }"""
BACKFILLED = """{ runsOrError {
    ... on Runs { results { status tags { key value } } } } }"""


def picture(page, name, **options):
    if folder := os.environ.get("RECON_PICTURES"):
        page.wait_for_timeout(3000)
        page.screenshot(path=Path(folder, f"{name}.png"), **options)


def ended(url):
    runs = dagster_ui.ask(url, BACKFILLED)["runsOrError"]["results"]
    tagged = [({tag["key"]: tag["value"] for tag in run["tags"]}, run["status"]) for run in runs]
    found = {
        tags["dagster/partition"]: status for tags, status in tagged if "dagster/backfill" in tags
    }
    return len(found) == 3 and set(found.values()) <= {"SUCCESS", "FAILURE"} and found


def backfill(page, asset, days):
    page.goto(asset)
    page.get_by_role("button", name="Materialize").first.click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("button", name="Confirm").click()  # that nothing upstream has run yet
    dialog.get_by_role("button", name="Show all partitions").click()
    dialog.get_by_role("textbox").first.fill(days)
    dialog.get_by_role("textbox").first.press("Enter")
    dialog.get_by_role("button", name="Launch backfill").click()


def resolve(page, url, chosen):
    page.goto(f"{url}/locations/recon/jobs/resolve_breaks/playground")
    expect(page.locator(".CodeMirror")).to_contain_text("ops")
    page.locator(".CodeMirror").click()
    page.keyboard.press("Control+A")
    page.keyboard.insert_text(RESOLUTION % chosen)
    expect(page.get_by_text("No missing config")).to_be_visible()
    page.wait_for_timeout(2000)  # for the editor to hand its text over
    page.get_by_role("button", name="Launch Run").click()
    page.wait_for_url("**/runs/*")


@pytest.mark.slow
@pytest.mark.heavy
def test_an_operator_sees_the_red_day_of_a_backfill_and_closes_its_cases(stores):
    demo.create(Path.cwd())
    shutil.copy(REPOSITORY / "deploy/dagster.yaml", "dagster.yaml")
    storage = stores.postgresql.database().replace("://", "+psycopg2://")
    expect.set_options(timeout=90_000)
    with dagster_ui.start(Path.cwd(), DAGSTER_POSTGRES_URL=storage) as url, browser.page() as page:
        lineage, lake = (
            f"{url}/locations/recon/asset-groups/payments",
            f"{url}/assets/payments/lake",
        )
        page.goto(lineage)
        for stage in STAGES.split():
            expect(page.get_by_text(stage, exact=True).first).to_be_visible()

        backfill(page, f"{lake}/reconciled", "[2026-01-04...2026-01-06]")
        days = {"2026-01-04": "SUCCESS", "2026-01-05": "FAILURE", "2026-01-06": "SUCCESS"}
        assert until(lambda: ended(url), 400) == days
        page.goto(f"{lake}/reconciled?view=partitions&status=FAILED")
        for shown in ("Failed (1)", "Materialized (2)", "2026-01-05"):
            expect(page.get_by_text(shown, exact=True).first).to_be_visible()

        page.goto(f"{lake}/breaks?view=checks")
        page.get_by_role("tab", name="Execution history").click()
        failed = page.get_by_role("row").filter(has_text=re.compile("Failed"))
        expect(failed).to_have_count(1)
        expect(failed).to_contain_text("2026-01-05")
        picture(page, "check")

        page.goto(f"{lake}/breaks?view=partitions&partition=2026-01-05")
        expect(page.get_by_text("8 breaks against 4,000 source rows")).to_be_visible()
        expect(page.get_by_role("row", name="16512 amount").last).to_contain_text("16805.20")
        picture(page, "breaks")
        week = "default_range=[2026-01-03...2026-01-07]&partition=2026-01-05"
        page.goto(f"{lake}/reconciled?view=partitions&{week}")
        expect(page.get_by_text("failed, and did not materialize this asset")).to_be_visible()
        picture(page, "days", clip={"x": 240, "y": 0, "width": 1260, "height": 560})
        page.set_viewport_size({"width": 3300, "height": 1100})
        page.goto(lineage)
        expect(page.get_by_text("(1 failed)")).to_be_visible()
        picture(page, "graph", clip={"x": 300, "y": 330, "width": 2940, "height": 540})
        page.set_viewport_size({"width": 1500, "height": 950})

        page.goto(f"{lake}/classification?view=partitions&partition=2026-01-05")
        cells = page.get_by_role("row", name="16512 field_divergence").last.get_by_role("cell")
        expect(cells.last).to_have_text(re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC"))
        case = cells.first.inner_text()
        resolve(page, url, f"cases: [{case}]")
        expect(
            page.get_by_text(f"Resolved case {case}: field_divergence key 16512")
        ).to_be_visible()
        page.goto(f"{lake}/classification?view=checks")
        expect(page.get_by_text("7 OPEN_BREAK").first).to_be_visible()
        resolve(page, url, "pipeline: payments")
        expect(page.get_by_text("Resolved 7 cases as fixed.")).to_be_visible()
        until(
            lambda: (
                dagster_ui.ask(url, LATEST_CHECK)["assetCheckExecutions"]
                == [{"status": "SUCCEEDED"}]
            )
        )
        page.goto(f"{lake}/classification?view=checks")
        expect(page.get_by_text("Passed").first).to_be_visible()
        expect(page.get_by_text("none unresolved").first).to_be_visible()
    assert "Warning" not in (said := Path("ui.log").read_text())
    assert "will not be used" not in said


@pytest.mark.heavy
def test_the_report_fits_a_phone_and_explains_its_marks():
    demo.create(Path.cwd())
    for day in (4, 5, 6):
        recon("run", "payments", "--date", f"2026-01-0{day}")
    recon("report", "--from", "2026-01-04", "--to", "2026-01-06", "--out", "report.html")
    with browser.page(1100, 800) as page:
        page.goto(Path("report.html").absolute().as_uri())
        expect(page.get_by_role("row", name="2026-01-05 daily").first).to_contain_text("failed")
        expect(page.get_by_role("term").filter(has_text="·")).to_be_visible()
        picture(page, "report")
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.get_by_role("cell", name="16805.20").bounding_box()["width"] > 300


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
