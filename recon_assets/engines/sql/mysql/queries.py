"""MySQL's checksum query."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from recon_assets.canonical.encoding import checksum_of_lanes
from recon_assets.engines.protocol import KeyRange, RangeChecksum
from recon_assets.engines.sql.clauses import Bounds
from recon_assets.engines.sql.dialect import Grouping, Queries
from recon_assets.engines.sql.mysql.catalog import Attribute, identifier
from recon_assets.engines.sql.mysql.expressions import Lanes
from recon_assets.engines.sql.mysql.session import Session
from recon_assets.engines.sql.select import Select

_COLUMNS_PER_QUERY = 64  # each takes server memory up to `group_concat_max_len`


class MysqlQueries(Queries):
    """MySQL's queries for one selection.

    Ranges are read through a unique index on exactly the key, so no regular key repeats.
    """

    can_group = True

    def __init__(self, select: Select[Attribute, Lanes], session: Session) -> None:
        self.select, self._session = select, session
        self._lanes = [(n, sql.lanes) for n, sql in enumerate(select.columns) if sql.lanes]
        indexes = select.relation.unique_indexes
        if index := next((name for name in indexes if indexes[name] == select.key_names), None):
            self.index_hint = f"FORCE INDEX ({identifier(index)})"

    def has_index(self) -> bool:
        return bool(self.index_hint)

    def can_checksum(self) -> bool:
        return self.select.lanes_are_proven()

    def checksums(self, ranges: Sequence[KeyRange], most_rows: int) -> list[RangeChecksum | None]:
        return [self._checksum(self.select.rows_in(keys, self.index_hint)) for keys in ranges]

    def checksum_sql(self, bounds: Bounds, most_rows: int) -> str:
        rows = self.select.rows_between(*bounds, self.index_hint)
        return _checksum_query(rows, [lanes for _, lanes in self._lanes])

    def grouped_checksums(self, grouping: Grouping) -> dict[int, RangeChecksum]:
        found: dict[int, RangeChecksum] = {}
        for some in self._in_queries():
            answers = self._session.rows_unless_warned(self._grouped_query(grouping, some.values()))
            for number, distinct, rows, *parts in answers:
                if rows == distinct:
                    earlier = found.get(number, RangeChecksum(rows, {})).columns
                    found[number] = RangeChecksum(
                        rows, {**earlier, **self._digests(some, rows, parts)}
                    )
        return found

    def grouped_sql(self, grouping: Grouping) -> str:
        return self._grouped_query(grouping, (lanes for _, lanes in self._lanes))

    def _grouped_query(self, grouping: Grouping, columns: Iterable[Lanes]) -> str:
        key = self.select.key
        joined, hashed = _aggregates(columns, f" ORDER BY {key}")
        return (
            f"SELECT `recon range`, `recon keys`, {hashed} FROM (\n"
            f"  SELECT {grouping.number} AS `recon range`, COUNT(DISTINCT {key}) AS `recon keys`,\n"
            f"    {joined}\n  {grouping.rows} GROUP BY `recon range`) AS lanes"
        )

    def _in_queries(self) -> Iterator[dict[int, Lanes]]:
        for start in range(0, len(self._lanes), _COLUMNS_PER_QUERY):
            yield dict(self._lanes[start : start + _COLUMNS_PER_QUERY])

    @cached_property
    def _longest_lane(self) -> int:
        [(size,)] = self._session.records(
            "SELECT LEAST(@@group_concat_max_len, @@max_allowed_packet)"
        )
        return int(size)

    def _checksum(self, in_range: str) -> RangeChecksum | None:
        """Checksum one range, or return None if the server warns.

        Every lane takes rows in the order of the forced index, and the key is checksummed too.
        """
        rows, columns = 0, dict[int, bytes]()
        for some in self._in_queries():
            if not (
                found := self._session.rows_unless_warned(_checksum_query(in_range, some.values()))
            ):
                return None
            [(rows, *parts)] = found
            columns |= self._digests(some, rows, parts)
        return RangeChecksum(rows, columns)

    def _digests(self, some: Mapping[int, Lanes], rows: int, answer: list[Any]) -> dict[int, bytes]:
        found, parts = {}, iter(answer)
        for column, lanes in some.items():
            head_size, heads = next(parts) or 0, next(parts)
            body_size, bodies = (next(parts) or 0, next(parts)) if lanes.body else (0, None)
            # Beside the server's warning, the lengths prove that nothing was cut off.
            if head_size == 2 * lanes.head_bytes * rows and body_size < self._longest_lane - 4:
                found[column] = checksum_of_lanes(heads, bodies)
        return found


def _checksum_query(rows: str, columns: Iterable[Lanes]) -> str:
    joined, hashed = _aggregates(columns)
    return f"SELECT {hashed} FROM (SELECT {joined} {rows}) AS lanes"


def _aggregates(columns: Iterable[Lanes], order: str = "") -> tuple[str, str]:
    """Return the SQL that joins each lane, and the SQL that measures and hashes those."""
    joined, hashed = ["COUNT(*) AS n"], ["n"]
    for n, lanes in enumerate(columns):
        joined.append(f"GROUP_CONCAT(CAST({lanes.head} AS BINARY){order} SEPARATOR '') AS h{n}")
        hashed.append(f"LENGTH(h{n}), SHA2(UNHEX(h{n}), 256)")
        if lanes.body:
            joined.append(f"GROUP_CONCAT({lanes.body}{order} SEPARATOR '') AS b{n}")
            hashed.append(f"LENGTH(b{n}), SHA2(b{n}, 256)")
    return ", ".join(joined), ", ".join(hashed)
