"""Add the money at stake to a target's result, from the break records that the evidence holds."""

from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa

from recon_assets.compare.breaks import stakes
from recon_assets.compare.breaks.money import MoneyTotals
from recon_assets.compare.breaks.records import MONEY
from recon_assets.compare.plan.money_columns import money_columns
from recon_assets.pipeline.result import Result
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.money import unvalued

_WITHHELD = "No money is shown, since the amount or the currency is a sensitive column."
_PARTIAL = "The money is only that of the breaks found so far. More may be at stake."


def with_money(result: Result, records: Iterable[pa.Table]) -> Result:
    """Return the result with its money, if its rules name an amount and a currency."""
    if not result.rules.money:
        return result
    if result.plan and not money_columns(result.plan):
        return replace(result, notes=(*result.notes, Diagnostic("money_withheld", _WITHHELD)))
    texts = (text for table in records for text in table[MONEY].to_pylist())
    money = MoneyTotals(stake for text in texts for stake in stakes.from_text(text))
    figures = money.to_json(covers_all=result.is_whole)
    said = {
        "money_partial": "" if result.is_whole else _PARTIAL,
        "money_unvalued": unvalued(figures),
    }
    notes = (Diagnostic(code, message) for code, message in said.items() if message)
    return replace(
        result, money=result.rules.money._asdict() | figures, notes=(*result.notes, *notes)
    )
