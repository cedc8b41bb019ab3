"""The engine for MySQL 8 and later, and MariaDB 10.6 and later."""

from functools import partial

from recon_assets.engines.sql.mysql.database import MysqlDatabase
from recon_assets.engines.sql.mysql.dialect import Mysql
from recon_assets.engines.sql.self_test import prove_types
from recon_assets.engines.sql.table import SqlTable

_TYPES = (
    *("SIGNED", "UNSIGNED", "DECIMAL(18,2)", "DECIMAL(65,30)", "FLOAT"),
    *("DOUBLE", "DATE", "DATETIME(6)", "TIME(6)", "CHAR(9)"),
    *("BINARY",),
)

prove = partial(prove_types, Mysql, "SIGNED", _TYPES)
open_table = partial(SqlTable, Mysql)
open_database = MysqlDatabase
