"""Reads a column's example values again, as each cast that could apply would read them.

Two sides that declare no type are compared as they are written. A cast shows whether they hold the
same dates or numbers all the same.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from recon_assets.canonical import identities, numbers, spelling, values
from recon_assets.canonical.cells import Cells, Mask, as_mask, matching
from recon_assets.canonical.documents import Number
from recon_assets.canonical.objects import Foreign
from recon_assets.canonical.rules.reading import HAS_A_ZONE
from recon_assets.canonical.rules.units import UNIT_SETTINGS
from recon_assets.canonical.spelling import Convention, ConventionVotes
from recon_assets.canonical.types import (
    INSTANTS,
    UNDECLARED,
    UNDECLARED_TEXT,
    Kind,
    Type,
    after_cast,
    common_type,
)
from recon_assets.compare.hints import suspects
from recon_assets.compare.hints.suspects import Suspect
from recon_assets.compare.plan.column_types import settings_for
from recon_assets.compare.plan.model import SIDES, Pair, SideName
from recon_assets.engines.protocol import Column, Field
from recon_assets.engines.scanning.conversion import read_cells
from recon_assets.spec.limits import NestedTooDeeplyError
from recon_assets.spec.value_rule import TRANSFORMING, Cast, ValueRule


class _CastToTry(NamedTuple):
    """A cast to try, and how its hint is worded."""

    cast: Cast
    cause: str
    noun: str
    pattern: str  # which some value must match for the cast to be worth a try


_FORMATS = (
    _CastToTry(Cast.BOOLEAN, "value_format", "booleans", "(?i)t|f|true|false"),
    _CastToTry(Cast.DECIMAL, "number_format", "numbers", ".*[0-9].*"),
    _CastToTry(Cast.TIMESTAMP, "date_format", "times", ".*[0-9]{4}.*[0-9]:[0-9].*"),
    _CastToTry(Cast.DATE, "date_format", "dates", "[^:]*[0-9]{4}[^:]*"),
    _CastToTry(Cast.TIME, "date_format", "times of day", "[0-9]+:[0-9].*"),
    _CastToTry(Cast.UUID, "value_format", "UUIDs", "[0-9a-fA-F-]{32,36}"),
    _CastToTry(Cast.JSON, "value_format", "JSON values", r"(?s)[\[{].*"),
    _CastToTry(Cast.LIST, "value_format", "lists", r"(?s)\{.*"),
)
_AS_TEXT = _CastToTry(Cast.TEXT, "value_format", "values", "(?s).*")  # for a field of mixed types


@dataclass(frozen=True)
class Recast:
    """A column's examples under one cast, whose common type is that of `pair`."""

    suspect: Suspect  # whose rule is the cast alone
    pair: Pair
    source: Cells
    target: Cells
    agreed: Cells | None
    is_rewritten: bool  # whether any value was in a locale's format

    @property
    def reads_a_side(self) -> bool:
        """Whether the cast reads most of the values of either side."""
        sides = self.source, self.target
        finer = (matching(side.all_escapes(), "instant:.*") for side in sides)
        regular = (as_mask(side.values.is_valid()) for side in sides)
        return any((a | b).mean() > 0.5 for a, b in zip(regular, finer, strict=True))

    def further_suspects(self) -> Iterator[Suspect]:
        """Yield each suspect for the new type, together with the cast."""
        are_files = self.pair.source.type == self.pair.target.type == UNDECLARED_TEXT
        for one in suspects.suspects(self.pair, self.source, self.target):
            if one.rule.epoch and self.is_rewritten:  # an epoch turns locale formats off
                continue
            is_implied = one.rule.epoch or (
                are_files and one.rule.only(UNIT_SETTINGS | TRANSFORMING)
            )
            rule = one.rule if is_implied else self.suspect.rule | one.rule
            yield replace(one, rule=rule, remark=f"{one.remark} {self.suspect.remark}".strip())

    def recodings(self) -> Iterator[Suspect]:
        """Yield the maps of codes for a field of mixed types, together with its cast to text."""
        if self.suspect.rule.cast == Cast.TEXT:
            for one in suspects.recodings(self.pair, self.source, self.target):
                yield replace(one, rule=self.suspect.rule | one.rule)


class _Stored(NamedTuple):
    """Some values as their store holds them."""

    objects: list[Any]
    texts: pa.Array  # null where a value is no text

    @classmethod
    def of(cls, cells: Cells, common: Type) -> "_Stored":
        objects = [_object(literal) for literal in values.literals(cells, common).to_pylist()]
        texts = [value if type(value) is str else None for value in objects]
        return cls(objects, pa.array(texts, pa.large_string()))

    def rewritten(self, kind: Kind, convention: Convention | None) -> list[Any]:
        """Return the values, with those in a locale's format made plain."""
        if not convention:
            return self.objects
        texts = spelling.rewrite(self.texts, spelling.NOTATIONS[kind], convention).to_pylist()
        return [new or old for old, new in zip(self.objects, texts, strict=True)]


