from contextlib import contextmanager, suppress

import psycopg

from tests.command import Place
from tests.servers import postgresql
from tests.stores import sql

TYPES = {
    "boolean": "boolean",
    "integer": "bigint",
    "decimal": "numeric(18, 2)",
    "wide": "numeric(38, 9)",
    "float": "float8",
    "date": "date",
    "timestamp": "timestamp",
    "time": "time",
    "text": 'text COLLATE "C"',
    "binary": "bytea",
    "uuid": "uuid",
    "json": "jsonb",
}


@contextmanager
def open_store(folder, build=None, extensions=("hstore",)):
    with (
        postgresql.start(build=build) as server,
        psycopg.connect(server, autocommit=True) as connection,
    ):
        for extension in extensions:
            connection.execute(f"CREATE EXTENSION {extension}")
        yield Postgres(server, connection)


class Postgres:
    def __init__(self, server, connection):
        self.server, self.url, self.connection = server, f"{server}/postgres", connection
        self._databases = []

    def execute(self, *statements):
        for statement in statements:
            cursor = self.connection.execute(statement)
        return cursor.fetchall() if cursor.description else None

    def create(self, columns, rows="", *more):
        table = sql.new_name()
        self.execute(*sql.script(table, columns, rows, *more))
        return Place(self.url, table)

    def write(self, kinds, rows, key=()):
        """The key gets an index and no constraint, so that it can repeat or be NULL."""
        index = [f"CREATE INDEX ON $T ({', '.join(key)})"] if key else []
        place = self.create(sql.declaration(kinds, TYPES), "", *index)
        with self.connection.cursor().copy(f"COPY {place.table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        return place

    def database(self, options=""):
        """The URL of a new, empty database, which lasts until the end of the test module."""
        name = sql.new_name()
        self.execute(f"CREATE DATABASE {name} TEMPLATE template0 {options}")
        self._databases.append(name)
        return f"{self.server}/{name}"

    def tidy(self):
        """Drop the databases, each of which takes 7 MB and a share of the autovacuum's time."""
        while self._databases:
            with suppress(psycopg.errors.ObjectInUse):  # by logical replication
                self.execute(f"DROP DATABASE IF EXISTS {self._databases.pop()} WITH (FORCE)")

    def as_user(self, place, *grants, password="correct-horse"):
        """The place as a new role sees it. `$U` in the grants is the role."""
        user = sql.new_name()
        self.execute(f"CREATE ROLE {user} LOGIN PASSWORD '{password}'")
        for grant in grants:
            self.execute(grant.replace("$U", user).replace("$T", place.table))
        return Place(self.url.replace("postgres@", f"{user}:{password}@"), place.table)
