import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import date
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from recon_assets.control.runs.run import RecordedRun
from recon_assets.control.state import open_state
from recon_assets.ledger import schema
from recon_assets.ledger.database import Ledger
from recon_assets.spec.project import load_project
from recon_assets.spec.timetable import Timetable
from tests.bank import DAY, Bank
from tests.command import recon
from tests.stores import sql

REWRITES = [
    *(
        f"DELETE FROM {table}"
        for table in (
            "recon_runs",
            "break_investigations",
            "case_events",
            "audit_log",
            "evidence_bundles",
        )
    ),
    "UPDATE recon_runs SET break_count = 0",
    "UPDATE break_investigations SET resolved_by = 'nobody' WHERE resolved_at IS NOT NULL",
    "UPDATE break_investigations SET sla_deadline = detected_at WHERE resolved_at IS NULL",
    "UPDATE break_investigations SET table_name = 'other' WHERE resolved_at IS NULL",
    "UPDATE case_events SET actor = 'nobody'",
    "UPDATE audit_log SET entry = '{}'",
]


def make_history(bank):
    bank.target("DELETE FROM t WHERE id < 3")
    answer = bank.run()
    assert recon("breaks", "resolve", 1, "--by", "the duty manager", "--note", "Loaded.").exit == 0
    return answer


def test_the_migrations_make_the_tables_that_the_code_uses(each_bank):
    recon("ledger", "upgrade")
    with closing(Ledger(each_bank.ledger_url, Path.cwd())) as ledger, ledger.reading() as db:
        context = MigrationContext.configure(db, opts={"version_table": "recon_version"})
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.REVISION


def test_a_run_is_recorded_under_the_agreed_names(each_bank):
    answer = make_history(each_bank)
    [run] = each_bank.ledger(
        "SELECT run_id, pipeline_name, status, source_row_count, downstream_row_count, "
        "break_count, result_hash, result_object, skip_reason, window_start, window_end, "
        "scheduled_at, started_at, completed_at FROM recon_runs"
    )
    said = answer.json
    assert run[:9] == (
        said["run_id"],
        "orders",
        "COMPLETED",
        3,
        1,
        2,
        said["result_hash"],
        str(Path(said["evidence"]).relative_to(Path.cwd())),
        None,
    )
    assert [str(at)[:16] for at in run[9:]] == [
        f"{DAY} 00:00",
        "2026-03-03 00:00",
        *["2026-03-03 02:00"] * 3,
    ]


def test_the_ledger_itself_refuses_a_skip_with_no_reason(each_bank):
    each_bank.run("--skip", "A holiday.")
    columns = "pipeline_name, kind, period, launched_by, window_end, started_at, status"
    with pytest.raises(sa.exc.IntegrityError, match="skip_needs_a_reason"):
        each_bank.ledger(
            f"INSERT INTO recon_runs (run_id, {columns}) SELECT 'x', {columns} FROM recon_runs"
        )


def test_triggers_keep_history_even_from_its_owner(each_bank):
    make_history(each_bank)
    for statement in REWRITES:
        with pytest.raises(sa.exc.DBAPIError, match="history in the ledger cannot be changed"):
            each_bank.ledger(statement)


def test_the_application_role_can_do_its_work_and_cannot_rewrite_history(stores, clock, hook):
    owner, role = stores.postgresql.database(), sql.new_name()
    bank, as_role = Bank(owner, hook), owner.replace("postgres@", f"{role}:s3cret@")
    stores.postgresql.execute(f"CREATE ROLE {role} LOGIN PASSWORD 's3cret'")
    bank.settings(ledger=as_role)
    refusal = bank.run().refusal
    assert ("recon ledger upgrade" in refusal, "s3cret" in refusal) == (True, False)
    bank.settings()
    assert "could edit history" in recon("ledger", "upgrade", "--role", "postgres").refusal
    assert [recon("ledger", "upgrade", "--role", role).exit for _ in range(2)] == [0, 0]

    bank.settings(ledger=as_role)
    bank.configure(sensitive=["id"])
    make_history(bank)
    assert [recon("outage", "orders", flag, "now").exit for flag in ("--start", "--end")] == [0, 0]
    assert recon("check").exit == 1
    everything = [f"SELECT * FROM {table.name}" for table in schema.metadata.sorted_tables]
    before = [bank.ledger(query) for query in everything]
    powers = [
        "TRUNCATE recon_runs CASCADE",
        "DROP TABLE audit_log",
        "ALTER TABLE recon_runs DISABLE TRIGGER ALL",
        "ALTER TABLE recon_runs DISABLE ROW LEVEL SECURITY",
        "SET session_replication_role = replica",
        "UPDATE recon_version SET version_num = 'x'",
    ]
    for statement in (*REWRITES, *powers):
        with suppress(sa.exc.ProgrammingError):
            assert bank.ledger(statement, as_role) == 0, statement  # a policy hides the rows
    assert [bank.ledger(query) for query in everything] == before
    assert recon("verify", ".recon/archive", "--ledger").exit == 0


