"""Tests whether the exact distance between two values is at most a tolerance."""

from collections.abc import Callable
from decimal import Decimal, localcontext

import numpy as np

from recon_assets.canonical import decimals, floats, times
from recon_assets.canonical.cells import Cells, Mask, Words, as_mask, as_words
from recon_assets.canonical.rules import nested
from recon_assets.canonical.types import NUMBERS, WORDS, Kind, Type
from recon_assets.spec.value_rule import ValueRule, nanoseconds

_ERROR_MARGIN = 1e-14  # far more than the relative error of the estimates below


def within(a: Cells, b: Cells, common: Type, rule: ValueRule) -> Mask:
    """Mark the rows in which `a` and `b` are within the rule's tolerance of each other."""
    if common.kind not in WORDS:
        return _nested(a, b, rule)
    regular = as_mask(a.values.is_valid()) & as_mask(b.values.is_valid())
    x, y = as_words(a.values), as_words(b.values)
    if common.kind in NUMBERS:
        close, decided = _estimate(x, y, common, rule)
        slow = ~(regular & decided)
        exact = (decimals.of(side.filter(slow), common) for side in (a, b))
        close[slow] = [_numbers_close(p, q, rule) for p, q in zip(*exact, strict=True)]
        return close
    limit = nanoseconds(rule.time_tol or "0s")
    close = _distance(x, y) <= min(limit // times.tick(common), 2**62)
    slow = ~regular | np.isin([x, y], [times.INFINITY, times.MINUS_INFINITY]).any(axis=0)
    moments = (times.moments(side.filter(slow), common) for side in (a, b))
    close[slow] = [_moments_close(p, q, limit) for p, q in zip(*moments, strict=True)]
    return close


def _distance(x: Words, y: Words) -> Words:
    """Return the distance between words. It is unsigned, since it can overflow a signed word."""
    return np.maximum(x, y).view(np.uint64) - np.minimum(x, y).view(np.uint64)  # type: ignore[return-value]


def _estimate(x: Words, y: Words, common: Type, rule: ValueRule) -> tuple[Mask, Mask]:
    """Estimate closeness in floats. Mark the close pairs, and those whose estimate is certain."""
    absolute = (rule.abs_tol or Decimal()).scaleb(common.scale or 0, decimals.UNROUNDED)
    if common.kind == Kind.FLOAT:
        p, q = (floats.ieee_bits(words).view(np.float64) for words in (x, y))
        certain = np.zeros(len(x), np.bool_)
    else:
        p, q = x.astype(np.float64), y.astype(np.float64)
        certain = _distance(x, y) <= min(int(absolute), 2**64 - 1)
        if not rule.rel_tol:
            return certain, np.ones(len(x), np.bool_)
    with np.errstate(all="ignore"):
        larger = np.maximum(np.abs(p), np.abs(q))
        allowed = np.maximum(float(absolute), float(rule.rel_tol or 0) * larger)
        slack, margin = allowed - np.abs(p - q), _ERROR_MARGIN * (larger + allowed) + 1e-300
        return certain | (slack > margin), certain | (np.isfinite(slack) & (np.abs(slack) > margin))


def _numbers_close(a: Decimal | None, b: Decimal | None, rule: ValueRule) -> bool:
    if a is None or b is None or not (a.is_finite() and b.is_finite()):
        return False
    with localcontext(decimals.UNROUNDED):
        return abs(a - b) <= max(rule.abs_tol or 0, (rule.rel_tol or 0) * max(abs(a), abs(b)))


def _moments_close(a: int | None, b: int | None, limit: int) -> bool:
    return a is not None and b is not None and abs(a - b) <= limit


def atoms_close(rule: ValueRule) -> Callable[[bytes, bytes], bool]:
    """Return a test of the rule's tolerances for numbers and times inside lists and documents."""
    limit = nanoseconds(rule.time_tol or "0s")

    def close(a: bytes, b: bytes) -> bool:
        p, q = (decimals.parse(atom.decode("latin-1")) for atom in (a, b))
        moments = times.escaped_moment(a), times.escaped_moment(b)
        same_kind = a.partition(b":")[0] == b.partition(b":")[0]  # an instant is no time of day
        return _numbers_close(p, q, rule) or (same_kind and _moments_close(*moments, limit))

    return close


def _nested(a: Cells, b: Cells, rule: ValueRule) -> Mask:
    close = atoms_close(rule)
    pairs = zip(a.values.to_pylist(), b.values.to_pylist(), strict=True)
    return np.array(
        [bool(p and q) and nested.differing_path(p, q, close) is None for p, q in pairs], np.bool_
    )
