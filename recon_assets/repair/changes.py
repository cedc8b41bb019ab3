"""Looks up broken keys on both sides, and works out the change that would mend each row."""

from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from typing import NamedTuple

from recon_assets.compare.breaks.key_lookup import Lookup
from recon_assets.compare.breaks.model import TYPES, Breaks, BreakType
from recon_assets.engines.side_effects import Event
from recon_assets.repair.rows import Row, rows_of
from recon_assets.support.visible import visible


class Copies(NamedTuple):
    """How many rows of a key each side has."""

    source: int
    target: int


class RowChange(NamedTuple):
    """A target row as it is and as it should be. A row that is not there is None."""

    key: bytes
    shown_key: str
    old: Row | None
    new: Row | None
    copies: Copies

    @property
    def event(self) -> Event:
        return event_of(self.old, self.new)

    @property
    def row(self) -> Row:
        """The row as it is, or if it is missing, as it should be."""
        row = self.old or self.new
        assert row, "a break has a row on one side"
        return row


def event_of(old: Row | None, new: Row | None) -> Event:
    return "UPDATE" if old and new else "DELETE" if old else "INSERT"


def changes(lookup: Lookup, not_null: Collection[str]) -> Generator[list[RowChange]]:
    """Yield the changes in batches. `not_null` names the target's columns that need a value."""
    with closing(lookup.breaks()) as found:
        for breaks in found:
            sources = rows_of(breaks.plan, breaks.source, "source", not_null)
            targets = rows_of(breaks.plan, breaks.target, "target", not_null)
            batch = []
            for place, (key, shown) in enumerate(
                zip(breaks.identities(), _shown_keys(breaks), strict=True)
            ):
                type_ = TYPES[breaks.types[place]]
                old = None if type_ == BreakType.MISSING else targets[place]
                new = None if type_ == BreakType.PHANTOM else sources[place]
                if old and new:  # only the columns that differ are written
                    new = _changed(old, new, [n for n, x in breaks.differs.items() if x[place]])
                copies = Copies(lookup.rows["source"][key], lookup.rows["target"][key])
                batch.append(RowChange(key, shown, old, new, copies))
            yield batch


def _shown_keys(breaks: Breaks) -> list[str]:
    plan = breaks.plan
    shown = breaks.table().select([f"key.{plan.pairs[n].name}" for n in plan.key])
    return [", ".join(map(visible, row.values()))[:200] for row in shown.to_pylist()]


def _changed(old: Row, new: Row, differing: Sequence[int]) -> Row:
    """Return the target's row as it would be with the source's values in these columns."""
    shown = old.shown | {n: new.shown[n] for n in differing}
    exact = {n: value for n, value in old.exact.items() if n not in differing}
    return Row(shown, exact | {n: new.exact[n] for n in differing if n in new.exact})
