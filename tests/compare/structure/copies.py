"""Pairs of tables, with what Recon says of each and how the two servers then behave.

All the pairs of two engines share two databases and one run, which keeps them quick.
"""

import sqlite3
import tempfile
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import urlparse

import duckdb
import psycopg
import pymysql
import pytest

from tests.command import diff
from tests.databases import execute, new_database

REFUSED = "refused"
_ENGINES = {"pg": "postgresql", "my": "mariadb", "lite": "sqlite", "duck": "duckdb"}
_ICU = "CREATE COLLATION {} (provider = icu, locale = 'und-u-ks-level{}', deterministic = false);"
_PREPARATION = {
    "postgresql": _ICU.format("no_accent", 1)
    + _ICU.format("no_case", 2)
    + "CREATE EXTENSION citext"
}
_REFUSALS = psycopg.DataError, psycopg.IntegrityError, psycopg.errors.GeneratedAlways
_REFUSALS += pymysql.DataError, pymysql.IntegrityError, pymysql.OperationalError
_REFUSALS += sqlite3.IntegrityError, duckdb.ConstraintException, duckdb.ConversionException


@dataclass(frozen=True)
class Copy:
    """A table and its copy. In each piece of SQL, `$` is the table's name."""

    standing: str
    kind: str
    engines: str  # such as "my pg"
    # Each is the columns of CREATE TABLE, then any statements after `;` and any before `=>`.
    source: str
    target: str
    later: str | None = None  # statements whose reply tells a lost guarantee from a kept one

    def __str__(self):
        return f"{self.standing} {self.engines}: {self.source} | {self.target}"


def kept(*copy):
    return Copy("kept", *copy)


def lost(*copy):
    return Copy("lost", *copy)


def unproven(*copy):
    return Copy("unproven", *copy)


class Copies:
    def __init__(self, stores, folder, copies):
        self._stores, self._folder, self._runs = stores, folder, {}
        self._names = defaultdict(dict)
        for n, copy in enumerate(copies):
            self._names[copy.engines][copy] = f"t{n}"

    def check(self, copy):
        """Check Recon's finding, and that the servers bear it out."""
        name = self._names[copy.engines][copy]
        *sides, tables = self._runs.get(copy.engines) or self._run(copy.engines)
        found = tables[name]
        assert not any(found["breaks"].values()), found
        said = {"lost": found["structure"], "unproven": found["structure_not_compared"]}
        assert {one["kind"] for one in said["lost"]} == (
            {copy.kind} if copy.standing == "lost" else set()
        ), said
        if copy.standing != "lost":
            is_unproven = any(one["kind"] == copy.kind for one in said["unproven"])
            assert is_unproven == (copy.standing == "unproven"), said
        if copy.later:
            own, other = (reply(side, copy.later.replace("$", name)) for side in sides)
            assert (own != other) == (copy.standing == "lost"), (own, other)

    def _run(self, engines):
        sides = []
        for engine, side in zip(engines.split(), ("source", "target"), strict=True):
            engine = _ENGINES.get(engine, engine)
            script = [_PREPARATION.get(engine, "")]
            for copy, name in self._names[engines].items():
                before, _, table = getattr(copy, side).replace("$", name).rpartition("=>")
                columns, _, after = table.partition(";")
                script += before, f"CREATE TABLE {name} ({columns})", after
            script = ";".join(filter(str.strip, script))
            sides.append(database(self._stores, engine, self._folder, script))
        self._runs[engines] = *sides, diff(*sides, "--structure").json["tables"]
        return self._runs[engines]


def each_of(copies):
    """Run a test for each copy. Those of the less common pairs of engines are heavy."""
    marks = {"my pg": (), "pg pg": (), "my my": ()}
    listed = [pytest.param(x, marks=marks.get(x.engines, pytest.mark.heavy)) for x in copies]
    return pytest.mark.parametrize("copy", listed, ids=str)


def copies_fixture(copies):
    """Return a fixture that checks each of these copies."""

    @pytest.fixture(scope="module")
    def fixture(stores, tmp_path_factory):
        return Copies(stores, tmp_path_factory.mktemp("copies"), copies)

    return fixture


def database(stores, engine, folder, script=None):
    """Return a new database. A file lies in `folder`, and so outlasts the test that made it."""
    if engine not in ("sqlite", "duckdb"):
        return new_database(stores, engine, script or "SELECT 1")
    location = f"{tempfile.mkdtemp(dir=folder)}/copy.{engine}"
    execute(location, script or "SELECT 1")
    return location


def connect(location):
    """Connect with the engine's own client, in its strict mode and in UTC."""
    if location.startswith("postgresql"):
        return psycopg.connect(location, autocommit=True, options="-c TimeZone=UTC")
    if location.startswith("mysql"):
        url = urlparse(location)
        place = {"host": url.hostname, "port": url.port, "database": url.path[1:], "user": "root"}
        strict = {"sql_mode": "STRICT_ALL_TABLES", "init_command": "SET time_zone = '+00:00'"}
        return pymysql.connect(**place, **strict, autocommit=True, ssl_disabled=True)
    if location.endswith("duckdb"):
        return duckdb.connect(location)
    connection = sqlite3.connect(location, isolation_level=None)
    connection.execute("PRAGMA foreign_keys = ON")
    return connection


def reply(location, statements):
    with closing(connect(location)) as connection:
        return reply_of(connection.cursor(), *statements.split(";"))


def reply_of(cursor, *statements):
    """Return the rows of the last statement if it is a query, or that the data was refused."""
    try:
        for statement in statements:
            cursor.execute(statement)
    except _REFUSALS:
        return REFUSED
    return list(cursor.fetchall()) if statements[-1].strip().startswith("SELECT") else None
