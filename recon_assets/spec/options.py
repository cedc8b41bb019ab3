"""Builds the parts of a request from an ad-hoc comparison's flags or Python arguments."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from enum import StrEnum
from itertools import cycle
from typing import Any, TypeVar

from recon_assets.spec.folder import project_folder, resource_files, yaml_files
from recon_assets.spec.option import Option
from recon_assets.spec.profile import Profile
from recon_assets.spec.profile_files import SHIPPED, find_profile
from recon_assets.spec.request import DEFAULT_SCHEMA, Endpoint
from recon_assets.spec.type_names import Cast
from recon_assets.spec.value_rule import NO_RULE, ValueRule
from recon_assets.support.errors import InputError

T = TypeVar("T")
Choice = TypeVar("Choice", bound=StrEnum)


class Options:
    """Every option of a comparison."""

    table = Option()
    target_table = Option(spec="{} in the target", key="table")
    tables = Option(spec=None, commas=True)
    exclude_table = Option(spec=None, commas=True)
    schema = Option()
    target_schema = Option(spec="{} in the target", key="schema")
    query = Option()
    target_query = Option(spec="{} in the target", key="query")
    key = Option(commas=True)
    columns = Option(commas=True)
    exclude = Option(commas=True)
    mapping = Option("--map", spec="{} in the target", key="mapping", commas=True)
    where = Option()
    target_where = Option(spec="{} in the target", key="where")
    since = Option(spec=None)
    sample = Option(spec=None)
    fail_fast = Option(spec=None, switch=True)
    casts = Option("--cast", commas=True)
    mode = Option()
    order_by = Option(commas=True)
    group_by = Option(commas=True)
    measures = Option(commas=True)
    version_column = Option()
    deleted = Option()
    profile = Option(key="equality")
    abs_tol = Option(spec=None, commas=True)
    rel_tol = Option(spec=None, commas=True)
    digest = Option()
    rollup = Option()
    structure = Option(switch=True)
    shared_only = Option(spec=None, switch=True)
    settle = Option()
    explain = Option(spec=None, switch=True)
    breaks_out = Option(spec=None)
    report = Option(spec=None)
    evidence = Option(spec=None)
    repair_out = Option(spec=None)
    digests_out = Option(spec=None)
    jobs = Option()
    range_rows = Option()
    pushdown = Option()
    memory = Option()
    resume = Option(spec=None)
    incremental = Option()
    fresh = Option(spec=None, switch=True)
    executor = Option(spec=None)
    delimiter = Option(spec="{} in its resource")
    encoding = Option(spec="{} in its resource")
    decimal_mark = Option(spec="{} in its resource")
    date_order = Option(spec="{} in its resource")
    sheet = Option(spec="{} in its resource")
    header = Option(spec="{} in its resource")
    escape = Option(spec="{} in its resource")
    extended_json = Option(spec="{} in its resource", switch=True)


class Executor(StrEnum):
    THREADS = "threads"
    SPARK = "spark"


def endpoint(location: str, saved: Mapping[str, Any], **relation: Any) -> Endpoint:
    """Build the endpoint for a URL, a path or a resource's name. `saved` holds file options."""
    if not location.strip():
        raise InputError("A location is empty. Is an environment variable not set?")
    found, project = Endpoint(location), project_folder()
    if path := resource_files(project).get(location):
        from recon_assets.spec.project import load_resource  # loads pydantic

        found = load_resource(path).endpoint(location, project)
    given = {name: value for name, value in saved.items() if value is not None}
    return replace(found, file_options=replace(found.file_options, **given), **relation)


def schemas(source: str | None, target: str | None) -> tuple[str | None, str | None]:
    """Return each side's schema. Once one is named, the other side is a single schema too."""
    if source is None and target is None:
        return None, None
    source = source or DEFAULT_SCHEMA
    return source, source if target is None else target


def tables(
    source: Sequence[str], target: Sequence[str], patterns: Sequence[str]
) -> list[tuple[str, str]]:
    """Pair each named table with its name in the target. An empty name means none was given."""
    if patterns and (source or target):
        raise InputError("--tables pairs tables by name. Drop --table and --target-table.")
    named = source or [""]
    copies = target or named
    if len(named) not in (1, len(copies)):
        raise InputError("Give --target-table once for each table, in the order of --table.")
    return list(dict.fromkeys((name, copy or name) for name, copy in zip(cycle(named), copies)))


def profile(given: str | os.PathLike[str] | Mapping[str, Any]) -> Profile:
    """Find a profile by its name or path, or build one from the keys of a profile's file."""
    if not isinstance(given, Mapping):
        return find_profile(os.fspath(given), project_folder())
    from recon_assets.spec import yaml_file  # loads pydantic

    own = yaml_file.validate({"name": "custom", "version": 1, **given}, Profile, "--profile")
    if own.name in (file.stem for file in yaml_files(SHIPPED)):
        raise InputError(f"{own.name!r} is a shipped profile. Give this one another name.")
    return own.over(profile(own.extends)) if own.extends else own


def once(given: Sequence[T] | None, flag: str) -> T | None:
    """Return the one value of a flag. Two values are an error, so that none is silently dropped."""
    if len(set(given or ())) > 1:
        raise InputError(f"{flag} is given more than once. Give it one value.")
    return given[0] if given else None


def parsed(parse: Callable[[str], T], given: object, flag: str) -> T | None:
    """Parse an option's value, if it was given. `parse` raises `ValueError` with what is wrong."""
    try:
        return None if given is None else parse(str(given))
    except ValueError as error:
        raise InputError(f"{flag} {error}.") from None


def chosen(choices: type[Choice], given: str | None, flag: str) -> Choice | None:
    if given is not None and given not in list(choices):
        what = flag.lstrip("-").replace("-", " ")
        raise InputError(f"There is no {what} {given!r}. Choose from {', '.join(choices)}.")
    return None if given is None else choices(given)


def column_rules(
    casts: Mapping[str, str], absolute: Mapping[str, object], relative: Mapping[str, object]
) -> dict[str, ValueRule]:
    """Build each column's rule from `--cast`, `--abs-tol` and `--rel-tol`."""
    found: dict[str, ValueRule] = {}
    for name, kind in casts.items():
        if kind not in list(Cast):
            raise InputError(f"--cast {name}={kind}: choose from {', '.join(Cast)}.")
        found[name] = ValueRule(cast=Cast(kind))
    for flag, given in (("--abs-tol", absolute), ("--rel-tol", relative)):
        for name, limit in given.items():
            found[name] = found.get(name, NO_RULE) | _tolerance(flag, name, str(limit))
    return found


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
