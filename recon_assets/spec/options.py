"""Every option of a comparison, declared once with its type, default, help and parser.

The flags of `recon diff`, the keywords of `diff`, the keys of specs and resource files, and the
fields of Dagster's resources are all derived from these classes. To add an option, add a field to
the group of its subject, and read it where it takes effect.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal, InvalidOperation
from enum import StrEnum
from typing import Any, Literal

from recon_assets.spec.option import (
    ByColumn,
    KeyIn,
    Markers,
    Names,
    OneOf,
    OnePath,
    Option,
    PathOrText,
    Paths,
    Plain,
    Sql,
    Switch,
    TypedOption,
    WholeNumber,
    WithParser,
    declared,
    group,
    with_options,
)
from recon_assets.spec.profile import Algorithm, Deleted, Mode, RollupFamily
from recon_assets.spec.value_rule import Cast, ValueRule
from recon_assets.support import clock

# Which tables and rows

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
# Every engine can compare with these, and a count of nanoseconds can hold them.
_FIRST_START, OPEN_END = datetime(1900, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)


def duration_from(given: object) -> timedelta:
    """Parse a length of time, which is a whole number of seconds."""
    if isinstance(given, timedelta) and given >= timedelta() and not given.microseconds:
        return given
    if not (match := re.fullmatch(r"([0-9]{1,6}) ?([smhd])", str(given))):
        raise ValueError("must be a length of time such as 90s, 15m, 4h or 2d")
    return timedelta(seconds=int(match[1]) * _UNITS[match[2]])


def _start(given: object) -> datetime:
    """Parse the start of a window: a date, a time, or a length of time before now."""
    with suppress(ValueError, OverflowError):
        if isinstance(given, timedelta) or str(given)[-1:] in _UNITS:
            start = clock.now() - duration_from(given)
        else:
            start = datetime.fromisoformat(str(given))
        if _FIRST_START <= (start := start.replace(tzinfo=start.tzinfo or UTC)) < OPEN_END:
            return start
    raise ValueError("must be a time such as 2030-01-31 or 2030-01-31T18:00+01:00, or such as 4h")


def _in_the_target(key: str, unset: str = "the source's") -> dict[str, Any]:
    return {"key": key, "key_in": KeyIn.TARGET, "unset": unset}


@group("Which tables and rows", KeyIn.SIDE)
class SideOptions:
    """Options that choose each side's rows. A spec has their keys under each side."""

    table: Names = Names(
        "NAME",
        "A table, view, collection or index. Can be repeated. A file needs none.",
        unset="every table",
    )
    target_table: Names = Names(
        "NAME", "The target's name for each table, in the same order.", **_in_the_target("table")
    )
    tables: Names = Names(
        "A,B*", "Only the tables that match. * and ? are wildcards.", key_in=KeyIn.NOWHERE
    )
    exclude_table: Names = Names("A,B*", "Leave out the tables that match.", key_in=KeyIn.NOWHERE)
    schema: Plain = Plain("NAME", "The schema that holds the tables.", once=True)
    target_schema: Plain = Plain(
        "NAME", "The target's schema.", once=True, **_in_the_target("schema")
    )
    query: Sql = Sql("A query in place of the table, for a SQL engine or a file.")
    target_query: Sql = Sql(
        "A query in place of the target's table.", **_in_the_target("query", unset="")
    )
    where: Sql = Sql("Compare only the rows that meet this.")
    target_where: Sql = Sql(
        "The target's filter. An empty one leaves it unfiltered.", **_in_the_target("where")
    )
    since: WithParser[str | date | timedelta | None, datetime | None] = WithParser(
        _start,
        "TIME",
        "Only rows whose version is at or after 2030-01-31, 2030-01-31T18:00+01:00 or 4h ago. "
        "A time with no zone is UTC.",
        once=True,
        key_in=KeyIn.NOWHERE,
    )
    mapping: ByColumn[str, str] = ByColumn(
        str,
        "A=B",
        "The target's name for a column of the source.",
        example="amount=total",
        flags=("--map",),
        key_in=KeyIn.TARGET,
    )


# What is compared


