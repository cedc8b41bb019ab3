"""Lists all that lives in a PostgreSQL table or schema, by following the catalog's dependencies."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from recon_assets.engines.inventory import CatalogObject, Firing, Inventory
from recon_assets.engines.sql.postgresql.catalog import PostgresEntry
from recon_assets.engines.sql.postgresql.objects import Address, Described, Describer, Grant, Parts
from recon_assets.engines.sql.postgresql.printing import without_schemas
from recon_assets.engines.sql.postgresql.sequences import read_sequences, with_next_values
from recon_assets.engines.sql.postgresql.session import PostgresSession, any_of, identifier, literal
from recon_assets.engines.sql.postgresql.system_catalogs import (
    CATALOGS,
    LEFT_OUT,
    READ_WITH_OTHERS,
)
from recon_assets.spec.structure import Aspect

_OBJECTS_A_BATCH = 300  # each may take a lock, and a server has room for a few thousand
_FIRST_USER_OID = 16384
# The parts of a definition in which another value is neither weaker nor stronger.
_UNRANKED = "owner", "version", "default collation", "firing order", "procost", "prorows"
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


class _Property(NamedTuple):
    """How one part of a table's or a database's definition is compared."""

    kind: Aspect = Aspect.SETTING
    is_shown: bool = False  # whether its value is safe to show
    usual: str | None = None  # the value that means nothing to another engine
    strongest: str | None = None
    weakness: str | None = None


_PROPERTIES = {
    **dict.fromkeys(("row security", "row security for the owner"), _Property(Aspect.POLICY)),
    **dict.fromkeys(("partition key", "bound"), _Property(Aspect.PARTITION)),
    **dict.fromkeys(("inheritance", "row type", "access method"), _Property(is_shown=True)),
    "replica identity": _Property(Aspect.REPLICA_IDENTITY, True, "DEFAULT", "FULL"),
    "durability": _Property(Aspect.SETTING, True, "LOGGED", "LOGGED", "UNLOGGED"),
    "encoding": _Property(is_shown=True, strongest="UTF8"),
    "default collation": _Property(Aspect.COLLATION, is_shown=True),
}

# What would be dropped with a table, at any depth of partitions. An identity's sequence is the one
# internal part that has properties of its own. A constraint trigger also depends on a second table.
_OF_TABLES = """
    WITH RECURSIVE part (root, parent, classid, objid) AS (
        SELECT oid, 0::oid, tableoid, oid FROM pg_class WHERE oid {oids}
        UNION
        SELECT root, p.objid, d.classid, d.objid FROM part p
        JOIN pg_depend d ON (refclassid, refobjid) = (p.classid, p.objid)
        WHERE p.classid = 'pg_class'::regclass AND d.classid <> 'pg_attrdef'::regclass
          AND (d.classid, d.objid) <> (p.classid, p.objid)
          AND (deptype = 'a' OR deptype = 'i' AND refobjsubid > 0 AND d.classid = p.classid)
          AND (d.classid <> 'pg_trigger'::regclass
               OR p.objid = (SELECT tgrelid FROM pg_trigger WHERE oid = d.objid)))
    SELECT root::int8, parent::int8, classid::regclass AS catalog, objid::int8 AS oid FROM part
    ORDER BY objid
