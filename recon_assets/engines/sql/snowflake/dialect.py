"""Snowflake's dialect. It has been run only against a stand-in."""

import os
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from recon_assets.engines.sql.dialect import Relation
from recon_assets.engines.sql.snowflake.forms import CLOCK, DAY, form_of
from recon_assets.engines.sql.warehouse.dialect import TAG, Warehouse, literal
from recon_assets.engines.sql.warehouse.forms import Attribute, Form
from recon_assets.spec.request import Endpoint

# Or the connector would ask each cloud's metadata address where it is running.
os.environ.setdefault("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true")

import snowflake.connector
from snowflake.connector.constants import FIELD_ID_TO_NAME

from recon_assets.engines.sql.snowflake.options import connection_arguments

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

    def table(self, schema: str, name: str) -> Relation[Attribute]:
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
    """Name a column's type. The connector calls each that it does not know FIXED, as DECFLOAT."""
    if (name := str(FIELD_ID_TO_NAME[column.type_code])) != "FIXED":
        return name
    return "UNKNOWN" if column.scale is None else f"NUMBER({column.precision}, {column.scale})"


def _hex(x: str, digits: int) -> str:
    """Spell an integer in two's complement. A number has 38 digits, so the sum cannot overflow."""
    unsigned = f"MOD(CAST({x} AS NUMBER(38, 0)) + {16**digits}, {16**digits})"
    return f"LPAD(TRIM(TO_CHAR({unsigned}, '{'X' * digits}')), {digits}, '0')"