def _share(given: object) -> Decimal | None:
    """Parse a percentage. 100% is no sample at all, and gives None."""
    match = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]{1,9})?) ?%", str(given))
    if not match or not 0 < (percent := Decimal(match[1])) <= 100:
        raise ValueError("must be a percentage above 0 and up to 100, such as 1%")
    return percent / 100 if percent < 100 else None


def _settling_time(given: object) -> timedelta:
    if not timedelta() < (length := duration_from(given)) <= timedelta(hours=1):
        raise ValueError("must be from 1s to 1h")
    return length


@group("What is compared", KeyIn.SPEC)
class RuleOptions:
    """Options that the comparison reads from `Rules`."""

    key: Names = Names(
        "A,B", "What identifies a row.", unset="the source's primary key, or else the target's"
    )
    columns: Names = Names("A,B", "Compare only these columns and the key.")
    exclude: Names = Names("A,B*", "Leave out the columns that match.")
    structure: Switch[bool] = Switch("Also compare types, constraints, triggers, views and so on.")
    shared_only: Switch[bool] = Switch(
        "Report added or dropped columns and tables, and compare the rest.", key_in=KeyIn.NOWHERE
    )
    settle: WithParser[str | timedelta | None, timedelta | None] = WithParser(
        _settling_time,
        "TIME",
        "For a copy that lags: read broken keys again for this long at most, from 1s to 1h.",
    )
    sample: WithParser[str | None, Decimal | None] = WithParser(
        _share,
        "N%",
        "Compare only this share of the key ranges. A pass says nothing of the rest.",
        once=True,
        key_in=KeyIn.NOWHERE,
    )
    fail_fast: Switch[bool] = Switch(
        "Stop after the first range that has a break.", key_in=KeyIn.NOWHERE
    )


# What counts as equal


def _cast(given: str) -> Cast:
    if given not in list(Cast):
        raise ValueError(f"choose from {', '.join(Cast)}")
    return Cast(given)


def _number(given: str) -> Decimal:
    try:
        return Decimal(given)
    except InvalidOperation:
        raise ValueError("needs a number, such as 0.01") from None


def _absolute_tolerance(given: str) -> ValueRule:
    return ValueRule(time_tol=given) if given[-1:].isalpha() else ValueRule(abs_tol=_number(given))


def _relative_tolerance(given: str) -> ValueRule:
    return ValueRule(rel_tol=_number(given))


@group("What counts as equal", KeyIn.SPEC)
class EqualityOptions:
    """Options that choose the equality profile, and amend it."""

    profile: TypedOption[PathOrText | Mapping[str, Any], PathOrText | Mapping[str, Any]] = (
        TypedOption(
            "NAME|FILE",
            "An equality profile: a shipped one, one in profiles/equality/, or a file.",
            default="exact",
            key="equality",
            written=str,
        )
    )
    casts: ByColumn[str, Cast] = ByColumn(
        _cast,
        "A=TYPE",
        f"Compare a column as this type: {', '.join(Cast)}.",
        example="id=integer",
        flags=("--cast",),
    )
    abs_tol: ByColumn[str | float | Decimal, ValueRule] = ByColumn(
        _absolute_tolerance,
        "A=X",
        "Allow a column to differ by this much, such as 0.01 or 2s.",
        example="amount=0.01",
        key_in=KeyIn.NOWHERE,
    )
    rel_tol: ByColumn[str | float | Decimal, ValueRule] = ByColumn(
        _relative_tolerance,
        "A=X",
        "Allow a column to differ by this share of the larger value, such as 0.01.",
        example="amount=0.01",
        key_in=KeyIn.NOWHERE,
    )
    mode: OneOf[str | None, Mode | None] = OneOf("How rows are matched.", unset=Mode.KEYED_BAG)
    order_by: Names = Names("A,B", "For mode ordered: the order, such as 'at desc nulls last'.")
    group_by: Names = Names("A,B", "For mode aggregate: the columns that form each group.")
    measures: Names = Names(
        "A,B",
        "For mode aggregate: count, or a column's count, sum, min, max or nulls, as in "
        "'sum(amount)'.",
        unset="all",
    )
    # A run over several tables takes one of each of these two for each table.
    version_column: Names = Names(
        "NAME", "The column that tells older rows from newer ones.", written=str
    )
    deleted: Markers = Markers(
        "A[=X,Y]",
        "The column that marks deleted rows, and the values that do. With no values, true or "
        "any time does.",
        written=Deleted,
    )
    digest: OneOf[Literal["sha256", "blake3", "blake2b", "xxh3-128"] | None, Algorithm | None] = (
        OneOf("The hash function.", unset=Algorithm.SHA256)
    )
    rollup: OneOf[Literal["merkle", "accumulator"] | None, RollupFamily | None] = OneOf(
        "How checksums become one root.", unset=RollupFamily.MERKLE
    )


