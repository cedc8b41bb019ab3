"""The registry of built-in engines, and the choice of an engine for an endpoint."""

import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from recon_assets.engines.catalog import Database
from recon_assets.engines.connections.credentials import with_password
from recon_assets.engines.connections.urls import Url, assigns_a_secret, scheme_of
from recon_assets.engines.engine import Capability, Engine
from recon_assets.engines.files.listing import (
    BUCKETS,
    Folder,
    Listing,
    list_files,
    open_folder,
    split_version,
)
from recon_assets.engines.protocol import Table
from recon_assets.spec import limits
from recon_assets.spec.options import file_options_of
from recon_assets.spec.request import Endpoint
from recon_assets.support.errors import InputError, missing_extra

_DATABASE = Capability.NAMED_TABLES, Capability.LISTS_TABLES
_WITH_SCHEMAS = *_DATABASE, Capability.SCHEMAS
_SQL_SERVER = *_WITH_SCHEMAS, Capability.PROVES

_BUILT_IN = (
    Engine(
        name="postgresql",
        module="recon_assets.engines.sql.postgresql.dialect",
        schemes=("postgresql", "postgres"),
        capabilities=(*_SQL_SERVER, Capability.REPLICATION),
    ),
    Engine(
        name="mysql",
        module="recon_assets.engines.sql.mysql.dialect",
        schemes=("mysql", "mariadb"),
        extra="mysql",
        capabilities=_SQL_SERVER,
    ),
    Engine(
        name="sqlite",
        module="recon_assets.engines.sql.sqlite.table",
        schemes=("sqlite",),
        capabilities=(*_DATABASE, Capability.DATABASE_FILE),
    ),
    Engine(
        name="duckdb",
        module="recon_assets.engines.sql.duckdb.table",
        schemes=("duckdb",),
        extra="duckdb",
        capabilities=(*_WITH_SCHEMAS, Capability.DATABASE_FILE, Capability.READS_OTHER_FILES),
    ),
    Engine(
        name="mongodb",
        module="recon_assets.engines.documents.mongodb.table",
        schemes=("mongodb",),
        extra="mongodb",
        capabilities=_WITH_SCHEMAS,
    ),
    Engine(
        name="opensearch",
        module="recon_assets.engines.documents.opensearch",
        schemes=("opensearch", "elasticsearch"),
        capabilities=(*_DATABASE, Capability.TABLE_IN_URL),
    ),
    *(
        Engine(
            name=name,
            module=f"recon_assets.engines.sql.{module}",
            schemes=schemes,
            extra=extra,
            capabilities=_SQL_SERVER,
        )
        for name, module, schemes, extra in (
            ("clickhouse", "clickhouse.dialect", ("clickhouse", "chdb"), "clickhouse"),
            ("trino", "trino", ("trino",), "trino"),
            ("spark", "spark", ("sc",), "spark-connect"),
            ("snowflake", "snowflake", ("snowflake",), "snowflake"),
        )
    ),
    Engine(
        name="iceberg",
        module="recon_assets.engines.lakes.iceberg",
        schemes=("iceberg",),
        extra="iceberg",
        capabilities=(*_WITH_SCHEMAS, Capability.VERSIONS),
    ),
    # This also takes every scheme that no other engine or plugin has.
    Engine(
        name="generic",
        module="recon_assets.engines.sql.sqlalchemy.database",
        schemes=("sqlalchemy",),
        capabilities=_SQL_SERVER,
    ),
    # These have no scheme. `list_files` tells their formats apart.
    Engine(name="parquet", module="recon_assets.engines.files.parquet.table"),
    Engine(
        name="delta",
        module="recon_assets.engines.lakes.delta",
        extra="delta",
        capabilities=(Capability.VERSIONS, Capability.CONTENT_STAMP),
    ),
    Engine(
        name="csv",
        module="recon_assets.engines.files.csv.table",
        file_options=file_options_of("csv"),
    ),
    Engine(
        name="json",
        module="recon_assets.engines.files.json",
        file_options=file_options_of("json"),
    ),
    Engine(
        name="xlsx",
        module="recon_assets.engines.files.xlsx",
        extra="xlsx",
        file_options=file_options_of("xlsx"),
    ),
    Engine(name="frame", module="recon_assets.engines.frames.table"),
)
ENGINES = {engine.name: engine for engine in _BUILT_IN}
_BY_SCHEME = {scheme: engine for engine in _BUILT_IN for scheme in engine.schemes}
_FILES = "parquet", "delta", "iceberg", "csv", "json", "xlsx"
_LIKE_A_LOGIN = re.compile(r":[^/\\]*@|(password|pwd)\s*=", flags=re.IGNORECASE)


