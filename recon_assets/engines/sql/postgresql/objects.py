"""Turns the descriptions of PostgreSQL's objects into the objects of an inventory."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import NamedTuple

from recon_assets.engines.inventory import Bound, CatalogObject, Firing, firing_orders
from recon_assets.engines.sql.postgresql.descriptions import Described, Grant, ObjectKey, Parts
from recon_assets.spec.structure import Aspect

Descriptions = Mapping[ObjectKey, Described]
Parents = Mapping[ObjectKey, ObjectKey]  # the relation or the type that each object belongs to

_KINDS = {
    **dict.fromkeys(("view", "materialized view"), Aspect.VIEW),
    **dict.fromkeys(("function", "procedure", "aggregate", "trigger function"), Aspect.ROUTINE),
    **dict.fromkeys(("trigger", "rule", "event trigger"), Aspect.TRIGGER),
    **dict.fromkeys(("type", "domain constraint"), Aspect.TYPE),
    **dict.fromkeys(("check", "exclusion constraint"), Aspect.CHECK),
    "primary key": Aspect.PRIMARY_KEY,
    "unique constraint": Aspect.UNIQUE,
    "foreign key": Aspect.FOREIGN_KEY,
    "not-null constraint": Aspect.NOT_NULL,
    "index": Aspect.INDEX,
    "policy": Aspect.POLICY,
    "collation": Aspect.COLLATION,
    "extension": Aspect.EXTENSION,
    "default privileges": Aspect.PRIVILEGE,
}
# The parts of a definition in which another value is neither weaker nor stronger.
_UNRANKED = ("owner", "version", "default collation", "procost", "prorows")
_Object = partial(CatalogObject, unranked=_UNRANKED)
_Privilege = partial(_Object, Aspect.PRIVILEGE)


class _Property(NamedTuple):
    """How one part of a table's or a database's definition is compared."""

    kind: Aspect = Aspect.SETTING
    is_shown: bool = True  # whether its value is safe and useful to show
    usual: str | None = None  # the value that means nothing to another engine
    strongest: str | None = None
    weakness: str | None = None


_PROPERTIES = {
    **dict.fromkeys(("inheritance", "row type", "access method"), _Property()),
    **dict.fromkeys(("partition key", "bound"), _Property(Aspect.PARTITION, is_shown=False)),
    "row security": _Property(Aspect.POLICY, is_shown=False),
    "row security for the owner": _Property(Aspect.POLICY, is_shown=False),
    "replica identity": _Property(Aspect.REPLICA_IDENTITY, usual="DEFAULT", strongest="FULL"),
    "durability": _Property(usual="LOGGED", strongest="LOGGED", weakness="UNLOGGED"),
    "encoding": _Property(strongest="UTF8"),
    "default collation": _Property(Aspect.COLLATION),
}


class TableObjects:
    """The objects of one table and of its partitions. A partition is known by its bounds."""

    def __init__(self, table: ObjectKey, parents: Parents, found: Descriptions) -> None:
        self._address, self._table = table, found[table]
        self._parents, self._found = parents, found
        self._partitions = defaultdict[ObjectKey, list[ObjectKey]](list)
        for address, parent in parents.items():
            if "bound" in found[address].parts:
                self._partitions[parent].append(address)
        self._open = self._open_partitions(table)

    def __iter__(self) -> Iterator[CatalogObject]:
        table = self._table
        # A list of values may well name all that its column can hold.
        is_closed = not self._open and not table.parts.get("partition key", "").startswith("LIST")
        for each in _properties(table):
            yield replace(each, is_weakness=is_closed) if each.noun == "partition key" else each
        yield from _access(table)
        for name, column in table.columns.items():
            if column.rest:
                yield _Object(Aspect.SETTING, "settings of a column", "", column.rest, (name,))
        for address, parent in self._parents.items():
            one = self._found[address]
            if "bound" in one.parts:
                yield self._partition(address)
            elif one.noun == "sequence":
                yield from _grants(one.noun, one.grants)
            elif parent != self._address:
                yield from () if one.is_implied else [self._of_a_partition(one, parent)]
            elif one.rest or not (one.is_in_structure or one.is_implied):
                yield _whole(one, self._found)
        yield from (replace(x, parent=None) for x in _firing_orders(self._parents, self._found))

    def _bounds(self, partition: ObjectKey) -> str:
        bound, parent = self._found[partition].parts.get("bound", ""), self._parents[partition]
        return bound if parent == self._address else f"{self._bounds(parent)}, then {bound}"

    def _partition(self, address: ObjectKey) -> CatalogObject:
        one = self._found[address]
        parts = one.parts | one.rest | _access_parts(one) | {"bound": self._bounds(address)}
        for name, column in one.columns.items():
            inherited = self._table.columns[name]
            if (column.clauses, column.rest) != (inherited.clauses, inherited.rest):
                parts[f"column {name}"] = f"{column.clauses} {column.rest}"
        return _Object(
            Aspect.PARTITION,
            "partition",
            one.name,
            parts,
            bound=Bound.of(one.parts["bound"]) if self._parents[address] == self._address else None,
            is_strongest=address in self._open,
        )

    def _open_partitions(self, parent: ObjectKey) -> set[ObjectKey]:
        """Return the partitions that leave their parent room for every later row."""
        bounds = {
            address: self._found[address].parts["bound"]
            for address in self._partitions[parent]
            if "partition key" not in self._found[address].parts or self._open_partitions(address)
        }
        moduli = re.findall(r"(?m)^FOR VALUES WITH \(modulus (\d+)", "\n".join(bounds.values()))
        if sum(Fraction(1, int(modulus)) for modulus in moduli) == 1:
            return set(bounds)
        ranges = re.findall(r"(?m)^FOR VALUES FROM (.*) TO (\(.*)$", "\n".join(bounds.values()))
        has_a_hole = len({start for start, _ in ranges} - {end for _, end in ranges}) > 1
        return {
            address
            for address, bound in bounds.items()
            if bound == "DEFAULT" or ("TO (MAXVALUE" in bound and not has_a_hole)
        }

    def _of_a_partition(self, one: Described, partition: ObjectKey) -> CatalogObject:
        placed = replace(one, parts=one.parts | {"partition": self._bounds(partition)})
        plain, where = _whole(placed, self._found), self._found[partition].name
        return replace(plain, detail=f"{plain.detail} of the partition {where}".lstrip())


def database_objects(
    parents: Parents, found: Descriptions, home: Collection[str]
) -> Iterator[CatalogObject]:
    """Yield the objects of no table. `Counter` has a sequence's definition."""
    for address, parent in parents.items():
        one = found[address]
        if one.noun == "database":
            yield from (replace(each, is_internal=True) for each in _properties(one))
            yield from _access(one)
        elif one.noun == "schema" and one.name in home:
            yield from _access(one)
        elif one.noun == "sequence":
            yield from _access(one, one.name)
        elif not one.is_implied:
            yield replace(
                _whole(one, found), parent=found[parent].name if parent in found else None
            )
            for each in _access(one, one.name + one.detail) if one.is_called_by_name else ():
                yield replace(each, is_internal=each.is_internal or one.is_internal)
    yield from _firing_orders(parents, found)


