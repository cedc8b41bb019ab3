"""The MongoDB engine. Every value keeps its own BSON type."""

from recon_assets.engines.documents.mongodb.table import open_database, open_table

__all__ = ["open_database", "open_table"]
