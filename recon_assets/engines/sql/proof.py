"""The known-answer query, by which an engine with checksums proves itself on the user's server.

Each type's edge values are sent as literals, through the SQL and the driver that rows go through,
and then checksummed in a full range. docs/architecture.md has the invariant.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any, Generic

import numpy as np
import pyarrow as pa

from recon_assets.canonical.batch import Batch
from recon_assets.canonical.cells import Cells
from recon_assets.canonical.encoding import ColumnChecksum
from recon_assets.canonical.types import Type
from recon_assets.engines.account import Account
from recon_assets.engines.protocol import Field, KeyRange, Selection
from recon_assets.engines.sql.dialect import A, Dialect, Relation, Select
from recon_assets.engines.sql.edge_values import (
    ALL_ROWS,
    EDGE_ROWS,
    ROW_NUMBER,
    Specimen,
    first_loss,
)
from recon_assets.engines.sql.grouper import SqlGrouper
from recon_assets.engines.sql.reader import SqlReader
from recon_assets.spec.profile import Algorithm
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import ReadError, RetryableReadError

_TYPES_PER_QUERY = 64
_BATCH_BYTES = 1 << 20


@dataclass
class Findings(Generic[A]):
    """What the known-answer queries have shown of one server. A database's tables share it."""

    specimens: dict[Hashable, Specimen[A]] = field(default_factory=dict)
    losses: dict[Specimen[A], str | None] = field(default_factory=dict)
    checksummed: set[tuple[Specimen[A], bool]] = field(default_factory=set)
    checksums_fail: bool = False
    lock: Lock = field(default_factory=Lock)


class Proof(Generic[A]):
    """Proves each type of a relation, unless the findings already have it."""

    def __init__(
        self, dialect: Dialect[A, Any], relation: Relation[A], findings: Findings[A]
    ) -> None:
        self._dialect, self._attributes, self._found = dialect, relation.attributes, findings

    def account(self, selection: Selection | None) -> Account:
        specimens, losses = self._specimens(selection) if selection else {}, self._found.losses
        with self._found.lock:
            for some in _in_groups([one for one in specimens.values() if one not in losses]):
                losses |= zip(some, self._fetch(some), strict=True)
        unproven = {name: loss for name, one in specimens.items() if (loss := losses[one])}
        message = "the server's checksum of known values was wrong, so rows were fetched instead."
        notes = (Diagnostic("checksums_unproven", message),) if self._found.checksums_fail else ()
        return Account(unproven=unproven, notes=notes)

    def checksums_hold(self, selection: Selection, *, grouped: bool = False) -> bool:
        """Prove the query for one range, or with `grouped` the one for many."""
        specimens, found = self._specimens(selection).values(), self._found
        with found.lock:
            unproven = [one for one in specimens if (one, grouped) not in found.checksummed]
            for some in _in_groups(unproven):
                found.checksums_fail = found.checksums_fail or not self._checksum(some, grouped)
                found.checksummed.update((one, grouped) for one in some)
        return not found.checksums_fail

    def _specimens(self, selection: Selection) -> dict[str, Specimen[A]]:
        fields = reversed(selection.all_fields)  # so a compared field overrides the window's field
        return {one.column.name: self._specimen(one) for one in fields}

    def _specimen(self, read_as: Field) -> Specimen[A]:
        """Return the one specimen for all columns that differ only in their names and rules."""
        column, known = read_as.column, self._found.specimens
        attribute = self._attributes[column.name]
        own = (value for name, value in vars(attribute).items() if name != "column")
        key = column.native, column.type, column.capacity, read_as.common, bool(read_as.rule), *own
        return known.get(key) or known.setdefault(key, self._dialect.specimen(attribute, read_as))

    def _edges(self, specimens: Sequence[Specimen[A]], rows: int) -> Select[A, Any]:
        """Select from literals: `ROW_NUMBER` as the key, and a column for each specimen."""
        named = {f"c{n}": one for n, one in enumerate(specimens, 1)}
        fields = {
            name: replace(one.field, column=replace(one.field.column, name=name))
            for name, one in named.items()
        }
        relation = self._dialect.edge_relation(named, rows)
        attributes = {
            name: replace(one.native, column=fields[name].column) for name, one in named.items()
        }
        relation = replace(relation, attributes={**relation.attributes, **attributes})
        selection = Selection((Field(ROW_NUMBER, ROW_NUMBER.type), *fields.values()), 1)
        return Select(self._dialect, relation, selection)

    def _fetch(self, specimens: Sequence[Specimen[A]]) -> list[str | None]:
        select = self._edges(specimens, EDGE_ROWS)
        try:
            rows = Batch.concat(
                list(SqlReader(select).scan(select.selection.columns, _BATCH_BYTES))
            )
        except RetryableReadError:
            raise
        except ReadError as error:
            return [f"the server refused the test values ({error.reason})"] * len(specimens)
        rows = rows.take(np.argsort(rows.cells(0).values.to_numpy()))
        return [
            first_loss(*one.known(range(EDGE_ROWS)), rows.cells(n), one.field.common)
            for n, one in enumerate(specimens, 1)
        ]

    def _checksum(self, specimens: Sequence[Specimen[A]], grouped: bool) -> bool:
        """Whether the server's checksums of the edge values are right.

        The full range goes first, as unusual edges can make an engine switch to slower SQL.
        """
        select = self._edges(specimens, ALL_ROWS)
        selection, queries = select.selection, self._dialect.queries(select)
        full, edges = range(EDGE_ROWS, ALL_ROWS), range(EDGE_ROWS)
        keys = {rows: KeyRange((rows.start,), (rows.stop,)) for rows in (edges, full)}
        try:
            groups = SqlGrouper(select, queries).hashed([*keys.values()], 0) if grouped else {}
            for rows in (full, edges):
                [found] = (
                    [groups.get(keys[rows])]
                    if grouped
                    else queries.checksums([keys[rows]], ALL_ROWS)
                )
                known = [Cells(pa.array(np.array(rows))), *(s.known(rows)[1] for s in specimens)]
                # A full range of distinct keys that gives no checksum of them has lost rows.
                if grouped and not (found and 0 in found.columns):
                    return False
                if found and (
                    found.rows != len(rows)
                    or any(
                        digest != _digest(known[n], selection.fields[n].common)
                        for n, digest in found.columns.items()
                    )
                ):
                    return False
        except RetryableReadError:
            raise
        except ReadError:
            return False
        return True


def _in_groups(specimens: Sequence[Specimen[A]]) -> Iterator[list[Specimen[A]]]:
    distinct = list(dict.fromkeys(specimens))
    for start in range(0, len(distinct), _TYPES_PER_QUERY):
        yield distinct[start : start + _TYPES_PER_QUERY]


def _digest(cells: Cells, common: Type) -> bytes:
    checksum = ColumnChecksum(common, Algorithm.SHA256)
    checksum.update(cells)
    return checksum.digest()
