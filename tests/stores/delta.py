from contextlib import nullcontext

import pyarrow as pa
from deltalake import write_deltalake

from tests.command import Place
from tests.stores import sql
from tests.stores.parquet import arrow_table


def open_store(folder):
    return nullcontext(Delta(folder))


def delta_table(kinds, rows):
    """Delta has no type for a UUID, JSON or a time of day, so they are kept as text."""
    table = arrow_table(kinds, rows)
    for place, (name, kind) in enumerate(kinds.items()):
        if kind in ("uuid", "json", "time"):
            texts = [None if row[place] is None else str(row[place]) for row in rows]
            table = table.set_column(place, name, pa.array(texts, pa.string()))
    return table


class Delta:
    def __init__(self, folder):
        self._folder = folder

    def write(self, kinds, rows, key=()):
        write_deltalake(path := self._folder / sql.new_name(), delta_table(kinds, rows))
        return Place(str(path))
