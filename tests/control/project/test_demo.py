from pathlib import Path

import pytest

from recon_assets.control.project import demo
from tests.command import recon
from tests.servers import dagster_ui

REPOSITORY = Path(__file__).parents[3]


@pytest.mark.heavy
def test_the_demo_finds_a_break_of_every_type_and_the_ui_shows_its_runs(tmp_path):
    answer = recon("demo", ".")
    days = [line.split()[:2] for line in answer.stdout.splitlines() if line.startswith("  2026")]
    assert [day for day, outcome in days if outcome != "PASSED"] == ["2026-01-03", "2026-01-05"]
    assert len(days) == 7
    assert "lossy_type" not in answer.stdout
    report = answer.stdout.partition("and `recon report ")[2].partition("`")[0].split()
    assert "No run in this period" not in recon("report", *report).stdout
    breaks = recon("run", "payments", "--date", "2026-01-05", "--json").breaks
    assert breaks == {"missing": 2, "phantom": 1, "stale": 1, "field_divergence": 4}

    with dagster_ui.start(tmp_path) as url:
        shown = dagster_ui.ask(url, "{ assetNodes { id } runsOrError { ... on Runs { count } } }")
    assert (len(shown["assetNodes"]), shown["runsOrError"]["count"]) == (2 + 7 + 3, 7)


def test_the_repository_is_the_demo_project():
    template = Path(demo.__file__).with_name("templates")
    files = {path.relative_to(template): path.read_text() for path in template.rglob("*.yaml")}
    assert len(files) == 5
    assert files == {path: (REPOSITORY / path).read_text() for path in files}


def test_the_demo_replaces_no_spec_of_the_users():
    Path("profiles").mkdir()
    Path("profiles/payments.yaml").write_text("mine")
    assert "not the demo's" in recon("demo", ".").refusal
    assert Path("profiles/payments.yaml").read_text() == "mine"
