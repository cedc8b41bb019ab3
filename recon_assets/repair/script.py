"""Builds one script for the breaks of several tables of one target."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import chain, groupby, islice, starmap
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from recon_assets.compare.structure.model import Finding
from recon_assets.compare.verdict import Outcome
from recon_assets.engines.registry import engine_of, folder_of
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.run_files import atomic_write
from recon_assets.pipeline.summary import TableSummary
from recon_assets.repair.collecting import Collector, Page
from recon_assets.repair.dialects import DIALECTS, RepairDialect
from recon_assets.repair.order import RepairOrder
from recon_assets.repair.side_effects import TableName
from recon_assets.repair.structure.restoring import Restorer
from recon_assets.repair.structure.table import RowsAfter
from recon_assets.spec.request import Endpoint
from recon_assets.support import clock
from recon_assets.support.diagnostics import counted
from recon_assets.support.errors import InconclusiveError, InputError
from recon_assets.support.visible import visible


def check_repairable(target: Endpoint) -> RepairDialect:
    if target.query or folder_of(target) or not (dialect := DIALECTS.get(engine_of(target).name)):
        raise InputError(
            "A repair is SQL for a table in PostgreSQL, MySQL, SQLite or DuckDB, which the target "
            "is not. Replay its cases, or load it again."
        )
    return dialect


class Script:
    """Collects the repairs of each table, and then gives the text of the script."""

    def __init__(self, target: Endpoint) -> None:
        self._dialect, self._order = check_repairable(target), RepairOrder()
        self._collector = Collector(self._dialect, self._order)
        self._tables: dict[str, TableName] = {}
        self._parents: dict[str, set[str]] = {}
        self._advances: list[tuple[str, str]] = []  # of sequences, each with its title
        self._left_out: list[tuple[str, str]] = []  # each title with its reason
        self._statements = self._refusals = 0

    def add_table(self, job: Job, pages: Iterable[Page]) -> str:
        """Add the repairs of a job's keys that are still broken. Return the target's name."""
        repairer, inserts = self._collector.add(job, pages)
        name, effects = repairer.target.name, repairer.target.effects
        self._tables[str(name)] = name
        self._parents[str(name)] = {str(one.parent) for one in effects.references_from(name)}
        title = f"A sequence of {visible(name.name)}"
        for sql, obstacle in repairer.advances(inserts=inserts):
            self._advances += [(title, sql)] if sql else []
            self._left_out += [(title, obstacle)] if obstacle else []
        return str(name)

    def leave_out(self, table: str, reason: str) -> None:
        self._left_out.append((f"Table {visible(table)}", visible(reason.rstrip("."))))

    @cached_property
    def arranged(self) -> Mapping[str, bool]:
        """Each table that has repairs, and whether any is withheld. No table can be added now."""
        depths = _depths(self._parents)
        self._order.arrange(depths.__getitem__, commits=not self._dialect.sees_own_deletes)
        return self._order.tables()

    def parts(self, subject: str, restorer: Restorer | None = None) -> Iterator[str]:
        """Yield the script's text, whose first line is "Makes" followed by `subject`."""
        dialect, order = self._dialect, self._order
        phases = (self.arranged and order.phases()) or [0]
        before, after = map(_line, dialect.before_ddl if restorer else ("", ""))
        yield (
            f"-- Makes {visible(subject)}, as both were read at {clock.stamp(clock.now())}.\n"
            "-- Review it first. A statement does nothing if the target's row has changed since.\n"
            f"{dialect.preamble}\n{before}"
        )
        for phase in phases:
            yield f"{dialect.begin}\n"
            written = set()
            for table, title, sql in order.statements(phase):
                written.add(self._tables[table])
                yield self._statement(title, sql)
            yield from self._checks(chain(self._census(written), order.checks(phase)))
            if phase == phases[-1]:  # sequences go last, since no rollback moves them back
                yield from starmap(self._statement, self._advances)
                yield from starmap(self._refusal, chain(order.refusals(), self._left_out))
            yield f"\n{after}{dialect.commit}\n"
        if restorer:
            yield "\n-- Structure. No statement below does anything if the rows were rolled back.\n"
            yield from starmap(self._statement, restorer.statements())
            yield from starmap(self._refusal, restorer.refusals())

    def summary(self, noun: str) -> str:
        """Say how many statements `parts` wrote, and how many cases or faults got none."""
        left = f" {counted(self._refusals, noun)} must be mended another way; the script says why."
        return f"{counted(self._statements, 'statement')}.{left if self._refusals else ''}"

    def close(self) -> None:
        self._order.close()

    def _statement(self, title: str, sql: str) -> str:
        self._statements += 1
        return f"\n-- {title}\n{sql}\n"

    def _refusal(self, title: str, reason: str) -> str:
        self._refusals += 1
        return f"\n-- {title}: no statement, as {reason}.\n"

    def _census(self, written: Collection[TableName]) -> Iterator[str]:
        """Yield the checks that these tables have no foreign key or trigger that Recon missed."""
        effects = self._collector.effects
        if written and effects and effects.census:
            reached = {near for table in written for near in effects.reach_of(table)}
            if template := self._dialect.sees_all_of:
                schemas = sorted({self._dialect.literal(near.schema) for near in reached})
                yield from (template.format(schema=schema) for schema in schemas)
            tables = sorted(map(str, reached))
            yield (
                f"(SELECT count(*) FROM ({effects.census}) AS census\n"
                f"  WHERE name IN ({', '.join(map(self._dialect.literal, tables))})) "
                f"<= {sum(effects.counted[table] for table in tables)}"
            )

    def _checks(self, conditions: Iterable[str]) -> Iterator[str]:
        """Yield the SQL that undoes the transaction unless every condition is met."""
        dialect, count = self._dialect, 0
        for count, condition in enumerate(conditions, 1):
            if count == 1:
                yield (
                    "\n-- Roll back if a table has a foreign key or a trigger that Recon did not "
                    f"see,\n-- or if a row was left half mended.\n{_line(dialect.before_checks)}"
                )
            yield _line(dialect.check.format(condition=condition))
        if count:
            yield _line(dialect.gate.format(count=count))


