"""Normalising rules, such as rounding and trimming, which map different values to the same one."""

import decimal
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import decimals, times, values
from recon_assets.canonical.cells import (
    Cells,
    Mask,
    Words,
    as_mask,
    as_words,
    choose,
    from_cells,
    from_words,
    matching,
    one_by_one,
    replaced,
)
from recon_assets.canonical.rules import nested
from recon_assets.canonical.types import WORDS, Kind, Type
from recon_assets.spec.value_rule import Rounding, ValueRule, nanoseconds

TEXT_SETTINGS = frozenset({"unicode", "case_fold", "trim", "max_length", "repair_mojibake"})

_ASCII_SPACE = " \t\n\r\f\v"
_SPACE = _ASCII_SPACE + "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"
_SPACE += "".join(map(chr, range(0x2000, 0x200B)))
_TRIMS: dict[str, tuple[Callable[[str, str], str], Callable[[pa.Array, str], pa.Array]]] = {
    "left": (str.lstrip, pc.ascii_ltrim),
    "right": (str.rstrip, pc.ascii_rtrim),
    "both": (str.strip, pc.ascii_trim),
}
_WINDOWS_1252 = {ord(bytes([n]).decode("cp1252", "ignore") or chr(n)): n for n in range(128, 160)}
_SAFE_LIMIT = 2**61  # words and steps below this cannot overflow when they are rounded


def normalise(cells: Cells, common: Type, rule: ValueRule) -> Cells:
    """Apply each of the rule's normalising settings to the cells."""
    if rule.null_values:
        cells = _to_null(cells, values.convert(pa.array(rule.null_values), common))
    if rule.scale is not None:
        cells = _round_numbers(cells, common, rule)
    if rule.time_unit:
        cells = _round_times(cells, common, rule)
    if rule.settings.keys() & TEXT_SETTINGS:
        cells = Cells(_texts(cells.values, rule), cells.escapes)
    if rule.unordered or rule.ignore_paths:
        rewrite = one_by_one(partial(nested.normalise, rule=rule), common.storage)
        cells = Cells(rewrite(cells.values).values, cells.escapes)
    if rule.empty_is_null:
        cells = _to_null(cells, _empties(common))
    return cells


def _to_null(cells: Cells, null_values: Cells) -> Cells:
    chosen = cells.is_in(null_values)
    return replaced(cells, chosen, Cells(pa.nulls(int(chosen.sum()), cells.values.type)))


def _empties(common: Type) -> Cells:
    misfit = values.misfits(pa.array([""], pa.large_string()), common).escapes
    if common.kind in WORDS:
        return Cells(from_cells([], common.storage).values, misfit)
    flat = common.kind in (Kind.TEXT, Kind.BINARY, Kind.UUID)
    return Cells(pa.array([b""] if flat else [b'""', b"[]", b"{}"], common.storage), misfit)


def _texts(texts: pa.Array, rule: ValueRule) -> pa.Array:
    def ascii_only(part: pa.Array) -> Cells:
        part = part.view(pa.large_string())
        part = pc.ascii_lower(part) if rule.case_fold else part
        part = pc.utf8_slice_codeunits(part, 0, rule.max_length) if rule.max_length else part
        part = _TRIMS[rule.trim][1](part, _ASCII_SPACE) if rule.trim else part
        return Cells(part.cast(pa.large_binary()))

    others = one_by_one(partial(_text, rule=rule), pa.large_binary())
    return choose(texts, matching(texts, r"[\x00-\x7f]*"), ascii_only, others).values


def _text(raw: bytes, rule: ValueRule) -> bytes:
    text = raw.decode(errors="surrogateescape")
    if rule.repair_mojibake:
        with suppress(UnicodeError):  # UTF-8 that was once read as Windows-1252 or Latin-1
            text = text.translate(_WINDOWS_1252).encode("latin-1").decode()
    form = None if rule.unicode == "none" else rule.unicode
    text = unicodedata.normalize(form, text) if form else text
    if rule.case_fold:
        text = unicodedata.normalize(form, text.casefold()) if form else text.casefold()
    text = text[: rule.max_length]
    text = _TRIMS[rule.trim][0](text, _SPACE) if rule.trim else text
    return text.encode(errors="surrogateescape")


def _round_numbers(cells: Cells, common: Type, rule: ValueRule) -> Cells:
    """Round numbers to the rule's scale."""
    scale, mode = rule.scale or 0, rule.rounding or "half_even"
    step = 10 ** max(0, (common.scale or 0) - scale)
    bulk = _safe_to_round(cells) & (common.kind != Kind.FLOAT and step < _SAFE_LIMIT)
    exact = decimals.of(cells.filter(~bulk), common)
    finite = np.array([number is not None and number.is_finite() for number in exact], np.bool_)
    quantum, how = Decimal(f"1e{-scale}"), getattr(decimal, f"ROUND_{mode.upper()}")
    texts = [
        f"{number.quantize(quantum, how, decimals.UNROUNDED):f}"
        for number in exact
        if number is not None and number.is_finite()
    ]
    slow = ~bulk
    slow[slow] = finite
    rounded = _in_bulk(cells, bulk, step, mode)
    return replaced(rounded, slow, values.convert(pa.array(texts, pa.large_string()), common))


def _round_times(cells: Cells, common: Type, rule: ValueRule) -> Cells:
    """Round times to the rule's unit, counted from midnight UTC.

    Times round down by default. With `nearest`, a tie goes to the later time.
    """
    unit, tick = nanoseconds(rule.time_unit or "1ns"), times.tick(common)
    half = unit // 2 if rule.time_rounding == "nearest" else 0
    bulk = _safe_to_round(cells) & (unit % tick == 0 or tick % unit == 0)
    moments = times.moments(cells.filter(~bulk), common)
    slow = ~bulk
    slow[slow] = [moment is not None for moment in moments]
    exact = [times.cell_of((m + half) // unit * unit, common) for m in moments if m is not None]
    rounded = _in_bulk(cells, bulk, max(1, unit // tick), "half_later" if half else "floor")
    return replaced(rounded, slow, from_cells(exact, pa.int64()))


def _safe_to_round(cells: Cells) -> Mask:
    words = as_words(cells.values)
    return as_mask(cells.values.is_valid()) & (words > -_SAFE_LIMIT) & (words < _SAFE_LIMIT)


def _in_bulk(cells: Cells, bulk: Mask, step: int, mode: Rounding | str) -> Cells:
    if step == 1 or not bulk.any():
        return cells
    words = as_words(cells.values)
    below, rest = np.divmod(words, step)
    rounded = (below + _rounds_up(below, rest, step, mode)) * step
    return Cells(from_words(np.where(bulk, rounded, words), cells.values).values, cells.escapes)


def _rounds_up(below: Words, rest: Words, step: int, mode: str) -> Mask:
    positive = below >= 0
    at_a_tie: dict[str, Mask | bool] = {
        "half_even": below % 2 == 1,
        "half_up": positive,
        "half_down": ~positive,
        "half_later": True,
    }
    if mode in at_a_tie:
        return np.asarray((2 * rest > step) | ((2 * rest == step) & at_a_tie[mode]))
    directed: dict[str, Mask | bool] = {
        "up": positive,
        "down": ~positive,
        "ceiling": True,
        "floor": False,
    }
    return np.asarray((rest > 0) & directed[mode])
