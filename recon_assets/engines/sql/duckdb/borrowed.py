"""Reads through a caller's DuckDB connection or relation, and leaves it as it was."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection as Connection
from duckdb import DuckDBPyRelation as Relation

from recon_assets.engines.sql.duckdb.session import Definitions, Session, TableEntry, reason
from recon_assets.support.errors import InputError

# Without these, Arrow gets 128-bit integers as floats and times without their zones.
_ARROW_SETTINGS = "arrow_lossless_conversion", "arrow_large_buffer_size"
_FROM_A_RELATION = "relation"


class BorrowedSession(Session):
    """The one session of every table that is read through this connection.

    It uses the connection itself, as a cursor of it would see neither its temporary tables nor its
    uncommitted rows. It holds the connection from the first `open` to the last `close`.
    """

    is_borrowed = True
    catalogs = "database_name IN (current_database(), 'temp')"

    def __init__(self, connect: Callable[[], Connection], label: str) -> None:
        self._connect, self.label = connect, label
        self._users = 0

    def open(self) -> "BorrowedSession":
        if not self._users:
            try:
                self._borrow(self._connect())
            except duckdb.Error as error:
                raise InputError(f"Cannot use {self.label}: {reason(error)}.") from None
        self._users += 1
        return self

    def cursor(self) -> Connection:
        return self._connection

    def release(self, cursor: Connection) -> None:
        """Do nothing, as that is the caller's connection."""

    def stamp(self) -> None:
        """Return None, as no file shows what a connection has changed."""

    def entries(self) -> list[TableEntry]:
        """List the objects. A temporary one hides any lasting one that its name would find."""
        every = super().entries()
        temporary = {one.name.lower() for one in every if one.catalog == "temp"}

        def is_hidden(one: TableEntry) -> bool:
            return one.name.lower() in temporary and (one.is_default or one.schema == "main")

        lasting = (one for one in every if one.catalog != "temp" and not is_hidden(one))
        return [
            *lasting,
            *(replace(one, is_default=True) for one in every if one.catalog == "temp"),
        ]

    @cached_property
    def definitions(self) -> Definitions:
        """Start each sequence at its next value, as it does in a file that was just opened."""
        found = super().definitions
        for row in (
            row for place, rows in found.items() if place[0] == "sequences" for row in rows
        ):
            if row["last_value"] is not None:
                row["start_value"] = row["last_value"] + row["increment_by"]
        return found

    def close(self) -> None:
        self._users -= 1
        if not self._users:
            vars(self).pop("definitions", None)
            self._cleanup.close()

    def _borrow(self, connection: Connection) -> None:
        with ExitStack() as undo:
            # `execute` also ends any result that is half fetched, beside which `sql` would fail.
            first, second = (connection.execute("SELECT txid_current()").fetchall() for _ in "12")
            undo.enter_context(_lossless(connection.sql))
            self.snapshot = (
                "the caller's transaction" if first == second else "one read transaction"
            )
            if first != second:
                connection.execute("BEGIN TRANSACTION READ ONLY")
                undo.callback(connection.execute, "ROLLBACK")
            self._connection, self._cleanup = connection, undo.pop_all()


def session_of(given: Connection | Relation) -> tuple[BorrowedSession, str | None]:
    """Return the session that reads a connection or a relation, and a relation's table in it."""
    if isinstance(given, Connection):
        return BorrowedSession(lambda: given, "a DuckDB connection"), None
    return BorrowedSession(cache(lambda: _holding(given)), "a DuckDB"), _FROM_A_RELATION


def _holding(relation: Relation) -> Connection:
    """Run a relation once, and return a new connection that has its rows.

    A relation does not give its connection away, and one over a stream cannot be run twice.
    """
    view = f"recon_{uuid.uuid4().hex}"  # which DuckDB 1 makes for each `query`, and keeps
    with ExitStack() as undo:
        undo.callback(relation.query, view, f"DROP VIEW IF EXISTS {view}")
        undo.enter_context(_lossless(lambda sql: relation.query(view, sql)))
        rows: pa.Table = relation.to_arrow_table()
    return duckdb.connect(config={"autoinstall_known_extensions": False}).register(
        _FROM_A_RELATION, rows
    )


@contextmanager
def _lossless(run: Callable[[str], Any]) -> Iterator[None]:
    """Have DuckDB give Arrow every value whole, and then put its settings back."""

    def is_on(setting: str) -> bool:
        return bool(run(f"SELECT current_setting('{setting}')").fetchall()[0][0])

    def restore(setting: str) -> None:
        with suppress(duckdb.Error):  # in a transaction that has failed
            run(f"RESET SESSION {setting}")
            if is_on(setting):
                run(f"SET SESSION {setting} = false")

    with ExitStack() as undo:
        for setting in (setting for setting in _ARROW_SETTINGS if not is_on(setting)):
            run(f"SET SESSION {setting} = true")
            undo.callback(restore, setting)
        yield
