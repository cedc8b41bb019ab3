"""Whole databases for tests, each made from a SQL script."""

import sqlite3
from contextlib import closing
from urllib.parse import urlparse

import duckdb
import psycopg
import pymysql
from pymysql.constants import CLIENT

from tests.stores import sql


def new_database(stores, engine, script):
    """Return the location of a new database in which the script has run."""
    if engine == "postgresql":
        location = stores.postgresql.database()
    elif engine in ("mysql", "mariadb"):
        stores[engine].execute(f"CREATE DATABASE {(name := sql.new_name())} CHARACTER SET utf8mb4")
        location = f"{stores[engine].server}/{name}"
    else:
        location = f"{sql.new_name()}.{engine}"
    execute(location, script)
    return location


def execute(location, script):
    """Run a script with the engine's own client, and with foreign keys enforced."""
    if location.startswith("postgresql"):
        with psycopg.connect(location, autocommit=True) as connection:
            connection.execute(script)
    elif location.startswith("mysql"):
        url = urlparse(location)
        place = {"host": url.hostname, "port": url.port, "database": url.path[1:], "user": "root"}
        options = {"autocommit": True, "client_flag": CLIENT.MULTI_STATEMENTS, "sql_mode": ""}
        with (
            pymysql.connect(**place, **options, ssl_disabled=True) as connection,
            connection.cursor() as cursor,
        ):
            cursor.execute(script)
            while cursor.nextset():
                pass
    elif location.endswith("duckdb"):
        with duckdb.connect(location) as connection:
            connection.execute(script)
    else:
        with closing(sqlite3.connect(location)) as connection:
            connection.executescript(f"PRAGMA foreign_keys = ON; {script}")


def outcomes(answer, field="outcome"):
    return {name: table[field] for name, table in answer.json["tables"].items()}
