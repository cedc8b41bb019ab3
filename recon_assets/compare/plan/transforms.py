"""Transforms, which derive the rows that a mode compares from the rows that are stored."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recon_assets.canonical import times, values
from recon_assets.canonical.batch import Batch
from recon_assets.canonical.cells import Cells, Mask, as_mask, as_words, one_by_one, replaced
from recon_assets.canonical.rules.normalising import normalise
from recon_assets.canonical.rules.transforming import annotated, is_listed, multiplied
from recon_assets.canonical.types import INSTANTS, NUMBERS, Kind, Type
from recon_assets.compare.runtime.external_sort import SortedRows
from recon_assets.engines.protocol import Count, Reader, Selection, Span, Table
from recon_assets.engines.scanning.reader import place
from recon_assets.spec.options import Options
from recon_assets.spec.profile import Order
from recon_assets.spec.value_rule import Sign, ValueRule
from recon_assets.support.errors import InconclusiveError, InputError

_TRUTHS = dict.fromkeys(("true", "t", "1", "y", "yes"), True) | dict.fromkeys(
    ("false", "f", "0", "n", "no", ""), False
)
_UNORDERED, _ORDERED, _TIME_IN_TEXT = range(3)
_INVERTED = bytes(range(255, -1, -1))


@dataclass
class ScanContext:
    """The memory budget and the row counters that the transforms of one scan share."""

    memory: int
    counts: Counter[str] = field(default_factory=Counter)

    def sorted(self, batches: Iterable[Batch], key: Sequence[int], width: int) -> Iterator[Batch]:
        """Sort the rows by the key, and then by the other columns in turn."""
        with closing(SortedRows(key, self.memory, batches)) as rows:
            yield from rows.batches(range(width))


class Transform(Protocol):
    """A streaming step from the stored rows towards the compared rows."""

    def apply(self, batches: Iterable[Batch], context: ScanContext) -> Iterator[Batch]: ...


@dataclass(frozen=True)
class SidePlan:
    """How one side is read: the stored fields, the transforms and the fields that result.

    Targets whose plans for the source are equal share the work on the source.
    """

    stored: Selection
    compared: Selection
    transforms: tuple[Transform, ...] = ()

    def reader(self, table: Table) -> Reader:
        return self.over(table.reader(self.stored))

    def over(self, stored: Reader) -> Reader:
        """Wrap a reader of the stored rows, so that it gives the compared rows."""
        return _DerivedReader(stored, self) if self.transforms else stored


class _DerivedReader(Reader):
    def __init__(self, stored: Reader, side_plan: SidePlan) -> None:
        self._stored, self._side_plan = stored, side_plan
        self._counts = Counter[str]()

    def scan(self, columns: Sequence[int], batch_bytes: int) -> Generator[Batch]:
        context = ScanContext(2 * batch_bytes)
        self._counts = context.counts
        with closing(self._stored.scan(self._side_plan.stored.columns, batch_bytes)) as stored:
            batches = self._counted(stored, "scanned")
            for step in self._side_plan.transforms:
                batches = filter(None, step.apply(batches, context))
            yield from (batch.select(columns) for batch in self._counted(batches, "derived"))

    def count(self) -> Count:
        """Count the derived rows.

        Stored rows that the scan missed are added, so that the coverage check notices the gap.
        """
        stored, counts = self._stored.count(), self._counts.copy()
        scanned, derived = counts.pop("scanned", 0), counts.pop("derived", 0)
        outside, unplaced = counts.pop("outside", 0), counts.pop("unplaced", 0)
        return replace(
            stored,
            rows=derived + stored.rows - scanned,
            unplaced=stored.unplaced + unplaced,
            derived={"stored": scanned - outside - counts["skipped"], **+counts},
        )

    def _counted(self, batches: Iterable[Batch], name: str) -> Iterator[Batch]:
        for batch in batches:
            self._counts[name] += len(batch)
            yield batch


def with_previous(batches: Iterable[Batch]) -> Iterator[tuple[Batch, int]]:
    """Yield each batch with the previous batch's last row in front of it.

    Each comes with the number of rows that were put in front: 0 for the first batch, and then 1.
    """
    previous: list[Batch] = []
    for batch in batches:
        yield Batch.concat([*previous, batch]), len(previous)
        previous = [batch.take([len(batch) - 1])]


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
                f"a time. Say which mean deleted, as in {Options.deleted({self.name: 'd'})}."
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
    """The transform that drops each row that has the given values, such as a row of totals."""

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


@dataclass(frozen=True)
class Signed:
    """The transform that negates an amount where its sign column says so.

    A non-zero amount whose sign is in neither list is marked, so that it is always a break.
    """

    side: str
    amount: int
    amount_type: Type
    column: int
    column_type: Type
    sign: Sign
    normalising: ValueRule  # applied last, since rounding can depend on the sign

    def apply(self, batches: Iterable[Batch], context: ScanContext) -> Iterator[Batch]:
        for batch in batches:
            signed = self._signed(batch.cells(self.amount), batch.cells(self.column))
            yield batch.arranged(signed if n == self.amount else n for n in batch.columns)

    def _signed(self, amounts: Cells, signs: Cells) -> Cells:
        common = self.amount_type
        negative = is_listed(signs, self.column_type, self.sign.negative)
        known = negative | is_listed(signs, self.column_type, self.sign.positive)
        negated = multiplied(amounts.filter(negative), common, Decimal(-1))
        amounts = normalise(replaced(amounts, negative, negated), common, self.normalising)
        needs_a_sign = ~amounts.is_null() & ~as_mask(pc.equal(amounts.values, 0))
        remark = f"no listed sign in the {self.side}"
        return annotated(amounts, common, needs_a_sign & ~known, remark)


@dataclass(frozen=True)
class Distinct:
    """The transform that drops duplicate rows, for mode `set`."""

    key_count: int
    width: int

    def apply(self, batches: Iterable[Batch], context: ScanContext) -> Iterator[Batch]:
        key = range(self.key_count)
        rows = (batch.select(range(self.width)) for batch in batches)
        for batch, overlap in with_previous(context.sorted(rows, key, self.width)):
            first = batch.changes(key)[overlap:]
            context.counts["repeated"] += int((~first).sum())
            yield batch.slice(overlap).filter(first)


@dataclass(frozen=True)
class Latest:
    """The transform that keeps each key's latest row, unless that row is marked as deleted.

    Different rows that the version cannot put in order are all kept, and counted as ties.
    """

    key_count: int
    width: int
    version: int
    common: Type
    deleted: int | None

    def apply(self, batches: Iterable[Batch], context: ScanContext) -> Iterator[Batch]:
        # Sorted as: the key, how the version is ordered, the version, deleted or not, the rest.
        key = range(self.key_count)
        sort, version, deleted = range(self.key_count, self.key_count + 3)
        rest = range(deleted + 1, self.width + 3)
        carried: list[Batch] = []
        for batch in context.sorted(map(self._newest_first, batches), key, self.width + 3):
            rows, overlap = Batch.concat([*carried, batch]), sum(map(len, carried))
            first = rows.changes(key)
            heads = np.maximum.accumulate(np.where(first, np.arange(len(rows)), 0))
            newest = rows.select([sort, version, deleted]).take(heads)
            older = rows.differs(newest, version) & ~rows.differs(newest, sort)
            older &= as_words(newest.cells(sort).values) != _UNORDERED
            kept = (~older & rows.changes(rows.columns))[overlap:]
            is_deleted, newest_is_deleted = (
                as_words(b.cells(deleted).values)[overlap:] == 1 for b in (rows, newest)
            )
            context.counts.update(
                superseded=int((~kept).sum()),
                deleted=int((kept & is_deleted).sum()),
                tied=int((kept & ~first[overlap:] & ~(is_deleted & newest_is_deleted)).sum()),
            )
            yield batch.filter(kept & ~is_deleted).arranged([*key, *rest])
            carried = [rows.take([heads[-1], len(rows) - 1])]

    def _newest_first(self, batch: Batch) -> Batch:
        """Insert columns after the key that make each key's newest row sort first."""
        cells = batch.cells(self.version)
        sort = np.where(as_mask(cells.values.is_valid()), _ORDERED, _UNORDERED)
        if self.common.kind == Kind.TEXT:  # parse it: "10" follows "9", and UTC offsets matter
            texts = values.show(cells, self.common)
            kinds = Type(Kind.INTEGER), Type(Kind.TIMESTAMP, 9)
            numbers = values.convert(texts, kinds[0]).values
            moments = values.convert(pc.if_else(numbers.is_null(), texts, None), kinds[1]).values
            found = [as_mask(words.is_valid()) for words in (numbers, moments)]
            sort = np.select(found, [_ORDERED, _TIME_IN_TEXT], _UNORDERED)
            cells = Cells(pc.coalesce(numbers, moments))
        live = Cells(pa.array(np.zeros(len(batch), np.int64)))
        order = [
            Cells(pa.array(sort)),
            descending(cells),
            live if self.deleted is None else self.deleted,
        ]
        return batch.arranged([*range(self.key_count), *order, *range(self.key_count, self.width)])


