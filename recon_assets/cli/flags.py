"""Parse and check the values of command-line flags."""

from csv import reader as csv_reader
from typing import Annotated

import typer

from recon_assets.spec import options, request
from recon_assets.spec.options import Executor as Executor
from recon_assets.spec.options import memory_from
from recon_assets.spec.options import once as once
from recon_assets.support.errors import InputError

Listed = list[str] | None

_LOCATION = "A database URL, a file, folder or glob, or the name of a resource."
Source = Annotated[str, typer.Argument(metavar="SOURCE", help=_LOCATION)]
Target = Annotated[str, typer.Argument(metavar="TARGET", help="The copy, given the same way.")]
Tables = Annotated[Listed, typer.Option(metavar="A,B*", help="Only the tables that match.")]
ExcludeTable = Annotated[
    Listed, typer.Option(metavar="A,B*", help="Leave out the tables that match.")
]
Schema = Annotated[Listed, typer.Option(metavar="NAME", help="The schema that holds the tables.")]
TargetSchema = Annotated[
    Listed, typer.Option(metavar="NAME", help="The target's, if its name differs.")
]
Memory = Annotated[
    str | None, typer.Option(metavar="SIZE", help="For the whole process. [default: 500MB]")
]
Where = Annotated[Executor, typer.Option(help="What runs the ranges.")]


def names(given: Listed, flag: str) -> tuple[str, ...]:
    """Split comma-separated names. A name that holds a comma goes in double quotes."""
    rows = csv_reader(given or [], skipinitialspace=True)
    found = tuple(name for row in rows for name in row if name.strip())
    if given and not found:
        raise InputError(f"{flag} is empty. Give it names, or leave it out.")
    return found


def assignments(given: Listed, flag: str, example: str) -> dict[str, str]:
    found = {}
    for item in names(given, flag):
        name, _, value = item.rpartition("=")
        if not name or not value or name in found:
            raise InputError(
                f"{flag} takes each column once, as in {flag} {example}, and not {item!r}."
            )
        found[name] = value.strip()
    return found


def deleted(given: Listed) -> dict[str, tuple[str, ...]]:
    """Return the values that mean deleted, by column."""
    found: dict[str, tuple[str, ...]] = {}
    for column, _, listed in (one.partition("=") for one in given or ()):
        values = names([listed] if listed else None, "--deleted")
        once([found.setdefault(column, values), values], "--deleted")
    return found


def schemas(source: Listed, target: Listed) -> tuple[str | None, str | None]:
    return request.schemas(once(source, "--schema"), once(target, "--target-schema"))


def tables(source: Listed, target: Listed, patterns: Listed) -> list[tuple[str, str]]:
    return options.tables(source or (), target or (), patterns or ())


def memory(given: str | None) -> int | None:
    return options.parsed(memory_from, given, "--memory")
