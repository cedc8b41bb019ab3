"""Key ranges: half-open, open at both ends, and cut by the source's own keys."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise

from recon_assets.canonical.batch import Batch, Key, position_of
from recon_assets.engines.protocol import KeyRange
from recon_assets.errors import InconclusiveError


def ranges_between(boundaries: Iterable[Key]) -> list[KeyRange]:
    """Ranges that hold every possible key exactly once. The irregular one is last."""
    bounds = [bound for bound, _ in groupby(boundaries)]  # a much-repeated key bounds one range
    if any(lower >= upper for lower, upper in pairwise(bounds)):
        raise keys_out_of_order()
    regular = pairwise([None, *bounds, None])
    return [*(KeyRange(lower, upper) for lower, upper in regular), KeyRange(irregular=True)]


def every_nth_key(batches: Iterable[Batch], key: Sequence[int], n: int) -> Iterator[Key]:
    """The keys at places n, 2n and so on, counting from zero."""
    ahead = n
    for batch in batches:
        yield from (batch.key(row, key) for row in range(ahead, len(batch), n))
        ahead = ahead - len(batch) if ahead >= len(batch) else (ahead - len(batch)) % n


def holds(keys: KeyRange, rows: Batch, key: Sequence[int]) -> bool:
    """Whether all of these sorted rows belong to the range."""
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
