"""Tries each suspect's rule on a column's example breaks, and picks those that explain them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import NamedTuple, Self

import numpy as np

from recon_assets.canonical import spelling, values
from recon_assets.canonical.cells import Cells, Mask, matching, replaced
from recon_assets.canonical.rules import units, zones
from recon_assets.canonical.rules.normalising import normalise
from recon_assets.canonical.rules.transforming import transform
from recon_assets.canonical.types import INSTANTS, WORDS, Kind
from recon_assets.compare.breaks import tolerance
from recon_assets.compare.hints import casts, suspects
from recon_assets.compare.hints.casts import Recast
from recon_assets.compare.hints.suspects import Suspect
from recon_assets.compare.plan.model import SIDES, Pair, SideName
from recon_assets.spec.options import DecimalMark
from recon_assets.spec.value_rule import PAIRWISE, TRANSFORMING, ValueRule


class TriedSuspect(NamedTuple):
    """A suspect, and the breaks that its rule accepts."""

    suspect: Suspect
    explained: Mask


class Unreadable(NamedTuple):
    """The breaks in which one side has text that cannot be read as this kind."""

    side: SideName
    kind: Kind
    rows: Mask


def _merit(found: TriedSuspect) -> tuple[int, bool]:
    """Rank by the breaks that are explained. In a tie, prefer a rule that loses no digits."""
    return int(found.explained.sum()), not found.suspect.one_sided


@dataclass(frozen=True)
class Trial:
    """Some of a column's breaks, and what is known of the rows in which it agrees."""

    pair: Pair
    source: Cells
    target: Cells
    agreed: Cells | None  # examples of the values that agree
    agreed_share: float  # how many rows agree for each one that is a break
    is_key: bool = False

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
        """For keys that are not lined up: find the rule under which the most of them meet."""
        tried = (
            TriedSuspect(
                one, trial._as_key(one.rule, "source").is_in(trial._as_key(one.rule, "target"))
            )
            for trial, candidates in self._candidates()
            for one in candidates
            # Any few keys would meet under some factor or precision.
            if not (one.one_sided or one.rule.only(TRANSFORMING | PAIRWISE))
        )
        return max(tried, key=_merit, default=None)

    def unreadable(self) -> Unreadable | None:
        """Find the side that has, in most of the breaks, text in place of a number or a time."""
        has_no_type = self.pair.source.type.readable_as or self.pair.target.type.readable_as
        # Dates go before numbers, as a number that stands against a date may count its days.
        recast = sorted(
            (trial for trial, _ in self._recasts), key=lambda t: t.pair.common.kind not in INSTANTS
        )
        for trial in (self, *recast):
            is_typed, kind = trial is self, trial.pair.common.kind
            all_agreed_fit = not (trial.agreed and casts.is_unreadable(trial.agreed).any())
            if kind not in WORDS or not (is_typed or (has_no_type and all_agreed_fit)):
                continue
            for side, other in permutations(SIDES):
                rows = casts.is_unreadable(getattr(trial, side))
                rows &= is_typed | casts.is_read(getattr(trial, other))
                if 2 * rows.sum() > len(self):
                    return Unreadable(side, kind, rows)
        return None

    @cached_property
    def _recasts(self) -> list[tuple[Self, Recast]]:
        """The same trial under each cast that could apply."""
        return [
            (replace(self, pair=r.pair, source=r.source, target=r.target, agreed=r.agreed), r)
            for r in casts.recasts(self.pair, self.source, self.target, self.agreed)
        ]

    def _candidates(self) -> Iterator[tuple[Self, Iterable[Suspect]]]:
        """Yield the suspects, the simplest first, with the trial that each is to be tried in."""
        yield self, suspects.suspects(self.pair, self.source, self.target)
        yield from ((trial, [recast.suspect]) for trial, recast in self._recasts)
        yield from ((trial, recast.further_suspects()) for trial, recast in self._recasts)

    def _as_key(self, rule: ValueRule, side: SideName) -> Cells:
        cells = self._reread(getattr(self, side), rule, side)
        return normalise(cells, self.pair.common, rule)

    def _recodings(self) -> Iterator[tuple[Self, Iterable[Suspect]]]:
        """Yield the maps of codes, with the trial that each is to be tried in."""
        yield self, suspects.recodings(self.pair, self.source, self.target)
        yield from ((trial, recast.recodings()) for trial, recast in self._recasts)

    def _main_cause(self) -> TriedSuspect | None:
        # A map of codes goes last, as it would explain the breaks of any other cause too.
        return self._convincing(self._candidates()) or self._convincing(self._recodings())

    def _convincing(self, groups: Iterable[tuple[Self, Iterable[Suspect]]]) -> TriedSuspect | None:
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
        """Return the first of the suspects that explain the most breaks."""
        usable = (one for one in candidates if not (self.is_key and one.rule.only(PAIRWISE)))
        tried = (TriedSuspect(one, self._accepts(one, self.source, self.target)) for one in usable)
        return max(filter(self._does_more_good, tried), key=_merit, default=None)

    def _does_more_good(self, found: TriedSuspect) -> bool:
        """Whether a transform mends at least twice as many rows as it would turn into breaks."""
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
        """Strip the units, and read the digits under the decimal mark that they show."""
        texts = units.stripped(units.misfit_texts(cells), rule)
        votes = spelling.ConventionVotes(spelling.NUMBERS)
        votes.add(texts)
        mark = votes.inferred(commas_likely=False) or DecimalMark.POINT
        is_number = matching(texts, ".*[0-9]")
        plain = spelling.rewrite(texts.filter(is_number), spelling.NUMBERS, mark)
        return replaced(cells, is_number, values.convert(plain, self.pair.common))