"""
_IS_OF_AN_EXTENSION = """EXISTS (
    SELECT FROM pg_depend e WHERE (e.classid, e.objid, e.deptype) = ({}, {}, 'e'))"""
# From the roots, the walk goes up to all that an object uses and down to its parts. It stops at
# extensions' members and at the tables of other schemas. Tables and their parts are only passed
# through, and so are internal objects, such as a view's rule, which their owner's definition has.
_OF_A_DATABASE = f"""
    WITH RECURSIVE compared AS (SELECT oid FROM pg_namespace WHERE nspname = ANY ({{schemas}})),
    found (classid, objid) AS (
        SELECT classid, objid FROM pg_depend d
        WHERE refclassid = 'pg_namespace'::regclass AND refobjid = ANY (ARRAY(TABLE compared))
          AND NOT {_IS_OF_AN_EXTENSION.format("d.classid", "d.objid")}
        UNION SELECT * FROM ({{roots}}) AS root (catalog, oid)
        WHERE oid >= {_FIRST_USER_OID} AND NOT {_IS_OF_AN_EXTENSION.format("catalog", "oid")}
        UNION
        SELECT catalog, next.oid FROM found f, LATERAL (
            SELECT refclassid, refobjid FROM pg_depend WHERE (classid, objid) = (f.classid, f.objid)
            UNION ALL
            SELECT classid, objid FROM pg_depend WHERE (refclassid, refobjid) = (f.classid, f.objid)
               AND deptype IN ('a', 'i') AND refclassid <> 'pg_publication'::regclass
        ) AS next (catalog, oid)
        WHERE next.oid >= {_FIRST_USER_OID} AND catalog <> 'pg_namespace'::regclass
          AND NOT {_IS_OF_AN_EXTENSION.format("catalog", "next.oid")}
          AND (catalog <> 'pg_class'::regclass OR (
              SELECT relkind NOT IN ('r', 'p') OR relnamespace = ANY (ARRAY(TABLE compared))
              FROM pg_class c WHERE c.oid = coalesce(pg_partition_root(next.oid), next.oid))))
    SELECT f.classid::regclass AS catalog, f.objid::int8 AS oid, own.relkind = 'S' AS is_sequence,
           whole.catalog AS parent_catalog, whole.oid::int8 AS parent
    FROM found f LEFT JOIN pg_class own ON (own.tableoid, own.oid) = (f.classid, f.objid)
    LEFT JOIN LATERAL (
        SELECT refclassid::regclass, refobjid, deptype = 'i' OR c.relkind IN ('r', 'p', 't')
                   OR c.relispartition IS TRUE
        FROM pg_depend LEFT JOIN pg_class c ON (c.tableoid, c.oid) = (refclassid, refobjid)
        WHERE (classid, objid) = (f.classid, f.objid) AND (deptype = 'i' OR deptype = 'a'
          AND refclassid IN ('pg_class'::regclass, 'pg_type'::regclass))
          AND classid NOT IN ('pg_amop'::regclass, 'pg_amproc'::regclass)
        ORDER BY 3 DESC NULLS LAST LIMIT 1) AS whole (catalog, oid, covers_it) ON true
    WHERE own.relkind = 'S' OR covers_it IS NOT TRUE AND coalesce(own.relkind, '') NOT IN ('r', 'p')
    UNION ALL SELECT 'pg_namespace', oid::int8, NULL, NULL, NULL FROM compared
    ORDER BY 2
"""
# The server's own functions and tables, and those of extensions, whose privileges were changed.
_REGRANTED = f"""
    SELECT catalog::regclass, oid::int8 FROM (
        SELECT tableoid, oid, pronamespace, proacl FROM pg_proc
        UNION ALL SELECT tableoid, oid, relnamespace, relacl FROM pg_class
    ) AS granted (catalog, oid, schema, acl)
    WHERE acl IS NOT NULL
      AND (schema = 'pg_catalog'::regnamespace OR {_IS_OF_AN_EXTENSION.format("catalog", "oid")})
      AND NOT EXISTS (SELECT FROM pg_init_privs
                      WHERE (objoid, classoid, objsubid) = (oid, catalog, 0) AND initprivs = acl)
    UNION ALL SELECT tableoid, oid::int8 FROM pg_database WHERE datname = current_database()
"""
# What no dependency leads to. A subscription's connection is hidden from all but a superuser.
_UNLINKED = """
    WITH own AS (SELECT oid FROM pg_database WHERE datname = current_database())
    SELECT 'setting' AS kind, 'database setting' AS noun,
           concat_ws(' for ', lower(split_part(one, '=', 1)), nullif(setrole, 0)::regrole) AS name,
           substr(one, strpos(one, '=') + 1) AS value
    FROM pg_db_role_setting, unnest(setconfig) AS one WHERE setdatabase = (TABLE own)
    UNION ALL
    SELECT 'other', 'subscription', subname, NULL FROM pg_subscription WHERE subdbid = (TABLE own)
    UNION ALL
    SELECT 'policy', 'security label', provider || ' on ' || identity, label
    FROM pg_seclabel, pg_identify_object(classoid, objoid, objsubid)
    WHERE schema IS NULL OR schema = ANY (SELECT quote_ident(unnest({schemas})))
