"""PostgreSQL, MySQL and SQLite over a SQLAlchemy connection.

Each adapter takes its column types, fetch expressions and edge values from the engine's own
module. It adds only the transaction, and the conversion of the driver's values.
"""

import json
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar

import pyarrow as pa

from recon_assets.canonical.cells import Cells
from recon_assets.canonical.types import UNDECLARED, Kind, Notation, Type, own_type
from recon_assets.engines.catalog import file_id
from recon_assets.engines.protocol import Field
from recon_assets.engines.scanning.conversion import read_cells
from recon_assets.engines.sql.dialect import UNTYPED, A, Attribute, ColumnSql, Purpose, Relation
from recon_assets.engines.sql.edge_values import Specimen
from recon_assets.engines.sql.forms import parsed
from recon_assets.engines.sql.mysql import catalog as mysql_catalog
from recon_assets.engines.sql.mysql import expressions as mysql_expressions
from recon_assets.engines.sql.mysql.catalog import MysqlAttribute
from recon_assets.engines.sql.postgresql import catalog, expressions, session
from recon_assets.engines.sql.postgresql.catalog import PostgresAttribute
from recon_assets.engines.sql.sqlalchemy.dialect import (
    ONE_TRANSACTION,
    Location,
    SqlalchemyDialect,
)
from recon_assets.engines.sql.sqlite import table as sqlite
from recon_assets.engines.sql.sqlite.session import identifier as sqlite_identifier
from recon_assets.spec.value_rule import Cast
from recon_assets.support.errors import ReadError

T = TypeVar("T")

_REPEATABLE_READ = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"