# Output


@group("Output", KeyIn.NOWHERE)
class OutputOptions:
    """Options that say what an ad-hoc run gives back."""

    explain: Switch[bool] = Switch("Print the plan and the SQL, and compare nothing.")
    breaks_out: OnePath = OnePath("FILE", "Every break: .csv, .parquet or .jsonl.")
    report: Paths = Paths("FILE", "A report: .pdf, .md, .html, .xml or .jsonld. Can be repeated.")
    evidence: OnePath = OnePath("DIR", "A new folder for signed evidence.")
    repair_out: OnePath = OnePath(
        "FILE", "A .sql script that would mend the target. Recon never runs it."
    )
    waivers_out: OnePath = OnePath(
        "FILE", "A .yaml profile that would waive the lost structure, once it has your reasons."
    )
    digests_out: OnePath = OnePath(
        "FILE", "Every digest, down to rows, in the same formats as breaks."
    )


# Speed and memory

DEFAULT_RANGE_ROWS, MOST_RANGE_ROWS = 8192, 10**12
_LEAST_MEMORY = 300_000_000
_MOST_MEMORY = 9 * 10**15  # a manifest holds no integer past 2**53
_SIZES = {"mb": 10**6, "gb": 10**9, "mib": 2**20, "gib": 2**30}


class Pushdown(StrEnum):
    AUTO = "auto"
    ALWAYS = "always"
    NEVER = "never"


def _memory(given: object) -> int:
    match = re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]+)?) ?([mg]i?)b?", str(given).lower())
    size = int(float(match[1]) * _SIZES[f"{match[2]}b"]) if match else 0
    if size < _LEAST_MEMORY:
        raise ValueError(f"must be a size of {_LEAST_MEMORY // 10**6}MB or more, such as 2GB")
    if size > _MOST_MEMORY:
        raise ValueError(f"must be {_MOST_MEMORY // 10**9:,}GB or less")
    return size


@group("Speed and memory", KeyIn.SPEC)
class TuningOptions:
    """Options that the comparison reads from `Tuning`."""

    jobs: WholeNumber[int, int] = WholeNumber(
        "Workers, up to 64.",
        most=64,
        default=max(2, min(os.cpu_count() or 1, 4)),
        unset="the number of cores, from 2 to 4",
        flags=("-j", "--jobs"),
    )
    range_rows: WholeNumber[int, int] = WholeNumber(
        "Source rows in each key range.", most=MOST_RANGE_ROWS, default=DEFAULT_RANGE_ROWS
    )
    pushdown: OneOf[Literal["auto", "always", "never"] | None, Pushdown] = OneOf(
        "Whether checksums are computed in the database. With auto, both ways are timed.",
        default="auto",
    )
    memory: WithParser[str | None, int] = WithParser(
        _memory, "SIZE", "The budget for the whole process, from 300MB.", default="500MB"
    )


# Long and repeated runs


class Executor(StrEnum):
    THREADS = "threads"
    SPARK = "spark"


@group("Long and repeated runs", KeyIn.NOWHERE)
class RunOptions:
    """Options that say where an ad-hoc run works and keeps its state."""

    resume: OnePath = OnePath("DIR", "Keep checkpoints here, and resume from them.")
    incremental: OnePath = OnePath(
        "DIR", "Keep state here, and hash only what has changed.", key_in=KeyIn.SPEC
    )
    fresh: Switch[bool] = Switch("In an incremental run, hash everything again.")
    executor: OneOf[Literal["threads", "spark"] | None, Executor] = OneOf(
        "What runs the ranges.", default="threads"
    )


