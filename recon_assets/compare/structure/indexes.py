"""The rules for primary keys, unique constraints and indexes, and for the collations in them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from recon_assets.compare.structure.constraints import deferral_text, gaps_in_deferral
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
from recon_assets.compare.structure.model import Standing
from recon_assets.engines.structure import BTREE, Collation, Ignored, Index, IndexPart
from recon_assets.spec.structure import Aspect

_PLAIN_METHODS = BTREE, "hash"
_IN_LETTERS = {Ignored.CASE, Ignored.ACCENTS}
# The functions that port a collation, each with the difference that it removes.
_FOLDING = {
    **dict.fromkeys(("lower", "upper", "casefold"), Ignored.CASE),
    **dict.fromkeys(("unaccent", "strip_accents"), Ignored.ACCENTS),
    "trim": Ignored.TRAILING_SPACES,
}


@dataclass(frozen=True)
class Term:
    """One part of an index. `lower(mail)` is the operand `mail`, with its case folded."""

    part: IndexPart
    expression: Expression
    operand: Expression
    folded: frozenset[Ignored]
    collation: Collation | None  # None if the operand is not text

    @property
    def ignores(self) -> frozenset[Ignored]:
        return self.folded | (self.collation.ignores if self.collation else frozenset())


def unfolded(expression: Expression) -> tuple[Expression, frozenset[Ignored]]:
    """Return the operand inside calls such as `lower`, and the differences that they remove."""
    form, folded = expression.form, set[Ignored]()
    while form[0] in _FOLDING and form[2:] in ((), ("position=TRAILING",)):
        folded.add(_FOLDING[form[0]])
        form = form[1]
    return Expression(form), frozenset(folded)


@dataclass(frozen=True, eq=False)
class CollationGuarantee(Guarantee):
    """How a column compares its texts. Only a unique index can make a difference a loss."""

    fact: Collation

    def gaps(self, other: Self) -> Iterator[Gap]:
        yield from (gap.softened() for gap in _gaps_in_equality(self.fact, other.fact))
        if self.fact.name != other.fact.name:
            yield redefined("the target may sort texts in another order")

    @property
    def gap_if_absent(self) -> Gap:
        why = "the target's column has no collation"
        return unproven(why) if self.fact.ignores else redefined(why)


def _gaps_in_equality(own: Collation, copy: Collation) -> Iterator[Gap]:
    """Compare which texts two collations take as equal."""
    missing, extra = own.ignores - copy.ignores, copy.ignores - own.ignores
    if missing and Ignored.OTHER not in copy.ignores:
        # No port ignores just what another engine's collation does, so ignoring case counts as one.
        is_near = Ignored.CASE in own.ignores & copy.ignores or not missing & _IN_LETTERS
        yield (changed if is_near else lost)(f"the target does not ignore {_listed(missing)}")
    elif extra:
        # A key that starts to ignore case refuses rows that the source holds side by side.
        merges = Ignored.CASE in extra and Ignored.OTHER not in own.ignores
        yield (lost if merges else unproven)(f"the target also ignores {_listed(extra)}")
    elif (own.ignores | copy.ignores) - {Ignored.TRAILING_SPACES}:
        within = Standing.KEPT if own.name == copy.name else Standing.UNPROVEN
        yield Gap("the two sides may take other letters as equal", within, Standing.UNPROVEN)


def _listed(differences: frozenset[Ignored]) -> str:
    *first, last = (one for one in Ignored if one in differences)
    return " and ".join(filter(None, (", ".join(first), last)))


@dataclass(frozen=True, eq=False)
class _Indexed(Guarantee):
    fact: Index
    terms: tuple[Term, ...]
    predicate: frozenset[Expression]

    @property
    def operands(self) -> list[Expression]:
        return [term.operand for term in self.terms]

    @property
    def is_plain(self) -> bool:
        """True if every engine would mean the same by this index."""
        expressions = (*self.predicate, *self.operands)
        return self.fact.method in _PLAIN_METHODS and all(one.is_plain for one in expressions)

    def covers_rows_of(self, other: "_Indexed") -> bool:
        return all(any(own.implies(one) for own in other.predicate) for one in self.predicate)

    def gaps(self, other: Self) -> Iterator[Gap]:
        own, copy = self.fact, other.fact
        if own.valid and not copy.valid:
            yield lost("the target's is not valid")
        if own.visible and not copy.visible:
            yield lost("the target's queries do not use it")
        if own.expires_after != copy.expires_after:
            yield lost("the two sides do not delete documents at the same age")
        yield from gaps_in_rest(own.rest, copy.rest)
        if self.operands == other.operands[: len(self.terms)]:
            yield from _gaps_in_order(self.terms, other.terms)

    @property
    def gap_if_absent(self) -> Gap:
        return lost(None) if self.fact.valid else unproven("the source's is not valid")

    @property
    def doubt_if_added(self) -> str | None:
        return None if self.fact.expires_after is None else "only the target deletes old documents"


def _gaps_in_order(own: Sequence[Term], copy: Sequence[Term]) -> Iterator[Gap]:
    """Compare how two indexes on the same operands arrange them."""
    parts = [(a.part, b.part) for a, b in zip(own, copy, strict=False)]
    # An index can be read backwards, but not in one part alone.
    if len({a.descending == b.descending for a, b in parts}) > 1:
        yield lost("the target's sorts its parts in other directions")
    elif any(a.descending != b.descending for a, b in parts):
        yield redefined("the target's sorts in the other direction")
    for a, b in parts:
        if a.rest != b.rest:
            yield changed("the target's has another operator class, or sorts NULLs elsewhere")
        if a.collation != b.collation:
            yield replace(redefined("the target's has another collation"), kind=Aspect.COLLATION)


@dataclass(frozen=True, eq=False)
class UniqueGuarantee(_Indexed):
    """A primary key, or a unique constraint or index."""

    has_nulls: bool

    def is_matched_by(self, other: Self) -> bool:
        """Fewer parts or shorter prefixes are stricter, and a narrower predicate is weaker."""
        lengths = {term.operand: term.part.prefix for term in self.terms}
        if self.kind == Aspect.PRIMARY_KEY and set(other.operands) != lengths.keys():
            return False
        return other.covers_rows_of(self) and all(
            term.operand in lengths
            and (not (most := lengths[term.operand]) or 0 < (term.part.prefix or 0) <= most)
            for term in other.terms
        )

    def gaps(self, other: Self) -> Iterator[Gap]:
        own, copy = self.fact, other.fact
        yield from super().gaps(other)
        if own.nulls_collide and other.has_nulls and not copy.nulls_collide:
            yield lost("the target takes NULL more than once")
        if own.without_overlaps != copy.without_overlaps:
            judge = lost if own.without_overlaps else unproven
            yield judge("only one side refuses periods that overlap")
        yield from gaps_in_deferral(own, copy)
        terms = {term.operand: term for term in self.terms}
        for term in other.terms:
            gaps = _gaps_in_uniqueness(terms[term.operand], term)
            yield from (replace(gap, kind=Aspect.COLLATION) for gap in gaps)
        if len(self.terms) == len(other.terms) and self.operands != other.operands:
            yield unproven("the target's has its columns in another order")
        if own.method != copy.method:
            yield redefined("the target's is another kind of index")

    def gap_to_changed(self, other: Self) -> Gap | None:
        if self.kind != Aspect.PRIMARY_KEY and set(self.columns) != set(other.columns):
            return None
        is_narrower = other.predicate and not self.predicate
        if self.fact.without_overlaps and other.is_plain:
            return lost("the target's takes periods that overlap")
        return lost(None) if is_narrower or (self.is_plain and other.is_plain) else changed(None)


def _gaps_in_uniqueness(own: Term, copy: Term) -> Iterator[Gap]:
    """Compare which values two parts of unique indexes take as duplicates."""
    if not (own.collation and copy.collation):
        if own.ignores:
            yield unproven(f"the target's column may not ignore {_listed(own.ignores)}")
        return
    collations = own.collation, copy.collation
    folds_alike = own.expression == copy.expression
    if folds_alike and own.collation.ignores == copy.collation.ignores:
        yield from _gaps_in_equality(*collations)
    else:
        yield from _gaps_in_equality(Collation("own", own.ignores), Collation("copy", copy.ignores))


@dataclass(frozen=True, eq=False)
class IndexGuarantee(_Indexed):
    """An index, as something that makes queries fast."""

    def is_matched_by(self, other: Self) -> bool:
        own, copy = self.fact, other.fact
        serves = own.method == copy.method or (own.method, copy.method) == ("hash", BTREE)
        leading = other.operands[: len(self.terms) if copy.method == BTREE else None]
        is_alike = serves and own.serves == copy.serves and leading == self.operands
        return is_alike and other.covers_rows_of(self)

    def gaps(self, other: Self) -> Iterator[Gap]:
        yield from super().gaps(other)
        for own, copy in zip(self.terms, other.terms, strict=False):
            if own.expression != copy.expression:
                is_port = own.folded <= copy.ignores and copy.folded <= own.ignores
                yield (unproven if is_port else lost)("the target's is on another expression")
            if copy.part.prefix and not 0 < (own.part.prefix or 0) <= copy.part.prefix:
                yield changed("the target's holds fewer characters of each value")

    def gap_to_changed(self, other: Self) -> Gap | None:
        if (searched := self.fact.serves) and searched == other.fact.serves:
            if set(self.columns) > set(other.columns):
                return lost("the target's searches fewer columns")
            is_related = set(self.columns) & set(other.columns)
            return changed(f"the two may find other {searched}") if is_related else None
        if set(self.columns) != set(other.columns):
            return None
        sides = self.fact, other.fact
        cannot_serve = any(x.serves for x in sides) and any(x.method == BTREE for x in sides)
        is_known = cannot_serve or self.fact.expires_after != other.fact.expires_after
        return lost(None) if is_known or (self.is_plain and other.is_plain) else changed(None)


def index_text(index: Index, kind: Aspect) -> str:
    parts = ", ".join(map(_part_text, index.parts))
    words = [
        "PRIMARY KEY" if kind == Aspect.PRIMARY_KEY else "UNIQUE" if index.unique else "INDEX",
        "" if index.method == BTREE else f"USING {index.method}",
        "NULLS NOT DISTINCT" if index.nulls_collide else "",
        f"({parts} WITHOUT OVERLAPS)" if index.without_overlaps else f"({parts})",
        index.rest,
        f"WHERE {index.predicate}" if index.predicate else "",
        deferral_text(index),
        "" if index.expires_after is None else f"expiring after {index.expires_after:,} s",
        "" if index.valid and index.visible else "(not usable)",
    ]
    return " ".join(filter(None, words))


def _part_text(part: IndexPart) -> str:
    collation = f"COLLATE {part.collation.name}" if part.collation else ""
    return " ".join(filter(None, (str(part), collation, "DESC" * part.descending, part.rest)))
