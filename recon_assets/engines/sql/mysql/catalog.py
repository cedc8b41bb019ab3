"""Describes a table or a query from MySQL's catalog, and maps its types to logical types."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from recon_assets.canonical import capacity
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import GEOMETRY, INET, MARIADB_STYLE, VECTOR, Kind, Notation, Type
from recon_assets.engines.catalog import CatalogEntry, find_schema, find_table, made_up_name
from recon_assets.engines.protocol import Column
from recon_assets.engines.sql.clauses import quoted
from recon_assets.engines.sql.dialect import Attribute
from recon_assets.spec import names
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError, ReadError, RetryableReadError

if TYPE_CHECKING:
    from recon_assets.engines.sql.mysql.session import MysqlSession

Run = Callable[[str], Sequence[Sequence[Any]]]  # gives the rows of a statement
USUAL_TYPES = (
    *("SIGNED", "UNSIGNED", "DECIMAL(18,2)", "DECIMAL(65,30)", "FLOAT"),
    *("DOUBLE", "DATE", "DATETIME(6)", "TIME(6)", "CHAR(9)"),
    *("BINARY",),
)
_NO_SUCH_TABLE = re.compile(r"\W*1146\b")  # MySQL's code, with which a driver's message starts

_EMPTY_LABEL = re.compile(r"\w+\((?:'(?:[^']|'')*+',)*''[,)]")  # of an enum or a set
_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
_TEXTS = ("char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum", "set")
_KINDS = {
    **dict.fromkeys((*_BITS, "year", "bit"), Kind.INTEGER),
    **dict.fromkeys(("float", "double"), Kind.FLOAT),
    **dict.fromkeys(("datetime", "timestamp"), Kind.TIMESTAMP),
    **dict.fromkeys(_TEXTS, Kind.TEXT),
    **dict.fromkeys(
        ("binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob"), Kind.BINARY
    ),
    **{name: Kind(name) for name in ("decimal", "date", "time", "json", "uuid")},
}
_SHAPES = ("point", "linestring", "polygon")
_SPATIAL = (
    *_SHAPES,
    *(f"multi{s}" for s in _SHAPES),
    "geometry",
    "geomcollection",
    "geometrycollection",
)
_WITH_NOTATION = {
    **dict.fromkeys(_SPATIAL, GEOMETRY),
    **dict.fromkeys(("inet4", "inet6"), replace(INET, detail=MARIADB_STYLE, engine_prints=True)),
    "vector": VECTOR,
    "year": Type(Kind.INTEGER, notation=Notation.YEAR),
}
_SET = Type(Kind.TEXT, notation=Notation.SET, engine_prints=True)
_NOT_TABLES = {"VIEW": "view", "SYSTEM VIEW": "view", "SEQUENCE": "sequence"}
# By the protocol's type codes. This module serves any driver, so it does not import PyMySQL's.
NATIVE_OF_CODE = {1: "tinyint", 2: "smallint", 9: "mediumint", 3: "int", 8: "bigint", 13: "year"}
NATIVE_OF_CODE |= {246: "decimal(65,{scale})", 4: "float", 5: "double", 16: "bit({length})"}
NATIVE_OF_CODE |= {10: "date", 11: "time({scale})", 12: "datetime({scale})", 245: "json"}
NATIVE_OF_CODE |= {7: "timestamp({scale})", 255: "geometry", 242: "vector"}
_UNSIGNED = 32  # a flag of a result's column


@dataclass(frozen=True)
class MysqlEntry(CatalogEntry):
    storage: str | None  # the storage engine. A view has none.
    transactional: bool
    size: int | None  # in bytes, as last estimated

    @property
    def sql(self) -> str:
        return f"{identifier(self.schema)}.{identifier(self.name)}"


@dataclass(frozen=True)
class MysqlAttribute(Attribute):
    collation: str | None

    @property
    def charset(self) -> str | None:
        return self.collation and self.collation.partition("_")[0]

    @property
    def has_empty_label(self) -> bool:
        return self.base == "enum" and bool(_EMPTY_LABEL.match(self.column.native))


class IndexColumn(NamedTuple):
    """One row of SHOW INDEX."""

    column: str  # None for an expression
    expression: str
    prefix: int | None
    unique: bool
    kind: str
    hidden: bool


def identifier(name: str) -> str:
    return quoted(name, "`")


def database_of(session: "MysqlSession", endpoint: Endpoint) -> str:
    """Return the database that the endpoint's schema names, or else the URL's."""
    if endpoint.schema:
        listed = session.records("SELECT schema_name FROM information_schema.schemata")
        return find_schema(endpoint.schema, [name for (name,) in listed], session.name)
    if not session.database:
        raise InputError(f"Name a database in the URL, as in {session.name.rstrip('/')}/sales.")
    return str(session.database)


def entries(session: "MysqlSession", schema: str) -> dict[str, MysqlEntry]:
    """List a database's objects, with the kind that `table_type` gives.

    The storage engine does not show the kind: a damaged table has no engine, just like a view.
    """
    found = session.records(
        "SELECT t.table_schema, t.table_name, t.table_type, t.engine, e.transactions = 'YES', "
        "t.data_length "
        "FROM information_schema.tables t LEFT JOIN information_schema.engines e USING (engine) "
        "WHERE t.table_schema = %s ORDER BY 2",
        schema,
    )
    return {
        name: MysqlEntry(own, name, _kind(type_), own == session.database, *storage)
        for own, name, type_, *storage in found
    }


def every_entry(session: "MysqlSession") -> list[CatalogEntry]:
    """List the objects of every database on the server, except the system databases."""
    found = session.records(
        "SELECT table_schema, table_name, table_type FROM information_schema.tables "
        "WHERE table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')"
    )
    return [CatalogEntry(schema, name, _kind(type_), False) for schema, name, type_ in found]


def find_entry(session: "MysqlSession", endpoint: Endpoint) -> MysqlEntry:
    """Look the name up as `table` in the endpoint's database, or as `database.table`."""

    def tables(schema: str) -> dict[str, MysqlEntry]:
        return {name: e for name, e in entries(session, schema).items() if e.kind != "sequence"}

    wanted = endpoint.table
    schema, _, table = (wanted or "").replace("`", "").partition(".")
    has_database = session.database or endpoint.schema
    own = tables(database_of(session, endpoint)) if has_database or not table else {}
    if table and not endpoint.schema and not names.matches(str(wanted), own):
        return find_table(table, tables(schema), f"{session.name} {schema}")
    return find_table(wanted, own, f"{session.name} {endpoint.schema or ''}".rstrip())


