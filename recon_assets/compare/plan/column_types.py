"""Gives each column match its rules and its common type, or says why it has no common type."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace

import pyarrow as pa

from recon_assets.canonical import values
from recon_assets.canonical.rules.normalising import TEXT_SETTINGS
from recon_assets.canonical.rules.units import UNIT_SETTINGS
from recon_assets.canonical.types import (
    ARITHMETIC,
    INSTANTS,
    NESTED,
    UNDECLARED_TEXT,
    WORDS,
    Kind,
    Notation,
    Type,
    after_cast,
    cast_type,
    common_type,
)
from recon_assets.compare.plan.column_names import ColumnMatch, ColumnMatches
from recon_assets.compare.plan.model import SIDES, Pair
from recon_assets.engines.protocol import Column
from recon_assets.spec.options import Options
from recon_assets.spec.profile import Profile
from recon_assets.spec.value_rule import NO_RULE, NORMALISING, TRANSFORMING, Cast, ValueRule
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import InputError

_BY_CODE_POINT = ("binary", "c", "posix", "ucs_basic")
_EXACT_NUMBERS = ARITHMETIC - {Kind.FLOAT}
_CLOCKS = INSTANTS | {Kind.TIME}
_ZONES = ("timezone", "source_timezone", "target_timezone")
# The kinds of common type that each setting applies to. Other settings apply to every kind.
_KINDS_OF_SETTING = {
    **dict.fromkeys(("scale", "rounding", "nan_equal", "signed_zero"), ARITHMETIC),
    **dict.fromkeys(("abs_tol", "rel_tol"), ARITHMETIC | NESTED),
    **dict.fromkeys((*_ZONES, "fold", "gap"), frozenset({Kind.TIMESTAMP})),
    **dict.fromkeys(("time_unit", "time_rounding"), _CLOCKS),
    **dict.fromkeys(("true_values", "false_values"), frozenset({Kind.BOOLEAN})),
    **dict.fromkeys((*TEXT_SETTINGS, "collation"), frozenset({Kind.TEXT})),
    **dict.fromkeys(("unordered", "ignore_paths"), NESTED),
    **dict.fromkeys(UNIT_SETTINGS, ARITHMETIC),
    **dict.fromkeys(("source_factor", "target_factor"), _EXACT_NUMBERS),
    **dict.fromkeys(("source_sign", "target_sign"), _EXACT_NUMBERS),
    "time_tol": _CLOCKS | NESTED,
    "binary": frozenset({Kind.BINARY}),
    "epoch": INSTANTS,
}
# The cast that a column's own settings imply, where neither side declares its type.
_IMPLIED = {
    Cast.DECIMAL: ("abs_tol", "rel_tol", "scale", *UNIT_SETTINGS),
    Cast.TIMESTAMP: (*_ZONES, "time_unit", "time_tol"),
    Cast.JSON: ("unordered", "ignore_paths"),
}
# The kinds whose text may equal another type's. Casting any others to text breaks every row.
_LIKE_TEXT = {Kind.TEXT, Kind.VARIANT, Kind.JSON, Kind.UNSUPPORTED}


def settings_for(kind: Kind, rule: ValueRule) -> set[str]:
    """Return the names of the rule's settings that apply to a column of this common kind."""
    return {name for name in rule.settings if kind in _KINDS_OF_SETTING.get(name, Kind)}


