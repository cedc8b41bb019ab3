"""Runs an ad-hoc comparison with checkpoints, which are kept in a folder."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from recon_assets.compare.execution.sinks import Progress
from recon_assets.ledger import checkpoints
from recon_assets.ledger.database import Ledger
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.result import Result
from recon_assets.pipeline.spark import compare_on_spark
from recon_assets.pipeline.stages import reconcile
from recon_assets.pipeline.summary import TableSummary, worth_resuming
from recon_assets.support.errors import InputError

_AD_HOC = "diff"


def reconcile_resumably(
    job: Job, folder: Path | None, progress: Progress, *, on_spark: bool = False
) -> dict[str, Result]:
    """Run the job, resuming from the checkpoints in `folder`. With None, use a temporary one."""
    with _ledger(folder) as ledger:
        kept = {
            name: checkpoints.LedgerCheckpoints(ledger, _AD_HOC, _AD_HOC, name)
            for name in job.targets
        }
        job = replace(job, checkpoints=kept)
        if on_spark:
            compare_on_spark(job, progress)
        found = reconcile(job, progress)
        if not worth_resuming({name: TableSummary.of(one) for name, one in found.items()}):
            with ledger.writing() as db:
                checkpoints.discard(db, slot=_AD_HOC)
        return found


@contextmanager
def _ledger(folder: Path | None) -> Iterator[Ledger]:
    with ExitStack() as cleanup:
        folder = folder or Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="recon-")))
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot keep checkpoints in {folder}: {error.strerror}.") from None
        ledger = cleanup.enter_context(closing(Ledger("sqlite:///checkpoints.db", folder)))
        if not cleanup.enter_context(ledger.lock(_AD_HOC, wait=False)):
            raise InputError(f"Another run is using {folder}. Wait for it, or name another folder.")
        ledger.upgrade()
        yield ledger
