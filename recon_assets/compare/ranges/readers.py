"""Readers that give one side's rows a range at a time, without a scan for each range."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from threading import Event
from typing import Protocol

from recon_assets.canonical.batch import Batch, Key, every_nth_key, position_of
from recon_assets.compare.ranges.bounds import keys_out_of_order
from recon_assets.compare.runtime.external_sort import RangeRows, SortedRows
from recon_assets.compare.runtime.spill import free_bytes
from recon_assets.compare.runtime.threads import until
from recon_assets.engines.protocol import Grouper, KeyRange, Reader, Seeker, Selection
from recon_assets.engines.scanning.reader import read_ahead
from recon_assets.spec import limits
from recon_assets.spec.options import Pushdown
from recon_assets.spec.request import Tuning

_WIDE = 500  # columns
_ROOM_TO_SORT = 8  # the free disk needed, in table sizes: 2 sides, 2 copies, and a margin of 2

Part = SortedRows | Callable[[Sequence[int]], SortedRows]
"""One side's rows in one range, or a function that fetches the given columns of them."""


class SideReader(Protocol):
    """One side of a comparison, which can be read by range."""

    @property
    def seeker(self) -> Seeker | None: ...

    def boundaries(self) -> Iterable[Key]: ...

    def parts(self, ranges: Sequence[KeyRange]) -> Generator[Part]:
        """Yield one part for each range, in order."""

    def close(self) -> None: ...


def open_side(
    reader: Reader, selection: Selection, tuning: Tuning, stop: Event, *, seek: bool
) -> SideReader:
    """Open a side to be read by range: by its index, by grouped scans, or by one plain scan."""
    seeker = seeker_for(reader, selection, tuning, seek=seek)
    if grouper := grouper_for(reader, seeker, tuning, seek=seek):
        return GroupedSide(grouper, selection, tuning)
    if seeker:
        return SeekingSide(seeker, selection, tuning)
    return scan_side(reader, selection, tuning, stop)


def grouper_for(
    reader: Reader, seeker: Seeker | None, tuning: Tuning, *, seek: bool, may_read: bool = True
) -> Grouper | None:
    """Return the grouper to read this side with, if it has no good index and grouping pays."""
    if tuning.pushdown == Pushdown.NEVER or not (grouper := reader.grouper()):
        return None
    if tuning.pushdown == Pushdown.ALWAYS:
        return grouper if not seeker or (not seek and seeker.scattered_bytes()) else None
    if seeker or tuning.side_by_side:
        return None
    return (
        grouper if grouper.is_preferred or (may_read and grouper.pays(tuning.batch_bytes)) else None
    )


def seeker_for(
    reader: Reader, selection: Selection, tuning: Tuning, *, seek: bool
) -> Seeker | None:
    """Return the seeker to read this side with, or None to scan it.

    An index is always used with `seek`, which says that only some ranges are wanted, or if pushdown
    is forced. Otherwise a window is scanned, and so is a table whose ranges are scattered on disk,
    if there is ample space to sort it.
    """
    if seek or tuning.pushdown == Pushdown.ALWAYS:
        return reader.seeker()
    seeker = None if selection.window else reader.seeker()
    return (
        None if seeker and 0 < _ROOM_TO_SORT * seeker.scattered_bytes() < free_bytes() else seeker
    )


def scan_side(reader: Reader, selection: Selection, tuning: Tuning, stop: Event) -> SideReader:
    """Open a side by scanning it. Stream a columnar side in key order, and sort any other."""
    key = selection.key
    if reader.columnar and not tuning.side_by_side:  # a small table is quicker to sort than check
        with suppress(_OutOfOrderError), closing(reader.scan(key, tuning.batch_bytes)) as scan:
            boundaries = every_nth_key(_ascending(until(stop, scan), key), key, tuning.range_rows)
            return _OrderedSide(reader, selection, tuning, list(boundaries))
    with closing(reader.scan(selection.columns, tuning.batch_bytes)) as scan:
        return _SpilledSide(until(stop, _within_limits(scan, selection)), selection, tuning)


class SeekingSide:
    """A side whose ranges are each fetched through an index."""

    def __init__(self, seeker: Seeker, selection: Selection, tuning: Tuning) -> None:
        self.seeker = seeker
        self._selection, self._tuning = selection, tuning

    def boundaries(self) -> Iterable[Key]:
        return self.seeker.boundaries(self._tuning.range_rows)

    def parts(self, ranges: Sequence[KeyRange]) -> Generator[Part]:
        return (partial(self._fetch, keys) for keys in ranges)

    def close(self) -> None:
        """Do nothing, as the table owns the connections."""

    def _fetch(self, keys: KeyRange, columns: Sequence[int]) -> SortedRows:
        size = self._tuning.batch_bytes
        with closing(self.seeker.fetch(keys, columns, size)) as batches:
            return RangeRows(self._selection.key, size, _within_limits(batches, self._selection))


