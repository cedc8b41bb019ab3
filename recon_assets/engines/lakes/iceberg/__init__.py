"""The engine for Apache Iceberg tables, by their metadata file or through a catalog."""

from recon_assets.engines.lakes.iceberg.catalogs import IcebergDatabase, open_table

open_database = IcebergDatabase.of

__all__ = ["open_database", "open_table"]