class Pairing:
    """Applies a profile to column matches, to find their problems and to make their pairs."""

    def __init__(
        self, matches: ColumnMatches, profile: Profile, sensitive: list[ColumnMatch]
    ) -> None:
        self._profile, self._sensitive = profile, sensitive
        self._own: dict[ColumnMatch, ValueRule] = {}
        self.unused: list[str] = []  # columns that the profile names and neither side has
        for name, rule in profile.columns.items():
            for match in matches.present([name]):
                self._own[match] = self._own.get(match, NO_RULE) | rule
                break
            else:
                self.unused.append(name)

    def problems(self, match: ColumnMatch) -> Iterator[Diagnostic]:
        """Yield the reason why the matched columns cannot be compared, if there is one."""
        source, target = match.source, match.target
        if source is None or target is None:
            has, lacks = ("source", "target") if source else ("target", "source")
            yield Diagnostic(
                "unpaired_column",
                f"Column {match.name!r} is in the {has} and not in the {lacks}. Add it there, "
                "map it to its name there, or exclude it.",
            )
            return
        types, rule = self._read_as(match, source.type, target.type)
        common = common_type(*types)
        if common is None:
            yield type_refusal(match.name, (source, target), types)
        elif common.kind == Kind.TEXT and (rule.collation or "c").lower() not in _BY_CODE_POINT:
            yield Diagnostic(
                "unsupported_collation",
                f"Column {match.name!r} is to be compared under the collation {rule.collation!r}, "
                "which has no equality rule. Use case_fold, trim or unicode instead.",
            )

    def pair(self, match: ColumnMatch, *, key: bool = False, early: bool = False) -> Pair:
        """Make the pair for a match. A column that only one side has is paired with itself.

        With `key` or `early`, its values are normalised before they are hashed.
        """
        source, target = match.source or match.target, match.target or match.source
        assert source and target, "a match has a column"  # noqa: PT018
        types, rule = self._read_as(match, source.type, target.type)
        common = common_type(*types, key=key and rule.scale is None)
        if common is None:
            raise InputError(
                f"Column {match.name!r} is of type {source.unlabelled}, which has no rule."
            )
        own = self.own_rule(match).in_force()
        fitting = settings_for(common.kind, rule)
        required = own.only(TRANSFORMING) if common.kind == Kind.DATE else own
        if misplaced := [name for name in required.settings if name not in fitting]:
            raise InputError(
                f"{misplaced[0]} means nothing for {match.name!r}, which is compared as {common}. "
                "Remove it, or give the column a cast."
            )
        rule = rule.only(fitting - {"collation"})
        early = (key or early) and bool(rule.only(NORMALISING))
        pair = Pair(
            source,
            target,
            common,
            sensitive=match in self._sensitive,
            rule=rule,
            normalised_early=early,
        )
        if rule.codes:
            check_codes(pair)
        return pair

    def own_rule(self, match: ColumnMatch) -> ValueRule:
        """Return the settings that the profile has for this column, without those of its type."""
        return self._own.get(match, NO_RULE)

    def _read_as(self, match: ColumnMatch, a: Type, b: Type) -> tuple[tuple[Type, Type], ValueRule]:
        """Return the types that the two sides are read as, and the column's combined rule."""
        own = self.own_rule(match)
        if own.only(TRANSFORMING):
            a, b = transformed_types(a, b, own)
        if not own.cast and all(_is_undeclared(side) for side in (a, b)):
            given = own.in_force().settings.keys()
            implied = (cast for cast, names in _IMPLIED.items() if given & set(names))
            own = replace(own, cast=next(implied, None))
        cast = cast_type(own.cast) if own.cast else None
        common = cast or common_type(a, b)
        kinds = {common.kind} if common else {a.kind, b.kind} - {Kind.TEXT}
        kinds |= {Kind.FLOAT} & {(side.observed or side).kind for side in (a, b)}
        rule = NO_RULE
        groups = ("all", "number") if kinds & ARITHMETIC else ("all",)
        for name in (*groups, *sorted(kinds)):
            rule |= self._profile.types.get(name, NO_RULE)  # type: ignore[arg-type]
        rule = (rule | own).in_force()
        return (_recast(a, rule, kinds, own), _recast(b, rule, kinds, own)), rule


def _is_undeclared(side: Type) -> bool:
    return side.kind in (Kind.TEXT, Kind.VARIANT) and Kind.DECIMAL in side.readable_as


def _counted_time(rule: ValueRule, kinds: set[Kind]) -> Type:
    """Return the type of the times that `epoch` reads. `kinds` are those that the sides declare."""
    is_serial = rule.epoch in ("spreadsheet", "spreadsheet_1904")
    wants_times = Kind.TIMESTAMP in kinds or rule.only({*_ZONES, "time_unit", "time_tol"})
    if (is_serial or rule.epoch == "d") and (Kind.DATE in kinds or not wants_times):
        return Type(Kind.DATE)
    return Type(Kind.TIMESTAMP, 6, zoned=not is_serial)


def _recast(declared: Type, rule: ValueRule, kinds: set[Kind], own: ValueRule) -> Type:
    """Return the type that a column is read as, once casts and reading rules are applied."""
    is_text_or_variant = declared.kind in (Kind.TEXT, Kind.VARIANT)
    if (
        rule.epoch
        and (own.epoch or kinds & INSTANTS)
        and (is_text_or_variant or declared.kind in ARITHMETIC)
    ):
        return _counted_time(rule, kinds)
    if rule.cast:
        return after_cast(declared, rule.cast)
    if not is_text_or_variant:
        return declared
    if (rule.true_values or rule.false_values) and (Kind.BOOLEAN in kinds or own.true_values):
        return Type(Kind.BOOLEAN)
    return Type(Kind.BINARY) if rule.binary and (Kind.BINARY in kinds or own.binary) else declared


def transformed_types(source: Type, target: Type, rule: ValueRule) -> tuple[Type, Type]:
    """Return the types that the two sides have once their declared transforms are applied.

    A side with codes is read as text if the common type cannot hold the codes' meanings.
    """
    source, target = (
        _number(source, rule.of_side("source")),
        _number(target, rule.of_side("target")),
    )
    meanings = [*(rule.source_codes or {}).values(), *(rule.target_codes or {}).values()]
    if not meanings or _holds(common_type(source, target), meanings):
        return source, target
    return (
        UNDECLARED_TEXT if rule.source_codes and _can_be_coded(source) else source,
        UNDECLARED_TEXT if rule.target_codes and _can_be_coded(target) else target,
    )


