"""Writes the repair script for the breaks that an ad-hoc run has just found."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby, islice
from pathlib import Path

import pyarrow as pa

from recon_assets.pipeline.break_files import atomic_write
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.result import Result
from recon_assets.repair.collecting import Page
from recon_assets.repair.script import Script
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InconclusiveError, InputError
from recon_assets.support.visible import visible


def write_script(
    path: Path,
    target: Endpoint,
    tables: Iterable[tuple[Job, Result, Iterable[pa.Table]]],
    unpaired: Iterable[str],
) -> str:
    """Write the script for each table's job, result and break records. Return its summary."""
    with closing(Script(target)) as script:
        for job, result, records in tables:
            name = result.target.table or next(iter(job.targets))
            try:
                if result.problems:
                    script.leave_out(name, f"it has no verdict. {result.problems[0].message}")
                elif result.tally.by_type or result.lost:
                    script.add_table(job, _pages(job, records))
            except (InputError, InconclusiveError) as error:
                script.leave_out(name, error.message(redact=bool(job.rules.sensitive)))
        for name in unpaired:
            script.leave_out(name, "it is on one side only")
        with atomic_write(path) as file:
            file.writelines(
                part.encode() for part in script.parts("the target agree with the source")
            )
        return script.summary("fault")


def _pages(job: Job, records: Iterable[pa.Table]) -> Iterator[Page]:
    """Yield the broken keys, each once. The records of one key are adjacent."""
    [target] = job.targets.values()
    name = visible(target.table or "")
    keys = (key for key, _ in groupby(k for rows in records for k in rows["identity"].to_pylist()))
    while page := list(islice(keys, job.tuning.lookup_keys)):
        yield page, lambda _, shown: f"{name}, key {shown}"
