"""The rules for sequences and auto-increments.

No snapshot holds a sequence still. The source's is read first, so that a copy which keeps up is
not found behind. A cached one is compared by the value that it has stored, as a dump would be.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from recon_assets.canonical.capacity import Capacity
from recon_assets.compare.structure.judging import (
    Gap,
    Guarantee,
    changed,
    lost,
    redefined,
    unproven,
)
from recon_assets.engines.structure import Counter

_ENDLESS = 2**63 - 2  # MariaDB's sequences stop here, one short of the other engines'
_CACHED = "the target's next value is in a cache"


@dataclass(frozen=True, eq=False)
class CounterGuarantee(Guarantee):
    fact: Counter
    identity: str = ""  # its name, where that tells it from the other side's other sequences
    room: Capacity = Capacity()  # of the column that takes its numbers  # noqa: RUF009
    schema: str = ""  # the compared one
    is_secret: bool = False  # whether its numbers are values of a sensitive column
    is_live: bool = False  # whether the user said that the source is being written to

    def is_matched_by(self, other: Self) -> bool:
        own, copy = ((x.columns, x.identity, x.fact.inside_default) for x in (self, other))
        return own == copy

    def gaps(self, other: Self) -> Iterator[Gap]:
        own, copy = self.fact, other.fact
        if copy.schema and copy.schema != own.schema:
            judge = lost if copy.schema == self.schema else changed
            yield judge(f"the target draws on a sequence of the schema {copy.schema}")
        elif own.schema != copy.schema:
            yield redefined("the source draws on a sequence of another schema")
        if not (own.readable and copy.readable):
            yield from other.gaps_to_rows()
            yield unproven(f"the user may not read the {'target' if own.readable else 'source'}'s")
            return
        if own.step != copy.step:
            yield lost(f"the target's counts in steps of {copy.step}, and not of {own.step}")
            return
        yield from self._gaps_in_position(other)
        yield from self._gaps_in_room(other)
        if own.cycles != copy.cycles:
            yield lost(f"only the {'source' if own.cycles else 'target'}'s starts again at its end")
        if copy.is_implicit and not own.is_implicit:
            yield changed("the target gives the number of a deleted last row again")
        if own.refuses_values != copy.refuses_values:
            yield changed("only one side refuses an insert that gives its own number")
        if own.is_shared != copy.is_shared:
            yield changed("only on one side do other columns draw on the same sequence")
        if own.rest != copy.rest:
            yield redefined("the two have other options")

    @property
    def is_listed(self) -> bool:
        return not self.fact.is_implicit

    def gaps_to_rows(self) -> Iterator[Gap]:
        """Yield a gap if this counter may give a number that one of its own rows has."""
        counter = self.fact
        if counter.is_behind and counter.next_values and not counter.cycles:
            figures = f"gives {counter.next_values[-1]} next, and the keys reach {counter.last_key}"
            yield lost(f"the target's {'is behind the keys' if self.is_secret else figures}")
        elif counter.is_behind is None and counter.readable:
            yield unproven(_CACHED)

    def _gaps_in_position(self, other: Self) -> Iterator[Gap]:
        own, copy, sign = self.fact, other.fact, self._sign
        is_equal = own.next_values == copy.next_values
        if other.fact.is_behind or not is_equal:
            yield from other.gaps_to_rows()
        if is_equal or own.is_implicit or not own.next_values:
            return
        if not copy.next_values or own.cycles:
            yield unproven("the target's next value cannot be compared with the source's")
        elif copy.next_values[-1] * sign < own.next_values[0] * sign:
            figures = f"gives {copy.next_values[-1]} next, and the source's {own.next_values[0]}"
            said = f"the target's {'is behind the source' if self.is_secret else figures}"
            yield unproven(f"{said}, which is live") if self.is_live else lost(said)
        elif copy.next_values[0] * sign < own.next_values[-1] * sign:
            yield unproven("a next value is in a cache")

    def _gaps_in_room(self, other: Self) -> Iterator[Gap]:
        if other._is_used_up and not self._is_used_up:
            yield lost("the target's has no number left to give")
        # A column that holds less is a finding of its own.
        elif other._last < min(self._last, other._last_in_column):
            where = "" if self.is_secret else f", at {other.fact.limit}"
            yield lost(f"the target's ends sooner{where}")
        elif self.fact.limit != other.fact.limit:
            yield (lost if self.fact.cycles else redefined)("the target's ends at another number")

    @property
    def _sign(self) -> int:
        """Positions are multiplied by this, so that a later one is always the greater."""
        return 1 if self.fact.step > 0 else -1

    @property
    def _last_in_column(self) -> int:
        end = self.room.highest if self._sign > 0 else self.room.lowest
        return _ENDLESS if end is None else min(end * self._sign, _ENDLESS)

    @property
    def _last(self) -> int:
        limit = _ENDLESS if self.fact.limit is None else self.fact.limit * self._sign
        return min(limit, self._last_in_column)

    @property
    def _is_used_up(self) -> bool:
        coming = self.fact.next_values
        return bool(coming and not self.fact.cycles and coming[0] * self._sign > self._last)