def changed_privileges(one: Described) -> Iterator[CatalogObject]:
    """Yield the privileges on an object that the server or an extension defines."""
    changed = _grants(one.noun, one.grants, parent=one.name + one.detail)
    return (replace(each, is_overriding=False) for each in changed)  # a host may harden these


def _whole(one: Described, found: Descriptions) -> CatalogObject:
    """Return an object with its whole definition, and for a trigger its function's."""
    parts = one.parts | one.rest | _column_parts(one)
    if not one.is_called_by_name:  # a privilege could not name it as its parent
        parts |= _access_parts(one)
    if function := found.get(ObjectKey("pg_proc", one.function)):
        runs_as = {"owner": str(function.owner)} if "security" in function.parts else {}
        own = function.parts | function.rest | runs_as
        parts |= {f"function's {part}": text for part, text in own.items()}
    is_hidden = one.is_hidden or (function and function.is_hidden)
    is_per_row = one.parts.get("level") != "statement"
    return _Object(
        _KINDS.get(one.noun, Aspect.OTHER),
        one.noun,
        one.name,
        None if is_hidden else parts,
        detail=f"{one.timing} {' or '.join(one.events)}".upper() if one.timing else one.detail,
        firing=Firing(one.timing, frozenset(one.events), is_per_row) if one.timing else None,
        is_called_by_name=one.is_called_by_name,
        is_active=one.is_active,
        is_weakness=one.is_weakness,
        is_overriding="being permissive" in one.parts,
        needs_code=one.noun == "exclusion constraint",
        is_internal=one.is_internal,
    )


