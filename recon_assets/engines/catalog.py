"""Finding the table that a user named among those that a database has."""

from collections.abc import Mapping
from typing import TypeVar

from recon_assets import names
from recon_assets.errors import InputError

T = TypeVar("T")


def find_table(wanted: str | None, tables: Mapping[str, T], database: str) -> T:
    if wanted is None:
        choice = f"It has: {names.listed(tables)}." if tables else "It has no tables."
        raise InputError(f"Name a table of {database} with --table or --target-table. {choice}")
    found = names.matches(wanted, tables)
    if len(found) != 1:
        problem = "more than one table like" if found else "no table"
        raise InputError(f"{database} has {problem} {wanted!r}. {names.suggestion(wanted, tables)}")
    return tables[found[0]]
