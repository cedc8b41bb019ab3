"""Works out which options of a run over several tables apply to each table.

A column is named as `column`, for every table, or as `table.column`, for that one.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

from recon_assets.compare.plan.column_names import is_a_loaders
from recon_assets.pipeline.databases.pairing import Databases, open_databases
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.open_table import open_for_inspection
from recon_assets.spec import names
from recon_assets.spec.option import Option, once
from recon_assets.spec.options import Options
from recon_assets.spec.profile import Measure, SkipRows
from recon_assets.spec.structure import Waivers
from recon_assets.spec.value_rule import NO_RULE, ValueRule
from recon_assets.support.errors import InconclusiveError, InputError

_Split = tuple[set[str], str] | None  # the tables that a name is qualified by, and the column


@contextmanager
def open_tables(job: Job) -> Iterator["TableOptions | None"]:
    """Open a job's two databases and choose their tables. Give None if the job is of one table."""
    [target] = job.targets.values()
    with open_databases(job.source, target, job.rules, job.choice) as databases:
        if not databases:
            once(job.versions, Options.version_column)
            once(job.markers, Options.deleted)
            yield None
            return
        if not job.choice.named:
            job, databases = _exclude_tables(job, databases)
        tables = TableOptions(job, databases)
        if not job.choice:
            tables.check_qualified()
        yield tables


class TableOptions:
    """The options of a run over several tables.

    `job` is the template for every table.
    """

    def __init__(self, job: Job, databases: Databases) -> None:
        self.job, self.databases = job, databases
        self._markers = job.markers or list(filter(None, [job.rules.profile.deleted]))
        self.waivers = Waivers(job.rules.profile.waive)
        tables = dict.fromkeys([*databases.pairs, *databases.pairs.values()])
        self._split = cache(partial(_split, tables=tables))

    @cached_property
    def renamed(self) -> dict[str, str]:
        """See `Databases.renamed`."""
        [target] = self.job.targets.values()
        scopes = map(self.scope, self.databases.pairs if target.mapping else ())
        return self.databases.renamed({own.table: own.mapping(target.mapping) for own in scopes})

    def scope(self, table: str) -> "TableScope":
        return TableScope(table, self.databases.pairs[table], self._split)

    def job_for(self, table: str) -> Job:
        """Return the job for one table, with only the options that apply to it."""
        rules, [target], own = self.job.rules, self.job.targets.values(), self.scope(table)
        columns: dict[str, ValueRule] = {}
        for name, column in own.columns(rules.profile.columns).items():
            columns[column] = columns.get(column, NO_RULE) | rules.profile.columns[name]
        markers = {marker.column: marker for marker in self._markers}
        marker = own.only(markers, Options.deleted)
        version = own.only(self.job.versions, Options.version_column)
        profile = replace(
            rules.profile,
            columns=columns,
            order_by=own.names(rules.profile.order_by or ()) or None,
            group_by=own.names(rules.profile.group_by or ()) or None,
            measures=own.measures(rules.profile.measures or ()) or None,
            source_skip_rows=own.rows(rules.profile.source_skip_rows or ()) or None,
            target_skip_rows=own.rows(rules.profile.target_skip_rows or ()) or None,
            deleted=replace(markers[marker[0]], column=marker[1]) if marker else None,
            waive=self.waivers.about(table),
        )
        rules = replace(
            rules,
            key=own.names(rules.key),
            columns=own.names(rules.columns),
            exclude=tuple(own.column(name) or name for name in rules.exclude),  # or a field's path
            version_column=version[1] if version else None,
            profile=profile,
            many_tables=True,
            required=frozenset(own.mapping(target.mapping)),
            structure=rules.structure and table not in self.databases.source_views,
        )
        mapping = own.mapping(target.mapping)
        sides = self.databases.sides
        return Job(
            sides["source"].endpoint_of(table),
            {table: replace(sides["target"].endpoint_of(own.copy), mapping=mapping)},
            rules,
            self.job.tuning,
            evidence=self.job.evidence,
            renamed={table: self.renamed},
            databases={table: sides},
            incremental=self.job.incremental,
        )

    def optional_names(self) -> dict[str, Option | str]:
        """Return the column names that a table need not have, each with the option that gave it."""
        rules = self.job.rules
        return {
            **dict.fromkeys(rules.profile.columns, "a cast, tolerance or rule"),
            **dict.fromkeys((marker.column for marker in self._markers), Options.deleted),
            **dict.fromkeys(rules.profile.measured, Options.measures),
            **dict.fromkeys(self.job.versions, Options.version_column),
            **dict.fromkeys(rules.exclude, Options.exclude),
        }

    def check_qualified(self) -> None:
        """Require `table.column` in the options that are unlikely to suit every table."""
        if self.databases.has_a_folder:  # whose files declare no key, so one name may serve all
            return
        rules, [target] = self.job.rules, self.job.targets.values()
        given = {
            Options.key: rules.key,
            Options.columns: rules.columns,
            Options.mapping: target.mapping,
            Options.order_by: rules.profile.order_by or (),
            Options.group_by: rules.profile.group_by or (),
        }
        for option, columns in given.items():
            for name in (name for name in columns if not self._split(name)):
                raise InputError(
                    f"{option} is for one table, and {name!r} names none. Write TABLE.COLUMN, or "
                    f"name the table with {Options.table}."
                )


