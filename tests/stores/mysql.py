from contextlib import contextmanager
from uuid import UUID

import pymysql

from tests.command import Place
from tests.servers import mysql
from tests.stores import sql

TYPES = {
    "boolean": "boolean",
    "integer": "bigint",
    "decimal": "decimal(18, 2)",
    "wide": "decimal(38, 9)",
    "float": "double",
    "date": "date",
    "timestamp": "datetime(6)",
    "time": "time(6)",
    "text": "longtext",
    "binary": "longblob",
    "uuid": "char(36)",
    "json": "json",
}


@contextmanager
def open_store(folder, start=mysql.start_mysql):
    with start() as server:
        host, port = server.rpartition("@")[2].split(":")
        with pymysql.connect(host=host, port=int(port), user="root", autocommit=True) as connection:
            yield Mysql(server, connection)


class Mysql:
    def __init__(self, server, connection):
        self.server, self.url, self.connection = server, f"{server}/tests", connection
        self.execute(
            "SET time_zone = '+00:00', sql_mode = ''",
            "CREATE DATABASE tests CHARACTER SET utf8mb4",
            "USE tests",
        )
        self.is_mariadb = "MariaDB" in connection.get_server_info()

    def execute(self, *statements):
        with self.connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall())

    def create(self, columns, rows="", *more):
        table = sql.new_name()
        self.execute(*sql.script(table, columns, rows, *more))
        return Place(self.url, table)

    def write(self, kinds, rows, key=()):
        """The key gets a unique index where its types and values allow one."""
        place = self.create(sql.declaration(kinds, TYPES))
        values = [[str(cell) if isinstance(cell, UUID) else cell for cell in row] for row in rows]
        with self.connection.cursor() as cursor:
            marks = ", ".join(["%s"] * len(kinds))
            cursor.executemany(f"INSERT INTO {place.table} VALUES ({marks})", values)
        keys = [row[: len(key)] for row in rows]
        if key and len(set(keys)) == len(keys) and not any("long" in TYPES[kinds[k]] for k in key):
            self.execute(f"ALTER TABLE {place.table} ADD UNIQUE ({', '.join(key)})")
        return place

    def as_user(self, place, *grants, password="correct-horse"):
        user = sql.new_name()
        account = f"{user}@'127.0.0.1'"
        self.execute(f"CREATE USER {account} IDENTIFIED BY '{password}'")
        for grant in grants:
            self.execute(grant.replace("$U", account).replace("$T", place.table))
        return Place(self.url.replace("root@", f"{user}:{password}@"), place.table)