def _line(sql: str) -> str:
    return sql and f"{sql}\n"


def _depths(parents: dict[str, set[str]]) -> dict[str, int]:
    """Number the tables, parents first. A cycle can be cut anywhere, since rows are ordered too."""
    graph = {table: sorted(own - {table}) for table, own in parents.items()}
    while True:
        try:
            return {table: n for n, table in enumerate(TopologicalSorter(graph).static_order())}
        except CycleError as error:
            parent, child, *_ = error.args[1]
            graph[child].remove(parent)


class Faults(NamedTuple):
    """What a run found in its one target. Each table goes by its name in the run."""

    tables: Mapping[str, TableSummary]
    job_for: Callable[[str], Job]
    records_of: Callable[[str], Iterable[pa.Table]]  # a table's breaks
    unpaired: Iterable[str]  # the tables of one side only
    objects: Collection[Finding]  # the lost ones that belong to no table


def write_script(path: Path, target: Endpoint, faults: Faults) -> tuple[str, list[Finding]]:
    """Write the script. Return its summary, and the structure that it leaves lost."""
    with closing(Script(target)) as script:
        failed = {name: x for name, x in faults.tables.items() if x.outcome != Outcome.PASSED}
        added = {name: _add_rows(script, name, faults) for name in failed}
        for name in faults.unpaired:
            script.leave_out(name, "it is on one side only")

        def rows_of(name: str) -> RowsAfter:
            if (table := added.get(name, "")) is None:
                return RowsAfter(are_withheld=True)
            return RowsAfter(table in script.arranged, script.arranged.get(table, False))

        restorer = Restorer(engine_of(target).name, faults.tables, faults.job_for, rows_of)
        for name, one in failed.items():
            if one.problems:
                restorer.leave(one.load().lost, "its table has no verdict")
            else:
                restorer.add_table(name, one.load().lost)
        restorer.add_objects(faults.objects)
        parts = script.parts(
            "the target agree with the source", None if restorer.is_idle else restorer
        )
        with atomic_write(path) as file:
            file.writelines(part.encode() for part in parts)
        return script.summary("fault"), list(restorer.left)


def _add_rows(script: Script, name: str, faults: Faults) -> str | None:
    """Add a table's rows. Return the target's name, "" if none differs, or None if left out."""
    job, result = faults.job_for(name), faults.tables[name].load()
    shown = result.target.table or name
    try:
        if not result.problems:
            pages = _pages(job, faults.records_of(name))
            return script.add_table(job, pages) if result.tally.by_type else ""
        script.leave_out(shown, f"it has no verdict. {result.problems[0].message}")
    except (InputError, InconclusiveError) as error:
        script.leave_out(shown, error.message(redact=bool(job.rules.sensitive)))
    return None


def _pages(job: Job, records: Iterable[pa.Table]) -> Iterator[Page]:
    """Yield the broken keys, each once. The records of one key are adjacent."""
    [target] = job.targets.values()
    name = visible(target.table or "")
    keys = (key for key, _ in groupby(k for rows in records for k in rows["identity"].to_pylist()))
    while page := list(islice(keys, job.tuning.lookup_keys)):
        yield page, lambda _, shown: f"{name}, key {shown}"
