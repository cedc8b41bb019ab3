"""Lists all that lives in a PostgreSQL table or schema, by following the catalog's dependencies."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from recon_assets.engines.inventory import CatalogObject, Inventory
from recon_assets.engines.sql.postgresql.catalog import PostgresEntry
from recon_assets.engines.sql.postgresql.descriptions import Described, Describer, ObjectKey
from recon_assets.engines.sql.postgresql.objects import (
    TableObjects,
    changed_privileges,
    database_objects,
)
from recon_assets.engines.sql.postgresql.printing import without_schemas
from recon_assets.engines.sql.postgresql.sequences import read_sequences, with_next_values
from recon_assets.engines.sql.postgresql.session import PostgresSession, any_of, identifier, literal
from recon_assets.engines.sql.postgresql.system_catalogs import (
    CATALOGS,
    LEFT_OUT,
    READ_WITH_OTHERS,
)
from recon_assets.spec.structure import Aspect

_PRODUCT = "PostgreSQL"
_OBJECTS_A_BATCH = 300  # each may take a lock, and a server has room for a few thousand
_FIRST_USER_OID = 16384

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
        WHERE oid >= {_FIRST_USER_OID} AND NOT EXISTS (
            SELECT FROM pg_depend WHERE (classid, objid) = (catalog, oid) AND deptype IN ('e', 'i'))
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
    UNION ALL SELECT tableoid, oid::int8, NULL, NULL, NULL FROM pg_database
    WHERE datname = current_database()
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
    parents = defaultdict[int, dict[ObjectKey, ObjectKey]](dict)
    for row in rows:
        if row["parent"] and row["catalog"] not in LEFT_OUT:
            address = ObjectKey(row["catalog"], row["oid"])
            parents[row["root"]][address] = ObjectKey("pg_class", row["parent"])
    roots = [ObjectKey("pg_class", table.oid) for table in tables]
    parts = (address for own in parents.values() for address in own)
    found = _described(session, describer, [*roots, *parts], home)
    objects = {root.oid: list(TableObjects(root, parents[root.oid], found)) for root in roots}
    return {oid: Inventory(_PRODUCT, str(describer.version), own) for oid, own in objects.items()}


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
        regranted = [ObjectKey(**row) for row in session.records(_REGRANTED)]
        objects = [*_unlinked(session, listed, home), *unknown]
        oids = [row["oid"] for row in rows if row["is_sequence"]]
        counters = list(read_sequences(session, oids, home, schemas).values())
    parents = {
        ObjectKey(row["catalog"], row["oid"]): ObjectKey(row["parent_catalog"], row["parent"])
        for row in rows
        if row["catalog"] not in LEFT_OUT | READ_WITH_OTHERS
        and not (row["is_sequence"] and row["parent"])  # its table has its privileges
    }
    found = _described(session, describer, [*parents, *regranted], home)
    objects += database_objects(parents, found, home)
    objects += (one for address in regranted for one in changed_privileges(found[address]))
    sequences = []
    for start in range(0, len(counters), _OBJECTS_A_BATCH):
        with session.reading_definitions(home):
            sequences += with_next_values(session, counters[start : start + _OBJECTS_A_BATCH])
    return Inventory(_PRODUCT, str(describer.version), objects, sequences=sequences)


def _described(
    session: PostgresSession,
    describer: Describer,
    wanted: Sequence[ObjectKey],
    home: Collection[str],
) -> dict[ObjectKey, Described]:
    found = dict[ObjectKey, Described]()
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
