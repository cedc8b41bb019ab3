"""The engine for Trino."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import requests
import trino
from trino import auth

from recon_assets.canonical import floats
from recon_assets.canonical.capacity import Capacity
from recon_assets.canonical.types import Kind, Type
from recon_assets.engines.connections.options import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    PROTOCOL,
    TEXT,
    TLS_SWITCHES,
    TLS_TEXT,
    Syntax,
    UrlOption,
    boolean,
    json_of,
)
from recon_assets.engines.connections.urls import ServerAddress, Url, public
from recon_assets.engines.sql import forms
from recon_assets.engines.sql.dialect import Relation
from recon_assets.engines.sql.edge_values import EXTREME_FLOATS
from recon_assets.engines.sql.forms import Form, FormAttribute
from recon_assets.engines.sql.table import SqlTable, prove_types
from recon_assets.engines.sql.warehouse.database import WarehouseDatabase
from recon_assets.engines.sql.warehouse.dialect import TAG, Warehouse, literal
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InconclusiveError, InputError

_FIRST_ROWS, _MOST_ROWS, _BATCH_BYTES = 16, 16_384, 4_000_000
_ARRAY_ITEMS = 250  # the most that one array can be made of


class Trino(Warehouse):
    """The SQL dialect for Trino."""

    lost = (trino.exceptions.TrinoConnectionError,)
    usual_types = (
        *("boolean", "bigint", "decimal(18,2)", "decimal(38,9)", "real"),
        *("double", "date", "timestamp(6)", "timestamp(12)", "timestamp(6) with time zone"),
        *("time(6)", "varchar", "char(9)", "varbinary", "uuid"),
        *("json",),
    )

    def connect(self, endpoint: Endpoint) -> None:
        given = connection_arguments(endpoint.location) | {"timezone": "UTC"}
        self.use(trino.dbapi.connect(**given))

    def use(self, connection: Any) -> None:
        self._connection, self.schema, self._cursor = connection, connection.schema, None
        check_session(lambda sql: self._connection.cursor().execute(sql).fetchall(), self.name)

    def disconnect(self) -> None:
        self._connection.close()

    def run(self, sql: str) -> Iterator[pa.RecordBatch]:
        self._cursor = cursor = self._connection.cursor(legacy_primitive_types=True)
        cursor.execute(sql)
        types, size = [column.type_code for column in cursor.description], _FIRST_ROWS
        while rows := cursor.fetchmany(size):
            arrays = list(map(_array, zip(*rows, strict=True), types))
            yield (batch := pa.record_batch(arrays, names=list(map(str, range(len(arrays))))))
            size = max(1, min(size * _BATCH_BYTES // (batch.nbytes + 1), 8 * size, _MOST_ROWS))

    def cancel(self) -> None:
        if self._cursor:
            self._cursor.cancel()

    def reason(self, error: Exception) -> str:
        return str(getattr(error, "message", error))

    def schemas(self) -> list[str]:
        return [name for (name,) in self.rows("SHOW SCHEMAS") if name != "information_schema"]

    def objects(self, schema: str) -> dict[str, str]:
        kind = "CASE table_type WHEN 'BASE TABLE' THEN 'table' ELSE lower(table_type) END"
        own = f"information_schema.tables WHERE table_schema = {literal(schema)}"
        return dict(self.rows(f"SELECT table_name, {kind} FROM {own}"))

    def table(self, schema: str, name: str) -> Relation[FormAttribute]:
        def version() -> tuple[str, str] | None:
            if self._connection.transaction:  # the query below can fail, which would abort it
                return None
            references = f"{self.quote(schema)}.{self.quote(f'{name}$refs')}"
            found = self.rows(f"SELECT snapshot_id FROM {references} WHERE name = 'main'")
            return next(((f"FOR VERSION AS OF {n}", f"snapshot {n}") for (n,) in found), None)

        return self.pinned(f"{self.quote(schema)}.{self.quote(name)}", version)

    def native_columns(self, relation: str) -> list[tuple[str, str]]:
        def described() -> list[tuple[str, str]]:
            cursor = self._connection.cursor().execute(f"SELECT * FROM {relation} LIMIT 0")
            cursor.fetchall()
            return [(column.name, column.type_code) for column in cursor.description]

        return list(self.call(described))

    def form(self, native: str) -> Form:
        return form_of(native)

    def word(self, x: str) -> str:
        return f"to_hex(to_big_endian_64({x}))"

    def length(self, x: str) -> str:
        return f"to_hex(to_big_endian_32(CAST({x} AS integer)))"

    def body(self, x: str) -> str:
        return f"coalesce(to_hex({x}), '')"

    def long_value(self, x: str) -> str:
        return f"to_utf8(lower(to_hex(sha256({x}))))"

    def joined(self, rows: str, totals: list[str], keys: list[str], cells: list[str]) -> str:
        """Gather each range in a map. Trino 434's `array_agg` can silently lose 1,024 rows."""
        every = f"map_agg(ROW({', '.join(keys)}), ROW({', '.join(cells)})) AS every"
        grouped = f"SELECT {', '.join(totals)}, {every} FROM {rows} GROUP BY recon_range"
        ordered = "transform(array_sort(map_keys(every)), key -> every[key]) AS ordered"
        lanes = (
            f"array_join(transform(ordered, cells -> cells[{n}]), '') AS {cell}_lane"
            for n, cell in enumerate(cells, 1)
        )
        return (
            f"SELECT *, cardinality(ordered) AS distinct_keys, {', '.join(lanes)}\n"
            f"FROM (SELECT *, {ordered} FROM ({grouped}))"
        )

    def digest(self, lane: str) -> str:
        return f"to_hex(sha256(from_hex({lane})))"

    def numbers(self, count: int) -> str:
        return f"SELECT m FROM UNNEST(sequence(0, {count - 1})) AS numbers (m)"

    def range_number(self, key: Sequence[str], bounds: Sequence[Sequence[str]]) -> str:
        """Search an array, since Trino cannot compile an expression for each of many bounds."""
        items = [f"ROW({', '.join(bound)})" if len(key) > 1 else bound[0] for bound in bounds]
        parts = (
            items[start : start + _ARRAY_ITEMS] for start in range(0, len(items), _ARRAY_ITEMS)
        )
        arrays = [f"ARRAY[{', '.join(part)}]" for part in parts]
        listed = f"concat({', '.join(arrays)})" if len(arrays) > 1 else arrays[0]
        if all(item.lstrip("-").isdigit() and abs(int(item)) < 2**53 for item in items):
            return f"width_bucket(CAST({key[0]} AS double), CAST({listed} AS array(double)))"
        own = f"ROW({', '.join(key)})" if len(key) > 1 else key[0]
        steps = ", ".join(str(2**n) for n in reversed(range(len(bounds).bit_length())))
        further = f"element_at({listed}, recon_at + recon_step) <= {own}"
        step = f"(recon_at, recon_step) -> recon_at + IF({further}, recon_step, 0)"
        return f"reduce(ARRAY[{steps}], 0, {step}, recon_at -> recon_at)"


