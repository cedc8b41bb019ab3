"""Tries each suspect's rule on a column's example breaks, to find the likely cause."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import permutations
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from recon_assets.canonical import identities, numbers, spelling, values
from recon_assets.canonical.cells import Cells, Mask, as_mask, matching, replaced
from recon_assets.canonical.documents import Foreign, Number
from recon_assets.canonical.rules import units, zones
from recon_assets.canonical.rules.normalising import normalise
from recon_assets.canonical.rules.reading import HAS_A_ZONE
from recon_assets.canonical.rules.transforming import transform
from recon_assets.canonical.spelling import Convention, ConventionVotes
from recon_assets.canonical.types import (
    INSTANTS,
    UNDECLARED,
    UNDECLARED_TEXT,
    WORDS,
    Kind,
    Type,
    after_cast,
    common_type,
)
from recon_assets.compare.breaks import tolerance
from recon_assets.compare.hints import suspects
from recon_assets.compare.hints.suspects import Suspect
from recon_assets.compare.plan.column_types import settings_for
from recon_assets.compare.plan.model import SIDES, Pair, SideName
from recon_assets.engines.protocol import Column, Field
from recon_assets.engines.scanning.conversion import read_cells
from recon_assets.spec.limits import NestedTooDeeplyError
from recon_assets.spec.options import DecimalMark
from recon_assets.spec.value_rule import PAIRWISE, TRANSFORMING, Cast, ValueRule


class TriedSuspect(NamedTuple):
    """A suspect, and the breaks that its rule accepts."""

    suspect: Suspect
    explained: Mask


class Unreadable(NamedTuple):
    """The breaks in which one side has text that cannot be read as this kind."""

    side: SideName
    kind: Kind
    rows: Mask


_SuspectGroup = tuple["Trial", Iterable[Suspect]]  # some suspects, and the trial to try them in


def _merit(found: TriedSuspect) -> tuple[int, bool]:
    """Rank by the breaks that are explained. In a tie, prefer a rule that loses no digits."""
    return int(found.explained.sum()), not found.suspect.one_sided


@dataclass(frozen=True)
class Trial:
    """One column's example breaks, and examples of its values that agree."""

    pair: Pair
    source: Cells
    target: Cells
    agreed: Cells | None  # examples of the values that agree
    agreed_share: float  # how many rows agree for each one that is a break
    is_key: bool = False
    cast: Suspect | None = None  # the cast that the values were read again under, if any
    is_rewritten: bool = False  # True if the cast found a value in a locale's format

    def __len__(self) -> int:
        return len(self.source.values)

    def findings(self) -> Iterator[TriedSuspect]:
        """Yield each placeholder that is present, and the one cause of most of the other breaks."""
        rest = self
        for suspect in suspects.placeholders(self.pair, self.source, self.target):
            if (found := rest._best([suspect])) and found.explained.any():
                yield found
                rest = rest._without(found.explained)
        if len(rest) and (found := rest._main_cause()):
            yield found

    def likeliest_spelling(self) -> TriedSuspect | None:
        """Find the rule under which the most missing keys equal a phantom key."""
        tried = (
            TriedSuspect(
                one, trial._as_key(one.rule, "source").is_in(trial._as_key(one.rule, "target"))
            )
            for trial, candidates in self._candidates()
            for one in candidates
            # A few keys would always match under some factor or precision.
            if not (one.one_sided or one.rule.only(TRANSFORMING | PAIRWISE))
        )
        return max(tried, key=_merit, default=None)

    def unreadable(self) -> Unreadable | None:
        """Find the side that has, in most of the breaks, text in place of a number or a time."""
        has_no_type = self.pair.source.type.readable_as or self.pair.target.type.readable_as
        # Try dates before numbers: a number that is compared with a date may be a count of days.
        recast = sorted(self._recasts, key=lambda trial: trial.pair.common.kind not in INSTANTS)
        for trial in (self, *recast):
            is_typed, kind = trial is self, trial.pair.common.kind
            all_agreed_fit = not (trial.agreed and _is_unreadable(trial.agreed).any())
            if kind not in WORDS or not (is_typed or (has_no_type and all_agreed_fit)):
                continue
            for side, other in permutations(SIDES):
                rows = _is_unreadable(getattr(trial, side))
                rows &= is_typed | _is_read(getattr(trial, other))
                if 2 * rows.sum() > len(self):
                    return Unreadable(side, kind, rows)
        return None

    @cached_property
    def _recasts(self) -> list["Trial"]:
        return list(_under_each_cast(self))

    def _candidates(self) -> Iterator[_SuspectGroup]:
        """Yield the suspects in groups, the simplest first."""
        yield self, self._suspects()
        yield from ((trial, [trial.cast]) for trial in self._recasts if trial.cast)
        yield from ((trial, trial._suspects()) for trial in self._recasts)

    def _suspects(self) -> Iterator[Suspect]:
        """Yield the suspects for the column's type, each with the trial's cast if it needs it."""
        are_files = self.pair.source.type == self.pair.target.type == UNDECLARED_TEXT
        for one in suspects.suspects(self.pair, self.source, self.target):
            if not self.cast:
                yield one
            elif not (one.rule.epoch and self.is_rewritten):  # an epoch turns locale formats off
                implies_the_cast = one.rule.epoch or (
                    are_files and one.rule.only(units.UNIT_SETTINGS | TRANSFORMING)
                )
                rule = one.rule if implies_the_cast else self.cast.rule | one.rule
                yield replace(one, rule=rule, remark=f"{one.remark} {self.cast.remark}".strip())

    def _as_key(self, rule: ValueRule, side: SideName) -> Cells:
        cells = self._reread(getattr(self, side), rule, side)
        return normalise(cells, self.pair.common, rule)

    def _recodings(self) -> Iterator[_SuspectGroup]:
        """Yield the maps of codes. A field of mixed types is also tried with a cast to text."""
        yield self, suspects.recodings(self.pair, self.source, self.target)
        for trial in self._recasts:
            if trial.cast and (cast := trial.cast.rule).cast == Cast.TEXT:
                found = suspects.recodings(trial.pair, trial.source, trial.target)
                yield trial, [replace(one, rule=cast | one.rule) for one in found]

    def _main_cause(self) -> TriedSuspect | None:
        # Try maps of codes last, since a map could explain the breaks of any other cause too.
        return self._convincing(self._candidates()) or self._convincing(self._recodings())

    def _convincing(self, groups: Iterable[_SuspectGroup]) -> TriedSuspect | None:
        """Return the best of the suspects, if it explains most of the breaks."""
        tried = []
        for trial, candidates in groups:
            if found := trial._best(candidates):
                tried.append(found)
                if _merit(found) == (len(self), True):  # no later suspect can do better
                    break
        best = max(tried, key=_merit, default=None)
        return best if best and self._is_convincing(best) else None

    def _is_convincing(self, found: TriedSuspect) -> bool:
        explained = int(found.explained.sum())
        # One value that looks rounded or cut may be chance, unless the target's type is lossy.
        by_chance = found.suspect.one_sided and explained == 1 and not self.pair.loss
        return 2 * explained > len(self) and not by_chance

    def _without(self, rows: Mask) -> Self:
        return replace(self, source=self.source.filter(~rows), target=self.target.filter(~rows))

    def _best(self, candidates: Iterable[Suspect]) -> TriedSuspect | None:
        """Return the suspect that explains the most breaks. The first one wins a tie."""
        usable = (one for one in candidates if not (self.is_key and one.rule.only(PAIRWISE)))
        tried = (TriedSuspect(one, self._accepts(one, self.source, self.target)) for one in usable)
        return max(filter(self._does_more_good, tried), key=_merit, default=None)

    def _does_more_good(self, found: TriedSuspect) -> bool:
        """Return False for a transform that mends fewer than two rows for each that it breaks."""
        if not found.suspect.rule.only(TRANSFORMING):
            return True
        harmed = 1.0
        if self.agreed is not None:
            harmed -= self._accepts(found.suspect, self.agreed, self.agreed).mean()
        return bool(2 * harmed * self.agreed_share <= found.explained.mean())

    def _accepts(self, suspect: Suspect, source: Cells, target: Cells) -> Mask:
        rule, common = suspect.rule, self.pair.common
        source, target = self._reread(source, rule, "source"), self._reread(target, rule, "target")
        pair = replace(self.pair, rule=self.pair.rule | rule, normalised_early=False)
        passes = tolerance.levels(source, target, pair) < tolerance.Level.BROKEN
        if suspect.one_sided:
            source_unchanged, target_unchanged = (
                ~side.differs(normalise(side, common, rule)) for side in (source, target)
            )
            passes &= source_unchanged | target_unchanged
        return np.asarray(passes)

    def _reread(self, cells: Cells, rule: ValueRule, side: SideName) -> Cells:
        """Return one side's cells as they would be read under the rule's reading settings."""
        common = self.pair.common
        if zone := getattr(rule, f"{side}_timezone"):
            cells = zones.localise(cells, common, ValueRule(timezone=zone))
        if rule.epoch:  # a serial date is in the column's zone
            rule |= ValueRule(timezone=self.pair.field(side).rule.timezone)
        if rule.only(units.UNIT_SETTINGS) and common.kind in getattr(self.pair, side).locale_kinds:
            cells = self._as_a_file_reads_them(cells, rule)
        return transform(cells, common, rule.of_side(side))

    def _as_a_file_reads_them(self, cells: Cells, rule: ValueRule) -> Cells:
        """Strip the units, infer the decimal mark, and parse the numbers as a file is parsed."""
        texts = units.stripped(units.misfit_texts(cells), rule)
        votes = spelling.ConventionVotes(spelling.NUMBERS)
        votes.add(texts)
        mark = votes.inferred(commas_likely=False) or DecimalMark.POINT
        is_number = matching(texts, ".*[0-9]")
        plain = spelling.rewrite(texts.filter(is_number), spelling.NUMBERS, mark)
        return replaced(cells, is_number, values.convert(plain, self.pair.common))


