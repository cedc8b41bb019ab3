"""A spec or a target that is removed leaves its runs, its cases and an audit entry."""

import json
import shutil
from pathlib import Path

import pytest

from tests.bank import DAY, Bank
from tests.command import Place, recon
from tests.projects import write_project
from tests.report.period.test_periods import SPEC, edit, junit, reported, states

LOANS = SPEC.with_stem("loans")


def logged():
    entries = map(json.loads, recon("ledger", "audit").stdout.splitlines())
    return [(e["action"], e["pipeline"]) for e in entries if e["action"].startswith("spec_")]


def alerts():
    found = recon("check", "--json").json["alerts"]
    return [(a["kind"], a["pipeline_name"]) for a in found if a["kind"] == "unwatched"]


def rename(name):
    edit(name=name)
    return SPEC.rename(SPEC.with_stem(name))


@pytest.fixture
def failed(bank, clock):
    bank.target("DELETE FROM t WHERE id = 1")
    assert bank.run().exit == 1
    clock.advance(minutes=1)
    return bank


def test_a_failed_run_stays_in_the_report_when_the_only_spec_is_removed(failed, clock):
    SPEC.unlink()
    assert junit() == junit("orders") == [(f"copy daily {DAY} (the rows of a window)", "failure")]
    assert logged() == [("spec_added", "orders"), ("spec_removed", "orders")]
    clock.advance(days=2)
    assert states(DAY, "2026-03-04") == ["failed", "no control", "no control"]
    assert "Removed from the project: orders." in reported()["verdict"]
    assert "no spec" in recon("report", "order").refusal


def test_the_cases_of_a_removed_spec_alert_until_they_are_resolved(failed):
    SPEC.unlink()
    assert (recon("check").exit, alerts()) == (1, [("unwatched", "orders")])
    assert failed.hook.pages == ["open_break", "unwatched"]
    assert [case["entity_id"] for case in failed.cases("--pipeline", "orders")] == ["1"]
    assert recon("breaks", "resolve", 1, "--by", "the duty manager", "--note", "Retired.").exit == 0
    assert [message["action"] for message in failed.hook.received[2:]] == ["resolve", "resolve"]
    assert recon("check").exit == 0


def test_a_spec_that_returns_is_logged_and_watches_its_cases_again(failed, clock):
    text = SPEC.read_text()
    SPEC.unlink()
    recon("check")
    clock.advance(days=2)
    SPEC.write_text(text)
    assert alerts() == []
    assert [action for action, _ in logged()] == ["spec_added", "spec_removed", "spec_returned"]
    assert states(DAY, "2026-03-05") == ["failed", "no control", "no control", "not due"]
    assert "run_late" not in [message["kind"] for message in failed.hook.received]


def test_a_renamed_spec_is_reported_under_both_names_while_the_old_one_matters(failed, clock):
    rename("sales")
    failed.target("INSERT INTO t VALUES (1, 'a', '2026-03-02 12:00:00')")
    recon("run", "sales")
    assert ("spec_removed", "orders") in logged()
    assert [one["name"] for one in reported()["pipelines"]] == ["sales", "orders"]
    recon("breaks", "resolve", 1, "--by", "the duty manager", "--note", "Loaded.")
    clock.advance(days=1)
    recon("run", "sales")
    assert (reported()["clean"], list(reported()["left_out"])) == (True, ["orders"])


def test_a_lost_signing_key_is_not_replaced_when_its_spec_is_renamed(failed):
    rename("sales")
    shutil.rmtree(".recon/keys")
    assert "recon keys rotate signing" in recon("run", "sales").refusal


def test_a_spec_that_fails_to_load_is_not_removed(failed):
    text = SPEC.read_text()
    SPEC.write_text("version: [")
    assert (recon("check").exit, recon("report").exit) == (2, 2)
    SPEC.write_text(text)
    assert logged() == [("spec_added", "orders")]


def test_a_removed_target_keeps_its_failure_and_its_cases_alert(bank, clock):
    shutil.copy("copy.db", "spare.db")
    bank.target("DELETE FROM t WHERE id = 1")
    source, copy, spare = (Place(f"{name}.db", "t") for name in ("core", "copy", "spare"))
    write_project(source, {"copy": copy, "spare": spare})
    bank.run()
    clock.advance(minutes=1)
    write_project(source, {"spare": spare})
    assert bank.run().exit == 0
    assert junit() == [(f"copy daily {DAY}", "failure"), (f"spare daily {DAY}",)]
    assert alerts() == [("unwatched", "orders")]
    recon("breaks", "resolve", "--target", "copy", "--by", "the duty manager", "--note", "Retired.")
    assert recon("check").exit == 0


def test_a_project_that_was_moved_with_its_ledger_still_knows_its_specs(failed, monkeypatch):
    shutil.copytree(".", moved := Path.cwd().with_name(f"{Path.cwd().name}-moved"))
    monkeypatch.chdir(moved)
    SPEC.unlink()
    assert alerts() == [("unwatched", "orders")]


