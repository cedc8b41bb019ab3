"""Whatever goes wrong, and at whichever step, a run has one ending and one bundle."""

import errno
import hashlib
import json
import random
import shutil
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import count, product
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from recon_assets.evidence import bundle
from recon_assets.ledger.database import Ledger
from recon_assets.support.errors import LedgerOutageError
from tests.bank import NOON
from tests.command import recon

CHAIN = Path(".recon/archive/orders")
WRITTEN_BY_A_RUN = "break_investigations", "case_events", "repeated_cases", "jobs", "checkpoints"
FAULTS = ["kill", "interrupt", "full_disk", "rival_check", "rival_run"]
SURVIVED = ["drop", "unanswered_commit"]  # which only a server can cause
ONLY_AT = {"full_disk": "file", "unanswered_commit": "commit"}
STATUSES = {"passed": "COMPLETED", "failed": "COMPLETED", "skipped": "SKIPPED", "aborted": "FAILED"}


class Killed(BaseException):
    pass


class Trial:
    """One run, with one fault at one of its steps.

    The steps are the start, the end and the commit of each of its transactions, the write of each
    of its bundle's files, and the move of the bundle.
    """

    def __init__(self, bank, fault=None, at=None):
        self.bank, self.fault, self.at = bank, fault, at
        self.steps, self.struck, self.is_paused = [], False, False
        self.after_the_rival = None

    def run(self):
        with pytest.MonkeyPatch.context() as patch:
            self._watch(patch)
            with suppress(Killed):
                return self.bank.run()

    def _watch(self, patch):
        writing, durable, rename = Ledger.writing, bundle._durable, Path.rename

        @contextmanager
        def watched_writing(ledger):
            self._step("begin")
            with writing(ledger) as db:
                yield db
                self._step("end")
            self._step("commit")

        patch.setattr(Ledger, "writing", watched_writing)
        patch.setattr(bundle, "_durable", lambda path: self._step("file") or durable(path))
        patch.setattr(Path, "rename", lambda path, to: self._step("file") or rename(path, to))
        if self.fault == "kill":  # a dead process clears nothing away
            rmtree = bundle.shutil.rmtree
            patch.setattr("shutil.rmtree", lambda *a, **k: self.struck or rmtree(*a, **k))

    def _step(self, kind):
        if self.is_paused or threading.current_thread() is not threading.main_thread():
            return
        self.steps.append(kind)
        if self.fault and len(self.steps) > self.at:
            getattr(self, self.fault)(kind)

    def kill(self, _):
        self.struck = True
        raise Killed

    def interrupt(self, _):
        if self._strikes():
            raise KeyboardInterrupt

    def full_disk(self, kind):
        if kind == "file":
            raise OSError(errno.ENOSPC, "No space left on device")

    def drop(self, _):
        if self._strikes():
            self.bank.drop_locks()

    def unanswered_commit(self, _):
        if self._strikes():
            raise LedgerOutageError("The server closed the connection.")

    def rival_check(self, kind):
        self._rival(kind, "check")

    def rival_run(self, kind):
        self._rival(kind, "run", "orders", "--sweep")

    def _rival(self, kind, *command):
        """The run stands still without its locks, while another process does all that it would."""
        in_a_transaction_on_a_file = kind == "end" and not self.bank.is_on_a_server
        if not in_a_transaction_on_a_file and self._strikes():
            self.bank.drop_locks()
            self.is_paused = True
            assert recon(*command).exit in (0, 1)
            self.is_paused, self.after_the_rival = False, everything_stored(self.bank)

    def _strikes(self):
        is_first, self.struck = not self.struck, True
        return is_first


def everything_stored(bank):
    tables = *WRITTEN_BY_A_RUN, "recon_runs", "evidence_bundles", "audit_log"
    rows = [sorted(map(str, bank.ledger(f"SELECT * FROM {table}"))) for table in tables]
    return rows, sorted(CHAIN.glob("0*"))


def owed(bank):
    """Check the chain with no code of Recon's. Return the runs that lack an ending or a bundle."""
    signed, previous = {}, None
    for place, folder in enumerate(sorted(CHAIN.glob("0*")), 1):
        text = (folder / "manifest.json").read_bytes()
        key = load_pem_public_key((folder / "public-key.pem").read_bytes())
        key.verify((folder / "manifest.sig").read_bytes(), text)
        manifest = json.loads(text)
        assert (manifest["sequence"], manifest["previous"]) == (place, previous)
        assert signed.setdefault(manifest["run"]["id"], manifest) is manifest, "a second bundle"
        previous = f"sha256:{hashlib.sha256(text).hexdigest()}"
    log = [json.loads(entry) for (entry,) in bank.ledger("SELECT entry FROM audit_log")]
    endings = Counter(entry["run_id"] for entry in log if entry["action"] == "run_ended")
    late = {e["run_id"]: e["result_hash"] for e in log if e["action"] == "run_signed_late"}
    lacking = []
    for run_id, status, outcome, breaks, result_hash in bank.ledger(
        "SELECT run_id, status, outcome, break_count, result_hash FROM recon_runs"
    ):
        assert endings[run_id] == (status != "RUNNING")
        manifest = signed.pop(run_id, None)
        if status == "RUNNING" or not manifest:
            lacking.append(run_id)
            continue
        assert (outcome, breaks, result_hash or late[run_id]) == (
            manifest["outcome"],
            manifest["totals"]["break_count"],
            manifest["result_hash"],
        )
        assert status in ("FAILED", STATUSES[outcome])  # its archive can fail any run
    assert not signed, "a bundle of no run"
    return lacking


def verifies():
    return recon("verify", ".recon/archive", "--ledger").exit == 0


