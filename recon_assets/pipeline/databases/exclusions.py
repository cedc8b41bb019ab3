"""Decides whether each name in `--exclude` means tables or columns, as it may not mean both."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from recon_assets.compare.plan.column_names import is_a_loaders
from recon_assets.pipeline.databases.options import TableOptions
from recon_assets.pipeline.databases.pairing import Databases
from recon_assets.pipeline.job import Job
from recon_assets.pipeline.open_table import open_for_inspection
from recon_assets.spec import names
from recon_assets.support.errors import InconclusiveError, InputError


def exclude_tables(job: Job, databases: Databases) -> tuple[Job, Databases]:
    """Leave out the tables that `--exclude` matches, and keep its other names for columns.

    A name that matches a column too is refused, unless all that it matches was added by a loader.
    """
    tables_of = {name: found for name in job.rules.exclude if (found := databases.like([name]))}
    if not tables_of:
        return job, databases
    for_columns = set(job.rules.exclude) - tables_of.keys()
    for name, table, column in _columns_like(tables_of, TableOptions(job, databases)):
        if not all(map(is_a_loaders, (column, *tables_of[name]))):
            raise InputError(
                f"--exclude matches both the table {min(tables_of[name])!r} and the column "
                f"{column!r} of {table!r}. Leave out the table with --exclude-table "
                f"{names.as_argument(name)}, or the column with --exclude "
                f"{names.as_argument(f'{table}.{column}')}."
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
