"""Puts the money at stake into a result, and into words for the terminal, reports and Dagster."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa

from recon_assets.compare.breaks.records import MONEY
from recon_assets.compare.plan.money import MoneyTotals, from_text, money_columns
from recon_assets.pipeline.databases.result import DatabaseResult
from recon_assets.pipeline.result import Result
from recon_assets.pipeline.statement import Json
from recon_assets.pipeline.summary import shelving
from recon_assets.spec.request import MoneyNames
from recon_assets.support.diagnostics import Diagnostic, counted
from recon_assets.support.visible import visible

_UNVALUED = {
    "no_amount": "NULL or unreadable",
    "no_currency": "with no currency",
    "too_many_currencies": "in currencies past the limit on their number",
}
_WITHHELD = "No money is shown, since the amount or the currency is a sensitive column."
_PARTIAL = "The sums cover only the breaks found so far. More may be at stake."


class CurrencyLine(NamedTuple):
    """One currency's figures, as they are shown."""

    currency: str
    at_stake: str
    net: str
    other_columns: str


def currency_lines(money: Json) -> Iterator[CurrencyLine]:
    """Yield a line for each currency. An incomplete figure is always marked as such."""
    for code, figures in money["currencies"].items():
        at_stake, net, other = (Decimal(figures[name]) for name in CurrencyLine._fields[1:])
        shown = [f"{at_stake:,f}", f"{net:+,f}" if net else f"{net:f}", f"{other:,f}"]
        if figures["no_amount"] and not (at_stake or other):
            shown = ["unknown"] * 3
        elif not money["complete"]:
            shown = [f"at least {shown[0]}", f"{shown[1]} so far", f"at least {shown[2]}"]
        yield CurrencyLine(visible(code), *shown)


def unvalued(money: Json) -> str:
    """Return a sentence that counts the amounts left out of the sums, or "" if there are none."""
    counts = money["unvalued"]
    each = ", ".join(
        f"{counts[name]:,} {words}" for name, words in _UNVALUED.items() if counts[name]
    )
    return each and f"The sums leave out {counted(sum(counts.values()), 'amount')}: {each}."


def lacking_in_cases(money: Json) -> str:
    """Return the reason why the sums of some cases are incomplete, or "" if they are complete."""
    unread = "The sums leave out cases whose table had no `money` when they were last read."
    return "" if money["complete"] else unvalued(money) or unread


def in_words(money: Json) -> str:
    """Return the figures of one case, on one line."""
    parts = []
    for line, figures in zip(currency_lines(money), money["currencies"].values(), strict=True):
        has_other = Decimal(figures["other_columns"])
        if Decimal(figures["at_stake"]) or not has_other:
            parts.append(f"{line.at_stake} {line.currency}")
        if has_other:
            parts.append(f"other columns differ on {line.other_columns} {line.currency}")
    lacking = ((count, name) for name, count in money["unvalued"].items() if count)
    parts += (f"{counted(count, 'amount')} {_UNVALUED[name]}" for count, name in lacking)
    return "; ".join(parts)


def with_money(result: Result, records: Iterable[pa.Table]) -> Result:
    """Return the result with its money, if its rules name an amount and a currency."""
    if not result.rules.money:
        return result
    if result.plan and not money_columns(result.plan):
        return replace(result, notes=(*result.notes, Diagnostic("money_withheld", _WITHHELD)))
    figures = _totals(records).to_json(covers_all=result.is_whole)
    said = {
        "money_partial": "" if result.is_whole else _PARTIAL,
        "money_unvalued": unvalued(figures),
    }
    notes = (Diagnostic(code, message) for code, message in said.items() if message)
    return replace(
        result, money=result.rules.money._asdict() | figures, notes=(*result.notes, *notes)
    )


def with_money_of_tables(
    found: DatabaseResult, records_of: Callable[[str], Iterable[pa.Table]]
) -> DatabaseResult:
    """Return the result with each table's money, and with the sums over its tables."""
    shelved = shelving()
    wanted = {
        name: shelved(with_money(one.load(), records_of(name)))
        for name, one in found.tables.items()
        if one.has_money
    }
    found = replace(found, tables={**found.tables, **wanted})
    if not (
        valued := {name: one.json["money"] for name, one in wanted.items() if "money" in one.json}
    ):
        return found
    totals = _totals(rows for name in valued for rows in records_of(name))
    is_whole = not found.problems and all(
        name in valued and one.load().is_whole for name, one in wanted.items()
    )
    columns = {
        r: ", ".join(sorted({one[r] for one in valued.values()})) for r in MoneyNames._fields
    }
    return replace(found, money=columns | totals.to_json(covers_all=is_whole))


def _totals(records: Iterable[pa.Table]) -> MoneyTotals:
    texts = (text for table in records for text in table[MONEY].to_pylist())
    return MoneyTotals(stake for text in texts for stake in from_text(text))
