"""Store the ledger's caches: checkpoints, dead letters and the baselines of incremental runs.

Checkpoints and dead letters are kept only while their run can be resumed.
"""

import json
import uuid
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from recon_assets.compare.execution.checkpoints import Checkpoint, DeadLetter, Identity, ResumeState
from recon_assets.compare.ranges.bounds import key_from_json, key_to_json, ranges_between
from recon_assets.engines.protocol import KeyRange
from recon_assets.ledger.database import Ledger, Row
from recon_assets.ledger.schema import checkpoints, dead_letters, jobs
from recon_assets.ledger.sealing import Seal
from recon_assets.support import clock
from recon_assets.support.visible import printable

DEFAULT_AGE = timedelta(hours=24)
BASELINE_SLOT = "baseline"  # stands in for the period in a baseline's row of `jobs`


@dataclass
class LedgerCheckpoints:
    """One target's checkpoints for one period. The ledger's column `slot` holds `period_key`.

    For a table of a database, `target` is `TARGET/TABLE`.
    """

    ledger: Ledger
    pipeline: str
    period_key: str
    target: str
    max_age: timedelta = DEFAULT_AGE
    seal: Seal | None = None
    _job_id: str = ""

    def resume(self, identity: Identity) -> ResumeState:
        if not (found := self.ledger.rows(jobs.select().filter_by(**self._job_key))):
            return ResumeState()
        [job] = found
        release, _, inputs = job.identity.rpartition(" ")
        if release != identity.release:
            return ResumeState(refusal="the checkpoints are from another release of Recon")
        if inputs != identity.inputs:
            return ResumeState(
                refusal="the spec, a schema, a server or a file has changed since the checkpoints"
            )
        if clock.now() - job.created_at > self.max_age:
            return ResumeState(
                refusal=f"the checkpoints are from {clock.stamp(job.created_at)}, which is too old"
            )
        self._job_id = job.job_id
        bounds = json.loads(zlib.decompress(self._unsealed(job.plan, "plan")))
        keys = map(key_from_json, bounds)
        numbers = sa.select(checkpoints.c.range_number).filter_by(job_id=job.job_id)
        return ResumeState(
            ranges_between(keys), {number for (number,) in self.ledger.rows(numbers)}
        )

    def begin(self, identity: Identity, ranges: Sequence[KeyRange]) -> None:
        self._job_id = str(uuid.uuid4())
        bounds = json.dumps([key_to_json(keys.upper) for keys in ranges if keys.upper])
        plan = self._sealed(zlib.compress(bounds.encode()), "plan")
        new = {
            "job_id": self._job_id,
            "identity": f"{identity.release} {identity.inputs}",
            "plan": plan,
            "created_at": clock.now(),
        }
        for attempt in self.ledger.attempts():
            with attempt, self.ledger.writing() as db:
                discard(db, **self._job_key)
                db.execute(jobs.insert().values(**self._job_key, **new))

    def load(self, numbers: Sequence[int]) -> Sequence[Checkpoint]:
        own = checkpoints.select().filter_by(job_id=self._job_id).order_by("range_number")
        return list(
            map(
                self._from_row, self.ledger.rows(own.where(checkpoints.c.range_number.in_(numbers)))
            )
        )

    def save(self, finished: Iterable[Checkpoint]) -> None:
        rows = {one.number: self._to_row(one) | {"finished_at": clock.now()} for one in finished}
        for attempt in self.ledger.attempts():
            with attempt, self.ledger.writing() as db:
                if rows and self._job_exists(db):
                    self._clear(db, list(rows))
                    db.execute(checkpoints.insert(), list(rows.values()))

    def dead_letter(self, letter: DeadLetter) -> None:
        facts = {
            "range_number": letter.number,
            "lower_bound": letter.lower,
            "upper_bound": letter.upper,
        }
        facts |= {"error": printable(letter.error), "attempts": letter.attempts}
        for attempt in self.ledger.attempts():
            with attempt, self.ledger.writing() as db:
                if self._job_exists(db):
                    self._clear(db, [letter.number])
                    db.execute(
                        dead_letters.insert().values(
                            job_id=self._job_id, failed_at=clock.now(), **facts
                        )
                    )

    @property
    def _job_key(self) -> dict[str, str]:
        return {"pipeline_name": self.pipeline, "slot": self.period_key, "target": self.target}

    def _job_exists(self, db: sa.Connection) -> bool:
        """Return True if the job still exists. A slow worker can report after its run ends."""
        return bool(db.execute(sa.select(jobs.c.job_id).filter_by(job_id=self._job_id)).first())

    def _clear(self, db: sa.Connection, numbers: Sequence[int]) -> None:
        for table in (checkpoints, dead_letters):
            db.execute(
                table.delete()
                .filter_by(job_id=self._job_id)
                .where(table.c.range_number.in_(numbers))
            )

    def _to_row(self, one: Checkpoint) -> dict[str, object]:
        number, *_, digests, findings = one
        facts = {name: getattr(one, name) for name in ("source_rows", "target_rows", "snapshots")}
        return facts | {
            "job_id": self._job_id,
            "range_number": number,
            "digests": self._sealed(digests, f"digests {number}"),
            "findings": findings and self._sealed(findings, f"findings {number}"),
        }

    def _from_row(self, row: Row) -> Checkpoint:
        number = row.range_number
        findings = row.findings and self._unsealed(row.findings, f"findings {number}")
        digests = self._unsealed(row.digests, f"digests {number}")
        return Checkpoint(
            number=number,
            source_rows=row.source_rows,
            target_rows=row.target_rows,
            snapshots=row.snapshots,
            digests=digests,
            findings=findings,
        )

    def _sealed(self, data: bytes, what: str) -> bytes:
        return self.seal.close(data, f"{self._job_id} {what}".encode()) if self.seal else data

    def _unsealed(self, data: bytes, what: str) -> bytes:
        return self.seal.open(data, f"{self._job_id} {what}".encode()) if self.seal else data


