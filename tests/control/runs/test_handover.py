"""A database spec takes over the cases of the one-table specs that it replaces."""

from pathlib import Path

import pytest

from tests.command import recon
from tests.control.shop import Shop

BY = "--by", "ops", "--note", "Known."


def run_alone(shop, *tables):
    Path("profiles/shop.yaml").unlink()
    for table in tables:
        shop.configure(table=table, name=table)
        recon("run", table)


def remove(*specs):
    for name in specs:
        Path(f"profiles/{name}.yaml").unlink()


def fates(shop):
    return [
        (
            case["table"] or f"spec {case['pipeline_name']}",
            case["entity_id"],
            case["resolution_type"],
        )
        for case in shop.cases("--all")
    ]


@pytest.fixture
def shop(clock, hook):
    return Shop(hook, "loan", "sale")


@pytest.mark.parametrize("ledger", ["sqlite", "postgresql"])
def test_deadlines_and_acceptances_are_carried_over(clock, hook, stores, ledger):
    url = stores.postgresql.database() if ledger == "postgresql" else None
    shop = Shop(hook, "loan", "sale", ledger=url)
    shop.spoil("loan", "sale")
    shop.spoil("sale", key=2)
    run_alone(shop, "loan", "sale")
    recon("breaks", "resolve", "--pipeline", "sale", "--as", "accepted", *BY)
    [old] = shop.cases()
    clock.advance(hours=1)
    remove("loan", "sale")
    shop.target("UPDATE sale SET v = 'worse' WHERE id = 2")
    shop.configure(sensitive=["amount"])
    for _ in range(2):
        shop.run()
        assert fates(shop) == [
            ("spec loan", "1", "superseded"),
            ("spec sale", "1", "accepted"),
            ("spec sale", "2", "accepted"),
            ("loan", "1", None),
            ("sale", "1", "accepted"),
            ("sale", "2", None),
        ]
    assert shop.cases()[0]["sla_deadline"] == old["sla_deadline"]
    history = recon("breaks", "show", 5, "--json").json["history"]
    assert history[-1]["note"].startswith("ops accepted it in sale on 2026-03-03")
    alerts = recon("check", "--json").json["alerts"]
    assert [one["pipeline_name"] for one in alerts if one["kind"] != "run_late"] == ["shop"]
    assert recon("verify", ".recon/archive", "--ledger").exit == 0


def test_a_case_that_is_not_found_again_waits_for_a_person(shop):
    shop.spoil("loan", "sale")
    run_alone(shop, "loan", "sale")
    remove("loan", "sale")
    shop.mend("loan")
    shop.configure({"sale": {"skip": "Retired."}})
    assert shop.run().exit == 0
    recon("check")
    assert (len(shop.cases("--unwatched")), len(shop.messages("unwatched"))) == (2, 1)
    assert "2 cases" in recon("breaks", "resolve", "--unwatched", *BY).stdout
    assert recon("check").exit == 0


def test_a_spec_keeps_its_cases_until_it_is_removed(shop):
    shop.spoil("loan")
    run_alone(shop, "loan")
    shop.configure()
    shop.run()
    assert fates(shop) == [("spec loan", "1", None), ("loan", "1", None)]
    remove("loan")
    shop.run()
    assert fates(shop) == [("spec loan", "1", "superseded"), ("loan", "1", None)]


def test_a_spec_that_is_widened_in_place_takes_over_from_itself(shop):
    shop.spoil("loan", "sale")
    for table in ("sale", None):
        shop.configure(table=table)
        shop.run()
    assert fates(shop) == [
        ("spec shop", "1", "superseded"),
        ("loan", "1", None),
        ("sale", "1", None),
    ]


def test_the_case_of_another_copy_is_not_taken_over(shop):
    shop.target(Shop.creation("spare"))
    shop.spoil("loan", "spare")
    shop.configure(table="loan", name="old", copy={"table": "spare"})
    recon("run", "old")
    remove("old")
    shop.configure({"spare": {"skip": "Retired."}})
    shop.run()
    assert fates(shop) == [("spec old", "1", None), ("loan", "1", None)]


def test_a_case_from_when_the_former_spec_read_another_table_is_not_taken_over(shop):
    shop.spoil("loan")
    for table in ("loan", "sale"):
        shop.configure(table=table, name="old")
        recon("run", "old") if table == "loan" else recon("run", "old", "--skip", "Edited.")
    shop.spoil("sale")
    remove("old")
    shop.run()
    assert fates(shop) == [("spec old", "1", None), ("loan", "1", None), ("sale", "1", None)]
