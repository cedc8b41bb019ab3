"""Collects the repairs of each table, from a fresh read of its broken keys.

A comparison may have seen only some rows, and a repair must not harm the others. So each key is
also looked up with no filter, and a table with no key is compared whole before it loses a row.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from recon_assets.compare.breaks.key_lookup import Lookup
from recon_assets.compare.breaks.model import BreakType
from recon_assets.compare.plan.accounts import obstacles
from recon_assets.compare.plan.model import SideName
from recon_assets.compare.plan.precheck import precheck
from recon_assets.engines.protocol import Table
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.open_table import OpenTable
from recon_assets.pipeline.stages import reconcile
from recon_assets.repair import inheritance
from recon_assets.repair.changes import RowChange, changes
from recon_assets.repair.dialects import DIALECTS, RepairDialect
from recon_assets.repair.inheritance import Relatives
from recon_assets.repair.links import token
from recon_assets.repair.order import RepairOrder
from recon_assets.repair.side_effects import SideEffects, TableName, WriteEvent
from recon_assets.repair.sql import RepairSql
from recon_assets.repair.statements import Repairer
from recon_assets.repair.table import TargetTable, answer
from recon_assets.spec.profile import Mode
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InconclusiveError, InputError

Titles = Callable[[bytes, str], str]  # gives a statement's title from its key, encoded and shown
Page = tuple[Sequence[bytes], Titles]

_OUTSIDE_THE_FILTER: dict[WriteEvent, str] = {
    "INSERT": "the target has this key outside the filter",
    "UPDATE": "the source has the target's row outside the filter",
    "DELETE": "the source has this key outside the filter",
}


class _Opened(NamedTuple):
    """An open source table, and the `Repairer` of the open target table."""

    source: OpenTable
    repairer: Repairer


class _Added(NamedTuple):
    """A repair that was made under a filter."""

    number: int
    event: WriteEvent
    row: bytes  # a token for the row's values


class Collector:
    """Adds the repairs of one target's tables to a `RepairOrder`."""

    def __init__(self, dialect: RepairDialect, order: RepairOrder) -> None:
        self._sql, self._order = RepairSql(dialect), order
        self.effects: SideEffects | None = None  # of the target, read with its first table
        self._source_effects: dict[str, SideEffects] = {}  # by the source's location

    def add(self, job: Job, pages: Iterable[Page]) -> tuple[Repairer, bool]:
        """Add the repairs of a job's one target. If that fails, none of them is kept.

        Return the table's repairer, and whether any row is missing.
        """
        if not _reads_stored_rows(job):
            raise InputError(
                "A repair needs rows as they are stored: mode keyed_bag or bag, with no `deleted`."
            )
        job, start, repairer = bare(job), self._order.last_number(), None
        try:
            for page in pages:
                repairer = self._add_page(job, page)
            repairer = repairer or self._add_page(job, ([], lambda _, shown: shown))
            events = self._order.events_after(start)
            if "DELETE" in events and (why := _obstacle_to_deletes(job, repairer, events)):
                self._order.refuse_deletes_after(start, why)
        except (InputError, InconclusiveError):
            self._order.remove_after(start)
            raise
        return repairer, "INSERT" in events

    def _add_page(self, job: Job, page: Page) -> Repairer:
        keys, titles = page
        whole, added = _unfiltered(job), defaultdict[bytes, list[_Added]](list)
        with self._opened(job) as opened, closing(_changes(job, opened, keys)) as batches:
            for batch in batches:
                for change, number in zip(batch, self._add(opened, batch, titles), strict=True):
                    if whole:
                        added[change.key].append(_Added(number, change.event, _row_of(change)))
        if whole and added:
            with self._opened(whole) as unfiltered:
                if (
                    unfiltered.repairer.target.plan.key_types
                    != opened.repairer.target.plan.key_types
                ):
                    raise InconclusiveError(
                        "schema_drift", "The key has other types outside the filter."
                    )
                self._confirm(job, unfiltered, added, titles)
        return opened.repairer

    def _confirm(
        self, job: Job, unfiltered: _Opened, added: dict[bytes, list[_Added]], titles: Titles
    ) -> None:
        """Keep only the repairs whose rows are also broken when no filter applies.

        An INSERT is rewritten, since its guard must see every row. If both sides have the same
        filter and a row passes it on one side only, the two rows differ and get an UPDATE. A row
        outside the target's filter is updated only if its key is known to be unique.
        """
        is_one_filter, is_unique = _has_one_filter(job), unfiltered.repairer.links.key_is_unique

        def take(change: RowChange) -> _Added | None:
            """Remove and return the repair that this break confirms or replaces."""
            own, row = added[change.key], _row_of(change)
            if is_one_filter and change.copies == (1, 1) and len(own) == 1:
                return own.pop() if own[0].event != "INSERT" or is_unique else None
            # A row that is surplus with no filter may be overwritten.
            events = change.event, "UPDATE" if change.old else None
            if found := next((x for x in own if x.event in events and x.row == row), None):
                own.remove(found)
            return found

        with closing(_changes(job, unfiltered, list(added))) as batches:
            for batch in batches:
                again = []
                for change in batch:
                    taken = take(change)
                    if taken and taken.event != "UPDATE" and change.new:
                        self._order.remove(taken.number)
                        again.append(change)
                self._add(unfiltered, again, titles)
        for number, event, _ in chain.from_iterable(added.values()):
            self._order.refuse(number, _OUTSIDE_THE_FILTER[event])

    def _add(self, opened: _Opened, batch: Sequence[RowChange], titles: Titles) -> list[int]:
        """Add the repair of each change, and return their numbers."""
        target = opened.repairer.target
        repairs = list(map(opened.repairer.repair, batch))
        own = Relatives(target.table, target.name, target.effects)
        if own.exist() or own.partitioned_table():
            find = inheritance.obstacles if own.exist() else inheritance.partition_obstacles
            found = find(target, self._relatives_of(opened.source), batch)
            repairs = [
                replace(repair, obstacle=obstacle or repair.obstacle)
                for repair, obstacle in zip(repairs, found, strict=True)
            ]
        links = (link for repair in repairs if not repair.obstacle for link in repair.step.links)
        questions = (one for link in links for one in (link.question, link.only_if) if one)
        answers = answer(target.table, questions)
        return [
            self._order.add(titles(change.key, change.shown_key), repair, answers)
            for change, repair in zip(batch, repairs, strict=True)
        ]

    def _relatives_of(self, source: OpenTable) -> Relatives | None:
        """Return the source's inheritance tree, or None if the source is on another engine."""
        dialect, table, location = self._sql.dialect, source.table, source.endpoint.location
        if DIALECTS.get(source.engine.name) is not dialect or not (structure := table.structure()):
            return None
        if location not in self._source_effects:
            self._source_effects[location] = dialect.side_effects(table.records)
        name = TableName(structure.schema, structure.name)
        return Relatives(table, name, self._source_effects[location])

    @contextmanager
    def _opened(self, job: Job) -> Iterator[_Opened]:
        [endpoint] = job.targets.values()
        with (
            closing(OpenTable(job.source, job.database_of("source"))) as source,
            closing(OpenTable(endpoint, job.database_of("target"), beside=source)) as copy,
        ):
            if not (structure := copy.table.structure()):
                raise InputError(
                    f"{copy.table.label} is a view, or stores no rows of its own. Mend the tables "
                    "that it reads."
                )
            checked = precheck(source.table, copy.table, job.rules, endpoint.mapping)
            if not checked.plan:
                raise _no_verdict(checked.problems[0])
            self.effects = self.effects or self._sql.dialect.side_effects(copy.table.records)
            target = TargetTable(
                checked.plan, copy.table, structure, self.effects, self._sql, endpoint.where
            )
            yield _Opened(source, Repairer(source.table, target))
            # A row that seems to be surplus may be in a part of the source that was not read.
            tables: dict[SideName, Table] = {"source": source.table, "target": copy.table}
            for problem in obstacles({side: table.account() for side, table in tables.items()}):
                raise _no_verdict(problem)


