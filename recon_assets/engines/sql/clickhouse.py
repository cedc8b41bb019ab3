"""The engine for ClickHouse, as a server over HTTP or in this process."""

import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import pyarrow as pa

from recon_assets.canonical import floats
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.catalog import CANNOT_TELL
from recon_assets.engines.connections.options import (
    BOOLEAN,
    INTEGER,
    PROTOCOL,
    TEXT,
    TLS_SWITCHES,
    TLS_TEXT,
    Syntax,
    UrlOption,
    boolean,
    choice,
    is_about_tls,
)
from recon_assets.engines.connections.urls import Url, scheme_of
from recon_assets.engines.sql import forms
from recon_assets.engines.sql.clickhouse_settings import (
    check_row_policies,
    check_session,
    is_known,
    overrides,
)
from recon_assets.engines.sql.dialect import Relation
from recon_assets.engines.sql.edge_values import NOT_FINITE
from recon_assets.engines.sql.forms import Form, FormAttribute
from recon_assets.engines.sql.table import SqlTable, prove_types
from recon_assets.engines.sql.warehouse import (
    TAG,
    UNPINNED,
    Warehouse,
    WarehouseDatabase,
    literal,
)
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError, ReadError, RetryableReadError, missing_extra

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
        self._client: Client = InProcess(endpoint) if is_local else OverHttp(_http_client(endpoint))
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


# Types


_BYTES = Form(Type(Kind.BINARY), parse="unhex({0})", arrow=pa.large_binary(), value="{0}")
# A String is any bytes. It is taken for text, unless the other side has bytes.
_STRING = Form(
    Type(Kind.TEXT, readable_as=frozenset({Kind.BINARY})),
    parse="{0}",
    arrow=pa.large_string(),
    value="{0}",
    as_bytes=_BYTES,
)
_PRINTED = Form(Type(Kind.TEXT), parse="{0}", fetch="toString({0})", arrow=pa.large_string())
# The types that Arrow carries without loss inside an array, a map or a tuple.
_NESTABLE = re.compile(
    r"(?:Array|Map|Tuple|Nullable|LowCardinality|String|Bool|Date32|Float(?:32|64)"
    r"|U?Int(?:8|16|32|64)\b|Decimal\((?:[12]?\d|3[0-8]), \d+\)|(?<=[( ])[a-z_]\w* |[(), ])+"
)


def form_of(native: str) -> Form:
    wrappers = r"(?:Nullable\(|LowCardinality\(|SimpleAggregateFunction\(\w+, )(.*)\)"
    while wrapped := re.fullmatch(wrappers, native):
        native = wrapped[1]
    name, parse = native.partition("(")[0], f"CAST({{0}} AS Nullable({native}))"
    if whole := re.fullmatch(r"(U?)Int(\d+)", name):
        bits = int(whole[2])
        form = forms.integer(bits, parse, signed=not whole[1])
        return form if bits <= 64 else _as_text(form)
    match name:
        case "Bool":
            return forms.boolean(parse, "toUInt8({0})")
        case "Decimal":
            form = forms.decimal(native, parse)
            return form if forms.sizes(native)[0] <= 38 else _as_text(form)
        case "Float32" | "Float64":
            bits_of = "reinterpretAsInt64(toFloat64({0}))"
            value = f"multiIf(isNaN({{0}}), {floats.NAN_BITS}, {{0}} = 0, 0, {bits_of})"
            return forms.floating(int(name[-2:]), parse, value, NOT_FINITE)
        case "Date":
            return forms.date(
                parse, "toInt32({0})", ("1970-01-01", "2149-06-06"), Capacity(1970, 2149)
            )
        case "Date32":
            return forms.date(
                parse, "toInt32({0})", ("1900-01-01", "2299-12-31"), Capacity(1900, 2299)
            )
        case "DateTime" | "DateTime64":
            return _timestamp(native)
        case "String":
            return _STRING
        case "FixedString":
            return _fixed_string(forms.sizes(native)[0])
        case "UUID":
            data = "unhex(replaceAll(toString({0}), '-', ''))"
            return Form(
                Type(Kind.UUID), parse=parse, fetch=data, arrow=pa.large_binary(), value=data
            )
        case "Enum8" | "Enum16" | "IPv4" | "IPv6":
            return replace(_PRINTED, value=_PRINTED.fetch)
        case "Array" | "Map" | "Tuple" if _NESTABLE.fullmatch(native):
            return forms.nested(form_of(native[6:-1]) if name == "Array" else None, _STRING)
    return forms.UNSUPPORTED


