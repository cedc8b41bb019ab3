"""Cells: a column's values in canonical form. Values are equal exactly when their cells are.

A cell is one of three things. Most hold a *regular* value: a *word* (a 64-bit integer) for numbers
and times, and bytes for the rest. A value that does not fit that form is an *escape*, and holds its
*literal*: an exact text form that also shows its kind. The third is NULL. Which of the three a
value becomes depends only on the value and the common type.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from json.encoder import encode_basestring
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical.arrow_types import byte_offsets, whole

Mask = npt.NDArray[np.bool_]
Words = npt.NDArray[np.int64]

SMALLEST_WORD = -(2**63)
LARGEST_WORD = 2**63 - 4  # the three larger values mark an escape, NULL and infinity
_MANY_TEXTS = 1000  # from this count on, matching each distinct shape is faster


class Escape(bytes):
    """The literal of a value that has no regular form."""


Cell = int | bytes | None


class Cells(NamedTuple):
    """One column of cells, as two parallel Arrow arrays.

    `values` is null at an escape. `escapes` is null everywhere else, and may be None if there are
    no escapes.
    """

    values: pa.Array
    escapes: pa.Array | None = None

    def all_escapes(self) -> pa.Array:
        if self.escapes is None:
            return pa.nulls(len(self.values), pa.large_binary())
        return self.escapes

    def is_null(self) -> Mask:
        return as_mask(pc.and_(self.values.is_null(), self.all_escapes().is_null()))

    def is_escape(self) -> Mask:
        return as_mask(self.all_escapes().is_valid())

    def longest(self) -> int:
        """Return the size in bytes of the largest cell that is not a word."""
        parts = (part for part in self if part is not None and part.type != pa.int64())
        return max((pc.max(pc.binary_length(part)).as_py() or 0 for part in parts), default=0)

    def filter(self, keep: Mask) -> "Cells":
        if keep.all():
            return self
        escapes = None if self.escapes is None else self.escapes.filter(keep)
        return Cells(self.values.filter(keep), escapes)

    def differs(self, other: "Cells") -> Mask:
        differs = _differ(self.values, other.values)
        if self.escapes is not None or other.escapes is not None:
            differs = differs | _differ(self.all_escapes(), other.all_escapes())
        return differs

    def is_in(self, others: "Cells") -> Mask:
        """Mark the cells that equal any of `others`. NULL matches nothing."""
        pairs = (self.values, others.values), (self.all_escapes(), others.all_escapes())
        return as_mask(pc.or_(*(pc.is_in(a, b, skip_nulls=True) for a, b in pairs)))


Convert = Callable[[pa.Array], Cells]


def as_mask(flags: pa.Array | pa.ChunkedArray) -> Mask:
    """Convert Arrow booleans to NumPy, with null as false."""
    filled = flags.fill_null(False) if flags.null_count else flags
    if isinstance(filled, pa.ChunkedArray) or not len(filled):
        return np.asarray(filled.to_numpy(zero_copy_only=False), dtype=np.bool_)
    # Unpacking the bitmap directly is ten times as fast as `to_numpy`.
    bits = np.unpackbits(np.frombuffer(filled.buffers()[1], np.uint8), bitorder="little")
    return bits[filled.offset : filled.offset + len(filled)].view(np.bool_)


def as_words(integers: pa.Array) -> Words:
    """Convert Arrow integers to NumPy, with null as zero."""
    filled = integers.fill_null(0) if integers.null_count else integers
    return np.asarray(filled.to_numpy(), dtype=np.int64)


def from_words(words: Words, origin: pa.Array) -> Cells:
    """Make regular cells from words, with NULL wherever `origin` is null."""
    return Cells(pa.array(words, mask=as_mask(origin.is_null()) if origin.null_count else None))


def from_cells(cells: Sequence[Cell], storage: pa.DataType) -> Cells:
    if not any(isinstance(cell, Escape) for cell in cells):
        return Cells(pa.array(cells, storage))
    return Cells(
        pa.array([None if isinstance(cell, Escape) else cell for cell in cells], storage),
        pa.array([cell if isinstance(cell, Escape) else None for cell in cells], pa.large_binary()),
    )


def escaped(literals: pa.Array, storage: pa.DataType) -> Cells:
    return Cells(pa.nulls(len(literals), storage), literals.cast(pa.large_binary()))


def one_by_one(convert: Callable[[Any], Cell], storage: pa.DataType) -> Convert:
    """Make an array converter from a function of one value. This is the slow, exact path.

    Text reaches `convert` as bytes, since it may not be valid UTF-8.
    """

    def convert_all(array: pa.Array) -> Cells:
        if pa.types.is_large_string(array.type):
            array = array.cast(pa.large_binary())
        values = array.to_pylist()
        return from_cells([None if value is None else convert(value) for value in values], storage)

    return convert_all


def choose(array: pa.Array, chosen: Mask, when_chosen: Convert, otherwise: Convert) -> Cells:
    """Convert the chosen values and nulls with `when_chosen`, and the rest with `otherwise`."""
    if array.null_count:
        chosen = chosen | as_mask(array.is_null())
    if chosen.all():
        return when_chosen(array)
    places = np.flatnonzero(chosen), np.flatnonzero(~chosen)
    converters = when_chosen, otherwise
    return interleave(
        (at, convert(array.take(at))) for at, convert in zip(places, converters, strict=True)
    )


def replaced(cells: Cells, chosen: Mask, new: Cells) -> Cells:
    """Return the cells with the chosen ones replaced by `new`, in order."""
    if not chosen.any():
        return cells
    kept = np.flatnonzero(~chosen), cells.filter(~chosen)
    return interleave([kept, (np.flatnonzero(chosen), new)])


def interleave(parts: Iterable[tuple[npt.NDArray[np.intp], Cells]]) -> Cells:
    """Merge groups of cells back into row order. Each group comes with its row indexes."""
    places, groups = zip(*parts, strict=True)
    order = np.argsort(np.concatenate(places), kind="stable")
    values = pa.concat_arrays([group.values for group in groups]).take(order)
    if all(group.escapes is None for group in groups):
        return Cells(values)
    return Cells(values, pa.concat_arrays([group.all_escapes() for group in groups]).take(order))


def matching(texts: pa.Array, pattern: str) -> Mask:
    """Mark the texts that fully match an RE2 pattern."""
    texts = whole(texts).cast(pa.large_binary())
    if len(texts) < _MANY_TEXTS or not _treats_digits_alike(pattern):
        return _matching(texts, pattern)
    shapes = _without_digits(texts).dictionary_encode()
    matches: Mask = _matching(shapes.dictionary, pattern)[shapes.indices.to_numpy()]
    return matches & as_mask(texts.is_valid()) if texts.null_count else matches


def _matching(texts: pa.Array, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def _treats_digits_alike(pattern: str) -> bool:
    """Return True if the pattern matches digits, and never tells one digit from another."""
    return "[0-9" in pattern and not re.search("[0-9]", re.sub(r"\[0-9|\{[0-9,]+\}", "", pattern))


def _without_digits(texts: pa.Array) -> pa.Array:
    """Replace every digit by 0. A column of numbers or dates then has only a few distinct texts."""
    offsets = byte_offsets(texts)
    data = np.frombuffer(texts.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
    digits = data - ord("0")
    buffers = offsets - offsets[0], data - digits * (digits < 10)
    return pa.Array.from_buffers(texts.type, len(texts), [None, *map(pa.py_buffer, buffers)])


def joined(*parts: pa.Array | str) -> pa.Array:
    """Concatenate text arrays and constants row by row. The result is null where any part is."""
    texts = [
        pa.scalar(part, pa.large_string())
        if isinstance(part, str)
        else part.cast(pa.large_string())
        for part in (*parts, "")
    ]
    return pc.binary_join_element_wise(*texts)


def text_literal(text: bytes) -> Escape:
    """Escape text as a JSON string. Latin-1 carries every non-ASCII byte through unchanged."""
    return Escape(encode_basestring(text.decode("latin-1")).encode("latin-1"))


def _differ(a: pa.Array, b: pa.Array) -> Mask:
    differs = as_mask(pc.not_equal(a, b))
    if a.null_count or b.null_count:
        return differs | as_mask(pc.not_equal(a.is_null(), b.is_null()))
    return differs
