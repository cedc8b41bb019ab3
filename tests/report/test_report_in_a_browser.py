"""The HTML report in a real browser, at the widths of a phone and of a laptop."""

import re
from datetime import UTC, datetime
from pathlib import Path

import pypdf
import pytest

from recon_assets.compare.breaks.model import BreakType
from tests.bank import DAY
from tests.command import recon
from tests.report.period.test_tables import add, cover
from tests.servers import browser

PHONE, LAPTOP = 390, 1280
# Each cell as it is read: with its own label on a phone, and otherwise with its column's heading.
CELLS = """() => [...document.querySelectorAll(".cards td")].map(cell => {
    const heading = cell.closest("table").rows[0].cells[cell.cellIndex];
    const label = heading.checkVisibility() ? heading.innerText
        : getComputedStyle(cell, "::before").content;
    return `${label} ${cell.innerText}`;
})"""
OFF_SCREEN = """() => [...document.querySelectorAll("td, bdi, dd, svg *")]
    .filter(part => part.checkVisibility())
    .filter(part => {
        const box = part.getBoundingClientRect();
        return box.left < 0 || box.right > innerWidth;
    }).map(part => part.outerHTML)"""


@pytest.fixture
def month(bank, clock):
    """Thirty days in Tokyo. Only the first has a run, which finds a long value that differs."""
    bank.configure(window={"column": "at", "start": DAY, "timezone": "Asia/Tokyo"})
    bank.target(f"UPDATE t SET v = '{'x' * 150}end' WHERE id = 1")
    bank.run("--date", DAY)
    clock.now = datetime(2026, 4, 2, tzinfo=UTC)
    recon("report", "--from", DAY, "--to", "2026-03-31", "--out=r.html", "--out=r.pdf")
    return Path("r.html").absolute().as_uri()


@pytest.mark.heavy
@pytest.mark.parametrize("width", [PHONE, LAPTOP])
def test_the_report_shows_every_day_value_and_zone_without_scrolling_sideways(month, width):
    with browser.page(width, 800) as page:
        page.goto(month)
        assert page.evaluate(OFF_SCREEN) == []
        assert page.evaluate("document.documentElement.scrollWidth") == width

        chart = page.get_by_role("img", name="Breaks by day")
        assert chart.locator("> rect, > circle").count() == 30
        assert chart.get_by_text("03-31").bounding_box()["height"] >= 12

        timed = [cell for cell in page.evaluate(CELLS) if re.search(r"\d\d:\d\d", cell)]
        assert [cell for cell in timed if not re.search("UTC|Asia/Tokyo", cell)] == []
        assert sum("00:00 Asia/Tokyo" in cell for cell in timed) == 30
        assert sum("Deadline (UTC)" in cell for cell in timed) == 1
        assert page.get_by_text(re.compile("xend$")).is_visible()

        terms = page.get_by_role("term").all_inner_texts()
        assert {type_.replace("_", " ") for type_ in BreakType} <= set(terms)


@pytest.mark.heavy
@pytest.mark.parametrize("width", [PHONE, LAPTOP])
def test_a_databases_report_fits_and_folds_its_long_lists(bank, width):
    long, scratch = "ledger_" * 12, [f"tmp_{n}" for n in range(30)]
    add(bank.both, long, *scratch)
    add(bank.source, "fresh")
    bank.target(f"UPDATE {long} SET v = '{'x' * 150}'")
    cover({"tmp_*": {"skip": "Scratch data."}})
    bank.run()
    recon("report", "--out=r.html")
    with browser.page(width, 800) as page:
        page.goto(Path("r.html").absolute().as_uri())
        assert page.get_by_role("row").filter(has_text=long).first.inner_text().count("failed") == 1
        assert not (last := page.get_by_text("tmp_9", exact=True)).is_visible()
        for summary in page.locator("summary").all():
            summary.click()
        assert last.is_visible()
        assert page.evaluate(OFF_SCREEN) == []


def test_the_pdf_gives_its_zones_and_explains_each_kind_of_break(month):
    runs, breaks = (" ".join(p.extract_text().split()) for p in pypdf.PdfReader("r.pdf").pages)
    assert "2026-03-02 00:00 to 2026-03-03 00:00 Asia/Tokyo" in runs
    assert [type_ for type_ in BreakType if f"{type_.replace('_', ' ')}: " not in breaks] == []
