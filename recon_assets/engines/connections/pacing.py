"""Limits the load on a database: throttles rows per second, and pauses while a replica lags."""

import time
from collections.abc import Callable, Collection, Generator, Hashable, Mapping, Sequence
from contextlib import closing
from copy import copy
from datetime import timedelta
from threading import Event, Lock
from typing import Any

from recon_assets.canonical.batch import Batch, Key
from recon_assets.engines.account import Account
from recon_assets.engines.connections import cancelling
from recon_assets.engines.inventory import Inventory
from recon_assets.engines.protocol import (
    Count,
    Documents,
    Finder,
    Grouper,
    KeyRange,
    RangeChecksum,
    Reader,
    RowHistory,
    Seeker,
    Selection,
    Table,
)
from recon_assets.engines.structure import Structure
from recon_assets.spec.request import LoadLimits
from recon_assets.support import pulse
from recon_assets.support.errors import InconclusiveError

LONGEST_PAUSE = 1800  # seconds
LAG_CHECK_INTERVAL = 2  # seconds between checks of the replica's lag


class Pace:
    """The rate limit and the replica-lag check of one table, shared by its workers."""

    def __init__(self, load_limits: LoadLimits, label: str, lag: Callable[[], timedelta]) -> None:
        self._limits, self._label, self._lag = load_limits, label, lag
        self._lock, self._cancelled = Lock(), Event()
        self.limits_rows = bool(load_limits.rows_per_second or load_limits.max_lag)
        self._busy_until = time.monotonic()
        self._lag_checked_at = -float("inf")
        cancelling.register(self)

    def throttle(self, rows: int) -> None:
        """Wait as long as these rows take at the allowed rate. Idle time earns at most 1 s."""
        if self._limits.rows_per_second:
            with self._lock:
                now = time.monotonic()
                self._busy_until = (
                    max(self._busy_until, now - 1) + rows / self._limits.rows_per_second
                )
            self._cancelled.wait(self._busy_until - now)

    def wait_for_the_replica(self) -> bool:
        """Wait until the replica's lag is within `max_lag`. Return whether there was a pause."""
        if self._limits.max_lag is None:
            return False
        with self._lock:
            started, paused = time.monotonic(), False
            while (
                time.monotonic() - self._lag_checked_at >= LAG_CHECK_INTERVAL
                and not self._cancelled.is_set()
            ):
                if (lag := self._lag()) <= self._limits.max_lag:
                    self._lag_checked_at = time.monotonic()
                    break
                if time.monotonic() - started > LONGEST_PAUSE:
                    raise InconclusiveError(
                        "replica_lag",
                        f"A replica of {self._label} is {lag.total_seconds():,.0f} s behind, and "
                        f"did not catch up in {LONGEST_PAUSE:,} s.",
                    )
                pulse.beat()
                paused = not self._cancelled.wait(LAG_CHECK_INTERVAL)
            return paused

    def cancel(self) -> None:
        self._cancelled.set()

    def batches(self, batches: Generator[Batch]) -> Generator[Batch]:
        with closing(batches):
            self.wait_for_the_replica()
            for batch in batches:
                yield batch
                self.throttle(len(batch))


class PacedTable(Table):
    """A wrapper that applies the load limits to a table's reads."""

    def __init__(self, table: Table, load_limits: LoadLimits) -> None:
        self._table, self.pace = table, Pace(load_limits, table.label, table.replica_lag)
        self.label, self.snapshot, self.stamp = table.label, table.snapshot, table.stamp
        self.columns, self.primary_key = table.columns, table.primary_key
        self.sql_name, self.export = table.sql_name, table.export

    def reader(self, selection: Selection) -> Reader:
        return _PacedReader(self._table.reader(selection), self.pace)

    def account(self, selection: Selection | None = None) -> Account:
        return self._table.account(selection)

    def as_documents(self) -> Documents | None:
        return self._table.as_documents()

    def structure(self) -> Structure | None:
        return self._table.structure()

    def inventory(self) -> Inventory | None:
        return self._table.inventory()

    def records(self, sql: str) -> list[tuple[Any, ...]]:
        return self._table.records(sql)

    def parts(self) -> Mapping[str, str] | None:
        return self._table.parts()

    def only(self, parts: Collection[str]) -> Table:
        some = copy(self)
        some._table = self._table.only(parts)
        return some

    def estimated_rows(self, selection: Selection) -> int | None:
        return self._table.estimated_rows(selection)

    def server_id(self) -> str | None:
        return self._table.server_id()

    def table_id(self) -> Hashable:
        return self._table.table_id()

    def close(self) -> None:
        self._table.close()


class _PacedReader(Reader):
    def __init__(self, reader: Reader, pace: Pace) -> None:
        self._reader, self._pace = reader, pace
        self.columnar = reader.columnar

    def scan(self, columns: Sequence[int], batch_bytes: int) -> Generator[Batch]:
        return self._pace.batches(self._reader.scan(columns, batch_bytes))

    def count(self) -> Count:
        return self._reader.count()

    def seeker(self) -> Seeker | None:
        return (seeker := self._reader.seeker()) and _PacedSeeker(seeker, self._pace)

    def grouper(self) -> Grouper | None:
        """Return None under a limit on rows or lag, which cannot hold back a grouped scan."""
        return None if self._pace.limits_rows else self._reader.grouper()

    def finder(self) -> Finder | None:
        return (finder := self._reader.finder()) and _PacedFinder(finder, self._pace)

    def history(self) -> RowHistory:
        return self._reader.history()

    def statements(self) -> dict[str, str]:
        return self._reader.statements()


class _PacedFinder:
    def __init__(self, finder: Finder, pace: Pace) -> None:
        self._finder, self._pace = finder, pace
        self.finds = finder.finds

    def find(self, keys: Sequence[Key], columns: Sequence[int], size: int) -> Generator[Batch]:
        return self._pace.batches(self._finder.find(keys, columns, size))


class _PacedSeeker:
    def __init__(self, seeker: Seeker, pace: Pace) -> None:
        self._seeker, self._pace = seeker, pace
        self.serial, self.statements = seeker.serial, seeker.statements
        self.boundaries, self.accepts = seeker.boundaries, seeker.accepts
        self.scattered_bytes, self.computes = seeker.scattered_bytes, seeker.computes

    def fetch(self, keys: KeyRange, columns: Sequence[int], batch_bytes: int) -> Generator[Batch]:
        return self._pace.batches(self._seeker.fetch(keys, columns, batch_bytes))

    def checksums(self, ranges: Sequence[KeyRange], most_rows: int) -> list[RangeChecksum | None]:
        self._pace.wait_for_the_replica()
        found = self._seeker.checksums(ranges, most_rows)
        self._pace.throttle(sum(checksum.rows for checksum in found if checksum))
        return found
