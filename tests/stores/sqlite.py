import sqlite3
from contextlib import closing, nullcontext

from tests.command import Place
from tests.stores import sql

# SQLite would turn a DECIMAL into a float, so exact numbers are kept as text.
TYPES = {
    "boolean": "BOOLEAN",
    "integer": "BIGINT",
    "decimal": "DECIMAL TEXT(18, 2)",
    "wide": "DECIMAL TEXT(38, 9)",
    "float": "REAL",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "time": "TIME",
    "text": "TEXT",
    "binary": "BLOB",
    "uuid": "UUID",
    "json": "JSON TEXT",
}


def open_store(folder):
    return nullcontext(Sqlite(folder))


class Sqlite:
    def __init__(self, folder):
        self._folder = folder

    def create(self, columns, rows="", *more, values=()):
        table = sql.new_name()
        path = self._folder / f"{table}.sqlite"
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            for statement in sql.script(table, columns, rows, *more):
                database.execute(statement)
            for row in values:
                database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
        return Place(f"sqlite:///{path}", table)

    def write(self, kinds, rows, key=()):
        values = [list(map(_stored, row)) for row in rows]
        return self.create(sql.declaration(kinds, TYPES), values=values)


def _stored(value):
    return value if isinstance(value, int | float | bytes | None) else str(value)
