"""Runs a script as a client that goes on after each error, and reads the rows back."""

import sqlite3
import subprocess
from contextlib import closing, contextmanager
from urllib.parse import urlparse

import duckdb
import psycopg
import pymysql

from tests.servers.postgresql import programs


@contextmanager
def cursor_of(location):
    if location.startswith("postgresql"):
        connection = psycopg.connect(location, autocommit=True)
    elif location.startswith("mysql"):
        url = urlparse(location)
        place = {"host": url.hostname, "port": url.port, "database": url.path[1:]}
        place["ssl_disabled"] = True  # or it would load the machine's certificates each time
        connection = pymysql.connect(**place, user=url.username, autocommit=True, sql_mode="")
    elif location.endswith("duckdb"):
        connection = duckdb.connect(location)
    else:
        connection = sqlite3.connect(location, isolation_level=None)
    with closing(connection), closing(connection.cursor()) as cursor:
        yield cursor


def rows_of(location, *queries):
    """Return the rows of each query, or of the only one."""
    with cursor_of(location) as cursor:
        found = [(cursor.execute(query), list(cursor.fetchall()))[1] for query in queries]
    return found if len(queries) > 1 else found[0]


def run_to_the_end(location, script, *, foreign_keys=True):
    """Run each statement, whatever became of the one before. Return the errors."""
    if location.startswith("postgresql"):
        psql = [programs() / "psql", "--no-psqlrc", "--quiet", location]
        psql += ["--set=ON_ERROR_ROLLBACK=on"]  # so that not even the transaction ends
        said = subprocess.run(psql, input=script, capture_output=True, text=True, check=True)
        return [line for line in said.stderr.splitlines() if "ERROR" in line]
    errors = []
    with cursor_of(location) as cursor:
        if location.endswith("sqlite"):
            cursor.execute(f"PRAGMA foreign_keys = {foreign_keys}")
        for statement in filter(str.strip, script.split(";\n")):
            try:
                cursor.execute(statement)
                if cursor.description:
                    cursor.fetchall()
            except (sqlite3.Error, duckdb.Error, pymysql.Error) as error:
                errors.append(str(error))
    return errors