"""


def read_inventories(
    session: PostgresSession, tables: Sequence[PostgresEntry], describer: Describer
) -> dict[int, Inventory]:
    """List the objects of some tables of one schema, by the table's oid."""
    home = [tables[0].schema]
    with session.reading_definitions(home):
        rows = session.records(_OF_TABLES.format(oids=any_of(table.oid for table in tables)))
    parents = defaultdict[int, dict[Address, int]](dict)
    for row in rows:
        if row["catalog"] not in LEFT_OUT:
            parents[row["root"]][Address(row["catalog"], row["oid"])] = row["parent"]
    addresses = [address for own in parents.values() for address in own]
    found = _described(session, describer, addresses, home)
    return {
        root: _inventory(describer, _TableObjects(root, own, found))
        for root, own in parents.items()
    }


def read_database_inventory(
    session: PostgresSession, describer: Describer, schemas: Collection[str], home: Collection[str]
) -> Inventory:
    """List what belongs to no table in the compared `schemas`, and all that the schemas use.

    The objects of the `home` schemas are named without their schema.
    """
    listed = f"ARRAY[{', '.join(map(literal, schemas))}]::text[]"
    with session.reading_definitions(home):
        roots, unknown = _roots(session, describer)
        rows = session.records(_OF_A_DATABASE.format(schemas=listed, roots=roots))
        regranted = [Address(**row) for row in session.records(_REGRANTED)]
        objects = [*_unlinked(session, listed, home), *unknown]
        sequences = [row["oid"] for row in rows if row["is_sequence"]]
        counters = list(read_sequences(session, sequences, home, schemas).values())
    parents = {
        Address(row["catalog"], row["oid"]): Address(row["parent_catalog"], row["parent"])
        for row in rows
        if row["catalog"] not in LEFT_OUT | READ_WITH_OTHERS
        and not (row["is_sequence"] and row["parent"])  # its table has its privileges
    }
    found = _described(session, describer, [*parents, *regranted], home)
    for address, parent in parents.items():
        one = found[address]
        if one.noun == "schema" and one.name in home:
            objects += _access(replace(one, name=""))
        elif one.noun == "sequence":
            objects += _access(one, one.name)
        elif not one.is_implied:
            objects += _with_access(one, found, found[parent].name if parent in found else None)
    for one in (found[address] for address in regranted):
        if one.noun == "database":
            objects += [*(replace(x, is_internal=True) for x in _properties(one)), *_access(one)]
        else:
            objects += _grants(one.noun, one.grants, parent=one.name + one.detail)
    objects += _firing_orders(parents, found)
    positioned = []
    for start in range(0, len(counters), _OBJECTS_A_BATCH):
        with session.reading_definitions(home):
            positioned += with_next_values(session, counters[start : start + _OBJECTS_A_BATCH])
    return replace(_inventory(describer, objects), sequences=positioned)


def _inventory(describer: Describer, objects: Iterable[CatalogObject]) -> Inventory:
    ranked = [replace(one, unranked=_UNRANKED) for one in objects]
    return Inventory("PostgreSQL", str(describer.version), ranked)


def _described(
    session: PostgresSession, describer: Describer, wanted: Sequence[Address], home: Collection[str]
) -> dict[Address, Described]:
    found = dict[Address, Described]()
    for start in range(0, len(wanted), _OBJECTS_A_BATCH):
        with session.reading_definitions(home):
            found |= describer.describe(session, wanted[start : start + _OBJECTS_A_BATCH], home)
    return found


