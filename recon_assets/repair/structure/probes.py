"""Asks a table whether its rows would meet a constraint."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from recon_assets.engines.protocol import Column, Table
from recon_assets.engines.structure import Ignored, Index, IndexPart, Structure
from recon_assets.repair.dialects import RepairDialect
from recon_assets.repair.sql import RepairSql
from recon_assets.repair.table import NoStatementError
from recon_assets.spec import names
from recon_assets.support.errors import InputError, ReadError, RetryableReadError
from recon_assets.support.visible import visible

_NOT_ASCII = {  # conditions on a text, by dialect
    "postgres": "{0}::text ~ '[^ -~]'",
    "mysql": "{0} REGEXP '[^ -~]'",
    "sqlite": "{0} GLOB '*[^ -~]*'",
    "duckdb": "regexp_matches({0}, '[^ -~]')",
}


@dataclass(frozen=True)
class ProbedTable:
    """One side's open table, with its structure."""

    table: Table
    structure: Structure
    columns: Mapping[str, Column]
    sql_name: str
    dialect: RepairDialect | None  # None if the engine has no SQL

    @classmethod
    def of(cls, table: Table, dialect: RepairDialect | None) -> "ProbedTable":
        if not (structure := table.structure()):
            raise NoStatementError(f"{visible(table.label)} is not a table")
        columns = {column.name: column for column in table.columns}
        return cls(table, structure, columns, table.sql_name or "", dialect)

    @property
    def sql(self) -> RepairSql:
        if not self.dialect:
            raise NoStatementError("Recon can check it only once the rows are mended")
        return RepairSql(self.dialect)

    def column_named(self, name: str) -> str:
        """Return the column that a definition means, which may spell it in another case."""
        found = names.matches(name, self.columns)
        return found[0] if len(found) == 1 else name

    def ignores(self, column: str | None) -> frozenset[Ignored]:
        """Return the differences between two texts that a column disregards."""
        declared = self.structure.declarations.get(column or "")
        is_free_text = declared and declared.labels is None
        collation = declared.collation if declared and is_free_text else None
        return collation.ignores if collation else frozenset()

    def ask(self, query: str) -> list[tuple[Any, ...]]:
        """Run a query. If the server refuses it, DDL with the same parts could not run either."""
        try:
            return self.table.records(query)
        except RetryableReadError:
            raise
        except (ReadError, InputError):
            raise NoStatementError("the server refused a query that would check it") from None

    def has_row(self, where: str) -> bool:
        return bool(self.ask(f"SELECT 1 FROM {self.sql_name} AS own WHERE {where} LIMIT 1"))

    def has_nulls(self, columns: Sequence[str]) -> bool:
        return self.has_row(" OR ".join(f"{self.sql.quoted(x)} IS NULL" for x in columns))

    def has_duplicates(self, index: Index, folded: Collection[str] = ()) -> bool:
        """Return True if two rows share a key. `folded` columns ignore case and trailing spaces."""

        def term(part: IndexPart) -> str:
            sql = self.sql.quoted(part.column) if part.column else f"({part.expression})"
            sql = f"substr({sql}, 1, {part.prefix})" if part.prefix else sql
            return f"lower(rtrim({sql}))" if part.column in folded else sql

        terms = list(map(term, index.parts))
        present = [f"{one} IS NOT NULL" for one in terms if not index.nulls_collide]
        where = " AND ".join([f"({index.predicate or '1 = 1'})", *present])
        return self.has_row(f"{where} GROUP BY {', '.join(terms)} HAVING count(*) > 1")

    def is_ascii(self, column: str) -> bool:
        return not self.has_row(_NOT_ASCII[self.structure.dialect].format(self.sql.quoted(column)))

    def has_orphans(
        self, parent: str, links: Mapping[str, str], *, exact: Collection[str], match_full: bool
    ) -> bool:
        """Return True if a row refers to none of the table whose SQL name is `parent`.

        `links` has the parent's column for each of this table's. Those in `exact` must match
        whatever their collation ignores.
        """
        sql, equal, present = self.sql, [], []
        for column, referred in links.items():
            own, other = f"own.{sql.quoted(column)}", f"parent.{sql.quoted(referred)}"
            present.append(f"{own} IS NOT NULL")
            equal.append(f"{other} = {own}")
            if column in exact:
                equal.append(sql.dialect.same_text.format(column=other, value=own))
        refers = (" OR " if match_full else " AND ").join(present)
        found = f"SELECT 1 FROM {parent} AS parent WHERE {' AND '.join(equal)}"
        return self.has_row(f"({refers}) AND NOT EXISTS ({found})")
