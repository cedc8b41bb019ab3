"""The money that breaks put at stake: its columns, each break's value, and exact totals.

docs/money.md defines the figures.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from enum import StrEnum
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from recon_assets.canonical import values
from recon_assets.canonical.batch import Batch
from recon_assets.canonical.cells import Mask, as_words
from recon_assets.canonical.decimals import UNROUNDED
from recon_assets.canonical.rules.normalising import normalise
from recon_assets.canonical.types import ARITHMETIC
from recon_assets.compare.plan.model import Plan
from recon_assets.spec import names
from recon_assets.spec.profile import Mode
from recon_assets.support.errors import InputError

_LONGEST_AMOUNT, _LONGEST_CURRENCY = 80, 64  # characters
_FINITE = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[+-]?[0-9]{1,3})?")  # as `values.show` writes one
_ZERO = Decimal(0)
MOST_CURRENCIES = 300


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

    Raise `InputError` if the named columns cannot give a row's value.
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


class Reason(StrEnum):
    """Why an amount is at stake, or why it is in no sum. Cases store these values."""

    MISSING = "missing"
    PHANTOM = "phantom"
    AMOUNT_DIFFERS = "amount_differs"
    CURRENCY_DIFFERS = "currency_differs"
    OTHER_COLUMNS = "other_columns"
    NO_AMOUNT = "no_amount"
    NO_CURRENCY = "no_currency"
    TOO_MANY_CURRENCIES = "too_many_currencies"


class Stake(NamedTuple):
    """The sum of some amounts that share a currency and a reason."""

    currency: str | None
    reason: Reason
    amounts: int = 1
    gross: Decimal = _ZERO  # the sum of their absolute values
    net: Decimal = _ZERO  # their effect on the target's total minus the source's


class _Value(NamedTuple):
    """One row's money. A part that is NULL or unreadable is None."""

    amount: Decimal | None
    currency: str | None


def stakes_of(
    plan: Plan,
    columns: MoneyColumns,
    rows: tuple[Batch, Batch],
    differs: Mapping[int, Mask],
    unpaired: tuple[Mask, Mask],
) -> Iterator[list[Stake]]:
    """Yield what each break puts at stake.

    `rows` are the source's and the target's, lined up. `differs` marks the rows that differ in each
    column, and `unpaired` marks the missing rows and the phantom rows.
    """
    never = np.zeros(len(rows[0]), np.bool_)
    others = (mask for n, mask in differs.items() if n not in columns.every)
    for source, target, missing, phantom, amounts_differ, currencies_differ, others_differ in zip(
        *(_values(side, plan, columns) for side in rows),
        *unpaired,
        np.any([differs.get(n, never) for n in (columns.amount, *columns.gaps)], axis=0),
        differs.get(columns.currency, never),
        np.any([never, *others], axis=0),
        strict=True,
    ):
        found = []
        if missing:
            found.append(_stake(source, Reason.MISSING, sign=-1))
        elif phantom:
            found.append(_stake(target, Reason.PHANTOM, sign=1))
        elif currencies_differ:
            found.append(_stake(source, Reason.CURRENCY_DIFFERS, sign=-1))
            found.append(_stake(target, Reason.CURRENCY_DIFFERS, sign=1))
        elif amounts_differ:
            found.append(_stake(_difference(source, target), Reason.AMOUNT_DIFFERS, sign=1))
        # An amount that could not be valued is counted once.
        if others_differ and (whole := _stake(source, Reason.OTHER_COLUMNS, sign=0)) not in found:
            found.append(whole)
        yield found


def to_text(stakes: Iterable[Stake]) -> str:
    """Write stakes as JSON, as records and cases hold them. Sums are text, so none is rounded."""
    objects = (
        f'{{"currency": {json.dumps(currency)}, "reason": "{reason}", "amounts": {amounts}, '
        f'"gross": "{gross:f}", "net": "{net:f}"}}'
        for currency, reason, amounts, gross, net in stakes
    )
    return f"[{', '.join(objects)}]"


def from_text(text: str) -> Iterator[Stake]:
    for one in json.loads(text):
        sums = Decimal(one["gross"]), Decimal(one["net"])
        yield Stake(one["currency"], Reason(one["reason"]), one["amounts"], *sums)


def _stake(value: _Value, reason: Reason, sign: int) -> Stake:
    if value.currency is None:
        return Stake(None, Reason.NO_CURRENCY)
    if value.amount is None:
        return Stake(value.currency, Reason.NO_AMOUNT)
    net = UNROUNDED.fma(value.amount, sign, 0)  # adding zero drops the sign of a negative zero
    return Stake(value.currency, reason, gross=value.amount.copy_abs(), net=net)


