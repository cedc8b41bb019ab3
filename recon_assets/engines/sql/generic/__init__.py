"""The engine for any database that has a SQLAlchemy dialect. Rows stream through its driver."""

from recon_assets.engines.sql.generic.database import GenericDatabase, open_table
from recon_assets.engines.sql.generic.self_test import prove

open_database = GenericDatabase

__all__ = ["open_database", "open_table", "prove"]
