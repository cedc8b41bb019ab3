"""Transforms that drop rows: deleted ones, skipped ones, and those outside a window."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import times, values
from recon_assets.canonical.batch import Batch
from recon_assets.canonical.cells import Cells, Mask, as_mask, as_words
from recon_assets.canonical.rules.transforming import is_listed
from recon_assets.canonical.types import INSTANTS, NUMBERS, Kind, Type
from recon_assets.compare.plan.transforms.derived import ScanContext
from recon_assets.engines.protocol import Span
from recon_assets.engines.scanning.reader import place
from recon_assets.support.errors import InputError

_TRUTHS = dict.fromkeys(("true", "t", "1", "y", "yes"), True) | dict.fromkeys(
    ("false", "f", "0", "n", "no", ""), False
)


@dataclass(frozen=True)
class MarkDeleted:
    """The transform that replaces the delete marker by 1 for a deleted row, and 0 otherwise."""

    column: int
    name: str
    common: Type
    deleted_values: tuple[str, ...]  # the values that mean deleted, if the user gave any

    def apply(self, batches: Iterable[Batch], context: ScanContext) -> Iterator[Batch]:
        for batch in batches:
            flags = Cells(pa.array(self._deleted(batch.cells(self.column)).astype(np.int64)))
            yield batch.arranged(flags if n == self.column else n for n in batch.columns)

    def _deleted(self, cells: Cells) -> Mask:
        if self.deleted_values:
            marks = pa.array(self.deleted_values, pa.large_string())
            typed = cells.is_in(values.convert(marks, self.common))
            return typed | as_mask(pc.is_in(values.show(cells, self.common), marks))
        if cells.escapes is None and self.common.kind in NUMBERS | INSTANTS:
            is_time = self.common.kind in INSTANTS
            return as_mask(cells.values.is_valid()) if is_time else as_words(cells.values) != 0
        texts = values.show(cells, self.common).dictionary_encode()
        meanings = pa.array(map(self._means_deleted, texts.dictionary.to_pylist()), pa.bool_())
        return as_mask(meanings.take(texts.indices))

    def _means_deleted(self, text: str) -> bool:
        if times.parse_instant(text) is not None and self.common.kind != Kind.JSON:
            return True
        if text.lower() not in _TRUTHS:
            raise InputError(
                f"The delete marker {self.name!r} holds values that are neither true, false nor "
                f"a time. Say which mean deleted, as in --deleted {self.name}=d."
            )
        return _TRUTHS[text.lower()]


@dataclass(frozen=True)
class Live:
    """The transform that drops the rows that `MarkDeleted` flagged."""

    flag: int

    def apply(self, batches: Iterable[Batch], context: ScanContext) -> Iterator[Batch]:
        for batch in batches:
            deleted = as_words(batch.cells(self.flag).values) == 1
            context.counts["deleted"] += int(deleted.sum())
            yield batch.filter(~deleted)


@dataclass(frozen=True)
class Skip:
    """The transform that drops the rows that hold all of some values, as a row of totals does."""

    wanted: tuple[tuple[int, Type, str | None], ...]  # a column, its type, and a value or a blank

    def apply(self, batches: Iterable[Batch], context: ScanContext) -> Iterator[Batch]:
        for batch in batches:
            skipped = np.ones(len(batch), np.bool_)
            for column, common, text in self.wanted:
                cells = batch.cells(column)
                skipped &= is_listed(cells, common, [text or ""]) | (cells.is_null() & (not text))
            context.counts["skipped"] += int(skipped.sum())
            yield batch.filter(~skipped)


@dataclass(frozen=True)
class InWindow:
    """The transform that drops the rows outside a window, where the engine cannot."""

    column: int
    window: Span

    def apply(self, batches: Iterable[Batch], context: ScanContext) -> Iterator[Batch]:
        for batch in batches:
            inside, unplaced = place(batch.cells(self.column), self.window)
            context.counts.update(outside=int((~inside).sum()), unplaced=int(unplaced.sum()))
            yield batch.filter(inside)