def _column_parts(one: Described) -> Parts:
    """Spell the columns of a view, a foreign table or a type. A view's query has their types."""
    is_view = _KINDS.get(one.noun) == Aspect.VIEW
    columns = (
        f"{name} {'' if is_view else column.type} {column.clauses} {column.rest}"
        for name, column in one.columns.items()
    )
    return {"columns": ", ".join(columns)} if one.columns else {}


def _properties(one: Described) -> Iterator[CatalogObject]:
    """Yield each part of a table's or a database's definition as an object of its own."""
    if one.is_hidden:
        yield _Object(Aspect.OTHER, one.noun, "", None)
    for noun, value in (one.parts | one.rest).items():
        how = _PROPERTIES.get(noun, _Property(is_shown=False))
        yield _Object(
            how.kind,
            noun,
            "",
            {noun: value},
            detail=value if how.is_shown else "",
            is_strongest=value == how.strongest,
            is_weakness=value == how.weakness,
            is_internal=value == how.usual,
        )


def _access(one: Described, parent: str | None = None) -> Iterator[CatalogObject]:
    """Yield an object's owner, and the privileges on it and on its columns."""
    if one.owner:
        noun, parts = f"{one.noun} owner", {"owner": one.owner}
        yield _Privilege(noun, "", parts, parent=parent, detail=one.owner, is_internal=True)
    yield from _grants(one.noun, one.grants, parent=parent)
    for name, column in one.columns.items():
        yield from _grants("column", column.grants, (name,), parent)


def _grants(
    on: str, grants: Iterable[Grant], columns: tuple[str, ...] = (), parent: str | None = None
) -> Iterator[CatalogObject]:
    for role, is_revoked, privileges in grants:
        noun = f"{on} privilege {'revoked from' if is_revoked else 'granted to'}"
        detail = f"({', '.join(privileges)})"
        # Whoever hosts a database decides who may connect to it and create things in it.
        is_of_all = role == "PUBLIC" and on not in ("database", "schema")
        plain = _Privilege(noun, role, privileges, columns, parent, detail, is_called_by_name=True)
        yield replace(plain, is_overriding=is_of_all)


def _access_parts(one: Described) -> Parts:
    """Return an object's owner and privileges as parts of its own definition."""
    on_columns = {name: column.grants for name, column in one.columns.items() if column.grants}
    parts = {"owner": one.owner, "privileges": one.grants, "columns' privileges": on_columns}
    return {part: json.dumps(value, sort_keys=True) for part, value in parts.items() if value}


def _firing_orders(parents: Parents, found: Descriptions) -> Iterator[CatalogObject]:
    """Yield the order in which triggers fire on one event, which is that of their names."""
    fired = defaultdict(list)
    for address, parent in parents.items():
        if found[address].events and parent in found:
            fired[parent].append(found[address])
    for parent, triggers in fired.items():
        if not all(one.is_implied for one in triggers):
            in_order = (_whole(one, found) for one in sorted(triggers, key=lambda one: one.name))
            yield from firing_orders(in_order, found[parent].name)
