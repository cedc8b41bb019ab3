"""Compares the paired tables: small ones side by side, and each large one with every worker."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby

from recon_assets.compare.execution.sinks import NoProgress, Output, Progress, already_open
from recon_assets.compare.runtime.threads import in_order
from recon_assets.compare.verdict import Outcome
from recon_assets.engines.catalog import SMALL_BYTES
from recon_assets.engines.registry import ENGINES
from recon_assets.pipeline.databases.options import TableOptions
from recon_assets.pipeline.databases.pairing import Databases
from recon_assets.pipeline.databases.result import DatabaseResult
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.result import Result
from recon_assets.pipeline.run_files import BreakRecords
from recon_assets.pipeline.stages import FirstPass, final_results, first_pass
from recon_assets.pipeline.unused_options import unused_options
from recon_assets.spec import names
from recon_assets.spec.options import Options
from recon_assets.spec.request import Endpoint
from recon_assets.support import inline
from recon_assets.support.diagnostics import Diagnostic


def reconcile_tables(
    options: TableOptions,
    breaks: BreakRecords | None = None,
    over_tables: Progress | None = None,
    within_table: Progress | None = None,
) -> DatabaseResult:
    """Compare each pair of tables. If one cannot be read, the rest are still compared."""
    databases, over_tables = options.databases, over_tables or NoProgress()
    small, lanes = _small_tables(databases), _lanes(options.job)

    def job_for(table: str) -> Job:
        sinks = {Output.RECORDS: already_open(breaks.of(table))} if breaks else {}
        return replace(options.job_for(table), sinks={table: sinks})

    def compare_small(table: str) -> dict[str, FirstPass]:
        with inline.on_this_thread():
            return first_pass(_in_one_lane(job_for(table), lanes), NoProgress())

    def compare_large(table: str) -> dict[str, FirstPass]:
        return first_pass(job_for(table), _Titled(within_table or NoProgress(), table))

    def compare_all() -> Generator[dict[str, FirstPass]]:
        for are_small, group in groupby(databases.pairs, small.__contains__):
            tables = list(group)
            yield from (
                in_order(compare_small, tables, lanes) if are_small else map(compare_large, tables)
            )

    for table in databases.pairs:  # so that a wrong option is refused before any row is read
        options.job_for(table)
    over_tables.stage("Tables", len(databases.pairs))
    passes: dict[str, FirstPass] = {}
    with closing(compare_all()) as done:
        for one_table in done:
            passes |= one_table
            over_tables.advance(1)
            if options.job.rules.fail_fast and any(map(_has_failed, one_table.values())):
                break
    if options.job.rules.settle:
        for side in databases.sides.values():  # their locks could hold up the writers
            side.database.close()
    found = final_results(passes, options.job, over_tables)
    compared_all = len(found) == len(databases.pairs)
    unused = _unused(options, found) if compared_all else ()
    return DatabaseResult(databases, found, [*_rows_only(options), *unused])


def _rows_only(options: TableOptions) -> Iterator[Diagnostic]:
    if options.job.rules.structure and (views := options.databases.source_views):
        message = f"Only the rows of these views were compared: {names.listed(views)}."
        yield Diagnostic("structure_of_views", message)


def _has_failed(first: FirstPass) -> bool:
    return not first.settling and first.result.outcome == Outcome.FAILED


def _small_tables(databases: Databases) -> set[str]:
    source = databases.sides["source"].database.sizes(databases.pairs)
    target = databases.sides["target"].database.sizes(databases.pairs.values())
    return {
        table
        for table, copy in databases.pairs.items()
        if table in source and copy in target and max(source[table], target[copy]) <= SMALL_BYTES
    }


def _lanes(job: Job) -> int:
    """Return how many small tables can be compared at once."""
    limits = [side.load_limits for side in (job.source, *job.targets.values())]
    if any(one.rows_per_second for one in limits):  # each open table would get the whole rate
        return 1
    return min(job.tuning.jobs, *(one.connections or job.tuning.jobs for one in limits))


def _in_one_lane(job: Job, lanes: int) -> Job:
    """Give a job one worker, one connection a side, and its share of the memory."""

    def on_one_connection(side: Endpoint) -> Endpoint:
        return replace(side, load_limits=replace(side.load_limits, connections=1))

    return replace(
        job,
        source=on_one_connection(job.source),
        targets={name: on_one_connection(side) for name, side in job.targets.items()},
        tuning=replace(job.tuning, jobs=1, side_by_side=lanes),
    )


def _unused(options: TableOptions, found: Mapping[str, Result]) -> Iterator[Diagnostic]:
    """Yield a note for each option that had no effect on any table."""
    databases = options.databases
    sides = []
    for side, opened in databases.sides.items():
        used = {getattr(result, side).engine for result in found.values()}
        engines = [opened.engine] if opened.engine else [ENGINES[name] for name in used if name]
        sides += [(replace(opened.endpoint, table=None), engine) for engine in engines]
    yield from unused_options(sides)
    for name in databases.unmatched:
        yield Diagnostic(
            "unused_option", f"{name!r}, given for {Options.exclude_table}, matched nothing."
        )
    not_compared = [
        *databases.excluded,
        *(n for side in databases.sides for n in databases.others(side)),
    ]
    for name, option in options.optional_names().items():
        matched = (
            (column := options.scope(table).column(name)) and column not in one.unmatched
            for table, one in found.items()
        )
        if not any(matched) and not (option is Options.exclude and names.like(name, not_compared)):
            yield Diagnostic("unused_option", f"{name!r}, given for {option}, matched nothing.")


@dataclass(frozen=True)
class _Titled:
    """A `Progress` that puts the table's name before the name of each stage."""

    progress: Progress
    title: str

    def stage(self, name: str, ranges: int | None = None) -> None:
        self.progress.stage(f"{self.title}: {name}", ranges)

    def advance(self, ranges: int) -> None:
        self.progress.advance(ranges)
