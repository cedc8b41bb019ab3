"""The engine for PostgreSQL 13 and later: tables, partitioned or not, and any kind of view."""

from functools import partial

from recon_assets.engines.sql.postgresql.database import PostgresDatabase
from recon_assets.engines.sql.postgresql.dialect import Postgres
from recon_assets.engines.sql.self_test import prove_types
from recon_assets.engines.sql.table import SqlTable

_TYPES = (
    *("bool", "int2", "int8", "numeric", "numeric(18,2)"),
    *("numeric(38,9)", "float4", "float8", "date", "timestamp"),
    *("timestamptz", "time", "text", "varchar(9)", "char(9)"),
    *("bytea", "uuid", "jsonb"),
)

prove = partial(prove_types, Postgres, "int8", _TYPES)
open_table = partial(SqlTable, Postgres)
open_database = PostgresDatabase
