"""Estimates row sizes from a stored table's statistics, since DuckDB sizes batches in rows."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from itertools import groupby

import duckdb

VECTOR_ROWS = 2048  # what a scan decompresses at once, however few of them are asked for
HEAVY_VECTOR_BYTES = 64_000_000

_SEGMENTS = """
    SELECT row_group_id, column_name, column_path, count, stats::VARCHAR
    FROM pragma_storage_info(?) WHERE segment_type != 'VALIDITY' ORDER BY 1
"""


@dataclass(frozen=True)
class Stretch:
    """A run of consecutive rows, with estimates of their size.

    The estimates only size the reads. The stretches cover every row even if they are wrong.
    """

    first: int | None
    end: int | None
    largest_row: int
    vector_bytes: int

    @property
    def heavy(self) -> bool:
        return self.vector_bytes > HEAVY_VECTOR_BYTES

    @property
    def condition(self) -> str:
        bounds = (">=", self.first), ("<", self.end)
        return " AND ".join(f"rowid {sign} {at}" for sign, at in bounds if at) or "true"


def stretches(
    connection: duckdb.DuckDBPyConnection, relation: str, columns: Collection[str]
) -> list[Stretch]:
    """Split a table into alternating runs of heavy and ordinary row groups.

    A list's size is taken to be that of its longest text.
    """
    rows = Counter[int]()
    longest: dict[int, Counter[str]] = defaultdict(Counter)
    total: dict[int, Counter[str]] = defaultdict(Counter)
    for group, name, path, count, stats in connection.execute(_SEGMENTS, [relation]).fetchall():
        rows[group] += count * (path == "[0]")
        if name in columns and (most := _string_length("max", stats)):
            longest[group][name] = max(longest[group][name], most)
            total[group][name] += _string_length("total", stats) or most * count
    groups, first = [], 0
    for group, count in rows.items():
        vector = (min(VECTOR_ROWS * n, total[group][name]) for name, n in longest[group].items())
        groups.append(Stretch(first, first := first + count, longest[group].total(), sum(vector)))
    runs = [list(alike) for _, alike in groupby(groups, lambda group: group.heavy)]
    return [
        Stretch(
            run[0].first,
            None if run is runs[-1] else run[-1].end,
            max(group.largest_row for group in run),
            max(group.vector_bytes for group in run),
        )
        for run in runs
    ] or [Stretch(None, None, 0, 0)]


def _string_length(name: str, stats: str) -> int:
    found = re.search(rf"{name}[_ ]string[_ ]length'?: (\d+)", stats, flags=re.IGNORECASE)
    return int(found[1]) if found else 0
