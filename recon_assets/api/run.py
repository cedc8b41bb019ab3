"""Runs an ad-hoc comparison, and writes its files."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from recon_assets.api.request import TARGET, job_of
from recon_assets.compare.execution.sinks import OpenSink, Output, Progress, Sink, already_open
from recon_assets.compare.structure.model import Finding
from recon_assets.engines.connections.borrowed import BorrowedEndpoint
from recon_assets.pipeline.databases.options import TableOptions, open_tables
from recon_assets.pipeline.databases.result import DatabaseResult
from recon_assets.pipeline.databases.scheduler import reconcile_tables
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.result import Result
from recon_assets.pipeline.run_files import NAMED_SCHEMA, BreakRecords, in_folder, open_table_file
from recon_assets.pipeline.stages import reconcile
from recon_assets.pipeline.summary import TableSummary
from recon_assets.spec.options import Executor, Options
from recon_assets.spec.request import Endpoint
from recon_assets.support import inline
from recon_assets.support.errors import InputError

if TYPE_CHECKING:
    from recon_assets.api.signing import Signer
    from recon_assets.report.waivers import Pasted


@contextmanager
def open_run(source: Endpoint, target: Endpoint, options: Options) -> Iterator["AdHocRun"]:
    """Check the options. Where they choose several tables, open both databases and pair those."""
    job, run_id = job_of(source, target, options), str(uuid.uuid4())
    if options.incremental:
        job = replace(job, incremental=in_folder(options.incremental, run_id, fresh=options.fresh))
    borrows = isinstance(source, BorrowedEndpoint) or isinstance(target, BorrowedEndpoint)
    with (
        inline.on_this_thread() if borrows else nullcontext(),
        open_tables(job) as tables,
        closing(BreakRecords()) as records,
    ):
        one_table = Options.digests_out, Options.resume, Options.executor, Options.since
        if tables and (option := options.first_given(*one_table)):
            raise InputError(f"{option} is for one table. Name it with {Options.table}.")
        yield AdHocRun(job, options, run_id, tables, records)


@dataclass(repr=False)
class AdHocRun:
    """One ad-hoc run. Call `explain`, or else `compare` and then the methods after it in turn."""

    job: Job
    options: Options
    _run_id: str
    _tables: TableOptions | None
    _records: BreakRecords
    _signer: "Signer | None" = None
    _left: Sequence[Finding] | None = None  # what the repair script leaves lost, once it is written

    def explain(self) -> dict[str, Any]:
        from recon_assets.pipeline.explain import explain, explain_tables

        return explain_tables(self._tables) if self._tables else explain(self._one_table_job(None))

    def compare(
        self, over_tables: Progress, within_table: Progress, keep: BreakRecords | None = None
    ) -> Result | DatabaseResult:
        """Compare, and write the files of breaks and digests.

        `keep` receives the breaks too: as a break file's rows for one table, or else as records.
        """
        self._prepare()
        if self._tables:
            self._records = keep or self._records
            return self._every_table(self._tables, over_tables, within_table, keeps=bool(keep))
        job = self._one_table_job(keep.of(TARGET) if keep else None)
        folder, on_spark = self.options.resume, self.options.executor is Executor.SPARK
        if folder or on_spark:
            from recon_assets.api.resume import reconcile_resumably

            return reconcile_resumably(job, folder, within_table, on_spark=on_spark)[TARGET]
        return reconcile(job, within_table)[TARGET]

    def sign(self, found: Result | DatabaseResult) -> dict[str, Any]:
        """Write the evidence, if that was asked for, and return the result's JSON."""
        whole = found.to_json()
        if self.job.incremental:  # a later run names this one by its id
            whole["run_id"] = self._run_id
        if self._signer:
            whole |= self._signer.sign(whole, _by_table(found), self._records)
        return whole

    def write_reports(self, whole: Mapping[str, Any]) -> None:
        for path in self.options.report:
            from recon_assets.report.files import write_diff_report

            write_diff_report(whole, path)

    def write_repair(self, found: Result | DatabaseResult) -> str | None:
        """Write the repair script, if that was asked for, and return a line about it."""
        if not (path := self.options.repair_out):
            return None
        from recon_assets.repair.script import Faults, write_script

        tables, objects = self._tables, None if isinstance(found, Result) else found.objects
        faults = Faults(
            _by_table(found),
            tables.job_for if tables else lambda _: self.job,
            self._records.of,
            unpaired=chain(*tables.databases.only_in.values()) if tables else (),
            objects=objects.lost if objects else (),
        )
        summary, self._left = write_script(path, self.job.targets[TARGET], faults)
        return f"{path}: {summary}"

    def waivers(self, found: Result | DatabaseResult) -> "Pasted | None":
        """Return waivers for the lost structure that the repair script does not restore.

        If a file was asked for, they are written to it, and only the advice is returned.
        """
        lost, path = found.lost if self._left is None else self._left, self.options.waivers_out
        if not (lost or path):
            return None
        from recon_assets.report.waivers import Pasted, to_paste, waiver_lines, write_waivers

        if path:
            return Pasted(write_waivers(path, waiver_lines(lost), self.options), ())
        return to_paste(waiver_lines(lost), self.options)

    def _prepare(self) -> None:
        """Check that the evidence and the repair script can be written, before any row is read."""
        if self.options.repair_out:
            from recon_assets.repair.script import check_repairable

            check_repairable(self.job.targets[TARGET])
        if self.options.evidence:
            from recon_assets.api.signing import Signer

            self._signer = Signer(self.options.evidence, self._run_id)

    def _one_table_job(self, keep: Sink | None) -> Job:
        options, sinks = self.options, dict[Output, OpenSink]()
        for output, path in (
            (Output.BREAKS, options.breaks_out),
            (Output.DIGESTS, options.digests_out),
        ):
            if path:
                sinks[output] = partial(open_table_file, path)
        if keep:
            to_file = sinks.get(Output.BREAKS)
            sinks[Output.BREAKS] = partial(_both, to_file, keep) if to_file else already_open(keep)
        if options.evidence or options.repair_out:
            sinks[Output.RECORDS] = already_open(self._records.of(TARGET))
        return replace(self.job, sinks={TARGET: sinks})

    def _every_table(
        self, tables: TableOptions, *progress: Progress, keeps: bool
    ) -> DatabaseResult:
        options = self.options
        needed = keeps or options.breaks_out or options.evidence or options.repair_out
        found = reconcile_tables(tables, self._records if needed else None, *progress)
        if options.breaks_out:
            with open_table_file(options.breaks_out, NAMED_SCHEMA) as file:
                for rows in self._records.named(found.results):
                    file.write(rows)
        return found


def _by_table(found: Result | DatabaseResult) -> Mapping[str, TableSummary]:
    return {TARGET: TableSummary.of(found)} if isinstance(found, Result) else found.tables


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
