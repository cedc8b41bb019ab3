"""The proof of coverage: the finished ranges must add up to each side's own count of its rows."""

from collections.abc import Iterator

from recon_assets.compare.execution.totals import SideTotals, Totals
from recon_assets.engines.protocol import Count
from recon_assets.spec import names
from recon_assets.support.diagnostics import Diagnostic, counted


def prove(totals: Totals, source: Count, target: Count) -> None:
    """Check the totals against each side's own count, and record any gap as a failure.

    Totals cannot be complete without passing through here.
    """
    totals.source.count, totals.target.count = source, target
    if totals.finished == (totals.sampled or totals.planned):
        for side, own in totals.sides.items():
            totals.failures += _gaps(side, own, read_all=totals.finished == totals.planned)
        totals.counted = True


def _gaps(side: str, totals: SideTotals, *, read_all: bool) -> Iterator[Diagnostic]:
    lost = totals.count.rows - totals.rows
    if lost < 0 or (lost and read_all):
        yield Diagnostic(
            "count_mismatch",
            f"The {side} counts {counted(totals.stored_rows + lost, 'row')} and "
            f"{totals.stored_rows:,} were read. An index may be damaged, a filter or view may "
            "not be stable, or the table changed and was not read in a single snapshot.",
        )
    if unpaired := totals.count.unpaired:
        yield Diagnostic(
            "unpaired_column",
            f"Documents in the {side} have fields that the other side lacks: "
            f"{names.listed(unpaired)}. Map each to a column, or exclude it.",
        )
    if ties := totals.tallied("tied"):
        yield Diagnostic(
            "version_tie",
            f"The {side} has {counted(ties, 'row')} whose version ties with a different row "
            "of the same key, so the latest is not known. Name a version that never ties.",
        )
