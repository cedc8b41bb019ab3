"""The engine for Snowflake. It has been run only against a stand-in."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from recon_assets.canonical import capacity
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.connections.options import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    PROTOCOL,
    TEXT,
    TLS_SWITCHES,
    Syntax,
    UrlOption,
)
from recon_assets.engines.connections.urls import Url
from recon_assets.engines.sql import forms
from recon_assets.engines.sql.dialect import Relation
from recon_assets.engines.sql.edge_values import NOT_FINITE_IN_SHORT
from recon_assets.engines.sql.forms import Form, FormAttribute
from recon_assets.engines.sql.table import SqlTable, prove_types
from recon_assets.engines.sql.warehouse.database import WarehouseDatabase
from recon_assets.engines.sql.warehouse.dialect import TAG, Warehouse, literal
from recon_assets.spec.request import Endpoint

# Without this, the connector asks each cloud's metadata address where it runs.
os.environ.setdefault("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")

import snowflake.connector
from snowflake.connector.connection import DEFAULT_CONFIGURATION
from snowflake.connector.constants import FIELD_ID_TO_NAME

_SESSION = {
    "QUERY_TAG": TAG,
    "TIMEZONE": "UTC",
    "ROWS_PER_RESULTSET": 0,
    "QUOTED_IDENTIFIERS_IGNORE_CASE": False,
    "CLIENT_TELEMETRY_ENABLED": False,
}


class Snowflake(Warehouse):
    """The SQL dialect for Snowflake."""

    lost = (snowflake.connector.OperationalError,)
    usual_types = (
        *("BOOLEAN", "NUMBER(38,0)", "NUMBER(18,2)", "NUMBER(38,9)", "DOUBLE"),
        *("DATE", "TIMESTAMP_NTZ", "TIMESTAMP_LTZ", "TIMESTAMP_TZ", "TIME"),
        *("VARCHAR", "BINARY"),
    )
    key_type = "NUMBER(18,0)"

    def connect(self, endpoint: Endpoint) -> None:
        given = connection_arguments(endpoint.location)
        self._connection = snowflake.connector.connect(**given, session_parameters=dict(_SESSION))
        self.schema = given.get("schema", "PUBLIC")

    def disconnect(self) -> None:
        self._connection.close()

    def run(self, sql: str) -> Iterator[pa.RecordBatch]:
        cursor = self._connection.cursor()
        cursor.execute(sql)
        for part in cursor.get_result_batches() or ():
            yield from part.to_arrow().to_batches() if part.rowcount else ()

    def cancel(self) -> None:
        session = int(self._connection.session_id)
        self._connection.cursor().execute(f"SELECT SYSTEM$CANCEL_ALL_QUERIES({session})")

    def schemas(self) -> list[str]:
        own = "catalog_name = CURRENT_DATABASE() AND UPPER(schema_name) <> 'INFORMATION_SCHEMA'"
        found = self.rows(f"SELECT schema_name FROM information_schema.schemata WHERE {own}")
        return [name for (name,) in found]

    def objects(self, schema: str) -> dict[str, str]:
        kind = "CASE table_type WHEN 'BASE TABLE' THEN 'table' ELSE LOWER(table_type) END"
        own = f"table_catalog = CURRENT_DATABASE() AND table_schema = {literal(schema)}"
        return dict(
            self.rows(f"SELECT table_name, {kind} FROM information_schema.tables WHERE {own}")
        )

    def table(self, schema: str, name: str) -> Relation[FormAttribute]:
        def version() -> tuple[str, str]:
            [(now,)] = self.rows(f"SELECT TO_VARCHAR(CURRENT_TIMESTAMP(), '{DAY} {CLOCK}')")
            moment = f"CAST(TO_TIMESTAMP_LTZ({literal(now)}, '{DAY} {CLOCK}') AS TIMESTAMP_LTZ)"
            return f"AT (TIMESTAMP => {moment})", f"as of {now} UTC"

        return self.pinned(f"{self.quote(schema)}.{self.quote(name)}", version)

    def native_columns(self, relation: str) -> list[tuple[str, str]]:
        query = f"SELECT * FROM {relation} LIMIT 0"
        columns = self.call(lambda: self._connection.cursor().execute(query).description)
        return [(column.name, _native(column)) for column in columns]

    def form(self, native: str) -> Form:
        return form_of(native)

    def word(self, x: str) -> str:
        return _hex(x, 16)

    def length(self, x: str) -> str:
        return _hex(x, 8)

    def body(self, x: str) -> str:
        return f"COALESCE(HEX_ENCODE({x}), '')"

    def long_value(self, x: str) -> str:
        return f"TO_BINARY(SHA2({x}, 256), 'UTF-8')"

    def joined(self, rows: str, totals: list[str], keys: list[str], cells: list[str]) -> str:
        key = ", ".join(keys)
        lanes = (f"LISTAGG({c}, '') WITHIN GROUP (ORDER BY {key}) AS {c}_lane" for c in cells)
        listed = ", ".join([*totals, f"COUNT(DISTINCT {key}) AS distinct_keys", *lanes])
        return f"SELECT {listed} FROM {rows} GROUP BY recon_range"

    def digest(self, lane: str) -> str:
        return f"SHA2(TO_BINARY({lane}, 'HEX'), 256)"

    def numbers(self, count: int) -> str:
        digits = ", ".join(f"({n})" for n in range(100))
        both = ", ".join(f"(VALUES {digits}) AS {name} (d)" for name in ("high", "low"))
        return f"SELECT 100 * high.d + low.d AS m FROM {both} WHERE 100 * high.d + low.d < {count}"


def _native(column: Any) -> str:
    """Name a column's type. The connector reports an unknown type, such as DECFLOAT, as FIXED."""
    if (name := str(FIELD_ID_TO_NAME[column.type_code])) != "FIXED":
        return name
    return "UNKNOWN" if column.scale is None else f"NUMBER({column.precision}, {column.scale})"


