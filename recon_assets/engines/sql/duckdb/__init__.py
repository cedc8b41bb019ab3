"""The DuckDB engine."""

from recon_assets.engines.sql.duckdb.database import DuckDatabase, open_table

open_database = DuckDatabase

__all__ = ["open_database", "open_table"]
