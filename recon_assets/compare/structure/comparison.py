"""Compares the structure of two tables."""

from collections.abc import Mapping, Sequence

from recon_assets.compare.plan.model import Pair
from recon_assets.compare.structure.guarantees import compare_guarantees
from recon_assets.compare.structure.model import StructureResult
from recon_assets.engines.protocol import Table
from recon_assets.support.diagnostics import Diagnostic


def compare_structure(
    source: Table, target: Table, pairs: Sequence[Pair], renamed: Mapping[str, str]
) -> StructureResult:
    """Compare the structure on the paired columns.

    `renamed` has the target's name for a `table` or `table.column` that a foreign key may refer to.
    """
    of_source, of_target = source.structure(), target.structure()
    if not of_source or not of_target:
        message = (
            f"{(target if of_source else source).label} has no structure that can be compared. "
            "Both sides must be tables of PostgreSQL, MySQL, SQLite, DuckDB or MongoDB."
        )
        return StructureResult(problems=[Diagnostic("unsupported_structure", message)])
    return compare_guarantees((source, target), (of_source, of_target), pairs, renamed)
