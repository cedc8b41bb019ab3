"""Third-party engines, found by entry point. docs/engines.md describes the interface."""

import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from typing import Any, Protocol

import pyarrow as pa

from recon_assets.engines.catalog import Catalog, Database, refuse_query
from recon_assets.engines.connections.deadline import Deadline
from recon_assets.engines.connections.urls import public, scrub
from recon_assets.engines.engine import Capability, Engine
from recon_assets.engines.scanning.reader import ArrowTable
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError, ReadError, missing_extra

_GROUP = "recon_assets.engines"


class _ThirdPartyTable(Protocol):
    """The table that a plugin's `open_table(url, table)` returns."""

    schema: pa.Schema

    def batches(self, columns: Sequence[str]) -> Iterable[pa.RecordBatch]: ...

    def count(self) -> int: ...

    def close(self) -> None: ...


_OpenTable = Callable[[str, str | None], _ThirdPartyTable]


def plugin_for(scheme: str) -> Engine | None:
    """Find the plugin with this scheme. Its entry point is an `Engine`, or just `open_table`."""
    for entry in _installed(*sys.path).select(name=scheme):
        try:
            given = entry.load()
        except Exception as error:
            raise InputError(f"Cannot load the plugin for {scheme}://: {error}") from None
        if isinstance(given, Engine):
            return _Plugin(**vars(given), entry=entry)
        named = (Capability.NAMED_TABLES,)
        return _Plugin(
            name="plugin", module=entry.module, capabilities=named, entry=entry, opener=given
        )
    return None


@cache
def _installed(*path: str) -> EntryPoints:
    """Read the entry points, caching them for each value of `sys.path`."""
    return entry_points(group=_GROUP)


@dataclass(frozen=True, kw_only=True)
class _Plugin(Engine):
    """A plugin's `Engine`. The plugin's functions take a URL, and none of Recon's own classes."""

    entry: EntryPoint
    opener: _OpenTable | None = None  # in place of the module's `open_table`

    def open_table(self, endpoint: Endpoint) -> "PluginTable":
        return PluginTable(endpoint, self.opener or self._load().open_table)

    def open_database(self, endpoint: Endpoint) -> Database:
        url, module = endpoint.location, self._load()
        deadline = Deadline(public(url), endpoint.load_limits.deadline())
        try:
            tables = deadline.call(lambda: sorted(module.list_tables(url)))
            return Database(public(url), Catalog(tables))
        except Exception as error:
            raise InputError(f"Cannot list {public(url)}: {scrub(str(error), url)}") from None
        finally:
            deadline.close(lambda: None)

    def _load(self) -> Any:
        try:
            return import_module(self.module)
        except ModuleNotFoundError as error:
            if self.extra and self.entry.dist:
                raise missing_extra(
                    f"Reading {self.name}", self.extra, self.entry.dist.name
                ) from None
            raise InputError(f"Cannot load the plugin {self.name}: {error}") from None


class PluginTable(ArrowTable):
    """A plugin's table. Whatever the plugin raises is reported without the URL's secrets."""

    def __init__(self, endpoint: Endpoint, opener: _OpenTable) -> None:
        self._url = endpoint.location
        label = f"{public(self._url)} {endpoint.table or ''}".rstrip()
        refuse_query(endpoint, label)
        self._deadline = Deadline(label, endpoint.load_limits.deadline())
        try:
            self._table = self._deadline.call(lambda: opener(self._url, endpoint.table))
            super().__init__(label, self._deadline.call(lambda: self._table.schema), endpoint.where)
        except Exception as error:
            self._deadline.close(lambda: None)
            raise InputError(f"Cannot open {label}: {scrub(str(error), self._url)}") from None
        # The published interface makes these two members optional.
        self.primary_key = tuple(getattr(self._table, "primary_key", ()))
        self.snapshot = str(getattr(self._table, "snapshot", "none"))

    def read(self, names: Sequence[str], batch_bytes: int) -> Iterator[pa.RecordBatch]:
        def batches() -> Generator[pa.RecordBatch]:
            with self._errors():
                yield from self._table.batches(names)

        return self._deadline.each(batches())

    def total_rows(self) -> int:
        return self._deadline.call(self._errors()(self._table.count))

    def close(self) -> None:
        self._deadline.close(self._table.close)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise ReadError(self.label, scrub(str(error), self._url).rstrip(".")) from None