class PostgresAdapter(SqlalchemyDialect[PostgresAttribute]):
    """PostgreSQL. Its drivers alter dates, times and JSON, so most values are fetched as text."""

    database_sql = "SELECT current_database()"
    usual_types = catalog.USUAL_TYPES
    # A query's column with one of these notations is compared as an export of it would be.
    _AS_EXPORTS = Notation.PRINTED, Notation.MONEY, Notation.INET, Notation.MAC, Notation.GEOMETRY
    _FREE_TEXT = Kind.TEXT, Kind.JSON, Kind.LIST, Kind.UNSUPPORTED

    def start(self) -> str:
        """Read under a savepoint, which undoes Recon's settings and errors.

        The time zone and the order of a date's parts stay, as the caller's filter may rely on them.
        """
        client = self.client
        if not client.in_callers_transaction:
            client.execute(_REPEATABLE_READ)
        client.execute("SAVEPOINT recon")
        client.run_on_release("ROLLBACK TO SAVEPOINT recon", "RELEASE SAVEPOINT recon")
        settings = {"transaction_read_only": "on", "DateStyle": "ISO", **session.EXACT_VALUES}
        client.execute(
            *(f"SET LOCAL {name} = '{value}'" for name, value in settings.items()),
            *([] if client.is_borrowed else [session.NO_TRANSACTION_TIMEOUT]),
            "SAVEPOINT recon_read",
        )
        client.recovery = ["ROLLBACK TO SAVEPOINT recon_read"]
        return ONE_TRANSACTION

    def objects(self, schema: str | None) -> dict[str, str]:
        own = f"nspname = {session.literal(schema)}" if schema else "pg_table_is_visible(c.oid)"
        views = self.rows(f"""
            SELECT relname FROM pg_catalog.pg_class c
            JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
            WHERE {catalog.IS_AN_EXTENSION_VIEW} AND {own}""")
        return super().objects(schema) | {name: "extension view" for (name,) in views}

    def hidden_tables(self, schema: str | None) -> None:
        return None

    def table_attributes(self, location: Location, sql: str) -> Mapping[str, PostgresAttribute]:
        found = catalog.table_attributes(self._records, sql)
        return catalog.with_foreign_oids(found, sql, self._value)

    def query_attributes(self, sql: str, codes: Mapping[str, Any]) -> dict[str, PostgresAttribute]:
        found = catalog.typed_attributes(self._records, codes)
        marked = catalog.with_foreign_oids(found, sql, self._value)
        return {name: self._in_a_query(attribute) for name, attribute in marked.items()}

    def is_untyped(self, attribute: PostgresAttribute) -> bool:
        declared = attribute.column.type
        is_special = declared.notation or declared.may_name_objects or attribute.base == "bpchar"
        return not (self.location or is_special) and _is_ordinary(attribute)

    def table_id(self, relation: Relation[PostgresAttribute]) -> Hashable:
        """Ask which schema has the table, since each session's temporary tables have their own."""
        [(database, schema, name)] = self.rows(f"""
            SELECT {session.DATABASE_ID}, nspname, relname
            FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
            WHERE c.oid = {session.literal(relation.sql)}::regclass""")
        return database, f"{session.identifier(schema)}.{session.identifier(name)}"

    def column_sql(self, attribute: PostgresAttribute, field: Field) -> ColumnSql[None]:
        typed, column = _typed(attribute, field), attribute.column
        if column.type.element and field.rule.cast == Cast.TEXT:  # as PostgreSQL prints the array
            attribute = _as(attribute, replace(column.type, engine_prints=True))
            typed = field = replace(field, column=attribute.column)
        fetch, arrow = expressions.plain_fetch(attribute, typed), None
        if column.type.kind == Kind.FLOAT:  # a driver would read a `real` as its shortest decimal
            fetch = f"{fetch}::float8"
            arrow = pa.float32() if attribute.base == "float4" else pa.float64()
        elif column.type.kind in self._FREE_TEXT and self._converts_from_utf8:
            fetch, arrow = f"convert_to({fetch}, 'UTF8')", pa.large_string()

        def decode(values: Sequence[Any]) -> Cells:
            if typed is field:
                return read_cells(pa.array(values, arrow), field)
            return read_cells(parsed(values, column.type.kind), field)

        trusted = {str, bytes, float if column.type.kind == Kind.FLOAT else bool}
        return self.checked(column.name, fetch, decode, trusted)

    def specimen(self, attribute: PostgresAttribute, field: Field) -> Specimen[PostgresAttribute]:
        if self._converts_from_utf8:  # the connection could not send the Unicode edge values
            attribute = replace(attribute, utf8=False)
        return expressions.specimen(attribute, _typed(attribute, field))

    def edge_relation(
        self, specimens: Mapping[str, Specimen[PostgresAttribute]], rows: int
    ) -> Relation[PostgresAttribute]:
        return expressions.edge_relation(specimens, rows)

    @cached_property
    def _converts_from_utf8(self) -> bool:
        """True if text would be sent in a narrower encoding, which can merge two characters."""
        server, client = (f"current_setting('{end}_encoding')" for end in ("server", "client"))
        return bool(self._value(f"SELECT {server} = 'UTF8' AND {client} <> 'UTF8'"))

    def _in_a_query(self, attribute: PostgresAttribute) -> PostgresAttribute:
        declared = attribute.column.type
        is_labels = declared.element and attribute.base in ("enum", "citext")
        if (is_labels or declared.notation in self._AS_EXPORTS) and not declared.may_name_objects:
            return replace(_as(attribute, Type(Kind.TEXT)), base="")  # which is fetched as printed
        return attribute

    def _value(self, sql: str) -> Any:
        return self.rows(sql)[0][0]

    def _records(self, sql: str) -> list[dict[str, Any]]:
        return list(json.loads(self._value(session.as_json(sql))))