@pytest.fixture
def attempt(each_bank, clock, monkeypatch):
    """Return two functions. One lists where a fault can strike, and one judges a trial."""
    bank, ids = each_bank, count(4)
    monkeypatch.setattr("recon_assets.ledger.locks._keep", lambda *_: None)  # as in a partition
    monkeypatch.setattr("recon_assets.ledger.locks.GRACE", 0)
    monkeypatch.setattr("recon_assets.ledger.locks.POLL_INTERVAL", 0.01)
    bank.configure(range_rows=4)

    def make(fault=None, at=None, healer=("check",)):
        clock.advance(seconds=1)
        bank.source("DELETE FROM t WHERE id > 3")
        bank.source(f"INSERT INTO t VALUES ({next(ids)}, 'new', '{NOON}')")
        before = set(bank.ledger("SELECT run_id FROM recon_runs"))
        answer = (trial := Trial(bank, fault, at)).run()
        print(fault, at, answer and (answer.exit, answer.stderr))
        own = "SELECT run_id, outcome FROM recon_runs WHERE kind = 'daily'"
        outcomes = [outcome for run_id, outcome in bank.ledger(own) if (run_id,) not in before]
        if answer and answer.exit in (0, 1):
            assert (answer.breaks, outcomes) == ({"missing": 1}, ["failed"])
        if fault in SURVIVED and at >= len(["begin", "end", "commit"]):  # once it has its row
            assert answer.exit == 1
        if trial.after_the_rival and outcomes == ["aborted"]:
            assert "lost its lease" in answer.refusal
            assert everything_stored(bank) == trial.after_the_rival
        assert verifies() == (not owed(bank))
        if owed(bank):
            recon(*healer)
            assert (owed(bank), verifies()) == ([], True)
        return trial

    bank.run()
    kinds = list(enumerate(make().steps))
    return lambda fault: [n for n, kind in kinds if kind == ONLY_AT.get(fault, kind)], make


def test_random_faults_leave_each_run_one_ending_and_one_bundle(each_bank, attempt):
    steps, make = attempt
    chance, healers = random.Random(3), [("check",), ("run", "orders", "--skip", "A holiday.")]
    for fault in (FAULTS + SURVIVED * each_bank.is_on_a_server) * 2:
        [at] = chance.choices(steps(fault), weights=steps(fault))  # most of all near the end
        make(fault, at, chance.choice(healers))
    assert each_bank.run().exit == 1
    assert (owed(each_bank), sorted(CHAIN.glob(".*"))) == ([], [])


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("each_bank", "fault"),
    [*product(["sqlite", "postgresql"], FAULTS), *product(["postgresql"], SURVIVED)],
    indirect=["each_bank"],
)
def test_a_fault_at_any_step_leaves_each_run_one_ending_and_one_bundle(each_bank, attempt, fault):
    steps, make = attempt
    for at in steps(fault):
        make(fault, at)
    assert each_bank.run().exit == 1
    assert (owed(each_bank), sorted(CHAIN.glob(".*"))) == ([], [])


def faults():
    found = recon("verify", ".recon/archive", "--ledger", "--json").json
    return [fault["problem"] for fault in found["faults"]]


def signed(number):
    return json.loads(next(CHAIN.glob(f"{number:06}-*/manifest.json")).read_text())


@pytest.mark.parametrize("healer", [["check"], ["run", "orders"]])
def test_a_run_that_failed_on_a_full_disk_is_signed_once_there_is_room(each_bank, clock, healer):
    each_bank.run()
    failed = Trial(each_bank, "full_disk", 0).run()
    assert "No space left" in failed.refusal
    assert faults() == [
        "the daily run of orders for 2026-03-02 failed, and its bundle could not be written: "
        "run `recon check`"
    ]
    clock.advance(hours=1)
    each_bank.configure(sla="1h")
    recon(*healer)
    late = signed(2)
    assert (faults(), late["outcome"], late["run"]["error"] in failed.refusal) == (
        [],
        "aborted",
        True,
    )
    assert (late["run"]["ended_at"][:16], late["spec"]) == ("2026-03-03T02:00", signed(1)["spec"])


def test_check_still_alerts_while_the_disk_is_full(bank, monkeypatch):
    def no_room(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(bundle, "_durable", no_room)
    bank.run()
    assert [alert["kind"] for alert in recon("check", "--json").json["alerts"]] == ["run_failed"]


def test_the_last_run_of_a_spec_that_was_removed_still_gets_its_bundle(bank):
    Trial(bank, "kill", 10).run()
    spec = Path("profiles/orders.yaml")
    spec.rename("profiles/other.yaml").write_text(
        spec.with_stem("other").read_text().replace("orders", "other")
    )
    recon("check")
    assert (signed(1)["outcome"], faults()) == ("aborted", [])


def test_a_bundle_that_the_ledger_lost_in_a_failover_is_listed_again(bank, monkeypatch):
    def copy_the_ledger(*arguments):
        shutil.copy(".recon/ledger.db", "standby.db")
        return write_draft(*arguments)

    write_draft = bundle.write_draft
    monkeypatch.setattr(bundle, "write_draft", copy_the_ledger)
    bank.run()
    Path("standby.db").replace(".recon/ledger.db")
    assert not verifies()
    recon("check")
    assert (bank.ledger("SELECT status FROM recon_runs"), faults()) == ([("COMPLETED",)], [])


def test_verify_finds_no_fault_in_a_run_that_is_under_way(each_bank):
    class Watched(Trial):
        def look(self, _):
            self.is_paused = True
            seen.extend(faults())
            self.is_paused = False

    seen = []
    each_bank.run()
    steps = len((whole := Trial(each_bank)).run() and whole.steps)
    assert (Watched(each_bank, "look", steps - 20).run().exit, seen) == (0, [])