def _roots(session: PostgresSession, describer: Describer) -> tuple[str, list[CatalogObject]]:
    """Return a query for the objects that lie in no schema, and the rows of unknown catalogs.

    The objects of an unknown catalog are roots too, if they take part in dependencies.
    """
    linked = "SELECT classid, objid FROM pg_depend WHERE classid = {}::regclass"
    roots, unknown = [linked.format("'pg_user_mapping'")], []
    for name, table in describer.catalogs.items():
        if name in CATALOGS and CATALOGS[name].is_global:
            where = " WHERE defaclnamespace = 0" * (name == "pg_default_acl")
            own = f"SELECT tableoid, oid FROM {name}{where}"
            roots.append(own if table.is_readable else linked.format(literal(name)))
        elif name in {*CATALOGS, *LEFT_OUT, *READ_WITH_OTHERS}:
            continue
        elif session.value(f"SELECT EXISTS ({linked.format(literal(name))})"):
            roots.append(linked.format(literal(name)))
        elif not table.is_readable:
            unknown.append(CatalogObject(Aspect.OTHER, name, "", None))
        else:
            rows = session.records(f"SELECT * FROM {identifier(name)}")
            definitions = ({key: str(x) for key, x in row.items() if key != "oid"} for row in rows)
            unknown += [CatalogObject(Aspect.OTHER, name, "", parts) for parts in definitions]
    return " UNION ALL ".join(roots), unknown


def _unlinked(session: PostgresSession, schemas: str, home: Collection[str]) -> list[CatalogObject]:
    return [
        CatalogObject(
            Aspect(row["kind"]),
            row["noun"],
            row["name"] if row["kind"] == "setting" else without_schemas(row["name"], home),
            None if row["value"] is None else {"value": row["value"]},
            is_called_by_name=True,
        )
        for row in session.records(_UNLINKED.format(schemas=schemas))
    ]


class _TableObjects:
    """The objects of one table and of its partitions. A partition is known by its bounds."""

    def __init__(
        self, root: int, parents: Mapping[Address, int], found: Mapping[Address, Described]
    ) -> None:
        self._root, self._found = root, found
        self._table = found[Address("pg_class", root)]
        self._parents = {at: Address("pg_class", oid) for at, oid in parents.items() if oid}

    def __iter__(self) -> Iterator[CatalogObject]:
        table = self._table
        yield from _properties(table)
        yield from _access(table)
        for name, column in table.columns.items():
            if column.rest:
                yield CatalogObject(
                    Aspect.SETTING, "settings of a column", "", column.rest, (name,)
                )
        for address, parent in self._parents.items():
            one = self._found[address]
            if one.noun in ("table", "foreign table"):
                yield self._partition(address)
            elif one.noun == "sequence":
                yield from _grants(one.noun, one.grants)
            elif parent.oid != self._root:
                yield from () if one.is_implied else [self._of_a_partition(one, parent)]
            elif one.rest or not (one.is_in_structure or one.is_implied):
                yield _object(one, self._found)
        yield from (replace(x, parent=None) for x in _firing_orders(self._parents, self._found))

    def _bounds(self, partition: Address) -> str:
        bound, parent = (
            (self._found[partition].parts or {}).get("bound", ""),
            self._parents[partition],
        )
        return bound if parent.oid == self._root else f"{self._bounds(parent)}, then {bound}"

    def _partition(self, address: Address) -> CatalogObject:
        one, columns = self._found[address], self._table.columns
        own_columns = {
            f"column {name}": column.clauses + str(column.rest)
            for name, column in one.columns.items()
            if (column.clauses, column.rest) != (columns[name].clauses, columns[name].rest)
        }
        definition = one.parts and (
            one.parts
            | one.rest
            | own_columns
            | _access_parts(one)
            | {"bound": self._bounds(address)}
        )
        is_open = self._bounds(address) in self._open_bounds
        return CatalogObject(
            Aspect.PARTITION, "partition", one.name, definition, is_strongest=is_open
        )

    @cached_property
    def _open_bounds(self) -> set[str]:
        """The bounds of the partitions that leave the table room for every later row."""
        leaves = (
            self._found[at].parts or {} for at, of in self._parents.items() if of.oid == self._root
        )
        bounds = {x["bound"] for x in leaves if "bound" in x and "partition key" not in x}
        moduli = (re.match(r"FOR VALUES WITH \(modulus (\d+)", bound) for bound in bounds)
        if sum(Fraction(1, int(found[1])) for found in moduli if found) == 1:
            return bounds
        return {bound for bound in bounds if bound == "DEFAULT" or " TO (MAXVALUE" in bound}

    def _of_a_partition(self, one: Described, partition: Address) -> CatalogObject:
        parts = None if one.parts is None else one.parts | {"partition": self._bounds(partition)}
        plain = _object(replace(one, parts=parts), self._found)
        where = f"of the partition {self._found[partition].name}"
        return replace(plain, detail=f"{plain.detail} {where}".lstrip())