def _hex(x: str, digits: int) -> str:
    """Spell an integer in two's complement. A number has 38 digits, so the sum cannot overflow."""
    unsigned = f"MOD(CAST({x} AS NUMBER(38, 0)) + {16**digits}, {16**digits})"
    return f"LPAD(TRIM(TO_CHAR({unsigned}, '{'X' * digits}')), {digits}, '0')"


# Types


# Keys are ordered and counted by `value`, and bytes have no collation.
_TEXT = Form(Type(Kind.TEXT), parse="{0}", value="TO_BINARY({0}, 'UTF-8')")
# Text is always read in a stated format, since an account can set its own for casts.
DAY, CLOCK = "YYYY-MM-DD", "HH24:MI:SS.FF9"
SIGNED_DAY = "UUUU-MM-DD"  # only UUUU gives a year BC as negative


def form_of(native: str) -> Form:
    """Return a type's form. Snowflake's plain casts to text keep only part of a time's fraction."""
    name, parse = native.partition("(")[0], f"CAST({{0}} AS {native})"
    match name:
        case "NUMBER":
            precision, scale = forms.sizes(native)
            declared = Type(Kind.DECIMAL, scale) if scale else Type(Kind.INTEGER)
            room = capacity.decimals(precision, scale)
            return Form(declared, room, parse, "CAST({0} AS VARCHAR)", value="{0}")
        case "BOOLEAN":
            return forms.boolean(parse, "CAST({0} AS INTEGER)")
        case "REAL":  # no function gives a float's bits, so it is fetched
            return forms.floating(64, "CAST({0} AS DOUBLE)", None, NOT_FINITE_IN_SHORT)
        case "DATE":
            days = "DATEDIFF(day, DATE_FROM_PARTS(1970, 1, 1), {0})"
            return forms.date(f"TO_DATE({{0}}, '{DAY}')", days)
        case "TIMESTAMP_NTZ" | "TIMESTAMP_LTZ" | "TIMESTAMP_TZ":
            is_zoned, room = name != "TIMESTAMP_NTZ", Capacity(fraction=9)
            x = "CONVERT_TIMEZONE('UTC', {0})" if is_zoned else "{0}"
            text = f"TO_VARCHAR({x}, '{SIGNED_DAY} {CLOCK}')"
            declared, ticks = (
                Type(Kind.TIMESTAMP, 6, zoned=is_zoned),
                "DATE_PART(epoch_nanosecond, {0})",
            )
            return Form(declared, room, f"TO_{name}({{0}}, '{DAY} {CLOCK}')", text, value=ticks)
        case "TIME":
            parse, text = f"TO_TIME({{0}}, '{CLOCK}')", f"TO_VARCHAR({{0}}, '{CLOCK}')"
            return Form(Type(Kind.TIME, 6), Capacity(fraction=9), parse, text)
        case "TEXT":
            return _TEXT
        case "BINARY":
            return Form(Type(Kind.BINARY), parse="TO_BINARY({0}, 'HEX')", value="{0}")
    return forms.UNSUPPORTED  # a VARIANT too, as its floats may be printed with too few digits


# URLs


# These would replace the session whose settings Recon pins, or one of those settings.
_OF_THE_SESSION = {"session_id", "session_token", "master_token", "external_session_id", "timezone"}


def _typed(name: str) -> UrlOption | None:
    """Return the option for one of the connector's parameters, by the types that it declares."""
    if name not in DEFAULT_CONFIGURATION or name in _OF_THE_SESSION:
        return None
    _, declared = DEFAULT_CONFIGURATION[name]
    types = declared if isinstance(declared, tuple) else (declared,)
    by_type = {bool: BOOLEAN, int: INTEGER, float: NUMBER, str: TEXT}
    return next((option for kind, option in by_type.items() if kind in types), None)


_SYNTAX = Syntax(
    {
        **TLS_SWITCHES,
        "protocol": PROTOCOL,
        "insecure_mode": UrlOption(BOOLEAN.parse, BOOLEAN.expected, same_as="disable_ocsp_checks"),
        "workload_identity_provider": TEXT,  # which the connector converts itself
    },
    has_https=True,
    others=_typed,
    advice="It has the connector's parameters, such as warehouse, but no session settings.",
)


def connection_arguments(location: str) -> dict[str, Any]:
    url = Url.parse(location)
    server, options = url.server(), _SYNTAX.read(url)
    database, _, schema = (server.database or "").partition("/")
    place: dict[str, Any] = {"account": server.host}
    if server.port or "snowflakecomputing." in (server.host or ""):
        account = (server.host or "").partition(".")[0]
        place = {"host": server.host, "port": server.port or 443, "account": account}
    given = {
        **place,
        "protocol": "http" if options.tls is False else "https",
        "user": server.user,
        "password": server.password,
        "database": database,
        "schema": schema,
        **options.values,
    }
    return {name: value for name, value in given.items() if value not in (None, "")}


open_table = partial(SqlTable, Snowflake)
open_database = partial(WarehouseDatabase, Snowflake)


prove = partial(prove_types, Snowflake)
