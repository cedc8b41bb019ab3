"""Keys that only one side has in the window. The other may hold them under another time."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import groupby, islice

import pyarrow as pa

from recon_assets.compare.lookup import KEYS_A_LOOKUP, Lookup
from recon_assets.compare.observers import Stores
from recon_assets.compare.plan import Plan
from recon_assets.compare.spill import SpilledTables
from recon_assets.compare.verdict import problem_of
from recon_assets.compare.walk import Walk
from recon_assets.diagnostics import Diagnostic, counted
from recon_assets.engines.protocol import Table
from recon_assets.errors import InconclusiveError
from recon_assets.spec.request import Tuning


def settle_strays(
    plan: Plan,
    tables: Sequence[Table],
    strays: SpilledTables,
    tuning: Tuning,
    stores: Stores,
    walk: Walk,
) -> None:
    """Compare all the rows of each such key, in the snapshots that the window was read in."""
    keys, looked_up, broken = _distinct(strays), 0, 0
    try:
        while plan.unwindowed and (some := list(islice(keys, KEYS_A_LOOKUP))):
            found: set[bytes] = set()
            with closing(Lookup(plan.unwindowed, tables, some, tuning).breaks()) as stream:
                for breaks in stream:
                    walk.tally.add(breaks)
                    walk.clues.note(breaks, None)
                    found.update(breaks.identities())
                    for store, rows in stores.of_breaks(breaks):
                        store.store(rows)
            looked_up, broken = looked_up + len(some), broken + len(found)
    except InconclusiveError as error:
        walk.failures.append(problem_of(error, plan.rules))
    if looked_up:
        walk.notes.append(
            Diagnostic(
                "looked_up",
                f"{counted(looked_up, 'key')} did not pair up within the window. Compared without "
                f"it, {broken:,} differed.",
            )
        )


def _distinct(strays: SpilledTables) -> Iterator[bytes]:
    """They come in key order."""
    rows: Iterator[pa.Table] = iter(strays)
    return (key for key, _ in groupby(key for table in rows for key in table[0].to_pylist()))
