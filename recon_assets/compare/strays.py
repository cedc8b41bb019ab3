"""Keys that only one side has in the window. The other may hold them under another time."""

from collections.abc import Sequence
from contextlib import closing
from itertools import groupby, islice

from recon_assets.compare.lookup import Lookup
from recon_assets.compare.observers import Stores, tables_of
from recon_assets.compare.plan import Plan
from recon_assets.compare.spill import SpilledTables
from recon_assets.compare.walk import Walk
from recon_assets.diagnostics import Diagnostic, counted
from recon_assets.engines.protocol import Table
from recon_assets.spec.request import Tuning


class Strays(SpilledTables):
    def __init__(self) -> None:
        super().__init__()
        self._settled = self._broken = 0
        self._all_settled = False

    def settle(
        self, plan: Plan, tables: Sequence[Table], tuning: Tuning, stores: Stores, walk: Walk
    ) -> None:
        """Compare all the rows of each such key. After a failed read, a second call goes on."""
        in_key_order = (key for table in self for key in table[0].to_pylist())
        keys = islice((key for key, _ in groupby(in_key_order)), self._settled, None)
        while plan.unwindowed and (some := list(islice(keys, tuning.lookup_keys))):
            found: set[bytes] = set()
            with closing(Lookup(plan.unwindowed, tables, some, tuning).breaks()) as stream:
                for breaks in stream:
                    walk.tally.add(breaks)
                    walk.clues.note(breaks, None)
                    found.update(breaks.identities())
                    for store, rows in tables_of(breaks, stores.names):
                        getattr(stores, store).store(rows)
            self._settled, self._broken = self._settled + len(some), self._broken + len(found)
        self._all_settled = True

    def notes(self, rows: int) -> list[Diagnostic]:
        if rows and not self._all_settled:
            message = (
                f"{counted(rows, 'row')} did not pair up within the window, and not all could be "
                "looked up outside it. Those are not among the breaks."
            )
            return [Diagnostic("not_looked_up", message)]
        message = (
            f"{counted(self._settled, 'key')} did not pair up within the window. Compared without "
            f"it, {self._broken:,} differed."
        )
        return [Diagnostic("looked_up", message)] if self._settled else []
