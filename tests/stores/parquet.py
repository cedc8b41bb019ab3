from contextlib import nullcontext

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from tests.command import Place
from tests.stores import sql

TYPES = {
    "boolean": pa.bool_(),
    "integer": pa.int64(),
    "decimal": pa.decimal128(18, 2),
    "wide": pa.decimal128(38, 9),
    "float": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "time": pa.time64("us"),
    "text": pa.string(),
    "binary": pa.binary(),
    "uuid": pa.uuid(),
    "json": pa.json_(),
}


def open_store(folder):
    return nullcontext(Parquet(folder))


def arrow_table(kinds, rows):
    columns = zip(*rows, strict=True) if rows else [()] * len(kinds)
    arrays = (pa.array(c, TYPES[kind]) for c, kind in zip(columns, kinds.values(), strict=True))
    return pa.table(list(arrays), list(kinds))


class Parquet:
    def __init__(self, folder):
        self._folder = folder

    def create(self, columns, rows="", *more):
        """In DuckDB's SQL, and with its writer."""
        path = self._path()
        with duckdb.connect() as database:
            for statement in sql.script("t", columns, rows, *more, f"COPY t TO '{path}'"):
                database.execute(statement)
        return Place(str(path))

    def write(self, kinds, rows, key=()):
        return self.save(arrow_table(kinds, rows), row_group_size=max(7, len(rows) // 5))

    def save(self, columns, **options):
        pq.write_table(pa.table(columns), path := self._path(), **options)
        return Place(str(path))

    def _path(self):
        return self._folder / f"{sql.new_name()}.parquet"
