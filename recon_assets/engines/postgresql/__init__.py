"""PostgreSQL 13 and later: tables, views, materialized views and partitioned tables."""

from recon_assets.engines.postgresql.table import list_tables, open_table

__all__ = ["list_tables", "open_table"]
