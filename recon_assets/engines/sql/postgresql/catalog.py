"""Describes a table or a query from PostgreSQL's catalog, and maps its types to logical types."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

from recon_assets.canonical import capacity
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.notations.simple import MONEY_SAMPLE
from recon_assets.canonical.types import (
    CIDR_STYLE,
    GEOMETRY,
    INET,
    INTERVAL,
    PRINTABLE,
    VECTOR,
    ZONED_TIME,
    Kind,
    Notation,
    Type,
    engine_type,
    list_of,
)
from recon_assets.engines.catalog import (
    CatalogEntry,
    check_distinct,
    find_table,
    in_schema,
)
from recon_assets.engines.protocol import Column
from recon_assets.engines.sql.dialect import Attribute
from recon_assets.engines.sql.postgresql import large_objects
from recon_assets.engines.sql.postgresql.session import PostgresSession, any_of, identifier, literal
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError

Records = Callable[[str], list[dict[str, Any]]]  # runs a small query

USUAL_TYPES = (
    *("bool", "int2", "int8", "numeric", "numeric(18,2)"),
    *("numeric(38,9)", "float4", "float8", "date", "timestamp"),
    *("timestamptz", "time", "text", "varchar(9)", "char(9)"),
    *("bytea", "uuid", "jsonb"),
)
# A condition on PostgreSQL's `pg_class c`. An extension's view, such as pg_stat_statements,
# describes the server and holds no user data.
IS_AN_EXTENSION_VIEW = """c.relkind = 'v' AND EXISTS (
    SELECT 1 FROM pg_catalog.pg_depend
    WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')"""
# The end of a query for the fields of a composite type in `pg_type`.
FIELDS = """FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum"""

PARTITION = "partition"  # a kind of entry that is read with its parent
_KINDS = {"r": "table", "p": "table", "v": "view", "m": "materialized view", "f": "foreign table"}
_KINDS |= {"S": "sequence", "e": "extension view", PARTITION: PARTITION}
_OLDEST_SERVER = 13  # the first with trim_scale


@dataclass(frozen=True)
class PostgresEntry(CatalogEntry):
    oid: int
    file: int  # the file's number, which TRUNCATE and rewrites change
    lockable: bool
    inherited: bool  # whether it has child tables, which its primary key does not cover
    is_heap: bool  # whether a user who may read all of it can read it by ranges of pages
    is_filled: bool  # false for a materialized view with no data
    printed: str  # its qualified name as PostgreSQL would print it

    @property
    def sql(self) -> str:
        return f"{identifier(self.schema)}.{identifier(self.name)}"


@dataclass(frozen=True)
class PostgresAttribute(Attribute):
    """A column with its domains resolved. For an array, `base` is the type of the elements."""

    size: int | None  # the declared length or precision
    utf8: bool  # whether the server stores text as UTF-8
    byte_ordered: bool  # whether the column's own collation sorts by bytes
    sql_type: str | None = None  # the qualified name of `base`, if the user may use its schema
    version: int = 0  # the server's major version
    to_oids: tuple[large_objects.Path, ...] = ()
    has_foreign_oids: bool = False  # whether its oids may name another database's objects


@dataclass(frozen=True)
class Heap:
    """The size of a table that can be read by page. These pages hold every row of the snapshot."""

    pages: int
    page_bytes: int
    cache_pages: int


@dataclass(frozen=True)
class Definition:
    """What the catalog says of one table's columns and key."""

    attributes: dict[str, PostgresAttribute]
    primary_key: Sequence[str]


def check_version(session: PostgresSession, server: str) -> None:
    if int(session.value("SELECT current_setting('server_version_num')")) < _OLDEST_SERVER * 10_000:
        raise InputError(f"{server} is older than PostgreSQL {_OLDEST_SERVER}.")


def entries(session: PostgresSession) -> list[PostgresEntry]:
    """List every relation that holds rows, and every sequence."""
    found = session.records(f"""
        SELECT n.nspname AS schema, c.relname AS name, pg_table_is_visible(c.oid) AS is_default,
               CASE WHEN c.relispartition THEN '{PARTITION}' WHEN {IS_AN_EXTENSION_VIEW} THEN 'e'
                    ELSE c.relkind::text END AS kind,
               c.oid::int8, c.relfilenode::int8 AS file, c.relispopulated AS is_filled,
               format('%I.%I', n.nspname, c.relname) AS printed,
               c.relkind IN ('r', 'p', 'v') AND has_table_privilege(c.oid, 'SELECT')
                   AND has_schema_privilege(n.oid, 'USAGE') AS lockable,
               c.relkind = 'r' AND c.relhassubclass AS inherited,
               c.relkind = 'r' AND NOT c.relhassubclass AND a.amname = 'heap'
                   AND current_setting('server_version_num')::int >= 140000 AS is_heap
        FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
        LEFT JOIN pg_catalog.pg_am a ON a.oid = c.relam
        WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND c.relpersistence <> 't'
          AND n.nspname NOT IN ('pg_catalog', 'information_schema')
        ORDER BY 3 DESC, 1, 2
    """)
    return [PostgresEntry(kind=_KINDS[row.pop("kind")], **row) for row in found]


def find_entry(listed: Iterable[PostgresEntry], endpoint: Endpoint, database: str) -> PostgresEntry:
    """Find a table in the endpoint's schema, or else on the search path or as `schema.table`."""
    wanted, tables = endpoint.table, [entry for entry in listed if entry.kind != "sequence"]
    if endpoint.schema:
        by_name = in_schema(tables, endpoint.schema, database)
        return find_table(wanted, by_name, f"{database} {endpoint.schema}")
    by_name = in_schema(tables, None, database)
    for entry in tables if "." in (wanted or "") else ():
        if wanted in (entry.sql, entry.printed):
            return entry
        by_name.setdefault(f"{entry.schema}.{entry.name}", entry)
    if wanted and wanted not in by_name:
        wanted = wanted.replace('"', "")
    return find_table(wanted, by_name, database)


def page_sizes(session: PostgresSession) -> tuple[int, int]:
    """Return the bytes in a page, and the pages in the server's cache."""
    [found] = session.records("""
        SELECT current_setting('block_size')::int AS page_bytes, setting::int AS cache_pages
        FROM pg_settings WHERE name = 'shared_buffers'
    """)
    return found["page_bytes"], found["cache_pages"]


def definitions(session: PostgresSession, tables: Iterable[PostgresEntry]) -> dict[int, Definition]:
    """Describe several tables at once, by oid."""
    oids = [table.oid for table in tables]
    own = any_of(oids)
    keys = session.records(f"""
        SELECT conrelid::int8 AS oid, {column_names("conrelid", "conkey")} AS columns
        FROM pg_constraint WHERE conrelid {own} AND contype = 'p'
    """)
    columns = _attributes(session.records, _columns_of(own))
    key_of = {row["oid"]: row["columns"] for row in keys}
    return {oid: Definition(columns[oid], key_of.get(oid, ())) for oid in oids}


def column_names(table: str, numbers: str) -> str:
    """Return SQL for the names of a table's columns, given an array of their numbers."""
    return f"""ARRAY(
        SELECT attname FROM unnest({numbers}) WITH ORDINALITY AS k (number, place)
        JOIN pg_attribute ON attrelid = {table} AND attnum = k.number ORDER BY k.place)"""


def types_within(query: str) -> str:
    """Return a WITH clause for `used`: the types that a query lists, and all that they contain."""
    return f"""WITH RECURSIVE used (oid) AS (
        {query}
        UNION SELECT unnest(ARRAY[typbasetype, typelem] || ARRAY(SELECT atttypid {FIELDS}))
        FROM pg_type JOIN used USING (oid))"""


def query_attributes(
    session: PostgresSession, query: str, label: str
) -> dict[str, PostgresAttribute]:
    """Describe a query's columns. They have types, but no declared length, scale or collation."""
    names = session.table(f"SELECT * FROM {query} LIMIT 0").schema.names
    check_distinct(names, label)
    types = ", ".join(f"pg_typeof({identifier(name)})::oid::int8" for name in names)
    nulls = f"(SELECT) AS one LEFT JOIN (SELECT * FROM {query} LIMIT 0) AS no_rows ON true"
    oids = session.value(f"SELECT ARRAY[{types}]::int8[] FROM {nulls}")
    return typed_attributes(session.records, dict(zip(names, oids, strict=True)))


def table_attributes(records: Records, table: str) -> dict[str, PostgresAttribute]:
    """Describe the columns of the table that this SQL names."""
    found = _attributes(records, _columns_of(f"= {literal(table)}::regclass"))
    return next(iter(found.values()), {})


def typed_attributes(records: Records, oids: Mapping[str, int]) -> dict[str, PostgresAttribute]:
    """Describe columns, given the oid of each one's type by its name."""
    rows = ", ".join(
        f"(0, {number}, {literal(name)}, {oid}::oid, -1, 0::oid)"
        for number, (name, oid) in enumerate(oids.items())
    )
    columns = "attrelid, attnum, attname, atttypid, atttypmod, attcollation"
    return _attributes(records, f"(VALUES {rows}) AS listed ({columns})")[0]


def with_foreign_oids(
    attributes: Mapping[str, PostgresAttribute], relation: str, value: Callable[[str], Any]
) -> Mapping[str, PostgresAttribute]:
    """Mark the oid columns if the relation reads a foreign table. `value` runs a query."""

    def marked(one: PostgresAttribute) -> PostgresAttribute:
        column = replace(one.column, type=replace(one.column.type, may_name_objects=True))
        return replace(one, column=column, has_foreign_oids=True)

    with_oids = {name: marked(one) for name, one in attributes.items() if one.to_oids}
    # Only the plan shows a foreign table that is a partition, or under a view or a query.
    plan = f"EXPLAIN (FORMAT YAML) SELECT * FROM {relation}"
    is_foreign = with_oids and 'Node Type: "Foreign Scan"' in value(plan)
    return {**attributes, **with_oids} if is_foreign else attributes


def _columns_of(condition: str) -> str:
    """Return SQL for the columns of the tables whose oids meet the condition."""
    live = f"attrelid {condition} AND attnum > 0 AND NOT attisdropped"
    return f"(SELECT * FROM pg_attribute WHERE {live}) AS listed"


def _attributes(records: Records, listed: str) -> dict[int, dict[str, PostgresAttribute]]:
    """Describe rows like those of `pg_attribute`, by their table's oid and then by name."""
    extensions = ", ".join(map(literal, ["citext", *OF_EXTENSIONS]))
    amount = f"{MONEY_SAMPLE}::money"
    types = records(f"""
        {types_within(f"SELECT atttypid FROM {listed}")}
        SELECT oid::int8, typname AS name, typtypmod AS modifier, typbasetype::int8 AS domain_of,
               ARRAY(SELECT json_build_array(attname, atttypid::int8) {FIELDS}) AS fields,
               CASE WHEN has_schema_privilege(typnamespace, 'USAGE')
                    THEN format('%s.%I', typnamespace::regnamespace, typname) END AS sql,
               CASE WHEN oid = 'money'::regtype THEN json_build_array(
                    scale({amount}::numeric), {amount}::text, ({amount} * -1)::text) END AS money,
               CASE WHEN typcategory = 'A' THEN typelem::int8 END AS array_of,
               CASE WHEN typtype = 'e' THEN 'enum'
                    WHEN typnamespace = 'pg_catalog'::regnamespace
                      OR (typname IN ({extensions}) AND typtype = 'b') THEN typname::text
                    ELSE '' END AS base
        FROM pg_type JOIN used USING (oid)
    """)
    # Through JSON, because the locale provider has a column only from version 15 on.
    columns = records(f"""
        SELECT attrelid::int8 AS owner, attname AS name, atttypid::int8 AS type,
               atttypmod AS modifier, format_type(atttypid, atttypmod) AS native,
               current_setting('server_encoding') = 'UTF8' AS utf8,
               current_setting('server_version_num')::int / 10000 AS version,
               CASE WHEN collprovider = 'd' THEN (
                        SELECT CASE coalesce(to_json(d) ->> 'datlocprovider', 'c')
                               WHEN 'c' THEN datcollate IN ('C', 'POSIX') WHEN 'b' THEN true END
                        FROM pg_database d WHERE datname = current_database())
                    ELSE collprovider = 'b' OR collprovider = 'c' AND collcollate IN ('C', 'POSIX')
               END AS byte_ordered
        FROM {listed} LEFT JOIN pg_collation c ON c.oid = attcollation ORDER BY attnum
    """)
    by_oid = {row["oid"]: row for row in types}
    has_oids = any(row["base"] == "oid" for row in types)
    has_objects = has_oids and records(large_objects.ANY_EXIST)[0]["found"]
    found = defaultdict[int, dict[str, PostgresAttribute]](dict)
    for row in columns:
        column, base, size, sql_type = resolved(row, by_oid)
        to_oids = tuple(large_objects.paths(row["type"], by_oid))
        if to_oids and has_objects:
            column = replace(column, type=replace(column.type, may_name_objects=True))
        stored = row["utf8"], bool(row["byte_ordered"])
        attribute = PostgresAttribute(
            column, base, size, *stored, sql_type, row["version"], to_oids
        )
        found[row["owner"]][column.name] = _shared(attribute)
    return found


@lru_cache(maxsize=4096)
def _shared(attribute: PostgresAttribute) -> PostgresAttribute:
    """Intern an attribute, since most recur across sides and tables."""
    return attribute


# Fetched as the text that PostgreSQL prints, which is unique to each value.
PRINTED = ("interval", "timetz", "inet", "cidr", "macaddr", "macaddr8", "bit", "varbit")

_TYPES = {
    "bool": Type(Kind.BOOLEAN),
    **dict.fromkeys(("int2", "int4", "int8", "oid"), Type(Kind.INTEGER)),
    **dict.fromkeys(("float4", "float8"), Type(Kind.FLOAT)),
    "numeric": Type(Kind.DECIMAL),
    "date": Type(Kind.DATE),
    "timestamp": Type(Kind.TIMESTAMP, 6),
    "timestamptz": Type(Kind.TIMESTAMP, 6, zoned=True),
    "time": Type(Kind.TIME, 6),
    **dict.fromkeys(
        ("text", "varchar", "bpchar", "name", "char", "enum", "citext"), Type(Kind.TEXT)
    ),
    **dict.fromkeys(("bit", "varbit"), Type(Kind.TEXT)),
    "interval": INTERVAL,
    "timetz": ZONED_TIME,
    "inet": INET,
    "cidr": replace(INET, detail=CIDR_STYLE),
    **dict.fromkeys(("macaddr", "macaddr8"), Type(Kind.TEXT, notation=Notation.MAC)),
    "bytea": Type(Kind.BINARY),
    "uuid": Type(Kind.UUID),
    **dict.fromkeys(("json", "jsonb"), Type(Kind.JSON)),
}
_BOUNDS = {
    **dict.fromkeys(("int4", "int8"), Kind.INTEGER),
    **dict.fromkeys(("ts", "tstz"), Kind.TIMESTAMP),
    "num": Kind.DECIMAL,
    "date": Kind.DATE,
}
OF_EXTENSIONS = {
    "hstore": Type(Kind.JSON, notation=Notation.HSTORE),
    **dict.fromkeys(("vector", "halfvec"), VECTOR),
    **dict.fromkeys(("geometry", "geography"), GEOMETRY),
}
# An array of these types, or of `money`, compares only with an array of the same type.
_SINGLE_TYPES = OF_EXTENSIONS | {
    f"{prefix}{notation}": Type(Kind.TEXT, notation=notation, detail=kind)
    for prefix, kind in _BOUNDS.items()
    for notation in (Notation.RANGE, Notation.MULTIRANGE)
}
_ROUNDED = ("box2d", "box3d")  # PostGIS prints only 15 digits of these
_HEADER = 4  # what PostgreSQL adds to a length or precision in a type modifier


class Resolved(NamedTuple):
    """A column with its domains resolved, and the facts that `PostgresAttribute` keeps."""

    column: Column
    base: str
    size: int | None
    sql_type: str | None


def resolved(row: Mapping[str, Any], types: Mapping[int, Mapping[str, Any]]) -> Resolved:
    """Describe a column, given its row in the catalog and the rows of types by their oids."""
    type_, modifier, depth = types[row["type"]], row["modifier"], 0
    while inner := type_["domain_of"] or type_["array_of"]:
        if type_["domain_of"]:
            modifier = max(modifier, type_["modifier"])
        else:
            depth += 1
        type_ = types[inner]
    base = type_["base"]
    declared, size = _with_modifier(base, modifier)
    declared = declared or (None if depth else _single_type(type_))
    if not declared or depth > 1:
        own = engine_type(f"postgresql {_identity(row['type'], types)}")
        declared = PRINTABLE if type_["name"] in _ROUNDED else own
    elif depth:
        declared = list_of(declared)
    elif declared.notation:
        declared = replace(declared, engine_prints=True)
    room = Capacity() if depth else _capacity(base, declared, size, modifier)
    column = Column(row["name"], declared, row["native"], room)
    return Resolved(column, base, size, type_["sql"])


def capacity_of(base: str, modifier: int) -> Capacity | None:
    """Return what a plain built-in type holds, or None for any other type."""
    declared, size = _with_modifier(base, modifier)
    return _capacity(base, declared, size, modifier) if declared else None


def _with_modifier(base: str, modifier: int) -> tuple[Type | None, int | None]:
    """Return a plain built-in type, and its declared length or precision."""
    if base == "numeric" and modifier >= _HEADER:
        size, scale = divmod(modifier - _HEADER, 1 << 16)
        return Type(Kind.DECIMAL, ((scale & 0x7FF) ^ 0x400) - 0x400), size  # eleven bits, signed
    has_length = modifier >= _HEADER and base in ("varchar", "bpchar")
    return _TYPES.get(base), modifier - _HEADER if has_length else None


def _single_type(type_: Mapping[str, Any]) -> Type | None:
    if type_["money"]:  # whose scale and spelling are those of `lc_monetary`
        scale, *samples = type_["money"]
        return Type(Kind.DECIMAL, scale, notation=Notation.MONEY, detail="\n".join(samples))
    return _SINGLE_TYPES.get(type_["base"])


def _identity(oid: int, types: Mapping[int, Mapping[str, Any]]) -> str:
    """Name a type in full, so that composite types of one name differ if their fields do."""
    type_ = types[oid]
    if inner := type_["domain_of"] or type_["array_of"]:
        return _identity(inner, types) + ("[]" if type_["array_of"] else "")
    fields = (f"{identifier(name)} {_identity(of, types)}" for name, of in type_["fields"])
    return f"{identifier(type_['name'])}({', '.join(fields)})"


def _capacity(base: str, declared: Type, size: int | None, modifier: int) -> Capacity:
    if declared.kind == Kind.INTEGER:
        return capacity.integers(8 * int(base[-1]) if base != "oid" else 32, signed=base != "oid")
    if base == "money":
        highest = (2**63 - 1) // 10 ** (declared.scale or 0)
        return Capacity(-highest, highest, declared.scale)
    if base == "halfvec":
        return Capacity(float_bits=16)
    if declared.kind == Kind.FLOAT:
        return Capacity(float_bits=8 * int(base[-1]))
    if declared.kind == Kind.DECIMAL and size:
        return capacity.decimals(size, declared.scale or 0)
    if declared.kind in (Kind.TIMESTAMP, Kind.TIME):
        return Capacity(fraction=modifier if modifier >= 0 else 6)
    return Capacity(length=size)
