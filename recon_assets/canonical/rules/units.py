"""Reads numbers with a currency sign, a unit, or an accounting minus such as `(5)` or `5-`."""

import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import values
from recon_assets.canonical.cells import Cells, as_mask, matching, replaced
from recon_assets.canonical.types import Type
from recon_assets.spec.value_rule import ValueRule

UNIT_SETTINGS = frozenset({"units", "bracketed_negatives", "trailing_minus"})

_SPACE = " \u00a0\u202f"
_SIGN = "+\\-\u2212"
_DIGITS = f"[.,]?[0-9](?:[0-9.,'\u2019{_SPACE}]*[0-9])?"  # in any locale
_GROUPED = r"-?[1-9][0-9]{0,2}(,[0-9]{3})+\.[0-9]+"  # with commas that can only be separators


def stripped(texts: pa.Array, rule: ValueRule) -> pa.Array:
    """Remove the rule's units from numbers, and write each negative with a leading minus.

    The digits keep their locale's format. Any other text is unchanged.
    """
    if not rule.only(UNIT_SETTINGS):
        return texts
    bare, space = texts, f"[{_SPACE}]*"
    if rule.units:
        unit = "|".join(map(_pattern_for, sorted(rule.units, key=len, reverse=True)))
        bare = pc.replace_substring_regex(bare, f"^([({_SIGN}{_SPACE}]*)(?:{unit})(.*)$", r"\1\2")
        bare = pc.replace_substring_regex(bare, f"^(.*?)(?:{unit})([)\\-{_SPACE}]*)$", r"\1\2")
    if rule.bracketed_negatives:
        bracketed = rf"^{space}\({space}({_DIGITS}){space}\){space}$"
        bare = pc.replace_substring_regex(bare, bracketed, r"-\1")
    if rule.trailing_minus:
        bare = pc.replace_substring_regex(bare, f"^{space}({_DIGITS}){space}-{space}$", r"-\1")
    number = f"^{space}([{_SIGN}]?){space}({_DIGITS}){space}$"
    is_number = pc.match_substring_regex(bare, number)
    return pc.if_else(is_number, pc.replace_substring_regex(bare, number, r"\1\2"), texts)


def without_units(cells: Cells, common: Type, rule: ValueRule) -> Cells:
    """Convert the escaped texts that are numbers once their unit or sign is stripped."""
    texts = misfit_texts(cells)
    bare = stripped(texts, rule)
    changed = as_mask(pc.not_equal(bare, texts))
    bare = bare.filter(changed)
    bare = pc.if_else(matching(bare, _GROUPED), pc.replace_substring(bare, ",", ""), bare)
    return replaced(cells, changed, values.convert(bare, common))


def misfit_texts(cells: Cells) -> pa.Array:
    """Return each escape's text, or null if it is not text or has a quote or a backslash."""
    literals = cells.all_escapes()
    texts = pc.if_else(matching(literals, r'"[^"\\]*"'), pc.binary_slice(literals, 1, -1), None)
    return texts.view(pa.large_string())


def _pattern_for(text: str) -> str:
    return "".join(rf"\x{{{ord(character):x}}}" for character in text)
