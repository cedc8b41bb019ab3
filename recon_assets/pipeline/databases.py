"""Two whole databases, a pair of tables at a time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from recon_assets import names
from recon_assets.compare.observers import Progress, Store
from recon_assets.compare.records import SHOWN_SCHEMA
from recon_assets.compare.verdict import Outcome
from recon_assets.diagnostics import Diagnostic
from recon_assets.engines.locations import list_tables
from recon_assets.errors import InputError
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.result import Result, combined_json, worst_outcome
from recon_assets.pipeline.stages import reconcile, results
from recon_assets.pipeline.table_files import open_table_file
from recon_assets.spec.request import Endpoint

_BREAKS = pa.schema([("table", pa.large_string()), *SHOWN_SCHEMA])


@dataclass
class Databases:
    """The tables of the two, and what came of each pair."""

    pairs: Mapping[str, str]
    only_in: Mapping[str, Sequence[str]]  # by side
    left_out: Sequence[str]
    results: dict[str, Result] = field(default_factory=dict)

    @property
    def problems(self) -> list[Diagnostic]:
        return [
            Diagnostic(
                "unpaired_table", f"Table {name!r} is only in the {side}. Add it, or exclude it."
            )
            for side, tables in self.only_in.items()
            for name in tables
        ]

    @property
    def notes(self) -> list[Diagnostic]:
        message = f"Not compared: {names.listed(self.left_out)}."
        return [Diagnostic("tables_left_out", message)] if self.left_out else []

    @property
    def outcome(self) -> Outcome:
        return worst_outcome(self.results, self.problems)

    def to_json(self) -> dict[str, Any]:
        combined = combined_json(self.results, "tables", self.problems, self.notes)
        return combined | {"unpaired_tables": self.only_in}


def pair_tables(source: Endpoint, target: Endpoint, exclude: Sequence[str]) -> Databases | None:
    """None unless both are databases, and neither names a table or a query."""
    if any(side.table or side.query for side in (source, target)):
        return None
    if (ours := list_tables(source)) is None or (theirs := list_tables(target)) is None:
        return None
    left_out = dict.fromkeys(
        t for name in exclude for side in (ours, theirs) for t in names.matches(name, side)
    )
    ours, theirs = ([name for name in side if name not in left_out] for side in (ours, theirs))
    if not ours and not theirs:
        raise InputError("Neither database has a table to compare that this user can see.")
    pairs = names.pair(ours, theirs)
    only_in = {
        "source": [name for name in ours if name not in pairs],
        "target": [name for name in theirs if name not in pairs.values()],
    }
    return Databases(pairs, only_in, list(left_out))


def reconcile_tables(
    databases: Databases, job: Job, break_file: Path | None, progress: Progress
) -> None:
    """Each pair has snapshots of its own. One that cannot be read leaves the rest checked."""
    with ExitStack() as cleanup:
        file = cleanup.enter_context(open_table_file(break_file, _BREAKS)) if break_file else None
        for number, (name, one) in enumerate(jobs_of(databases, job), 1):
            one = replace(one, records={name: _OfTable(file, name)} if file else {})
            titled = _Titled(progress, f"{name} ({number} of {len(databases.pairs)})")
            databases.results |= results(reconcile(one, titled))


def jobs_of(databases: Databases, job: Job) -> Iterator[tuple[str, Job]]:
    [target] = job.targets.values()
    for ours, theirs in databases.pairs.items():
        rules = replace(job.rules, any_table=True, exclude=tuple(_excluded(job, ours, theirs)))
        sides = replace(job.source, table=ours), {ours: replace(target, table=theirs)}
        yield ours, Job(*sides, rules, job.tuning)


def _excluded(job: Job, *spellings: str) -> Iterator[str]:
    """`column` in every table, and `table.column` in that one."""
    for name in job.rules.exclude:
        table, _, column = name.rpartition(".")
        yield (
            column
            if table and names.matches(table, spellings[:1]) + names.matches(table, spellings[1:])
            else name
        )


@dataclass(frozen=True)
class _Titled:
    progress: Progress
    title: str

    def stage(self, name: str, ranges: int | None = None) -> None:
        self.progress.stage(f"{self.title}: {name}", ranges)

    def advance(self, ranges: int) -> None:
        self.progress.advance(ranges)


@dataclass(frozen=True)
class _OfTable:
    file: Store
    table: str

    def store(self, rows: pa.Table) -> None:
        name = pa.repeat(pa.scalar(self.table, pa.large_string()), len(rows))
        self.file.store(rows.append_column("table", name))
