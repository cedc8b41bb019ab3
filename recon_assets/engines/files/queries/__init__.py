"""Runs a side's SQL query over files, in DuckDB."""
