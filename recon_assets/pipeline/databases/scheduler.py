"""Compares the paired tables: small ones side by side, and each large one with every worker."""

import gc
import math
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TypeVar

from recon_assets.compare.execution.sinks import NoProgress, Output, Progress, already_open
from recon_assets.compare.execution.task import Share
from recon_assets.compare.runtime.threads import in_order
from recon_assets.compare.structure.model import StructureResult, unused_waivers
from recon_assets.compare.verdict import Outcome
from recon_assets.engines.catalog import SMALL_BYTES
from recon_assets.engines.registry import ENGINES
from recon_assets.pipeline.databases.options import TableOptions
from recon_assets.pipeline.databases.pairing import Databases
from recon_assets.pipeline.databases.result import DatabaseResult, structures
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.run_files import BreakRecords
from recon_assets.pipeline.stages import FirstPass, first_pass, prepare, settle_together
from recon_assets.pipeline.summary import TableSummary, shelving
from recon_assets.pipeline.unused_options import unused_options
from recon_assets.spec import names
from recon_assets.spec.options import Options
from recon_assets.spec.request import Endpoint
from recon_assets.support import inline
from recon_assets.support.diagnostics import Diagnostic

T = TypeVar("T")
_MOST_UNCOLLECTED = 50_000  # new objects


def reconcile_tables(
    options: TableOptions,
    breaks: BreakRecords | None = None,
    over_tables: Progress | None = None,
    within_table: Progress | None = None,
) -> DatabaseResult:
    """Compare each pair of tables of an ad-hoc run."""
    databases = options.databases

    def job_for(table: str) -> Job:
        sinks = {Output.RECORDS: already_open(breaks.of(table))} if breaks else {}
        return replace(options.job_for(table), sinks={table: sinks})

    for table in databases.pairs:  # so that a wrong option is refused before any row is read
        options.job_for(table)
    rules, objects = options.job.rules, None
    if rules.structure:
        objects = databases.compare_objects(options.renamed, rules).waiving(options.waivers.about)
    progress = over_tables or NoProgress(), within_table
    by_table = compare_tables(options.job, [databases], job_for, *progress)
    found = {table: own[table] for table, own in by_table.items()}
    unused = _unused(options, found, objects) if len(found) == len(databases.pairs) else ()
    return DatabaseResult(databases, found, list(unused), objects=objects)


def compare_tables(
    template: Job,
    paired: Collection[Databases],
    job_for: Callable[[str], Job],
    over_tables: Progress,
    within_table: Progress | None = None,
    forget: Callable[[Job], None] | None = None,
) -> dict[str, dict[str, TableSummary]]:
    """Run the job of each table that pairs in some target. Return the results by table and target.

    If one table cannot be read, the rest are still compared. Each result goes to disk as soon as
    it is final. `forget` drops a job's checkpoints and breaks, so that a table can be read again if
    its checkpoints are out of date.
    """
    tables = _tables(paired)

    def compare(job: Job, table: str, is_small: bool) -> dict[str, FirstPass]:
        shown = _Titled(within_table, table) if within_table and not is_small else NoProgress()
        passes = first_pass(job, shown)
        if forget and any(map(_outgrew_its_checkpoints, passes.values())):
            forget(job)
            return first_pass(job, shown)
        return passes

    # Each table leaves cycles of garbage, which the command would let pile up by the hundreds.
    gc.set_threshold(min(gc.get_threshold()[0], _MOST_UNCOLLECTED))
    over_tables.stage("Tables", len(tables))
    shelved, found = shelving(), dict[str, dict[str, TableSummary]]()
    waiting: dict[str, dict[str, FirstPass]] = {}

    def conclude(table: str, by_target: Mapping[str, FirstPass]) -> None:
        found[table] = {name: shelved(one.conclude()) for name, one in by_target.items()}

    with closing(_scheduled(compare, tables, template, job_for)) as done:
        for table, by_target in zip(tables, done, strict=True):
            if any(one.settling and one.settling.witness for one in by_target.values()):
                waiting[table] = by_target
            else:
                conclude(table, by_target)
            over_tables.advance(1)
            if template.rules.fail_fast and any(map(_has_failed, by_target.values())):
                break
    for databases in paired if template.rules.settle else ():
        databases.close()  # their locks could hold up the writers
    settle_together(
        (one for own in waiting.values() for one in own.values()), template, over_tables
    )
    for table, by_target in waiting.items():
        conclude(table, by_target)
    return {table: found[table] for table in tables if table in found}


