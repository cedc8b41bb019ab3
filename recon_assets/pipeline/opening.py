"""A table that is opened again after its snapshot is lost."""

from collections.abc import Hashable
from contextlib import ExitStack, closing
from typing import cast

from recon_assets import clock
from recon_assets.compare.ranging import Source
from recon_assets.engines.credentials import with_password
from recon_assets.engines.locations import engine_name, open_table, stamp_of
from recon_assets.engines.pacing import PacedTable
from recon_assets.engines.protocol import Table
from recon_assets.errors import ConnectError, InconclusiveError, InputError, ReadError
from recon_assets.spec.request import Endpoint

_ENGINES_OF_SETTING = {"statement_timeout": ("postgresql", "mysql"), "max_lag": ("postgresql",)}


class Opened:
    def __init__(self, endpoint: Endpoint, *, shared: bool = False) -> None:
        self.endpoint, self._shared, self._cleanup = endpoint, shared, ExitStack()
        self._is_open = False
        self._open()

    def open_again(self) -> None:
        """A server that answered once and does not now may be restarting."""
        try:
            if not self._is_open:
                self._open()
        except (ConnectError, ReadError) as error:
            raise ReadError(self.table.label, error.reason, lost=True) from None
        except InputError as error:
            raise InconclusiveError("read_failed", error.said(discreetly=True)) from None

    def close(self) -> None:
        self._is_open = False
        self._cleanup.close()

    def _open(self) -> None:
        with ExitStack() as opening:
            table, care = self._connected(opening), self.endpoint.care
            self.engine = engine_name(table)
            for setting, engines in _ENGINES_OF_SETTING.items():
                if getattr(care, setting) is not None and self.engine not in engines:
                    raise InputError(
                        f"{setting} needs {' or '.join(engines)}, which {table.label} is not."
                    )
            if care.rows_per_second or care.max_lag is not None:
                paced = PacedTable(table, care)
                if paced.pace.wait_for_the_replica():
                    opening.close()  # that snapshot is from before it caught up
                    paced = PacedTable(self._connected(opening), care)
                table = cast(Table, paced)
            self._cleanup = opening.pop_all()
        self.table: Table = table
        self.as_source = Source(table, self._cleanup, self._shared)
        self.opened_at, self._is_open = clock.instant(clock.now()), True

    def _connected(self, cleanup: ExitStack) -> Table:
        endpoint = with_password(self.endpoint)
        table = cleanup.enter_context(closing(open_table(endpoint)))
        self.stamp: Hashable = stamp_of(endpoint, table)
        return table
