"""The engine for Spark SQL through Spark Connect, which Databricks serves too."""

from functools import partial

from recon_assets.engines.sql.self_test import prove_types
from recon_assets.engines.sql.spark.dialect import Spark
from recon_assets.engines.sql.table import SqlTable
from recon_assets.engines.sql.warehouse.database import WarehouseDatabase

_TYPES = (
    *("boolean", "bigint", "decimal(18,2)", "decimal(38,9)", "float"),
    *("double", "date", "timestamp", "timestamp_ntz", "string"),
    *("binary",),
)

prove = partial(prove_types, Spark, "bigint", _TYPES)
open_table = partial(SqlTable, Spark)
open_database = partial(WarehouseDatabase, Spark)
