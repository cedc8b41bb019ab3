"""A comparison's request as plain values, built from the command line or from a spec file."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from recon_assets.spec.profile import EXACT, Algorithm, Mode, Profile, RollupFamily
from recon_assets.support.tokens import TokenKey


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
    file_options: FileOptions = FileOptions()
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


DEFAULT_RANGE_ROWS = 8192
DEFAULT_JOBS = max(2, min(os.cpu_count() or 1, 4))
MOST_JOBS = 64
MOST_RANGE_ROWS = 10**12


DEFAULT_MEMORY, LEAST_MEMORY = 500_000_000, 300_000_000
_MOST_MEMORY = 9 * 10**15  # a manifest holds no integer past 2**53
_BATCH_BYTES_A_COLUMN = 1600
_LIBRARIES = 250_000_000  # about what the interpreter, its libraries and their buffers take
_SIZES = {"mb": 10**6, "gb": 10**9, "mib": 2**20, "gib": 2**30}


def memory_from(given: object) -> int:
    match = re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]+)?) ?([mg]i?)b?", str(given).lower())
    size = int(float(match[1]) * _SIZES[f"{match[2]}b"]) if match else 0
    if size < LEAST_MEMORY:
        raise ValueError(f"must be a size of {LEAST_MEMORY // 10**6}MB or more, such as 2GB")
    if size > _MOST_MEMORY:
        raise ValueError(f"must be {_MOST_MEMORY // 10**9:,}GB or less")
    return size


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
