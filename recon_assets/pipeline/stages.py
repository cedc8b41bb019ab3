"""One source against its targets: pre-check, key ranges, checksums, rollup, breaks.

The stages share open snapshots, so they run as one generator. Each yields a manifest: counts and
digests, never rows. A stage that has nothing to stand on is left out, and the result always comes.
"""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace

import pyarrow as pa

from recon_assets.compare.breaks import break_schema
from recon_assets.compare.observers import NoProgress, Progress, Store, Stores
from recon_assets.compare.precheck import Precheck, precheck
from recon_assets.compare.ranging import Source, plan_ranges
from recon_assets.compare.row_digests import DIGEST_SCHEMA
from recon_assets.compare.spill import SpilledTables
from recon_assets.compare.strays import settle_strays
from recon_assets.compare.verdict import problem_of
from recon_assets.compare.walk import Walk, walk_ranges
from recon_assets.diagnostics import Diagnostic
from recon_assets.engines.locations import engine_name, open_table
from recon_assets.engines.protocol import Table
from recon_assets.errors import InconclusiveError, InputError
from recon_assets.pipeline.result import Origin, Result, Roots
from recon_assets.spec.request import Endpoint, Rules, Tuning

OpenStore = Callable[[pa.Schema], AbstractContextManager[Store]]


@dataclass(frozen=True)
class Job:
    source: Endpoint
    targets: Mapping[str, Endpoint]
    rules: Rules = field(default_factory=Rules)
    tuning: Tuning = field(default_factory=Tuning)
    breaks: Mapping[str, OpenStore] = field(default_factory=dict)  # by target
    digests: Mapping[str, OpenStore] = field(default_factory=dict)
    records: Mapping[str, Store] = field(default_factory=dict)
    evidence: bool = False


@dataclass(frozen=True)
class RangePlan:
    ranges: int
    source_seeks: bool
    target_seeks: bool


Manifest = Precheck | RangePlan | Walk | Roots | Result


def reconcile(job: Job, progress: Progress | None = None) -> Generator[tuple[str, Manifest]]:
    """Yield each target's name with the manifest of each of its stages."""
    progress = progress or NoProgress()
    progress.stage("Checking schemas")
    with ExitStack() as cleanup:
        comparisons = [_Comparison(job, name, progress) for name in job.targets]
        source = None
        with _noting_problems(job, *comparisons, alone=True):
            source = Source(open_until(job.source, cleanup), cleanup, shared=len(job.targets) > 1)
        # All are opened before any is read, so that their snapshots are as close as they can be.
        for comparison in comparisons:
            yield comparison.name, comparison.check_schemas(source, cleanup)
        for comparison in comparisons:
            yield from ((comparison.name, manifest) for manifest in comparison.compare(source))


def results(manifests: Iterable[tuple[str, Manifest]]) -> dict[str, Result]:
    """Run the stages to the end, and keep each target's result."""
    return {name: manifest for name, manifest in manifests if isinstance(manifest, Result)}


def open_until(endpoint: Endpoint, cleanup: ExitStack) -> Table:
    return cleanup.enter_context(closing(open_table(endpoint)))


class _Comparison:
    """The source against one target."""

    def __init__(self, job: Job, name: str, progress: Progress) -> None:
        self.name = name
        self.problems: list[Diagnostic] = []
        self._job, self._progress = job, progress
        self._started = time.monotonic()
        self._target: Table | None = None
        self._checked = Precheck(None)

    def check_schemas(self, source: Source | None, cleanup: ExitStack) -> Precheck:
        with _noting_problems(self._job, self):
            self._target = open_until(self._job.targets[self.name], cleanup)
            if source:
                mapping = self._job.targets[self.name].mapping
                self._checked = precheck(source.table, self._target, self._job.rules, mapping)
                self.problems += self._checked.problems
        return replace(self._checked, problems=tuple(self.problems))

    def compare(self, source: Source | None) -> Iterator[Manifest]:
        plan, tuning, walk, roots = self._checked.plan, self._job.tuning, None, None
        with _noting_problems(self._job, self), ExitStack() as cleanup:
            outputs = (self._job.breaks, break_schema(plan)), (self._job.digests, DIGEST_SCHEMA)
            breaks, digests = (
                cleanup.enter_context(wanted[self.name](schema)) if self.name in wanted else None
                for wanted, schema in outputs
            )
            strays = cleanup.enter_context(closing(SpilledTables()))
            records = self._job.records.get(self.name)
            held = strays if plan and plan.unwindowed else None
            stores = Stores(breaks, digests, records, held, self._job.evidence)
            if plan and source and self._target:
                self._progress.stage("Planning key ranges")
                ours, theirs = plan_ranges(plan, source, self._target, tuning, cleanup)
                yield RangePlan(len(ours.ranges), bool(ours.side.seeker), bool(theirs.side.seeker))
                self._progress.stage("Comparing", len(ours.ranges))
                walk = walk_ranges(plan, ours, theirs, tuning, stores, self._progress)
                settle_strays(plan, (source.table, self._target), strays, tuning, stores, walk)
                self.problems += walk.failures
                yield walk
                if walk.complete:
                    yield (roots := Roots(walk.source.rollup.root(), walk.target.rollup.root()))
        yield self._result(source.table if source else None, walk, roots)

    def _result(self, source: Table | None, walk: Walk | None, roots: Roots | None) -> Result:
        notes = [*self._checked.notes, *(walk.notes if walk else ())]
        tables = {"source": source, "target": self._target}
        for side, table in tables.items():
            found = table.diagnostics() if table else ()
            notes += (Diagnostic(note.code, f"{side.title()}: {note.message}") for note in found)
        return Result(
            self._checked.plan.rules if self._checked.plan else self._job.rules,
            self._job.tuning,
            _origin(self._job.source, source),
            _origin(self._job.targets[self.name], self._target),
            time.monotonic() - self._started,
            tuple(self.problems),
            tuple(notes),
            self._checked.plan,
            walk,
            roots,
            {side: [(c.name, c.native) for c in t.columns] for side, t in tables.items() if t},
        )


@contextmanager
def _noting_problems(job: Job, *comparisons: _Comparison, alone: bool = False) -> Iterator[None]:
    """One target or table that cannot be read must not leave the others unchecked."""
    try:
        yield
    except (InconclusiveError, InputError) as error:
        problem = problem_of(error, job.rules)
        wrong_call = isinstance(error, InputError)
        if wrong_call and not job.rules.any_table and (alone or len(job.targets) == 1):
            raise InputError(problem.message) from None
        for comparison in comparisons:
            comparison.problems.append(problem)


def _origin(endpoint: Endpoint, table: Table | None) -> Origin:
    if not table:
        return Origin()
    return Origin(table.label, table.snapshot, endpoint.where, endpoint.query, engine_name(table))
