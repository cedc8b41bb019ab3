"""The exact way to fetch each type, for each SQLAlchemy dialect that is known to need one.

No route is trusted until the known-answer query has passed on the user's server. So a mistake
here, or a server that differs from its manual, gives no verdict and never a false pass.
"""

from recon_assets.engines.sql.generic.dialects.bigquery import Bigquery
from recon_assets.engines.sql.generic.dialects.clickhouse import Clickhouse
from recon_assets.engines.sql.generic.dialects.mysql import Mysql
from recon_assets.engines.sql.generic.dialects.oracle import Oracle
from recon_assets.engines.sql.generic.dialects.postgresql import Cockroach, Postgresql
from recon_assets.engines.sql.generic.dialects.redshift import Redshift
from recon_assets.engines.sql.generic.dialects.snowflake import Snowflake
from recon_assets.engines.sql.generic.dialects.sql_server import SqlServer
from recon_assets.engines.sql.generic.dialects.sqlite import Sqlite
from recon_assets.engines.sql.generic.dialects.trino import Trino
from recon_assets.engines.sql.generic.standard import Dialect

_DIALECTS: dict[str, Dialect] = {
    "postgresql": Postgresql(),
    "sqlite": Sqlite(),
    "trino": Trino(),
    "oracle": Oracle(),
    "snowflake": Snowflake(),
    "mssql": SqlServer(),
    "bigquery": Bigquery(),
    "redshift": Redshift(),
    "cockroachdb": Cockroach(),
    **dict.fromkeys(("mysql", "mariadb"), Mysql()),
    **dict.fromkeys(("clickhouse", "clickhousedb"), Clickhouse()),
}


def dialect_named(name: str) -> Dialect:
    return _DIALECTS.get(name, Dialect())