def prepare_tables(
    template: Job, paired: Collection[Databases], job_for: Callable[[str], Job], share: Share | None
) -> list[Diagnostic]:
    """Do part of a later `compare_tables`, save it in the checkpoints, and return any problems.

    With no `share`, plan the ranges of the large tables. With one, compare that share of the small
    tables, and that share of each large table's ranges.
    """
    tables = _tables(paired)
    turns = {table: place % share.of if share else 0 for place, table in enumerate(tables)}

    def do_part(job: Job, table: str, is_small: bool) -> list[Diagnostic]:
        if not share:
            return prepare(job)
        if is_small:
            return prepare(job) or prepare(job, Share(0, of=1))
        # A table with few ranges fills only some shares, so each table starts at another worker.
        return prepare(job, Share((share.number + turns[table]) % share.of, share.of))

    own = {
        table: is_small
        for table, is_small in tables.items()
        if not is_small or (share and turns[table] == share.number)
    }
    with closing(_scheduled(do_part, own, template, job_for)) as done:
        return [
            Diagnostic(problem.code, f"{table}: {problem.message}")
            for table, problems in zip(own, done, strict=True)
            for problem in problems
        ]


def _scheduled(
    work: Callable[[Job, str, bool], T],
    tables: Mapping[str, bool],
    template: Job,
    job_for: Callable[[str], Job],
) -> Generator[T]:
    """Do the work on each table, given whether it is small, and yield the results in order."""
    lanes = _lanes(template)

    def on_a_small_one(table: str) -> T:
        with inline.on_this_thread():
            return work(_in_one_lane(job_for(table), lanes), table, True)

    for are_small, group in groupby(tables, tables.__getitem__):
        if are_small:
            yield from in_order(on_a_small_one, list(group), lanes)
        else:
            yield from (work(job_for(table), table, False) for table in group)


def _outgrew_its_checkpoints(first: FirstPass) -> bool:
    """Return True if a table's row count no longer fits the ranges that others read before."""
    plan, codes = first.result.range_plan, (problem.code for problem in first.result.problems)
    return bool(plan and plan.resumed) and "count_mismatch" in codes


def _has_failed(first: FirstPass) -> bool:
    return not first.settling and first.result.outcome == Outcome.FAILED


def _tables(paired: Collection[Databases]) -> dict[str, bool]:
    """Return each table that pairs in some target, with whether it is small on every side."""
    tables = dict.fromkeys(table for databases in paired for table in databases.pairs)
    in_source = next(iter(paired)).sides["source"].database.sizes(tables)
    small = {table: in_source.get(table, math.inf) <= SMALL_BYTES for table in tables}
    for databases in paired:
        sizes = databases.sides["target"].database.sizes(databases.pairs.values())
        for table, copy in databases.pairs.items():
            small[table] &= sizes.get(copy, math.inf) <= SMALL_BYTES
    return small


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


def unused_by_engines(
    databases: Databases, found: Mapping[str, TableSummary]
) -> Iterator[Diagnostic]:
    """Yield a note for each option of a side that none of its engines reads."""
    sides = []
    for place, opened in enumerate(databases.sides.values()):
        used = {one.engines[place] for one in found.values()}
        engines = [opened.engine] if opened.engine else [ENGINES[name] for name in used if name]
        sides += [(replace(opened.endpoint, table=None), engine) for engine in engines]
    yield from unused_options(sides) if found else ()


def _unused(
    options: TableOptions, found: Mapping[str, TableSummary], objects: StructureResult | None
) -> Iterator[Diagnostic]:
    """Yield a note for each option that had no effect on any table."""
    databases = options.databases
    yield from unused_by_engines(databases, found)
    yield from unused_waivers(options.waivers, structures(found, objects))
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