def _changes(job: Job, opened: _Opened, keys: Sequence[bytes]) -> Generator[list[RowChange]]:
    target = opened.repairer.target
    if keys:
        lookup = Lookup(target.plan, (opened.source.table, target.table), keys, job.tuning)
        yield from changes(lookup, target.structure.not_null)


def bare(job: Job) -> Job:
    """Return a job that compares the rows once, with no window, and writes nothing."""
    databases = {} if job.rules.settle else job.databases  # settling has closed them
    rules = replace(job.rules, settle=None, structure=False, sample=None, fail_fast=False)
    if rules.window:
        rules = replace(rules, window=None, time_column=rules.window.column)
    return Job(job.source, job.targets, rules, job.tuning, databases=databases)


def _unfiltered(job: Job) -> Job | None:
    """Return the job without its filters and rows to skip, or None if it has neither."""
    [(name, target)], profile = job.targets.items(), job.rules.profile
    if not (job.source.where or target.where or _skips_rows(job)):
        return None
    profile = replace(profile, source_skip_rows=None, target_skip_rows=None)
    return replace(
        job,
        source=replace(job.source, where=None),
        targets={name: replace(target, where=None)},
        rules=replace(job.rules, profile=profile),
    )


def is_whole(job: Job) -> bool:
    """Return True if the job compares every row as it is stored."""
    rules = job.rules
    is_narrowed = rules.window or rules.sample or rules.fail_fast or rules.settle
    return _reads_stored_rows(job) and not (is_narrowed or _unfiltered(job))


def _reads_stored_rows(job: Job) -> bool:
    return job.rules.mode in (Mode.KEYED_BAG, Mode.BAG) and not job.rules.profile.deleted


def _skips_rows(job: Job) -> bool:
    return bool(job.rules.profile.source_skip_rows or job.rules.profile.target_skip_rows)


def _has_one_filter(job: Job) -> bool:
    [target] = job.targets.values()
    return job.source.where == target.where and not _skips_rows(job)


def _obstacle_to_deletes(
    job: Job, repairer: Repairer, events: Mapping[WriteEvent, int]
) -> str | None:
    if job.source.query and repairer.target.filter:  # so the query has a filter of its own
        return "the source's query may filter out a row that its table has"
    if not repairer.target.plan.keyed and missing_rows(job) > events.get("INSERT", 0):
        return "it may be the damaged form of a missing row that this script does not cover"
    return None


def missing_rows(job: Job) -> int:
    """Compare the whole table, and count the rows that the target lacks."""
    [result] = reconcile(_unfiltered(job) or job).values()
    if result.problems:
        raise _no_verdict(result.problems[0])
    return result.tally.by_type[BreakType.MISSING]


def _row_of(change: RowChange) -> bytes:
    return token(change.row.shown)


def _no_verdict(problem: Diagnostic) -> InconclusiveError:
    return InconclusiveError(problem.code, problem.message)
