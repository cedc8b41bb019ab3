"""A comparison's request as plain values, built from the command line or from a spec file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from recon_assets.spec.folder import project_folder, resource_files
from recon_assets.spec.options import (
    DEFAULT_JOBS,
    DEFAULT_MEMORY,
    DEFAULT_RANGE_ROWS,
    FileOptions,
    Pushdown,
)
from recon_assets.spec.profile import (
    EXACT,
    Algorithm,
    Mode,
    Profile,
    RollupFamily,
)
from recon_assets.support.errors import InputError
from recon_assets.support.tokens import TokenKey

DEFAULT_DEADLINE, GRACE = 3600, 5  # seconds


@dataclass(frozen=True)
class LoadLimits:
    """Limits on the load that Recon puts on a database, and the command for its password."""

    resource: str = ""
    connections: int | None = None
    statement_timeout: timedelta | None = None
    rows_per_second: float | None = None
    max_lag: timedelta | None = None
    password_command: tuple[str, ...] = field(default=(), repr=False)

    def deadline(self, default: float = DEFAULT_DEADLINE) -> float:
        """Return the seconds to wait for one response. The server's own time-out fires first."""
        return self.statement_timeout.total_seconds() + GRACE if self.statement_timeout else default


DEFAULT_SCHEMA = ""  # only the tables that need no schema in their name
OWN_FOLDER = "."  # the location is a folder, and each entry of it is a table


@dataclass(frozen=True)
class Endpoint:
    """Where one side's rows are."""

    location: str = field(repr=False)  # a URL can hold a password
    table: str | None = None
    where: str | None = None
    query: str | None = None  # in place of a table
    schema: str | None = None  # or DEFAULT_SCHEMA, or OWN_FOLDER
    file_options: FileOptions = field(default_factory=FileOptions)
    folder: Path = Path()  # what a relative path is relative to
    mapping: Mapping[str, str] = field(default_factory=dict)  # a target's name for a source column
    load_limits: LoadLimits = LoadLimits()
    sensitive: tuple[str, ...] = ()  # columns whose values a partition folder must not give away
    engine: str | None = None  # that the location must be of, where a typed resource says so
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


@dataclass(frozen=True)
class Rules:
    """What is compared, and what counts as equal."""

    key: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    version_column: str | None = None
    sensitive: tuple[str, ...] = ()
    tokens: TokenKey | None = None  # required if there are sensitive columns
    window: Window | None = None
    time_column: str | None = None  # the window's column, set even when no window applies
    profile: Profile = EXACT
    must_exist: tuple[str, ...] = ()  # columns that a flag or a spec gave a rule
    # For a run over many tables: named columns need not exist, and a table with no key is a bag.
    many_tables: bool = False
    shared_only: bool = False  # whether a column or table on one side only is reported and left out
    structure: bool = False  # whether constraints, defaults, indexes and sequences are compared too
    settle: timedelta | None = None  # for how long broken keys are read again
    sample: Decimal | None = None  # the share of the ranges to compare, if not all
    fail_fast: bool = False  # whether to stop after the first range with a break
    money: MoneyNames | None = None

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


@dataclass(frozen=True)
class Tuning:
    """How the work is done. No setting here changes which breaks are found."""

    jobs: int = DEFAULT_JOBS
    range_rows: int = DEFAULT_RANGE_ROWS
    pushdown: Pushdown = Pushdown.AUTO
    memory: int = DEFAULT_MEMORY
    attempts: int = 5
    thresholds: Thresholds = Thresholds()
    side_by_side: int = 0  # for a small table: how many are compared at once, within `memory`
    columns: int = 0  # how many are compared, once that is known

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