class GroupedSide:
    """A side whose engine checksums all its ranges in one scan. `load` comes before `parts`."""

    seeker = None

    def __init__(self, grouper: Grouper, selection: Selection, tuning: Tuning) -> None:
        self.grouper = grouper
        self._selection, self._tuning = selection, tuning
        self._loaded: list[tuple[set[KeyRange], _SpilledSide]] = []

    def boundaries(self) -> Iterable[Key]:
        return self.grouper.boundaries(self._tuning.range_rows)

    def load(self, needed: Mapping[KeyRange, set[int]], stop: Event) -> None:
        """Fetch the ranges that need every column, and then those that need only some."""
        self.close()
        every, tuning = set(self._selection.columns), self._tuning
        whole = [keys for keys, columns in needed.items() if columns == every]
        others = [keys for keys, columns in needed.items() if columns and columns != every]
        some = set[int]().union(*(needed[keys] for keys in others))
        for ranges, columns in ((whole, sorted(every)), (others, sorted(some))):
            with closing(self.grouper.fetch(ranges, columns, tuning.batch_bytes)) as fetched:
                batches = until(stop, _within_limits(fetched, self._selection))
                rows = _SpilledSide(batches, self._selection, tuning, columns, shares=2)
            self._loaded.append((set(ranges), rows))

    def parts(self, ranges: Sequence[KeyRange]) -> Generator[Part]:
        with ExitStack() as cleanup:
            each = [cleanup.enter_context(closing(rows.parts(ranges))) for _, rows in self._loaded]
            for keys, *parts in zip(ranges, *each, strict=True):
                held = zip(parts, self._loaded, strict=True)
                yield next(
                    (part for part, (own, _) in held if keys in own), partial(self._fetch, keys)
                )

    def close(self) -> None:
        while self._loaded:
            self._loaded.pop()[1].close()

    def _fetch(self, keys: KeyRange, columns: Sequence[int]) -> SortedRows:
        size = self._tuning.batch_bytes
        with closing(self.grouper.fetch([keys], columns, size)) as batches:
            return RangeRows(self._selection.key, size, _within_limits(batches, self._selection))


class _OrderedSide:
    """A side that is streamed, since a scan of its key showed that it is stored in key order."""

    seeker = None

    def __init__(
        self, reader: Reader, selection: Selection, tuning: Tuning, boundaries: list[Key]
    ) -> None:
        self._reader, self._selection, self._tuning = reader, selection, tuning
        self._boundaries = boundaries

    def boundaries(self) -> Iterable[Key]:
        return self._boundaries

    def parts(self, ranges: Sequence[KeyRange]) -> Generator[Part]:
        key, size = self._selection.key, self._tuning.batch_bytes
        try:
            with closing(self._reader.scan(self._selection.columns, size)) as scan:
                yield from _cut(
                    _ascending(_within_limits(scan, self._selection), key), ranges, key, size
                )
        except _OutOfOrderError:
            raise keys_out_of_order() from None
        yield SortedRows(key, size)

    def close(self) -> None:
        """Do nothing, as nothing is held between scans."""


class _SpilledSide:
    """A side that is scanned once and sorted, spilling to disk if it is large."""

    seeker = None

    def __init__(
        self,
        batches: Iterable[Batch],
        selection: Selection,
        tuning: Tuning,
        columns: Sequence[int] = (),  # the batches' columns, if not all
        shares: int = 1,  # how many sorts share the memory
    ) -> None:
        self._selection, self._tuning = selection, tuning
        self._columns = columns or selection.columns
        # A columnar reader holds a page of every column, which leaves less room for sorting.
        room = tuning.sort_bytes // shares // (3 if len(selection.fields) > _WIDE else 1)
        self._regular = SortedRows(selection.key, room)
        self._irregular = SortedRows(selection.key, tuning.batch_bytes)
        for batch in batches:
            regular = batch.regular(selection.key)
            self._regular.add(batch.filter(regular))
            if not regular.all():
                self._irregular.add(batch.filter(~regular))

    def boundaries(self) -> Iterable[Key]:
        key = self._selection.key
        return every_nth_key(self._regular.batches(key), key, self._tuning.range_rows)

    def parts(self, ranges: Sequence[KeyRange]) -> Generator[Part]:
        key, columns, size = self._selection.key, self._columns, self._tuning.batch_bytes
        yield from _cut(self._regular.batches(columns), ranges, key, size)
        yield SortedRows(key, size, self._irregular.batches(columns))

    def close(self) -> None:
        self._regular.close()
        self._irregular.close()


def _within_limits(batches: Iterable[Batch], selection: Selection) -> Iterator[Batch]:
    for batch in batches:
        if batch.nbytes > limits.VALUE_BYTES:
            for column in batch.columns:
                if batch.cells(column).longest() > limits.VALUE_BYTES:
                    raise limits.value_too_large(
                        f"A value of {selection.fields[column].column.name!r}"
                    )
        yield batch


class _OutOfOrderError(Exception):
    pass


def _ascending(batches: Iterable[Batch], key: Sequence[int]) -> Iterator[Batch]:
    last: Key = ()
    for batch in batches:
        if not batch.ascends(key) or batch.key(0, key) <= last:
            raise _OutOfOrderError
        last = batch.key(len(batch) - 1, key)
        yield batch


def _cut(
    batches: Iterator[Batch], ranges: Sequence[KeyRange], key: Sequence[int], memory: int
) -> Iterator[SortedRows]:
    """Split sorted rows into one part for each regular range."""
    with closing(read_ahead(batches)) as stream:
        batch = next(stream, None)
        for keys in ranges[:-1]:
            part = RangeRows(key, memory)
            while batch is not None:
                end = batch.rows_before(position_of(keys.upper), key) if keys.upper else len(batch)
                part.add(batch.slice(0, end), in_order=True)
                if end < len(batch):
                    batch = batch.slice(end)
                    break
                batch = next(stream, None)
            yield part
