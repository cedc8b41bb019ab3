import json
from dataclasses import replace
from pathlib import Path

import pytest

from tests.command import Place, recon
from tests.projects import stored_breaks, write_project

WINDOW = {"column": "at", "timezone": "Europe/Berlin", "start": "2024-01-01"}


def test_a_run_is_recorded_with_every_break(stores):
    source, target = stores.csv.create("id,v\n1,a\n"), stores.csv.create("id,v\n1,b\n")
    write_project(source, {"copy": target}, key=["id"])
    answer = recon("run", "orders", "--date", "2026-01-05", "--json")
    folder = Path(answer.json["evidence"])
    assert answer.breaks == {"field_divergence": 1}
    assert folder == Path(".recon/archive/orders/000001-daily-2026-01-05").resolve()
    assert json.loads((folder / "manifest.json").read_text())["run"]["id"] == answer.json["run_id"]
    assert [row["target_values"] for row in stored_breaks(answer)] == ['{"v": "b"}']
    assert Path(".recon").stat().st_mode & 0o077 == 0
    assert Path(".recon/keys/.gitignore").read_text() == "*\n"


@pytest.mark.parametrize("engine", ["postgresql", "sqlite", "parquet"])
def test_a_window_is_a_half_open_day_in_the_specs_zone(stores, engine):
    # The clocks went forward on 31 March 2024, so that day had 23 hours in Berlin.
    rows = (
        "(1, '2024-03-30 22:59:59.999999'), (2, '2024-03-30 23:00:00'), "
        "(3, '2024-03-31 21:59:59.999999'), (4, '2024-03-31 22:00:00'), (5, NULL)"
    )
    source = stores[engine].create('id int, "at" timestamp', rows)
    write_project(source, {"copy": stores.csv.create("id,at\n")}, key=["id"], window=WINDOW)
    answer = recon("run", "orders", "--date", "2024-03-31", "--json")
    assert [sample["key"]["id"] for sample in answer.json["samples"]] == ["2", "3"]
    assert "outside_any_window" in answer.codes


def test_a_window_that_has_not_closed_is_refused(stores):
    file = stores.csv.create("id,at\n")
    write_project(file, {"copy": file}, key=["id"], window=WINDOW)
    assert "has not closed" in recon("run", "orders", "--date", "2999-01-01").refusal


def test_a_target_that_is_down_leaves_the_others_checked_and_the_run_without_a_verdict(stores):
    file = stores.csv.create("id\n1\n")
    write_project(file, {"down": Place("gone.csv"), "up": file}, key=["id"])
    answer = recon("run", "orders", "--json")
    outcomes = {name: result["outcome"] for name, result in answer.json["targets"].items()}
    assert (answer.exit, outcomes) == (3, {"down": "inconclusive", "up": "passed"})


def test_a_password_comes_from_the_environment_whatever_it_holds(stores, monkeypatch):
    table = stores.postgresql.create("id int PRIMARY KEY", "(1)")
    user = stores.postgresql.as_user(table, "GRANT SELECT ON $T TO $U", password="p@ss/w#rd")
    write_project(replace(user, location=user.location.replace("p@ss/w#rd", "${PW}")), {"b": table})
    assert "variable PW" in recon("run", "orders").refusal
    monkeypatch.setenv("PW", "p@ss/w#rd")
    assert recon("run", "orders", "--json").breaks == {}
    assert recon("diff", "core", "b", "--table", table.table, "--json").breaks == {}


def test_the_project_can_be_named_in_the_environment(stores, monkeypatch, tmp_path_factory):
    Path("rows.csv").write_text("id\n1\n")
    project = write_project(Place("rows.csv"), {"copy": Place("rows.csv")}, key=["id"])
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    assert "RECON_PROJECT" in recon("run", "orders").refusal
    monkeypatch.setenv("RECON_PROJECT", str(project))
    assert recon("run", "orders", "--json").breaks == {}


def test_settings_can_be_empty_or_end_in_yml_and_a_mistake_in_them_is_named(bank):
    settings = Path("recon.yaml").rename("recon.yml")
    bank.target("DELETE FROM t")
    assert (bank.run().exit, bank.hook.pages) == (1, ["open_break"])
    settings.write_text("# nothing yet\n")
    assert bank.run().exit == 1
    settings.write_text("alerts:\n  team: {slak: s3cret}\n")
    refusal = bank.run().refusal
    assert ("line 2" in refusal, "'slack'" in refusal, "s3cret" in refusal) == (True, True, False)


def test_a_day_that_has_not_begun_cannot_be_passed_in_advance(bank):
    bank.configure(window=None)
    assert "has not begun" in bank.run("--date", "2026-03-04").refusal