@dataclass(frozen=True)
class TableScope:
    """Resolves column names for one of the paired tables, which either side's name can qualify."""

    table: str
    copy: str
    split: Callable[[str], _Split]

    def column(self, name: str) -> str | None:
        """Return the column that a name means in this table, or None if it names another table."""
        if not (parts := self.split(name)):
            return name
        return parts[1] if {self.table, self.copy} & parts[0] else None

    def columns(self, given: Iterable[str]) -> dict[str, str]:
        """Map each name that applies to this table to its column. Unqualified names come first."""
        found = {name: column for name in given if (column := self.column(name))}
        return dict(sorted(found.items(), key=lambda item: item[0] != item[1]))

    def mapping(self, given: Mapping[str, str]) -> dict[str, str]:
        own = self.columns(given).items()
        return {column: self.column(given[name]) or given[name] for name, column in own}

    def names(self, given: Iterable[str]) -> tuple[str, ...]:
        return tuple(filter(None, map(self.column, given)))

    def measures(self, given: Iterable[str]) -> tuple[str, ...]:
        return tuple(
            str(Measure(total, own))
            for total, name in map(Measure.parse, given)
            if (own := name and self.column(name)) or not name
        )

    def rows(self, given: SkipRows) -> SkipRows:
        own = (row for row in given if all(map(self.column, row)))
        return tuple(
            {column: row[name] for name, column in self.columns(row).items()} for row in own
        )

    def only(self, given: Iterable[str], option: Option) -> tuple[str, str] | None:
        """Return the one name that applies, with its column. A qualified name beats a bare one."""
        found = list(self.columns(given).items())
        found = [(name, column) for name, column in found if name != column] or found
        if len(found) > 1:
            raise InputError(f"{option} names several columns of {self.table}. Give it one.")
        return found[0] if found else None


def _split(name: str, tables: Collection[str]) -> _Split:
    """Split `table.column` into the tables that match and the column. Either can hold dots too."""
    for dot in reversed([place for place, c in enumerate(name) if c == "."]):
        if found := names.like(name[:dot], tables):
            return set(found), name[dot + 1 :]
    return None


def _exclude_tables(job: Job, databases: Databases) -> tuple[Job, Databases]:
    """Leave out the tables that `exclude` matches, and keep its other names for columns.

    A name that matches a column too is refused, unless a loader added everything that it matches.
    """
    tables_of = {name: found for name in job.rules.exclude if (found := databases.like([name]))}
    if not tables_of:
        return job, databases
    for_columns = set(job.rules.exclude) - tables_of.keys()
    for name, table, column in _columns_like(tables_of, TableOptions(job, databases)):
        if not all(map(is_a_loaders, (column, *tables_of[name]))):
            raise InputError(
                f"{Options.exclude} matches both the table {min(tables_of[name])!r} and the column "
                f"{column!r} of {table!r}. Leave out the table with {Options.exclude_table(name)}, "
                f"or the column with {Options.exclude(f'{table}.{column}')}."
            )
        for_columns.add(name)
    rules = replace(job.rules, exclude=tuple(n for n in job.rules.exclude if n in for_columns))
    return replace(job, rules=rules), databases.without(set().union(*tables_of.values()))


def _columns_like(
    tables_of: Mapping[str, set[str]], options: TableOptions
) -> Iterator[tuple[str, str, str]]:
    """Yield each of these names with each table and column that it matches."""
    databases, excluded = options.databases, set[str]().union(*tables_of.values())
    for table in databases.pairs:
        columns = _columns(databases, table, read_documents=table not in excluded)
        for name in tables_of:
            found = names.like(options.scope(table).column(name) or name, columns)
            yield from ((name, table, column) for column in found)


def _columns(databases: Databases, table: str, *, read_documents: bool) -> list[str]:
    """Return the columns of a pair of tables. Documents must be read to find their fields."""
    sides, found = databases.sides, list[str]()
    ends = sides["source"].endpoint_of(table), sides["target"].endpoint_of(databases.pairs[table])
    # A table that cannot be read is excluded, or is reported in its own result.
    with suppress(InputError, InconclusiveError), open_for_inspection(*ends, sides) as pair:
        for one in pair:
            documents = one.as_documents() if read_documents else None
            found += (c.name for c in (documents.survey([]).others if documents else one.columns))
    return list(dict.fromkeys(found))
