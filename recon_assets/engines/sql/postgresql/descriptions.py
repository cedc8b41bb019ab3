"""Describes any object of a PostgreSQL database, given its catalog and its oid."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from recon_assets.engines.sql.postgresql import printing
from recon_assets.engines.sql.postgresql.session import (
    PostgresSession,
    any_of,
    identifier,
    literal,
)
from recon_assets.engines.sql.postgresql.system_catalogs import (
    CATALOGS,
    OF_A_COLUMN,
    USUAL_VALUES,
    SystemCatalog,
)

Parts = dict[str, str]

_PRIVILEGES = {
    "r": "SELECT",
    "a": "INSERT",
    "w": "UPDATE",
    "d": "DELETE",
    "D": "TRUNCATE",
    "x": "REFERENCES",
    "t": "TRIGGER",
    "m": "MAINTAIN",
    "X": "EXECUTE",
    "U": "USAGE",
    "C": "CREATE",
    "c": "CONNECT",
    "T": "TEMPORARY",
}
_ALL_ON_A_TABLE = "arwdDxt"
_FIRST_WITH_MAINTAIN = 17
_ACL_ITEM = re.compile(r'("(?:[^"]|"")*"|[^=]*)=([^/]*)/(.*)', re.DOTALL)
_UNSET: Sequence[object] = None, False, "", [], "0", "-"  # the last two: no oid, no function
_SYSTEM_CATALOGS = """
    SELECT relname AS name, has_table_privilege(oid, 'SELECT') AS is_readable,
           ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0
                 AND NOT attisdropped ORDER BY attnum) AS columns
    FROM pg_class c WHERE oid = 'pg_database'::regclass
       OR relnamespace = 'pg_catalog'::regnamespace AND relkind = 'r' AND NOT relisshared
"""
_IDENTITIES = """
    SELECT oid::int8, identity, type AS noun, NULL AS schema, NULL AS name
    FROM unnest(ARRAY{oids}::oid[]) AS oid, pg_identify_object({catalog}::regclass, oid, 0)
"""
_OBJECTS = """
    SELECT k.oid::int8, id.identity, id.type AS noun, {name} AS name,
           (SELECT nspname FROM pg_namespace WHERE oid = {namespace}) AS schema,
           pg_get_userbyid(CASE WHEN pg_get_userbyid({owner}) = 'pg_database_owner' THEN (
               SELECT datdba FROM pg_database WHERE datname = current_database()
           ) ELSE {owner} END) AS role, pg_get_userbyid({owner}) AS holder, {acl}::text[] AS acl,
           coalesce((SELECT initprivs FROM pg_init_privs
                     WHERE (objoid, classoid, objsubid) = (k.oid, k.tableoid, 0)),
                    acldefault(({acl_type})::"char", {owner}))::text[] AS first_acl,
           json_build_object({parts}) AS parts, json_build_object({facts}) AS facts, stored.rest,
           (SELECT json_object_agg(refobjid, (pg_identify_object(refclassid, refobjid, 0)).identity)
            FROM pg_depend WHERE (classid, objid) = (k.tableoid, k.oid)
             AND strpos(stored.rest::text, refobjid::text) > 0) AS uses
    FROM {catalog} k, pg_identify_object(k.tableoid, k.oid, 0) AS id, (SELECT {absent}) AS absent,
         LATERAL (SELECT (to_jsonb(k) || coalesce({joined}, '{{}}')) - {known}::text[] OFFSET 0)
             AS stored (rest)
    WHERE k.oid {oids}
"""
_COLUMNS = """
    SELECT attrelid::int8 AS relation, attname AS name, attacl::text[] AS acl,
           concat_ws(' ', format_type(atttypid, atttypmod),
                     'COLLATE ' || nullif(nullif(attcollation, 0), 100)::regcollation) AS type,
           concat_ws(' ', CASE WHEN attnotnull THEN 'NOT NULL' END,
                     'DEFAULT ' || attgenerated::text || pg_get_expr(adbin, adrelid)) AS clauses,
           (SELECT to_jsonb(own) FROM (SELECT {unknown}) AS own) AS rest
    FROM pg_attribute a LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid {oids} AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum
"""
# Those of the given names that are objects of their schema, and not of an extension.
_OWN_NAMES = """
    SELECT schema, name FROM (VALUES {names}) AS given (schema, name)
    JOIN pg_namespace n ON nspname = schema::name WHERE EXISTS (
        SELECT FROM (
            SELECT tableoid, oid FROM pg_class WHERE (relname, relnamespace) = (name::name, n.oid)
            UNION ALL
            SELECT tableoid, oid FROM pg_proc WHERE (proname, pronamespace) = (name::name, n.oid)
            UNION ALL
            SELECT tableoid, oid FROM pg_type WHERE (typname, typnamespace) = (name::name, n.oid)
        ) AS found (catalog, oid) WHERE NOT EXISTS (
            SELECT FROM pg_depend WHERE (classid, objid, deptype) = (catalog, found.oid, 'e')))
