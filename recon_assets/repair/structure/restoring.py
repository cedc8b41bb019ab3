"""Writes the part of a repair script that restores the structure of a run's tables."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial

from recon_assets.compare.plan.precheck import precheck
from recon_assets.compare.runtime.shelf import Shelf
from recon_assets.compare.structure.matching import TableMatching, compare_sequences
from recon_assets.compare.structure.model import Finding, StructureResult
from recon_assets.engines.structure import ForeignKey, Structure
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.open_table import OpenTable
from recon_assets.repair.collecting import bare, is_whole, missing_rows
from recon_assets.repair.dialects import DIALECTS
from recon_assets.repair.structure.ddl import Guarded, TableDdl, refuse_if
from recon_assets.repair.structure.mysql import MysqlDdl
from recon_assets.repair.structure.porting import UNCERTAIN, Porter
from recon_assets.repair.structure.postgresql import PostgresDdl
from recon_assets.repair.structure.probes import ProbedTable
from recon_assets.repair.structure.table import (
    REPLACES,
    Parent,
    PendingKey,
    RowsAfter,
    TableRestorer,
    UniqueKey,
    loss_of,
    moved_to,
    next_value,
    title_of,
    unique_keys,
)
from recon_assets.repair.table import NoStatementError
from recon_assets.spec import names
from recon_assets.spec.request import Endpoint, Rules
from recon_assets.spec.structure import Aspect, Waivers
from recon_assets.support.errors import InconclusiveError, InputError
from recon_assets.support.visible import visible

_DDL: dict[str, type[TableDdl]] = {"postgresql": PostgresDdl, "mysql": MysqlDdl}
_RESTORABLE = {
    *(Aspect.NOT_NULL, Aspect.DEFAULT, Aspect.PRIMARY_KEY, Aspect.UNIQUE, Aspect.COLLATION),
    *(Aspect.FOREIGN_KEY, Aspect.INDEX, Aspect.SEQUENCE),
}
_NOT_OF_THIS_KIND = "Recon restores only NOT NULL, defaults, keys, indexes and sequences"
_NOT_IN_THIS_ENGINE = "Recon restores structure only in PostgreSQL and MySQL"
_PARENTS_KEPT = 64


@dataclass
class Restorer:
    """Collects the DDL of each table, and accounts for every finding. The DDL waits on disk."""

    engine: str  # the target's
    tables: Collection[str]  # of the run
    job_for: Callable[[str], Job]
    rows_of: Callable[[str], RowsAfter]  # asked once the rows' repairs are decided
    left: dict[Finding, str] = field(default_factory=dict)  # what stays lost, and why

    def __post_init__(self) -> None:
        self._shelf = Shelf()
        self._written: list[Callable[[], list[Guarded]]] = []
        self._pending: list[Callable[[], list[PendingKey]]] = []
        self._new_keys: set[UniqueKey] = set()
        self._parent_in_run = lru_cache(_PARENTS_KEPT)(self._read_parent)

    @property
    def is_idle(self) -> bool:
        """True if no structure was lost."""
        return not (self.left or self._written)

    def add_table(self, name: str, lost: Collection[Finding]) -> None:
        if wanted := self._restorable(lost):
            job = bare(self.job_for(name))
            with self._or_left(wanted, job), _opened(job) as sides:
                refuse_if(job.rules.sensitive, "a definition can hold a sensitive value")
                self._restore(name, job, sides, wanted)

    def leave(self, lost: Iterable[Finding], reason: str) -> None:
        self.left |= dict.fromkeys(lost, reason)

    def add_objects(self, lost: Collection[Finding]) -> None:
        """Restore the sequences that no column draws on. Other objects of no table stay lost."""
        self.leave(lost, _NOT_OF_THIS_KIND)
        wanted = self._restorable([x for x in lost if x.kind == Aspect.SEQUENCE and not x.table])
        if wanted and self.tables:
            job = bare(self.job_for(next(iter(self.tables))))
            with self._or_left(wanted, job), _opened(job) as sides:
                self._restore_sequences(job, sides, wanted)

    def statements(self) -> Iterator[tuple[str, str]]:
        """Yield the title and the text of each statement. Foreign keys follow all other keys."""
        for load in self._written:
            yield from ((one.title, _DDL[self.engine].text(one)) for one in load())
        for load_keys in self._pending:
            for finding, ddl, needs in load_keys():
                if needs and needs not in self._new_keys:
                    self.left[finding] = "the table that it refers to has no unique key for it"
                else:
                    del self.left[finding]
                    yield ddl.title, _DDL[self.engine].text(ddl)

    def refusals(self) -> Iterator[tuple[str, str]]:
        return ((title_of(finding), reason) for finding, reason in self.left.items())

    def _restorable(self, lost: Collection[Finding]) -> list[Finding]:
        self.leave(lost, _NOT_OF_THIS_KIND if self.engine in _DDL else _NOT_IN_THIS_ENGINE)
        return [one for one in lost if one.kind in _RESTORABLE and self.engine in _DDL]

    @contextmanager
    def _or_left(self, wanted: Collection[Finding], job: Job) -> Iterator[None]:
        try:
            yield
        except NoStatementError as reason:
            self.leave(wanted, str(reason))
        except (InputError, InconclusiveError) as error:
            self.leave(wanted, _reason(error, job))

    def _restore(self, name: str, job: Job, sides: Porter, lost: list[Finding]) -> None:
        source, target = sides.source, sides.target
        renamed = job.renamed.get(name, {})

        def matching(structure: Structure) -> TableMatching:
            tables, structures = (source.table, target.table), (source.structure, structure)
            return TableMatching(tables, structures, list(sides.pairs.values()), renamed)

        ddl = _DDL[self.engine](target)
        parent_of = partial(self._parent, name, job, sides)
        table = TableRestorer(sides, ddl, self._rows(name, job), matching, parent_of)
        ended, started = table.restore(lost)
        self._written.append(self._shelf.put(list(ddl.written())))
        self._pending.append(
            self._shelf.put(list({x.finding: x for x in table.foreign_keys}.values()))
        )
        had = unique_keys(target.sql_name, target.structure)
        self._new_keys |= {*unique_keys(target.sql_name, table.after)} - {*had}
        for one in lost:
            self.left[one] = table.obstacles.get(
                loss_of(one), REPLACES if one.target else UNCERTAIN
            )
        for one in ended:
            del self.left[one]
        result = StructureResult(lost=[replace(one, table=lost[0].table) for one in started])
        for one in result.waiving(Waivers(job.rules.profile.waive).about).lost:
            self.left[one] = f"it comes back only in part: {one.why or REPLACES}"

    def _restore_sequences(self, job: Job, sides: Porter, lost: list[Finding]) -> None:
        opened = job.database_of("source"), job.database_of("target")
        source, target = (side.database.inventory() if side else None for side in opened)
        if not (source and target):
            raise NoStatementError("the source is being written to")
        own, copies = source.sequences_by_name, target.sequences_by_name
        ddl = _DDL[self.engine](sides.target)
        for finding in lost:
            with self._or_left([finding], job):
                counter, copy = own[finding.name or ""], copies.get(finding.name or "")
                refuse_if(counter.schema, "it is in another schema")
                wanted = next_value(counter, copy.limit if copy else None)
                if copy:
                    refuse_if(copy.step != counter.step, REPLACES)
                    made = moved_to(copy, wanted)
                    ddl.advance(title_of(finding), replace(copy, column=""), wanted)
                else:
                    refuse_if(finding.target, REPLACES)
                    made = ddl.add_sequence(title_of(finding), counter)
                alone = replace(source, sequences=[counter]), replace(target, sequences=[made])
                refuse_if(compare_sequences(*alone, is_live=False).lost, REPLACES)
                del self.left[finding]
        self._written.append(self._shelf.put(list(ddl.written())))

    def _rows(self, name: str, job: Job) -> RowsAfter:
        return replace(self.rows_of(name), is_complete=partial(is_whole, self.job_for(name)))

    def _parent(self, name: str, job: Job, child: Porter, key: ForeignKey) -> Parent:
        """Open the table that a foreign key refers to, which need not be one of the run's."""
        own = child.source.structure
        if key.table == own.name:
            return Parent(child, self._rows(name, job))
        spellings = (f"{own.schema}.{key.table}", key.table) if job.rules.many_tables else ()
        found = [x for x in spellings if x in self.tables] or [
            table for x in spellings for table in names.matches(x, self.tables)
        ]
        try:
            if found:
                return self._parent_in_run(found[0])
            outside = _job_of_parent(job, child, key)
            with _opened(outside) as sides:
                return Parent(
                    sides, RowsAfter(is_complete=cache(lambda: not missing_rows(outside)))
                )
        except (InputError, InconclusiveError) as error:
            raise NoStatementError(
                f"its parent cannot be compared. {_reason(error, job)}"
            ) from None

    def _read_parent(self, name: str) -> Parent:
        with _opened(job := bare(self.job_for(name))) as sides:
            return Parent(sides, self._rows(name, job))