class _ExampleValues(NamedTuple):
    source: _Stored
    target: _Stored
    agreed: _Stored | None


def recasts(pair: Pair, source: Cells, target: Cells, agreed: Cells | None) -> Iterator[Recast]:
    """Yield the examples under each cast that reads a side's values, in each likely convention."""
    is_untyped = pair.common.kind in (Kind.TEXT, Kind.VARIANT)
    has_documents = Kind.VARIANT in (pair.source.type.kind, pair.target.type.kind)
    is_settled = pair.common.notation or pair.rule.only({"cast", "epoch", *TRANSFORMING})
    if is_settled or not (is_untyped or has_documents):
        return
    stored = partial(_Stored.of, common=pair.common)
    examples = _ExampleValues(stored(source), stored(target), stored(agreed) if agreed else None)
    objects = (*examples.source.objects, *examples.target.objects)
    texts = pa.array(
        [str(one) for one in objects if isinstance(one, str | bool)], pa.large_string()
    )
    formats = (*_FORMATS, _AS_TEXT) if pair.common.kind == Kind.VARIANT else _FORMATS
    for form in (form for form in formats if matching(texts, form.pattern).any()):
        with suppress(NestedTooDeeplyError):
            found = _recasts(pair, form, examples)
            # A unit keeps a number from being read, and both sides may have one.
            yield from (one for one in found if one.reads_a_side or form.cast == Cast.DECIMAL)


def is_unreadable(cells: Cells) -> Mask:
    """Mark the texts that could not be read as the cells' type."""
    return matching(cells.all_escapes(), r'(?s)".*')


def is_read(cells: Cells) -> Mask:
    """Mark the values that are neither NULL nor unreadable."""
    return ~is_unreadable(cells) & ~cells.is_null()


def _recasts(pair: Pair, form: _CastToTry, examples: _ExampleValues) -> Iterator[Recast]:
    is_whole = form.cast == Cast.DECIMAL and pair.common.kind == Kind.INTEGER
    cast = Cast.INTEGER if is_whole else form.cast
    if not (common := common_type(*(after_cast(getattr(pair, side).type, cast) for side in SIDES))):
        return
    label, rule = f"The way that {form.noun} are written", ValueRule(cast=cast)
    read = partial(read_cells, field=Field(Column(pair.name, UNDECLARED, ""), common, rule))
    for conventions, remark in _conventions(pair, common.kind, examples):
        source = examples.source.rewritten(common.kind, conventions.get("source"))
        target = examples.target.rewritten(common.kind, conventions.get("target"))
        agreed = examples.agreed and examples.agreed.rewritten(
            common.kind, conventions.get("source")
        )
        yield Recast(
            Suspect(form.cause, label, rule, remark=remark),
            _retyped(pair, common, examples),
            source=read(source),
            target=read(target),
            agreed=read(agreed) if agreed else None,
            is_rewritten=(source, target) != (examples.source.objects, examples.target.objects),
        )


def _conventions(
    pair: Pair, kind: Kind, examples: _ExampleValues
) -> Iterator[tuple[Mapping[SideName, Convention | None], str]]:
    """Yield the convention that each side's reader would use, with a remark if it needs a flag."""
    notation = spelling.NOTATIONS.get(kind)
    inferred: dict[SideName, Convention | None] = {}
    for side in SIDES:
        if notation and kind in getattr(pair, side).locale_kinds:
            votes = ConventionVotes(notation)
            for stored in filter(None, (getattr(examples, side), examples.agreed)):
                votes.add(stored.texts)
            inferred[side] = votes.inferred(commas_likely=True)
    if not notation or all(inferred.values()):
        yield inferred, ""
        return
    for choice in notation.conventions:
        flag = f"{notation.flag} {choice}"
        remark = f"These values are ambiguous, so the setting may also need {flag}."
        yield dict.fromkeys(inferred, choice), remark


def _retyped(pair: Pair, common: Type, examples: _ExampleValues) -> Pair:
    """Give the pair its new common type. A side whose text names a zone becomes zoned."""
    for side in SIDES if common.kind in INSTANTS else ():
        if matching(getattr(examples, side).texts, HAS_A_ZONE).any():
            column = getattr(pair, side)
            pair = replace(pair, **{side: replace(column, type=replace(column.type, zoned=True))})
    return replace(pair, common=common, rule=pair.rule.only(settings_for(common.kind, pair.rule)))


def _object(literal: bytes | None) -> Any:
    """Return the value that a literal stands for. A time or a UUID is given as its text."""
    if literal is None:
        return None
    if literal in (b"true", b"false"):
        return literal == b"true"
    if literal.startswith((b'"', b"instant:", b"time:", b"uuid:")):
        return identities.texts(literal)[0]
    digits = numbers.literal(literal.decode("latin-1"))
    return Number(digits) if digits else Foreign(literal)