"""


class ObjectKey(NamedTuple):
    catalog: str
    oid: int


class Grant(NamedTuple):
    """The privileges that one role was given or denied, as against a new object's."""

    role: str
    is_revoked: bool
    privileges: Parts  # each with its grant option, and its grantor unless that is the owner


class DescribedColumn(NamedTuple):
    type: str
    clauses: str  # NOT NULL and the default
    rest: Parts
    grants: Sequence[Grant]


@dataclass(frozen=True)
class Described:
    """An object as its catalog has it."""

    noun: str
    name: str
    parts: Parts = field(default_factory=dict)
    rest: Parts = field(default_factory=dict)  # the columns that no part accounts for
    owner: str | None = None
    grants: Sequence[Grant] = ()
    columns: Mapping[str, DescribedColumn] = field(default_factory=dict)
    detail: str = ""
    function: int = 0  # that a trigger runs
    relation: int = 0  # that holds the fields of a composite type
    timing: Literal["before", "after", "instead of"] | None = None
    events: Sequence[str] = ()
    is_hidden: bool = False  # whether the account may not read it, or it has just been dropped
    is_called_by_name: bool = True
    is_active: bool = True
    is_weakness: bool = False  # whether it switches its table's trigger off in one partition
    is_internal: bool = False
    is_in_structure: bool = False  # whether `Structure` has it, if it is a table's own
    is_implied: bool = False  # whether it only repeats what its parent or its column says


class SystemTable(NamedTuple):
    """A system catalog as this server has it."""

    is_readable: bool
    columns: Sequence[str]

    def column(self, role: str) -> str | None:
        """Return the column that holds an object's name, namespace, owner or acl."""
        endings = ("owner", "dba") if role == "owner" else role
        return next((name for name in self.columns if name.endswith(endings)), None)


class Describer:
    """Describes the objects of one database. Its calls need `reading_definitions`."""

    def __init__(self, session: PostgresSession) -> None:
        self.version = session.value("SELECT current_setting('server_version_num')::int") // 10_000
        self.catalogs = {
            row.pop("name"): SystemTable(**row) for row in session.records(_SYSTEM_CATALOGS)
        }

    def describe(
        self, session: PostgresSession, addresses: Iterable[ObjectKey], home: Collection[str]
    ) -> dict[ObjectKey, Described]:
        """Describe objects, and the functions of the triggers among them."""
        oids = defaultdict[str, set[int]](set)
        for catalog, oid in addresses:
            oids[catalog].add(oid)
        routines, found = oids.pop("pg_proc", set()), dict[ObjectKey, Described]()
        for catalog, some in oids.items():
            found |= self._read(session, catalog, some, home)
        if routines := routines | {one.function for one in found.values() if one.function}:
            found |= _with_neutral_sources(
                session, self._read(session, "pg_proc", routines, home), home
            )
        return self._with_columns(session, found)

    def _read(
        self, session: PostgresSession, catalog: str, oids: Collection[int], home: Collection[str]
    ) -> dict[ObjectKey, Described]:
        table = self.catalogs[catalog]
        query = (
            _query(catalog, table, oids)
            if table.is_readable
            else _IDENTITIES.format(oids=sorted(oids), catalog=literal(catalog))
        )
        return {
            ObjectKey(catalog, row["oid"]): self._described(row, {*home, "public", "pg_catalog"})
            for row in session.records(query)
        }

    def _described(self, row: Mapping[str, Any], unqualified: Collection[str]) -> Described:
        name = row["name"] or printing.without_schemas(row["identity"] or "", unqualified)
        if "parts" not in row or not row["identity"]:
            return Described(row["noun"], name, is_hidden=True)
        facts = {fact: value for fact, value in row["facts"].items() if value is not None}
        is_elsewhere = row["schema"] and row["schema"] not in unqualified
        if is_elsewhere and facts.get("is_called_by_name", True) and row["noun"] != "extension":
            name = f"{row['schema']}.{name}"
        uses = {
            oid: printing.without_schemas(f"{identity}.", unqualified).removesuffix(".") or "own"
            for oid, identity in (row["uses"] or {}).items()
        }
        parts = {part: str(text) for part, text in row["parts"].items() if text}
        if query := parts.get("query"):
            parts["query"] = printing.without_table_prefix(query)
        return Described(
            **{"noun": row["noun"], "name": name, **facts},
            parts=parts,
            rest=_as_parts(row["rest"], uses),
            owner=row["role"],
            grants=list(self._grants(row["acl"], row["first_acl"] or (), row["holder"])),
        )

    def _with_columns(
        self, session: PostgresSession, found: dict[ObjectKey, Described]
    ) -> dict[ObjectKey, Described]:
        holders = {
            one.relation or address.oid: address
            for address, one in found.items()
            if one.relation
            or (address.catalog == "pg_class" and one.noun not in ("index", "sequence"))
        }
        columns = defaultdict[ObjectKey, dict[str, DescribedColumn]](dict)
        unknown = (x for x in self.catalogs["pg_attribute"].columns if x not in OF_A_COLUMN.split())
        query = _COLUMNS.format(oids=any_of(holders), unknown=", ".join(unknown))
        for row in session.records(query) if holders else ():
            address = holders[row["relation"]]
            grants = list(self._grants(row["acl"], (), found[address].owner))
            columns[address][row["name"]] = DescribedColumn(
                row["type"], row["clauses"], _as_parts(row["rest"], {}), grants
            )
        return found | {at: replace(found[at], columns=own) for at, own in columns.items()}

    def _grants(
        self, acl: Sequence[str] | None, first: Sequence[str], owner: str | None
    ) -> Iterator[Grant]:
        """Yield how an access list differs from the one that the object began with."""
        if acl is None:
            return
        now, before = self._privileges(acl, owner), self._privileges(first, owner)
        for role in sorted({*now, *before}):
            given = {what: how for what, how in now[role].items() if before[role].get(what) != how}
            taken = {what: "revoked" for what in before[role] if what not in now[role]}
            yield from (Grant(role, x is taken, x) for x in (given, taken) if x)

    def _privileges(self, acl: Sequence[str], owner: str | None) -> defaultdict[str, Parts]:
        def role(name: str) -> str:
            name = name[1:-1].replace('""', '"') if name.startswith('"') else name
            return "the owner" if name == owner else name or "PUBLIC"

        found = defaultdict[str, Parts](dict)
        for grantee, letters, grantor in (_ACL_ITEM.findall(item)[0] for item in acl):
            held = dict(re.findall(r"(\w)(\*?)", letters))
            if self.version < _FIRST_WITH_MAINTAIN and held.keys() >= set(_ALL_ON_A_TABLE):
                held["m"] = min(held.values())  # which ALL has included since
            for letter, option in held.items():
                privileges, name = found[role(grantee)], _PRIVILEGES.get(letter, letter)
                ways = [*privileges.get(name, "").splitlines(), f"by {role(grantor)}{option}"]
                privileges[name] = "\n".join(sorted(ways))
        return found


