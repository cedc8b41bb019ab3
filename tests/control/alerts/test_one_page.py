"""One event is one page, however many tables and targets it reaches."""

import random
import shutil
from datetime import timedelta
from itertools import product
from pathlib import Path

import pytest

from recon_assets.control.cases.identity import Casebook
from recon_assets.control.runs.metrics import Monitor
from recon_assets.control.state import open_state
from recon_assets.spec.project import load_project
from recon_assets.spec.timetable import Timetable
from tests.command import recon
from tests.control.shop import Shop

MANY = [f"t{n}" for n in range(8)]


@pytest.fixture
def shop(clock, hook):
    return Shop(hook, *MANY)


def test_a_page_names_the_worst_tables_and_counts_the_others(shop):
    shop.configure(targets={name: {"resource": "copy"} for name in ("east", "west")})
    shop.spoil(*MANY)
    shop.spoil("t6", key=2)
    shop.run()
    [page] = shop.messages("open_break")
    assert "18 breaks open" in page
    assert "In 8 tables: t6 (4), t0 (2), t1 (2), t2 (2), t3 (2) and 3 more." in page
    shop.mend(*MANY)
    recon("check")
    assert len(shop.messages("open_break", "resolve")) == 1


def test_cases_that_fall_due_seconds_apart_share_each_page(shop, clock, monkeypatch):
    def slowly(*arguments, real=Casebook.open_cases, **options):
        clock.advance(seconds=10)
        real(*arguments, **options)

    monkeypatch.setattr(Casebook, "open_cases", slowly)
    start = clock.now
    for second, table in enumerate(MANY[:3]):
        shop.both(f"ALTER TABLE {table} ADD at timestamp")
        shop.source(f"INSERT INTO {table} VALUES (4, 'd', 40, '2026-03-03 02:00:{second}0')")
    shop.configure(version_column="at")
    shop.run()
    assert shop.hook.pages == []
    for after in (timedelta(seconds=85), timedelta(hours=2), timedelta(hours=4)):
        for seconds in (10, 20, 30):
            clock.now = start + after + timedelta(seconds=seconds)
            recon("check")
    assert shop.hook.pages == ["open_break", "sla_warning", "sla_breach"]
    alerts = recon("check", "--json").json["alerts"]
    assert ["In 3 tables" in alert["summary"] for alert in alerts] == [True] * 3


def write(shop, tables, key):
    shop.source("".join(f"INSERT INTO {table} VALUES ({key}, 'd', 40);" for table in tables))


def test_a_replica_that_stays_stopped_pages_once_a_day_for_each_kind(shop, clock):
    write(shop, MANY[:6], 4)
    shop.run()
    for hour in range(1, 24):
        clock.advance(hours=1)
        write(shop, [MANY[-hour % 8]], 4 + hour)
        shop.run()
    assert shop.hook.pages == ["open_break", "sla_warning", "sla_breach"]
    clock.advance(hours=1)
    write(shop, MANY, 99)
    shop.run()
    assert shop.hook.pages[3:] == ["open_break"]


@pytest.mark.parametrize(
    ("table", "minutes", "pages"), [("t0", 90, 1), ("t0", 91, 2), ("t1", 1, 2)]
)
def test_new_cases_page_if_they_come_after_a_gap_or_in_another_table(
    shop, clock, table, minutes, pages
):
    write(shop, ["t0"], 4)
    shop.run()
    clock.advance(minutes=minutes)
    write(shop, [table], 5)
    shop.run()
    assert len(shop.messages("open_break")) == pages


def test_a_target_that_breaks_pages_although_another_is_stopped(shop):
    shutil.copy("core.db", "spare.db")
    Path("resources/spare.yaml").write_text("url: spare.db")
    shop.configure(targets={name: {"resource": name} for name in ("copy", "spare")})
    shop.spoil(*MANY)
    shop.run()
    write(shop, ["t0"], 4)
    shop.run()
    assert len(shop.messages("open_break")) == 2


def test_new_tables_on_one_side_page_once_until_they_are_copied(shop):
    assert shop.run().exit == 0
    shop.source(creation := Shop.creation("added") + Shop.creation("later"))
    shop.spoil("t0")
    shop.run()
    [page] = shop.messages("run_failed")
    assert ("added" in page, "later" in page, len(shop.messages("open_break"))) == (True, True, 1)
    shop.target(creation)
    shop.run()
    assert len(shop.messages("run_failed", "resolve")) == 1


