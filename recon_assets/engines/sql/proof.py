"""The known-answer query, by which a SQL engine proves each type on the user's server.

The type's edge values are sent as literals, and fetched through the SQL and the driver that rows go
through. A wrong fetch gives no verdict. An engine with checksums then checksums the same values in
a full range, and a wrong checksum makes it fetch instead.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any, Generic

import numpy as np
import pyarrow as pa

from recon_assets.canonical.cells import Cells
from recon_assets.canonical.encoding import ColumnChecksum
from recon_assets.canonical.types import Type
from recon_assets.engines.account import Account
from recon_assets.engines.protocol import Field, KeyRange, Selection
from recon_assets.engines.sql.dialect import A, Dialect, InexactFetchError, Relation
from recon_assets.engines.sql.edge_values import (
    ALL_ROWS,
    EDGE_ROWS,
    Specimen,
    first_loss,
)
from recon_assets.engines.sql.grouper import SqlGrouper
from recon_assets.spec.profile import Algorithm
from recon_assets.support.diagnostics import Diagnostic
from recon_assets.support.errors import ReadError, RetryableReadError

_TYPES_PER_QUERY = 64


@dataclass
class Findings(Generic[A]):
    """The results of the known-answer queries on one server, shared by a database's tables."""

    specimens: dict[Hashable, Specimen[A] | None] = field(default_factory=dict)
    losses: dict[Specimen[A], str | None] = field(default_factory=dict)
    checksummed: set[tuple[Specimen[A], bool]] = field(default_factory=set)
    checksums_fail: bool = False
    lock: Lock = field(default_factory=Lock)


class Proof(Generic[A]):
    """Proves each type of a relation that the findings do not have yet."""

    def __init__(
        self, dialect: Dialect[A, Any], relation: Relation[A], findings: Findings[A]
    ) -> None:
        self._dialect, self._relation, self._found = dialect, relation, findings

    def account(self, selection: Selection | None) -> Account:
        unproven = self._losses(self.relation_for(selection), selection) if selection else {}
        message = "the server's checksum of known values was wrong, so rows were fetched instead."
        notes = (Diagnostic("checksums_unproven", message),) if self._found.checksums_fail else ()
        return Account(unproven=unproven, notes=(*self._dialect.notes, *notes))

    def relation_for(self, selection: Selection) -> Relation[A]:
        """Return the relation, with its narrower attribute for each column that fails its proof."""
        relation = self._relation
        narrower = {
            n: a for n, one in relation.attributes.items() if (a := self._dialect.narrower(one))
        }
        if not narrower:
            return relation
        failed = narrower.keys() & self._losses(relation, selection)
        return replace(
            relation, attributes={**relation.attributes, **{n: narrower[n] for n in failed}}
        )

    def checksums_hold(self, selection: Selection, *, grouped: bool = False) -> bool:
        """Return True if the checksum query is right: for one range, or with `grouped` for many."""
        specimens, found = self._specimens(self._relation, selection).values(), self._found
        with found.lock:
            unproven = [one for one in specimens if (one, grouped) not in found.checksummed]
            for some in _in_groups(unproven):
                found.checksums_fail = found.checksums_fail or not self._checksum(some, grouped)
                found.checksummed.update((one, grouped) for one in some)
        return not found.checksums_fail

    def _losses(self, relation: Relation[A], selection: Selection) -> dict[str, str]:
        """Return what the fetch loses, for each column whose type fails."""
        specimens, losses = self._specimens(relation, selection), self._found.losses
        with self._found.lock:
            for some in _in_groups([one for one in specimens.values() if one not in losses]):
                losses |= zip(some, self._fetch(some), strict=True)
        return {name: loss for name, one in specimens.items() if (loss := losses[one])}

    def _specimens(self, relation: Relation[A], selection: Selection) -> dict[str, Specimen[A]]:
        # In reverse, so that a compared field overrides the window's field.
        fields = {one.column.name: one for one in reversed(selection.all_fields)}
        found = {n: self._specimen(relation.attributes[n], one) for n, one in fields.items()}
        return {name: specimen for name, specimen in found.items() if specimen}

    def _specimen(self, attribute: A, read_as: Field) -> Specimen[A] | None:
        """Return the one specimen for all columns that differ only in their names and rules."""
        column, known = attribute.column, self._found.specimens
        own = (value for name, value in vars(attribute).items() if name != "column")
        read = read_as.column.type, read_as.common, bool(read_as.rule)
        key = column.native, column.type, column.capacity, *read, *own
        return known.get(key) or known.setdefault(key, self._dialect.specimen(attribute, read_as))

    def _fetch(self, specimens: Sequence[Specimen[A]]) -> list[str | None]:
        """Return each specimen's first loss. If they fail together, each is tried alone."""
        try:
            fetched = self._dialect.fetch_edges(specimens)
        except RetryableReadError:
            raise
        except (ReadError, InexactFetchError) as error:
            if len(specimens) > 1:
                return [loss for one in specimens for loss in self._fetch([one])]
            if isinstance(error, InexactFetchError):
                return [f"the driver {error.how}"]
            return [f"the server refused the test values ({error.reason})"]
        return [
            first_loss(*one.known(range(EDGE_ROWS)), cells, one.field.common)
            for one, cells in zip(specimens, fetched, strict=True)
        ]

    def _checksum(self, specimens: Sequence[Specimen[A]], grouped: bool) -> bool:
        """Return True if the server's checksums of the edge values are right.

        The full range goes first, since unusual edge values can make an engine switch to slower
        SQL.
        """
        select = self._dialect.select_edges(specimens, ALL_ROWS)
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
