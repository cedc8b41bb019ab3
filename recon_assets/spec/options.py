"""Builds the parts of a request from an ad-hoc comparison's flags or Python arguments."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal, InvalidOperation
from enum import StrEnum
from itertools import cycle
from typing import Any, TypeVar

from recon_assets.spec.folder import project_folder, yaml_files
from recon_assets.spec.option import Option
from recon_assets.spec.profile import (
    SHIPPED,
    Profile,
    find_profile,
)
from recon_assets.spec.value_rule import NO_RULE, Cast, ValueRule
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


class Pushdown(StrEnum):
    AUTO = "auto"
    ALWAYS = "always"
    NEVER = "never"


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


class FileEscape(StrEnum):
    BACKSLASH = "backslash"


@dataclass(frozen=True)
class FileOptions:
    """How a file was saved. What is left unset is detected."""

    delimiter: str | None = None
    encoding: str | None = None
    decimal_mark: DecimalMark | None = None
    date_order: DateOrder | None = None
    sheet: str | None = None
    # The header's row, counted from 1, or NO_HEADER.
    header: int | None = field(default=None, repr=False)
    escape: FileEscape | None = field(default=None, repr=False)
    extended_json: bool | None = field(default=None, repr=False)


NO_HEADER = 0


def header_from(given: object) -> int:
    spelled = {"first": "1", "none": "0"}.get(str(given).lower(), str(given).lstrip("0"))
    if not re.fullmatch(r"[0-9]{1,4}", spelled):
        raise ValueError("must be first, none, or the number of a row from 1 to 9999")
    return int(spelled)


def delimiter_from(given: str) -> str:
    """Parse a delimiter: one ASCII character, or the word `tab`."""
    character = "\t" if given in ("tab", "\\t") else given
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise ValueError("must be one ASCII character, or the word tab")
    return character


_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def duration_from(given: object) -> timedelta:
    match = re.fullmatch(r"([0-9]{1,6}) ?([smhd])", str(given))
    if not match:
        raise ValueError("must be a length of time such as 90s, 15m, 4h or 2d")
    return timedelta(**{_UNITS[match[2]]: int(match[1])})


def settle_from(given: object) -> timedelta:
    if not timedelta() < (length := duration_from(given)) <= timedelta(hours=1):
        raise ValueError("must be from 1s to 1h")
    return length


def share_from(given: object) -> Decimal:
    match = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]{1,9})?) ?%", str(given))
    if not match or not 0 < Decimal(match[1]) <= 100:
        raise ValueError("must be a percentage above 0 and up to 100, such as 1%")
    return Decimal(match[1]) / 100


# Every engine can compare with these, and a count of nanoseconds can hold them.
_FIRST_START, OPEN_END = datetime(1900, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)


def start_from(given: str, now: datetime) -> datetime:
    """Parse the start of an ad-hoc window: a date, a time, or a length of time before now."""
    with suppress(ValueError, OverflowError):
        is_a_length = given[-1:] in _UNITS
        start = now - duration_from(given) if is_a_length else datetime.fromisoformat(given)
        if _FIRST_START <= (start := start.replace(tzinfo=start.tzinfo or UTC)) < OPEN_END:
            return start
    raise ValueError("must be a time such as 2030-01-31 or 2030-01-31T18:00+01:00, or such as 4h")


DEFAULT_RANGE_ROWS = 8192
DEFAULT_JOBS = max(2, min(os.cpu_count() or 1, 4))
MOST_JOBS = 64
MOST_RANGE_ROWS = 10**12


DEFAULT_MEMORY, LEAST_MEMORY = 500_000_000, 300_000_000
_MOST_MEMORY = 9 * 10**15  # a manifest holds no integer past 2**53
_SIZES = {"mb": 10**6, "gb": 10**9, "mib": 2**20, "gib": 2**30}


def memory_from(given: object) -> int:
    match = re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]+)?) ?([mg]i?)b?", str(given).lower())
    size = int(float(match[1]) * _SIZES[f"{match[2]}b"]) if match else 0
    if size < LEAST_MEMORY:
        raise ValueError(f"must be a size of {LEAST_MEMORY // 10**6}MB or more, such as 2GB")
    if size > _MOST_MEMORY:
        raise ValueError(f"must be {_MOST_MEMORY // 10**9:,}GB or less")
    return size
