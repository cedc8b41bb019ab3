"""ClickHouse's dialect: its catalog, and the SQL of its checksums."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from recon_assets.engines.catalog import CANNOT_TELL
from recon_assets.engines.connections.urls import scheme_of
from recon_assets.engines.sql.clickhouse.clients import Client, InProcess, OverHttp, http_client
from recon_assets.engines.sql.clickhouse.settings import (
    check_row_policies,
    check_session,
    overrides,
)
from recon_assets.engines.sql.clickhouse.types import form_of
from recon_assets.engines.sql.dialect import Relation
from recon_assets.engines.sql.forms import Form, FormAttribute
from recon_assets.engines.sql.table import SqlTable, prove_types
from recon_assets.engines.sql.warehouse.database import WarehouseDatabase
from recon_assets.engines.sql.warehouse.dialect import (
    TAG,
    UNPINNED,
    Warehouse,
    literal,
)
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import ReadError, RetryableReadError

_USUAL_TYPES = (
    *("Bool", "Int64", "UInt64", "Int256", "Decimal(18,2)"),
    *("Decimal(38,9)", "Float32", "Float64", "Date", "Date32"),
    *("DateTime", "DateTime64(6)", "DateTime64(9)", "String", "FixedString(16)"),
    *("UUID",),
)

_MERGING = re.compile("(Replacing|Collapsing|Summing|Aggregating|Coalescing|Graphite)MergeTree")


class Clickhouse(Warehouse):
    """The SQL dialect for ClickHouse."""

    quote_mark = "`"
    spread = 1
    lost = (ConnectionError,)
    key_type, usual_types = "Int64", [f"Nullable({name})" for name in _USUAL_TYPES]

    def connect(self, endpoint: Endpoint) -> None:
        is_local = scheme_of(endpoint.location) == "chdb"
        self._client: Client = InProcess(endpoint) if is_local else OverHttp(http_client(endpoint))
        self.schema = self._client.database or "default"
        self._client.settings = overrides(self._ask, self.name)
        check_session(self._ask, self.name)

    def use(self, connection: Any) -> None:
        """Read in the session's current database. Do not send `readonly`, which chDB would keep."""
        self._client = OverHttp(connection.client)
        settings = overrides(self._ask, self.name)
        self._client.settings = {name: v for name, v in settings.items() if name != "readonly"}
        check_session(self._ask, self.name)
        [(self.schema,)] = self._ask("SELECT currentDatabase()")

    def _ask(self, sql: str) -> list[tuple[Any, ...]]:
        """Run a query that returns text, before the setting that makes Arrow strings is sent."""
        batches = self.run(f"/* {TAG} */ {sql}")
        texts = ([column.cast(pa.string()).to_pylist() for column in b.columns] for b in batches)
        return [row for columns in texts for row in zip(*columns, strict=True)]

    def disconnect(self) -> None:
        self._client.close()

    def run(self, sql: str) -> Iterator[pa.RecordBatch]:
        return self._client.run(sql)

    def cancel(self) -> None:
        self._client.cancel()

    def quote(self, name: str) -> str:
        return super().quote(name.replace("\\", "\\\\"))

    def schemas(self) -> list[str]:
        own = "lower(name) NOT IN ('system', 'information_schema')"
        return [name for (name,) in self.rows(f"SELECT name FROM system.databases WHERE {own}")]

    def objects(self, schema: str) -> dict[str, str]:
        """List the objects. A queue is no table, since reading it would consume its messages."""
        found = self.rows(f"""SELECT name, multiIf(
            engine LIKE '%View', 'view', engine = 'Dictionary', 'dictionary',
            match(engine, 'Kafka|RabbitMQ|NATS|Queue|FileLog'), 'queue',
            name LIKE '.inner%', 'view storage', 'table')
            FROM system.tables WHERE database = {literal(schema)}""")
        return dict(found)

    def temporary_tables(self) -> Mapping[str, str]:
        return self.objects("") if self._lender else {}

    def hidden_tables(self, schema: str) -> str | None:
        every = f"{self.quote(schema)}.*"
        try:
            [(is_granted,)] = self.rows(f"CHECK GRANT SHOW TABLES ON {every}")
        except RetryableReadError:
            raise
        except ReadError:  # an older server has no such statement
            return CANNOT_TELL
        if is_granted:
            return None
        return (
            "ClickHouse lists only the tables that a user has a privilege on, and this user lacks "
            f"SHOW TABLES on {every}"
        )

    def describe(self, endpoint: Endpoint) -> Relation[FormAttribute]:
        relation = super().describe(endpoint)
        check_row_policies(self.rows, relation.sql, relation.label)
        return relation

    def table(self, schema: str, name: str) -> Relation[FormAttribute]:
        """Describe a table. A table whose engine merges rows is read with FINAL."""
        engine, key = self._storage(schema, name)
        plain = super().table(schema, name)
        if not _MERGING.search(engine):
            return plain
        names = [part.strip("`") for part in key.split(", ")]
        return replace(
            plain,
            sql=f"{plain.sql} FINAL",
            snapshot=f"{UNPINNED}, with FINAL",
            primary_key=names if plain.attributes.keys() >= set(names) else (),
        )

    def _storage(self, schema: str, name: str) -> tuple[str, str]:
        """Return the engine and sorting key of a table, or of a materialized view's target."""
        target = "COLUMNS('^target_(database|table)$')"  # an older server lacks these
        own = f"database = {literal(schema)} AND name = {literal(name)}"
        for engine, key, *stored_in in self.rows(
            f"SELECT engine, sorting_key, {target} FROM system.tables WHERE {own}"
        ):
            return self._storage(*stored_in) if any(stored_in) else (engine, key)
        return "", ""

    def native_columns(self, relation: str) -> list[tuple[str, str]]:
        table = relation.removesuffix(" recon_query")
        described = self.rows(f"DESCRIBE TABLE {table}")
        return [
            (name, " ".join(native.split()).replace("( ", "("))
            for name, native, kind, *_ in described
            if kind != "EPHEMERAL"
        ]

    def form(self, native: str) -> Form:
        return form_of(native)

    def word(self, x: str) -> str:
        return f"byteSwap({self.cast(x, 'BIGINT')})"

    def length(self, x: str) -> str:
        return f"byteSwap(toInt32({x}))"

    def body(self, x: str) -> str:
        return f"CAST(ifNull({x}, '') AS String)"

    def long_value(self, x: str) -> str:
        return f"lower(hex(SHA256({x})))"

    def joined(self, rows: str, totals: list[str], keys: list[str], cells: list[str]) -> str:
        """Gather each range in arrays that share one order, and sort them only if needed."""
        key = keys[0] if len(keys) == 1 else f"({', '.join(keys)})"
        arrays = [f"groupArray({key}) AS keys", *(f"groupArray({c}) AS {c}_all" for c in cells)]
        lanes = [f"{_lane(f'{cell}_all')} AS {cell}_lane" for cell in cells]
        grouped = f"SELECT {', '.join([*totals, *arrays])} FROM {rows} GROUP BY recon_range"
        sorted_keys = (
            f"SELECT *, arraySort(keys) AS sorted, sorted = keys AS in_order FROM ({grouped})"
        )
        distinct = "length(arrayCompact(sorted)) AS distinct_keys"
        return f"SELECT *, {distinct},\n  " + ",\n  ".join(lanes) + f"\nFROM ({sorted_keys})"

    def digest(self, lane: str) -> str:
        return f"hex(SHA256({lane}))"

    def numbers(self, count: int) -> str:
        return f"SELECT toInt64(number) AS m FROM numbers({count})"

    def range_number(self, key: Sequence[str], bounds: Sequence[Sequence[str]]) -> str | None:
        if len(key) > 1 or not bounds[0][0].lstrip("-").isdigit():
            return None
        listed = f"CAST([{-(2**63)}, {', '.join(bound for [bound] in bounds)}] AS Array(Int64))"
        lower = f"roundDown(toInt64(assumeNotNull({key[0]})), {listed})"
        return f"transform({lower}, {listed}, range({len(bounds) + 1}), 0)"

    def cast(self, x: str, standard_type: str) -> str:
        own = {"BIGINT": "Int64"}.get(standard_type, standard_type)
        return f"CAST({x} AS Nullable({own}))"

    def divided(self, x: str, divisor: int) -> str:
        return f"intDiv({x}, {divisor})"

    def bytes_literal(self, value: bytes) -> str:
        return "'" + "".join(f"\\x{byte:02x}" for byte in value) + "'"


def _lane(cells: str) -> str:
    """Join an array of cells in key order. If the array skipped a NULL, the lane is short."""
    size = f"length({cells})"
    by_key = f"arraySort((x, k) -> k, {cells}, arrayResize(keys, {size}))"
    ordered = f"if(in_order, {cells}, {by_key})"
    if cells.startswith("recon_b"):
        return f"arrayStringConcat({ordered})"
    # `reinterpretAsString` drops trailing zero bytes, so a number with none is appended.
    ones = f"arrayMap(x -> bitNot(bitXor(x, x)), arraySlice({cells}, 1, 1))"
    ended = f"reinterpretAsString(arrayConcat({ordered}, {ones}))"
    return f"substring({ended}, 1, {size} * byteSize({cells}[1]))"


open_table = partial(SqlTable, Clickhouse)
open_database = partial(WarehouseDatabase, Clickhouse)
prove = partial(prove_types, Clickhouse)
