"""Stores a case's money as the last member of its `detail`, and sums the money of cases."""

from typing import Any

import sqlalchemy as sa

from recon_assets.compare.plan.money import MoneyTotals, from_text
from recon_assets.ledger import cases
from recon_assets.ledger.cases import UNRESOLVED, Condition
from recon_assets.ledger.database import Ledger
from recon_assets.ledger.schema import cases as table

# This text cannot occur in a key or a value, since those are JSON strings or null.
_MARK = ', "money": ['
IS_VALUED = table.c.detail.contains(_MARK)


def with_stakes(detail: str, text: str) -> str:
    """Add the JSON text of a case's stakes to its detail."""
    return f"{detail[:-1]}{_MARK}{text[1:]}}}"


def stakes_in(detail: str) -> str | None:
    """Return the JSON text of the stakes in a case's detail, if it has them."""
    _, mark, rest = detail.rpartition(_MARK)
    return f"[{rest[:-1]}" if mark else None


def of_case(detail: str) -> dict[str, Any] | None:
    text = stakes_in(detail)
    return MoneyTotals(from_text(text)).to_json() if text else None


def of_unresolved(ledger: Ledger, *which: Condition) -> dict[tuple[str, str], dict[str, Any]]:
    """Return the money of the unresolved cases that `which` selects, by pipeline and target.

    Targets are never added together, since one wrong row can be a case in each. A case that was
    opened before its spec named an amount has no money until it is read again.
    """
    found = {}
    owners = sa.select(table.c.pipeline_name, table.c.target).where(UNRESOLVED, IS_VALUED, *which)
    for pipeline, target in sorted(map(tuple, ledger.rows(owners.distinct()))):
        own = UNRESOLVED, table.c.pipeline_name == pipeline, table.c.target == target, *which
        money, lacking = MoneyTotals(), 0
        for page in cases.pages(ledger, *own, columns=[table.c.break_id, table.c.detail]):
            texts = [stakes_in(case.detail) for case in page]
            lacking += texts.count(None)
            money.add(stake for text in texts if text for stake in from_text(text))
        found[pipeline, target] = money.to_json(covers_all=not lacking)
    return found