def _array(values: Sequence[Any], native: str) -> pa.Array:
    """Convert a column from JSON, where NaN is text and bytes are in base64."""
    if native == "double":
        return pa.array([None if v is None else float(v) for v in values], pa.float64())
    if native == "varbinary":
        return pa.array(
            [None if v is None else base64.b64decode(v) for v in values], pa.large_binary()
        )
    return pa.array(values)


# Types


# Trino counts days in 32 bits, and the milliseconds of a timestamp with a zone in 52.
_EXTREME_DAYS = "-5877641-06-25", "0000-12-31", "10000-01-01", "5881580-07-10"
_EXTREME_TIMESTAMPS = "-69000-01-01 00:00:00", "10000-01-01 00:00:00", "73000-12-31 23:59:59"
_AS_TEXT = "CAST({0} AS varchar)"
_BITS = {"tinyint": 8, "smallint": 16, "integer": 32, "bigint": 64}
_TEXT = Form(Type(Kind.TEXT), parse="{0}", value="to_utf8({0})")
# The types that JSON carries without loss inside an array, a map or a row.
_NESTABLE = re.compile(
    r"(?:array|map|row|boolean|(?:tiny|small|big)int|integer|double"
    r"|(?:varchar|decimal)(?:\([\d, ]+\))?|(?<=[( ])\w+ (?=\w)|[(), ])+"
)


