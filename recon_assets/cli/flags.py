"""What was typed after a flag, as the values of a request."""

from collections.abc import Mapping
from csv import reader as csv_reader
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from recon_assets.errors import InputError
from recon_assets.spec.folder import project_folder, resource_files
from recon_assets.spec.profile import Deleted
from recon_assets.spec.request import Endpoint, delimiter_from, memory_from
from recon_assets.spec.value_rule import Cast, ValueRule

Listed = list[str] | None


class Executor(StrEnum):
    THREADS = "threads"
    SPARK = "spark"


Memory = Annotated[
    str | None, typer.Option(metavar="SIZE", help="For the whole process. [default: 500MB]")
]
Where = Annotated[Executor, typer.Option(help="What runs the ranges.")]


def names(given: Listed, flag: str) -> tuple[str, ...]:
    """Names with commas between them. One that holds a comma goes in double quotes."""
    rows = csv_reader(given or [], skipinitialspace=True)
    found = tuple(name for row in rows for name in row if name.strip())
    if given and not found:
        raise InputError(f"{flag} is empty. Give it column names, or leave it out.")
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


def column_rules(casts: Listed, absolute: Listed, relative: Listed) -> dict[str, ValueRule]:
    rules: dict[str, ValueRule] = {}
    for name, kind in assignments(casts, "--cast", "branch=integer").items():
        if kind not in list(Cast):
            raise InputError(f"--cast {name}={kind}: choose from {', '.join(Cast)}.")
        rules[name] = ValueRule(cast=Cast(kind))
    for flag, given in (("--abs-tol", absolute), ("--rel-tol", relative)):
        for name, limit in assignments(given, flag, "amount=0.01").items():
            rules[name] = rules.get(name, ValueRule()) | _tolerance(flag, name, limit)
    return rules


def deleted(given: str | None) -> Deleted | None:
    column, _, values = (given or "").partition("=")
    return Deleted(column, names([values] if values else None, "--deleted")) if given else None


def endpoint(location: str, saved: Mapping[str, Any], **relation: Any) -> Endpoint:
    if not location.strip():
        raise InputError("A location is empty. Is an environment variable not set?")
    found, project = Endpoint(location), project_folder()
    if path := resource_files(project).get(location):
        from recon_assets.spec.project import load_resource

        found = load_resource(path).endpoint(location, project)
    given = {name: value for name, value in saved.items() if value is not None}
    return replace(found, saved=replace(found.saved, **given), **relation)


def memory(given: str | None) -> int | None:
    try:
        return None if given is None else memory_from(given)
    except ValueError as error:
        raise InputError(f"--memory {error}.") from None


def delimiter(given: str | None) -> str | None:
    try:
        return None if given is None else delimiter_from(given)
    except ValueError as error:
        raise InputError(f"--delimiter {error}.") from None


def check_output(path: Path, flag: str, *sides: Endpoint) -> None:
    from recon_assets.pipeline.table_files import check_table_file

    check_table_file(path)
    check_apart(path, flag, *sides)


def check_apart(path: Path, flag: str, *sides: Endpoint) -> None:
    from recon_assets.engines.locations import reads_from

    if any(reads_from(side, path) for side in sides):
        raise InputError(
            f"{flag} {path} would write into the data being compared. Name another file."
        )


def _tolerance(flag: str, name: str, limit: str) -> ValueRule:
    try:
        if flag == "--rel-tol":
            return ValueRule(rel_tol=Decimal(limit))
        return (
            ValueRule(time_tol=limit) if limit[-1:].isalpha() else ValueRule(abs_tol=Decimal(limit))
        )
    except InvalidOperation:
        raise InputError(f"{flag} {name}={limit} needs a number, such as 0.01.") from None
    except ValueError as error:
        raise InputError(f"{flag} {name}={limit} {error}.") from None