@pytest.fixture
def two_projects(clock, hook, tmp_path, monkeypatch):
    """`orders` in the folder a and `loans` in b, each with an open case, on one ledger."""

    def enter(name):
        monkeypatch.chdir(tmp_path / name)

    for folder, name in (("a", "orders"), ("b", "loans")):
        (tmp_path / folder).mkdir()
        enter(folder)
        Bank(f"sqlite:///{tmp_path}/shared.db", hook).target("DELETE FROM t WHERE id = 1")
        rename(name)
        assert recon("run", name).exit == 1
    clock.advance(minutes=1)
    return enter


def test_projects_that_share_a_ledger_leave_each_others_specs_alone(two_projects):
    found = reported()
    assert ([one["name"] for one in found["pipelines"]], [*found["left_out"]]) == (
        ["loans"],
        ["orders"],
    )
    assert (alerts(), [action for action, _ in logged()]) == ([], ["spec_added"] * 2)
    two_projects("a")
    SPEC.unlink()
    assert alerts() == [("unwatched", "orders")]
    two_projects("b")
    assert (alerts(), logged()[2:]) == ([], [("spec_removed", "orders")])


def test_the_cases_of_a_project_that_has_stopped_alert_in_the_others(two_projects, clock):
    clock.advance(days=2)
    assert (alerts(), len(logged())) == ([("unwatched", "orders")], 2)
    two_projects("a")
    recon("check")
    two_projects("b")
    assert "orders" not in [name for _, name in alerts()]


def test_a_spec_that_moves_to_another_project_is_not_removed(two_projects):
    Path("../a", SPEC).rename(SPEC)
    recon("check")
    two_projects("a")
    assert alerts() == []
    assert logged()[2:] == [("spec_adopted", "orders"), ("spec_handed_over", "orders")]


def test_a_project_at_the_same_path_on_another_machine_is_not_taken_for_this_one(
    two_projects, clock, monkeypatch
):
    Path("../a", SPEC).rename(SPEC)
    edit(name="cards")
    Path("profiles/loans.yaml").unlink()
    monkeypatch.setattr("socket.gethostname", lambda: "elsewhere")
    assert alerts() == []
    assert ("spec_removed", "loans") not in logged()
    clock.advance(days=2)  # in which nothing has run it
    assert ("unwatched", "loans") in alerts()
    assert ("spec_removed", "loans") in logged()


@pytest.fixture
def deploy(clock, hook, tmp_path, monkeypatch):
    """`loans` has failed and `orders` has passed, on a ledger outside the project's folder."""
    (tmp_path / "first").mkdir()
    monkeypatch.chdir(tmp_path / "first")
    bank = Bank(f"sqlite:///{tmp_path}/shared.db", hook)
    bank.run()
    bank.target("DELETE FROM t WHERE id = 1")
    LOANS.write_text(SPEC.read_text().replace("name: orders", "name: loans"))
    assert recon("run", "loans").exit == 1
    clock.advance(minutes=1)

    def deploy(how, name="second"):
        how(Path.cwd(), tmp_path / name)
        monkeypatch.chdir(tmp_path / name)

    return deploy


def checkout(old, new):
    shutil.copytree(old, new, ignore=shutil.ignore_patterns("archive"))


@pytest.mark.parametrize("how", [shutil.move, shutil.copytree, checkout])
@pytest.mark.parametrize("is_removed_first", [False, True])
def test_a_project_in_a_new_folder_still_reports_a_spec_that_it_lost(
    deploy, clock, how, is_removed_first
):
    if is_removed_first:
        LOANS.unlink()
        recon("check")
    deploy(how)
    LOANS.unlink(missing_ok=True)
    assert (reported()["clean"], junit()[-1][1:]) == (False, ("failure",))
    if not is_removed_first and how != shutil.move:  # the old folder may still run it
        assert ("spec_removed", "loans") not in logged()
        clock.advance(days=2)
    assert ("unwatched", "loans") in alerts()
    assert logged().count(("spec_removed", "loans")) == 1


def test_a_project_that_was_moved_is_known_by_its_archive_when_every_spec_is_renamed(deploy):
    deploy(shutil.move)
    LOANS.unlink()
    rename("sales")
    assert [one["name"] for one in reported()["pipelines"]] == ["sales", "orders", "loans"]
    assert alerts() == [("unwatched", "loans")]


def test_a_spec_is_not_handed_over_to_a_copy_that_was_deleted(deploy, monkeypatch):
    deploy(shutil.copytree)
    recon("check")
    monkeypatch.chdir("../first")
    shutil.rmtree("../second")
    LOANS.unlink()
    assert alerts() == [("unwatched", "loans")]
    assert logged()[-1] == ("spec_removed", "loans")


def test_the_cases_of_a_spec_that_went_to_an_idle_project_stay_in_the_report(two_projects, clock):
    Path("../a", SPEC).rename(SPEC)
    recon("check")
    two_projects("a")
    Path("profiles/cards.yaml").write_text(
        Path("../b", SPEC).read_text().replace("name: orders", "name: cards")
    )
    recon("check")
    clock.advance(days=3)
    assert [one["name"] for one in reported()["pipelines"]] == ["cards", "orders"]