def check_codes(pair: Pair) -> None:
    """Refuse a map of codes that spells one value in two ways, which would hide a merge."""
    for side in SIDES:
        field = pair.field(side)
        codes = field.rule.codes or {}
        is_read_as_common = field.rule.cast or common_type(field.column.type, pair.common)
        for spellings in (codes.values(), codes if is_read_as_common else ()):
            if same := _same_value(spellings, pair.common):
                raise InputError(
                    f"{side}_codes of {pair.name!r} has {same[0]!r} and {same[1]!r}, which are one "
                    f"value as {pair.common}. Keep one spelling, or cast the column to text."
                )


def _number(declared: Type, rule: ValueRule) -> Type:
    """Return a decimal type that holds a column's numbers before and after its factor and sign."""
    if declared.kind in (Kind.INTEGER, Kind.DECIMAL) and rule.factor:
        added = max(0, -int(rule.factor.as_tuple().exponent))
        is_unbounded = declared.kind == Kind.DECIMAL and declared.scale is None
        return declared if is_unbounded else Type(Kind.DECIMAL, (declared.scale or 0) + added)
    is_loose = declared.kind == Kind.FLOAT or Kind.DECIMAL in declared.readable_as
    return Type(Kind.DECIMAL) if is_loose and (rule.factor or rule.sign) else declared


def _can_be_coded(declared: Type) -> bool:
    return declared.kind in WORDS | {Kind.TEXT, Kind.UUID, Kind.VARIANT} and not declared.notation


def _holds(common: Type | None, texts: list[str]) -> bool:
    if common is None or common.kind in NESTED:
        return False
    return not values.convert(pa.array(texts, pa.large_string()), common).is_escape().any()


def _same_value(spellings: Iterable[str], common: Type) -> tuple[str, str] | None:
    texts, first = list(dict.fromkeys(spellings)), dict[bytes, str]()
    cells = values.convert(pa.array(texts, pa.large_string()), common)
    for text, literal in zip(texts, values.literals(cells, common).to_pylist(), strict=True):
        if first.setdefault(literal, text) != text:
            return first[literal], text
    return None


def type_refusal(
    name: str, columns: tuple[Column, Column], read_as: tuple[Type, Type]
) -> Diagnostic:
    """Explain why two columns have no common type. `read_as` has their types after casts."""
    source, target = columns
    advice = _advice(name, source.type, target.type)
    for column, type_ in zip(columns, read_as, strict=True):
        if type_.kind == Kind.UNSUPPORTED:
            other = target if column is source else source
            reach = f" against {other.unlabelled} on the other side" if type_.notation else ""
            return Diagnostic(
                "unsupported_type",
                f"Column {name!r} is of type {column.unlabelled}, which has no equality "
                f"rule{reach}. {advice}",
            )
    systems = all(type_.notation == Notation.GEOMETRY for type_ in read_as)
    return Diagnostic(
        "incompatible_types",
        f"Column {name!r} is {source.unlabelled} in the source and {target.unlabelled} in the "
        f"target{', and their coordinate systems differ' if systems else ''}. {advice}",
    )


def working_cast(a: Type, b: Type) -> Cast | None:
    """Return the best cast under which two types have a common type, or None if there is none."""
    wanted = []
    if a.notation == b.notation == Notation.GEOMETRY:
        wanted.append(Cast.WKB)
    for text, typed in ((a, b), (b, a)):
        if text.kind == Kind.TEXT and not text.notation:
            kind = Kind.DECIMAL if typed.kind == Kind.FLOAT else typed.kind
            wanted += (cast for cast in Cast if cast.value == kind.value)
    facing_a_notation = [other for one, other in ((a, b), (b, a)) if one.notation]
    if {a.kind, b.kind} & _LIKE_TEXT and all(one.kind in _LIKE_TEXT for one in facing_a_notation):
        wanted.append(Cast.TEXT)
    working = (c for c in wanted if common_type(after_cast(a, c), after_cast(b, c)))
    return next(working, None)


def _advice(name: str, a: Type, b: Type) -> str:
    exclude = Options.exclude(name)
    if common_type(a, b):
        return (
            f"Remove its cast or reading rule, or leave it out with {exclude} unless it is a key."
        )
    kinds, cast = {a.kind, b.kind}, working_cast(a, b)
    if kinds & INSTANTS and kinds & (ARITHMETIC) and not (a.notation or b.notation):
        column, unit = json.dumps(name, ensure_ascii=False), "d" if Kind.DATE in kinds else "s"
        remedy = (
            "If the numbers count from 1970, give their unit (d, s, ms, us or ns) in a profile, "
            f"as in `columns: {{{column}: {{epoch: {unit}}}}}`"
        )
    elif Kind.BINARY in kinds and (a.may_name_objects or b.may_name_objects):
        remedy = "To compare the bytes of its large objects, select lo_get of it in a query"
    elif cast:
        what = {Cast.TEXT: "the text that each prints", Cast.WKB: "coordinates alone"}
        remedy = f"Compare {what.get(cast, f'it as {cast}')} with {Options.casts({name: cast})}"
        if Kind.TEXT in kinds and kinds & {Kind.INTEGER, Kind.BOOLEAN}:
            remedy += ", or map codes with `source_codes` or `target_codes` in a profile"
    else:
        remedy = "Convert it to another type in a query or a view"
    return f"{remedy}, or leave it out with {exclude} unless it is a key."