def test_a_warning_about_several_tables_and_targets_pages_once(shop, clock):
    shop.configure(targets={name: {"resource": "copy"} for name in ("east", "west")})
    with open_state(load_project(Path.cwd())) as state:
        spec = state.project.spec("shop")
        monitor = Monitor(state, spec, Timetable(spec).sweep(clock.now))
        for target, table in product(spec.targets, MANY):
            monitor(target, "warning", {"code": "dead_letter", "message": "Lost.", "table": table})
        monitor.flush()
    [page] = shop.messages("dead_letter")
    assert ("east/t0" in page, "Also in 7 other tables: t1, t2" in page) == (True, True)


def test_lost_structure_pages_although_another_table_has_no_verdict(shop):
    shop.configure(structure=True)
    shop.source("CREATE UNIQUE INDEX one ON t0 (v); CREATE UNIQUE INDEX two ON t1 (v);")
    shop.source(Shop.creation("added"))
    shop.run()
    [page] = shop.messages("structure")
    assert ("t0" in page, "t1" in page) == (True, True)


def test_a_later_loss_of_structure_pages_although_an_earlier_one_stands(shop):
    shop.configure(structure=True)
    for table in ("t0", "t1"):
        shop.source(f"CREATE UNIQUE INDEX of_{table} ON {table} (v)")
        shop.run()
    shop.run()
    pages = shop.messages("structure")
    assert [("of t0" in page, "of t1" in page) for page in pages] == [(True, False), (False, True)]
    shop.source("DROP INDEX of_t0; DROP INDEX of_t1")
    shop.run()
    assert len(shop.messages("structure", "resolve")) == 2


class Oracle:
    """Knows each table's wrong rows, and from those which cases are open and which pages went."""

    def __init__(self, shop, chance):
        self.shop, self.chance, self.made = shop, chance, 0
        self.wrong = {table: set() for table in MANY[:4]}  # of the tables that are on both sides
        self.skipped, self.open, self.events = set(), set(), []

    def some(self):
        return self.chance.sample(sorted(self.wrong), self.chance.randint(1, len(self.wrong)))

    def spoil(self):
        key = self.chance.randint(1, 3)
        for table in self.some():
            self.shop.spoil(table, key=key)
            self.wrong[table].add(key)

    def heal(self):
        for table in self.some():
            self.shop.mend(table)
            self.wrong[table].clear()

    def appear(self):
        """Add a table, which may take the name of one that vanished."""
        free = sorted({*MANY[:4], f"new{self.made}"} - self.wrong.keys())
        table, self.made = self.chance.choice(free), self.made + 1
        self.shop.both(f"DROP TABLE IF EXISTS {table}; {Shop.creation(table)}")
        self.wrong[table] = set()

    def vanish(self):
        if len(self.wrong) > 1:
            self.shop.mend(table := self.some()[0])
            self.chance.choice([self.shop.both, self.shop.source, self.shop.target])(
                f"DROP TABLE {table}"
            )
            del self.wrong[table]

    def skip(self):
        self.skipped ^= {self.some()[0]}
        self.shop.configure({table: {"skip": "For now."} for table in self.skipped})

    def read(self, *, is_a_run):
        compared = self.wrong.keys() - self.skipped
        wrong = {(table, str(key)) for table in compared for key in self.wrong[table]}
        self.open = {case for case in self.open if case in wrong or case[0] not in compared}
        self.events = [cases & self.open for cases in self.events]
        if is_a_run and (new := wrong - self.open):
            broken = {table for table, _ in self.open}
            if len(broken) > 5 or {table for table, _ in new} <= broken:
                [*filter(None, self.events)][-1] |= new
            else:
                self.events.append(new)
            self.open |= new


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.heavy) for seed in range(2, 12))]
)
def test_no_case_closes_unless_its_row_is_equal_and_each_event_pages_once(clock, hook, seed):
    shop, chance = Shop(hook, *MANY[:4]), random.Random(seed)
    oracle = Oracle(shop, chance)
    changes = [*[oracle.spoil] * 3, oracle.heal, oracle.appear, oracle.vanish, oracle.skip]
    for _ in range(14):
        for change in chance.choices(changes, k=2):
            change()
        clock.advance(minutes=1)
        shop.run() if (is_a_run := chance.random() < 0.6) else recon("check")
        oracle.read(is_a_run=is_a_run)
        assert {(case["table"], case["entity_id"]) for case in shop.cases()} == oracle.open
        assert len(shop.messages("open_break")) == len(oracle.events)
        assert len(shop.messages("open_break", "resolve")) == oracle.events.count(set())
    assert len(oracle.events) > 1
