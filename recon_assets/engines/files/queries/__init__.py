"""Runs a side's `--query` over files, which have no SQL of their own, in DuckDB."""

from recon_assets.engines.files.queries.table import QueriedTable

__all__ = ["QueriedTable"]