class _CastToTry(NamedTuple):
    """A cast to try, and how its hint is worded."""

    cast: Cast
    cause: str
    noun: str
    pattern: str  # the cast is tried only if some value matches this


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


def _under_each_cast(trial: Trial) -> Iterator[Trial]:
    """Yield the trial under each cast that reads a side's values, in each likely convention.

    Two sides that declare no type are compared as text. A cast shows whether they hold the same
    dates or numbers in different formats.
    """
    pair = trial.pair
    is_untyped = pair.common.kind in (Kind.TEXT, Kind.VARIANT)
    has_documents = Kind.VARIANT in (pair.source.type.kind, pair.target.type.kind)
    is_settled = pair.common.notation or pair.rule.only({"cast", "epoch", *TRANSFORMING})
    if is_settled or not (is_untyped or has_documents):
        return
    stored = partial(_Stored.of, common=pair.common)
    agreed = stored(trial.agreed) if trial.agreed else None
    examples = _ExampleValues(stored(trial.source), stored(trial.target), agreed)
    objects = (*examples.source.objects, *examples.target.objects)
    texts = pa.array(
        [str(one) for one in objects if isinstance(one, str | bool)], pa.large_string()
    )
    formats = (*_FORMATS, _AS_TEXT) if pair.common.kind == Kind.VARIANT else _FORMATS
    for form in (form for form in formats if matching(texts, form.pattern).any()):
        with suppress(NestedTooDeeplyError):
            found = _under_cast(trial, form, examples)
            # A unit such as `kg` makes a number unreadable, and both sides may have one.
            yield from (one for one in found if _reads_a_side(one) or form.cast == Cast.DECIMAL)


