"""Works out which unique values and references a changed row takes, and which it gives up.

A script never lets a foreign key's action run. A parent row is changed only after all its children
have moved away, and its statement does nothing if a child still refers to it.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from recon_assets.canonical.types import Kind
from recon_assets.engines.structure import Index
from recon_assets.repair.changes import RowTexts
from recon_assets.repair.order import Link, Role
from recon_assets.repair.side_effects import Reference
from recon_assets.repair.table import CountQuery, TargetTable
from recon_assets.support.visible import visible

_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+")
_OUTCOMES = "TRUE", "NOT TRUE"


class _UniqueKey(NamedTuple):
    """A unique key of this table."""

    columns: tuple[int, ...]
    is_loose: bool = False  # True for a partial or an expression index
    deferrable: bool = False
    nulls_collide: bool = False
    predicate: str | None = None
    watched: tuple[int, ...] = ()  # the columns that the predicate reads


class _Outgoing(NamedTuple):
    """A foreign key of this table."""

    reference: Reference
    columns: tuple[int, ...]
    binds_every_row: bool  # False if only one partition has the key


class _Incoming(NamedTuple):
    """A foreign key that refers to this table."""

    reference: Reference
    columns: tuple[int, ...]  # empty unless all are compared
    watched: set[int]  # the columns whose change can affect the child rows


def token(*parts: object) -> bytes:
    return hashlib.sha256(ascii(parts).encode()).digest()[:16]


class Links:
    """The unique keys of one target table, and the foreign keys from it and to it."""

    def __init__(self, target: TargetTable) -> None:
        self._target, structure, effects = target, target.structure, target.effects
        unique = [_UniqueKey(target.places_of(structure.primary_key))]
        unique += (_unique_key(target, index) for index in structure.indexes if index.unique)
        self._unique = [key for key in unique if key.columns]
        partitions = effects.partitions.below(target.name)
        self._outgoing = [
            _Outgoing(one, columns, one.child not in partitions)
            for one in effects.references_from(target.name)
            if (columns := target.places_of(one.columns))
        ]
        self._incoming = [
            _Incoming(one, target.places_of(one.referred), self._watched(one))
            for one in effects.references_to(target.name)
        ]
        optional = {n for name, n in target.places.items() if name not in structure.not_null}
        self._optional = optional.difference(target.plan.key)
        self.key_is_unique = not target.has_heirs and any(
            set(key.columns) <= set(target.plan.key) and not key.is_loose for key in self._unique
        )

    def of(
        self, old: RowTexts | None, new: RowTexts | None, where: str | None = None
    ) -> list[Link]:
        """List a change's links. `where` finds `old`, and is needed for the links' counts."""
        return [
            *self._of_unique_keys(old, new, where),
            *self._to_parents(old, new),
            *self._from_children(old, new, where),
        ]

    def unique_values(self, row: RowTexts) -> list[bytes]:
        return [value for key in self._unique if (value := self._unique_value(key, row))]

    def guards(self, old: RowTexts, new: RowTexts | None, where: str) -> Iterator[str]:
        """Yield the guards that no child row refers to a value that this change removes."""
        for key in self._disturbed(old, new):
            if not _is_deferred(key.reference, new):
                yield f"{self._target.sql.count(self._children(key, old, new), where)} = 0"

    def holds_itself(self, row: RowTexts) -> bool:
        """Return True if the engine would refuse to delete the row because it refers to itself."""
        if self._target.sql.dialect.deletes_self_references:
            return False
        parents = {_value(x.reference, row, x.columns) for x in self._outgoing} - {None}
        return any(_value(x.reference, row, x.columns) in parents for x in self._incoming)

    def between(self, old: RowTexts | None, new: RowTexts | None) -> RowTexts | None:
        """Return an intermediate row, with NULL in each nullable key that changes.

        Rows that refer to each other, or that swap a unique value, can be mended only that way.
        """
        keys = [x.columns for x in self._outgoing] + [
            x.columns for x in self._unique if old and new and not x.nulls_collide
        ]
        changing = (key for key in keys if _values(old, key) != _values(new, key))
        nulls = dict.fromkeys(n for key in changing for n in key if n in self._optional)
        if not nulls or not (row := old or new):
            return None
        return RowTexts(row.shown | nulls, row.exact | nulls)

    def _of_unique_keys(
        self, old: RowTexts | None, new: RowTexts | None, where: str | None
    ) -> Iterator[Link]:
        target = self._target
        for key in self._unique:
            keeps_value = _values(old, key.columns) == _values(new, key.columns)
            if keeps_value and not (old and new and _differ(old, new, key.watched)):
                continue
            # A row can also enter or leave a partial index. The target says whether it is in it.
            inside = outside = None
            if key.predicate and where:
                is_ = f"{where} AND ({key.predicate}\n) IS"
                inside, outside = (CountQuery(target.own_rows, f"{is_} {x}") for x in _OUTCOMES)
            if value := self._unique_value(key, old):
                yield Link(Role.VACATES, value, only_if=inside)
            if new and (value := self._unique_value(key, new)):
                columns = [target.plan.pairs[n].target.name for n in key.columns]
                holders = self._holders(target.own_rows, columns, new, key.columns)
                yield Link(
                    Role.TAKES,
                    value,
                    key.deferrable,
                    None if key.is_loose or self._is_known_free(key, old) else holders,
                    f"another row keeps its value of {visible(', '.join(columns))}",
                    outside if keeps_value else None,
                )

    def _to_parents(self, old: RowTexts | None, new: RowTexts | None) -> Iterator[Link]:
        for reference, columns, binds_every_row in self._outgoing:
            if _values(old, columns) == _values(new, columns):
                continue
            if value := _value(reference, old, columns):
                yield Link(Role.DROPS, value)
            if new and (value := _value(reference, new, columns)):
                rows = self._target.rows_of(reference.parent)
                parents = self._holders(rows, reference.referred, new, columns)
                yield Link(
                    Role.REFERS,
                    value,
                    reference.deferrable,
                    parents if binds_every_row else None,
                    f"it refers to a row that {visible(reference.parent.name)} lacks",
                )

    def _from_children(
        self, old: RowTexts | None, new: RowTexts | None, where: str | None
    ) -> Iterator[Link]:
        for key in self._disturbed(old, new):
            reference = key.reference
            if old:
                yield Link(
                    Role.VACATES,
                    _value(reference, old, key.columns) or token(reference, old.shown),
                    _is_deferred(reference, new),
                    CountQuery(self._children(key, old, new), where) if where else None,
                    f"rows of {visible(reference.child.name)} would still refer to it",
                )
            if value := _value(reference, new, key.columns):
                yield Link(Role.TAKES, value)

    def _disturbed(self, old: RowTexts | None, new: RowTexts | None) -> list[_Incoming]:
        if not (old and new):
            return self._incoming
        return [x for x in self._incoming if _differ(old, new, x.watched)]

    def _watched(self, reference: Reference) -> set[int]:
        target, structure = self._target, self._target.structure
        every, referred = set(target.places.values()), {x.casefold() for x in reference.referred}
        unseen = {name.casefold() for name in target.computed.difference(target.places)}
        # An update can move a row out of a partition, or change a column that is computed.
        if reference.parent in target.effects.partitions.below(target.name) or referred & unseen:
            return every
        indexed = " ".join(
            [*structure.primary_key, *(str(part) for x in structure.indexes for part in x.parts)]
        )
        return {
            n
            for name, n in target.places.items()
            if name.casefold() in referred
            or (target.sql.dialect.rewrites_indexed_rows and _mentions(indexed, name))
        }

    def _children(self, key: _Incoming, old: RowTexts, new: RowTexts | None) -> str:
        """Return the FROM clause that joins this table to the rows that refer to it."""
        target, reference, quoted = self._target, key.reference, self._target.sql.quoted
        pairs = list(enumerate(zip(reference.columns, reference.referred, strict=True)))
        rows = target.rows_of(reference.child)
        own = [x.columns for x in self._outgoing if x.reference == reference]
        is_own = reference.child == reference.parent
        if is_own and (not new or any(_values(old, x) != _values(new, x) for x in own)):
            # A row that refers to itself gives that reference up in the same statement.
            itself = " AND ".join(f"{quoted(b)} = {quoted(a)}" for _, (a, b) in pairs)
            rows += f" WHERE ({itself}) IS NOT TRUE"
        selected = ", ".join(f"{quoted(a)} AS recon_{n}" for n, (a, _) in pairs)
        # The parent's column is on the left, so that SQLite compares under its collation.
        joined = " AND ".join(f"{quoted(b)} = recon_{n}" for n, (_, b) in pairs)
        return (
            f"{target.own_rows}\n    JOIN (SELECT {selected} FROM {rows}) AS referring ON {joined}"
        )

    def _holders(
        self, rows: str, columns: Sequence[str], row: RowTexts, places: Sequence[int]
    ) -> CountQuery | None:
        """Return the count of rows with this row's values in `columns`, under their collation."""
        sql, pairs = self._target.sql, self._target.plan.pairs
        values = [sql.value(pairs[n], row.exact[n]) if n in row.exact else None for n in places]
        equal = (f"{sql.quoted(a)} = {b}" for a, b in zip(columns, values, strict=True))
        return CountQuery(rows, " AND ".join(equal)) if all(values) else None

    def _is_known_free(self, key: _UniqueKey, old: RowTexts | None) -> bool:
        """Return True if the lookup has shown that no target row has this value of the key."""
        plan = self._target.plan
        is_exact = all(plan.pairs[n].common.kind == Kind.INTEGER for n in key.columns)
        return not old and is_exact and set(key.columns) == set(plan.key)

    def _unique_value(self, key: _UniqueKey, row: RowTexts | None) -> bytes | None:
        pairs = self._target.plan.pairs
        owner = self._target.name, [pairs[n].target.name for n in key.columns]
        return _value((owner, key.is_loose, key.predicate), row, key.columns)


