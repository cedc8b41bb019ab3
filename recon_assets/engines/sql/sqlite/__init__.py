"""The SQLite engine."""

from recon_assets.engines.sql.sqlite.database import SqliteDatabase, open_table

open_database = SqliteDatabase

__all__ = ["open_database", "open_table"]
