"""Works out the types that a column's two sides have once their declared transforms are applied."""

from collections.abc import Iterable

import pyarrow as pa

from recon_assets.canonical import values
from recon_assets.canonical.types import NESTED, UNDECLARED_TEXT, WORDS, Kind, Type, common_type
from recon_assets.compare.plan.model import SIDES, Pair
from recon_assets.spec.value_rule import ValueRule
from recon_assets.support.errors import InputError


def transformed_types(source: Type, target: Type, rule: ValueRule) -> tuple[Type, Type]:
    """Return the types to find a common type for.

    If the declared types cannot hold what the codes mean, a coded side takes the other's type.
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
    """Refuse a map that has two spellings of one value, which would merge values unannounced."""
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
