"""Decides from a range's checksums which of its columns must be fetched."""

from recon_assets.compare.plan.model import Plan
from recon_assets.compare.plan.money import money_columns
from recon_assets.engines.protocol import RangeChecksum


def columns_to_fetch(plan: Plan, source: RangeChecksum, target: RangeChecksum) -> list[int]:
    """Return the key and the columns that may differ, where that is sound. Otherwise return all.

    Equal checksums prove a column equal only if both sides have the same keys, and those are
    unique. If every checksum is known and none differs, there is nothing to fetch.
    """
    differing = [n for n in plan.columns if source.columns.get(n, b"") != target.columns.get(n)]
    if not differing:
        return []
    if differing[0] in plan.key or source.duplicate_keys or target.duplicate_keys:
        return list(plan.columns)
    money = money_columns(plan)
    return sorted({*plan.key, *differing, *plan.shadows.values(), *(money.every if money else ())})
