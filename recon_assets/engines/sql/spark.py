"""The engine for Spark SQL through Spark Connect, which Databricks serves too."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from urllib.parse import quote

import pyarrow as pa
from pyspark.sql.connect.client.retries import DefaultPolicy
from pyspark.sql.connect.session import SparkSession

from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.connections.options import (
    BOOLEAN,
    INTEGER,
    TEXT,
    TLS_SWITCHES,
    Syntax,
    matching,
)
from recon_assets.engines.connections.urls import Url, public
from recon_assets.engines.sql import forms
from recon_assets.engines.sql.dialect import Relation
from recon_assets.engines.sql.edge_values import EXTREME_FLOATS
from recon_assets.engines.sql.forms import Form, FormAttribute
from recon_assets.engines.sql.table import SqlTable, prove_types
from recon_assets.engines.sql.warehouse.database import WarehouseDatabase
from recon_assets.engines.sql.warehouse.dialect import TAG, Warehouse
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InconclusiveError, InputError

# With any other value, a file that cannot be read would be skipped.
_SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.files.ignoreInvalidPartitionPaths": "false",
}
# A session cannot override these: the same two for Hive tables, and Iceberg's choice of a branch.
_UNSET = "spark.files.ignoreCorruptFiles", "spark.files.ignoreMissingFiles", "spark.wap.branch"
_RETRIES = 4  # the default would wait ten minutes for a server that is not there


class Spark(Warehouse):
    """The SQL dialect for Spark, in a session of its own."""

    quote_mark = "`"
    usual_types = (
        *("boolean", "bigint", "decimal(18,2)", "decimal(38,9)", "float"),
        *("double", "date", "timestamp", "timestamp_ntz", "string"),
        *("binary",),
    )

    def connect(self, endpoint: Endpoint) -> None:
        self._spark = spark = SparkSession(connection_string(endpoint.location))
        spark.client.set_retry_policies([DefaultPolicy(max_retries=_RETRIES)])
        spark.addTag(TAG)
        for name, value in _SETTINGS.items():
            if spark.conf.get(name, value) != value or "Zone" in name:
                spark.conf.set(name, value)
        if changed := [n for n in _UNSET if str(spark.conf.get(n, "false")).lower() != "false"]:
            raise InconclusiveError(
                "changed_setting",
                f"The session on {self.name} has changed settings that could alter its rows: "
                f"{', '.join(changed)}. Use a server that is started without them.",
            )
        *catalog, schema = (Url.parse(endpoint.location).database or "").split("/")
        if catalog:
            spark.catalog.setCurrentCatalog(catalog[0])
        self.schema = schema or spark.catalog.currentDatabase()

    def disconnect(self) -> None:
        self._spark.client.release_session()
        self._spark.client.close()

    def run(self, sql: str) -> Iterator[pa.RecordBatch]:
        client = self._spark.client
        plan = self._spark.sql(sql)._plan.to_proto(client)
        for part in client.to_table_as_iterator(plan, {}):
            yield from part.to_batches() if isinstance(part, pa.Table) else ()

    def cancel(self) -> None:
        self._spark.interruptAll()

    def reason(self, error: Exception) -> str:
        return str(error).partition("\n\nJVM stacktrace")[0]

    def schemas(self) -> list[str]:
        return [name.strip("`") for (name,) in self.rows("SHOW SCHEMAS")]

    def objects(self, schema: str) -> dict[str, str]:
        listed = self.call(lambda: self._spark.catalog.listTables(self.quote(schema)))
        own = (one for one in listed if not one.isTemporary)
        return {one.name: "view" if one.tableType == "VIEW" else "table" for one in own}

    def table(self, schema: str, name: str) -> Relation[FormAttribute]:
        table = f"{self.quote(schema)}.{self.quote(name)}"

        def version() -> tuple[str, str] | None:
            found = self.rows(f"DESCRIBE HISTORY {table} LIMIT 1")  # of a Delta table
            return next(((f"VERSION AS OF {int(n)}", f"version {n}") for n, *_ in found), None)

        return self.pinned(table, version)

    def native_columns(self, relation: str) -> list[tuple[str, str]]:
        fields = self.call(lambda: self._spark.sql(f"SELECT * FROM {relation}").schema.fields)
        # Spark gives a char(n) as a string, and keeps the declared type in this metadata.
        declared = "__CHAR_VARCHAR_TYPE_STRING"
        return [(f.name, f.metadata.get(declared) or f.dataType.simpleString()) for f in fields]

    def form(self, native: str) -> Form:
        return form_of(native)

    def word(self, x: str) -> str:
        return f"lpad(hex({x}), 16, '0')"

    def length(self, x: str) -> str:
        return f"right(lpad(hex({x}), 8, '0'), 8)"

    def body(self, x: str) -> str:
        return f"coalesce(hex({x}), '')"

    def long_value(self, x: str) -> str:
        return f"CAST(sha2({x}, 256) AS binary)"

    def joined(self, rows: str, totals: list[str], keys: list[str], cells: list[str]) -> str:
        every = f"sort_array(collect_list(struct({', '.join([*keys, *cells])}))) AS every"
        grouped = f"SELECT {', '.join(totals)}, {every} FROM {rows} GROUP BY recon_range"
        key = ", ".join(f"every.{name}" for name in keys)
        lanes = ", ".join(f"array_join(every.{cell}, '') AS {cell}_lane" for cell in cells)
        before, after = (f"slice(arrays_zip({key}), {start}, n - 1)" for start in (1, 2))
        distinct = f"1 + size(filter(zip_with({before}, {after}, (a, b) -> a <> b), x -> x))"
        return f"SELECT *, {distinct} AS distinct_keys, {lanes}\nFROM ({grouped})"

    def digest(self, lane: str) -> str:
        return f"sha2(unhex({lane}), 256)"

    def numbers(self, count: int) -> str:
        return f"SELECT id AS m FROM range({count})"

    def divided(self, x: str, divisor: int) -> str:
        return f"({x}) DIV {divisor}"


# Types


_EXTREME_DAYS = "-5877641-06-25", "0000-12-31", "10000-01-01", "5881580-07-10"
_EXTREME_TIMESTAMPS = "-290307-01-01 00:00:00", "10000-01-01 00:00:00", "294246-12-31 23:59:59"
_BITS = {"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}
_BYTES = "CAST({0} AS binary)"
_TEXT = Form(Type(Kind.TEXT), parse="{0}", fetch=_BYTES, arrow=pa.large_string(), value=_BYTES)
# The types that Arrow carries without loss inside an array, a map or a struct.
_NESTABLE = re.compile(
    r"(?:\w+:|array|map|struct|boolean|(?:tiny|small|big)?int|float|double|string|binary|date"
    r"|timestamp(?:_ntz)?|decimal\([\d,]+\)|[<>,])+"
)


def form_of(native: str) -> Form:
    name, parse = re.split(r"[(< ]", native)[0], f"CAST({{0}} AS {native})"
    if name in _BITS:
        return forms.integer(_BITS[name], parse)
    match name:
        case "boolean":
            return forms.boolean(parse, "CAST({0} AS int)")
        case "decimal":
            return forms.decimal(native, parse)
        case "float" | "double":  # no function gives a float's bits, so these are fetched
            bits = 32 if name == "float" else 64
            return forms.floating(bits, parse, None, EXTREME_FLOATS[bits])
        case "date":
            return forms.date(parse, "unix_date({0})", _EXTREME_DAYS)
        case "timestamp" | "timestamp_ntz":
            ticks = "unix_micros(CAST({0} AS timestamp_ltz))"
            room, ends = Capacity(fraction=6), _EXTREME_TIMESTAMPS
            return forms.timestamp(room, parse, ticks, ends, zoned=name == "timestamp")
        case "string" | "varchar":
            return _TEXT
        case "char":
            text = "CAST(rtrim({0}) AS binary)"
            return replace(_TEXT, fetch=text, value=text, is_padded=True)
        case "binary":
            return Form(Type(Kind.BINARY), parse="unhex({0})", value="{0}")
        case "array" | "map" | "struct" if _NESTABLE.fullmatch(native):
            element = form_of(native[6:-1]) if name == "array" else None
            return forms.nested(element, _TEXT)
    return forms.UNSUPPORTED


# URLs


_HTTPS_PORT = 443
_SYNTAX = Syntax(
    {
        **TLS_SWITCHES,
        **dict.fromkeys(("token", "user_id", "user_agent", "authorization"), TEXT),
        **dict.fromkeys(("grpc_keepalive_enabled", "grpc_keepalive_without_calls"), BOOLEAN),
        **dict.fromkeys(("grpc_keepalive_time_ms", "grpc_keepalive_timeout_ms"), INTEGER),
    },
    has_https=True,
    others=matching(r"x-[a-z0-9_.-]+"),  # a header, such as x-databricks-cluster-id
    advice="It has use_ssl, token, user_id, user_agent, grpc_keepalive_*, and headers named x-*.",
)


def connection_string(location: str) -> str:
    url = Url.parse(location)
    options = _SYNTAX.read(url)
    if url.user is not None:
        raise InputError(f"{public(location)} has no login. Use the options user_id and token.")
    if options.tls is False and "token" in options.values:
        raise InputError(f"{public(location)} declines TLS, which its token needs.")
    is_implied = "authorization" in options.values or url.server().port == _HTTPS_PORT
    tls = is_implied if options.tls is None else options.tls
    given = {"user_agent": TAG, "use_ssl": tls, **options.values}
    texts = {name: str(v).lower() if isinstance(v, bool) else str(v) for name, v in given.items()}
    parameters = "".join(f";{name}={quote(text, safe='')}" for name, text in texts.items())
    return f"sc://{url.place.partition('/')[0]}/{parameters}"


open_table = partial(SqlTable, Spark)
open_database = partial(WarehouseDatabase, Spark)


prove = partial(prove_types, Spark)
