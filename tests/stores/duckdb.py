from contextlib import nullcontext

import duckdb

from tests.command import Place
from tests.stores import sql
from tests.stores.parquet import arrow_table


def open_store(folder):
    return nullcontext(Duckdb(folder))


class Duckdb:
    def __init__(self, folder):
        self._folder = folder

    def create(self, columns, rows="", *more):
        return self._made(lambda table: sql.script(table, columns, rows, *more))

    def write(self, kinds, rows, key=()):
        given = arrow_table(kinds, rows)
        numbered = key and [row[0] for row in rows] == list(range(len(given)))
        keyed = [f"ALTER TABLE $T ADD PRIMARY KEY ({key[0]})"] if numbered else []
        script = ["CREATE TABLE $T AS FROM given", *keyed]
        return self._made(lambda table: [s.replace("$T", table) for s in script], given=given)

    def _made(self, script, **given):
        table = sql.new_name()
        path = self._folder / f"{table}_file.duckdb"
        with duckdb.connect(path) as database:
            for name, rows in given.items():
                database.register(name, rows)
            for statement in script(table):
                database.execute(statement)
        return Place(f"duckdb:///{path}", table)
