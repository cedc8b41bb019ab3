"""Puts the JSON of money at stake into words, for the terminal, the report and Dagster."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from recon_assets.support.diagnostics import counted
from recon_assets.support.visible import visible

Json = Mapping[str, Any]

_UNVALUED = {
    "no_amount": "NULL or unreadable",
    "no_currency": "with no currency",
    "too_many_currencies": "in currencies past the limit on their number",
}


class CurrencyLine(NamedTuple):
    """One currency's figures, as they are shown."""

    currency: str
    at_stake: str
    net: str
    other_columns: str


def currency_lines(money: Json) -> Iterator[CurrencyLine]:
    """Yield a line for each currency. A figure that may lack something never stands alone."""
    for code, figures in money["currencies"].items():
        at_stake, net, other = (Decimal(figures[name]) for name in CurrencyLine._fields[1:])
        shown = [f"{at_stake:,f}", f"{net:+,f}" if net else f"{net:f}", f"{other:,f}"]
        if figures["no_amount"] and not (at_stake or other):
            shown = ["unknown"] * 3
        elif not money["complete"]:
            shown = [f"at least {shown[0]}", f"{shown[1]} so far", f"at least {shown[2]}"]
        yield CurrencyLine(visible(code), *shown)


def unvalued(money: Json) -> str:
    """Return the sentence on the amounts that are in no sum, if there are any."""
    counts = money["unvalued"]
    each = ", ".join(
        f"{counts[name]:,} {words}" for name, words in _UNVALUED.items() if counts[name]
    )
    return each and f"The sums leave out {counted(sum(counts.values()), 'amount')}: {each}."


def lacking_in_cases(money: Json) -> str:
    """Return why the sums of some cases are not complete, if they are not."""
    unread = "The sums leave out cases that have not been read since the spec named its money."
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
