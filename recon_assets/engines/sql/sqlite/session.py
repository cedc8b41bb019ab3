"""A read-only connection to a SQLite file."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from recon_assets.engines.catalog import database_file
from recon_assets.engines.sql.clauses import quoted
from recon_assets.spec import limits
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError, quoted_in


class SqliteSession:
    """A read-only connection, which threads may share. Its snapshot starts at the first read."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.label, self.path = (
            endpoint.location.partition("?")[0],
            database_file(endpoint, "SQLite"),
        )
        uri = f"{self.path.resolve().as_uri()}?mode=ro"
        with errors(self.label):
            # Python's cache can hand one statement to two threads.
            self.connection = sqlite3.connect(
                uri, uri=True, check_same_thread=False, cached_statements=0
            )
            self.connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, limits.row_bytes())
            # Text is taken undecoded, since SQLite does not check that it is UTF-8.
            self.connection.text_factory = bytearray
            self.connection.execute("BEGIN")

    def records(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        """Run a small query, and return its rows with their text decoded."""
        with errors(self.label):
            rows = self.connection.execute(sql, values).fetchall()
        return [
            tuple(x.decode(errors="replace") if type(x) is bytearray else x for x in row)
            for row in rows
        ]

    def created(self, kind: str, table: str) -> Mapping[str, str]:
        """Return the CREATE statements of a table's objects of one kind by name, oldest first."""
        return self._statements.get((kind, folded(table)), {})

    @cached_property
    def last_numbers(self) -> dict[str, int]:
        """The last number that AUTOINCREMENT gave in each table."""
        return dict(
            self.records("SELECT name, CAST(seq AS INTEGER) FROM sqlite_sequence WHERE seq")
        )

    def close(self) -> None:
        self.connection.close()

    @cached_property
    def _statements(self) -> dict[tuple[str, str], dict[str, str]]:
        """All of `sqlite_master`, cached because it has no index."""
        found: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        listed = "SELECT type, tbl_name, name, sql FROM sqlite_master ORDER BY rowid"
        for kind, table, name, sql in self.records(listed):
            found[kind, folded(table)][name] = sql
        return found


@contextmanager
def errors(label: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_TOOBIG:
            raise limits.value_too_large(f"A value in {label}") from None
        raise InputError(
            f"Cannot read {label}: {error}. Check that it is a whole SQLite database and that no "
            "writer holds it locked.",
            quoting=quoted_in(str(error)),
        ) from None


def folded(name: str) -> str:
    """Return a name in the case in which SQLite compares it. Only ASCII letters have two."""
    return name.encode().lower().decode()


def identifier(name: str) -> str:
    return quoted(name, "`")
