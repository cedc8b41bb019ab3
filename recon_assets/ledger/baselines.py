"""Store the baseline of a target's incremental runs, as the plan of a job with no checkpoints."""

import uuid
from dataclasses import dataclass

from recon_assets.ledger.checkpoints import BASELINE_SLOT, discard
from recon_assets.ledger.database import Ledger
from recon_assets.ledger.schema import jobs
from recon_assets.ledger.sealing import Seal
from recon_assets.support import clock


@dataclass
class LedgerBaseline:
    """A `BaselineStore` in the ledger."""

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
                # A sweep may have found damage meanwhile, which carried checksums would hide.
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
