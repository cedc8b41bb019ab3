"""Key ranges: half-open intervals cut at the source's keys. The first and last are unbounded."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise

from recon_assets.canonical.batch import Batch, Key, position_of
from recon_assets.engines.protocol import KeyRange
from recon_assets.support.errors import InconclusiveError


def ranges_between(boundaries: Iterable[Key]) -> list[KeyRange]:
    """Return ranges that hold every possible key exactly once. The irregular range is last."""
    bounds = [bound for bound, _ in groupby(boundaries)]  # a duplicate key can repeat as a bound
    if any(lower >= upper for lower, upper in pairwise(bounds)):
        raise keys_out_of_order()
    regular = pairwise([None, *bounds, None])
    return [*(KeyRange(lower, upper) for lower, upper in regular), KeyRange(irregular=True)]


def holds(keys: KeyRange, rows: Batch, key: Sequence[int]) -> bool:
    """Return True if all of these sorted rows belong to the range."""
    regular = rows.regular(key)
    if keys.irregular:
        return not regular.any()
    first, last = rows.position(0, key), rows.position(len(rows) - 1, key)
    return bool(
        regular.all()
        and (keys.lower is None or position_of(keys.lower) <= first)
        and (keys.upper is None or last < position_of(keys.upper))
    )


def keys_out_of_order() -> InconclusiveError:
    return InconclusiveError(
        "keys_out_of_order",
        "Keys did not arrive in the order, or in the range, that was asked for. An index may be "
        "damaged, or the data may have changed during the run.",
    )


def key_to_json(key: Key) -> list[int | str]:
    return [part.hex() if isinstance(part, bytes) else part for part in key]


def key_from_json(parts: Sequence[int | str]) -> Key:
    return tuple(bytes.fromhex(part) if isinstance(part, str) else part for part in parts)


class RangeIndex:
    """Finds the numbers of the ranges that hold given keys."""

    def __init__(self, ranges: Sequence[KeyRange]) -> None:
        self._bounds = [keys.upper for keys in ranges if keys.upper]
        self.irregular = len(ranges) - 1

    def of_key(self, key: Key) -> int:
        return bisect_right(self._bounds, key)

    def of_rows(self, rows: Batch, key: Sequence[int]) -> Iterator[int]:
        """Yield each range that holds any of these rows, which need not be sorted."""
        regular, row = rows.select(key).filter(rows.regular(key)).sorted(key), 0
        if len(regular) < len(rows):
            yield self.irregular
        while row < len(regular):
            yield (number := self.of_key(regular.key(row, key)))
            if number == len(self._bounds):
                return
            row = regular.rows_before(position_of(self._bounds[number]), key)
