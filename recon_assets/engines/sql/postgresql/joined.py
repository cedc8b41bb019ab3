"""Fetches many rows as their lanes: one result row, one round trip, and nothing to parse."""

from collections.abc import Sequence
from itertools import accumulate, groupby

from recon_assets.canonical.batch import Batch
from recon_assets.canonical.encoding import cells_of
from recon_assets.engines.protocol import Field
from recon_assets.engines.sql.dialect import ColumnSql
from recon_assets.engines.sql.postgresql.lanes import Lanes
from recon_assets.engines.sql.postgresql.quoting import identifier
from recon_assets.engines.sql.postgresql.session import Session
from recon_assets.spec.request import Tuning

_MOST_ROWS = 65_536
_WORDS_PER_TEXT, _WORDS_PER_QUERY = 8, 170


class JoinedColumns:
    """Fetches columns as lanes, and remembers which cannot be, so that each fails only once."""

    def __init__(self, fields: Sequence[Field], sql: Sequence[ColumnSql[Lanes]]) -> None:
        self._fields, self._sql = fields, sql
        self._lanes = {n: one.lanes for n, one in enumerate(sql) if one.lanes}
        self._unusual: frozenset[int] = frozenset()  # columns whose usual lanes came out short
        self._too_large: set[tuple[int, ...]] = set()

    def names(self, columns: Sequence[int]) -> str:
        return ", ".join(dict.fromkeys(identifier(self._fields[n].column.name) for n in columns))

    def groups(self) -> list[list[int]]:
        """Split the columns into a group per query. Lanes that outgrow the caches are slow."""
        weights = accumulate(_WORDS_PER_TEXT if one.bodies else 1 for one in self._lanes.values())
        places = zip(self._lanes, weights, strict=True)
        grouped = groupby(places, lambda place: place[1] // _WORDS_PER_QUERY)
        return [[column for column, _ in group] for _, group in grouped]

    def lanes(self, columns: Sequence[int]) -> dict[int, Lanes]:
        wider = {n: self._sql[n].wider_lanes for n in self._unusual}
        return {n: wider.get(n) or self._lanes[n] for n in columns}

    def note_short(self, columns: set[int]) -> None:
        self._unusual |= columns

    def can_fetch(self, columns: Sequence[int]) -> bool:
        usual = self._lanes.keys() - self._unusual
        return usual.issuperset(columns) and tuple(columns) not in self._too_large

    def query(self, columns: Sequence[int], rows: str, size: int = Tuning().batch_bytes) -> str:
        most = min(_MOST_ROWS, size // (8 * len(columns)))
        lanes = ",\n    ".join(lane for n in columns for lane in self._lanes[n].sent)
        return (
            f"SELECT count, CASE WHEN count <= {most} AND pg_column_size(lanes) <= {size} "
            f"THEN lanes END\nFROM (SELECT count(*), ARRAY[\n    {lanes}] AS lanes\n"
            f"  FROM (SELECT {self.names(columns)} {rows} LIMIT {most + 1}) AS limited\n"
            "  OFFSET 0) AS joined"
        )

    def fetch(self, session: Session, columns: Sequence[int], rows: str, size: int) -> Batch | None:
        """Fetch the rows as lanes. Return None if they are too large or a value does not fit."""
        if not self.can_fetch(columns):
            return None
        [count], [sent] = session.table(self.query(columns, rows, size)).columns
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