def _reads_a_side(trial: Trial) -> bool:
    """Return True if the trial's cast can read most of the values of either side."""
    sides = trial.source, trial.target
    finer = (matching(side.all_escapes(), "instant:.*") for side in sides)
    regular = (as_mask(side.values.is_valid()) for side in sides)
    return any((a | b).mean() > 0.5 for a, b in zip(regular, finer, strict=True))


def _is_unreadable(cells: Cells) -> Mask:
    """Mark the texts that could not be read as the cells' type."""
    return matching(cells.all_escapes(), r'(?s)".*')


def _is_read(cells: Cells) -> Mask:
    """Mark the values that are neither NULL nor unreadable."""
    return ~_is_unreadable(cells) & ~cells.is_null()


def _under_cast(trial: Trial, form: _CastToTry, examples: _ExampleValues) -> Iterator[Trial]:
    pair = trial.pair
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
        yield replace(
            trial,
            cast=Suspect(form.cause, label, rule, remark=remark),
            pair=_retyped(pair, common, examples),
            source=read(source),
            target=read(target),
            agreed=read(agreed) if agreed else None,
            is_rewritten=(source, target) != (examples.source.objects, examples.target.objects),
        )


def _conventions(
    pair: Pair, kind: Kind, examples: _ExampleValues
) -> Iterator[tuple[Mapping[SideName, Convention | None], str]]:
    """Yield the convention that each side's reader would use, and a remark if it is ambiguous."""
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
        option = notation.option(choice)
        remark = f"These values are ambiguous, so the setting may also need {option}."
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
