"""MySQL 8 and later, and MariaDB 10.6 and later."""

from recon_assets.engines.mysql.table import list_tables, open_table

__all__ = ["list_tables", "open_table"]