def form_of(native: str) -> Form:
    """Return a type's form. The client gives values as JSON, so most are fetched as text."""
    name, parse = re.split(r"[( ]", native)[0], f"CAST({{0}} AS {native})"
    if name in _BITS:
        return forms.integer(_BITS[name], parse)
    match name:
        case "boolean":
            return forms.boolean(parse, "CAST({0} AS integer)")
        case "decimal":
            return forms.decimal(native, parse, _AS_TEXT)
        case "real" | "double":
            bits = "from_big_endian_64(to_ieee754_64(CAST({0} AS double)))"
            value = f"IF(is_nan({{0}}), {floats.NAN_BITS}, IF({{0}} = 0, 0, {bits}))"
            size = 32 if name == "real" else 64
            form = forms.floating(size, parse, value, EXTREME_FLOATS[size])
            return replace(form, fetch="CAST({0} AS double)")
        case "date":
            days = "date_diff('day', DATE '1970-01-01', {0})"
            return forms.date(parse, days, _EXTREME_DAYS)
        case "timestamp":
            return _timestamp(native, parse)
        case "time" if "zone" not in native:
            digits = (forms.sizes(native) or [3])[0]
            form = Form(Type(Kind.TIME, 6), Capacity(fraction=digits), parse, _AS_TEXT)
            seconds = "hour({0}) * BIGINT '3600' + minute({0}) * 60 + second({0})"
            return replace(form, value=_ticks(seconds, "{0}", digits) if digits <= 6 else None)
        case "varchar":
            return replace(_TEXT, room=Capacity(length=next(iter(forms.sizes(native)), None)))
        case "char":
            text = r"regexp_replace(CAST({0} AS varchar), ' +\z')"
            room = Capacity(length=forms.sizes(native)[0])
            return Form(
                Type(Kind.TEXT), room, parse, text, value=f"to_utf8({text})", is_padded=True
            )
        case "varbinary":
            return Form(Type(Kind.BINARY), parse="from_hex({0})", value="{0}")
        case "uuid":
            data = f"from_hex(replace({_AS_TEXT}, '-'))"
            return Form(Type(Kind.UUID), parse=parse, fetch=_AS_TEXT, value=data)
        case "json":
            return Form(Type(Kind.JSON), parse="json_parse({0})", fetch="json_format({0})")
        case "array" | "map" | "row" if _NESTABLE.fullmatch(native):
            element = form_of(native[6:-1]) if name == "array" else None
            return forms.nested(element, _TEXT, "json_format(CAST({0} AS json))")
    return forms.UNSUPPORTED


def _timestamp(native: str, parse: str) -> Form:
    digits, is_zoned = (forms.sizes(native) or [3])[0], "zone" in native
    x = f"CAST({{0}} AT TIME ZONE 'UTC' AS timestamp({digits}))" if is_zoned else "{0}"
    parse = parse.format("{0} || ' UTC'") if is_zoned else parse  # in any session's time zone
    room, ends = Capacity(fraction=digits), _EXTREME_TIMESTAMPS
    if digits > 6:  # the ticks may not fit in 64 bits
        declared = Type(Kind.TIMESTAMP, 6, zoned=is_zoned)
        return Form(declared, room, parse, f"CAST({x} AS varchar)", extremes=ends)
    seconds = f"date_diff('second', TIMESTAMP '1970-01-01 00:00:00', date_trunc('second', {x}))"
    ticks = _ticks(seconds, f"CAST({x} AS time({digits}))", digits)
    return forms.timestamp(room, parse, ticks, ends, zoned=is_zoned)


def _ticks(seconds: str, time: str, digits: int) -> str:
    """Return SQL for a time's ticks. The fraction is from text: functions stop at 3 digits."""
    fraction = f"CAST(substr(CAST({time} AS varchar), 10) AS bigint)" if digits else "0"
    return f"(({seconds}) * {10**digits} + {fraction})"


# URLs


_HTTPS_PORT = 443
_DEFAULT_USER = "recon"


def _verify(text: str) -> bool | str:
    """Parse `verify`: a boolean, or the path of a CA's certificate, bare or quoted as in JSON."""
    try:
        return boolean(text)
    except KeyError:
        if not (path := text.strip('"')):
            raise
        return path


_SYNTAX = Syntax(
    {
        **TLS_SWITCHES,
        **dict.fromkeys(("http_scheme", "protocol"), PROTOCOL),
        "verify": UrlOption(_verify, "true, false or a file"),
        **dict.fromkeys(("cert", "key"), TLS_TEXT),
        **dict.fromkeys(("access_token", "session_user", "source"), TEXT),
        "externalAuthentication": replace(BOOLEAN, parse=lambda text: boolean(text or "true")),
        **dict.fromkeys(("session_properties", "http_headers", "roles"), json_of(dict, "a map")),
        **dict.fromkeys(("extra_credential", "client_tags"), json_of(list, "a list")),
        **dict.fromkeys(("legacy_primitive_types", "legacy_prepared_statements"), BOOLEAN),
        "allow_insecure_auth": BOOLEAN,
        "max_attempts": INTEGER,
        "request_timeout": NUMBER,
    },
    drivers=("rest",),  # the name of the driver in SQLAlchemy's dialect
    has_https=True,
)


