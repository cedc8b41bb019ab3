"""The Parquet engine. It reads a file, a folder or a glob, with Hive partitions."""
