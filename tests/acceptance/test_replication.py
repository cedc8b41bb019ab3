"""PostgreSQL's own logical replication under a writer, on the real clock."""

import random
import time
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest
import yaml

from tests.command import Place, diff, recon
from tests.live import repeating
from tests.projects import write_project
from tests.stores import sql
from tests.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("real_clock")]

TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int, v text, at timestamptz DEFAULT now())"
ROWS = "INSERT INTO t SELECT id, 0, 'a', now() - interval '1 day' FROM generate_series(1, 5000) id"
HOT = 1


@pytest.fixture
def replicated(stores, hook):
    """The URLs, and a connection to the copy. The subscription is paused most of the time."""
    urls, slot = (stores.postgresql.database(), stores.postgresql.database()), sql.new_name()
    with ExitStack() as stack:
        source, copy, brake = (
            stack.enter_context(psycopg.connect(url, autocommit=True)) for url in (*urls, urls[1])
        )
        source.execute(f"{TABLE}; {ROWS}; CREATE PUBLICATION everything FOR TABLE t")
        source.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [slot])
        copy.execute(TABLE)
        copy.execute(
            f"CREATE SUBSCRIPTION {slot} CONNECTION '{urls[0]}' PUBLICATION everything "
            "WITH (create_slot = false)"
        )
        stack.callback(copy.execute, f"DROP SUBSCRIPTION {slot}")
        until(
            lambda: copy.execute("SELECT FROM pg_subscription_rel WHERE srsubstate = 'r'").rowcount
        )
        chance = random.Random(19)

        def write(step):
            source.execute(f"""
                UPDATE t SET n = n + 1, at = now() WHERE id IN ({HOT}, {chance.randint(2, 2000)});
                DELETE FROM t WHERE id = {chance.randint(2001, 4000)};
                INSERT INTO t VALUES ({10_000 + step}, 0, 'a')""")

        def hold_back(_):
            brake.execute(f"SELECT FROM t WHERE id = {HOT} FOR UPDATE; SELECT pg_sleep(0.5)")

        stack.enter_context(repeating(write))
        stack.enter_context(repeating(hold_back, every=0.02))
        Path("recon.yaml").write_text(yaml.safe_dump({"alerts": {"hook": {"webhook": hook.url}}}))
        yield urls, copy


@pytest.mark.heavy
def test_twenty_runs_in_a_row_pass_and_page_nobody(replicated, hook):
    (source, target), _ = replicated
    write_project(Place(source, "t"), {"copy": Place(target, "t")}, settle="20s")
    answers = [recon("run", "orders", "--sweep", "--json") for _ in range(20)]
    assert [answer.exit for answer in answers] == [0] * 20
    assert sum(answer.json["assurance"] == "converged" for answer in answers) >= 10
    assert (hook.pages, recon("breaks", "list", "--all", "--json").json) == ([], [])


def test_faults_are_found_among_the_lag(replicated):
    urls, copy = replicated
    copy.execute("""
        DELETE FROM t WHERE id = 4500;
        UPDATE t SET v = 'wrong' WHERE id = 4600;
        INSERT INTO t VALUES (9000, 0, 'a')""")
    answer = diff(*urls, "--table", "t", "--settle", "10s")
    assert answer.breaks == {"missing": 1, "phantom": 1, "field_divergence": 1}
    assert {sample["key"]["id"] for sample in answer.json["samples"]} == {"4500", "4600", "9000"}


def spoil_each_write(copy):
    copy.execute(f"""
        CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql
            AS $$BEGIN NEW.n = -NEW.n; RETURN NEW; END$$;
        CREATE TRIGGER spoil BEFORE UPDATE ON t FOR EACH ROW WHEN (NEW.id = {HOT})
            EXECUTE FUNCTION spoil();
        ALTER TABLE t ENABLE ALWAYS TRIGGER spoil;
        UPDATE t SET v = v WHERE id = {HOT}""")


@pytest.mark.heavy
@pytest.mark.parametrize("is_wrong", [False, True])
def test_a_busy_value_with_no_version_column_pages_only_if_it_is_wrong(replicated, hook, is_wrong):
    (source, target), copy = replicated
    if is_wrong:
        spoil_each_write(copy)
    window = {"column": "at", "start": "2026-01-01", "lag": "3s"}
    write_project(Place(source, "t"), {"copy": Place(target, "t")}, window=window, sla="40s")
    until(lambda: recon("run", "orders", "--sweep").exit == 1)
    end = time.monotonic() + 45
    while time.monotonic() < end and not hook.pages:
        recon("check")
    broken = recon("breaks", "list", "--classification", "OPEN_BREAK", "--json").json
    assert [case["entity_id"] for case in broken] == [str(HOT)] * is_wrong
    assert hook.pages == ["open_break"] * is_wrong


def test_a_hot_row_that_is_wrong_after_every_write_never_passes(replicated):
    urls, copy = replicated
    spoil_each_write(copy)
    answer = diff(*urls, "--table", "t", "--settle", "5s")
    assert (answer.exit, answer.json["settle"]["unsettled_keys"]) == (3, [{"id": str(HOT)}])
