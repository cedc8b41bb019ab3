"""What the rules of structure share: a guarantee, and the gaps between it and its counterpart."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from recon_assets.compare.structure.model import Standing
from recon_assets.spec.structure import Aspect

_KEPT, _LOST, _UNPROVEN = Standing.KEPT, Standing.LOST, Standing.UNPROVEN


@dataclass(frozen=True)
class Gap:
    """A way in which a counterpart falls short, and what that makes of the source's guarantee."""

    why: str | None  # a clause. None where the two sides speak for themselves.
    within: Standing  # if both sides are of one engine
    across: Standing
    kind: Aspect | None = None  # of the finding, if that is not the guarantee's

    def standing(self, *, is_one_engine: bool) -> Standing:
        return self.within if is_one_engine else self.across

    def softened(self) -> "Gap":
        """Return this gap with each loss made unproven."""
        within, across = (_UNPROVEN if x == _LOST else x for x in (self.within, self.across))
        return replace(self, within=within, across=across)


def lost(why: str | None) -> Gap:
    """Return a gap that is known to make the counterpart weaker."""
    return Gap(why, _LOST, _LOST)


def unproven(why: str | None) -> Gap:
    return Gap(why, _UNPROVEN, _UNPROVEN)


def changed(why: str | None) -> Gap:
    """Return a gap that is a loss within one engine, but may be another engine's nearest form."""
    return Gap(why, _LOST, _UNPROVEN)


def redefined(why: str) -> Gap:
    """Return a gap that only matters within one engine, where a copy can have equal definitions."""
    return Gap(why, _UNPROVEN, _KEPT)


def gaps_in_rest(own: str, other: str) -> Iterator[Gap]:
    """Compare the parts of two definitions that no rule reads."""
    if own or other:
        within = _KEPT if own == other else _UNPROVEN
        yield Gap("Recon has no rule for a part of the definition", within, _UNPROVEN)


@dataclass(frozen=True, eq=False)
class Guarantee:
    """Something that a table promises, in column names that both sides share."""

    kind: Aspect
    columns: tuple[str, ...]
    text: str
    fact: object  # what it was made from: an `Index`, a `Check` and so on, or a column's name

    def is_matched_by(self, other: Self) -> bool:
        """Return True if `other` promises this in the main. `gaps` then judges the details."""
        return self.columns == other.columns

    def gaps(self, other: Self) -> Iterator[Gap]:
        """Yield each way in which a match falls short. With none, this guarantee is kept."""
        yield from ()

    def gap_to_changed(self, other: Self) -> Gap | None:
        """Judge a guarantee that is no match. Return None unless it may be this one, changed."""
        return None

    @property
    def gap_if_absent(self) -> Gap:
        return lost(None)

    @property
    def is_listed(self) -> bool:
        """True if the result names it when only the target has it."""
        return self.kind not in (Aspect.TYPE, Aspect.COLLATION)  # the pre-check names new columns

    @property
    def doubt_if_added(self) -> str | None:
        """Why a target that alone has this is unproven, if it is not simply stronger."""
        return None
