"""Decides, from a whole file, which decimal mark and date order each column uses."""

from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical.arrow_types import whole
from recon_assets.canonical.rules import units
from recon_assets.canonical.spelling import (
    NOTATIONS,
    NUMBERS,
    Convention,
    ConventionVotes,
    FormatFamily,
    rewrite,
)
from recon_assets.canonical.types import Kind
from recon_assets.engines.protocol import Field
from recon_assets.spec.options import DateOrder, DecimalMark, FileOptions
from recon_assets.support import pulse
from recon_assets.support.errors import InputError

_DESCRIPTIONS: dict[Convention, str] = {
    DecimalMark.POINT: "a decimal point",
    DecimalMark.COMMA: "decimal commas",
    DateOrder.DMY: "the day first",
    DateOrder.MDY: "the month first",
}


class LocaleFormats:
    """Rewrites numbers and dates from a locale's formats to the plain ones.

    Call `decide` before `plain`, unless `are_plain` is true for all the rows surveyed so far.
    """

    def __init__(self, fields: Sequence[Field], *, empty_is_null: bool) -> None:
        self._empty_is_null = empty_is_null
        self._decided: dict[str, Convention] = {}
        self._fields = [field for field in fields if _notation(field)]
        self._surveys = {
            field.column.name: ConventionVotes(notation)
            for field in fields
            if (notation := _notation(field))
        }

    @property
    def are_plain(self) -> bool:
        """Whether every cell that was surveyed means the same under each convention."""
        return not any(survey.has_others for survey in self._surveys.values())

    def survey(self, rows: pa.Table) -> None:
        pulse.beat()
        for field in self._fields:
            self._surveys[field.column.name].add(_texts(rows, field))

    def decide(
        self, file: str, blocks: Iterable[pa.Table], options: FileOptions, *, commas_likely: bool
    ) -> dict[str, None]:
        """Survey the remaining blocks, choose each column's convention, and return the guesses."""
        for rows in blocks if self._surveys else ():
            self.survey(rows)
        self._decided = decide(file, self._surveys, options, commas_likely=commas_likely)
        detected: dict[str, None] = {}  # an ordered set
        for name, convention in self._decided.items():
            # A decimal point is the norm, so it is reported only where it was assumed.
            votes, ambiguous = self._surveys[name].votes, self._surveys[name].ambiguous
            assumed = ambiguous and not votes and not options.decimal_mark
            if assumed if convention == DecimalMark.POINT else votes or ambiguous:
                detected[f"{_DESCRIPTIONS[convention]} in {name}"] = None
        return detected

    def plain(self, rows: pa.Table, field: Field) -> pa.Array:
        texts = _texts(rows, field)
        if not field.common.holds_empty_text and self._empty_is_null:
            empty = pc.equal(texts, "")
            texts = pc.if_else(empty, None, texts) if empty.true_count else texts
        if field.common.kind in (Kind.BOOLEAN, Kind.TIME, Kind.UUID):
            texts = pc.ascii_trim(texts, " ")
        if (notation := _notation(field)) and self._surveys[field.column.name].has_others:
            texts = rewrite(texts, notation, self._decided[field.column.name])
        return texts


def _texts(rows: pa.Table, field: Field) -> pa.Array:
    return units.stripped(whole(rows[field.column.name]), field.rule)


def _notation(field: Field) -> FormatFamily | None:
    return None if field.rule.epoch else NOTATIONS.get(field.common.kind)


def decide(
    file: str, surveys: Mapping[str, ConventionVotes], options: FileOptions, *, commas_likely: bool
) -> dict[str, Convention]:
    """Choose each column's convention, or raise `InputError` if the file leaves it ambiguous.

    The user's option comes first, then the column's own values, then the file's other columns. If
    none of them decides, two defaults apply: `1.234` has a decimal point unless `commas_likely`,
    and `03.04.2030` has the day first. A two-digit year is always refused.
    """
    decided: dict[str, Convention] = {}
    for name, survey in surveys.items():
        if survey.short_year:
            raise InputError(
                f"{file}, column {name!r}: the year of {survey.short_year!r} could be in any "
                "century. Save the dates with four-digit years.",
                quoting=[repr(survey.short_year)],
            )
        given = options.decimal_mark if survey.notation is NUMBERS else options.date_order
        others = {
            vote for s in surveys.values() if s.notation is survey.notation for vote in s.votes
        }
        convention = given or survey.inferred(others, commas_likely=commas_likely)
        if convention is None:
            example = next(iter(survey.ambiguous.values()))
            readings = " or ".join(survey.notation.readings(example).values())
            flags = (survey.notation.option(one) for one in survey.notation.conventions)
            raise InputError(
                f"{file}, column {name!r}: {example!r} could be {readings}, and the rest of the "
                f"file does not settle which. Pass {' or '.join(flags)}.",
                quoting=[readings, repr(example)],
            )
        decided[name] = convention
    return decided
