"""The rules for foreign keys, checks, NOT NULL and defaults."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Self

from recon_assets.compare.structure.expressions import Expression
from recon_assets.compare.structure.judging import (
    Gap,
    Guarantee,
    changed,
    gaps_in_rest,
    lost,
    redefined,
    unproven,
)
from recon_assets.engines.structure import Check, Default, ForeignKey, Index

_REFUSING = "NO ACTION", "RESTRICT"  # these differ only in when they are checked
_NOT_VALID = "the target has not checked its existing rows"
_NOT_ENFORCED = "the target does not enforce it"


@dataclass(frozen=True, eq=False)
class ForeignKeyGuarantee(Guarantee):
    fact: ForeignKey
    links: frozenset[Hashable]  # each column with the table and column that it refers to
    set_columns: frozenset[str]  # those that a delete sets to NULL or to their default
    has_nulls: bool

    def is_matched_by(self, other: Self) -> bool:
        return self.links == other.links

    def gaps(self, other: Self) -> Iterator[Gap]:
        own, copy = self.fact, other.fact
        if copy.enforced is False and own.enforced is not False:
            yield lost(_NOT_ENFORCED)
        elif copy.enforced is None and own.enforced:
            yield unproven("each connection decides whether the target enforces it")
        if own.validated and not copy.validated:
            yield lost(_NOT_VALID)
        for actions in ({own.on_delete, copy.on_delete}, {own.on_update, copy.on_update}):
            if actions == set(_REFUSING):
                judge = lost if own.deferrable or copy.deferrable else redefined
                yield judge("RESTRICT is checked at once, and NO ACTION can be checked later")
            elif len(actions) > 1:
                yield lost("the target's has another action")
        if self.set_columns != other.set_columns:
            yield lost("a delete sets other columns in the target")
        if own.match_full and not copy.match_full:
            judge = lost if other.has_nulls and len(self.columns) > 1 else redefined
            yield judge("the target's is not MATCH FULL")
        if own.period != copy.period:
            yield lost("only one side compares the last column as a period")
        yield from gaps_in_deferral(own, copy)
        yield from gaps_in_rest(own.rest, copy.rest)

    def gap_to_changed(self, other: Self) -> Gap | None:
        return lost(None) if set(self.columns) == set(other.columns) else None

    @property
    def doubt_if_added(self) -> str | None:
        only_refuses = {self.fact.on_delete, self.fact.on_update} <= set(_REFUSING)
        return None if only_refuses else "it changes rows only in the target"


def foreign_key_text(key: ForeignKey) -> str:
    set_columns = f" ({', '.join(key.set_columns)})" if key.set_columns else ""
    words = [
        f"FOREIGN KEY ({', '.join(key.columns)})",
        f"REFERENCES {key.table} ({', '.join(key.referred)})",
        "MATCH FULL" if key.match_full else "",
        "" if key.on_delete == "NO ACTION" else f"ON DELETE {key.on_delete}{set_columns}",
        "" if key.on_update == "NO ACTION" else f"ON UPDATE {key.on_update}",
        deferral_text(key),
        validity_text(key),
    ]
    return " ".join(filter(None, words))


def gaps_in_deferral(own: ForeignKey | Index, copy: ForeignKey | Index) -> Iterator[Gap]:
    """Compare when two constraints are checked. Transactions can depend on either time."""
    if own.deferrable > copy.deferrable or own.deferred > copy.deferred:
        yield lost("the target checks it sooner, and refuses transactions that the source accepts")
    elif (own.deferrable, own.deferred) != (copy.deferrable, copy.deferred):
        yield changed("the target can put off the check until the commit")


def deferral_text(fact: ForeignKey | Index) -> str:
    return "DEFERRABLE" * fact.deferrable + " INITIALLY DEFERRED" * fact.deferred


def validity_text(fact: ForeignKey | Check) -> str:
    return "NOT ENFORCED" if fact.enforced is False else "" if fact.validated else "NOT VALID"


@dataclass(frozen=True, eq=False)
class CheckGuarantee(Guarantee):
    """One condition of a check, a NOT NULL, or a condition that a column's type enforces."""

    fact: Check
    condition: Expression

    def is_matched_by(self, other: Self) -> bool:
        return other.condition.implies(self.condition)

    def gaps(self, other: Self) -> Iterator[Gap]:
        if self.fact.enforced and not other.fact.enforced:
            yield lost(_NOT_ENFORCED)
        if self.fact.validated and not other.fact.validated:
            yield lost(_NOT_VALID)
        yield from gaps_in_rest(self.fact.rest, other.fact.rest)

    def gap_to_changed(self, other: Self) -> Gap | None:
        conditions = self.condition, other.condition
        if all(one.is_parsed for one in conditions) and set(self.columns) != set(other.columns):
            return None
        return _gap_between(*conditions) if other.fact.enforced else lost(_NOT_ENFORCED)


@dataclass(frozen=True, eq=False)
class DefaultGuarantee(Guarantee):
    fact: Default
    value: Expression

    def is_matched_by(self, other: Self) -> bool:
        own, copy = ((one.columns, one.fact.when, one.value) for one in (self, other))
        return own == copy

    def gaps(self, other: Self) -> Iterator[Gap]:
        if self.fact.rest != other.fact.rest:
            yield redefined("only one side stores the computed value")

    def gap_to_changed(self, other: Self) -> Gap | None:
        whens = {self.fact.when, other.fact.when}
        if self.columns != other.columns or (len(whens) > 1 and "update" in whens):
            return None
        return lost(None) if len(whens) > 1 else _gap_between(self.value, other.value)

    @property
    def doubt_if_added(self) -> str:
        return "it gives the column a value only in the target"


def _gap_between(own: Expression, other: Expression) -> Gap:
    """Judge two expressions of different forms."""
    return lost(None) if own.is_known_to_differ(other) else changed(None)
