"""The engine for ClickHouse, as a server over HTTP or in this process."""

from functools import partial

from recon_assets.engines.grants import hidden_in_clickhouse
from recon_assets.engines.sql.clickhouse.dialect import Clickhouse
from recon_assets.engines.sql.self_test import prove_types
from recon_assets.engines.sql.table import SqlTable
from recon_assets.engines.sql.warehouse.database import WarehouseDatabase

_TYPES = (
    *("Bool", "Int64", "UInt64", "Int256", "Decimal(18,2)"),
    *("Decimal(38,9)", "Float32", "Float64", "Date", "Date32"),
    *("DateTime", "DateTime64(6)", "DateTime64(9)", "String", "FixedString(16)"),
    *("UUID",),
)

prove = partial(prove_types, Clickhouse, "Int64", [f"Nullable({name})" for name in _TYPES])
open_table = partial(SqlTable, Clickhouse)
open_database = partial(WarehouseDatabase, Clickhouse, hidden_in=hidden_in_clickhouse)
