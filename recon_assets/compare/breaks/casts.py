"""Reads a column's example values again, as each cast that could apply would read them.

Two sides that declare no type are compared as they are written. A cast shows whether they hold the
same dates or numbers all the same.
"""

from collections.abc import Iterable, Iterator, Mapping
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
from recon_assets.canonical.spelling import Convention, ConventionVotes
from recon_assets.canonical.types import (
    ANY_KIND,
    INSTANTS,
    UNDECLARED_TEXT,
    Kind,
    Type,
    after_cast,
    common_type,
)
from recon_assets.compare.breaks import suspects
from recon_assets.compare.breaks.suspects import Suspect
from recon_assets.compare.plan.column_types import settings_for
from recon_assets.compare.plan.model import SIDES, Pair, SideName
from recon_assets.spec.limits import NestedTooDeeplyError
from recon_assets.spec.request import DateOrder, DecimalMark
from recon_assets.spec.type_names import Cast
from recon_assets.spec.value_rule import TRANSFORMING, ValueRule


class _Format(NamedTuple):
    cast: Cast
    cause: str
    noun: str
    sign: str  # a pattern that some value must match for the cast to be worth a try


_FORMATS = (
    _Format(Cast.BOOLEAN, "value_format", "booleans", "(?i)t|f|true|false"),
    _Format(Cast.DECIMAL, "number_format", "numbers", ".*[0-9].*"),
    _Format(Cast.DATE, "date_format", "dates", ".*[0-9]{4}.*"),
    _Format(Cast.TIME, "date_format", "times of day", "[0-9]+:[0-9].*"),
    _Format(Cast.UUID, "value_format", "UUIDs", "[0-9a-fA-F-]{32,36}"),
    _Format(Cast.JSON, "value_format", "JSON values", r"(?s)[\[{].*"),
    _Format(Cast.LIST, "value_format", "lists", r"(?s)\{.*"),
)
_CLOSER_CASTS = {
    (Cast.DECIMAL, Kind.INTEGER): Cast.INTEGER,
    (Cast.DATE, Kind.TIMESTAMP): Cast.TIMESTAMP,
}
_FLAGS: dict[spelling.Notation, tuple[str, Iterable[Convention]]] = {
    spelling.NUMBERS: ("--decimal-mark", DecimalMark),
    spelling.DATES: ("--date-order", DateOrder),
}


@dataclass(frozen=True)
class Recast:
    """A column's examples under one cast, whose common type is that of `pair`."""

    cast: Suspect
    pair: Pair
    source: Cells
    target: Cells
    agreed: Cells | None
    is_rewritten: bool  # whether any value was in a locale's format

    @property
    def has_times_of_day(self) -> bool:
        return bool(_is_instant(self.source).any() or _is_instant(self.target).any())

    @property
    def reads_a_side(self) -> bool:
        """Whether the cast reads most of the values of either side."""
        sides = self.source, self.target
        read = (as_mask(side.values.is_valid()) | _is_instant(side) for side in sides)
        return any(rows.mean() > 0.5 for rows in read)

    def further_suspects(self) -> Iterator[Suspect]:
        """Yield each suspect for the new type, together with the cast."""
        sides = self.pair, self.source, self.target
        are_files = self.pair.source.type == self.pair.target.type == UNDECLARED_TEXT
        notations = list(suspects.notations(*sides))
        for one in suspects.suspects(*sides):
            if one.rule.epoch and self.is_rewritten:  # an epoch turns locale formats off
                continue
            is_implied = one.rule.epoch or (are_files and one in notations)
            rule = one.rule if is_implied else self.cast.rule | one.rule
            yield replace(one, rule=rule, remark=f"{one.remark} {self.cast.remark}".strip())


class _Stored(NamedTuple):
    """Some values as their store holds them."""

    objects: list[Any]
    texts: pa.Array  # null where a value is no text

    @classmethod
    def of(cls, cells: Cells, common: Type) -> "_Stored":
        objects = [_object(literal) for literal in values.literals(cells, common).to_pylist()]
        texts = [value if type(value) is str else None for value in objects]
        return cls(objects, pa.array(texts, pa.large_string()))

    def read(self, common: Type, convention: Convention | None) -> Cells:
        """Convert the values as a cast does, after rewriting those in a locale's format."""
        objects = self.objects
        if convention:
            texts = spelling.rewrite(self.texts, spelling.NOTATIONS[common.kind], convention)
            objects = [new or old for old, new in zip(objects, texts.to_pylist(), strict=True)]
        return values.Converter(common, ANY_KIND)(objects)


class _Examples(NamedTuple):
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
    examples = _Examples(stored(source), stored(target), stored(agreed) if agreed else None)
    texts = pa.concat_arrays([examples.source.texts, examples.target.texts])
    for form in (form for form in _FORMATS if matching(texts, form.sign).any()):
        cast = _CLOSER_CASTS.get((form.cast, pair.common.kind), form.cast)
        with suppress(NestedTooDeeplyError):
            found = list(_recasts(pair, form._replace(cast=cast), examples))
            if cast == Cast.DATE and any(one.has_times_of_day for one in found):
                found = list(_recasts(pair, form._replace(cast=Cast.TIMESTAMP), examples))
            # A unit keeps a number from being read, and both sides may have one.
            yield from (one for one in found if one.reads_a_side or form.cast == Cast.DECIMAL)


def is_text(cells: Cells) -> Mask:
    """Mark the texts that could not be read as the cells' type."""
    return matching(cells.all_escapes(), r'(?s)".*')


def is_read(cells: Cells) -> Mask:
    """Mark the values that are neither NULL nor such a text."""
    return ~is_text(cells) & ~cells.is_null()


def _recasts(pair: Pair, form: _Format, examples: _Examples) -> Iterator[Recast]:
    common = common_type(*(after_cast(getattr(pair, side).type, form.cast) for side in SIDES))
    if not common:
        return
    label, rule = f"The way that {form.noun} are written", ValueRule(cast=form.cast)
    for conventions, remark in _conventions(pair, common.kind, examples):
        source = examples.source.read(common, conventions.get("source"))
        target = examples.target.read(common, conventions.get("target"))
        agreed = (
            examples.agreed.read(common, conventions.get("source")) if examples.agreed else None
        )
        is_rewritten = any(
            cells.differs(stored.read(common, None)).any()
            for cells, stored in ((source, examples.source), (target, examples.target))
        )
        cast = Suspect(form.cause, label, rule, remark=remark)
        retyped = _retyped(pair, common, examples)
        yield Recast(cast, retyped, source, target, agreed, is_rewritten=is_rewritten)


def _conventions(
    pair: Pair, kind: Kind, examples: _Examples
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
    flag, choices = _FLAGS[notation]
    for choice in choices:
        remark = f"Also pass {flag} {choice}, unless other values in the file settle that."
        yield dict.fromkeys(inferred, choice), remark


def _retyped(pair: Pair, common: Type, examples: _Examples) -> Pair:
    """Give the pair its new common type. A side whose text names a zone becomes zoned."""
    for side in SIDES if common.kind in INSTANTS else ():
        if matching(getattr(examples, side).texts, HAS_A_ZONE).any():
            column = getattr(pair, side)
            pair = replace(pair, **{side: replace(column, type=replace(column.type, zoned=True))})
    return replace(pair, common=common, rule=pair.rule.only(settings_for(common.kind, pair.rule)))


def _is_instant(cells: Cells) -> Mask:
    """Mark the times that are finer than the cells' type."""
    return matching(cells.all_escapes(), "instant:.*")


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
