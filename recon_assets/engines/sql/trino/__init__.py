"""The engine for Trino."""

from functools import partial

from recon_assets.engines.sql.self_test import prove_types
from recon_assets.engines.sql.table import SqlTable
from recon_assets.engines.sql.trino.dialect import Trino
from recon_assets.engines.sql.warehouse.database import WarehouseDatabase

_TYPES = (
    *("boolean", "bigint", "decimal(18,2)", "decimal(38,9)", "real"),
    *("double", "date", "timestamp(6)", "timestamp(12)", "timestamp(6) with time zone"),
    *("time(6)", "varchar", "char(9)", "varbinary", "uuid"),
    *("json",),
)

prove = partial(prove_types, Trino, "bigint", _TYPES)
open_table = partial(SqlTable, Trino)
open_database = partial(WarehouseDatabase, Trino)
