"""A request: what to compare and how, as plain values that every face of Recon builds alike."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple, Self

from recon_assets.spec.folder import project_folder, yaml_files
from recon_assets.spec.option import PathOrText, values_of, with_options
from recon_assets.spec.options import (
    OPEN_END,
    FileOptions,
    Options,
    PostgresOptions,
    RuleOptions,
    TuningOptions,
)
from recon_assets.spec.profile import (
    EXACT,
    SHIPPED,
    Algorithm,
    Deleted,
    Mode,
    Profile,
    RollupFamily,
    find_profile,
)
from recon_assets.spec.value_rule import NO_RULE, ValueRule
from recon_assets.support.errors import InputError
from recon_assets.support.hashes import TokenKey

DEFAULT_DEADLINE, GRACE = 3600, 5  # seconds


@with_options
class LoadLimits(PostgresOptions):
    """Limits on the load that Recon puts on a database, and the command for its password."""

    resource: str = ""

    def deadline(self, default: float = DEFAULT_DEADLINE) -> float:
        """Return the seconds to wait for one response. The server's own time-out fires first."""
        return self.statement_timeout.total_seconds() + GRACE if self.statement_timeout else default


DEFAULT_SCHEMA = ""  # only the tables that need no schema in their name
OWN_FOLDER = "."  # the location is a folder, and each entry of it is a table


@dataclass(frozen=True)
class Endpoint:
    """Where one side's rows are."""

    location: str = field(repr=False)  # a URL can hold a password, and so can SQL
    table: str | None = None
    where: str | None = field(default=None, repr=False)
    query: str | None = field(default=None, repr=False)  # in place of a table
    schema: str | None = None  # or DEFAULT_SCHEMA, or OWN_FOLDER
    file_options: FileOptions = field(default_factory=FileOptions)
    folder: Path = Path()  # what a relative path is relative to
    mapping: Mapping[str, str] = field(default_factory=dict)  # a target's name for a source column
    load_limits: LoadLimits = field(default_factory=LoadLimits)
    sensitive: tuple[str, ...] = ()  # columns whose values a partition folder must not give away
    is_one_of_many: bool = False  # if so, a folder is a database, and `table` is an entry of it
    engine: str | None = None  # the engine that a typed resource requires of the location
    frame: object = field(default=None, repr=False, compare=False)  # in place of a location
    beside: object = field(default=None, repr=False, compare=False)  # the other side's `export`

    @property
    def path(self) -> Path:
        return self.folder / os.path.expanduser(self.location)  # noqa: PTH111 (`~nobody` is a name)


@dataclass(frozen=True)
class Window:
    """The rows whose `column` lies in [start, end). Both bounds carry the spec's time zone."""

    column: str
    start: datetime
    end: datetime

    def __str__(self) -> str:
        return f"{self.start.isoformat()} <= {self.column} < {self.end.isoformat()}"


class MoneyNames(NamedTuple):
    """The columns that say how much money a row stands for."""

    amount: str
    currency: str


@with_options
class Rules(RuleOptions):
    """What is compared, and what counts as equal."""

    version_column: str | None = None
    sensitive: tuple[str, ...] = ()
    tokens: TokenKey | None = None  # required if there are sensitive columns
    window: Window | None = None
    time_column: str | None = None  # the window's column, set even when no window applies
    profile: Profile = EXACT
    must_exist: tuple[str, ...] = ()  # the columns that an option gave a rule
    # For a run over many tables: named columns need not exist, and a table with no key is a bag.
    many_tables: bool = False
    required: frozenset[str] = frozenset()  # the names that must exist even so
    money: MoneyNames | None = None

    def may_lack(self, column: str) -> bool:
        """Return True if a setting that names this column applies only where the table has it."""
        return self.many_tables and column not in self.required

    @property
    def optional_columns(self) -> frozenset[str]:
        """The names in those rules that do not have to apply to each of many tables."""
        profile = self.profile
        marker = profile.deleted.column if profile.deleted else None
        named = (
            *(*profile.columns, *profile.measured, marker),
            *(self.version_column, self.time_column, *(self.money or ())),
            *(*self.exclude, *self.sensitive),
        )
        return frozenset(filter(None, named))

    @property
    def token_key(self) -> TokenKey:
        assert self.tokens, "sensitive columns come with a key"
        return self.tokens

    @property
    def mode(self) -> Mode:
        return self.profile.mode or Mode.KEYED_BAG

    @property
    def algorithm(self) -> Algorithm:
        return self.profile.digest or Algorithm.SHA256

    @property
    def rollup(self) -> RollupFamily:
        return self.profile.rollup or RollupFamily.MERKLE


_BATCH_BYTES_A_COLUMN = 1600
_LIBRARIES = 250_000_000  # about what the interpreter, its libraries and their buffers take


@dataclass(frozen=True)
class Thresholds:
    """When telemetry warns, and the share of differing rows at which a run stops."""

    throughput_drop: float = 0.4
    skew: float = 3
    amplification: float = 1.2
    mismatch_warning: float = 0.01
    halt: float | None = None
    halt_after: int = 1_000_000