def connection_arguments(location: str) -> dict[str, Any]:
    """Return the arguments of `trino.dbapi.connect`. A login asks for TLS, on any port."""
    url, label = Url.parse(location), public(location)
    server, options = url.server(), _SYNTAX.read(url)
    given = dict(options.values)
    catalog, _, schema = (server.database or "system").partition("/")
    if "/" in schema or not server.host:
        raise InputError(f"Write {label} as trino://user@host:port/catalog/schema.")
    check_names(given.get("session_properties", ()), label)
    login = _login(server, given, label)
    has_header = "authorization" in map(str.lower, given.get("http_headers", ()))
    has_token = has_header or isinstance(login, auth.JWTAuthentication | auth.OAuth2Authentication)
    needs_tls = given.get("verify") or (
        (login or has_header or "extra_credential" in given)
        and not given.get("allow_insecure_auth")
    )
    if needs_tls and options.tls is False:
        raise InputError(
            f"{label} declines TLS, which a login and `verify` need. Write trino+https://, or add "
            "allow_insecure_auth=true if the network itself encrypts the connection."
        )
    tls = bool(needs_tls or server.port == _HTTPS_PORT) if options.tls is None else options.tls
    # Trino takes a name beside a token as a request to act as that user.
    user = None if has_token else server.user or (None if login else _DEFAULT_USER)
    if "extra_credential" in given:
        given["extra_credential"] = list(map(tuple, given["extra_credential"]))
    return {
        "host": server.host,
        "port": server.port,
        "http_scheme": "https" if tls else "http",
        "http_session": _http_session(given.pop("verify", True), tls=tls),
        "user": given.pop("session_user", user),
        "auth": login,
        "catalog": catalog,
        "schema": schema or None,
        "source": TAG,
        **given,
    }


def _login(server: ServerAddress, given: dict[str, Any], label: str) -> Any:
    """Remove the login's options from `given`, and return the authentication, if any."""
    certificate, key = given.pop("cert", None), given.pop("key", None)
    if bool(certificate) != bool(key) or (server.password and not server.user):
        raise InputError(f"{label} needs `cert` and `key` together, and a user with a password.")
    token, in_browser = given.pop("access_token", None), given.pop("externalAuthentication", False)
    ways = [
        server.password and auth.BasicAuthentication(server.user or "", server.password),
        token and auth.JWTAuthentication(token),
        certificate and auth.CertificateAuthentication(certificate, key),
        in_browser and auth.OAuth2Authentication(),
    ]
    if len(chosen := list(filter(None, ways))) > 1:
        raise InputError(
            f"{label} has more than one login. Keep one of the password, access_token, cert and "
            "externalAuthentication."
        )
    return chosen[0] if chosen else None


def _http_session(verify: bool | str, *, tls: bool) -> requests.Session:
    session = requests.Session()
    session.verify = verify
    # The variable REQUESTS_CA_BUNDLE would replace a file that only the session names.
    session.request = partial(session.request, verify=verify)  # type: ignore[method-assign]
    if tls:  # the server names the address of each next page, and behind a proxy it can say http
        del session.adapters["http://"]
    return session


# Session properties


# Limits that end a query with an error, and choices of how the same result is computed.
_HARMLESS = re.compile(
    r"""
    query_(max_.*|priority) | resource_overcommit | required_workers_.* | execution_policy
    | retry_.* | (query|task)_retry_.* | fault_tolerant_execution_.* | exchange_compression.*
    | task_.* | .*_partition_count | .*_splits_per_.* | .*spill.* | .*writer.* | redistribute_writes
    | join_(distribution_type|reordering_strategy|max_broadcast_table_size) | max_reordered_joins
    | distributed_sort | colocated_join | enable_(large_)?dynamic_filter(ing|s)
    | optimize_(?!metadata_queries)\w+ | (push|prefer|use|merge|rewrite)_\w+
    | iterative_optimizer_timeout | max_recursion_depth | collect_plan_statistics_for_all_queries
    | \w+\.(
        .*statistics.* | .*dynamic_filtering.* | .*writer.* | insert_.* | .*compression_codec
        | target_max_file_size | max_(initial_)?split_size | query_partition_filter_required.*
        | (orc|parquet)_max_.* | (projection|aggregation|join|topn)_pushdown_enabled
    )
    """,
    flags=re.VERBOSE,
)


def check_names(changed: Iterable[str], label: str) -> None:
    if unknown := [name for name in changed if not _HARMLESS.fullmatch(name)]:
        raise InconclusiveError(
            "changed_setting",
            f"The session on {label} has changed properties that could alter its rows: "
            f"{', '.join(unknown)}. Remove them from session_properties, or connect as a user for "
            "whom the server does not set them.",
        )


def check_session(ask: Callable[[str], Sequence[Sequence[Any]]], label: str) -> None:
    """Give no verdict if a property differs from the server's default, unless it is harmless."""
    properties = ask("SHOW SESSION")
    check_names((name for name, value, default, *_ in properties if value != default), label)


open_table = partial(SqlTable, Trino)
open_database = partial(WarehouseDatabase, Trino)


prove = partial(prove_types, Trino)