def _unique_key(target: TargetTable, index: Index) -> _UniqueKey:
    """Describe a unique index. For an expression, take the columns that it reads."""
    parts, every = list(map(str, index.parts)), [column.name for column in target.table.columns]
    plain = target.places_of(parts)
    return _UniqueKey(
        plain or target.places_of(name for name in every if _mentions(" ".join(parts), name)),
        bool(index.predicate or not plain),
        index.deferrable,
        index.nulls_collide,
        index.predicate,
        tuple(n for name, n in target.places.items() if _mentions(index.predicate or "", name)),
    )


def _differ(old: RowTexts, new: RowTexts, columns: Iterable[int]) -> bool:
    return any(old.shown[n] != new.shown[n] for n in columns)


def _is_deferred(reference: Reference, new: RowTexts | None) -> bool:
    return ("UPDATE" if new else "DELETE") in reference.deferred


def _mentions(sql: str, column: str) -> bool:
    return bool(re.search(rf"(?i)(?<!\w){re.escape(column)}(?!\w)", sql))


def _values(row: RowTexts | None, columns: Sequence[int]) -> list[str]:
    """Return a row's values of a key, or nothing if one is NULL, since NULL equals no value."""
    values = [text for n in columns if row and (text := row.shown[n]) is not None]
    return values if len(values) == len(columns) else []


def _value(owner: object, row: RowTexts | None, columns: Sequence[int]) -> bytes | None:
    """Return a token for a row's value of a key. Values that may count as equal share one."""
    values = _values(row, columns)
    return token(owner, list(map(_folded, values))) if values else None


def _folded(text: str) -> str:
    """Drop what a collation or a numeric type may ignore: case, accents, padding and zeros."""
    if not text.isascii():
        text = "".join(
            c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c)
        )
    text = text.casefold().rstrip()
    return text.rstrip("0").rstrip(".") if _DECIMAL.fullmatch(text) else text