@with_options
class Tuning(TuningOptions):
    """How the work is done. No setting here changes which breaks are found."""

    attempts: int = 5
    thresholds: Thresholds = Thresholds()
    side_by_side: int = 0  # for a small table: how many are compared at once, within `memory`
    columns: int = 0  # the number of compared columns, once that is known

    # The shares below leave room for the copies that decoding, sorting and joining make.

    @property
    def batch_bytes(self) -> int:
        """The size of one batch of rows. Every worker holds several.

        Each column of a batch has a fixed cost, so a table of thousands gets larger batches.
        """
        share = self._working_memory // (19 * (self.jobs + 2))
        return max(1, share, min(_BATCH_BYTES_A_COLUMN * self.columns, 4 * share))

    @property
    def sort_bytes(self) -> int:
        """How much of a scanned side is sorted in memory at a time."""
        return max(1, self._working_memory // 14)

    @property
    def lookup_keys(self) -> int:
        """How many keys are looked up together. A side with no index is scanned once for them."""
        return max(1, self._working_memory // 10_000)

    @property
    def _working_memory(self) -> int:
        """The bytes of the memory budget that are shared out for rows."""
        whole = max((self.memory - _LIBRARIES) * 6 // 5, self.memory // 5)
        return whole // (self.side_by_side or 1)


@dataclass(frozen=True)
class TableChoice:
    """The tables to compare: some by name, those that match patterns, or by default all."""

    named: Sequence[tuple[str, str]] = ()  # each with its name in the target
    patterns: Sequence[str] = ()
    excluded: Sequence[str] = ()  # names or patterns

    def __bool__(self) -> bool:
        return bool(self.named or self.patterns)


@dataclass(frozen=True)
class Request:
    """One source to compare with its targets. For a database, it is the template of each table."""

    source: Endpoint
    targets: Mapping[str, Endpoint]
    rules: Rules = field(default_factory=Rules)
    tuning: Tuning = field(default_factory=Tuning)
    choice: TableChoice = TableChoice()
    # The rules hold only the first of each of these. A database can have one for each table.
    versions: Sequence[str] = ()
    markers: Sequence[Deleted] = ()

    @classmethod
    def of(
        cls,
        options: Options,
        source: Endpoint,
        targets: Mapping[str, Endpoint],
        project: Path | None = None,
    ) -> Self:
        """Build a request, or raise `InputError`. A spec gives its `project`, for profiles."""
        _check_together(options)
        named, versions = table_pairs(options), tuple(filter(None, options.version_column))
        rules = Rules(
            **values_of(RuleOptions, options),
            version_column=next(iter(versions), None),
            window=Window(versions[0], options.since, OPEN_END) if options.since else None,
            profile=profile_of(options, project),
            must_exist=tuple(_column_rules(options)),
        )
        tuning = Tuning(**values_of(TuningOptions, options))
        choice = TableChoice(named if len(named) > 1 else (), options.tables, options.exclude_table)
        return cls(source, targets, rules, tuning, choice, versions, options.deleted)


def schemas(source: str | None, target: str | None) -> tuple[str | None, str | None]:
    """Return each side's schema. Once one is named, the other side is a single schema too."""
    if source is None and target is None:
        return None, None
    source = source or DEFAULT_SCHEMA
    return source, source if target is None else target


def table_pairs(options: Options) -> list[tuple[str, str]]:
    """Pair each named table with its name in the target. An empty name means none was given."""
    if options.tables and (options.table or options.target_table):
        raise InputError(
            f"{Options.tables} pairs tables by name. "
            f"Drop {Options.table} and {Options.target_table}."
        )
    named = options.table or ("",)
    copies = options.target_table or named
    if len(named) not in (1, len(copies)):
        raise InputError(
            f"Give {Options.target_table} once for each table, in the order of {Options.table}."
        )
    return list(dict.fromkeys((name, copy or name) for name, copy in zip(cycle(named), copies)))


def profile_of(options: Options, project: Path | None = None) -> Profile:
    """Return the chosen profile, amended by the other options that say what counts as equal."""
    return _chosen_profile(options.profile, project).amended(
        mode=options.mode,
        order_by=options.order_by or None,
        group_by=options.group_by or None,
        measures=options.measures or None,
        deleted=next(iter(options.deleted), None),
        columns=_column_rules(options),
        digest=options.digest,
        rollup=options.rollup,
    )


def _chosen_profile(given: PathOrText | Mapping[str, Any], project: Path | None) -> Profile:
    """Find a profile by its name or path, or build one from the keys of a profile's file."""
    if not isinstance(given, Mapping):
        return find_profile(os.fspath(given), project or project_folder(), project or Path())
    from recon_assets.spec import yaml_file  # loads pydantic

    content = {"name": "custom", "version": 1, **given}
    own = yaml_file.validate(content, Profile, str(Options.profile))
    if own.name in (file.stem for file in yaml_files(SHIPPED)):
        raise InputError(f"{own.name!r} is a shipped profile. Give this one another name.")
    return own.over(_chosen_profile(own.extends, project)) if own.extends else own


def _column_rules(options: Options) -> dict[str, ValueRule]:
    found = {column: ValueRule(cast=cast) for column, cast in options.casts.items()}
    for column, tolerance in (*options.abs_tol.items(), *options.rel_tol.items()):
        found[column] = found.get(column, NO_RULE) | tolerance
    return found


def _check_together(options: Options) -> None:
    """Refuse options that conflict, or that need another."""
    if options.since and not any(options.version_column):
        raise InputError(
            f"{Options.since} needs the column of each row's time. "
            f"Name it with {Options.version_column}."
        )
    if options.incremental and options.first_given(Options.executor):
        raise InputError(f"{Options.incremental} runs in one process. Drop {Options.executor}.")
    if options.fresh and not options.incremental:
        raise InputError(f"{Options.fresh} is for a run with {Options.incremental}.")
    # Evidence holds root digests, and a repair and settling each need every break.
    whole = Options.evidence, Options.repair_out, Options.settle
    with_state = Options.resume, Options.executor, Options.incremental
    if options.sample and (option := options.first_given(*whole, *with_state)):
        raise InputError(
            f"{option} needs every range, and {Options.sample} takes only some. Drop one of them."
        )
    if options.fail_fast and (option := options.first_given(*whole)):
        raise InputError(
            f"{option} needs every range, and {Options.fail_fast} can stop early. Drop one of them."
        )
