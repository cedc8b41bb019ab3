"""The target table of a repair: its columns, its guards, and the side effects of its writes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from recon_assets.compare.plan.model import Plan
from recon_assets.engines.protocol import Table
from recon_assets.engines.structure import Structure
from recon_assets.repair.changes import RowTexts
from recon_assets.repair.side_effects import SideEffects, TableName
from recon_assets.repair.sql import RepairSql
from recon_assets.spec import names
from recon_assets.support.errors import InputError, ReadError, RetryableReadError
from recon_assets.support.visible import visible

_CONDITIONS_A_QUERY = 50


class NoStatementError(Exception):
    """A break cannot be mended by SQL. The message completes "no statement, as"."""


@dataclass(frozen=True)
class TargetTable:
    """An open target table, with the plan and the filter that it was compared under."""

    plan: Plan
    table: Table
    structure: Structure
    effects: SideEffects
    sql: RepairSql
    filter: str | None

    @cached_property
    def name(self) -> TableName:
        return TableName(self.structure.schema, self.structure.name)

    @property
    def sql_name(self) -> str:
        return self.table.sql_name or ""

    @cached_property
    def own_rows(self) -> str:
        """The FROM clause of the rows that this table stores itself."""
        return f"ONLY {self.sql_name}" if self.has_heirs else self.sql_name

    @cached_property
    def has_heirs(self) -> bool:
        return bool(self.effects.inheritance.below(self.name))

    @cached_property
    def places(self) -> dict[str, int]:
        """The index in the plan of each compared column, by the target's name for it."""
        return {pair.target.name: n for n, pair in enumerate(self.plan.compared)}

    @cached_property
    def computed(self) -> set[str]:
        return {one.column for one in self.structure.defaults if one.when == "always"}

    def rows_of(self, other: TableName) -> str:
        """Return the FROM clause of the rows to which another table's constraints apply."""
        return "ONLY " * bool(self.effects.inheritance.below(other)) + self.sql.quoted(*other)

    def places_of(self, columns: Iterable[str]) -> tuple[int, ...]:
        """Return the index of each column of a constraint, or nothing unless all are compared."""
        every = [column.name for column in self.table.columns]
        found = [names.matches(name.strip('"`'), every) for name in columns]
        compared = all(len(one) == 1 and one[0] in self.places for one in found)
        return tuple(self.places[one[0]] for one in found) if compared else ()

    def guards(
        self, row: RowTexts, needed: Sequence[int], *, only_these: bool = False
    ) -> list[str]:
        """Return the guards that a row is unchanged. Every `needed` column must have one."""
        plan = self.plan
        guards = {
            n: self.sql.guard(plan.pairs[n], shown, key=n in plan.key)
            for n, shown in row.exact.items()
            if n in needed or not only_these
        }
        self.require([n for n in needed if not guards.get(n)])
        return list(filter(None, guards.values()))

    def where(self, row: RowTexts, needed: Sequence[int], *, only_these: bool = False) -> str:
        """Join a row's guards with the filter."""
        scope = [f"({self.filter}\n  )"] if self.filter else []
        return "\n  AND ".join([*self.guards(row, needed, only_these=only_these), *scope])

    def where_key(self, row: RowTexts) -> str:
        return self.where(row, self.plan.key, only_these=True)

    def require(self, lacking: Sequence[int]) -> None:
        """Raise `NoStatementError` if `lacking` has any column, whose value has no SQL literal."""
        if lacking:
            listed = names.listed(
                [visible(self.plan.pairs[n].name) for n in dict.fromkeys(lacking)]
            )
            why = "is sensitive, is read through a rule, or has no exact spelling in SQL"
            raise NoStatementError(f"{listed} {why}")


class CountQuery(NamedTuple):
    """A query that counts the rows of the FROM clause `rows` that meet the condition `where`."""

    rows: str
    where: str


def answer(table: Table, questions: Iterable[CountQuery]) -> dict[CountQuery, int]:
    """Run the counts in the table's snapshot, in few queries. Leave out any that is refused."""
    by_rows = defaultdict(list)
    for question in dict.fromkeys(questions):
        by_rows[question.rows].append(question)
    found: dict[CountQuery, int] = {}
    for rows, asked in by_rows.items():
        for start in range(0, len(asked), _CONDITIONS_A_QUERY):
            some = asked[start : start + _CONDITIONS_A_QUERY]
            counts = ", ".join(f"count(CASE WHEN {one.where} THEN 1 END)" for one in some)
            any_of = " OR ".join(f"({one.where})" for one in some)
            try:
                [counted] = table.records(f"SELECT {counts} FROM {rows} WHERE {any_of}")
            except RetryableReadError:
                raise
            except (ReadError, InputError):  # such as a table that the user may not read
                break
            found.update(zip(some, counted, strict=True))
    return found