def test_the_audit_log_holds_runs_resolutions_and_spec_changes_in_a_chain(each_bank):
    make_history(each_bank)
    each_bank.configure(sla="1h")
    each_bank.run("--skip", "A holiday.")
    log = list(map(json.loads, recon("ledger", "audit").stdout.splitlines()))
    run = ["run_started", "run_ended"]
    assert [entry["action"] for entry in log] == [
        "spec_added",
        *run,
        "cases_resolved",
        "spec_changed",
        *run,
    ]
    assert [entry["previous"] for entry in log] == [None, *(entry["hash"] for entry in log[:-1])]


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        (
            "UPDATE audit_log SET entry = replace(entry, 'Loaded', 'Lost') WHERE sequence = 4",
            "entry 4 was changed",
        ),
        ("DELETE FROM audit_log WHERE sequence = 3", "entries 3 to 3 were removed"),
        ("DELETE FROM audit_log WHERE sequence > 1", "entry 2 is not the one"),
        ("UPDATE recon_runs SET break_count = 0", "break_count of the run"),
    ],
)
def test_verify_names_what_an_owner_rewrote(bank, statement, named):
    make_history(bank)
    for (trigger,) in bank.ledger("SELECT name FROM sqlite_master WHERE type = 'trigger'"):
        bank.ledger(f"DROP TRIGGER {trigger}")
    bank.ledger(statement)
    answer = recon("verify", ".recon/archive", "--ledger")
    assert (answer.exit, named in answer.stdout) == (1, True)


def test_runs_at_once_share_their_cases_and_one_chain(each_bank):
    each_bank.target("DELETE FROM t")

    def run():
        with open_state(load_project(Path.cwd())) as state:
            spec = state.project.spec("orders")
            period = Timetable(spec).daily(date.fromisoformat(DAY))
            RecordedRun(state, spec, period, "a test").execute()

    with ThreadPoolExecutor(3) as pool:
        for running in [pool.submit(run) for _ in range(3)]:
            running.result()
    assert (len(each_bank.cases("--all")), each_bank.hook.pages) == (3, ["open_break"])
    found = recon("verify", ".recon/archive", "--ledger", "--json").json
    assert (found["bundles"], found["faults"]) == (3, [])


def test_a_ledger_that_is_damaged_or_from_a_later_release_is_left_as_it_is(bank):
    bank.run()
    bank.ledger("UPDATE recon_version SET version_num = '9999'")
    assert "later release" in bank.run().refusal
    Path(".recon/ledger.db").write_text("not a database, but long enough to have a header")
    assert "not a database" in bank.run().refusal
    assert Path(".recon/ledger.db").read_text().startswith("not a")


def test_which_cases_a_run_found_again_cannot_be_rewritten(each_bank):
    make_history(each_bank)
    each_bank.run()
    for statement in ("DELETE FROM repeated_cases", "UPDATE repeated_cases SET run_id = ''"):
        with pytest.raises(sa.exc.DBAPIError, match="history in the ledger cannot be changed"):
            each_bank.ledger(statement)


def test_the_application_role_keeps_working_once_its_owner_has_migrated(stores, clock, hook):
    owner, role = stores.postgresql.database(), sql.new_name()
    bank = Bank(owner, hook)
    stores.postgresql.execute(f"CREATE ROLE {role} LOGIN PASSWORD 's3cret'")
    recon("ledger", "upgrade", "--role", role)
    bank.ledger("DROP TABLE repeated_cases; ALTER TABLE recon_runs DROP progress_at")
    bank.ledger(
        "DROP TABLE table_settings; ALTER TABLE break_investigations DROP table_name CASCADE"
    )
    bank.ledger("DROP INDEX alerts_by_key; ALTER TABLE alerts DROP channels")
    bank.ledger("UPDATE recon_version SET version_num = '0001'")
    assert recon("ledger", "upgrade").exit == 0
    bank.settings(ledger=owner.replace("postgres@", f"{role}:s3cret@"))
    bank.target("DELETE FROM t WHERE id = 1")
    assert [bank.run().breaks for _ in range(2)] == [{"missing": 1}] * 2
    as_role = owner.replace("postgres@", f"{role}:s3cret@")
    assert bank.ledger("INSERT INTO table_settings VALUES ('a', 'b', 'c', 'd', '{}')", as_role) == 1
    for statement in ("DELETE FROM table_settings", "UPDATE table_settings SET target = ''"):
        with pytest.raises(sa.exc.DBAPIError, match="history in the ledger cannot be changed"):
            bank.ledger(statement)
