"""Runs an ad-hoc comparison, and writes its files."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from recon_assets.api.options import Options
from recon_assets.api.request import TARGET, Request, first_given
from recon_assets.compare.execution.sinks import OpenSink, Output, Progress, Sink, already_open
from recon_assets.engines.connections.borrowed import BorrowedEndpoint
from recon_assets.pipeline.break_files import open_table_file
from recon_assets.pipeline.break_records import NAMED_SCHEMA, BreakRecords
from recon_assets.pipeline.databases.options import TableOptions, exclude_tables
from recon_assets.pipeline.databases.pairing import Databases, open_databases
from recon_assets.pipeline.databases.result import DatabaseResult
from recon_assets.pipeline.databases.scheduler import reconcile_tables
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.result import Result
from recon_assets.pipeline.stages import reconcile
from recon_assets.spec.options import once
from recon_assets.support import inline
from recon_assets.support.errors import InputError

if TYPE_CHECKING:
    from recon_assets.api.signing import Signer


@contextmanager
def open_run(options: Options) -> Iterator["AdHocRun"]:
    """Check the options. Where they name several tables, open both databases and pair those."""
    request = Request.of(options)
    sides = request.job.source, request.job.targets[TARGET]
    borrows = any(isinstance(side, BorrowedEndpoint) for side in sides)
    with (
        inline.on_this_thread() if borrows else nullcontext(),
        open_databases(*sides, request.job.rules, request.choice) as databases,
        closing(BreakRecords()) as records,
    ):
        yield AdHocRun(request, databases, records)


class AdHocRun:
    """One ad-hoc run. Call `explain`, or else `compare` and then the methods after it in turn."""

    def __init__(
        self, request: Request, databases: Databases | None, records: BreakRecords
    ) -> None:
        self.files, self._request, self._records = request.files, request, records
        self.job = request.job
        self._tables = databases and _table_options(request, databases)
        self._signer: Signer | None = None
        if not databases:
            once(request.versions, "--version-column")
            once(request.markers, "--deleted")

    def explain(self) -> dict[str, Any]:
        from recon_assets.pipeline.explain import explain, explain_tables

        return explain_tables(self._tables) if self._tables else explain(self._one_table_job(None))

    def compare(
        self, over_tables: Progress, within_table: Progress, keep: BreakRecords | None = None
    ) -> Result | DatabaseResult:
        """Compare, and write the files of breaks and digests.

        `keep` gets the breaks too: one table's as in its break file, and several tables' records.
        """
        self._prepare()
        if self._tables:
            self._records = keep or self._records
            return self._every_table(self._tables, over_tables, within_table, keeps=bool(keep))
        job = self._one_table_job(keep.of(TARGET) if keep else None)
        if self.files.checkpoints or self._request.on_spark:
            from recon_assets.api.resume import reconcile_resumably

            folder, on_spark = self.files.checkpoints, self._request.on_spark
            return reconcile_resumably(job, folder, within_table, on_spark=on_spark)[TARGET]
        return reconcile(job, within_table)[TARGET]

    def sign(self, found: Result | DatabaseResult) -> dict[str, Any]:
        """Write the evidence, if that was asked for, and return the result's JSON."""
        whole = found.to_json()
        if self.job.incremental:  # a later run names this one by its id
            whole["run_id"] = self._request.run_id
        if self._signer:
            whole |= self._signer.sign(whole, _by_table(found), self._records)
        return whole

    def write_reports(self, whole: Mapping[str, Any]) -> None:
        for path in self.files.reports:
            from recon_assets.control.runs.reports import write_diff_report

            write_diff_report(whole, path)

    def write_repair(self, found: Result | DatabaseResult) -> str | None:
        """Write the repair script, if that was asked for, and return a line about it."""
        if not (path := self.files.repair):
            return None
        from recon_assets.repair.script import write_script

        tables = (
            (self._tables.job_for(name) if self._tables else self.job, one, self._records.of(name))
            for name, one in _by_table(found).items()
        )
        unpaired = chain(*self._tables.databases.only_in.values()) if self._tables else ()
        return f"{path}: {write_script(path, self.job.targets[TARGET], tables, unpaired)}"

    def _prepare(self) -> None:
        """Find out before the work whether it could be signed, and whether it could be mended."""
        if self.files.repair:
            from recon_assets.repair.script import check_repairable

            check_repairable(self.job.targets[TARGET])
        if self.files.evidence:
            from recon_assets.api.signing import Signer

            self._signer = Signer(self.files.evidence, self._request.run_id)

    def _one_table_job(self, keep: Sink | None) -> Job:
        files, sinks = self.files, dict[Output, OpenSink]()
        for output, path in ((Output.BREAKS, files.breaks), (Output.DIGESTS, files.digests)):
            if path:
                sinks[output] = partial(open_table_file, path)
        if keep:
            to_file = sinks.get(Output.BREAKS)
            sinks[Output.BREAKS] = partial(_both, to_file, keep) if to_file else already_open(keep)
        if files.evidence or files.repair:
            sinks[Output.RECORDS] = already_open(self._records.of(TARGET))
        return replace(self.job, sinks={TARGET: sinks})

    def _every_table(
        self, tables: TableOptions, *progress: Progress, keeps: bool
    ) -> DatabaseResult:
        files = self.files
        needed = keeps or files.breaks or files.evidence or files.repair
        found = reconcile_tables(tables, self._records if needed else None, *progress)
        if files.breaks:
            with open_table_file(files.breaks, NAMED_SCHEMA) as file:
                for rows in self._records.named(found.results):
                    file.write(rows)
        return found


def _table_options(request: Request, databases: Databases) -> TableOptions:
    files = request.files
    one_table = {
        "--digests-out": files.digests,
        "--resume": files.checkpoints,
        "--executor": request.on_spark,
        "--since": request.job.rules.window,
    }
    if flag := first_given(one_table):
        raise InputError(f"{flag} is for one table. Name it with --table.")
    job = request.job
    if not request.choice.named:
        job, databases = exclude_tables(job, databases)
    options = TableOptions(job, databases, request.versions, request.markers)
    if not request.choice:
        options.check_qualified()
    return options


def _by_table(found: Result | DatabaseResult) -> Mapping[str, Result]:
    return {TARGET: found} if isinstance(found, Result) else found.results


@contextmanager
def _both(open_first: OpenSink, second: Sink, schema: pa.Schema) -> Iterator[Sink]:
    with open_first(schema) as first:
        yield _Tee((first, second))


@dataclass(frozen=True)
class _Tee:
    sinks: Sequence[Sink]

    def write(self, rows: pa.Table) -> None:
        for sink in self.sinks:
            sink.write(rows)