class MysqlAdapter(SqlalchemyDialect[MysqlAttribute]):
    """MySQL and MariaDB. Values are fetched as bytes, which is how Recon's own client gets them."""

    has_schemas = False
    database_sql = "SELECT database()"
    key_type, usual_types = "SIGNED", mysql_catalog.USUAL_TYPES
    # These modes refuse the edge values that are zero dates, or pad a CHAR with spaces.
    _MODES_OFF = "NO_ZERO_DATE", "NO_ZERO_IN_DATE", "TRADITIONAL", "PAD_CHAR_TO_FULL_LENGTH"

    def start(self) -> str:
        client = self.client
        saved = "SELECT @@time_zone, @@sql_select_limit, @@sql_mode LIMIT 1"
        [(zone, limit, modes)] = self.rows(saved)
        kept = ",".join(mode for mode in modes.split(",") if mode not in self._MODES_OFF)
        change = "SET time_zone = '{}', sql_select_limit = {}, sql_mode = '{}'".format
        client.execute(change("+00:00", 2**64 - 1, kept))
        client.run_on_release(change(zone, limit, modes))
        if not client.in_callers_transaction:  # which START TRANSACTION would commit
            client.execute(
                _REPEATABLE_READ, "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"
            )
        return ONE_TRANSACTION

    def rows(self, sql: str, purpose: Purpose = Purpose.SCAN) -> list[tuple[Any, ...]]:
        """Decode the catalog's text, which some connections return as bytes."""
        return [
            tuple(v.decode(errors="surrogateescape") if isinstance(v, bytes) else v for v in row)
            for row in super().rows(sql)
        ]

    def hidden_tables(self, schema: str | None) -> str | None:
        if not (schema := schema or self.client.dialect.default_schema_name):
            return super().hidden_tables(schema)
        return mysql_catalog.hidden_tables(self.rows, schema)

    def primary_key(self, location: Location, sql: str) -> list[str]:
        """Ask the server, since SQLAlchemy's reflection warns of each type that it lacks."""
        return [row[4] for row in self.rows(f"SHOW INDEX FROM {sql}") if row[2] == "PRIMARY"]

    def table_attributes(self, location: Location, sql: str) -> dict[str, MysqlAttribute]:
        """Read a BOOLEAN, a SET and MariaDB's JSON as they are stored. Digests depend on that."""
        self._check_every_column_is_granted(sql)
        found = mysql_catalog.attributes(self.rows, sql)
        for name, attribute in found.items():
            if attribute.column.type.kind == Kind.BOOLEAN:
                found[name] = _as(attribute, Type(Kind.INTEGER))
            elif attribute.column.type.notation == Notation.SET:
                found[name] = _as(attribute, Type(Kind.TEXT))
        return found

    def query_attributes(self, sql: str, codes: Mapping[str, Any]) -> dict[str, MysqlAttribute]:
        """Take each type at its widest, since drivers do not all report sizes.

        BIT, JSON and geometries are read as the bytes or text that a driver gives.
        """
        natives = {}
        for name, code in codes.items():
            native = mysql_catalog.NATIVE_OF_CODE.get(code, "")
            if native.startswith(("bit", "json", "geometry")):
                native = "longtext" if native == "json" else "longblob"
            natives[name] = native.format(scale=30 if native.startswith("decimal") else 6)
        return mysql_catalog.query_attributes(self.rows, sql, natives)

    def is_untyped(self, attribute: MysqlAttribute) -> bool:
        return not self.location and attribute.base != "time" and _is_ordinary(attribute)

    def table_id(self, relation: Relation[MysqlAttribute]) -> Hashable:
        [(current, version)] = self.rows("SELECT DATABASE(), VERSION()")
        schema, name = self.location or (None, "")
        table = ".".join(map(mysql_catalog.identifier, (schema or current, name)))
        if str(self.rows(f"SHOW CREATE TABLE {table}")[0][1]).startswith("CREATE TEMPORARY"):
            return None
        server = mysql_catalog.running_server_id(self.rows, is_mariadb="MariaDB" in version)
        return server and (server, table)

    def column_sql(self, attribute: MysqlAttribute, field: Field) -> ColumnSql[None]:
        typed, column = _typed(attribute, field), attribute.column
        own, kind, guard = mysql_expressions.column_sql(attribute, typed), column.type.kind, None
        if kind == Kind.FLOAT:
            fetch = own.fetch
        elif kind in (Kind.BINARY, Kind.LIST, Kind.JSON) or (
            kind == Kind.TEXT and attribute.charset
        ):
            fetch = f"CAST({own.fetch} AS BINARY)"
            guard = f"OCTET_LENGTH({own.fetch}) < @@max_allowed_packet"  # or the cast may cut it
        else:  # MariaDB would cast a UUID or an address straight to its stored bytes
            fetch = f"CAST(CAST({own.fetch} AS CHAR CHARACTER SET utf8mb4) AS BINARY)"

        def decode(values: Sequence[Any]) -> Cells:
            if typed is not field:
                return read_cells(parsed(values, kind), field)
            if kind == Kind.FLOAT:
                values = [None if value is None else repr(value) for value in values]
            return own.decode(pa.array(values, pa.large_binary()))

        trusted = {float if kind == Kind.FLOAT else bytes}
        return self.checked(column.name, fetch, decode, trusted, guard)

    def specimen(self, attribute: MysqlAttribute, field: Field) -> Specimen[MysqlAttribute]:
        return mysql_expressions.specimen(attribute, _typed(attribute, field))

    def edge_relation(
        self, specimens: Mapping[str, Specimen[MysqlAttribute]], rows: int
    ) -> Relation[MysqlAttribute]:
        return mysql_expressions.edge_relation(specimens, rows)

    def _check_every_column_is_granted(self, table: str) -> None:
        """Raise `ReadError` unless the catalog lists every column. It hides those not granted."""
        self.rows(f"SELECT * FROM {table} LIMIT 0")
        try:  # this needs a grant on the whole table, and so covers its invisible columns
            self.rows(f"SHOW CREATE TABLE {table}")
        except ReadError as refusal:
            if "SHOW VIEW" not in refusal.reason:  # a view has no invisible columns
                raise