def _kind(table_type: str | bytes) -> str:
    return _NOT_TABLES.get(as_text(table_type), "table")


def attributes(run: Run, table: str, created: str = "") -> dict[str, MysqlAttribute]:
    """Describe a table's columns. Its CREATE statement, if given, shows MariaDB's JSON columns."""
    described = run(f"SHOW FULL COLUMNS FROM {table}")

    def native(name: str, declared: str) -> str:
        """Return the column's type. MariaDB stores JSON as text with a CHECK constraint."""
        spellings = identifier(name), quoted(name, '"')
        return "json" if any(f"CHECK (json_valid({x}))" in created for x in spellings) else declared

    return {
        name: attribute(name, native(name, as_text(declared)), collation)
        for name, declared, collation, *_ in described
    }


def query_attributes(run: Run, query: str, natives: Mapping[str, str]) -> dict[str, MysqlAttribute]:
    """Describe a query's columns, given each one's type by name. A string's type is empty."""
    # The protocol gives the character set that text is sent in, and not the one it is kept in.
    # MySQL refuses the MAX of a geometry or a vector, so only strings are asked about.
    asked = ", ".join(
        "NULL" if native else f"COLLATION(MAX({identifier(name)}))"
        for name, native in natives.items()
    )
    [(*collations, _)] = run(f"SELECT {asked}, COUNT(*) FROM {query} WHERE false")
    return {
        name: attribute(name, native or ("longblob" if kept == "binary" else "longtext"), kept)
        for (name, native), kept in zip(natives.items(), collations, strict=True)
    }


def index_parts(session: "MysqlSession", entry: MysqlEntry) -> dict[str, list[IndexColumn]]:
    """Return the parts of each index in order, by the index's name."""
    indexes = defaultdict(list)
    for row in session.records(f"SHOW INDEX FROM {entry.sql}") if entry.storage else ():
        _, repeats, index, _, column, _, _, prefix, _, _, kind, _, _, shown, sql, *_ = *row, "", ""
        hidden = shown == ("YES" if session.is_mariadb else "NO")  # `Ignored`, or `Visible`
        part = IndexColumn(column, as_text(sql or ""), prefix, not int(repeats), kind, hidden)
        indexes[index].append(part)
    return indexes


