"""What the DDL of PostgreSQL and of MySQL have in common."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from recon_assets.engines.structure import Counter, Default, ForeignKey, Index
from recon_assets.repair.structure.probes import ProbedTable
from recon_assets.repair.table import NoStatementError

_LONGEST_STEM = 48  # bytes, so that a whole name fits PostgreSQL's 63


class Guarded(NamedTuple):
    """Statements that run only if the rows were mended and the condition holds."""

    title: str
    statements: Sequence[str]
    condition: str = ""
    restates_a_column: bool = False


class TableDdl(ABC):
    """Collects the DDL for one table. A method raises `NoStatementError` if its DDL would fail.

    Each fact is in the target's names and dialect, and `title` says what it restores.
    """

    def __init__(self, target: ProbedTable) -> None:
        self._target, self._sql, self._table = target, target.sql, target.sql_name
        self._literal = target.sql.dialect.literal
        self._written: list[Guarded] = []

    @staticmethod
    @abstractmethod
    def text(guarded: Guarded) -> str:
        """Return the script's text for some statements."""

    @abstractmethod
    def add_not_null(self, title: str, column: str) -> None: ...

    @abstractmethod
    def add_default(self, title: str, default: Default) -> None: ...

    @abstractmethod
    def add_index(self, title: str, index: Index, *, is_primary: bool) -> None: ...

    @abstractmethod
    def add_counter(self, title: str, counter: Counter, *, is_native: bool) -> Counter:
        """Number a column, and return its new counter. `is_native` if this engine described it."""

    @abstractmethod
    def add_sequence(self, title: str, counter: Counter) -> Counter:
        """Create a sequence that no column draws on, and return it."""

    @abstractmethod
    def advance(self, title: str, counter: Counter, wanted: int | None) -> None:
        """Move a counter forward to `wanted`, and past the keys of its column."""

    @abstractmethod
    def foreign_key(self, title: str, key: ForeignKey, parent: ProbedTable) -> Guarded:
        """Return the DDL of a foreign key, which has to wait for the keys of every table."""

    def written(self) -> Iterator[Guarded]:
        return iter(self._written)

    def _name(self, parts: Sequence[object], suffix: str, definition: str) -> str:
        """Name an index or a constraint. By this name, a second run of the script skips it."""
        table = self._target.structure.name
        stem = "_".join(re.findall(r"\w+", " ".join(map(str, [table, *parts])))).encode()[
            :_LONGEST_STEM
        ]
        mark = hashlib.sha256(f"{table} {definition}".encode()).hexdigest()[:6]
        return f"{stem.decode(errors='ignore')}_{mark}_{suffix}"

    def _listed(self, columns: Sequence[str]) -> str:
        return ", ".join(map(self._sql.quoted, columns))

    def _references(self, key: ForeignKey, parent: ProbedTable) -> str:
        set_columns = f" ({self._listed(key.set_columns)})" if key.set_columns else ""
        return joined(
            f"FOREIGN KEY ({self._listed(key.columns)})",
            f"REFERENCES {parent.sql_name} ({self._listed(key.referred)})",
            "MATCH FULL" * key.match_full,
            f"ON DELETE {key.on_delete}{set_columns}" * (key.on_delete != "NO ACTION"),
            f"ON UPDATE {key.on_update}" * (key.on_update != "NO ACTION"),
        )


def joined(*words: str | None) -> str:
    return " ".join(filter(None, words))


def columns_of(index: Index) -> list[str]:
    return [part.column for part in index.parts if part.column]


def refuse_if(condition: object, reason: str) -> None:
    if condition:
        raise NoStatementError(reason)