class SqliteAdapter(SqlalchemyDialect[Attribute]):
    """SQLite. The driver returns each value as it is stored, so there is nothing to prove."""

    has_schemas = False
    temporary_schema = "temp"  # or reflection would describe a lasting table of the same name
    database_sql = "SELECT coalesce(nullif(file, ''), 'in memory') FROM pragma_database_list"

    def start(self) -> str:
        if not self.client.in_callers_transaction:
            self.client.execute("BEGIN")
            self.client.run_on_release("ROLLBACK")  # the driver may not know of this transaction
        return ONE_TRANSACTION

    def hidden_tables(self, schema: str | None) -> None:
        return None

    def table_attributes(self, location: Location, sql: str) -> dict[str, Attribute]:
        columns, _ = sqlite.describe(self.rows, location[1], location[0] or "main")
        return {column.name: Attribute(column, column.native) for column in columns}

    def query_attributes(self, sql: str, codes: Mapping[str, Any]) -> dict[str, Attribute]:
        return {name: Attribute(sqlite.column_of(name, ""), "") for name in codes}

    def is_untyped(self, attribute: Attribute) -> bool:
        return attribute.column.type == UNDECLARED

    def table_id(self, relation: Relation[Attribute]) -> Hashable:
        schema, name = self.location or (None, "")
        files = dict(self.rows("SELECT name, file FROM pragma_database_list"))
        file = file_id(files.get(schema or "main"))
        return file and (file, name)

    def inspect(self, ask: Callable[[Any], T]) -> T:
        with self._unaltered_text():
            return super().inspect(ask)

    def rows(self, sql: str, purpose: Purpose = Purpose.SCAN) -> list[tuple[Any, ...]]:
        with self._unaltered_text():
            return super().rows(sql)

    def stream(self, sql: str, batch_bytes: int, purpose: Purpose) -> Generator[Sequence[Any]]:
        with closing(super().stream(sql, batch_bytes, purpose)) as batches:
            yield from iter(self._unaltered_text()(lambda: next(batches, ())), ())

    def column_sql(self, attribute: Attribute, field: Field) -> ColumnSql[None]:
        # A plus changes no value. It hides the declared type, by which sqlite3 picks a converter.
        name, decode = attribute.column.name, partial(read_cells, field=field)
        return self.checked(name, f"+{sqlite_identifier(name)}", decode, {int, float, str, bytes})

    def specimen(self, attribute: Attribute, field: Field) -> None:
        return None

    @contextmanager
    def _unaltered_text(self) -> Iterator[None]:
        """Set aside the caller's `text_factory`, which could alter text."""
        driver = self.client.driver
        if (factory := getattr(driver, "text_factory", str)) is not str:
            driver.text_factory = str
        try:
            yield
        finally:
            if factory is not str:
                driver.text_factory = factory


def _typed(attribute: Attribute, field: Field) -> Field:
    """Return the field to fetch by. An untyped column is fetched as the type that it really has."""
    if field.column.type != UNTYPED:
        return field
    return Field(attribute.column, own_type(attribute.column.type))


def _is_ordinary(attribute: Attribute) -> bool:
    """Return True if a built-in Python class holds the column's values as they are."""
    column = attribute.column
    is_compound = column.type.kind in (Kind.JSON, Kind.LIST, Kind.UNSUPPORTED)
    return not is_compound and column.capacity.float_bits != 32


def _as(attribute: A, declared: Type) -> A:
    return replace(attribute, column=replace(attribute.column, type=declared))