def engine_of(endpoint: Endpoint) -> Engine:
    """Choose the engine by the URL's scheme, or by the format of the files."""
    engine = _detected(endpoint)
    if endpoint.engine not in (None, engine.name):
        raise InputError(
            f"The resource {endpoint.load_limits.resource!r} is for {endpoint.engine}, and its "
            f"`url` is for {engine.name}. Use that engine's resource."
        )
    return engine


def _detected(endpoint: Endpoint) -> Engine:
    if endpoint.frame is not None:
        return ENGINES["frame"]
    scheme = _checked_scheme(endpoint)
    if scheme is None or scheme in BUCKETS:
        return ENGINES[_listing(endpoint).engine]
    return _BY_SCHEME.get(scheme) or _plugin(scheme) or ENGINES["generic"]


def _plugin(scheme: str) -> Engine | None:
    """Return the plugin for a scheme that no built-in engine has, if one is installed."""
    from recon_assets.engines.plugin import plugin_for  # slow: reads every package's metadata

    return plugin_for(scheme)


def engine_if_known_offline(endpoint: Endpoint) -> Engine | None:
    """Like `engine_of`, but return None for a bucket, whose format is unknown until listed."""
    return None if _is_a_bucket(endpoint) else engine_of(endpoint)


def open_table(engine: Engine, endpoint: Endpoint, database: Database | None = None) -> Table:
    """Open a table and read its schema, on the connections of `database` where possible."""
    shared = database.open_table(endpoint) if database else None
    if endpoint.query and engine.name in _FILES:
        return _queried(engine, endpoint)
    table = shared or engine.open_table(with_password(endpoint))
    if len(table.columns) > limits.COLUMNS:
        table.close()
        limits.check_columns(len(table.columns), table.label)
    return table


def _queried(engine: Engine, endpoint: Endpoint) -> Table:
    """Run a query over files. This reads every row, as the column types depend on the values."""
    try:
        from recon_assets.engines.files.queries.table import QueriedTable
    except ModuleNotFoundError:
        raise missing_extra("A query over files", "duckdb") from None
    with closing(open_table(engine, replace(endpoint, query=None, where=None))) as files:
        return QueriedTable(files, endpoint)


def open_database(endpoint: Endpoint) -> Database | None:
    """Open a database or a folder of tables. Return None if the endpoint is a single table."""
    if folder := folder_of(endpoint):
        return folder
    engine = engine_of(endpoint)
    if not engine.can(Capability.LISTS_TABLES):
        return None
    return engine.open_database(with_password(endpoint))


def folder_of(endpoint: Endpoint) -> Folder | None:
    is_a_path = not _checked_scheme(endpoint) or _is_a_bucket(endpoint)
    return open_folder(endpoint) if endpoint.frame is None and is_a_path else None


def _is_a_bucket(endpoint: Endpoint) -> bool:
    return _checked_scheme(endpoint) in BUCKETS


def check_apart(path: Path, option: str, *sides: Endpoint) -> None:
    """Refuse an output path that would write into the data being compared."""
    if any(_reads_from(side, path) for side in sides):
        raise InputError(
            f"{option} {path} would write into the data being compared. Name another file."
        )


def _reads_from(endpoint: Endpoint, path: Path) -> bool:
    """Whether a file at this path is, or would become, part of the endpoint's data."""
    if endpoint.frame is not None or scheme_of(endpoint.location):
        return False
    endpoint = replace(endpoint, location=split_version(endpoint.location)[0])
    if endpoint.path.is_dir():
        return endpoint.path.resolve() in path.resolve().parents
    files = (Path(file.name).resolve() for file in _listing(endpoint).files)
    return path.resolve() in files


def _checked_scheme(endpoint: Endpoint) -> str | None:
    scheme = scheme_of(endpoint.location)
    if scheme and assigns_a_secret(Url.parse(endpoint.location).place):
        raise InputError(
            "A URL has a secret in its host or path. Write it as engine://user:password@host/db, "
            "with ? before its first option."
        )
    return scheme


def _listing(endpoint: Endpoint) -> Listing:
    """List the files. If the location may be a mistyped URL with a password, never echo it."""
    try:
        return list_files(endpoint)
    except InputError:
        location = endpoint.location
        may_hold_a_password = _LIKE_A_LOGIN.search(location) or assigns_a_secret(location)
        if may_hold_a_password and not scheme_of(location):
            raise InputError(
                "A location is neither a URL nor a file. Write a URL as "
                "postgresql://user:password@host/database."
            ) from None
        raise
