"""Whatever goes wrong, and at whichever step, a run has one ending and one bundle."""

import errno
import hashlib
import json
import random
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import count, product
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from recon_assets.errors import LedgerOutageError
from recon_assets.evidence import bundle
from recon_assets.ledger.database import Ledger
from tests.command import recon
from tests.control import NOON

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
    """Return the steps at which each fault can strike, and a function that makes a trial and judges it."""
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