def _difference(source: _Value, target: _Value) -> _Value:
    if source.amount is None or target.amount is None:
        return _Value(None, source.currency)
    return _Value(UNROUNDED.subtract(target.amount, source.amount), source.currency)


def _values(rows: Batch, plan: Plan, columns: MoneyColumns) -> Iterator[_Value]:
    """Yield each row's amount as it was read, and its currency as the profile normalises it."""
    amount, currency = plan.pairs[columns.amount], plan.pairs[columns.currency]
    unrounded = rows.cells(plan.shadows.get(columns.amount, columns.amount))
    amounts = values.show(unrounded, amount.common).to_pylist()
    normal = normalise(rows.cells(columns.currency), currency.common, currency.normalising)
    codes = values.show(normal, currency.common)
    gaps = sum((as_words(rows.cells(n).values) for n in columns.gaps), np.zeros(len(rows), int))
    for text, code, gap in zip(amounts, codes.to_pylist(), gaps, strict=True):
        is_code = code and not code.isspace() and len(code) <= _LONGEST_CURRENCY
        yield _Value(None if gap else _amount(text), code if is_code else None)


def _amount(text: str | None) -> Decimal | None:
    if not (text and _FINITE.fullmatch(text)):
        return None
    number = Decimal(text)
    return number if len(f"{number:f}") <= _LONGEST_AMOUNT else None


AT_STAKE = Reason.MISSING, Reason.PHANTOM, Reason.AMOUNT_DIFFERS, Reason.CURRENCY_DIFFERS
UNVALUED = Reason.NO_AMOUNT, Reason.NO_CURRENCY, Reason.TOO_MANY_CURRENCIES


class MoneyTotals:
    """Exact sums of stakes, by currency and reason. The order of adding makes no difference."""

    def __init__(self, stakes: Iterable[Stake] = ()) -> None:
        self._sums: dict[str | None, dict[Reason, Stake]] = {None: {}}
        self.add(stakes)

    def add(self, stakes: Iterable[Stake]) -> None:
        for stake in stakes:
            self._add(stake)
            if len(self._sums) > 2 * MOST_CURRENCIES:
                self._keep_to_the_limit()

    def __iter__(self) -> Iterator[Stake]:
        """Yield one stake for each currency and reason."""
        self._keep_to_the_limit()
        for currency in (*sorted(filter(None, self._sums)), None):
            yield from sorted(self._sums[currency].values())

    def to_json(self, *, covers_all: bool = True) -> dict[str, Any]:
        """Return the figures. `covers_all` says that the stakes of every break were added."""
        unvalued = Counter[Reason]()
        for stake in self:
            if stake.reason in UNVALUED:
                unvalued[stake.reason] += stake.amounts
        return {
            "complete": covers_all and not unvalued,
            "currencies": {c: _figures(self._sums[c]) for c in sorted(filter(None, self._sums))},
            "unvalued": {reason.value: unvalued[reason] for reason in UNVALUED},
        }

    def _add(self, stake: Stake) -> None:
        sums = self._sums.setdefault(stake.currency, {})
        if earlier := sums.get(stake.reason):
            stake = Stake(
                stake.currency,
                stake.reason,
                amounts=earlier.amounts + stake.amounts,
                gross=UNROUNDED.add(earlier.gross, stake.gross),
                net=UNROUNDED.add(earlier.net, stake.net),
            )
        sums[stake.reason] = stake

    def _keep_to_the_limit(self) -> None:
        """Keep the currencies with the shortest codes, and only count the amounts of the others."""
        codes = sorted(filter(None, self._sums), key=lambda code: (len(code), code))
        for code in codes[MOST_CURRENCIES:]:
            amounts = sum(stake.amounts for stake in self._sums.pop(code).values())
            self._add(Stake(None, Reason.TOO_MANY_CURRENCIES, amounts))


def _figures(sums: dict[Reason, Stake]) -> dict[str, Any]:
    """Return one currency's figures, padded to the same number of decimal places."""
    zero = UNROUNDED.multiply(_total(stake.gross for stake in sums.values()), 0)
    gross = {r: sums[r].gross if r in sums else zero for r in (*AT_STAKE, Reason.OTHER_COLUMNS)}
    figures = {
        "at_stake": _total(gross[reason] for reason in AT_STAKE),
        "net": _total(stake.net for stake in sums.values()),
        **{reason.value: amount for reason, amount in gross.items()},
    }
    lacking = sums.get(Reason.NO_AMOUNT)
    return {name: f"{UNROUNDED.add(zero, amount):f}" for name, amount in figures.items()} | {
        Reason.NO_AMOUNT.value: lacking.amounts if lacking else 0
    }


def _total(amounts: Iterable[Decimal]) -> Decimal:
    return reduce(UNROUNDED.add, amounts, Decimal(0))
