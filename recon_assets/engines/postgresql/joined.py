"""Rows fetched as their lanes: one row in one round trip, and nothing for the client to parse."""

from collections.abc import Sequence

from recon_assets.canonical.batch import Batch
from recon_assets.canonical.encoding import cells_of
from recon_assets.engines.postgresql.expressions import ColumnSql
from recon_assets.engines.postgresql.lanes import Lanes
from recon_assets.engines.postgresql.quoting import identifier
from recon_assets.engines.postgresql.session import Session
from recon_assets.engines.protocol import Field

_MOST_ROWS = 65_536


class JoinedColumns:
    """It learns which columns will not go this way, so that each is tried in vain only once."""

    def __init__(self, fields: Sequence[Field], sql: Sequence[ColumnSql]) -> None:
        self._fields, self._sql = fields, sql
        self._lanes = {n: one.lanes for n, one in enumerate(sql) if one.lanes}
        self._unusual: frozenset[int] = frozenset()  # whose usual lanes came out short
        self._too_large: set[tuple[int, ...]] = set()

    def names(self, columns: Sequence[int]) -> str:
        return ", ".join(dict.fromkeys(identifier(self._fields[n].column.name) for n in columns))

    def for_checksums(self) -> dict[int, Lanes]:
        return self._lanes | {n: wide for n in self._unusual if (wide := self._sql[n].wider_lanes)}

    def note_short(self, columns: set[int]) -> None:
        self._unusual |= columns

    def can_fetch(self, columns: Sequence[int]) -> bool:
        usual = self._lanes.keys() - self._unusual
        return usual.issuperset(columns) and tuple(columns) not in self._too_large

    def fetch(self, session: Session, columns: Sequence[int], rows: str, size: int) -> Batch | None:
        """None if the rows take more than `size` bytes, or hold a value that lanes cannot."""
        if not self.can_fetch(columns):
            return None
        most = min(_MOST_ROWS, size // (8 * len(columns)))
        lanes = [lane for n in columns for lane in self._lanes[n].sent]
        [count], [sent] = session.table(f"""
            SELECT count,
                   CASE WHEN count <= {most} AND pg_column_size(lanes) <= {size} THEN lanes END
            FROM (SELECT count(*), ARRAY[{", ".join(lanes)}] AS lanes
                  FROM (SELECT {self.names(columns)} {rows} LIMIT {most + 1}) AS limited
                  OFFSET 0) AS joined
        """).columns
        if not sent.is_valid:
            self._too_large.add(tuple(columns))
            return None
        buffers = (lane.as_buffer() for lane in sent.values)
        found = {n: (next(buffers), next(buffers)) for n in columns}
        if short := {
            n for n in columns if len(found[n][0]) != self._lanes[n].width * count.as_py()
        }:
            self.note_short(short)
            return None
        return Batch.of({n: cells_of(*found[n], self._fields[n].common) for n in columns})