def unique_indexes(indexes: Mapping[str, Sequence[IndexColumn]]) -> dict[str, list[str]]:
    """Return the columns of each visible, unique B-tree index that is not a prefix index."""
    return {
        index: [part.column for part in parts]
        for index, parts in indexes.items()
        if all(
            p.column and p.unique and p.kind == "BTREE" and not p.prefix and not p.hidden
            for p in parts
        )
    }


def hidden_tables(run: Run, schema: str) -> str | None:
    """Say why MySQL may hide tables of a database, or return None if it lists them all.

    No grant is parsed, so roles, wildcards and revokes count as they do for the server. A user who
    is told that a made-up table does not exist would be told of any table that does.
    """
    database = identifier(schema)

    def is_told_of_any_table(statement: str) -> bool:
        try:
            run(f"{statement} {database}.`{made_up_name()}`")
        except RetryableReadError:
            raise
        except ReadError as error:
            return bool(_NO_SUCH_TABLE.match(error.state or error.reason))
        return False

    if is_told_of_any_table("SELECT 1 FROM"):
        return None
    # Any other privilege on all tables lists them too. MariaDB also answers for GRANT OPTION alone,
    # which lists none.
    if is_told_of_any_table("SHOW CREATE TABLE") and "GRANT OPTION" not in str(run("SHOW GRANTS")):
        return None
    return (
        "MySQL lists only the tables that a user has a privilege on, and this user lacks SELECT "
        f"on {database}.*"
    )


def server_id(run: Run, *, is_mariadb: bool) -> str:
    """Return `server_uuid`, or for MariaDB, which has none, the host, port and data folder."""
    parts = "@@hostname, @@port, @@datadir" if is_mariadb else "@@server_uuid"
    return " ".join(map(str, run(f"SELECT {parts}")[0]))


def running_server_id(run: Run, *, is_mariadb: bool) -> str | None:
    """Return the server's id with its start time, since a clone can have the same id."""
    schema = "information_schema" if is_mariadb else "performance_schema"
    started = run(
        f"SELECT UNIX_TIMESTAMP() - CAST(VARIABLE_VALUE AS SIGNED) FROM {schema}.global_status "
        "WHERE VARIABLE_NAME = 'Uptime'"
    )
    return f"{server_id(run, is_mariadb=is_mariadb)} {started[0][0]}" if started else None


def as_text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def native_of(field: Any) -> str:
    """Return the type of a result's column as PyMySQL describes it, or nothing for a string."""
    native = NATIVE_OF_CODE.get(field.type_code, "").format(scale=field.scale, length=field.length)
    return f"{native} unsigned" if native in _BITS and field.flags & _UNSIGNED else native


def attribute(name: str, native: str, collation: str | None) -> MysqlAttribute:
    base = re.split(r"[ (]", native)[0]
    kind = _KINDS.get(base, Kind.UNSUPPORTED)
    sizes = re.match(r"\w+\(([0-9]+)(?:,([0-9]+))?\)", native)
    size, scale = map(int, sizes.groups("0")) if sizes else (0, 0)
    declared, room = _WITH_NOTATION.get(base, Type(kind)), Capacity(length=size or None)
    if base == "set" and not _EMPTY_LABEL.match(native):  # with one, '' is ambiguous
        declared = _SET
    elif base == "vector":
        room = Capacity()
    elif base in _BITS:
        room = capacity.integers(_BITS[base], signed="unsigned" not in native)
        declared = Type(Kind.BOOLEAN) if native == "tinyint(1)" else declared  # MySQL's BOOLEAN
    elif base == "bit":  # a number, or the digits that other engines print for a bit string
        declared = Type(kind, readable_as=frozenset({Kind.TEXT}))
        room = Capacity(0, 2**size - 1, 0, length=size)
    elif base == "year":
        room = Capacity(0, 2155, 0)
    elif kind == Kind.DECIMAL:
        declared, room = Type(kind, scale), capacity.decimals(size, scale)
    elif kind == Kind.FLOAT:
        room = Capacity(float_bits=32 if base == "float" else 64)
    elif kind in (Kind.TIMESTAMP, Kind.TIME):
        declared = Type(kind, 6, zoned=base == "timestamp")
        room = Capacity(1970, 2038, size) if declared.zoned else Capacity(fraction=size)
    return MysqlAttribute(Column(name, declared, native, room), base, collation)
