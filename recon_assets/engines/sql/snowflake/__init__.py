"""The engine for Snowflake."""

from functools import partial

from recon_assets.engines.sql.self_test import prove_types
from recon_assets.engines.sql.snowflake.dialect import Snowflake
from recon_assets.engines.sql.table import SqlTable
from recon_assets.engines.sql.warehouse.database import WarehouseDatabase

_TYPES = (
    *("BOOLEAN", "NUMBER(38,0)", "NUMBER(18,2)", "NUMBER(38,9)", "DOUBLE"),
    *("DATE", "TIMESTAMP_NTZ", "TIMESTAMP_LTZ", "TIMESTAMP_TZ", "TIME"),
    *("VARCHAR", "BINARY"),
)

prove = partial(prove_types, Snowflake, "NUMBER(18,0)", _TYPES)
open_table = partial(SqlTable, Snowflake)
open_database = partial(WarehouseDatabase, Snowflake)