# How a file was saved

NO_HEADER = 0


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


class FileEscape(StrEnum):
    BACKSLASH = "backslash"


def _header(given: object) -> int:
    """Parse the header's row, which is counted from 1, or else is `NO_HEADER`."""
    spelled = {"first": "1", "none": "0"}.get(str(given).lower(), str(given).lstrip("0"))
    if not re.fullmatch(r"[0-9]{1,4}", spelled):
        raise ValueError("must be first, none, or the number of a row from 1 to 9999")
    return int(spelled)


def _delimiter(given: object) -> str:
    character = "\t" if given in ("tab", "\\t") else str(given)
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise ValueError("must be one ASCII character, or the word tab")
    return character


@with_options
@group("How a file was saved", KeyIn.RESOURCE)
class FileOptions:
    """Options that a file's engine reads from its endpoint. What is left unset is detected."""

    delimiter: WithParser[str | None, str | None] = WithParser(
        _delimiter,
        "CHAR",
        "Between cells: one character, or the word tab.",
        unset="detected",
        read_by=("csv",),
    )
    encoding: Plain = Plain(
        "NAME", "The text's encoding, such as utf-8.", unset="detected", read_by=("csv", "json")
    )
    decimal_mark: OneOf[Literal["point", "comma"] | None, DecimalMark | None] = OneOf(
        "Settles how to read 1,234.", read_by=("csv", "xlsx")
    )
    date_order: OneOf[Literal["dmy", "mdy"] | None, DateOrder | None] = OneOf(
        "Settles how to read 03/04/2030.", read_by=("csv", "json", "xlsx")
    )
    sheet: Plain = Plain("NAME", "The sheet of a workbook.", once=True, read_by=("xlsx",))
    header: WithParser[str | int | None, int | None] = WithParser(
        _header,
        "first|none|N",
        "The row that names the columns, counted from 1.",
        unset="detected",
        read_by=("csv", "xlsx"),
    )
    escape: OneOf[Literal["backslash"] | None, FileEscape | None] = OneOf(
        "For text that PostgreSQL's COPY or MySQL's INTO OUTFILE wrote.", read_by=("csv",)
    )
    extended_json: Switch[bool | None] = Switch(
        "Read MongoDB's extended JSON.", off=None, read_by=("json",)
    )


def file_options_of(engine: str) -> list[str]:
    """Return the names of the file options that a built-in engine uses."""
    return [option.name for option in declared(FileOptions) if engine in option.read_by]


@with_options
class Options(
    SideOptions, RuleOptions, EqualityOptions, OutputOptions, TuningOptions, RunOptions, FileOptions
):
    """The options of one comparison, parsed. Each is a flag and a keyword."""

    def first_given(self, *options: Option) -> Option | None:
        """Return the first of these options that is neither blank nor at its default."""
        blank = "", ("",)
        given = (one for one in options if getattr(self, one.name) not in (one.read(None), *blank))
        return next(given, None)


# The load on a server. Only a resource has these options.


def _timeout(given: object) -> timedelta:
    if not (length := duration_from(given)):
        raise ValueError("must be 1s or more")
    return length


@group("Load", KeyIn.RESOURCE)
class ReadOptions:
    """Options of every resource."""

    rows_per_second: WholeNumber[float | None, float | None] = WholeNumber(
        "The most rows to read a second."
    )


@group("Load", KeyIn.RESOURCE)
class ServerOptions(ReadOptions):
    """Options of a resource on a server."""

    connections: WholeNumber[int | None, int | None] = WholeNumber(
        "The most connections, across all runs.", most=1000
    )
    statement_timeout: WithParser[str | None, timedelta | None] = WithParser(
        _timeout, "TIME", "The longest that one statement may take, such as 10m."
    )
    password_command: Names = Names(
        "WORD",
        "A program that prints the password, and its arguments.",
        default=(),
        written=tuple[str, ...],
        secret=True,
    )


@group("Load", KeyIn.RESOURCE)
class PostgresOptions(ServerOptions):
    """Options of a resource on PostgreSQL."""

    max_lag: WithParser[str | None, timedelta | None] = WithParser(
        duration_from, "TIME", "Pause while a replica is this far behind."
    )
