"""Matches a target's row to an earlier version of the source's, within the plan's tolerances.

A copy that rounds its values never has a source's digest. So for the columns that have a tolerance,
a version keeps the values themselves.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recon_assets.canonical.batch import Batch
from recon_assets.canonical.cells import Cell, Cells, Escape, from_cells
from recon_assets.canonical.rows import row_digests
from recon_assets.canonical.types import WORDS
from recon_assets.compare.breaks.tolerance import Level, levels, normalised
from recon_assets.compare.plan.model import Plan
from recon_assets.spec.profile import Algorithm

_MOST_BYTES = 256  # of the lists and documents that one version keeps


class Measured(NamedTuple):
    """A row's cells that have a tolerance, and a digest of its other cells."""

    cells: tuple[Cell, ...]
    others: bytes


def measured(plan: Plan, rows: Batch) -> list[Measured | None]:
    """Measure each row. There is None for one that is too large, or has no tolerance."""
    if not (tolerant := _tolerant(plan)):
        return [None] * len(rows)
    exact = {n: pair for n, pair in enumerate(plan.compared) if n not in tolerant}
    others = rows.arranged(normalised(rows.cells(n), pair) for n, pair in exact.items())
    digests = row_digests(others, [pair.common for pair in exact.values()], Algorithm.SHA256)
    kept = zip(*(_listed(rows.cells(n)) for n in tolerant), strict=True)
    return [
        Measured(cells, digest)
        if sum(len(cell) for cell in cells if isinstance(cell, bytes)) <= _MOST_BYTES
        else None
        for cells, digest in zip(kept, digests, strict=True)
    ]


def first_near(plan: Plan, target: Measured, sources: Sequence[Measured]) -> int | None:
    """Return the place of the first of the source's rows that the target's row passes for."""
    if not (places := [n for n, source in enumerate(sources) if source.others == target.others]):
        return None
    is_near = np.ones(len(places), np.bool_)
    for n, column in enumerate(_tolerant(plan)):
        pair = plan.compared[column]
        storage = pa.int64() if pair.common.kind in WORDS else pa.large_binary()
        theirs = from_cells([sources[place].cells[n] for place in places], storage)
        own = from_cells([target.cells[n]] * len(places), storage)
        is_near &= levels(theirs, own, pair) <= Level.WITHIN_TOLERANCE
    return places[int(is_near.argmax())] if is_near.any() else None


def _tolerant(plan: Plan) -> list[int]:
    return [n for n, pair in enumerate(plan.compared) if pair.tolerance and n >= plan.key_count]


def _listed(cells: Cells) -> list[Cell]:
    both = zip(cells.values.to_pylist(), cells.all_escapes().to_pylist(), strict=True)
    return [value if escape is None else Escape(escape) for value, escape in both]