@contextmanager
def _opened(job: Job) -> Iterator[Porter]:
    [endpoint] = job.targets.values()
    with (
        closing(OpenTable(job.source, job.database_of("source"))) as source,
        closing(OpenTable(endpoint, job.database_of("target"), beside=source)) as copy,
    ):
        checked = precheck(source.table, copy.table, job.rules, endpoint.mapping)
        for problem in checked.problems:
            raise InconclusiveError(problem.code, problem.message)
        own, other = (ProbedTable.of(x.table, DIALECTS.get(x.engine.name)) for x in (source, copy))
        yield Porter(own, other, {pair.name: pair for pair in checked.stored})


def _job_of_parent(job: Job, child: Porter, key: ForeignKey) -> Job:
    """Return a job that compares only the columns that a foreign key refers to."""
    [(name, target)] = job.targets.items()
    schema, _, table = key.table.rpartition(".")

    def beside(endpoint: Endpoint, own: ProbedTable) -> Endpoint:
        place = schema or (
            own.structure.schema if endpoint.schema or "." in str(endpoint.table) else None
        )
        return replace(endpoint, table=table, schema=place or None, where=None, mapping={})

    targets: Mapping[str, Endpoint] = {name: beside(target, child.target)}
    rules = Rules(key=key.referred, columns=key.referred)
    return Job(beside(job.source, child.source), targets, rules, job.tuning)


def _reason(error: InputError | InconclusiveError, job: Job) -> str:
    return visible(error.message(redact=bool(job.rules.sensitive)).rstrip("."))
