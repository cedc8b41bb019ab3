"""List the money at stake in a report: that of each run, and that of the open cases.

No line is the sum of others, since several runs or targets can have the same break.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from recon_assets.ledger import case_money
from recon_assets.ledger.cases import Condition
from recon_assets.ledger.database import Ledger
from recon_assets.report.money import (
    CurrencyLine,
    Json,
    currency_lines,
    lacking_in_cases,
    unvalued,
)
from recon_assets.report.period.break_counts import TargetResult


@dataclass(frozen=True)
class MoneyLine:
    where: str
    of: str  # a run, or the open cases
    currency: str
    at_stake: str
    net: str
    other_columns: str
    note: str


def money_lines(
    ledger: Ledger, findings: Sequence[TargetResult], which: Condition
) -> Iterator[MoneyLine]:
    """Yield the money of the open cases that `which` selects, and then that of each run.

    No line is the sum of others, since several runs or targets can have the same break.
    """
    for (pipeline, target), money in case_money.of_unresolved(ledger, which).items():
        yield from _lines(f"{pipeline} / {target}", "open cases", money, lacking_in_cases(money))
    for one in findings:
        if "money" in one.result:
            money = one.result["money"]
            partial = "" if one.result["outcome"] in ("passed", "failed") else "No verdict."
            note = f"{partial} {unvalued(money)}".strip()
            yield from _lines(f"{one.pipeline} / {one.target}", one.run, money, note)


def _lines(where: str, of: str, money: Json, note: str) -> Iterator[MoneyLine]:
    """Yield a line for each currency, with the note on the first."""
    unknown = [] if money["complete"] else [CurrencyLine("", "unknown", "", "")]
    for place, line in enumerate(list(currency_lines(money)) or unknown):
        yield MoneyLine(where, of, **line._asdict(), note="" if place else note)
