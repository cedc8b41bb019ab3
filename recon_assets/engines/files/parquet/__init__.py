"""The Parquet engine. It reads a file, a folder or a glob, with Hive partitions."""

from recon_assets.engines.files.parquet.table import ParquetTable, open_table

__all__ = ["ParquetTable", "open_table"]