def _as_text(form: Form) -> Form:
    return replace(form, fetch="toString({0})", arrow=pa.large_string())


def _timestamp(native: str) -> Form:
    """Return the form of a DateTime. A type that names no zone is read as its time in UTC."""
    is_zoned = "'" in native
    if not native.startswith("DateTime64"):
        parse = "CAST({0} AS Nullable(DateTime('UTC')))"
        room, ends = Capacity(1970, 2106, 0), ("1970-01-01 00:00:00", "2106-02-07 06:28:15")
        return forms.timestamp(room, parse, "toInt64({0})", ends, zoned=is_zoned)
    digits = forms.sizes(native)[0]
    room = Capacity(1900, 2262 if digits == 9 else 2299, digits)
    parse = f"CAST({{0}} AS Nullable(DateTime64({digits}, 'UTC')))"
    ends = "1900-01-01 00:00:00", "2262-04-11 23:47:16" if digits == 9 else "2299-12-31 23:59:59"
    form = forms.timestamp(room, parse, "reinterpretAsInt64({0})", ends, zoned=is_zoned)
    if digits in (7, 8):  # Arrow's nanoseconds cannot hold the last years
        return replace(form, fetch="toString({0}, 'UTC')", arrow=pa.large_string())
    return form


def _fixed_string(size: int) -> Form:
    """Return the form of a FixedString. Trailing zero bytes are padding only when it is text."""
    whole = f"substring(concat({{0}}, '.'), 1, {size})"
    as_bytes = replace(_BYTES, fetch=whole, value=whole, proven_by=_BYTES)
    parse, room = f"CAST({{0}} AS Nullable(FixedString({size})))", Capacity(length=size)
    text = "CAST({0} AS Nullable(String))"
    form = replace(_STRING, room=room, parse=parse, fetch=text, value=text, as_bytes=as_bytes)
    return replace(
        form,
        proven_by=replace(form, room=Capacity(length=size // 4), as_bytes=_BYTES)
        if size >= 4
        else _STRING,
    )


# Clients


class Client(Protocol):
    """A way to reach ClickHouse that gives Arrow batches. `settings` go with every query."""

    settings: Mapping[str, str]
    database: str | None

    def run(self, sql: str) -> Iterator[pa.RecordBatch]: ...

    def cancel(self) -> None: ...

    def close(self) -> None: ...


class OverHttp:
    """A server's HTTP interface, through clickhouse-connect."""

    def __init__(self, client: Any) -> None:
        self.settings: Mapping[str, str] = {}
        self._client, self.database, self._query_id = client, client.database, ""

    def run(self, sql: str) -> Iterator[pa.RecordBatch]:
        self._query_id = f"{TAG}-{uuid.uuid4()}"
        settings = {**self.settings, "query_id": self._query_id}
        with closing(self._client.raw_stream(sql, settings=settings, fmt="ArrowStream")) as answer:
            yield from pa.ipc.open_stream(answer)
        self._query_id = ""

    def cancel(self) -> None:
        if self._query_id:
            self._client.command(f"KILL QUERY WHERE query_id = '{self._query_id}' ASYNC")

    def close(self) -> None:
        self._client.close()


class InProcess:
    """chDB, on a data folder. A process can have only one such folder open."""

    def __init__(self, endpoint: Endpoint) -> None:
        try:
            import chdb
        except ModuleNotFoundError:
            raise missing_extra("Reading chdb", "chdb") from None
        Syntax({}).read(url := Url.parse(endpoint.location), "chDB")
        folder = endpoint.folder / (url.database or "")
        if not any((folder / name).exists() for name in ("metadata", "status")):
            raise InputError(
                f"There is no chDB folder at {folder}. Write chdb:///relative or chdb:////absolute."
            )
        self.settings: Mapping[str, str] = {}
        self.database: str | None = None
        self._connect: Callable[[], Any] = partial(chdb.connect, str(folder.resolve()))
        self._engine = self._connect()  # chDB stops when its last connection closes

    def run(self, sql: str) -> Iterator[pa.RecordBatch]:
        # A connection that has a stream open would answer any other query with no rows.
        with closing(self._connect()) as connection:
            for name, value in self.settings.items():
                connection.query(f"SET {name} = '{value}'")
            if not sql.partition("*/ ")[2].startswith("SELECT"):  # only a SELECT can be streamed
                yield from _batches(connection.query(sql, "Arrow"))
                return
            with connection.send_query(sql, "Arrow") as chunks:
                for chunk in chunks:
                    yield from _batches(chunk)

    def cancel(self) -> None:
        """Do nothing. A stream ends when it is closed, and the engine ends with the process."""

    def close(self) -> None:
        self._engine.close()


def _http_client(endpoint: Endpoint) -> Any:
    given = {
        "client_name": TAG,
        "send_receive_timeout": int(endpoint.load_limits.deadline()),
        "autogenerate_session_id": False,  # a session would keep `cancel` waiting for the query
        **connection_arguments(endpoint.location),
    }
    try:
        import clickhouse_connect
    except ModuleNotFoundError:
        raise missing_extra("Reading clickhouse", "clickhouse") from None
    return clickhouse_connect.get_client(**given)


def _batches(chunk: Any) -> list[pa.RecordBatch]:
    data = chunk.bytes()
    return list(pa.ipc.open_file(data).read_all().to_batches()) if data else []


# URLs


_SETTING = "ch_"  # the prefix of an option that is a setting of the server
_CODECS = "lz4", "zstd", "br", "gzip"
_COMPRESS = UrlOption(
    lambda text: text if text in _CODECS else boolean(text), f"true, false, {' or '.join(_CODECS)}"
)
_TLS_PORTS = 443, 8443, 9440  # 9440 is the native protocol's, and must never get a clear-text login
_OF_THE_CLIENT = {
    **dict.fromkeys(("ca_cert", "client_cert", "client_cert_key", "server_host_name"), TLS_TEXT),
    "tls_mode": replace(choice({m: m for m in ("mutual", "strict", "proxy")}), needs_tls=True),
    "verify": UrlOption(lambda text: text if text == "proxy" else boolean(text), BOOLEAN.expected),
    **dict.fromkeys(("access_token", "http_proxy", "https_proxy", "proxy_path"), TEXT),
    **dict.fromkeys(("connect_timeout", "send_receive_timeout", "query_retries"), INTEGER),
    "compress": _COMPRESS,
    "compression": replace(_COMPRESS, same_as="compress"),
    **dict.fromkeys(("client_name", "show_clickhouse_errors"), TEXT),
    "form_encode_query_params": BOOLEAN,
}


def _setting(name: str) -> UrlOption | None:
    """Return the URL option for a server setting. An unknown setting needs the `ch_` prefix."""
    is_a_setting = re.fullmatch(rf"{_SETTING}\w+", name) or (is_known(name) and name != "database")
    option = UrlOption(same_as=_SETTING + name.removeprefix(_SETTING))
    return option if is_a_setting and not is_about_tls(name) else None


_SYNTAX = Syntax(
    {
        **TLS_SWITCHES,
        **dict.fromkeys(("protocol", "interface", "http_scheme"), PROTOCOL),
        **_OF_THE_CLIENT,
        **dict.fromkeys(("role", "quota_key"), TEXT),
    },
    drivers=("http", "connect"),  # +http names SQLAlchemy's driver, which takes protocol=https
    has_https=True,
    others=_setting,
    advice=f"It has secure, {', '.join(_OF_THE_CLIENT)} and role. Write a setting as ch_NAME.",
)


def connection_arguments(location: str) -> dict[str, Any]:
    url = Url.parse(location)
    if url.driver in ("native", "asynch"):
        raise InputError(
            "Recon reads ClickHouse over HTTP, and not by its native protocol. Write the URL as "
            "clickhouse://user:password@host:8123/database, or with +https and the port 8443."
        )
    server, options = url.server(), _SYNTAX.read(url)
    given, tls = options.values, options.tls
    if tls is None:
        tls = server.port in _TLS_PORTS or bool(given.get("verify"))
    settings = {n.removeprefix(_SETTING): v for n, v in given.items() if n not in _OF_THE_CLIENT}
    return {
        "host": server.host,
        "port": server.port,
        "username": server.user,
        "password": server.password or "",
        "database": server.database,
        "interface": "https" if tls else "http",
        "settings": settings,
        **{name: value for name, value in given.items() if name in _OF_THE_CLIENT},
    }


open_table = partial(SqlTable, Clickhouse)
open_database = partial(WarehouseDatabase, Clickhouse)


prove = partial(prove_types, Clickhouse)
