"""Runs a side's `--query` over files, which have no SQL of their own, in DuckDB."""
