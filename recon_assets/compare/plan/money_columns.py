"""Finds the amount and the currency that a spec names among a plan's columns."""

from typing import NamedTuple

from recon_assets.canonical.types import ARITHMETIC
from recon_assets.compare.plan.model import Plan
from recon_assets.spec import names
from recon_assets.spec.profile import Mode
from recon_assets.support.errors import InputError


class MoneyColumns(NamedTuple):
    """The indexes of the columns that give a row its value."""

    amount: int
    currency: int
    gaps: tuple[int, ...] = ()  # in an aggregate: the counts of values that a sum leaves out

    @property
    def every(self) -> set[int]:
        return {self.amount, self.currency, *self.gaps}


def money_columns(plan: Plan) -> MoneyColumns | None:
    """Return the columns, or None if the rules name none or one of them is sensitive.

    Raise `InputError` if they cannot give a row's value.
    """
    if not (named := plan.rules.money):
        return None
    found = (
        _of_groups(plan, *named) if plan.rules.mode == Mode.AGGREGATE else _of_rows(plan, *named)
    )
    amount, currency = plan.pairs[found.amount], plan.pairs[found.currency]
    if found.amount == found.currency:
        raise InputError(f"`money` names {amount.name!r} as both the amount and the currency.")
    if amount.common.kind not in ARITHMETIC:
        raise InputError(
            f"The amount column {amount.name!r} is compared as {amount.common}, and not as a "
            f"number. If it holds numbers, add `casts: {{{amount.name}: decimal}}` to the spec."
        )
    return None if amount.sensitive or currency.sensitive else found


def _of_rows(plan: Plan, amount: str, currency: str) -> MoneyColumns:
    def place(name: str, role: str) -> int:
        if (found := _place(plan, name)) is None:
            hint = names.suggestion(name, [pair.name for pair in plan.compared])
            raise InputError(f"The {role} column {name!r} is not a compared column. {hint}")
        return found

    return MoneyColumns(place(amount, "amount"), place(currency, "currency"))


def _of_groups(plan: Plan, amount: str, currency: str) -> MoneyColumns:
    total, nulls, unfit = (_place(plan, f"{name}({amount})") for name in ("sum", "nulls", "unfit"))
    if total is None or nulls is None or unfit is None:
        raise InputError(
            f"In mode aggregate, `money` needs sum({amount}) and nulls({amount}) among the totals "
            "of a numeric column, so that no NULL is taken as zero."
        )
    if (group := _place(plan, currency)) is None or group not in plan.key:
        raise InputError(
            f"In mode aggregate, `money` needs {currency!r} in `group_by`, so that no sum mixes "
            "currencies."
        )
    return MoneyColumns(total, group, gaps=(nulls, unfit))


def _place(plan: Plan, name: str) -> int | None:
    """Return the index of the one compared column that has this name, on either side."""
    places = {pair.target.name: n for n, pair in enumerate(plan.compared)}
    places |= {pair.name: n for n, pair in enumerate(plan.compared)}
    found = {places[match] for match in names.matches(name, places)}
    return found.pop() if len(found) == 1 else None