@dataclass(frozen=True)
class SortColumn:
    """One of the columns that the rows are ordered by."""

    column: int
    order: Order
    compared: bool

    def sortable(self, batch: Batch) -> list[Cells]:
        """Return two columns whose ascending order is the declared one: a NULL flag and values."""
        cells = batch.cells(self.column)
        # Where the column is compared, any order that both sides share gives the same verdict.
        if cells.escapes is not None and not self.compared:
            raise InconclusiveError(
                "unordered_value",
                f"The ordering column {self.order.column!r} holds a value that does not fit its "
                "type, and so has no place in the order. Compare that column too, or cast it.",
            )
        later = cells.is_null() != self.order.nulls_first
        return [
            Cells(pa.array(later.astype(np.int64))),
            descending(cells) if self.order.descending else cells,
        ]


@dataclass(frozen=True)
class Numbered:
    """The transform that sorts the rows and puts a row number, from 1, in front of each.

    Rows that tie in the ordering columns are sorted by their values.
    """

    by: tuple[SortColumn, ...]
    width: int

    def apply(self, batches: Iterable[Batch], context: ScanContext) -> Iterator[Batch]:
        key = range(2 * len(self.by))
        columns = range(len(key), len(key) + self.width)
        sortable = (
            batch.arranged([*(c for by in self.by for c in by.sortable(batch)), *range(self.width)])
            for batch in batches
        )
        done = 0
        for rows, overlap in with_previous(context.sorted(sortable, key, columns.stop)):
            context.counts["order_tie"] += int((~rows.changes(key) & rows.changes(columns)).sum())
            batch = rows.slice(overlap)
            yield batch.arranged([Cells(pa.array(np.arange(len(batch)) + done + 1)), *columns])
            done += len(batch)


def descending(cells: Cells) -> Cells:
    """Invert the order of the regular values. Escapes have no order, and are left as they are."""
    if pa.types.is_int64(cells.values.type):
        return Cells(pc.bit_wise_not(cells.values), cells.escapes)
    return Cells(one_by_one(_reversed, cells.values.type)(cells.values).values, cells.escapes)


def _reversed(value: bytes) -> bytes:
    """Invert the bytes, after adding a terminator that makes a prefix sort after longer values."""
    return (value.replace(b"\0", b"\0\1") + b"\0\0").translate(_INVERTED)
