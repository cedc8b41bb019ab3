"""A specimen: the edge values that stand for one type in the known-answer query."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from recon_assets.canonical.batch import Batch
from recon_assets.canonical.capacity import integers
from recon_assets.canonical.cells import Cells, Mask
from recon_assets.canonical.encoding import LONGEST_INLINE
from recon_assets.canonical.types import Kind, Type, own_type
from recon_assets.engines.protocol import Column, Field
from recon_assets.engines.sql.edge_values import known_cells
from recon_assets.spec.options import DEFAULT_RANGE_ROWS
from recon_assets.spec.value_rule import NO_RULE, ValueRule

Native = TypeVar("Native", bound=Hashable)

# The first rows hold every edge. A full range after them repeats the edges that are usual.
EDGE_ROWS = 16
ALL_ROWS = EDGE_ROWS + DEFAULT_RANGE_ROWS
ROW_NUMBER = Column("n", Type(Kind.INTEGER), "bigint", integers(64))
_NO_OP_RULE = ValueRule(nan_equal=True)  # selects the SQL that fetches a column with rules


@dataclass(frozen=True, eq=False)
class Specimen(Generic[Native]):
    """One type as a field reads it, with its edge values. `native` is the engine's own record."""

    native: Native
    field: Field
    values: tuple[str | None, ...]
    rare: Collection[str] = ()  # values that fit a word, and that the checksum's SQL may leave out

    @classmethod
    def of(
        cls,
        native: Native,
        column: Column,
        read_as: Field,
        edges: Sequence[str],
        rare: Sequence[str] = (),
    ) -> "Specimen[Native]":
        """Build a specimen without the column's name or rules, so one type has one specimen.

        The user's rules apply after the fetch, so they need no proof.
        """
        same_kind = read_as.common.kind == column.type.kind and not read_as.rule
        common = read_as.common if same_kind else own_type(column.type)
        rule = _NO_OP_RULE if read_as.rule else NO_RULE
        values = None, *edges, *rare
        assert len(values) <= EDGE_ROWS, "every edge value has a row"
        return cls(native, Field(replace(column, name=""), common, rule), values, rare)

    @cached_property
    def edges(self) -> list[str | None]:
        """The edge values, with the usual ones first: those that the fastest SQL can checksum."""
        return [self.values[place] for place in np.argsort(self._unusual, kind="stable")]

    def index_sql(self) -> str:
        """Return SQL for the 1-based index of the edge value in row `n`."""
        usual = int((~self._unusual).sum())
        return f"1 + CASE WHEN n < {EDGE_ROWS} THEN n % {len(self.edges)} ELSE n % {usual} END"

    def known(self, rows: range) -> tuple[list[str | None], Cells]:
        """Return the edge values in the first of these rows, and the cells expected in all."""
        period = len(self.edges) if rows.start < EDGE_ROWS else int((~self._unusual).sum())
        places = np.arange(rows.start, rows.stop) % period
        cells = Batch.of({0: self._cells(self.edges)}).take(places).cells(0)
        return [self.edges[place] for place in places[:EDGE_ROWS]], cells

    @cached_property
    def _unusual(self) -> Mask:
        slow: Mask = np.array(
            [len(v or "") > LONGEST_INLINE or v in self.rare for v in self.values]
        )
        return self._cells(self.values).is_escape() | slow

    def _cells(self, edges: Sequence[str | None]) -> Cells:
        column = self.field.column
        return known_cells(edges, column.type, column.capacity, self.field.common)