def _object(one: Described, found: Mapping[Address, Described]) -> CatalogObject:
    """Return an object with its whole definition, and for a trigger its function's."""
    definition = None if one.parts is None else one.parts | one.rest | _column_parts(one)
    if definition is not None and not one.is_called_by_name:  # no other object could refer to it
        definition |= _access_parts(one)
    if definition is not None and (function := found.get(Address("pg_proc", one.function))):
        runs_as = {"owner": function.owner} if "security" in (function.parts or {}) else {}
        parts = {**(function.parts or {}), **function.rest, **runs_as}
        definition |= {f"function's {part}": str(text) for part, text in parts.items()}
    firing = Firing(one.timing, frozenset(one.events)) if one.timing else None
    return CatalogObject(
        _KINDS.get(one.noun, Aspect.OTHER),
        one.noun,
        one.name,
        definition,
        detail=f"{one.timing} {' or '.join(one.events)}".upper() if firing else one.detail,
        firing=firing,
        is_called_by_name=one.is_called_by_name,
        is_active=one.is_active,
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


def _with_access(
    one: Described, found: Mapping[Address, Described], parent: str | None
) -> Iterator[CatalogObject]:
    yield replace(_object(one, found), parent=parent)
    if one.is_called_by_name:
        access = _access(one, one.name + one.detail)
        yield from (replace(x, is_internal=x.is_internal or one.is_internal) for x in access)


def _properties(one: Described) -> Iterator[CatalogObject]:
    """Yield each part of a table's or a database's definition as an object of its own."""
    if one.parts is None:
        yield CatalogObject(Aspect.OTHER, one.noun, "", None)
    for noun, value in {**(one.parts or {}), **one.rest}.items():
        how = _PROPERTIES.get(noun, _Property())
        yield CatalogObject(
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
        noun, role = f"{one.noun} owner", {"owner": one.owner}
        yield CatalogObject(
            Aspect.PRIVILEGE, noun, "", role, (), parent, one.owner, is_internal=True
        )
    yield from _grants(one.noun, one.grants, parent=parent)
    for name, column in one.columns.items():
        yield from _grants("column", column.grants, (name,), parent)


def _grants(
    on: str, grants: Iterable[Grant], columns: tuple[str, ...] = (), parent: str | None = None
) -> Iterator[CatalogObject]:
    for role, is_revoked, privileges in grants:
        noun = f"{on} privilege {'revoked from' if is_revoked else 'granted to'}"
        detail = f"({', '.join(privileges)})"
        yield CatalogObject(
            Aspect.PRIVILEGE,
            noun,
            role,
            privileges,
            columns,
            parent,
            detail,
            is_called_by_name=True,
        )


def _access_parts(one: Described) -> Parts:
    """Return an object's owner and privileges as parts of its own definition."""
    on_columns = {name: column.grants for name, column in one.columns.items() if column.grants}
    parts = {"owner": one.owner, "privileges": one.grants, "columns' privileges": on_columns}
    return {part: json.dumps(value, sort_keys=True) for part, value in parts.items() if value}


def _firing_orders(
    parents: Mapping[Address, Address], found: Mapping[Address, Described]
) -> Iterator[CatalogObject]:
    """Yield the order in which triggers fire on one event, which is that of their names."""
    together = defaultdict(list)
    for address, parent in parents.items():
        one = found[address]
        for event in one.events if one.is_active and parent in found else ():
            level = (one.parts or {}).get("level")
            together[parent, f"{one.noun}s {one.timing} {event}", level].append(one)
    for (parent, when, level), fired in together.items():
        if len(fired) > 1 and not all(one.is_implied for one in fired):
            in_order = (_object(one, found) for one in sorted(fired, key=lambda one: one.name))
            order = json.dumps([level, *(one.definition for one in in_order)], sort_keys=True)
            noun, name = f"order of the {when}", found[parent].name
            yield CatalogObject(
                Aspect.TRIGGER, noun, "", {"firing order": order}, (), name, is_internal=True
            )