@dataclass
class DeferredCheckpoints(LedgerCheckpoints):
    """The checkpoints of one of many tables, for which the ledger has none yet.

    A table with a single range of keys is read again faster than it is saved. So nothing of it is
    stored, unless it gets a dead letter.
    """

    _unsaved: tuple[Identity, Sequence[KeyRange]] | None = None

    def resume(self, identity: Identity) -> ResumeState:
        return ResumeState()

    def begin(self, identity: Identity, ranges: Sequence[KeyRange]) -> None:
        if any(keys.upper for keys in ranges):
            super().begin(identity, ranges)
        else:
            self._unsaved = identity, ranges

    def save(self, finished: Iterable[Checkpoint]) -> None:
        if not self._unsaved:
            super().save(finished)

    def dead_letter(self, letter: DeadLetter) -> None:
        if self._unsaved:
            super().begin(*self._unsaved)
            self._unsaved = None
        super().dead_letter(letter)


def with_checkpoints(ledger: Ledger, pipeline: str, period_key: str) -> set[str]:
    """Return the `target` of each job that a period has."""
    own = sa.select(jobs.c.target).filter_by(pipeline_name=pipeline, slot=period_key)
    return {target for (target,) in ledger.rows(own)}


def discard(db: sa.Connection, **job_key: str) -> None:
    """Delete the jobs that match, with their checkpoints and dead letters."""
    which = sa.select(jobs.c.job_id).filter_by(**job_key)
    for table in (checkpoints, dead_letters):
        db.execute(table.delete().where(table.c.job_id.in_(which)))
    db.execute(jobs.delete().filter_by(**job_key))


def discard_expired(db: sa.Connection, pipeline: str, before: datetime) -> None:
    """Delete the jobs that nothing has resumed since `before`.

    A job with dead letters is kept until its period is run again.
    """
    has_dead_letters = sa.exists().where(dead_letters.c.job_id == jobs.c.job_id)
    busy = sa.exists().where(
        checkpoints.c.job_id == jobs.c.job_id, checkpoints.c.finished_at >= before
    )
    old = sa.select(jobs.c.job_id).filter_by(pipeline_name=pipeline)
    old = old.where(jobs.c.slot != BASELINE_SLOT)
    for job_id in list(db.scalars(old.where(jobs.c.created_at < before, ~has_dead_letters, ~busy))):
        discard(db, job_id=job_id)


def all_dead_letters(ledger: Ledger, pipelines: Sequence[str]) -> list[Row]:
    """Return the pipelines' dead letters, each with its period and target."""
    job_key = jobs.c.pipeline_name, jobs.c.slot, jobs.c.target
    letters = sa.select(*job_key, *dead_letters.c[1:]).join(
        jobs, jobs.c.job_id == dead_letters.c.job_id
    )
    return ledger.rows(
        letters.where(jobs.c.pipeline_name.in_(pipelines)).order_by(*job_key, "range_number")
    )


@dataclass
class LedgerBaseline:
    """A `BaselineStore` that keeps one target's baseline in the `plan` column of `jobs`."""

    ledger: Ledger
    pipeline: str
    target: str
    seal: Seal | None = None
    _job_id: str | None = None  # of the baseline that was loaded

    def load(self) -> bytes | None:
        for job in self.ledger.rows(jobs.select().filter_by(**self._key)):
            self._job_id, data = job.job_id, bytes(job.plan)
            if (job.identity == "sealed") == bool(self.seal):
                return self.seal.open(data, job.job_id.encode()) if self.seal else data
        return None

    def save(self, data: bytes, *, is_fresh: bool) -> None:
        job_id = str(uuid.uuid4())
        stored = self.seal.close(data, job_id.encode()) if self.seal else data
        own = {"job_id": job_id, "identity": "sealed" if self.seal else "", "plan": stored}
        for attempt in self.ledger.attempts():
            with attempt, self.ledger.writing() as db:
                current = db.scalar(
                    jobs.select().with_only_columns(jobs.c.job_id).filter_by(**self._key)
                )
                # Carried checksums must not replace a newer baseline, which may have found damage.
                if is_fresh or current == self._job_id:
                    discard(db, **self._key)
                    db.execute(jobs.insert().values(**self._key, **own, created_at=clock.now()))

    def drop(self) -> None:
        for attempt in self.ledger.attempts():
            with attempt, self.ledger.writing() as db:
                discard(db, **self._key)

    @property
    def _key(self) -> dict[str, str]:
        return {"pipeline_name": self.pipeline, "slot": BASELINE_SLOT, "target": self.target}