def _query(catalog: str, table: SystemTable, oids: Collection[int]) -> str:
    def pairs(expressions: Mapping[str, str]) -> str:
        return ", ".join(f"{literal(key)}, {sql}" for key, sql in expressions.items())

    how = CATALOGS.get(catalog, SystemCatalog())
    common = {role: table.column(role) for role in ("name", "namespace", "owner", "acl")}
    known = ["oid", *filter(None, common.values()), *how.stated.split(), *how.left_out.split()]
    absent = (
        f"NULL::{of} AS {name}" for name, of in how.added_later.items() if name not in table.columns
    )
    return _OBJECTS.format(
        **{role: f"k.{name}" if name else "NULL" for role, name in common.items()},
        catalog=identifier(catalog),
        oids=any_of(oids),
        parts=pairs(how.parts),
        facts=pairs(how.facts),
        joined=how.joined,
        acl_type=how.acl_type,
        known=f"ARRAY{known}",
        absent=", ".join(absent),
    )


def _as_parts(values: Mapping[str, Any], uses: Mapping[str, str]) -> Parts:
    """Spell the columns that are set. An oid, which JSON holds as text, becomes what it names."""

    def spelled(value: object) -> str:
        if isinstance(value, list):
            return json.dumps(list(map(spelled, value)))
        return uses.get(value, value) if isinstance(value, str) else json.dumps(value)

    return {
        name: spelled(value)
        for name, value in values.items()
        if value not in _UNSET and USUAL_VALUES.get(name) != value
    }


def _with_neutral_sources(
    session: PostgresSession, routines: Mapping[ObjectKey, Described], home: Collection[str]
) -> dict[ObjectKey, Described]:
    """Take the layout and the compared schema's name out of routines' source text."""
    bodies = (one.parts.get("body", "") for one in routines.values())
    named = {x for body in bodies for x in printing.qualified_names(body) if x[0] in home}
    names = ", ".join(f"({literal(schema)}, {literal(name)})" for schema, name in named)
    found = session.records(_OWN_NAMES.format(names=names)) if named else []
    own = {(row["schema"], row["name"]) for row in found}

    def neutral(parts: Parts) -> Parts:
        body = printing.with_neutral_schema(parts.get("body", ""), own)
        if parts.get("language") in ("sql", "plpgsql"):
            body = printing.with_single_spaces(body)
        settings = printing.with_neutral_path(parts.get("settings", ""), home)
        return parts | {"body": body, "settings": settings}

    return {at: replace(x, parts=neutral(x.parts)) for at, x in routines.items()}
