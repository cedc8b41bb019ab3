"""The grouped checksum query of a warehouse.

It has three levels. The innermost gives each row's range, key and cells. The dialect's own joins
the cells of each range into lanes, in key order. The outermost measures and hashes those lanes.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from recon_assets.canonical.encoding import LONGEST_INLINE, NULL_LENGTH, checksum_of_lanes
from recon_assets.engines.protocol import RangeChecksum
from recon_assets.engines.sql.dialect import Grouping, Queries
from recon_assets.engines.sql.select import Select
from recon_assets.engines.sql.warehouse.expressions import Lanes
from recon_assets.engines.sql.warehouse.forms import Attribute

if TYPE_CHECKING:
    from recon_assets.engines.sql.warehouse.dialect import Warehouse

_COLUMNS_PER_QUERY = 48


class WarehouseQueries(Queries):
    """A warehouse's queries for one selection."""

    can_group = True

    def __init__(self, select: Select[Attribute, Lanes], dialect: "Warehouse") -> None:
        self.select, self._dialect = select, dialect

    def has_index(self) -> bool:
        return False

    def range_number(self, bounds: Sequence[Sequence[str]], first: int = 0) -> str:
        key = [ordering.expression for ordering in self.select.orderings]
        return self._dialect.range_number(key, bounds) or super().range_number(bounds)

    def grouped_checksums(self, grouping: Grouping) -> dict[int, RangeChecksum]:
        found: dict[int, RangeChecksum] = {}
        for some in self._in_queries():
            for number, rows, keys, *digests in self._dialect.rows(self._query(grouping, some)):
                earlier = found.get(number, RangeChecksum(rows, {}))
                if rows == keys == earlier.rows:
                    columns = {**earlier.columns, **_checksums(some, iter(digests))}
                    found[number] = RangeChecksum(rows, columns)
        return found

    def grouped_sql(self, grouping: Grouping) -> str:
        return ";\n".join(self._query(grouping, some) for some in self._in_queries())

    def _in_queries(self) -> Iterator[dict[int, Lanes]]:
        every = [(n, sql.lanes) for n, sql in enumerate(self.select.columns) if sql.lanes]
        for start in range(0, len(every), _COLUMNS_PER_QUERY):
            yield dict(every[start : start + _COLUMNS_PER_QUERY])

    def _query(self, grouping: Grouping, columns: Mapping[int, Lanes]) -> str:
        """Each lane's length is checked, since an aggregate may skip NULLs or cut its result."""
        dialect, cells, sizes = self._dialect, dict[str, str](), dict[str, str]()
        for n, lanes in columns.items():
            head, body = f"recon_h{n}", f"recon_b{n}"
            if lanes.word:
                cells[head], sizes[head] = dialect.word(lanes.word), f"{8 * dialect.spread} * n"
                continue
            size = f"length({lanes.data})"
            long = f"{size} > {LONGEST_INLINE} THEN {dialect.long_value(str(lanes.data))}"
            cells[head] = dialect.length(f"coalesce({size}, {NULL_LENGTH})")
            cells[body] = dialect.body(f"CASE WHEN {long} ELSE {lanes.data} END")
            sizes |= {head: f"{4 * dialect.spread} * n", body: f"{body}_size"}
        keys = {f"recon_k{n}": one.expression for n, one in enumerate(self.select.orderings)}
        # ClickHouse would finish the groups of a narrower type on one thread, all in one block.
        named = {"recon_range": dialect.cast(grouping.number, "BIGINT"), **keys, **cells}
        listed = ",\n    ".join(f"{sql} AS {name}" for name, sql in named.items())
        totals = ["recon_range", "count(*) AS n"]
        totals += (f"sum(length({c})) AS {c}_size" for c in cells if c.startswith("recon_b"))
        joined = dialect.joined(
            f"(SELECT {listed}\n  {grouping.rows}) AS cells", totals, [*keys], [*cells]
        )
        digests = ",\n  ".join(
            f"CASE WHEN length({lane}_lane) = {size} THEN {dialect.digest(f'{lane}_lane')} END "
            f"AS {lane}_digest"
            for lane, size in sizes.items()
        )
        return f"SELECT recon_range, n, distinct_keys,\n  {digests}\nFROM ({joined}) AS lanes"


def _checksums(columns: Mapping[int, Lanes], digests: Iterator[str | None]) -> dict[int, bytes]:
    found = {}
    for n, lanes in columns.items():
        heads, bodies = next(digests), "" if lanes.word else next(digests)
        if heads and bodies is not None:
            found[n] = checksum_of_lanes(heads, bodies)
    return found
