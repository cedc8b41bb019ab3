"""Adds up what breaks put at stake, exactly, and for each currency on its own."""

from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import reduce
from typing import Any

from recon_assets.canonical.decimals import UNROUNDED
from recon_assets.compare.breaks.stakes import Reason, Stake

MOST_CURRENCIES = 300
AT_STAKE = Reason.MISSING, Reason.PHANTOM, Reason.AMOUNT_DIFFERS, Reason.CURRENCY_DIFFERS
UNVALUED = Reason.NO_AMOUNT, Reason.NO_CURRENCY, Reason.TOO_MANY_CURRENCIES


class MoneyTotals:
    """The sums of some stakes, which do not depend on the order that they are added in."""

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
    """Return one currency's figures, all with as many decimal places as the finest has."""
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
